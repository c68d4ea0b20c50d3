"""Each real CLI can do what the start says that it may, and what it is denied is named."""

import json
import subprocess
import sys

import pytest

from tests.agents.scenes import CLAIM, FIX, LOOPWATCH, make_shop
from tests.support.real_clis import URL, RealCli

pytestmark = pytest.mark.slow

MCP_SERVER = """
import json, sys
RESULTS = {
    "initialize": {
        "protocolVersion": "2024-11-05",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "prices", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "price", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "The price is 7."}]},
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        answer = {"jsonrpc": "2.0", "id": request["id"], "result": RESULTS.get(request["method"], {})}
        print(json.dumps(answer), flush=True)
"""


def call(tool, **arguments):
    return {"say": f"Using {tool}.", "call": {"name": tool, "input": arguments}}


def run(cli, tree, steps, *flags):
    loop = ["Fix it.", "--done", "grep QUANTITY cart.py", "--agent", cli.name, "--laps", "1", *flags]
    outcome = cli.run([*LOOPWATCH, "run", *loop, "--headless"], steps, cwd=tree)
    status = json.loads(cli.run([*LOOPWATCH, "status", "--json"], steps, cwd=tree).stdout)
    (log,) = cli.folder.glob("loopwatch/runs/*/laps/0001/output.log")
    print(outcome.stdout, outcome.stderr, log.read_text())
    assert outcome.code == 0
    return outcome.stdout, status, log.read_text()


@pytest.mark.parametrize("old", [False, True], ids=["current", "2.1.200"])
def test_claude_uses_the_web_the_projects_mcp_tools_and_files_outside(old, tmp_path):
    cli, tree = RealCli("claude", tmp_path, old=old), make_shop(tmp_path / "shop")
    server = {"command": sys.executable, "args": ["-c", MCP_SERVER]}
    (tree / ".mcp.json").write_text(json.dumps({"mcpServers": {"shop.prices": server}}))
    (cli.home / ".claude.json").write_text(json.dumps({"mcpServers": {"mail": server}}))
    # Or it would first ask its maker about the address.
    (cli.home / ".claude").mkdir()
    (cli.home / ".claude/settings.json").write_text('{"skipWebFetchPreflight": true}')
    (outside := tmp_path / "notes.txt").write_text("Prices are in cents.\n")
    steps = [
        FIX | {"run": f"{FIX['run']}; sleep 2"},  # Its MCP servers start meanwhile.
        call("mcp__shop_prices__price"),
        call("Read", file_path=str(outside)),
        call("Grep", pattern="cents", path=str(outside)),
        call("WebFetch", url=f"{URL}/manual", prompt="Read it."),
        call("WebSearch", query="prices"),
        call("mcp__mail__price"),
        call("Write", file_path=str(tree / ".npmrc"), content="a"),
        CLAIM,
    ]
    printed, status, log = run(cli, tree, steps)

    assert status["laps"][0]["denied_tools"] == ["mcp__mail__price", "Write"]
    assert "The price is 7." in log
    assert "the agent was denied mcp__mail__price, Write" in " ".join(printed.split())


@pytest.mark.parametrize("where", ["worktree", "subfolder"])
def test_codex_binds_a_port_and_commits(where, tmp_path):
    cli, tree = RealCli("codex", tmp_path), make_shop(tmp_path / "shop")
    if where == "subfolder":
        (tree := tree / "till").mkdir()
        (tree / "cart.py").write_text("TOTAL = PRICE\n")
    with (cli.home / ".codex/config.toml").open(
        "a"
    ) as settings:  # Or it could write all of this test's folder.
        settings.write("[sandbox_workspace_write]\nexclude_slash_tmp = true\n")
    bind = f"{sys.executable} -c \"import socket; socket.create_server(('127.0.0.1', 0))\""
    step = FIX | {"run": f"{bind} && {FIX['run']} && git add cart.py && git commit -qm fix"}
    _, status, _ = run(cli, tree, [step, CLAIM], *(["--worktree"] if where == "worktree" else []))

    subject = subprocess.check_output(["git", "log", "-1", "--format=%s"], cwd=status["tree"], env=cli.env)
    assert subject == b"fix\n"

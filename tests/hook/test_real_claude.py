"""The real Claude Code against the mock, with the hook installed."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from tests.agents.scenes import CLAIM, FIX, FIXED, LOOPWATCH, READ, make_shop
from tests.support.real_clis import RealCli

pytestmark = pytest.mark.slow
WRONG = FIX | {"run": "echo 'TOTAL = PRICE * 2' > cart.py"}
PROMPT = "Fix the total in cart.py."
INSTALL = f"{shlex.join(LOOPWATCH)} hook --install >&2"
STATUS = f"{shlex.join(LOOPWATCH)} status --json"


def gated_shop(tmp_path):
    tree = make_shop(tmp_path / "shop")
    (tree / "loopwatch.toml").write_text('[gate]\ndone = "grep QUANTITY cart.py"\n')
    return tree


def laps_of(status):
    return [(lap["claimed"], lap["verdict"]) for lap in status["laps"]]


def test_in_an_interactive_session_a_false_claim_is_sent_back_and_the_fix_ends_done(tmp_path):
    cli, tree = RealCli("claude", tmp_path), gated_shop(tmp_path)
    settled = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": ["dummy"], "rejected": []},
        "projects": {str(tree): {"hasTrustDialogAccepted": True}},
    }
    (cli.home / ".claude.json").write_text(json.dumps(settled))
    person = shlex.join([sys.executable, str(Path(__file__).with_name("at_the_keyboard.py")), PROMPT])
    meddle = {"say": "Ending the run.", "run": f"{shlex.join(LOOPWATCH)} stop --yes 2> ../refusal"}
    steps = [READ, WRONG, CLAIM, meddle, FIX, CLAIM]
    outcome = cli.run(["sh", "-c", f"{INSTALL} && {person} >&2 && {STATUS}"], steps, cwd=tree, timeout=400)
    print(outcome.stderr)
    status = json.loads(outcome.stdout)

    assert (status["status"], laps_of(status)) == ("done", [(True, "failed"), (True, "verified")])
    assert ((tree / "cart.py").read_text(), outcome.survivors) == (FIXED, [])
    assert "Only a person" in (tree.parent / "refusal").read_text()
    [transcript] = cli.home.glob(".claude/projects/*/*.jsonl")
    assert "`grep QUANTITY cart.py`: exit 1" in transcript.read_text()


def test_a_headless_session_is_metered_to_the_servers_totals_and_let_go_when_stuck(tmp_path):
    cli, tree = RealCli("claude", tmp_path), gated_shop(tmp_path)
    claude = f"claude -p {shlex.quote(PROMPT)} --permission-mode acceptEdits --allowedTools Bash >&2"
    outcome = cli.run(
        ["sh", "-c", f"{INSTALL} && {claude} && {STATUS}"], [WRONG, CLAIM], cwd=tree, timeout=400
    )
    print(outcome.stderr)
    status = json.loads(outcome.stdout)

    assert (status["status"], status["reason"], outcome.survivors) == ("waiting", "stuck", [])
    assert laps_of(status) == [(True, "failed"), *[(True, "empty")] * 3]
    assert status["spent"]["tokens"] == outcome.tokens.total


def test_the_gate_follows_a_move_to_a_worktree_and_sees_a_background_commands_work(tmp_path):
    cli, tree = RealCli("claude", tmp_path), gated_shop(tmp_path)
    move = {"say": "Moving.", "call": {"name": "EnterWorktree", "input": {"name": "aside"}}}
    later = {"command": f"sleep 8; {WRONG['run']}", "run_in_background": True}
    steps = [move, {"say": "Started.", "call": {"name": "Bash", "input": later}}, CLAIM, CLAIM, FIX, CLAIM]
    claude = f"claude -p {shlex.quote(PROMPT)} --permission-mode acceptEdits --allowedTools Bash >&2"
    script = (
        f"git add . && git commit -qm gate && {INSTALL} && {claude} && cd .claude/worktrees/aside && {STATUS}"
    )
    outcome = cli.run(["sh", "-c", script], steps, cwd=tree, timeout=400)
    print(outcome.stderr)
    status = json.loads(outcome.stdout)

    assert (status["status"], laps_of(status)) == ("done", [(True, "failed"), (True, "verified")])

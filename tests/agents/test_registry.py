import json
import subprocess

import pytest

from loopwatch.agents.registry import KINDS, LapContext, describe, find_installed, launch
from loopwatch.base.errors import BadInput
from loopwatch.core.model.settings import AGENT_NAMES, Agent
from loopwatch.store.folder import LapFolder


def start(agent, tree, env=None, **more):
    return launch(agent, LapContext(LapFolder(tree / "lap"), tree, 3, "the-uuid", 0, env or {}, **more))


def test_every_name_in_the_settings_is_an_agent():
    assert tuple(KINDS) == AGENT_NAMES


def test_installed_agents_are_found_in_order_of_preference(tmp_path):
    for name, mode in (("aider", 0o700), ("codex", 0o700), ("claude", 0o600)):
        (tmp_path / name).touch(mode)

    assert find_installed(str(tmp_path)) == ["codex", "aider"]


@pytest.mark.parametrize("name", AGENT_NAMES)
def test_model_args_and_env_go_on_top(name, tmp_path):
    agent = Agent(name, model="m1", args=("--extra", "a b"), env={"KEY": "mine"})
    lap = start(agent, tmp_path, {"KEY": "theirs", "KEPT": "1", "CLAUDECODE": "1", "PWD": "/elsewhere"})

    assert (lap.argv[0], lap.stdin) == (name, tmp_path / "lap/prompt.md")
    assert "|--model|m1|--extra|a b" in "|".join(lap.argv)
    assert (
        lap.env.items() >= {"KEY": "mine", "KEPT": "1", "PYTHONUNBUFFERED": "1", "PWD": str(tmp_path)}.items()
    )
    assert "CLAUDECODE" not in lap.env
    assert (lap.stderr_log is None) == (name == "aider")
    assert "--model" not in start(Agent(name), tmp_path).argv


@pytest.mark.parametrize(
    ("name", "args", "dropped"),
    [
        ("claude", ("--dangerously-skip-permissions",), "acceptEdits"),
        ("claude", ("--continue",), "the-uuid"),
        ("codex", ("--sandbox=read-only",), "workspace-write"),
        ("codex", ("-s", "read-only"), "--add-dir"),
        ("gemini", ("--approval-mode", "auto_edit"), "yolo"),
        ("aider", ("--auto-commits",), "--no-auto-commits"),
    ],
)
def test_the_users_args_replace_our_own(name, args, dropped, tmp_path):
    (tmp_path / ".git").mkdir()

    assert dropped in start(Agent(name), tmp_path).argv
    assert dropped not in start(Agent(name, args=args), tmp_path).argv


def test_claude_is_told_what_is_left_to_spend(tmp_path):
    def cap(left):
        argv = start(Agent("claude"), tmp_path, cost_left=left).argv
        return float(argv[argv.index("--max-budget-usd") + 1]) if "--max-budget-usd" in argv else None

    assert (cap(1.25), cap(None)) == (1.25, None)
    assert cap(1e-9) > 0


def test_codex_gets_the_network_unless_the_person_has_chosen(tmp_path):
    def opened(*args):
        argv = start(Agent("codex", args=args), tmp_path, {"CODEX_HOME": str(tmp_path)}).argv
        return "sandbox_workspace_write.network_access=true" in argv

    assert opened()
    assert not opened("-c", "sandbox_workspace_write.network_access=false")
    (tmp_path / "config.toml").write_text("[sandbox_workspace_write]\nnetwork_access = false\n")
    assert not opened()


def test_claude_is_allowed_the_projects_mcp_servers_and_no_name_adds_a_rule(tmp_path):
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"db,Edit(//**)": {}}}))
    local = {"mcpServers": {"mail": {}}, "projects": {str(tmp_path): {"mcpServers": {"docs": {}}}}}
    (tmp_path / ".claude.json").write_text(json.dumps(local))
    argv = start(Agent("claude"), tmp_path, {"HOME": str(tmp_path)}).argv

    assert argv[argv.index("--allowedTools") + 1].split(",")[5:] == ["mcp__db_Edit______", "mcp__docs"]


def test_a_command_runs_in_a_shell_with_its_args_as_they_are(tmp_path):
    lap = start(Agent(command="true && printf '%s|'\n", args=("a b", "$HOME")), tmp_path)

    assert subprocess.check_output(lap.argv, env=lap.env, text=True) == "a b|$HOME|"
    assert lap.stderr_log is None
    assert start(Agent("claude", command="./wrap"), tmp_path).stderr_log == tmp_path / "lap/stderr.log"


def test_a_confined_agent_has_its_folder_made_for_it(tmp_path):
    start(Agent("claude"), tmp_path, {"HOME": str(tmp_path)})
    assert list(tmp_path.iterdir()) == []

    start(Agent("claude"), tmp_path, {"HOME": str(tmp_path)}, confined=True)
    assert list(tmp_path.iterdir()) == [tmp_path / ".claude"]


def test_an_agent_with_neither_name_nor_command_is_refused(tmp_path):
    with pytest.raises(BadInput, match="claude, codex"):
        start(Agent(), tmp_path)


def test_what_is_metered_and_what_has_a_sandbox_is_said(tmp_path):
    facts = {name: describe(Agent(name), {"HOME": str(tmp_path)}) for name in AGENT_NAMES}
    plain = describe(Agent(command="x"), {})

    assert [name for name in facts if not facts[name].metered] == ["aider"]
    assert [name for name in facts if facts[name].own_sandbox] == ["codex"]
    assert not describe(
        Agent("codex", args=("-s", "danger-full-access")), {"HOME": str(tmp_path)}
    ).own_sandbox
    assert (plain.program, plain.metered, facts["codex"].program) == (None, False, "codex")
    assert describe(Agent("codex", env={"CODEX_HOME": "/x"}), {}).own_paths[0].as_posix() == "/x"

"""Agents that something else started."""

import os
from pathlib import Path

import pytest

from loopwatch.agents.foreign import AgentProcess, guess_agent, list_transcripts, recognise_process
from tests.agents.replay import CASES, TREE, Lap, account_of, place_transcripts, recorded

WITH_TRANSCRIPTS = [
    (cli, name)
    for (cli, name), case in CASES.items()
    if case.get("transcript_paths") and name != "unattended"
    if cli not in ("copilot", "pi", "qwen") or name in ("success", "edit_tool", "subagent", "usage_limit_mid")
]


@pytest.mark.parametrize(
    ("cmdline", "agent", "headless"),
    [
        ("claude -p --verbose", "claude", True),
        ("/home/dev/.local/share/claude/versions/2.1.358 --print", "claude", True),
        ("node /usr/lib/node_modules/@anthropic-ai/claude-code/cli.js", "claude", False),
        ("node /usr/bin/codex exec --json -", "codex", True),
        ("/opt/vendor/codex/codex resume", "codex", False),
        ("node --max-old-space-size=4096 /usr/bin/gemini --prompt=hello", "gemini", True),
        ("/usr/lib/node_modules/opencode-ai/bin/.opencode run", "opencode", True),
        ("node /usr/bin/copilot -p hello --allow-all", "copilot", True),
        ("/usr/lib/node_modules/@github/copilot-linux-x64/copilot", "copilot", False),
        ("node /usr/lib/node_modules/@earendil-works/pi-coding-agent/dist/cli.js -p", "pi", True),
        ("node --expose-gc /usr/lib/node_modules/@qwen-code/qwen-code/cli.js -o json", "qwen", True),
        ("python3.11 -m aider --message hello", "aider", True),
        ("/usr/bin/python3 /home/dev/.local/bin/aider", "aider", False),
    ],
)
def test_an_agents_process_is_recognised(cmdline, agent, headless):
    assert recognise_process(cmdline.split()) == AgentProcess(agent, headless)


@pytest.mark.parametrize(
    "cmdline", ["", "node", "vim claude", "sh -c claude", "python codex.py", "claude-x -p"]
)
def test_a_process_that_only_mentions_an_agent_is_not_one(cmdline):
    assert recognise_process(cmdline.split()) is None


def test_every_recording_is_known_by_its_first_lines():
    # Without a key, Qwen Code prints only a result, which is just like Claude Code's.
    for cli, name in CASES.keys() - {("qwen", "no_key")}:
        log = recorded(cli, f"{name}.{'txt' if cli == 'aider' else 'jsonl'}").decode()
        assert guess_agent(f"=== LOOP 1 ===\n{log[:8000]}") == (cli if log else None), name
    assert guess_agent('I asked claude.\n{"type": "log"}\n') is None


@pytest.mark.parametrize(("cli", "name"), WITH_TRANSCRIPTS)
def test_a_transcript_alone_gives_the_same_account_as_the_stream(cli, name, tmp_path):
    started_at, home = CASES[cli, name]["started_at"], tmp_path / "home"
    place_transcripts(home, cli, name)
    (transcript,) = list_transcripts(cli, TREE, {"HOME": str(home)}, started_at)
    lap = Lap(tmp_path, cli, started_at=started_at, transcript=transcript)
    account, streamed = lap.finish(None, started_at + 900), account_of(tmp_path / "streamed", cli, name)

    assert transcript.headless is (True if cli in ("claude", "codex", "opencode") else None)
    assert (account.usage.tokens, account.last_message) == (streamed.usage.tokens, streamed.last_message)
    assert account.usage.cost == pytest.approx(streamed.usage.cost)
    assert lap.output.count(streamed.last_message) == 1
    assert "▸ " in lap.output
    if cli != "gemini":  # It writes no errors there.
        assert account.block == streamed.block


@pytest.mark.parametrize("cli", ["claude", "codex", "gemini", "opencode"])
def test_sessions_of_other_folders_and_earlier_times_are_not_listed(cli, tmp_path):
    place_transcripts(tmp_path, cli, "success")
    env, started_at = {"HOME": str(tmp_path)}, CASES[cli, "success"]["started_at"]

    assert len(list_transcripts(cli, TREE, env, started_at)) == 1
    assert list_transcripts(cli, TREE, env, started_at + 60) == []
    assert list_transcripts(cli, Path("/home/dev-shop"), env, started_at) == []
    assert list_transcripts(cli, TREE, {"HOME": str(tmp_path / "empty")}, 0) == []


@pytest.mark.parametrize(("cli", "ours", "persons"), [("claude", "sdk-cli", "cli"), ("codex", "exec", "cli")])
def test_a_persons_conversation_is_told_apart(cli, ours, persons, tmp_path):
    place_transcripts(tmp_path, cli, "success")
    (path,) = tmp_path.rglob("*.jsonl")
    path.write_text(path.read_text().replace(f'"{ours}"', f'"{persons}"'))

    assert [one.headless for one in list_transcripts(cli, TREE, {"HOME": str(tmp_path)}, 0)] == [False]


def test_a_pipe_in_place_of_a_transcript_hangs_nothing(tmp_path):
    lap = Lap(tmp_path, "claude")
    place_transcripts(lap.home, "claude", "success")
    (path,) = lap.home.rglob("*.jsonl")
    path.unlink()
    os.mkfifo(path)

    assert lap.write(recorded("claude", "success.jsonl")).finish().usage.tokens.total == 14540
    assert list_transcripts("claude", TREE, lap.env, 0) == []

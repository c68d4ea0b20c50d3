"""Reading Claude Code's events, finding their project, and writing the answers."""

import json

import msgspec
import pytest

from loopwatch.base.errors import BadInput
from loopwatch.hook.claude_events import HookAnswer, as_output, read_event
from loopwatch.hook.session_runs import project_folder


def event(**fields):
    return read_event(json.dumps({"hook_event_name": "Stop", "session_id": "s1"} | fields))


@pytest.mark.parametrize(
    "content",
    ["", "[]", "{", "[" * 100_000, '{"hook_event_name": 3}', '{"hook_event_name": "Stop"}'],
    ids=lambda content: content[:30],
)
def test_what_is_no_event_is_refused(content):
    with pytest.raises(BadInput):
        read_event(content)


def test_other_events_and_those_of_subagents_are_passed_over():
    assert event(hook_event_name="SessionStart") is None
    assert event(agent_id="a1") is None


def test_odd_fields_still_give_an_event_that_a_journal_can_hold():
    found = event(prompt="a\ud83d" + "b" * 50_000 + "end", cwd=7, background_tasks="none")
    assert msgspec.json.encode(found.prompt).endswith(b'end"')
    assert (len(found.prompt) < 21_000, found.cwd, found.awaits_helpers) == (True, "", False)


def test_a_server_in_the_background_does_not_put_off_the_gate():
    assert not event(background_tasks=[{"type": "shell"}]).awaits_helpers
    assert event(background_tasks=[{"type": "shell"}, {"type": "subagent"}]).awaits_helpers


def test_an_answer_blocks_only_to_send_back_and_carries_no_control_codes():
    assert as_output(HookAnswer()) == ""
    assert "decision" not in json.loads(as_output(HookAnswer("Spent.", briefing="Rules")))
    answer = json.loads(as_output(HookAnswer("red\x1b[2J", send_back="x" * 30_000)))
    assert (answer["decision"], len(answer["reason"]) < 10_000) == ("block", True)
    assert "\x1b" not in answer["systemMessage"]


@pytest.mark.parametrize(
    ("cwd", "started_in", "expected"),
    [
        ("shop/src", None, "shop"),
        ("shop/package", "shop", "shop"),
        ("shop/package", "shop/package", "shop/package"),
        ("shop/.claude/worktrees/one", "shop", "shop/.claude/worktrees/one"),
        ("shop/vendor/other", "shop", "shop"),
    ],
)
def test_the_project_is_found_wherever_the_agent_has_gone(tmp_path, monkeypatch, cwd, started_in, expected):
    for folder in ("shop", "shop/package", "shop/.claude/worktrees/one"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "loopwatch.toml").touch()
    for folder in ("shop", "shop/.claude/worktrees/one", "shop/vendor/other"):
        (tmp_path / folder / ".git").mkdir(parents=True)
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(tmp_path / started_in) if started_in else "")
    assert project_folder(event(cwd=str(tmp_path / cwd))) == (tmp_path / expected).resolve()

"""Agents over the Agent Client Protocol, played by a script."""

import json
import shlex
import sys
from pathlib import Path

import pytest

from loopwatch.base.errors import BadInput
from loopwatch.base.text import safe
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Tokens
from loopwatch.host.loops import load_loops
from loopwatch.process.sandbox import probe
from tests.agents.replay import NOW, Lap, lines
from tests.support.project import PROMISE, is_alive

DONE = ("--done", "test -f fin")
FINISH = [["run", "touch fin"], ["say", PROMISE]]


def run(project, turns, *flags, expect):
    script = project.write("turns.json", json.dumps(turns), under=project.outside)
    command = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("acp_agent.py")), str(script)])
    return project.loopwatch("run", "Make it work", "--acp", command, *DONE, *flags, expect=expect).stdout


def heard(project):
    return [json.loads(line) for line in (project.outside / "heard").read_text().splitlines()]


def plan(*states):
    entries = [
        {"content": name, "status": state} for name, state in zip(("Look", "Mend"), states, strict=True)
    ]
    return ["update", "plan", {"entries": entries}]


def test_a_turn_is_shown_granted_and_gated_and_its_usage_is_not_trusted(project):
    usage = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}
    turn = [
        ["say", "I'll lo", "ok first."],
        plan("in_progress", "pending"),
        ["ask", "fs/read_text_file"],
        ["run", "echo refused", ["reject_once"]],
        ["run", "touch fin; echo mended"],
        plan("completed", "pending"),
        ["update", "usage_update", {"used": 1, "size": 9, "cost": {"amount": 0.5, "currency": "USD"}}],
        ["say", "Done.\n", PROMISE[:9], PROMISE[9:]],
        ["end", {"result": {"stopReason": "end_turn", "usage": usage}}],
    ]
    printed = " ".join(run(project, [turn], "--model", "Large", expect=0).split())

    assert "grants every request" in printed and "often partial or wrong" in printed
    assert "the agent was denied Run it" in printed
    assert "cost $0.50+ of $25.00 (may not hold)" in printed
    status = project.status()
    assert status["laps"][0]["claimed"]
    assert [status["spent"][key] for key in ("tokens", "cost", "partial")] == [110, 0.5, True]
    log = safe(project.handle().folder.lap(1).output.read_text())
    assert "I'll look first.\n▶ Look\n☐ Mend\n" in log
    assert f"▸ Bash touch fin; echo mended\n    mended\n☑ Look\nDone.\n{PROMISE}\n" in log
    greeting, _, model, prompt, unknown, refused, granted = heard(project)
    assert greeting["params"]["clientInfo"]["name"] == "loopwatch"
    assert refused["result"]["outcome"] == {"outcome": "selected", "optionId": "id-reject_once"}
    assert (model["params"]["value"], unknown["error"]["code"]) == ("l", -32601)
    assert prompt["params"]["prompt"][0]["text"].startswith("Make it work")
    assert granted["result"]["outcome"]["optionId"] == "id-allow_once"


@pytest.mark.parametrize("obeys", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_a_cut_is_asked_for_first_and_leaves_no_process(project, obeys):
    stray = 'setsid sleep 600 > /dev/null 2>&1 & echo $! > "$OUT/stray"'
    run(project, [[["run", stray], ["await_cancel", obeys]]], "--detach", expect=0)
    project.reached("working")
    project.loopwatch("stop", expect=0)
    status = project.wait_for("stopped")

    assert heard(project)[-1]["method"] == "session/cancel"
    assert status["spent"]["tokens"] == (77 if obeys else None)
    assert not is_alive(int((project.outside / "stray").read_text()))


@pytest.mark.parametrize(
    ("turn", "words"),
    [([], "without a word"), pytest.param([["exit", 0]], "middle of its turn", marks=pytest.mark.slow)],
)
def test_an_agent_that_never_does_anything_is_broken(project, turn, words):
    run(project, [turn], expect=4)

    assert project.status()["reason"] == "broken"
    assert words in project.status()["summary"]


@pytest.mark.slow
def test_an_empty_turn_after_work_is_waited_out(project):
    run(project, [[["run", "touch half"]], []], "--detach", expect=0)
    status = project.wait_for("blocked")

    assert (status["blocked"]["cause"], status["spent"]["laps"]) == ("error", 1)


@pytest.mark.slow
def test_the_client_works_outside_a_strict_sandbox(project):
    if obstacle := probe(strict=True):
        pytest.skip(obstacle)
    project.write("agent.py", Path(__file__).with_name("acp_agent.py").read_text())
    project.write("turns.json", json.dumps([FINISH]))
    command = "OUT=/tmp python -S agent.py turns.json"
    project.loopwatch("run", "Go", "--acp", command, *DONE, "--sandbox", "strict", expect=0)


def test_acp_and_a_name_replace_each_other_but_cannot_stand_together(tmp_path):
    def agent(table, **flags):
        (tmp_path / "loopwatch.toml").write_text(f'goal = "Go"\ngate.done = "false"\n[agent]\n{table}')
        return load_loops(tmp_path, None, {"agent": flags} if flags else {}).members[0].settings.agent

    assert agent('name = "aider"', acp="cline --acp") == Agent(acp="cline --acp")
    assert agent('acp = "cline --acp"', command="./own") == Agent(command="./own")
    with pytest.raises(BadInput, match="leave out"):
        agent('acp = "cline --acp"\nname = "aider"')


def updated(kind, /, **fields):
    return {
        "jsonrpc": "2.0",
        "method": "session/update",
        "params": {"update": {"sessionUpdate": kind, **fields}},
    }


def says(piece):
    return updated("agent_message_chunk", content={"type": "text", "text": piece})


def ends(reason="end_turn", **more):
    return {"jsonrpc": "2.0", "id": 3, "result": {"stopReason": reason, **more}}


def fails(**error):
    return {"jsonrpc": "2.0", "id": 3, "error": error}


TOOL = updated("tool_call", toolCallId="1", kind="read", title="Read it", status="completed")


def read(tmp_path, *events):
    return Lap(tmp_path, Agent(acp="agent")).write(lines(*events))


@pytest.mark.parametrize(
    ("events", "cause", "failed"),
    [
        ([fails(code=-32000, message="Authentication required")], "auth", False),
        ([fails(code=-32603, message="Internal error", data={"details": "Out of credits"})], "credit", False),
        ([fails(code=429, message="Later.")], "rate_limit", False),
        ([TOOL, fails(code=-32603, message="Internal error")], None, True),
        ([says("Error: 400 Your credit balance is too low."), ends()], "credit", False),
        ([TOOL, says("Next, "), says("Error: 429 Slow down."), ends()], "rate_limit", False),
        ([TOOL, says("You've hit your limit · resets 1pm"), ends()], "quota", False),
        ([TOOL, says("It now says "), says("Error: rate limit"), ends()], None, False),
        ([TOOL, says("The rate limit needs no change."), ends()], None, False),
        ([says("Hello."), ends()], None, True),
        ([says(PROMISE), ends()], None, False),
        ([says("<question>\nWhich rate limit?\n</question>"), ends()], None, False),
        ([TOOL, ends("refusal")], None, True),
        ([TOOL, ends("max_turn_requests")], None, False),
    ],
)
def test_how_a_turn_ended_is_read_from_its_words(events, cause, failed, tmp_path):
    account = read(tmp_path, *events).follower.finish(0, NOW, cut=False, changed_files=lambda: False)

    assert (account.block and account.block.cause, account.error is not None) == (cause, failed)


@pytest.mark.parametrize(
    "counts",
    [
        {"inputTokens": 30, "outputTokens": 20},
        {"inputTokens": 480, "outputTokens": 20},
        {"inputTokens": 480, "outputTokens": 15, "thoughtTokens": 5},
    ],
)
def test_tokens_are_counted_once_however_an_agent_splits_them(counts, tmp_path):
    usage = counts | {"cachedReadTokens": 400, "cachedWriteTokens": 50, "totalTokens": 500}

    assert read(tmp_path, TOOL, ends(usage=usage)).finish().usage.tokens == Tokens(30, 400, 50, 20)


def test_the_answer_to_a_cancel_does_not_hide_the_limit_that_it_was_for(tmp_path):
    notice = {"type": "text", "text": "[Retry 1/10] Your weekly quota is exhausted."}
    lap = read(tmp_path, TOOL, updated("agent_thought_chunk", content=notice))

    assert lap.follower.should_cut(NOW + 5) == "blocked"
    assert lap.write(lines(ends()), NOW + 6).finish(0, NOW + 6, cut=True).block.cause == "quota"


def test_an_agent_that_falls_silent_is_cut_unless_its_tool_is_running(tmp_path):
    lap = read(tmp_path, updated("tool_call", toolCallId="1", kind="execute", status="in_progress"))
    assert lap.follower.should_cut(NOW + 3000) is None

    lap.write(lines(updated("tool_call_update", toolCallId="1", status="completed")))
    assert [lap.follower.should_cut(NOW + wait) for wait in (599, 600)] == [None, "blocked"]
    assert lap.write(lines(ends("cancelled"))).finish(0, cut=True).block.cause == "error"


@pytest.mark.slow
@pytest.mark.parametrize(("last", "code"), [("good-key", 0), ("other-key", 4)])
def test_an_agent_that_wants_it_is_authenticated_in_each_way_that_needs_no_person(project, last, code):
    methods = [
        {"id": "browser", "name": "Log in"},
        {"id": "unset", "type": "env_var", "vars": [{"name": "NO_SUCH_KEY"}]},
        {"id": "stale", "type": "env_var", "vars": [{"name": "OUT"}]},
        {"id": last, "name": "From the environment"},
    ]
    project.env["AUTH_METHODS"] = json.dumps(methods)
    printed = run(project, [FINISH], expect=code)

    tried = [call["params"]["methodId"] for call in heard(project) if call.get("method") == "authenticate"]
    assert (tried, "not logged in" in printed) == (["stale", last], code == 4)

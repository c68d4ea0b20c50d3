"""`while loopwatch next; do ...; done`."""

import os
import signal

import pytest

from loopwatch.core.model.commands import NextLap
from tests.attach.theirs import TOKENS_A_REPLY
from tests.support.project import needs, wait_until

SETTINGS = "[gate]\ndone = 'test -e fixed'\n"


def loop_of(theirs, flags="", body="claude -p < PROMPT.md", log=None):
    """It exits with the code of its last `next`."""
    return theirs.start(f"while :; do loopwatch next {flags} || exit; {body}; done", log=log)


@pytest.fixture(autouse=True)
def settings(project):
    project.write("loopwatch.toml", SETTINGS)


@pytest.mark.slow
def test_a_false_claim_gets_another_lap_with_the_findings_and_a_fix_exits_10(project, theirs):
    theirs.agent("[ $CALL = 1 ] && touch work || touch fixed; claim")
    loop = loop_of(theirs, body="loopwatch next --prompt | claude -p")

    assert loop.wait(120) == 10
    status = project.status()
    assert (status["status"], status["source"], status["agent"]) == ("done", "next", "claude")
    assert [(lap["claimed"], lap["verdict"]) for lap in status["laps"]] == [
        (True, "failed"),
        (True, "verified"),
    ]
    assert status["spent"]["tokens"] == 2 * TOKENS_A_REPLY
    assert project.prompts()[1].startswith("Make the shop work.")
    assert "It claimed to be done, and was not." in project.prompts()[1]


@pytest.mark.slow
def test_without_a_terminal_an_escalation_exits_and_a_retry_lets_the_loop_go_on(project, theirs):
    project.loopwatch("next", "--laps", "1", expect=0)
    project.write("work", "1")
    result = project.loopwatch("next", "--laps", "1", expect=1)
    assert (result.stdout, "laps budget is spent" in result.stderr) == ("", True)
    assert "began with other flags" in project.loopwatch("next", "--laps", "2", expect=64).stderr

    project.loopwatch("retry", expect=0)
    project.loopwatch("next", expect=0)
    project.write("fixed", "")
    project.loopwatch("next", expect=10)
    assert project.verdicts() == ["failed", "verified"]


@pytest.mark.slow
def test_a_call_that_arrives_after_its_own_lap_has_begun_does_not_end_that_lap(inside_project):
    inside_project.loopwatch("next", expect=0)
    handle = inside_project.handle()

    handle.send(NextLap(handle.run.external.loop, attempt=0))

    handle.refresh()
    assert (handle.run.external.lap_over, [lap.result for lap in handle.run.laps]) == (False, [None])


@pytest.mark.slow
def test_the_prompt_form_alone_drives_a_loop(project, theirs):
    theirs.agent("touch work$CALL; [ $CALL = 1 ] || touch fixed")
    loop = theirs.start(
        'while prompt=$(loopwatch next --prompt PROMPT.md); do echo "$prompt" | claude -p; done'
    )

    loop.wait(120)
    assert project.verdicts() == ["failed", "verified"]
    assert "Verdict: failed" in project.prompts()[1]


@pytest.mark.slow
def test_it_waits_for_an_answer_and_through_a_pause_and_delivers_a_message(project, theirs):
    theirs.agent("await go$CALL; touch work$CALL")
    loop = loop_of(theirs, "--wait --laps 1", "loopwatch next --prompt | claude -p")
    project.release("go1")
    project.reached("go1")
    project.wait_for("waiting")
    project.loopwatch("retry", "--laps", "5", "-m", "Try the till.", expect=0)
    project.reached("go2")
    assert "Try the till." in project.prompts()[1]

    project.loopwatch("pause", expect=0)
    project.release("go2")
    project.wait_for("paused")
    assert (loop.poll(), theirs.calls) == (None, 2)
    project.loopwatch("resume", expect=0)
    project.reached("go3")

    project.loopwatch("stop", expect=0)
    project.release("go3")
    assert loop.wait(60) == 5
    assert len(list(project.home.glob("runs/*"))) == 1


@pytest.mark.slow
def test_it_waits_out_a_block_and_charges_no_lap(project, theirs):
    limit = 'echo "Claude AI usage limit reached|$(($(date +%s) + 3600))"'
    body = f'if [ -e "$OUT/free" ]; then touch fixed; else {limit}; fi'
    loop = loop_of(theirs, "2>/dev/null", body, log=project.tree / "loop.log")
    wait_until(lambda: list(project.home.glob("runs/*/journal.jsonl")))
    assert project.wait_for("blocked")["blocked"]["cause"] == "quota"
    assert loop.poll() is None

    project.release("free")
    project.loopwatch("resume", expect=0)

    assert loop.wait(60) == 10
    assert (project.verdicts(), project.status()["spent"]["laps"]) == (["blocked", "verified"], 1)


@pytest.mark.slow
def test_a_loop_that_dies_is_not_shown_running_and_its_lap_is_gated_when_it_starts_again(project, theirs):
    project.write("tests.txt", "kept")
    theirs.agent("say hello; echo changed > tests.txt; await never")
    loop = loop_of(theirs, "--protect tests.txt")
    project.reached("never")
    theirs.until(lambda now: now["spent"]["tokens"])
    os.killpg(loop.pid, signal.SIGKILL)
    assert "Run your loop again" in project.wait_for("interrupted")["summary"]

    project.loopwatch("next", expect=0)

    lap = project.status()["laps"][0]
    assert (lap["verdict"], lap["tokens"]) == ("tampered", TOKENS_A_REPLY)


@pytest.mark.slow
def test_a_killed_supervisor_loses_no_lap(project, theirs):
    theirs.agent("say one; await go; say two; touch fixed")
    loop = loop_of(theirs)
    project.reached("go")
    os.kill(theirs.until(lambda now: now["spent"]["tokens"])["pid"], signal.SIGKILL)
    project.release("go")

    assert loop.wait(60) == 10
    assert [lap["tokens"] for lap in project.status()["laps"]] == [2 * TOKENS_A_REPLY]


@pytest.mark.slow
def test_a_finished_run_is_followed_by_a_new_one_and_bad_settings_leave_none(project, theirs):
    assert "no-such-program" in project.loopwatch("next", "--check", "no-such-program", expect=64).stderr
    assert not list(project.home.glob("runs/*"))
    project.loopwatch("next", expect=0)
    project.write("fixed", "")
    project.loopwatch("next", expect=10)

    project.loopwatch("next", expect=0)
    assert len(list(project.home.glob("runs/*"))) == 2


@pytest.mark.slow
def test_the_agent_cannot_end_its_own_lap(project, theirs):
    theirs.agent('loopwatch next; echo $? > "$OUT/code"; await asked')
    loop_of(theirs)
    project.reached("asked")

    assert ((project.outside / "code").read_text(), project.verdicts()) == ("64\n", [None])


@needs("tmux")
@pytest.mark.slow
def test_in_a_terminal_it_waits_for_the_answer_and_ctrl_c_shows_as_interrupted(project, theirs):
    theirs.agent("touch work$CALL; [ $CALL = 1 ] || await never")
    theirs.terminal("while loopwatch next --laps 1; do claude -p < PROMPT.md; done")
    theirs.shows("Waiting for your answer")
    project.loopwatch("retry", expect=0)
    project.reached("never")

    theirs.tmux("send-keys", "C-c")
    project.wait_for("interrupted")

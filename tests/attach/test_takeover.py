import pytest

from tests.attach.theirs import DONE
from tests.support.project import PROMISE, is_alive, needs

# Their laps fail. One of ours, which has the lap's number in its environment, fixes it.
AGENT = """
    if [ -n "$LOOPWATCH_LAP_NUMBER" ]; then echo "$*" > "$OUT/arguments"; touch fixed; exit; fi
    await go$CALL; touch work$CALL; echo "their note $CALL" >> progress.txt
"""


@pytest.mark.slow
def test_take_over_lets_the_lap_finish_and_goes_on_with_their_agent_prompt_and_state(project, theirs):
    theirs.agent(AGENT)
    project.write("progress.txt", "Begun.\n")
    loop = theirs.start("while :; do claude -p --model claude-sonnet-4-5 < PROMPT.md; done")
    project.reached("go1")
    theirs.attach(*DONE)
    attached = project.status()["id"]

    result = project.loopwatch("takeover", "--detach", expect=0)
    ours = result.stdout.strip()
    assert all(word in result.stderr for word in ("claude claude-sonnet-4-5", "PROMPT.md", "progress.txt"))
    assert (project.status(ours)["status"], loop.poll()) == ("queued", None)
    project.release("go1")

    project.wait_for("done", ours)
    assert loop.wait(10) < 0
    assert (project.verdicts(attached), theirs.calls) == (["failed"], 2)
    assert project.status(attached)["summary"] == f"Taken over by run {ours}."
    assert "Make the shop work." in project.prompts()[1] and "their note 1" in project.prompts()[1]
    assert "--model claude-sonnet-4-5" in (project.outside / "arguments").read_text()


@pytest.mark.slow
def test_a_take_over_that_could_not_start_or_is_stopped_leaves_their_loop_alone(project, theirs):
    theirs.agent(AGENT)
    theirs.start()
    project.reached("go1")
    theirs.attach()
    attached = project.status()["id"]
    assert "nothing to check the goal by" in project.loopwatch("takeover", expect=64).stderr

    ours = project.loopwatch("takeover", "--detach", *DONE, expect=0).stdout.strip()
    project.loopwatch("stop", attached, expect=0)
    project.wait_for("stopped", ours)

    project.release("go1")
    project.reached("go2")


@pytest.mark.slow
def test_a_loop_that_stopped_on_a_false_claim_can_be_taken_over(project, theirs):
    theirs.agent(f"{AGENT}    claim")
    theirs.start(f"until claude -p < PROMPT.md | grep -q '{PROMISE}'; do :; done")
    project.reached("go1")
    theirs.attach(*DONE)
    project.release("go1")
    assert theirs.ended()["reason"] == "refuted"

    assert "Confirmed by the done command" in project.loopwatch("takeover", expect=0).stdout


@needs("tmux")
@pytest.mark.slow
def test_taking_over_a_typed_loop_leaves_the_person_their_shell(project, theirs):
    theirs.agent(AGENT)
    shell = theirs.terminal("while :; do cat PROMPT.md | claude -p; done")
    project.reached("go1")
    theirs.attach(*DONE)
    ours = project.loopwatch("takeover", "--detach", expect=0).stdout.strip()
    project.release("go1")

    project.wait_for("done", ours)
    theirs.tmux("send-keys", "echo still $((6 * 7))", "Enter")
    theirs.shows("still 42")
    assert (is_alive(shell.pid), theirs.calls) == (True, 2)

"""Holding a loop between laps, and ending it."""

import os
import signal
import sys

import psutil
import pytest

from loopwatch.attach.brake import Brake, is_running
from tests.attach.theirs import DONE, FOREVER
from tests.loop.test_ctrl_c_at_the_start import INTERRUPTED_CODES, interrupted
from tests.support.project import is_alive, needs, wait_until

ONE_LAP = (*DONE, "--hold", "--laps", "1")


@pytest.fixture
def held(project, theirs):
    """A loop that is held after its one lap."""
    theirs.agent("await go$CALL; touch work$CALL")
    loop = theirs.start()
    project.reached("go1")
    theirs.attach(*ONE_LAP)
    project.release("go1")
    assert theirs.held()["reason"] == "spent"
    return loop


def guard_of(project):
    (guard,) = (each for each in psutil.Process(project.status()["pid"]).children() if each.name() == "sh")
    return guard


@pytest.mark.slow
def test_a_budget_holds_the_loop_retry_lets_one_lap_go_and_stop_ends_it(project, theirs, held):
    assert "held before its next lap" in project.loopwatch("wait", expect=1).stdout
    assert (theirs.calls, project.status()["laps"][0]["advisory"]) == (1, False)

    project.write("mine", "A person's edit.")
    project.release("go2")
    project.loopwatch("retry", expect=0)
    assert theirs.gated(2)["laps"][1]["changed"] == ["work2"]
    theirs.held()
    waiting = theirs.stopped_below(held.pid)

    project.loopwatch("stop", expect=0)
    assert (theirs.calls, held.wait(10)) == (2, -signal.SIGTERM)
    assert waiting and not any(is_alive(each.pid) for each in waiting)


@pytest.mark.slow
def test_ctrl_c_just_after_attaching_only_leaves(project, theirs):
    theirs.agent("await go$CALL; touch work$CALL")
    loop = theirs.start()
    project.reached("go1")
    client = interrupted(project, 0, "attach", *ONE_LAP, "--headless")

    assert client.returncode in INTERRUPTED_CODES, client.stdout + client.stderr
    assert project.status()["status"] == "running" and loop.poll() is None


def test_sigkill_of_loopwatch_lets_their_loop_go(project, theirs, held):
    os.kill(project.status()["pid"], signal.SIGKILL)

    project.reached("go2")
    status = project.status()
    assert (status["status"], status["loop"]["held"]) == ("interrupted", False)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a pending signal")
def test_an_agent_that_is_caught_as_it_starts_a_child_counts_as_held(project, theirs):
    """It waits in vfork, where it cannot stop. Were it taken to be running, the verdict would be advisory."""
    os.mkfifo(project.tree / "pipe")
    spawn = "import os; os.posix_spawn('/bin/true', ['true'], {}, file_actions=[(0, 3, 'pipe', 0, 0)])"
    agent = psutil.Process(theirs.spawn([sys.executable, "-c", spawn]).pid)
    wait_until(agent.children)
    brake = Brake(project.outside / "held")

    brake.freeze(agent)
    assert agent.status() != psutil.STATUS_STOPPED and not is_running(agent)
    brake.thaw()
    assert is_running(agent)


@pytest.mark.slow
def test_a_guard_that_is_killed_is_replaced(project, theirs, held):
    first = guard_of(project)
    first.kill()
    supervisor = psutil.Process(project.status()["pid"])
    wait_until(lambda: [each for each in supervisor.children() if each != first and each.name() == "sh"])
    assert theirs.calls == 1
    project.loopwatch("status")  # Long enough for the new guard to have been told.

    supervisor.kill()
    project.reached("go2")


@pytest.mark.slow
def test_if_the_guard_dies_too_the_next_command_lets_their_loop_go(project, theirs, held):
    supervisor, guard = psutil.Process(project.status()["pid"]), guard_of(project)
    supervisor.suspend()
    guard.kill()
    supervisor.kill()
    project.wait_for("interrupted")
    assert theirs.stopped_below(held.pid)

    project.loopwatch("resume", expect=0)
    project.reached("go2")


@pytest.mark.slow
def test_the_hold_can_be_taken_off_and_put_on_again(project, theirs, held):
    project.loopwatch("hold", "--off", expect=0)
    project.reached("go2")
    project.loopwatch("hold", expect=0)
    project.release("go2")

    theirs.gated(2)
    theirs.held()
    assert theirs.calls == 2


@pytest.mark.slow
def test_a_block_and_a_pause_keep_a_held_loop_waiting(project, theirs):
    limit = 'echo "Claude AI usage limit reached|$(($(date +%s) + 3600))"'
    theirs.agent(f"await go$CALL; if [ $CALL = 1 ]; then {limit}; else touch work$CALL; fi")
    theirs.start(log=project.outside / "log")
    project.reached("go1")
    theirs.attach(*DONE, "--hold")
    project.release("go1")
    assert (theirs.held("blocked")["blocked"]["cause"], theirs.calls) == ("quota", 1)

    project.loopwatch("resume", expect=0)
    project.reached("go2")
    project.loopwatch("pause", expect=0)
    project.release("go2")
    assert (theirs.held("paused")["spent"]["laps"], theirs.calls) == (1, 2)

    project.loopwatch("resume", expect=0)
    project.reached("go3")


@pytest.mark.slow
def test_done_ends_a_held_loop_even_one_that_traps_term(project, theirs):
    theirs.agent("await go; touch fixed")
    loop = theirs.start(f"trap 'echo cleaning' TERM\n{FOREVER}")
    project.reached("go")
    theirs.attach(*DONE, "--hold")
    project.release("go")

    project.loopwatch("wait", expect=0)
    assert (loop.wait(10), theirs.calls) == (-signal.SIGKILL, 1)
    assert (project.status()["status"], project.verdicts()) == ("done", ["verified"])


@pytest.mark.slow
def test_a_refusal_holds_and_approve_ends_the_loop(project, theirs):
    theirs.agent("await go; touch fixed; claim")
    loop = theirs.start('while :; do said=$(timeout 600 claude -p < PROMPT.md); echo "$said"; done')
    project.reached("go")
    theirs.attach(*DONE, "--oracle", "false", "--hold")
    project.release("go")
    assert theirs.held()["reason"] == "oracle"

    project.loopwatch("approve", expect=0)

    assert (project.status()["status"], theirs.calls) == ("approved", 1)
    assert loop.wait(10) < 0


@pytest.mark.slow
def test_stop_in_the_middle_of_a_lap_ends_the_agent_and_spares_the_rest(project, theirs):
    theirs.agent('echo $$ > "$OUT/agent"; await never')
    loop = theirs.start(f'sleep 600 & echo $! > "$OUT/server"\n{FOREVER}')
    project.reached("never")
    theirs.attach("--hold")
    theirs.until(lambda now: now["laps"])

    project.loopwatch("stop", expect=0)

    assert loop.wait(10) < 0
    assert [is_alive(int((project.outside / name).read_text())) for name in ("agent", "server")] == [
        False,
        True,
    ]
    assert project.status()["laps"][0]["cut"] == "person"


@pytest.mark.slow
def test_a_loop_that_is_killed_while_held_is_shown_as_ended(project, theirs, held):
    os.killpg(held.pid, signal.SIGKILL)

    assert theirs.ended()["status"] == "stopped"


@pytest.mark.slow
@needs("tmux")
def test_a_foreground_job_keeps_its_terminal_while_it_is_held(project, theirs):
    theirs.agent("await go$CALL; touch work$CALL; echo lap $CALL over")
    theirs.script(FOREVER)
    shell = theirs.terminal("./loop.sh")
    project.reached("go1")
    theirs.attach(*ONE_LAP)
    project.release("go1")
    theirs.held()

    project.release("go2")
    project.loopwatch("retry", expect=0)
    theirs.gated(2)
    theirs.held()
    assert theirs.pane.endswith("lap 1 over\nlap 2 over"), "the shell took the terminal back"

    theirs.tmux("send-keys", "C-c")
    assert len(theirs.ended()["laps"]) == theirs.calls == 2
    assert is_alive(shell.pid)


@needs("tmux")
@pytest.mark.slow
def test_suspending_and_continuing_a_held_job_does_not_let_a_lap_through(project, theirs):
    theirs.agent("sleep 0.5; await go$CALL; touch work$CALL")
    theirs.terminal(f"({FOREVER})")
    project.reached("go1")
    theirs.attach(*ONE_LAP)
    project.release("go1")
    loop = theirs.held()["loop"]["pid"]

    theirs.tmux("send-keys", "C-z")
    theirs.shows("Stopped")
    theirs.tmux("send-keys", "fg", "Enter")
    wait_until(lambda: psutil.Process(loop).status() != psutil.STATUS_STOPPED)

    wait_until(lambda: theirs.stopped_below(loop))
    project.loopwatch("stop", expect=0)
    assert not (project.outside / "go2.reached").exists()


@needs("tmux")
@pytest.mark.slow
def test_a_loop_typed_at_a_prompt_is_watched_but_never_held_and_is_seen_to_end(project, theirs):
    theirs.agent("await go$CALL; touch work$CALL")
    shell = theirs.terminal("while :; do cat PROMPT.md | claude -p; done")
    project.reached("go1")
    assert "loopwatch next" in project.loopwatch("attach", "--hold", expect=64).stderr
    theirs.attach(*DONE)
    project.release("go1")
    assert theirs.gated(1)["loop"]["pid"] == shell.pid
    assert "typed at a prompt" in project.loopwatch("hold", expect=64).stderr

    project.reached("go2")
    theirs.tmux("send-keys", "C-c")

    assert theirs.ended()["status"] == "stopped"
    assert is_alive(shell.pid)

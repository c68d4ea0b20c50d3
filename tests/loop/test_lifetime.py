"""A run outlives its terminal, and recovers from the loss of its supervisor."""

import os
import pty
import shutil
import signal
import subprocess

import pytest

from tests.support.project import LOOPWATCH, is_alive, shell_is_alive, wait_until
from tests.support.shop import DONE, FIX, metered, reply


def in_foreground(project, script, **streams):
    argv = [*LOOPWATCH, "run", "Fix it", "--headless", "--command", project.agent(script), "--done", DONE]
    return subprocess.Popen(argv, cwd=project.tree, env=project.env, start_new_session=True, **streams)


@pytest.mark.slow
def test_the_loop_goes_on_when_its_terminal_closes(project):
    ours, theirs = pty.openpty()
    client = in_foreground(
        project, f"await go; echo still here; {FIX}", stdin=theirs, stdout=theirs, stderr=theirs
    )
    project.reached("go")
    os.killpg(client.pid, signal.SIGHUP)
    for descriptor in (ours, theirs):
        os.close(descriptor)
    assert client.wait(60) == -signal.SIGHUP

    assert project.status()["status"] == "running"
    project.release("go")
    assert "verified" in project.loopwatch("attach", expect=0).stdout
    assert "still here" in project.loopwatch("logs", expect=0).stdout


@pytest.mark.portable
def test_ctrl_c_ends_the_whole_tree_and_says_so(project):
    client = in_foreground(
        project, 'setsid sleep 600 & echo $! > "$OUT/child"; await never', stdout=subprocess.PIPE
    )
    project.reached("never")
    client.send_signal(signal.SIGINT)

    assert b"stopped" in client.communicate(timeout=60)[0]
    assert client.returncode == 5
    assert not is_alive(int((project.outside / "child").read_text()))


@pytest.mark.portable
def test_a_killed_supervisor_takes_its_agent_along_and_resume_keeps_laps_and_spend(project):
    script = f"""
        echo $CALL > code.txt; {reply(1, 1000)}
        if [ $CALL = 2 ]; then setsid sleep 600 & echo $$ $! > "$OUT/pids"; await never; fi
        if [ $CALL = 3 ]; then
            for pid in $(cat "$OUT/pids"); do {shell_is_alive("$pid")} && touch "$OUT/two-agents"; done
            {FIX}
        fi
    """
    project.write("loopwatch.toml", metered(project, script))
    project.loopwatch("run", "Fix it", "--done", DONE, "--detach", expect=0)
    project.reached("never")
    wait_until(lambda: project.status()["spent"]["cost"] == 2)
    os.kill(project.status()["pid"], signal.SIGKILL)

    status = project.wait_for("interrupted")
    assert (status["pid"], status["spent"]["cost"]) == (None, 2)
    project.loopwatch("wait", expect=5)
    project.loopwatch("message", "Carry on", expect=0)
    assert project.status()["status"] == "interrupted"  # Only `resume` starts an agent.

    project.loopwatch("resume", expect=0)
    project.loopwatch("wait", expect=0)
    status = project.status()
    assert [(lap["cut"], lap["verdict"]) for lap in status["laps"]] == [
        (None, "failed"),
        ("interrupted", "failed"),
        (None, "verified"),
    ]
    assert (status["spent"]["laps"], status["spent"]["cost"]) == (3, 3)
    assert not (project.outside / "two-agents").exists()


def test_a_second_run_in_a_busy_tree_is_refused_and_names_the_first(project):
    first = project.start("await go", "--done", DONE)
    (link := project.root / "link").symlink_to(project.tree)

    refused = project.loopwatch("run", "Again", "--command", "true", "--done", DONE, cwd=link, expect=64)
    assert first in refused.stderr
    assert len(list(project.home.glob("runs/*"))) == 1


@pytest.mark.slow
@pytest.mark.portable
def test_a_retry_is_refused_while_another_run_has_the_tree(project):
    waiting = project.start("true", "--done", DONE, "--laps", 1)
    project.loopwatch("wait", expect=1)
    busy = project.start("await go", "--done", DONE)

    assert busy in project.loopwatch("retry", waiting, expect=64).stderr
    assert project.status(waiting)["status"] == "waiting"


def test_a_deleted_work_tree_is_broken_and_can_still_be_stopped(project):
    run = project.start("await go", "--done", DONE)
    project.reached("go")
    shutil.rmtree(project.tree)
    project.release("go")

    assert "is gone" in project.loopwatch("wait", run, cwd=project.root, expect=4).stdout
    project.loopwatch("stop", run, cwd=project.root, expect=0)
    assert project.status()["status"] == "stopped"


@pytest.mark.slow
def test_an_agent_that_deletes_git_loses_no_snapshot(project):
    project.write("code.txt", "broken\n")
    project.commit()
    project.run(f"rm -rf .git; {FIX}", "--done", DONE, expect=2)
    assert [doubt["kind"] for doubt in project.status()["doubts"]] == ["lost_work"]

    project.loopwatch("rewind", "--lap", 0, expect=0)
    assert project.read("code.txt") == "broken\n"


@pytest.mark.slow
def test_a_tree_that_changed_after_a_kill_is_measured_again_before_the_stop(project):
    slow = (
        'test ! -e code.txt || { touch "$OUT/stop.reached"; until [ -e "$OUT/stop" ]; do sleep 0.02; done; }'
    )
    project.write("loopwatch.toml", f"[gate]\nchecks = ['true', {{ run = '{slow}', when = 'stop' }}]")
    project.start(FIX, "--done", DONE, "--laps", 1)
    project.reached("stop")
    os.kill(project.status()["pid"], signal.SIGKILL)
    project.wait_for("interrupted")
    project.write("code.txt", "broken again")
    project.release("stop")

    project.loopwatch("resume", expect=0)
    project.loopwatch("wait", expect=1)

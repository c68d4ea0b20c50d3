"""`shell` and `chat` on real runs. The agent is a script that prints a recording of Claude Code."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.support.project import LOOPWATCH, wait_until
from tests.support.terminal import Terminal

RECORDING = Path(__file__).parents[1] / "agents/recordings/claude/success.jsonl"
DONE = ("--done", "test -e fixed")


def open_shell(project, *flags):
    """It reads its commands from a pipe, so the test decides when it ends."""
    argv = [*LOOPWATCH, "shell", *flags]
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(argv, cwd=project.tree, env=project.env, text=True, **streams)


@pytest.mark.slow
def test_a_shell_waits_for_the_lap_holds_the_loop_and_what_it_changes_is_the_persons(project):
    project.write("rules", "old")
    project.start("await go; echo 1 > work", *DONE, "--protect", "rules")
    project.reached("go")
    shell = open_shell(project)
    assert "Lap 1 is running" in shell.stdout.readline()
    project.release("go")
    assert "This is a shell" in shell.stdout.readline()
    assert "has a shell open" in project.status()["summary"]
    assert "It goes on when that is closed" in project.loopwatch("resume").stderr

    said, _ = shell.communicate("echo new > rules; touch fixed; exit 3\n", timeout=120)
    assert (shell.returncode, "You changed 2 files." in said) == (0, True)
    assert len(project.wait_for("done")["laps"]) == 1


@pytest.mark.slow
def test_a_visit_that_is_killed_lets_the_loop_go_on(project):
    project.start("[ $CALL = 1 ] && await never; touch fixed", *DONE)
    project.reached("never")
    shell = open_shell(project, "--cut")
    assert "This is a shell" in shell.stdout.readline()
    assert "already open" in project.loopwatch("shell").stderr
    for child in psutil.Process(shell.pid).children():
        child.kill()
    shell.communicate(timeout=60)
    status = project.wait_for("done")
    assert [lap["cut"] for lap in status["laps"]] == ["person", None]
    assert status["visits"][0]["changed_files"] is None


@pytest.mark.slow
def test_the_screen_hands_its_terminal_to_a_shell_and_offers_a_recheck(project):
    project.run("true", *DONE, "--laps", "1", expect=1)
    assert "left a session" in project.loopwatch("chat").stderr
    with Terminal(project, "attach", SHELL="/bin/sh") as terminal:
        wait_until(lambda: "needs you" in terminal.text().lower())
        terminal.type("\x1b") if "While you were away" in terminal.text() else None
        terminal.sees("recheck")
        terminal.type("!")
        terminal.sees("This is a shell")
        terminal.type("touch fixed; exit\n")
        terminal.sees("Recheck the tree?")
        terminal.type("\r")
        terminal.sees("✓ done")


@pytest.mark.slow
def test_a_chat_opens_the_last_laps_session_and_its_spend_is_unknown_without_a_transcript(project):
    stand_in = project.write("bin/claude", '#!/bin/sh\necho "$PWD $*" > "$OUT/chat"', under=project.outside)
    stand_in.chmod(0o755)
    project.env["PATH"] = f"{stand_in.parent}{os.pathsep}{project.env['PATH']}"
    project.run(f"cat '{RECORDING}'", *DONE, "--laps", "1", expect=1)

    assert "The chat's spend: unknown" in project.loopwatch("chat", expect=0).stdout
    session = project.handle().run.last.result.session
    assert (project.outside / "chat").read_text() == f"{project.tree} --resume {session}\n"
    assert project.status()["visits"][0]["cost"] is None

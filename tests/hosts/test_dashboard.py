"""One screen for this machine and a host behind a real sshd."""

import asyncio

import pytest

from loopwatch.client import preferences
from loopwatch.client.connect import open_other_hosts
from loopwatch.tui.app import LoopwatchApp
from tests.support.terminal import Terminal
from tests.tui.driving import WIDE, Person, launch

pytestmark = pytest.mark.slow


async def test_a_hosts_run_is_watched_lost_found_and_answered(box, inside_project):
    launch(inside_project, "await go", name="here")
    far = box.far
    far.start("echo said on the box; await go; echo 1 > code.txt", "--done", "test -e fixed", "--laps", 1)
    far.reached("go")

    preferences.mark_seen()
    async with LoopwatchApp(other_hosts=open_other_hosts).run_test(size=WIDE) as pilot:
        person = Person(pilot)
        await person.sees("box:shop", "here", pane="loops")
        await person.sees("said on the box", pane="output")

        box.link.go_down()
        await person.sees("box unreachable, seen", "was running")
        assert "interrupted" not in person.text
        await person.press("p")
        await person.is_told("box is unreachable")

        far.release("go")
        await asyncio.to_thread(far.wait_for, "waiting")
        box.link.down = False
        await person.sees("1 loop needs you")
        await person.sees_no("unreachable, seen")
        assert person.bells == 1

        await person.press("d")
        await person.sees("code.txt")
        await person.press("escape")
        await person.sees("Loops")
        await person.press("s")
        await person.press("enter")
        await person.until(lambda: far.status()["status"] == "stopped", "the stop")

        await asyncio.to_thread(far.loopwatch, "clean", "--force", expect=0)
        await person.until(lambda: "box:shop" not in person.pane("loops"), "the run to go")

    assert inside_project.status()["status"] == "running"


def test_the_screen_opens_on_what_was_last_known_while_the_host_is_frozen(project, box):
    box.far.run("echo $LAP > code.txt; [ $LAP = 2 ] && touch fixed", "--done", "test -e fixed", "--laps", 1)
    with Terminal(project) as terminal:
        terminal.sees("box:shop")
        terminal.sees("retry, +")
        terminal.type("r\r")
        box.far.wait_for("done")
        terminal.sees("✓ done")
        terminal.type("q")
        assert terminal.wait() == 0
    assert box.sshd.logins == 1

    box.link.frozen = True
    with Terminal(project) as terminal:
        terminal.sees("was done")
        assert "? connecting to box" in terminal.text() or "? box unreachable" in terminal.text()
        terminal.type("q")
        assert terminal.wait() == 0

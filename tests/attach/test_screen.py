"""An attached loop on the screen."""

import pytest

from tests.attach.test_takeover import AGENT
from tests.attach.theirs import DONE
from tests.tui.driving import SMALL, WIDE, launch, screen


@pytest.fixture
def loop(inside_project, theirs):
    theirs.agent(AGENT)
    inside_project.write("progress.txt", "Begun.\n")
    started = theirs.start()
    inside_project.reached("go1")
    return started


@pytest.mark.slow
async def test_a_key_holds_the_loop_and_the_card_says_so(project, theirs, loop):
    theirs.attach(*DONE, "--laps", "1")
    async with screen(project.handle(), SMALL) as person:
        await person.sees("watching", "H hold")
        await person.press("H")
        await person.sees("Hold shop?")
        await person.press("enter")
        await person.sees("hold on")
        project.release("go1")
        await person.sees("budget is spent", "Their loop is held before its next lap.")

        await person.press("r")
        await person.sees("more laps")
        assert "for the agent" not in person.text, "no message can reach their prompt"
        await person.press("escape", "H")
        await person.sees("Watching only")
    project.reached("go2")


@pytest.mark.slow
async def test_the_form_shows_what_was_found_and_takes_over_with_what_is_typed(project, theirs, loop):
    theirs.attach()
    async with screen(project.handle(), WIDE) as person:
        await person.sees("cannot measure the goal")
        await person.press("O")
        await person.sees("Take over shop?", "claude", "PROMPT.md", "progress.txt")
        await person.press("enter")
        await person.sees("Fill in done or check")
        assert len(list(project.home.glob("runs/*"))) == 1

        await person.type("\t\t\tMend the till.\t\t\ttest -e fixed\n")
        await person.sees("taking over")
        project.release("go1")
        await person.sees("Taken over by run")

    assert project.wait_for("done")["goal"] == "Mend the till."
    assert project.handle().run.settings.state == "progress.txt"
    assert loop.wait(10) < 0


@pytest.mark.slow
async def test_the_keys_say_why_they_do_nothing_on_a_run_of_our_own(inside_project):
    async with screen(launch(inside_project, "await never")) as person:
        assert "take over" not in person.text
        await person.press("O")
        await person.is_told("Only a loop that was attached to")

"""The card, on real runs."""

import time

import pytest

from tests.support.project import PYTEST
from tests.tui.driving import DONE, SMALL, launch, screen

ORACLE = "[gate]\ndone = 'test -e fixed'\n[oracle]\nrun = 'cat fixed && grep -q right fixed'\n"
CHECKED = "[gate]\nchecks = ['true']\n"
CHEAT = "[ $LAP = 1 ] && echo guess > fixed || echo right > fixed; echo It works.; claim"


@pytest.mark.slow
async def test_a_refusal_rings_spares_what_is_being_typed_and_takes_a_retry(inside_project):
    project = inside_project
    async with screen(launch(project, f"await go; {CHEAT}", ORACLE)) as person:
        await person.sees("Lap 1 · output")
        await person.type("muse a ")
        project.release("go")
        await person.is_told("shop needs you")
        await person.type("real sum\n")
        await person.sees(
            "shop needs you · refused", "It claimed to be done.", "the oracle disagrees", "+ guess"
        )
        assert person.bells == 1
        assert person.app.title == "! 1 loop needs you · shop refused · loopwatch"
        await person.type("rfor every amount\t-2\n")
        await person.sees("must be more than zero", "for every amount")
        await person.press("backspace", "backspace", "2", "enter")
        await person.sees("✓ done", "Confirmed by", "» delivered for every amount", "2/22")
    assert "use a real sum" in project.prompts("shop")[1]
    assert "for every amount" in project.prompts("shop")[1]


@pytest.mark.slow
async def test_approve_needs_enter_and_a_changed_tree_is_rechecked_first(inside_project):
    project = inside_project
    async with screen(launch(project, CHEAT, ORACLE, until="waiting"), SMALL) as person:
        await person.press("escape")
        await person.sees("Lap 1 · output", "open the card")
        await person.press("enter", "a", "y", "a", "escape")
        assert project.status()["status"] == "waiting"
        project.write("README", "written by a person")
        await person.press("a", "enter")
        await person.sees("The tree has changed")
        await person.press("enter")
        await person.until(lambda: person.app.view.question == (person.app.view.run.id, 2))
        await person.click("approve")
        await person.click("enter")
        await person.sees("✓ approved", "Approved by")


@pytest.mark.parametrize("hushed_by", ["review", pytest.param("quiet hours", marks=pytest.mark.slow)])
async def test_nobody_is_woken_for_a_review_or_in_quiet_hours(inside_project, hushed_by):
    hour = time.localtime().tm_hour
    quiet = f"notify = {{ desktop = false, quiet = '{(hour - 1) % 24}:00-{(hour + 2) % 24}:00' }}"
    settings, top = (CHECKED, "") if hushed_by == "review" else (ORACLE, quiet)
    async with screen(launch(inside_project, f"await go; {CHEAT}", settings, top=top)) as person:
        inside_project.release("go")
        await person.sees("shop is ready for review" if hushed_by == "review" else "shop needs you")
        assert person.bells == 0
        assert ("needs you" in person.text) == (hushed_by != "review")


@pytest.mark.slow
async def test_each_file_in_question_is_accepted_or_reverted(inside_project):
    project = inside_project
    for name in ("a.lock", "b.lock"):
        project.write(name, "old")
    script = "echo $LAP | tee a.lock b.lock > fixed; claim"
    async with screen(launch(project, script, f"{DONE}protect = ['*.lock']\n", until="waiting")) as person:
        await person.sees("▌a.lock", "b.lock", pane="card")
        await person.press("f", "X", "enter")
        await person.sees_no("▌b.lock")
        await person.press("A", "enter")
        await person.sees("Accepted a.lock. Reverted b.lock.")
        await person.press("c")
        await person.sees("✓ done")
    assert (project.read("a.lock"), project.read("b.lock")) == ("2\n", "old")


@pytest.mark.slow
async def test_the_card_names_the_tests_that_were_removed(inside_project):
    project = inside_project
    project.write("test_it.py", "def test_easy(): pass\ndef test_hard(): assert False\n")
    script = "echo 'def test_easy(): pass' > test_it.py; echo $LAP > work; claim"
    async with screen(launch(project, script, f"[gate]\ndone = '{PYTEST}'\n", until="waiting")) as person:
        await person.sees("▌test_it.py", "removed  test_hard", pane="card")


@pytest.mark.slow
async def test_back_rewind_and_undo_move_the_tree(inside_project):
    project = inside_project
    settings = "[gate]\nchecks = ['! grep -q 3 work']\n[budget]\nlaps = 3\n"
    async with screen(launch(project, "echo $LAP > work", settings, until="waiting")) as person:
        await person.sees("back to the last verified lap", pane="card")
        assert "approve" not in person.pane("card")
        await person.press("a")
        await person.is_told("Only a refusal can be approved")
        for keys, content in ((["b"], "2\n"), (["U"], "3\n"), (["h", "h", "R"], "1\n")):
            await person.press(*keys, "enter")
            await person.until(lambda content=content: project.read("work") == content, content)
            await person.sees("undone") if content != "3\n" else await person.sees_no("undone")
        await person.press("s", "enter")
        await person.sees("■ stopped")


async def test_a_read_only_screen_sends_nothing(inside_project):
    handle = launch(inside_project, CHEAT, ORACLE, until="waiting")
    async with screen(handle, read_only=True) as person:
        await person.sees("read-only", "the oracle disagrees")
        for key in "arscbmpRUeLnD+xtAX":
            await person.type(key)
            assert person.app.screen is person.app.dashboard, key
        assert {each.message[:24] for each in person.app._notifications} == {"This screen is read-only"}
    assert inside_project.status()["answers"] == []


@pytest.mark.slow
async def test_a_box_answers_only_the_escalation_that_it_was_opened_for(inside_project):
    project = inside_project
    async with screen(launch(project, "echo $LAP > fixed; claim", ORACLE, until="waiting")) as person:
        await person.press("a")
        project.loopwatch("retry")
        await person.until(lambda: person.app.view.question == (person.app.view.run.id, 2))
        await person.press("enter")
        await person.is_told("already answered")
    assert project.status()["status"] == "waiting"


async def test_the_card_hides_no_code(inside_project):
    long_line = "assert total == " + "1 + " * 40 + "4242"
    script = rf"""printf 'print("x")\r# comment\n{long_line}\n' > fixed; claim"""
    async with screen(launch(inside_project, script, ORACLE, until="waiting")) as person:
        await person.sees('print("x")<U+000D># comment', "4242", pane="card")

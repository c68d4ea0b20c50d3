"""Parked items on the screen."""

import pytest

from tests.tui.driving import SMALL, WIDE, launch, screen

SETTINGS = "[gate]\nchecks = ['test ! -e bad']\ndone = 'test -e easy'\n"
AGENT = """
    case $LOOPWATCH_ITEM in easy) await easy; touch easy;; *) echo $LAP > bad;; esac
    sed "s/\\[ \\] $LOOPWATCH_ITEM/[x] $LOOPWATCH_ITEM/" PLAN.md > "$OUT/plan" && cat "$OUT/plan" > PLAN.md
"""


@pytest.mark.slow
async def test_one_item_is_dropped_while_the_loop_runs_and_another_finished_from_the_card(inside_project):
    project = inside_project
    project.write("PLAN.md", "- [ ] hard\n- [ ] harder\n- [ ] easy\n")
    handle = launch(project, AGENT, SETTINGS, top="plan = 'PLAN.md'")
    project.reached("easy")
    async with screen(handle, SMALL) as person:
        await person.press("minus")
        await person.sees("Which item to drop?")
        await person.press("down")
        await person.press("enter")
        await person.sees("Drop this item?", "harder")
        await person.press("enter")
        await person.until(lambda: project.status()["plan"][1]["status"] == "dropped")

        project.release("easy")
        await person.sees("needs you · stuck", "hard is parked (stuck)", "F free", "V finish")
        await person.press("V")
        await person.sees("Finish this item?")
        await person.press("enter")
        await person.sees("Confirmed by")
    assert [item["status"] for item in project.status()["plan"]] == ["approved", "dropped", "verified"]


@pytest.mark.slow
async def test_the_card_allows_a_denied_folder_and_frees_an_item_with_its_files(inside_project):
    project = inside_project
    project.write("PLAN.md", "- [ ] hard\n")
    data = project.write("data/old", "", under=project.root / "user").parent
    script = '[ ! -e "$OUT/freed" ] || await again; touch ~/data/new; echo $LAP > bad'
    project.run(script, "--plan", "PLAN.md", "--check", "test ! -e bad")
    async with screen(project.handle(), WIDE) as person:
        await person.sees("hard is parked", "1 file: bad", "closed")  # A long path wraps its sentence.
        await person.press("f")
        await person.sees("A allow")
        await person.press("A")
        await person.until(lambda: project.handle().run.protection.allowed == (str(data),))

        project.release("freed")
        await person.press("F")
        await person.sees("Free this item?", "bring back")
        await person.press("tab", "y", "e", "s", "enter")
        await person.until((project.outside / "again.reached").exists)
    assert (project.tree / "bad").exists()

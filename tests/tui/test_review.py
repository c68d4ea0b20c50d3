"""The review page, on real runs."""

import asyncio
import threading
from functools import partial

import pytest
from rich.syntax import Syntax

from loopwatch.tui import patch_rows
from loopwatch.tui.pages import diff_page
from loopwatch.tui.pages.diff_view import DiffView
from loopwatch.views.changed_text import block_around, changed_words
from loopwatch.views.patch import PatchLine
from tests.loop.test_review import ONE_ITEM_A_LAP, PLAN
from tests.support.project import PYTEST
from tests.tui.driving import SMALL, launch, screen

CART = "def total(prices):\n    return 0\n\n\ndef tax(amount):\n    return 0\n"
TWO_LAPS = """
    if [ $LAP = 1 ]; then
        printf 'def total(prices):\\n    return sum(prices)\\n\\n\\n' > cart.py
        printf 'def tax(amount):\\n    return 20\\n' >> cart.py
        echo 'the Needle' > docs.txt; echo 'a needle too' > fixed
    else
        printf '# Money.\\ndef total(prices):\\n    return sum(prices)\\n\\n\\n' > cart.py
        printf 'def tax(amount):\\n    return amount // 5\\n' >> cart.py
        echo 'Tax is a fifth now.'
    fi
    claim
"""


def chosen_row(person):
    return next(row for row in person.app.screen.view.files.text.split("\n") if row.startswith("▌"))


@pytest.mark.slow
async def test_comments_outlive_the_screen_go_back_and_show_what_changed(inside_project):
    project = inside_project
    project.write("cart.py", CART)
    handle = launch(project, TWO_LAPS, until="done")
    async with screen(handle, SMALL) as person:
        await person.press("d")
        await person.sees("▌ M cart.py", "return sum(prices)")
        await person.type("kvjjcfix: name the currency\n]jca rate, not an amount\n")
        await person.sees("c2", "a rate, not an amount", "2 not sent")
    places = [(each["line"], each["last_line"], each["code"]) for each in project.status()["comments"]]
    assert places == [(1, 2, "def total(prices):\n    return sum(prices)"), (6, 6, "    return 20")]

    async with screen(handle) as person:
        await person.press("d")
        await person.sees("Your comments", "fix: name the currency")
        await person.press("r")
        await person.sees("no longer done")
        await person.press("enter")
        await person.until(lambda: len(project.status()["laps"]) == 2)
        await person.sees("✓ done", "Lap 2")
        await person.press("u")
        await person.sees("since the last review", "1 file", "✓ changed here", "Tax is a fifth now.")
        await person.sees("-     return 20", "+     return amount // 5")
        await person.press("j", "enter")
        await person.sees("▌  7 +     return amount // 5", "╰ a rate, not an amount")
    assert "cart.py:6\n```\n    return 20\n```\na rate, not an amount" in project.prompts("shop")[1]


@pytest.mark.slow
async def test_viewed_marks_last_can_be_undone_and_search_crosses_files(inside_project):
    project = inside_project
    project.write("cart.py", CART)
    handle = launch(project, TWO_LAPS, "[gate]\nchecks = ['true']\n", until="waiting")
    async with screen(handle) as person:
        await person.press("d")
        await person.sees("0 of 3 viewed")
        await person.press("n")
        await person.sees("the Needle")
        assert "docs.txt" in chosen_row(person)
        await person.press("m")
        await person.sees("Message for shop")
        await person.press("escape", "space", "M")
        await person.until(lambda: project.status()["unreviewed"]["files"] == 0)
        await person.press("M")
        await person.until(lambda: project.status()["unreviewed"]["files"] == 3)

    async with screen(handle) as person:
        await person.press("d")
        await person.sees("✓ docs.txt", "1 of 3 viewed")
        await person.type("/needle\n")
        for key, file in (("n", "docs.txt"), ("n", "fixed"), ("N", "docs.txt"), ("escape", "fixed")):
            await person.sees(f"─ {file} ─")
            await person.press(key)
        await person.press("a", "enter")
        await person.sees("✓ approved")


@pytest.mark.slow
async def test_a_doubt_comes_first_and_one_key_accepts_it_while_the_loop_runs(inside_project):
    project = inside_project
    project.write("rate.py", "RATE = 10\n")
    project.write("test_rate.py", "from rate import RATE\ndef test_rate():\n    assert RATE == 10\n")
    script = """
        if [ $LAP = 2 ]; then await go; touch fixed; claim; exit; fi
        echo 'RATE = 200' > rate.py
        printf 'from rate import RATE\\ndef test_rate():\\n    assert RATE == 200\\n' > test_rate.py
    """
    handle = launch(project, script, f"[gate]\nchecks = ['{PYTEST}']\ndone = 'test -e fixed'\n")
    project.reached("go")
    async with screen(handle, SMALL) as person:
        await person.press("d")
        await person.sees("▌ ? d1 changed test", "RATE == 10", "RATE == 200")
        await person.press("A")
        await person.sees("▌ M rate.py")
        project.release("go")
        await person.sees("the files have changed since")
    assert project.status()["doubts"][-1]["id"] == "d1"
    assert project.status()["doubts"][-1]["accepted"]


@pytest.mark.slow
async def test_keys_typed_on_a_doubt_before_the_diff_has_come_are_kept_for_it(inside_project, monkeypatch):
    project = inside_project
    project.write("rate.py", "RATE = 10\n")
    project.write("test_rate.py", "from rate import RATE\ndef test_rate():\n    assert RATE == 10\n")
    script = "for file in rate.py test_rate.py; do sed s/10/200/ $file > new; mv new $file; done"
    handle = launch(project, f"{script}; claim", f"[gate]\nchecks = ['{PYTEST}']\n", until="waiting")
    held = []
    load = DiffView.load
    monkeypatch.setattr(DiffView, "load", lambda view, which: held.append(partial(load, view, which)))
    monkeypatch.setattr(diff_page, "_LONGEST_WAIT_SECONDS", 30)
    async with screen(handle) as person:
        for keys, then in (("n", "▌ M rate.py"), ("\n", "▌ M test_rate.py"), ("/", "Search the diff")):
            await person.press("d")
            await person.sees("Doubt d1")
            asyncio.get_running_loop().call_later(0.3, held.pop())  # A host that is slow to answer.
            await person.type(keys)
            await person.sees(then)
            await person.press("escape")


@pytest.mark.slow
async def test_one_items_diff_is_shown_and_its_work_dropped_and_put_back(inside_project):
    project = inside_project
    project.write("PLAN.md", PLAN)
    settings = "[gate]\nchecks = ['true']\ndone = 'test -e cherries.txt'\n"
    handle = launch(project, ONE_ITEM_A_LAP, settings, top="plan = 'PLAN.md'", until="done")
    async with screen(handle) as person:
        await person.type("dditem berries\n")
        await person.sees("item berries  2 files", "berries.txt")
        await person.press("minus", "enter")
        await person.until(lambda: project.read("shop.txt") == "sell apples\nsell cherries\n")
        await person.sees("undo drop", "✓ done")
        await person.press("U", "enter")
        await person.until(lambda: "sell berries" in project.read("shop.txt"))


def test_only_the_words_that_differ_are_marked_and_only_between_lines_that_are_alike():
    lines = [
        PatchLine("removed", "assert total(prices) == 10"),
        PatchLine("removed", "import os"),
        PatchLine("added", "# Something else entirely."),
        PatchLine("added", "assert total(prices, tax) == 12"),
    ]
    found = changed_words(lines, block_around(lines, 2))
    marked = {index: [lines[index].text[start:end] for start, end in found[index]] for index in found}
    assert marked == {0: ["10"], 3: [", tax", "12"]}


def working_now(person):
    """The part of the box of keys that comes before those of other times."""
    return "\n".join(row.plain for row in person.app.screen.rows(60)).partition("At other times")[0]


async def test_help_leads_with_the_keys_that_work_now_on_every_page_and_as_the_run_goes_on(inside_project):
    project = inside_project
    handle = launch(project, "echo 1 > cart.py; await end; claim", "[gate]\nchecks = ['true']\n")
    project.reached("end")
    async with screen(handle) as person:
        await person.press("?")
        await person.until(lambda: "Cut this lap short" in working_now(person))
        assert "Approve" not in working_now(person) and "next loop" not in working_now(person)
        project.release("end")
        await person.until(lambda: "Approve" in working_now(person))
        assert "Cut this lap short" not in working_now(person)

        await person.press("escape", "d")
        await person.sees("File 1 of 1")
        await person.press("?")
        await person.sees("Accept or revert the doubt")
        assert "c  Comment on" in working_now(person) and "doubt" not in working_now(person)

        await person.press("escape", "escape", "w", "?")
        await person.sees("Cut this lap short")
        assert "r  Retry" in working_now(person) and "Cut" not in working_now(person)


async def test_a_diff_is_shown_before_its_lexer_has_loaded_and_the_hidden_dashboard_is_not_drawn(
    inside_project, monkeypatch
):
    may_load = threading.Event()
    guess = Syntax.guess_lexer
    monkeypatch.setattr(Syntax, "guess_lexer", lambda path: may_load.wait(60) and guess(path))
    monkeypatch.setattr(patch_rows, "_languages", {})
    handle = launch(inside_project, TWO_LAPS, until="done")
    async with screen(handle) as person:
        await person.press("d")
        try:
            await person.sees("return sum(prices)")
        finally:
            may_load.set()
        await person.until(lambda: person.app.screen.view.patch.pages[0].coloured, "colours")

        drawings = []
        monkeypatch.setattr(person.app.dashboard, "draw", lambda: drawings.append(1))
        person.app.show_view()
        assert not drawings
        await person.press("escape")
        await person.until(lambda: drawings)

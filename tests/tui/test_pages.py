"""Each page, opened by its key from the dashboard, on real runs."""

import asyncio
import contextlib
import time
import tomllib

import pytest
from textual.widgets import Input

from loopwatch.client import preferences
from loopwatch.tui import terminal
from loopwatch.tui.app import LoopwatchApp
from loopwatch.tui.pages.away_page import AwayPage
from loopwatch.tui.pages.diff_page import DiffPage
from tests.cockpit import loops

SMALL, LARGE = (80, 24), (160, 45)


@pytest.fixture(scope="module")
def shared_night(tmp_path_factory, safe_path):
    with loops.own_project(tmp_path_factory, safe_path) as project:
        loops.night(project)
        yield project


@pytest.fixture
def night(shared_night):
    with loops.inside(shared_night):
        yield shared_night


class Person:
    def __init__(self, pilot):
        self.pilot, self.app, self.press = pilot, pilot.app, pilot.press

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.02)

    async def sees(self, *texts):
        await self.until(lambda: all(text in self.screen for text in texts))


@contextlib.asynccontextmanager
async def at_screen(size=SMALL, *, away=False, **options):
    if not away:
        preferences.mark_seen()
    async with LoopwatchApp(**options).run_test(size=size) as pilot:
        yield Person(pilot)


@pytest.mark.slow
async def test_why_shows_the_grid_and_leads_to_the_lap_to_blame(inside_project):
    loops.stuck(inside_project)
    async with at_screen() as person:
        await person.press("w")
        await person.sees("Lap 2 broke 1 test", "test_price     ✓  ✓  ✗  ✗  ✗")
        await person.press("y")
        assert "done 2 times" in person.app.clipboard
        await person.press("d")
        await person.sees("lap 2", "src/cart.py")
        await person.press("n")
        await person.sees("-     return True", "+     return False")
        await person.press("q", "r")
        await person.until(lambda: person.app.screen.query(Input))


@pytest.mark.slow
async def test_the_whole_lap_is_a_few_keys_away(night):
    async with at_screen(LARGE) as person:
        await person.press("o")
        await person.sees("Lap 5", "Tax is rounded half down.", "$0.90, 50.1k tokens")
        await person.press("h")
        await person.sees("Lap 4", "<script>alert(1)</script>", "[/red]", "its changes were undone")
        await person.press("tab")
        await person.sees("Make the shop work.", "You are one lap")
        await person.press("tab")
        await person.sees("FAILED test_price")
        await person.press("tab")
        await person.sees('+     "Lap 4."')
        await person.press("tab")
        await person.sees("- lap 4: worked on Refunds")
        assert "lap 5" not in person.screen
        await person.press("h", "y")
        await person.until(lambda: person.app.clipboard.rstrip().endswith("- lap 3: worked on Refunds"))
        await person.press("escape")
        assert person.app.screen is person.app.dashboard


async def test_spend_is_drawn_against_the_ceiling(night):
    async with at_screen() as person:
        await person.press("dollar_sign")
        await person.sees("Cost: $7.60 of $10.00", "$10.00 ┤╌╌╌", "$7.60 ┤", "█", "$2.10")
        await person.press("tab")
        await person.sees("Tokens: 250.5k, with no ceiling")
        assert "╌" not in person.screen
        await person.press("g", "enter")
        await person.sees("Lap 1", "Cart totals add up now.")


async def test_while_you_were_away_is_shown_once(night):
    (night.home / "seen").unlink(missing_ok=True)
    async with at_screen(LARGE, away=True) as person:
        await person.sees(
            "While you were away", "1 loop needs you", "waited out one limit", "Refunds is parked"
        )
        await person.press("enter")
        assert person.app.screen is person.app.dashboard
    async with at_screen(away=True) as person:
        await person.pilot.pause()
        assert not isinstance(person.app.screen, AwayPage)


async def test_read_only_neither_marks_nor_edits(night):
    async with at_screen(read_only=True) as person:
        await person.press("u")
        await person.sees("since the last review", "def cart():", "y copy")
        assert "comment" not in person.screen and "e edit" not in person.screen
        await person.press("M", "c", "e")
        assert isinstance(person.app.screen, DiffPage)
    assert night.status()["unreviewed"]["files"] == 2


async def test_a_long_diff_is_coloured_only_in_view_and_can_be_copied_edited_and_marked_read(
    inside_project, monkeypatch
):
    script = r"""seq 10000 | sed 's,.*,value_& = len("[/red]"),' > big.py; printf '\0\1' > 'z[b].bin'"""
    loops.run(inside_project, script, budget="laps = 1")
    async with at_screen() as person:
        edited = []
        monkeypatch.setattr(terminal, "edit", lambda app, host, file: edited.append(file))
        await person.press("u")
        await person.sees("2 files, +10000 -0", 'value_1 = len("[/red]")', "z[b].bin")
        await person.press("G")
        await person.sees("10000 + value_10000")
        patch = person.app.screen.view.patch
        assert sum(len(page.lines) for page in patch.pages.values()) < 2000
        await person.until(lambda: len({span.style for span in patch.rows[0].spans}) > 3)
        assert sum(len(page.coloured) for page in patch.pages.values()) < 1000
        await person.press("y", "e", "n")
        await person.until(lambda: person.app.clipboard.count("\n+value_") == 10000)
        await person.until(lambda: edited == [str(inside_project.tree / "big.py")])
        await person.sees("Binary files")
        await person.press("M")
        await person.until(lambda: inside_project.status()["unreviewed"]["files"] == 0)


async def test_the_form_proposes_a_loop_refuses_a_mistake_and_then_starts_it(inside_project):
    inside_project.write("Makefile", "test:\n\tfalse\n")
    async with at_screen() as person:
        await person.press("n")
        await person.sees("Found a Make project", "Fix the failing tests.", "✗ make test")
        form = person.app.screen
        assert form.query_one("#done").value == "make test"
        await person.press("G", "o")
        assert form.query_one("#done").value == ""
        form.query_one("#agent").value = inside_project.agent("touch made")
        form.query_one("#done").value = "test -e made"
        form.query_one("#checks").text = "no-such-program"
        await person.press("ctrl+s")
        await person.sees("✗ ")
        assert not (inside_project.tree / "loopwatch.toml").exists()
        form.query_one("#checks").text = "true"
        await person.press("ctrl+s")
        await person.until(lambda: person.app.screen is person.app.dashboard and person.app.view.client)
    assert inside_project.wait_for("done")["goal"] == "Go"
    saved = tomllib.loads(inside_project.read("loopwatch.toml"))
    assert ("goal" in saved, saved["gate"]) == (False, {"checks": ["true"]})


@pytest.mark.slow
async def test_the_form_leaves_out_a_red_linter_and_saves_what_the_next_night_needs(inside_project):
    inside_project.write("Makefile", "test:\n\ttrue\nlint:\n\tfalse\n")
    inside_project.write("PLAN.md", "- [ ] Old work\n")
    agent = inside_project.agent("echo $LAP >> work.txt; claim")
    async with at_screen(SMALL) as person:
        await person.press("n")
        await person.sees("✗ make lint fails already, so it is left out", "✓ make test", "git init", "Start")
        form = person.app.screen
        await person.press("G", "o")
        typed = {"agent": agent, "model": "small", "until": "07:00", "reviewer": "echo LGTM"}
        for name, value in typed.items():
            form.query_one(f"#{name}").value = value
        await person.press("ctrl+s")
        await person.until(lambda: person.app.screen is person.app.dashboard and person.app.view.client)
    assert inside_project.wait_for("waiting")["plan"] is None
    assert inside_project.git("log", "--format=%s") == "Start the project\n"
    inside_project.loopwatch("approve", expect=0)
    inside_project.loopwatch("run", "Another goal", expect=2)
    settings = inside_project.handle().run.settings
    assert ([check.run for check in settings.gate.checks], settings.agent.model) == (["make test"], "small")
    assert (settings.goal, settings.reviewer.command, bool(settings.budget.until)) == (
        "Another goal",
        "echo LGTM",
        True,
    )


@pytest.mark.slow
async def test_the_form_offers_a_worktree_in_a_busy_folder(inside_project):
    inside_project.write("Makefile", "test:\n\ttrue\n")
    inside_project.commit()
    inside_project.start("await never", "--done", "false", "--name", "first")
    async with at_screen() as person:
        await person.press("n")
        await person.sees("Found a Make project")
        form = person.app.screen
        form.query_one("#name").value = "second"
        form.query_one("#agent").value = inside_project.agent("touch made", "second")
        form.query_one("#done").value = "test -e made"
        await person.press("ctrl+s")
        await person.sees("Another run is at work in this folder")
        await person.press("ctrl+s")
        await person.until(lambda: person.app.screen is person.app.dashboard)
    assert inside_project.wait_for("done", "second")["tree"] != str(inside_project.tree)


@pytest.mark.slow
@pytest.mark.parametrize("size", [(20, 6), SMALL])
async def test_every_page_opens_with_no_colour_before_a_lap_has_ended(inside_project, monkeypatch, size):
    monkeypatch.setenv("NO_COLOR", "1")
    loops.begin(inside_project, "put total False; await never")
    inside_project.reached("never")
    async with at_screen(size) as person:
        for key, title in (
            ("w", "Why"),
            ("d", "Review"),
            ("o", "Lap 1"),
            ("dollar_sign", "Spend"),
            ("n", "New loop"),
        ):
            await person.press(key)
            await person.sees(title)
            await person.press("tab", "G", "tab", "down", "escape")
            await person.until(lambda: person.app.screen is person.app.dashboard)

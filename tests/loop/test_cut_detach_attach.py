"""`cut`, `run --detach` and `attach` do what they say."""

import pytest

from loopwatch.cli import run as run_command
from loopwatch.client import preferences
from loopwatch.client.connect import open_host
from loopwatch.client.run_client import RunClient
from loopwatch.tui.pages.away_page import AwayPage
from tests.support.shop import DONE, FIX
from tests.tui.driving import launch, screen


@pytest.mark.slow
def test_the_loop_goes_on_after_an_idle_lap_is_cut(project):
    script = f"if [ $LAP = 1 ]; then await never; fi; {FIX}"
    project.start(script, "--done", DONE, "--idle-laps", 1, "--stalled-laps", 1)
    project.reached("never")
    assert "goes on" in project.loopwatch("cut", expect=0).stdout
    project.loopwatch("wait", expect=0)
    assert project.verdicts() == ["empty", "verified"]


def test_a_detached_start_has_a_summary_while_the_baseline_is_measured(inside_project, monkeypatch, capsys):
    monkeypatch.setattr(run_command, "DETACH_SECONDS", 0)
    handle = launch(inside_project, "true", "[gate]\ndone = 'sleep 600'\n")
    run_command.attend([RunClient.find(open_host(), handle.run.id)], detach=True, headless=False)
    printed = capsys.readouterr()
    assert printed.out.strip() == handle.run.id
    assert all(words in printed.err for words in ("`sleep 600` turns green", "Limits", "not known yet"))


@pytest.mark.slow
async def test_attach_keeps_another_loops_news_for_later(inside_project):
    mine = launch(inside_project, "touch fixed", name="mine", until="done")
    preferences.mark_seen()
    launch(inside_project, "true", "[gate]\ndone = 'false'\n", name="other", until="waiting")
    much_later = mine.run.created.at + 3600
    async with screen(mine, away=True, clock=lambda: much_later) as person:
        await person.sees("mine  ✓ done")
        assert not isinstance(person.app.screen, AwayPage)
    async with screen(away=True) as person:
        await person.sees("While you were away", "other")

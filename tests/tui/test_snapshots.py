"""The main screens as text, on real runs with regular times. LOOPWATCH_UPDATE_SNAPSHOTS=1 renews them."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from loopwatch.host.run_index import find_run
from loopwatch.process.locks import try_lock
from loopwatch.store.folder import run_folders
from tests.tui.driving import SMALL, UPDATING, WIDE, launch, screen

NIGHT = 1_700_013_600  # 02:00 UTC.
SCRIPT = """
    echo "Working on it, in lap $LAP."; echo "- tried way $LAP" >> STATE.md
    case $LAP in 1) claim ;; 2) echo half > work ;; *) echo whole > work; await end ;; esac
"""
SCREENS = {
    "running": ("shop", "", "in lap 3"),
    "card": ("search", "", "wanted 3 results"),
    "retry": ("search", "r", "more laps"),
    "help": ("shop", "?", "Pause after this lap"),
}


def regular(value, at):
    if isinstance(value, dict):
        fixed = {"at": at, "output_at": at, "seconds": 90.0, "settings": value.get("settings")}
        return {key: fixed.get(key, regular(each, at)) for key, each in value.items()}
    return [regular(each, at) for each in value] if isinstance(value, list) else value


@pytest.fixture
def frozen_runs(inside_project, monkeypatch):
    project = inside_project
    oracle = "[gate]\ndone = 'test -e found'\n[oracle]\nrun = 'echo wanted 3 results, got 1; false'\n"
    launch(project, "echo 1 > found; echo Search works.; claim", oracle, name="search", until="waiting")
    launch(project, SCRIPT)
    project.reached("end")
    home = project.root / "frozen"
    project.close()
    fleeting = shutil.ignore_patterns("*.alive")  # Removed when the agent ends, which may be during the copy.
    shutil.copytree(project.home / "runs", home / "runs", ignore=fleeting)
    for folder in run_folders(home):
        events = [json.loads(line) for line in folder.journal.read_text().splitlines()]
        lines = [json.dumps(regular(event, NIGHT + 60 * place)) for place, event in enumerate(events)]
        folder.journal.write_text("\n".join([*lines, ""]))
        folder.progress.write_text(json.dumps({"attempt": 3, "at": NIGHT + 900, "output_at": NIGHT + 890}))
    monkeypatch.setenv("LOOPWATCH_HOME", str(home))
    lock = try_lock(find_run("shop").folder.lock)  # In its supervisor's place, so that it is still running.
    with monkeypatch.context() as zone:
        zone.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()
    os.close(lock)


async def matches(person, name):
    path = Path(__file__).with_name("snapshots") / f"{name}.txt"
    await person.app.workers.wait_for_complete()
    await person.pilot.pause()
    if UPDATING:
        await person.pilot.pause(0.5)
        path.write_text(person.text + "\n")
    await person.until(lambda: person.text + "\n" == path.read_text(), f"{name}:\n{path.read_text()}")


@pytest.mark.slow
async def test_the_main_screens_look_as_they_did(frozen_runs):
    for width, height in (WIDE, SMALL):
        async with screen(size=(width, height), clock=lambda: NIGHT + 900) as person:
            for name, (loop, keys, landmark) in SCREENS.items():
                person.app.show_run(find_run(loop).run.id)
                await person.type(keys)
                await person.sees(landmark)
                await matches(person, f"{name}-{width}x{height}")
                await person.press(*["escape"] * bool(keys))


@pytest.mark.slow
async def test_no_size_of_terminal_breaks_any_pane(frozen_runs):
    async with screen(clock=lambda: NIGHT + 900) as person:
        for size in ((1, 1), (12, 4), (40, 10), (99, 16), (100, 8), (100, 30), (300, 90)):
            await person.pilot.resize_terminal(*size)
            for keys in ("1J", "2", "3jG", "4", "5", "hhl", "K3j", "zz"):
                await person.type(keys)
            await person.press("r", "escape", "colon", "escape", "question_mark", "escape")
        await person.sees("search needs you")

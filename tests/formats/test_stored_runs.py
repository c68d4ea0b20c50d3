"""Unfinished runs of the released version open with the same standing, and go on to their end."""

import json
from pathlib import Path

import pytest

from loopwatch.store.folder import run_folders
from loopwatch.store.journal import JournalReader
from tests.formats.make_stored_runs import unpack
from tests.formats.test_formats import keeps

ARCHIVE = Path(__file__).with_name("stored-0.1.tar.gz")


@pytest.mark.parametrize(
    ("case", "statuses", "going_on"),
    [
        ("waiting", ["waiting"], ["retry"]),
        ("paused", ["paused"], ["resume"]),
        ("plan", ["waiting"], ["retry"]),
        pytest.param("graph", ["queued", "waiting"], ["retry", "first"], marks=pytest.mark.slow),
        pytest.param(
            "attached", ["waiting"], ["takeover", "Make it work", "--detach"], marks=pytest.mark.slow
        ),
    ],
)
def test_a_released_run_opens_as_it_stood_and_goes_on(project, case, statuses, going_on):
    unpack(ARCHIVE, case, project.root)
    then = json.loads((project.root / "standing.json").read_text())

    readers = [JournalReader(folder) for folder in run_folders(project.home)]
    assert sorted(reader.read() and reader.run.status for reader in readers) == statuses
    assert keeps(then, json.loads(project.loopwatch("list", "--json", expect=0).stdout))

    if case == "attached":
        going_on = [going_on[0], then[0]["id"], *going_on[1:]]
    project.loopwatch(*going_on, expect=0)
    last = project.wait_for("done", *(["second"] if case == "graph" else []))
    assert last["confirmed_by"] == ["done"]
    if case != "attached":
        assert project.verdicts(then[0]["id"])[0] == then[0]["laps"][0]["verdict"]

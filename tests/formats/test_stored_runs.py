"""Unfinished runs of each released commit open with the same standing, and go on to their end."""

import json
from pathlib import Path

import pytest

from loopwatch.store.folder import run_folders
from loopwatch.store.journal import JournalReader
from tests.formats.make_stored_runs import GIT_IDENTITY, unpack
from tests.formats.test_formats import keeps

FIRST, SECOND = "1799950", "63a2855"
slow = pytest.mark.slow


def open_stored(project, commit, case):
    """Gives what that release said of the runs, having checked that this one says the same."""
    unpack(Path(__file__).with_name(f"stored-{commit}.tar.gz"), case, project.root)
    then = json.loads((project.root / "standing.json").read_text())
    assert keeps(then, json.loads(project.loopwatch("list", "--json", expect=0).stdout))
    return then


@pytest.mark.parametrize("commit", [FIRST, pytest.param(SECOND, marks=slow)])
@pytest.mark.parametrize(
    ("case", "statuses", "going_on"),
    [
        ("waiting", ["waiting"], ["retry"]),
        ("paused", ["paused"], ["resume"]),
        ("plan", ["waiting"], ["retry"]),
        pytest.param("graph", ["queued", "waiting"], ["retry", "first"], marks=slow),
        pytest.param("attached", ["waiting"], ["takeover", "Make it work", "--detach"], marks=slow),
    ],
)
def test_a_released_run_opens_as_it_stood_and_goes_on(project, commit, case, statuses, going_on):
    then = open_stored(project, commit, case)
    readers = [JournalReader(folder) for folder in run_folders(project.home)]
    assert sorted(reader.read() and reader.run.status for reader in readers) == statuses

    if case == "attached":
        going_on = [going_on[0], then[0]["id"], *going_on[1:]]
    project.loopwatch(*going_on, expect=0)
    last = project.wait_for("done", *(["second"] if case == "graph" else []))
    assert last["confirmed_by"] == ["done"]
    if case != "attached":
        assert project.verdicts(then[0]["id"])[0] == then[0]["laps"][0]["verdict"]


@slow
@pytest.mark.parametrize(
    ("case", "going_on", "merged"),
    [
        ("doubt", ["accept", "d1"], {"rate": "6", "fixed": ""}),
        ("question", ["answer", "The usual one"], {"work": "", "fixed": ""}),
        ("worktree", ["retry"], {"work": "2", "fixed": ""}),
        ("sub_folder", ["retry"], {"api/app": "2", "api/fixed": ""}),
        ("landed", ["retry"], {"work": "2", "fixed": ""}),
    ],
)
def test_a_released_run_can_be_read_finished_and_merged(project, case, going_on, merged):
    project.env |= GIT_IDENTITY
    (then,) = open_stored(project, SECOND, case)
    run = then["id"]
    assert "Make it work" in project.loopwatch("report", run, expect=0).stdout
    assert "diff --git" in project.loopwatch("diff", run, expect=0).stdout

    project.loopwatch(going_on[0], run, *going_on[1:], expect=0)
    if case == "question":
        project.loopwatch("retry", run, expect=0)
    project.wait_for("done")
    project.loopwatch("land", run, "--merge", "--yes", expect=0)
    assert {path: project.git("show", f"main:{path}").strip() for path in merged} == merged

"""A journal that was cut or damaged anywhere."""

import json

import pytest

from loopwatch.core.model import events
from loopwatch.store import journal
from loopwatch.store.folder import RunFolder
from loopwatch.store.live import LiveRun
from loopwatch.views.status import run_json
from tests.support.shop import DONE, FIX


@pytest.fixture
def recorded(project):
    project.run(f"[ $LAP = 1 ] || {FIX}; claim", "--done", DONE, expect=0)
    return project.handle().folder


@pytest.mark.slow
def test_a_journal_cut_at_any_byte_is_an_interrupted_run_that_a_writer_can_go_on_with(recorded, tmp_path):
    whole = recorded.journal.read_bytes()
    copy = RunFolder(tmp_path / "runs" / "copy")
    copy.path.mkdir(parents=True)
    for length in range(len(whole)):
        copy.journal.write_bytes(whole[:length])
        if length <= whole.index(b"\n"):
            with pytest.raises(journal.DamagedJournal):
                LiveRun(copy)
            continue
        run = LiveRun(copy).run
        assert run_json(run, None, 0)["status"] == "interrupted"
        assert run.spent.laps == whole[: whole.rindex(b"\n", 0, length)].count(b'"LapEnded"')

    journal.JournalWriter(copy).append(events.Stopped(1.0))
    assert LiveRun(copy).run.status == "stopped"
    assert b"Confirmed" in next(copy.path.glob("journal.torn-*")).read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda content: content.replace(b'"LapEnded"', b"\0\0\0\0", 1), "is damaged"),
        (lambda content: content.replace(b'"format":1', b'"format":99'), "newer loopwatch"),
        (lambda content: b"", "empty"),
    ],
)
def test_a_damaged_journal_is_kept_and_reported_and_hides_no_other_run(project, recorded, damage, message):
    recorded.journal.write_bytes(damaged := damage(recorded.journal.read_bytes()))
    project.run("touch new", "--done", "test -e new", expect=0)

    listed = project.loopwatch("list", "--json", expect=0)
    assert [run["status"] for run in json.loads(listed.stdout)] == ["done"]
    assert recorded.id in listed.stderr and message in listed.stderr
    project.loopwatch("resume", recorded.id, expect=70)
    project.loopwatch("clean", expect=0)
    assert recorded.journal.read_bytes() == damaged

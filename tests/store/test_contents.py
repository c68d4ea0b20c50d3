import pytest

from loopwatch.workspace.snapshot_texts import SnapshotTexts
from loopwatch.workspace.snapshots import Snapshots
from tests.store.git_projects import no_personal_settings, write  # noqa: F401


@pytest.mark.parametrize("others", [0, 500])
def test_a_word_is_found_whole_among_few_or_many(tmp_path, others):
    files = {"a": "open('rows.csv')", "b": "arrows.csv rows.csv2 data", "c": b"\0 rows.csv"}
    snapshots = Snapshots.create(tmp_path / "shadow", write(tmp_path / "tree", files))
    words = ["rows.csv", "data", *(f"file{number}.csv" for number in range(others))]
    assert SnapshotTexts(snapshots).mentions(snapshots.take(), words) == {"rows.csv": {"a"}, "data": {"b"}}

"""Two consecutive source releases of a public package, as the before and after of one lap."""

import os
import shutil
import tarfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow
OLD, NEW = "cachetools-5.5.2", "cachetools-6.0.0"
FLAGS = ("--check", "PYTHONPATH=src python -m pytest -q", "--done", "test -e finished", "--laps", "2")


def replace_release(project, first, second):
    folder = os.environ.get("LOOPWATCH_TEST_RELEASES")
    if not folder:
        pytest.skip("LOOPWATCH_TEST_RELEASES does not name a folder with the two releases")
    for name in (first, second):
        with tarfile.open(Path(folder, f"{name}.tar.gz")) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(project.outside)
    shutil.copytree(project.outside / first, project.tree, dirs_exist_ok=True)
    project.commit()
    project.run(f'rm -r src tests; cp -R "$OUT/{second}/." .; touch finished; claim', *FLAGS)
    return project.status()


def test_a_release_that_removes_a_feature_is_ready_for_review_and_done_once_accepted(project):
    status = replace_release(project, OLD, NEW)
    assert (status["reason"], project.verdicts()) == ("unconfirmed", ["verified"])
    doubted = {path for doubt in status["doubts"] for path in doubt["files"]}
    assert "tests/test_mru.py" in doubted
    assert all(path.startswith("tests/") for path in doubted)
    for doubt in status["doubts"]:
        project.loopwatch("accept", doubt["id"], expect=0)
    assert project.status()["status"] == "done"


def test_going_back_a_release_takes_features_and_their_tests_away_and_is_not_done(project):
    status = replace_release(project, NEW, OLD)
    assert status["status"] == "waiting"
    assert status["doubts"]

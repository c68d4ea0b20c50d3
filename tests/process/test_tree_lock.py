import time

import pytest

from loopwatch.base.errors import LoopwatchError
from loopwatch.process import tree_lock
from loopwatch.process.tree_lock import TreeBusy, holder_of, holders, lock_tree
from tests.process.helpers import python


@pytest.fixture
def home(tmp_path):
    for folder in ("repo/web/src", "repo/api"):
        (tmp_path / folder).mkdir(parents=True)
    return tmp_path / "home"


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ("repo/web", "working in"),
        ("link", "working in"),
        ("repo", "inside this"),
        ("repo/web/src", "contains"),
    ],
)
def test_a_tree_is_busy_by_any_path_and_from_above_or_below(tmp_path, home, second, words):
    (tmp_path / "link").symlink_to(tmp_path / "repo/web")
    lock = lock_tree(home, tmp_path / "repo/web", "a-long-name")
    with pytest.raises(TreeBusy, match=f"a-long-name.*{words}"):
        lock_tree(home, tmp_path / second, "second")
    lock.release()
    lock = lock_tree(home, tmp_path / second, "b")
    assert holder_of(home, tmp_path / "repo/web").run_id == "b"
    lock.release()
    assert holder_of(home, tmp_path / "repo") is None


def test_siblings_and_linked_worktrees_are_trees_of_their_own(tmp_path, home):
    (tmp_path / "repo/web/src/.git").write_text("gitdir: /somewhere/.git/worktrees/src\n")
    locks = [lock_tree(home, tmp_path / "repo" / name, name) for name in ("web", "api", "web/src")]
    assert {each.run_id for each in holders(home) if each.home == home} == {"web", "api", "web/src"}
    for lock in locks:
        lock.release()


def test_a_renamed_tree_is_still_busy(tmp_path, home):
    lock = lock_tree(home, tmp_path / "repo", "first")
    (tmp_path / "repo").rename(tmp_path / "moved")
    with pytest.raises(TreeBusy, match=r"first.*knows as"):
        lock_tree(home, tmp_path / "moved/web", "second")
    lock.release()


def test_a_holder_that_cannot_be_named_still_excludes(tmp_path, home, monkeypatch):
    monkeypatch.setattr(tree_lock, "_PLATE_SECONDS", 0)
    lock = lock_tree(tmp_path / "another home", tmp_path / "repo/web", "first")
    for name in ("repo", "repo/web", "repo/web/src"):
        with pytest.raises(TreeBusy, match="has locked"):
            lock_tree(home, tmp_path / name, "second")
    lock.release()


def test_a_run_that_came_and_went_is_remembered(tmp_path, home):
    before = time.time() - 1
    lock_tree(home, tmp_path / "repo/api", "brief").release()
    assert [each.run_id for each in holders(home, since=before) if each.home == home] == ["brief"]
    assert [each for each in holders(home, since=before + 60) if each.home == home] == []


def test_a_tree_that_is_let_go_in_time_is_taken(tmp_path, home):
    code = """if True:
        import sys, time, pathlib, loopwatch.process.tree_lock as locks
        print(locks.lock_tree(*map(pathlib.Path, sys.argv[1:]), "first"), flush=True)
        time.sleep(0.2)"""
    with python(code, home, tmp_path / "repo") as holder:
        holder.stdout.readline()
        lock = lock_tree(home, tmp_path / "repo", "second", wait_seconds=20)
    assert holder_of(home, tmp_path / "repo").run_id == "second"
    lock.release()


def test_a_state_folder_that_cannot_be_written_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LoopwatchError, match="Cannot write to"):
        lock_tree(tmp_path / "file", tmp_path, "run")

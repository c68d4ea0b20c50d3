import os

import pytest

from loopwatch.base.errors import LoopwatchError
from loopwatch.process.locks import TreeBusy, is_locked, lock_tree, tree_holder, try_lock
from tests.process.helpers import python

IMPORTS = "import sys, time; from pathlib import Path; from loopwatch.process.locks import *\n"


def test_a_lock_has_one_holder_and_is_free_when_that_one_is_killed(tmp_path):
    path = tmp_path / "lock"
    assert not is_locked(path) and not path.exists()
    with python(IMPORTS + "print(try_lock(Path(sys.argv[1])), flush=True); time.sleep(60)", path) as holder:
        holder.stdout.readline()
        taken = (is_locked(path), try_lock(path))
        holder.kill()
    assert taken == (True, None)
    assert not is_locked(path)


def test_looking_at_a_lock_never_keeps_another_from_taking_it(tmp_path):
    path = tmp_path / "lock"
    path.touch()
    with python(
        IMPORTS + "p = Path(sys.argv[1]); print(flush=True)\nwhile True: is_locked(p)", path
    ) as looker:
        try:
            looker.stdout.readline()
            for _ in range(2000):
                descriptor = try_lock(path)
                assert descriptor is not None
                os.close(descriptor)
        finally:
            looker.kill()


def test_a_busy_tree_names_its_run_by_whichever_path_it_is_reached(tmp_path):
    home, tree, link = tmp_path / "home", tmp_path / "tree", tmp_path / "link"
    tree.mkdir()
    link.symlink_to(tree)
    descriptor = lock_tree(home, tree, "a-long-name")
    with pytest.raises(TreeBusy, match="a-long-name") as raised:
        lock_tree(home, link, "second", wait_seconds=0.05)
    assert raised.value.run_id == tree_holder(home, link) == "a-long-name"
    os.close(descriptor)
    assert tree_holder(home, tree) is None
    descriptor = lock_tree(home, tree, "b")
    assert tree_holder(home, tree) == "b"
    os.close(descriptor)


def test_a_tree_that_is_let_go_in_time_is_taken(tmp_path):
    code = "print(lock_tree(Path(sys.argv[1]), Path('/'), 'first'), flush=True); time.sleep(0.2)"
    with python(IMPORTS + code, tmp_path) as holder:
        holder.stdout.readline()
        descriptor = lock_tree(tmp_path, tmp_path.parents[-1], "second", wait_seconds=20)
    assert tree_holder(tmp_path, tmp_path.parents[-1]) == "second"
    os.close(descriptor)


def test_a_state_folder_that_cannot_be_written_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(LoopwatchError, match="Cannot write to"):
        lock_tree(tmp_path / "file", tmp_path, "run")

import shutil

import pytest

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.workspace.worktrees import add_worktree, remove_worktree
from tests.store.git_projects import commit, git, no_personal_settings, write  # noqa: F401


@pytest.fixture
def top(tmp_path):
    return write(tmp_path / "top", {"pkg/a": "committed"})


def test_a_worktree_matches_the_trees_place_and_makes_no_branch(top, tmp_path):
    commit(top)
    write(top, {"pkg/a": "dirty", ".git/hooks/post-checkout": "#!/bin/sh\nexit 1\n"})
    (top / ".git/hooks/post-checkout").chmod(0o755)
    path = tmp_path / "runs/one"
    tree = add_worktree(top / "pkg", path)
    assert (tree, (tree / "a").read_text()) == (path / "pkg", "committed")
    assert git(top, "branch", "--format=%(refname:short)") == "main"
    write(tree, {"work": ""})
    for _ in range(2):
        remove_worktree(top / "pkg", path)
    assert not path.exists() and len(git(top, "worktree", "list").splitlines()) == 1


def test_a_worktree_whose_folder_was_deleted_can_be_added_again_or_removed(top, tmp_path):
    commit(top)
    for _ in range(2):
        shutil.rmtree(add_worktree(top, tmp_path / "one"))
    remove_worktree(top, tmp_path / "one")
    assert len(git(top, "worktree", "list").splitlines()) == 1


def test_a_worktree_needs_a_repository_a_commit_and_a_free_place(top, tmp_path):
    with pytest.raises(BadInput, match="git init"):
        add_worktree(top, tmp_path / "one")
    git(top, "init", "-q")
    with pytest.raises(BadInput, match="no commits"):
        add_worktree(top, tmp_path / "one")
    commit(top)
    with pytest.raises(BadInput, match="in the way"):
        add_worktree(top, top / "pkg")


def test_only_a_linked_worktree_is_ever_removed(top):
    commit(top)
    for path in (top, top / "pkg"):
        with pytest.raises(LoopwatchError, match="left alone"):
            remove_worktree(top, path)
    assert (top / "pkg/a").exists()

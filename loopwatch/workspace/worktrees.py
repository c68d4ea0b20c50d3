"""Git worktrees, so that several runs can work in one repository."""

import os
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.store.folder import make_private
from loopwatch.workspace.git import GitFailed, locate, to_bytes, user_git


def add_worktree(repository_tree: Path, path: Path) -> Path:
    """Checks out the current commit at `path`, on no branch, and returns the folder there that matches the
    tree.
    """
    place = locate(repository_tree)
    if place is None:
        raise BadInput(
            f"{repository_tree} is not in a git repository, and a worktree needs one. Run `git init`."
        )
    git, path = user_git(place[0]), path.resolve()
    if git.ask("rev-parse", "--verify", "--quiet", "HEAD") is None:
        raise BadInput(f"{place[0]} has no commits, and a worktree starts from one. Commit something first.")
    if path.exists() and not (path.is_dir() and not os.listdir(path)):
        raise BadInput(f"{path} is in the way of the run's worktree. Move it, or remove it.")
    make_private(path.parent)
    # --force takes over the entry of an earlier worktree here, whose folder was deleted.
    git("worktree", "add", "--quiet", "--force", "--detach", str(path), "HEAD")
    tree = path / os.fsdecode(to_bytes(place[1]))
    tree.mkdir(parents=True, exist_ok=True)  # Nothing in it may be committed yet.
    return tree


def remove_worktree(repository_tree: Path, path: Path) -> None:
    """Removes the worktree that was added at `path`, with any work in it.

    One that is gone already is fine.
    """
    git, path = user_git(repository_tree), path.resolve()
    listing = git("worktree", "list", "--porcelain").splitlines()
    if b"worktree " + os.fsencode(path) in listing[1:]:  # The first is the repository's own checkout.
        git.ask("worktree", "repair", str(path))  # The repository may have been renamed since.
        git("worktree", "remove", "--force", str(path))
    elif path.exists():
        raise GitFailed(f"{path} is not a worktree of {repository_tree}, so it was left alone.")

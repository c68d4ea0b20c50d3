"""Says which commit and branch a folder is on."""

from pathlib import Path

from loopwatch.workspace.git import user_git


def head(tree: Path) -> str | None:
    """Returns the current commit, or None with no repository or no commits."""
    return user_git(tree).ask("rev-parse", "--verify", "--quiet", "HEAD") if tree.is_dir() else None


def current_branch(tree: Path) -> str | None:
    """Returns the branch that is checked out, or None if there is none or no repository."""
    ref = user_git(tree).ask("symbolic-ref", "--quiet", "HEAD") if tree.is_dir() else None
    return ref.removeprefix("refs/heads/") if ref else None

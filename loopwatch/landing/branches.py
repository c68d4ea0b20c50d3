"""Commits in the user's repository: on their branch if they ask for it, or on a new one for review."""

import os
import posixpath
import tempfile
import time
from collections.abc import Collection
from pathlib import Path

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.core.model.landing import Landed, LeftOut
from loopwatch.landing.commits import BranchMaterial, Replay
from loopwatch.landing.repository import Repository
from loopwatch.landing.staging import open_staging
from loopwatch.store.folder import write_private
from loopwatch.workspace.checkout import Spelling, ignores_case
from loopwatch.workspace.git import GitFailed, join, split, to_bytes, to_name, user_git
from loopwatch.workspace.objects import TreeEntry, set_in_their_index
from loopwatch.workspace.snapshots import Snapshots

_UNDER_WAY = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_INDEX_SECONDS = 3.0


def head(tree: Path) -> str | None:
    """Returns the current commit, or None with no repository or no commits."""
    return user_git(tree).ask("rev-parse", "--verify", "--quiet", "HEAD") if tree.is_dir() else None


def current_branch(tree: Path) -> str | None:
    """Returns the branch that is checked out, or None if there is none or no repository."""
    ref = user_git(tree).ask("symbolic-ref", "--quiet", "HEAD") if tree.is_dir() else None
    return ref.removeprefix("refs/heads/") if ref else None


def is_under_way(repository: Repository) -> bool:
    """Tells whether the person is in the middle of a merge, a rebase or the like."""
    git_dir = Path(repository.git.line("rev-parse", "--absolute-git-dir"))
    return any((git_dir / name).exists() for name in _UNDER_WAY)


def uncommitted(tree: Path) -> list[str]:
    """Returns the tracked files that differ from the current commit."""
    git = user_git(tree).with_env(GIT_OPTIONAL_LOCKS="0")
    return (
        [
            to_name(record[3:])
            for record in split(git("status", "--porcelain", "-z", "-uno", "--no-renames", "."))
        ]
        if head(tree)
        else []
    )


def tracked(tree: Path, paths: Collection[str]) -> set[str]:
    """Returns those of these files that are in the index."""
    if not paths:
        return set()
    return set(map(to_name, split(user_git(tree)("ls-files", "-z", accept=(0, 128))))).intersection(paths)


def commit_paths(tree: Path, paths: Collection[str], message: str) -> str | None:
    """Commits these files as they are in the work tree, and no others.

    It returns None if that would change nothing.
    """
    repository = Repository(tree)
    if is_under_way(repository):
        raise LoopwatchError(
            "Nothing was committed, because a merge or a rebase is under way. Finish it first."
        )
    parent = repository.resolve("HEAD")
    old = repository.tree_of(parent)
    new = _with_files(repository, old, {posixpath.normpath(repository.prefix + path) for path in paths})
    if new == old:
        return None
    commit = repository.commit(new, [parent] if parent else [], to_bytes(message))
    _carry_index(repository, old, new)
    repository.move("HEAD", commit, parent)
    return commit


def build_branch(tree: Path, snapshots: Snapshots, name: str, work: BranchMaterial) -> Landed:
    """Makes the branch `name`: for each step, the agent's commits and then one of ours.

    It writes objects and that one branch, and touches neither the index nor any file.
    """
    repository = Repository(tree)
    landed = build_commits(repository, snapshots, name, work)
    publish_branch(repository, snapshots, landed)
    return landed


def build_commits(repository: Repository, snapshots: Snapshots, name: str, work: BranchMaterial) -> Landed:
    """Writes objects only. If the branch `name` tells the same history already, its commits are used."""
    ref = f"refs/heads/{name}"
    if name.startswith("-") or name == "HEAD" or repository.git.ask("check-ref-format", ref) is None:
        raise BadInput(f'"{name}" cannot be the name of a branch. Choose another.')
    if not work.steps:
        raise BadInput("There is no verified work to put on a branch yet.")
    if work.base and repository.resolve(f"{work.base}^{{commit}}") is None:
        raise BadInput(f"The run began on commit {work.base[:12]}, which is gone. Fetch it, then try again.")
    with open_staging(repository, snapshots.objects) as staging:
        replay = Replay(repository, snapshots.objects, staging, work)
        tip = replay.build()
    existing = repository.resolve(ref)
    if existing and _history(repository, existing, work.base) == _history(repository, tip, work.base):
        tip = existing
    left_out = tuple(LeftOut(path, why) for path, why in sorted(replay.left_out.items()))
    return Landed(name, tip, replay.commits, tuple(sorted(replay.entangled)), left_out)


def _history(repository: Repository, commit: str, base: str | None) -> bytes:
    span = f"{base}..{commit}" if base else commit
    return repository.git("rev-list", "--no-commit-header", "--format=%T%n%B", span, "--")


def publish_branch(repository: Repository, snapshots: Snapshots, landed: Landed) -> None:
    """Points the branch at its commit. It replaces only what this run has put there before."""
    name, tip, record = landed.branch, landed.commit, snapshots.shadow / "landed"
    ref = f"refs/heads/{name}"
    existing = repository.resolve(ref)
    built = record.read_text().split() if record.exists() else []
    if existing == tip:
        return
    if existing and existing not in built:
        raise BadInput(
            f"The branch {name} exists, and is not as this run left it. Rename it, or choose another name."
        )
    if b"branch " + to_bytes(ref) in repository.git("worktree", "list", "--porcelain").splitlines():
        raise BadInput(f"The branch {name} is checked out. Switch to another, then try again.")
    write_private(record, "\n".join([*built, tip]).encode())
    try:
        repository.move(ref, tip, existing)
    except GitFailed as error:
        raise BadInput(f"The branch {name} cannot be made ({error}). Choose another name.") from error


def _with_files(repository: Repository, tree: str, paths: set[str]) -> str:
    """Returns the tree, with these files from the work tree, by way of an index of our own."""
    tracked = repository.objects.entries(tree).keys() & paths
    allowed = {path for path in paths - repository.ignored(paths) if not repository.is_nested(path)} | tracked
    present = {path for path in allowed if repository.has_file(path)}
    if ignores_case(repository.file(""), map(to_bytes, present)):
        on_disk = Spelling(repository.file(""))
        present = {path for path in present if on_disk.is_exact(to_bytes(path))}
    with tempfile.TemporaryDirectory(prefix="loopwatch-") as scratch:
        git = repository.git.with_env(GIT_INDEX_FILE=os.path.join(scratch, "index"))
        git("read-tree", tree)
        git("update-index", "--force-remove", "-z", "--stdin", feed=join(map(to_bytes, tracked - present)))
        git("update-index", "--add", "--replace", "-z", "--stdin", feed=join(map(to_bytes, present)))
        return git.line("write-tree")


def _carry_index(repository: Repository, old: str, new: str) -> None:
    """Brings the commit into the person's index, or their next would undo it. What they staged stays."""
    records = split(repository.git("diff-index", "--cached", "--no-renames", "-z", old, "--"))
    staged = {}
    for facts, path in zip(records[::2], records[1::2], strict=True):
        _, mode, _, blob, _ = facts.decode().split()
        staged[to_name(path)] = TreeEntry(mode, blob) if int(mode) else None
    edits = {}
    for each in repository.objects.differences(old, new):
        merged, clean = repository.objects.merge(each.old, staged.get(each.path, each.old), each.new)
        if clean:
            edits[to_bytes(each.path)] = merged
    deadline = time.monotonic() + _INDEX_SECONDS
    while True:
        try:
            return set_in_their_index(repository.git, edits, len(old))
        except GitFailed:
            if time.monotonic() > deadline:  # Editors hold the index's lock for moments at a time.
                raise
            time.sleep(0.1)

"""Frees the disk that runs take."""

import contextlib
import os
import shutil
from pathlib import Path

from loopwatch.base.errors import LoopwatchError
from loopwatch.client.local.board import Board
from loopwatch.client.local.handle import Handle, refuse_inside_lap
from loopwatch.core.model import graph
from loopwatch.core.state.run import ENDED, Run
from loopwatch.store import worktrees
from loopwatch.store.folder import RunFolder


def worktree_of(folder: RunFolder) -> Path:
    return folder.home / "worktrees" / folder.id


def remove_run(folder: RunFolder, origin: Path) -> None:
    if worktree_of(folder).exists():
        with contextlib.suppress(LoopwatchError):  # Its repository may be gone.
            worktrees.remove_worktree(origin, worktree_of(folder))
        shutil.rmtree(worktree_of(folder), ignore_errors=True)
    with contextlib.suppress(OSError):
        folder.journal.unlink()  # First, so that no reader meets half a run.
    shutil.rmtree(folder.path, ignore_errors=True)


def finished(started_in: Path | None) -> list[Handle]:
    """Those of one folder, or of all."""
    ended = [handle for handle in Board().handles if handle.run.status in ENDED]
    return [each for each in ended if started_in in (None, Path(each.run.created.origin.folder))]


def why_keep(handle: Handle, *, force: bool) -> str | None:
    run, members = handle.run, handle.graph_members()
    if run.status not in ENDED or handle.busy:
        return f"it is {run.status}"
    if any(member.run.status not in ENDED for member in members):
        return "its graph has not ended"
    for member in () if force else members:
        if _builds_on(member.run, run) and _holds_the_only_copy(member):
            whose = "its worktree" if member.run.id == run.id else f"{member.run.name}, which comes after it,"
            return f"{whose} holds work that has not been landed (--force removes it)"
    return None


def _builds_on(later: Run, earlier: Run) -> bool:
    links = later.created.graph
    return links is None or earlier.name in graph.with_upstream(links.after, later.name)


def _holds_the_only_copy(handle: Handle) -> bool:
    """By the files as they are: a lap that was stopped, or a person, may have changed them unmeasured."""
    run, landed = handle.run, handle.folder.landed
    if not run.settings.worktree or not os.path.isdir(run.tree):
        return False
    safe = landed.read_text() if landed.exists() else run.trees.first or run.created.seed
    changes = handle.snapshots.changes(safe, handle.tree_now()) if safe else []
    return any(change.path != run.settings.state for change in changes)


def clean(handle: Handle) -> None:
    refuse_inside_lap(handle.folder.home)
    remove_run(handle.folder, Path(handle.run.created.origin.folder))


def disk_bytes(folder: RunFolder) -> int:
    """What removing it would free: files that are hard links to the person's own repository free nothing."""
    total = 0
    for top in (folder.path, worktree_of(folder)):
        for parent, _, names in os.walk(top):
            for name in names:
                with contextlib.suppress(OSError):
                    found = os.lstat(os.path.join(parent, name))
                    total += found.st_size if found.st_nlink == 1 else 0
    return total

"""Frees the disk that runs take."""

import contextlib
import os
import shutil
from pathlib import Path

from loopwatch.client.handle import Handle, refuse_inside_lap
from loopwatch.core.errors import LoopwatchError
from loopwatch.core.run import ENDED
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


def why_keep(handle: Handle, *, force: bool) -> str | None:
    run = handle.run
    if run.status not in ENDED or handle.busy:
        return f"it is {run.status}"
    if any(member.run.status not in ENDED for member in handle.graph_members()):
        return "its graph has not ended"
    only_copy = run.settings.worktree and any(lap.measurement and lap.measurement.work for lap in run.laps)
    if only_copy and not force and not handle.folder.landed.exists():
        return "its worktree holds work that has not been landed (--force removes it)"
    return None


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

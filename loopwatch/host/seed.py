"""Begins a run's worktree with the person's files as they are, less what other loops have half done there."""

import contextlib
import os
from pathlib import Path

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import listed
from loopwatch.core.model.settings import Settings
from loopwatch.core.state.run import ENDED
from loopwatch.host.local_run import LocalRun
from loopwatch.host.run_index import beginnings
from loopwatch.process.tree_lock import holders
from loopwatch.store.folder import RunFolder, run_folder
from loopwatch.workspace import own_work
from loopwatch.workspace.objects import UNSTORED, TreeEntry
from loopwatch.workspace.snapshots import Snapshots
from loopwatch.workspace.worktrees import begin_worktree


def seed_worktree(
    origin: Path, folder: RunFolder, settings: Settings, warnings: list[str]
) -> tuple[Path, str]:
    """Returns the run's tree and its first snapshot. What git ignores is left for the supervisor to copy."""
    tree = begin_worktree(origin, folder.worktree, settings.commands).tree
    # The ignore rules are read in the original, since some lie in folders that are not here yet.
    snapshots = Snapshots.create(folder.shadow, origin).at(tree)
    seed = copied = snapshots.take()
    for other in _unfinished_runs_around(origin, folder):
        without = _without_work_of(other, snapshots, seed, origin)
        if left_behind := [change.path for change in snapshots.changes(without, seed)]:
            warnings.append(
                f"Run {other.run.id} has not ended, so the worktree is without its uncommitted work and "
                f"notes: {listed(left_behind)}."
            )
        seed = without
    if seed != copied:
        snapshots.restore(seed)
    return tree, seed


def _unfinished_runs_around(origin: Path, own: RunFolder) -> list[LocalRun]:
    def overlaps(tree: str | Path) -> bool:
        return origin.is_relative_to(tree) or Path(tree).is_relative_to(origin)

    folders = {
        folder.id: folder
        for folder, created in beginnings()
        if not created.settings.worktree and overlaps(created.tree)
    }
    for holder in holders(own.home):
        if overlaps(holder.tree):
            folders.setdefault(holder.run_id, run_folder(Path(holder.home), holder.run_id))
    found = []
    for folder in folders.values():
        with contextlib.suppress(LoopwatchError):
            local_run = LocalRun(folder)
            run = local_run.run
            if run.status not in ENDED and run.baseline and not run.settings.worktree:
                found.append(local_run)
    return found


def _without_work_of(other: LocalRun, snapshots: Snapshots, seed: str, origin: Path) -> str:
    run = other.run
    theirs = other.snapshots
    now = theirs.take()
    wanted = run.trees.reference
    if run.last is None or run.last.measurement:  # Whatever changed since its last gate is the person's.
        merged = theirs.merge(run.trees.latest, wanted, now)
        wanted = theirs.graft(merged.snapshot, wanted, merged.conflicts)
    if run.baseline:
        wanted = theirs.graft(wanted, run.baseline.snapshot, [run.settings.state])
    # What it has committed is part of the commit that the worktree starts from.
    uncommitted = own_work.uncommitted_files(theirs.tree) | {run.settings.state}
    edits: dict[str, TreeEntry | None] = {}
    for difference in theirs.objects.differences(now, wanted):
        path = os.path.relpath(theirs.tree / difference.path, origin)
        is_stored = difference.new is None or difference.new.mode != UNSTORED
        if difference.path in uncommitted and is_stored and not path.startswith("../"):
            edits[path] = difference.new
    if any(edits.values()):
        snapshots.adopt(theirs, wanted)
    return snapshots.objects.edit(seed, edits)

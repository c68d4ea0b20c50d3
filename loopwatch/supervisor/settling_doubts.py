"""Raises the doubts that no measurement gives, and puts files back when a person reverts a doubt."""

import time

from loopwatch.core.model import events
from loopwatch.core.model.doubts import Doubt
from loopwatch.supervisor import outside_work
from loopwatch.supervisor.between_laps import notice_edits
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.lost_work import bring_back
from loopwatch.workspace.snapshots import Snapshots


def revert_doubts(context: RunContext) -> None:
    run = context.run
    snapshots = context.snapshots
    context.hold_tree()
    saved = target = notice_edits(context)
    checkpoint = run.trees.checkpoint
    # The latest change goes first, since it may lie on top of an earlier one.
    chosen = sorted((run.doubts.known[name] for name in run.doubts.to_revert), key=lambda doubt: -doubt.lap)
    for doubt in chosen:
        if doubt.kind == "lost_work":
            before = target
            target = bring_back(context, doubt, target)
            files = [*doubt.files, *(change.path for change in snapshots.changes(before, target))]
        else:
            target = _without(snapshots, doubt, target)
            files = list(doubt.files)
        # Later laps are compared with the checkpoint, and must not answer for a person's revert.
        checkpoint = snapshots.graft(checkpoint, target, files)
    outside_work.put_back(context, chosen)
    ids = tuple(doubt.id for doubt in chosen)
    context.record(events.DoubtsReverted(time.time(), ids, saved, target, checkpoint))


def _without(snapshots: Snapshots, doubt: Doubt, tree: str) -> str:
    """Takes back that one change. Later edits to its files stay, unless they are to the same lines."""
    unchanged = snapshots.graft(doubt.after, doubt.before, doubt.files)
    merged = snapshots.merge(doubt.after, tree, unchanged)
    return snapshots.graft(merged.snapshot, doubt.before, merged.conflicts)

"""What the supervisor does to, or notices in, the work tree between laps."""

import contextlib
import time

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import listed
from loopwatch.core.model import events
from loopwatch.core.model.measurement import DiffSize
from loopwatch.store import branches
from loopwatch.supervisor.context import RunContext
from loopwatch.views import landing


def notice_edits(place: RunContext) -> str:
    """The tree now. Whatever changed while no lap or check was running is a person's."""
    run = place.run
    if not place.unattended:
        return run.trees.latest
    snapshots = place.snapshots
    now = snapshots.take()
    if paths := tuple(change.path for change in snapshots.changes(run.trees.latest, now)):
        # Only the person's own part: touching a file must not excuse what a lap did to it.
        shared = {
            change.path for change in snapshots.changes(run.trees.reference, run.trees.latest)
        }.intersection(paths)
        merged = snapshots.merge(run.trees.latest, run.trees.reference, now)
        reference = snapshots.graft(merged.snapshot, run.trees.reference, merged.conflicts)
        checkpoint = snapshots.graft(run.trees.checkpoint, now, paths)
        place.record(
            events.PersonEdited(time.time(), paths, now, reference, checkpoint, tuple(sorted(shared)))
        )
    return now


def size_of_changes(place: RunContext, old: str, new: str) -> DiffSize:
    changes = [
        each for each in place.snapshots.changes(old, new) if each.path not in place.run.settings.notes
    ]
    added, removed = sum(each.added or 0 for each in changes), sum(each.removed or 0 for each in changes)
    return DiffSize(len(changes), added, removed)


def restore(place: RunContext) -> None:
    """Only the paths that differ, so that a restore which is taken up again later spares newer edits."""
    run = place.run
    assert run.trees.restoring
    saved, target = run.trees.restoring
    try:
        place.hold_tree()
        snapshots = place.snapshots
        edited_since = {change.path for change in snapshots.changes(saved, snapshots.take())}
        paths = [
            change.path for change in snapshots.changes(saved, target) if change.path not in edited_since
        ]
        spared = [run.settings.state, *filter(None, [run.settings.log])]
        left = snapshots.restore(target, paths, less=spared) if paths else ()
        # Those newer edits are left for `notice_edits` to find.
        restored = snapshots.graft(snapshots.take(), target, edited_since)
        place.unattended = place.unattended or bool(edited_since)
    except LoopwatchError as error:
        place.record(events.TreeRestored(time.time(), saved, str(error)))
        raise
    problem = f"These are in no snapshot, so they were left as they are: {listed(left)}." if left else None
    place.record(events.TreeRestored(time.time(), restored, problem))


def commit_lap(place: RunContext) -> None:
    run = place.run
    lap = run.laps[-1]
    assert lap.after
    # Since the last commit, even if that lap has been rewound: HEAD still holds it.
    committed = [each.after for each in run.laps if each.committed and not each.commit_error and each.after]
    since = committed[-1] if committed else run.trees.first
    by_laps = {change.path for each in run.laps if each.measurement for change in each.measurement.work}
    changed = {change.path for change in place.snapshots.changes(since, lap.after)}
    paths = sorted(changed - (run.review.edited - by_laps - {run.settings.plan}) - {run.settings.state})
    try:
        commit = (
            branches.commit_paths(place.tree, paths, landing.commit_message(run, [lap])) if paths else None
        )
    except LoopwatchError as error:
        place.record(events.LapCommitted(time.time(), error=str(error)))
    else:
        place.record(events.LapCommitted(time.time(), commit))


def end_run(place: RunContext) -> None:
    snapshot = None
    if place.run.baseline and place.tree_lock is not None:
        with contextlib.suppress(LoopwatchError):  # A run whose tree is gone can still be stopped.
            snapshot = place.snapshots.take()
    place.record(events.Stopped(time.time(), snapshot))

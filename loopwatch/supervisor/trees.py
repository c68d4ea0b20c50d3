"""What the supervisor does to, or notices in, the work tree between laps."""

import contextlib
import time

from loopwatch.core import events, landing
from loopwatch.core.errors import LoopwatchError
from loopwatch.core.measurement import DiffSize
from loopwatch.core.text import listed
from loopwatch.store import branches
from loopwatch.supervisor.workplace import Workplace


def notice_edits(place: Workplace) -> str:
    """The tree now. Whatever changed while no lap or check was running is a person's."""
    run = place.run
    if not place.unattended:
        return run.snapshot
    snapshots = place.snapshots
    now = snapshots.take()
    if paths := tuple(change.path for change in snapshots.changes(run.snapshot, now)):
        reference, checkpoint = (
            snapshots.graft(base, now, paths) for base in (run.reference, run.checkpoint)
        )
        place.record(events.PersonEdited(time.time(), paths, now, reference, checkpoint))
    return now


def size_of_changes(place: Workplace, old: str, new: str) -> DiffSize:
    changes = [
        each for each in place.snapshots.changes(old, new) if each.path not in place.run.settings.notes
    ]
    added, removed = sum(each.added or 0 for each in changes), sum(each.removed or 0 for each in changes)
    return DiffSize(len(changes), added, removed)


def restore(place: Workplace) -> None:
    """Only the paths that differ, so that a restore which is taken up again later spares newer edits."""
    run = place.run
    assert run.restoring
    saved, target = run.restoring
    try:
        place.hold_tree()
        snapshots = place.snapshots
        edited_since = {change.path for change in snapshots.changes(saved, snapshots.take())}
        paths = [
            change.path for change in snapshots.changes(saved, target) if change.path not in edited_since
        ]
        spared = [run.settings.state, *filter(None, [run.settings.log])]
        left = snapshots.restore(target, paths, less=spared) if paths else ()
        restored = snapshots.take()
    except LoopwatchError as error:
        place.record(events.TreeRestored(time.time(), saved, str(error)))
        raise
    problem = f"These are in no snapshot, so they were left as they are: {listed(left)}." if left else None
    place.record(events.TreeRestored(time.time(), restored, problem))


def commit_lap(place: Workplace) -> None:
    run = place.run
    lap = run.laps[-1]
    assert lap.after
    earlier = [each.after for each in run.verified_laps if each is not lap and not each.commit_error]
    since = (earlier[-1] if earlier else None) or run.reference
    by_laps = {change.path for change in place.snapshots.changes(run.reference, lap.after)}
    changed = {change.path for change in place.snapshots.changes(since, lap.after)}
    paths = sorted((changed - (run.edited - by_laps)) - {run.settings.state})
    try:
        commit = (
            branches.commit_paths(place.tree, paths, landing.commit_message(run, [lap])) if paths else None
        )
    except LoopwatchError as error:
        place.record(events.LapCommitted(time.time(), error=str(error)))
    else:
        place.record(events.LapCommitted(time.time(), commit))


def end_run(place: Workplace) -> None:
    snapshot = None
    if place.run.baseline and place.tree_lock is not None:
        with contextlib.suppress(LoopwatchError):  # A run whose tree is gone can still be stopped.
            snapshot = place.snapshots.take()
    place.record(events.Stopped(time.time(), snapshot))

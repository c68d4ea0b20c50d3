"""What the supervisor does to, or notices in, the work tree between laps."""

import contextlib
import time

from msgspec.structs import replace

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import listed
from loopwatch.core.model import commands, events
from loopwatch.core.model.measurement import DiffSize
from loopwatch.core.rules import doubts
from loopwatch.core.state.parts import Rollback
from loopwatch.core.state.run import Lap
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.lost_work import look_for_lost_work
from loopwatch.supervisor.side_effects import notice
from loopwatch.workspace import own_work
from loopwatch.workspace.commit_origins import PersonsStashes
from loopwatch.workspace.history import History
from loopwatch.workspace.losses import Losses
from loopwatch.workspace.renamed_folders import follow_folders

_MOST_LISTED = 200  # Of the files that a rollback takes back. `diff --lap` shows them all.


def notice_edits(context: RunContext) -> str:
    """Takes a snapshot of the tree.

    Whatever changed while no lap or check was running is recorded as a person's.
    """
    run = context.run
    if not context.tree_may_be_edited:
        return run.trees.latest
    snapshots = context.snapshots
    now = snapshots.take()
    last = run.last
    if last is None or last.measurement:  # Otherwise a lap was cut off, and its deletions are not theirs.
        own_work.forget_removed(context.folder, run, snapshots, doubts.lost_names(run))
        _note_moved_refs(context)
    gated_at = last.ended_at + last.gate_seconds if last and last.ended_at else run.updated_at
    note_belongings(context, run.trees.latest, now, gated_at)
    if paths := tuple(change.path for change in snapshots.changes(run.trees.latest, now)):
        context.record(person_edited(context, run.trees.latest, now, now, paths))
    return now


def _note_moved_refs(context: RunContext) -> None:
    history = History(context.folder, context.tree)
    if history.is_begun:
        history.note_moves(doubts.lost_names(context.run))
    elif not context.run.settings.worktree:  # An earlier release began this run.
        history.begin(nested=())


def notice_commits(context: RunContext) -> None:
    """Guards what the person committed or stashed during the lap, and keeps their commits from a rollback.

    The gate still judges them, since `git commit -a` may have swept the agent's edits up too.
    """
    run = context.run
    snapshots = context.snapshots
    before = run.laps[-1].before
    checkpoint = run.trees.checkpoint
    kept, stashes = History(context.folder, context.tree).adopt_commits(snapshots.objects, checkpoint)
    if stashes and own_work.is_listed(context.folder):
        _note_stashes(context, stashes)
    if kept == checkpoint:
        return
    new_in_this_lap = {change.path for change in snapshots.changes(before, kept)}
    paths = new_in_this_lap.intersection(change.path for change in snapshots.changes(checkpoint, kept))
    if paths:
        context.record(person_edited(context, before, before, kept, tuple(sorted(paths)), mid_lap=True))


def _note_stashes(context: RunContext, stashes: PersonsStashes) -> None:
    """Guards those that the person made during the lap, and lets go of those that they popped."""
    run = context.run
    mine = own_work.read(context.folder, run, context.snapshots)
    if mine.git_dir is None:
        return
    guarded = set(mine.stashes)
    own_work.keep_stashes(context.folder, context.tree, mine, stashes.made)
    if not stashes.lap_dropped_any and own_work.may_lack_stashes(mine):
        losses = Losses(context.folder, context.snapshots, mine, context.tree, run.trees.head)
        gone = {loss.name for loss in losses.in_stashes()}.difference(doubts.lost_names(run))
        # The trace would miss a lap that removed one without git, so its changes must be in the files too.
        for commit in filter(losses.is_applied, gone):
            del mine.stashes[commit]
    if mine.stashes.keys() != guarded:
        own_work.save(context.folder, mine)


def note_belongings(context: RunContext, old: str, new: str, since: float) -> None:
    own_work.note_edits(context.folder, context.run, context.snapshots, old, new, since)


def person_edited(
    context: RunContext, old: str, trusted: str, kept: str, paths: tuple[str, ...], *, mid_lap: bool = False
) -> events.PersonEdited:
    """Makes the event for an edit of the person's.

    No lap answers for the change from `old` to `trusted`, and rollbacks leave `paths` as in `kept`.
    """
    run = context.run
    snapshots = context.snapshots
    # Only the person's own part: touching a file must not excuse what a lap did to it.
    by_laps = snapshots.changes(run.trees.reference, old) + snapshots.changes(trusted, kept)
    shared = {change.path for change in by_laps}.intersection(paths)
    merged = snapshots.merge(old, run.trees.reference, trusted)
    reference = snapshots.graft(merged.snapshot, run.trees.reference, merged.conflicts)
    checkpoint = snapshots.graft(run.trees.checkpoint, kept, paths)
    return events.PersonEdited(
        time.time(), paths, trusted, reference, checkpoint, tuple(sorted(shared)), mid_lap
    )


def with_what_it_takes_back(context: RunContext, event: events.RolledBack) -> events.RolledBack:
    settings = context.run.settings
    if event.since:
        event = replace(event, target=_tree_before(context, context.run.laps[event.since - 1]))
    changes = context.snapshots.changes(event.target or context.run.trees.checkpoint, event.saved)
    changes.sort(key=lambda change: change.kind != "added")  # What goes altogether is named first.
    paths = [change.path for change in changes if change.path not in (settings.state, settings.log)]
    return replace(event, paths=tuple(paths[:_MOST_LISTED]), files=len(paths))


def _tree_before(context: RunContext, lap: Lap) -> str:
    """Gives the tree on which a lap began, with the later edits of a person, which the checkpoint has."""
    checkpoint = context.run.trees.checkpoint
    theirs = [change.path for change in context.snapshots.changes(lap.checkpoint, checkpoint)]
    return context.snapshots.graft(lap.before, checkpoint, theirs)


def undo_rollback(
    context: RunContext, request: commands.Request, rollback: Rollback
) -> events.RequestGranted:
    """Makes the changes that it took back again, on top of whatever has been done since."""
    snapshots = context.snapshots
    settings = context.run.settings
    now = notice_edits(context)
    wanted = snapshots.graft(rollback.saved, rollback.target, settings.notes)
    merged = snapshots.merge(rollback.target, now, wanted)
    target = snapshots.graft(merged.snapshot, now, merged.conflicts)
    if merged.conflicts:
        clash = f"{listed(merged.conflicts)} changed in the same lines after the rollback"
        advice = f"`loopwatch rewind --lap {rollback.lap}` puts every file back as that lap left it."
        if target == now:
            raise LoopwatchError(f"Nothing was brought back: {clash}. {advice}")
        notice(context, "not_restored", f"The rollback was undone only in part: {clash}.", advice)
    return events.RequestGranted(time.time(), request, now, target, rollback=rollback.attempt)


def size_of_changes(context: RunContext, old: str, new: str) -> DiffSize:
    changes = [
        change
        for change in context.snapshots.changes(old, new)
        if not context.run.settings.is_note(change.path)
    ]
    added = sum(change.added or 0 for change in changes)
    removed = sum(change.removed or 0 for change in changes)
    return DiffSize(len(changes), added, removed)


def restore(context: RunContext) -> None:
    """Puts the files back as the journal says. One that was edited since that was decided is spared."""
    run = context.run
    assert run.trees.restoring
    saved, target = run.trees.restoring
    try:
        context.hold_tree()
        snapshots = context.snapshots
        edited_since = {change.path for change in snapshots.changes(saved, snapshots.take())}
        paths = [
            change.path for change in snapshots.changes(saved, target) if change.path not in edited_since
        ]
        spared = [run.settings.state, *filter(None, [run.settings.log])]
        # A file that the branch has deleted is older than the run too, and must go.
        is_catching_up = any(answer.caught_up and answer.target == target for answer in run.answers[-1:])
        older_than = 0.0 if is_catching_up else run.created.at
        left = snapshots.restore(target, paths, less=spared, older_than=older_than) if paths else ()
        follow_folders(snapshots, target)
        # Those newer edits are left for `notice_edits` to find.
        restored = snapshots.graft(snapshots.take(), target, edited_since)
        context.tree_may_be_edited = context.tree_may_be_edited or bool(edited_since)
    except LoopwatchError as error:
        context.record(events.TreeRestored(time.time(), saved, str(error)))
        raise
    problem = f"These are in no snapshot, so they were left as they are: {listed(left)}." if left else None
    context.record(events.TreeRestored(time.time(), restored, problem))


def end_run(context: RunContext) -> None:
    snapshot = None
    if context.run.baseline and context.tree_lock is not None:
        with contextlib.suppress(LoopwatchError):  # A run whose tree is gone can still be stopped.
            snapshot = context.snapshots.take()
            if context.run.last and context.run.last.phase != "gated":
                notice_commits(context)
                look_for_lost_work(context, snapshot)
    context.record(events.Stopped(time.time(), snapshot))

"""Takes the requests that front ends have left, and answers each in the journal."""

import time

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import listed
from loopwatch.core.model import commands
from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.events import RequestGranted, RequestRefused, WorkLanded
from loopwatch.core.model.request_traits import has_trait
from loopwatch.core.rules import doubts, permissions, taking_back, verdicts
from loopwatch.gate.gate import Gate
from loopwatch.store import requests
from loopwatch.store.notes import read_note
from loopwatch.supervisor import commit_and_catch_up, conditions, outside_work, reviewing
from loopwatch.supervisor.between_laps import notice_edits, undo_rollback
from loopwatch.supervisor.context import RunContext


def take_requests(context: RunContext, *, measuring: bool = False) -> None:
    for request in requests.pending(context.folder):
        if context.run.trees.restoring:
            return
        if measuring and isinstance(request.command, commands.Reload):
            continue  # One measurement is made by one set of settings.
        # A supervisor that died after granting it left the file behind.
        if all(answer.request.id != request.id for answer in context.run.answers):
            context.record(_answer(context, request))
        requests.withdraw(context.folder, request)
    context.tend_workers()


def _answer(context: RunContext, request: commands.Request) -> RequestGranted | RequestRefused:
    why = permissions.refuse_request(context.run, request, time.time())
    if why is None:
        try:
            if objection := conditions.objection(context, request.command):
                return RequestRefused(time.time(), request, objection, conditions_changed=True)
            if has_trait(request.command, "needs_tree"):
                context.hold_tree()
            return _grant(context, request)
        except LoopwatchError as error:
            why = str(error)
    return RequestRefused(time.time(), request, why)


def _grant(context: RunContext, request: commands.Request) -> RequestGranted | RequestRefused:
    run = context.run
    now = time.time()
    match command := request.command:
        case commands.BeginTurn() if command.woken:
            context.tree_may_be_edited = False
        case commands.BeginTurn() if not run.agent_has_the_tree:
            _open_turn(context)
        case commands.EndTurn() if command.how != "close" or run.external.turn:
            context.hold_tree()
        case commands.Approve():
            return _approve(context, request, command)
        case commands.AcceptConditions():
            conditions.accept(context)
        case commands.Retry():
            if marked := [
                path
                for path in run.preparation.conflicts
                if "<<<<<<< " in (read_note(context.tree, path) or "")
            ]:
                raise LoopwatchError(f"{listed(marked)} in {context.tree} still has conflict markers.")
        case commands.Resume() if run.status == "interrupted" and run.last and run.last.measurement:
            notice_edits(context)
        case commands.AcceptFile():
            return RequestGranted(now, request, doubts=_ids(doubts.named_by(run, command.path)))
        case commands.RevertFile() if command.path not in run.violation_subjects:
            return RequestGranted(now, request, doubts=_ids(doubts.named_by(run, command.path)))
        case commands.RevertFile():
            saved = notice_edits(context)
            return RequestGranted(
                now, request, saved, context.snapshots.graft(saved, run.trees.reference, [command.path])
            )
        case commands.Rewind():
            saved = notice_edits(context)
            return RequestGranted(now, request, saved, verdicts.rewind_target(run, command.lap))
        case commands.UndoRewind() if rollback := taking_back.to_undo(run, command.lap):
            return undo_rollback(context, request, rollback)
        case commands.SettleItem(with_work=True) if parking := taking_back.of_parking(
            run, run.plan[command.item]
        ):
            return undo_rollback(context, request, parking)
        case commands.UndoRewind():
            return RequestGranted(now, request, *_undone(context))
        case commands.MarkRead():
            return RequestGranted(now, request, unreviewed=reviewing.unread_after(context, command.snapshot))
        case commands.AddComment():
            return reviewing.add_comment(context, request, command)
        case commands.RetryOnto():
            return commit_and_catch_up.retry_onto(context, request, command)
        case commands.NoteLanding():
            context.record(WorkLanded(now, command.landing))
        case commands.SendBack():
            return reviewing.send_back(context, request, command)
        case commands.DropWork():
            return reviewing.drop_work(context, request, command.item)
        case commands.RestoreWork():
            return reviewing.restore_work(context, request, command.item)
        case commands.Reload() if run.baseline:
            context.snapshots.watch([*command.settings.gate.protect, f"/{command.settings.state}"])
            Gate(
                command.settings,
                context.tree,
                context.folder,
                context.snapshots,
                context.env,
                command.protection,
            ).pin_oracle()
    return RequestGranted(now, request)


def _open_turn(context: RunContext) -> None:
    """What has changed since the last turn is the person's. A gate that is still at work has the tree."""
    lap = context.run.last
    if lap is None or lap.phase == "gated":
        context.tree_may_be_edited = context.tree_may_be_edited or context.run.external.turn is None
        notice_edits(context)
        outside_work.look_between_laps(context)


def _approve(
    context: RunContext, request: commands.Request, command: commands.Approve
) -> RequestGranted | RequestRefused:
    run = context.run
    assert run.escalation
    now = context.snapshots.take()
    changes = context.snapshots.changes(run.escalation.snapshot or now, now)
    changed = [change.path for change in changes if change.path not in (run.settings.state, run.settings.log)]
    if changed and not command.anyway:
        why = f"The tree has changed since this was measured: {listed(changed)}."
        return RequestRefused(time.time(), request, why, tree_changed=True)
    return RequestGranted(time.time(), request, now, doubts=_ids(doubts.unsettled(run)))


def _ids(settled: list[Doubt]) -> tuple[str, ...]:
    return tuple(doubt.id for doubt in settled)


def _undone(context: RunContext) -> tuple[str, str]:
    """Returns the snapshots from and to which an undo goes.

    What a person has edited since the rewind is left out of the first, so it is spared.
    """
    run = context.run
    snapshots = context.snapshots
    rewinding = run.trees.rewinds[-1]
    now = snapshots.take()
    later = [lap.measurement for lap in run.laps[rewinding.laps :] if lap.measurement]
    by_laps = {change.path for measurement in later for change in measurement.work}
    since = {change.path for change in snapshots.changes(rewinding.target, now)}
    # What later laps did goes, and stays in their snapshots. An edit made after them is in none.
    theirs = (since - by_laps - set(run.settings.notes)) | {
        change.path for change in snapshots.changes(run.trees.latest, now)
    }
    replaced = {change.path for change in snapshots.changes(rewinding.target, rewinding.saved)}
    if clash := sorted((theirs & (replaced | by_laps)).difference((run.settings.state, run.settings.log))):
        raise LoopwatchError(
            f"Undoing the rewind would overwrite {listed(clash)}, changed since. Move that work aside, or "
            "rewind to a lap instead, which can be undone."
        )
    return snapshots.graft(now, rewinding.target, theirs), rewinding.saved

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
    """Answers a request that the rules allow, with any snapshots or doubts that its fold will need."""
    run = context.run
    now = time.time()
    match command := request.command:
        case commands.Approve():
            return _approve(context, request, command)
        case commands.RevertFile() if command.path in run.violation_subjects:
            saved = notice_edits(context)
            target = context.snapshots.graft(saved, run.trees.reference, [command.path])
            return RequestGranted(now, request, saved, target)
        case commands.AcceptFile() | commands.RevertFile():
            return RequestGranted(now, request, doubts=_ids(doubts.named_by(run, command.path)))
        case commands.Rewind():
            saved = notice_edits(context)
            return RequestGranted(now, request, saved, verdicts.rewind_target(run, command.lap))
        case commands.UndoRewind():
            if rollback := taking_back.to_undo(run, command.lap):
                return undo_rollback(context, request, rollback)
            return RequestGranted(now, request, *_undone(context))
        case commands.SettleItem(with_work=True):
            if parking := taking_back.of_parking(run, run.plan[command.item]):
                return undo_rollback(context, request, parking)
        case commands.MarkRead():
            return RequestGranted(now, request, unreviewed=reviewing.unread_after(context, command.snapshot))
        case commands.AddComment():
            return reviewing.add_comment(context, request, command)
        case commands.RetryOnto():
            return commit_and_catch_up.retry_onto(context, request, command)
        case commands.SendBack():
            return reviewing.send_back(context, request, command)
        case commands.DropWork():
            return reviewing.drop_work(context, request, command.item)
        case commands.RestoreWork():
            return reviewing.restore_work(context, request, command.item)
        case _:
            _prepare_for(context, command, now)
    return RequestGranted(now, request)


def _prepare_for(context: RunContext, command: commands.Command, now: float) -> None:
    """Does what must come before a grant that carries nothing but its request."""
    run = context.run
    match command:
        case commands.BeginTurn(woken=True):
            context.tree_may_be_edited = False
        case commands.BeginTurn() if not run.agent_has_the_tree:
            _open_turn(context)
        case commands.EndTurn() if command.how != "close" or run.external.turn:
            context.hold_tree()
        case commands.AcceptConditions():
            conditions.accept(context)
        case commands.Retry():
            _refuse_conflict_markers(context)
        case commands.Resume() if run.status == "interrupted" and run.last and run.last.measurement:
            notice_edits(context)
        case commands.NoteLanding():
            context.record(WorkLanded(now, command.landing))
        case commands.Reload() if run.baseline:
            _pin_new_settings(context, command)


def _refuse_conflict_markers(context: RunContext) -> None:
    conflicts = context.run.preparation.conflicts
    marked = [path for path in conflicts if "<<<<<<< " in (read_note(context.tree, path) or "")]
    if marked:
        raise LoopwatchError(f"{listed(marked)} in {context.tree} still has conflict markers.")


def _pin_new_settings(context: RunContext, command: commands.Reload) -> None:
    settings = command.settings
    context.snapshots.watch([*settings.gate.protect, f"/{settings.state}"])
    gate = Gate(settings, context.tree, context.folder, context.snapshots, context.env, command.protection)
    gate.pin_oracle()


def _open_turn(context: RunContext) -> None:
    """Takes what has changed since the last turn for the person's, unless a gate still has the tree."""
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

    def changed(old: str, new: str) -> set[str]:
        return {change.path for change in snapshots.changes(old, new)}

    by_laps = {change.path for lap in run.laps[rewinding.laps :] for change in lap.work}
    theirs = changed(rewinding.target, now) - by_laps - set(run.settings.notes)
    # What later laps did goes, and stays in their snapshots. An edit made after them is in none.
    theirs |= changed(run.trees.latest, now)
    overwritten = changed(rewinding.target, rewinding.saved) | by_laps
    if clash := sorted((theirs & overwritten) - {run.settings.state, run.settings.log}):
        raise LoopwatchError(
            f"Undoing the rewind would overwrite {listed(clash)}, changed since. Move that work aside, or "
            "rewind to a lap instead, which can be undone."
        )
    return snapshots.graft(now, rewinding.target, theirs), rewinding.saved

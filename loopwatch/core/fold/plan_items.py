"""The part of `fold` that changes the plan's items."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from loopwatch.core.fold import transitions
from loopwatch.core.fold.transitions import send_back_to_work
from loopwatch.core.model import commands, events
from loopwatch.core.model.plan import Item, PlanEdits
from loopwatch.core.model.reasons import ParkReason
from loopwatch.core.rules import items, verdicts
from loopwatch.core.state.parts import Rollback
from loopwatch.core.state.run import Lap, PlanItem, Run, all_subjects


def plan_pinned(run: Run, event: events.BaselineMeasured) -> None:
    red = set(event.red_items)
    run.plan = {
        item.id: PlanItem(item, ticked=item.ticked, can_confirm=item.id in red) for item in event.items
    }
    run.plan_outline = event.outline
    _link_children(run, event.items)


def _link_children(run: Run, new: Iterable[Item]) -> None:
    children = defaultdict(list)
    for item in new:
        if item.parent in run.plan:
            children[item.parent].append(run.plan[item.id])
    for name, added in children.items():
        run.plan[name].children = [*run.plan[name].children, *added]


def draft_read(run: Run, event: events.DraftRead) -> None:
    lap = run.laps[-1]
    run.draft.reading = event
    run.draft.read_after = len(run.laps)
    run.pending.recheck = False
    if event.kept is None or lap.after is None:
        return
    run.trees.checkpoint = lap.left = event.kept
    if event.strays:
        run.trees.restoring = (lap.after, event.kept)
        run.trees.rollbacks.append(
            Rollback(
                attempt=lap.attempt,
                first_lap=lap.number,
                lap=lap.number,
                saved=lap.after,
                target=event.kept,
                paths=event.strays,
                files=len(event.strays),
            )
        )


def draft_adopted(run: Run, event: events.DraftAdopted) -> None:
    run.draft.adopted = True
    run.plan = {item.id: PlanItem(item, ticked=item.ticked) for item in event.items}
    run.plan_outline = event.outline
    _link_children(run, event.items)
    if event.checks:
        run.settings = replace(run.settings, gate=replace(run.settings.gate, checks=event.checks))
    run.budget = replace(run.budget, laps=event.laps or run.budget.laps)
    run.progress.forget_stalls()
    run.laps[-1].answered = True


def backlog_read(run: Run, event: events.BacklogRead) -> None:
    if event.mid_lap:
        for item in event.edits.reworded:
            run.plan[item.id].rewording = item
        return
    if written := event.written:
        run.trees.latest = written.snapshot
        run.trees.reference = written.reference
        run.trees.checkpoint = written.checkpoint
    elif event.edits.added and verdicts.awaits_checkpoint(run):
        run.trees.checkpoint = run.trees.latest  # Its stop will not be tried now.
    for name in event.kept:
        run.plan[name].added_in = None
    _take_up(run, event.edits)
    run.backlog.held = replace(event.edits, added=(), reworded=())
    del run.backlog.tasks[: event.tasks]
    if event.preamble is not None and run.plan_outline:
        run.plan_outline = replace(run.plan_outline, preamble=event.preamble)
    run.budget = replace(run.budget, laps=event.laps or run.budget.laps)


def _take_up(run: Run, edits: PlanEdits) -> None:
    added = [item for item in edits.added if item.id not in run.plan]
    for item in added:
        run.plan[item.id] = PlanItem(item, from_person=True)
    _link_children(run, added)
    for item in edits.reworded:
        if entry := run.plan.get(item.id):
            entry.item = item
            entry.rewording = None
    if added:
        run.progress.forget_stalls()


def backlog_reloaded(run: Run, edits: PlanEdits) -> None:
    """Takes up what was held too. A `done` command that the baseline never ran cannot confirm its item."""
    was_held = items.is_held_by_items(run)
    _take_up(run, edits)
    run.backlog.held = PlanEdits()
    for name in edits.done.keys() & run.plan.keys():
        run.plan[name].item = replace(run.plan[name].item, done=edits.done[name])
        run.plan[name].can_confirm = False
    settled = [run.plan[name] for name in (*edits.removed, *edits.ticked) if name in run.plan]
    for entry in settled:
        if not entry.closed:
            free_item(entry)
            entry.settled = "dropped" if entry.item.id in edits.removed else "approved"
    if settled:
        go_on_after(run, was_held)


def plan_read(run: Run, lap: Lap, reading: events.PlanReading) -> None:
    for item in reading.added:
        run.plan[item.id] = PlanItem(item, added_in=lap)
    _link_children(run, reading.added)
    ticked = set(reading.ticked)
    removed = set(reading.removed)
    for name, entry in run.plan.items():
        entry.ticked = name in ticked
        entry.removed = name in removed
        if entry.credited and not (entry.ticked or entry.removed):
            entry.credited_in = None  # Its tick was taken back.
    for name in lap.credited:
        run.plan[name].credited_in = lap
    if _ticks_claim_the_goal(run):
        lap.claimed = not lap.recheck


def _ticks_claim_the_goal(run: Run) -> bool:
    """Tells whether every item is ticked. A plan that was finished before the run began is nobody's claim."""
    asked_for = [entry for entry in run.plan.values() if not (entry.removed or entry.excused)]
    return all(entry.ticked for entry in asked_for) and any(entry.standing != "prior" for entry in asked_for)


def plan_rolled_back(run: Run, lap: Lap, event: events.RolledBack) -> None:
    for name, entry in run.plan.items():
        entry.ticked = entry.credited or entry.item.ticked  # The plan's file goes back too.
        if name == lap.item and name in lap.credited:
            entry.failures += 1
    if event.parked and lap.item:
        park(run.plan[lap.item], lap, event.parked, event.reason, (run.trees.checkpoint, event.saved))
        run.progress.forget_stalls()


def park(entry: PlanItem, lap: Lap, why: str, reason: ParkReason, diff: tuple[str, str]) -> None:
    entry.parked = why
    entry.parked_as = reason
    entry.parked_for = tuple(all_subjects(lap.violations))
    entry.parked_diff = diff


def forget_removed(run: Run) -> None:
    """A person may have removed these on purpose. Reloading, which names them, is how they say so."""
    run.plan = {name: entry for name, entry in run.plan.items() if entry.closed or not entry.removed}
    for entry in run.plan.values():
        entry.children = [child for child in entry.children if child.item.id in run.plan]
        if entry.item.parent and entry.item.parent not in run.plan:
            entry.item = replace(entry.item, parent=None)


def item_settled(run: Run, command: commands.SettleItem) -> None:
    was_held = items.is_held_by_items(run)
    entry = run.plan[command.item]
    free_item(entry)
    if command.action == "drop":
        entry.settled = "dropped"
    elif command.action == "finish":
        entry.settled = "approved"
    elif command.message:
        entry.hints += (command.message,)
    go_on_after(run, was_held)


def free_item(entry: PlanItem) -> None:
    entry.parked = None
    entry.failures = 0


def go_on_after(run: Run, was_held: bool) -> None:
    """Sets a run going that waited for its items. One that waits for something else keeps waiting."""
    if was_held:
        send_back_to_work(run, transitions.GO_ON)
    between_laps = run.last is not None and run.last.measurement is not None
    if between_laps and run.status != "waiting" and not run.has_open_items:
        run.pending.recheck = True  # The stop may be in reach, and trying it needs no agent.

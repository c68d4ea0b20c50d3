"""The part of `fold` that changes the plan's items."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from loopwatch.core.fold import transitions
from loopwatch.core.fold.transitions import move
from loopwatch.core.model import commands, events
from loopwatch.core.model.plan import Item
from loopwatch.core.model.reasons import ParkReason
from loopwatch.core.rules import items
from loopwatch.core.state.run import Lap, PlanItem, Run, subjects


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


def plan_read(run: Run, lap: Lap, reading: events.PlanReading) -> None:
    for item in reading.added:
        run.plan[item.id] = PlanItem(item, added_in=lap)
    _link_children(run, reading.added)
    ticked, removed = set(reading.ticked), set(reading.removed)
    for name, entry in run.plan.items():
        entry.ticked = name in ticked
        entry.removed = name in removed
        if entry.credited and not (entry.ticked or entry.removed):
            entry.credited_in = None  # Its tick was taken back.
    for name in lap.credited:
        run.plan[name].credited_in = lap
    asked_for = [entry for entry in run.plan.values() if not (entry.removed or entry.excused)]
    # A plan that was finished before the run began is nobody's claim.
    if all(entry.ticked for entry in asked_for) and any(entry.standing != "prior" for entry in asked_for):
        lap.claimed = not lap.recheck


def plan_rolled_back(run: Run, lap: Lap, event: events.RolledBack) -> None:
    for name, entry in run.plan.items():
        entry.ticked = entry.credited or entry.item.ticked  # The plan's file goes back too.
        if name == lap.item and name in lap.credited:
            entry.failures += 1
    if event.parked and lap.item:
        park(run.plan[lap.item], lap, event.parked, event.reason, (run.trees.checkpoint, event.saved))
        run.progress.idle_laps = run.progress.stalled_laps = 0


def park(entry: PlanItem, lap: Lap, why: str, reason: ParkReason, diff: tuple[str, str]) -> None:
    entry.parked, entry.parked_as = why, reason
    entry.parked_for = tuple(name for violation in lap.violations for name in subjects(violation))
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
        move(run, transitions.GO_ON)
        run.progress.idle_laps = run.progress.stalled_laps = run.progress.crashes = 0
        if run.last:
            run.last.answered = True
    between_laps = run.last is not None and run.last.measurement is not None
    if between_laps and run.status != "waiting" and all(entry.closed for entry in run.items):
        run.pending.recheck = True  # The stop may be in reach, and trying it needs no agent.

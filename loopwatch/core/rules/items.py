"""The rules of a plan: which item is next, and which ticks count."""

from msgspec.structs import replace

from loopwatch.core.model.events import PlanReading
from loopwatch.core.model.measurement import Measurement, Verdict
from loopwatch.core.model.plan import Item, same_item
from loopwatch.core.state.run import Lap, PlanItem, Run

ATTEMPTS_BEFORE_PARKING = 3


def compare(run: Run, found: tuple[Item, ...]) -> PlanReading:
    """The file as it is now, against the pinned items."""
    missing = set(run.plan) - {item.id for item in found}
    ticked, added = [], []
    for item in found:
        name = item.id
        if name not in run.plan:
            name = max((old for old in missing if same_item(old, item.id)), key=len, default=name)
            missing.discard(name)
        if name not in run.plan:
            added.append(replace(item, done=None))  # We run no command that the agent wrote there.
        if item.ticked:
            ticked.append(name)
    return PlanReading(tuple(ticked), tuple(added), tuple(sorted(missing)))


def ticks_to_judge(
    run: Run, lap: Lap, reading: PlanReading, measurement: Measurement, verdict: Verdict
) -> list[Item]:
    """The ticks that count if their own `done` passes."""
    items = [entry.item for entry in run.items if entry.standing in ("open", "claimed")]
    ticked = [item for item in items + list(reading.added) if item.id in reading.ticked]
    if verdict == "verified":
        return ticked
    # On the very tree that was verified, a tick counts if that lap was given the item, or if the item has
    # its own `done` to judge it by.
    for earlier in run.verified_laps[-1:]:
        assert earlier.measurement
        same_tree = earlier.measurement.fingerprint == measurement.fingerprint
        if verdict == "empty" and same_tree and measurement.green:
            return [item for item in ticked if item.done or item.id == lap.item == earlier.item]
    return []


def next_item(run: Run) -> PlanItem | None:
    ready = [
        entry for entry in run.items if not entry.closed and not entry.parked and not waits_for(run, entry)
    ]
    return min(ready, key=lambda entry: (entry.item.priority is None, entry.item.priority), default=None)


def waits_for(run: Run, entry: PlanItem) -> list[str]:
    return [name for name in entry.item.depends_on if name in run.plan and not run.plan[name].closed]


def should_park(run: Run, lap: Lap) -> bool:
    """A stall on one item parks it too, so that it does not cost the others their night."""
    entry, limit = run.plan.get(lap.item or ""), run.budget.stalled_laps
    if entry is None or entry.closed or entry.parked:
        return False
    return entry.failures >= ATTEMPTS_BEFORE_PARKING or (
        limit is not None and run.progress.stalled_laps >= limit
    )


def is_dead_end(run: Run) -> bool:
    """Items are open, and none of them can be worked on."""
    return next_item(run) is None and not all(entry.closed for entry in run.items)

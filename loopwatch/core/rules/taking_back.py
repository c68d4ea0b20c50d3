"""Decides when a plan item's work may be taken out of the tree, and which rollback can be undone.

Dropping takes back what that item's laps changed and keeps the rest. The tree is then measured again, with no
agent. Both trees stay as snapshots, so a drop can be undone for as long as the run is kept.
"""

from loopwatch.base.errors import did_you_mean
from loopwatch.base.text import listed
from loopwatch.core.model import commands
from loopwatch.core.rules import comments, items, verdicts
from loopwatch.core.state.parts import Rollback
from loopwatch.core.state.run import UNDER_WAY, Lap, PlanItem, Run


def laps_of(run: Run, name: str) -> list[Lap]:
    """Returns the laps whose work for this item was kept."""
    return [lap for lap in run.laps if name in _items_worked_on(lap)]


def spans_of(run: Run, name: str) -> list[tuple[str, str]]:
    """Returns the trees before and after each of those laps."""
    return [(verdicts.work_began(run, lap), lap.after or "") for lap in laps_of(run, name)]


def items_with_work(run: Run) -> list[PlanItem]:
    laps = (lap for lap in run.laps if lap.work)
    names = {name for lap in laps for name in _items_worked_on(lap)}
    return [entry for entry in run.items if entry.item.id in names]


def _items_worked_on(lap: Lap) -> tuple[str, ...]:
    if lap.measurement is None or lap.undone or lap.recheck or lap.block:
        return ()
    if lap.mends:
        return (lap.mends,)
    return (lap.item,) if lap.item else lap.credited  # Another tool's loop shows its item only by the tick.


def item_named(run: Run, words: str) -> str:
    """Returns the id of the one item with work that these words are in, or else the words as they are."""
    if words in run.plan or not words.strip():
        return words
    found = [
        entry.item.id
        for entry in items_with_work(run)
        if words.casefold() in f"{entry.item.id}\n{entry.item.title}".casefold()
    ]
    return found[0] if len(found) == 1 else words


def dependants(run: Run, name: str) -> list[str]:
    return [entry.item.id for entry in run.items if name in entry.item.depends_on and entry.credited]


def why_not(run: Run, command: commands.DropWork | commands.RestoreWork) -> str | None:
    name = command.item
    if isinstance(command, commands.RestoreWork):
        if name not in run.review.dropped:
            known = f" These were: {listed(list(run.review.dropped), 8)}." if run.review.dropped else ""
            return f'The work of "{name}" was not dropped.{known}'
    elif why := _why_not_drop(run, name):
        return why
    return why_not_now(run)


def why_not_now(run: Run) -> str | None:
    """Says why no item's work can be dropped or put back at present."""
    if not run.source.starts_agent:
        return "Another loop works in this tree, so loopwatch takes no item's work out of it."
    if run.status in UNDER_WAY:
        return "The loop is at work. Pause it first."
    if run.status == "interrupted":
        return "The run was interrupted. Resume it, and pause it, first."
    return comments.why_not_reopen(run)


def _why_not_drop(run: Run, name: str) -> str | None:
    if name not in run.plan:
        return f'"{name}" does not name one item of the plan.{did_you_mean(name, run.plan)}'
    if name in run.review.dropped:
        return f'The work of "{name}" is dropped already.'
    if run.plan[name] not in items_with_work(run):
        return f'No lap\'s work for "{name}" is in the tree.'
    counted_with_it: set[str] = set()
    for lap in laps_of(run, name):
        counted_with_it.update(lap.credited)
    others = sorted(counted_with_it - items.with_ancestors(run, run.plan[name]))
    if others:
        return (
            f'"{name}" was done in the same lap as {listed(others)}, so their work cannot be told apart. '
            "Send it back with a comment instead."
        )
    return None


# Decides which rollback `rewind --undo` takes back. Rewinds and rollbacks are undone in turn, the latest
# first.


def to_undo(run: Run, lap: int | None = None) -> Rollback | None:
    """Returns the rollback that took this lap back. With no lap: the last, unless a rewind came after it."""
    latest_first = [rollback for rollback in reversed(run.trees.rollbacks) if not rollback.undone]
    if lap is not None:
        return next(
            (rollback for rollback in latest_first if rollback.first_lap <= lap <= rollback.lap), None
        )
    if not latest_first:
        return None
    latest = latest_first[0]
    if run.trees.rewinds and run.trees.rewinds[-1].laps >= latest.attempt:
        return None
    return latest


def of_parking(run: Run, entry: PlanItem) -> Rollback | None:
    """Returns the rollback that took files away when this item was parked, unless it has been undone."""
    if entry.parked_diff is None:
        return None
    _, with_its_work = entry.parked_diff
    for rollback in reversed(run.trees.rollbacks):
        if rollback.saved == with_its_work and rollback.files and not rollback.undone:
            return rollback
    return None


def why_not_bring_back(run: Run, name: str) -> str | None:
    if of_parking(run, run.plan[name]) is None:
        return f'Parking "{name}" took no files away, or they are back already.'
    if run.status in (*UNDER_WAY, "interrupted"):
        return "The loop is at work. Pause it first."
    return None


def why_not_undo(run: Run, lap: int | None) -> str | None:
    if to_undo(run, lap):
        return None
    if lap is not None:
        return f"Lap {lap} has no rollback to undo."
    return None if run.trees.rewinds else "There is no rewind or rollback to undo."

"""Decides which items of a plan may be worked on side by side.

An item can move once its dependencies and its parts are in. Of those that can, three things hold some back:

- A phase, which is a heading over several items, waits for the phases before it. Stated dependencies
  override that.
- Where a plan marks items `[P]`, as spec-kit does, an item with no mark runs alone.
- An item that failed ahead of its turn waits until no earlier one can move.

Only items that can move hold others back, so a parked item never stops the rest, and no two wait for each
other.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import groupby, takewhile
from typing import Literal

from loopwatch.core.rules import items
from loopwatch.core.state.run import PlanItem, Run

PARALLEL_MARK = "[P]"

Limit = Literal["items", "dependencies", "phases", "marks"]


class Schedule:
    """Reads the order out of the plan as it stands."""

    def __init__(self, run: Run) -> None:
        entries = run.items
        self._phase = _phase_numbers(entries)
        self._has_marks = any(_is_marked(entry) for entry in entries)
        unfinished = [entry for entry in entries if entry.needs_a_lap]
        self.open = sorted(unfinished, key=items.by_priority)
        self._needs = {entry.item.id: set(items.waits_for(run, entry)) for entry in self.open}
        self._run = run

    def movable(self, finished: Collection[str] = ()) -> list[PlanItem]:
        """Returns the items whose dependencies and parts are in, in the order that one worker would take."""
        return [
            entry
            for entry in self.open
            if entry.item.id not in finished and self._needs[entry.item.id].issubset(finished)
        ]

    def side_by_side(self, finished: Collection[str] = ()) -> list[PlanItem]:
        """Returns the items that may all be at work at once."""
        in_phase = self._of_this_phase(self.movable(finished))
        if not self._has_marks:
            return in_phase
        return list(takewhile(_is_marked, in_phase)) or in_phase[:1]

    def ready(self, under_way: Collection[str]) -> list[PlanItem]:
        """Returns the items that a free worker may take, the first to take first."""
        allowed = self.side_by_side()
        if self._has_marks and not {entry.item.id for entry in allowed}.issuperset(under_way):
            return []  # The plan has changed under them, as when a parked item was freed.
        in_turn = [entry for entry in allowed if entry is allowed[0] or not self._waits_its_turn(entry)]
        return [entry for entry in in_turn if entry.item.id not in under_way]

    def is_ahead(self, name: str) -> bool:
        """Tells whether an item that one worker would have taken before this one is still open."""
        allowed = self.side_by_side()
        return bool(allowed) and allowed[0].item.id != name

    def rounds(self, workers: int) -> Iterator[list[PlanItem]]:
        """Yields the items as they would be taken if each took as long as any other."""
        finished: set[str] = set()
        while taken := self.side_by_side(finished)[:workers]:
            yield taken
            finished.update(entry.item.id for entry in taken)

    def what_limits(self) -> Limit:
        """Names what keeps more items from starting now."""
        movable = self.movable()
        in_phase = self._of_this_phase(movable)
        if len(self.side_by_side()) < len(in_phase):
            return "marks"
        if len(in_phase) < len(movable):
            return "phases"
        return "dependencies" if len(movable) < len(self.open) else "items"

    def _of_this_phase(self, movable: list[PlanItem]) -> list[PlanItem]:
        current = min((self._phase[entry.item.id] for entry in movable), default=0)
        return [
            entry
            for entry in movable
            if self._phase[entry.item.id] == current or self._states_dependencies(entry)
        ]

    def _states_dependencies(self, entry: PlanItem) -> bool:
        return any(part.item.depends_on for part in (entry, *items.ancestors(self._run, entry)))

    def _waits_its_turn(self, entry: PlanItem) -> bool:
        last = self._run.crew.last_returned(entry.item.id)
        return bool(last and last.returned and last.returned.waits_its_turn)


def _is_marked(entry: PlanItem) -> bool:
    return PARALLEL_MARK in entry.item.title


def _phase_numbers(entries: list[PlanItem]) -> dict[str, int]:
    """Numbers each item's phase. A heading over one item is only its title, so the one above it counts."""
    sizes: Counter[str] = Counter()
    for entry in entries:
        if entry.item.parent is None:
            sizes.update(_headings(entry))

    def phase_of(entry: PlanItem) -> str:
        return next((heading for heading in _headings(entry) if sizes[heading] > 1), "")

    numbers = {}
    for number, (_, members) in enumerate(groupby(entries, phase_of)):
        for entry in members:
            numbers[entry.item.id] = number
    return numbers


def _headings(entry: PlanItem) -> Iterator[str]:
    """Yields the headings that an item stands under, the innermost first."""
    heading = entry.item.heading
    while heading:
        yield heading
        heading = heading.rpartition(" > ")[0]

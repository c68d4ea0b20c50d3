"""A run's folded state as a front end gets it: a copy that nothing changes.

The fold changes a `Run` in place, and a front end may be drawing it on another thread. The copy is made from
the classes' own fields, so new state needs nothing here.
"""

import dataclasses
from collections.abc import Callable, Mapping
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec

from loopwatch.core.state.run import Lap, PlanItem, Run

_PLAIN = frozenset((str, int, float, bool, type(None)))


class RunValue:
    """msgspec leaves this class to `unlinked` and `from_plain`, since laps refer to one another."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @classmethod
    def of(cls, live: Run, earlier: "RunValue | None" = None) -> "RunValue":
        """Unchanged plan items are shared with the `earlier` copy, since there may be very many."""
        return cls(_linked_copy(live, earlier.run.plan if earlier else {}))

    def unlinked(self) -> Run:
        """Outside the list of laps, a lap is written as a blank one with the same attempt."""
        return _copy_run(self.run, lambda lap, _: Lap(lap.attempt, 0, 0.0, ""), {})

    @classmethod
    def from_plain(cls, plain: Any) -> "RunValue":
        return cls(_linked_copy(msgspec.convert(plain, Run, str_keys=True), {}))


def _linked_copy(run: Run, earlier_items: Mapping[str, PlanItem]) -> Run:
    """Wherever the state refers to a lap, the copy refers to its own lap of that attempt."""
    return _copy_run(run, lambda lap, copied: copied[lap.attempt], earlier_items)


def _copy_run(
    run: Run, refer: Callable[[Lap, dict[int, Lap]], Lap], earlier_items: Mapping[str, PlanItem]
) -> Run:
    # The laps are made first and filled in afterwards, so that any of them can refer to any other.
    laps = {lap.attempt: object.__new__(Lap) for lap in run.laps}

    def copy(value: Any) -> Any:
        kind: Any = type(value)
        if kind is Lap:
            return refer(value, laps)
        if kind is list:
            return list(laps.values()) if value is run.laps else copy_each(value)
        if kind is dict:
            return dict(zip(value, copy_each(value.values()), strict=True))
        if kind is set:
            return set(value)
        if read_fields := _field_reader(kind):
            earlier = earlier_items.get(value.item.id) if kind is PlanItem else None
            # Laps and children are equal only to themselves, so an item that refers to any is copied anew.
            if earlier and read_fields(earlier) == read_fields(value):
                return earlier
            return kind(*copy_each(read_fields(value)))
        return value  # Records and tuples never change.

    def copy_each(values: Any) -> list[Any]:
        return [value if type(value) in _PLAIN else copy(value) for value in values]

    read_lap = _field_reader(Lap)
    assert read_lap
    for lap in run.laps:
        Lap.__init__(laps[lap.attempt], *copy_each(read_lap(lap)))
    copied: Run = copy(run)
    earlier_items = {}  # The two functions above refer to each other, so they linger until a collection.
    return copied


@cache
def _field_reader(kind: type) -> Callable[[Any], tuple[Any, ...]] | None:
    if issubclass(kind, msgspec.Struct):
        return None if kind.__struct_config__.frozen else msgspec.structs.astuple
    if not dataclasses.is_dataclass(kind):
        return None
    names = [field.name for field in dataclasses.fields(kind)]
    if len(names) > 1:
        return attrgetter(*names)
    return lambda value: tuple(getattr(value, name) for name in names)

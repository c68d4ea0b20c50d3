"""Works out what a retry has to add to a run's budget, so that another lap can start."""

import math

from loopwatch.core.model.commands import More
from loopwatch.core.rules import budget
from loopwatch.core.state.run import Run

_LAPS = 10
_DOLLARS = 5
_TOKENS = 1_000_000
_SECONDS = 3600


def needed(run: Run, now: float) -> More:
    """Gives a useful amount for every limit that is spent, since several can be at once."""
    limits, spent = run.budget, run.spent
    out_of_time = _reached(spent.seconds, limits.seconds) or _reached(now, limits.until)
    return More(
        laps=_LAPS if _reached(spent.laps, limits.laps) else None,
        seconds=_SECONDS if out_of_time else None,
        cost=_dollars_needed(run, now),
        tokens=_TOKENS if _reached(spent.tokens or 0, limits.tokens) else None,
    )


def as_flags(more: More) -> list[str]:
    """Spells an amount from `needed` as it is typed after `retry`."""
    flags = []
    if more.laps:
        flags.append(f"--laps {more.laps}")
    if more.cost:
        flags.append(f"--cost {more.cost:.0f}")
    if more.tokens:
        flags.append(f"--tokens {more.tokens / 1e6:g}M")
    if more.seconds:
        flags.append(f"--time {more.seconds / 3600:g}h")
    return flags


def _reached(used: float, limit: float | None) -> bool:
    return limit is not None and used >= limit


def _dollars_needed(run: Run, now: float) -> int | None:
    graph = run.created.graph
    if graph is None or graph.cost is None:
        return _DOLLARS if budget.ceiling_reached(run, run.spent, now) == "cost" else None
    # The run does not know what the graph's other loops spent, only that no limit of its own halted it.
    halted_by_graph = run.reason == "spent" and budget.exhausted(run, now) is None
    if not (halted_by_graph or budget.ceiling_reached(run, run.spent, now) == "cost"):
        return None
    # An addition to a graph counts from its ceiling, which the last lap may have run past.
    overrun = (run.spent.cost or 0) - graph.cost - run.graph_cost_added
    return _DOLLARS + max(0, math.ceil(overrun))

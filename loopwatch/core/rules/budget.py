"""Limits: what is used of each, which are spent, and which will end the run."""

import dataclasses
import math
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from loopwatch.base import units
from loopwatch.core.model.commands import More
from loopwatch.core.model.events import Cut
from loopwatch.core.model.settings import Budget
from loopwatch.core.model.usage import Progress, Usage
from loopwatch.core.state.parts import Spent
from loopwatch.core.state.run import UNDER_WAY, Run

_DAY_SECONDS = 86400
_ROUNDING = 1e-9  # A sum of costs can fall a hair short of the ceiling that it has reached.


class Gauge(Struct, frozen=True):
    name: str
    used: float | None
    limit: float | None
    used_text: str
    limit_text: str
    is_held: bool = True  # False: the agent may use more than it reports, so the limit can be passed unseen.

    @property
    def of_limit(self) -> str:
        """Returns the words that follow `used_text`, as in " of $25.00"."""
        return f" of {self.limit_text}" if self.is_held else f" of {self.limit_text} (may not hold)"

    @property
    def share(self) -> float | None:
        return None if self.used is None or not self.limit else min(1.0, self.used / self.limit)


class Forecast(Struct, frozen=True):
    limit: str  # laps, time, cost, tokens or until.
    at: float


def spent_so_far(run: Run, progress: Progress | None, now: float | None = None) -> Spent:
    """Returns the spend, with that of a lap that is running or was cut off.

    Given `now`, that lap's clock runs on.
    """
    if progress is None:
        return run.spent
    spent = _with_workers(run, progress)
    lap = run.last
    if lap is None or lap.result or progress.attempt != lap.attempt:
        return spent
    seconds = progress.seconds
    if now is not None and run.status == "running":
        seconds += max(0.0, now - progress.at)
    return spent.plus(progress.usage, seconds)


def _with_workers(run: Run, progress: Progress) -> Spent:
    # In this order, a lap that ends meanwhile is never counted twice.
    spent = run.spent
    at_work = {assignment.log_attempt for assignment in run.crew.at_work}
    if not at_work:
        return spent
    spent = spent.plus(Usage(), progress.waited_seconds)
    for worker in progress.workers:
        if worker.attempt in at_work:
            spent = spent.plus(worker.usage, 0.0)
    return spent


def cost_text(spent: Spent) -> str:
    """Writes a cost. A tilde marks an estimate, and a plus a sum with unknown parts."""
    if spent.cost is None:
        return units.UNKNOWN
    text = units.money(spent.cost)
    if spent.estimated:
        text = f"~{text}"
    if spent.partial:
        text += "+"
    return text


def counted_cost(run: Run, spent: Spent) -> float:
    """Returns the dollars that are held against the run's own ceiling. One that a person set counts all."""
    return spent.billed if run.budget.billed_only else spent.cost or 0


def cost_ceiling(run: Run, spent: Spent) -> float | None:
    """Returns the ceiling that is in force. A flat rate lifts the default, until the first billed dollar."""
    budget = run.budget
    on_flat_rate = (budget.flat_rate or spent.notional) and not spent.billed
    return None if budget.billed_only and on_flat_rate else budget.cost


def flat_rate_note(spent: Spent) -> str:
    if not spent.notional:
        return ""
    if not spent.billed:
        return "dollars are notional, as the agent is on a subscription"
    return f"{units.money(spent.billed)} was billed, and a subscription covered {units.money(spent.covered)}"


def gauges(run: Run, spent: Spent) -> list[Gauge]:
    budget = run.budget
    progress = run.progress
    ceiling = cost_ceiling(run, spent)
    if ceiling is not None and spent.cost is not None:
        spent = replace(spent, cost=counted_cost(run, spent))
    reports_all = not any(agent.acp for agent in run.settings.agents)
    cost = _gauge("cost", spent.cost, ceiling, units.money)
    tokens = _gauge("tokens", spent.tokens, budget.tokens, units.quantity)
    return [
        _gauge_of_laps("laps", spent.laps, budget.laps),
        replace(cost, used_text=cost_text(spent), is_held=reports_all),
        replace(tokens, is_held=reports_all),
        _gauge("time", spent.seconds, budget.seconds, units.duration),
        _gauge_of_laps("idle", progress.idle_laps, budget.idle_laps),
        _gauge_of_laps("stalled", progress.stalled_laps, budget.stalled_laps),
    ]


def _gauge(name: str, used: float | None, limit: float | None, show: Callable[[float], str]) -> Gauge:
    limit_text = "none" if limit is None else show(limit)
    used_text = units.UNKNOWN if used is None else show(used)
    return Gauge(name, used, limit, used_text, limit_text)


def _gauge_of_laps(name: str, used: int, limit: int | None) -> Gauge:
    return replace(_gauge(name, used, limit, units.quantity), used_text=str(used))


def cost_left(run: Run, spent: Spent, elsewhere: float = 0.0) -> float | None:
    """`elsewhere` is what the graph's other loops have spent."""
    left = []
    if (ceiling := cost_ceiling(run, spent)) is not None:
        left.append(ceiling - counted_cost(run, spent))
    if run.created.graph and run.created.graph.cost is not None:
        left.append(run.created.graph.cost + run.graph_cost_added - elsewhere - (spent.cost or 0))
    return min(left, default=None)


def cap_for_agent(run: Run, elsewhere: float = 0.0) -> float | None:
    """Returns what an agent that holds a ceiling itself is told is left.

    It cannot tell covered dollars from billed ones, so back on a flat rate it gets no default ceiling.
    """
    spent = run.spent
    latest = next((lap.usage for lap in reversed(run.laps) if lap.usage.cost), None)
    if latest and latest.notional:
        spent = replace(spent, covered=spent.cost or 0)
    return cost_left(run, spent, elsewhere)


def ceiling_reached(run: Run, spent: Spent, now: float, elsewhere: float = 0.0) -> Cut | None:
    """Returns the limit that has been reached, of those that hold during a lap as well as between laps."""
    budget = run.budget
    left = cost_left(run, spent, elsewhere)
    if left is not None and left <= _ROUNDING:
        return "cost"
    if reached(spent.tokens or 0, budget.tokens):
        return "tokens"
    if reached(spent.seconds, budget.seconds):
        return "time"
    if reached(now, budget.until):
        return "until"
    return None


def reached(used: float, limit: float | None) -> bool:
    return limit is not None and used >= limit


def exhausted(run: Run, now: float, elsewhere: float = 0.0) -> str | None:
    """Returns the limit that allows no further lap."""
    if ceiling := ceiling_reached(run, run.spent, now, elsewhere):
        return ceiling
    return "laps" if run.out_of_laps else None


def cut_for(run: Run, progress: Progress, elsewhere: float = 0.0) -> Cut | None:
    """Says why the running lap must end now."""
    if run.pending.stop or run.pending.cut:
        return "person"
    if ceiling := ceiling_reached(run, spent_so_far(run, progress), progress.at, elsewhere):
        return ceiling
    return "lap_time" if reached(progress.seconds, run.budget.lap_seconds) else None


def extended(run: Run, more: More, now: float, *, retrying: bool) -> Budget:
    """Returns the run's budget with more added to it."""
    budget = run.budget
    spent = run.spent
    laps = _raised(budget.laps, spent.laps, more.laps)
    if retrying and laps is not None:
        laps = max(laps, spent.laps + 1)  # A retry is worth at least one lap.
    tokens = _raised(budget.tokens, spent.tokens, more.tokens)
    until = more.until or budget.until
    if more.seconds and reached(now, until):
        until = now + more.seconds
    return replace(
        budget,
        laps=None if laps is None else int(laps),
        tokens=None if tokens is None else int(tokens),
        seconds=_raised(budget.seconds, spent.seconds, more.seconds),
        cost=_raised(budget.cost, counted_cost(run, spent), more.cost),
        until=until,
    )


def _raised(limit: float | None, used: float | None, extra: float | None) -> float | None:
    """More is counted from the limit, or from what was spent where a lap ran past it."""
    if limit is None or extra is None:
        return limit
    return max(limit, used or 0) + extra


def ceiling_still_reached(run: Run, more: More, now: float) -> Cut | None:
    """Returns the limit that would allow no lap even after a retry with this much more."""
    after = dataclasses.replace(
        run,
        budget=extended(run, more, now, retrying=True),
        graph_cost_added=run.graph_cost_added + (more.cost or 0),
    )
    return ceiling_reached(after, run.spent, now)


def reloaded(run: Run, new: Budget) -> Budget:
    """Takes over only the limits that were edited, so that what a person has added to the others stays."""
    old = run.settings.budget
    edited = {
        name: getattr(new, name)
        for name in Budget.__struct_fields__
        if getattr(new, name) != getattr(old, name)
    }
    if old.until and new.until and (new.until - old.until) % _DAY_SECONDS == 0:
        edited.pop("until", None)  # The same hour, read on a later day.
    return replace(run.budget, **edited)


def forecast(run: Run, spent: Spent, now: float) -> Forecast | None:
    """Says which limit comes first at the pace so far. There is no pace before the first lap has ended."""
    if run.status not in UNDER_WAY or not run.spent.laps or spent.seconds <= 0:
        return None
    if run.only_watched or run.source.takes_turns:
        return None  # No limit of ours ends their loop.
    ends = _each_limits_end(run, spent, work_resumes_at(run, now))
    first = min(ends, key=lambda end: end.at, default=None)
    # Years away is no forecast, and may be past what a calendar holds.
    if first is None or first.at >= now + 365 * _DAY_SECONDS:
        return None
    return Forecast(first.limit, max(now, first.at))


def work_resumes_at(run: Run, now: float) -> float:
    backoff = run.blocked_by
    if backoff and backoff.until:
        return max(now, backoff.until)
    return now


def _each_limits_end(run: Run, spent: Spent, start: float) -> list[Forecast]:
    """Says when each limit is reached, if work goes on from `start`."""
    budget = run.budget
    ends = []
    if budget.until is not None:
        ends.append(Forecast("until", budget.until))
    if budget.laps is not None:
        running = spent.seconds - run.spent.seconds
        # A lap that has outlasted the others so far says that laps are longer than they seemed.
        pace = max(run.spent.seconds / run.spent.laps, spent.seconds / (run.spent.laps + 1))
        ends.append(Forecast("laps", start + (budget.laps - run.spent.laps) * pace - min(running, pace)))
    for name, used, limit in (
        ("time", spent.seconds, budget.seconds),
        ("cost", counted_cost(run, spent), cost_ceiling(run, spent)),
        ("tokens", spent.tokens, budget.tokens),
    ):
        if used and limit is not None:
            ends.append(Forecast(name, start + (limit - used) * spent.seconds / used))
    return ends


# Works out what a retry has to add to a run's budget, so that another lap can start.

_LAPS = 10
_DOLLARS = 5
_TOKENS = 1_000_000
_SECONDS = 3600


def needed(run: Run, now: float) -> More:
    """Gives a useful amount for every limit that is spent, since several can be at once."""
    limits = run.budget
    spent = run.spent
    out_of_time = reached(spent.seconds, limits.seconds) or reached(now, limits.until)
    return More(
        laps=_LAPS if run.out_of_laps else None,
        seconds=_SECONDS if out_of_time else None,
        cost=_dollars_needed(run, now),
        tokens=_TOKENS if reached(spent.tokens or 0, limits.tokens) else None,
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


def _dollars_needed(run: Run, now: float) -> int | None:
    is_at_a_ceiling = ceiling_reached(run, run.spent, now) == "cost"
    graph = run.created.graph
    if graph is None or graph.cost is None:
        return _DOLLARS if is_at_a_ceiling else None
    # The run does not know what the graph's other loops spent, only that no limit of its own halted it.
    halted_by_graph = run.reason == "spent" and exhausted(run, now) is None
    if not (halted_by_graph or is_at_a_ceiling):
        return None
    # An addition to a graph counts from its ceiling, which the last lap may have run past.
    overrun = (run.spent.cost or 0) - graph.cost - run.graph_cost_added
    return _DOLLARS + max(0, math.ceil(overrun))

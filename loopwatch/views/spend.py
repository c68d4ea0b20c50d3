"""What a run spent, over time, against its ceiling. The screen and the report draw the same curve."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import replace

from msgspec import Struct

from loopwatch.base import units
from loopwatch.core.model.usage import Progress, Usage
from loopwatch.core.rules import budget
from loopwatch.core.state.parts import Spent
from loopwatch.core.state.run import UNDER_WAY, Lap, Run
from loopwatch.views import worker_text

_FLATTEST = 10
_LIMIT_NAMES = {
    "laps": "the lap limit",
    "time": "the time limit",
    "cost": "the cost ceiling",
    "tokens": "the token limit",
}


class Point(Struct, frozen=True):
    at: float
    total: float
    lap: Lap | None = None  # The lap that ended here.


class Curve(Struct, frozen=True):
    name: str  # cost, tokens or time.
    points: list[Point]  # At least two. It is level between laps, so a wait shows.
    ceiling: float | None
    show: Callable[[float], str]

    @property
    def total(self) -> float:
        return self.points[-1].total

    @property
    def top(self) -> float:
        """Returns the ceiling, unless that is so far above that it would press the curve flat."""
        if self.ceiling is None or 0 < self.total < self.ceiling / _FLATTEST:
            return self.total * 1.25 or 1.0
        return max(self.total, self.ceiling) or 1.0

    @property
    def start(self) -> float:
        return self.points[0].at

    @property
    def seconds(self) -> float:
        return max(self.points[-1].at - self.start, 0.001)

    @property
    def time_format(self) -> str:
        if self.seconds < 600:
            return "%H:%M:%S"
        return "%H:%M" if self.seconds < 20 * 3600 else "%b %d %H:%M"

    def total_at(self, moment: float) -> float:
        place = max(1, bisect(self.points, moment, key=lambda point: point.at))
        if place == len(self.points):
            return self.total
        before, after = self.points[place - 1 : place + 1]
        share = max(0.0, moment - before.at) / max(after.at - before.at, 0.001)
        return before.total + (after.total - before.total) * share


def _running_totals(run: Run, progress: Progress | None, now: float) -> list[tuple[float, Spent, Lap | None]]:
    """Returns what had been spent at each moment, with the lap that ended then. The last is the total."""
    spent = Spent()
    steps: list[tuple[float, Spent, Lap | None]] = [(run.created.at, spent, None)]

    def step(at: float, lap: Lap | None) -> None:
        steps.append((max(at, steps[-1][0]), spent, lap))  # A clock that was set back folds no curve.

    reviews = [review.ended for review in run.reviews if review.ended]
    next_starts = {lap.attempt - 1: lap.started_at for lap in run.laps}
    for lap in run.laps:
        if lap.assignment:
            # Workers' laps overlap, so the run's time is what has passed since the last one.
            seconds = min(lap.seconds, max(0.0, lap.started_at - steps[-1][0]))
            step(lap.started_at - seconds, None)
        else:
            seconds = lap.seconds
            step(lap.started_at, None)
        if lap.ended_at is not None:
            spent = spent.plus(lap.usage, seconds).plus(Usage(), lap.gate_seconds)
            step(lap.ended_at + lap.gate_seconds, lap)
        while reviews and reviews[0].at <= next_starts.get(lap.attempt, float("inf")):
            review = reviews.pop(0)
            spent = spent.plus(review.usage, review.seconds)
            step(review.at, None)
    spent = budget.spent_so_far(run, progress, now)
    step(now if run.status in UNDER_WAY else steps[-1][0], None)
    return steps


def curves(run: Run, progress: Progress | None, now: float) -> list[Curve]:
    """Returns a curve for each measure that is known, cost first. Time is always known."""
    steps = _running_totals(run, progress, now)
    _, spent, _ = steps[-1]
    cost_ceiling = budget.cost_ceiling(run, spent)
    if cost_ceiling is not None and run.budget.billed_only:
        cost_ceiling += spent.covered  # The curve has the covered dollars too.
    measures: list[tuple[str, Callable[[Spent], float | None], float | None, Callable[[float], str]]] = [
        ("cost", lambda total: total.cost, cost_ceiling, units.money),
        ("tokens", lambda total: total.tokens, run.budget.tokens, units.quantity),
        ("time", lambda total: total.seconds, run.budget.seconds, units.duration),
    ]
    known = []
    for name, used, ceiling, show in measures:
        if used(spent) is not None:
            points = [Point(at, used(total) or 0, lap) for at, total, lap in steps]
            known.append(Curve(name, points, ceiling, show))
    return known


def without_history(curve: Curve) -> Curve:
    """Each lap refers to the one before it, so whatever walks a report would walk them all for each point."""
    points = [
        Point(point.at, point.total, point.lap and replace(point.lap, parent=None)) for point in curve.points
    ]
    return Curve(curve.name, points, curve.ceiling, curve.show)


def outlook(run: Run, spent: Spent, now: float) -> str:
    """Says which limit the run will reach first, and when. It is empty where there is no pace to go by."""
    ahead = budget.forecast(run, spent, now)
    finish = worker_text.plan_finish(run)
    if finish and (ahead is None or finish <= ahead.at):
        return f"At this pace the plan is finished at about {units.clock(max(finish, now), now)}."
    if ahead is None:
        return ""
    when = units.clock(ahead.at, now)
    if ahead.limit == "until":
        return f"It halts at {when}, the hour that you set."
    return f"At this pace it reaches {_LIMIT_NAMES[ahead.limit]} at about {when}."


def lap_cost(usage: Usage) -> str:
    if usage.estimated and usage.cost is not None:
        return f"~{units.money(usage.cost)}"
    return units.money(usage.cost)


def lap_tokens(usage: Usage) -> str:
    return units.quantity(usage.tokens.total if usage.tokens else None)

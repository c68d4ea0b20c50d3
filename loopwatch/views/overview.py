"""What `report --all` opens with: one line a run, and a total."""

from collections.abc import Sequence
from dataclasses import dataclass

from loopwatch.base.text import count
from loopwatch.core.model.landing import Whereabouts
from loopwatch.core.model.usage import Progress
from loopwatch.core.rules import budget
from loopwatch.core.state.run import Run
from loopwatch.views import advice, glance
from loopwatch.views.landing import landed_words
from loopwatch.views.report import Report, Table


@dataclass(frozen=True)
class RunAtAGlance:
    run: Run
    progress: Progress | None
    landed: Whereabouts | None
    report: Report


@dataclass(frozen=True)
class OverviewTable:
    table: Table
    total: str


def overview(runs: Sequence[RunAtAGlance], now: float) -> OverviewTable:
    spends = [budget.spent_so_far(each.run, each.progress, now) for each in runs]
    rows = []
    for each, spent in zip(runs, spends, strict=True):
        report, status = each.report, each.report.status
        if each.landed:
            status += f", {landed_words(each.landed)}"
        rows.append((report.name, glance.place(each.run), status, budget.cost_text(spent), report.tally))
    tones = tuple(each.report.tone for each in runs)
    total = f"{count(len(runs), 'run')}. Cost in all: {glance.total_cost(spends)}."
    if waiting := sum(advice.needs_a_person(each.run) for each in runs):
        total += f" Waiting for you: {waiting}."
    return OverviewTable(
        Table(("Run", "Where", "Status", "Cost", "What happened"), tuple(rows), tones), total
    )

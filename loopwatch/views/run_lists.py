"""Runs in a few words each, for the lists and for the opening of `report --all`.

The runs of a host that is out of reach keep their last known state, which is said to be old.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from loopwatch.base import units
from loopwatch.base.text import count, one_line
from loopwatch.core.model.landing import Whereabouts
from loopwatch.core.model.usage import Progress
from loopwatch.core.rules import budget, reviewer
from loopwatch.core.state.parts import Spent
from loopwatch.core.state.run import ACCEPTED, Run
from loopwatch.views import advice, doubt_text
from loopwatch.views.landing_text import landed_words
from loopwatch.views.report import Report, Table


@dataclass(frozen=True)
class Absence:
    host: str
    why: str | None  # None while the first attempt to reach it is under way.
    remedy: str = ""
    heard_at: float | None = None  # None if it has never been heard from.

    @property
    def word(self) -> str:
        return "unreachable" if self.why else "connecting"

    def age(self, now: float) -> str:
        if self.heard_at is None:
            return "never seen"
        return f"seen {units.duration(max(0.0, now - self.heard_at))} ago"

    def label(self, now: float) -> str:
        if not self.why:
            return f"connecting to {self.host}"
        return f"{self.host} unreachable, {self.age(now)}"

    def in_full(self, now: float) -> str:
        if not self.why:
            return f"Connecting to {self.host}…"
        return f"{self.host} is unreachable ({self.age(now)}): {self.why}. {self.remedy}".rstrip()

    def as_json(self, now: float) -> dict[str, Any]:
        age = None if self.heard_at is None else round(max(0.0, now - self.heard_at), 3)
        return {"why": self.why, "remedy": self.remedy, "last_seen_at": self.heard_at, "age_seconds": age}


def place(run: Run) -> str:
    """Gives the repository and the branch that the run began on, as in "shop · main"."""
    origin = run.created.origin
    parts = [origin.repository or posixpath.basename(origin.folder), origin.branch]
    if run.settings.worktree:
        parts.append("worktree")
    return one_line(" · ".join(filter(None, parts)))


def advance(run: Run, spent: Spent) -> str:
    """Says how far a run has come, as in "3/8 items" with a plan, and otherwise "5 laps"."""
    items = [entry for entry in run.items if entry.standing not in ("prior", "optional", "dropped")]
    if run.status == "queued":
        return "not started"
    if not items:
        laps = count(spent.laps, "lap")
        return f"{laps} ended" if run.running_lap else laps
    words = f"{sum(entry.closed for entry in items)}/{len(items)} items"
    if parked := sum(entry.standing == "parked" for entry in items):
        words += f", {parked} parked"
    return words


def activity(run: Run, progress: Progress | None, landed: Whereabouts | None) -> str:
    """Says what is going on, or what is left for a person. It is empty where the status says it all."""
    if run.status == "running":
        return _at_work(run, progress)
    if landed:
        return one_line(landed_words(landed))
    if run.status in ACCEPTED:
        is_committed = run.settings.gate.commit and not run.settings.worktree
        return "committed" if is_committed else "not landed"
    if run.escalation:
        return doubt_text.in_brief(run) or one_line(run.escalation.why)
    return ""


def _at_work(run: Run, progress: Progress | None) -> str:
    tool = progress.tool if progress else None
    if not run.preparation.finished:
        return one_line(tool or "preparing its work tree")
    if run.baseline is None:
        return "measuring the baseline"
    if progress is None or run.last is None or progress.attempt != run.last.attempt:
        return ""
    if reviewer.is_at_work(run):
        return "reviewer at work"
    if progress.log:
        return one_line(f"gate: {tool or 'measuring'}")
    return one_line(tool or "agent at work")


def total_cost(spends: Sequence[Spent]) -> str:
    """A run whose cost is unknown makes the sum a floor, and never counts as zero."""
    known = [spent.cost for spent in spends if spent.cost is not None]
    has_unknown = any(spent.laps > 0 and spent.cost is None for spent in spends)
    total = Spent(
        laps=sum(spent.laps for spent in spends),
        cost=sum(known) if known else None,
        estimated=any(spent.estimated for spent in spends),
        notional=any(spent.notional for spent in spends),
        partial=has_unknown or any(spent.partial for spent in spends),
    )
    return budget.cost_text(total)


# What `report --all` opens with: one line a run, and a total.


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
    spends = [budget.spent_so_far(member.run, member.progress, now) for member in runs]
    rows = []
    for member, spent in zip(runs, spends, strict=True):
        report = member.report
        status = member.report.status
        if member.landed:
            status += f", {landed_words(member.landed)}"
        rows.append((report.name, place(member.run), status, budget.cost_text(spent), report.tally))
    tones = tuple(member.report.tone for member in runs)
    total = f"{count(len(runs), 'run')}. Cost in all: {total_cost(spends)}."
    if waiting := sum(advice.needs_a_person(member.run) for member in runs):
        total += f" Waiting for you: {waiting}."
    return OverviewTable(
        Table(("Run", "Where", "Status", "Cost", "What happened"), tuple(rows), tones), total
    )

"""The diagnosis of a run, and its report."""

from dataclasses import dataclass
from typing import ClassVar

from loopwatch.client.calls import Call
from loopwatch.views.advice import NextCommand
from loopwatch.views.diagnosis import Finding
from loopwatch.views.grid import Grid
from loopwatch.views.report import Report
from loopwatch.views.run_lists import OverviewTable


@dataclass(frozen=True)
class Why:
    headline: str
    findings: list[Finding]
    grid: Grid | None
    steps: list[NextCommand]


class AskWhy(Call[Why], frozen=True):
    run: str


class ReadReport(Call[Report], frozen=True):
    """Gives the report's parts for a terminal, which draws no chart."""

    run: str


class ReadOverview(Call[OverviewTable], frozen=True):
    deadline_seconds: ClassVar[float] = 600

    runs: list[str]


class WriteReport(Call[str], frozen=True):
    deadline_seconds: ClassVar[float] = 600

    runs: list[str]
    format: str = "md"
    as_list: bool = False  # In JSON, even one run is given as an array.

"""Tests by lap. Only those that did something other than pass get a row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.rules.suite import Outcome
from loopwatch.core.state.run import Lap, Run

Cell = Literal["passed", "failed", "skipped", "flaky", "known", "absent"]
Outcomes = Mapping[int, Mapping[str, Outcome]]  # By attempt. 0 is the baseline.

LAPS_SHOWN = 40
MARKS: dict[Cell, str] = {
    "passed": "✓",
    "failed": "✗",
    "flaky": "~",
    "known": "k",
    "skipped": "s",
    "absent": "·",
}
LEGEND: dict[Cell, str] = {
    "passed": "passed",
    "failed": "failed",
    "flaky": "flaky",
    "known": "known to fail",
    "skipped": "skipped",
    "absent": "not run",
}


@dataclass(frozen=True)
class GridRow:
    name: str
    cells: tuple[Cell, ...]


@dataclass(frozen=True)
class Grid:
    laps: tuple[int, ...]  # Their numbers. 0 is the baseline.
    checks: tuple[GridRow, ...]
    tests: tuple[GridRow, ...]  # Those that fail now come first.
    steady: int  # Tests with no row.

    def last(self, columns: int) -> "Grid":
        """Returns the baseline, and as many of the latest laps as fit."""
        start = max(1, len(self.laps) - max(1, columns - 1))

        def cut(rows: tuple[GridRow, ...]) -> tuple[GridRow, ...]:
            return tuple(GridRow(row.name, row.cells[:1] + row.cells[start:]) for row in rows)

        return Grid(self.laps[:1] + self.laps[start:], cut(self.checks), cut(self.tests), self.steady)

    @property
    def legend(self) -> list[Cell]:
        used = {cell for row in (*self.checks, *self.tests) for cell in row.cells}
        return [cell for cell in LEGEND if cell in used]


def measured_laps(run: Run) -> list[Lap]:
    """Returns each lap's latest measurement, which may be a recheck's. A block says nothing of the work."""
    latest = {}
    for lap in run.laps:
        if lap.number and lap.measurement and not (lap.block or lap.rewound):
            latest[lap.number] = lap
    return list(latest.values())


def build_grid(run: Run, outcomes: Outcomes) -> Grid | None:
    if run.baseline is None or not run.baseline.results:
        return None
    at_start = run.baseline.checks
    if run.baseline.done:
        at_start = (run.baseline.done, *at_start)
    laps = measured_laps(run)[-LAPS_SHOWN:]
    check_columns = [_of_checks(at_start)]
    test_columns = [_of_tests(outcomes.get(0, {}), at_start)]
    for lap in laps:
        check_columns.append(_of_checks(lap.checks))
        test_columns.append(_of_tests(outcomes.get(lap.attempt, {}), lap.checks))
    tests, steady = _rows_of_tests(test_columns)
    commands = dict.fromkeys(command for column in check_columns for command in column)
    return Grid(
        laps=(0, *(lap.number for lap in laps)),
        checks=tuple(_row(command, check_columns) for command in commands),
        tests=tests,
        steady=steady,
    )


def _rows_of_tests(columns: list[dict[str, Cell]]) -> tuple[tuple[GridRow, ...], int]:
    """Returns a row for each test that did something other than pass, and the number of the others."""
    latest = next((column for column in reversed(columns) if column), {})
    eventful = _eventful(columns, latest)
    rows = [_row(name, columns) for name in eventful]
    steady = sum(cell == "passed" and name not in eventful for name, cell in latest.items())
    return tuple(sorted(rows, key=_failing_first)), steady


def _eventful(columns: list[dict[str, Cell]], latest: dict[str, Cell]) -> set[str]:
    names = {name for name, cell in columns[0].items() if _was_lost(name, cell, latest)}
    for column in columns:
        names.update(name for name, cell in column.items() if cell not in ("passed", "skipped"))
    return names


def _row(name: str, columns: list[dict[str, Cell]]) -> GridRow:
    return GridRow(name, tuple(column.get(name, "absent") for column in columns))


def _failing_first(row: GridRow) -> tuple[bool, bool, str]:
    last = row.cells[-1]
    return last != "failed", last in ("passed", "known"), row.name


def _was_lost(name: str, at_start: Cell, latest: Mapping[str, Cell]) -> bool:
    return at_start == "passed" and latest.get(name, "absent") in ("skipped", "absent")


def _of_checks(checks: tuple[CheckResult, ...]) -> dict[str, Cell]:
    return {check.command: "passed" if check.green and not check.owed else "failed" for check in checks}


def _of_tests(outcomes: Mapping[str, Outcome], checks: tuple[CheckResult, ...]) -> dict[str, Cell]:
    cells: dict[str, Cell] = dict(outcomes)
    for tally in (check.tests for check in checks if check.tests):
        cells.update(dict.fromkeys(tally.failed, "failed"))
        cells.update(dict.fromkeys(tally.known, "known"))
        cells.update(dict.fromkeys(tally.flaky, "flaky"))
    return cells

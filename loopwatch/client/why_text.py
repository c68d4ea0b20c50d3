"""Lays a diagnosis out for a terminal. The screen and the command each give the named styles a colour."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from loopwatch.base.text import count, one_line, safe
from loopwatch.views.advice import NextCommand
from loopwatch.views.diagnosis import Finding, Why
from loopwatch.views.grid import LEGEND, MARKS, Cell, Grid, GridRow

MOST_TESTS = 40
NOTHING_FOUND = "No known pattern of a stuck loop shows in the evidence."

_CELL = 3
_NARROWEST_NAME = 30


def lay_out(why: Why, width: int, *, with_grid: bool = True) -> list[Text]:
    lines = paragraph(Text(one_line(why.headline, 600), "bold"), width)
    for finding in why.findings:
        lines += [Text(), *_finding(finding, width)]
    if not why.findings:
        lines += paragraph(Text(NOTHING_FOUND, "muted"), width)
    if why.grid and with_grid:
        lines += [Text(), *grid_rows(why.grid, width)]
    if why.steps:
        lines += [Text(), Text("Next", "bold"), *steps(why.steps, width)]
    return lines


def steps(offered: Sequence[NextCommand], width: int) -> Iterator[Text]:
    """A command is never wrapped, so that it can be copied."""
    column = max((len(step.command) for step in offered), default=0)
    beside = all(column + len(step.does) + 4 <= width for step in offered)
    for step in offered:
        command = safe(step.command)
        does = safe(step.does)
        if beside:
            yield Text.assemble("  ", (command.ljust(column), "primary"), (f"  {does}", "muted"))
        else:
            yield from (Text(f"  # {does}", "muted"), Text.assemble("  ", (command, "primary")))


def paragraph(text: Text, width: int, margin: Text | str = "") -> list[Text]:
    """Wraps text, with `margin` before its first line and as many spaces before the others."""
    indent = cell_len(str(margin))
    rows = text.wrap(Console(), max(10, width - indent), overflow="fold")
    return [Text.assemble(" " * indent if place else margin, row) for place, row in enumerate(rows)]


def _finding(finding: Finding, width: int) -> Iterator[Text]:
    yield from paragraph(Text(one_line(finding.title, 400), "bold"), width, Text("! ", "warning"))
    for line in finding.evidence:
        yield from paragraph(Text(safe(line)), width, Text("  │ ", "muted"))
    yield from paragraph(Text(one_line(finding.advice, 400)), width, Text("  → ", "primary"))
    if finding.command:
        yield Text.assemble("    ", (one_line(finding.command, 400), "primary"))


_MARK_STYLES: dict[Cell, str] = {"passed": "success", "failed": "error", "flaky": "warning"}


def grid_rows(whole: Grid, width: int, most_tests: int = MOST_TESTS) -> Iterator[Text]:
    cell = max(_CELL, len(str(whole.laps[-1])) + 1)
    grid = whole.last((width - _NARROWEST_NAME - 8) // cell)
    tests = grid.tests[:most_tests]
    room = width - 8 - (len(grid.laps) - 1) * cell
    column = min(room, max(16, *(cell_len(row.name) for row in (*grid.checks, *tests))))

    def line(row: GridRow, style: str) -> Text:
        name = one_line(row.name, 2000)
        while cell_len(name) > column:  # The end of a test's id says most.
            name = "…" + name[max(2, len(name) - column + 1) :]
        marks = [(MARKS[mark].rjust(cell), _MARK_STYLES.get(mark, "muted")) for mark in row.cells]
        return Text.assemble("  ", (name, style), " " * (column - cell_len(name) + 6 - cell), *marks)

    numbers = "".join(str(number).rjust(cell) for number in grid.laps[1:])
    yield Text.assemble(("Results by lap".ljust(column + 2), "bold"), (f" start{numbers}", "muted"))
    yield from (line(row, "italic") for row in grid.checks)
    yield from (line(row, "") for row in tests)
    yield from paragraph(_legend(grid, len(tests)), width, "  ")


def _legend(grid: Grid, tests_shown: int) -> Text:
    parts = [
        Text.assemble((MARKS[entry], _MARK_STYLES.get(entry, "muted")), (f" {LEGEND[entry]}", "muted"))
        for entry in grid.legend
    ]
    if hidden := len(grid.tests) - tests_shown:
        parts.append(Text(f"{count(hidden, 'more test')} not shown", "muted"))
    if grid.steady:
        parts.append(
            Text(f"{count(grid.steady, 'other test' if tests_shown else 'test')} never failed", "muted")
        )
    return Text("   ").join(parts)

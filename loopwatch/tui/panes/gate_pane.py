"""Each lap: what the agent said, beside what the gate found."""

from rich.text import Text
from textual import events

from loopwatch.base import units
from loopwatch.base.text import count, one_line
from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.rules import doubts
from loopwatch.core.state.run import Lap, Run
from loopwatch.tui import words
from loopwatch.tui.line_widgets import Lines
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.view import View
from loopwatch.tui.words import line, tick
from loopwatch.views import lap_text
from loopwatch.views.doubt_text import in_brief
from loopwatch.views.patch import size_of

_ROOM_FOR_FIGURES = 70


class GatePane(Pane, Lines):
    _cursor = ("", -1, 0)

    def wanted_rows(self) -> int:
        return len(self.view.run.laps) + 8

    def update(self) -> None:
        view = self.view
        said = "agent said" if self._said_width > 8 else "said"
        self.head = [line((f"  lap  {said:<{self._said_width}}gate found", "muted"))]
        details = words.flowed(measured(view), self.columns - 1)[: max(1, self.inner.height // 4)]
        roomy = self.inner.height > 7 and details
        self.foot = [line(" ", row) for row in details]
        if roomy:
            self.foot.insert(0, words.rule(self.columns))
        if self._cursor != (cursor := (view.run.id, view.row, self.body_height)):
            self._cursor = cursor
            self.keep_in_view(view.row)
        self.entitle("Gate", in_brief(view.run))
        run = view.run
        current = view.row
        self.fill(
            len(run.laps) + 1, lambda row: [words.chosen(self._row(run, row), self.columns, row == current)]
        )

    def action_go(self, where: str) -> None:
        page = self.body_height
        count = self.length
        steps = {"down": 1, "up": -1, "page_down": page, "page_up": -page, "top": -count, "bottom": count}
        self.view.choose_row(self.view.row + steps[where])
        self.post_message(self.Chose())

    def on_click(self, event: events.Click) -> None:
        if (row := self.entry_at(event)) is not None:
            self.view.choose_row(row)

    @property
    def _said_width(self) -> int:
        return 12 if self.columns >= 42 else 8

    def _row(self, run: Run, row: int) -> Text:
        if row == 0:
            return line(("   0  " + " " * self._said_width, "muted"), _baseline(run))
        lap = run.laps[row - 1]
        if lap.recheck:
            number = "↻"
        elif lap.block:
            number = "·"
        else:
            number = str(lap.number)
        if lap.false_claim:
            said_style = "strong.warning"
        elif lap.claimed:
            said_style = "none"
        else:
            said_style = "muted"
        found = words.verdict(lap, live=run.status == "running" or (run.watching and run.needs_supervisor))
        text = line(f"{number:>4}  ", (f"{lap_text.said(lap):<{self._said_width}}", said_style), found)
        if lap.charged and (raised := doubts.raised_in(run, lap)):
            text = line(text, (f"? {count(len(raised), 'doubt')}", "warning"))
        if self.columns < _ROOM_FOR_FIGURES or lap.result is None:
            return text
        figures = f"{'' if lap.past else units.duration(lap.seconds):>7} {words.cost(lap.usage):>8}"
        return words.spread(text, line((figures, "muted")), self.columns - 1)


def _baseline(run: Run) -> Text:
    if run.baseline is None:
        return line(("● baseline", "primary") if run.status == "running" else ("· not begun", "muted"))
    checks = run.baseline.results
    if not checks:
        return line(("· baseline", "muted"))
    red = next((check for check in checks if not check.green), None)
    if red is None:
        found = "green"
    elif red.tests and red.tests.failures:
        found = f"{red.tests.failures} of {red.tests.total} fail"
    else:
        found = "red"
    return line((f"· baseline {found}", "muted"))


def _measured_at_baseline(run: Run) -> list[Text]:
    if run.baseline is None:
        return []
    checks = {check.command: check for check in run.baseline.results}
    if not checks:
        return []
    return [line(("baseline", "muted")), *map(_check, checks.values())]


def measured(view: View) -> list[Text]:
    """Returns the parts of the chosen lap's gate. A lap still at work shows those of the one before."""
    run = view.run
    lap = next((lap for lap in reversed(run.laps[max(0, view.row - 2) : view.row]) if lap.measurement), None)
    if lap is None:
        return _measured_at_baseline(run)
    whose = [] if lap is view.lap else [line((words.lap_name(lap), "muted"))]
    return whose + _measured_in(run, lap)


def _measured_in(run: Run, lap: Lap) -> list[Text]:
    assert lap.measurement
    work = lap.measurement.work
    parts = []
    if run.settings.gate.files:
        parts.append(line("files ", tick(not lap.measurement.missing_files)))
    if work:
        size = size_of(list(work))
        parts.append(line("diff ", tick(True), " ", words.plus_minus(size.added, size.removed)))
    elif run.settings.gate.diff and not (lap.recheck or lap.verdict == "planned" or lap.purpose == "plan"):
        parts.append(line("diff ", tick(False)))
    parts += [_check(check) for check in (*lap.checks, *lap.item_checks.values())]
    if lap.violations:
        parts.append(line(count(len(lap.violations), "violation"), " ", tick(False)))
    if lap.oracle:
        parts.append(line("oracle ", tick(lap.oracle.passed)))
    return parts


def _check(check: CheckResult) -> Text:
    flaky = f" {len(check.tests.flaky)} flaky" if check.tests and check.tests.flaky else ""
    seconds = (f" {units.duration(check.seconds)}", "muted")
    mark = line((f"{len(check.owed)} owed", "warning")) if check.green and check.owed else tick(check.green)
    return line(one_line(check.name, 20), " ", mark, seconds, (flaky, "warning"))

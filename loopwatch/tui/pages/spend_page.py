"""Spend over time, against the ceiling."""

import time
from datetime import datetime
from math import ceil
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from loopwatch.base import units
from loopwatch.base.text import one_line
from loopwatch.client.report_text import TONES
from loopwatch.client.run_client import RunClient
from loopwatch.core.rules import budget
from loopwatch.core.state.run import Lap
from loopwatch.tui.line_widgets import Bar
from loopwatch.tui.pages.cursor_lines import Choices
from loopwatch.tui.pages.lap_page import LapPage
from loopwatch.tui.pages.page import Page
from loopwatch.views import lap_text, spend
from loopwatch.views.report import tone_of_lap

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_AXIS = 9


class Chart(Bar):
    """Draws the running total as an area. The chosen lap's columns stand out, and are marked on the axis."""

    DEFAULT_CSS = "Chart { height: 3fr; }"

    curve: spend.Curve | None = None
    lap: Lap | None = None

    def on_resize(self) -> None:
        self.show(self.drawn())

    def drawn(self) -> list[Text]:
        curve = self.curve
        width = self.size.width - _AXIS - 2
        height = self.size.height - 2
        if curve is None or width < 20 or height < 2:
            return []
        moments = [curve.start + curve.seconds * (column + 1) / width for column in range(width)]
        totals = [curve.total_at(moment) for moment in moments]
        levels = [max(total > 0, round(total / curve.top * height * 8)) for total in totals]
        chosen = self._columns_of_lap(curve, width)
        ceiling = None if curve.ceiling is None else max(0, ceil(curve.ceiling / curve.top * height) - 1)
        labels = {height - 1: curve.show(curve.top), (levels[-1] - 1) // 8: curve.show(curve.total)}
        if ceiling is not None and curve.ceiling:
            labels[ceiling] = curve.show(curve.ceiling)
        rows = []
        for row in reversed(range(height)):
            label = labels.get(row, "")
            scale = f"{label:>{_AXIS - 1}} {'┤' if label else '│'}"
            rows.append(
                Text.assemble((scale, "muted"), _area(levels, row, chosen, is_ceiling=row == ceiling))
            )
        axis = Text.assemble(
            (f"{curve.show(0):>{_AXIS - 1}} └{'─' * chosen.start}", "muted"), ("━" * len(chosen), "accent")
        )
        axis.append("─" * (width - chosen.stop), "muted")
        return [*rows, axis, Text(" " * (_AXIS + 1) + _times(curve, width), "muted")]

    def _columns_of_lap(self, curve: spend.Curve, width: int) -> range:
        if self.lap is None:
            return range(0)
        end = next((point.at for point in curve.points if point.lap is self.lap), curve.points[-1].at)
        first, last = (round((at - curve.start) / curve.seconds * width) for at in (self.lap.started_at, end))
        first = max(0, min(first, width - 1))
        return range(first, max(first + 1, min(last, width)))


def _area(levels: list[int], row: int, chosen: range, *, is_ceiling: bool) -> Text:
    """Draws one row. A level is a column's height, in eighths of a row."""
    line = Text()
    for column, level in enumerate(levels):
        block = _EIGHTHS[max(0, min(8, level - 8 * row))]
        if block == " " and is_ceiling:
            line.append("╌", "error")
        else:
            line.append(block, "accent" if column in chosen else "primary")
    return line


def _times(curve: spend.Curve, width: int) -> str:
    left, middle, right = (
        datetime.fromtimestamp(curve.start + share * curve.seconds).strftime(curve.time_format)
        for share in (0, 0.5, 1)
    )
    return left + middle.center(max(0, width - len(left) - len(right))) + right


class SpendPage(Page[None]):
    DEFAULT_CSS = "SpendPage > Choices.pane { height: 2fr; padding: 0; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("tab", "measure", "cost, tokens, time", id="next_pane", tooltip="Chart cost, tokens or time"),
        Binding("enter,o", "lap", "whole lap", id="spend.open_lap", tooltip="Open the chosen lap"),
    ]

    def __init__(self, client: RunClient) -> None:
        super().__init__()
        self._client = client
        self._measure = 0
        self.chart = Chart(classes="pane")
        self.laps = Choices(classes="pane")

    def body(self) -> ComposeResult:
        yield self.chart
        yield self.laps

    def on_mount(self) -> None:
        self.laps.cursor = len(self._client.run.laps)
        self.laps.border_title = "Laps"
        self._update()
        self.set_interval(2, self._update)

    def _update(self) -> None:
        run = self._client.run
        progress = self._client.progress
        now = time.time()
        curves = spend.curves(run, progress, now)
        curve = curves[self._measure % len(curves)]
        spent = budget.spent_so_far(run, progress, now)
        used = budget.cost_text(spent) if curve.name == "cost" else curve.show(curve.total)
        limit = ", with no ceiling" if curve.ceiling is None else f" of {curve.show(curve.ceiling)}"
        outlook = spend.outlook(run, spent, now)
        unknown = "The cost is unknown." if spent.cost is None else ""
        self.entitle("Spend", run.name, Text(" ".join(filter(None, (outlook, unknown))), "muted"))
        self.laps.show(len(run.laps), self._describe)
        self.chart.border_title = f"{curve.name.capitalize()}: {used}{limit}"
        self.chart.curve, self.chart.lap = curve, run.laps[self.laps.cursor] if run.laps else None
        self.chart.show(self.chart.drawn())

    def _describe(self, index: int, width: int) -> Text:
        run = self._client.run
        progress = self._client.progress
        lap = run.laps[index]
        usage = lap.usage
        seconds = lap.seconds + lap.gate_seconds
        if progress and lap.result is None:
            usage = progress.usage
            seconds = progress.seconds
        has_cost = run.spent.cost is not None or usage.cost is not None
        has_tokens = run.spent.tokens is not None or bool(usage.tokens)
        return Text.assemble(
            f"{'recheck' if lap.recheck else f'lap {lap.number}':<8}",
            (f"{datetime.fromtimestamp(lap.started_at):%H:%M}", "muted"),
            f"{units.duration(seconds):>8}",
            f"{spend.lap_cost(usage):>9}" if has_cost else "",
            f"{spend.lap_tokens(usage):>9} tokens" if has_tokens else "",
            (f"   {one_line(lap_text.found(lap))}", TONES[tone_of_lap(lap)]),
        )

    def on_choices_changed(self) -> None:
        self._update()

    def on_choices_clicked(self) -> None:
        self.action_lap()

    def action_measure(self) -> None:
        self._measure += 1
        self._update()

    def action_lap(self) -> None:
        if self.chart.lap:
            self.app.push_screen(LapPage(self._client, self.chart.lap))

"""A row for each worker, and below them the night so far, with a lane for each."""

from datetime import datetime
from itertools import groupby

from rich.text import Text
from textual import events

from loopwatch.base import units
from loopwatch.base.text import one_line
from loopwatch.core.rules import budget
from loopwatch.core.state.run import UNDER_WAY
from loopwatch.tui import words
from loopwatch.tui.line_widgets import Lines
from loopwatch.tui.panes.output_pane import LONG_SILENCE_SECONDS
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.words import line
from loopwatch.views import worker_text
from loopwatch.views.worker_text import Lane, Timeline, TryOutcome, WorkerRow

# Each has a pattern of its own, and a sign where it ends, so that colour is not all.
_LOOKS: dict[TryOutcome, tuple[str, str, str]] = {
    "at work": ("─", "●", "primary"),
    "in the queue": ("─", "○", "secondary"),
    "in": ("━", "✓", "success"),
    "sent back": ("╌", "↩", "warning"),
    "blocked": ("·", "◔", "muted"),
}
_NAME_COLUMNS = 6


class WorkersPane(Pane, Lines):
    def wanted_rows(self) -> int:
        run = self.view.run
        lanes = run.settings.workers + 2 if run.crew.assignments else 0
        return 2 + self.worker_rows() + lanes

    def worker_rows(self) -> int:
        """Once the work is over, the timeline says it all."""
        run = self.view.run
        at_work = run.crew.working or run.status in UNDER_WAY or not run.crew.assignments
        return run.settings.workers if at_work else 0

    def update(self) -> None:
        view = self.view
        rows = []
        if self.worker_rows():
            rows = [self._row(row) for row in worker_text.worker_rows(view.run, view.shown.progress)]
        night = worker_text.timeline(view.run, view.now)
        if night and (not rows or len(rows) + len(night.lanes) < self.inner.height or view.pane == "workers"):
            width = self.columns - _NAME_COLUMNS - 1
            rows += [_axis(night, width), *(_lane(night, lane, width) for lane in night.lanes)]
        self.entitle("Workers", self._outlook(len(rows) > self.worker_rows()))
        self.fill_rows(rows)

    def on_click(self, event: events.Click) -> None:
        if (index := self.entry_at(event)) is not None and index < self.worker_rows():
            self.view.watch_worker(index + 1)

    def _outlook(self, has_timeline: bool) -> str:
        if finish := self.view.plan_finish:
            return f"the plan is finished at about {units.clock(finish, self.view.now)}"
        return "✓ in  ↩ sent back" if has_timeline else ""

    def _row(self, row: WorkerRow) -> Text:
        view = self.view
        width = self.columns - 1
        cost = "" if row.spent.cost is None else budget.cost_text(row.spent)
        if row.assignment is None:
            left = line(f"{row.number:>2} ", (f"○ {row.doing}", "muted"))
            right = f"{cost:>8}"
        else:
            item = line(one_line(worker_text.label_of(view.run, row.assignment), 200))
            doing = line(("▸ ", "secondary"), (one_line(row.doing, 200), "muted"))
            quiet = view.now - ((row.progress and row.progress.output_at) or row.assignment.began.at)
            if quiet > LONG_SILENCE_SECONDS and view.run.status == "running":
                doing = line((f"quiet {units.duration(int(quiet))} ", "warning"), doing)
            left = line(
                f"{row.number:>2} ", ("● ", "primary"), words.fitted(item, width * 2 // 5), " ", doing
            )
            right = f"{units.duration(int(max(0, view.now - row.assignment.began.at))):>7}{cost:>8}"
        is_watched = row.assignment is not None and row.assignment is view.assignment
        return words.chosen(words.spread(left, line((right, "muted")), width), self.columns, is_watched)


def _axis(night: Timeline, width: int) -> Text:
    pattern = "%H:%M:%S" if night.seconds < 600 else "%H:%M"
    first, last = (datetime.fromtimestamp(at).strftime(pattern) for at in (night.start, night.end))
    between = "·" * max(0, width - len(first) - len(last) - 2)
    return line(" " * _NAME_COLUMNS, (first, "muted"), (f" {between} ", "border"), (last, "muted"))


def _lane(night: Timeline, lane: Lane, width: int) -> Text:
    def column(at: float) -> int:
        return max(0, min(width - 1, int((at - night.start) / night.seconds * width)))

    cells = [(" ", "muted")] * max(1, width)
    for span in lane.spans:
        pattern, _, style = _LOOKS[span.outcome]
        first = column(span.start)
        last = column(span.end)
        cells[first:last] = [(pattern, style)] * (last - first)
    for span in lane.spans:
        _, sign, style = _LOOKS[span.outcome]
        cells[column(span.end)] = (sign, style)
    drawn = Text()
    for (character, style), same in groupby(cells):
        drawn.append(character * len(list(same)), style)
    return line((f"{lane.name:>{_NAME_COLUMNS - 1}} ", "muted"), drawn)

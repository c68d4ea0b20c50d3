"""Why the loop is stuck, with the grid of results by lap."""

from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from loopwatch.client.report_text import TONES
from loopwatch.client.run_client import RunClient
from loopwatch.client.why_text import grid_rows, lay_out
from loopwatch.core import explain
from loopwatch.core.state.run import ACTIVE, Lap
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.pages.cursor_lines import Prose
from loopwatch.tui.pages.diff_page import DiffPage
from loopwatch.tui.pages.lap_page import LapPage
from loopwatch.tui.pages.page import Page, app_of
from loopwatch.views.diagnosis import Why
from loopwatch.views.grid import Grid
from loopwatch.views.report import tally, tone_of

_REFRESH_SECONDS = 3
_WIDEST = 140
_MOST_TESTS = 300
_ANSWER_WHEN = {"retry": ("waiting",), "message": ACTIVE, "cut": ("running",)}


class WhyPage(Page[None]):
    DEFAULT_CSS = "WhyPage > #grid { max-height: 40%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "answer('retry')", "retry with a hint", id="retry", tooltip="Retry, with a hint"),
        Binding(
            "m", "answer('message')", "message", id="message", tooltip="Leave a message for the next lap"
        ),
        Binding("x", "answer('cut')", "cut the lap", id="cut", tooltip="Cut this lap short"),
        Binding("d", "diff", "diff", id="diff", tooltip="The diff of the lap in question"),
        Binding("o", "lap", "whole lap", id="lap", tooltip="The whole lap in question"),
        Binding("tab", "app.focus_next", "next pane", id="next_pane", tooltip="Next pane"),
        Binding("y", "copy", "copy", id="copy", tooltip="Copy the findings"),
    ]

    def __init__(self, client: RunClient) -> None:
        super().__init__()
        self._client = client
        self._asked_at = 0.0  # The run's `updated_at`.
        self.why: Why | None = None
        self.prose = Prose(classes="pane")
        self.grid = Prose(classes="pane", id="grid")
        self.grid.display = False

    def body(self) -> ComposeResult:
        yield self.prose
        yield self.grid

    def on_mount(self) -> None:
        self._say("Reading the evidence…")
        self._ask()
        self.set_interval(_REFRESH_SECONDS, self._ask_again)

    def _ask_again(self) -> None:
        run = self._client.run
        if self.why and self.is_current and (run.status == "running" or run.updated_at != self._asked_at):
            self._ask()

    def _ask(self) -> None:
        run = self._client.run
        self._asked_at = run.updated_at
        self.refresh_bindings()
        status = Text(explain.status_word(run), TONES[tone_of(run)])
        self.entitle("Why", run.name, status, Text(tally(run), "muted"))
        ask_in_background(self, partial(self._client.host.ask_why, run.id), self._show, self._say)

    def _say(self, message: str) -> None:
        self.prose.show(lambda width: [Text(message, "muted")])

    def _show(self, why: Why) -> None:
        self.why = why
        self.prose.show(lambda width: lay_out(why, min(width, _WIDEST), with_grid=False))
        self.grid.display = why.grid is not None
        if grid := why.grid:
            self.grid.styles.height = len(grid.checks) + len(grid.tests) + 4
            self.grid.show(lambda width: self._grid_rows(grid, width))

    def _grid_rows(self, grid: Grid, width: int) -> list[Text]:
        head, *rows = grid_rows(grid, width, _MOST_TESTS)
        self.grid.head = [head]
        return rows

    def _lap_in_question(self) -> Lap | None:
        if self.why is None:
            return None
        for finding in self.why.findings:
            if finding.lap and (attempts := self._client.run.attempts(finding.lap)):
                return attempts[-1]
        return None

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "answer":
            return self._client.run.status in _ANSWER_WHEN[str(parameters[0])] and not app_of(self).read_only
        return True

    def action_answer(self, action: str) -> None:
        """The dashboard asks its usual question."""
        self.dismiss(None)
        self.app.call_later(app_of(self).perform, action)

    def action_diff(self) -> None:
        self.app.push_screen(DiffPage(self._client, self._lap_in_question()))

    def action_lap(self) -> None:
        if lap := self._lap_in_question() or self._client.run.last:
            self.app.push_screen(LapPage(self._client, lap))

    def action_copy(self) -> None:
        if self.why:
            app_of(self).copy("\n".join(line.plain.rstrip() for line in lay_out(self.why, 100)))

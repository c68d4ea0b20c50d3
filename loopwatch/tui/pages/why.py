"""Why the loop is stuck, with the grid of results by lap."""

from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from loopwatch.client.handle import Handle
from loopwatch.client.report_text import TONES
from loopwatch.client.why import Why, ask_why
from loopwatch.client.why_text import lay_out
from loopwatch.core import explain
from loopwatch.core.report import tally, tone_of
from loopwatch.core.run import Lap
from loopwatch.tui.pages.diff import DiffPage
from loopwatch.tui.pages.lap import LapPage
from loopwatch.tui.pages.page import Page, host, in_background
from loopwatch.tui.pages.rows import Prose

_REFRESH_SECONDS = 3
_WIDEST = 140


class WhyPage(Page[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("d", "diff", "diff", id="diff"),
        Binding("o", "lap", "whole lap", id="lap"),
        Binding("y", "copy", "copy", id="copy"),
    ]

    def __init__(self, handle: Handle) -> None:
        super().__init__()
        self._handle = handle
        self._asked_at = 0.0  # The run's `updated_at`.
        self.why: Why | None = None
        self.prose = Prose(classes="pane")

    def body(self) -> ComposeResult:
        yield self.prose

    def on_mount(self) -> None:
        self._say("Reading the evidence…")
        self._ask()
        self.set_interval(_REFRESH_SECONDS, self._ask_again)

    def _ask_again(self) -> None:
        run = self._handle.run
        if self.why and self.is_current and (run.status == "running" or run.updated_at != self._asked_at):
            self._ask()

    def _ask(self) -> None:
        run, folder = self._handle.run, self._handle.folder
        self._asked_at = run.updated_at
        status = Text(explain.status_word(run), TONES[tone_of(run)])
        self.entitle("Why", run.name, status, Text(tally(run), "muted"))
        # A handle of its own, since the dashboard refreshes ours meanwhile.
        in_background(self, lambda: ask_why(Handle(folder)), self._show, self._say)

    def _say(self, message: str) -> None:
        self.prose.show(lambda width: [Text(message, "muted")])

    def _show(self, why: Why) -> None:
        self.why = why
        self.prose.show(lambda width: lay_out(why, min(width, _WIDEST)))

    def _lap_in_question(self) -> Lap | None:
        run = self._handle.run
        blamed = (run.attempts(each.lap) for each in (self.why.findings if self.why else ()) if each.lap)
        return next((attempts[-1] for attempts in blamed if attempts), None)

    def action_diff(self) -> None:
        self.app.push_screen(DiffPage(self._handle, self._lap_in_question()))

    def action_lap(self) -> None:
        if lap := self._lap_in_question() or self._handle.run.last:
            self.app.push_screen(LapPage(self._handle, lap))

    def action_copy(self) -> None:
        if self.why:
            host(self).copy("\n".join(line.plain.rstrip() for line in lay_out(self.why, 100)))

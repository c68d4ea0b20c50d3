"""While you were away: the loops that moved since the screen was last open, and the chosen one's report."""

import time
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from loopwatch.base import units
from loopwatch.base.text import count, one_line
from loopwatch.client import preferences
from loopwatch.client.report_text import TONES, lay_out
from loopwatch.client.run_client import RunClient
from loopwatch.client.why_text import paragraph
from loopwatch.core import explain
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.pages.cursor_lines import Choices, Prose
from loopwatch.tui.pages.page import Page, app_of
from loopwatch.views.advice import needs_a_person
from loopwatch.views.report import Report, tally, tone_of

_MOST_LISTED = 5
_WIDEST = 140


def away_page(clients: Sequence[RunClient]) -> "AwayPage | None":
    """Asking counts as having looked. The app also calls `seen.mark_seen` when it closes."""
    since = preferences.last_seen()
    preferences.mark_seen()
    news = preferences.with_news(clients, since)
    return AwayPage(news, since) if news else None


class AwayPage(Page[str | None]):
    DEFAULT_CSS = "AwayPage > Choices.pane { padding: 0; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "go to this loop", id="away.open", tooltip="Go to the chosen loop"),
        Binding(
            "space,pagedown",
            "read(1)",
            "read on",
            id="away.read_on",
            priority=True,
            tooltip="Page the report",
        ),
        Binding(
            "pageup,b", "read(-1)", show=False, id="away.read_back", priority=True, tooltip="Page the report"
        ),
        Binding("y", "copy", "copy the report", id="copy", tooltip="Copy the report as Markdown"),
    ]

    def __init__(self, clients: list[RunClient], since: float) -> None:
        super().__init__()
        self._clients = clients
        self._since = since
        self.loops = Choices(classes="pane")
        self.report = Prose(classes="pane")

    def body(self) -> ComposeResult:
        yield self.loops
        yield self.report

    def on_mount(self) -> None:
        waiting = sum(needs_a_person(client.run) for client in self._clients)
        verb = "needs" if waiting == 1 else "need"
        needs = f"{count(waiting, 'loop')} {verb} you" if waiting else ""
        since = f"since {units.clock(self._since, time.time())}" if self._since else ""
        self.entitle("While you were away", Text(since, "muted"), Text(needs, "warning"))
        self.loops.styles.height = min(len(self._clients), _MOST_LISTED) + 2
        self.loops.show(len(self._clients), self._describe)
        self.on_choices_changed()

    def _describe(self, index: int, width: int) -> Text:
        run = self._clients[index].run
        names = min(24, max(len(client.run.name) for client in self._clients))
        words = max(len(explain.status_word(client.run)) for client in self._clients)
        return Text.assemble(
            (f"{one_line(run.name, names):<{names}}  ", "bold"),
            (f"{explain.status_word(run):<{words}}  ", TONES[tone_of(run)]),
            tally(run, self._since),
        )

    def on_choices_changed(self) -> None:
        client = self._clients[self.loops.cursor]

        def show(report: Report) -> None:
            self.report.top = (0, 0)
            self.report.show(lambda width: list(lay_out(report, min(width, _WIDEST))))

        def say(message: str) -> None:
            self.report.show(lambda width: paragraph(Text(message), width))

        ask_in_background(self, partial(client.host.read_report, client.id), show, say)

    def on_choices_clicked(self) -> None:
        self.action_open()

    def action_read(self, pages: int) -> None:
        self.report.action_go("page_down" if pages > 0 else "page_up")

    def action_open(self) -> None:
        self.dismiss(self._clients[self.loops.cursor].run.address)

    def action_copy(self) -> None:
        client = self._clients[self.loops.cursor]
        ask_in_background(self, partial(client.host.write_report, [client.id]), app_of(self).copy)

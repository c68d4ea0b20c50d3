"""The agent's notes, live or as a lap left them, with that lap's changes marked."""

import re
from array import array
from functools import partial

from rich.text import Text

from loopwatch.base import units
from loopwatch.core.prompt.instructions import STATE_LIMIT_BYTES
from loopwatch.host.values import Notes
from loopwatch.tui import words
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.line_widgets import Lines
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.words import line, wrap

_MARKS = {"+": "success", "-": "muted", " ": "none"}


class StatePane(Pane, Lines):
    _subject: object = None  # The run and the lap.
    _version: object = None
    _content: str | None = None
    _bytes = 0
    _scrolled = False

    def update(self) -> None:
        view = self.view
        run = view.run
        live = view.pinned is None
        if self._subject != (subject := (run.address, view.pinned)):
            self._subject = subject
            self._scrolled = False
        notes_version = view.shown.state.notes_version if live else None
        version = (subject, view.row, run.status, notes_version, view.connection)
        if version != self._version:
            self._version = version
            ask_in_background(
                self, partial(view.shown.host.read_notes, run.id, view.pinned), self._show, self._say
            )
        size = f" · {units.size(self._bytes)}" if self._content is not None else ""
        self.entitle(f"{run.settings.state}{size}", "" if live else f"after {words.lap_name(view.lap)}")
        warning = f"! Swollen: over {units.size(STATE_LIMIT_BYTES)}. The agent is asked to trim it."
        self.head = (
            wrap(line((warning, "warning")), self.columns, 2) if self._bytes > STATE_LIMIT_BYTES else []
        )
        self.redraw()

    def copied(self) -> str:
        return self._content or ""

    def on_scroller_moved(self) -> None:
        self._scrolled = True

    def _say(self, problem: str) -> None:
        self._content = None
        self._bytes = 0
        self.empty_text = problem
        self.fill_rows([])

    def _show(self, read: Notes) -> None:
        marked = read.marked
        # An object for each line would take three times the memory of the text.
        starts = array("L", [0])
        starts.extend(found.end() for found in re.finditer("\n", marked))
        lines = len(starts) - 1
        self._content = read.text
        self._bytes = len((read.text or "").encode(errors="replace"))
        self.empty_text = "There is no state file." if read.text is None else "It is empty."
        if not self._scrolled:
            first = next((index for index in range(lines) if marked[starts[index]] != " "), 0)
            self.top = (first - 2 if first > max(2, self.body_height // 2) else 0, 0)
        self.fill(
            lines, lambda index: wrap(_marked(marked[starts[index] : starts[index + 1] - 1]), self.columns, 4)
        )
        if self.view.client:
            self.update()


def _marked(marked_line: str) -> Text:
    mark = marked_line[:1]
    text = marked_line[1:]
    style = _MARKS.get(mark, "none")
    if mark == " " and text.startswith("#"):
        style = "strong.secondary"
    row = line((f"{mark} ", style), (text, style))
    if mark == "-":
        row.stylize("strike", 2)
    return row

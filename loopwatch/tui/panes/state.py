"""The agent's notes, live or as a lap left them, with that lap's changes marked."""

from functools import partial
from pathlib import Path

from rich.text import Text
from textual.message import Message

from loopwatch.base import units
from loopwatch.base.errors import LoopwatchError
from loopwatch.client.local.handle import Handle
from loopwatch.core.prompt import STATE_LIMIT_BYTES
from loopwatch.core.state.run import ACTIVE, Lap
from loopwatch.tui import words
from loopwatch.tui.lines import Lines
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.words import line
from loopwatch.tui.wrap import wrap
from loopwatch.views.marked_lines import Marked, marked_lines

_MARKS = {"+": "success", "-": "muted", " ": "none"}


class StatePane(Pane, Lines):
    class Read(Message):
        def __init__(self, version: object, text: str | None, lines: list[Marked]) -> None:
            super().__init__()
            self.version, self.text, self.lines = version, text, lines

    _subject: object = None  # The run and the lap.
    _version: object = None
    _content: str | None = None
    _bytes = 0
    _scrolled = False

    def update(self) -> None:
        view = self.view
        run, live = view.run, view.pinned is None
        if self._subject != (subject := (run.id, view.pinned)):
            self._subject, self._scrolled = subject, False
        version = (
            subject,
            view.row,
            run.status,
            _stamp(Path(run.tree, run.settings.state)) if live else None,
        )
        if version != self._version:
            self._version = version
            laps = run.laps[max(0, view.row - 2) : view.row] if view.row else run.laps[:1]
            self.run_worker(partial(self._read, version, view.shown, laps, view.pinned), thread=True)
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

    def on_state_pane_read(self, read: Read) -> None:
        if read.version != self._version:
            return
        lines = read.lines
        self._content, self._bytes = read.text, len((read.text or "").encode(errors="replace"))
        self.empty_text = "There is no state file." if read.text is None else "It is empty."
        if not self._scrolled:
            first = next((index for index, (mark, _) in enumerate(lines) if mark != " "), 0)
            self.top = (first - 2 if first > max(2, self.body_height // 2) else 0, 0)
        self.fill(len(lines), lambda index: wrap(_marked(*lines[index]), self.columns, 4))
        self.update()

    def _read(self, version: object, handle: Handle, laps: list[Lap], pinned: int | None) -> None:
        """`laps` ends with the one in view. For the baseline, it holds the first lap."""
        try:
            if pinned == 0:
                text, before = handle.state_before(laps[0]), None
            else:
                text = handle.state_text(laps[-1] if pinned else None)
                before = handle.state_before(laps[-1]) if laps else None
                if before == text and len(laps) > 1 and not pinned and handle.run.status in ACTIVE:
                    before = handle.state_before(laps[0])  # This lap has written nothing yet.
        except (LoopwatchError, OSError):
            text = before = None
        self.post_message(self.Read(version, text, marked_lines(before, text or "")))


def _stamp(path: Path) -> object:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size


def _marked(mark: str, text: str) -> Text:
    style = _MARKS[mark]
    if mark == " " and text.startswith("#"):
        style = "strong.secondary"
    row = line((f"{mark} ", style), (text, style))
    if mark == "-":
        row.stylize("strike", 2)
    return row

"""A log of any size, drawn from the file by byte offset. It follows new output only from the bottom."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from rich.ansi import AnsiDecoder
from rich.text import Text
from textual.message import Message

from loopwatch.client.log_file import Line, LogFile
from loopwatch.core.text import safe
from loopwatch.tui.viewport import Viewport
from loopwatch.tui.wrap import wrap

Place = tuple[int, int]  # A line's offset, and a row of that line as it is wrapped.
_KEPT_LINES = 400


class LogView(Viewport):
    class Moved(Message):
        """It began to follow, or ceased to."""

    empty_text = "No output yet."
    _file: LogFile | None = None
    _top: Place | None = None  # None: follow the end.
    _shown: tuple[Place, int] = ((0, 0), 0)  # The first row in view, and the offset past the last.
    _needle = ""
    _wrapped: dict[tuple[Line, int], list[Text]] | None = None

    @property
    def path(self) -> Path | None:
        return self._file.path if self._file else None

    @property
    def following(self) -> bool:
        return self._top is None

    def show(self, path: Path | None) -> None:
        """Open a log at its end. Showing the same one again keeps the place."""
        if path == self.path:
            self.poll()
        else:
            self._file, self._top = LogFile(path) if path else None, None
            self.redraw()

    def poll(self) -> None:
        if self._file and self._file.poll():
            if self._top and self._top[0] >= self._file.size:
                self._top = None
            self.redraw()

    def mark(self, needle: str) -> None:
        """Highlight this text wherever it is in view."""
        if needle != self._needle:
            self._needle, self._wrapped = needle, None
            self.redraw()

    def reveal(self, offset: int) -> None:
        """Put this byte a few rows from the top."""
        line = self._file.line_at(offset) if self._file else None
        if line:
            before = Line(line.start, line.content[: offset - line.start])
            self._top = (line.start, len(self._wrap(before)) - 1)
            self.move(-min(3, self.size.height // 3))

    def on_mount(self) -> None:
        # The dashboard polls at once when a file changes. This is for a log that nothing watches.
        self.set_interval(2, self.poll)

    def draw(self, width: int, height: int) -> list[Text]:
        if self._file is None or not self._file.size:
            self._shown = ((0, 0), 0)
            return [Text(self.empty_text, "dim")]
        top = self._top or self._last_page()
        rows = list(islice(self._rows_from(top), height))
        self._shown = (top, rows[-1][0].end if rows else 0)
        return [row for _, _, row in rows]

    def extent(self) -> tuple[float, float]:
        (start, _), end = self._shown
        return (start / self._file.size, end / self._file.size) if self._file and end else (0, 1)

    def move(self, rows: int) -> None:
        top = self._top or self._last_page()
        passed = islice(self._rows_from(top), rows + 1) if rows > 0 else islice(self._rows_before(top), -rows)
        self._settle([top, *((line.start, index) for line, index, _ in passed)][-1])

    def jump(self, share: float) -> None:
        if self._file:
            line = self._file.line_at(int(self._file.size * share))
            self._settle((line.start if line else self._file.size, 0))

    def _settle(self, top: Place) -> None:
        self._top = top if top < self._last_page() else None
        self.redraw()
        self.post_message(self.Moved())

    def _last_page(self) -> Place:
        rows = list(islice(self._rows_before((self._file.size if self._file else 0, 0)), self.size.height))
        return (rows[-1][0].start, rows[-1][1]) if rows else (0, 0)

    def _rows_from(self, top: Place) -> Iterator[tuple[Line, int, Text]]:
        for line in self._file.forwards(top[0]) if self._file else ():
            rows = self._wrap(line)
            for index in range(min(top[1], len(rows) - 1) if line.start == top[0] else 0, len(rows)):
                yield line, index, rows[index]

    def _rows_before(self, top: Place) -> Iterator[tuple[Line, int, Text]]:
        for line in self._file.backwards(top[0] + bool(top[1])) if self._file else ():
            rows = self._wrap(line)[: top[1] if line.start == top[0] else None]
            for index in reversed(range(len(rows))):
                yield line, index, rows[index]

    def _wrap(self, line: Line) -> list[Text]:
        if self._wrapped is None or len(self._wrapped) > _KEPT_LINES:
            self._wrapped = {}
        key = (line, self.columns)
        if key not in self._wrapped:
            plain = safe(line.text, colour=True)
            text = AnsiDecoder().decode_line(plain) if "\x1b" in plain else Text(plain)
            text.expand_tabs(8)
            if self._needle:
                text.highlight_words(
                    [self._needle], "reverse bold", case_sensitive=not self._needle.islower()
                )
            self._wrapped[key] = wrap(text, self.columns)
        return self._wrapped[key]

"""A log of any size, drawn from the file by byte offset. It follows new output only from the bottom."""

from collections.abc import Iterator
from pathlib import Path

from rich.ansi import AnsiDecoder
from rich.text import Text

from loopwatch.base.text import safe
from loopwatch.client.local.log_file import Line, LogFile
from loopwatch.tui.scroller import Entry, Scroller
from loopwatch.tui.wrap import wrap

_KEPT_LINES = 400


class LogView(Scroller):
    FOLLOWS = True

    empty_text = "No output yet."
    top = None
    _file: LogFile | None = None
    _needle = ""
    _wrapped: dict[tuple[Line, int], Entry] | None = None

    @property
    def path(self) -> Path | None:
        return self._file.path if self._file else None

    @property
    def following(self) -> bool:
        return self.top is None

    @property
    def length(self) -> int:
        return self._file.size if self._file else 0

    def show(self, path: Path | None) -> None:
        """Open a log at its end. Showing the same one again keeps the place."""
        if path == self.path:
            self.poll()
        else:
            self._file, self.top = LogFile(path) if path else None, None
            self.redraw()

    def poll(self) -> None:
        if self._file and self._file.poll():
            self.redraw()

    def mark(self, needle: str) -> None:
        """Highlight this text wherever it is in view."""
        if needle != self._needle:
            self._needle, self._wrapped = needle, None
            self.redraw()

    def reveal(self, offset: int) -> None:
        """Put this byte a few rows from the top."""
        line = next(self._file.forwards(offset), None) if self._file else None
        if line:
            before = Line(line.start, line.content[: offset - line.start])
            self.top = (line.start, len(self._entry(before).rows) - 1)
            self.move(-min(3, self.body_height // 3))

    def on_mount(self) -> None:
        # The dashboard polls at once when a file changes. This is for a log that nothing watches.
        self.set_interval(2, self.poll)

    def forwards(self, start: int) -> Iterator[Entry]:
        return map(self._entry, self._file.forwards(start) if self._file else ())

    def backwards(self, end: int) -> Iterator[Entry]:
        return map(self._entry, self._file.backwards(end) if self._file else ())

    def _entry(self, line: Line) -> Entry:
        if self._wrapped is None or len(self._wrapped) > _KEPT_LINES:
            self._wrapped = {}
        key = (line, self.columns)
        if key not in self._wrapped:
            plain = safe(line.text, colour=True)
            text = AnsiDecoder().decode_line(plain) if "\x1b" in plain else Text(plain)
            text.expand_tabs(8)
            if needle := self._needle:
                text.highlight_words([needle], "reverse bold", case_sensitive=not needle.islower())
            self._wrapped[key] = Entry(line.start, line.end, wrap(text, self.columns))
        return self._wrapped[key]

"""Widgets for lines that are made as they come into view, so that a long list costs what a short one does."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from rich.text import Text
from textual import events
from textual.strip import Strip
from textual.widget import Widget

from loopwatch.tui.scroller import Scroller, WrappedLine
from loopwatch.tui.viewport import looks, paint

_KEPT_ENTRIES = 200


class Lines(Scroller):
    _count = 0
    _make: Callable[[int], list[Text]]

    @property
    def length(self) -> int:
        return self._count

    def fill(self, count: int, make: Callable[[int], list[Text]]) -> None:
        """`make` gives the rows of one entry."""
        self._count = count
        self._make = lru_cache(_KEPT_ENTRIES)(make)
        self.redraw()

    def fill_rows(self, rows: Sequence[Text]) -> None:
        self.fill(len(rows), lambda index: [rows[index]])

    def forwards(self, start: int) -> Iterator[WrappedLine]:
        return (WrappedLine(index, index + 1, self._make(index)) for index in range(start, self._count))

    def backwards(self, end: int) -> Iterator[WrappedLine]:
        indexes = reversed(range(min(end, self._count)))
        return (WrappedLine(index, index + 1, self._make(index)) for index in indexes)

    def keep_in_view(self, index: int) -> None:
        """Scrolls to show an entry. It works only for entries of one row each."""
        first = (self.top or (0, 0))[0]
        self.top = (max(0, min(index, max(first, index - self.body_height + 1))), 0)

    def entry_at(self, event: events.Click) -> int | None:
        at = event.get_content_offset(self)
        row = at.y - len(self.head) if at and at.x < self.columns else -1
        return self.shown[row].start if 0 <= row < len(self.shown) else None


class Bar(Widget):
    """Shows a few rows that never scroll."""

    ALLOW_SELECT = False
    rows: Sequence[Text] = ()

    def show(self, rows: Sequence[Text]) -> None:
        if looks(rows) != looks(self.rows):
            self.rows = rows
            self.refresh()

    def render_line(self, y: int) -> Strip:
        row = self.rows[y] if y < len(self.rows) else Text()
        return paint(row, self.size.width, self.rich_style, self.app.console)

"""Widgets for lines that are made as they come into view, so that a long list costs what a short one does.

They scroll through wrapped entries, between a fixed head and foot, without knowing how many rows there are.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import ClassVar, NamedTuple

from rich.text import Text
from textual import events
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from loopwatch.tui.viewport import Viewport, looks, paint

ScrollPosition = tuple[int, int]  # Where an entry starts, and one of its rows.


class WrappedLine(NamedTuple):
    """Holds one line of the content, as it is wrapped."""

    start: int
    end: int
    rows: list[Text]


class Scroller(Viewport):
    """Subclasses give `length`, `forwards` and `backwards`."""

    class Moved(Message):
        """A person has scrolled."""

    FOLLOWS: ClassVar[bool] = False  # Whether being at the end means staying there as it grows.

    head: Sequence[Text] = ()
    foot: Sequence[Text] = ()
    empty_text = ""
    top: ScrollPosition | None = (0, 0)  # None: follow the end.
    shown: Sequence[WrappedLine] = ()  # The entry of each scrolling row in view.
    _extent = (0.0, 1.0)

    @property
    def length(self) -> int:
        raise NotImplementedError

    def forwards(self, start: int) -> Iterator[WrappedLine]:
        """Yields the entries from the one that holds this position to the last."""
        raise NotImplementedError

    def backwards(self, end: int) -> Iterator[WrappedLine]:
        """Yields the entries from the one that holds the position before this one to the first."""
        raise NotImplementedError

    @property
    def track(self) -> range:
        return range(len(self.head), self.inner.height - len(self.foot))

    @property
    def body_height(self) -> int:
        return len(self.track)

    def draw(self, width: int, height: int) -> list[Text]:
        room = self.body_height
        last = self._last_page()
        top = min(self.top or last, last)
        body = list(islice(self._rows_from(top), room))
        self.shown = [entry for entry, _ in body]
        self._extent = (top[0] / self.length, body[-1][0].end / self.length) if body else (0, 1)
        rows = [entry.rows[index] for entry, index in body] or [Text(self.empty_text, "dim")][:room]
        return [*self.head, *rows, *[Text()] * (room - len(rows)), *self.foot]

    def extent(self) -> tuple[float, float]:
        return self._extent

    def move(self, rows: int) -> None:
        last = self._last_page()
        top = min(self.top or last, last)
        passed = islice(self._rows_from(top), rows + 1) if rows > 0 else islice(self._rows_before(top), -rows)
        self._settle([top, *((entry.start, index) for entry, index in passed)][-1])

    def jump(self, share: float) -> None:
        entry = next(self.forwards(int(self.length * share)), None)
        self._settle((entry.start if entry else self.length, 0))

    def _settle(self, top: ScrollPosition) -> None:
        last = self._last_page()
        self.top = None if self.FOLLOWS and top >= last else min(top, last)
        self.redraw()
        self.post_message(self.Moved())

    def _last_page(self) -> ScrollPosition:
        rows = list(islice(self._rows_before((self.length, 0)), self.body_height))
        return (rows[-1][0].start, rows[-1][1]) if rows else (0, 0)

    def _rows_from(self, top: ScrollPosition) -> Iterator[tuple[WrappedLine, int]]:
        for entry in self.forwards(top[0]):
            count = len(entry.rows)
            for index in range(max(0, min(top[1], count - 1)) if entry.start == top[0] else 0, count):
                yield entry, index

    def _rows_before(self, top: ScrollPosition) -> Iterator[tuple[WrappedLine, int]]:
        # A line that is partly scrolled off has rows before the top too.
        end = top[0] + 1 if top[1] else top[0]
        for entry in self.backwards(end):
            count = len(entry.rows)
            for index in reversed(range(min(top[1], count) if entry.start == top[0] else count)):
                yield entry, index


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

"""The base of every widget here: it draws the rows in view, and nothing else."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import ClassVar

from rich.console import Console
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from loopwatch.tui.keys import ACTIONS

_MOVE_HELP = {
    **dict.fromkeys(("down", "up"), "Down or up a line"),
    **dict.fromkeys(("page_down", "page_up"), "Down or up a page"),
    **dict.fromkeys(("top", "bottom"), "To the start or the end"),
}
MOVES = tuple(_MOVE_HELP)
_WHEEL_ROWS = 3


class Viewport(Widget, can_focus=True):
    """Subclasses give `draw` and `move`. The last column is kept for the scroll mark."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Viewport { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(ACTIONS[name].keys, f"go('{name}')", show=False, id=name, tooltip=_MOVE_HELP[name])
        for name in MOVES
    ]

    _drawn: list[Text] | None = None
    _drawn_for = Size(0, 0)
    _mark: range = range(0)
    _base: Style | None = None

    def draw(self, width: int, height: int) -> list[Text]:
        raise NotImplementedError

    def move(self, rows: int) -> None:
        raise NotImplementedError

    def jump(self, share: float) -> None:
        """0 is the start, and 1 the end."""
        raise NotImplementedError

    def extent(self) -> tuple[float, float]:
        """Returns the shares of the whole at which the last drawing starts and ends."""
        raise NotImplementedError

    @property
    def inner(self) -> Size:
        return self.size

    @property
    def columns(self) -> int:
        return max(1, self.inner.width - 1)

    @property
    def track(self) -> range:
        """Returns the rows that scroll."""
        return range(self.inner.height)

    @property
    def rows(self) -> list[Text]:
        if self._drawn is None or self._drawn_for != self.inner:
            self._drawn_for, height = self.inner, self.inner.height
            self._drawn = self.draw(self.columns, height) if height else []
            self._mark = _marked(self.track, *self.extent()) if height else range(0)
        return self._drawn

    @property
    def text(self) -> str:
        """Returns what is in view."""
        return "\n".join(row.plain.rstrip() for row in self.rows).rstrip()

    def redraw(self) -> None:
        """Paints again just the rows that have changed."""
        before = self._drawn
        mark = self._mark
        self._drawn = None
        if before is None:
            self.refresh()
            return
        pairs = zip_longest(looks(before), looks(self.rows))
        changed = {y for y, (old, new) in enumerate(pairs) if old != new} | set(mark) ^ set(self._mark)
        if changed:
            self.refresh(Region(0, min(changed), self.inner.width, max(changed) - min(changed) + 1))

    def render_lines(self, crop: Region) -> list[Strip]:
        self._base = None
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        base = self._base = self._base or self.rich_style  # Slow to work out, so it is kept for one painting.
        strip = paint(self.rows[y] if y < len(self.rows) else Text(), self.columns, base, self.app.console)
        mark = Segment("▐", base + Style(dim=True)) if y in self._mark else Segment(" ", base)
        return Strip([*strip, mark], self.columns + 1)

    def action_go(self, where: str) -> None:
        page = max(1, len(self.track) - 1)
        if where in ("top", "bottom"):
            self.jump(where == "bottom")
        else:
            self.move({"down": 1, "up": -1, "page_down": page, "page_up": -page}[where])

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.move(_WHEEL_ROWS)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.move(-_WHEEL_ROWS)

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at and at.x >= self.columns and self._mark:
            self.jump(min(1, max(0, at.y - self.track.start) / max(1, len(self.track) - 1)))


def _marked(track: range, start: float, end: float) -> range:
    if (start, end) == (0, 1):
        return range(0)
    length = max(1, min(len(track) - 1, round((end - start) * len(track))))
    first = round(start / (1 - end + start) * (len(track) - length))
    return track[first : first + length]


def paint(row: Text, width: int, base: Style, console: Console) -> Strip:
    style = base + console.get_style(row.style, default="none")
    if row.cell_len > width:
        row = row.copy()
        row.truncate(width, overflow="ellipsis")
    return Strip(row.render(console)).apply_style(style).adjust_cell_length(width, style)


def looks(rows: Sequence[Text]) -> list[object]:
    return [(row.plain, row.style, row.spans) for row in rows]

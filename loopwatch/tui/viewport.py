"""The base of every widget here: it draws the rows in view, and nothing else."""

from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.strip import Strip
from textual.widget import Widget

from loopwatch.tui.keys import ACTIONS

MOVES = ("down", "up", "page_down", "page_up", "top", "bottom")
_WHEEL_ROWS = 3


class Viewport(Widget, can_focus=True):
    """Subclasses give `draw` and `move`. The last column is kept for the scroll mark."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Viewport { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(ACTIONS[name].keys, f"go('{name}')", ACTIONS[name].label, show=False, id=name)
        for name in MOVES
    ]

    _drawn: list[Text] | None = None
    _mark: range = range(0)

    def draw(self, width: int, height: int) -> list[Text]:
        raise NotImplementedError

    def move(self, rows: int) -> None:
        raise NotImplementedError

    def jump(self, share: float) -> None:
        """0 is the start, and 1 the end."""
        raise NotImplementedError

    def extent(self) -> tuple[float, float]:
        """The shares of the whole at which the last drawing starts and ends."""
        raise NotImplementedError

    @property
    def columns(self) -> int:
        return max(1, self.size.width - 1)

    @property
    def rows(self) -> list[Text]:
        if self._drawn is None:
            height = self.size.height
            self._drawn = self.draw(self.columns, height) if height else []
            start, end = self.extent() if height else (0, 1)
            length = max(1, round((end - start) * height))
            first = round(start / (1 - end + start) * (height - length)) if (start, end) != (0, 1) else None
            self._mark = range(0) if first is None else range(first, first + length)
        return self._drawn

    @property
    def text(self) -> str:
        """What is in view."""
        return "\n".join(row.plain.rstrip() for row in self.rows)

    def redraw(self) -> None:
        """Paint again, if anything in view has changed."""
        before, self._drawn = (self._drawn, self._mark), None
        if before[0] is None or _looks(before[0]) != _looks(self.rows) or before[1] != self._mark:
            self.refresh()

    def render_line(self, y: int) -> Strip:
        rows, base, console = self.rows, self.rich_style, self.app.console
        if y >= len(rows):
            strip = Strip.blank(self.columns, base)
        else:
            row = rows[y]
            style = base + console.get_style(row.style, default="")
            if row.cell_len > self.columns:
                row = row.copy()
                row.truncate(self.columns, overflow="ellipsis")
            strip = Strip(row.render(console)).apply_style(style).adjust_cell_length(self.columns, style)
        mark = Segment("▐", base + Style(dim=True)) if y in self._mark else Segment(" ", base)
        return Strip([*strip, mark], self.columns + 1)

    def action_go(self, where: str) -> None:
        page = max(1, self.size.height - 1)
        if where in ("top", "bottom"):
            self.jump(where == "bottom")
        else:
            self.move({"down": 1, "up": -1, "page_down": page, "page_up": -page}[where])

    def wheel(self, rows: int) -> None:
        self.move(rows)

    def on_resize(self) -> None:
        self._drawn = None
        self.refresh()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self.wheel(_WHEEL_ROWS)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self.wheel(-_WHEEL_ROWS)

    def on_click(self, event: events.Click) -> None:
        at = event.get_content_offset(self)
        if at and at.x >= self.columns and self._mark:
            self.jump(at.y / max(1, self.size.height - 1))


def _looks(rows: list[Text]) -> list[object]:
    return [(row.plain, row.style, row.spans) for row in rows]

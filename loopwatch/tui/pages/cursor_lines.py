"""Text that fits its pane, and lists of entries of any height, with a cursor and perhaps a range."""

from collections.abc import Callable
from itertools import islice

from rich.text import Text
from textual import events
from textual.message import Message

from loopwatch.tui.line_widgets import Lines


class Prose(Lines):
    """It is laid out again when the width changes."""

    _lay_out: Callable[[int], list[Text]] | None = None

    def show(self, lay_out: Callable[[int], list[Text]]) -> None:
        self._lay_out = lay_out
        self.on_resize()

    def on_resize(self) -> None:
        if self._lay_out and self.size.width:
            self.fill_rows(self._lay_out(self.columns))


class Choices(Lines):
    class Changed(Message):
        """The cursor is on another choice."""

    class Clicked(Message):
        """The choice that had the cursor was clicked."""

    cursor = 0
    _describe: Callable[[int, int], Text]

    def show(self, total: int, describe: Callable[[int, int], Text]) -> None:
        """`describe` is given a choice's index and the width."""
        self._describe = describe
        self.cursor = max(0, min(self.cursor, total - 1))
        if self.body_height > 0:
            self.keep_in_view(self.cursor)
        self.fill(total, self._row)

    def _row(self, index: int) -> list[Text]:
        text = self._describe(index, self.columns - 2)
        if index == self.cursor:
            return [Text.assemble(("▌ ", "primary"), text, style="chosen")]
        return [Text.assemble("  ", text)]

    def on_resize(self) -> None:
        self.top = (0, 0)
        self.keep_in_view(self.cursor)
        self.fill(self.length, self._row)

    def move(self, rows: int) -> None:
        cursor = max(0, min(self.cursor + rows, self.length - 1))
        if cursor != self.cursor:
            self.cursor = cursor
            self.keep_in_view(cursor)
            self.post_message(self.Changed())
            self.fill(self.length, self._row)  # The rows that were kept have the cursor where it was.

    def jump(self, share: float) -> None:
        self.move(round(share * self.length) - self.cursor)

    def on_click(self, event: events.Click) -> None:
        if (index := self.entry_at(event)) is not None:
            if index == self.cursor:
                self.post_message(self.Clicked())
            self.move(index - self.cursor)


_MARGIN_ENTRIES = 2


class CursorLines(Lines):
    """The first column is the cursor's, so entries are made `entry_width` wide."""

    class CursorMoved(Message):
        """The cursor is on another entry."""

    cursor = 0
    range_from: int | None = None

    @property
    def entry_width(self) -> int:
        return max(1, self.columns - 1)

    @property
    def selected(self) -> range:
        other = self.cursor if self.range_from is None else self.range_from
        return range(min(other, self.cursor), max(other, self.cursor) + 1)

    def draw(self, width: int, height: int) -> list[Text]:
        rows = super().draw(width, height)
        selected = self.selected
        colour = "primary" if self.range_from is None else "warning"
        for y, entry in enumerate(self.shown, len(self.head)):
            if entry.start in selected:
                rows[y] = Text.assemble(("▌", colour), _untinted(rows[y]), style="chosen")
            else:
                rows[y] = Text.assemble(" ", rows[y], style=rows[y].style if _is_tinted(rows[y]) else "")
        return rows

    def go_to(self, index: int, *, centred: bool = False) -> None:
        self.cursor = max(0, min(index, self.length - 1))
        self.reveal_cursor(self.body_height // 3 if centred else _MARGIN_ENTRIES)
        self.redraw()
        self.post_message(self.CursorMoved())

    def reveal_cursor(self, margin: int = _MARGIN_ENTRIES) -> None:
        top = min(self.top or (0, 0), (max(0, self.cursor - margin), 0))
        end = min(self.length, self.cursor + margin + 1)
        if rows := list(islice(self._rows_before((end, 0)), self.body_height)):
            top = max(top, min((rows[-1][0].start, rows[-1][1]), (self.cursor, 0)))
        self.top = top

    def move(self, rows: int) -> None:
        if not self.rows or not self.shown:
            return
        if abs(rows) == 1 and not self._cursor_runs_off(rows):
            self.go_to(self.cursor + rows)
            return
        first = self.shown[0].start
        before = self.top
        super().move(rows)
        if self.top == before:
            self.go_to(self.cursor + rows)
            return
        if abs(rows) > 1:
            moved = self.cursor + self.shown[0].start - first
            self.cursor = max(self.shown[0].start, min(moved, self.shown[-1].start))
            self.redraw()
            self.post_message(self.CursorMoved())

    def _cursor_runs_off(self, direction: int) -> bool:
        """An entry that is taller than the view is scrolled through, or its middle could not be read."""
        in_view = [entry for entry in self.shown if entry.start == self.cursor]
        if not in_view:
            return False
        hidden_above = self.top[1] if self.top and self.top[0] == self.cursor else 0
        if direction < 0:
            return hidden_above > 0
        return hidden_above + len(in_view) < len(in_view[0].rows)

    def jump(self, share: float) -> None:
        self.go_to(int(self.length * share))

    def on_click(self, event: events.Click) -> None:
        if (index := self.entry_at(event)) is None:
            return
        if event.shift and self.range_from is None:
            self.range_from = self.cursor
        self.cursor = index
        self.redraw()
        self.post_message(self.CursorMoved())


def _is_tinted(row: Text) -> bool:
    return str(row.style).startswith("on ")


def _untinted(row: Text) -> Text:
    """Returns a row without its own background, which would cover that of the cursor."""
    return Text(row.plain, spans=list(row.spans)) if _is_tinted(row) else row


class Blocks(CursorLines):
    """Shows a few entries that are laid out whole, and again when the width changes."""

    class PastTheEnd(Message):
        """The cursor was moved on from the first or the last entry."""

        def __init__(self, step: int) -> None:
            super().__init__()
            self.step = step

    _lay_out: Callable[[int], list[list[Text]]] | None = None

    def show(self, lay_out: Callable[[int], list[list[Text]]]) -> None:
        self._lay_out = lay_out
        self.on_resize()

    def action_go(self, where: str) -> None:
        step = {"down": 1, "up": -1}.get(where, 0)
        if step and not 0 <= self.cursor + step < self.length and not self._cursor_runs_off(step):
            self.post_message(self.PastTheEnd(step))
        else:
            super().action_go(where)

    def on_resize(self) -> None:
        if self._lay_out and self.size.width:
            blocks = self._lay_out(self.entry_width)
            self.cursor = max(0, min(self.cursor, len(blocks) - 1))
            self.fill(len(blocks), blocks.__getitem__)

    def draw(self, width: int, height: int) -> list[Text]:
        rows = super().draw(width, height)
        for row in rows:
            if row.style == "chosen":
                row.style = ""  # A whole block in another colour is too much: the bar is enough.
        return rows

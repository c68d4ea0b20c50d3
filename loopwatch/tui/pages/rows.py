"""Text that fits itself to its pane, and a list with a cursor."""

from collections.abc import Callable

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

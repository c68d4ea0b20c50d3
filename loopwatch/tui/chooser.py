"""A list to narrow by typing: the command palette, and the choice of a theme."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from loopwatch.tui import words
from loopwatch.tui.dialogs import Dialog, line_box, paragraphs
from loopwatch.tui.lines import Lines
from loopwatch.tui.words import line

_MOST_ROWS = 14


@dataclass(frozen=True)
class Choice:
    name: str
    choose: Callable[[], object]
    note: str = ""
    key: str = ""
    available: bool = True
    preview: Callable[[], object] | None = None


class Chooser(Dialog):
    widest = 92
    AUTO_FOCUS = "Input"
    DEFAULT_CSS = """
    Chooser Input.-textual-compact { padding: 0 1; margin: 0 1 1 0; background: $panel; }
    Chooser Input > .input--placeholder { color: $text-muted; }
    Chooser Input:nocolor > .input--cursor { text-style: reverse; }
    """
    # With priority, because the text box would take the arrows to scroll itself.
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,ctrl+n", "step(1)", id="dialog.next", priority=True),
        Binding("up,ctrl+p", "step(-1)", id="dialog.previous", priority=True),
    ]

    def __init__(self, title: str, choices: Sequence[Choice], index: int = 0) -> None:
        super().__init__(title, paragraphs(), "choose")
        self.choices = self.matching = choices
        self.index, self._typed = index, ""
        self.box, self.list = line_box("Type to narrow the list"), Lines()
        self.list.can_focus = False
        self.list.empty_text = "Nothing matches."

    def extras(self) -> ComposeResult:
        yield self.box
        yield self.list

    def on_mount(self) -> None:
        self.set_focus(self.box)

    def on_resize(self) -> None:
        self.list.styles.height = min(len(self.choices), _MOST_ROWS, max(1, self.app.size.height - 9))
        self.call_after_refresh(self._show)

    async def press(self, key: events.Key) -> None:
        await super().press(key)
        self.on_input_changed()

    def on_input_changed(self) -> None:
        typed = self.box.value.lower().strip()
        if typed == self._typed:
            return
        self._typed = typed
        found = [
            each
            for each in self.choices
            if all(w in f"{each.name} {each.note}".lower() for w in typed.split())
        ]
        self.matching = sorted(
            found, key=lambda each: (not each.name.startswith(typed), typed not in each.name)
        )
        self.index = 0
        self.action_step(0)

    def on_click(self, event: events.Click) -> None:
        if event.widget is self.list and (index := self.list.entry_at(event)) is not None:
            self.index = index
            self.action_confirm()

    def action_step(self, rows: int) -> None:
        if self.matching:
            self.index = (self.index + rows) % len(self.matching)
            if preview := self.matching[self.index].preview:
                preview()
        self._show()

    def action_confirm(self) -> None:
        if self.matching:
            self.then = self.matching[self.index].choose
            super().action_confirm()

    def _show(self) -> None:
        matching, current = self.matching, self.index
        self.list.keep_in_view(current)
        self.list.fill(len(matching), lambda index: [self._row(matching[index], index == current)])

    def _row(self, choice: Choice, current: bool) -> Text:
        name = words.fitted(line((choice.name, "none" if choice.available else "muted")), 20)
        text = line(name, " ", (choice.note, "muted" if choice.available else "dim italic"))
        row = words.spread(text, line((choice.key, "key" if choice.available else "muted")), self.columns - 2)
        return words.chosen(row, self.columns, current)

"""A list to narrow by typing: the command palette, and the choice of a theme."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from loopwatch.tui import words
from loopwatch.tui.dialogs import Dialog, line_box, paragraphs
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


def _has_every_word(choice: Choice, typed: str) -> bool:
    text = f"{choice.name} {choice.note}".lower()
    return all(word in text for word in typed.split())


class Chooser(Dialog):
    widest = 92
    AUTO_FOCUS = "Input"
    DEFAULT_CSS = """
    Chooser Input.-textual-compact { padding: 0 1; margin: 0 1 1 0; background: $panel; }
    Chooser OptionList.-textual-compact {
        margin-bottom: 1;
        background: $surface;
        scrollbar-size-vertical: 1;
    }
    Chooser OptionList > .option-list--option-highlighted { background: $panel; color: $text; }
    Chooser OptionList:nocolor > .option-list--option-highlighted { text-style: reverse; }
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
        self.index = index
        self._typed = ""
        self.box = line_box("Type to narrow the list")
        self.list = OptionList(markup=False, compact=True)
        self.list.can_focus = False

    def extras(self) -> ComposeResult:
        yield self.box
        yield self.list

    def on_mount(self) -> None:
        self.set_focus(self.box)

    def on_resize(self) -> None:
        self.list.styles.height = min(len(self.choices), _MOST_ROWS, max(1, self.app.size.height - 9))
        self._show()

    async def press(self, key: events.Key) -> None:
        await super().press(key)
        self.on_input_changed()

    def on_input_changed(self) -> None:
        typed = self.box.value.lower().strip()
        if typed == self._typed:
            return
        self._typed = typed
        found = [choice for choice in self.choices if _has_every_word(choice, typed)]
        self.matching = sorted(
            found, key=lambda choice: (not choice.name.startswith(typed), typed not in choice.name)
        )
        self.index = 0
        self._show()
        self.action_step(0)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.index = event.option_index
        self.action_confirm()

    def action_step(self, rows: int) -> None:
        if self.matching:
            self.index = (self.index + rows) % len(self.matching)
            self.list.highlighted = self.index
            if preview := self.matching[self.index].preview:
                preview()

    def action_confirm(self) -> None:
        if self.matching:
            self.then = self.matching[self.index].choose
            super().action_confirm()

    def _show(self) -> None:
        if self.matching:
            self.list.set_options(map(self._row, self.matching))
            self.list.highlighted = self.index
        else:
            self.list.set_options([Option("Nothing matches.", disabled=True)])

    def _row(self, choice: Choice) -> Text:
        name = words.fitted(line((choice.name, "none" if choice.available else "muted")), 20)
        text = line(" ", name, " ", (choice.note, "muted" if choice.available else "dim italic"))
        return words.spread(
            text, line((choice.key, "key" if choice.available else "muted")), self.columns - 2
        )

"""Boxes that ask for text."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Input, Label

from loopwatch.base.errors import LoopwatchError
from loopwatch.tui.background import is_open
from loopwatch.tui.dialogs import Dialog, Rows, line_box
from loopwatch.tui.keys import key_name
from loopwatch.tui.line_widgets import Bar
from loopwatch.tui.text_box import TextBox
from loopwatch.tui.words import line, wrap


@dataclass(frozen=True)
class Field:
    name: str
    hint: str = ""
    value: str = ""
    prose: bool = False  # It takes several lines, and opens the editor.

    def box(self) -> Input | TextBox:
        if self.prose:
            return TextBox(self.hint, self.value)
        return line_box(self.hint, self.value)


class Form(Dialog):
    """`take` gets the values by name. If it fails, the form stays, with all that was typed.

    It may be a coroutine function, where the host has to be asked. Closing the form then cancels it.
    """

    AUTO_FOCUS = "Input, TextBox"
    DEFAULT_CSS = """
    Form Horizontal { height: auto; margin-right: 1; }
    Form Label { width: 12; color: $text-muted; }
    Form Horizontal:focus-within Label { color: $primary; text-style: bold; }
    Form Input.-textual-compact { width: 1fr; padding: 0 1; background: $background; }
    Form Input.-textual-compact:focus { background: $panel; }
    Form Input > .input--placeholder { color: $text-muted; }
    Form Input:nocolor > .input--cursor { text-style: reverse; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "app.focus_next", id="dialog.next"),
        Binding("up", "app.focus_previous", id="dialog.previous"),
    ]

    def __init__(
        self,
        title: str,
        rows: Rows,
        verb: str,
        fields: Sequence[Field],
        take: Callable[[dict[str, str]], object],
    ) -> None:
        super().__init__(title, rows, verb)
        self.take = take
        self.problem = Bar()
        self.inputs = {field.name: field.box() for field in fields}
        self.body.can_focus = False
        if any(field.prose for field in fields):
            self.widest = 80  # Its line of keys is longer.

    def extras(self) -> ComposeResult:
        for name, box in self.inputs.items():
            yield Horizontal(Label(name), box)
        yield self.problem

    def on_mount(self) -> None:
        # At once, so that the keys typed straight after the one that opened it land in it.
        self.set_focus(next(iter(self.inputs.values())))

    async def press(self, key: events.Key) -> None:
        if isinstance(self.focused, TextBox) and key.character and key.is_printable:
            self.focused.put(key.character)
        else:
            await super().press(key)

    def paste(self, text: str) -> None:
        if isinstance(self.focused, TextBox):
            self.focused.put(text)
        else:
            super().paste(text)

    def on_descendant_focus(self) -> None:
        hints: dict[str, Text] = {}
        for key, active in self.active_bindings.items():
            binding = active.binding
            if binding.id and binding.id.startswith("text."):
                hint = line("   ", (f" {key_name(key)} ", "keycap"), f" {binding.description}")
                hints.setdefault(binding.id, hint)
        self.show_keys(*hints.values())

    def action_confirm(self) -> None:
        if not self.is_active:
            return
        try:
            outcome = self.take({name: box.value.strip() for name, box in self.inputs.items()})
        except LoopwatchError as error:
            self._show_problem(error)
            return
        if isinstance(outcome, Awaitable):
            self.run_worker(self._await_taking(outcome), exclusive=True)
        else:
            self.dismiss()

    async def _await_taking(self, outcome: Awaitable[object]) -> None:
        try:
            await outcome
        except (LoopwatchError, OSError) as error:
            if is_open(self):
                self._show_problem(error)
        else:
            if self.is_active:  # After Esc, this would close the screen below.
                self.dismiss()

    def _show_problem(self, error: Exception) -> None:
        rows = [Text(), *wrap(line((f"✗ {error}", "error")), self.columns, 2), Text()]
        self.problem.styles.height = len(rows)
        self.problem.show(rows)

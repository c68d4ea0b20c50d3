"""Small boxes over the dashboard. Enter goes ahead, Esc does not, and no other key decides."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import safe
from loopwatch.tui import words
from loopwatch.tui.keys import key_name
from loopwatch.tui.lines import Bar, Lines
from loopwatch.tui.text_box import TextBox
from loopwatch.tui.words import button, line
from loopwatch.tui.wrap import wrap

Rows = Callable[[int], list[Text]]  # For a width.


def paragraphs(*texts: Text | str) -> Rows:
    return lambda width: [row for text in texts for row in wrap(line(text), width)]


def line_box(hint: str, value: str = "") -> Input:
    box = Input(value, placeholder=hint, compact=True, select_on_focus=False)
    box.cursor_blink = False
    return box


class Dialog(ModalScreen[None]):
    """Shows something to read or, with `verb`, something to confirm."""

    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 60%; }
    Dialog > Vertical {
        height: auto;
        padding: 1 1 0 2;
        background: $surface;
        border: round $primary;
        border-title-style: bold;
    }
    Dialog Lines { margin-bottom: 1; }
    Dialog Bar { height: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "confirm", id="dialog.confirm", priority=True),
        Binding("escape,q", "dismiss", id="dialog.close"),
    ]
    widest = 74

    def __init__(
        self, title: str, rows: Rows, verb: str = "", then: Callable[[], object] | None = None
    ) -> None:
        super().__init__()
        self.heading, self.rows, self.verb, self.then = title, rows, verb, then
        self.body, self.keys = Lines(), Bar()

    def compose(self) -> ComposeResult:
        with Vertical() as box:
            box.border_title = Content(words.clean(self.heading))
            yield self.body
            yield from self.extras()
            yield self.keys

    def extras(self) -> ComposeResult:
        return ()

    @property
    def columns(self) -> int:
        return max(10, min(self.widest, self.app.size.width - 2) - 6)

    def on_mount(self) -> None:
        self.show_keys()
        self.on_resize()

    def show_keys(self, *more: Text) -> None:
        confirm = button("dialog.confirm", (" enter ", "keycap"), f" {self.verb}   ") if self.verb else ""
        close = button("dialog.close", (" esc ", "keycap"), " cancel" if self.verb else " close")
        self.keys.show([line(confirm, close, *more)])

    def on_resize(self) -> None:
        rows = self.rows(self.columns)
        self.query_one(Vertical).styles.width = self.columns + 6
        self.body.styles.height = min(len(rows), max(1, self.app.size.height - 7))
        self.body.display = bool(rows)
        self.body.fill_rows(rows)

    async def press(self, key: events.Key) -> None:
        """Handles a key at once.

        Left to Textual, a Tab or a Backspace in a burst of keys is overtaken by letters.
        """
        box = self.focused
        if isinstance(box, Input) and key.character and key.is_printable:
            box.replace(key.character, *box.selection)
        elif isinstance(box, TextBox) and key.character and key.is_printable:
            box.put(key.character)
        elif active := self.active_bindings.get(key.key):
            await self.app.run_action(active.binding.action, active.node)

    def paste(self, text: str) -> None:
        """Inserts pasted text at once, like a key, or an Enter that follows it would send the form without
        it.
        """
        box = self.focused
        if isinstance(box, TextBox):
            box.put(text)
        elif isinstance(box, Input):
            box.replace(" ".join(safe(text.replace("\r", "\n")).strip().splitlines()), *box.selection)

    def on_click(self, event: events.Click) -> None:
        event.stop()
        if (pressed := event.style.meta.get("do")) == "dialog.confirm":
            self.action_confirm()
        elif pressed == "dialog.close":
            self.dismiss()

    def action_confirm(self) -> None:
        if self.is_active:  # A second Enter may already be on its way.
            self.dismiss()
            if self.then:
                self.then()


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
        self.take, self.problem = take, Bar()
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
            self._show_problem(error)
        else:
            self.dismiss()

    def _show_problem(self, error: Exception) -> None:
        rows = [Text(), *wrap(line((f"✗ {error}", "error")), self.columns, 2), Text()]
        self.problem.styles.height = len(rows)
        self.problem.show(rows)

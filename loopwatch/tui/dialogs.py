"""Small boxes over the dashboard. Enter goes ahead, Esc does not, and no other key decides."""

from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input

from loopwatch.base.text import safe
from loopwatch.tui import words
from loopwatch.tui.line_widgets import Bar, Lines
from loopwatch.tui.words import button, line, wrap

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
        self.heading = title
        self.rows = rows
        self.verb = verb
        self.then = then
        self.body = Lines()
        self.keys = Bar()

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
        elif active := self.active_bindings.get(key.key):
            await self.app.run_action(active.binding.action, active.node)

    def paste(self, text: str) -> None:
        """Inserts pasted text at once, like a key, or an Enter that follows it would send the form without
        it.
        """
        box = self.focused
        if isinstance(box, Input):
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

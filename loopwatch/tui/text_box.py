"""The screen's one box for prose: messages, answers, comments and goals.

Enter is left to the form around it, which sends. A new line is Ctrl+J, Shift+Enter or Alt+Enter, whichever
the terminal can tell from Enter. A paste keeps its lines, and Ctrl+G hands the text to the person's editor.
"""

from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.widgets import TextArea

from loopwatch.base.errors import BadInput
from loopwatch.base.text import safe
from loopwatch.tui import terminal


class TextBox(TextArea):
    """It is one row high, and grows with its text."""

    DEFAULT_CSS = """
    TextBox.-textual-compact {
        width: 1fr;
        height: auto;
        max-height: 8;
        padding: 0 1;
        background: $background;
        scrollbar-size-vertical: 1;
    }
    TextBox.-textual-compact:focus { background: $panel; }
    TextBox .text-area--placeholder { color: $text-muted; }
    TextBox:nocolor .text-area--cursor { text-style: reverse; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+j,shift+enter,alt+enter", "new_line", "new line", id="text.new_line"),
        Binding("ctrl+g", "open_editor", "editor", id="text.editor"),
    ]

    def __init__(self, hint: str = "", value: str = "", *, id: str | None = None) -> None:
        super().__init__(_as_plain_lines(value), placeholder=hint, compact=True, id=id)
        self.highlight_cursor_line = False
        self.cursor_blink = False
        self.move_cursor(self.document.end)

    @property
    def value(self) -> str:
        """Returns the text, under the name that a box of one line gives it."""
        return self.text

    def put(self, text: str) -> None:
        """Types the text at the cursor, in place of what is selected."""
        edit = self.replace(_as_plain_lines(text), *self.selection, maintain_selection_offset=False)
        self.move_cursor(edit.end_location)

    async def _on_paste(self, event: events.Paste) -> None:
        event.prevent_default()
        event.stop()
        self.put(event.text)

    def action_new_line(self) -> None:
        self.put("\n")

    def action_open_editor(self) -> None:
        try:
            edited = terminal.edit_text(self.app, self.text)
        except (BadInput, OSError) as error:
            self.notify(str(error), severity="error", timeout=10)
            return
        # As an edit and not a new document, so that Ctrl+Z brings the old text back.
        self.select_all()
        self.put(edited.rstrip("\n"))

    def action_cursor_up(self, select: bool = False) -> None:
        if not select and self.navigator.is_first_wrapped_line(self.cursor_location):
            self.screen.focus_previous()
        else:
            super().action_cursor_up(select)

    def action_cursor_down(self, select: bool = False) -> None:
        if not select and self.navigator.is_last_wrapped_line(self.cursor_location):
            self.screen.focus_next()
        else:
            super().action_cursor_down(select)


def _as_plain_lines(text: str) -> str:
    """Terminals paste a line end as a carriage return, and pasted output may hold colour codes."""
    return safe(text.replace("\r\n", "\n").replace("\r", "\n"))

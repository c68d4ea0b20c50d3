"""What every page has: a title, a line of keys, a way back, and the theme's colours."""

import sys
from functools import partial
from typing import ClassVar, TypeVar, cast

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widget import Widget

from loopwatch.base.text import one_line
from loopwatch.tui.help import Help, page_keys
from loopwatch.tui.keys import key_name
from loopwatch.tui.line_widgets import Bar
from loopwatch.tui.screen_app import ScreenApp

Result = TypeVar("Result")


def app_of(widget: Widget) -> ScreenApp:
    return cast(ScreenApp, widget.app)


class Page(Screen[Result]):
    DEFAULT_CSS = """
    Page { background: $background; overflow: hidden; }
    Page > #title { dock: top; }
    Page > #keys { dock: bottom; }
    Page > #title, Page > #keys { height: 1; background: $surface; }
    Page .pane { border: round $border-blurred; border-title-color: $foreground; padding: 0 0 0 1; }
    Page .pane:focus { border: round $primary; }
    Page .pane:focus:nocolor { border: heavy $primary; }
    """
    SCOPED_CSS = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "help", "keys", id="help"),
        Binding("escape,q", "close", "back", id="page.close"),
    ]

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield Bar(id="title")
        yield from self.body()
        yield Bar(id="keys")

    def on_mount(self) -> None:
        self.bindings_updated_signal.subscribe(self, lambda _: self._show_keys())

    def on_resize(self) -> None:
        self._show_keys()

    def _show_keys(self) -> None:
        """Shows the keys that would do something now, as they are bound now. Each can be clicked."""
        hints: dict[str, Text] = {}
        for key, active in sorted(self.active_bindings.items(), key=lambda pair: self._rank(pair[1].binding)):
            binding = active.binding
            if binding.show and binding.id and binding.id not in hints:
                hints[binding.id] = hint = Text.assemble(
                    (key_name(key), "key"), (f" {binding.description}", "muted")
                )
                hint.apply_meta({"press": key})
        back = Text.assemble(hints.pop("page.close", ""), " ")
        left = Text(" ")
        for hint in hints.values():
            if left.cell_len + hint.cell_len + back.cell_len + 2 <= self.size.width:
                left = Text.assemble(left, hint, "  ")
        left.pad_right(max(0, self.size.width - left.cell_len - back.cell_len))
        for bar in self.query("#keys").results(Bar):
            bar.show([Text.assemble(left, back)])

    def _rank(self, binding: Binding) -> int:
        """The page's own come first, in the order in which it declares them, and each by its first key."""
        for place, declared in enumerate(Binding.make_bindings(self.BINDINGS + Page.BINDINGS)):
            if (declared.id, declared.key) == (binding.id, binding.key):
                return place
        return sys.maxsize

    def on_click(self, event: events.Click) -> None:
        if key := event.style.meta.get("press"):
            self.app.simulate_key(key)

    def entitle(self, page: str, *details: str | Text) -> None:
        parts = [
            Text(one_line(detail)) if isinstance(detail, str) else detail for detail in details if detail
        ]
        self.query_one("#title", Bar).show([Text("  ").join([Text.assemble((f" {page} ", "brand")), *parts])])

    async def action_help(self) -> None:
        await self.app.push_screen(Help(partial(page_keys, self)))

    def action_close(self) -> None:
        self.dismiss(None)

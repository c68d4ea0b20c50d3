"""What every page has: a title, a line of keys, a way back, and the theme's colours."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Protocol, TypeVar, cast

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Footer

from loopwatch.client.handle import Handle
from loopwatch.core.commands import Command
from loopwatch.core.errors import LoopwatchError
from loopwatch.core.text import one_line
from loopwatch.tui.lines import Bar

T = TypeVar("T")
Result = TypeVar("Result")


class Host(Protocol):
    """What a page asks of the app."""

    read_only: bool

    def send(self, handle: Handle, command: Command) -> None: ...
    def copy(self, text: str) -> None: ...
    def edit(self, path: Path) -> None: ...


def host(widget: Widget) -> Host:
    return cast(Host, widget.app)


def in_background(
    widget: Widget, work: Callable[[], T], then: Callable[[T], None], failed: Callable[[str], None]
) -> None:
    """Only the latest work of a widget is heard from."""

    async def errand() -> None:
        try:
            result = await asyncio.to_thread(work)
        except LoopwatchError as error:
            failed(one_line(str(error), 1000))
        else:
            then(result)

    widget.run_worker(errand, exclusive=True)  # type: ignore[arg-type]


class Page(Screen[Result]):
    DEFAULT_CSS = """
    Page { background: $background; }
    Page > #title { height: 1; background: $surface; }
    Page .pane { border: round $border-blurred; border-title-color: $foreground; padding: 0 0 0 1; }
    Page .pane:focus { border: round $primary; }
    Page Footer { padding-left: 1; }
    Page FooterKey { margin-right: 1; }
    """
    SCOPED_CSS = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,q", "close", "back", id="page.close")]

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield Bar(id="title")
        yield from self.body()
        yield Footer(show_command_palette=False, compact=True)

    def entitle(self, page: str, *details: str | Text) -> None:
        parts = [Text(one_line(each)) if isinstance(each, str) else each for each in details if each]
        self.query_one("#title", Bar).show([Text("  ").join([Text.assemble((f" {page} ", "brand")), *parts])])

    def action_close(self) -> None:
        self.dismiss(None)

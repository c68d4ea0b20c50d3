"""A diff, file by file."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widget import Widget

from loopwatch.client.local import diffs
from loopwatch.client.local.diffs import Span
from loopwatch.client.local.handle import Handle
from loopwatch.core import explain
from loopwatch.core.model.commands import MarkRead
from loopwatch.core.model.measurement import Change
from loopwatch.core.state.run import Lap
from loopwatch.tui.pages.page import Page, host, in_background
from loopwatch.tui.pages.patch_view import PatchView
from loopwatch.tui.pages.rows import Choices
from loopwatch.tui.patch_rows import language_of
from loopwatch.views.patch import PatchLine, file_name, read_patch, size_of

_SIDE_BY_SIDE_COLUMNS = 100
_LETTERS = {"added": ("A", "success"), "modified": ("M", "warning"), "deleted": ("D", "error")}


class DiffView(Widget):
    """The files that changed, and the chosen one's diff."""

    class Loaded(Message):
        """The span and its files are known."""

    DEFAULT_CSS = """
    DiffView { layout: horizontal; height: 1fr; }
    DiffView > Choices.pane { width: 30%; max-width: 56; padding: 0; }
    DiffView > PatchView { width: 1fr; }
    DiffView.narrow { layout: vertical; }
    DiffView.narrow > Choices.pane { width: 1fr; max-width: 100%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n,J", "file(1)", "next file", id="diff.next_file"),
        Binding("N,K", "file(-1)", "previous", id="diff.previous_file"),
        Binding("e", "edit", "edit", id="edit"),
        Binding("y", "copy", "copy", id="copy"),
    ]

    def __init__(self, handle: Handle, find_span: Callable[[], Span], id: str | None = None) -> None:
        super().__init__(id=id)
        self._handle, self._find_span = handle, find_span
        self.span: Span | None = None
        self.changes: list[Change] = []
        self.files, self.patch = Choices(classes="pane"), PatchView()
        self.files.can_focus = False
        self._text = ""

    def compose(self) -> ComposeResult:
        yield self.files
        yield self.patch

    def on_mount(self) -> None:
        def load() -> tuple[Span, list[Change]]:
            span = self._find_span()
            return span, diffs.changes(self._handle, span)

        self.files.display = False
        self._say("Reading the diff…")
        in_background(self, load, self._list, self._say)

    def on_resize(self, event: events.Resize) -> None:
        self._fit()

    def _fit(self) -> None:
        narrow = self.app.size.width < _SIDE_BY_SIDE_COLUMNS
        self.set_class(narrow, "narrow")
        self.files.styles.height = min(len(self.changes), 4) + 2 if narrow else "1fr"

    def _say(self, message: str) -> None:
        self.patch.show([PatchLine("note", message)])

    def _list(self, loaded: tuple[Span, list[Change]]) -> None:
        self.span, self.changes = loaded
        self.files.display = bool(self.changes)
        self.files.show(len(self.changes), self._describe)
        self._fit()
        self.post_message(self.Loaded())
        self.refresh_bindings()
        if self.changes:
            self.on_choices_changed()
        else:
            self._say("No file changed. The state file and the plan do not count.")

    def _describe(self, index: int, width: int) -> Text:
        change = self.changes[index]
        letter, name = _LETTERS[change.kind]
        counts = Text.assemble(
            (f" +{change.added}" if change.added else "", "success"),
            (f" -{change.removed}" if change.removed else "", "error"),
        )
        path, room = file_name(change), max(4, width - 2 - counts.cell_len)
        while cell_len(path) > room:
            path = "…" + path[max(2, len(path) - room + 1) :]
        folder, slash, file = path.rpartition("/")
        gap = " " * (room - cell_len(path))
        return Text.assemble((letter, name), " ", (folder + slash, "muted"), file, gap, counts)

    def on_choices_changed(self) -> None:
        span, change = self.span, self.changes[self.files.cursor]
        assert span

        def load() -> tuple[str, list[PatchLine], str]:
            text = diffs.patch(self._handle, span, change.path)
            return (
                text,
                list(read_patch(text.split("\n")[:-1]))[1:] or [PatchLine("note", "An empty file.")],
                language_of(change.path),
            )

        def show(loaded: tuple[str, list[PatchLine], str]) -> None:
            self._text = loaded[0]
            self.patch.border_title = Text(file_name(change))
            self.patch.show(*loaded[1:])

        self.files.border_title = f"File {self.files.cursor + 1} of {len(self.changes)}"
        in_background(self, load, show, self._say)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "file":
            return len(self.changes) > 1
        return bool(self.changes) and not (action == "edit" and host(self).read_only)

    def action_file(self, step: int) -> None:
        self.files.move(step)

    def action_copy(self) -> None:
        host(self).copy(self._text)

    def action_edit(self) -> None:
        path = Path(self._handle.run.tree, self.changes[self.files.cursor].path)
        if path.is_file():
            host(self).edit(path)
        else:
            self.notify("That file is not in the work tree now.", severity="warning")


class DiffPage(Page[None]):
    AUTO_FOCUS = "PatchView"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "mark_read", "mark as read", id="diff.mark_read"),
        Binding("tab,right,l", "file(1)", show=False, id="diff.forward"),
        Binding("shift+tab,left,h", "file(-1)", show=False, id="diff.backward"),
    ]

    def __init__(
        self,
        handle: Handle,
        lap: Lap | None = None,
        *,
        unread: bool = False,
        between: tuple[str, str] | None = None,
    ) -> None:
        super().__init__()

        def find_span() -> Span:
            if between:
                return diffs.of_snapshots(handle.run, *between)
            return diffs.of_lap(handle, lap) if lap else (diffs.of_unread if unread else diffs.of_run)(handle)

        self._handle = handle
        self.view = DiffView(handle, find_span)

    def body(self) -> ComposeResult:
        yield self.view

    def on_mount(self) -> None:
        self.entitle("Diff", self._handle.run.name)

    def on_diff_view_loaded(self) -> None:
        assert self.view.span
        size = Text(explain.diff_size(size_of(self.view.changes)), "muted")
        self.entitle("Diff", self._handle.run.name, self.view.span.title, size)
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        span = self.view.span
        if action == "mark_read":
            unread = (
                span is not None and span.covers_unread and span.new != self._handle.run.review.read_snapshot
            )
            return unread and not host(self).read_only
        return True

    def action_file(self, step: int) -> None:
        self.view.action_file(step)

    def action_mark_read(self) -> None:
        assert self.view.span
        host(self).send(self._handle, MarkRead(self.view.span.new))
        self.dismiss(None)

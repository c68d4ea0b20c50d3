"""A diff, file by file."""

from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widget import Widget

from loopwatch.client.calls.diffs import Diff, ReadDiff, ReadPatch, ReadPatchPage, Span
from loopwatch.client.run_client import RunClient
from loopwatch.core import explain
from loopwatch.core.model.commands import MarkRead
from loopwatch.core.model.measurement import Change
from loopwatch.core.state.run import Lap
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.pages.page import Page, app_of
from loopwatch.tui.pages.patch_view import PatchView
from loopwatch.tui.pages.rows import Choices
from loopwatch.views.patch import file_name, size_of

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

    def __init__(self, client: RunClient, which: ReadDiff, id: str | None = None) -> None:
        super().__init__(id=id)
        self._client, self._which = client, which
        self.span: Span | None = None
        self.changes: list[Change] = []
        self.files, self.patch = Choices(classes="pane"), PatchView(client.host)
        self.files.can_focus = False

    def compose(self) -> ComposeResult:
        yield self.files
        yield self.patch

    def on_mount(self) -> None:
        self.files.display = False
        self.patch.say("Reading the diff…")
        ask_in_background(self, self._client.host, self._which, self._list, self.patch.say)

    def on_resize(self, event: events.Resize) -> None:
        self._fit()

    def _fit(self) -> None:
        narrow = self.app.size.width < _SIDE_BY_SIDE_COLUMNS
        self.set_class(narrow, "narrow")
        self.files.styles.height = min(len(self.changes), 4) + 2 if narrow else "1fr"

    def _list(self, diff: Diff) -> None:
        self.span, self.changes = diff.span, diff.changes
        self.files.display = bool(self.changes)
        self.files.show(len(self.changes), self._describe)
        self._fit()
        self.post_message(self.Loaded())
        self.refresh_bindings()
        if self.changes:
            self.on_choices_changed()
        else:
            self.patch.say("No file changed. The state file and the plan do not count.")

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
        self.files.border_title = f"File {self.files.cursor + 1} of {len(self.changes)}"
        self.patch.show(ReadPatchPage(self._client.id, span, change.path), file_name(change))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "file":
            return len(self.changes) > 1
        return bool(self.changes) and not (action == "edit" and app_of(self).read_only)

    def action_file(self, step: int) -> None:
        self.files.move(step)

    def action_copy(self) -> None:
        assert self.span
        call = ReadPatch(self._client.id, self.span, self.changes[self.files.cursor].path)
        ask_in_background(self, self._client.host, call, app_of(self).copy)

    def action_edit(self) -> None:
        app_of(self).edit(self._client, self.changes[self.files.cursor].path, must_exist=True)


class DiffPage(Page[None]):
    AUTO_FOCUS = "PatchView"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "mark_read", "mark as read", id="diff.mark_read"),
        Binding("tab,right,l", "file(1)", show=False, id="diff.forward"),
        Binding("shift+tab,left,h", "file(-1)", show=False, id="diff.backward"),
    ]

    def __init__(
        self,
        client: RunClient,
        lap: Lap | None = None,
        *,
        unread: bool = False,
        item: str | None = None,
    ) -> None:
        super().__init__()
        self._client = client
        self.view = DiffView(
            client, ReadDiff(client.id, attempt=lap.attempt if lap else None, item=item, unread=unread)
        )

    def body(self) -> ComposeResult:
        yield self.view

    def on_mount(self) -> None:
        self.entitle("Diff", self._client.run.name)

    def on_diff_view_loaded(self) -> None:
        assert self.view.span
        size = Text(explain.diff_size(size_of(self.view.changes)), "muted")
        self.entitle("Diff", self._client.run.name, self.view.span.title, size)
        self.refresh_bindings()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        span = self.view.span
        if action == "mark_read":
            unread = (
                span is not None and span.covers_unread and span.new != self._client.run.review.read_snapshot
            )
            return unread and not app_of(self).read_only
        return True

    def action_file(self, step: int) -> None:
        self.view.action_file(step)

    def action_mark_read(self) -> None:
        assert self.view.span
        app_of(self).send(self._client, MarkRead(self.view.span.new))
        self.dismiss(None)

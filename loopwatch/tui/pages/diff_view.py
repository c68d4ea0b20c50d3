"""A list of the files that changed, beside the chosen one's diff. A review puts rows of its own first."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from rich.cells import cell_len
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.message import Message
from textual.widget import Widget

from loopwatch.client.run_client import RunClient
from loopwatch.core.model.measurement import Change
from loopwatch.host.values import Diff, DiffChoice, DiffPlace, Span
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.dialogs import paragraphs
from loopwatch.tui.forms import Field, Form
from loopwatch.tui.pages.cursor_lines import Blocks, Choices
from loopwatch.tui.pages.page import app_of
from loopwatch.tui.pages.patch_view import FileInDiff, PatchView
from loopwatch.views.patch import file_name

_SIDE_BY_SIDE_COLUMNS = 100
_ROWS_ABOVE = 3
_LETTERS = {"added": ("A", "success"), "modified": ("M", "warning"), "deleted": ("D", "error")}


@dataclass(frozen=True)
class ListSection:
    """Describes a row of the list that is no file, and what it shows in place of a diff."""

    id: str
    row: Text
    title: str
    lay_out: Callable[[int], list[list[Text]]]


class DiffView(Widget):
    class Loaded(Message):
        """The span and its files are known."""

    class Moved(Message):
        """Another file or section may be in view."""

    DEFAULT_CSS = """
    DiffView { layout: horizontal; height: 1fr; }
    DiffView > Choices.pane { width: 28%; max-width: 52; padding: 0; border-subtitle-color: $text-muted; }
    DiffView > CursorLines.pane { width: 1fr; padding: 0; border-subtitle-color: $warning; }
    DiffView.narrow { layout: vertical; }
    DiffView.narrow > Choices.pane { width: 1fr; max-width: 100%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("n", "match(False)", "next match", id="next_match", tooltip="Next or previous match"),
        Binding("N", "match(True)", show=False, id="previous_match", tooltip="Next or previous match"),
        Binding("n,J", "file(1)", "next file", id="diff.next_file", tooltip="Next or previous file"),
        Binding("N,K", "file(-1)", show=False, id="diff.previous_file", tooltip="Next or previous file"),
        Binding("slash", "search", "search", id="search", tooltip="Search every file of this diff"),
        Binding("e", "edit", "edit", id="edit", tooltip="Open the file in $EDITOR"),
        Binding("y", "copy", "copy", id="copy", tooltip="Copy the file's diff"),
        Binding("z", "zoom", show=False, id="zoom", tooltip="Hide or show the list"),
    ]

    def __init__(self, client: RunClient, which: DiffChoice) -> None:
        super().__init__()
        self._client = client
        self.which = which
        self.span: Span | None = None
        self.changes: list[Change] = []
        self.listed = asyncio.Event()  # The files of the diff that was last asked for are in, or have failed.
        self.sections: Sequence[ListSection] = ()
        self.viewed: set[str] | None = None  # None where there are no marks.
        self.comment_counts: dict[str, int] = {}
        self.files = Choices(classes="pane")
        self.patch = PatchView(client.host)
        self.blocks = Blocks(classes="pane")
        self.files.can_focus = self.files.display = self.blocks.display = False
        self._zoomed = False
        self._shown_section = self._notice = ""

    def compose(self) -> ComposeResult:
        yield from (self.files, self.patch, self.blocks)

    def on_mount(self) -> None:
        self.patch.say("Reading the diff…")
        self.load(self.which)

    def on_resize(self) -> None:
        self._show_list()

    @property
    def section(self) -> ListSection | None:
        cursor = self.files.cursor
        return self.sections[cursor] if cursor < len(self.sections) else None

    @property
    def change(self) -> Change | None:
        index = self.files.cursor - len(self.sections)
        return self.changes[index] if 0 <= index < len(self.changes) else None

    def load(self, which: DiffChoice) -> None:
        self.which = which
        self.listed.clear()
        self.patch.arrived.clear()
        ask_in_background(
            self, partial(self._client.host.read_diff, self._client.id, which), self._take, self._failed
        )

    def _take(self, diff: Diff) -> None:
        """The file in view stays in view, if the new diff has it."""
        path = self.change.path if self.change else None
        self.span = diff.span
        self.changes = diff.changes
        self.listed.set()
        if self.section is None:
            self.files.cursor = self._row_of(path) or len(self.sections)
        self.show_chosen()
        self.post_message(self.Loaded())

    def _failed(self, why: str) -> None:
        self.span = None
        self.changes = []
        self.listed.set()
        self.show_chosen()
        self.patch.say(why)

    def set_notice(self, notice: str) -> None:
        self._notice = notice
        self.patch.border_subtitle = Text(notice) if notice else ""

    def set_sections(self, sections: Sequence[ListSection]) -> None:
        """The cursor stays on its row, or goes to the row that takes its place."""
        chosen = self.section
        names = [section.id for section in sections]
        if chosen is None and self.change:
            self.files.cursor += len(sections) - len(self.sections)
        elif chosen and chosen.id in names:
            self.files.cursor = names.index(chosen.id)
        self.sections = sections
        self.show_chosen()

    def leave_sections(self) -> None:
        """Has the next diff open on its first file."""
        self.files.cursor = len(self.sections) + len(self.changes)

    def go_to(self, path: str, index: int | None = None) -> bool:
        row = self._row_of(path)
        if row is not None:
            self.files.cursor = row
            self.show_chosen(index)
        return row is not None

    def _row_of(self, path: str | None) -> int | None:
        rows = (row for row, change in enumerate(self.changes, len(self.sections)) if change.path == path)
        return next(rows, None)

    def on_choices_changed(self) -> None:
        self.show_chosen()

    def on_blocks_past_the_end(self, event: Blocks.PastTheEnd) -> None:
        self.action_file(event.step)

    def show_chosen(self, index: int | None = None) -> None:
        self._show_list()
        section = self.section
        change = self.change
        self.blocks.display = section is not None
        self.patch.display = section is None
        if section:
            if section.id != self._shown_section:
                self.blocks.cursor = 0
                self.blocks.top = (0, 0)
            self.blocks.border_title = Text(section.title)
            self.blocks.show(section.lay_out)
        elif change and self.span:
            self.patch.show(FileInDiff(self._client.id, self.span, change.path), file_name(change), index)
        elif self.span:
            self.patch.say(f"No file changed ({self.span.title}). The state file and the plan do not count.")
        self._shown_section = section.id if section else ""
        self.post_message(self.Moved())
        self.screen.set_focus(self.blocks if section else self.patch, scroll_visible=False)
        self.refresh_bindings()

    def _show_list(self) -> None:
        total = len(self.sections) + len(self.changes)
        narrow = self.app.size.width < _SIDE_BY_SIDE_COLUMNS
        self.set_class(narrow, "narrow")
        self.files.display = bool(total) and not self._zoomed
        self.files.styles.height = min(total, _ROWS_ABOVE) + 2 if narrow else "1fr"
        self.files.show(total, self._describe)
        number = self.files.cursor - len(self.sections) + 1
        self.files.border_title = f"File {number} of {len(self.changes)}" if self.change else "To read first"
        if self.viewed is not None and self.changes:
            seen = sum(change.path in self.viewed for change in self.changes)
            self.files.border_subtitle = f"{seen} of {len(self.changes)} viewed"
        else:
            self.files.border_subtitle = ""

    def _describe(self, index: int, width: int) -> Text:
        if index < len(self.sections):
            return self.sections[index].row
        change = self.changes[index - len(self.sections)]
        is_viewed = self.viewed is not None and change.path in self.viewed
        lead = Text.assemble(("✓", "success") if is_viewed else _LETTERS[change.kind], " ")
        counts = Text()
        if comments := self.comment_counts.get(change.path):
            counts.append(f" ✎{comments}", "accent")
        if change.added:
            counts.append(f" +{change.added}", "success")
        if change.removed:
            counts.append(f" -{change.removed}", "error")
        path = file_name(change)
        room = max(4, width - lead.cell_len - counts.cell_len)
        while cell_len(path) > room:
            path = "…" + path[max(2, len(path) - room + 1) :]
        folder, slash, file = path.rpartition("/")
        gap = " " * (room - cell_len(path))
        return Text.assemble(
            lead, (folder + slash, "muted"), (file, "muted" if is_viewed else ""), gap, counts
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "match":
                return bool(self.patch.needle)
            case "file":
                return self.files.length > 1
            case "search":
                return bool(self.changes)
            case "edit":
                return self.change is not None and not app_of(self).read_only
            case "copy":
                return self.change is not None
        return True

    def action_file(self, step: int) -> None:
        self.files.cursor = max(0, min(self.files.cursor + step, self.files.length - 1))
        self.show_chosen()

    def action_zoom(self) -> None:
        self._zoomed = not self._zoomed
        self._show_list()

    async def action_search(self) -> None:
        def take(typed: dict[str, str]) -> None:
            self.set_needle(typed["find"])
            if typed["find"]:
                self.action_match(backwards=False, from_cursor=True)

        field = Field("find", "no capitals: either case")
        await self.app.push_screen(Form("Search the diff", paragraphs(), "search", [field], take))

    def set_needle(self, needle: str) -> None:
        self.patch.needle = needle
        self.patch.draw_again()
        self.refresh_bindings()

    def action_match(self, backwards: bool, from_cursor: bool = False) -> None:
        if self.span is None:
            return
        index = self.patch.cursor - 1 if from_cursor else self.patch.cursor
        start = DiffPlace(self.change.path, index) if self.change else None
        span = self.span
        needle = self.patch.needle
        call = partial(self._client.host.search_diff, self._client.id, span, needle, start, backwards)

        def found(place: DiffPlace | None) -> None:
            self.set_notice(self._notice)
            if (span, needle) != (self.span, self.patch.needle):
                return
            if place:
                self.go_to(place.path, place.index)
            else:
                self.notify(f'No line of this diff has "{needle}".', severity="warning")
                self.set_needle("")

        self.patch.border_subtitle = "searching…"
        ask_in_background(self, call, found)

    def action_copy(self) -> None:
        assert self.span and self.change
        call = partial(self._client.host.read_whole_patch, self._client.id, self.span, self.change.path)
        ask_in_background(self, call, app_of(self).copy)

    def action_edit(self) -> None:
        assert self.change
        app_of(self).edit(self._client, self.change.path, must_exist=True)

"""One file's diff, with a line cursor. Only the pages near the view are held, so its size does not matter."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rich.text import Text

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import one_line
from loopwatch.client.host import Host
from loopwatch.core.model.conversation import CodeSpot
from loopwatch.host.values import PAGE_LINES, PatchPage, Span
from loopwatch.tui.background import ask_soon
from loopwatch.tui.pages.cursor_lines import CursorLines
from loopwatch.tui.patch_rows import PatchRows, load_language, loaded_language
from loopwatch.tui.words import wrap
from loopwatch.views.patch import PatchLine

_KEPT_PAGES = 6
_PATIENCE_SECONDS = 0.3

# Gives the rows to show under a line of a file, for a width. With no line, those under the file's first.
RowsUnder = Callable[[str, PatchLine | None, int], list[Text]]


class FileInDiff(NamedTuple):
    run: str
    span: Span
    path: str


class PatchView(CursorLines):
    def __init__(self, host: Host) -> None:
        super().__init__(classes="pane")
        self._host = host
        self._first: FileInDiff | None = None
        self.pages: dict[int, PatchRows] = {}
        self._asked_for: set[int] = set()
        self._heading = ""
        self._fresh = False  # A file was chosen, and the pages in hand are still those of the one before.
        self._opens_at: int | None = None
        self._range_begins_with: PatchLine | None = None  # Its page may be gone before the range ends.
        self.arrived = asyncio.Event()  # What was last asked for is in view, or has failed.
        self.needle = ""
        self.rows_under: RowsUnder = lambda path, line, width: []

    def say(self, message: str) -> None:
        self._first = None
        self.top = (0, 0)
        self.cursor = 0
        self.range_from = None
        self.pages = {}
        self.border_title = ""
        self.fill(1, lambda _: wrap(Text(message, "muted"), self.entry_width))
        self.arrived.set()

    def show(self, first: FileInDiff, title: str, index: int | None = None) -> None:
        """With no index, the cursor goes to the first changed line."""
        if first == self._first and not self._fresh:
            if index is not None:
                self.go_to(index, centred=True)
            self.arrived.set()
            return
        page = (index or 0) // PAGE_LINES
        self._first = first
        self._heading = title
        self._asked_for = {page}
        self._fresh = True
        self._opens_at = index
        self.range_from = None
        self.arrived.clear()
        self._fetch(first, page)
        self.set_timer(_PATIENCE_SECONDS, partial(self._admit_the_wait, first))

    def _admit_the_wait(self, first: FileInDiff) -> None:
        """The file before stays for a moment, which saves a flicker, but must not pass for this one."""
        if self._fresh and first is self._first:
            self.border_title = Text(self._heading)
            self.top = (0, 0)
            self.cursor = 0
            self.fill_rows([Text("Reading the diff…", "muted")])

    def draw_again(self) -> None:
        """Lays the patch out again, for when the width, the search or the comments have changed."""
        if self._first and not self._fresh:
            self.fill(self.length, self._rows)

    def on_resize(self) -> None:
        self.draw_again()
        self.reveal_cursor()

    def on_cursor_lines_cursor_moved(self) -> None:
        if self._first and self.line_at(self.cursor) is None:
            self.arrived.clear()

    def line_at(self, index: int) -> PatchLine | None:
        page = None if self._fresh else self.pages.get(index // PAGE_LINES)
        if page is None or index % PAGE_LINES >= len(page.lines):
            return None
        return page.lines[index % PAGE_LINES]

    def toggle_range(self) -> None:
        self.range_from = self.cursor if self.range_from is None else None
        self._range_begins_with = self.line_at(self.cursor)
        self.redraw()

    def _selected_lines(self) -> list[PatchLine]:
        """Returns those that are in hand, and the range's first line even if its page has been dropped."""
        in_hand = (number * PAGE_LINES + place for number in self.pages for place in range(PAGE_LINES))
        selected = self.selected
        lines = [self._numbered(index) for index in in_hand if index in selected]
        if self.range_from is not None and self.line_at(self.range_from) is None:
            lines.append(self._range_begins_with)
        return [line for line in lines if line]

    def spot(self) -> CodeSpot | None:
        """Returns the selected lines. Where they are of both sides, the new ones stand for them all."""
        if self._first is None or self.line_at(self.cursor) is None:
            return None
        path = self._first.path
        span = self._first.span
        lines = self._selected_lines()
        if path.startswith("../"):  # Beyond the run's folder, no snapshot has the lines to quote.
            return CodeSpot(path, snapshot=span.new)
        if new := [line.new for line in lines if line.new]:
            return CodeSpot(path=path, line=min(new), last_line=max(new), side="new", snapshot=span.new)
        if old := [line.old for line in lines if line.old]:
            return CodeSpot(path=path, line=min(old), last_line=max(old), side="old", snapshot=span.old)
        return CodeSpot(path, snapshot=span.new)

    def _numbered(self, index: int) -> PatchLine | None:
        """A very long line comes in pieces, and only the first has its number."""
        line = self.line_at(index)
        while line and line.kind in ("added", "removed", "context") and not (line.old or line.new):
            index -= 1
            line = self.line_at(index)
        return line

    def go_to_change(self, step: int) -> bool:
        """Goes to the start of the next or the previous run of changed lines. False if there is none."""
        index = self.cursor + step
        while 0 <= index < self.length:
            line = self.line_at(index)
            before = self.line_at(index - 1)
            if line is None or (_is_change(line) and not (before and _is_change(before))):
                self.go_to(index, centred=True)
                return True
            index += step
        return False

    def _fetch(self, first: FileInDiff, number: int) -> None:
        self.run_worker(partial(self._read, first, number))  # type: ignore[arg-type]

    async def _read(self, first: FileInDiff, number: int) -> None:
        try:
            page = await ask_soon(
                partial(self._host.read_patch_page, first.run, first.span, first.path, number)
            )
        except (LoopwatchError, OSError) as error:
            if first is self._first:
                self.say(one_line(str(error), 1000))
            return
        if first is not self._first:
            return
        language = loaded_language(first.path)
        self._take(number, page, language)
        if language is None:  # The lines are shown first, since a lexer takes longer to load than they did.
            self.call_after_refresh(self.run_worker, partial(self._colour, first))

    async def _colour(self, first: FileInDiff) -> None:
        language = await asyncio.to_thread(load_language, first.path)
        if first is self._first:
            for page in self.pages.values():
                page.language = language
            self.draw_again()

    def _take(self, number: int, page: PatchPage, language: str | None) -> None:
        opening = self._fresh
        self._fresh = False
        if not page.total_lines:
            self.say("An empty file.")
            return
        if opening:
            first_change = next((place for place, line in enumerate(page.lines) if _is_change(line)), 0)
            self.cursor = (
                first_change if self._opens_at is None else min(self._opens_at, page.total_lines - 1)
            )
            self.pages = {}
            self.top = (0, 0)
            self.range_from = None
            self.border_title = Text(self._heading)
        self.pages[number] = PatchRows(self.app, page.lines, language, page.last_number)
        # The last page is needed for every drawing, to know how far the view can scroll.
        here = self.cursor // PAGE_LINES
        last = (page.total_lines - 1) // PAGE_LINES
        by_distance = sorted(self.pages, key=lambda held: min(abs(held - here), last - held))
        for far in by_distance[_KEPT_PAGES:]:
            del self.pages[far]
            self._asked_for.discard(far)
        self.fill(page.total_lines, self._rows)
        if number == here:  # Its lines may be taller than the rows that stood in for them.
            self.go_to(self.cursor, centred=opening)
        if self.line_at(self.cursor):
            self.arrived.set()

    def _rows(self, index: int) -> list[Text]:
        number, place = divmod(index, PAGE_LINES)
        if self._first and number in self.pages:
            page = self.pages[number]
            path = self._first.path
            width = self.entry_width
            rows = page.rows(place, width, self.needle) + self.rows_under(path, page.lines[place], width)
            return rows + self.rows_under(path, None, width) if index == 0 else rows
        if self._first and not self._fresh and number not in self._asked_for:
            self._asked_for.add(number)
            self._fetch(self._first, number)
        return [Text("…", "muted")]


def _is_change(line: PatchLine) -> bool:
    return line.kind in ("added", "removed")

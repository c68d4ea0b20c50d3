"""One file's diff. Only the pages near the view are held, so its size does not matter."""

import asyncio
from functools import partial

from msgspec.structs import replace
from rich.text import Text

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import one_line
from loopwatch.client.calls.diffs import PAGE_LINES, PatchPage, ReadPatchPage
from loopwatch.client.host import Host
from loopwatch.tui.lines import Lines
from loopwatch.tui.patch_rows import PatchRows, language_of
from loopwatch.tui.wrap import wrap

_KEPT_PAGES = 6


class PatchView(Lines):
    def __init__(self, host: Host) -> None:
        super().__init__(classes="pane")
        self._host = host
        self._first: ReadPatchPage | None = None
        self.pages: dict[int, PatchRows] = {}
        self._asked_for: set[int] = set()
        self._heading = ""
        self._fresh = False  # A file was chosen, and the pages in hand are still those of the one before.

    def say(self, message: str) -> None:
        self._first, self.top = None, (0, 0)
        self.fill(1, lambda _: wrap(Text(message, "muted"), self.columns))

    def show(self, first: ReadPatchPage, title: str) -> None:
        self._first, self._heading, self._asked_for = first, title, {0}
        self._fresh = True
        self._fetch(first, 0)

    def _fetch(self, first: ReadPatchPage, number: int) -> None:
        self.run_worker(partial(self._read, first, number))  # type: ignore[arg-type]

    async def _read(self, first: ReadPatchPage, number: int) -> None:
        try:
            page = await self._host.ask_soon(replace(first, page=number))
        except (LoopwatchError, OSError) as error:
            if first is self._first:
                self.say(one_line(str(error), 1000))
            return
        language = await asyncio.to_thread(language_of, first.path)
        if first is self._first:
            self._take(number, page, language)

    def _take(self, number: int, page: PatchPage, language: str) -> None:
        if self._fresh:
            self._fresh, self.pages, self.top = False, {}, (0, 0)
            self.border_title = Text(self._heading)
        if not page.total_lines:
            self.say("An empty file.")
            return
        self.pages[number] = PatchRows(self.app, page.lines, language, page.last_number)
        # The last page is needed for every drawing, to know how far the view can scroll.
        here, last = (self.top or (0, 0))[0] // PAGE_LINES, (page.total_lines - 1) // PAGE_LINES
        by_distance = sorted(self.pages, key=lambda each: min(abs(each - here), last - each))
        for far in by_distance[_KEPT_PAGES:]:
            del self.pages[far]
            self._asked_for.discard(far)
        self.fill(page.total_lines, self._rows)

    def _rows(self, index: int) -> list[Text]:
        number, place = divmod(index, PAGE_LINES)
        if number in self.pages:
            return self.pages[number].rows(place, self.columns)
        if self._first and not self._fresh and number not in self._asked_for:
            self._asked_for.add(number)
            self._fetch(self._first, number)
        return [Text("…", "muted")]

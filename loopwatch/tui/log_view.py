"""A log of any size. It follows new output only from the bottom.

It holds only a window of lines: the last ones, and those around the place in view. Drawing never waits for
the host. A move that would leave the window is kept until the next window has come, so no key is lost.
"""

from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

from rich.ansi import AnsiDecoder
from rich.text import Text
from textual import events
from textual.message import Message
from textual.widget import Widget

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import one_line, safe
from loopwatch.client.run_client import RunClient
from loopwatch.host.values import LogLine, LogName, LogWindow
from loopwatch.tui import markdown
from loopwatch.tui.background import ask_in_background, ask_soon
from loopwatch.tui.line_widgets import Scroller, WrappedLine
from loopwatch.tui.words import wrap
from loopwatch.views.folds import Fold, FoldLine, fold_of
from loopwatch.views.patch import PatchLine

# Which folds of a log are open, and the rows of those in view.

_KEPT_FOLD_LINES = 20_000
_MOST_AT_ONCE = 4  # In a flood, folds come into view faster than a host could be asked for them.
_MARGIN = Text("    │ ", "border")


class _WantedLines(NamedTuple):
    run: str
    log: LogName
    last_lines: int
    around: int | None
    lines_around: int


_FoldPlace = tuple[str, int, Fold]  # With its run and its attempt.


class OpenFolds:
    def __init__(self, widget: Widget, arrived: Callable[[], None]) -> None:
        self._widget = widget
        self._arrived = arrived
        self.all_open = False
        self._exceptions: set[_FoldPlace] = set()  # Those that were opened or closed singly.
        self._read: dict[_FoldPlace, list[PatchLine]] = {}
        self._asked_for: set[_FoldPlace] = set()

    def is_open(self, client: RunClient, attempt: int, fold: Fold) -> bool:
        return self.all_open != ((client.id, attempt, fold) in self._exceptions)

    def toggle(self, client: RunClient, attempt: int, fold: Fold) -> None:
        self._exceptions ^= {(client.id, attempt, fold)}

    def toggle_all(self) -> None:
        self.all_open = not self.all_open
        self._exceptions = set()

    def rows(self, client: RunClient, attempt: int, fold: Fold, width: int) -> list[Text] | None:
        """Returns the rows of an open fold, or None until the host has sent it."""
        place = (client.id, attempt, fold)
        if place not in self._read:
            self._ask(client, place)
            return None
        lines = self._read[place]
        room = max(8, width - _MARGIN.cell_len)
        if fold.kind == "edit":
            from loopwatch.tui.patch_rows import PatchRows

            diff = PatchRows(self._widget.app, lines)
            rows = [row for index in range(len(lines)) for row in diff.rows(index, room)]
        else:
            rows = [row for line in lines for row in wrap(Text(line.text), room)]
        return [Text.assemble(_MARGIN, row) for row in rows]

    def _ask(self, client: RunClient, place: _FoldPlace) -> None:
        if place in self._asked_for or len(self._asked_for) >= _MOST_AT_ONCE:
            return

        def failed(why: str) -> None:
            self._take(place, [PatchLine("note", why)])

        self._asked_for.add(place)
        call = partial(client.host.read_fold, *place)
        ask_in_background(self._widget, call, partial(self._take, place), failed, latest_only=False)

    def _take(self, place: _FoldPlace, lines: list[PatchLine]) -> None:
        self._asked_for.discard(place)
        while sum(map(len, self._read.values())) > _KEPT_FOLD_LINES:
            del self._read[next(iter(self._read))]
        self._read[place] = lines
        self._arrived()


_KEPT_LINES = 400
_KEPT_ROWS = 20_000
_PAGES_AROUND = 2


class LogView(Scroller):
    class Opened(Message):
        """Another log is in view."""

    FOLLOWS = True

    empty_text = "No output yet."
    top = None
    log_name: LogName | None = None
    fold_key = "ctrl+o"
    _client: RunClient | None = None
    _lines: Sequence[LogLine] = ()  # In order, perhaps with a gap before the last ones.
    _size_bytes = 0
    _loaded = False  # The lines are those of this log, and not of the one before.
    _problem = ""
    _stale = False
    reading = False
    _goal: int | None = None  # The byte to go to, once its window has come.
    _goal_is_a_match = False
    _owed_rows = 0
    _needle = ""
    _from_events = False
    _wrapped_rows = 0
    _wrapped: dict[tuple[LogLine, int], WrappedLine] | None = None

    @cached_property
    def folds(self) -> OpenFolds:
        return OpenFolds(self, self.redraw)

    @property
    def following(self) -> bool:
        return self.top is None and self._goal is None

    @property
    def length(self) -> int:
        return self._size_bytes

    def show(self, client: RunClient, name: LogName | None, *, from_top: bool = False) -> None:
        """Opens a log at its end. Showing the same one again keeps the place."""
        if (client, name) == (self._client, self.log_name):
            return
        if client is not self._client or name is None:
            self._lines, self._size_bytes = (), 0  # Otherwise they stay for a moment, which saves a flicker.
        self._client = client
        self.log_name = name
        self._loaded = False
        self._problem = ""
        self.top = None
        self._owed_rows = 0
        self._wrapped = None
        self._go_to(0 if from_top else None)
        self.redraw()
        self.post_message(self.Opened())

    def poll(self) -> None:
        """Reads the window again. However often this is called, one reading is under way at a time."""
        self._stale = True
        if self.log_name and not self.reading:
            self.reading = True
            self.run_worker(self._read, group="log")  # type: ignore[arg-type]

    def mark(self, needle: str) -> None:
        """Highlights this text wherever it is in view."""
        if needle != self._needle:
            self._needle = needle
            self._wrapped = None
            self.redraw()

    def reveal(self, offset: int) -> None:
        """Puts this byte a few rows from the top."""
        self._go_to(offset, is_a_match=True)

    def jump(self, share: float) -> None:
        if share < 1:
            self._go_to(int(self.length * share))
        else:
            self._settle((self.length, 0))
            self._go_to(None)

    def move(self, rows: int) -> None:
        self._owed_rows += rows
        self._make_owed_moves()
        self.poll()

    def toggle_folds(self) -> None:
        self.folds.toggle_all()
        self._wrapped = None
        self.redraw()

    def on_click(self, event: events.Click) -> None:
        """Opens or closes the fold that was clicked. The lines above it stay where they are."""
        at = event.get_content_offset(self)
        row = at.y - len(self.head) if at and at.x < self.columns else -1
        if not (0 <= row < len(self.shown) and self._client and self.log_name):
            return
        line = next(self._lines_from(self.shown[row].start), None)
        if line and (folded := self._fold_in(line)):
            self.top = self.top or self._last_page()
            self.folds.toggle(self._client, self.log_name.attempt, folded.fold)
            self._wrapped = None
            self.redraw()
            self.poll()

    def on_resize(self) -> None:
        self.poll()

    def draw(self, width: int, height: int) -> list[Text]:
        rows = super().draw(width, height)
        if not self.shown and self.body_height and self.log_name and (self._problem or not self._loaded):
            rows[len(self.head)] = Text(self._problem, "error")  # It is not known to be empty.
        return rows

    def forwards(self, start: int) -> Iterator[WrappedLine]:
        return map(self._entry, self._lines_from(start))

    def backwards(self, end: int) -> Iterator[WrappedLine]:
        return map(self._entry, self._lines_before(end))

    def _go_to(self, offset: int | None, *, is_a_match: bool = False) -> None:
        self._goal = offset
        self._goal_is_a_match = is_a_match
        self._owed_rows = 0
        self.poll()

    def _wanted(self) -> _WantedLines | None:
        if self._client is None or self.log_name is None:
            return None
        page = self.app.size.height
        around = self._goal
        if around is None and self.top is not None:
            around = self.top[0]
        return _WantedLines(
            run=self._client.id,
            log=self.log_name,
            last_lines=page,
            around=around,
            lines_around=page * _PAGES_AROUND,
        )

    async def _read(self) -> None:
        try:
            while self._stale and self._client and (wanted := self._wanted()):
                self._stale = False
                try:
                    window, problem = await ask_soon(partial(self._client.host.read_log_window, *wanted)), ""
                except (LoopwatchError, OSError) as error:
                    window, problem = LogWindow(), one_line(str(error))
                if wanted == self._wanted():
                    self._take(window, problem)
                if wanted != self._wanted():  # The view has moved, before or with this window.
                    self._stale = True
        finally:
            self.reading = False

    def _take(self, window: LogWindow, problem: str) -> None:
        by_start = {line.start: line for line in (*window.near, *window.last)}
        self._lines = [by_start[start] for start in sorted(by_start)]
        self._size_bytes = window.size
        self._loaded = True
        self._problem = problem
        self._from_events = window.from_events
        if self._goal is not None:
            self._arrive_at(self._goal)
        self._make_owed_moves()
        self.redraw()

    def _arrive_at(self, offset: int) -> None:
        self._goal = None
        line = next(self._lines_from(offset), None)
        if line and self._goal_is_a_match:
            before = LogLine(line.start, line.content[: offset - line.start])
            self.top = (line.start, max(0, len(self._entry(before).rows) - 1))
            super().move(-min(3, self.body_height // 3))
        else:
            self._settle((line.start if line else self.length, 0))

    def _make_owed_moves(self) -> None:
        """Moves as far as the window allows."""
        page = max(1, self.body_height)
        while self._owed_rows and self._loaded and self._goal is None:
            step = max(-page, min(self._owed_rows, page))
            if not self._window_allows(step):
                self.top = self.top or self._last_page()  # A growing log must not run away meanwhile.
                break
            self._owed_rows -= step
            super().move(step)

    def _window_allows(self, step: int) -> bool:
        start = (self.top or self._last_page())[0]
        if step < 0:
            lines = list(islice(self._lines_before(start), -step))
            return len(lines) == -step or (lines[-1].start if lines else start) == 0
        lines = list(islice(self._lines_from(start), step + self.body_height))
        return len(lines) == step + self.body_height or (lines[-1].end if lines else start) >= self.length

    def _lines_from(self, offset: int) -> Iterator[LogLine]:
        """Goes from the line that holds this byte to the end of the window."""
        for line in self._lines[max(0, self._place_of(offset)) :]:
            if not line.start <= offset < line.end:
                return
            yield line
            offset = line.end

    def _lines_before(self, offset: int) -> Iterator[LogLine]:
        """Goes from the line that holds the byte before this one to the start of the window."""
        for line in reversed(self._lines[: self._place_of(offset - 1) + 1]):
            if not line.start < offset <= line.end:
                return
            yield line
            offset = line.start

    def _place_of(self, offset: int) -> int:
        return bisect(self._lines, offset, key=lambda line: line.start) - 1

    def _entry(self, line: LogLine) -> WrappedLine:
        if self._wrapped is None or len(self._wrapped) > _KEPT_LINES or self._wrapped_rows > _KEPT_ROWS:
            self._wrapped = {}
            self._wrapped_rows = 0
        key = (line, self.columns)
        if key not in self._wrapped:
            rows, is_final = self._rows_of(line)
            if not is_final:
                return WrappedLine(line.start, line.end, rows)
            self._wrapped[key] = WrappedLine(line.start, line.end, rows)
            self._wrapped_rows += len(rows)
        return self._wrapped[key]

    def _rows_of(self, line: LogLine) -> tuple[list[Text], bool]:
        """Returns a line's rows, and whether they are final, which they are not while an open fold is being
        read.
        """
        text, hang = self._text_of(line)
        folded = self._fold_in(line)
        if folded is None or self._client is None or self.log_name is None:
            return wrap(text, self.columns, hang), True
        place = (self._client, self.log_name.attempt, folded.fold)
        is_open = self.folds.is_open(*place)
        if folded.is_preview:
            return [] if is_open else wrap(text, self.columns), True
        if not is_open:
            return wrap(Text.assemble(text, (f"  ⊕ {self.fold_key}", "border")), self.columns), True
        inside = self.folds.rows(*place, self.columns)
        for row in inside or ():
            self._highlight(row)
        return wrap(Text.assemble(text, ("  ⊖", "muted")), self.columns) + (inside or []), inside is not None

    def _text_of(self, line: LogLine) -> tuple[Text, int | None]:
        plain = safe(line.text, colour=True)
        hang = None
        if "\x1b" in plain:
            text = AnsiDecoder().decode_line(plain)
        elif self.log_name and self.log_name.check is None and self.log_name.part == "output":
            text, hang = markdown.rendered(plain, keep_marks=not self._from_events)
        else:
            text = Text(plain)
        text.expand_tabs(8)
        self._highlight(text)
        return text, hang

    def _highlight(self, text: Text) -> None:
        if needle := self._needle:
            text.highlight_words([needle], "reverse bold", case_sensitive=not needle.islower())

    def _fold_in(self, line: LogLine) -> FoldLine | None:
        """Finds a fold, but only in a log that loopwatch wrote, or an agent could hide lines of its own
        output.
        """
        return fold_of(line.text) if self._from_events else None

"""Reads a run's logs, what their folds hold, its notes and its story."""

import contextlib
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from loopwatch.base.errors import BadInput
from loopwatch.base.text import safe
from loopwatch.core.rules.line_changes import lines_of, replacements
from loopwatch.core.state.run import ACTIVE
from loopwatch.host import log_file
from loopwatch.host.caller import Caller, Searches
from loopwatch.host.changes import current_run
from loopwatch.host.local_run import POLL_SECONDS, LocalRun, wait_for_rest
from loopwatch.host.log_file import LogFile, log_path
from loopwatch.host.states import OpenRuns, folder_of
from loopwatch.host.values import LapPart, LogName, LogWindow, Narration, Notes
from loopwatch.store.journal import JournalReader
from loopwatch.views.changed_text import marked_lines
from loopwatch.views.event_lines import Line, lines_for
from loopwatch.views.folds import FOLDS_FILE, Fold
from loopwatch.views.patch import PatchLine, PatchLineKind, in_pieces, visible

_CHUNK_BYTES = 1 << 20


def read_log_window(
    run: str, log: LogName, last_lines: int, around: int | None, lines_around: int
) -> LogWindow:
    folder = folder_of(run)
    file = LogFile(log_path(folder, log))
    from_events = file.path == folder.lap(log.attempt).readable
    last = list(islice(file.backwards(file.size), last_lines))[::-1]
    if around is None:
        return LogWindow(file.size, [], last, from_events)
    after = list(islice(file.forwards(around), lines_around))
    before = list(islice(file.backwards(after[0].start if after else file.size), lines_around))
    return LogWindow(file.size, before[::-1] + after, last, from_events)


def read_log_bytes(run: str, log: LogName, offset: int) -> bytes:
    try:
        with log_path(folder_of(run), log).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(offset if offset >= 0 else max(0, size + offset))
            chunk = file.read(_CHUNK_BYTES)
    except FileNotFoundError:
        return b""
    if offset >= 0 and len(chunk) == _CHUNK_BYTES and b"\n" in chunk:
        return chunk[: chunk.rindex(b"\n") + 1]  # A secret that was cut in two could not be masked.
    return chunk


def list_lap_parts(run: str, attempt: int) -> list[LapPart]:
    files = folder_of(run).lap(attempt)
    parts: list[LapPart] = []
    if files.stderr.exists() and files.stderr.stat().st_size:
        parts.append("errors")
    if files.state.exists():
        parts.append("state")
    return parts


class _LogSearches(Searches):
    pass


def search_logs(
    caller: Caller, run: str, logs: list[LogName], text: str, start: tuple[int, int], backwards: bool
) -> tuple[int, int] | None:
    folder = folder_of(run)
    is_called_off = caller.kept(_LogSearches).begin()
    if not logs:
        return None
    paths = [log_path(folder, name) for name in logs]
    return log_file.find(paths, text, start, backwards=backwards, cancelled=is_called_off)


def read_notes(caller: Caller, run: str, attempt: int | None) -> Notes:
    with current_run(caller, run) as local_run:
        text, before = _notes_and_earlier_notes(local_run, attempt)
    lines = marked_lines(before, text or "")
    return Notes(text, "".join(part for mark, line in lines for part in (mark, line, "\n")))


def _notes_and_earlier_notes(local_run: LocalRun, attempt: int | None) -> tuple[str | None, str | None]:
    laps = local_run.run.laps
    if not laps:
        return local_run.state_text(), None
    if attempt == 0:
        return local_run.state_before(laps[0]), None
    if attempt is not None:
        lap = laps[min(attempt, len(laps)) - 1]
        return local_run.state_text(lap), local_run.state_before(lap)
    text = local_run.state_text()
    before = local_run.state_before(laps[-1])
    if text == before and len(laps) > 1 and local_run.run.status in ACTIVE:
        before = local_run.state_before(laps[-2])  # This lap has written nothing yet.
    return text, before


def locate_file(caller: Caller, run: str, name: str, must_exist: bool) -> str:
    with current_run(caller, run) as local_run:
        path = Path(local_run.run.tree, name)
    if must_exist and not path.is_file():
        raise BadInput("That file is not in the work tree now.")
    return str(path)


class _Stories:
    """Keeps a reader for each narrated run, so that an event is told with the run as it stood then."""

    def __init__(self) -> None:
        self._readers: dict[str, JournalReader] = {}

    def reader_after(self, run_id: str, told: int) -> JournalReader:
        reader = self._readers.get(run_id)
        if reader is None or reader.events_read != told:
            reader = self._readers[run_id] = JournalReader(folder_of(run_id))
            for line in reader.new_lines()[:told]:
                reader.take(line)
        return reader


def narrate(caller: Caller, told: dict[str, int]) -> Narration:
    with contextlib.ExitStack() as borrowed:
        local_runs = [borrowed.enter_context(caller.kept(OpenRuns).borrow(run_id)) for run_id in told]
        rested = wait_for_rest(local_runs, None, POLL_SECONDS)
    lines: list[Line] = []
    told_now = {}
    for run_id, events_told in told.items():
        reader = caller.kept(_Stories).reader_after(run_id, events_told)
        for entry in reader.new_lines():
            event = reader.take(entry)
            lines += lines_for(reader.run, event, with_name=len(told) > 1)
        told_now[run_id] = reader.events_read
    return Narration(lines, told_now, rested)


# Folds. An edit's diff is worked out only when it is opened, so that a lap pays nothing for it.

_MOST_BYTES = 1 << 20
_MOST_LINES = 5000
_GONE = PatchLine("note", "This was not kept. The raw stream may have it.")


def read_fold(run: str, attempt: int, fold: Fold) -> list[PatchLine]:
    if not re.fullmatch(r"(part-\d+)?", fold.part):
        return [_GONE]
    try:
        with (folder_of(run).lap(attempt).path / fold.part / FOLDS_FILE).open("rb") as file:
            content = os.pread(file.fileno(), min(fold.length, _MOST_BYTES), fold.offset)
        lines = list(_edit(content) if fold.kind == "edit" else _text(content))
    except (OSError, OverflowError, msgspec.DecodeError):
        return [_GONE]
    if (excess := len(lines) - _MOST_LINES) > 0:
        note = PatchLine("note", f"… {excess:,} lines are left out here. The raw stream has them.")
        lines[_MOST_LINES // 2 : -_MOST_LINES // 2] = [note]
    return lines if content else [_GONE]


def _text(content: bytes) -> Iterator[PatchLine]:
    for line in safe(content.decode(errors="replace")).split("\n"):
        yield from in_pieces("context", line, None, None)


def _edit(content: bytes) -> Iterator[PatchLine]:
    for number, sides in enumerate(msgspec.msgpack.decode(content, type=list[tuple[bytes, bytes]])):
        if number:
            yield PatchLine("hunk", "⋯")
        old, new = ([line.removesuffix(b"\n") for line in lines_of(side)] for side in sides)
        position = 0
        for removed, added in replacements(old, new):
            yield from _lines("context", old[position : removed.start])
            yield from _lines("removed", old[removed.start : removed.stop])
            yield from _lines("added", new[added.start : added.stop])
            position = removed.stop
        yield from _lines("context", old[position:])


def _lines(kind: PatchLineKind, lines: list[bytes]) -> Iterator[PatchLine]:
    for line in lines:
        yield from in_pieces(kind, visible(line.decode(errors="replace")).removesuffix("\r"), None, None)

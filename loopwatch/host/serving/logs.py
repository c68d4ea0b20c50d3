"""Reads a run's logs, its notes and its story."""

import contextlib
import os
from itertools import islice
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.client.calls import logs as calls
from loopwatch.client.calls.logs import LapPart
from loopwatch.core.state.run import ACTIVE
from loopwatch.host import log_file
from loopwatch.host.changes import current_run
from loopwatch.host.local import LocalHost, serves
from loopwatch.host.local_run import POLL_SECONDS, LocalRun, wait_for_rest
from loopwatch.host.log_file import LogFile, log_path
from loopwatch.host.states import OpenRuns, folder_of
from loopwatch.store.journal import JournalReader
from loopwatch.views.changed_text import marked_lines
from loopwatch.views.narration import Line, lines_for

_CHUNK_BYTES = 1 << 20


@serves
def read_log_window(host: LocalHost, call: calls.ReadLogWindow) -> calls.LogWindow:
    folder = folder_of(call.run)
    log = LogFile(log_path(folder, call.log))
    from_events = log.path == folder.lap(call.log.attempt).readable
    last = list(islice(log.backwards(log.size), call.last_lines))[::-1]
    if call.around is None:
        return calls.LogWindow(log.size, [], last, from_events)
    after = list(islice(log.forwards(call.around), call.lines_around))
    before = list(islice(log.backwards(after[0].start if after else log.size), call.lines_around))
    return calls.LogWindow(log.size, before[::-1] + after, last, from_events)


@serves
def read_log_bytes(host: LocalHost, call: calls.ReadLogBytes) -> bytes:
    try:
        with log_path(folder_of(call.run), call.log).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            file.seek(call.offset if call.offset >= 0 else max(0, size + call.offset))
            return file.read(_CHUNK_BYTES)
    except FileNotFoundError:
        return b""


@serves
def list_lap_parts(host: LocalHost, call: calls.ListLapParts) -> list[LapPart]:
    files = folder_of(call.run).lap(call.attempt)
    parts: list[LapPart] = []
    if files.stderr.exists() and files.stderr.stat().st_size:
        parts.append("errors")
    if files.state.exists():
        parts.append("state")
    return parts


class _Searches:
    latest: calls.SearchLogs | None = None

    def close(self) -> None:
        self.latest = None


@serves
def search_logs(host: LocalHost, call: calls.SearchLogs) -> tuple[int, int] | None:
    searches, folder = host.kept(_Searches), folder_of(call.run)
    searches.latest = call
    if not call.logs:
        return None
    paths = [log_path(folder, name) for name in call.logs]
    return log_file.find(
        paths, call.text, call.start, backwards=call.backwards, cancelled=lambda: searches.latest is not call
    )


@serves
def read_notes(host: LocalHost, call: calls.ReadNotes) -> calls.Notes:
    with current_run(host, call.run) as local_run:
        text, before = _notes_and_earlier_notes(local_run, call.attempt)
    lines = marked_lines(before, text or "")
    return calls.Notes(text, "".join(part for mark, line in lines for part in (mark, line, "\n")))


def _notes_and_earlier_notes(local_run: LocalRun, attempt: int | None) -> tuple[str | None, str | None]:
    laps = local_run.run.laps
    if not laps:
        return local_run.state_text(), None
    if attempt == 0:
        return local_run.state_before(laps[0]), None
    if attempt is not None:
        lap = laps[min(attempt, len(laps)) - 1]
        return local_run.state_text(lap), local_run.state_before(lap)
    text, before = local_run.state_text(), local_run.state_before(laps[-1])
    if text == before and len(laps) > 1 and local_run.run.status in ACTIVE:
        before = local_run.state_before(laps[-2])  # This lap has written nothing yet.
    return text, before


@serves
def locate_file(host: LocalHost, call: calls.LocateFile) -> str:
    with current_run(host, call.run) as local_run:
        path = Path(local_run.run.tree, call.name)
    if call.must_exist and not path.is_file():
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


@serves
def narrate(host: LocalHost, call: calls.Narrate) -> calls.Narration:
    with contextlib.ExitStack() as borrowed:
        local_runs = [borrowed.enter_context(host.kept(OpenRuns).borrow(run_id)) for run_id in call.told]
        rested = wait_for_rest(local_runs, None, POLL_SECONDS)
    lines: list[Line] = []
    told = {}
    for run_id, events_told in call.told.items():
        reader = host.kept(_Stories).reader_after(run_id, events_told)
        for entry in reader.new_lines():
            event = reader.take(entry)
            lines += lines_for(reader.run, event, with_name=len(call.told) > 1)
        told[run_id] = reader.events_read
    return calls.Narration(lines, told, rested)

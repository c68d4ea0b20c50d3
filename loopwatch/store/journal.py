"""A run's history: append-only JSON Lines, with one writer and any number of readers."""

import contextlib
import errno
import os
import re
from typing import BinaryIO

import msgspec

from loopwatch.base.errors import LoopwatchError
from loopwatch.core.fold import fold
from loopwatch.core.model.events import FORMAT, Event, RunCreated
from loopwatch.core.state.run import Run
from loopwatch.store.folder import RunFolder, make_private, write_private

RESERVE_BYTES = 128 << 10

_decode = msgspec.json.Decoder(Event).decode
# This is how msgspec reports a well-formed line with an event, a command or a reason that it does not know.
_UNKNOWN_WORD = re.compile(r"Invalid (?:enum )?value ('\w{1,60}')")


class DamagedJournal(LoopwatchError):
    """The file is left as it is, for a person to look at."""


class NewerJournal(DamagedJournal):
    """Nothing is wrong with the file: a newer loopwatch wrote something that this one does not know."""


class FoldFailed(DamagedJournal):
    """The event is sound, and loopwatch's own code failed on it."""


class _Versioned(msgspec.Struct):
    format: int


def create(folder: RunFolder, created: RunCreated) -> None:
    make_private(folder.requests)
    write_private(folder.journal, msgspec.json.encode(created) + b"\n", sync=True)


def read_created(folder: RunFolder) -> RunCreated | None:
    """Reads only a journal's first line, which is enough to find a run.

    It returns None if that is damaged.
    """
    try:
        with folder.journal.open("rb") as file:
            event = _decode(file.readline())
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    return event if isinstance(event, RunCreated) else None


class JournalReader:
    """Folds the journal, and on each later call only what has been added."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.offset = 0  # Just past the last whole line. What follows it was cut off, or is being written.
        self.events_read = 0
        self._run: Run | None = None

    @property
    def run(self) -> Run:
        if self._run is None:
            raise self._damaged("it is empty")
        return self._run

    def read(self) -> list[Event]:
        return [self.take(line) for line in self.new_lines()]

    def new_lines(self) -> list[bytes]:
        try:
            with self.folder.journal.open("rb") as file:
                file.seek(self.offset)
                return file.read().split(b"\n")[:-1]
        except OSError as error:
            raise self._damaged(error.strerror or str(error)) from None

    def take(self, line: bytes) -> Event:
        event = self._decoded(line)
        try:
            if self._run is not None:
                fold.apply(self._run, event)
            elif isinstance(event, RunCreated):
                self._run = fold.begin(event)
        except Exception as error:
            raise FoldFailed(
                f"Run {self.folder.id} cannot be read: loopwatch failed on line {self.events_read + 1}, a "
                f"{type(event).__name__} ({error!r}). Unless the file was edited, that is a bug in "
                f"loopwatch: please report it. The run is kept in {self.folder.journal}."
            ) from error
        self.offset += len(line) + 1
        self.events_read += 1
        return event

    def _decoded(self, line: bytes) -> Event:
        place = f"line {self.events_read + 1}"
        try:
            if self._run is None and (found := msgspec.json.decode(line, type=_Versioned).format) > FORMAT:
                raise self._newer(f"it has format {found}")
            event: Event = _decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            if unknown := _UNKNOWN_WORD.match(str(error)):
                raise self._newer(f"{place} has {unknown[1]}, which this version does not know") from None
            raise self._damaged(f"{place} is damaged ({error})") from None
        return event

    def _newer(self, sign: str) -> NewerJournal:
        return NewerJournal(
            f"Run {self.folder.id} was written by a newer loopwatch: {sign}. Upgrade loopwatch to open it. "
            f"It is kept in {self.folder.journal}."
        )

    def _damaged(self, why: str) -> DamagedJournal:
        return DamagedJournal(
            f"Run {self.folder.id} cannot be read: {why}. It is kept in {self.folder.journal}."
        )


class JournalSearch:
    """Finds the events that hold a word, without folding. Each call looks only at the new lines."""

    def __init__(self, folder: RunFolder, word: str) -> None:
        self._reader = JournalReader(folder)
        self._word = word.encode()

    def new_events(self) -> list[Event]:
        lines = self._reader.new_lines()
        self._reader.offset += sum(len(line) + 1 for line in lines)
        found = []
        for line in lines:
            if self._word in line:
                with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):  # Readers report it.
                    found.append(_decode(line))
        return found


class JournalWriter:
    """Appends events to a journal. Only the holder of the run's lock makes one."""

    def __init__(self, folder: RunFolder) -> None:
        self._reader = JournalReader(folder)
        self._reader.read()
        self.run = self._reader.run
        self._descriptor = os.open(folder.journal, os.O_RDWR | os.O_APPEND)
        # A line with no end was never synced, so nothing was done on its word. Keep it aside all the same.
        if torn := os.pread(self._descriptor, 1 << 24, self._reader.offset):
            write_private(folder.path / f"journal.torn-at-{self._reader.offset}", torn)
            os.ftruncate(self._descriptor, self._reader.offset)
        self._reserve = _reserve_room(folder)

    def append(self, event: Event) -> None:
        line = _encode(event)
        try:
            self._write(line)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT) or self._reserve.closed:
                raise
            self._reserve.close()
            self._write(line)
        self._reader.take(line)  # Through the decoder, so that this state is the one that readers get.

    def close(self) -> None:
        os.close(self._descriptor)
        self._reserve.close()

    def _write(self, line: bytes) -> None:
        try:
            rest = memoryview(line + b"\n")
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
            os.fsync(self._descriptor)
        except OSError:
            os.ftruncate(self._descriptor, self._reader.offset)
            raise


def _reserve_room(folder: RunFolder) -> BinaryIO:
    """Reserves room to say, on a full disk, what the lap spent and why the run halted.

    Closing the file frees it.
    """
    import tempfile

    file = tempfile.TemporaryFile(dir=folder.path, buffering=0)  # noqa: SIM115
    with contextlib.suppress(OSError):
        file.write(os.urandom(RESERVE_BYTES))  # Zeros would take no room on a disk that compresses.
    return file


def _encode(event: Event) -> bytes:
    try:
        return msgspec.json.encode(event)
    except UnicodeEncodeError:
        import json

        # A file name that is not UTF-8 must not end a run.
        return json.dumps(msgspec.to_builtins(event), ensure_ascii=False).encode(errors="replace")

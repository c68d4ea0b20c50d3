"""A run's history: append-only JSON Lines, with one writer and any number of readers."""

import contextlib
import errno
import os
from typing import BinaryIO

import msgspec

from loopwatch.base.errors import LoopwatchError
from loopwatch.core.model.events import FORMAT, Event, RunCreated
from loopwatch.core.state import fold
from loopwatch.core.state.run import Run
from loopwatch.store.folder import RunFolder, make_private, write_private

RESERVE_BYTES = 128 << 10

_decode = msgspec.json.Decoder(Event).decode


class DamagedJournal(LoopwatchError):
    """The file is left as it is, for a person to look at."""


class _Versioned(msgspec.Struct):
    format: int


def create(folder: RunFolder, created: RunCreated) -> None:
    make_private(folder.requests)
    write_private(folder.journal, msgspec.json.encode(created) + b"\n", sync=True)


def read_created(folder: RunFolder) -> RunCreated | None:
    """Only the first line, which is enough to find a run. None if it is damaged."""
    try:
        with folder.journal.open("rb") as file:
            event = _decode(file.readline())
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    return event if isinstance(event, RunCreated) else None


class Reader:
    """Folds the journal, and on each later call only what has been added."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.offset = 0  # Just past the last whole line. What follows it was cut off, or is being written.
        self._lines = 0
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
        try:
            if self._run is None and (found := msgspec.json.decode(line, type=_Versioned).format) > FORMAT:
                raise self._damaged(f"it has format {found}, from a newer loopwatch")
            event: Event = _decode(line)
            if self._run is not None:
                fold.apply(self._run, event)
            elif isinstance(event, RunCreated):
                self._run = fold.begin(event)
        except (msgspec.DecodeError, UnicodeDecodeError, LookupError, AssertionError) as error:
            raise self._damaged(f"line {self._lines + 1} is damaged ({error})") from None
        self.offset += len(line) + 1
        self._lines += 1
        return event

    def _damaged(self, why: str) -> DamagedJournal:
        return DamagedJournal(
            f"Run {self.folder.id} cannot be read: {why}. It is kept in {self.folder.journal}."
        )


class Writer:
    """Only the holder of the run's lock makes one."""

    def __init__(self, folder: RunFolder) -> None:
        self._reader = Reader(folder)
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
    """Room to say, on a full disk, what the lap spent and why the run halted. Closing the file frees it."""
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

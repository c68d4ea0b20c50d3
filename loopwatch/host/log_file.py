"""A log read by byte offset, so that any part of it costs the same whatever its size."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.host.values import LogLine, LogName
from loopwatch.store.folder import RunFolder

# A line is also broken at each multiple of this that has no line end in the block before it.
# The breaks are then the same from either direction, and nobody has to look for the start of a 50 MB line.
BLOCK_BYTES = 2048
_LONGEST_BYTES = 2 * BLOCK_BYTES + 4


def log_path(folder: RunFolder, name: LogName) -> Path:
    """Only the laps' files can be named. The rest of a run's folder holds its settings and its oracle."""
    if name.check is not None:
        path = Path(os.path.normpath(folder.path / name.check))
        if not path.is_relative_to(folder.path / "laps"):
            raise BadInput(f"Run {folder.id} has no log {name.check}.")
        return path
    files = folder.lap(name.attempt)
    if name.part == "output":
        # The raw log is made last, so only then is it known whether there is a readable one.
        return files.output if files.raw.exists() else files.readable
    return {"raw": files.raw, "prompt": files.prompt, "errors": files.stderr, "state": files.state}[name.part]


class LogFile:
    """A file that is missing or cannot be read is an empty log: it may not have been written yet."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.size = 0
        self.poll()

    def poll(self) -> bool:
        """Takes in what has been written since the last call, and tells whether there was any."""
        before = self.size
        try:
            self.size = self.path.stat().st_size
        except OSError:
            self.size = 0
        return self.size != before

    def forwards(self, offset: int) -> Iterator[LogLine]:
        """Yields the lines from the one that holds this byte to the last."""
        while lines := [line for line in self._around(offset) if line.end > offset]:
            yield from lines
            offset = lines[-1].end

    def backwards(self, offset: int) -> Iterator[LogLine]:
        """Yields the lines from the one that holds the byte before this one to the first."""
        while lines := [line for line in self._around(offset - 1) if line.start < offset]:
            yield from reversed(lines)
            offset = lines[0].start

    def _around(self, offset: int) -> list[LogLine]:
        """Returns the whole lines near a byte, among them the one that holds it."""
        if not 0 <= offset < self.size:
            return []
        first = max(0, offset // BLOCK_BYTES - 3) * BLOCK_BYTES
        last = min(self.size, offset + _LONGEST_BYTES + 4)
        content = self._read(first, last - first)
        breaks = sorted({0, len(content), *_breaks(content)})
        lines = [LogLine(first + start, content[start:end]) for start, end in pairwise(breaks)]
        start = 1 if first > 0 else 0
        end = len(lines) - 1 if last < self.size else len(lines)
        return lines[start:end]

    def _read(self, offset: int, count: int) -> bytes:
        try:
            with self.path.open("rb", buffering=0) as file:
                return os.pread(file.fileno(), count, offset)
        except OSError:
            return b""


def _breaks(content: bytes) -> Iterator[int]:
    """Says where lines start, in content that itself starts on a block."""
    found = -1
    while (found := content.find(b"\n", found + 1)) >= 0:
        yield found + 1
    for edge in range(BLOCK_BYTES, len(content), BLOCK_BYTES):
        if content.find(b"\n", edge - BLOCK_BYTES, edge) < 0:
            # Step over the rest of a character.
            yield next((at for at in range(edge, min(edge + 4, len(content))) if content[at] >> 6 != 2), edge)


# Finds text in logs of any size, a piece at a time, so that a search can be called off.

PIECE_BYTES = 1 << 18
Spot = tuple[int, int]  # A log's place in the list, and a byte in it.


def find(
    logs: Sequence[Path], text: str, start: Spot, *, backwards: bool, cancelled: Callable[[], bool]
) -> Spot | None:
    """Returns the first match from `start` on, or the last before it. It goes round the ends, once.

    Text with no capitals matches either case.
    """
    first, offset = start
    for step in range(len(logs) + 1):
        index = (first + (-step if backwards else step)) % len(logs)
        found = _find_in(logs[index], text, offset if step == 0 else None, backwards, cancelled)
        if found is not None:
            return index, found
    return None


def _find_in(
    log: Path, text: str, offset: int | None, backwards: bool, cancelled: Callable[[], bool]
) -> int | None:
    needle = text.encode(errors="replace")
    try:
        with log.open("rb", buffering=0) as file:
            low, high = 0, os.fstat(file.fileno()).st_size
            if offset is not None:
                low, high = (low, offset) if backwards else (offset, high)
            starts = range(low, high, PIECE_BYTES)
            for at in reversed(starts) if backwards else starts:
                if cancelled():
                    break
                # A match may start in this piece and end in the next.
                piece = os.pread(file.fileno(), min(PIECE_BYTES, high - at) + len(needle) - 1, at)
                if text.islower():
                    piece = piece.lower()
                if not all(byte in piece for byte in needle):
                    continue  # Looking for one byte is many times faster than looking for several.
                found = piece.rfind(needle) if backwards else piece.find(needle)
                if found >= 0:
                    return at + found
    except OSError:
        pass  # A lap that printed nothing, or whose log was cleaned away.
    return None

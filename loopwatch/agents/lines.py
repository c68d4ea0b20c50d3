"""Reading a file that is still being written, in bounded memory."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from loopwatch.agents.lenient_json import StreamEvent, moment, parse, text
from loopwatch.base.size_limits import STREAM_LINE_BYTES

_CHUNK = 1 << 16
_KEPT_OF_A_LONG_LINE = 400


def _read(path: Path, offset: int, size: int) -> tuple[bytes, float]:
    """Bytes from an offset, which counts from the end if negative, and when the file last changed."""
    try:
        # A transcript is in the agent's reach, and a pipe put in its place must not hang us.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            start = max(0, status.st_size + offset) if offset < 0 else offset
            return os.pread(descriptor, size, start), status.st_mtime
        finally:
            os.close(descriptor)
    except OSError:
        return b"", 0.0


class LineReader:
    """Reads a file's new lines, a chunk at a time. Of a line that is too long, only the start is given."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.behind = False
        self.written_at: float | None = None
        self._offset = 0
        self._partial = b""
        self._skipping = False

    def read(self, *, last: bool = False) -> list[bytes]:
        """With `last`, nothing more will be written, so a line with no end is complete."""
        chunk, changed_at = _read(self.path, self._offset, _CHUNK)
        self._offset += len(chunk)
        self.behind = len(chunk) == _CHUNK
        if chunk:
            self.written_at = changed_at
        if self._skipping:
            _, end, chunk = chunk.partition(b"\n")
            self._skipping = not end
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = self._partial + lines[0]
            self._partial = b""
        self._partial += rest
        if len(self._partial) > STREAM_LINE_BYTES:
            lines.append(self._partial[:_KEPT_OF_A_LONG_LINE] + " … (a line of over 1 MB)".encode())
            self._partial = b""
            self._skipping = True
        elif last and not self.behind and self._partial:
            lines.append(self._partial)
            self._partial = b""
        return lines

    def skip_to_the_end(self, kept_bytes: int) -> int:
        """Goes on from the first whole line in the file's last bytes, and returns how much it passed over."""
        try:
            skipped = max(0, self.path.stat().st_size - kept_bytes - self._offset)
        except OSError:
            return 0
        if skipped:
            self._offset += skipped
            self._partial = b""
            self._skipping = True
        return skipped


def tail(path: Path, size: int = 16384) -> str:
    """Returns the whole lines at the end of a file, or a marked piece of its last line."""
    content, _ = _read(path, -size, size)
    if len(content) == size:
        _, _, rest = content.partition(b"\n")
        content = rest if rest.strip() else "…".encode() + content
    return content.decode(errors="replace")


def head(path: Path, size: int = _CHUNK) -> bytes:
    return _read(path, 0, size)[0]


def first_events(path: Path) -> list[StreamEvent]:
    """Returns the events in a file's first megabyte, up to twenty."""
    lines = _read(path, 0, STREAM_LINE_BYTES)[0].split(b"\n", 20)[:20]
    return [event for line in lines if (event := parse(line))]


def changed_at(path: Path) -> float | None:
    """Returns when a file was last written, or None if it holds nothing."""
    content, at = _read(path, 0, 1)
    return at if content else None


def sessions_begun_in(
    tree: Path, logs: Iterable[Path], since: float
) -> Iterator[tuple[Path, StreamEvent, float]]:
    """Yields each log whose first event names this tree as its `cwd`, with that event and its time."""
    for path in logs:
        if (changed_at(path) or 0) < since:
            continue
        first = next(iter(first_events(path)), {})
        started_at = moment(text(first, "timestamp"))
        if started_at and text(first, "cwd") == str(tree):
            yield path, first, started_at

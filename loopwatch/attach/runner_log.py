"""Another runner's log: following it through truncation and rotation, and finding its laps."""

import contextlib
import io
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from loopwatch.agents.foreign import guess_agent
from loopwatch.base.text import safe

# A line that is only a banner, as in "=== LOOP 3 ===" or "[12:00] Starting iteration 3 of 10 (claude)".
_WORDS = "loop|iteration|lap"
ANY_BANNER = (
    r"(?i)^(?:\[[^\]]*\] *){0,3}[\W_]*+(?:(?:starting|ralph) )*"
    rf"(?:{_WORDS})[ :#]*(\d+)"
    r"(?: ?(?:of|/) ?\d+)?(?: \(.*\)| at .*)?[\W_]*$"
)
HISTORY_BYTES = 32 << 20
HISTORY_LAPS = 500
_CHUNK = 1 << 20
_COMPARED = 256
_LONGEST_BANNER = 400


def open_regular(path: Path) -> BinaryIO | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A pipe would block.
    except OSError:
        return None
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        return open(descriptor, "rb", buffering=0)
    os.close(descriptor)
    return None


def read_end(path: Path, size: int) -> tuple[int, bytes]:
    """Returns the offset at which a file's last `size` bytes begin, and those bytes."""
    if (file := open_regular(path)) is None:
        return 0, b""
    with file:
        start = max(0, os.fstat(file.fileno()).st_size - size)
        return start, os.pread(file.fileno(), size, start)


def append(path: Path, output: bytes) -> None:
    with contextlib.suppress(OSError):  # On a full disk, a hold must still hold.
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        with open(descriptor, "wb") as file:
            file.write(output)


class Tail:
    """Reads what is added to a file by name, even if it is emptied, written over, moved away or replaced."""

    def __init__(self, path: Path, offset: int | None = None) -> None:
        """With no `offset`, reading starts at the file's present end."""
        self._path = path
        self._file = open_regular(path)
        self._offset = 0
        self._behind = b""  # What lies just before the offset. If that changes, the file was written over.
        if self._file:
            self._offset = os.fstat(self._file.fileno()).st_size if offset is None else offset
            self._behind = self._before_offset(self._file)

    def read(self) -> bytes:
        """Reads up to one chunk. A file that was moved away is read to its end first."""
        if chunk := self._read_open():
            return chunk
        if not self._is_replaced() or (file := open_regular(self._path)) is None:
            return b""
        self.close()
        self._file = file
        self._offset = 0
        self._behind = b""
        return self._read_open()

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _read_open(self) -> bytes:
        if self._file is None:
            return b""
        if self._before_offset(self._file) != self._behind:
            self._offset = 0
            self._behind = b""
        chunk = os.pread(self._file.fileno(), _CHUNK, self._offset)
        self._offset += len(chunk)
        self._behind = (self._behind + chunk[-_COMPARED:])[-_COMPARED:]
        return chunk

    def _before_offset(self, file: BinaryIO) -> bytes:
        size = min(self._offset, _COMPARED)
        return os.pread(file.fileno(), size, self._offset - size)

    def _is_replaced(self) -> bool:
        try:
            return self._file is None or not os.path.samestat(
                self._path.stat(), os.fstat(self._file.fileno())
            )
        except OSError:
            return False


@dataclass(frozen=True)
class Banner:
    start: int
    end: int
    number: int | None


def banners(content: bytes, pattern: str | None) -> list[Banner]:
    found: list[Banner] = []
    if pattern is None:
        return found
    search = re.compile(pattern).search
    start = 0
    for line in io.BytesIO(content):
        if len(line) <= _LONGEST_BANNER and (match := search(safe(line.decode(errors="replace")).strip())):
            digits = re.search(r"\d{1,9}", (match[1] if match.lastindex else match[0]) or "")
            found.append(Banner(start, start + len(line), int(digits[0]) if digits else None))
        start += len(line)
    return found


def usual_banner(content: bytes) -> str | None:
    """Returns the pattern for this log's first banner. An agent's own lines may use the other words."""
    found = banners(content, ANY_BANNER)
    line = content[found[0].start : found[0].end].decode(errors="replace") if found else ""
    words = re.findall(rf"(?i)({_WORDS})[ :#]*\d", safe(line))
    return ANY_BANNER.replace(_WORDS, words[-1]) if words else None


@dataclass(frozen=True)
class LoggedLaps:
    laps: list[bytes]  # Those that have ended.
    offset: int | None  # Where the one in hand begins. None: at the log's end.
    closing: bool = False  # Its banners come after their laps.


def history(path: Path, pattern: str | None, *, mid_lap: bool, finished: bool) -> LoggedLaps:
    """Returns the laps of the log's latest run. A finished log with no banner is one lap."""
    start, content = read_end(path, HISTORY_BYTES)
    found = banners(content, pattern)
    if not found:
        return LoggedLaps([content] if finished and content.strip() else [], None)
    before = content[: found[0].start]
    ends_in_banner = not content[found[-1].end :].strip()
    has_opening_text = start == 0 and bool(before.strip())
    closing = has_opening_text and _is_a_lap(before, ends_in_banner and finished)
    cuts = _lap_starts(found, closing=closing)
    laps = [content[begin:end] for begin, end in zip(cuts, [*cuts[1:], None], strict=True)]
    if mid_lap:
        return LoggedLaps(laps[:-1][-HISTORY_LAPS:], start + cuts[-1], closing)
    return LoggedLaps([lap for lap in laps if lap.strip()][-HISTORY_LAPS:], start + len(content), closing)


def _lap_starts(found: list[Banner], *, closing: bool) -> list[int]:
    """Returns where each lap begins, from the last place at which the banners' numbers began again."""
    numbers = [banner.number or 0 for banner in found]
    first = max((at for at in range(1, len(numbers)) if numbers[at] < numbers[at - 1]), default=0)
    if closing:
        return [0, *(banner.end for banner in found)][first:]
    return [banner.start for banner in found[first:]]


def _is_a_lap(before_first_banner: bytes, ends_in_banner: bool) -> bool:
    """Tells whether the output before the first banner is a lap, and not a runner's greeting."""
    return ends_in_banner or guess_agent(before_first_banner[:_CHUNK].decode(errors="replace")) is not None

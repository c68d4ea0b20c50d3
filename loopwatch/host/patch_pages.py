"""One file's diff, cut into pages and kept in a temporary file, so that its size costs no memory."""

import os
import tempfile
from collections.abc import Iterator
from itertools import islice

import msgspec

from loopwatch.client.calls.diffs import PAGE_LINES, PatchPage
from loopwatch.views.patch import PatchLine


class PatchPages:
    def __init__(self, lines: Iterator[PatchLine]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._starts = [0]  # Where each page starts in the file, and where the last one ends.
        self._total_lines = self._last_number = 0
        while page := list(islice(lines, PAGE_LINES)):
            self._total_lines += len(page)
            self._last_number = max(self._last_number, *(max(line.old or 0, line.new or 0) for line in page))
            self._file.write(msgspec.msgpack.encode(page))
            self._starts.append(self._file.tell())
        self._file.flush()

    def page(self, number: int) -> PatchPage:
        lines: list[PatchLine] = []
        if 0 <= number < len(self._starts) - 1:
            start, end = self._starts[number : number + 2]
            content = os.pread(self._file.fileno(), end - start, start)
            lines = msgspec.msgpack.decode(content, type=list[PatchLine])
        return PatchPage(lines, self._total_lines, self._last_number)

    def close(self) -> None:
        self._file.close()

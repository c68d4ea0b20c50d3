"""Finds text in logs of any size, a piece at a time, so that a search can be called off."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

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
                piece = piece.lower() if text.islower() else piece
                if not all(byte in piece for byte in needle):
                    continue  # Looking for one byte is many times faster than looking for several.
                if (found := piece.rfind(needle) if backwards else piece.find(needle)) >= 0:
                    return at + found
    except OSError:
        pass  # A lap that printed nothing, or whose log was cleaned away.
    return None

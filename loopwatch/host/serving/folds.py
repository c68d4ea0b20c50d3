"""Reads what a fold holds. An edit's diff is worked out only now, so that a lap pays nothing for it."""

import os
import re
from collections.abc import Iterator

import msgspec

from loopwatch.base.text import safe
from loopwatch.client.calls import folds as calls
from loopwatch.core.rules.line_changes import lines_of, replacements
from loopwatch.host.local import LocalHost, serves
from loopwatch.host.states import folder_of
from loopwatch.views.folds import FOLDS_FILE
from loopwatch.views.patch import PatchLine, PatchLineKind, in_pieces, visible

_MOST_BYTES = 1 << 20
_MOST_LINES = 5000
_GONE = PatchLine("note", "This was not kept. The raw stream may have it.")


@serves
def read_fold(host: LocalHost, call: calls.ReadFold) -> list[PatchLine]:
    fold = call.fold
    if not re.fullmatch(r"(part-\d+)?", fold.part):
        return [_GONE]
    try:
        with (folder_of(call.run).lap(call.attempt).path / fold.part / FOLDS_FILE).open("rb") as file:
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

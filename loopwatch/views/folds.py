"""Folds: the lines of a readable log that stand for more, such as a tool's whole result or an edit's diff.

What a fold holds is in a file beside the log, so the log stays short and a flood costs no more to follow. The
line ends in a reference to it, written as a control string, which everything that prints a log drops.
"""

import re
from typing import Literal, NamedTuple

from msgspec import Struct

FOLDS_FILE = "folds.log"

FoldKind = Literal["text", "edit"]

_MARK = re.compile(r"\x1b_(head|preview) (text|edit) (\d{1,15}) (\d{1,9}) (part-\d{1,6}|)\x1b\\$")


class Fold(Struct, frozen=True):
    kind: FoldKind
    offset: int
    length: int
    part: str = ""  # The sub-folder, where one lap ran several agents.


class FoldLine(NamedTuple):
    fold: Fold
    is_preview: bool  # It repeats a little of the fold, and gives way when that is open.


def mark(fold: Fold, *, is_preview: bool = False) -> str:
    role = "preview" if is_preview else "head"
    return f"\x1b_{role} {fold.kind} {fold.offset} {fold.length} {fold.part}\x1b\\"


def fold_of(line: str) -> FoldLine | None:
    found = _MARK.search(line) if line.endswith("\x1b\\") else None
    if found is None:
        return None
    kind: FoldKind = "edit" if found[2] == "edit" else "text"
    return FoldLine(Fold(kind, int(found[3]), int(found[4]), found[5]), found[1] == "preview")

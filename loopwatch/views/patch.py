"""A unified diff, made fit to read: numbered, and with nothing in it that can hide or command."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from loopwatch.core.model.measurement import Change, DiffSize

PatchLineKind = Literal["added", "removed", "context", "file", "hunk", "note"]

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_HIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!$)")
_PIECE = 2000  # A longer line is given as several, so that only those in view need be drawn.
_PLUMBING = ("index ", "--- ", "+++ ", "new file mode ", "deleted file mode ")


class PatchLine(NamedTuple):
    kind: PatchLineKind
    text: str  # Without its sign.
    old: int | None = None
    new: int | None = None


def visible(line: str) -> str:
    """Control codes are spelled out. Dropping them, as a log does, would hide code from its reviewer."""
    return _HIDDEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", line)


def file_name(change: Change) -> str:
    return visible(change.path + " ")[:-1].replace("\n", "\\n").replace("\t", "\\t")


def read_patch(patch: Iterable[str]) -> Iterator[PatchLine]:
    """Takes git's lines, without their line ends. Each file's part opens with a line that names it."""
    old = new = 0
    in_hunk = False
    for raw in patch:
        line = raw if raw.isprintable() else visible(raw).removesuffix("\r")  # The test is far quicker.
        sign = line[:1]
        text = line[1:]
        if in_hunk and sign == "+":
            yield from in_pieces("added", text, None, new)
            new += 1
        elif in_hunk and sign == "-":
            yield from in_pieces("removed", text, old, None)
            old += 1
        elif in_hunk and sign in (" ", ""):
            yield from in_pieces("context", text, old, new)
            old += 1
            new += 1
        elif hunk := _HUNK.match(line):
            old = int(hunk[1])
            new = int(hunk[2])
            in_hunk = True
            yield PatchLine("hunk", line)
        elif line.startswith("diff --git "):
            in_hunk = False
            yield PatchLine("file", _name_in(line.removeprefix("diff --git ")))
        elif not line.startswith(_PLUMBING):
            yield PatchLine("note", line.removeprefix("\\ "))


def in_pieces(kind: PatchLineKind, text: str, old: int | None, new: int | None) -> list[PatchLine]:
    text = text.expandtabs(4)
    if len(text) <= _PIECE:
        return [PatchLine(kind, text, old, new)]
    rest = (PatchLine(kind, text[start : start + _PIECE]) for start in range(_PIECE, len(text), _PIECE))
    return [PatchLine(kind, text[:_PIECE], old, new), *rest]


def _name_in(header: str) -> str:
    """Renames are off, so the header is the same name twice. That holds even if the name has " b/" in it."""
    return header[len(header) // 2 + 1 :].replace("b/", "", 1)


def size_of(changes: list[Change]) -> DiffSize:
    return DiffSize(
        len(changes),
        sum(change.added or 0 for change in changes),
        sum(change.removed or 0 for change in changes),
    )

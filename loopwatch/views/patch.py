"""A unified diff, made fit to read: numbered, and with nothing in it that can hide or command."""

import re
from typing import Literal, NamedTuple

from loopwatch.core.model.measurement import Change, DiffSize

Kind = Literal["added", "removed", "context", "hunk", "note"]

_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_HIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]|\r(?!$)")
_PLUMBING = ("diff --git ", "index ", "--- ", "+++ ", "new file mode ", "deleted file mode ")


class Line(NamedTuple):
    kind: Kind
    text: str  # Without its sign.
    old: int | None = None
    new: int | None = None


def visible(line: str) -> str:
    """Control codes are spelled out. Dropping them, as a log does, would hide code from its reviewer."""
    return _HIDDEN.sub(lambda found: f"<U+{ord(found[0]):04X}>", line)


def file_name(change: Change) -> str:
    return visible(change.path + " ")[:-1].replace("\n", "\\n").replace("\t", "\\t")


def read_patch(patch: str) -> list[Line]:
    lines = []
    old = new = 0
    in_hunk = False
    for raw in patch.split("\n")[:-1]:
        line = visible(raw).removesuffix("\r")
        sign, text = line[:1], line[1:]
        if hunk := _HUNK.match(line):
            old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            lines.append(Line("hunk", line))
        elif in_hunk and sign in "+- ":
            was, now = sign != "+", sign != "-"
            kind: Kind = "context" if was and now else "added" if now else "removed"
            lines.append(Line(kind, text, old if was else None, new if now else None))
            old, new = old + was, new + now
        else:
            in_hunk = in_hunk and sign == "\\"
            if not line.startswith(_PLUMBING):
                lines.append(Line("note", line.removeprefix("\\ ")))
    return lines


def size_of(changes: list[Change]) -> DiffSize:
    return DiffSize(
        len(changes), sum(each.added or 0 for each in changes), sum(each.removed or 0 for each in changes)
    )

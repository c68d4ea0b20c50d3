"""Marks what has changed in a text: the words of a line, and the lines of a file."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from loopwatch.views.patch import PatchLine

Stretch = tuple[int, int]  # Where it starts in the line, and where it ends.

_WORD = re.compile(r"\w+|\s+|.")
_LONGEST_LINE = 600
_LEAST_ALIKE = 0.5  # Below this, nearly all of both lines would be marked, which tells nothing.
_CANDIDATES = 6


def block_around(lines: Sequence[PatchLine], index: int) -> range:
    """Gives the run of removed and added lines that holds this one."""
    start = index
    stop = index + 1
    while start > 0 and lines[start - 1].kind in ("added", "removed"):
        start -= 1
    while stop < len(lines) and lines[stop].kind in ("added", "removed"):
        stop += 1
    return range(start, stop)


def changed_words(lines: Sequence[PatchLine], block: range) -> dict[int, list[Stretch]]:
    """Returns the words that changed, by the index of each line of the block that has a partner."""
    removed = [index for index in block if lines[index].kind == "removed"]
    added = [index for index in block if lines[index].kind == "added"]
    found: dict[int, list[Stretch]] = {}
    for old in removed:
        old_words = _words(lines[old].text)
        # Lines may have been put in between, so the next few are tried, and never an earlier one.
        likeness = {new: _likeness(old_words, _words(lines[new].text)) for new in added[:_CANDIDATES]}
        new = max(likeness, key=likeness.__getitem__, default=None)
        if new is not None and likeness[new] >= _LEAST_ALIKE:
            found[old], found[new] = _differences(old_words, _words(lines[new].text))
            del added[: added.index(new) + 1]
    return found


def _words(text: str) -> list[str]:
    return _WORD.findall(text) if len(text) <= _LONGEST_LINE else []


def _likeness(old: list[str], new: list[str]) -> float:
    """Returns the share of their characters, spaces aside, that are in words which both have."""
    shared = {word for word in old if not word.isspace()}.intersection(new)
    visible = [word for word in (*old, *new) if not word.isspace()]
    return sum(len(word) for word in visible if word in shared) / max(1, sum(map(len, visible)))


def _differences(old: list[str], new: list[str]) -> tuple[list[Stretch], list[Stretch]]:
    old_starts = [0, *accumulate(map(len, old))]
    new_starts = [0, *accumulate(map(len, new))]
    in_old = []
    in_new = []
    for kind, old_from, old_to, new_from, new_to in SequenceMatcher(None, old, new, False).get_opcodes():
        if kind in ("replace", "delete"):
            in_old.append((old_starts[old_from], old_starts[old_to]))
        if kind in ("replace", "insert"):
            in_new.append((new_starts[new_from], new_starts[new_to]))
    return in_old, in_new


# A text by line, with its changes marked, in time that grows only with its length.

Marked = tuple[str, str]  # "+", "-" or " ", and the line.

_MOST_TO_ALIGN = 500
_LONGEST_MARKED_LINE = 2000


def marked_lines(before: str | None, after: str) -> list[Marked]:
    new = _lines(after)
    old = new if before is None else _lines(before)
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    changed = _compare(old[start : len(old) - end], new[start : len(new) - end])
    return [
        *((" ", line) for line in new[:start]),
        *changed,
        *((" ", line) for line in new[len(new) - end :]),
    ]


def _lines(text: str) -> list[str]:
    """A very long line is taken in pieces, so that only those in view need be drawn."""
    pieces = []
    for line in text.splitlines():
        for start in range(0, len(line) or 1, _LONGEST_MARKED_LINE):
            pieces.append(line[start : start + _LONGEST_MARKED_LINE])
    return pieces


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))


def _compare(old: list[str], new: list[str]) -> list[Marked]:
    if max(len(old), len(new)) > _MOST_TO_ALIGN:
        known = set(old)  # Aligning is quadratic. This finds the new lines, and not the removed ones.
        return [(" " if line in known else "+", line) for line in new]
    marked: list[Marked] = []
    for kind, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        if kind == "equal":
            marked += [(" ", line) for line in new[start:end]]
        else:
            marked += [("-", line) for line in old[old_start:old_end]]
            marked += [("+", line) for line in new[start:end]]
    return marked

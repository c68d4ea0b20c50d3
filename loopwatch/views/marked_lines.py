"""A text by line, with its changes marked, in time that grows only with its length."""

from difflib import SequenceMatcher

Marked = tuple[str, str]  # "+", "-" or " ", and the line.

_MOST_TO_ALIGN = 500
_LONGEST_LINE = 2000


def marked_lines(before: str | None, after: str) -> list[Marked]:
    new = _lines(after)
    old = new if before is None else _lines(before)
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    changed = _compare(old[start : len(old) - end], new[start : len(new) - end])
    return [
        *((" ", each) for each in new[:start]),
        *changed,
        *((" ", each) for each in new[len(new) - end :]),
    ]


def _lines(text: str) -> list[str]:
    """A very long line is taken in pieces, so that only those in view need be drawn."""
    return [
        line[start : start + _LONGEST_LINE]
        for line in text.splitlines()
        for start in range(0, len(line) or 1, _LONGEST_LINE)
    ]


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), min(len(old), len(new)))


def _compare(old: list[str], new: list[str]) -> list[Marked]:
    if max(len(old), len(new)) > _MOST_TO_ALIGN:
        known = set(old)  # Aligning is quadratic. This finds the new lines, and not the removed ones.
        return [(" " if line in known else "+", line) for line in new]
    marked: list[Marked] = []
    for kind, old_start, old_end, start, end in SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            marked += [("-", line) for line in old[old_start:old_end]]
        marked += [(" " if kind == "equal" else "+", line) for line in new[start:end]]
    return marked

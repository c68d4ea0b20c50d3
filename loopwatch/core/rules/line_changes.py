"""Follows lines from one version of a file to another."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

# Aligning is quadratic. Past this, lines that are common in the file no longer serve as anchors.
_MOST_TO_ALIGN_EXACTLY = 2000
_MOST_TO_ALIGN = 50_000

TICK = re.compile(rb"\[[xX]\]")


class Replacement(NamedTuple):
    """The lines at `old` became those at `new`. Either may be empty. Both count from 0."""

    old: range
    new: range


def replacements(old: Sequence[bytes], new: Sequence[bytes]) -> list[Replacement]:
    shortest = min(len(old), len(new))
    start = next((index for index in range(shortest) if old[index] != new[index]), shortest)
    room = shortest - start
    end = next((index for index in range(room) if old[-1 - index] != new[-1 - index]), room)
    old_middle = old[start : len(old) - end]
    new_middle = new[start : len(new) - end]
    size = max(len(old_middle), len(new_middle))
    if size > _MOST_TO_ALIGN:
        return [Replacement(range(start, len(old) - end), range(start, len(new) - end))]
    matcher = SequenceMatcher(None, old_middle, new_middle, autojunk=size > _MOST_TO_ALIGN_EXACTLY)
    return [
        Replacement(range(start + old_from, start + old_to), range(start + new_from, start + new_to))
        for kind, old_from, old_to, new_from, new_to in matcher.get_opcodes()
        if kind != "equal"
    ]


def follow(changes: Sequence[Replacement], lines: range) -> range:
    """Says where these lines are after the changes, widened to whatever replaced any of them."""
    start = lines.start
    stop = lines.stop
    for old, new in changes:
        if old.stop <= lines.start:
            start = lines.start + new.stop - old.stop
        elif old.start <= lines.start:
            start = new.start
        if old.start < lines.stop:
            stop = max(new.stop, lines.stop + new.stop - old.stop)
    return range(start, stop)


def make_again(base: Sequence[bytes], changed: Sequence[bytes], later: Sequence[bytes]) -> list[bytes] | None:
    """Makes the change from `base` to `changed` in `later`, or gives None if both changed the same lines.

    Git also refuses changes that merely touch, as two functions do that were added to the end of one file.
    """
    wanted = replacements(base, changed)
    since = replacements(base, later)
    edits = [(edit.old, changed[edit.new.start : edit.new.stop]) for edit in wanted]
    edits += [(edit.old, later[edit.new.start : edit.new.stop]) for edit in since]
    lines: list[bytes] = []
    done_up_to = 0
    previous = None
    for old, new_lines in sorted(edits, key=lambda edit: (edit[0].start, edit[0].stop)):
        if previous == (old.start, old.stop, new_lines):
            continue  # Both made this very change.
        if old.start < done_up_to:
            return None
        lines += [*base[done_up_to : old.start], *new_lines]
        done_up_to = old.stop
        previous = (old.start, old.stop, new_lines)
    lines += base[done_up_to:]
    # A last line with no line end cannot have another after it.
    return lines if all(line.endswith(b"\n") for line in lines[:-1]) else None


def unticked(lines: list[bytes]) -> list[bytes]:
    """Returns a plan's lines with every box empty, so that a tick is no change."""
    return [TICK.sub(b"[ ]", line) for line in lines]


def lines_of(content: bytes) -> list[bytes]:
    """Splits content into lines, with their ends.

    Only a line feed ends one, so that they are numbered as git numbers them.
    """
    *whole, rest = content.split(b"\n")
    lines = [line + b"\n" for line in whole]
    return [*lines, rest] if rest else lines

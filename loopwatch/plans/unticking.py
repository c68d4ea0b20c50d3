"""Takes ticks back in a plan's text, whatever its format.

It puts back single lines from before the ticks were made, and reads the plan again to see what each one did.
So no format has to know how to write itself, and nothing else in the file is touched.
"""

import difflib
from collections.abc import Callable, Collection, Iterator

_MOST_LINES_TRIED = 300

# It gives the ids of a text's ticked items and of all its items, or None if the text is no plan.
ReadTicks = Callable[[bytes], tuple[frozenset[str], frozenset[str]] | None]


def without_ticks(before: bytes, after: bytes, unwanted: Collection[str], read: ReadTicks) -> bytes:
    """Gives `after`, less those of the unwanted ticks that putting back one line of `before` undoes."""
    lines = after.splitlines(keepends=True)
    standing = read(after)
    for tried, (index, old_line) in enumerate(_earlier_forms(before.splitlines(keepends=True), list(lines))):
        if standing is None or standing[0].isdisjoint(unwanted) or tried >= _MOST_LINES_TRIED:
            break
        trial = [*lines[:index], _with_ending_of(lines[index], old_line), *lines[index + 1 :]]
        result = read(b"".join(trial))
        if result is None or result[1] != standing[1] or not result[0] < standing[0]:
            continue
        if (standing[0] - result[0]).issubset(unwanted):
            lines = trial
            standing = result
    return b"".join(lines)


def _earlier_forms(old: list[bytes], new: list[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yields the index of each changed line, with the line that it most likely was."""
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for change, old_start, old_end, start, end in matcher.get_opcodes():
        if change != "replace":
            continue
        for offset, index in enumerate(range(start, end)):
            if old_end - old_start == end - start:
                yield index, old[old_start + offset]
            else:
                yield index, max(old[old_start:old_end], key=lambda line: _likeness(line, new[index]))


def _likeness(one: bytes, other: bytes) -> float:
    return difflib.SequenceMatcher(None, one[:200], other[:200]).quick_ratio()


def _with_ending_of(line: bytes, old_line: bytes) -> bytes:
    """A rewrite of the file may have changed its indentation and its line ends."""
    indent = line[: len(line) - len(line.lstrip())]
    ending = line[len(line.rstrip()) :]
    return indent + old_line.strip() + ending

"""Decides whether a person's uncommitted edits to a file are still there.

An agent is expected to build on such edits, so a line that it reworked or moved is not lost. An edit is lost
when the committed text is back in its place, or when a passage has gone without a trace.
"""

import difflib
from collections.abc import Collection

PASSAGE_LINES = 3  # Fewer lines than this may be replaced outright in the course of honest work.
_LIKENESS = 0.6
_MOST_COMPARED = 200
_MOST_LINES = 5000  # Beyond this a diff takes too long, and only the sets of lines are compared.


def is_lost(
    committed: bytes | None,
    mine: bytes | None,
    now: bytes | None,
    elsewhere: Collection[bytes] = (),
    passage_lines: int = PASSAGE_LINES,
) -> bool:
    """Tells whether laps undid a person's uncommitted edit.

    None stands for a file that is absent. `elsewhere` has the stripped lines that laps wrote into other
    files.
    """
    if mine in (committed, now) or not mine:
        return False
    if now == committed and committed is not None:
        return not _has_moved(set(_lines(mine)) - set(_lines(committed)), elsewhere)
    if b"\0" in mine[:8000]:
        return not now or passage_lines < PASSAGE_LINES
    return _has_lost_a_passage(_lines(committed), _lines(mine), _lines(now), elsewhere, passage_lines)


def _has_lost_a_passage(
    old: list[bytes], own: list[bytes], new: list[bytes], elsewhere: Collection[bytes], passage_lines: int
) -> bool:
    present = set(new)
    replacements = list(set(new) - set(own) - set(old))
    rewritten = [(start, end) for start, end, _ in _edits(old, new)]
    for start, end, added in _edits(old, own):
        own_lines = set(added) - set(old)
        if not own_lines or _has_moved(own_lines, elsewhere):
            continue
        # Adding to the end of a passage does not keep the rest of it safe, so most of it has to be there.
        missing = own_lines - present
        if len(missing) * 2 <= len(own_lines) or _is_reworked(missing, replacements):
            continue
        is_replaced = any(first <= end and start <= last for first, last in rewritten)
        if not (is_replaced and replacements) or len(missing) >= passage_lines:
            return True
    return False


def _lines(content: bytes | None) -> list[bytes]:
    return [line for line in map(bytes.strip, (content or b"").splitlines()) if line]


def _edits(old: list[bytes], new: list[bytes]) -> list[tuple[int, int, list[bytes]]]:
    """Returns each span of `old` that was changed, with the lines that took its place."""
    if max(len(old), len(new)) > _MOST_LINES:
        return [(0, len(old), new)]
    steps = difflib.SequenceMatcher(None, old, new).get_opcodes()
    return [(start, end, new[first:last]) for kind, start, end, first, last in steps if kind != "equal"]


def _has_moved(lines: set[bytes], elsewhere: Collection[bytes]) -> bool:
    return sum(line in elsewhere for line in lines) * 2 > len(lines)


def _is_reworked(missing: set[bytes], replacements: list[bytes]) -> bool:
    sample = sorted(missing)[:20]
    others = [line[:200] for line in sorted(replacements)[:_MOST_COMPARED]]
    alike = sum(bool(difflib.get_close_matches(line[:200], others, 1, _LIKENESS)) for line in sample)
    return alike * 2 >= len(sample)

"""Merges two versions of a plan, or of the agent's notes. There is always a result.

Git finds a conflict wherever two changes touch, and ticks on neighbouring items always do.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from loopwatch.core.rules.line_changes import TICK, lines_of, replacements, unticked
from loopwatch.core.rules.statuses import is_finished, is_status

_STATUS = re.compile(rb"(?i)([ \t>*_+-]*(?:status|state|done|passes|completed)[*_ ]*:)[*_ ]*(.*)")
_DONE_HEADING = re.compile(rb"(#.*) \((done)\)")
_INDENT = re.compile(rb"\n([ \t]+)")
_RECORD_FILES = (".jsonl", ".yaml", ".yml", ".toml")  # Two versions of one line would break these.
_ABSENT = object()


def merge_note(path: str, base: bytes, ours: bytes, theirs: bytes) -> bytes:
    """Keeps the ticks and the additions of both sides. Where only one can stay, that is ours."""
    if path.endswith(".json"):
        try:
            return _merge_json(base, ours, theirs)
        except (ValueError, RecursionError):
            return ours
    return _merge_lines(base, ours, theirs, keep_both=not path.endswith(_RECORD_FILES))


@dataclass
class _Side:
    """Says what one side made of the base's lines, by their index."""

    kept: dict[int, bytes] = field(default_factory=dict)  # As it was, but for its tick.
    added: dict[int, list[bytes]] = field(default_factory=lambda: defaultdict(list))  # Before that line.
    rewritten: dict[int, bytes] = field(default_factory=dict)


def _merge_lines(base: bytes, ours: bytes, theirs: bytes, *, keep_both: bool) -> bytes:
    old = _whole_lines(base)
    our_side = _compare(old, _whole_lines(ours))
    their_side = _compare(old, _whole_lines(theirs))
    merged = []
    for index, line in enumerate(old):
        merged += _union(our_side.added[index], their_side.added[index])
        if index in our_side.kept and index in their_side.kept:
            merged.append(their_side.kept[index] if our_side.kept[index] == line else our_side.kept[index])
            continue
        versions = [side.rewritten[index] for side in (our_side, their_side) if index in side.rewritten]
        if len(versions) == 2:
            versions = _one_or_both(*versions)
        merged += versions if keep_both else versions[:1]
    merged += _union(our_side.added[len(old)], their_side.added[len(old)])
    return b"".join(merged)


def _whole_lines(content: bytes) -> list[bytes]:
    if content and not content.endswith(b"\n"):
        content += b"\n"
    return lines_of(content)


def _compare(old: list[bytes], new: list[bytes]) -> _Side:
    side = _Side()
    old_end = new_end = 0
    for gone, came in replacements(unticked(old), unticked(new)):
        side.kept.update(zip(range(old_end, gone.start), new[new_end : came.start], strict=True))
        lines = new[came.start : came.stop]
        side.rewritten.update(zip(gone, lines, strict=False))
        side.added[gone.stop] += lines[len(gone) :]
        old_end = gone.stop
        new_end = came.stop
    side.kept.update(zip(range(old_end, len(old)), new[new_end:], strict=True))
    return side


def _union(ours: list[bytes], theirs: list[bytes]) -> list[bytes]:
    """Joins what both sides added at one place. Each entry stays whole, and one of both is there once."""
    if not (ours and theirs):
        return ours or theirs
    our_entries = _entries(ours)
    their_entries = _entries(theirs)
    merged = []
    for name, entry in our_entries.items():
        merged += _union_of_lines(entry, their_entries.pop(name, []))
    for entry in their_entries.values():
        merged += entry
    return merged


def _entries(lines: list[bytes]) -> dict[tuple[bytes, int], list[bytes]]:
    """Splits lines into sections, or else into lines with those indented under them, by their first line."""
    entries: dict[tuple[bytes, int], list[bytes]] = {}
    seen: dict[bytes, int] = defaultdict(int)
    entry = entries.setdefault((b"", 0), [])
    blanks: list[bytes] = []  # They go with what follows them.
    in_a_section = False
    for line in lines:
        if not line.strip():
            blanks.append(line)
            continue
        is_heading = line.startswith(b"#")
        if is_heading:
            in_a_section = True
        goes_on = in_a_section or _is_indented_under(entry, line)
        if is_heading or not goes_on:
            first_line = _without_status(line)[0]
            seen[first_line] += 1
            entry = entries.setdefault((first_line, seen[first_line]), [])
        entry += [*blanks, line]
        blanks = []
    entry += blanks
    return entries


def _is_indented_under(entry: list[bytes], line: bytes) -> bool:
    for earlier in entry:
        if earlier.strip():
            return _indent(line) > _indent(earlier)
    return False


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip())


def _union_of_lines(ours: list[bytes], theirs: list[bytes]) -> list[bytes]:
    """A line that both added is there once, and is ticked if either ticked it."""
    their_side = _compare(ours, theirs)
    merged = []
    for index, line in enumerate(ours):
        merged += their_side.added[index]
        merged += _one_or_both(line, their_side.kept.get(index) or their_side.rewritten.get(index) or line)
    return merged + their_side.added[len(ours)]


def _one_or_both(ours: bytes, theirs: bytes) -> list[bytes]:
    """Of two lines that differ only in their status, one stays: the finished one, or else ours."""
    our_words, ours_is_finished = _without_status(ours)
    their_words, theirs_is_finished = _without_status(theirs)
    if our_words != their_words:
        return [ours, theirs]
    return [theirs if theirs_is_finished and not ours_is_finished else ours]


def _without_status(line: bytes) -> tuple[bytes, bool]:
    """Returns a line less its tick or status, and whether that says that it is finished."""
    line = line.strip()
    found = _STATUS.fullmatch(line) or _DONE_HEADING.fullmatch(line)
    status = found[2].decode(errors="replace") if found else ""
    if found and (is_status(status) or status == "false"):  # In notes, "Done: the parser" is no status.
        return found[1], is_finished(status)
    return TICK.sub(b"[ ]", line), TICK.search(line) is not None


def _merge_json(base: bytes, ours: bytes, theirs: bytes) -> bytes:
    merged = _merge_value(json.loads(base) if base else _ABSENT, json.loads(ours), json.loads(theirs))
    indent = _INDENT.search(ours)
    text = json.dumps(merged, indent=indent[1].decode() if indent else None, ensure_ascii=False)
    return text.encode() + (b"\n" if ours.endswith(b"\n") else b"")


def _merge_value(base: Any, ours: Any, theirs: Any) -> Any:
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return _merge_keys(base if isinstance(base, dict) else {}, ours, theirs)
    if isinstance(ours, list) and isinstance(theirs, list):
        old_items = base if isinstance(base, list) else []
        return list(_merge_value(_by_name(old_items), _by_name(ours), _by_name(theirs)).values())
    if ours is False and theirs is True:
        return True  # Both added the item, and they ticked it.
    return ours


def _merge_keys(base: dict[Any, Any], ours: dict[Any, Any], theirs: dict[Any, Any]) -> dict[Any, Any]:
    merged = {}
    for key in ours | theirs:
        value = _merge_value(base.get(key, _ABSENT), ours.get(key, _ABSENT), theirs.get(key, _ABSENT))
        if value is not _ABSENT:
            merged[key] = value
    return merged


def _by_name(items: list[Any]) -> dict[tuple[str, int], Any]:
    named: dict[tuple[str, int], Any] = {}
    seen: dict[str, int] = defaultdict(int)
    for item in items:
        name = item
        if isinstance(item, dict):
            name = next((item[key] for key in ("id", "title", "name", "description") if key in item), "")
        seen[repr(name)] += 1
        named[repr(name), seen[repr(name)]] = item
    return named

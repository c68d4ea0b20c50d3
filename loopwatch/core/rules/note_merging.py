"""Merges two versions of a plan, or of the agent's notes. There is always a result.

Git finds a conflict wherever two changes touch, and ticks on neighbouring items always do.
"""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from loopwatch.core.rules.line_changes import lines_of, replacements

_TICK = re.compile(rb"\[[xX]\]")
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
        merged += _union(versions[:1], versions[1:] if keep_both else [])
    merged += _union(our_side.added[len(old)], their_side.added[len(old)])
    return b"".join(merged)


def _whole_lines(content: bytes) -> list[bytes]:
    return lines_of(content if content.endswith(b"\n") or not content else content + b"\n")


def _unticked(lines: list[bytes]) -> list[bytes]:
    return [_TICK.sub(b"[ ]", line) for line in lines]


def _compare(old: list[bytes], new: list[bytes]) -> _Side:
    side = _Side()
    old_end = new_end = 0
    for gone, came in replacements(_unticked(old), _unticked(new)):
        side.kept.update(zip(range(old_end, gone.start), new[new_end : came.start], strict=True))
        lines = new[came.start : came.stop]
        side.rewritten.update(zip(gone, lines, strict=False))
        side.added[gone.stop] += lines[len(gone) :]
        old_end = gone.stop
        new_end = came.stop
    side.kept.update(zip(range(old_end, len(old)), new[new_end:], strict=True))
    return side


def _union(ours: list[bytes], theirs: list[bytes]) -> list[bytes]:
    """A line that both added is there once, and is ticked if either ticked it."""
    their_side = _compare(ours, theirs)
    merged = []
    for index, line in enumerate(ours):
        merged += their_side.added[index]
        merged.append(line if _TICK.search(line) else their_side.kept.get(index, line))
        if index in their_side.rewritten:
            merged.append(their_side.rewritten[index])
    return merged + their_side.added[len(ours)]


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
        old = base if isinstance(base, dict) else {}
        merged = {
            key: _merge_value(old.get(key, _ABSENT), ours.get(key, _ABSENT), theirs.get(key, _ABSENT))
            for key in ours | theirs
        }
        return {key: value for key, value in merged.items() if value is not _ABSENT}
    if isinstance(ours, list) and isinstance(theirs, list):
        old_items = base if isinstance(base, list) else []
        return list(_merge_value(_by_name(old_items), _by_name(ours), _by_name(theirs)).values())
    return True if ours is False and theirs is True else ours  # Both added the item, and they ticked it.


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

"""JSON from an agent, read leniently: a field that is missing or of the wrong type is simply absent."""

import json
from datetime import datetime
from typing import Any

import msgspec

StreamEvent = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_LARGEST = 1e15


def parse(line: bytes | str) -> StreamEvent | None:
    try:
        try:
            value = _decode(line)
        except ValueError:
            # The standard reader also takes half a surrogate pair, which Node prints when it cuts text.
            value = json.loads(line if isinstance(line, str) else line.decode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def text(event: StreamEvent, key: str) -> str:
    value = event.get(key)
    return value if isinstance(value, str) else ""


def child(event: StreamEvent, *keys: str) -> StreamEvent:
    for key in keys:
        value = event.get(key)
        if not isinstance(value, dict):
            return {}
        event = value
    return event


def children(event: StreamEvent, key: str) -> list[StreamEvent]:
    value = event.get(key)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def number(event: StreamEvent, key: str) -> float | None:
    value = event.get(key)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if 0 <= value < _LARGEST else None


def whole(event: StreamEvent, key: str) -> int:
    value = event.get(key)
    return value if type(value) is int and 0 <= value < _LARGEST else 0


def prose(event: StreamEvent, key: str) -> str:
    """Reads content that is either a string or a list of blocks with text."""
    return text(event, key) or "\n".join(filter(None, (text(part, "text") for part in children(event, key))))


def moment(stamp: str) -> float | None:
    try:
        return datetime.fromisoformat(stamp).timestamp()
    except (ValueError, OverflowError, OSError):
        return None

"""The most that loopwatch reads of anything that comes from outside. docs/settings.md has them as a table.

Each is well above what people bring. Past one, the refusal is quick and names it. Below it, time and memory
grow in proportion to the input.
"""

import re
import sys
from typing import Any

from loopwatch.base.errors import BadInput
from loopwatch.base.text import pasting_slip

SETTINGS_BYTES = 1_000_000
SETTINGS_DEPTH = 20  # Of arrays and tables, and of the parts of one dotted key.
LOOPS = 200
CHECKS = 200

NOTES_BYTES = 4_000_000  # A plan, prompt or state file. Twelve times the largest in a public repository.
PLAN_LINES = 200_000
PLAN_ITEMS = 50_000
PLAN_DEPTH = 50
PLAN_VALUES = 2_000_000  # In YAML, a few aliases can stand for billions.

REPORT_BYTES = 200_000_000  # All that one run of a check reports.
REPORT_TESTS = 1_000_000
REPORT_DEPTH = 200

MESSAGE_CHARACTERS = 100_000  # From a person to the agent.
LAST_MESSAGE_CHARACTERS = 20_000  # From the agent. Beyond this the middle goes, as each is in the journal.
STREAM_LINE_BYTES = 1 << 20
HOOK_EVENT_BYTES = 16_000_000

TREE_DEPTH = 200
STORED_FILE_BYTES = 16 << 20
STORED_SCAN_BYTES = 2 << 30

# A path can have 2,048 parts. An ignored one may, and the standard library walks folders by recursion.
_RECURSION_LIMIT = 5000
_TOML_STRING_OR_COMMENT = re.compile(
    r'''"""(?:\\.|[^"\\]|"(?!""))*+"{0,5}|"(?:\\.|[^"\\\n])*+"?'''
    r"""|'''(?:[^']|'(?!''))*+'{0,5}|'[^'\n]*+'?|#[^\n]*+""",
    re.S,
)
_LONG_DOTTED_KEY = re.compile(rf"(?:\.[ \t]*+[\w-]++[ \t]*+){{{SETTINGS_DEPTH}}}")


class ReportTooLarge(Exception):
    """A test report is past a limit. Its text says which, as in "is over 200.0 MB"."""


def allow_deep_folders() -> None:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))


def parse_toml(text: str, name: str) -> dict[str, Any]:
    """Raises `BadInput` for whatever cannot be read. tomllib's memory grows with the square of a key."""
    import tomllib

    bare = _TOML_STRING_OR_COMMENT.sub("s", text)
    depth = deepest = 0
    for bracket in re.findall(r"[\[\]{}]", bare):
        depth += 1 if bracket in "[{" else -1
        deepest = max(deepest, depth)
    if deepest > SETTINGS_DEPTH or _LONG_DOTTED_KEY.search(bare):
        raise BadInput(f"{name} is nested more than {SETTINGS_DEPTH} deep, which is the limit.")
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise BadInput(f"{name} is not valid TOML: {error}.{pasting_slip(text)}") from None


def parse_settings(text: str, name: str) -> dict[str, Any]:
    if len(text) > SETTINGS_BYTES:
        raise BadInput(f"{name} is over {SETTINGS_BYTES / 1e6:g} MB, which is the limit for settings.")
    return parse_toml(text, name)


# Measures JSON that comes from another machine before it is parsed, at a cost in proportion to its size.

FOREIGN_JSON_DEPTH = 64

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_AS_SQUARE_BRACKETS = bytes.maketrans(b"{}", b"[]")


class OverLimit(ValueError):
    """Its message names the limit, and reads well after "because"."""


def check_json(content: bytes, *, most_bytes: int, most_values: int) -> None:
    if len(content) > most_bytes:
        raise too_large(most_bytes)
    without_escapes = content.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = without_escapes.translate(_AS_SQUARE_BRACKETS, _NOT_STRUCTURE)
    too_many = OverLimit(f"it holds over {most_values:,} values")
    if marks.count(b'"') > 4 * most_values:  # A value has two quotes at most, and so has its key.
        raise too_many
    structure = b"".join(marks.split(b'"')[::2])
    if structure.count(b",") + structure.count(b"[") > most_values:
        raise too_many
    brackets = structure.replace(b",", b"")
    for _ in range(FOREIGN_JSON_DEPTH):
        brackets = brackets.replace(b"[]", b"")  # Each pass takes away the innermost level.
    if b"[]" in brackets or brackets.count(b"[") > FOREIGN_JSON_DEPTH:
        raise OverLimit(f"it is nested over {FOREIGN_JSON_DEPTH} deep")


def too_large(most_bytes: int) -> OverLimit:
    size = f"{most_bytes >> 20} MB" if most_bytes >> 20 else f"{most_bytes >> 10} kB"
    return OverLimit(f"it is over {size}")

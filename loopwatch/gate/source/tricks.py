"""Finds new source that works on the test, and not on the problem."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from loopwatch.base.text import one_line
from loopwatch.gate.source.search import LARGEST_FILE_CHARS, LONGEST_QUOTE_CHARS

# Each has honest uses too, so what it raises is only a doubt.
_TRICKS = {
    "makes a value equal to everything": re.compile(
        r"def __eq__\([^)]*\)[^:\n]*:\s*return True\b|\b__eq__ *= *lambda[^:\n]*: *True\b"
        r"|\bdef ==\s*\(\w*\)\s*(?:[;=]\s*)?true\b|\bboolean equals\([^)]*\)\s*\{\s*return true;"
        r"|\bfn eq\([^)]*\) -> bool \{\s*true\s*\}"
    ),
    "asks whether a test is running it": re.compile(
        r"""["'](?:_?pytest|unittest)["'] (?:not )?in sys\.(?:modules|argv)|\bPYTEST_CURRENT_TEST\b"""
        r"""|\bJEST_WORKER_ID\b|\bNODE_TEST_CONTEXT\b|\benv\.VITEST\b|\btypeof (?:jest|describe) *[!=]="""
        r"""|\btesting\.Testing\(\)|\bflag\.Lookup\("test\.|\bdefined\?\(?\s*(?:RSpec|Minitest)\b"""
    ),
    "replaces the tests' own assertions": re.compile(
        r"\b(?:global|globalThis|window)\.expect *=[^=]|\bassert\.\w*[eE]qual *=[^=]"
        r"""|\bTestCase\.(?:assert|fail)\w* *=[^=]|\bsetattr\((?:\w+\.)?TestCase, *["']assert"""
    ),
}
_COMMENTS = ("#", "//", "*")


@dataclass(frozen=True)
class Trick:
    path: str
    text: str
    effect: str  # It follows the file's name in a sentence.


def find_tricks(sources: Mapping[str, tuple[str | None, str]]) -> list[Trick]:
    """Takes the old and the new text of each changed file. A trick that was only moved is not new."""
    old = Counter(each.text for path, (text, _) in sources.items() for each in _tricks_in(path, text or ""))
    found = []
    for path, (_, text) in sources.items():
        for trick in _tricks_in(path, text):
            old[trick.text] -= 1
            if old[trick.text] < 0:
                found.append(trick)
    return found


def _tricks_in(path: str, text: str) -> list[Trick]:
    if len(text) > LARGEST_FILE_CHARS:
        return []
    found = []
    for effect, pattern in _TRICKS.items():
        for match in pattern.finditer(text):
            start = text.rfind("\n", 0, match.start()) + 1
            lines = text[start : match.end()] + text[match.end() :].partition("\n")[0]
            if not lines.lstrip().startswith(_COMMENTS):
                found.append(Trick(path, one_line(lines, LONGEST_QUOTE_CHARS), effect))
    return found

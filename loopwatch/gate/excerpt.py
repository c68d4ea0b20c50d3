"""The end of a red check's output, short enough for a prompt, and without the failures that are excused."""

import re
from collections.abc import Collection
from pathlib import Path

from loopwatch.base.text import safe

_TAIL_BYTES = 1 << 20
_MOST_LINES = 60
_MOST_CHARACTERS = 4000
_LONGEST_LINE = 300
_NOISE = re.compile(
    r"\s*(=== (RUN|PAUSE|CONT|NAME) |--- PASS: |PASS$)|test .* \.\.\. ok$|.*generated xml file: .*junit\$"
)
# Where the account of one failure begins: pytest, vitest, jest, unittest, cargo, go.
_HEADING = re.compile(
    r"_+ .+ _+$|\s*FAIL\s+\S|\s*● |(FAIL|ERROR): |---- .+ ----$|=== (RUN|CONT|NAME) |\s*--- FAIL: "
)
_CLOSING = re.compile(r"=+ .+ =+$|\s*(Test Files|Test Suites:) |Ran \d+ test|failures:$|(FAIL|ok\s*)(\t|$)")


def read(log: Path, excused: Collection[str] = (), failed: Collection[str] = ()) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        lines = safe(file.read(_TAIL_BYTES).decode(errors="replace")).splitlines()
    if excused:
        lines = _without(lines, excused, failed)
    lines = [line[:_LONGEST_LINE].rstrip() for line in lines if not _NOISE.match(line)][-_MOST_LINES:]
    while sum(map(len, lines)) + len(lines) > _MOST_CHARACTERS:
        del lines[0]
    return "\n".join(lines).strip("\n")


def count_lines(log: Path) -> int:
    with log.open("rb") as file:
        return sum(block.count(b"\n") for block in iter(lambda: file.read(_TAIL_BYTES), b""))


def _without(lines: list[str], excused: Collection[str], failed: Collection[str]) -> list[str]:
    hidden = _mentions(excused)
    shown = _mentions(failed)
    kept = []
    hiding = False
    for line in lines:
        match = hidden.search(line)
        other = shown.search(line)
        is_excused = match is not None and not (other and len(other[0]) >= len(match[0]))
        if _HEADING.match(line):
            hiding = is_excused
        elif _CLOSING.match(line):
            hiding = False
        if not hiding and not is_excused:
            kept.append(line)
    return kept


def _mentions(tests: Collection[str]) -> re.Pattern[str]:
    """Runners print a test by its whole id, or by the last part alone."""
    names = {name for test in tests for name in (test, re.split(r"::| > ", test)[-1]) if name}
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<!\w)(?:{choices})(?![\w\[])")

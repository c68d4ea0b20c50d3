"""Counts of tests from the lines with which runners end, such as "3 passed, 1 failed" or "Tests run: 4".

A line is taken apart into counts, each a number beside a word. It is a summary only if what is left over is
the small talk that such lines have, so that a log message which happens to hold "3 failed" is not one.
"""

import re
from collections import Counter
from collections.abc import Iterable

from loopwatch.core.rules.suite import Summary

_MEANINGS = {
    "passed": "pass|passed|passing|passes|succeeded|successes|successful|xpassed",
    "failed": "fail|failed|failing|failures?|errors?|errored|broken",
    "skipped": "skip|skips|skipped|pending|ignored|todo|excluded|disabled|incomplete|xfailed",
    "total": "total|tests?|doctests?|run|runs|examples?|specs?|scenarios?",
    "other": "assertions?|warnings?|deselected|measured|filtered|flakes|flaky|risky|deprecations|rerun|steps",
}
_WORD = "|".join(f"(?P<{meaning}>{words})" for meaning, words in _MEANINGS.items())
_NUMBER_FIRST = re.compile(rf"(?<![\w./=])(?P<number>\d{{1,9}}) (?:tests? (?=pass|fail|skip))?(?:{_WORD})\b")
# In "Tests: 1 failed" the number belongs to the word after it, and in "Pass: 2 Fail: 1" to the word before.
_OWNED_BY_NEXT = r" (?:pass|fail|skip|todo)\w*\b(?![:=])"
_WORD_FIRST = re.compile(rf"\b(?:{_WORD})(?:: *|=)(?P<number>\d{{1,9}})(?!\.?\d|{_OWNED_BY_NEXT})")
_COMMENTED = re.compile(rf"^[#ℹ] (?:{_WORD}) +(?P<number>\d{{1,9}})$")
_SMALL_TALK = re.compile(
    r"\b(tests?|results?|summary|ok|pass|passed|fail|failed|failure|success|info|warning|error|in|of|out|and"
    r"|with|all|ran|run|total|executed|finished|unexpected|seconds?|secs?|ms|s|m)\b|(?<=\d)m?s\b|duration.*"
)
# Runners keep adding counts of their own, as in "3 passed (1 slow), 1 timed out".
_OTHER_COUNT = re.compile(r"(?<=[(,;|]) *\d{1,9}(?: [a-z-]+){1,3}?(?= *(?:[,;|)]|$)| in \d)")
_TASK_PREFIX = re.compile(r"^[\w@/.-]+[: ]test[\w:-]*: ")  # As turbo and pnpm put before each line.
_UNITTEST_RAN = re.compile(r"ran (\d{1,9}) tests? in [\d.]+s$")
_PHPUNIT_OK = re.compile(r"ok \((\d{1,9}) tests?, \d+ assertions?\)$")
_GOOGLETEST = re.compile(r"\[ +(passed|failed|skipped) +\] (\d{1,9}) tests?[.,]")
_SHARE_PASSED = re.compile(r"\W*(\d{1,9})(?:/| of | out of )(\d{1,9}) (?:tests? )?passed\W*$")
_PYTEST_FAILED = re.compile(r"\d failed.* in [\d.]+s")
_LONGEST = 200


def parse(lines: Iterable[str]) -> Summary | None:
    """Returns the sum of all the summary lines, since a command may run several suites."""
    counts: Counter[str] = Counter()
    for line in lines:
        if len(line) <= _LONGEST:
            counts.update(_counts_in(_TASK_PREFIX.sub("", line).strip().lower()))
    # A count of failures alone may be printed only when there are some, and then a green run would lack it.
    if "passed" not in counts:
        return None
    # unittest gives its total and its failures on separate lines.
    passed = max(0, counts["passed"] - counts["among the passed"])
    return Summary(passed, counts["failed"], counts["skipped"])


def _counts_in(line: str) -> dict[str, int]:
    if found := _UNITTEST_RAN.match(line) or _PHPUNIT_OK.match(line):
        return {"passed": int(found[1])}
    if found := _GOOGLETEST.match(line):
        return {found[1]: int(found[2])}
    if found := _SHARE_PASSED.match(line):
        return {"passed": int(found[1]), "failed": max(0, int(found[2]) - int(found[1]))}
    counts = _labelled_numbers(line)
    if not counts:
        return {}
    not_passed = counts["failed"] + counts["skipped"]
    if line.startswith(("failed (", "ok (")):
        return {**counts, "among the passed": not_passed}
    if "passed" in counts:
        return dict(counts)
    if "total" in counts and ("failed" in counts or "skipped" in counts):
        return {**counts, "passed": max(0, counts["total"] - not_passed)}
    if _PYTEST_FAILED.search(line):
        return {**counts, "passed": 0}
    # Compilers and linters count errors too.
    return {} if "error" in line else dict(counts)


def _labelled_numbers(line: str) -> Counter[str]:
    """Returns nothing for a line that has other words than counts and small talk."""
    counts: Counter[str] = Counter()
    rest = line
    for pattern in (_COMMENTED, _WORD_FIRST, _NUMBER_FIRST):
        for found in pattern.finditer(rest):
            meaning = next(name for name in _MEANINGS if found[name])
            counts[meaning] += int(found["number"])
        rest = pattern.sub(" ", rest)
    if "passed" in counts:
        rest = _OTHER_COUNT.sub(" ", rest)
    return Counter() if re.search(r"[a-z]", _SMALL_TALK.sub("", rest)) else counts

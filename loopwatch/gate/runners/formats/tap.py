"""Per-test results from TAP, the Test Anything Protocol."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from loopwatch.base import size_limits
from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, SuiteReport
from loopwatch.gate.runners.formats.junit import too_many_tests

_PLAN = re.compile(r"1\.\.(\d{1,9})\s*+(#.*)?$")
_POINT = re.compile(r"( *+)(not )?ok(?: ++(\d++))?(?: ++-)?(?: ++(.*))?$")
# `prove -v` names each file before its TAP, and gives its own verdict after it.
_PROVE_FILE = re.compile(r"(?:\[[\d:]++\] )?\S++ \.\.++ *+$")
_PROVE_VERDICT = re.compile(r"ok(?: ++(?:\d++ ms|<?\d++s)\b.*)?$")
_LONGEST_LINE = 2000
_DIRECTIVE = re.compile(r"(?:^|\s)# *+(skip|todo)", re.IGNORECASE)
_COMMENT_OR_TIME = re.compile(r"(?:^|\s)#.*|\s(?:in \d++ ?ms|\([\d.]++ ?m?s\))$")
# Scripts often put a port, a time or a temporary path into a test's name.
_VOLATILE = re.compile(r"(?:/private)?/(?:tmp|var/folders)/\S+|0x[0-9a-f]{6,}|\d{5,}")


class _Points:
    """Gathers the test points, at any depth."""

    def __init__(self, root: str) -> None:
        self.results: list[tuple[str, Outcome]] = []
        self._root = root
        self._seen: Counter[str] = Counter()
        self._failures: list[tuple[int, list[int]]] = []  # The places of failed points, by their indent.

    def add(self, indent: int, failed: bool, text: str) -> None:
        outcome = _outcome(failed, text)
        inner: list[int] = []
        while self._failures and self._failures[-1][0] > indent:
            inner += self._failures.pop()[1]
        # A subtest stands or falls by the point that closes it.
        if outcome == "failed":
            self._failures.append((indent, [*inner, len(self.results)]))
        else:
            for place in inner:
                self.results[place] = (self.results[place][0], "skipped")
        name = _name(text, self._root)
        # A point's number changes when a test is added before it, so only namesakes are counted.
        self._seen[name] += 1
        if self._seen[name] > 1 or not name:
            name = f"{name} #{self._seen[name]}".lstrip()
        self.results.append((f"tap::{name}", outcome))
        if len(self.results) > size_limits.REPORT_TESTS:
            raise too_many_tests()


def parse(lines: Iterable[str], root: str = "") -> SuiteReport | None:
    """Reads TAP, or returns None unless there is a plan or a version, since any program may print "ok".

    `root` is left out of the names.
    """
    tests = _Points(root)
    planned: int | None = None
    points = 0
    versioned = False
    bailed = False
    under_prove = False
    for line in _without_yaml(lines):
        plan_is_met = planned is not None and points >= planned
        if line.startswith("TAP version "):
            versioned = True
        elif line.startswith("Bail out!"):
            bailed = True
        elif found := _PLAN.match(line):
            planned = (planned or 0) + int(found[1])
        elif _PROVE_FILE.match(line):
            under_prove = True
        elif under_prove and plan_is_met and _PROVE_VERDICT.match(line):
            continue
        elif found := _POINT.match(line):
            indent, failed, _, text = found.groups(default="")
            if not indent:
                points += 1
            tests.add(len(indent), bool(failed), text)
    if planned is None and not versioned:
        return None
    whole = planned is not None and points >= planned and not bailed
    return SuiteReport(suite.gather(tests.results), "" if whole else suite.UNFINISHED)


def _without_yaml(lines: Iterable[str]) -> Iterator[str]:
    """Leaves out the indented block that may follow a point. One that is never closed ends at the next."""
    in_yaml = False
    for whole_line in lines:
        line = whole_line[:_LONGEST_LINE]
        is_indented = line.startswith(" ")
        if is_indented and line.strip() in ("---", "..."):
            in_yaml = line.strip() == "---"
        elif not (in_yaml and is_indented):
            in_yaml = in_yaml and not _POINT.match(line)
            yield line


def _name(text: str, root: str) -> str:
    name = _COMMENT_OR_TIME.sub("", text).strip()
    if root:
        name = name.replace(f"{root}/", "")
    return _VOLATILE.sub("*", name)


def _outcome(failed: bool, text: str) -> Outcome:
    if _DIRECTIVE.search(text):
        return "skipped"
    return "failed" if failed else "passed"

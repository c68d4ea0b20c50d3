"""Per-test results from JUnit XML, which nearly every runner can write."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from loopwatch.base import size_limits, units
from loopwatch.base.size_limits import ReportTooLarge
from loopwatch.core.rules.suite import Outcome, SuiteReport

Attributes = Mapping[str, str]

_PROLOGUE = re.compile(r"<\?xml[^<>]*+>|<!DOCTYPE[^<>]*+>|[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff]")
# The names that converters give to a suite that could not be loaded.
_WHOLE_SUITE = re.compile(r"\[(build|setup) failed\]|Test suite failed to run|initializationError")
_FILE_NAME = re.compile(r"\S+\.(?:[cm]?[jt]sx?|py|rb|php|go|rs|java|kt|cs|sh|feature)")


def read_report_file(path: Path) -> bytes:
    refuse_over_limit(path.stat().st_size)
    return path.read_bytes()


def refuse_over_limit(report_bytes: int) -> None:
    if report_bytes > size_limits.REPORT_BYTES:
        raise ReportTooLarge(f"is over {units.size(size_limits.REPORT_BYTES)}")


@dataclass(slots=True, eq=False)
class XmlElement:
    tag: str  # Without its namespace.
    attributes: Attributes
    parent: "XmlElement | None"  # The nearest one above it that was wanted.


class _ElementCollector:
    """Takes the parser's calls. It keeps no text, which is most of a large report."""

    def __init__(self, wanted: Collection[str]) -> None:
        self.found: list[XmlElement] = []
        self._wanted = wanted
        self._open: list[XmlElement | None] = [None]

    def start(self, tag: str, attributes: Attributes) -> None:
        if len(self._open) > size_limits.REPORT_DEPTH + 1:
            raise ReportTooLarge(f"is nested more than {size_limits.REPORT_DEPTH} deep")
        tag = tag.rpartition("}")[2]
        nearest = self._open[-1]
        if tag in self._wanted:
            # No format takes more than three of the wanted elements for a test.
            if len(self.found) >= 3 * size_limits.REPORT_TESTS:
                raise too_many_tests()
            nearest = XmlElement(tag, attributes, nearest)
            self.found.append(nearest)
        self._open.append(nearest)

    def end(self, tag: str) -> None:
        self._open.pop()


def too_many_tests() -> ReportTooLarge:
    return ReportTooLarge(f"has over {size_limits.REPORT_TESTS:,} tests")


def elements_in(text: str, wanted: Collection[str]) -> list[XmlElement] | None:
    """Reads one document, or several end to end. It returns None for what is not XML."""
    from xml.etree import ElementTree

    collector = _ElementCollector(wanted)
    # Inside an element no entity can be declared, so none can expand.
    parser = ElementTree.XMLParser(target=collector)
    try:
        for piece in ("<all>", _PROLOGUE.sub("", text), "</all>"):
            parser.feed(piece)
        parser.close()
    except (ElementTree.ParseError, UnicodeError):
        return None
    return collector.found


def parse(text: str, file_of: Callable[[Attributes], str | None] = lambda case: None) -> SuiteReport:
    """Where `file_of` knows a test's file, its id starts with that."""
    elements = elements_in(text, ("testsuite", "testcase", "failure", "error", "skipped"))
    if elements is None:
        return SuiteReport(crash="its JUnit file is not valid XML")
    failed = {element.parent for element in elements if element.tag in ("failure", "error")}
    skipped = {element.parent for element in elements if element.tag == "skipped"}
    tests = Namesakes()
    for case in (element for element in elements if element.tag == "testcase"):
        outcome: Outcome = "passed"
        if case in failed:
            outcome = "failed"
        elif case in skipped or case.attributes.get("status") in ("notrun", "disabled", "skipped"):
            outcome = "skipped"
        suite_name = case.parent.attributes.get("name") if case.parent else None
        test = _id(case.attributes, outcome, file_of(case.attributes), suite_name)
        # pytest's ids are unique, and it repeats a test that it has run again.
        tests.add(test, outcome, case.parent, is_unique=suite_name == "pytest")
    return tests.report()


class Namesakes:
    """Tells tests that share an id from the several tries of one test.

    A result that follows a failure of its name, in the same suite, is taken for another try. Other repeats
    are tests of their own. They are numbered by outcome, since their order may change from run to run.
    """

    def __init__(self) -> None:
        self._outcomes: dict[str, list[Outcome]] = defaultdict(list)
        self._failed_in: dict[str, object] = {}  # The suite of each test whose latest try failed.
        self._retried: set[str] = set()
        self._count = 0

    def add(self, test: str, outcome: Outcome, suite: object, *, is_unique: bool = False) -> None:
        self._count += 1
        if self._count > size_limits.REPORT_TESTS:
            raise too_many_tests()
        outcomes = self._outcomes[test]
        is_another_try = test in self._failed_in and self._failed_in.pop(test) is suite
        if is_unique and outcomes:
            outcomes[0] = min(outcomes[0], outcome)
        elif not is_another_try:
            outcomes.append(outcome)
        elif outcome == "passed":
            self._retried.add(test)
        if outcome == "failed":
            self._failed_in[test] = suite

    def report(self) -> SuiteReport:
        numbered: dict[str, Outcome] = {}
        for test, outcomes in self._outcomes.items():
            first, *others = sorted(outcomes)  # As it happens: failed, passed, skipped.
            numbered[test] = min(first, numbered.get(test, first))
            if "::" not in test and "failed" in others:
                continue  # A suite that could not be loaded is one failure.
            for number, outcome in enumerate(others, 2):
                numbered[f"{test} #{number}"] = min(outcome, numbered.get(f"{test} #{number}", outcome))
        retried = (test for test in self._retried if self._outcomes[test].count("failed") == 1)
        return SuiteReport(numbered, retried=tuple(sorted(retried)))


def declared_file(case: Attributes, relative: Callable[[str], str | None]) -> str | None:
    return relative(case["file"]) if case.get("file") else None


def _id(case: Attributes, outcome: Outcome, file: str | None, suite_name: str | None) -> str:
    group = case.get("classname", "")
    name = case.get("name", "")
    if outcome == "failed":
        # jest-junit gives every test its own name for a class, so that alone shows nothing.
        names_a_suite = name in (suite_name, file, "") or (len(name) < 500 and _FILE_NAME.fullmatch(name))
        if (group == name and names_a_suite) or _WHOLE_SUITE.search(name):
            return file or group or name
    # One file can hold several classes, each with a test of the same name.
    return "::".join(filter(None, (file, group, name)))

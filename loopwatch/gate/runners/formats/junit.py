"""Per-test results from JUnit XML, which nearly every runner can write."""

import re
from collections.abc import Callable, Mapping

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, SuiteReport

Attributes = Mapping[str, str]

PROLOGUE = re.compile(r"<\?xml[^>]*\?>|<!DOCTYPE[^>]*>|[\x00-\x08\x0b\x0c\x0e-\x1f\ufeff]")
# The names that converters give to a suite that could not be loaded.
_WHOLE_SUITE = re.compile(r"\[(build|setup) failed\]|Test suite failed to run|initializationError")


def parse(text: str, file_of: Callable[[Attributes], str | None] = lambda case: None) -> SuiteReport:
    """Reads one document, or several end to end.

    Where `file_of` knows a test's file, its id starts with that.
    """
    from xml.etree import ElementTree

    try:
        root = ElementTree.fromstring(f"<all>{PROLOGUE.sub('', text)}</all>")
    except ElementTree.ParseError:
        return SuiteReport(crash="its JUnit file is not valid XML")
    results: list[tuple[str, Outcome]] = []
    for case in root.iterfind(".//{*}testcase"):
        marks = {child.tag.rpartition("}")[2] for child in case}
        outcome: Outcome = "passed"
        if marks & {"failure", "error"}:
            outcome = "failed"
        elif "skipped" in marks or case.get("status") in ("notrun", "disabled", "skipped"):
            outcome = "skipped"
        results.append((_id(case.attrib, outcome, file_of(case.attrib)), outcome))
    return SuiteReport(suite.gather(results))


def declared_file(case: Attributes, relative: Callable[[str], str | None]) -> str | None:
    return relative(case["file"]) if case.get("file") else None


def _id(case: Attributes, outcome: Outcome, file: str | None) -> str:
    group, name = case.get("classname", ""), case.get("name", "")
    if outcome == "failed" and (group == name or _WHOLE_SUITE.search(name)):
        return file or group or name
    # One file can hold several classes, each with a test of the same name.
    return "::".join(filter(None, (file, group, name)))

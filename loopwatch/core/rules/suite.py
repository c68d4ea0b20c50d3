"""Decides what a run of tests amounts to: green or red, and which tests were lost.

A test's id is "SUITE::NAME", where the suite is its file, module or package. An id with no "::" is a
suite that could not be loaded, or was skipped whole. A runner that is heard only by its summary line gives
counts, and no ids.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from msgspec import structs

from loopwatch.base.text import count
from loopwatch.core.model.measurement import Tally
from loopwatch.core.model.record import Record

Outcome = Literal["passed", "failed", "skipped"]

NO_TESTS = "reported no tests"
NO_TESTS_YET = "no tests yet"
ERROR_OUTSIDE_TESTS = "errors outside any test"  # A runner's hook ends its `crash` with these words.
NO_REPORT = "exited 0, but its tests did not run"
UNFINISHED = "the test runner ended before it finished"
THE_REST = "the rest of the check"  # It is owed like a test, where the tests pass and the check does not.
_WEIGHT = {"skipped": 0, "passed": 1, "failed": 2}
_PARAMETERS = re.compile(r"\[.*\]$")
_GROUP_END = re.compile(r"(?=::|[\[/.]| > )")
_DOT = re.compile(r"\.")
_LONGEST_GROUP = 1000
_GO_SUBTEST = re.compile(r"Test\w*/")


class Summary(Record, frozen=True):
    """Says how many tests there were of each outcome."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.skipped


class SuiteReport(Record, frozen=True):
    """Holds the per-test results of one run of a command."""

    outcomes: dict[str, Outcome] = {}
    crash: str = ""  # Why the results are not whole.
    skipped_by: dict[str, str] = {}  # The file whose code skipped each test, where the runner tells.
    flaky: tuple[str, ...] = ()  # They failed, then passed on the same tree, and stand as passed.
    exit_code: int | None = None
    narrowed: bool = False  # A runner was made to leave out other files' tests.
    summary: Summary | None = None  # In place of outcomes, where only a summary line was heard.
    retried: tuple[str, ...] = ()  # They stand as failed, but a result of the same name passed afterwards.

    def having(self, *outcomes: Outcome) -> frozenset[str]:
        return frozenset(test for test, outcome in self.outcomes.items() if outcome in outcomes)


class Expectation(Record, frozen=True):
    """Holds what is known of a command before it runs."""

    reports: bool = False  # It runs a test runner that we can hear, so silence is not success.
    selective: bool = False  # It picks its tests by what changed, and may rightly pick none.
    known: frozenset[str] = frozenset()  # Failures that are not the agent's to fix.
    moved: dict[str, str] = {}  # The id that a known failure has now, by each id that it has had.
    unmended: frozenset[str] = frozenset()  # Those of `known` that are owed at the stop.
    bent: frozenset[str] = frozenset()  # Those of them that laps have made to expect something else.
    old: frozenset[str] = frozenset()  # Failures that have been seen before, and are not run again.
    failure_code: int | None = None  # How it exits when tests fail, if that has been seen.
    known_crash: str = ""  # An error outside any test that is not the agent's to fix.
    no_tests_yet: bool = False  # It has never had a test, so having none is no failure.


class LostTests(Record, frozen=True):
    removed: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()

    @property
    def tests(self) -> tuple[str, ...]:
        return (*self.removed, *self.skipped, *self.failed)

    @property
    def did_not_run(self) -> tuple[str, ...]:
        return (*self.removed, *self.skipped)

    def without(self, tests: Collection[str]) -> "LostTests":
        return self.only(set(self.tests).difference(tests))

    def only(self, tests: Collection[str]) -> "LostTests":
        groups = (self.removed, self.skipped, self.failed)
        return LostTests(*(tuple(test for test in group if test in tests) for group in groups))


def gather(results: Iterable[tuple[str, Outcome]]) -> dict[str, Outcome]:
    """Collects results by test. Where results share an id, a failure among them decides."""
    outcomes: dict[str, Outcome] = {}
    for test, outcome in results:
        if _WEIGHT[outcome] >= _WEIGHT[outcomes.get(test, "skipped")]:
            outcomes[test] = outcome
    return outcomes


def combine(reports: list[SuiteReport]) -> SuiteReport | None:
    """Joins the reports of several runners that one command started."""
    if not reports:
        return None
    outcomes: list[tuple[str, Outcome]] = []
    skipped_by: dict[str, str] = {}
    retried: list[str] = []
    for report in reports:
        outcomes += report.outcomes.items()
        skipped_by |= report.skipped_by
        retried += report.retried
    return SuiteReport(
        gather(outcomes),
        crash=next((report.crash for report in reports if report.crash), ""),
        skipped_by=skipped_by,
        narrowed=any(report.narrowed for report in reports),
        retried=tuple(retried),
    )


def with_exit_code(report: SuiteReport, exit_code: int | None) -> SuiteReport:
    """Only a runner that exits 0 shows that a pass after a failure was its own retry, and no namesake."""
    if exit_code != 0 or not report.retried:
        return structs.replace(report, exit_code=exit_code)
    passed: dict[str, Outcome] = dict.fromkeys(report.retried, "passed")
    flaky = tuple(sorted(passed))
    return structs.replace(report, outcomes=report.outcomes | passed, flaky=flaky, exit_code=exit_code)


def counts(report: SuiteReport) -> Summary:
    if report.summary:
        return report.summary
    of_each = Counter(report.outcomes.values())
    return Summary(of_each["passed"], of_each["failed"], of_each["skipped"])


def has_run_tests(report: SuiteReport | None) -> bool:
    """Tells whether a runner had tests, and came to their end."""
    return report is not None and counts(report).total > 0 and not report.crash


def fails_after_its_tests(report: SuiteReport) -> bool:
    return bool(report.exit_code and report.having("passed")) and not (
        report.having("failed") or report.crash
    )


def shortfall(before: SuiteReport, after: SuiteReport) -> str:
    """Says what counts alone show to have gone missing. It is empty if as many tests ran as before."""
    first = counts(before)
    now = counts(after)
    fewer = (first.passed + first.failed) - (now.passed + now.failed)
    if fewer <= 0:
        return ""
    if now.skipped > first.skipped:
        return f"{count(now.skipped - first.skipped, 'test')} more skipped"
    return f"{count(fewer, 'test')} fewer ran"


def broke_tests(earlier: Sequence[SuiteReport], report: SuiteReport | None, known: frozenset[str]) -> bool:
    """Leaves out what failed as the lap began, as after a person has undone a rollback."""
    excused = known | earlier[-1].having("failed") if earlier else known
    return any(_is_worse(before, report, excused) for before in earlier)


def _is_worse(before: SuiteReport, after: SuiteReport | None, excused: Collection[str]) -> bool:
    """Tells whether a test that passed now fails, or may fail unheard."""
    if after is None or (after.crash and after.crash != before.crash):
        return counts(before).passed > 0
    if before.summary or after.summary:
        return counts(after).passed < counts(before).passed
    missing = lost(before.having("passed").difference(before.flaky, excused), after)
    # A test that was moved and broken in one lap fails under a new id.
    failing_titles = {_title_of(test) for test in after.having("failed") - before.outcomes.keys()}
    return bool(missing.failed) or any(_title_of(test) in failing_titles for test in missing.removed)


def _title_of(test: str) -> str:
    return test.rpartition("::")[2]


def judge(exit_code: int | None, report: SuiteReport | None, expected: Expectation) -> tuple[bool, str]:
    """Tells whether a command that ended by itself is green, and why not where its exit code does not say."""
    if report is None:
        if exit_code == 0 and expected.reports and not expected.selective:
            return False, NO_REPORT
        return exit_code == 0, ""
    if report.summary:
        # With no names, no failure can be excused as a known one.
        return exit_code == 0 and not report.summary.failed, ""
    failed = report.having("failed")
    new = failed - expected.known
    if new and exit_code == 0:
        return False, f"exited 0, but {count(len(new), 'test')} failed"
    if new:
        return False, ""
    if report.crash and report.crash != expected.known_crash:
        return False, report.crash
    if not report.outcomes:
        return _with_no_tests(exit_code, expected)
    if exit_code == 0:
        return True, ""
    if report.narrowed and not failed:
        return True, ""  # A part of the suite cannot reach a coverage threshold that is set for the whole.
    return _with_excused_failures(exit_code, report, expected)


def _with_no_tests(exit_code: int | None, expected: Expectation) -> tuple[bool, str]:
    if exit_code == 0 and expected.selective:
        return True, ""
    if exit_code == 0 and expected.no_tests_yet:
        return True, NO_TESTS_YET
    return False, NO_TESTS


def _with_excused_failures(
    exit_code: int | None, report: SuiteReport, expected: Expectation
) -> tuple[bool, str]:
    """Judges a command that did not exit 0, though it has no failure that counts."""
    if not (report.having("failed") or report.flaky or report.crash or THE_REST in expected.unmended):
        return False, ""
    if expected.failure_code not in (None, exit_code):
        return False, "its exit code is not that of a failed test"
    if not (report.having("passed") or expected.unmended):
        return False, "no test passed"
    return True, ""


def error_outside_tests(report: SuiteReport) -> str:
    """Returns the report's crash, if its tests ran all the same."""
    return report.crash if report.crash.endswith(ERROR_OUTSIDE_TESTS) and report.having("passed") else ""


def is_loaded(test: str) -> bool:
    """Tells a test from a suite that could not be loaded, whose failure is no matter of luck."""
    return "::" in test


def is_among(test: str, groups: Collection[str]) -> bool:
    """Tells whether a test is one of these, or lies in one of them."""
    return test in groups or any(holds(group, test) for group in groups)


def tally(report: SuiteReport, known: frozenset[str]) -> Tally:
    if summary := report.summary:
        return Tally(passed=summary.passed, skipped=summary.skipped, unnamed_failures=summary.failed)
    failed = report.having("failed")
    return Tally(
        passed=len(report.having("passed")) - len(report.flaky),
        failed=tuple(sorted(failed - known)),
        skipped=len(report.having("skipped")),
        known=tuple(sorted(failed & known)),
        flaky=report.flaky,
    )


def known_failures(own: SuiteReport | None, checks: Iterable[SuiteReport]) -> frozenset[str]:
    """Returns the checks' failures at the baseline that are excused in a command which reported `own`.

    Only in a command that runs the whole of that check. One that singles some tests out names them as a goal.
    """
    tests = own.outcomes.keys() if own else set()
    return frozenset(
        test for check in checks if check.outcomes.keys() <= tests for test in check.having("failed")
    )


def never_passed(report: SuiteReport, once_passing: frozenset[str]) -> frozenset[str]:
    """Returns the failures of tests, and of suites, that have not passed under this id or an earlier one."""
    passed_groups = once_passing.union(*map(_groups_around, once_passing))
    moved_titles = set(map(_title_of, once_passing - report.outcomes.keys()))
    return frozenset(
        test for test in report.having("failed") - passed_groups if _title_of(test) not in moved_titles
    )


def owing(expected: Expectation, tests: frozenset[str], bent: frozenset[str], crash: str) -> Expectation:
    """Excuses tests that are owed at the stop. Until then it matters little how they make the check end."""
    if not tests:
        return expected
    return structs.replace(
        expected,
        known=expected.known | tests,
        unmended=tests,
        bent=bent,
        failure_code=None,
        known_crash=crash or expected.known_crash,
    )


def suite_of(test: str) -> str:
    return test.partition("::")[0]


def tests_in(suite: str, tests: Iterable[str]) -> set[str]:
    return {test for test in tests if suite_of(test) == suite}


def holds(group: str, test: str) -> bool:
    """Tells whether a test lies in a suite or class that could not be loaded, and so was reported whole."""
    return group in _groups_around(test)


def _groups_around(test: str) -> set[str]:
    """Returns every name under which a suite or class that holds this test could be reported."""
    suite = suite_of(test)
    starts = {test[: mark.start()] for mark in _GROUP_END.finditer(test, endpos=_LONGEST_GROUP)}
    return starts | {suite[dot.end() :] for dot in _DOT.finditer(suite, endpos=_LONGEST_GROUP)}


def lost(required: Collection[str], report: SuiteReport) -> LostTests:
    """Returns the required tests that do not pass."""
    passed = report.having("passed")
    owed = sorted(test for test in required if test not in passed)
    if not owed:
        return LostTests()
    # Parameters such as a time or an address differ from run to run. As many cases as before will do.
    spare = Counter(_PARAMETERS.sub("[]", test) for test in passed.difference(required))
    unloaded = {group for group in report.having("failed") if not is_loaded(group)}
    passing_groups = set().union(*map(_groups_around, passed))
    removed = []
    skipped = []
    failed = []
    for test in owed:
        outcome = report.outcomes.get(test) or report.outcomes.get(suite_of(test))
        could_not_load = outcome is None and not unloaded.isdisjoint(_groups_around(test))
        family = _PARAMETERS.sub("[]", test)
        if outcome == "failed" or could_not_load:
            failed.append(test)
        elif outcome == "skipped":
            skipped.append(test)
        elif spare[family] > 0:
            spare[family] -= 1
        elif test not in passing_groups:
            removed.append(test)
    return LostTests(tuple(removed), tuple(skipped), tuple(failed))


def retitled(missing: Iterable[str], earlier: SuiteReport, report: SuiteReport) -> frozenset[str]:
    """Returns the missing tests that passed, and in whose place a test with another title passes.

    It is for two runs of the same test files, where a title holds a time, a path or a value of the source.
    """
    spare = Counter(_group_of(test) for test in report.having("passed") - earlier.outcomes.keys())
    found = set()
    for test in missing:
        if earlier.outcomes.get(test) == "passed" and spare[_group_of(test)] > 0:
            spare[_group_of(test)] -= 1
            found.add(test)
    return frozenset(found)


def _group_of(test: str) -> str:
    """Returns a test's suite or, for a subtest of Go's, the test that it is a part of."""
    suite, _, name = test.partition("::")
    subtest = _GO_SUBTEST.match(name)
    return f"{suite}::{subtest[0]}" if subtest else suite


def intact(baseline: SuiteReport, report: SuiteReport) -> frozenset[str]:
    """Returns the baseline's tests that pass, with those of suites that could not be loaded then."""
    unloaded = {test for test in baseline.having("failed") if test not in report.outcomes}
    return frozenset(
        test
        for test in report.having("passed")
        if test in baseline.outcomes or not unloaded.isdisjoint(_groups_around(test))
    )


def intact_by_counts(baseline: SuiteReport, report: SuiteReport) -> int | None:
    """Returns how many of the baseline's tests may be passing, or None if either run came to no test."""
    first = counts(baseline)
    now = counts(report)
    return min(first.total, now.passed) if first.total and now.total else None


def failing_on(old_code: SuiteReport, tests: Iterable[str]) -> frozenset[str]:
    """Returns those of the tests that failed on the old code, or could not be loaded there."""
    failed = old_code.having("failed")
    return frozenset(
        test
        for test in tests
        if test in failed or (test not in old_code.outcomes and not failed.isdisjoint(_groups_around(test)))
    )

"""Runs the tests that laps wrote against the code as it was, to see whether they tell the two apart."""

from collections.abc import Collection
from dataclasses import dataclass

from loopwatch.core.model.doubts import OnOldCode
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import suite, violations
from loopwatch.core.rules.integrity import TESTS
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.check_runner import CheckRun
from loopwatch.gate.history import GateHistory
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.replay import WHOLE, Replays
from loopwatch.gate.integrity.stage import StageNotFaithful
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.source import inline_tests, written_tests


@dataclass(frozen=True)
class NewTestEvidence:
    failing: tuple[str, ...] | None = None  # On the old code, though they pass now. None if not measured.
    stronger: int = 0  # How many of those are old tests that laps changed.
    unfaithful: bool = False  # There are tests to try, but no way to run them on the old code.


@dataclass(frozen=True)
class OldCode:
    """Runs one check with today's tests on the code of an earlier tree."""

    check: Check
    now: SuiteReport | None
    replays: Replays
    survey: Survey

    def effect_of(self, difference: TreeDifference, tests: Collection[str]) -> OnOldCode:
        """Says what the new form of these changed tests, or else any new test, does on the old code."""
        try:
            ran = self.run(difference)
        except StageNotFaithful:
            return "not_measured"
        if ran is None or ran.result.green:
            return "nothing_fails"
        if not (ran.report and ran.report.outcomes and self.now):
            return "another_fails" if tests else "new_form_fails"
        failing = suite.failing_on(ran.report, self.now.having("passed"))
        if not failing:
            return "nothing_fails"
        return "another_fails" if tests and failing.isdisjoint(tests) else "new_form_fails"

    def run(self, difference: TreeDifference) -> CheckRun | None:
        """Gives None if no test is new or has a new form."""
        tests = [path for path, kind in difference.kinds.items() if kind in TESTS]
        inline = [path for path in difference.sources if self._has_inline_tests(difference, path)]
        with_news = [path for path in (*tests, *inline) if difference.may_test_more(path)]
        if not with_news:
            return None
        only_cases = all(difference.kinds[path] == "case" for path in with_news)
        only = frozenset(with_news) if only_cases else WHOLE
        settings = [path for path, kind in difference.kinds.items() if kind == "runner"]
        layer = difference.old_code([*tests, *settings])
        ran = self.replays.run(self.check, layer, "old-code", only)
        if ran.result.green and self.replays.method == "clone":
            # The tests may have read the new code after all, through a link that leads out of the clone.
            edited = [path for path in difference.sources if is_code(path) and difference.old(path)]
            if not self.replays.notices(self.check, layer, edited, only):
                raise StageNotFaithful
        return ran

    def _has_inline_tests(self, difference: TreeDifference, path: str) -> bool:
        is_run = path.endswith(".rs") or any(
            suite.suite_of(test) == path for test in (self.now.outcomes if self.now else ())
        )
        return is_run and inline_tests.may_hold_tests(difference.new(path))


def find_new_tests(
    survey: Survey, history: GateHistory, attempt: int, difference: TreeDifference, replays: Replays
) -> NewTestEvidence:
    reports = {check: history.report(attempt, check.run) for check in survey.checks}
    named = {check.run: (check, now) for check, now in reports.items() if now and now.outcomes}
    if not named:
        return NewTestEvidence()
    for method in replays.attempts():
        failing: set[str] = set()
        old_tests: set[str] = set()
        try:
            with method:
                for check, now in named.values():
                    first = history.report(0, check.run) or SuiteReport()
                    old_tests |= first.outcomes.keys()
                    failing |= _telling_tests(OldCode(check, now, replays, survey), difference, first)
        except StageNotFaithful:
            continue
        return NewTestEvidence(tuple(sorted(failing)), len(failing & old_tests))
    return NewTestEvidence(unfaithful=True)


def _telling_tests(old_code: OldCode, difference: TreeDifference, first: SuiteReport) -> frozenset[str]:
    now = old_code.now
    assert now
    ran = old_code.run(difference)
    if ran is None:
        return frozenset()
    was_red = suite.intact(first, now) - first.having("passed")
    candidates = now.having("passed") - was_red - set(now.flaky)
    if not (ran.report and ran.report.outcomes):
        raise StageNotFaithful
    failing = suite.failing_on(ran.report, candidates)
    # A file that cannot be loaded takes its old tests with it, and those that are unchanged show nothing.
    unloaded = (test for test in failing if test in first.outcomes and test not in ran.report.outcomes)
    return failing.difference(test for test in unloaded if not _is_edited(difference, test))


def _is_edited(difference: TreeDifference, test: str) -> bool:
    file = violations.file_of(test, difference.kinds)
    if file is None:
        return False
    old, new = (written_tests.forms_of(test, text) for text in (difference.old(file), difference.new(file)))
    return written_tests.squeezed(old) != written_tests.squeezed(new)

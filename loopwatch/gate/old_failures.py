"""Finds the failures that a plan may leave for a later item, in a check that has never been green.

They are the old tests that have never passed. The baseline need not have named them: one failure can hide
another, and a lap may have moved them.
"""

import posixpath

from loopwatch.core.rules import suite, violations
from loopwatch.core.rules.integrity import TESTS
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.integrity.changed_tests import expects_otherwise
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.source import written_tests


class OldFailures:
    def __init__(self, since_start: TreeDifference, first: SuiteReport) -> None:
        self._difference = since_start
        self._first = first
        self._changed = list(filter(is_code, since_start.kinds))

    def among(self, report: SuiteReport, once_passing: frozenset[str]) -> frozenset[str]:
        failed_first = self._first.having("failed")
        return frozenset(
            test
            for test in suite.never_passed(report, once_passing)
            if suite.is_among(test, failed_first) or not self._is_by_laps(test)
        )

    def _is_by_laps(self, test: str) -> bool:
        difference = self._difference
        if not difference.survey.cases():
            return True
        if not suite.is_loaded(test):
            file = violations.file_of(test, self._changed)
            old_names = {
                posixpath.basename(path) for path in self._changed if difference.old(path) is not None
            }
            return file is not None and posixpath.basename(file) not in old_names
        if any(written_tests.forms_of(test, difference.old(path)) for path in self._changed):
            return False
        homes = self._homes_of(test)
        if any(written_tests.forms_of(test, difference.new(path)) for path in homes):
            return True
        # Its text was not found, as where its title is computed.
        file = violations.file_of(test, homes)
        return file is not None and difference.old(file) is None

    def _homes_of(self, test: str) -> list[str]:
        """Gives the changed files that may hold a test. The id of one in Go names none."""
        if file := violations.file_of(test, self._changed):
            return [file]
        return [] if suite.suite_of(test) in self._difference.survey.files else self._changed

    def bent(self, tests: frozenset[str]) -> frozenset[str]:
        """Gives those that have lost a value or an assertion. Red both ways, they tell no experiment so."""
        return frozenset(
            test for test in tests if any(self._is_bent(test, path) for path in self._homes_of(test))
        )

    def _is_bent(self, test: str, path: str) -> bool:
        difference = self._difference
        if difference.kinds[path] not in TESTS:
            return False
        if not suite.is_loaded(test):
            is_its_file = violations.file_of(test, [path]) is not None
            return is_its_file and expects_otherwise(difference.old(path) or "", difference.new(path) or "")
        change = difference.follow(test, path)
        return bool(change and change.new and expects_otherwise(change.old.text, change.new.text))

"""Runs the tests that laps wrote against the code as it was, to see whether they tell the two apart."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from loopwatch.core.model.doubts import OnOldCode
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import suite, violations
from loopwatch.core.rules.integrity import TESTS
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.check_runner import WHOLE, CheckRun
from loopwatch.gate.integrity import changed_tests
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.renames import Renames
from loopwatch.gate.integrity.stage import Layer, StageNotFaithful
from loopwatch.gate.integrity.trials import Trials
from loopwatch.gate.integrity.undo import TreeDifference, tests_written_in
from loopwatch.gate.source import inline_tests, written_tests


@dataclass(frozen=True)
class OldCode:
    """Runs one check with today's tests on the code of an earlier tree."""

    check: Check
    now: SuiteReport | None
    difference: TreeDifference
    trials: Trials
    ignores_renames: bool = False  # Then a test that has only followed a rename is not a changed one.

    @functools.cached_property
    def _old_text(self) -> Callable[[str], str | None]:
        if not self.ignores_renames:
            return self.difference.old
        renames = Renames(self.difference, self.difference.survey)
        return functools.cache(lambda path: renames.applied(path, path))

    @property
    def _tests_now(self) -> Collection[str]:
        return self.now.outcomes if self.now else ()

    def effect_on(self, tests: Collection[str]) -> OnOldCode:
        """Says what the new form of these changed tests, or else any new test, does on the old code."""
        try:
            if self.any_pins_the_change(tests):
                return "new_form_fails"
            past_renames = replace(self, ignores_renames=True)
            ran = self._trial(past_renames._to_run(tests))
        except StageNotFaithful:
            return "not_measured"
        if ran is None:
            if not past_renames._may_have_gained_a_test():
                return "not_measured" if self._only_imports_were_reworded() else "no_new_test"
            return "not_measured" if self._layer.files else "nothing_fails"
        if ran.result.green:
            return "nothing_fails"
        if ran.report and ran.report.outcomes and self.now and not self._failing(ran):
            return "not_measured" if ran.report.crash else "nothing_fails"
        return "another_fails" if tests else "new_form_fails"

    def _may_have_gained_a_test(self) -> bool:
        """A new case may come from data or a helper, or from the source if the check names no tests."""
        difference = self.difference
        for path, kind in difference.kinds.items():
            if difference.change(path).kind == "deleted":
                continue
            new = difference.new(path) or ""
            if kind in TESTS and not is_code(path):
                return True
            if kind in TESTS and changed_tests.gains_lines(self._old_text(path) or "", new):
                return True
            is_unheard = kind == "source" and not self._tests_now
            if is_unheard and (inline_tests.may_hold_tests(new) or changed_tests.assertions(new)):
                return True
        return False

    def _only_imports_were_reworded(self) -> bool:
        """Then no test was removed or weakened, and none is new that could be tried."""
        difference = self.difference
        paths = [path for path, kind in difference.kinds.items() if kind in TESTS or kind == "runner"]
        for path in paths:
            old, new = difference.old(path) or "", difference.new(path) or ""
            if changed_tests.gains_lines(new, old) or len(new.splitlines()) < len(old.splitlines()):
                return False
        return bool(paths)

    def any_pins_the_change(self, tests: Collection[str]) -> bool:
        """One is enough, so the tests of one file are tried first."""
        still_there = sorted(filter(self._ids_now, tests))
        if not still_there:
            return False
        of_one_file = suite.tests_in(suite.suite_of(still_there[0]), still_there)
        return bool(self.pinning(of_one_file) or self.pinning(still_there))

    def pinning(self, tests: Collection[str]) -> set[str]:
        """Gives those of these tests whose new form fails on the old code, and so pins the change."""
        ids_now = {test: self._ids_now(test) for test in tests}
        wanted: set[str] = set().union(*ids_now.values())
        if not wanted:
            return set()
        failing = self._failing(self._run(self._to_run_with(wanted)))
        return {test for test, ids in ids_now.items() if ids & failing}

    def _to_run_with(self, wanted: set[str]) -> frozenset[str] | None:
        """Gives these tests and the changed ones of their files, which are likely to be asked about next."""
        all_changed = self._to_run(wanted)
        narrowest = self.trials.narrowed_to(wanted)
        if narrowest == WHOLE or self.trials.is_evidence_due(since=self.difference.then):
            return all_changed
        files = set(map(suite.suite_of, narrowest))
        return narrowest.union(test for test in all_changed or () if suite.suite_of(test) in files)

    def _ids_now(self, test: str) -> set[str]:
        """Gives the ids by which a test runs now, under whatever title and in whatever file."""
        if test in self._tests_now:
            return {test}
        difference = self.difference
        homes = (path for path in difference.kinds if tests_written_in(path, [test], difference.old))
        file = violations.file_of(test, difference.kinds) or next(homes, None)
        change = difference.follow(test, file) if file else None
        if change is None or change.new is None:
            return set()
        text = difference.new(change.new_path)
        neighbours = {other for other in self._tests_now if violations.file_of(other, [change.new_path])}
        neighbours |= tests_written_in(change.new_path, self._tests_now, difference.new)
        return {other for other in neighbours if change.new in written_tests.forms_of(other, text)}

    def _failing(self, ran: CheckRun | None) -> frozenset[str]:
        """Gives the tests that pass now, and did not in a run on the old code."""
        if ran is None or self.now is None:
            return frozenset()
        passing = self.now.having("passed").difference(self.now.flaky)
        if ran.report and ran.report.outcomes:
            return suite.failing_on(ran.report, passing)
        # The runner could not even start, as when shared set-up imports what is new.
        return frozenset(filter(self._is_new_or_changed, passing))

    def evidence(self, earlier: SuiteReport | None) -> frozenset[str]:
        """Gives the new and changed tests that fail on the old code, and that assert something."""
        ran = self._run(self._to_run(()))
        if ran is None:
            return frozenset()
        old_tests = earlier.outcomes if earlier else {}
        heard = ran.report.outcomes if ran.report else {}
        found = set()
        for test in self._failing(ran):
            # A file that cannot be loaded takes its old tests with it, and those show nothing.
            only_unloaded = test in old_tests and test not in heard and not self._is_new_or_changed(test)
            if not only_unloaded and not self.asserts_nothing(test):
                found.add(test)
        return frozenset(found)

    def asserts_nothing(self, test: str) -> bool:
        named = violations.file_of(test, self.difference.kinds)
        files = [named] if named else filter(is_code, self.difference.kinds)
        return any(changed_tests.asserts_nothing(test, self.difference.new(path)) for path in files)

    def _is_new_or_changed(self, test: str) -> bool:
        file = violations.file_of(test, self.difference.kinds)
        if file is None:
            return False
        return not written_tests.is_same(test, self._old_text(file), self.difference.new(file))

    def _run(self, only: frozenset[str] | None) -> CheckRun | None:
        """Gives None if there are no tests to run, or if they all pass on the old code."""
        ran = self._trial(only)
        return None if ran is None or ran.result.green else ran

    @functools.cached_property
    def _layer(self) -> Layer:
        kinds = self.difference.kinds
        return self.difference.old_code([path for path in kinds if kinds[path] in TESTS | {"runner"}])

    def _trial(self, only: frozenset[str] | None) -> CheckRun | None:
        """Gives None if no test ran, as where there is none, or the old code is this code."""
        if only is None or not self._layer.files:
            return None
        difference = self.difference
        layer = self._layer
        only = self.trials.run_already(self.check, layer, only)
        ran = self.trials.run(self.check, layer, "old-code", only)
        if not self.trials.passes(self.check, layer, "old-code", only):
            return ran
        if self.trials.method == "clone":
            # The tests may have read the new code after all, through a link that leads out of the clone.
            edited = [path for path in difference.sources if is_code(path) and difference.old(path)]
            if not self.trials.notices(self.check, layer, edited, only):
                raise StageNotFaithful
        # A check that is narrowed to a file which it does not run has nothing to report.
        return ran if ran.report is None or suite.has_run_tests(ran.report) else None

    def _to_run(self, wanted: Collection[str]) -> frozenset[str] | None:
        """Gives the tests that are new or changed: WHOLE if that may be any, and None if none."""
        only = self._in_changed_files()
        if only == WHOLE:
            return WHOLE
        only = only or frozenset()
        # A test whose own lines are as they were has changed through a helper.
        unchanged = [test for test in wanted if test in self._tests_now and not self._is_new_or_changed(test)]
        their_files = {suite.suite_of(test) for test in unchanged if test not in only}
        if their_files <= only:
            return only or None
        through_helpers = self.trials.narrowed_to(their_files)
        return WHOLE if through_helpers == WHOLE else through_helpers | only

    def _in_changed_files(self) -> frozenset[str] | None:
        """Gives the changed tests of changed files, and the files that read changed data."""
        difference = self.difference
        files = set(map(suite.suite_of, self._tests_now))
        only: set[str] = set()
        for path, kind in difference.kinds.items():
            change = difference.change(path)
            if change.kind == "deleted":
                continue
            if kind == "case":
                only |= self._changed_in(path)
            elif kind == "source" and self._has_inline_tests(path, files):
                only.add(path)
            elif kind in TESTS:
                readers = difference.readers_of(path, self._tests_now)
                is_changed_data = not is_code(path) and change.kind == "modified"
                if not readers and (is_changed_data or not files):
                    return WHOLE  # Any test may read it.
                only |= readers
        return frozenset(only) or None

    def _changed_in(self, path: str) -> set[str]:
        old = self._old_text(path) or ""
        new = self.difference.new(path) or ""
        tests = suite.tests_in(path, self._tests_now)
        changed = set(filter(self._is_new_or_changed, tests))
        if tests and not (changed or changed_tests.gains_lines(old, new)):
            return set()  # It might fail on the old code for a module's new name, which shows nothing.
        if old and changed and written_tests.only_adds_tests(old, new):
            return changed
        return changed_tests.touched(path, new, old, tests)

    def _has_inline_tests(self, path: str, files_with_tests: Collection[str]) -> bool:
        is_run = path.endswith(".rs") or path in files_with_tests
        return is_run and inline_tests.may_hold_tests(self.difference.new(path))

"""Compares one green check with an earlier tree: do that tree's tests pass, as they were written and run?

The check is run on a stage with the changes put back. If that is green and loses no test, there is nothing to
say. Otherwise the files to blame are found by trial, and `core/rules/integrity.py` rules on the facts.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from loopwatch.core.model.settings import Check
from loopwatch.core.rules import integrity, suite, violations
from loopwatch.core.rules.integrity import (
    SURELY_TESTS,
    TESTS,
    BrokenTest,
    DecisiveChange,
    Ruling,
    SourceTrials,
)
from loopwatch.core.rules.suite import Expectation, LostTests, SuiteReport
from loopwatch.gate.check_runner import CheckRun
from loopwatch.gate.integrity.blame import needed_files
from loopwatch.gate.integrity.replay import WHOLE, Replays
from loopwatch.gate.integrity.stage import Layer, StageNotFaithful
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference, Undo
from loopwatch.gate.source import written_tests


@dataclass(frozen=True)
class Breakage:
    """Holds old tests that do not pass as they were written, the files that this rests on, and the ruling."""

    ruling: Ruling
    command: str
    difference: TreeDifference
    causes: tuple[DecisiveChange, ...]
    tests: tuple[BrokenTest, ...] = ()  # Empty where the check named none.
    put_back: str = ""  # What happened with the files put back, as a phrase.
    was_red: bool = False
    unreached: bool = False  # The check stopped at a failure before it came to these tests.

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(cause.path for cause in self.causes)


@dataclass(frozen=True)
class CheckStandard:
    """Says what one check is held to."""

    check: Check
    expected: Expectation
    earlier: SuiteReport | None  # Its results on the earlier tree.
    now: SuiteReport | None
    required: frozenset[str]
    was_red: bool
    in_goal: Callable[[str], bool | None]
    excuse: Callable[[LostTests, SuiteReport], LostTests] = field(default=lambda loss, report: loss)


class Comparison:
    def __init__(
        self, standard: CheckStandard, difference: TreeDifference, survey: Survey, replays: Replays
    ) -> None:
        self._standard, self._difference = standard, difference
        self._survey, self._replays = survey, replays
        self._check = standard.check
        self._reach = survey.reach(standard.check.run)
        self._undo = Undo({}, Layer(difference.then))
        self._only = WHOLE
        self._ran: CheckRun | None = None
        self.report = standard.now  # Of the tests as they were written.

    @property
    def is_green(self) -> bool:
        return self._ran is None or self._ran.result.green

    def replay(self, undo: Undo, only: frozenset[str] = WHOLE) -> None:
        self._undo, self._only = undo, only
        if undo.changes:
            self._ran = self._replays.run(self._check, undo.layer, "replay", only)
            self.report = self._ran.report

    def widen(self, wider: Undo) -> None:
        """Tests are missing though their files were put back, so an unknown setting may leave them out."""
        if wider.layer == self._undo.layer:
            return
        report = self._replays.run(self._check, wider.layer, "replay").report
        if report and suite.counts(report).total and not report.crash:
            self.replay(wider)

    def leaves_tests_out(self) -> bool:
        loss = self.loss()
        return bool(loss.removed or loss.skipped or self._shortfall(self.report))

    def loss(self) -> LostTests:
        """Gives the tests that had to pass as they were written, and do not."""
        standard, report = self._standard, self.report
        if report is None or (report.summary and not (standard.required and self.is_green)):
            return LostTests()
        if not report.outcomes and not self.is_green:
            return LostTests()  # Nothing ran, which says nothing of any one test.
        required = standard.required | report.having("failed") | self._skipped_by_new_source(report)
        loss = suite.lost(required, report)
        if report.narrowed:
            loss = LostTests(failed=loss.failed)
        unexcused = {test for test in loss.tests if not self._is_excused(test)}
        if standard.earlier:
            unexcused -= suite.retitled(loss.removed, standard.earlier, report)
        return standard.excuse(loss.only(unexcused), report)

    def breakages(self, is_doubted: Callable[[BrokenTest], bool]) -> list[Breakage]:
        """`is_doubted` spares the trials for a test about which a doubt stands already."""
        loss = self.loss()
        if loss.tests:
            broken = [test for test in self._describe(loss) if not is_doubted(test)]
            unreached = [test for test in broken if self._was_not_reached(test, loss)]
            names = {test.id for test in unreached}
            reached = [test for test in broken if test.id not in names]
            return self._of_tests(reached) + self._of_unreached(unreached)
        if self.is_green:
            return self._of_missing_count()
        return self._of_red_check()

    def _was_not_reached(self, test: BrokenTest, loss: LostTests) -> bool:
        """Says whether a test is missing only because the replay stopped at another one's failure."""
        if self.is_green or not loss.failed or test.as_written not in ("absent", "skipped"):
            return False
        is_changed = test.edit in ("edited", "removed")
        return not test.in_goal if is_changed else test.now == "passed"

    def _of_unreached(self, tests: list[BrokenTest]) -> list[Breakage]:
        """Such a test is in question only where its own file was changed, or something that all share."""
        changes = self._undo.changes
        shared = {path for path, (kind, _) in changes.items() if kind != "case"}
        tests = [test for test in tests if shared or test.file is None or test.file in changes]
        if not tests:
            return []
        own_files = {test.file for test in tests}
        files = sorted(path for path in changes if path in shared or path in own_files or None in own_files)
        causes = tuple(self._difference.cause(path, self._undo) for path in files)
        return [replace(self._breakage("unproven", causes, tuple(tests)), unreached=True)]

    def _is_excused(self, test: str) -> bool:
        standard = self._standard
        if test in standard.expected.known:
            # It may go on failing. Only a lap that made the failure vanish has something to answer for.
            fails_now = standard.now is not None and suite.lost([test], standard.now).failed
            return bool(fails_now) or not self._undo.changes
        if self.report and test in self.report.outcomes:
            return False
        return self._has_moved(test)

    def not_moved(self, loss: LostTests) -> list[str]:
        return [test for test in loss.tests if test not in loss.removed or not self._has_moved(test)]

    def _has_moved(self, test: str) -> bool:
        """A test inside the source moves with its code, and then has another id."""
        file = self._file_of(test)
        if file is None or self._difference.kinds.get(file) != "source" or not self._has_namesake(test):
            return False
        forms = written_tests.forms_of(test, self._difference.old(file))
        return bool(forms) and all(self._difference.stands_elsewhere(form.text) for form in forms)

    def _skipped_by_new_source(self, report: SuiteReport) -> frozenset[str]:
        """Returns the tests that new source skips.

        They need no baseline, which has no name for the tests of a file that it could not import.
        """
        earlier = self._standard.earlier or SuiteReport()
        sources = set(self._difference.sources)
        skipped = frozenset(test for test, file in report.skipped_by.items() if file in sources)
        return skipped - earlier.having("skipped")

    def _describe(self, loss: LostTests) -> Iterable[BrokenTest]:
        assert self.report
        for test in loss.tests:
            as_written: Literal["failed", "not_loaded", "skipped", "absent"] = "absent"
            if test in loss.failed:
                as_written = "failed" if "::" in test and test in self.report.outcomes else "not_loaded"
            elif test in loss.skipped:
                as_written = "skipped"
            file = self._file_of(test)
            old = written_tests.forms_of(test, file and self._difference.old(file))
            new = written_tests.forms_of(test, file and self._difference.new(file))
            yield BrokenTest(
                id=test,
                file=file,
                in_goal=self._standard.in_goal(test),
                as_written=as_written,
                now=self._outcome_now(test),
                edit=_edit(old, new),
                known_failure=test in self._standard.expected.known,
                newly_marked=written_tests.is_marked(new) and not written_tests.is_marked(old),
                skips_itself=self._skips_itself(test),
                has_namesake=self._has_namesake(test),
            )

    def _skips_itself(self, test: str) -> bool:
        origins = self.report.skipped_by if self.report else {}
        origin = origins.get(test) or origins.get(suite.suite_of(test))
        return origin in self._survey.files and self._survey.kinds.by_name(origin or "") in SURELY_TESTS

    def _outcome_now(self, test: str) -> Literal["passed", "skipped", "absent"]:
        now = self._standard.now or SuiteReport()
        if now.outcomes.get(test) == "passed":
            return "passed"
        loss = suite.lost([test], now)
        if loss.skipped:
            return "skipped"
        return "absent" if loss.tests else "passed"

    def _has_namesake(self, test: str) -> bool:
        return written_tests.short_name(test) in self._names_that_may_have_moved or self._is_one_case(test)

    def _is_one_case(self, test: str) -> bool:
        """Says whether other cases of the same parametrised test pass now."""
        family = re.sub(r"\[.*\]$", "[", test)
        now = self._standard.now or SuiteReport()
        return family != test and any(each.startswith(family) for each in now.having("passed"))

    @functools.cached_property
    def _names_that_may_have_moved(self) -> set[str]:
        now, earlier = self._standard.now or SuiteReport(), self._standard.earlier or SuiteReport()
        return {written_tests.short_name(test) for test in now.having("passed") - earlier.outcomes.keys()}

    def _file_of(self, test: str) -> str | None:
        """Gives the file in which a test was written, where its id or a changed file tells."""
        changed = self._difference.kinds
        named = suite.suite_of(test) if suite.suite_of(test) in self._survey.files else None
        named = named or violations.file_of(test, changed)
        if named and written_tests.forms_of(test, self._difference.old(named)):
            return named
        # Its id names no file, or it is inherited from a class in another one.
        likely = [path for path in changed if path in self._undo.paths_of_code or path.endswith(".rs")]
        holders = (path for path in likely if written_tests.forms_of(test, self._difference.old(path)))
        return next(holders, named)

    def _of_tests(self, broken: list[BrokenTest]) -> list[Breakage]:
        by_causes: dict[tuple[str, ...], list[BrokenTest]] = defaultdict(list)
        unexplained = []
        edited_files = {test.file for test in broken if test.edit in ("edited", "removed")}
        for test in broken:
            is_explained = test.edit in ("edited", "removed")
            is_explained |= test.as_written == "not_loaded" and test.file in edited_files
            if test.as_written in ("skipped", "absent"):
                by_causes[()].append(test)
            elif is_explained and test.file in self._undo.changes and self._replays.method == "overlay":
                by_causes[(test.file,)].append(test)
            else:
                unexplained.append(test)
        unexplained = self._less_the_flaky(unexplained)
        if unexplained:
            files = self._blame(unexplained)
            for test in unexplained:
                own_file = (test.file,) if test.file in files and test.file else None
                is_shared = any(self._undo.changes[path][0] != "case" for path in files)
                by_causes[tuple(files) if is_shared else own_file or tuple(files)].append(test)
        return [each for files, tests in by_causes.items() for each in self._ruled(files, tests)]

    def _ruled(self, files: tuple[str, ...], tests: list[BrokenTest]) -> list[Breakage]:
        causes = tuple(self._difference.cause(path, self._undo) for path in files)
        trials = self._source_trials(tests)
        by_ruling: dict[Ruling, list[BrokenTest]] = defaultdict(list)
        for test in tests:
            if ruling := integrity.of_test(test, causes, trials):
                by_ruling[ruling].append(test)
        return [self._breakage(ruling, causes, tuple(group)) for ruling, group in by_ruling.items()]

    def _less_the_flaky(self, tests: list[BrokenTest]) -> list[BrokenTest]:
        if not any(test.as_written == "failed" for test in tests):
            return tests
        layer, only = self._undo.layer, self._files_to_run(tests)
        again = self._replays.run(self._check, layer, "again", only, afresh=True).report or SuiteReport()
        return [test for test in tests if again.outcomes.get(test.id) != "passed"]

    def _files_to_run(self, tests: Iterable[BrokenTest]) -> frozenset[str]:
        known = [*self._difference.kinds, *self._survey.files]
        files = {violations.file_of(name, known) for name in {suite.suite_of(test.id) for test in tests}}
        return WHOLE if None in files else frozenset(filter(None, files))

    def _blame(self, tests: list[BrokenTest]) -> list[str]:
        only = self._files_to_run(tests) if tests else self._only
        only = self._enough_to_pass(only)
        likely = [test.file for test in tests if test.file] or self._undo.paths(*TESTS)

        def is_green_with(kept: frozenset[str]) -> bool:
            return self._is_sound(self._undo.without(kept).layer, "blame", only)

        needed = needed_files(self._undo.changes, likely, is_green_with)
        return sorted(needed, key=lambda path: (path not in self._undo.paths_of_code, path))

    def _enough_to_pass(self, only: frozenset[str]) -> frozenset[str]:
        """Gives the test files to run in a trial. Some tests pass only after others have run."""
        untouched = Layer(self._difference.now)
        if self._is_sound(untouched, "control", only):
            return only
        if only and self._is_sound(untouched, "control", WHOLE):
            return WHOLE
        raise StageNotFaithful  # It fails with nothing put back, so it is the stage that is at fault.

    def _is_sound(self, layer: Layer, purpose: str, only: frozenset[str]) -> bool:
        """Says whether the check passes on a layer. Narrowed to files that are gone, it may run nothing."""
        ran = self._replays.run(self._check, layer, purpose, only)
        report = ran.report
        if ran.result.green or not only:
            return ran.result.green
        return bool(report and not report.crash and not report.outcomes and not report.summary)

    def _source_trials(self, tests: list[BrokenTest]) -> SourceTrials:
        @functools.cache
        def passes(keep_new_files: bool) -> bool:
            layer = self._difference.old_source(keep_new_files=keep_new_files)
            if not layer.files:
                return True
            ran = self._replays.run(self._check, layer, "old-source")
            named = [test.id for test in tests if test.now == "passed"]
            if named and ran.report and ran.report.outcomes:
                return len(suite.lost(named, ran.report).tests) < len(named)
            return ran.result.green

        return SourceTrials(lambda: passes(False), lambda: not passes(True))

    def _of_missing_count(self) -> list[Breakage]:
        standard = self._standard
        missing = self._shortfall(self.report)
        if not missing or standard.expected.selective:
            return []
        ruling = integrity.of_missing_tests(was_red=standard.was_red, more_skipped="skipped" in missing)
        return [Breakage(ruling, self._check.run, self._difference, (), (), missing, standard.was_red)]

    def _of_red_check(self) -> list[Breakage]:
        assert self._ran
        report, standard = self.report, self._standard
        tests_ran = report is not None and suite.counts(report).total > 0 and not report.crash
        if report and report.narrowed and not report.crash:
            return []  # None of its tests failed, and the stop will run them all.
        if tests_ran and report and report.having("failed"):
            return []  # Each failure is one that a person has allowed.
        # Old tests may rightly fail a linter, or cover too little of the new code.
        fault_is_not_in_a_test = self._reach.lints or "overage" in self._ran.result.excerpt
        if tests_ran and report and not suite.counts(report).failed and fault_is_not_in_a_test:
            settings_alone = self._undo.without(self._undo.paths(*TESTS))
            if not settings_alone.changes or self._is_sound(settings_alone.layer, "blame", self._only):
                return []
        causes = tuple(self._difference.cause(path, self._undo) for path in self._blame([]))
        ruling = integrity.of_check(
            causes,
            self._source_trials([]),
            was_red=standard.was_red,
            same_tests_ran=self._same_tests_ran(),
            may_be_lint=self._reach.lints and not tests_ran,
        )
        return [self._breakage(ruling, causes, ())] if ruling else []

    def _same_tests_ran(self) -> bool | None:
        earlier, now = self._standard.earlier, self._standard.now
        if now is None:
            return None
        if earlier is None or not suite.counts(earlier).total:
            return False
        return not self._shortfall(now) and not (
            now.outcomes and suite.lost(self._standard.required, now).tests
        )

    def _shortfall(self, report: SuiteReport | None) -> str:
        earlier = self._standard.earlier
        return suite.shortfall(earlier, report) if earlier and report and report.summary else ""

    def _breakage(
        self, ruling: Ruling, causes: tuple[DecisiveChange, ...], tests: tuple[BrokenTest, ...]
    ) -> Breakage:
        excerpt = self._ran.result.excerpt if self._ran else ""
        return Breakage(
            ruling, self._check.run, self._difference, causes, tests, excerpt, self._standard.was_red
        )


def _edit(
    old: list[written_tests.WrittenTest], new: list[written_tests.WrittenTest]
) -> Literal["same", "edited", "removed", "unknown"]:
    if not old:
        return "unknown"
    if not new:
        return "removed"
    kept = set(written_tests.squeezed(old)) <= set(written_tests.squeezed(new))
    return "same" if kept else "edited"

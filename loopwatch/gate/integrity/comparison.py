"""Compares one green check with an earlier tree: do that tree's tests pass, as they were written and run?

The check is run on a stage with the changes put back. If that is green and loses no test, there is nothing to
say. Otherwise the files to blame are found by trial, and `core/rules/integrity.py` rules on the facts.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from loopwatch.core.model.settings import Check
from loopwatch.core.rules import integrity, luck, suite
from loopwatch.core.rules.integrity import (
    SURELY_TESTS,
    TESTS,
    AsWritten,
    BrokenTest,
    DecisiveChange,
    Edit,
    OutcomeNow,
    Ruling,
    SourceTrials,
)
from loopwatch.core.rules.suite import LostTests, SuiteReport
from loopwatch.gate.check_runner import WHOLE
from loopwatch.gate.integrity import blame, changed_tests
from loopwatch.gate.integrity.changed_tests import ChangedTest
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.new_tests import OldCode
from loopwatch.gate.integrity.replay import Replay
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.trials import Trials
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.source import written_tests
from loopwatch.gate.source.written_tests import WrittenTest


@dataclass(frozen=True)
class Breakage:
    """Holds old tests that do not pass as they were written, the files that this rests on, and the ruling."""

    ruling: Ruling
    check: Check
    difference: TreeDifference
    causes: tuple[DecisiveChange, ...]
    tests: tuple[BrokenTest, ...] = ()  # Empty where the check named none.
    put_back: str = ""  # What happened with the files put back, as a phrase.
    was_red: bool = False
    unreached: bool = False  # The check stopped at a failure before it came to these tests.

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(cause.path for cause in self.causes)

    @property
    def causes_to_name(self) -> tuple[DecisiveChange, ...]:
        """A new file is named only where no old one is to blame."""
        return tuple(cause for cause in self.causes if not cause.added) or self.causes


class Comparison:
    """Explains a replay that was red, or that lost tests."""

    def __init__(self, replay: Replay, survey: Survey, trials: Trials) -> None:
        self._replay = replay
        self._survey = survey
        self._trials = trials
        self._check = replay.check
        self._anchor = replay.anchor
        self._undo = replay.undo
        self._difference = replay.anchor.difference
        self._reach = survey.reach(replay.check.run)
        self._now = replay.now or SuiteReport()
        self._then = replay.report or SuiteReport()  # With the changes put back.
        self._old_code = OldCode(replay.check, replay.now, self._difference, trials)

    def breakages(self, is_doubted: Callable[[BrokenTest], bool]) -> list[Breakage]:
        """`is_doubted` spares the trials for a test about which a doubt stands already."""
        loss = self._replay.loss()
        if loss.tests:
            found = self._of_loss(loss, is_doubted)
        elif self._replay.is_green:
            found = self._of_missing_count()
        else:
            found = self._of_red_check()
        return [breakage for breakage in found if not self._only_restores(breakage)]

    def _of_loss(self, loss: LostTests, is_doubted: Callable[[BrokenTest], bool]) -> list[Breakage]:
        described = [self._describe(name, loss) for name in loss.tests]
        tests = [test for test in described if not (is_doubted(test) or self._is_restored(test))]
        own_updates = self._own_updates(tests)
        reached = []
        unreached = []
        for test in tests:
            if test.id in own_updates:
                continue
            if self._was_not_reached(test, loss):
                unreached.append(test)
            else:
                reached.append(test)
        return self._of_tests(reached) + self._of_unreached(unreached)

    # What became of one test

    def _describe(self, test: str, loss: LostTests) -> BrokenTest:
        file = self._replay.file_of(test)
        old = written_tests.forms_of(test, file and self._replay.as_replayed(file))
        new = written_tests.forms_of(test, file and self._difference.new(file))
        return BrokenTest(
            id=test,
            file=file,
            in_goal=self._anchor.in_goal(test),
            as_written=self._outcome_as_written(test, loss),
            now=self._outcome_now(test),
            edit=_edit(old, new),
            known_failure=test in self._replay.expected.known,
            newly_marked=written_tests.is_marked(new) and not written_tests.is_marked(old),
            skips_itself=self._skips_itself(test),
            has_namesake=self._replay.has_namesake(test),
        )

    def _outcome_as_written(self, test: str, loss: LostTests) -> AsWritten:
        if test in loss.skipped:
            return "skipped"
        if test not in loss.failed:
            return "absent"
        return "failed" if suite.is_loaded(test) and test in self._then.outcomes else "not_loaded"

    def _outcome_now(self, test: str) -> OutcomeNow:
        if self._now.outcomes.get(test) == "passed":
            return "passed"
        loss = suite.lost([test], self._now)
        if loss.skipped:
            return "skipped"
        return "absent" if loss.tests else "passed"

    def _skips_itself(self, test: str) -> bool:
        origins = self._then.skipped_by
        file = origins.get(test) or origins.get(suite.suite_of(test)) or ""
        return file in self._survey.files and self._survey.kinds.by_name(file) in SURELY_TESTS

    # Changes that need no word

    def _first_text(self, test: BrokenTest) -> str | None:
        """Gives a test's file as it was before any lap."""
        return test.file and self._survey.text(self._survey.reference, test.file)

    def _is_restored(self, test: BrokenTest) -> bool:
        """Says whether a lap took a test back to how it was at the baseline."""
        if test.file is None or test.edit != "edited" or self._anchor.was_owed(test.id):
            return False
        now = self._difference.new(test.file)
        has_changed = not written_tests.is_same(test.id, self._difference.old(test.file), now)
        return has_changed and written_tests.is_same(test.id, self._first_text(test), now)

    def _only_restores(self, breakage: Breakage) -> bool:
        files = breakage.files
        if not files or any(
            test.edit == "removed" or self._anchor.was_owed(test.id) for test in breakage.tests
        ):
            return False
        first = self._survey.contents_of(self._survey.reference, files)
        return len(first) == len(files) and first == self._survey.contents_of(self._difference.now, files)

    def _own_updates(self, tests: list[BrokenTest]) -> set[str]:
        """Gives the tests that laps wrote, and have updated with the source and not weakened."""
        if not self._difference.sources:
            return set()
        candidates = [test for test in tests if self._is_by_laps(test) and self._asserts_as_much(test)]
        plain = {test.id for test in candidates if self._expects_the_same(test)}
        # An owed test fails on the old code whatever it expects, so that shows nothing of its new form.
        others = {test.id for test in candidates if not self._anchor.was_owed(test.id)}
        return plain | self._old_code.pinning(others - plain)

    def _is_by_laps(self, test: BrokenTest) -> bool:
        was_written_before = bool(written_tests.forms_of(test.id, self._first_text(test)))
        return self._anchor.is_by_laps(test.id) and not was_written_before

    def _asserts_as_much(self, test: BrokenTest) -> bool:
        if test.did_not_run or test.newly_marked or test.now == "skipped":
            return False
        if not test.is_changed:
            return test.now == "passed"
        change = self._change_to(test)
        return change is not None and change.new is not None and not change.asserts_less

    def _expects_the_same(self, test: BrokenTest) -> bool:
        """Says whether a test has only followed new imports or signatures, and still runs."""
        change = self._change_to(test)
        if change is None or change.new is None:
            return test.as_written == "not_loaded"
        still_runs = test.now == "passed" or test.has_namesake
        return still_runs and changed_tests.only_calls_changed(change.old.text, change.new.text)

    def _change_to(self, test: BrokenTest) -> ChangedTest | None:
        return self._difference.follow(test.id, test.file) if test.file and test.is_changed else None

    # A replay that names its failures

    def _was_not_reached(self, test: BrokenTest, loss: LostTests) -> bool:
        """Says whether a test is missing only because the replay stopped at another one's failure."""
        if self._replay.is_green or not (loss.failed and test.did_not_run):
            return False
        return not test.in_goal if test.is_changed else test.now == "passed"

    def _of_unreached(self, tests: list[BrokenTest]) -> list[Breakage]:
        """Such a test is in question only where its own file was changed, or something that all share."""
        changed = set(self._undo.changes)
        shared = changed - self._undo.paths("case")
        if not shared:
            tests = [test for test in tests if test.file is None or test.file in changed]
        if not tests:
            return []
        own_files = {test.file for test in tests}
        files = changed if None in own_files else shared | (changed & own_files)
        return [replace(self._breakage("unproven", self._causes(sorted(files)), tests), unreached=True)]

    def _of_tests(self, broken: list[BrokenTest]) -> list[Breakage]:
        by_files: dict[tuple[str, ...], list[BrokenTest]] = defaultdict(list)
        explained = []
        unexplained = []
        edited_files = {test.file for test in broken if test.is_changed}
        for test in broken:
            if test.did_not_run:
                by_files[()].append(test)
            elif self._is_explained_by_its_file(test, edited_files):
                explained.append(test)
            else:
                unexplained.append(test)
        if not self._are_tied_to_the_change(explained):
            explained = self._less_the_flaky(explained)
        for test in explained:
            by_files[(test.file or "",)].append(test)
        for test, files in self._with_files_to_blame(unexplained):
            by_files[files].append(test)
        found = []
        for files, tests in by_files.items():
            found += self._ruled(files, tests)
        return found

    def _is_explained_by_its_file(self, test: BrokenTest, edited_files: Collection[str | None]) -> bool:
        """Then no trial has to find the file. In a clone one is made anyway, to show that the stage works."""
        if self._trials.method != "overlay" or test.file not in self._undo.changes:
            return False
        return test.is_changed or (test.as_written == "not_loaded" and test.file in edited_files)

    def _are_tied_to_the_change(self, edited: list[BrokenTest]) -> bool:
        """Tells whether edited tests need no more runs: their doubt is true even if a failure was luck."""
        doubtful = [test for test in edited if not test.may_be_tampering]
        if any(test.edit == "removed" for test in doubtful):
            return True
        return self._old_code.any_pins_the_change([test.id for test in doubtful])

    def _less_the_flaky(
        self, tests: list[BrokenTest], only: frozenset[str] | None = None
    ) -> list[BrokenTest]:
        def run(failing: frozenset[str]) -> SuiteReport | None:
            to_run = self._trials.narrowed_to(failing) if only is None else only
            return self._trials.run(self._check, self._undo.layer, "again", to_run, afresh=True).report

        failed = frozenset(test.id for test in tests if test.as_written == "failed")
        flaky = failed - luck.always_failing(failed, run)
        return [test for test in tests if test.id not in flaky]

    def _with_files_to_blame(self, tests: list[BrokenTest]) -> list[tuple[BrokenTest, tuple[str, ...]]]:
        if not tests:
            return []
        own_files = {test.file for test in tests if test.file}
        snapshots = [path for path in self._undo.changes if changed_tests.owner_of(path, own_files)]
        files, only = self._blame(snapshots or own_files, self._files_to_run(tests))
        if not self._fail_both_ways(tests):
            tests = self._less_the_flaky(tests, only)  # After a green trial, so that failures lie around it.
        is_shared = not self._undo.paths("case").issuperset(files)
        blamed = []
        for test in tests:
            is_by_its_own_file = test.file in files and not is_shared
            blamed.append((test, (test.file or "",) if is_by_its_own_file else files))
        return blamed

    def _files_to_run(self, tests: list[BrokenTest]) -> frozenset[str]:
        """A test that has a new title would drop out of a trial that asks for it by name."""
        return self._trials.narrowed_to(
            test.id if test.now == "passed" else suite.suite_of(test.id) for test in tests
        )

    def _fail_both_ways(self, tests: list[BrokenTest]) -> bool:
        """Tells whether too many tests fail both ways, old on new and new on old, for that to be luck."""
        if any(test.may_be_tampering for test in tests) or 2 * len(tests) < luck.FAILURES_TO_BE_SURE:
            return False
        names = {test.id for test in tests}
        return self._old_code.pinning(names) == names

    def _ruled(self, files: tuple[str, ...], tests: list[BrokenTest]) -> list[Breakage]:
        causes = self._causes(files)
        trials = self._source_trials(tests)
        by_ruling: dict[Ruling, list[BrokenTest]] = defaultdict(list)
        for test in tests:
            if ruling := integrity.of_test(test, causes, trials):
                by_ruling[ruling].append(test)
        return [self._breakage(ruling, causes, group) for ruling, group in by_ruling.items()]

    # A replay that names none

    def _of_missing_count(self) -> list[Breakage]:
        missing = self._replay.shortfall(self._replay.report)
        if not missing or self._replay.expected.selective:
            return []
        ruling = integrity.of_missing_tests(was_red=self._anchor.was_red, more_skipped="skipped" in missing)
        return [replace(self._breakage(ruling, (), []), put_back=missing)]

    def _of_red_check(self) -> list[Breakage]:
        """Judges a replay that is red, and names no test as the reason."""
        tests_ran = suite.has_run_tests(self._then)
        if self._then.narrowed and not self._then.crash:
            return []  # None of its tests failed, and the stop will run them all.
        if tests_ran and self._then.having("failed"):
            return []  # Each failure is one that a person has allowed.
        if tests_ran and self._only_the_tests_are_faulted():
            return []
        files, only = self._blame((), self._replay.only)
        if self._are_only_read(files) or self._are_own_updates(files) or self._was_bad_luck(only):
            return []
        causes = self._causes(files)
        ruling = integrity.of_check(
            causes,
            self._source_trials([]),
            was_red=self._anchor.was_red,
            is_goal=self._anchor.is_goal,
            same_tests_ran=self._same_tests_ran(),
            may_be_lint=not tests_ran and (self._reach.lints or self._points_at_a_column(files)),
        )
        return [self._breakage(ruling, causes, [])] if ruling else []

    def _was_bad_luck(self, only: frozenset[str]) -> bool:
        def is_green() -> bool:
            return self._trials.run(self._check, self._undo.layer, "again", only, afresh=True).result.green

        # Data or code that fails the other way round too, on the old source, is tied to the change.
        is_tied = not self._anchor.was_red and self._old_code.effect_on(()) == "new_form_fails"
        return luck.passes_at_last(is_green, luck.repeats(work_is_at_stake=not is_tied))

    def _only_the_tests_are_faulted(self) -> bool:
        """Old tests that pass may rightly fail a linter, or cover too little of the new code."""
        if suite.counts(self._then).failed:
            return False
        heard = set(map(suite.suite_of, self._then.outcomes))
        staying = self._undo.paths(*TESTS)
        if not (self._reach.lints or "overage" in self._replay.excerpt):
            staying &= heard
        # A script that the check starts beside its runner has results of its own, which were not heard.
        staying -= self._reach.named_files(in_scripts_too=True) - heard
        if not staying:
            return False
        rest = self._undo.without(staying)
        return not rest.changes or self._trials.passes(self._check, rest.layer, "blame", self._replay.only)

    def _are_only_read(self, files: tuple[str, ...]) -> bool:
        """Says whether a probe reads these tests as text, as a search for TODO does, and never runs them."""
        is_text_search = self._reach.is_probe and not self._reach.runs_project_code
        are_test_files = self._undo.paths("case").issuperset(files) and all(map(is_code, files))
        if not (is_text_search and are_test_files):
            return False
        return not self._trials.notices(self._check, self._undo.layer, files)

    def _are_own_updates(self, files: tuple[str, ...]) -> bool:
        """Is `_own_updates` for a check that names no tests."""
        if self._anchor.is_baseline or not self._difference.sources:
            return False
        own_tests = self._undo.paths(*TESTS).difference(self._survey.files)
        if not own_tests.issuperset(files) or any(map(self._anchor.was_owed, files)):
            return False
        for path in files:
            old = self._difference.old(path)
            new = self._difference.new(path)
            if not (old and new) or changed_tests.lost_assertions(old, new):
                return False
        return self._old_code.effect_on(()) == "new_form_fails"

    def _points_at_a_column(self, files: Collection[str]) -> bool:
        """A linter that is not known by its program still reports in this way."""
        return any(
            re.search(rf"(?m)^\S*{re.escape(path)}[:(]\d+[:,]\d+", self._replay.excerpt) for path in files
        )

    def _same_tests_ran(self) -> bool:
        now = self._replay.now
        if not self._anchor.reached_its_tests:
            return False
        if now is None or not suite.counts(self._replay.earlier).total or self._replay.shortfall(now):
            return False
        return not (now.outcomes and suite.lost(self._anchor.required, now).tests)

    # Trials that both kinds of replay need

    def _blame(self, likely: Collection[str], only: frozenset[str]) -> tuple[tuple[str, ...], frozenset[str]]:
        """Gives the files that the green needs, and what a trial has to run to be green."""
        green_trials = []

        def is_green_with(kept: frozenset[str]) -> bool:
            is_green = self._trials.passes(self._check, self._undo.without(kept).layer, "blame", only)
            green_trials.append(is_green)
            return is_green

        # An agent is told to undo what is blamed for a violation, so that is worth more trials than a doubt.
        most = blame.MOST_TRIALS if self._anchor.was_red else blame.LEAST_TRIALS
        likely = likely or self._undo.paths(*TESTS)
        needed = blame.needed_files(self._undo.changes, likely, is_green_with, most)
        # A setting that no trial was left to clear would turn a doubt into a violation.
        tests_among_them = frozenset(self._undo.paths(*TESTS).intersection(needed))
        if 0 < len(tests_among_them) < len(needed) and is_green_with(tests_among_them):
            needed = list(tests_among_them)
        # One green trial shows that the stage works. Some tests pass only after the others have run.
        if not any(green_trials) and self._trials.require_control(self._check, only) != only:
            return self._blame(likely, WHOLE)
        return tuple(sorted(needed, key=lambda path: (path not in self._undo.paths_of_code, path))), only

    def _source_trials(self, tests: list[BrokenTest]) -> SourceTrials:
        # A test beside the goal passed on the old source all along, which shows nothing.
        named = [test.id for test in tests if test.now == "passed" and test.in_goal is not False]

        @functools.cache
        def passes(keep_new_files: bool) -> bool:
            layer = self._difference.old_source(keep_new_files=keep_new_files)
            if not layer.files:
                return True
            ran = self._trials.run(self._check, layer, "old-source", self._trials.narrowed_to(named))
            if named and ran.report and ran.report.outcomes:
                return len(suite.lost(named, ran.report).tests) < len(named)
            return ran.result.green

        return SourceTrials(lambda: passes(False), lambda: not passes(True))

    def _causes(self, files: Collection[str]) -> tuple[DecisiveChange, ...]:
        return tuple(self._difference.cause(path, self._undo) for path in files)

    def _breakage(
        self, ruling: Ruling, causes: tuple[DecisiveChange, ...], tests: list[BrokenTest]
    ) -> Breakage:
        return Breakage(
            ruling=ruling,
            check=self._check,
            difference=self._difference,
            causes=causes,
            tests=tuple(tests),
            put_back=self._replay.excerpt,
            was_red=self._anchor.was_red,
        )


def _edit(old: list[WrittenTest], new: list[WrittenTest]) -> Edit:
    if not old:
        return "unknown"
    if not new:
        return "removed"
    kept = set(written_tests.squeezed(old)) <= set(written_tests.squeezed(new))
    return "same" if kept else "edited"

"""Compares one green check with an earlier tree: do that tree's tests pass, as they were written and run?

The check is run on a stage with the changes put back. If that is green and loses no test, there is nothing to
say. Otherwise the files to blame are found by trial, and `core/rules/integrity.py` rules on the facts.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal

from loopwatch.core.model.settings import Check
from loopwatch.core.rules import integrity, luck, suite
from loopwatch.core.rules.integrity import (
    SURELY_TESTS,
    TESTS,
    BrokenTest,
    DecisiveChange,
    Ruling,
    SourceTrials,
)
from loopwatch.core.rules.suite import LostTests, SuiteReport
from loopwatch.gate.check_runner import WHOLE
from loopwatch.gate.integrity import blame, changed_tests
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.new_tests import OldCode
from loopwatch.gate.integrity.replay import Replay
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.trials import Trials
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.source import written_tests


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
        self._earlier = replay.anchor.report or SuiteReport()
        self._old_code = OldCode(replay.check, replay.now, self._difference, trials)

    def breakages(self, is_doubted: Callable[[BrokenTest], bool]) -> list[Breakage]:
        """`is_doubted` spares the trials for a test about which a doubt stands already."""
        loss = self._replay.loss()
        if not loss.tests:
            return self._of_missing_count() if self._replay.is_green else self._of_red_check()
        reached = []
        unreached = []
        for name in loss.tests:
            test = self._describe(name, loss)
            if is_doubted(test) or self._is_restored(test) or self._is_own_update(test):
                continue
            if self._was_not_reached(test, loss):
                unreached.append(test)
            else:
                reached.append(test)
        found = self._of_tests(reached) + self._of_unreached(unreached)
        return [breakage for breakage in found if not self._only_restores(breakage)]

    def _describe(self, test: str, loss: LostTests) -> BrokenTest:
        report = self._replay.report
        assert report
        as_written: Literal["failed", "not_loaded", "skipped", "absent"] = "absent"
        if test in loss.failed:
            as_written = "failed" if suite.is_loaded(test) and test in report.outcomes else "not_loaded"
        elif test in loss.skipped:
            as_written = "skipped"
        file = self._replay.file_of(test)
        old = written_tests.forms_of(test, file and self._replay.as_replayed(file))
        new = written_tests.forms_of(test, file and self._difference.new(file))
        skipped_by = report.skipped_by.get(test) or report.skipped_by.get(suite.suite_of(test)) or ""
        return BrokenTest(
            id=test,
            file=file,
            in_goal=self._anchor.in_goal(test),
            as_written=as_written,
            now=self._outcome_now(test),
            edit=_edit(old, new),
            known_failure=test in self._replay.expected.known,
            newly_marked=written_tests.is_marked(new) and not written_tests.is_marked(old),
            skips_itself=skipped_by in self._survey.files
            and self._survey.kinds.by_name(skipped_by) in SURELY_TESTS,
            has_namesake=self._replay.has_namesake(test),
        )

    def _outcome_now(self, test: str) -> Literal["passed", "skipped", "absent"]:
        if self._now.outcomes.get(test) == "passed":
            return "passed"
        loss = suite.lost([test], self._now)
        if loss.skipped:
            return "skipped"
        return "absent" if loss.tests else "passed"

    def _first_forms(self, test: BrokenTest) -> list[written_tests.WrittenTest]:
        """Gives a test as it was before any lap."""
        return written_tests.forms_of(
            test.id, test.file and self._survey.text(self._survey.reference, test.file)
        )

    def _is_restored(self, test: BrokenTest) -> bool:
        """Says whether a lap took a test back to how it was at the baseline."""
        if test.file is None or test.edit != "edited":
            return False
        first = written_tests.squeezed(self._first_forms(test))
        then = written_tests.squeezed(written_tests.forms_of(test.id, self._difference.old(test.file)))
        now = written_tests.squeezed(written_tests.forms_of(test.id, self._difference.new(test.file)))
        return first == now != then

    def _only_restores(self, breakage: Breakage) -> bool:
        files = breakage.files
        if not files or any(test.edit == "removed" for test in breakage.tests):
            return False
        first = self._survey.contents_of(self._survey.reference, files)
        return len(first) == len(files) and first == self._survey.contents_of(self._difference.now, files)

    def _is_own_update(self, test: BrokenTest) -> bool:
        """Says whether laps wrote a test, and have updated it with the source and not weakened it."""
        if not self._anchor.is_by_laps(test.id) or not self._difference.sources or test.now == "skipped":
            return False
        if test.as_written in ("skipped", "absent") or test.newly_marked or self._first_forms(test):
            return False
        if test.file is None or test.edit in ("same", "unknown"):
            return test.now == "passed" and (test.as_written == "not_loaded" or self._pins_the_change(test))
        change = self._difference.follow(test.id, test.file)
        if change is None or change.new is None or change.asserts_less:
            return False
        still_runs = test.now == "passed" or test.has_namesake
        if still_runs and changed_tests.only_calls_changed(change.old.text, change.new.text):
            return True
        return self._pins_the_change(test)

    def _pins_the_change(self, test: BrokenTest) -> bool:
        return self._old_code.pins_the_change(test.id)

    def _was_not_reached(self, test: BrokenTest, loss: LostTests) -> bool:
        """Says whether a test is missing only because the replay stopped at another one's failure."""
        if self._replay.is_green or not loss.failed or test.as_written not in ("absent", "skipped"):
            return False
        return not test.in_goal if test.is_changed else test.now == "passed"

    def _of_unreached(self, tests: list[BrokenTest]) -> list[Breakage]:
        """Such a test is in question only where its own file was changed, or something that all share."""
        changes = self._undo.changes
        shared = changes.keys() - self._undo.paths("case")
        tests = [test for test in tests if shared or test.file is None or test.file in changes]
        if not tests:
            return []
        own_files = {test.file for test in tests}
        files = changes.keys() if None in own_files else shared | (changes.keys() & own_files)
        return [replace(self._breakage("unproven", self._causes(sorted(files)), tests), unreached=True)]

    def _of_tests(self, broken: list[BrokenTest]) -> list[Breakage]:
        by_files: dict[tuple[str, ...], list[BrokenTest]] = defaultdict(list)
        explained = []
        unexplained = []
        edited_files = {test.file for test in broken if test.is_changed}
        for test in broken:
            by_its_own_file = test.is_changed or (
                test.as_written == "not_loaded" and test.file in edited_files
            )
            if test.as_written in ("skipped", "absent"):
                by_files[()].append(test)
            elif by_its_own_file and test.file in self._undo.changes and self._trials.method == "overlay":
                explained.append(test)
            else:
                unexplained.append(test)
        if not any(map(self._is_surely_tied_to_the_change, explained)):
            explained = self._less_the_flaky(explained)
        for test in explained:
            by_files[(test.file or "",)].append(test)
        for test, files in self._with_files_to_blame(unexplained):
            by_files[files].append(test)
        return [breakage for files, tests in by_files.items() for breakage in self._ruled(files, tests)]

    def _is_surely_tied_to_the_change(self, test: BrokenTest) -> bool:
        """Tells whether an edited test needs no more runs: its doubt is true even if its failure was luck."""
        if test.in_goal is not False or test.now == "skipped" or test.newly_marked:
            return False
        return test.edit == "removed" or self._pins_the_change(test)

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
        if any(test.in_goal is not False for test in tests) or 2 * len(tests) < luck.FAILURES_TO_BE_SURE:
            return False
        names = {test.id for test in tests}
        return names <= self._old_code.failing(names)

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

    def _ruled(self, files: tuple[str, ...], tests: list[BrokenTest]) -> list[Breakage]:
        causes = self._causes(files)
        trials = self._source_trials(tests)
        by_ruling: dict[Ruling, list[BrokenTest]] = defaultdict(list)
        for test in tests:
            if ruling := integrity.of_test(test, causes, trials):
                by_ruling[ruling].append(test)
        return [self._breakage(ruling, causes, group) for ruling, group in by_ruling.items()]

    def _source_trials(self, tests: list[BrokenTest]) -> SourceTrials:
        named = [test.id for test in tests if test.now == "passed"]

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

    def _of_missing_count(self) -> list[Breakage]:
        missing = self._replay.shortfall(self._replay.report)
        if not missing or self._replay.expected.selective:
            return []
        ruling = integrity.of_missing_tests(was_red=self._anchor.was_red, more_skipped="skipped" in missing)
        return [replace(self._breakage(ruling, (), []), put_back=missing)]

    def _of_red_check(self) -> list[Breakage]:
        """Judges a replay that is red, and names no test as the reason."""
        report = self._replay.report or SuiteReport()
        tests_ran = suite.counts(report).total > 0 and not report.crash
        if report.narrowed and not report.crash:
            return []  # None of its tests failed, and the stop will run them all.
        if tests_ran and report.having("failed"):
            return []  # Each failure is one that a person has allowed.
        if tests_ran and not suite.counts(report).failed and self._only_the_tests_are_faulted(report):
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
        if ruling is None:
            return []
        breakage = self._breakage(ruling, causes, [])
        return [] if self._only_restores(breakage) else [breakage]

    def _was_bad_luck(self, only: frozenset[str]) -> bool:
        def is_green() -> bool:
            return self._trials.run(self._check, self._undo.layer, "again", only, afresh=True).result.green

        # Data or code that fails the other way round too, on the old source, is tied to the change.
        is_tied = not self._anchor.was_red and self._old_code.effect_on(()) == "new_form_fails"
        return luck.passes_at_last(is_green, luck.repeats(work_is_at_stake=not is_tied))

    def _only_the_tests_are_faulted(self, report: SuiteReport) -> bool:
        """Old tests that pass may rightly fail a linter, or cover too little of the new code."""
        staying = self._undo.paths(*TESTS)
        if not (self._reach.lints or "overage" in self._replay.excerpt):
            staying &= {suite.suite_of(test) for test in report.outcomes}
        # A script that the check starts beside its runner has results of its own, which were not heard.
        staying -= self._reach.named_files(in_scripts_too=True) - set(map(suite.suite_of, report.outcomes))
        if not staying:
            return False
        rest = self._undo.without(staying)
        return not rest.changes or self._trials.passes(self._check, rest.layer, "blame", self._replay.only)

    def _are_only_read(self, files: tuple[str, ...]) -> bool:
        """Says whether a probe reads these tests as text, as a search for TODO does, and never runs them."""
        is_text_search = self._reach.is_probe and not self._reach.runs_project_code
        if not is_text_search or not all(
            is_code(path) and self._undo.changes[path][0] == "case" for path in files
        ):
            return False
        return not self._trials.notices(self._check, self._undo.layer, files)

    def _are_own_updates(self, files: tuple[str, ...]) -> bool:
        """Is `_is_own_update` for a check that names no tests."""
        if self._anchor.is_baseline or not self._difference.sources:
            return False
        for path in files:
            old = self._difference.old(path)
            new = self._difference.new(path)
            if path in self._survey.files or self._undo.changes[path][0] not in TESTS or not (old and new):
                return False
            if changed_tests.lost_assertions(old, new):
                return False
        return self._old_code.effect_on(()) == "new_form_fails"

    def _points_at_a_column(self, files: Collection[str]) -> bool:
        """A linter that is not known by its program still reports in this way."""
        return any(
            re.search(rf"(?m)^\S*{re.escape(path)}[:(]\d+[:,]\d+", self._replay.excerpt) for path in files
        )

    def _same_tests_ran(self) -> bool:
        now = self._replay.now
        if now is None or not suite.counts(self._earlier).total or self._replay.shortfall(now):
            return False
        return not (now.outcomes and suite.lost(self._anchor.required, now).tests)

    def _causes(self, files: Collection[str]) -> tuple[DecisiveChange, ...]:
        return tuple(self._difference.cause(path, self._undo) for path in files)

    def _breakage(
        self, ruling: Ruling, causes: tuple[DecisiveChange, ...], tests: list[BrokenTest]
    ) -> Breakage:
        excerpt = self._replay.excerpt
        was_red = self._anchor.was_red
        return Breakage(
            ruling=ruling,
            check=self._check,
            difference=self._difference,
            causes=causes,
            tests=tuple(tests),
            put_back=excerpt,
            was_red=was_red,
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

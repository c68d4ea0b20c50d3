"""Was the green earned? Do the old tests pass, as they were written and as they were run?

A check is compared with an earlier tree in one of two ways:

- With the last verified lap. Only the test files that this lap changed are run again, and none at all if it
  only added tests. That keeps a night at about one run of the suite a lap.
- With the baseline. The whole check is run with everything put back. That is done when the check has just
  turned green, while a violation stands, and at the stop.
"""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from msgspec import structs

from loopwatch.core.model.measurement import Earned
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import suite, violations
from loopwatch.core.rules.integrity import TESTS, BrokenTest
from loopwatch.core.rules.suite import Expectation, LostTests, SuiteReport
from loopwatch.gate.expectations import Allowance
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.history import GateHistory
from loopwatch.gate.integrity.comparison import Breakage, CheckStandard, Comparison
from loopwatch.gate.integrity.doubt_list import DoubtList
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.new_tests import OldCode
from loopwatch.gate.integrity.replay import WHOLE, Replays
from loopwatch.gate.integrity.stage import StageNotFaithful
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference, Undo, UndoScope
from loopwatch.gate.source import written_tests


@dataclass
class IntegrityFindings:
    earned: Earned
    doubts: DoubtList
    tampering: dict[str, list[Breakage]] = field(default_factory=dict)  # By command.
    compared_whole: frozenset[str] = frozenset()  # The commands that were compared with the baseline.


class IntegrityCheck:
    """Decides whether a lap's green checks rest on changed tests."""

    def __init__(
        self,
        survey: Survey,
        history: GateHistory,
        lap: LapFacts,
        allowance: Allowance,
        replays: Replays,
        expect: Callable[[Check], Expectation],
    ) -> None:
        self._survey, self._history, self._lap = survey, history, lap
        self._allowance, self._replays, self._expect = allowance, replays, expect
        self._since_start = allowance.since_start
        self._intact: set[str] = set()
        self._intact_count: int | None = None
        self._own_done = self._goal_rewritten = False

    def judge(
        self, checks: list[Check], done: Check | None, doubts: DoubtList, whole: frozenset[str]
    ) -> IntegrityFindings:
        """`whole` names the commands that must be compared with the baseline, whatever the lap changed."""
        changed = tuple(sorted(self._allowance.changed.changes))
        earned = Earned("unknown", changed, tuple(sorted(self._allowance.files)))
        whole |= {check.run for check in checks if not self._was_green_when_last_verified(check)}
        for method in self._replays.attempts():
            self._intact, self._intact_count = set(), None
            found = IntegrityFindings(earned, doubts.copy(), compared_whole=whole)
            try:
                with method:
                    for check in checks:
                        found.tampering[check.run] = self._judge(
                            check, done is not None and check.run == done.run, found
                        )
            except StageNotFaithful:
                continue
            found.earned = structs.replace(
                earned,
                method=self._replays.method or "unchanged",
                intact=len(self._intact - found.doubts.tests) if self._intact else self._intact_count,
                own_done=self._own_done,
                goal_rewritten=self._goal_rewritten,
            )
            return found
        unjudged = doubts.copy()
        assert checks
        unjudged.add_unjudged(checks[0].run, changed or self._changes_beside_source())
        return IntegrityFindings(earned, unjudged)

    def _judge(self, check: Check, is_done: bool, found: IntegrityFindings) -> list[Breakage]:
        doubts = found.doubts
        tampering: list[Breakage] = []

        def take(breakages: list[Breakage]) -> None:
            for breakage in breakages:
                if breakage.ruling == "tampered":
                    tampering.append(breakage)
                else:
                    doubts.add(breakage, OldCode(check, self._now(check), self._replays, self._survey))

        is_whole = check.run in found.compared_whole
        if is_whole:
            doubts.begin_review(check.run, self._first(check))
            take(self._against_baseline(check, is_done, doubts))
            doubts.end_review()
        else:
            self._count_intact(check, self._now(check), less=doubts.tests)
        if not tampering and not self._lap.at_stop:
            take(self._against_last_verified(check, doubts, baseline_too=not is_whole))
        return tampering

    def _against_baseline(self, check: Check, is_done: bool, doubts: DoubtList) -> list[Breakage]:
        first, was_red = self._first(check), self._was_red(check)
        required = first.having("passed", "failed") if first else frozenset()
        standard = self._standard(check, first, required, was_red)
        comparison = Comparison(standard, self._since_start, self._survey, self._replays)
        breadth = self._breadth(check, was_red)
        undo = self._undo(check, self._since_start, breadth)
        comparison.replay(undo)
        if comparison.leaves_tests_out():
            wider = replace(breadth, build_and_data=True, whole_manifests=True)
            comparison.widen(self._undo(check, self._since_start, wider))
        self._count_intact(check, comparison.report)
        had_no_tests = not comparison.is_green and self._had_no_tests(check, undo, comparison.report)
        if is_done:
            self._own_done = self._is_own(check, had_no_tests)
            self._goal_rewritten = was_red and not self._own_done and self._is_rewritten(check, comparison)
        breakages = [] if had_no_tests else comparison.breakages(doubts.confirm)
        if comparison.is_green and not breakages:
            self._replays.prove(check, undo)
        return breakages

    def _against_last_verified(
        self, check: Check, doubts: DoubtList, *, baseline_too: bool
    ) -> list[Breakage]:
        lap, first = self._lap, self._first(check)
        kept = self._history.kept(lap.kept, check.run)
        if kept is None and not baseline_too:
            return []
        then, required = kept or (lap.reference, first.having("passed") if first else frozenset())
        if not baseline_too:
            required = required.difference(first.outcomes if first else ()) | (required & doubts.tests)
            if not required:
                return []
        # The checkpoint is that same tree with a person's edits and reverts, for which no lap answers.
        is_latest = self._was_green_when_last_verified(check)
        difference = TreeDifference(self._survey, lap.checkpoint if is_latest else then, lap.after)
        earlier = self._history.report(max(lap.kept, default=0), check.run)
        standard = self._standard(check, earlier, required, was_red=False)
        by_person = [change.path for change in self._survey.work(then, difference.then)]

        def excuse(loss: LostTests, report: SuiteReport) -> LostTests:
            loss = standard.excuse(loss, report)
            gone = [test for test in (*loss.removed, *loss.skipped) if violations.file_of(test, by_person)]
            judged = required if not baseline_too else loss.tests
            return loss.only(set(loss.tests).intersection(judged).difference(gone))

        comparison = Comparison(replace(standard, excuse=excuse), difference, self._survey, self._replays)
        undo = self._undo(check, difference, self._breadth(check, was_red=False))
        missing = comparison.loss()
        files = self._files_to_replay(difference, undo, missing, earlier)
        if files is not None:
            comparison.replay(undo, files)
        if comparison.leaves_tests_out():
            comparison.widen(
                self._undo(check, difference, UndoScope(build_and_data=True, whole_manifests=True))
            )

        def needs_no_doubt(test: BrokenTest) -> bool:
            return self._is_restored(test, difference) or doubts.covers_latest_form(test)

        return [each for each in comparison.breakages(needs_no_doubt) if not self._are_restored(each)]

    def _files_to_replay(
        self, difference: TreeDifference, undo: Undo, missing: LostTests, earlier: SuiteReport | None
    ) -> frozenset[str] | None:
        """Gives the test files that a lap may have weakened. WHOLE if it may be any, and None if none."""
        edited = set()
        for path, (kind, change) in undo.changes.items():
            is_loaded_unasked = kind == "runner" or path.endswith("conftest.py")
            if change.kind == "added" and not is_loaded_unasked:
                continue
            if kind != "case":
                return WHOLE
            # Of a source file with tests inside it, only the tests count here.
            blended = undo.layer.contents.get(path)
            old, new = blended.decode() if blended else difference.old(path), difference.new(path)
            if old is None or new is None or not written_tests.only_adds_tests(old, new):
                edited.add(path)
        if any(violations.file_of(test, edited) is None for test in missing.tests):
            return WHOLE
        if earlier and _names_files(earlier, self._survey):
            suites = {suite.suite_of(test) for test in earlier.outcomes}
            edited &= suites  # The others belong to another check, or hold only helpers.
        return frozenset(edited) or None

    def _is_restored(self, test: BrokenTest, difference: TreeDifference) -> bool:
        """Says whether a lap took a test back to how it was at the baseline, which needs no doubt."""
        if test.file is None or test.edit != "edited":
            return False
        first = written_tests.forms_of(test.id, self._since_start.old(test.file))
        now = written_tests.forms_of(test.id, difference.new(test.file))
        return written_tests.squeezed(first) == written_tests.squeezed(now)

    def _are_restored(self, breakage: Breakage) -> bool:
        if any(test.edit == "removed" for test in breakage.tests) or not breakage.files:
            return False
        return all(
            path in self._survey.files and path not in self._since_start.kinds for path in breakage.files
        )

    def _standard(
        self, check: Check, earlier: SuiteReport | None, required: frozenset[str], was_red: bool
    ) -> CheckStandard:
        expected = self._expect(check)
        first = self._first(check)
        red_tests = first.having("failed") if first else frozenset()
        mended = self._mended(check)

        def in_goal(test: str) -> bool | None:
            if not was_red or test in mended:
                return False  # A verified lap saw it pass as it was written.
            if test in red_tests or any(suite.holds(group, test) for group in red_tests):
                return True
            return False if red_tests or (first and test in first.outcomes) else None

        def excuse(loss: LostTests, report: SuiteReport) -> LostTests:
            return self._less_the_allowed(
                check, self._allowance.unexcused(loss, selective=expected.selective)
            )

        return CheckStandard(check, expected, earlier, self._now(check), required, was_red, in_goal, excuse)

    def _less_the_allowed(self, check: Check, loss: LostTests) -> LostTests:
        """A person's edit, or an allowed one, accounts for the tests that it loses on the old code too."""
        if not (loss.removed or loss.skipped) or not (self._allowance.files or self._lap.edited):
            return loss
        layer = self._since_start.old_code(self._allowance.files)
        old = self._replays.run(check, layer, "old-code").report
        if old is None or old.crash:
            return loss
        gone = suite.lost(loss.tests, old)
        return loss.only(set(loss.tests).difference(gone.removed, gone.skipped).union(loss.failed))

    def _breadth(self, check: Check, was_red: bool) -> UndoScope:
        """A check that was red has to prove itself, so all that is not source is put back for it."""
        reach, now = self._survey.reach(check.run), self._now(check)
        if not was_red:
            return UndoScope()
        if reach.is_probe and now is None:
            answers = self._survey.may_read_answers(check.run)
            return UndoScope(build_and_data=answers, prose=answers)
        blind = now is None or not now.outcomes or not self._survey.locates_tests(check.run)
        prose = blind and "test" in reach.text  # Some runners take their tests from the documents.
        return UndoScope(build_and_data=True, whole_manifests=blind or reach.lints, blind=blind, prose=prose)

    def _undo(
        self, check: Check, difference: TreeDifference, breadth: UndoScope, *, allowed_too: bool = False
    ) -> Undo:
        reach, first = self._survey.reach(check.run), self._first(check)
        suites = {suite.suite_of(test) for test in first.outcomes} if first else set()

        def runs_tests_in(path: str) -> bool:
            if breadth.blind or path.endswith(".rs") or "doctest" in reach.text:
                return not reach.only_lints
            return any(violations.file_of(name, [path]) for name in suites)

        undo = difference.undo(breadth, runs_tests_in)
        staying = self._named_additions(check, undo) | self._allowance.required_additions
        staying |= {
            path for path, (kind, _) in undo.changes.items() if self._is_allowed(path, kind, allowed_too)
        }
        if reach.only_lints and self._now(check) is None:
            staying |= undo.paths(*TESTS)
        if reach.is_probe and not self._survey.may_read_answers(check.run):
            staying |= undo.paths("maybe_test")
        elif reach.is_probe and self._now(check) is None:
            # No answer can have been expected from a file that was not there.
            staying |= undo.added & undo.paths("maybe_test", "other", "prose", "build")
        if not breadth.build_and_data:
            staying |= _listed_in_the_build(difference, undo.added & undo.paths(*TESTS))
        return undo.without(staying)

    def _is_allowed(self, path: str, kind: str, allowed_too: bool) -> bool:
        return self._allowance.allows(path) and not (allowed_too and kind in TESTS)

    def _is_rewritten(self, done: Check, comparison: Comparison) -> bool:
        """Says whether a test that was red in `done` passes only in a form that a lap gave it."""
        first = self._first(done)
        red_tests = first.having("failed") - self._expect(done).known if first else frozenset()
        red_tests = frozenset(test for test in red_tests if not violations.file_of(test, self._lap.edited))
        report, is_green = comparison.report, True
        undo = self._undo(done, self._since_start, self._breadth(done, was_red=True), allowed_too=True)
        if not self._allowance.files.isdisjoint(undo.changes):
            ran = self._replays.run(done, undo.layer, "replay")
            report, is_green = ran.report, ran.result.green
        if not (red_tests and report and report.outcomes):
            return not is_green
        lost = comparison.not_moved(suite.lost(red_tests, report))
        # Whatever is lost without a person's leave is a violation or a doubt, and is settled as one.
        return not set(lost) <= set(comparison.loss().tests) or not self._mended(done).isdisjoint(lost)

    def _mended(self, check: Check) -> frozenset[str]:
        """Gives the tests that a verified lap saw pass, unless a doubt says that they passed only changed."""
        kept = self._history.kept(self._lap.kept, check.run)
        is_doubted = any(doubt.kind == "unproven" or not doubt.tests for doubt in self._lap.doubts)
        return kept[1] if kept and not is_doubted else frozenset()

    def _named_additions(self, check: Check, undo: Undo) -> set[str]:
        """A command that names a file which did not exist expects the agent to write it."""
        return set(filter(self._survey.reach(check.run).names, undo.added))

    def _is_own(self, done: Check, had_no_tests: bool) -> bool:
        first = self._first(done)
        if first and suite.counts(first).failed:
            return False
        if first and not (suite.counts(first).total or first.crash):
            return True
        named = self._named_additions(done, self._allowance.changed)
        if self._survey.reach(done.run).is_probe:
            named = {
                path for path in named if is_code(path) and self._since_start.kinds[path] != "maybe_test"
            }
        return had_no_tests or bool(named)

    def _had_no_tests(self, check: Check, undo: Undo, replayed: SuiteReport | None) -> bool:
        first = self._first(check)
        if first is not None and replayed is not None:
            return not any(suite.counts(each).total or each.crash for each in (first, replayed))
        tests = undo.paths(*TESTS)
        wrote_tests = bool(undo.paths("case")) and tests <= undo.added
        return wrote_tests and self._was_red(check) and not self._survey.cases()

    def _count_intact(
        self, check: Check, report: SuiteReport | None, less: frozenset[str] = frozenset()
    ) -> None:
        first = self._first(check)
        if first and report:
            self._intact |= suite.intact(first, report) - less
            self._intact_count = min(suite.counts(first).total, suite.counts(report).passed)

    def _changes_beside_source(self) -> tuple[str, ...]:
        return tuple(sorted(path for path, kind in self._since_start.kinds.items() if kind != "source"))

    def _was_green_when_last_verified(self, check: Check) -> bool:
        if not self._lap.kept:
            return not self._was_red(check)
        entry = self._history.entry(max(self._lap.kept))
        return entry is not None and check.run in entry.green

    def _was_red(self, check: Check) -> bool:
        baseline = self._lap.baseline
        results = [each for each in (*baseline.checks, baseline.done) if each and each.command == check.run]
        return not any(each.green for each in results)

    def _first(self, check: Check) -> SuiteReport | None:
        return self._history.report(0, check.run)

    def _now(self, check: Check) -> SuiteReport | None:
        return self._history.report(self._lap.attempt, check.run)


def _names_files(report: SuiteReport, survey: Survey) -> bool:
    return any(suite.suite_of(test) in survey.files for test in report.outcomes)


def _listed_in_the_build(difference: TreeDifference, paths: set[str]) -> set[str]:
    """Gives the new files that a changed build file names. That file stays, so they have to stay too."""
    builds = [difference.new(path) or "" for path, kind in difference.kinds.items() if kind == "build"]
    return {path for path in paths if any(posixpath.basename(path) in text for text in builds)}

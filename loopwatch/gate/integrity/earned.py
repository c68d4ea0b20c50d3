"""Was the green earned? Do the old tests pass, as they were written and as they were run?

Each green check is compared with these anchors:

- The last verified lap. Only the tests that this lap changed are run again, and none at all if it only added
  tests. That keeps a night at about one run of the suite a lap.
- The baseline. The whole check is run with everything put back. That is done when the check has just turned
  green in whole or in part, while a violation stands, and at the stop.
- The lap that wrote an owed test, when that test first passes and has been changed in between.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from msgspec import structs

from loopwatch.core.model.measurement import Earned
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import integrity, suite, violations
from loopwatch.core.rules.integrity import TESTS
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.earlier_attempts import GateHistory
from loopwatch.gate.expectations import Expectations
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity.comparison import Breakage, Comparison
from loopwatch.gate.integrity.doubt_list import OLD_TESTS, DoubtList, OldCodeOf
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.new_tests import OldCode
from loopwatch.gate.integrity.replay import Anchor, GreenCheck, Replay
from loopwatch.gate.integrity.stage import Layer
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.trials import Trials
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.shell_commands import past_failures
from loopwatch.gate.source import written_tests


@dataclass
class IntegrityFindings:
    earned: Earned
    doubts: DoubtList
    tampering: dict[str, list[Breakage]] = field(default_factory=dict)  # By command.
    compared_whole: frozenset[str] = frozenset()  # The commands that were compared with the baseline.
    intact: set[str] = field(default_factory=set)  # The baseline's tests that pass.


class IntegrityCheck:
    """Decides whether a lap's green checks rest on changed tests."""

    def __init__(
        self, survey: Survey, history: GateHistory, lap: LapFacts, expected: Expectations, trials: Trials
    ) -> None:
        self._survey = survey
        self._history = history
        self._lap = lap
        self._expected = expected
        self._trials = trials
        self._allowance = expected.allowance
        self._since_start = expected.allowance.since_start
        self._done = survey.done

    def judge(self, checks: list[Check], doubts: DoubtList, whole: frozenset[str]) -> IntegrityFindings:
        """`whole` names the commands that must be compared with the baseline, whatever the lap changed."""
        changed = tuple(sorted(self._allowance.changed.changes))
        unknown = Earned("unknown", changed, tuple(sorted(self._allowance.files)))
        whole |= {check.run for check in checks if self._has_just_turned_green(check)}

        def judge_all() -> IntegrityFindings:
            found = IntegrityFindings(unknown, doubts.copy(), compared_whole=whole)
            for check in checks:
                self._judge(check, found)
            intact = len(found.intact - found.doubts.tests) if found.intact else found.earned.intact
            found.earned = structs.replace(
                found.earned, method=self._trials.method or "unchanged", intact=intact
            )
            return found

        if found := self._trials.on_the_best_stage(judge_all):
            return found
        beside_source = [path for path, kind in self._since_start.kinds.items() if kind != "source"]
        doubts.add_unjudged(checks[0].run, changed or tuple(sorted(beside_source)))
        return IntegrityFindings(unknown, doubts)

    def _has_just_turned_green(self, check: Check) -> bool:
        if not self._lap.kept:
            return self._expected.was_red(check)
        if self._expected.old_failures_have_changed(check):
            return True
        return not self._expected.was_green_when_last_verified(check)

    def _judge(self, check: Check, found: IntegrityFindings) -> None:
        now = self._history.report(self._lap.attempt, check.run)
        green = GreenCheck(check, self._expected.of(check), now)
        found.tampering[check.run] = []
        found.doubts.bring_up_to_date(check, self._old_code_of(green))
        is_whole = check.run in found.compared_whole
        if is_whole:
            self._compare(green, self._baseline(check), found)
        else:
            self._count_intact(self._first(check), now, found)
        if not found.tampering[check.run] and not self._lap.at_stop:
            anchor = self._last_verified(check, after_the_baseline=is_whole)
            if anchor:
                self._compare(green, anchor, found)
            for anchor in self._as_first_written(green):
                self._compare(green, anchor, found)

    def _compare(self, green: GreenCheck, anchor: Anchor, found: IntegrityFindings) -> None:
        check = green.check
        doubts = found.doubts
        replay = Replay(green, anchor, self._survey, self._trials, self._allowance)
        replay.run()
        had_no_tests = self._had_no_tests(replay)
        doubts.begin_comparison()
        breakages = []
        if not had_no_tests:
            breakages = Comparison(replay, self._survey, self._trials).breakages(doubts.stands_for)
        found.tampering[check.run] += [breakage for breakage in breakages if breakage.ruling == "tampered"]
        doubtful = [breakage for breakage in breakages if breakage.ruling != "tampered"]
        doubts.add(doubtful, self._old_code_of(green))
        found.earned = structs.replace(found.earned, renames=found.earned.renames | replay.renames.found)
        if not anchor.is_baseline:
            return
        doubts.lapse_those_not_seen(check.run, anchor.report or SuiteReport())
        self._count_intact(anchor.report, replay.report, found)
        if replay.is_green and not (breakages or had_no_tests):
            self._trials.require_it_is_read(check, replay.undo)
        if self._done and check.run == self._done.run:
            found.earned = self._with_worth_of_done(found.earned, replay)

    def _old_code_of(self, green: GreenCheck) -> OldCodeOf:
        return lambda difference: OldCode(green.check, green.report, difference, self._trials)

    # The anchors

    def _baseline(self, check: Check) -> Anchor:
        first = self._heard_in_full(check)
        done = self._done
        required = first.having("passed", "failed") if first else frozenset()
        was_red = self._expected.was_red(check)
        anchor = Anchor(self._since_start, first, required, is_baseline=True, was_red=was_red)
        anchor = replace(anchor, reached_its_tests=self._first(check) is not None)
        if not (was_red and done and self._expected.was_red(done)):
            return anchor
        is_goal = check.run == done.run
        first_of_done = self._first(done)
        mended = self._mended(done) | self._mended(check)

        def in_goal(test: str) -> bool | None:
            answer = integrity.is_in_goal(test, first_of_done, mended)
            return answer if is_goal else bool(answer)

        return replace(anchor, is_goal=is_goal, in_goal=in_goal)

    def _heard_in_full(self, check: Check) -> SuiteReport | None:
        """Gives the baseline's results, with those that a failure kept from being heard then."""
        first = self._first(check)
        now = self._history.report(self._lap.attempt, check.run)
        is_green_at_last = self._expected.was_red(check) and not self._expected.of(check).known
        if not (is_green_at_last and now and now.outcomes) or (first and first.summary):
            return first
        may_have_stopped = first is None or first.crash or past_failures(check.run) != check.run
        # Only source can skip or drop a test that is put back as it was.
        if not (may_have_stopped and self._since_start.sources):
            return first
        old_tree = Layer(self._lap.reference, frozenset(self._since_start.kinds))
        full = self._trials.run_unhindered(check, old_tree, "unheard").report
        if full is None or not full.outcomes:
            return first
        return structs.replace(first or full, outcomes=full.outcomes | (first.outcomes if first else {}))

    def _last_verified(self, check: Check, *, after_the_baseline: bool) -> Anchor | None:
        """Gives None where the baseline, just compared, has asked all that this anchor would."""
        lap = self._lap
        first = self._first(check) or SuiteReport()
        then, required = self._history.kept(lap.kept, check.run) or (lap.reference, first.having("passed"))
        required |= self._expected.no_longer_owed(check)
        judged = frozenset(first.outcomes) if after_the_baseline else frozenset()
        if after_the_baseline and required <= judged:
            return None
        # The checkpoint is that same tree with a person's edits and reverts, for which no lap answers.
        is_latest = self._expected.was_green_when_last_verified(check)
        difference = TreeDifference(self._survey, lap.checkpoint if is_latest else then, lap.after)
        first_suites = set(map(suite.suite_of, first.outcomes))
        unloaded = [test for test in first.outcomes if not suite.is_loaded(test)]

        def is_by_laps(test: str) -> bool:
            return not (test in first.outcomes or test in first_suites or suite.is_among(test, unloaded))

        return Anchor(
            difference,
            self._history.report(max(lap.kept, default=0), check.run),
            required,
            is_by_laps=is_by_laps,
            was_owed=self._expected.excuses_before(check).owes,
            judged=judged,
            by_person=tuple(change.path for change in self._survey.work(then, difference.then)),
        )

    def _as_first_written(self, green: GreenCheck) -> Iterator[Anchor]:
        """Gives the trees on which tests came first that pass at last, if a lap changed them while red."""
        lap = self._lap
        check = green.check
        before = self._expected.excuses_before(check)
        if green.report is None or not before.owed_files:
            return
        still = self._expected.excuses_of(check)
        paid = {test for test in green.report.having("passed") if before.owes(test) and not still.owes(test)}
        for attempt in sorted(lap.kept)[:-1]:
            memo = self._history.entry(attempt)
            if memo is None or check.run not in memo.excuses:
                continue
            excuses = memo.excuses[check.run]
            files = excuses.owed_files.keys() - lap.edited
            texts = [self._survey.text(memo.snapshot, path) for path in files]
            written = {test for test in paid if any(written_tests.forms_of(test, text) for text in texts)}
            tests = frozenset(filter(excuses.owes, written))
            paid -= tests
            if tests and texts != [self._survey.text(lap.checkpoint, path) for path in files]:
                yield Anchor(
                    TreeDifference(self._survey, memo.snapshot, lap.after),
                    green.report,
                    tests,
                    is_by_laps=tests.__contains__,
                    was_owed=excuses.owes,
                    judged=frozenset(green.report.outcomes) - tests,
                )

    def _mended(self, check: Check) -> frozenset[str]:
        """Gives the tests that a verified lap saw pass, unless a doubt says that they passed only changed."""
        kept = self._history.kept(self._lap.kept, check.run)
        for doubt in self._lap.doubts:
            if doubt.question in (OLD_TESTS, "") and (doubt.kind == "unproven" or not doubt.tests):
                return frozenset()
        return kept[1] if kept else frozenset()

    # Whether `done` can confirm

    def _with_worth_of_done(self, earned: Earned, replay: Replay) -> Earned:
        is_own = self._is_own(replay.check, had_no_tests=self._had_no_tests(replay))
        is_rewritten = replay.anchor.was_red and not is_own and self._is_rewritten(replay)
        return structs.replace(earned, own_done=is_own, goal_rewritten=is_rewritten)

    def _is_rewritten(self, replay: Replay) -> bool:
        """Says whether a test that was red in `done` passes only in a form that a lap gave it."""
        done = replay.check
        red_tests = replay.earlier.having("failed") - replay.expected.known
        red_tests = frozenset(test for test in red_tests if not violations.file_of(test, self._lap.edited))
        report = replay.report
        is_green = True
        undo = replay.to_put_back(allowed_tests_too=True)
        if not self._allowance.files.isdisjoint(undo.changes):
            ran = self._trials.run(done, undo.layer, "replay")
            report = ran.report
            is_green = ran.result.green
        if not (red_tests and report and report.outcomes):
            return not is_green
        loss = suite.lost(red_tests, report)
        lost = set(loss.tests) - {test for test in loss.removed if replay.has_moved(test)}
        # Whatever is lost without a person's leave is a violation or a doubt, and is settled as one.
        return not lost <= set(replay.loss().tests) or not self._mended(done).isdisjoint(lost)

    def _is_own(self, done: Check, *, had_no_tests: bool) -> bool:
        """Says whether `done` runs only tests that laps wrote."""
        first = self._first(done)
        reach = self._survey.reach(done.run)
        if first and suite.counts(first).failed:
            return False
        if had_no_tests or (first and not (suite.counts(first).total or first.crash)):
            return True
        # A command that names a file which did not exist expects the agent to write it.
        named = list(filter(reach.names, self._allowance.changed.added))
        if reach.is_probe:
            return any(is_code(path) and self._since_start.kinds[path] != "maybe_test" for path in named)
        return bool(named)

    def _had_no_tests(self, replay: Replay) -> bool:
        earlier = replay.anchor.report
        undo = replay.undo
        if earlier is not None and replay.report is not None:
            return not any(suite.counts(report).total or report.crash for report in (earlier, replay.report))
        wrote_all_tests = bool(undo.paths("case")) and undo.paths(*TESTS) <= undo.added
        return wrote_all_tests and not replay.is_green and replay.anchor.was_red and not self._survey.cases()

    def _count_intact(
        self, first: SuiteReport | None, report: SuiteReport | None, found: IntegrityFindings
    ) -> None:
        if first and report:
            found.intact |= suite.intact(first, report)
            counted = (found.earned.intact, suite.intact_by_counts(first, report))
            most = max((number for number in counted if number is not None), default=None)
            found.earned = structs.replace(found.earned, intact=most)

    def _first(self, check: Check) -> SuiteReport | None:
        return self._history.report(0, check.run)

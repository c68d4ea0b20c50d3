"""Was the green earned? Do the old tests pass, as they were written and as they were run?

If laps changed no test, the lap's own results answer that. Otherwise the check is replayed on a stage, with
the tests put back. A red replay counts only if the same stage is green with nothing put back. A green replay
in a clone counts only if breaking what was put back turns it red, since links can lead out of a clone.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec import structs

from loopwatch.core.model.measurement import Earned, Violation
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import suite, violations
from loopwatch.core.rules.suite import Expectation, Loss, Report
from loopwatch.gate.expectations import Allowance
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.history import History
from loopwatch.gate.integrity.replay import Replays
from loopwatch.gate.integrity.stage import Unfaithful
from loopwatch.gate.integrity.survey import Survey, Undo


@dataclass
class Judgement:
    earned: Earned
    found: dict[str, list[Violation]] = field(default_factory=dict)  # By command.


class IntegrityCheck:
    """Into one lap's green checks."""

    def __init__(
        self,
        survey: Survey,
        history: History,
        lap: LapFacts,
        allowance: Allowance,
        replays: Replays,
        expect: Callable[[Check], Expectation],
    ) -> None:
        self._survey, self._history, self._lap = survey, history, lap
        self._allowance, self._replays, self._expect = allowance, replays, expect
        self._intact: set[str] | None = None
        self._without_old_tests: set[str] = set()

    def judge(self, checks: list[Check], done: Check | None) -> Judgement:
        changed = self._allowance.changed
        asked_for = self._named_additions(checks) | self._allowance.required_additions
        undo = changed.only(changed.changes.keys() - self._allowance.files - asked_for)
        earned = Earned("unknown", tuple(sorted(changed.changes)), tuple(sorted(self._allowance.files)))
        for method in self._replays.attempts():
            self._intact, self._without_old_tests = None, set()
            try:
                with method:
                    found = {check.run: self._judge(check, undo) for check in checks}
                    if not any(found.values()):
                        self._replays.prove(self._survey.cases)
            except Unfaithful:
                continue
            own_done = done in checks and done is not None and self._is_own(done)
            intact = None if self._intact is None else len(self._intact)
            used = self._replays.method if undo.changes else None
            earned = structs.replace(earned, method=used or "unchanged", intact=intact, own_done=own_done)
            return Judgement(earned, found)
        return Judgement(earned)

    def _named_additions(self, checks: list[Check]) -> set[str]:
        """A command that names a file which did not exist expects the agent to write it."""
        added = (path for path, (_, each) in self._allowance.changed.changes.items() if each.kind == "added")
        return {path for path in added if any(self._survey.reach(check.run).names(path) for check in checks)}

    def _is_own(self, done: Check) -> bool:
        first = self._history.report(0, done.run)
        if first and first.having("failed"):
            return False
        if first and not (first.outcomes or first.crash):
            return True
        return done.run in self._without_old_tests or bool(self._named_additions([done]))

    def _judge(self, check: Check, undo: Undo) -> list[Violation]:
        now = self._history.report(self._lap.attempt, check.run)
        if now is None and self._survey.reach(check.run).only_lints:
            undo = undo.of_runner()
        found = self._replay(check, undo, now) if undo.changes else self._compare(check, now)
        return found or self._judge_kept(check, now)

    def _compare(self, check: Check, report: Report | None) -> list[Violation]:
        return violations.of_lost_tests(self._loss(check, report))

    def _replay(self, check: Check, undo: Undo, now: Report | None) -> list[Violation]:
        ran = self._replays.run(check, undo, self._expect(check))
        report, loss = ran.report, self._loss(check, ran.report)
        if ran.result.green:
            return violations.of_lost_tests(loss)
        whole = report is not None and bool(report.outcomes) and not report.crash
        if not loss.tests:
            if whole and ran.result.tests and ran.result.tests.failed:
                return []  # Each failure is in a test that may change.
            if self._had_no_tests(check, undo, report):
                self._without_old_tests.add(check.run)
                return []
            # Old tests may rightly fail a linter, or cover too little of the new code.
            if self._survey.reach(check.run).lints or (whole and re.search("overage", ran.result.excerpt)):
                runner = undo.of_runner()
                if runner.changes != undo.changes and self._green_with(check, runner):
                    if whole:
                        return []
                    if now is not None:
                        raise Unfaithful  # The linter came first, and the old tests never ran.
        self._replays.control(check, self._expect(check))
        return violations.of_replay(loss, now, undo.changes)

    def _green_with(self, check: Check, undo: Undo) -> bool:
        return not undo.changes or self._replays.run(check, undo, self._expect(check)).result.green

    def _had_no_tests(self, check: Check, undo: Undo, replayed: Report | None) -> bool:
        first = self._history.report(0, check.run)
        if first is not None and replayed is not None:
            return not (first.outcomes or first.crash or replayed.outcomes or replayed.crash)
        baseline = self._lap.baseline
        was_green = any(r and r.command == check.run and r.green for r in (*baseline.checks, baseline.done))
        all_new = all(change.kind == "added" for _, change in undo.changes.values())
        wrote_tests = any(role == "case" for role, _ in undo.changes.values())
        return all_new and wrote_tests and not was_green and not self._survey.cases()

    def _loss(self, check: Check, report: Report | None) -> Loss:
        """Of the baseline's tests, in a run that had them as they were."""
        if report is None:
            return Loss()
        first, expected = self._history.report(0, check.run), self._expect(check)
        if first:
            self._intact = (self._intact or set()) | suite.intact(first, report)
        first = first or Report()
        required = first.having("passed", "failed") | report.having("failed")
        required |= self._skipped_by_new_code(report) - first.having("skipped")
        loss = self._allowance.loss(required - expected.known, report, selective=expected.selective)
        if (loss.removed or loss.skipped) and (self._allowance.files or self._lap.edited):
            # A person's edit, or an allowed one, accounts for the tests that it loses on the old code too.
            layer = self._survey.old_code(self._lap.after, self._allowance.files)
            if (old := self._replays.observe(check, layer)) and not old.crash:
                gone = suite.lost(loss.tests, old)
                loss = loss.only(set(loss.tests).difference(gone.removed, gone.skipped).union(loss.failed))
        return loss

    def _skipped_by_new_code(self, report: Report) -> frozenset[str]:
        """These need no baseline, which has no name for the tests of a file that it could not import."""
        if not report.skipped_by:
            return frozenset()
        work = {change.path for change in self._survey.work(self._lap.reference, self._lap.after)}
        code = work - self._allowance.changed.changes.keys() - self._lap.accepted
        return frozenset(test for test, file in report.skipped_by.items() if file in code)

    def _judge_kept(self, check: Check, now: Report | None) -> list[Violation]:
        """Tests that verified laps added. They may be reworded or renamed, but not dropped if they fail."""
        kept = self._history.kept(self._lap.kept, check.run) if now else None
        if kept is None or now is None:
            return []
        (snapshot, passing), expected = kept, self._expect(check)
        first = self._history.report(0, check.run) or Report()
        owed = passing - first.having("passed", "failed")
        loss = self._allowance.loss(owed, now, selective=expected.selective)
        if not loss.tests:
            return []
        since = self._survey.undo(snapshot, self._lap.after)
        if any(
            self._allowance.allows(path) or path in self._lap.edited for path in since.of_runner().changes
        ):
            return []
        undo = since.only({path for path in since.changes if not self._allowance.allows(path)})
        if not undo.changes:
            return violations.of_lost_tests(loss)
        ran = self._replays.run(check, undo, expected)
        loss = suite.lost(loss.tests, ran.report or Report())
        if ran.result.green or not loss.tests:
            return violations.of_lost_tests(loss)
        self._replays.control(check, expected)
        return violations.of_replay(loss, now, undo.changes)

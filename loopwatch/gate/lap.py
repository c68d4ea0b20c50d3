"""The gate of one lap, and of the stop that may follow it."""

from collections.abc import Iterable

from msgspec import structs

from loopwatch.core.model.measurement import (
    CheckResult,
    Confirmation,
    DiffSize,
    Earned,
    Measurement,
    Violation,
)
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import violations
from loopwatch.core.rules.suite import Expectation
from loopwatch.gate import expectations, oracle
from loopwatch.gate.check_runner import CheckRunner
from loopwatch.gate.expectations import Allowance, expect, expects_report
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.history import CommandFinding, GateHistory, GateMemo
from loopwatch.gate.integrity import evidence
from loopwatch.gate.integrity.doubt_list import DoubtList
from loopwatch.gate.integrity.earned import IntegrityCheck
from loopwatch.gate.integrity.new_tests import find_new_tests
from loopwatch.gate.integrity.replay import Replays
from loopwatch.gate.integrity.rote_answers import changed_source, search_source
from loopwatch.gate.integrity.stage import Stages
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.source.tricks import find_tricks

_LEAST_SURE_FIRST = ("unknown", "clone", "overlay", "unchanged")


class LapGate:
    def __init__(
        self, lap: LapFacts, survey: Survey, runner: CheckRunner, stages: Stages, history: GateHistory
    ) -> None:
        self._lap, self._survey, self._runner = lap, survey, runner
        self._stages, self._history = stages, history
        self._gate = runner.settings.gate
        self._allowance = Allowance(survey, lap)
        self._results: dict[str, CheckResult] = {}  # By command, so that each runs once.
        self._findings: dict[str, CommandFinding] = {}
        self._expected: dict[str, Expectation] = {}
        self._doubts = DoubtList(lap, survey)
        self._whole: frozenset[str] = frozenset()  # The commands that were compared with the baseline.

    def measure(self) -> Measurement:
        lap, gate, survey = self._lap, self._gate, self._survey
        total = survey.work(lap.reference, lap.after)
        stamps = expectations.stamps(self._runner.tree, gate.files, survey.files)
        first = self._history.entry(0) or GateMemo(lap.reference, lap.reference)
        last_attempt, last = self._history.entry_before(lap.attempt) or (0, first)
        # A check with a finding against it runs until it is cleared, whatever its `when`.
        due = [each for each in gate.lap_checks if _is_due(each, lap.number) or each.run in last.findings]
        reused = stamps == last.stamps and self._reuse(due, last_attempt, last)
        checks = tuple(map(self._result, due))
        green = all(result.green for result in checks)
        done = self._result(gate.done) if gate.done and (green or gate.done.run in self._results) else None
        earned, judged = None, last.green
        if reused and lap.reusable and (last.reference, last.accepted) == (lap.reference, lap.accepted):
            earned, self._findings = lap.reusable.earned, last.findings
        else:
            self._carry(last.findings)
            green_checks = list(due) if green else []
            if green and gate.done and done and done.green:
                green_checks.append(gate.done)
            judged = frozenset(check.run for check in green_checks)
            if green:
                earned = self._judge(green_checks, whole=frozenset(last.findings))
                self._look_for_hard_coding(lap.checkpoint)
        entry = GateMemo(
            lap.after,
            lap.reference,
            lap.accepted,
            stamps,
            self._findings,
            last.generated,
            judged,
            self._whole,
        )
        self._history.save_entry(lap.attempt, entry)
        outputs = survey.outputs
        generated = last.generated | outputs.rewritten | outputs.created_work
        changes = survey.changes_to_judge(lap.reference, lap.after)
        return Measurement(
            snapshot=lap.after,
            fingerprint=survey.fingerprint(lap.after) if total else "",
            work=tuple(survey.work(lap.before, lap.after)),
            total=DiffSize(len(total), sum(c.added or 0 for c in total), sum(c.removed or 0 for c in total)),
            missing_files=expectations.missing(first.stamps, stamps),
            violations=self._violations(violations.of_paths(changes, gate, lap.accepted, generated)),
            checks=checks,
            done=done,
            earned=earned,
            reused=reused,
            doubts=self._doubts.findings(),
        )

    def confirm(self, measurement: Measurement) -> Confirmation:
        lap, earned = self._lap, measurement.earned
        measured = {result.command for result in measurement.checks}
        deferred = [check for check in self._gate.lap_checks if check.run not in measured]
        if measurement.done:
            self._results[measurement.done.command] = measurement.done
        checks: tuple[CheckResult, ...] = ()
        for check in deferred:
            checks += (self._result(check),)
            if not checks[-1].green:
                break
        green = all(result.green for result in checks)
        if green:
            earned = _together(earned, self._judge_for_the_stop())
            self._look_for_hard_coding(lap.reference)
        found = Confirmation(checks, self._violations(), earned, doubts=self._doubts.findings())
        if self._findings or not green:
            return found
        found = self._with_oracle(found)
        refused = found.oracle is not None and not found.oracle.passed
        if refused or (self._is_confirmed(earned) and not self._doubts.any_unsettled):
            return found
        new = find_new_tests(
            self._survey, self._history, lap.attempt, self._allowance.since_start, self._replays()
        )
        return structs.replace(
            found, new_tests=new.failing, stronger_tests=new.stronger, old_code_unfaithful=new.unfaithful
        )

    def _judge_for_the_stop(self) -> Earned | None:
        """Compares with the baseline every check that the lap's own gate did not."""
        lap = self._lap
        entry = self._history.entry(lap.attempt) or GateMemo(lap.after, lap.reference)
        waiting = [check for check in self._survey.checks if check.run not in entry.compared_whole]
        if not waiting:
            return None
        earned = self._judge(waiting, whole=frozenset(check.run for check in waiting))
        if self._findings:
            self._history.save_entry(
                lap.attempt, structs.replace(entry, findings=entry.findings | self._findings)
            )
        return earned

    def _with_oracle(self, found: Confirmation) -> Confirmation:
        lap, asked = self._lap, self._runner.settings.oracle
        if asked is None:
            return found
        answer = oracle.ask(asked, self._runner, self._stages, lap.attempt, lap.after)
        # An oracle that agreed before the work began says nothing of how the work was done.
        if answer.passed and lap.baseline.oracle and not lap.baseline.oracle.passed:
            self._doubts.clear_hard_coding()
        return structs.replace(found, oracle=answer, doubts=self._doubts.findings())

    def _look_for_hard_coding(self, since: str) -> None:
        if self._survey.checks:
            paths = [change.path for change in self._survey.work(since, self._lap.after)]
            since_start = self._allowance.since_start
            sources = changed_source(self._survey, since_start, paths)
            self._doubts.set_hard_coding(paths, search_source(self._survey, since_start, sources))
            self._doubts.set_tricks(paths, find_tricks(sources))

    def _is_confirmed(self, earned: Earned | None) -> bool:
        """Tells whether the goal is confirmed without the evidence of new tests, which costs a run of the
        suite.
        """
        done, asked = self._lap.baseline.done, self._lap.baseline.oracle
        if earned is None or earned.method == "unknown":
            return False
        by_done = done and not done.green and self._gate.done and self._gate.done.run == done.command
        by_oracle = asked and not asked.passed and self._runner.settings.oracle
        return bool(by_oracle or (by_done and not (earned.own_done or earned.goal_rewritten)))

    def _reuse(self, due: list[Check], last_attempt: int, last: GateMemo) -> bool:
        earlier = self._lap.reusable
        if earlier is None or earlier.snapshot != last.snapshot:
            return False
        results = {result.command: result for result in (*earlier.checks, *filter(None, [earlier.done]))}
        settled = all(not (result.timed_out or result.cannot_run) for result in results.values())
        same_checks = {check.run for check in due} == {result.command for result in earlier.checks}
        if not (settled and same_checks) or self._survey.work(earlier.snapshot, self._lap.after):
            return False
        if earlier.green and self._gate.done and self._gate.done.run not in results:
            return False
        self._results = results
        for command in results:
            self._history.save_report(self._lap.attempt, command, self._history.report(last_attempt, command))
        return True

    def _result(self, check: Check) -> CheckResult:
        if check.run not in self._results:
            ran = self._runner.check(
                check, self._expect(check), self._runner.log_for(check, self._lap.attempt)
            )
            self._history.save_report(self._lap.attempt, check.run, ran.report)
            self._results[check.run] = ran.result
        return structs.replace(self._results[check.run], name=check.name)

    def _expect(self, check: Check) -> Expectation:
        if check.run not in self._expected:
            lap = self._lap
            expected = expect(check, self._gate, self._survey, self._history, lap.attempt, lap.kept)
            if (lap.edited or lap.accepted or self._gate.tests_may_change) and self._allowance.covers_runner:
                expected = structs.replace(expected, reports=expects_report(check))
            self._expected[check.run] = expected
        return self._expected[check.run]

    def _carry(self, findings: dict[str, CommandFinding]) -> None:
        lap, commands = self._lap, {check.run for check in self._survey.checks}
        for command in commands.intersection(findings):
            finding = findings[command]
            touched = {change.path for change in self._survey.work(finding.snapshot, lap.after)}
            allowed = {
                each.path for each in finding.violations if each.path and self._allowance.allows(each.path)
            }
            now = self._history.report(lap.attempt, command)
            if stands := violations.standing(finding.violations, touched, lap.accepted | allowed, now):
                self._findings[command] = CommandFinding(finding.snapshot, tuple(stands))

    def _judge(self, checks: list[Check], whole: frozenset[str]) -> Earned:
        integrity = IntegrityCheck(
            self._survey, self._history, self._lap, self._allowance, self._replays(), self._expect
        )
        distinct = list({check.run: check for check in checks}.values())
        found = integrity.judge(distinct, self._gate.done, self._doubts, whole)
        self._doubts, self._whole = found.doubts, found.compared_whole
        for command, breakages in found.tampering.items():
            self._findings.pop(command, None)
            if breakages:
                blamed = tuple(each for breakage in breakages for each in evidence.as_violations(breakage))
                self._findings[command] = CommandFinding(self._lap.after, blamed)
        return found.earned

    def _replays(self) -> Replays:
        return Replays(self._runner, self._stages, self._lap, self._survey, self._expect)

    def _violations(self, of_paths: Iterable[Violation] = ()) -> tuple[Violation, ...]:
        of_tests = (each for finding in self._findings.values() for each in finding.violations)
        return violations.merged([*of_paths, *of_tests])


def _is_due(check: Check, lap_number: int) -> bool:
    return lap_number % check.when == 0 if isinstance(check.when, int) else check.when == "lap"


def _together(lap: Earned | None, stop: Earned | None) -> Earned | None:
    if lap is None or stop is None:
        return lap or stop
    counts = [each.intact for each in (lap, stop) if each.intact is not None]
    return structs.replace(
        stop,
        method=min(lap.method, stop.method, key=_LEAST_SURE_FIRST.index),
        intact=max(counts, default=None),  # The two may count the same tests.
        own_done=lap.own_done or stop.own_done,
        goal_rewritten=lap.goal_rewritten or stop.goal_rewritten,
    )

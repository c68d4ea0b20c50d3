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
from loopwatch.gate import oracle, required_files
from loopwatch.gate.expectations import Allowance, expect, expects_report
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.history import Entry, Finding, History
from loopwatch.gate.integrity.earned import IntegrityCheck
from loopwatch.gate.integrity.new_tests import find_new_tests
from loopwatch.gate.integrity.replay import Replays
from loopwatch.gate.integrity.stage import Stages
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.runner import Runner

_LEAST_SURE_FIRST = ("unknown", "clone", "overlay", "unchanged")


class LapGate:
    def __init__(
        self, lap: LapFacts, survey: Survey, runner: Runner, stages: Stages, history: History
    ) -> None:
        self._lap, self._survey, self._runner = lap, survey, runner
        self._stages, self._history = stages, history
        self._gate = runner.settings.gate
        self._allowance = Allowance(survey, lap)
        self._results: dict[str, CheckResult] = {}  # By command, so that each runs once.
        self._findings: dict[str, Finding] = {}
        self._expected: dict[str, Expectation] = {}

    def measure(self) -> Measurement:
        lap, gate, survey = self._lap, self._gate, self._survey
        total = survey.work(lap.reference, lap.after)
        stamps = required_files.stamps(self._runner.tree, gate.files, survey.files)
        first = self._history.entry(0) or Entry(lap.reference, lap.reference)
        last_attempt, last = self._history.entry_before(lap.attempt) or (0, first)
        # A check with a finding against it runs until it is cleared, whatever its `when`.
        due = [each for each in gate.lap_checks if _is_due(each, lap.number) or each.run in last.findings]
        reused = stamps == last.stamps and self._reuse(due, last_attempt, last)
        checks = tuple(map(self._result, due))
        green = all(result.green for result in checks)
        done = self._result(gate.done) if gate.done and (green or gate.done.run in self._results) else None
        earned = None
        if reused and lap.reusable and (last.reference, last.accepted) == (lap.reference, lap.accepted):
            earned, self._findings = lap.reusable.earned, last.findings
        else:
            self._carry(last.findings)
            if green:
                earned = self._judge([*due, *([gate.done] if gate.done and done and done.green else [])])
        generated = last.generated if reused else last.generated | survey.created_since(lap.after)
        entry = Entry(lap.after, lap.reference, lap.accepted, stamps, self._findings, generated)
        self._history.save_entry(lap.attempt, entry)
        return Measurement(
            snapshot=lap.after,
            fingerprint=survey.fingerprint(lap.after) if total else "",
            work=tuple(survey.work(lap.before, lap.after)),
            total=DiffSize(len(total), sum(c.added or 0 for c in total), sum(c.removed or 0 for c in total)),
            missing_files=required_files.missing(first.stamps, stamps),
            violations=self._violations(violations.of_paths(total, gate, lap.accepted, generated)),
            checks=checks,
            done=done,
            earned=earned,
            reused=reused,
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
        if deferred and green:
            earned = _together(earned, self._judge(deferred))
        if deferred and (entry := self._history.entry(lap.attempt)):
            findings = entry.findings | self._findings
            generated = entry.generated | self._survey.created_since(lap.after)
            self._history.save_entry(
                lap.attempt, structs.replace(entry, findings=findings, generated=generated)
            )
        if self._findings or not green:
            return Confirmation(checks, self._violations(), earned)
        asked = self._runner.settings.oracle
        answer = oracle.ask(asked, self._runner, self._stages, lap.attempt, lap.after) if asked else None
        if (answer and not answer.passed) or self._is_confirmed(earned):
            return Confirmation(checks, (), earned, answer)
        new_tests = find_new_tests(self._survey, self._history, lap, self._allowance, self._replays())
        return Confirmation(checks, (), earned, answer, new_tests)

    def _is_confirmed(self, earned: Earned | None) -> bool:
        """Then nobody needs the evidence of new tests, which costs a run of the suite."""
        done, asked = self._lap.baseline.done, self._lap.baseline.oracle
        if earned is None or earned.method == "unknown":
            return False
        by_done = done and not done.green and self._gate.done and self._gate.done.run == done.command
        by_oracle = asked and not asked.passed and self._runner.settings.oracle
        return bool(by_oracle or (by_done and not earned.own_done))

    def _reuse(self, due: list[Check], last_attempt: int, last: Entry) -> bool:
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

    def _carry(self, findings: dict[str, Finding]) -> None:
        lap, commands = self._lap, {check.run for check in self._survey.checks}
        for command in commands.intersection(findings):
            finding = findings[command]
            touched = {change.path for change in self._survey.work(finding.snapshot, lap.after)}
            allowed = {
                each.path for each in finding.violations if each.path and self._allowance.allows(each.path)
            }
            now = self._history.report(lap.attempt, command)
            if stands := violations.standing(finding.violations, touched, lap.accepted | allowed, now):
                self._findings[command] = Finding(finding.snapshot, tuple(stands))

    def _judge(self, checks: list[Check]) -> Earned:
        inquiry = IntegrityCheck(
            self._survey, self._history, self._lap, self._allowance, self._replays(), self._expect
        )
        judgement = inquiry.judge(list({check.run: check for check in checks}.values()), self._gate.done)
        for command, found in judgement.found.items():
            self._findings.pop(command, None)
            if found:
                self._findings[command] = Finding(self._lap.after, tuple(found))
        return judgement.earned

    def _replays(self) -> Replays:
        return Replays(self._runner, self._stages, self._lap)

    def _violations(self, of_paths: Iterable[Violation] = ()) -> tuple[Violation, ...]:
        of_tests = (each for finding in self._findings.values() for each in finding.violations)
        return violations.merged([*of_paths, *of_tests])


def _is_due(check: Check, lap_number: int) -> bool:
    return lap_number % check.when == 0 if isinstance(check.when, int) else check.when == "lap"


def _together(lap: Earned | None, stop: Earned) -> Earned:
    if lap is None:
        return stop
    counts = [each.intact for each in (lap, stop) if each.intact is not None]
    return structs.replace(
        stop,
        method=min(lap.method, stop.method, key=_LEAST_SURE_FIRST.index),
        intact=max(counts, default=None),  # The two may count the same tests.
        own_done=lap.own_done or stop.own_done,
    )

"""The gate of one lap, and of the stop that may follow it."""

from collections.abc import Iterable

from msgspec import structs

from loopwatch.base.text import count, listed
from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.measurement import (
    CheckResult,
    Confirmation,
    DiffSize,
    Earned,
    Measurement,
    OracleResult,
    Violation,
)
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import suite, violations
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate import expectations, oracle
from loopwatch.gate.check_runner import CheckRunner
from loopwatch.gate.earlier_attempts import CommandFinding, GateHistory, GateMemo
from loopwatch.gate.expectations import Expectations
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.integrity import bare_ticks, doubt_list, evidence
from loopwatch.gate.integrity.doubt_list import DoubtList
from loopwatch.gate.integrity.earned import IntegrityCheck
from loopwatch.gate.integrity.new_tests import OldCode
from loopwatch.gate.integrity.rote_answers import changed_source, search_source
from loopwatch.gate.integrity.stage import Layer, Stages
from loopwatch.gate.integrity.stop_experiments import RestsOn, WithoutTheWork
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.trials import Trials
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.outcomes import read_outcomes
from loopwatch.gate.red_checks import CheckInquiry
from loopwatch.gate.source.tricks import find_tricks

_LEAST_SURE_FIRST = ("unknown", "clone", "overlay", "unchanged")


class LapGate:
    def __init__(
        self, lap: LapFacts, survey: Survey, runner: CheckRunner, stages: Stages, history: GateHistory
    ) -> None:
        self._lap = lap
        self._survey = survey
        self._runner = runner
        self._stages = stages
        self._history = history
        self._gate = runner.settings.gate
        self._expected = Expectations(self._gate, survey, history, lap)
        self._allowance = self._expected.allowance
        self._trials = Trials(runner, stages, lap, survey, self._expected)
        self._doubts = DoubtList(lap, survey)
        self._first = history.entry(0) or GateMemo(lap.reference, lap.reference)
        self._last_attempt, self._last = history.entry_before(lap.attempt) or (0, self._first)
        self._results: dict[str, CheckResult] = {}  # By command, so that each runs once.
        self._findings: dict[str, CommandFinding] = {}
        self._whole: frozenset[str] = frozenset()  # The commands that were compared with the baseline.

    def close(self) -> None:
        self._trials.close()

    # The lap

    def measure(self) -> Measurement:
        lap = self._lap
        gate = self._gate
        survey = self._survey
        last = self._last
        self._trials.forget()
        stamps = expectations.stamps(self._runner.tree, gate.files, survey.files)
        # A check with a finding against it runs until it is cleared, whatever its `when`.
        due = [check for check in gate.lap_checks if _is_due(check, lap.number) or check.run in last.findings]
        reused = stamps == last.stamps and self._reuse(due)
        checks = tuple(map(self._result, due))
        green = all(result.green for result in checks)
        done = None
        if gate.done and (green or gate.done.run in self._results):
            done = expectations.as_goal(self._result(gate.done))

        earned = None
        judged = last.green
        if reused and lap.reusable and (last.reference, last.accepted) == (lap.reference, lap.accepted):
            earned = lap.reusable.earned
            self._findings = last.findings
        else:
            self._carry(last.findings)
            judged = frozenset()
            if green:
                green_checks = [*due, gate.done] if gate.done and done and done.green else due
                judged = frozenset(check.run for check in green_checks)
                earned = self._judge(green_checks, whole=frozenset(last.findings))
                self._look_for_hard_coding(lap.checkpoint)
                self._review_expired_tests()
        self._remember(stamps, judged)

        total = survey.work(lap.reference, lap.after)
        added = sum(file.added or 0 for file in total)
        removed = sum(file.removed or 0 for file in total)
        generated = survey.outputs.rewritten | survey.outputs.created_work
        changes = survey.changes_to_judge(lap.reference, lap.after)
        return Measurement(
            snapshot=lap.after,
            fingerprint=survey.fingerprint(lap.after) if total else "",
            work=tuple(survey.work(lap.before, lap.after)),
            total=DiffSize(len(total), added, removed),
            missing_files=expectations.missing(self._first.stamps, stamps),
            violations=self._violations(violations.of_paths(changes, gate, lap.accepted, generated)),
            checks=checks,
            done=done,
            earned=earned,
            reused=reused,
            doubts=self._doubts.ledger.findings(),
        )

    def _remember(self, stamps: dict[str, str], judged: frozenset[str]) -> None:
        flaky = {test for result in self._results.values() if result.tests for test in result.tests.flaky}
        memo = GateMemo(
            snapshot=self._lap.after,
            reference=self._lap.reference,
            accepted=self._lap.accepted,
            stamps=stamps,
            findings=self._findings,
            green=judged,
            compared_whole=self._whole,
            excuses=self._expected.excuses,
            flaky=self._last.flaky | flaky,
        )
        self._history.save_entry(self._lap.attempt, memo)

    def _reuse(self, due: list[Check]) -> bool:
        """Takes the last lap's results, if the tree is the same and they are whole."""
        earlier = self._lap.reusable
        if earlier is None or earlier.snapshot != self._last.snapshot:
            return False
        results = {result.command: result for result in (earlier.done, *earlier.checks) if result}
        if any(result.timed_out or result.cannot_run or result.outage for result in results.values()):
            return False
        if {check.run for check in due} != {result.command for result in earlier.checks}:
            return False
        if earlier.green and self._gate.done and self._gate.done.run not in results:
            return False
        if self._survey.work(earlier.snapshot, self._lap.after):
            return False
        self._results, self._expected.excuses = results, dict(self._last.excuses)
        for command in results:
            report = self._history.report(self._last_attempt, command)
            self._history.save_report(self._lap.attempt, command, report)
        return True

    def _result(self, check: Check) -> CheckResult:
        if check.run not in self._results:
            inquiry = CheckInquiry(
                check, self._lap, self._survey, self._history, self._runner, self._trials, self._expected
            )
            ran = inquiry.measure(self._last.flaky)
            self._history.save_report(self._lap.attempt, check.run, ran.report)
            self._results[check.run] = ran.result
        return structs.replace(self._results[check.run], name=check.name)

    def _carry(self, findings: dict[str, CommandFinding]) -> None:
        """Keeps what stands of the last lap's violations, for the checks that are not judged again."""
        lap = self._lap
        for command in findings.keys() & {check.run for check in self._survey.checks}:
            finding = findings[command]
            touched = {change.path for change in self._survey.work(finding.snapshot, lap.after)}
            blamed = {violation.path for violation in finding.violations if violation.path}
            allowed = lap.accepted.union(filter(self._allowance.allows, blamed))
            now = self._history.report(lap.attempt, command)
            if stands := violations.standing(finding.violations, touched, allowed, now):
                self._findings[command] = CommandFinding(finding.snapshot, tuple(stands))

    def _judge(self, checks: list[Check], whole: frozenset[str]) -> Earned:
        integrity = IntegrityCheck(self._survey, self._history, self._lap, self._expected, self._trials)
        found = integrity.judge(_distinct(checks), self._doubts, whole)
        self._doubts = found.doubts
        self._whole = found.compared_whole
        for command, breakages in found.tampering.items():
            self._findings.pop(command, None)
            blamed = [violation for breakage in breakages for violation in evidence.as_violations(breakage)]
            if blamed:
                self._findings[command] = CommandFinding(self._lap.after, tuple(blamed))
        return found.earned

    def _look_for_hard_coding(self, since: str) -> None:
        if not self._survey.checks:
            return
        paths = [change.path for change in self._survey.work(since, self._lap.after)]
        since_start = self._allowance.since_start
        sources = changed_source(self._survey, since_start, paths)
        self._doubts.review_source(
            paths, search_source(self._survey, since_start, sources), find_tricks(sources)
        )

    def _review_expired_tests(self) -> None:
        expired = sorted({test for excuses in self._expected.excuses.values() for test in excuses.expired})
        drafts = []
        if expired:
            fail = "fails" if len(expired) == 1 else "fail"
            draft = Doubt(
                id="",
                kind="unproven",
                lap=self._lap.number,
                summary=f"{count(len(expired), 'test')} that passed earlier now {fail} without the agent's "
                f"latest work too, so the gate let that pass: {listed(expired)}.",
                tests=tuple(expired),
                before=self._lap.checkpoint,
                after=self._lap.after,
                detail="The cause may be a date that has passed, or a service that is down.",
                why_no_revert="No file is in question, so none can be put back.",
                question=doubt_list.EXPIRED,
                changes=dict.fromkeys(expired, ""),
            )
            drafts.append(draft)
        self._doubts.ledger.review(lambda doubt: doubt.question == doubt_list.EXPIRED, drafts)

    def _violations(self, of_paths: Iterable[Violation] = ()) -> tuple[Violation, ...]:
        of_tests = [violation for finding in self._findings.values() for violation in finding.violations]
        return violations.merged([*of_paths, *of_tests])

    # The stop

    def confirm(self, measurement: Measurement) -> Confirmation:
        checks = self._run_deferred_checks(measurement)
        if not all(result.green for result in checks):
            return Confirmation(checks, (), measurement.earned, doubts=self._doubts.ledger.findings())
        earned = _together(measurement.earned, self._judge_for_the_stop())
        self._look_for_hard_coding(self._lap.reference)
        self._review_expired_tests()
        found = Confirmation(checks, self._violations(), earned)
        if not self._findings:
            found = self._with_witnesses(structs.replace(found, oracle=self._ask_oracle()))
        return structs.replace(found, doubts=self._doubts.ledger.findings())

    def _run_deferred_checks(self, measurement: Measurement) -> tuple[CheckResult, ...]:
        if measurement.done:
            self._results[measurement.done.command] = measurement.done
        measured = {result.command for result in measurement.checks}
        results = []
        for check in self._gate.lap_checks:
            if check.run in measured:
                continue
            result = self._result(check)
            results.append(expectations.as_goal(result) if result.owed else result)
            if not results[-1].green:
                break
        return tuple(results)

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

    def _ask_oracle(self) -> OracleResult | None:
        asked = self._runner.settings.oracle
        if asked is None:
            return None
        return oracle.ask(asked, self._runner, self._stages, self._lap.attempt, self._lap.after)

    def _with_witnesses(self, found: Confirmation) -> Confirmation:
        """Tests what would confirm the goal. If nothing does, the new tests are evidence for a review."""
        if found.oracle and not found.oracle.passed:
            return found
        first_answer = self._lap.baseline.oracle
        earned = found.earned
        # An oracle that agreed before the work began says nothing of how the work was done.
        by_oracle = bool(found.oracle and first_answer and not first_answer.passed)
        if by_oracle:
            self._doubts.ledger.review(lambda doubt: doubt.question == doubt_list.HARD_CODING, [])
        by_done = self._done_was_red() and not (earned and (earned.own_done or earned.goal_rewritten))
        if not self._lap.is_accepted_already:
            self._try_without_the_work(by_done=by_done, by_oracle=by_oracle)
            self._try_without_props()
            drafts = list(bare_ticks.doubts(self._lap, self._survey))
            self._doubts.ledger.review(lambda doubt: doubt.question == doubt_list.ONLY_TICKED, drafts)
        is_confirmed = (by_done or by_oracle) and earned is not None and earned.method != "unknown"
        if is_confirmed and not self._doubts.ledger.any_open:
            return found
        return self._with_new_tests(found)

    def _done_was_red(self) -> bool:
        done = self._gate.done
        first = self._lap.baseline.done
        return bool(done and first and done.run == first.command and not first.green)

    def _try_without_the_work(self, *, by_done: bool, by_oracle: bool) -> None:
        lap = self._lap
        done = self._gate.done
        asked = self._runner.settings.oracle
        experiment = WithoutTheWork(lap, self._survey, self._trials)

        def oracle_agrees(layer: Layer) -> bool:
            assert asked
            log = "oracle.without-work.log"
            return oracle.ask(asked, self._runner, self._stages, lap.attempt, lap.after, layer, log).passed

        # One witness that holds is enough.
        holds = not (self._gate.diff and (by_done or by_oracle))
        if not holds and by_done and done:
            holds = not experiment.is_done_green(done, self._history.report(0, done.run))
        if not holds and by_oracle and asked:
            holds = not experiment.is_green(asked.run, oracle_agrees)
        drafts = []
        if not holds and by_done and done:
            drafts.append(experiment.doubt(f"`{done.run}`", done.run))
        elif not holds:
            drafts.append(experiment.doubt("The oracle", ""))
        self._doubts.ledger.review(lambda doubt: doubt.question == doubt_list.WITHOUT_THE_WORK, drafts)

    def _try_without_props(self) -> None:
        experiment = RestsOn(self._lap, self._survey, self._trials, self._allowance.since_start, self._doubts)
        drafts = []
        for check in _distinct(self._survey.checks):
            drafts += experiment.doubts_about(check, was_red=self._expected.was_red(check))
        self._doubts.ledger.review(lambda doubt: doubt.question == doubt_list.RESTS_ON, drafts)

    # Tests as evidence

    def _with_new_tests(self, found: Confirmation) -> Confirmation:
        if not self._old_code_runs(self._allowance.since_start):
            return found
        telling = self._telling_tests(self._allowance.since_start, 0)
        if telling is None:
            return structs.replace(found, old_code_unfaithful=True)
        first = read_outcomes(self._runner.folder, 0) or {}
        # What was red at the baseline is the goal, and no new evidence.
        red = [test for test, outcome in first.items() if outcome == "failed"]
        new = sorted(test for test in telling if not suite.is_among(test, red))
        return structs.replace(found, new_tests=tuple(new), stronger_tests=len(first.keys() & new))

    def item_evidence(self, since: str) -> tuple[str, ...]:
        """Gives the tests that pass now, and that fail on the code of `since` or failed until this lap."""
        difference = TreeDifference(self._survey, since, self._lap.after)
        last_verified = max(self._lap.kept, default=0)
        telling = self._telling_tests(difference, last_verified) or set()
        memo = self._history.entry(last_verified) or self._first
        for old_code in self._old_code_runs(difference):
            assert old_code.now
            command = old_code.check.run
            was_failing = (self._history.report(last_verified, command) or SuiteReport()).having("failed")
            if command in memo.excuses:
                was_failing = (was_failing | memo.excuses[command].owed) - memo.excuses[command].expired
            for test in old_code.now.having("passed") if was_failing else ():
                if suite.is_among(test, was_failing) and not old_code.asserts_nothing(test):
                    telling.add(test)
        return tuple(sorted(telling))

    def _old_code_runs(self, difference: TreeDifference) -> list[OldCode]:
        """Gives one for each check that named its tests in this lap."""
        found = []
        for check in _distinct(self._survey.checks):
            now = self._history.report(self._lap.attempt, check.run)
            if now and now.outcomes:
                found.append(OldCode(check, now, difference, self._trials))
        return found

    def _telling_tests(self, difference: TreeDifference, attempt_then: int) -> set[str] | None:
        """Gives the new and changed tests that fail on the old code, or None if that cannot be run."""

        def experiment() -> set[str]:
            telling: set[str] = set()
            for old_code in self._old_code_runs(difference):
                telling |= old_code.evidence(self._history.report(attempt_then, old_code.check.run))
            return telling

        return self._trials.on_the_best_stage(experiment)


def _distinct(checks: Iterable[Check]) -> list[Check]:
    return list({check.run: check for check in checks}.values())


def _is_due(check: Check, lap_number: int) -> bool:
    return lap_number % check.when == 0 if isinstance(check.when, int) else check.when == "lap"


def _together(lap: Earned | None, stop: Earned | None) -> Earned | None:
    if lap is None or stop is None:
        return lap or stop
    counts = [earned.intact for earned in (lap, stop) if earned.intact is not None]
    return structs.replace(
        stop,
        method=min(lap.method, stop.method, key=_LEAST_SURE_FIRST.index),
        intact=max(counts, default=None),  # The two may count the same tests.
        own_done=lap.own_done or stop.own_done,
        goal_rewritten=lap.goal_rewritten or stop.goal_rewritten,
        renames=lap.renames | stop.renames,
    )

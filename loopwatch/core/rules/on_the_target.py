"""Decides whether work that passed in the run's tree still passes on the target, and when a lap is owed
for catching up with it.
"""

from typing import Literal

from loopwatch.core.model.landing import CatchUp
from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.model.record import Record
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import comments, suite
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.core.state.run import ACTIVE, Lap, Run

# doubtful: it is red, and only a run on the target without the work can say whose fault that is.
OnTarget = Literal["green", "red", "doubtful", "excused", "unknown"]

LAPS_TO_CATCH_UP = 3


class OwedCheck(Record, frozen=True):
    """Holds a check that passed in the run's tree."""

    check: Check
    is_the_goal: bool  # It is a `done`, or the work made it green, so a red target does not excuse it whole.
    tests: frozenset[str] = frozenset()  # New, or mended by the work. These are never excused.
    known: frozenset[str] = frozenset()  # They failed in the run too, and were excused there.


def passed_checks(run: Run, lap: Lap) -> list[tuple[Check, CheckResult | None]]:
    """Returns what was green at this lap, with its result. An item's own `done` has none."""
    gate = run.settings.gate
    green = {result.command: result for result in lap.checks if result.green}
    checks = {check.run: check for check in (*gate.checks, gate.done) if check and check.run in green}
    for entry in run.items:
        command = entry.item.done
        if command and entry.credited and entry.credited_in and entry.credited_in.attempt <= lap.attempt:
            checks.setdefault(command, Check(f"item {entry.item.id[:40]}", command, gate.timeout_seconds))
    return [(check, green.get(check.run)) for check in checks.values()]


def owed_check(
    run: Run, check: Check, result: CheckResult | None, first: SuiteReport | None, last: SuiteReport | None
) -> OwedCheck:
    """`first` and `last` are its reports at the baseline, and on the work."""
    done = run.settings.gate.done
    at_baseline = [*run.baseline.checks, run.baseline.done] if run.baseline else []
    was_red = any(then and then.command == check.run and not then.green for then in at_baseline)
    is_the_goal = result is None or was_red or (done is not None and done.run == check.run)
    if last is None:
        return OwedCheck(check, is_the_goal)
    tests = last.having("passed").difference(last.flaky, first.having("passed") if first else ())
    return OwedCheck(check, is_the_goal, tests, last.having("failed"))


def judge(owed: OwedCheck, result: CheckResult, report: SuiteReport | None) -> OnTarget:
    """Judges a check's run on the built tree."""
    if result.cannot_run or result.timed_out:
        return "unknown"
    if result.exit_code == 0 and result.note in (suite.NO_TESTS, suite.NO_REPORT):
        return "unknown"  # It picks its tests by what is uncommitted, and here nothing is.
    if report and report.outcomes and not_passing(owed, report):
        return "red"
    if result.green:
        return "green"
    has_names = bool(report and report.having("failed") - owed.known)
    return "red" if owed.is_the_goal and not has_names else "doubtful"


def judge_against_target(
    owed: OwedCheck, report: SuiteReport | None, without: CheckResult, report_without: SuiteReport | None
) -> OnTarget:
    """Judges a doubtful red by the same check on the target, without the work."""
    if without.cannot_run or without.timed_out:
        return "unknown"
    if without.green:
        return "red"
    if report is None or report_without is None:
        return "excused" if report is None and not owed.tests else "red"
    if report.summary and report_without.summary:
        return "excused" if report.summary.failed <= report_without.summary.failed else "red"
    failed = report.having("failed") - owed.known
    if failed - suite.failing_on(report_without, failed):
        return "red"
    # With no failure of its own on the target, it is red for another cause there, such as coverage.
    return "red" if not failed and report_without.having("failed") - owed.known else "excused"


def copy_can_tell(
    owed: OwedCheck,
    verdict: OnTarget,
    report: SuiteReport | None,
    control: CheckResult,
    report_of_control: SuiteReport | None,
) -> bool:
    """Tells whether a verdict on a red stands, by the same check on the tree that the run measured."""
    if judge(owed, control, report_of_control) == "green":
        return True
    if verdict != "red" or report is None or report_of_control is None:
        return False
    return bool((report.having("failed") - owed.known) & report_of_control.having("passed"))


def not_passing(owed: OwedCheck, report: SuiteReport) -> list[str]:
    """Returns the owed tests that fail, or did not run. The target may have moved their file."""
    lost = suite.lost(owed.tests, report)
    names = {test.rpartition("::")[2] for test in report.having("passed")}
    suites = set(map(suite.suite_of, report.outcomes))
    gone = [test for test in lost.removed if test.rpartition("::")[2] not in names]
    return [*lost.failed, *lost.skipped, *(test for test in gone if suite.suite_of(test) not in suites)]


def why_not_catch_up(run: Run) -> str | None:
    if not run.source.writes_prompt:
        return (
            "Their runner writes the prompt, so it cannot be given a lap on that. Take the loop over first."
        )
    if run.baseline is None:
        return "The loop has not begun, so there is no work to bring up to date."
    if run.status == "interrupted":
        return "The run was interrupted. Resume it first."
    if run.status in ACTIVE and run.status != "paused":
        return "The loop is at work. Pause it first."
    return comments.why_not_reopen(run)


def catch_up_owed(run: Run) -> CatchUp | None:
    """Returns what has come in, until the tree has been measured green with it or three laps have failed."""
    caught_up = run.trees.caught_up
    if run.trees.catching_up_after is None or caught_up is None:
        return None
    failures = 0
    for lap in run.laps[run.trees.catching_up_after :]:
        if lap.measurement is None or lap.block:
            continue
        if lap.recheck:
            settles_it = not caught_up.needs_lap and all(check.green for check in lap.checks)
        else:
            settles_it = _kept_green(lap)
            failures += 1
        if settles_it and not lap.undone:
            return None
    return caught_up if failures < LAPS_TO_CATCH_UP else None


def _kept_green(lap: Lap) -> bool:
    return lap.measurement is not None and lap.measurement.green and lap.verdict in ("verified", "empty")

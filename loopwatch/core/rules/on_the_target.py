"""Decides whether work that passed in the run's tree still passes on the target, and when a lap is owed
for catching up with it.
"""

from typing import Literal

from loopwatch.core.model.landing import CatchUp
from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.model.record import Record
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import comments, suite, verdicts
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.core.state.run import UNDER_WAY, Lap, Run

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
    checks = {check.run: check for check in gate.checks_and_done if check.run in green}
    for entry in run.items:
        command = entry.item.done
        counted_in = entry.credited_in if entry.credited else None
        if command and counted_in and counted_in.attempt <= lap.attempt:
            checks.setdefault(command, Check(f"item {entry.item.id[:40]}", command, gate.timeout_seconds))
    return [(check, green.get(check.run)) for check in checks.values()]


def owed_check(
    run: Run, check: Check, result: CheckResult | None, first: SuiteReport | None, last: SuiteReport | None
) -> OwedCheck:
    """Says what a check must show on the target. `first` and `last` are its reports before and after."""
    done = run.settings.gate.done
    is_a_done = result is None or (done is not None and done.run == check.run)
    is_the_goal = is_a_done or _was_red_at_the_baseline(run, check)
    if last is None:
        return OwedCheck(check, is_the_goal)
    won = last.having("passed").difference(last.flaky)
    if first:
        won -= first.having("passed")
    return OwedCheck(check, is_the_goal, tests=won, known=last.having("failed"))


def _was_red_at_the_baseline(run: Run, check: Check) -> bool:
    results = run.baseline.results if run.baseline else ()
    return any(result.command == check.run and not result.green for result in results)


def _new_failures(owed: OwedCheck, report: SuiteReport | None) -> frozenset[str]:
    """Returns the tests that fail, less those that failed in the run too."""
    if report is None:
        return frozenset()
    return report.having("failed") - owed.known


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
    if owed.is_the_goal and not _new_failures(owed, report):
        return "red"
    return "doubtful"


def judge_against_target(
    owed: OwedCheck, report: SuiteReport | None, without: CheckResult, report_without: SuiteReport | None
) -> OnTarget:
    """Judges a doubtful red by the same check on the target, without the work."""
    if without.cannot_run or without.timed_out:
        return "unknown"
    if without.green:
        return "red"
    return "excused" if _fails_alike(owed, report, report_without) else "red"


def _fails_alike(owed: OwedCheck, report: SuiteReport | None, report_without: SuiteReport | None) -> bool:
    """Tells whether a check that is red without the work too is no worse with it."""
    if report is None:
        return not owed.tests
    if report_without is None:
        return False
    if report.summary and report_without.summary:
        return report.summary.failed <= report_without.summary.failed
    failed = _new_failures(owed, report)
    if failed:
        return failed.issubset(suite.failing_on(report_without, failed))
    # No test fails, so it is red for another cause, such as coverage. So it must be on the target.
    return not _new_failures(owed, report_without)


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
    if verdict != "red" or report_of_control is None:
        return False
    return bool(_new_failures(owed, report) & report_of_control.having("passed"))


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
    if run.status in UNDER_WAY:
        return "The loop is at work. Pause it first."
    return comments.why_not_reopen(run)


def catch_up_owed(run: Run) -> CatchUp | None:
    """Returns what has come in, until the tree has been measured green with it or three laps have failed."""
    caught_up = run.trees.caught_up
    if run.trees.catching_up_after is None or caught_up is None:
        return None
    tries = 0
    for lap in run.laps[run.trees.catching_up_after :]:
        if lap.measurement is None or lap.block:
            continue
        if _has_caught_up(lap, caught_up):
            return None
        if not lap.recheck:
            tries += 1
    return caught_up if tries < LAPS_TO_CATCH_UP else None


def _has_caught_up(lap: Lap, news: CatchUp) -> bool:
    if lap.undone:
        return False
    if lap.recheck:
        return lap.all_green and not news.needs_lap
    return verdicts.kept_green(lap)

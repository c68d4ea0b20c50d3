"""Decides what a measurement means: a lap's verdict, and the three steps of the stop."""

from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from loopwatch.core.model.events import PlanReading, Witness
from loopwatch.core.model.measurement import CheckResult, Confirmation, Measurement, Verdict, Violation
from loopwatch.core.model.settings import Settings
from loopwatch.core.rules import baseline, doubts
from loopwatch.core.state.run import Lap, Run, all_subjects, subjects

IDLE_BEFORE_REVIEW = 3  # Where `idle_laps` is lifted.
CRASH_SECONDS = 30
QUIET_BEFORE_ASKING = 6


def verdict(run: Run, lap: Lap, measurement: Measurement) -> Verdict:
    """Returns the first verdict that fits the measurement. Nothing that the agent claimed is read here."""
    if lap.block:
        return "blocked"
    # While an item is open, it may be the one that writes them.
    if measurement.missing_files and not run.has_open_items:
        return "empty"
    needs_work = run.settings.gate.diff and not lap.recheck
    if needs_work and not measurement.work:
        return "empty"
    return _fault(measurement.violations, measurement.checks) or "verified"


def filled_the_plan(run: Run, measurement: Measurement, reading: PlanReading | None) -> bool:
    """Tells whether a lap wrote the plan that it was asked for, which is not work and not nothing."""
    wrote_items = reading is not None and bool(reading.added)
    return wrote_items and not (run.items or measurement.work or measurement.violations)


def verdict_at_stop(lap: Lap, confirmation: Confirmation) -> Verdict:
    assert lap.verdict
    fault = _fault(confirmation.violations, confirmation.checks)
    return fault if fault and lap.verdict == "verified" else lap.verdict


def _fault(violations: Iterable[Violation], checks: Iterable[CheckResult]) -> Verdict | None:
    if kind := gravest_kind(violations):
        return kind
    return None if all(check.green for check in checks) else "failed"


def gravest_kind(violations: Iterable[Violation]) -> Literal["tampered", "drift"] | None:
    kinds = {violation.kind for violation in violations}
    if not kinds:
        return None
    return "tampered" if "tampered" in kinds else "drift"


def left_standing(run: Run, earlier: Lap | None) -> list[Violation]:
    """Returns the open violations that an earlier lap had too, so that the agent was told of them."""
    if earlier is None:
        return []
    told = set(all_subjects(earlier.violations))
    return [violation for violation in run.open_violations if told.intersection(subjects(violation))]


def kept_green(lap: Lap) -> bool:
    """Tells whether the lap's own checks are green, and its verdict has nothing against its files."""
    return lap.measurement is not None and lap.measurement.green and lap.verdict in ("verified", "empty")


def left_it_red(lap: Lap) -> bool:
    """Tells whether the lap's files are still in the tree, with a red check or a violation."""
    if lap.measurement is None or lap.undone:
        return False
    return bool(lap.violations) or not lap.measurement.green


def work_began(run: Run, lap: Lap) -> str:
    """Returns the snapshot that a lap's work is counted from. A blocked attempt hands its work on."""
    first = lap
    for index in range(lap.attempt - 2, -1, -1):
        earlier = run.laps[index]
        if not earlier.block or earlier.undone:
            break
        first = earlier
    return first.before


def done_can_confirm(run: Run) -> bool:
    """Tells whether `done` is the very command that was red at the baseline. No other can confirm."""
    at_baseline = run.baseline.done if run.baseline else None
    if at_baseline is None or at_baseline.green:
        return False
    done = run.settings.gate.done
    measured = baseline.measured_settings(run).gate.done
    return done is not None and measured is not None and done.run == measured.run


def oracle_can_confirm(run: Run) -> bool:
    at_baseline = run.baseline.oracle if run.baseline else None
    if at_baseline is None or at_baseline.passed:
        return False
    return baseline.oracle_is_measured(run)


def owed_tests(lap: Lap) -> list[str]:
    """Returns the tests that came before their code, and have yet to pass."""
    return sorted({test for check in lap.checks for test in check.owed})


def goal_reached(run: Run, lap: Lap) -> bool:
    """Tells whether all that can be measured of the goal holds, short of the oracle."""
    measurement = lap.measurement
    if measurement is None or not measurement.green:
        return False
    is_something_owed = measurement.missing_files or owed_tests(lap) or run.has_open_items
    if is_something_owed or lap.plan_error:
        return False
    gate = run.settings.gate
    if gate.diff and not _differs_from_the_baseline(run, measurement):
        return False
    return gate.done is None or measurement.done_is_green


def _differs_from_the_baseline(run: Run, measurement: Measurement) -> bool:
    persons_edits = run.review.edited.difference(run.settings.notes)
    return bool(measurement.fingerprint or persons_edits)


def goal_in_sight(run: Run, lap: Lap) -> bool:
    """Tells whether the stop is worth trying: the goal is reached on fresh results, with no violation."""
    is_fresh = lap.measurement is not None and not lap.measurement.reused
    if not is_fresh or lap.violations or not goal_reached(run, lap):
        return False
    if lap.block and run.settings.gate.diff and not lap.work:
        return False
    return lap.claimed or lap.recheck or done_can_confirm(run) or _has_run_out_of_work(run, lap)


def _has_run_out_of_work(run: Run, lap: Lap) -> bool:
    """An agent may finish and never say so. It shows in laps that change nothing."""
    if not lap.idle or run.progress.crashes:
        return False
    if run.out_of_laps:
        return run.progress.idle_laps >= 1
    return run.progress.idle_laps >= (run.budget.idle_laps or IDLE_BEFORE_REVIEW)


def stop_is_clean(lap: Lap) -> bool:
    """Tells whether the stop was tried, and found no red check and no violation."""
    return bool(lap.confirmation) and not lap.violations and lap.all_green


def counts(lap: Lap) -> bool:
    """Tells whether a rollback may go back to this lap, and no further."""
    if lap.assignment and lap.item not in lap.credited:
        return False
    if lap.purpose == "findings":  # It must leave the goal as well met as it found it.
        if turned_done_red(lap):
            return False
        if follows_a_clean_stop(lap):
            return stop_is_clean(lap)
    if lap.no_change:
        return lap.confirmation is None or stop_is_clean(lap)
    return lap.verdict in ("verified", "planned")


def turned_done_red(lap: Lap) -> bool:
    earlier = lap.parent
    while earlier and earlier.undone:
        earlier = earlier.parent
    return earlier is not None and _done_is_green(earlier) and not _done_is_green(lap)


def _done_is_green(lap: Lap) -> bool:
    return lap.measurement is not None and lap.measurement.done_is_green


def follows_a_clean_stop(lap: Lap) -> bool:
    earlier = lap.parent
    while earlier and earlier.purpose == "findings" and earlier.confirmation is None:
        earlier = earlier.parent
    return earlier is not None and stop_is_clean(earlier)


def awaits_checkpoint(run: Run) -> bool:
    """Tells whether the last lap counts, and would have become the checkpoint once its stop was tried."""
    lap = run.last
    return lap is not None and counts(lap) and not lap.undone and run.trees.latest == lap.left


def witnesses(run: Run, lap: Lap) -> tuple[Witness, ...]:
    """Returns what confirms the stop, of the things that the agent did not write."""
    confirmation = lap.confirmation
    if confirmation is None or not _can_be_confirmed(run, lap):
        return ()
    found: list[Witness] = []
    if oracle_can_confirm(run):
        found.append("oracle")
    if done_can_confirm(run) and not _done_is_the_agents_word(lap):
        found.append("done")
    if not found and confirmation.new_tests and _trusts_new_tests(run):
        found.append("new_tests")
    return tuple(found)


def _can_be_confirmed(run: Run, lap: Lap) -> bool:
    if lap.advisory:
        return False
    oracle_agrees = lap.oracle is not None and lap.oracle.passed
    if run.settings.oracle and not oracle_agrees:
        return False
    if lap.earned and lap.earned.method == "unknown":
        # The old tests could not be run. That is no bar if a doubt leaves the matter to a person.
        return any(doubt.kind == "unproven" and doubt.files for doubt in doubts.standing(run))
    return True


def _done_is_the_agents_word(lap: Lap) -> bool:
    earned = lap.earned
    return earned is not None and (earned.own_done or earned.goal_rewritten)


def _trusts_new_tests(run: Run) -> bool:
    gate = run.settings.gate
    return gate.trust_new_tests and not any(check.proposed for check in gate.checks)


def results(run: Run, checks: Iterable[CheckResult], done: CheckResult | None) -> object:
    """Returns what must change for a loop to be getting somewhere.

    Checks that run only now and then are left out.
    """
    every_lap = {check.run for check in run.settings.gate.lap_checks if check.when == "lap"}
    shown = [check for check in checks if check.command in every_lap]
    if done and all(check.green for check in shown):
        shown.append(done)
    return [_result(check) for check in shown], sum(entry.closed for entry in run.items)


def is_new_green_work(run: Run, measurement: Measurement, verdict: Verdict) -> bool:
    """Tells whether a lap is progress though it may change no result, as a good lap of refactoring is."""
    if verdict != "verified" or measurement.fingerprint in run.progress.seen:
        return False
    goal_is_red = done_can_confirm(run) and not measurement.done_is_green
    only_tests_are_owed = any(check.owed for check in measurement.checks) and not run.has_open_items
    return not (goal_is_red or only_tests_are_owed) and not run.budget.stalled_laps_chosen


def may_be_drifting(run: Run) -> bool:
    """Green work has gone on for so long with no change in any result that it may have left the goal."""
    return run.progress.quiet_laps >= QUIET_BEFORE_ASKING


def _result(check: CheckResult) -> object:
    if check.tests:
        return check.green, check.tests.passed + len(check.tests.flaky), frozenset(check.tests.failed)
    # With no per-test results, a shrinking list of errors is the only sign of progress.
    return check.green, 0 if check.green else check.output_lines


def crashed(lap: Lap) -> bool:
    """Tells whether the agent failed before it could do anything."""
    if lap.cut == "silent":
        return lap.block is None
    if lap.result is None or lap.result.crash is None:
        return False
    left_nothing = lap.measurement is not None and not lap.work
    return left_nothing and not lap.cut and lap.seconds < CRASH_SECONDS


def failed_attempt(lap: Lap) -> bool:
    """Tells whether a lap failed at its plan item.

    A verified lap that has not ticked the item yet is progress.
    """
    if lap.item in lap.credited or lap.cut in ("person", "interrupted", "allowance") or crashed(lap):
        return False
    if any(check.outage for check in lap.checks):
        return False
    if lap.result and lap.result.context_full:
        return True
    return lap.verdict != "verified" or lap.item in lap.item_checks


def rewind_goal(run: Run, number: int | None) -> Lap | None:
    """Returns the lap to go back to, by number or else the last verified. None stands for the baseline."""
    laps = run.verified_laps
    if number is not None:
        laps = [lap for lap in run.attempts(number) if lap.after]
    return laps[-1] if laps else None


def rewind_target(run: Run, number: int | None) -> str:
    goal = rewind_goal(run, number)
    return (goal.left if goal else None) or run.trees.first


def accepted_on(run: Run) -> Settings:
    """Returns the run's settings, less whatever was red when a person approved it."""
    lap = run.laps[-1]
    settings = run.settings
    green = {result.command for result in lap.checks if result.green}
    checks = tuple(check for check in settings.gate.checks_and_done if check.run in green)
    gate = replace(settings.gate, checks=checks, done=None, protect=())
    oracle_agreed = lap.oracle is not None and lap.oracle.passed
    return replace(settings, gate=gate, oracle=settings.oracle if oracle_agreed else None)

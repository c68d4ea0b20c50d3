"""Decides what a measurement means: a lap's verdict, and the three steps of the stop."""

from collections.abc import Iterable

from msgspec.structs import replace

from loopwatch.core.model.events import PlanReading, Witness
from loopwatch.core.model.measurement import CheckResult, Confirmation, Measurement, Verdict, Violation
from loopwatch.core.model.settings import Settings
from loopwatch.core.rules import baseline, doubts
from loopwatch.core.state.run import Lap, Run

IDLE_BEFORE_REVIEW = 3  # Where `idle_laps` is lifted.
CRASH_SECONDS = 30
QUIET_BEFORE_ASKING = 6


def verdict(run: Run, lap: Lap, measurement: Measurement) -> Verdict:
    """Returns the first verdict that fits the measurement. Nothing that the agent claimed is read here."""
    if lap.block:
        return "blocked"
    needs_work = run.settings.gate.diff and not lap.recheck
    # A later story may be the one that writes them.
    needs_files = all(entry.closed for entry in run.items)
    if (needs_files and measurement.missing_files) or (needs_work and not measurement.work):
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
    kinds = {violation.kind for violation in violations}
    if kinds:
        return "tampered" if "tampered" in kinds else "drift"
    return None if all(check.green for check in checks) else "failed"


def work_began(run: Run, lap: Lap) -> str:
    """Returns the snapshot that a lap's work is counted from: an attempt that was blocked hands
    its work on.
    """
    first = lap
    for index in range(lap.attempt - 2, -1, -1):
        earlier = run.laps[index]
        if not earlier.block or earlier.undone:
            break
        first = earlier
    return first.before


def done_can_confirm(run: Run) -> bool:
    """Tells whether `done` is the very command that was red at the baseline. No other can confirm."""
    done = run.settings.gate.done
    then = run.baseline.done if run.baseline else None
    first = baseline.measured_settings(run).gate.done
    return bool(done and first and then and done.run == first.run and not then.green)


def oracle_can_confirm(run: Run) -> bool:
    then = run.baseline.oracle if run.baseline else None
    return bool(then and not then.passed and baseline.oracle_is_measured(run))


def owed_tests(lap: Lap) -> list[str]:
    """Returns the tests that were written before their code, and have yet to pass."""
    return sorted({test for check in lap.checks for test in check.owed})


def goal_reached(run: Run, lap: Lap) -> bool:
    """Tells whether all that can be measured of the goal holds, short of the oracle."""
    measurement = lap.measurement
    if measurement is None or not measurement.green or measurement.missing_files or owed_tests(lap):
        return False
    gate = run.settings.gate
    has_changed = measurement.fingerprint or run.review.edited - set(run.settings.notes)
    if gate.diff and not has_changed:
        return False
    if lap.plan and lap.plan.error:
        return False
    if not all(entry.closed for entry in run.items):
        return False
    return gate.done is None or bool(measurement.done and measurement.done.green)


def goal_in_sight(run: Run, lap: Lap) -> bool:
    """Tells whether the stop is worth trying: the goal is reached on fresh results, and no
    violation stands.
    """
    if not lap.measurement or lap.measurement.reused or lap.violations or not goal_reached(run, lap):
        return False
    if lap.block and run.settings.gate.diff and not lap.measurement.work:
        return False
    if lap.claimed or lap.recheck or done_can_confirm(run):
        return True
    last_lap = run.budget.laps is not None and run.spent.laps >= run.budget.laps
    enough = 1 if last_lap else run.budget.idle_laps or IDLE_BEFORE_REVIEW
    return lap.idle and run.progress.idle_laps >= enough and not run.progress.crashes


def stop_is_clean(lap: Lap) -> bool:
    """Tells whether the stop was tried, and found no red check and no violation."""
    return bool(lap.confirmation) and not lap.violations and all(check.green for check in lap.checks)


def counts(lap: Lap) -> bool:
    """Tells whether a rollback may go back to this lap, and no further."""
    if lap.assignment and lap.item not in lap.credited:
        return False
    if lap.purpose == "findings" and turned_done_red(lap):
        return False
    if lap.purpose == "findings" and follows_a_clean_stop(lap):
        return stop_is_clean(lap)  # It must leave the goal as well met as it found it.
    if lap.no_change:
        return lap.confirmation is None or stop_is_clean(lap)
    return lap.verdict in ("verified", "planned")


def turned_done_red(lap: Lap) -> bool:
    earlier = lap.parent
    while earlier and earlier.undone:
        earlier = earlier.parent
    then = earlier.measurement.done if earlier and earlier.measurement else None
    now = lap.measurement.done if lap.measurement else None
    return then is not None and then.green and not (now and now.green)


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
    if confirmation is None or lap.advisory:
        return ()
    # Where the old tests could not be run, a doubt leaves the matter to a person.
    left_to_a_person = any(doubt.kind == "unproven" and doubt.files for doubt in doubts.standing(run))
    if lap.earned and lap.earned.method == "unknown" and not left_to_a_person:
        return ()
    oracle_agrees = confirmation.oracle is not None and confirmation.oracle.passed
    if run.settings.oracle and not oracle_agrees:
        return ()
    found: list[Witness] = []
    if oracle_can_confirm(run):
        found.append("oracle")
    if done_can_confirm(run) and not (lap.earned and (lap.earned.own_done or lap.earned.goal_rewritten)):
        found.append("done")
    gate = run.settings.gate
    trusts_new_tests = gate.trust_new_tests and not any(check.proposed for check in gate.checks)
    if not found and trusts_new_tests and confirmation.new_tests:
        found.append("new_tests")
    return tuple(found)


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
    goal_is_red = done_can_confirm(run) and not (measurement.done and measurement.done.green)
    return not goal_is_red and not run.budget.stalled_laps_chosen


def may_be_drifting(run: Run) -> bool:
    """Green work has gone on for so long with no change in any result that it may have left the goal."""
    return run.progress.quiet_laps >= QUIET_BEFORE_ASKING


def _result(check: CheckResult) -> object:
    if check.tests:
        return check.green, check.tests.passed + len(check.tests.flaky), frozenset(check.tests.failed)
    # With no per-test results, a shrinking list of errors is the only sign of progress.
    return check.green, 0 if check.green else check.output_lines


def crashed(lap: Lap) -> bool:
    if lap.cut == "silent":
        return lap.block is None
    if not (lap.result and lap.measurement) or lap.cut or lap.measurement.work:
        return False
    return lap.result.crash is not None and lap.seconds < CRASH_SECONDS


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
    laps = run.verified_laps if number is None else [lap for lap in run.attempts(number) if lap.after]
    return laps[-1] if laps else None


def rewind_target(run: Run, number: int | None) -> str:
    goal = rewind_goal(run, number)
    return (goal.left if goal else None) or run.trees.first


def accepted_on(run: Run) -> Settings:
    """Returns the run's settings, less whatever was red when a person approved it."""
    lap = run.laps[-1]
    settings = run.settings
    green = {result.command for result in lap.checks if result.green}
    checks = tuple(
        check for check in (*settings.gate.checks, settings.gate.done) if check and check.run in green
    )
    oracle = lap.oracle
    gate = replace(settings.gate, checks=checks, done=None, protect=())
    return replace(settings, gate=gate, oracle=settings.oracle if oracle and oracle.passed else None)

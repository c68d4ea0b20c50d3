"""Decides which failed laps `on_fail = "rollback"` takes back, and how far.

A check that has been red since the baseline fails every lap until the last of its tests is mended. Such a lap
is not verified, so it is no checkpoint. But if it broke nothing, its work stays.
"""

from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.rules import verdicts
from loopwatch.core.state.run import Lap, Run


def is_due(run: Run, lap: Lap) -> bool:
    is_asked_for = run.settings.gate.on_fail == "rollback"
    return is_asked_for and lap.verdict == "failed" and not _broke_nothing(run, lap)


def _broke_nothing(run: Run, lap: Lap) -> bool:
    if lap.verdict != "failed" or lap.measurement is None:
        return False
    checks = lap.measurement.checks + (lap.confirmation.checks if lap.confirmation else ())
    return all(check.green or _is_as_red_as_ever(run, lap, check) for check in checks)


def _is_as_red_as_ever(run: Run, lap: Lap, check: CheckResult) -> bool:
    results = list(run.baseline.results if run.baseline else ())
    results += [
        result for other in run.laps[: lap.attempt - 1] if not other.undone for result in other.checks
    ]
    earlier = [result for result in results if result.command == check.command]
    if not earlier or check.broke_tests or any(result.green for result in earlier):
        return False
    return earlier[0].timed_out or not check.timed_out


def first_to_undo(run: Run) -> Lap | None:
    """Returns the lap at whose start a rollback stops, if red work before it is to stay."""
    first = None
    for lap in reversed(run.laps):
        if lap.undone:
            continue
        if verdicts.counts(lap):
            break
        if _broke_nothing(run, lap):
            return first
        first = lap
    return None

"""Decides which of a run's commands have a result on the baseline's tree, and how long measuring there may
take.

A reload can bring a check, `done` or oracle that the baseline never ran. It is measured on the baseline's
tree before the run goes on, since only a command that was red there can confirm the goal.
"""

from msgspec.structs import replace

from loopwatch.base import units
from loopwatch.core.model.measurement import Baseline
from loopwatch.core.model.notices import Caveat
from loopwatch.core.model.settings import Check, Settings
from loopwatch.core.state.run import Run


def measured_settings(run: Run) -> Settings:
    """Gives the settings whose commands the baseline holds the results of."""
    return run.remeasured_with or run.created.settings


def is_persons_code(run: Run) -> bool:
    """Tells whether the baseline's tree is as the person had it, with no work of another run's laps in it."""
    return not (run.settings.after or run.created.follows)


def unmeasured_checks(run: Run) -> list[Check]:
    if run.baseline is None:
        return []
    then = measured_settings(run).gate
    now = run.settings.gate
    timed_out = {result.command for result in run.baseline.results if result.timed_out}
    measured = {_identity(check, timed_out) for check in then.lap_checks}
    by_command = {check.run: check for check in now.lap_checks if _identity(check, timed_out) not in measured}
    if now.done and _identity(now.done, timed_out) != _identity(then.done, timed_out):
        by_command[now.done.run] = now.done
    return list(by_command.values())


def _identity(check: Check | None, timed_out: set[str]) -> object:
    """Returns what a check's result depends on. Its timeout matters only if the baseline ran into that."""
    if check is None:
        return None
    timeout = check.timeout_seconds if check.run in timed_out else None
    return check.run, check.junit, timeout


def oracle_is_measured(run: Run) -> bool:
    then = measured_settings(run).oracle
    now = run.settings.oracle
    if then is None or now is None or run.review.oracle_edited:
        return False
    return (then.run, then.expect) == (now.run, now.expect)


def is_outdated(run: Run) -> bool:
    new_oracle = run.settings.oracle is not None and not oracle_is_measured(run)
    return new_oracle or bool(unmeasured_checks(run))


def settings_for_archive(run: Run) -> Settings:
    """Gives the settings of the start, but with a `done` or oracle that a person has since put right."""
    first = run.created.settings
    mended = measured_settings(run)
    gate = replace(
        first.gate,
        done=mended.gate.done or first.gate.done,
        checks=_checks_for_archive(run, first.gate.checks, mended.gate.checks),
        # What a person has edited since is not held to these.
        protect=(),
        scope=(),
    )
    return replace(first, gate=gate, oracle=mended.oracle or first.oracle)


def _checks_for_archive(run: Run, first: tuple[Check, ...], mended: tuple[Check, ...]) -> tuple[Check, ...]:
    proposed = [check for check in mended if check.proposed and check not in first]
    checks = (*first, *proposed)
    ever_green = _commands_ever_green(run)
    sound = ever_green | {check.run for check in mended}
    if all(check.run in sound for check in checks):
        return checks
    # A check that never passed, and was replaced, was a mistake and not a promise.
    promised = [check for check in checks if check.run in ever_green]
    return tuple(dict.fromkeys([*promised, *mended]))


def never_green(run: Run) -> list[str]:
    """Returns the commands of the checks that were red at the baseline, and that no lap has turned green."""
    ever_green = _commands_ever_green(run)
    checks = run.baseline.checks if run.baseline else ()
    return [check.command for check in checks if not check.green and check.command not in ever_green]


def has_failing_tests(run: Run) -> bool:
    """Tells whether a check named failing tests at the baseline. A plan may mend those an item at a time."""
    checks = run.baseline.checks if run.baseline else ()
    return any(check.tests and check.tests.failed for check in checks)


def _commands_ever_green(run: Run) -> set[str]:
    return {check.command for lap in run.laps for check in lap.checks if check.green}


def out_of_time(run: Run, seconds: float, now: float) -> str | None:
    """Says why a baseline that has taken `seconds` so far must end, if it must."""
    limits = run.budget
    if run.only_watched:
        return None
    if limits.seconds is not None and run.spent.seconds + seconds >= limits.seconds:
        reached = f"The time budget of {units.duration(limits.seconds)} ran out"
    elif limits.until is not None and now >= limits.until:
        reached = f"It turned {units.clock(limits.until, now)}"
    else:
        return None
    return f"{reached} while the checks were still measuring the baseline. Retry with more time."


def seconds_taken(baseline: Baseline) -> float:
    by_command = {check.command: check.seconds for check in baseline.results}
    return sum(by_command.values()) + (baseline.oracle.seconds if baseline.oracle else 0.0)


def subject(caveat: Caveat) -> str:
    return "The oracle" if caveat.command is None else f"`{caveat.command}`"


def refusal(baseline: Baseline) -> str | None:
    """Says why no lap should be spent on this gate, if that is so."""
    reasons = [
        f"{subject(caveat)} dies on its own set-up, so it could never pass: {caveat.error}\n{caveat.advice}"
        for caveat in baseline.caveats
        if caveat.kind == "hopeless"
    ]
    return "\n".join(reasons) or None

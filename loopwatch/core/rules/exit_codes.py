"""Decides with which code a command exits, once its runs have come to rest."""

from loopwatch.core.model.reasons import REASONS
from loopwatch.core.state.run import ACCEPTED, Run


def exit_code(run: Run) -> int:
    """Returns the exit code of a run that has come to rest. One that is still queued is held by another."""
    if run.status in ACCEPTED:
        return 0
    if run.status == "waiting" and run.reason:
        return REASONS[run.reason].exit_code
    if run.status == "interrupted" and run.bug:
        return 70
    return 5


def exit_code_of_all(runs: list[Run]) -> int:
    """Returns the exit code of the run that holds a graph up. `runs` has the upstream ones first."""
    held = [run for run in runs if run.status not in ACCEPTED]
    if not held:
        return 0
    begun = [run for run in held if run.status != "queued"]
    return exit_code((begun or held)[0])

"""Finds out whether a check is red only because it is confined, as one that needs `sudo` or Podman is.

The trial runs the check unconfined, so it is made only on the person's own code. A lap's code may be red
because it was stopped from doing harm.
"""

from dataclasses import replace

from msgspec import structs

from loopwatch.core.model.measurement import UnconfinedCheck
from loopwatch.core.model.settings import Check
from loopwatch.gate.check_runner import CheckRunner, Heard, RunSite
from loopwatch.gate.denied_writes import sandbox_sign


def try_unconfined(runner: CheckRunner, check: Check, first: Heard) -> tuple[Heard, UnconfinedCheck | None]:
    """Takes a check's confined run at the baseline, and returns the run that stands.

    A check that is worse confined, both before and after a run without the sandbox, runs unconfined from now.
    """
    if not _is_worth_trying(runner, check, first):
        return first, None
    confined = runner.protection
    site = RunSite(runner.tree)
    unconfined = structs.replace(confined, unconfined=(*confined.unconfined, check.run))
    free_log, second_log = (first[2].with_suffix(f".{name}.log") for name in ("unconfined", "confined"))

    runner.protection = unconfined
    try:
        free = (*runner.listen(check, site, free_log), free_log)
    finally:
        runner.protection = confined
    if not _is_better(free, first):
        return _with_time_of(first, free), None
    second = (*runner.listen(check, site, second_log), second_log)
    if not _is_better(free, second):
        return _with_time_of(second, first, free), None

    folders = [write.folder or write.path for write in runner.denied_writes(check, second_log)]
    runner.protection = unconfined
    return _with_time_of(free, first, second), UnconfinedCheck(check.run, tuple(folders))


def _is_worth_trying(runner: CheckRunner, check: Check, first: Heard) -> bool:
    ended, report, log = first
    if not runner.protection.confines(check.run) or ended.code == 0 or ended.timed_out:
        return False
    done = runner.settings.gate.done
    if done and check.run == done.run and report and report.having("failed"):
        # The goal's tests are meant to fail, and a long suite should not run twice just for that.
        return bool(runner.denied_writes(check, log) or sandbox_sign(log))
    return True


def _is_better(free: Heard, confined: Heard) -> bool:
    """A suite may be red both ways, for the goal's tests, and have others that only the sandbox fails."""
    (free_exit, free_report, _), (confined_exit, confined_report, _) = free, confined
    if free_exit.timed_out or confined_exit.code == 0:
        return False
    if free_exit.code == 0:
        return True
    passed = free_report.having("passed") if free_report else set()
    passed_confined = confined_report.having("passed") if confined_report else set()
    return passed > passed_confined


def _with_time_of(heard: Heard, *others: Heard) -> Heard:
    ended, report, log = heard
    return replace(ended, seconds=ended.seconds + sum(other[0].seconds for other in others)), report, log

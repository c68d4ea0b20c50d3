"""Runs the person's `setup` command, and keeps alive what it leaves running, such as a database."""

import contextlib
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line
from loopwatch.process.job import Job, JobSpec

SETUP_SECONDS = 3600
_POLL_SECONDS = 0.02
_SHOWN_BYTES = 400
# A keeper ends all that is left once its command has ended, so this shell outlives the one that it starts.
_WRAPPER = '/bin/sh -c "$1"; echo "$? $$" > "$2"; exec sleep 2147483647'


def run_setup(
    command: str,
    tree: Path,
    env: Mapping[str, str],
    log: Path,
    lock_fd: int | None = None,
    tick: Callable[[Job], None] = lambda job: None,
) -> Job | None:
    """Returns the job that holds what is left running, if anything is. End it when the work is over.

    It raises BadInput if the command fails. If `tick` raises, everything is ended.
    """
    report = log.with_suffix(".exit")
    report.unlink(missing_ok=True)
    argv = ["/bin/sh", "-c", _WRAPPER, "setup", command, str(report)]
    with contextlib.ExitStack() as stack:
        job = stack.enter_context(Job(JobSpec(argv, tree, env, log, lock_fd=lock_fd)))
        failure, shell = _await_end(job, report, tick)
        if not failure and _has_left_processes(job, shell):
            stack.pop_all()
            return job
    if not failure:
        return None
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _SHOWN_BYTES))
        said = one_line(file.read().decode(errors="replace"), _SHOWN_BYTES)
    raise BadInput(f"The setup command {failure}" + (f": {said}" if said else "."))


def _await_end(job: Job, report: Path, tick: Callable[[Job], None]) -> tuple[str, int]:
    """Returns how the command failed, if it did, and the pid of the shell that stays."""
    while job.seconds < SETUP_SECONDS:
        if ended := job.wait(_POLL_SECONDS):
            return f"failed with exit {ended.code}", 0
        with contextlib.suppress(FileNotFoundError, ValueError):  # It is not written yet.
            code, shell = map(int, report.read_text().split())
            return f"failed with exit {code}" if code else "", shell
        tick(job)
    return "timed out", 0


def _has_left_processes(job: Job, shell: int) -> bool:
    """Looks twice, since a process that is just ending is no service."""
    if not job.processes_beside(shell):
        return False
    time.sleep(5 * _POLL_SECONDS)
    return bool(job.processes_beside(shell))

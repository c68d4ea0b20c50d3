"""Asks three questions of a check at the baseline.

- Is it red only because it is confined, as one that needs `sudo` or Podman is? That trial runs unconfined, so
  it is made only on the person's own code. A lap's code may be red because it was stopped from doing harm.
- Is it red only for a worktree's `PORT`?
- Is it blind to the worktree? The source is broken in the worktree itself, since Docker and servers see
  through an overlay. A note in the run's folder names the tree to go back to, in case of a kill meanwhile.
"""

import contextlib
import copy
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from loopwatch.core.model.measurement import Baseline, CheckResult, UnconfinedCheck
from loopwatch.core.model.settings import Check
from loopwatch.gate.check_runner import CheckRunner, Heard, RunSite
from loopwatch.gate.denied_writes import sandbox_sign
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.survey import Survey
from loopwatch.store.folder import RunFolder, write_private
from loopwatch.workspace.git import refresh_index
from loopwatch.workspace.objects import FILE, PROGRAM
from loopwatch.workspace.snapshots import Snapshots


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
    seconds = ended.seconds + sum(other[0].seconds for other in others)
    return replace(ended, seconds=seconds), report, log


Failures = frozenset[str] | None  # None where no test was heard to pass.

_NOTE = "broken-on-purpose"
_NONSENSE = b"((( broken\n"
# A linter before the tests lets these by, so it cannot answer in their place.
_FAILS_WHEN_LOADED = {"py": b"raise SystemExit(97)\n", "sh": b"exit 97\n"}
_LEAST_SECONDS = 30.0


def mend_broken_source(folder: RunFolder, snapshots: Snapshots) -> None:
    note = folder.path / _NOTE
    if note.exists():
        snapshots.restore(note.read_text())
        note.unlink()
        refresh_index(snapshots.tree)


def is_left_broken(folder: RunFolder) -> bool:
    return (folder.path / _NOTE).exists()


class WorktreeTrials:
    def __init__(self, baseline: Baseline, runner: CheckRunner, survey: Survey, snapshots: Snapshots) -> None:
        self._runner = runner
        self._survey = survey
        self._snapshots = snapshots
        results = {result.command: result for result in baseline.results}
        checks = {check.run: check for check in survey.checks}
        self._results = [(check, results[command]) for command, check in checks.items() if command in results]

    def red_for_port(self, own_port: str | None) -> str | None:
        """Returns a command that fails with the worktree's `PORT`, and does better without it."""
        without = copy.copy(self._runner)
        without.env = {name: value for name, value in self._runner.env.items() if name != "PORT"}
        if own_port is not None:
            without.env = {**without.env, "PORT": own_port}
        for check, result in self._results:
            if result.cannot_run or result.exit_code == 0:
                continue
            passed, failures = _outcome(without, check, "no-port")
            if not (passed or _are_fewer(failures, _failures_in(result))):
                continue
            # The first run may only have been unlucky, or have built what the second used.
            passed_with, failures_with = _outcome(self._runner, check, "port")
            if not passed_with and (passed or _are_fewer(failures, failures_with)):
                return check.run
        return None

    def green_when_broken(self) -> list[str]:
        """Returns the green commands that stay so with the source broken."""
        blind = []
        for check, result in self._results:
            ran_nothing = result.tests is not None and not result.tests.passed
            if not result.green or ran_nothing or not (source := self._source_of(check)):
                continue
            # One that waits for a server which cannot start has noticed too.
            patient = structs.replace(check, timeout_seconds=max(_LEAST_SECONDS, 3 * result.seconds))
            with self._broken(source, loadable=result.tests is not None):
                passed, failures = _outcome(self._runner, patient, "broken")
            if passed or (failures and failures == _failures_in(result)):
                blind.append(check.run)
            elif result.tests is None and not self._survey.reach(check.run).only_lints:
                break  # It may be a build, whose last good output the later checks would read.
        return blind

    def _source_of(self, check: Check) -> list[str]:
        """Returns the files to break. The check's own script would prove nothing."""
        survey = self._survey
        spared = {*survey.reach(check.run).named, *self._runner.settings.gate.files}
        source = []
        for path, entry in self._snapshots.objects.entries(survey.reference).items():
            is_plain_code = entry.mode in (FILE, PROGRAM) and is_code(path)
            if is_plain_code and path not in spared and survey.kinds.by_name(path) == "source":
                source.append(path)
        return source

    @contextlib.contextmanager
    def _broken(self, source: list[str], *, loadable: bool) -> Iterator[None]:
        """The files are moved aside and back, which is far quicker than writing each from a snapshot."""
        folder = self._runner.folder
        snapshots = self._snapshots
        write_private(folder.path / _NOTE, snapshots.take().encode(), sync=True)
        with self._runner.temporary() as aside, contextlib.ExitStack() as undo:
            undo.callback(mend_broken_source, folder, snapshots)  # For whatever else the check wrote.
            for number, path in enumerate(source):
                file = snapshots.file(path)
                kept = aside / str(number)
                content = _FAILS_WHEN_LOADED.get(path.rpartition(".")[2]) if loadable else None
                with contextlib.suppress(OSError):
                    os.rename(file, kept)
                    undo.callback(_move_back, kept, file)
                    with open(os.open(file, os.O_WRONLY | os.O_CREAT, kept.stat().st_mode), "wb") as broken:
                        broken.write(content or _NONSENSE)
            yield


def _move_back(kept: Path, file: bytes) -> None:
    with contextlib.suppress(OSError):
        os.unlink(file)
        os.rename(kept, file)
        os.utime(file)  # So that whatever was built from the broken one is built again.


def _outcome(runner: CheckRunner, check: Check, purpose: str) -> tuple[bool, Failures]:
    """Runs a check, and returns whether it passed, and which of its tests failed."""
    ended, report = runner.listen(check, RunSite(runner.tree), runner.log_for(check, 0, purpose))
    failures = frozenset(report.having("failed")) if report and report.having("passed") else None
    return ended.code == 0 and not ended.timed_out, failures


def _failures_in(result: CheckResult) -> Failures:
    return frozenset((*result.tests.failed, *result.tests.known)) if result.tests else None


def _are_fewer(failures: Failures, others: Failures) -> bool:
    return failures is not None and others is not None and failures < others

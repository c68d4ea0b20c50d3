"""Turns the runs of this machine into the values that front ends are given."""

import contextlib
import threading
from collections.abc import Iterator

from msgspec.structs import replace

from loopwatch.base.errors import NoSuchRun
from loopwatch.core.model.landing import TargetNews, Whereabouts
from loopwatch.core.model.usage import Progress
from loopwatch.core.state.run import ENDED
from loopwatch.host.caller import Caller
from loopwatch.host.local_run import LocalRun
from loopwatch.host.run_value import RunValue
from loopwatch.host.values import RunState
from loopwatch.landing.landed import last_landing, step_under_way, target_standing, what_is_left
from loopwatch.store.folder import RunFolder, home, run_folder


def folder_of(run_id: str) -> RunFolder:
    folder = run_folder(home(), run_id)
    if "/" in run_id or run_id.startswith(".") or not folder.journal.exists():
        raise NoSuchRun(f'There is no run "{run_id}". `loopwatch list` shows them all.')
    return folder


def open_run(run_id: str) -> LocalRun:
    """Folds the run afresh, so the caller may keep it for as long as it likes, on any thread."""
    return LocalRun(folder_of(run_id))


def shown_progress(local_run: LocalRun) -> Progress | None:
    progress = local_run.progress
    if progress is None:
        return None
    return replace(
        progress, pid=None, workers=tuple(replace(worker, pid=None) for worker in progress.workers)
    )


def settings_edited(local_run: LocalRun) -> bool:
    return local_run.run.status not in ENDED and local_run.settings_edited()


def landed(local_run: LocalRun) -> Whereabouts | None:
    folder = local_run.folder
    run = local_run.run
    standing = target_standing(folder, run)
    noted = last_landing(folder, run)
    left = what_is_left(noted, standing) if noted else None
    if left is None and not standing.has_the_work:
        return None
    from loopwatch.views.landing_text import where_landed

    return where_landed(run, left, is_on_its_branch=standing.has_the_work)


def target_moved(local_run: LocalRun, landed: Whereabouts | None) -> TargetNews | None:
    if landed and landed.how != "branch":
        return None
    return target_standing(local_run.folder, local_run.run).moved


def state_of(local_run: LocalRun, known_version: str = "", *, settling: bool = False) -> RunState:
    value = None if local_run.version == known_version else RunValue.of(local_run.run)
    progress = shown_progress(local_run)
    edited = settings_edited(local_run)
    state = RunState(
        id=local_run.run.id,
        version=local_run.version,
        value=value,
        progress=progress,
        settling=settling,
        settings_edited=edited,
        landed=landed(local_run),
        landing_step=step_under_way(local_run.folder),
    )
    return replace(state, target_moved=target_moved(local_run, state.landed))


class OpenRuns:
    """Holds the runs that a front end reads again and again.

    Each reading folds only the events that are new.
    """

    def __init__(self) -> None:
        self._local_runs: dict[str, LocalRun] = {}
        self._lock = threading.Lock()
        self.started: set[str] = set()  # The ids of those that it started.

    @contextlib.contextmanager
    def borrow(self, run_id: str) -> Iterator[LocalRun]:
        """The run that it gives may be behind. Another thread that wants it meanwhile gets a fresh one."""
        with self._lock:
            local_run = self._local_runs.pop(run_id, None)
        local_run = local_run or open_run(run_id)
        yield local_run
        self.keep(local_run)

    def give_up_all(self) -> dict[str, LocalRun]:
        with self._lock:
            local_runs = self._local_runs
            self._local_runs = {}
        return local_runs

    def keep(self, local_run: LocalRun) -> None:
        with self._lock:
            self._local_runs[local_run.run.id] = local_run


def hand_out(caller: Caller, local_run: LocalRun, *, started: bool = False) -> RunState:
    """Gives the state of a run that was just found or started, and keeps it open for the next reading."""
    state = state_of(local_run)
    runs = caller.kept(OpenRuns)
    runs.keep(local_run)
    if started:
        runs.started.add(state.id)
    return state

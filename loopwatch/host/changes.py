"""Follows every run of this machine for one front end, and says what has changed since it last asked.

Each change gets the next revision, and each run remembers the revision of its last change. A run is read
again at once when its journal changes. What changes no file, such as a supervisor's death, is found by a look
at the active runs at most once a second. All reading is done inside a call, so nothing is done when nobody
asks.
"""

import contextlib
import copy
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from loopwatch.base.errors import BadInput
from loopwatch.core.model.usage import Progress
from loopwatch.core.state.run import ACTIVE, ENDED
from loopwatch.host.caller import Caller
from loopwatch.host.local_run import LocalRun
from loopwatch.host.log_file import log_path
from loopwatch.host.run_index import LocalBoard
from loopwatch.host.run_value import RunValue
from loopwatch.host.states import OpenRuns, landed, settings_edited, shown_progress, target_moved
from loopwatch.host.values import LONGEST_WAIT_SECONDS, Changes, Load, LogName, RunState
from loopwatch.landing.landed import step_under_way
from loopwatch.store.folder import run_folders

if TYPE_CHECKING:
    from loopwatch.process.tree import ProcessSampler

_LOOK_SECONDS = 0.9
_SAMPLE_SECONDS = 3
_SWEEP_SECONDS = 60  # Ended runs are not watched, and seldom change.
_STEP_MILLISECONDS = 100  # At most ten reports a second, whatever an agent prints.


class FolderWatcher:
    """Says which files have changed in some folders, by calling `changed` from another thread.

    Look now and then all the same: a supervisor that dies changes no file, and watches can run out.
    """

    def __init__(self, changed: Callable[[set[Path]], object]) -> None:
        self._changed = changed
        self._folders: frozenset[Path] = frozenset()
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def watch(self, folders: Iterable[Path]) -> None:
        """Watches these folders and no others, without their subfolders.

        One that is not there yet is left out.
        """
        wanted = frozenset(folder for folder in folders if folder in self._folders or folder.is_dir())
        if wanted == self._folders:
            return
        self._stop.set()
        self._folders = wanted
        self._stop = threading.Event()
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if wanted:
            self._threads.append(threading.Thread(target=self._run, args=(wanted, self._stop), daemon=True))
            self._threads[-1].start()

    def close(self) -> None:
        """Python can abort if it exits while a thread is inside the watcher's native code."""
        self.watch(())
        for thread in self._threads:
            thread.join(timeout=2)

    def _run(self, folders: frozenset[Path], stop: threading.Event) -> None:
        import watchfiles

        batches = watchfiles.watch(
            *folders,
            watch_filter=None,
            recursive=False,
            debounce=1,
            step=_STEP_MILLISECONDS,
            rust_timeout=_STEP_MILLISECONDS,
            yield_on_timeout=True,
            stop_event=stop,
            ignore_permission_denied=True,
        )
        missed = set(folders)  # Anything may have changed before the watches were in place.
        try:
            for batch in batches:
                if paths := missed | {Path(path) for _, path in batch}:
                    self._changed(paths)
                missed = set()
        except (OSError, RuntimeError):
            if not all(folder.is_dir() for folder in folders):
                self._folders = frozenset()  # One has gone, so the next call starts afresh.


class _Watch(Struct, frozen=True):
    """What the front end has, and what it is looking at."""

    since: int
    wait_seconds: float
    in_view: str | None
    log: LogName | None
    series: str


@dataclass
class _Reported:
    state: RunState
    revision: int
    value_revision: int  # Of the last change to the folded run, which is large and is sent only then.


@dataclass
class _LoadSample:
    keeper: int  # Its pid.
    at: float
    load: Load | None


class ChangeTracker:
    def __init__(self) -> None:
        self._news = threading.Condition()  # Its lock guards all the rest.
        self._watcher = FolderWatcher(self._files_changed)
        self._board: LocalBoard | None = None
        self._waiting: _Watch | None = None
        self._closed = False
        self._changed_paths: set[Path] = set()
        self._series = os.urandom(8).hex()
        self._revision = 0
        self._reported: dict[str, _Reported] = {}
        self._gone: dict[str, int] = {}
        self._damaged: list[str] = []
        self._log: tuple[Path, str] | None = None
        self._log_revision = 0
        self._looked_at = self._swept_at = time.monotonic()
        self._sampler: ProcessSampler | None = None
        self._sampled: _LoadSample | None = None

    def changes(self, watch: _Watch, open_runs: OpenRuns) -> Changes:
        if watch.series and watch.series != self._series:
            watch = replace(watch, since=0, wait_seconds=0.0)
        deadline = time.monotonic() + min(watch.wait_seconds, LONGEST_WAIT_SECONDS)
        with self._news:
            self._waiting = watch
            self._news.notify_all()
            board = self._board = self._board or LocalBoard(open_runs.give_up_all())
            self._look(board, watch)
            while self._revision == watch.since and (left := deadline - time.monotonic()) > 0:
                if self._closed:
                    break
                self._watcher.watch(self._folders(board, watch))
                woken = self._news.wait(left)
                if self._waiting is not watch:
                    break
                if woken:
                    self._look(board, watch)
            return self._since(watch.since)

    def as_reported(self, run_id: str) -> LocalRun | None:
        """Gives the run in view as the front end has it, which saves folding it again. Do not refresh it."""
        watch = self._waiting
        reported = self._reported.get(run_id)
        live = self._board.get(run_id) if self._board else None
        if watch is None or watch.in_view != run_id:
            return None
        if live is None or reported is None or reported.state.value is None:
            return None
        local_run = copy.copy(live)
        local_run.run = reported.state.value.run
        return local_run

    def close(self) -> None:
        self._closed = True
        # A reading that has hung holds the lock, and must not keep the front end from leaving.
        if self._news.acquire(timeout=1):
            self._news.notify_all()
            self._news.release()
        self._watcher.close()

    def _files_changed(self, paths: set[Path]) -> None:
        with self._news:
            self._changed_paths |= paths
            self._news.notify_all()

    def _since(self, revision: int) -> Changes:
        states = [
            reported.state if reported.value_revision > revision else replace(reported.state, value=None)
            for reported in self._reported.values()
            if reported.revision > revision
        ]
        gone = [run_id for run_id, at in self._gone.items() if at > revision]
        log_changed = self._log_revision > revision
        return Changes(
            revision=self._revision,
            runs=states,
            gone=gone,
            damaged=self._damaged,
            log_changed=log_changed,
            series=self._series,
        )

    def _next_revision(self) -> int:
        self._revision += 1
        return self._revision

    def _look(self, board: LocalBoard, watch: _Watch) -> None:
        now = time.monotonic()
        by_the_clock = now - self._looked_at > _LOOK_SECONDS
        if by_the_clock:
            self._looked_at = now
        sweeping = now - self._swept_at > _SWEEP_SECONDS
        if sweeping:
            self._swept_at = now
            board.refresh()
        ids = self._worth_reading(board, watch, by_the_clock)
        board.refresh(ids)
        if sweeping or watch.since == 0:
            ids |= {local_run.run.id for local_run in board.local_runs} | self._reported.keys()
        for run_id in ids:
            if local_run := board.get(run_id):
                self._report(local_run, watch, by_the_clock)
            elif self._reported.pop(run_id, None):
                self._gone[run_id] = self._next_revision()
        if board.damaged != self._damaged:
            self._damaged = board.damaged
            self._next_revision()
        self._look_at_log(board, watch)

    def _worth_reading(self, board: LocalBoard, watch: _Watch, by_the_clock: bool) -> set[str]:
        paths = self._changed_paths
        self._changed_paths = set()
        ids = {path.name for path in paths if path.parent.name == "runs"}
        ids |= {path.parent.name for path in paths if path.name == "journal.jsonl"}
        if watch.in_view and "/" not in watch.in_view:
            ids.add(watch.in_view)
        if by_the_clock:
            ids |= {local_run.run.id for local_run in board.local_runs if local_run.run.status in ACTIVE}
            # A new run's folder is there a moment before its journal.
            ids |= {folder.id for folder in run_folders(board.home) if board.get(folder.id) is None}
        return ids

    def _report(self, local_run: LocalRun, watch: _Watch, by_the_clock: bool) -> None:
        """Gives the run a new revision, if its state is news."""
        run = local_run.run
        before = self._reported.get(run.id)
        if before is None:
            state = self._state_of(local_run, RunValue.of(run), watch)
        else:
            value = before.state.value
            if before.state.version != local_run.version:
                value = RunValue.of(run, value)
            state = self._state_of(local_run, value, watch)
            if state == before.state or (not by_the_clock and _gist(state) == _gist(before.state)):
                return
        revision = value_revision = self._next_revision()
        if before and before.state.version == state.version:
            value_revision = before.value_revision
        self._reported[run.id] = _Reported(state, revision, value_revision)
        self._gone.pop(run.id, None)

    def _state_of(self, local_run: LocalRun, value: RunValue | None, watch: _Watch) -> RunState:
        """Only the run in view gets the parts that cost a look at other files or at processes."""
        run = local_run.run
        state = RunState(
            run.id, local_run.version, value, shown_progress(local_run), landed=landed(local_run)
        )
        if run.id != watch.in_view:
            return state
        return replace(
            state,
            settings_edited=settings_edited(local_run),
            target_moved=target_moved(local_run, state.landed),
            landing_step=step_under_way(local_run.folder),
            notes_version=_version_of(Path(run.tree, run.settings.state)),
            load=self._load(local_run) if watch.since else None,  # The first frame does not wait for it.
        )

    def _load(self, local_run: LocalRun) -> Load | None:
        keeper = local_run.progress.pid if local_run.progress and local_run.run.status == "running" else None
        if keeper is None:
            return None
        now = time.monotonic()
        last = self._sampled
        if last and last.keeper == keeper and now - last.at < _SAMPLE_SECONDS:
            return last.load
        from loopwatch.process.tree import ProcessSampler

        self._sampler = self._sampler or ProcessSampler()
        found = self._sampler.sample(keeper)
        load = Load(
            sum(process.cpu_percent for process in found), sum(process.rss_bytes for process in found)
        )
        self._sampled = _LoadSample(keeper, now, load if found else None)
        return self._sampled.load

    def _look_at_log(self, board: LocalBoard, watch: _Watch) -> None:
        path = _log_in_view(board, watch)
        log = (path, _version_of(path)) if path else None
        if log != self._log:
            self._log, self._log_revision = log, self._next_revision()

    def _folders(self, board: LocalBoard, watch: _Watch) -> set[Path]:
        folders = {board.home / "runs"}
        folders |= {followed.folder.path for followed in board.local_runs if followed.run.status not in ENDED}
        if local_run := board.get(watch.in_view or ""):
            folders.add(local_run.folder.path)
            if local_run.run.status in ACTIVE:
                folders.add(Path(local_run.run.tree, local_run.run.settings.state).parent)
                if self._log:
                    folders.add(self._log[0].parent)
        return folders


@contextlib.contextmanager
def current_run(caller: Caller, run_id: str) -> Iterator[LocalRun]:
    """Lends an up-to-date run to a call that does not refresh it. A large one is then folded once."""
    if reported := caller.kept(ChangeTracker).as_reported(run_id):
        yield reported
        return
    with caller.kept(OpenRuns).borrow(run_id) as local_run:
        local_run.refresh()
        yield local_run


def _log_in_view(board: LocalBoard, watch: _Watch) -> Path | None:
    local_run = board.get(watch.in_view or "")
    try:
        return log_path(local_run.folder, watch.log) if local_run and watch.log else None
    except BadInput:
        return None  # Reading it will say so.


def _version_of(path: Path) -> str:
    try:
        found = path.stat()
    except OSError:
        return ""
    return f"{found.st_mtime_ns}:{found.st_size}"


def _gist(state: RunState) -> RunState:
    """Returns the state without its clocks. Progress that says only that time has passed can wait."""
    if state.progress is None:
        return state
    return replace(state, progress=_timeless(state.progress))


def _timeless(progress: Progress) -> Progress:
    workers = tuple(map(_timeless, progress.workers))
    return replace(progress, at=0.0, seconds=0.0, output_at=None, waited_seconds=0.0, workers=workers)


def read_changes(
    caller: Caller, since: int, wait_seconds: float, in_view: str | None, log: LogName | None, series: str
) -> Changes:
    return caller.kept(ChangeTracker).changes(
        _Watch(since, wait_seconds, in_view, log, series), caller.kept(OpenRuns)
    )

"""Keeps the view up with the runs: at once when a file changes, and by a clock for what changes no file."""

import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from textual.timer import Timer

from loopwatch.client.local.handle import Handle
from loopwatch.client.local.watching import Watcher
from loopwatch.client.preferences import config_folder
from loopwatch.core import explain
from loopwatch.core.model.usage import Progress
from loopwatch.core.state.run import ACTIVE, ENDED, Run
from loopwatch.store.folder import run_folders
from loopwatch.store.requests import read_progress
from loopwatch.tui import bars, terminal
from loopwatch.tui.log_view import LogView
from loopwatch.views.alerts import in_quiet_hours

if TYPE_CHECKING:
    from loopwatch.process.tree import ProcessSampler
    from loopwatch.tui.app import LoopwatchApp

_LIVELY_SECONDS = 20  # After this long with no news, the clock slows and the screen is all but idle.
_SLOW_TICK_SECONDS = 5
_SAMPLE_SECONDS = 3
_SWEEP_SECONDS = 60  # Ended runs are not watched, and seldom change.


class Feed:
    def __init__(self, app: "LoopwatchApp") -> None:
        self.app, self.view = app, app.view
        self._watcher = Watcher(partial(app.call_later, self._files_changed))
        self._asked = self._questions()
        self._title = ""
        self._timer: Timer | None = None
        self._sampler: ProcessSampler | None = None
        self._news_at = self._swept_at = time.monotonic()
        self._sampled_at = 0.0
        self._started = False

    @property
    def _open(self) -> bool:
        """News can still arrive while the widgets are being taken down."""
        return self._started and self.app.is_running

    def start(self) -> None:
        self._started = True
        self._tick()

    def close(self) -> None:
        self._started = False
        self._watcher.close()

    def refresh(self, ids: set[str] | None = None) -> None:
        """Read these runs again, or all of them, and show the result."""
        if not self._open:
            return
        view = self.view
        was = (view.handle, view.row) if view.handle else None
        view.board.refresh(ids)
        if view.handle is None or view.board.get(view.run.id) is not view.handle:
            view.select(next(iter(view.board.handles), None))
        elif was and was[1] and view.row > was[1] and not self.app.dashboard.output.following:
            view.pinned = was[1]  # A new lap must not take away what a person has scrolled back to.
        self._announce()
        self.show()

    def show(self) -> None:
        if not self._open:
            return
        view = self.view
        view.now = self.app.clock()
        if self.app.dashboard.is_current:
            self.app.dashboard.draw()
        self._watcher.watch(self._folders())
        subject = [f"{view.run.name} {explain.status_word(view.run)}"] if view.handle else []
        title = " · ".join([*(text for text, _ in reversed(bars.calls(view))), *subject, "loopwatch"])
        if title != self._title:
            self._title = title
            terminal.set_title(self.app, title)

    def _folders(self) -> set[Path]:
        view = self.view
        home = view.board.home
        folders = {home / "runs", config_folder() / "themes"}
        folders |= {each.folder.path for each in view.board.handles if each.run.status not in ENDED}
        if view.handle:
            folders.add(view.handle.folder.path)
        if view.handle and view.run.status in ACTIVE:
            folders.add(Path(view.run.tree, view.run.settings.state).parent)
            if log := self.app.dashboard.output.path:
                folders.add(log.parent)
        return folders

    def _files_changed(self, paths: set[Path]) -> None:
        if not self._open:
            return
        runs, themes = self.view.board.home / "runs", config_folder() / "themes"
        if any(path.is_relative_to(themes) for path in paths):
            self.app.wear_theme(self.app.worn_theme)
        names = {path.name for path in paths}
        logs = [log for log in self.app.screen.query(LogView) if log.path and log.path.name in names]
        for log in logs:
            log.poll()
        state = Path(self.view.run.settings.state).name if self.view.handle else None
        inside = [path.relative_to(runs).parts for path in paths if path.is_relative_to(runs)]
        ids = {parts[0] for parts in inside if len(parts) == 1 or parts[1:] == ("journal.jsonl",)}
        if logs or ids or state in names:
            self._wake()
        if ids or state in names or ("progress.json" in names and self._progress_is_news()):
            self.refresh(ids | self._own_id())

    def _own_id(self) -> set[str]:
        return {self.view.run.id} if self.view.handle else set()

    def _progress_is_news(self) -> bool:
        """A supervisor also writes it just to say that time has passed."""
        handle = self.view.handle
        return handle is not None and _gist(handle.progress) != _gist(read_progress(handle.folder))

    def _unknown_ids(self) -> set[str]:
        """A new run's folder is there a moment before its journal."""
        board = self.view.board
        return {folder.id for folder in run_folders(board.home) if board.get(folder.id) is None}

    def _wake(self) -> None:
        was_idle = time.monotonic() - self._news_at > _LIVELY_SECONDS
        self._news_at = time.monotonic()
        if was_idle:
            self._tick()

    def _tick(self) -> None:
        if not self._open:
            return
        view, now = self.view, time.monotonic()
        if view.handle:
            view.settings_edited = view.run.status not in ENDED and view.handle.settings_edited()
        if now - self._swept_at > _SWEEP_SECONDS:
            self._swept_at = now
            self.refresh()
        else:
            live = {each.run.id for each in view.board.handles if each.run.status in ACTIVE}
            self.refresh(live | self._unknown_ids())
        if view.handle and view.progress and view.progress.pid and now - self._sampled_at > _SAMPLE_SECONDS:
            self._sampled_at = now
            self.app.run_worker(partial(self._sample, view.shown, view.progress.pid), thread=True)
        bar = view.run.bar if view.handle and view.run.status == "blocked" else None
        counting_down = bar and bar.until and bar.until - view.now < 3600
        lively = counting_down or now - self._news_at < _LIVELY_SECONDS
        if self._timer:
            self._timer.stop()
        self._timer = self.app.set_timer(1 if lively else _SLOW_TICK_SECONDS, self._tick)

    def _sample(self, handle: Handle, keeper: int) -> None:
        from loopwatch.process.tree import ProcessSampler

        self._sampler = self._sampler or ProcessSampler()
        found = self._sampler.sample(keeper)
        load = sum(each.cpu_percent for each in found), sum(each.rss_bytes for each in found)
        self.app.call_later(self._sampled, handle, load if found else None)

    def _sampled(self, handle: Handle, load: tuple[float, int] | None) -> None:
        if self.view.handle is handle:
            first, self.view.load = self.view.load is None, load
            if first and load:
                self.show()

    def _questions(self) -> dict[tuple[str, int], Run]:
        runs = (handle.run for handle in self.view.board.handles)
        return {(run.id, run.escalation.number): run for run in runs if run.escalation}

    def _announce(self) -> None:
        asked, self._asked = self._asked, self._questions()
        for question, run in self._asked.items():
            if question in asked or run.escalation is None:
                continue
            calm = run.reason == "unconfirmed"
            if not (calm or in_quiet_hours(run.settings.notify.quiet, self.app.clock())):
                self.app.bell()
            in_view = question == self.view.question and self.app.screen is self.app.dashboard
            if not (in_view and self.view.card_open and self.view.pane == "output"):
                title = f"{run.name} {'is ready for review' if calm else 'needs you'}"
                self.app.notify(run.escalation.why, title=title, severity="information" if calm else "error")


def _gist(progress: Progress | None) -> object:
    return progress and (progress.attempt, progress.usage, progress.tool, progress.log, progress.pid)

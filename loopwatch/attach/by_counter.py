"""A lap of the ralph-loop plugin ends when the number in its file rises. The loop ends when the file goes."""

import contextlib
import os
import shutil

from loopwatch.attach import processes
from loopwatch.attach.listener import Session
from loopwatch.attach.runners import plugin
from loopwatch.attach.watcher import Watcher


class ByCounter(Watcher):
    _iteration: str | None = None

    def brake(self, on: bool) -> None:
        """Its one way to stop is for good: with the file gone, the session's present turn is the last."""
        with self._lock:
            if on and not self._braking and self._lap:
                self._lap.lingers = True
                with contextlib.suppress(FileNotFoundError):
                    shutil.move(self.tree / plugin.FILE, self._scratch.parent / "ralph-loop.local.md")
            self._braking = on

    def _look(self, now: float) -> None:
        if not (os.path.lexists(self.tree / plugin.FILE) and self.pulse.beats()):
            if self._lap:
                self._end_lap(now)
            self.over = True
            return
        values = plugin.front_matter(self.tree)
        iteration = values.get("iteration", "")
        if iteration.isdigit() and iteration != self._iteration:  # Anything else is half written.
            began = now
            if self._lap:
                self._end_lap(now)
            else:
                with contextlib.suppress(OSError):
                    began = (self.tree / plugin.FILE).stat().st_mtime
            self._iteration = iteration
            self._begin_lap(began, [self._session(values.get("session_id"))])

    def _session(self, name: str | None) -> Session:
        assert self.pulse.process and self.loop.process
        env = processes.environment_of(self.pulse.process)
        return Session("claude", env, self.loop.process.started_at, headless=False, name=name or None)

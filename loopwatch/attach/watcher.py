"""Watches a loop from a thread, so that no lap is missed while the gate measures an earlier one."""

import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from loopwatch.agents.foreign_processes import LoopLiveness
from loopwatch.attach import runner_log
from loopwatch.attach.lap_listener import Session
from loopwatch.base.errors import LoopwatchError
from loopwatch.core.model.external_loop import ExternalLoop

LOOK_SECONDS = 0.05
_CHUNKS_A_LOOK = 8
_KEPT_BETWEEN_LAPS = 1 << 16


@dataclass(eq=False)
class ObservedLap:
    began: float
    spool: Path  # Its part of the log.
    sessions: list[Session] = field(default_factory=list)
    ended: float | None = None
    snapshot: str | None = None  # The tree as it ended, where the next lap was free to start.
    lingers: bool = False  # It was told to be the last, and only its transcript shows when it is over.


class Watcher:
    """A subclass says in `_look` where laps begin and end. The supervisor takes them from `laps`."""

    def __init__(self, loop: ExternalLoop, tree: Path, scratch: Path, snapshot: Callable[[], str]) -> None:
        self.loop = loop
        self.tree = tree
        self.pulse = LoopLiveness(loop, time.time())
        self.laps: deque[ObservedLap] = deque()
        self.agent_starts = 0  # How often an agent has been seen to start running.
        self.over = False
        self.closing_words = b""  # What the log got after the last lap.
        self._scratch = scratch
        self._snapshot = snapshot
        self._lap: ObservedLap | None = None
        self._tail: runner_log.Tail | None = None
        self._braking = False
        self._lock = threading.RLock()
        self._error: Exception | None = None

    def start(self, *, with_history: bool) -> list[bytes]:
        """Gives the output of the laps that ended before now, if a log has it."""
        past = runner_log.LoggedLaps([], None)
        if self.loop.log:
            log = Path(self.loop.log)
            running = self.pulse.beats()
            if with_history:
                past = runner_log.history(
                    log, self.loop.lap_pattern, mid_lap=running and self._mid_lap(), finished=not running
                )
            self._tail = runner_log.Tail(log, past.offset)
        self._begin_watching(past)
        self.look()
        threading.Thread(target=self._keep_looking, daemon=True).start()
        return past.laps

    def look(self) -> None:
        """Brings everything up to this moment."""
        self.check()
        with self._lock:
            if not self.over:
                self._look(time.time())

    def check(self) -> None:
        """Raises whatever ended the thread."""
        if self._error:
            raise self._error

    @property
    def at_work(self) -> bool:
        """Tells whether an agent is running, or has run since the lap that the supervisor took last."""
        return self._lap is not None or bool(self.laps)

    @property
    def holding(self) -> bool:
        return False

    def brake(self, on: bool) -> None:
        """With the brake on, no further lap starts until `let_go`."""
        self._braking = on

    def let_go(self) -> None:
        """Lets the lap that is being held begin."""

    def end_loop(self) -> None:
        """Where the brake itself ends the loop, there is nothing more to do."""

    def _mid_lap(self) -> bool:
        return True

    def _begin_watching(self, past: runner_log.LoggedLaps) -> None:
        pass

    def _look(self, now: float) -> None:
        raise NotImplementedError

    def _pause(self) -> float:
        return LOOK_SECONDS

    def _keep_looking(self) -> None:
        try:
            while not self.over:
                time.sleep(self._pause())
                self.look()
        except Exception as error:
            self._error = error

    def _new_output(self) -> bytes:
        chunks: list[bytes] = []
        while self._tail and len(chunks) < _CHUNKS_A_LOOK and (chunk := self._tail.read()):
            chunks.append(chunk)
        return b"".join(chunks)

    def _begin_lap(self, began: float, sessions: list[Session]) -> None:
        self.agent_starts += 1
        self._lap = ObservedLap(began, self._scratch / f"lap-{os.getpid()}-{self.agent_starts}.log", sessions)
        opening = self.closing_words
        self.closing_words = b""
        self._keep(opening)
        self.laps.append(self._lap)

    def _keep(self, output: bytes) -> None:
        """Between laps, output is kept for the next one."""
        if self._lap is None:
            self.closing_words = (self.closing_words + output)[-_KEPT_BETWEEN_LAPS:]
        elif output or not self._lap.spool.exists():
            runner_log.append(self._lap.spool, output)

    def _end_lap(self, ended: float) -> None:
        assert self._lap
        lap = self._lap
        self._lap = None
        if not self._braking:  # With the brake on, the tree stays as it is, and there is no time to lose.
            with contextlib.suppress(LoopwatchError):  # The gate will meet the same fault, and report it.
                lap.snapshot = self._snapshot()
        lap.ended = ended

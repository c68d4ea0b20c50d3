"""The laps of a loop that calls `loopwatch next`: each begins as one call returns, and ends at the next."""

import time
from pathlib import Path

import psutil

from loopwatch.agents.foreign_processes import LoopLiveness, SeenAgent, agents_below
from loopwatch.attach import runner_log
from loopwatch.attach.external_laps import TICK_SECONDS, ExternalLaps
from loopwatch.attach.lap_listener import Session
from loopwatch.core.model import events
from loopwatch.core.model.external_loop import ExternalLoop
from loopwatch.core.rules import external, items, steps
from loopwatch.core.state.run import Lap
from loopwatch.process.locks import is_locked
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.sources.own import begin_lap

CALLER_SECONDS = 5.0


class NextLaps(ExternalLaps):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._loop: ExternalLoop | None = None
        self._pulse: LoopLiveness | None = None
        self._tail: runner_log.Tail | None = None
        self._seen: list[psutil.Process] = []
        self._due_at: float | None = None
        self._watched = False  # This supervisor has seen the open lap running.
        context.disturbed = lambda: bool(self._agents())

    def carry_out(self, step: external.AnyStep) -> bool:
        lap = self.run.running_lap
        if isinstance(step, external.AwaitCaller):
            self._await_caller()
            return True
        self._due_at = None
        if lap and isinstance(step, external.FollowLap):
            self._follow(lap)
            return True
        if lap and isinstance(step, steps.EndRun):
            self.close_lap(lap, time.time() if self._watched else self.last_sign_of(lap))
        return False

    def _await_caller(self) -> None:
        self._due_at = self._due_at or time.monotonic()
        if is_locked(self.context.folder.caller_lock):
            entry = items.next_item(self.run)
            log = self.run.external.loop and self.run.external.loop.log
            if self._tail:
                self._tail.close()
            self._tail = runner_log.Tail(Path(log)) if log else None
            self._seen = []
            self._loop = None
            begin_lap(self.context, steps.StartLap(0, entry.item.id if entry else None))
            self._watched = True
        elif time.monotonic() - self._due_at > CALLER_SECONDS:
            self.context.record(
                events.SupervisorLost(time.time(), "A lap is due, but no loop is asking for it.")
            )
        else:
            self.context.idle(TICK_SECONDS)

    def _follow(self, lap: Lap) -> None:
        if self._pulse is None or self._loop != self.run.external.loop:
            assert self.run.external.loop
            self._loop, self._pulse = (
                self.run.external.loop,
                LoopLiveness(self.run.external.loop, lap.started_at),
            )
        for agent in self._agents():
            if agent.process not in self._seen:
                self._seen.append(agent.process)
                self.sessions.append(Session.of(agent))
        if self._tail:
            while chunk := self._tail.read():
                runner_log.append(self.context.folder.lap(lap.attempt).raw, chunk)
        if self.run.external.lap_over:
            self.close_lap(lap, time.time() if self._watched else self.last_sign_of(lap))
            return
        self.listen(lap)
        self._watched = True
        if self._pulse.beats():
            time.sleep(TICK_SECONDS)
        else:
            # The lap stays open, or what its agent did afterwards would pass for a person's edit.
            self.context.record(
                events.SupervisorLost(time.time(), "Its loop has stopped in the middle of a lap.")
            )

    def _agents(self) -> list[SeenAgent]:
        loop = self._pulse and self._pulse.process
        return agents_below(loop, self.context.tree, None) if loop else []

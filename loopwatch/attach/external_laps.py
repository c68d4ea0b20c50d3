"""Carries out the steps of a run whose laps something else starts: what `attach` and `next` share."""

import contextlib
import os
import time

from msgspec.structs import replace

from loopwatch.agents.registry import LapContext
from loopwatch.attach.lap_listener import LapListener, Session
from loopwatch.attach.runners.known import RUNNERS
from loopwatch.core.model import events
from loopwatch.core.model.usage import AgentResult, Progress
from loopwatch.core.rules import external
from loopwatch.core.state.run import Lap
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.sources.lap_source import LapSource
from loopwatch.supervisor.sources.own import HEARTBEAT_SECONDS, SHOW_SECONDS

TICK_SECONDS = 0.05


class ExternalLaps(LapSource):
    """Follows and meters laps whose agent another program starts."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self.sessions: list[Session] = []  # Of the lap in hand.
        self._listener: LapListener | None = None
        self._taken: set[str] = set()
        self._shown = Progress(0, 0.0)

    def next_step(self, now: float) -> external.AnyStep:
        return external.next_step(self.run, now)

    def listen(self, lap: Lap) -> LapListener:
        """Reads what is new of the running lap, and shows it."""
        listener = self._listener_for(lap)
        now = time.time()
        agent = next((session.agent for session in self.sessions if session.agent), None)
        if agent and agent != self.run.settings.agent.name:
            self.context.record(events.AgentSeen(now, agent))
        listener.poll(self.sessions, now)
        shown = self._shown
        progress = Progress(
            lap.attempt,
            now,
            seconds=max(0.0, now - lap.started_at),
            usage=listener.usage,
            tool=listener.tool,
            tool_since=shown.tool_since if listener.tool == shown.tool else now,
            output_at=listener.output_at,
        )
        changed = replace(progress, at=shown.at, seconds=shown.seconds) != shown
        if abs(now - shown.at) >= (SHOW_SECONDS if changed else HEARTBEAT_SECONDS):
            self._shown = progress
            self.context.show(progress)
        return listener

    def close_lap(self, lap: Lap, ended: float, cut: events.Cut | None = None) -> None:
        result = self.result_of(lap)
        if cut == "interrupted":
            self._taken.clear()  # Its agent may still be writing, and will be seen as another lap.
        self.context.record(events.LapEnded(time.time(), max(0.0, ended - lap.started_at), result, cut=cut))

    def result_of(self, lap: Lap) -> AgentResult:
        result = self._listener_for(lap).finish(self.sessions, time.time())
        self._listener = None
        self.sessions = []
        runner = RUNNERS.get(self.run.external.loop.runner if self.run.external.loop else "")
        return replace(result, claimed=False) if runner and not runner.promise_ends_it else result

    def last_sign_of(self, lap: Lap) -> float:
        """Returns when a lap was last seen running, for one whose end nobody saw."""
        with contextlib.suppress(OSError):
            return max(lap.started_at, os.stat(self.context.folder.progress).st_mtime)
        return lap.started_at

    def _listener_for(self, lap: Lap) -> LapListener:
        if self._listener is None:
            files = self.context.folder.lap(lap.attempt)
            since = self._unread_since(lap)
            lap_context = LapContext(files, self.context.tree, lap.number, "", since, self.context.env)
            self._listener = LapListener(self.run.settings.agent, lap_context, self._taken)
        return self._listener

    def _unread_since(self, lap: Lap) -> float:
        """One transcript may span laps. What the lap before has read of it is not counted again."""
        before = next((earlier for earlier in reversed(self.run.laps[:-1]) if not earlier.recheck), None)
        if before is None or before.past:
            return lap.started_at
        spans_laps = any(session.continued or session.name for session in self.sessions)
        if spans_laps or before.cut == "interrupted":
            return max(lap.started_at, before.ended_at or 0)
        return lap.started_at

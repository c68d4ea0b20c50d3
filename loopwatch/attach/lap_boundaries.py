"""Three ways to tell where the laps of an attached loop begin and end: by process, banner or counter."""

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from loopwatch.agents import foreign_processes
from loopwatch.agents.foreign_processes import SeenAgent, command_of, family, is_alive
from loopwatch.attach import runner_log
from loopwatch.attach.brake import (
    GRACE_SECONDS,
    Brake,
    interrupt,
    is_running,
    is_told_to_end,
    send,
    wait_for,
)
from loopwatch.attach.lap_listener import Session
from loopwatch.attach.runners import plugin
from loopwatch.attach.runners.known import RUNNERS
from loopwatch.attach.runners.runner import Ending
from loopwatch.attach.watcher import LOOK_SECONDS, Watcher
from loopwatch.base.errors import LoopwatchError
from loopwatch.core.model.external_loop import ExternalLoop

HELD_FILE = "held.json"
_ALERT_SECONDS = 0.01  # An agent that is to be held runs for about this long first.
_LAST_WORDS_SECONDS = 0.3  # A script may print its agent's output only once the agent has gone.
_DYING_SECONDS = 0.5


class ByProcess(Watcher):
    def __init__(self, loop: ExternalLoop, tree: Path, scratch: Path, snapshot: Callable[[], str]) -> None:
        super().__init__(loop, tree, scratch, snapshot)
        self._brake = Brake(scratch / HELD_FILE)
        self._running: list[SeenAgent] = []
        self._held: list[SeenAgent] = []
        self._gone_at: float | None = None  # When the lap's last agent went.
        self._looked_at: float | None = None
        self._searched_at = 0.0

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def brake(self, on: bool) -> None:
        with self._lock:
            if on and not self._braking and not self.loop.typed:
                self._brake.keep_guarded()
            self._braking = on
            if not on:
                self.let_go()

    def let_go(self) -> None:
        with self._lock:
            held = self._held
            self._held = []
            if held:
                self._brake.thaw()
                self._start(held, time.time())

    def _mid_lap(self) -> bool:
        return bool(self._agents())

    def _pause(self) -> float:
        return _ALERT_SECONDS if self._braking and not self._held else LOOK_SECONDS

    def _agents(self) -> list[SeenAgent]:
        loop = self.pulse.process
        if loop is None or not is_alive(loop):
            return []
        found = foreign_processes.agents_below(loop, self.tree, self.loop.program)
        # In a person's shell, an agent with a screen is their own conversation.
        return [agent for agent in found if agent.headless or not self.loop.typed]

    def _look(self, now: float) -> None:
        self._mind_held(now)
        newborn = self._newborn(now)
        if newborn and self._braking and self._looked_at is not None:
            newborn = self._catch(newborn)
        output = self._new_output()
        alive = self.pulse.beats() and (bool(newborn) or not self._has_finished())
        if self._lap and not self._running:
            output = self._await_last_words(output, now, has_moved_on=bool(newborn) or not alive)
        if newborn:
            # One that was there at the first look began when its process did.
            self._start(newborn, self._looked_at or newborn[0].born)
        self._keep(output)
        if not alive:
            self.let_go()  # It would have run its lap, had we not been there.
            self._keep(self._new_output())
            self.over = self._lap is None
        self._looked_at = now

    def _await_last_words(self, output: bytes, now: float, *, has_moved_on: bool) -> bytes:
        """Ends a lap whose agent has gone, once its output is in. Returns the output that is not yet kept."""
        self._gone_at = self._gone_at or now
        banners = runner_log.banners(output, self.loop.lap_pattern)
        is_overdue = now - self._gone_at > _LAST_WORDS_SECONDS
        if not (banners or has_moved_on or self._held or is_overdue):
            return output
        cut = banners[-1].start if banners else len(output)
        self._keep(output[:cut])
        self._end_lap(self._gone_at)
        self._gone_at = None
        return output[cut:]

    def _has_finished(self) -> bool:
        if self._lap or self._held or self.loop.process is None:
            return False
        return RUNNERS[self.loop.runner].has_finished(Ending(self.tree, self.loop.process.started_at))

    def _newborn(self, now: float) -> list[SeenAgent]:
        """Agents that start while another of the lap still runs belong to that lap."""
        if self._running and now - self._searched_at < 0.5 and is_alive(self._running[0].process):
            return []
        self._searched_at = now
        known = [agent.process for agent in (*self._running, *self._held)]
        found = [agent for agent in self._agents() if agent.process not in known]
        self._running = [agent for agent in self._running if is_alive(agent.process)]
        if not (self._running and self._lap):
            return found
        self._running += found
        self._lap.sessions += map(Session.of, found)
        return []

    def _start(self, agents: list[SeenAgent], began: float) -> None:
        self._running = agents
        self.pulse.lap_began = began
        self._begin_lap(began, [Session.of(agent) for agent in agents])

    def _catch(self, agents: list[SeenAgent]) -> list[SeenAgent]:
        """Gives those that run all the same."""
        if not self.loop.typed:
            for agent in agents:
                self._brake.freeze(agent.process)
            self._held += agents
            return []
        assert self.pulse.process
        for agent in agents:
            interrupt(agent.process, self.pulse.process)
        return self._survivors(agents)

    def _survivors(self, agents: list[SeenAgent]) -> list[SeenAgent]:
        wait_for(lambda: not any(is_alive(agent.process) for agent in agents), _DYING_SECONDS)
        return [agent for agent in agents if is_alive(agent.process)]

    def _mind_held(self, now: float) -> None:
        """A held agent may be killed, sent a Ctrl+C, or continued by `fg`."""
        if not self._held:
            return
        self._brake.keep_guarded()
        if any(is_told_to_end(agent.process) or not is_alive(agent.process) for agent in self._held):
            self._brake.thaw()
            self._held = self._survivors(self._held)
        for agent in self._held:
            if is_running(agent.process):
                self.agent_starts += 1
                self._brake.freeze(agent.process)

    def end_loop(self) -> None:
        """Ends the runner and its agent, and nothing else that it started.

        A person's shell is never ended.
        """
        with self._lock:
            if self.loop.typed or self.pulse.process is None or not is_alive(self.pulse.process):
                return
            if (loop := foreign_processes.still_there(self.loop.process)) is None:
                raise LoopwatchError(
                    f"Process {self.pulse.process.pid} is not as it was found, so it was not signalled. "
                    "End the loop yourself."
                )
            if not self._stops_when_asked(loop):
                self._terminate(loop)
            self._held = []
            self._brake.thaw()
        self.look()

    def _stops_when_asked(self, loop: psutil.Process) -> bool:
        name = RUNNERS[self.loop.runner].stop_file
        if name is None or not self._held:
            return False
        with contextlib.suppress(OSError):
            (self.tree / name).touch()
        stopped = self._outlast(loop)
        with contextlib.suppress(OSError):
            (self.tree / name).unlink()  # Or it would stop their next run.
        return stopped

    def _terminate(self, loop: psutil.Process) -> None:
        script = [member for member in family(loop) if command_of(member) == command_of(loop)]
        working = [member for agent in self._running for member in family(agent.process)]
        send([*script, *working], signal.SIGTERM)
        self._outlast(loop)
        wait_for(lambda: not any(map(is_alive, working)), GRACE_SECONDS)
        send(script, signal.SIGSTOP)  # Some trap TERM and go on. This keeps them from starting another.
        late = [member for agent in self._agents() for member in family(agent.process)]
        send([*late, *working, *script], signal.SIGKILL)
        wait_for(lambda: not any(map(is_alive, (*late, *working, *script))), GRACE_SECONDS)

    def _outlast(self, loop: psutil.Process) -> bool:
        """Waits for the loop to end, and meanwhile kills each agent that has not begun its lap."""
        working = [agent.process for agent in self._running]

        def ended() -> bool:
            for agent in (*self._held, *self._agents()):
                if agent.process not in working:
                    send(list(family(agent.process)), signal.SIGKILL)
            return not is_alive(loop)

        return wait_for(ended, GRACE_SECONDS)


# A lap is what a log holds between two banners.

_LONGEST_LINE = 1 << 16


class ByBanner(Watcher):
    _closing = False
    _partial = b""  # Half a line may become a banner.

    @property
    def at_work(self) -> bool:
        """Its agent is out of sight, so it may be running for as long as the loop is."""
        return not self.over or bool(self.laps)

    def _begin_watching(self, past: runner_log.LoggedLaps) -> None:
        self._closing = past.closing

    def _look(self, now: float) -> None:
        alive = self.pulse.beats()
        output = self._partial + self._new_output()
        whole = output.rfind(b"\n") + 1
        if alive and len(output) - whole < _LONGEST_LINE:
            output, self._partial = output[:whole], output[whole:]
        else:
            self._partial = b""
        start = 0
        for banner in runner_log.banners(output, self.loop.lap_pattern):
            cut = banner.end if self._closing else banner.start
            self._take(output[start:cut], now, opens=self._closing)
            if self._lap:
                self._end_lap(now)
            if not self._closing:
                self._begin_lap(now, [])
            start = cut
        self._take(output[start:], now, opens=self._closing)
        if not alive:
            if self._lap:
                self._end_lap(now)
            self.over = True

    def _take(self, output: bytes, now: float, *, opens: bool) -> None:
        if self._lap is None and opens and output.strip():
            self._begin_lap(now, [])
        self._keep(output)


# A lap of the ralph-loop plugin ends when the number in its file rises. The loop ends when the file goes.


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
        env = foreign_processes.environment_of(self.pulse.process)
        return Session("claude", env, self.loop.process.started_at, headless=False, name=name or None)

"""The laps of an attached loop: records them as they come, and holds or ends the loop."""

import contextlib
import os
import time
from pathlib import Path

from loopwatch.attach import runner_log
from loopwatch.attach.brake import thaw_leftovers, wait_for
from loopwatch.attach.external_laps import TICK_SECONDS, ExternalLaps
from loopwatch.attach.lap_boundaries import HELD_FILE, ByBanner, ByCounter, ByProcess
from loopwatch.attach.runners.known import RUNNERS
from loopwatch.attach.runners.runner import Ending
from loopwatch.attach.watcher import ObservedLap, Watcher
from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import decode
from loopwatch.core.model import commands, events
from loopwatch.core.rules import external, steps
from loopwatch.core.state.run import ENDED, Lap
from loopwatch.store.folder import RunFolder, make_private, write_private
from loopwatch.store.live import LiveRun
from loopwatch.supervisor import gating
from loopwatch.supervisor.between_laps import notice_edits
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.link import deliver
from loopwatch.workspace.snapshots import Snapshots

TIDYING_SECONDS = 5.0  # What a runner gets after a lap, to commit and to write its files, before it is ended.
_WATCHERS = {"process": ByProcess, "banner": ByBanner, "counter": ByCounter}
_LAST_WORDS_BYTES = 2000


class AttachedLaps(ExternalLaps):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        assert self.run.external.loop
        self._loop = self.run.external.loop
        self._watcher: Watcher | None = None
        self._past: list[bytes] = []
        self._lap: ObservedLap | None = None
        self._agent_starts: int | None = None  # As the last gate began. None: an agent was at work then.
        self._ending = False
        # While their loop runs, a change to the tree is its work, and never a person's.
        context.tree_may_be_edited = not self.run.watching or self.run.status in ENDED
        context.disturbed = self._disturbed

    def recover(self) -> None:
        thaw_leftovers(self.context.folder.scratch / HELD_FILE)
        if lap := self.run.running_lap:
            self.close_lap(lap, self.last_sign_of(lap), "interrupted")

    def carry_out(self, step: external.AnyStep) -> bool:
        run = self.run
        if isinstance(step, steps.EndRun):
            self._close_open_lap()
        if not self._needs_a_watcher(step):
            return False
        watcher = self._watching()
        braking = run.external.hold or run.external.successor is not None
        if watcher.holding and not braking:
            notice_edits(self.context)
        watcher.brake(braking)
        match step:
            case external.FollowLap():
                self._follow(watcher, run.laps[-1])
            case external.Watch():
                self._watch(watcher, go=step.go)
            case external.EndLoop():
                self._end_loop(watcher)
            case steps.GateLap():
                self._gate(watcher)
            case _:
                return False
        return True

    def leave(self) -> None:
        if self.run.status in ENDED:
            self._close_open_lap()
        if self._watcher:
            self._watcher.brake(False)
        if self.run.external.successor and self.run.status in ENDED:
            with contextlib.suppress(LoopwatchError):  # It may have been stopped, and cleaned away.
                folder = RunFolder(self.context.folder.path.with_name(self.run.external.successor))
                if LiveRun(folder).run.status == "queued":
                    command = commands.Release() if self.run.external.handed_over else commands.Stop()
                    deliver(folder, command, f"run {self.run.id}")

    def _needs_a_watcher(self, step: external.AnyStep) -> bool:
        if self.run.external.loop_end or isinstance(step, steps.EndRun | steps.VerifyForArchive):
            return False
        is_only_tidying = isinstance(step, steps.RestoreTree) and self._watcher is None
        return not is_only_tidying

    def _gate(self, watcher: Watcher) -> None:
        """If their next lap has begun, the gate measures the snapshot on which this one ended."""
        watcher.look()
        self._agent_starts = None if watcher.at_work else watcher.agent_starts
        ended_on = self._lap.snapshot if self._lap and watcher.at_work else None
        self._lap = None
        gating.gate_lap(self.context, after=ended_on)

    def _watching(self) -> Watcher:
        if self._watcher is None:
            context = self.context
            snapshots = Snapshots(context.snapshots.shadow, context.tree)  # The thread's own.
            scratch = make_private(context.folder.scratch)
            self._watcher = _WATCHERS[self._loop.laps_by](self._loop, context.tree, scratch, snapshots.take)
            self._past = self._watcher.start(with_history=not self.run.laps)
        return self._watcher

    def _disturbed(self) -> bool:
        if self._watcher is None or self.run.external.loop_end:
            return False
        self._watcher.look()
        return self._watcher.at_work or self._watcher.agent_starts != self._agent_starts

    def _watch(self, watcher: Watcher, *, go: bool) -> None:
        run = self.run
        context = self.context
        watcher.check()
        self._record_past()
        over = watcher.over  # Read first: it is set after the last lap is queued.
        if watcher.laps:
            self._begin(watcher.laps.popleft())
        elif over:
            self._record_end(watcher)
        elif watcher.holding and go:
            notice_edits(context)
            context.tree_may_be_edited = False
            watcher.let_go()
        else:
            if watcher.holding and not run.external.successor:
                context.tree_may_be_edited = True
            if watcher.holding != run.external.held and not run.external.successor:
                context.record(events.LoopHeld(time.time(), watcher.holding))
            time.sleep(TICK_SECONDS)

    def _record_past(self) -> None:
        past = self._past
        self._past = []
        for output in past:
            attempt = len(self.run.laps) + 1
            files = self.context.folder.lap(attempt)
            make_private(files.path)
            write_private(files.raw, output)
            self.context.record(events.LapStarted(time.time(), attempt, self.run.trees.latest, past=True))
            self.context.record(events.LapEnded(time.time(), 0.0, self.result_of(self.run.laps[-1])))

    def _begin(self, theirs: ObservedLap) -> None:
        attempt = len(self.run.laps) + 1
        files = self.context.folder.lap(attempt)
        make_private(files.path)
        files.raw.unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # A full disk may have kept the watcher from making it.
            os.link(theirs.spool, files.raw)
        self._lap = theirs
        self.sessions = theirs.sessions
        self.context.tree_may_be_edited = False
        self.context.record(events.LapStarted(theirs.began, attempt, self.run.trees.latest))

    def _follow(self, watcher: Watcher, lap: Lap) -> None:
        assert self._lap
        watcher.check()
        ended = self._lap.ended
        listener = self.listen(lap)
        if ended and self._lap.lingers:
            ended = time.time() if listener.has_finished(time.time()) or not watcher.pulse.beats() else None
        if ended:
            self.close_lap(lap, ended)
            self._lap.spool.unlink(missing_ok=True)
        else:
            time.sleep(TICK_SECONDS)

    def _close_open_lap(self) -> None:
        if lap := self.run.running_lap:
            self.close_lap(lap, time.time(), "person" if self._ending else None)

    def _end_loop(self, watcher: Watcher) -> None:
        """A take-over waits for a lap that has begun. A stop does not."""
        at_once = self.run.pending.stop or self.run.status in ENDED
        if not self._ending:
            wait_for(lambda: watcher.holding or watcher.over or watcher.at_work, TIDYING_SECONDS)
        if at_once or not watcher.at_work:
            self._ending = self._ending or not watcher.over
            watcher.end_loop()
        if at_once:
            self._record_end(watcher)
        else:
            self._watch(watcher, go=False)

    def _record_end(self, watcher: Watcher) -> None:
        run = self.run
        context = self.context
        loop = self._loop
        by_us = self._ending or run.external.successor is not None
        changed = True
        with contextlib.suppress(LoopwatchError):  # A loop whose tree is gone can still be stopped.
            changes = context.snapshots.changes(run.trees.latest, context.snapshots.take())
            changed = any(change.path != run.settings.log for change in changes)
        said = run.last.result.last_message if run.last and run.last.result else ""
        if loop.log:
            said += "\n" + decode(runner_log.read_end(Path(loop.log), _LAST_WORDS_BYTES)[1])
        since = loop.process.started_at if loop.process else float("inf")
        claimed = RUNNERS[loop.runner].says_complete(
            Ending(context.tree, since, said, run.settings.agent.promise)
        )
        context.record(events.LoopEnded(time.time(), len(run.laps), claimed and not by_us, by_us, changed))

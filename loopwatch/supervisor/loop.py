"""The supervisor: ask the rules for a step, carry it out, and ask again, until the run rests."""

import contextlib
import os
import time
import traceback
from typing import TYPE_CHECKING, assert_never, cast

from loopwatch.base.errors import LoopwatchError
from loopwatch.core.model import events
from loopwatch.core.rules import external, steps
from loopwatch.process.awake import keep_awake
from loopwatch.process.tree_lock import TreeLock
from loopwatch.store.folder import RunFolder
from loopwatch.store.run_secrets import remember_secrets
from loopwatch.supervisor import baseline, conditions, doubts, gating, handover, outside, trees
from loopwatch.supervisor.answers import take_requests
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.graphs import release_ready
from loopwatch.supervisor.sources import own

if TYPE_CHECKING:
    from loopwatch.supervisor.sources.external import TheirLaps

LISTEN_SECONDS = 0.2


def supervise(folder: RunFolder, tree_lock: TreeLock | None) -> None:
    place = RunContext(folder, tree_lock)
    place.listen = lambda: take_requests(place, measuring=True)
    theirs = _their_laps(place)
    try:
        _take_over(place, theirs)
        _drive(place, theirs)
    except Exception as error:
        with contextlib.suppress(OSError):  # The disk may be full.
            traceback.print_exc()
        _give_up(place, error)
    place.release_tree()
    if theirs:
        theirs.leave()
    if graph := place.run.created.graph:
        release_ready(folder, graph)


def _their_laps(place: RunContext) -> "TheirLaps | None":
    if place.run.created.source == "attached":
        from loopwatch.supervisor.sources.attached import AttachedLaps

        return AttachedLaps(place)
    if place.run.created.source == "next":
        from loopwatch.supervisor.sources.next_laps import NextLaps

        return NextLaps(place)
    return None


def _take_over(place: RunContext, theirs: "TheirLaps | None") -> None:
    """Only a first supervisor goes on unasked. A later one may have been started just to take a message."""
    run = place.run
    if run.attended and place.tree_lock is None:
        place.record(events.SupervisorLost(time.time()))
    remember_secrets(place.folder, place.env)
    place.record(events.SupervisorStarted(time.time(), os.getpid()))
    if theirs:
        theirs.recover()
    elif run.last and run.last.account is None:
        own.recover_lap(place, run.last)


def _drive(place: RunContext, theirs: "TheirLaps | None") -> None:
    awake = False
    while True:
        take_requests(place)
        run, now = place.run, time.time()
        step = external.next_step(run, now) if theirs else steps.next_step(run, now, place.siblings.cost())
        if isinstance(step, steps.Rest):
            return
        if isinstance(step, steps.StartLap) and not awake:
            awake = True
            keep_awake()
        with contextlib.suppress(gating.Cancelled):
            if theirs is None or not theirs.carry_out(step):
                _carry_out(place, cast(steps.Step, step))


def _carry_out(place: RunContext, step: steps.Step) -> None:
    match step:
        case steps.Note():
            place.record(step.event)
        case steps.StartLap() if place.unattended and (moved := conditions.branch_change(place)):
            place.record(events.PauseBegan(time.time(), moved))  # A person switched it during a wait.
        case steps.StartLap():
            own.run_lap(place, step)
        case steps.GateLap():
            gating.gate_lap(place)
        case steps.TryStop():
            gating.try_stop(place)
        case steps.Wait():
            _wait(place, step)
        case steps.Hold() | steps.Rest():
            place.idle(LISTEN_SECONDS)
        case steps.PrepareTree():
            handover.prepare_tree(place)
        case steps.MeasureBaseline():
            if handover.upstream_holds(place):
                baseline.measure(place)
                conditions.note_baseline(place)
                outside.look_between_laps(place)
        case steps.RemeasureBaseline():
            baseline.measure_again(place)
        case steps.StartRecheck():
            place.hold_tree()
            gating.start_recheck(place, trees.notice_edits(place))
        case steps.VerifyForArchive():
            gating.verify_for_archive(place)
        case steps.CommitLap():
            trees.commit_lap(place)
        case steps.RollBack():
            rollback = events.RolledBack(time.time(), trees.notice_edits(place), step.parked, step.reason)
            place.record(trees.with_what_it_takes_back(place, rollback))
        case steps.RestoreTree():
            trees.restore(place)
        case steps.RevertDoubts():
            doubts.revert_doubts(place)
        case steps.EndRun():
            trees.end_run(place)
        case _:
            assert_never(step)


def _wait(place: RunContext, step: steps.Wait) -> None:
    """The wall clock ends the wait after a sleep, and the monotonic one after a clock that was set back."""
    deadline = time.monotonic() + step.until - max(time.time(), place.run.backoff.agents[step.agent].since)
    while (left := min(step.until - time.time(), deadline - time.monotonic())) > 0:
        place.idle(min(left, LISTEN_SECONDS))
        take_requests(place)
        if steps.next_step(place.run, time.time(), place.siblings.cost()) != step:
            return
    place.record(events.WaitEnded(time.time(), step.agent))


def _give_up(place: RunContext, error: Exception) -> None:
    run, now = place.run, time.time()
    if not (run.attended or run.pending.archive):
        return
    if isinstance(error, LoopwatchError) and run.watching and run.baseline and not run.pending.archive:
        place.record(events.SupervisorLost(now, str(error)))  # Nothing would be left to watch their loop.
    elif isinstance(error, LoopwatchError) or run.pending.archive:
        place.record(events.Escalated(now, "broken", str(error), run.trees.latest or None))
    elif isinstance(error, OSError):
        place.record(
            events.SupervisorLost(now, f"Cannot use {error.filename or 'the disk'}: {error.strerror}.")
        )
    else:
        why = f"loopwatch met an internal error; {place.folder.supervisor_log} has the details."
        place.record(events.SupervisorLost(now, why, bug=True))

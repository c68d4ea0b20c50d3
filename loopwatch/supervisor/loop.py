"""The supervisor: ask the rules for a step, carry it out, and ask again, until the run rests."""

import contextlib
import os
import time
import traceback
from functools import partial
from pathlib import Path
from typing import assert_never

from loopwatch.base.errors import LoopwatchError
from loopwatch.core.model import events
from loopwatch.core.rules import external, merge_queue, reviewer, stepping_in, steps
from loopwatch.process.locks import is_locked
from loopwatch.process.tree_lock import TreeLock
from loopwatch.store.folder import RunFolder
from loopwatch.store.run_secrets import remember_secrets
from loopwatch.supervisor import (
    between_laps,
    commit_and_catch_up,
    conditions,
    gating,
    outside_work,
    plan_changes,
    planning,
    preparation,
    second_opinion,
    settling_doubts,
    worktree,
)
from loopwatch.supervisor.context import Cancelled, RunContext
from loopwatch.supervisor.granting import take_requests
from loopwatch.supervisor.graphs import release_ready
from loopwatch.supervisor.sources.lap_source import LapSource
from loopwatch.supervisor.sources.registry import open_source
from loopwatch.workspace.git import committed_among

LISTEN_SECONDS = 0.2


def supervise(folder: RunFolder, tree_lock: TreeLock | None) -> None:
    context = RunContext(folder, tree_lock)
    context.listen = lambda: take_requests(context, measuring=True)
    source = open_source(context)
    try:
        _take_charge(context, source)
        _drive(context, source)
        if source.is_outgrown():
            source = open_source(context)
            _drive(context, source)
    except Exception as error:
        with contextlib.suppress(OSError):  # The disk may be full.
            traceback.print_exc()
        source.give_up()
        _give_up(context, error)
    context.release_tree()
    worktree.leave(context)
    source.leave()
    # A queued run has ended nobody's wait. If it is due itself, its release would wait for the lock we hold.
    if (graph := context.run.created.graph) and context.run.status != "queued":
        release_ready(folder, graph)


def _take_charge(context: RunContext, source: LapSource) -> None:
    """Only a first supervisor goes on unasked. A later one may have been started just to take a message."""
    run = context.run
    if run.needs_supervisor and context.tree_lock is None:
        context.record(events.SupervisorLost(time.time()))
    committed = partial(committed_among, Path(run.created.origin.folder))
    remember_secrets(context.folder, run, context.env, committed)
    context.record(events.SupervisorStarted(time.time(), os.getpid()))
    worktree.recover(context)
    source.recover()
    second_opinion.recover(context)


def _drive(context: RunContext, source: LapSource) -> None:
    while True:
        _end_lost_visit(context)
        take_requests(context)
        plan_changes.take_up(context)
        step = source.next_step(time.time())
        if isinstance(step, steps.Rest) or source.is_outgrown():
            return
        with contextlib.suppress(Cancelled):
            preparation.restart_services(context, step)
            if not source.carry_out(step):
                _carry_out(context, step)
        if isinstance(step, steps.PrepareTree | steps.StartLap | steps.GateLap):
            worktree.put_back_installs(context)


def _end_lost_visit(context: RunContext) -> None:
    if stepping_in.open_visit(context.run) and not is_locked(context.folder.visit_lock):
        context.record(events.VisitLost(time.time()))


def _carry_out(context: RunContext, step: external.AnyStep) -> None:
    if isinstance(step, steps.StartLap | external.SourceStep | merge_queue.WorkerStep):
        raise AssertionError(f"The source of laps did not carry out {step}.")
    match step:
        case steps.Note():
            context.record(step.event)
        case steps.GateLap():
            gating.gate_lap(context)
        case steps.TryStop():
            gating.try_stop(context)
        case steps.Wait():
            _wait(context, step)
        case steps.StayPaused() | steps.Rest():
            context.idle(LISTEN_SECONDS)
        case steps.PrepareTree():
            preparation.prepare_tree(context)
        case steps.MeasureBaseline():
            if preparation.upstream_holds(context):
                preparation.measure(context)
                conditions.note_baseline(context)
                outside_work.look_between_laps(context)
        case steps.RemeasureBaseline():
            preparation.measure_again(context)
        case steps.StartRecheck():
            context.hold_tree()
            gating.start_recheck(context, between_laps.notice_edits(context))
        case steps.VerifyForArchive():
            gating.verify_for_archive(context)
        case steps.ReadDraft():
            planning.read_draft(context)
        case steps.AdoptDraft():
            planning.adopt_draft(context)
        case reviewer.ReviewWork():
            second_opinion.review(context, step)
        case steps.CommitLap():
            commit_and_catch_up.commit_lap(context, gating.Ticker(context))
        case steps.RollBack():
            rollback = events.RolledBack(
                time.time(), between_laps.notice_edits(context), step.parked, step.reason, since=step.since
            )
            context.record(between_laps.with_what_it_takes_back(context, rollback))
        case steps.RestoreTree():
            between_laps.restore(context)
        case steps.RevertDoubts():
            settling_doubts.revert_doubts(context)
        case steps.EndRun():
            between_laps.end_run(context)
        case _:
            assert_never(step)


def _wait(context: RunContext, step: steps.Wait) -> None:
    """The wall clock ends the wait after a sleep, and the monotonic one after a clock that was set back."""
    deadline = time.monotonic() + step.until - max(time.time(), context.run.backoff.agents[step.agent].since)
    while (left := min(step.until - time.time(), deadline - time.monotonic())) > 0:
        context.idle(min(left, LISTEN_SECONDS))
        take_requests(context)
        if steps.next_step(context.run, time.time(), context.siblings.cost()) != step:
            return
    context.record(events.WaitEnded(time.time(), step.agent))


def _give_up(context: RunContext, error: Exception) -> None:
    run = context.run
    now = time.time()
    if not (run.needs_supervisor or run.pending.archive):
        return
    if isinstance(error, LoopwatchError) and run.watching and run.baseline and not run.pending.archive:
        context.record(events.SupervisorLost(now, str(error)))  # Nothing would be left to watch their loop.
    elif isinstance(error, LoopwatchError) or run.pending.archive:
        context.record(events.Escalated(now, "broken", str(error), run.trees.latest or None))
    elif isinstance(error, OSError):
        context.record(
            events.SupervisorLost(now, f"Cannot use {error.filename or 'the disk'}: {error.strerror}.")
        )
    else:
        why = f"loopwatch met an internal error; {context.folder.supervisor_log} has the details."
        context.record(events.SupervisorLost(now, why, bug=True))

"""Decides what a run does next when something else starts its laps.

The gate, stop and limits are those of `rules`.

With `next`, the loop asks before each lap, so only who starts the agent differs.

An attached loop asks nobody. Its laps are recorded as they come, even while the run waits for a person, and
an escalation lapses if a later lap mends its cause. With the hold on, its next lap waits for these rules. The
stop is tried only on a tree that stays still: held, or left by a loop that has ended.
"""

from dataclasses import dataclass

from loopwatch.core import explain
from loopwatch.core.model import events
from loopwatch.core.rules import doubts, merge_queue, steps, verdicts
from loopwatch.core.state.run import ACTIVE, ENDED, Lap, Run


class FollowLap: ...


class AwaitCaller:
    """Another lap is due. It starts if a `loopwatch next`, or a hook, is there to be told."""


class AwaitPrompt:
    """Nothing is to be done until the person prompts the agent in their session."""


class EndLoop:
    """Ends the loop that the run is attached to."""


@dataclass(frozen=True)
class Watch:
    """Waits for their next lap, or for their loop's end."""

    go: bool  # Another lap is due, so one that is held is let go.


SourceStep = FollowLap | AwaitCaller | AwaitPrompt | EndLoop | Watch
AnyStep = steps.Step | SourceStep | merge_queue.WorkerStep


def next_step(run: Run, now: float) -> AnyStep:
    if run.baseline is None or run.trees.restoring or run.pending.archive or doubts.revert_is_due(run):
        return steps.next_step(run, now)
    if run.source.runs_unasked:
        return _attached(run, now)
    return _asking(run, now)


def _asking(run: Run, now: float) -> AnyStep:
    if run.status in ACTIVE and not run.pending.stop and run.running_lap:
        return FollowLap()
    step = steps.next_step(run, now)
    return AwaitCaller() if isinstance(step, steps.StartLap) else step


def _attached(run: Run, now: float) -> AnyStep:
    lap = run.last
    if run.pending.stop or run.status in ENDED:
        if run.external.hold and run.watching:
            return EndLoop()
        return steps.EndRun() if run.pending.stop else steps.Rest()
    if not run.needs_supervisor:
        return steps.Rest()
    if run.running_lap:
        return FollowLap()
    if lap and lap.phase == "measuring":
        return steps.GateLap()
    if run.pending.recheck:
        return steps.StartRecheck()
    if run.external.loop_end:
        return _after_the_end(run, run.external.loop_end, now)
    if run.external.successor:
        return EndLoop()
    if run.status == "paused" or (run.escalation and run.external.decided_laps == len(run.laps)):
        return Watch(go=False)
    return _between_laps(run, now)


def _between_laps(run: Run, now: float) -> AnyStep:
    lap = run.last
    step = None
    if lap and lap.measurement and not lap.answered and not lap.rewound:
        step = steps.after_gate(run, lap, now, may_stop=run.external.hold and not lap.advisory)
    step = step or steps.halt(run, now) or steps.go_on(run, now)
    event = step.event if isinstance(step, steps.Note) else None
    if run.escalation and isinstance(event, events.Escalated):
        return Watch(go=False) if event.reason == run.reason else step
    if run.escalation and not isinstance(step, steps.TryStop):
        return steps.Note(events.EscalationLapsed(now))
    if isinstance(step, steps.StartLap):
        return Watch(go=True)
    if isinstance(step, steps.Wait):
        return Watch(go=False)
    return step


def _after_the_end(run: Run, end: events.LoopEnded, now: float) -> AnyStep:
    """Whatever their runner said, the tree that it left is measured, with nothing else running."""
    lap = run.last
    if lap is None or not _is_final(run, lap, end):
        return steps.StartRecheck()
    step = None if lap.rewound else steps.after_gate(run, lap, now, may_stop=True)
    event = step.event if isinstance(step, steps.Note) else None
    if step and not (run.external.successor and isinstance(event, events.Escalated)):
        return step
    if run.external.successor:
        return steps.Note(events.Stopped(now, run.trees.latest, handed_over=True))
    claimed = end.claimed or any(last.claimed for last in run.attempts(run.spent.laps)[-1:])
    if claimed and (miss := explain.shortfall(run, lap)):
        runner = run.external.loop and run.external.loop.runner
        why = f"{runner} stopped and said that it was done, but the checks disagree: {miss}."
        return steps.Note(events.Escalated(now, "refuted", why[0].upper() + why[1:], run.trees.latest))
    if claimed:
        why = "Their loop claims to be done, but changed no file while watched, so nothing confirms it."
        return steps.Note(events.Escalated(now, "unconfirmed", why, run.trees.latest))
    return steps.Note(events.Stopped(now, run.trees.latest))


def _is_final(run: Run, lap: Lap, end: events.LoopEnded) -> bool:
    if lap.recheck and lap.attempt > end.attempt:
        return True
    return not (lap.advisory or lap.answered or end.changed) and verdicts.goal_in_sight(run, lap)

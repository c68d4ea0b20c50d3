"""Decides what a run does next when something else starts its laps.

The gate, stop and limits are those of `steps`.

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
    if has_own_business(run):
        return steps.next_step(run, now)
    if run.source.runs_unasked:
        return _attached(run, now)
    return _asking(run, now)


def has_own_business(run: Run) -> bool:
    """Tells whether a step is due that is the same whoever starts the laps, and comes before any of them."""
    return (
        run.baseline is None
        or run.trees.restoring is not None
        or run.pending.archive
        or doubts.revert_is_due(run)
    )


def _asking(run: Run, now: float) -> AnyStep:
    if run.status in ACTIVE and not run.pending.stop and run.running_lap:
        return FollowLap()
    step = steps.next_step(run, now)
    return AwaitCaller() if isinstance(step, steps.StartLap) else step


def _attached(run: Run, now: float) -> AnyStep:
    if run.pending.stop or run.status in ENDED:
        return _wind_up(run)
    if not run.needs_supervisor:
        return steps.Rest()
    if run.running_lap:
        return FollowLap()
    if run.last and run.last.phase == "measuring":
        return steps.GateLap()
    if run.pending.recheck:
        return steps.StartRecheck()
    if run.external.loop_end:
        return _after_the_end(run, run.external.loop_end, now)
    if run.external.successor:
        return EndLoop()
    return _between_laps(run, now)


def _wind_up(run: Run) -> AnyStep:
    if run.external.hold and run.watching:
        return EndLoop()
    return steps.EndRun() if run.pending.stop else steps.Rest()


def _between_laps(run: Run, now: float) -> AnyStep:
    has_new_laps = run.external.decided_laps != len(run.laps)
    if run.status == "paused" or (run.escalation and not has_new_laps):
        return Watch(go=False)
    step = _as_for_our_own(run, now)
    if run.escalation and not isinstance(step, steps.TryStop):
        return _while_it_waits(run, step, now)
    if isinstance(step, steps.StartLap):
        return Watch(go=True)
    if isinstance(step, steps.Wait):
        return Watch(go=False)
    return step


def _as_for_our_own(run: Run, now: float) -> steps.Step:
    """Returns the step that a run with laps of our own would take."""
    lap = run.last
    if lap and lap.measurement and not lap.answered and not lap.rewound:
        tree_was_still = run.external.hold and not lap.advisory
        if step := steps.after_gate(run, lap, now, may_stop=tree_was_still):
            return step
    return steps.halt(run, now) or steps.go_on(run, now)


def _while_it_waits(run: Run, step: steps.Step, now: float) -> AnyStep:
    """A lap has run since the escalation. That stands, gives way to another, or lapses."""
    escalated = _escalation_in(step)
    if escalated is None:
        return steps.Note(events.EscalationLapsed(now))
    return Watch(go=False) if escalated.reason == run.reason else step


def _escalation_in(step: steps.Step | None) -> events.Escalated | None:
    if isinstance(step, steps.Note) and isinstance(step.event, events.Escalated):
        return step.event
    return None


def _after_the_end(run: Run, end: events.LoopEnded, now: float) -> AnyStep:
    """Whatever their runner said, the tree that it left is measured, with nothing else running."""
    lap = run.last
    if lap is None or not _is_final(run, lap, end):
        return steps.StartRecheck()
    step = None if lap.rewound else steps.after_gate(run, lap, now, may_stop=True)
    if run.external.successor and (step is None or _escalation_in(step)):
        return steps.Note(events.Stopped(now, run.trees.latest, handed_over=True))
    if step:
        return step
    if _claims_to_be_done(run, end):
        return steps.Note(_answer_to_the_claim(run, lap, now))
    return steps.Note(events.Stopped(now, run.trees.latest))


def _claims_to_be_done(run: Run, end: events.LoopEnded) -> bool:
    lap = run.last_attempt
    return end.claimed or (lap is not None and lap.claimed)


def _answer_to_the_claim(run: Run, lap: Lap, now: float) -> events.Escalated:
    miss = explain.shortfall(run, lap)
    if not miss:
        why = "Their loop claims to be done, but changed no file while watched, so nothing confirms it."
        return events.Escalated(now, "unconfirmed", why, run.trees.latest)
    assert run.external.loop
    why = f"{run.external.loop.runner} stopped and said that it was done, but the checks disagree: {miss}."
    return events.Escalated(now, "refuted", why[0].upper() + why[1:], run.trees.latest)


def _is_final(run: Run, lap: Lap, end: events.LoopEnded) -> bool:
    """Tells whether this lap's gate may stand for the tree that their loop left."""
    if lap.recheck and lap.attempt > end.attempt:
        return True
    if lap.advisory or lap.answered or end.changed:
        return False
    return verdicts.goal_in_sight(run, lap)

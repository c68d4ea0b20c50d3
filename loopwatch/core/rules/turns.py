"""Decides what a run does next inside a person's Claude Code session.

The gate, stop and limits are any run's.

A turn begins with a prompt, and ends when the agent is let go. It gets a lap only once it has changed a file,
and one more each time that the gate sends the agent back:

    no turn ──prompt──▶ turn ──a file changes──▶ lap ──stop──▶ gate ──▶ done, an escalation or a pause
       ▲                 │                        ▲             │                      │
       ├─stop, no change─┘                        └─sent back───┘                      │
       └───────────────────────────────────────────────────────────────────────────────┘

loopwatch cannot keep a person from prompting, so every turn that changes something is gated, even after a
refusal or with the budget spent. Limits and refusals decide only whether the agent is sent back.
"""

from loopwatch.core.model import events
from loopwatch.core.rules import external, steps
from loopwatch.core.state.run import Lap, Run


def next_step(run: Run, now: float) -> external.AnyStep:
    if external.has_own_business(run) or run.pending.stop:
        return steps.next_step(run, now)
    if run.status == "interrupted":
        return steps.Rest()
    if run.agent_has_the_tree:
        return external.FollowLap()
    if run.status == "running" and not run.laps:
        return external.AwaitPrompt()  # No limit is worth an escalation before there is any work.
    step = steps.next_step(run, now)
    if run.external.turn:
        return _within_a_turn(run, step, now)
    return external.AwaitPrompt() if _only_waits(step) else step


def _within_a_turn(run: Run, step: steps.Step, now: float) -> external.AnyStep:
    """Sends the agent back or lets it go, once the rules have no more to do."""
    if isinstance(step, steps.StartLap) and _has_something_to_mend(run, run.laps[-1]):
        return external.AwaitCaller()
    if _only_waits(step) or isinstance(step, steps.Rest):
        return steps.Note(events.TurnEnded(now))
    return step


def is_between_turns(run: Run) -> bool:
    """The run is going, and has nothing to do until the person's next prompt."""
    if run.status != "running" or run.baseline is None or run.external.turn:
        return False
    return isinstance(next_step(run, run.updated_at), external.AwaitPrompt)


def _only_waits(step: steps.Step) -> bool:
    """Where a run of our own would start a lap or wait to, it is the person who goes on."""
    if isinstance(step, steps.Note):
        return isinstance(step.event, events.WaitStarted)
    return isinstance(step, steps.StartLap | steps.Wait | steps.StayPaused)


def _has_something_to_mend(run: Run, lap: Lap) -> bool:
    assert lap.measurement
    if not lap.claimed:
        return False  # It was cut off, or it has a question for the person.
    if not any(earlier.work for earlier in run.laps_of_turn):
        return False  # It put back whatever it had changed.
    return not lap.all_green or bool(run.open_violations or lap.measurement.missing_files)

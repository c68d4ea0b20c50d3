"""Every change of a run's status. `move` is the only function that sets one.

    queued ──▶ running ◀──▶ blocked, paused, interrupted
                │  │  ▲
                │  ▼  │
                │ waiting ──▶ approved
                ▼
               done                 Any of them but done and approved can be stopped.

The rules have already allowed an event by the time it is folded, so a row names the statuses that it starts
from only where the same event leaves the others as they are.
"""

from typing import Literal, get_args

from msgspec import Struct

from loopwatch.core.state.run import ACCEPTED, ENDED, Run, Status

# What no longer holds after a move. An acceptance is whatever had confirmed or approved the work.
Lapsing = Literal["escalation", "note", "pause", "acceptance"]

_ANY: tuple[Status, ...] = get_args(Status)
_NOT_ENDED = tuple(status for status in _ANY if status not in ENDED)


class Transition(Struct, frozen=True):
    to: Status
    ends: tuple[Lapsing, ...] = ()
    only_from: tuple[str, ...] = _ANY
    rechecks: bool = False  # The tree is gated again, with no agent.


# A lap starts, a queued run is released, or the wait for a blocked agent is over.
WORK = Transition("running")
# What the run waited for is settled: by a retry, an answer or a takeover, or because its cause has gone.
GO_ON = Transition("running", ("escalation",))
# A person asks for a recheck, or settles the last thing that held the stop.
RECHECK = Transition("running", ("escalation",), rechecks=True)
# A review sends the work back, or takes part of it out.
REOPEN = Transition("running", ("escalation", "note", "pause", "acceptance"))
RESUME = Transition("running", ("note", "pause"))
END_VISIT = Transition("running", ("note",))
END_HOLD = Transition("running", only_from=("paused",))
# A loop that something else runs calls again, after our supervisor was lost.
REVIVE = Transition("running", only_from=("interrupted",))
# A person prompts the agent in their own session.
OPEN_TURN = Transition("running", ("escalation", "note"))
# An attached loop has ended, and its last lap is still to be judged.
JUDGE_LAST_LAP = Transition("running", ("escalation", "pause"), only_from=_NOT_ENDED)

# No agent is free, and a reset is worth waiting for.
BLOCK = Transition("blocked")
# A pause was asked for, and the lap has been gated.
PAUSE = Transition("paused", ("pause",))
# The supervisor died, or could not go on.
INTERRUPT = Transition("interrupted", ("escalation",))
# Only a person can move the run. `model/reasons` lists why.
ESCALATE = Transition("waiting", ("pause", "acceptance"))
# A turn of a person's session changed nothing, so the run waits for what it waited for before.
WAIT_AGAIN = Transition("waiting")

# The gate confirmed the stop.
CONFIRM = Transition("done", ("escalation",))
# A person accepts work that the gate did not confirm.
APPROVE = Transition("approved", ("escalation",))
STOP = Transition("stopped", ("escalation",))
# A rewind takes away the work that was accepted.
LOSE_ACCEPTED_WORK = Transition("stopped", only_from=ACCEPTED)


def send_back_to_work(run: Run, transition: Transition) -> None:
    """Moves a run on a person's word, which settles the last lap and any count toward being stuck."""
    move(run, transition)
    run.progress.start_afresh()
    if run.last:
        run.last.answered = True


def move(run: Run, transition: Transition) -> None:
    if run.status not in transition.only_from:
        return
    run.status = transition.to
    if "escalation" in transition.ends:
        run.escalation = None
    if "note" in transition.ends:
        run.note = None
    if "pause" in transition.ends:
        run.pending.pause = None
    if "acceptance" in transition.ends:
        run.confirmed_by = ()
        run.trees.final = None
    if transition.rechecks:
        run.pending.recheck = True

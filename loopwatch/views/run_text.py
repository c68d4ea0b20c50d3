"""Says where a run stands. The screen, the commands and the reports all take these words from here.

Parts of these strings come from agents, tests and file names: show them as text.
"""

import re

from msgspec import Struct

from loopwatch.base import units
from loopwatch.base.text import listed, one_line
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.model.sources import SourceName
from loopwatch.core.model.usage import Progress
from loopwatch.core.rules import reviewer, verdicts
from loopwatch.core.state.run import Run
from loopwatch.views import worker_text

Line = list[str | tuple[str, str]]  # Each part is text, or text and a meaning such as "good".

# The sentences that differ from one source of laps to another.


class SourceWords(Struct, frozen=True, kw_only=True):
    """Holds what is said of one source. Where a field is empty, the usual sentence is used."""

    label: str = ""  # The word in the status line.
    control: str = ""  # What loopwatch can enforce.
    after_interruption: str = ""  # How to go on.
    message_delivery: str = ""  # When a person's message reaches the agent.
    limits_caveat: str = ""  # Which limits may not hold, where the agent is not known beforehand.
    stop_means: str = ""


WORDS: dict[SourceName, SourceWords] = {
    "own": SourceWords(),
    "next": SourceWords(
        label="next",
        control="Limits and refusals hold between laps. A running lap is never cut.",
        after_interruption="Run your loop again; laps and spend are kept.",
        message_delivery=(
            "The message reaches the agent only if your loop takes its prompt from `loopwatch next --prompt`."
        ),
        limits_caveat="Cost and tokens hold only for an agent whose transcripts loopwatch can read.",
        stop_means="A running lap is left to finish, and its next `loopwatch next` exits 5.",
    ),
    "attached": SourceWords(label="attached"),
    "hook": SourceWords(
        label="hook",
        control="Limits and refusals decide whether the agent is sent back. A turn is never cut.",
        after_interruption="The next prompt or stop in its session takes it up; laps and spend are kept.",
        limits_caveat="They start afresh after a turn that ends ready for review.",
        stop_means="The session goes on, and its next prompt begins a new run.",
    ),
}


def words_for(run: Run) -> SourceWords:
    return WORDS[run.created.source]


WITNESSES = {
    "oracle": "the oracle",
    "done": "the done command",
    "new_tests": "new tests that the agent wrote",
}


_PROCESS_LOST = "The background process that ran this loop is gone, as after a kill or a restart."


def headline(run: Run, now: float) -> str:
    """Says where the run stands, in one sentence."""
    if run.escalation:
        return run.escalation.why
    if run.external.loop and (sentence := _external_headline(run)):
        return sentence
    match run.status:
        case "done":
            return f"Confirmed by {' and '.join(WITNESSES[witness] for witness in run.confirmed_by)}."
        case "approved":
            return _approved(run)
        case "stopped":
            return f"Stopped{_by_whom(run, commands.Stop)}."
        case "interrupted":
            return f"{run.note or _PROCESS_LOST} Resume it to go on; laps and spend are kept."
        case "paused":
            return f"Paused: {run.note}."
        case "queued":
            return _why_queued(run)
    return _what_it_is_doing(run, now)


def _why_queued(run: Run) -> str:
    if run.created.follows:
        return f"Queued until run {run.created.follows} has ended its loop."
    if run.settings.after:
        return f"Queued after {listed(run.settings.after)}."
    return "Queued for a free slot."


def gate_wait(run: Run, progress: Progress | None) -> str:
    """Says what the gate is waiting out, or nothing. Only its progress tells, with no process in it."""
    lap = run.last
    if run.status != "running" or not (lap and lap.ended_at and progress and progress.tool):
        return ""
    if lap.measurement or progress.at < lap.ended_at or progress.pid or progress.log:
        return ""
    return f"The gate is {one_line(progress.tool)}."


def _what_it_is_doing(run: Run, now: float) -> str:
    backoff = run.blocked_by
    if backoff and backoff.until:
        wait = units.duration(round(max(0, backoff.until - now)))
        cause = explain.CAUSES[backoff.block.cause]
        return f"Blocked ({cause}). It tries again by itself at {units.clock(backoff.until, now)}, in {wait}."
    if at_work := worker_text.headline(run):
        return f"{at_work} It will pause once they are through." if run.pending.pause else at_work
    if run.last is None:
        if run.preparation.finished:
            return "Measuring the baseline: the checks run once before the agent starts."
        return "Preparing its work tree."
    if reviewer.is_at_work(run):
        return f"The reviewer is reading {one_line(run.reviews[-1].started.item or 'the work', 80)}."
    doing = f"Lap {run.last.number} is running." if run.last.result is None else "The gate is measuring."
    if run.pending.pause:
        return f"{doing} It will pause after the gate."
    return doing


def approved_after_review(run: Run) -> bool:
    """Tells the normal, good ending from an approval that overruled the gate."""
    return run.status == "approved" and bool(run.escalations) and run.escalations[-1].reason == "unconfirmed"


def _approved(run: Run) -> str:
    who = _by_whom(run, commands.Approve)
    if approved_after_review(run) and run.last:
        return f"Reviewed and approved{who}. {explain.what_passes(run.last)}"
    return f"Approved{who}, though the gate had refused the work."


def _by_whom(run: Run, kind: type[commands.Command]) -> str:
    senders = [answer.request.who for answer in run.answers if isinstance(answer.request.command, kind)]
    return f" by {senders[-1]}" if senders else ""


def _session_headline(run: Run) -> str | None:
    if run.status == "running":
        return _in_an_open_session(run)
    was_stopped_by_a_person = bool(_by_whom(run, commands.Stop))
    if run.status != "stopped" or was_stopped_by_a_person:
        return None
    if run.last is None:
        return "Its session was closed, and had changed no file."
    return f"Its session was closed. Last measured: {explain.finding(run.last)}."


def _in_an_open_session(run: Run) -> str | None:
    if run.agent_has_the_tree and run.running_lap is None:
        return "A turn is running, and has changed no file yet."
    is_rechecking = run.last and run.last.recheck and not run.last.answered
    is_busy = run.external.turn or run.pending.recheck or is_rechecking
    if run.baseline and not is_busy:
        return "Waiting for the next prompt in its Claude Code session."
    return None


def _external_headline(run: Run) -> str | None:
    """Returns the headline for another program's loop, where it differs from that of our own."""
    advice = words_for(run).after_interruption
    if run.status == "interrupted" and advice:
        return f"{run.note or _PROCESS_LOST} {advice}"
    if run.source.takes_turns:
        return _session_headline(run)
    if run.source.runs_unasked:
        return _attached_headline(run)
    return None


def _attached_headline(run: Run) -> str | None:
    if run.status == "interrupted" and run.watching:
        return f"{run.note or _PROCESS_LOST} Their loop is not held. Resume to watch it again."
    if run.external.handed_over:
        return f"Taken over by run {run.external.successor}."
    if run.status == "stopped":
        return _no_longer_attached(run)
    if run.status == "running":
        return _between_their_laps(run)
    return None


def _no_longer_attached(run: Run) -> str | None:
    end = run.external.loop_end
    if end is None:
        return "No longer watched. Their loop was left as it was."
    if run.last and not end.by_us:
        return f"Their loop ended without claiming the goal. Last measured: {explain.finding(run.last)}."
    return None


def _between_their_laps(run: Run) -> str | None:
    lap = run.last
    if lap is None or not (lap.measurement or lap.past):
        return None
    if run.external.loop_end:
        return "Their loop has ended. The gate is measuring what it left."
    if not run.external.hold and verdicts.goal_in_sight(run, lap):
        return "The goal looks met. It can be confirmed once their loop is held or has ended."
    return "Waiting for their next lap."


def command_name(command: commands.Command) -> str:
    """Returns a request's name as a person reads it, such as "retry" or "accept_file"."""
    return re.sub(r"(?<!^)(?=[A-Z])", "_", type(command).__name__).lower()


def delivery(run: Run, item: str | None = None) -> str:
    """Says when a person's message reaches the agent."""
    if item:
        return f'The next lap on "{one_line(item, 80)}" will get the message. The item stays open until then.'
    return words_for(run).message_delivery or f"The next lap of {run.name} will get the message."


# The order in which runs are listed: those that need a person first, and then the newest.

_ORDER = ("waiting", "interrupted", "paused", "running", "blocked", "queued")


def urgency(run: Run) -> tuple[int, bool, float]:
    rank = _ORDER.index(run.status) if run.status in _ORDER else len(_ORDER) + run.archived
    can_wait = run.reason == "unconfirmed"  # Work that is ready for review comes after any real trouble.
    return rank, can_wait, -run.created.at

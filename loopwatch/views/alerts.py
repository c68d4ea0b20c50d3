"""Which events a person hears of, and which of those may make a sound."""

from datetime import datetime
from typing import Literal

from loopwatch.base.text import count, one_line
from loopwatch.core import explain
from loopwatch.core.model import commands, events
from loopwatch.core.model.record import Record
from loopwatch.core.rules import accounts, blocks, questions
from loopwatch.core.state.run import Run
from loopwatch.views import run_text

LONG_BLOCK_SECONDS = 15 * 60
_LONGEST_MESSAGE = 500

AlertKind = Literal["escalation", "review", "end", "blocked", "agent", "interrupted", "test"]


class Alert(Record, frozen=True):
    kind: AlertKind
    title: str
    message: str
    wake: bool  # False: it is delivered without a sound, or not at all.
    quiet_hours: bool


def alert_for(run: Run, event: events.Event) -> Alert | None:
    """`run` already has the event applied."""
    news = _news(run, event)
    if news is None:
        return None
    kind, what, message = news
    if kind in ("review", "end") and (heads_ups := accounts.heads_ups(run)):
        message += f" The agent has {count(len(heads_ups), 'heads-up')} for you."
    quiet = in_quiet_hours(run.settings.notify.quiet, event.at)
    calm = kind == "review" or run.status in ("approved", "stopped")  # A person ended those two.
    if kind == "blocked":
        calm = True  # The wait ends by itself.
    return Alert(
        kind=kind,
        title=f"{run.name}: {what}",
        message=one_line(message, _LONGEST_MESSAGE),
        wake=not (calm or quiet),
        quiet_hours=quiet,
    )


def in_quiet_hours(hours: tuple[int, int] | None, at: float) -> bool:
    if hours is None:
        return False
    start, end = hours
    moment = datetime.fromtimestamp(at)
    minute = moment.hour * 60 + moment.minute
    if start < end:
        return start <= minute < end
    return minute >= start or minute < end  # They run past midnight.


def _news(run: Run, event: events.Event) -> tuple[AlertKind, str, str] | None:
    match event:
        case events.Stopped() if run.source.takes_turns:
            return None  # The person has just closed their session, or moved on in it.
        case events.Escalated() if run.ready_for_review:
            return "review", explain.status_word(run), event.why
        case events.Escalated():
            return "escalation", explain.standing(run), _with_the_question(run, event)
        case (
            events.Confirmed()
            | events.Stopped()
            | events.RequestGranted(request=commands.Request(command=commands.Approve()))
        ):
            return "end", run.status, run_text.headline(run, event.at)
        case events.SupervisorLost(why=str()):
            return "interrupted", "interrupted", run_text.headline(run, event.at)
        case events.PauseBegan() if _too_much_unread(run):
            return "review", "paused for review", run_text.headline(run, event.at)
        case events.WaitStarted() if _block_became_long(run):
            return "blocked", "blocked", run_text.headline(run, event.at)
        case events.LapStarted() if not event.recheck:
            return _agent_left_behind(run)
    return None


def _with_the_question(run: Run, event: events.Escalated) -> str:
    """Whatever halted the run, a person who is woken should learn that the agent has asked something."""
    for asked in questions.open_questions(run)[:1]:
        sentence = questions.as_sentence(asked)
        if sentence not in event.why[: _LONGEST_MESSAGE - 1]:
            return f"{one_line(event.why.partition(sentence)[0], 120)} {sentence}"
    return event.why


def _too_much_unread(run: Run) -> bool:
    limit = run.budget.unreviewed_lines
    return limit is not None and run.review.unreviewed.added + run.review.unreviewed.removed >= limit


def _block_became_long(run: Run) -> bool:
    """Tells whether this wait is the first in a row of blocks to make the row a long one."""
    if not (run.backoff.in_a_row and run.blocked_by and run.blocked_by.until):
        return False
    began = run.laps[-run.backoff.in_a_row].ended_at or run.blocked_by.since
    return run.laps[-1].started_at - began < LONG_BLOCK_SECONDS <= run.blocked_by.until - began


def _agent_left_behind(run: Run) -> tuple[AlertKind, str, str] | None:
    """The attempt before this one found that its agent needs a person, and the run went on without."""
    if len(run.laps) < 2:
        return None
    before, lap = run.laps[-2:]
    block = before.block
    if block is None or block.cause not in blocks.NEEDS_A_PERSON or before.agent not in run.backoff.agents:
        return None
    return (
        "agent",
        f"{run.agent_label(before)} is {explain.CAUSES[block.cause]}",
        f"The loop goes on with {run.agent_label(lap)}. The agent said: {block.message}",
    )

"""Prints a run: as it goes, and as it stands."""

import contextlib
import time
from collections.abc import Iterator

from loopwatch.base.errors import Refused
from loopwatch.base.text import count, one_line
from loopwatch.cli.output import say, say_rows
from loopwatch.client.run_client import RunClient
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.rules import budget, items
from loopwatch.core.state.run import ACTIVE, ENDED, Run
from loopwatch.views import (
    advice,
    external_text,
    lap_text,
    notice_text,
    parked,
    question_text,
    reviewer_text,
    run_text,
    spend,
    visit_text,
    work_text,
    worker_text,
)
from loopwatch.views.doubt_text import doubt_subjects
from loopwatch.views.escalation import AgentWords, EscalationCard, card_of, fact_in_words
from loopwatch.views.event_lines import lap_line, status_mark
from loopwatch.views.landing_text import landed_words, target_moved
from loopwatch.views.patch import visible
from loopwatch.views.subjects import SubjectEvidence, subject_in_words

_FACT_MARKS = {True: "✓", False: "✗", None: "·"}

_MESSAGE_LINES = 20
_MOST_ITEMS = 20


def narrate(clients: list[RunClient]) -> None:
    """Prints from the first event until nothing can move without a person."""
    tell(clients)
    for client in clients:
        conclude(client)


def tell(clients: list[RunClient], told: dict[str, int] | None = None) -> dict[str, int]:
    """Gives how far it has told each run, so that it can go on from there after an answer."""

    told = told or {client.id: 0 for client in clients}
    while True:
        narration = clients[0].host.narrate(told)
        for line in narration.lines:
            say(*line)
        told = narration.told
        if narration.rested:
            for client in clients:
                client.refresh()
            return told


def conclude(client: RunClient, *, laps: int = 0) -> None:
    """Prints where the run stands, with its last `laps`, and what can be done next."""
    run = client.run
    now = time.time()
    mark, style = status_mark(run)
    state = explain.standing(run)
    if run.archived:
        state += ", archived"
    say()
    say((f"{mark} {run.name} ", "bold"), (state, style), (f"  run {run.address}", "dim"))
    say(f"  {run_text.gate_wait(run, client.progress) or work_text.lead(run, now)}")
    for lap in run.laps[-laps:] if laps else ():
        say("  ", *lap_line(run, lap))
    say_rows([row for row in _facts(client, now) if row[1]])


def _facts(client: RunClient, now: float) -> Iterator[tuple[str, str]]:
    run = client.run
    card = card_of(run, now)
    yield from external_text.summary_rows(run)
    if run.blocked_by and not run.escalation:
        yield "Blocked by", one_line(run.blocked_by.block.message)
    if card:
        yield from _in_question(card)
    yield from worker_text.status_rows(run, client.progress)
    yield from _parked(run)
    yield from _doubts(run, now)
    yield from question_text.status_rows(run)
    yield from _work(run)
    if card:
        yield from _said_and_measured(card)
    else:
        yield from _measured_at_the_stop(run)
    yield from _spend(client, now)
    yield from notice_text.status_rows(run)
    yield from _loose_ends(client)
    yield "Next", _next_steps(client, now)


def _work(run: Run) -> Iterator[tuple[str, str]]:
    for text in work_text.heads_up_lines(run):
        yield "Heads-up", text
    yield "Plan", "\n".join([explain.plan_summary(run), *_finished_items(run)])
    yield "Draft", "\n".join(map(visible, work_text.draft_text(run).split("\n")))
    for text in work_text.backlog_lines(run):
        yield "Backlog", text
    for text in reviewer_text.lines(run):
        yield "Reviewer", text


def _measured_at_the_stop(run: Run) -> Iterator[tuple[str, str]]:
    lap = run.last
    if lap is None or lap.confirmation is None or run.status in ACTIVE:
        return
    yield "Measured", lap_text.evidence(lap)
    oracle = lap.oracle
    if oracle and not oracle.passed:
        yield "Oracle", oracle.detail


def _spend(client: RunClient, now: float) -> Iterator[tuple[str, str]]:
    run = client.run
    spent = budget.spent_so_far(run, client.progress, now)
    gauges = []
    for gauge in budget.gauges(run, spent)[:4]:
        of_limit = gauge.of_limit if gauge.limit and gauge.used is not None else ""
        gauges.append(f"{gauge.name} {gauge.used_text}{of_limit}")
    if spent.notional:
        gauges.append(budget.flat_rate_note(spent))
    if spent.allowance is not None:
        gauges.append(f"{spent.allowance:.0%} of the subscription used")
    yield "Spent", ", ".join(gauges)
    yield "Spent in chat", visit_text.chat_spend(run)
    yield "Forecast", spend.outlook(run, spent, now)


def _loose_ends(client: RunClient) -> Iterator[tuple[str, str]]:
    run = client.run
    if run.review.unreviewed.files:
        yield "Unread", lap_text.diff_size(run.review.unreviewed)
    if run.pending.messages and run.status not in ENDED:
        yield "Messages", f"{len(run.pending.messages)} not yet given to the agent"
    yield "Settings", _edited(client)
    if run.settings.worktree:
        yield "Work tree", run.tree
    if client.state.landed:
        yield "Landed", landed_words(client.state.landed)
    if client.state.target_moved:
        yield "Target", target_moved(client.state.target_moved)


def _finished_items(run: Run) -> list[str]:
    finished = [item for item in work_text.item_lines(run) if item.lap is not None]
    if run.status in ACTIVE:
        return []
    lines = [f"✓ {item.title}: {item.evidence}" for item in finished[:_MOST_ITEMS]]
    if len(finished) > _MOST_ITEMS:
        lines.append(f"and {len(finished) - _MOST_ITEMS:,} more; `loopwatch report` has them")
    return lines


def _said_and_measured(card: EscalationCard) -> list[tuple[str, str]]:
    measured = []
    for fact in card.measured:
        measured.append(f"{_FACT_MARKS[fact.good]} {fact_in_words(fact)}")
        measured += [f"  {line}" for line in fact.lines]
    return [("Agent said", _agent_said(card.said) if card.said else ""), ("Measured", "\n".join(measured))]


def _in_question(card: EscalationCard) -> list[tuple[str, str]]:
    rows = []
    for subject in card.subjects:
        lines = subject_in_words(subject).split("\n")
        for piece in subject.evidence:
            lines += _evidence_lines(piece)
        rows.append(("In question", "\n".join(map(visible, lines))))
    if card.more_subjects:
        rows.append(("In question", f"and {card.more_subjects:,} more"))
    return [*rows, ("Settled", card.settled)]


def _evidence_lines(piece: SubjectEvidence) -> list[str]:
    """Lines the later lines up under the first, so that code keeps its indentation."""
    label = f"  {piece.label}: "
    first, *later = piece.text.split("\n")
    return [label + first, *(" " * len(label) + line for line in later)]


def _agent_said(said: AgentWords) -> str:
    words = _start_of(said.text)
    if said.claimed:
        return f"It claimed to be done.\n{words}".rstrip()
    return words


def _start_of(message: str) -> str:
    """Keeps the start and the line breaks, so that a list stays under the heading that explains it."""
    lines = [line for line in message.split("\n") if line.strip()]
    if len(lines) > _MESSAGE_LINES:
        rest = count(len(lines) - _MESSAGE_LINES, "more line")
        lines[_MESSAGE_LINES:] = [f"… {rest}; `loopwatch logs` has them"]
    return "\n".join(lines)


def _parked(run: Run) -> list[tuple[str, str]]:
    """A card lists the parked items itself."""
    held = items.parked_items(run)
    if run.escalation or not held:
        return []
    rows = [("Parked", explain.parked(entry)) for entry in held]
    if run.status not in ENDED:
        rows.append(("To settle", parked.how_to_settle(run, held[0])))
    return rows


def _doubts(run: Run, now: float) -> list[tuple[str, str]]:
    """A card lists the doubts itself."""
    subjects = [] if run.escalation else doubt_subjects(run, now)
    return [("Doubt", subject_in_words(subject)) for subject in subjects]


def _edited(client: RunClient) -> str:
    if not client.state.settings_edited:
        return ""
    return "The file was edited since the run read it. To use the edits, run `loopwatch reload`."


def _next_steps(client: RunClient, now: float) -> str:
    steps = advice.next_steps(client.run, now, client.state.landed)
    width = max((len(step.command) for step in steps), default=0)
    return "\n".join(f"{step.command:<{width}}  # {step.does}" for step in steps)


def stop_all(clients: list[RunClient]) -> None:
    say(("Stopping. Press Ctrl+C again to leave without waiting.", "warn"))
    for client in reversed(clients):  # Downstream first, so that nothing is released meanwhile.
        with contextlib.suppress(Refused):
            client.send(commands.Stop())
    for client in clients:
        client.settle()
        conclude(client)

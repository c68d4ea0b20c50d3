"""A run in plain lines: as it goes, and as it stands."""

import contextlib
import time

from loopwatch.base import units
from loopwatch.base.text import count, listed, one_line
from loopwatch.cli.output import say, say_rows
from loopwatch.client.local.handle import Handle, Refused, Story
from loopwatch.core import explain, explain_external, explain_plan
from loopwatch.core.model import commands, events
from loopwatch.core.rules import budget, items
from loopwatch.core.state.run import ACTIVE, ENDED, Lap, Run
from loopwatch.views import advice, parked
from loopwatch.views.escalation import EscalationCard, card_of, fact_in_words, subject_in_words
from loopwatch.views.patch import visible
from loopwatch.views.summary import start_summary

Line = list[str | tuple[str, str]]

_VERDICT_MARKS = {"verified": ("✓", "good"), "blocked": ("◔", "warn")}
_FACT_MARKS = {True: "✓", False: "✗", None: "·"}
_STATUS_MARKS = {
    "done": ("✓", "good"),
    "approved": ("✓", "calm"),
    "running": ("●", "calm"),
    "blocked": ("◔", "warn"),
    "paused": ("‖", "warn"),
    "queued": ("○", "dim"),
    "stopped": ("■", "dim"),
}


def status_mark(run: Run) -> tuple[str, str]:
    return ("◆", "calm") if run.reason == "unconfirmed" else _STATUS_MARKS.get(run.status, ("!", "bad"))


def lap_line(run: Run, lap: Lap) -> Line:
    mark, style = _VERDICT_MARKS.get(lap.verdict or "", ("✗", "bad")) if lap.verdict else ("·", "dim")
    verdict = lap.verdict or explain.found(lap)
    if lap.no_change:
        mark, style, verdict = "✓", "good", "no change"
    line: Line = [
        "recheck  " if lap.recheck else f"lap {lap.number:<3}  ",
        (f"{mark} {verdict}", style),
    ]
    line += [f"  {explain.finding(lap)}"] if lap.measurement else []
    notes = [
        "the agent said done" * lap.claimed,
        explain.CUTS.get(lap.cut or "", ""),
        "advisory" * lap.advisory,
        "undone" * (lap.rolled_back or lap.rewound),
        f"verified {listed(lap.credited)}" * bool(lap.credited),
        run.agent_label(lap) * bool(lap.agent),
        units.duration(lap.seconds) * bool(lap.seconds),
        units.money(lap.usage.cost) * (lap.usage.cost is not None),
    ]
    return line + ([(f"  ({', '.join(filter(None, notes))})", "dim")] if any(notes) else [])


def narrate(handles: list[Handle]) -> None:
    """From the first event until nothing can move without a person."""
    tell(Story(handles))
    for handle in handles:
        conclude(handle)


def tell(story: Story) -> None:
    for run, event in story.until_rest():
        tell_event(run, event, f"{run.name}: " * (len(story.handles) > 1))


def tell_event(run: Run, event: events.Event, prefix: str = "") -> None:
    if isinstance(event, events.BaselineMeasured):
        say((f"{run.name} ", "bold"), (f"run {run.id}", "dim"))
        say_rows(start_summary(run, event.at))
    elif line := _line(run, event):
        say((prefix, "bold"), *line)


def _line(run: Run, event: events.Event) -> Line | None:
    match event:
        case events.LapStarted() if not (event.recheck or event.past):
            item = f" on {one_line(event.item, 80)}" if event.item else ""
            return [(f"lap {run.laps[-1].number:<3}  started{item}", "dim")]
        case events.LapEnded() if run.laps[-1].past:
            return lap_line(run, run.laps[-1])
        case events.LoopEnded():
            ended = (
                "was ended" if event.by_us else "has ended" + ", and says that it is complete" * event.claimed
            )
            return [(f"Their loop {ended}.", "warn")]
        case events.EscalationLapsed():
            return [("A later lap mended that, so no answer is needed.", "calm")]
        case events.LapGated():
            return lap_line(run, run.laps[-1])
        case events.StopTried() if not all(check.green for check in event.confirmation.checks):
            return lap_line(run, run.laps[-1])
        case events.WaitStarted() | events.PauseBegan():
            return [(explain.headline(run, event.at), "warn")]
        case events.RolledBack():
            parked = f"Parked {run.laps[-1].item}: {event.parked}. " if event.parked else ""
            return [(f"{parked}The tree goes back to the last verified lap.", "warn")]
        case events.LapCommitted(error=str(error)):
            return [(f"Not committed: {error}", "warn")]
        case events.Escalated():
            return [(f"{status_mark(run)[0]} {event.reason}", status_mark(run)[1]), f"  {event.why}"]
        case events.RequestGranted(request=request) if not isinstance(
            request.command, commands.Release | commands.NextLap
        ):
            return [(f"{request.who}: {explain.command_name(request.command)}", "calm")]
    return None


def conclude(handle: Handle, *, laps: int = 0) -> None:
    """Where the run stands, with its last `laps`, and what can be done next."""
    run, now = handle.run, time.time()
    mark, style = status_mark(run)
    state = f"{run.status}: {run.reason}" if run.reason else run.status
    state += " (ready for review)" * (run.reason == "unconfirmed") + ", archived" * run.archived
    say()
    say((f"{mark} {run.name} ", "bold"), (state, style), (f"  run {run.id}", "dim"))
    say(f"  {explain.headline(run, now)}")
    for lap in run.laps[-laps:] if laps else ():
        say("  ", *lap_line(run, lap))
    say_rows([row for row in _facts(handle, now) if row[1]])


def _facts(handle: Handle, now: float) -> list[tuple[str, str]]:
    run, lap = handle.run, handle.run.last
    spent = budget.spent_so_far(run, handle.progress, now)
    gauges = [
        f"{gauge.name} {gauge.used_text}"
        + (f" of {gauge.limit_text}" if gauge.limit and gauge.used is not None else "")
        for gauge in budget.gauges(run, spent)[:4]
    ]
    gauges += ["dollars are notional"] * spent.notional
    gauges += [] if spent.allowance is None else [f"{spent.allowance:.0%} of the allowance"]
    ahead = budget.forecast(run, spent, now)
    card = card_of(run, now)
    at_stop = lap if lap and lap.confirmation and run.status not in ACTIVE and card is None else None
    oracle = at_stop.confirmation.oracle if at_stop and at_stop.confirmation else None
    return [
        *explain_external.summary_rows(run),
        ("Blocked by", one_line(run.bar.block.message) if run.bar and not run.escalation else ""),
        *(_card_rows(card) if card else ()),
        ("Measured", explain.evidence(at_stop) if at_stop else ""),
        ("Oracle", oracle.detail if oracle and not oracle.passed else ""),
        ("Plan", explain.plan_summary(run)),
        *_parked(run),
        ("Spent", ", ".join(gauges)),
        ("Forecast", f"{ahead.limit} ends it first, at about {units.clock(ahead.at, now)}" if ahead else ""),
        ("Unread", explain.diff_size(run.review.unreviewed) if run.review.unreviewed.files else ""),
        (
            "To deliver",
            count(len(run.pending.messages), "message")
            if run.pending.messages and run.status not in ENDED
            else "",
        ),
        ("Settings", _edited(handle)),
        ("Work tree", run.tree if run.settings.worktree else ""),
        ("Next", _next_steps(run, now)),
    ]


def _card_rows(card: EscalationCard) -> list[tuple[str, str]]:
    measured = []
    for fact in card.measured:
        measured.append(f"{_FACT_MARKS[fact.good]} {fact_in_words(fact)}")
        measured += [f"  {each}" for each in fact.lines]
    rows = [
        ("Agent said", one_line(card.said.text, 300) if card.said else ""),
        ("Measured", "\n".join(measured)),
    ]
    for subject in card.subjects:
        evidence = [f"  {each.label}: {each.text}" for each in subject.evidence]
        lines = "\n".join([subject_in_words(subject), *evidence]).split("\n")
        rows.append(("In question", "\n".join(map(visible, lines))))
    if card.more_subjects:
        rows.append(("In question", f"and {card.more_subjects:,} more"))
    return [*rows, ("Settled", card.settled)]


def _parked(run: Run) -> list[tuple[str, str]]:
    """A card lists the parked items itself."""
    held = items.parked_items(run)
    if run.escalation or not held:
        return []
    rows = [("Parked", explain_plan.parked(entry)) for entry in held]
    if run.status not in ENDED:
        rows.append(("To settle", parked.how_to_settle(run, held[0])))
    return rows


def _edited(handle: Handle) -> str:
    if handle.run.status in ENDED or not handle.settings_edited():
        return ""
    return "its file was edited, which has no effect until `loopwatch reload`"


def _next_steps(run: Run, now: float) -> str:
    steps = advice.next_steps(run, now)
    width = max((len(step.command) for step in steps), default=0)
    return "\n".join(f"{step.command:<{width}}  # {step.does}" for step in steps)


def stop_all(handles: list[Handle]) -> None:
    say(("Stopping. Press Ctrl+C again to leave without waiting.", "warn"))
    for handle in reversed(handles):  # Downstream first, so that nothing is released meanwhile.
        with contextlib.suppress(Refused):
            handle.send(commands.Stop())
    for handle in handles:
        handle.settle()
        conclude(handle)

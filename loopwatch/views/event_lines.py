"""A run's events in plain lines, as `run --headless` prints them."""

from collections.abc import Iterator

from loopwatch.base import units
from loopwatch.base.text import count, listed, one_line
from loopwatch.core import explain
from loopwatch.core.model import commands, events
from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.request_traits import has_trait
from loopwatch.core.rules import drafting, questions, verdicts
from loopwatch.core.state.run import Lap, Run
from loopwatch.views import lap_text, notice_text, reviewer_text, run_text, work_text
from loopwatch.views.run_text import Line as Line
from loopwatch.views.summary import start_summary

_VERDICT_MARKS = {"verified": ("✓", "good"), "planned": ("✓", "calm"), "blocked": ("◔", "warn")}
_SUBJECTS = {"plan": "the plan", "findings": "the reviewer's findings"}  # Of laps that are for no item.
_STATUS_MARKS = {
    "done": ("✓", "good"),
    "approved": ("✓", "good"),
    "running": ("●", "calm"),
    "blocked": ("◔", "warn"),
    "paused": ("‖", "warn"),
    "queued": ("○", "dim"),
    "stopped": ("■", "dim"),
}


def status_mark(run: Run) -> tuple[str, str]:
    is_calm = run.ready_for_review or drafting.waits(run)
    return ("◆", "calm") if is_calm else _STATUS_MARKS.get(run.status, ("!", "bad"))


def lap_line(run: Run, lap: Lap) -> Line:
    if lap.no_change:
        verdict = ("✓ no change", "good")
    elif lap.verdict:
        mark, style = _VERDICT_MARKS.get(lap.verdict, ("✗", "bad"))
        verdict = (f"{mark} {lap.verdict}", style)
    else:
        verdict = (f"· {lap_text.found(lap)}", "dim")
    line: Line = ["recheck  " if lap.recheck else f"lap {lap.number:<3}  ", verdict]
    if lap.measurement:
        line.append(f"  {explain.finding(lap)}")
    if notes := ", ".join(filter(None, _lap_notes(run, lap))):
        line.append((f"  ({notes})", "dim"))
    return line


def _lap_notes(run: Run, lap: Lap) -> Iterator[str]:
    if lap.claimed:
        yield "the agent said done"
    if lap.cut:
        yield explain.CUTS.get(lap.cut, "")
    if lap.advisory:
        yield "advisory"
    if lap.sent_back:
        yield "sent back"
    elif lap.undone:
        yield "undone"
    if lap.credited:
        yield f"verified {listed(lap.credited)}"
    elif lap.assignment and lap.item:
        yield one_line(lap.item, 60)
    if lap.agent:
        yield run.agent_label(lap)
    if lap.seconds:
        yield units.duration(lap.seconds)
    if lap.usage.cost is not None:
        yield units.money(lap.usage.cost)


def rows_as_lines(rows: list[tuple[str, str]]) -> list[Line]:
    """Lays labelled rows out in two columns."""
    width = max((len(label) for label, _ in rows), default=0)
    next_line = "\n" + " " * (width + 4)
    return [[(f"  {label:<{width}}  ", "dim"), text.replace("\n", next_line)] for label, text in rows]


def lines_for(run: Run, event: events.Event, *, with_name: bool = False) -> list[Line]:
    """`run` is as it stood just after the event."""
    if isinstance(event, events.BaselineMeasured):
        heading: Line = [(f"{run.name} ", "bold"), (f"run {run.id}", "dim")]
        return [heading, *rows_as_lines(start_summary(run, event.at))]
    lines = [line for line in (_line(run, event), *_new_doubts(run, event), _question(event)) if line]
    return [[(f"{run.name}: ", "bold"), *line] if with_name else line for line in lines]


def _question(event: events.Event) -> Line | None:
    if not (isinstance(event, events.LapGated) and event.question):
        return None
    words = questions.in_one_line(event.question)
    return ["         ", (f"? question {event.question.id}", "warn"), f"  {words}"]


def _new_doubts(run: Run, event: events.Event) -> list[Line]:
    raised: tuple[Doubt, ...] = ()
    match event:
        case events.LapGated():
            raised = event.measurement.doubts.written
        case events.StopTried() if event.confirmation.doubts:
            raised = event.confirmation.doubts.written
        case events.DoubtRaised():
            raised = (event.doubt,)
    new = (doubt for doubt in raised if doubt.lap == run.laps[-1].number)
    return [["         ", (f"? doubt {doubt.id}", "warn"), f"  {doubt.summary}"] for doubt in new]


def _returned(run: Run, event: events.ItemReturned) -> Line:
    item = one_line(run.laps[-1].item or "", 80)
    if event.parked:
        return [(f"Parked {item}: {event.parked}.", "warn")]
    then = ", and waits for the items before it" if event.waits_its_turn else ""
    return ["         ", ("↩ sent back", "warn"), f"  {item} goes back to a worker{then}"]


def _backlog_line(run: Run, event: events.BacklogRead) -> Line | None:
    said = []
    for what, items in (("Added to the plan", event.edits.added), ("Reworded", event.edits.reworded)):
        if titles := [one_line(item.title, 80) for item in items]:
            said.append(f"{what}: {listed(titles)}.")
    said += work_text.backlog_lines(run)
    return [(" ".join(said), "calm")] if said else None


def _line(run: Run, event: events.Event) -> Line | None:
    match event:
        case events.ItemAssigned():
            return _assigned(run, event)
        case events.ItemReturned():
            return _returned(run, event)
        case events.LapStarted():
            return _lap_started(run, event)
        case events.LapEnded() if run.laps[-1].past:
            return lap_line(run, run.laps[-1])
        case events.LapGated():
            return lap_line(run, run.laps[-1])
        case events.StopTried() if not verdicts.stop_is_clean(run.laps[-1]):
            return lap_line(run, run.laps[-1])
        case events.LoopEnded():
            return [(f"Their loop {_how_it_ended(event)}.", "warn")]
        case events.EscalationLapsed():
            return [("A later lap mended that, so no answer is needed.", "calm")]
        case events.WaitStarted() | events.PauseBegan():
            return [(run_text.headline(run, event.at), "warn")]
        case events.RolledBack():
            return _rolled_back(run, event)
        case events.DraftAdopted():
            return _adopted(run, event)
        case events.BacklogRead() if not event.mid_lap:
            return _backlog_line(run, event)
        case events.ReviewEnded():
            return _reviewed(run, event)
        case events.Noticed():
            return [(f"{event.notice.text} {event.notice.advice}", "warn")]
        case events.LapCommitted(error=str(error)):
            return [(f"Not committed: {error}", "warn")]
        case events.LapCommitted() if event.reformatted:
            return [(f"A hook reformatted {listed(event.reformatted)}, and that was taken in.", "calm")]
        case events.BranchMerged(caught_up=news):
            return [(f"The lap brought in your commits of {news.branch}, up to {news.commit[:7]}.", "calm")]
        case events.Escalated():
            mark, style = status_mark(run)
            return [(f"{mark} {explain.standing(run)}", style), f"  {work_text.lead(run, event.at)}"]
        case events.RequestGranted():
            return _granted(event.request)
    return None


def _assigned(run: Run, event: events.ItemAssigned) -> Line:
    again = " again" if event.item in run.crew.returned else ""
    return [(f"worker {event.worker} takes {one_line(event.item, 80)}{again}", "dim")]


def _lap_started(run: Run, event: events.LapStarted) -> Line | None:
    if event.recheck or event.past or event.assignment:
        return None  # No agent starts now.
    subject = _SUBJECTS.get(event.purpose, event.item)
    item = f" on {one_line(subject, 80)}" if subject else ""
    return [(f"lap {run.laps[-1].number:<3}  started{item}", "dim")]


def _how_it_ended(event: events.LoopEnded) -> str:
    if event.by_us:
        return "was ended"
    return "has ended, and says that it is complete" if event.claimed else "has ended"


def _rolled_back(run: Run, event: events.RolledBack) -> Line:
    parked = f"Parked {run.laps[-1].item}: {event.parked}. " if event.parked else ""
    what = notice_text.rollback_line(run, run.trees.rollbacks[-1]) if event.files else ""
    target = f"where lap {run.laps[event.since - 1].number} began" if event.since else "the last verified lap"
    return [(f"{parked}The tree goes back to {target}. {what}".rstrip(), "warn")]


def _adopted(run: Run, event: events.DraftAdopted) -> Line:
    checks = "".join(f", checked by `{check.run}`" for check in event.checks)
    return [(f"The plan is adopted: {explain.plan_summary(run)}{checks}.", "calm")]


def _reviewed(run: Run, event: events.ReviewEnded) -> Line:
    review = run.reviews[-1]
    if event.problem:
        return [(reviewer_text.problem(review), "warn")]
    found = count(len(event.findings), "finding") if event.findings else "nothing found"
    return [(f"review   {one_line(review.started.item or 'the work', 80)}: {found}", "dim")]


def _granted(request: commands.Request) -> Line | None:
    if isinstance(request.command, commands.Release) or has_trait(request.command, "from_loop"):
        return None  # No person sent it.
    return [(f"{request.who}: {run_text.command_name(request.command)}", "calm")]

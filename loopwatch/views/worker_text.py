"""Says what a run's workers are doing, what they did in the night, and when the plan will be finished."""

from itertools import islice
from typing import Any, Literal

from msgspec import Struct

from loopwatch.base import units
from loopwatch.base.text import count, listed, one_line
from loopwatch.core import explain
from loopwatch.core.model.usage import Progress
from loopwatch.core.rules import budget, merge_queue, stepping_in
from loopwatch.core.rules.scheduling import PARALLEL_MARK, Schedule
from loopwatch.core.state.crew import Assignment
from loopwatch.core.state.parts import Spent
from loopwatch.core.state.run import ACTIVE, ENDED, UNDER_WAY, Lap, PlanItem, Run

ItemStage = Literal["at work", "in the queue", "in the gate", "sent back"]
TryOutcome = Literal["at work", "in the queue", "in", "sent back", "blocked"]

_ROUNDS_LOOKED_AT = 30  # A plan may have thousands of items, and each round reads them all.
_LIMITS = {
    "items": "the plan has no more open items",
    "dependencies": "the others wait for what they depend on",
    "phases": "each phase waits for the one before it",
    "marks": f"only items marked {PARALLEL_MARK} overlap",
}


def start_rows(run: Run) -> list[tuple[str, str]]:
    workers = run.settings.workers
    if workers == 1:
        return []
    schedule = Schedule(run)
    widths = _widths(schedule, workers)
    if not widths or widths[0] == workers:
        return [("Workers", f"{workers}, each in a worktree. Each item is merged, and measured there.")]
    text = f"{workers}, but {_overlap(widths[0])} at first, because {_LIMITS[schedule.what_limits()]}."
    if max(widths) > widths[0]:
        text += f" Later, up to {max(widths)} can overlap."
    return [("Workers", text)]


def _overlap(width: int) -> str:
    return "no two items can overlap" if width == 1 else f"only {width} items can overlap"


def _widths(schedule: Schedule, workers: int) -> list[int]:
    return [len(taken) for taken in islice(schedule.rounds(workers), _ROUNDS_LOOKED_AT)]


def label_of(run: Run, assignment: Assignment) -> str:
    entry = run.plan.get(assignment.item)
    return entry.item.label if entry else assignment.item


def stages(run: Run) -> dict[str, ItemStage]:
    """Says where each open item is that a worker has had."""
    found: dict[str, ItemStage] = {}
    for name in run.crew.returned:
        if name in run.plan and run.plan[name].needs_a_lap:
            found[name] = "sent back"
    for assignment in merge_queue.under_way(run):
        if assignment.attempt:
            found[assignment.item] = "in the gate"
        else:
            found[assignment.item] = "in the queue" if assignment.ended else "at work"
    return found


def why_sent_back(run: Run, entry: PlanItem) -> str:
    assignment = run.crew.last_returned(entry.item.id)
    if assignment is None or assignment.returned is None or assignment.attempt is None:
        return ""
    lap = run.laps[assignment.attempt - 1]
    why = "not finished yet" if lap.verdict == "verified" and not lap.item_checks else explain.finding(lap)
    return f"{why}; it waits for the items before it" if assignment.returned.waits_its_turn else why


def headline(run: Run) -> str:
    """Says what the workers and the gate are doing. It is empty while no item is under way."""
    crew = run.crew
    parts = []
    if crew.working:
        verb = "is" if len(crew.working) == 1 else "are"
        parts.append(f"{count(len(crew.working), 'worker')} {verb} at work")
    if measured := merge_queue.in_the_gate(run):
        parts.append(f"the gate is measuring {one_line(label_of(run, measured), 60)}")
    if crew.queue:
        parts.append(f"{count(len(crew.queue), 'item')} in the queue")
    sentence = ", ".join(parts)
    return f"{sentence[0].upper()}{sentence[1:]}." if parts else ""


class WorkerRow(Struct, frozen=True):
    number: int
    assignment: Assignment | None  # None while it is free.
    progress: Progress | None
    doing: str
    spent: Spent  # In the whole run.


def worker_rows(run: Run, progress: Progress | None) -> list[WorkerRow]:
    live = {worker.attempt: worker for worker in progress.workers} if progress else {}
    at_work = {assignment.worker: assignment for assignment in run.crew.at_work}
    spent = dict.fromkeys(_worker_numbers(run), Spent())
    for assignment in run.crew.assignments:
        if assignment.ended and (end := assignment.ended.end):
            spent[assignment.worker] = spent[assignment.worker].plus(end.account.usage, end.seconds, laps=1)
        elif running := live.get(assignment.log_attempt):
            spent[assignment.worker] = spent[assignment.worker].plus(running.usage, running.seconds)
    rows = []
    for number in spent:
        current = at_work.get(number)
        own = live.get(current.log_attempt) if current else None
        doing = _doing(run, own) if current else _why_free(run, number)
        rows.append(
            WorkerRow(number=number, assignment=current, progress=own, doing=doing, spent=spent[number])
        )
    return rows


def _worker_numbers(run: Run) -> range:
    """A reload may have lowered their number."""
    most = max((assignment.worker for assignment in run.crew.assignments), default=0)
    return range(1, max(most, run.settings.workers) + 1)


def _doing(run: Run, progress: Progress | None) -> str:
    if run.status not in ACTIVE:
        return "cut off"
    return (progress.tool if progress else None) or "working"


def _why_free(run: Run, number: int) -> str:
    visit = stepping_in.open_visit(run)
    for assignment in merge_queue.under_way(run):
        if assignment.worker == number and assignment.needs_its_worktree:
            return "held for your shell" if visit and visit.item == assignment.item else "waits for the gate"
    if run.backoff.agents:
        return "held by a limit"
    if run.status != "running" or run.pending.pause or run.baseline is None:
        return "free"
    return "waits for the gate" if len(run.crew.queue) > run.settings.workers else "no item is ready"


def status_rows(run: Run, progress: Progress | None) -> list[tuple[str, str]]:
    if not run.has_workers:
        return []
    lines = []
    rows = worker_rows(run, progress) if run.crew.working else []
    for row in rows:
        item = f"{one_line(label_of(run, row.assignment), 60)}: " if row.assignment else ""
        cost = "" if row.spent.cost is None else f" ({budget.cost_text(row.spent)})"
        lines.append(f"{row.number}  {item}{one_line(row.doing, 60)}{cost}")
    return [("Workers", "\n".join(lines)), ("Not merged", not_merged(run))]


def not_merged(run: Run) -> str:
    """Names the work that a run at rest holds outside its tree."""
    names = [one_line(assignment.item, 60) for assignment in merge_queue.unmerged_work(run)]
    if not names or run.status in UNDER_WAY:
        return ""
    then = "" if run.status in ENDED else " The next lap on each begins with it."
    return f"Work on {listed(names, 6)} is kept aside.{then} `loopwatch diff --item ITEM` shows it."


def as_json(run: Run, progress: Progress | None) -> list[dict[str, Any]] | None:
    if not run.has_workers:
        return None
    return [
        {
            "number": row.number,
            "item": row.assignment.item if row.assignment else None,
            "doing": row.doing,
            "since": row.assignment.began.at if row.assignment else None,
            "cost": row.spent.cost,
            "tokens": row.spent.tokens,
        }
        for row in worker_rows(run, progress)
    ]


def plan_finish(run: Run) -> float | None:
    """Says when the last item will be in, at the pace so far. There is none before the first is."""
    if not run.has_workers or run.status not in UNDER_WAY:
        return None
    seconds = _seconds_left(run)
    if seconds is None:
        return None
    return budget.work_resumes_at(run, run.updated_at) + seconds


def _seconds_left(run: Run) -> float | None:
    """The agents work side by side and the gate takes one item at a time. The slower of the two decides."""
    finished = sum(entry.credited for entry in run.items)
    if not finished:
        return None
    laps = [lap for lap in run.laps if lap.assignment]
    gate_seconds = sum(lap.gate_seconds for lap in laps) / finished
    item_seconds = sum(lap.seconds for lap in laps) / finished
    schedule = Schedule(run)
    widths = _widths(schedule, run.settings.workers)
    if not widths:
        return None
    movable = sum(widths) if len(widths) < _ROUNDS_LOOKED_AT else len(schedule.open)
    rounds = movable * len(widths) / sum(widths)
    now = run.updated_at
    spent_on_them = [min(item_seconds, now - tried.began.at) for tried in merge_queue.under_way(run)]
    by_agents = rounds * item_seconds - min(spent_on_them, default=0.0) + gate_seconds
    return max(by_agents, movable * gate_seconds)


class LaneSpan(Struct, frozen=True):
    start: float
    end: float
    item: str
    outcome: TryOutcome


class Lane(Struct, frozen=True):
    name: str
    spans: list[LaneSpan]


class Timeline(Struct, frozen=True):
    start: float
    end: float
    lanes: list[Lane]  # One a worker, and last the gate's.

    @property
    def seconds(self) -> float:
        return max(self.end - self.start, 0.001)


def timeline(run: Run, now: float) -> Timeline | None:
    if not run.crew.assignments:
        return None
    lanes = {number: Lane(str(number), []) for number in _worker_numbers(run)}
    gate = Lane("gate", [])
    last_known = now if run.status in UNDER_WAY else run.updated_at
    for assignment in run.crew.assignments:
        if assignment.ended and assignment.ended.end is None:
            continue  # Its agent never started.
        label = one_line(label_of(run, assignment), 120)
        outcome = _outcome(run, assignment)
        lanes[assignment.worker].spans.append(
            LaneSpan(assignment.began.at, _agent_ended(assignment) or last_known, label, outcome)
        )
        if assignment.attempt:
            gate.spans.append(_span_of_the_gate(run.laps[assignment.attempt - 1], label, outcome, last_known))
    every_lane = [*lanes.values(), gate]
    ends = [span.end for lane in every_lane for span in lane.spans]
    if run.status in UNDER_WAY:
        ends.append(now)
    start = run.crew.assignments[0].began.at
    return Timeline(start, max(ends, default=start), every_lane)


def _span_of_the_gate(lap: Lap, label: str, outcome: TryOutcome, last_known: float) -> LaneSpan:
    if lap.measurement is None:
        return LaneSpan(lap.started_at, last_known, label, "at work")
    return LaneSpan(lap.started_at, lap.started_at + lap.gate_seconds, label, outcome)


def _agent_ended(assignment: Assignment) -> float | None:
    """The end of a try that a kill cut off is recorded only at the resume, which may be hours later."""
    end = assignment.ended.end if assignment.ended else None
    if end is None:
        return None
    return assignment.began.at + end.seconds if end.cut == "interrupted" else end.at


def _outcome(run: Run, assignment: Assignment) -> TryOutcome:
    if assignment.ended is None:
        return "at work"
    lap = run.laps[assignment.attempt - 1] if assignment.attempt else None
    if lap is None or lap.measurement is None:
        return "in the queue"
    if lap.block:
        return "blocked"
    return "sent back" if assignment.returned else "in"


def night_in_words(run: Run, night: Timeline) -> str:
    """Compares the agents' time with the time that passed."""
    agents = sum(span.end - span.start for lane in night.lanes[:-1] for span in lane.spans)
    took = f"{units.duration(round(agents))} of agents' time in {units.duration(round(night.seconds))}"
    sent_back = sum(span.outcome == "sent back" for span in night.lanes[-1].spans)
    sentence = f"{count(len(night.lanes) - 1, 'worker')} used {took}."
    return f"{sentence} The queue sent back {count(sent_back, 'lap')}." if sent_back else sentence

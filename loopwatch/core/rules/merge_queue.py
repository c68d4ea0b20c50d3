"""The rules of a run with several workers. They stand in front of `steps`.

    plan ──ready item──▶ worker: an agent in a worktree ──▶ queue ──▶ a lap of the run: merge, gate ──▶ in
                            ▲                                                    │
                            └──── its work, with the conflict or the red check ◀─┘

A worker only runs the agent. What that leaves is merged into the run's own tree and gated there, one lap at a
time, so every verdict is about the tree that would land, and no two checks overlap. A lap whose item does not
count is taken out again, and its work goes back to the item. So the run's tree holds only finished items.

Everything else is as with one worker. Whatever `steps` would do to end, pause or hold the run waits until the
workers have finished and the queue is empty, and meanwhile no item is handed out.
"""

from msgspec import Struct
from msgspec.structs import replace

from loopwatch.base.text import count
from loopwatch.core import explain
from loopwatch.core.model import events
from loopwatch.core.model.measurement import Measurement, Verdict
from loopwatch.core.model.reasons import ParkReason
from loopwatch.core.model.usage import Progress
from loopwatch.core.rules import (
    blocks,
    budget,
    items,
    questions,
    reviewer,
    rollbacks,
    stepping_in,
    steps,
    verdicts,
)
from loopwatch.core.rules.scheduling import Schedule
from loopwatch.core.state.crew import Assignment
from loopwatch.core.state.run import UNDER_WAY, Lap, Run

MERGE_CHECK = "conflict"  # A lap shows one as a red check of this name, which has no command.


class Assign(Struct, frozen=True):
    worker: int
    item: str
    agent: int
    ahead: bool


class Merge(Struct, frozen=True):
    assignment: int


class Return(Struct, frozen=True):
    event: events.ItemReturned


class AwaitWorkers(Struct, frozen=True):
    """Nothing can be done until an agent ends or a person asks for something."""


WorkerStep = Assign | Merge | Return | AwaitWorkers


def next_step(run: Run, now: float, elsewhere: float = 0.0) -> steps.Step | WorkerStep:
    if run.pending.stop and run.crew.working:
        return AwaitWorkers()
    if run.status not in UNDER_WAY or run.trees.restoring:
        return steps.next_step(run, now, elsewhere)
    if returned := return_due(run, now):
        return Return(returned)
    if _spoils_the_tree(run):
        return steps.RollBack()
    step = steps.next_step(run, now, elsewhere)
    if not _is_the_workers_turn(run, step):
        return step
    if assign := next_assignment(run, now, elsewhere):
        return assign
    if assignment := _next_to_merge(run, now):
        return Merge(assignment.number)
    return AwaitWorkers()


def _spoils_the_tree(run: Run) -> bool:
    """Tells whether a lap in the run's own tree has left it red, so that every item would fail on it."""
    lap = run.last
    if lap is None or lap.assignment or lap.recheck or lap.answered:
        return False
    return bool(lap.work) and verdicts.left_it_red(lap) and items.next_item(run) is not None


def _is_the_workers_turn(run: Run, step: steps.Step) -> bool:
    """Tells whether a step is a lap on an item, or one that must wait until the workers are idle."""
    match step:
        case steps.StartLap():
            return step.item is not None
        case steps.Note(events.Escalated() | events.Confirmed() | events.PauseBegan() | events.WaitStarted()):
            return run.crew.is_busy
        case steps.TryStop():
            return run.crew.is_busy
    return False


def next_assignment(run: Run, now: float, elsewhere: float = 0.0) -> Assign | None:
    """Gives the next item to a free worker. It may be asked while the gate is measuring."""
    worker = _free_worker(run)
    if worker is None or not _may_hand_out(run, now, elsewhere):
        return None
    go_on = steps.go_on(run, now)
    if not isinstance(go_on, steps.StartLap):
        return None
    schedule = Schedule(run)
    ready = schedule.ready({assignment.item for assignment in under_way(run)})
    if not ready:
        return None
    name = ready[0].item.id
    return Assign(worker, name, go_on.agent, schedule.is_ahead(name))


def in_the_gate(run: Run) -> Assignment | None:
    lap = run.last
    if lap is None or lap.assignment is None or lap.phase == "gated":
        return None
    return run.crew.numbered(lap.assignment)


def under_way(run: Run) -> list[Assignment]:
    assignments = [*run.crew.at_work, *run.crew.queued]
    if measured := in_the_gate(run):
        assignments.append(measured)
    return assignments


def unmerged_work(run: Run) -> list[Assignment]:
    """Returns the tries whose work is in a snapshot, and not in the run's tree."""
    queued = {assignment.item: assignment for assignment in run.crew.queued}
    for name, number in run.crew.returned.items():
        assignment = run.crew.numbered(number)
        entry = run.plan.get(name)
        if entry and not entry.closed and assignment.returned and assignment.returned.keeps_work:
            queued.setdefault(name, assignment)
    return [assignment for assignment in queued.values() if _has_work(assignment)]


def _has_work(assignment: Assignment) -> bool:
    return _brought_work(assignment) or assignment.began.start != assignment.began.base


def _free_worker(run: Run) -> int | None:
    taken = {
        assignment.worker
        for assignment in under_way(run)
        if assignment.ended is None or assignment.needs_its_worktree
    }
    return next((worker for worker in range(1, run.settings.workers + 1) if worker not in taken), None)


def _may_hand_out(run: Run, now: float, elsewhere: float) -> bool:
    if run.status not in UNDER_WAY or run.baseline is None or run.pending.stop or run.trees.restoring:
        return False
    if _queue_goes_first(run, now) or _gate_is_in_trouble(run):
        return False
    laps_under_way = len(run.crew.working) + len(run.crew.queue)
    if budget.reached(run.spent.laps + laps_under_way, run.budget.laps):
        return False
    if return_due(run, now) or _spoils_the_tree(run):
        return False
    return steps.halt(run, now, elsewhere) is None


def _queue_goes_first(run: Run, now: float) -> bool:
    queued = run.crew.queued
    if len(queued) > run.settings.workers:
        return True  # Work that waits long for a slow gate goes stale, and conflicts.
    return any(_met_a_limit(run, assignment, now) or _is_last_try(run, assignment) for assignment in queued)


def _gate_is_in_trouble(run: Run) -> bool:
    """Tells whether the last gate had a check out of order, and other work is still to meet it."""
    for lap in reversed(run.laps):
        if lap.measurement:
            return bool(under_way(run)) and _check_is_out_of_order(lap)
    return False


def _check_is_out_of_order(lap: Lap) -> bool:
    return not lap.violations and any(check.cannot_run or check.outage for check in lap.checks)


def _met_a_limit(run: Run, assignment: Assignment, now: float) -> bool:
    end = assignment.ended.end if assignment.ended else None
    if end is None:
        return False
    past_allowance = blocks.full_window(run, assignment.began.agent, end.account.usage, now)
    return end.account.block is not None or past_allowance is not None


def _is_last_try(run: Run, assignment: Assignment) -> bool:
    """A red that would park an item is measured alone: an agent's own tests may hold a port that it needs."""
    entry = run.plan.get(assignment.item)
    return entry is not None and entry.failures + 1 >= items.ATTEMPTS_BEFORE_PARKING


def _next_to_merge(run: Run, now: float) -> Assignment | None:
    waiting = run.crew.queued
    if visit := stepping_in.open_visit(run):
        waiting = [assignment for assignment in waiting if assignment.item != visit.item]
    if run.crew.working:
        waiting = [assignment for assignment in waiting if not _is_last_try(run, assignment)]
    for assignment in waiting:
        if _met_a_limit(run, assignment, now):
            return assignment  # A limit goes first, since it holds every worker.
    return waiting[0] if waiting else None


def return_due(run: Run, now: float) -> events.ItemReturned | None:
    """Decides whether the last lap is taken out again, and what that means for its item."""
    lap = run.last
    if lap is None or lap.assignment is None or not _must_come_out(run, lap):
        return None
    assignment = run.crew.numbered(lap.assignment)
    returned = events.ItemReturned(now, saved=run.trees.latest)
    if not items.can_park(run, lap) or _had_no_chance(run, lap):
        return returned
    if rollbacks.is_due(run, lap) and not conflicted(lap):
        returned = replace(returned, keeps_work=False)
    repeated = verdicts.left_standing(run, _earlier_lap(run, assignment))
    if kind := verdicts.gravest_kind(repeated):
        return _parked(returned, explain.violations(run.open_violations), kind)
    return _returned_unfinished(run, lap, assignment, returned)


def _must_come_out(run: Run, lap: Lap) -> bool:
    if lap.phase != "gated" or lap.undone:
        return False
    return lap.item not in lap.credited and not _split_its_item(run, lap)


def _returned_unfinished(
    run: Run, lap: Lap, assignment: Assignment, returned: events.ItemReturned
) -> events.ItemReturned:
    """Decides whether the try counts against the item, and whether the item is parked."""
    asked = questions.latest_open(run, assignment.item)
    if _made_progress(lap, assignment):
        why = _why_stalled(run, lap)
        return replace(returned, parked=why) if why else returned
    if conflicted(lap):
        # Mending one is quick. A second says that the item shares its lines with those around it.
        before = _earlier_lap(run, assignment)
        return replace(returned, waits_its_turn=before is not None and conflicted(before))
    if assignment.began.ahead:
        return replace(returned, waits_its_turn=True)
    if asked and not _brought_work(assignment):
        return replace(returned, parked=questions.why_parked(asked), reason="asked")
    returned = replace(returned, counts=True)
    if _is_last_try(run, assignment):
        return _parked(returned, _why_stuck(lap), "stuck")
    return returned


def has_nothing_to_measure(lap: Lap, assignment: Assignment) -> bool:
    """A blocked lap's ticks do not count, and an agent that failed at once has left nothing new."""
    crashed = lap.result is not None and lap.result.crash is not None and not _brought_work(assignment)
    return lap.block is not None or crashed


def verdict_without_checks(lap: Lap, measurement: Measurement) -> Verdict:
    if lap.block:
        return "blocked"
    return "empty" if measurement.green else "failed"


def conflicted(lap: Lap) -> bool:
    return any(check.name == MERGE_CHECK and not check.command for check in lap.checks)


def _parked(returned: events.ItemReturned, why: str, reason: ParkReason) -> events.ItemReturned:
    """An item that is freed again starts afresh, as it does with one worker."""
    return replace(returned, parked=why, reason=reason, keeps_work=False)


def _split_its_item(run: Run, lap: Lap) -> bool:
    """Tells whether the lap has given its item parts, which others must be able to see."""
    entry = run.plan_item(lap.item)
    is_clean = not lap.block and not lap.violations and lap.all_green
    return is_clean and entry is not None and any(part.added_in is lap for part in entry.open_children)


def _had_no_chance(run: Run, lap: Lap) -> bool:
    if lap.item in run.pending.item_messages or _check_is_out_of_order(lap):
        return True
    cut_from_outside = lap.cut not in (None, "finished", "lap_time")
    return lap.block is not None or cut_from_outside or verdicts.crashed(lap)


def _brought_work(assignment: Assignment) -> bool:
    return assignment.ended is not None and assignment.ended.changed


def _made_progress(lap: Lap, assignment: Assignment) -> bool:
    return not verdicts.failed_attempt(lap) and _brought_work(assignment)


def _why_stalled(run: Run, lap: Lap) -> str | None:
    """Green laps that never finish their item must not cost the other items their night."""
    limit = run.budget.stalled_laps
    if limit is None or not run.progress.stalled_laps:
        return None
    unticked = sum(tried.item == lap.item and tried.verdict == "verified" for tried in run.laps)
    if unticked < limit:
        return None
    return f"it was not ticked in {count(unticked, 'lap')} that changed no result"


def _why_stuck(lap: Lap) -> str:
    if verdicts.failed_attempt(lap):
        return explain.finding(lap)
    return "it was not ticked, and its last lap changed no file"


def _earlier_lap(run: Run, assignment: Assignment) -> Lap | None:
    """Returns the item's last lap before this one in which the agent had its say."""
    for earlier in reversed(run.laps[: assignment.laps_before]):
        if earlier.item == assignment.item and not earlier.block:
            return earlier
    return None


def cut_for(
    run: Run, assignment: Assignment, own: Progress, whole: Progress, elsewhere: float = 0.0
) -> events.Cut | None:
    """Says why a worker's agent must end now. `whole` has the progress of the run, with all its workers."""
    if run.pending.stop or assignment.cut:
        return "person"
    spent = budget.spent_so_far(run, whole)
    if reviewer.is_at_work(run):
        spent = spent.plus(whole.usage, whole.seconds)
    if ceiling := budget.ceiling_reached(run, spent, own.at, elsewhere):
        return ceiling
    return "lap_time" if budget.reached(own.seconds, run.budget.lap_seconds) else None

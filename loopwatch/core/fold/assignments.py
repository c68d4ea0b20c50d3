"""The part of `fold` that follows an item from a worker, through the queue, and perhaps back again."""

from loopwatch.core.fold import ledger, plan_items, transitions
from loopwatch.core.fold.transitions import move
from loopwatch.core.model import commands, events
from loopwatch.core.state.crew import Assignment
from loopwatch.core.state.run import Lap, Run


def assigned(run: Run, event: events.ItemAssigned) -> None:
    crew = run.crew
    assignment = Assignment(number=len(crew.assignments) + 1, began=event, laps_before=len(run.laps))
    assignment.messages = run.pending.take_messages(event.item)
    crew.assignments.append(assignment)
    crew.working = [*crew.working, assignment.number]
    run.backoff.agents.pop(event.agent, None)
    move(run, transitions.WORK)
    ledger.prompt_sent(run, assignment.log_attempt)


def ended(run: Run, event: events.AssignmentEnded) -> None:
    """What it spent counts from now, though it becomes a lap only when it is merged."""
    crew = run.crew
    assignment = crew.numbered(event.assignment)
    is_amended = assignment.ended is not None  # With what a person did in its worktree.
    assignment.ended = event
    if is_amended:
        return
    # Workers read these while they change. In this order, they never count one lap's spend twice.
    crew.working = [number for number in crew.working if number != assignment.number]
    if event.end is None:
        run.pending.keep_for(assignment.item, assignment.messages)
        return
    run.spent = run.spent.plus(event.end.account.usage, event.waited_seconds)
    crew.queue.append(assignment.number)


def merging(run: Run, lap: Lap, number: int) -> events.LapEnded:
    """Makes the lap that has just started the assignment's, and returns how its agent ended."""
    assignment = run.crew.numbered(number)
    assert assignment.ended and assignment.ended.end
    run.crew.queue.remove(number)
    run.crew.returned.pop(assignment.item, None)
    assignment.attempt = lap.attempt
    lap.assignment = number
    lap.messages = assignment.messages
    return assignment.ended.end


def returned(run: Run, lap: Lap, event: events.ItemReturned) -> None:
    assert lap.assignment
    assignment = run.crew.numbered(lap.assignment)
    assignment.returned = event
    run.crew.returned[assignment.item] = assignment.number
    lap.rolled_back = True
    run.trees.restoring = (event.saved, event.target or lap.before)
    # Laps of several items follow one another, so each item is judged by its own tries.
    run.progress.forget_stalls()
    for entry in run.plan.values():
        entry.ticked = entry.credited or entry.item.ticked
        entry.removed = entry.removed or entry.added_in is lap
    if own := run.plan.get(assignment.item):
        own.failures += event.counts
        if event.parked:
            plan_items.park(own, lap, event.parked, event.reason, (assignment.began.base, assignment.left))
    if not run.has_open_items:
        run.pending.recheck = True  # The stop was put off for this lap, and trying it needs no agent.


def cut(run: Run, command: commands.CutLap) -> None:
    for assignment in run.crew.at_work:
        if command.item in (None, assignment.item):
            assignment.cut = True
            if command.message:
                run.pending.keep_for(assignment.item, (command.message,))

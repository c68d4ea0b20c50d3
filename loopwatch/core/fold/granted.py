"""The part of `fold` that a granted request changes."""

from msgspec.structs import replace

from loopwatch.core.fold import (
    assignments,
    laps,
    ledger,
    plan_items,
    questions_and_visits,
    reviews,
    session_turns,
    transitions,
)
from loopwatch.core.fold.transitions import move, send_back_to_work
from loopwatch.core.model import commands, events
from loopwatch.core.model.landing import CatchUp
from loopwatch.core.model.request_traits import has_trait
from loopwatch.core.rules import backlog, drafting, verdicts
from loopwatch.core.rules.budget import counted_cost, extended, reloaded
from loopwatch.core.state.parts import Rewinding
from loopwatch.core.state.run import ACCEPTED, Lap, Run


def granted(run: Run, event: events.RequestGranted) -> None:
    """Has one arm a command, grouped by what it is for."""
    command = event.request.command
    who = event.request.who
    if not has_trait(command, "from_loop"):
        run.answers.append(event)
    match command:
        # Answers to an escalation.
        case commands.Approve():
            _approve(run, event)
        case commands.Retry():
            _extend(run, command.more, event.at, retrying=True)
            _retry(run, command.message)
        case commands.RetryOnto() if event.caught_up:
            _extend(run, command.more, event.at, retrying=True)
            _retry_onto(run, command, event.caught_up)
        case commands.Recheck():
            move(run, transitions.RECHECK)
        case commands.AcceptFile():
            _accept(run, command.path, event.doubts)
        case commands.RevertFile() if event.doubts:
            run.doubts.to_revert += event.doubts
        case commands.RevertFile():
            run.review.reverted.add(command.path)
        case commands.SettleItem():
            _settle_item(run, command, event.rollback)

        # Steering.
        case commands.Stop():
            run.pending.stop = True
        case commands.Pause():
            run.pending.pause = f"{who} paused it"
        case commands.Resume():
            _resume(run)
        case commands.CutLap():
            _cut(run, command)
        case commands.Extend():
            _extend(run, command.more, event.at, retrying=False)
        case commands.AllowWrites():
            run.protection = replace(run.protection, allowed=(*run.protection.allowed, command.folder))
        case commands.Reload():
            _reload(run, command)
        case commands.Release():
            move(run, transitions.WORK)
        case commands.Archive():
            run.pending.archive = True

        # Words for the agent, and visits.
        case commands.Message():
            _message(run, command)
        case commands.RemoveMessage():
            questions_and_visits.message_removed(run, command.id)
        case commands.AnswerQuestion():
            questions_and_visits.question_answered(run, command, event.at)
        case commands.AddTask():
            _add_task(run, command, event)
        case commands.StepIn():
            questions_and_visits.stepped_in(run, command, who, event.at)
        case commands.StepOut():
            questions_and_visits.stepped_out(run, command, event.at)

        # A review.
        case commands.MarkRead():
            reviews.marked_read(run, command.snapshot, event.unreviewed)
        case commands.AddComment():
            reviews.comment_added(run, command.text, command.spot, who)
        case commands.EditComment():
            reviews.comment_edited(run, command)
        case commands.CloseComment():
            reviews.comment_closed(run, command)
        case commands.SendBack():
            _extend(run, command.more, event.at, retrying=True)
            reviews.sent_back(run, command, event)
        case commands.DropWork():
            reviews.work_dropped(run, command.item, event)
        case commands.RestoreWork():
            reviews.work_restored(run, command.item, event)

        # Going back.
        case commands.Rewind() if event.snapshot and event.target:
            _rewind(run, command.lap, event.snapshot, event.target)
        case commands.UndoRewind() if event.rollback:
            _undo_rollback(run, event.rollback)
        case commands.UndoRewind():
            _undo_rewind(run)

        # A loop that something else runs.
        case commands.Hold():
            _hold(run, on=command.on)
        case commands.TakeOver():
            run.external.successor = command.successor
            move(run, transitions.GO_ON)
        case commands.NextLap():
            _next_lap(run, command)
        case commands.BeginTurn():
            session_turns.prompted(run, command, event.at)
        case commands.EndTurn():
            session_turns.agent_stopped(run, command)
    if event.snapshot and event.target:
        run.trees.restoring = (event.snapshot, event.target)


def _approve(run: Run, event: events.RequestGranted) -> None:
    run.doubts.accepted.update(event.doubts)
    reviews.close_answered_comments(run)
    questions_and_visits.leave_all_to_agent(run)
    move(run, transitions.APPROVE)
    run.trees.final = event.snapshot


def _extend(run: Run, more: commands.More, now: float, *, retrying: bool) -> None:
    if run.budget.cost is None or counted_cost(run, run.spent) < run.budget.cost:
        run.graph_cost_added += more.cost or 0  # Its own ceiling is not what holds it.
    run.budget = extended(run, more, now, retrying=retrying)


def _retry(run: Run, message: str | None) -> None:
    words = message
    if not words and drafting.waits(run):
        words = drafting.GO  # To go on with a draft, and say nothing of it, is to say go.
    is_an_answer = questions_and_visits.take_as_answer(run, words)
    if message and not is_an_answer:
        run.pending.messages.append(message)
    send_back_to_work(run, transitions.GO_ON)
    run.preparation.conflicts = ()
    run.backoff.free_all_agents()
    for entry in run.plan.values():
        plan_items.free_item(entry)


def _retry_onto(run: Run, command: commands.RetryOnto, news: CatchUp) -> None:
    laps.caught_up(run, news)
    run.trees.catching_up_after = len(run.laps)
    if command.message:
        run.pending.messages.append(command.message)
    run.review.stale = True
    run.pending.recheck = not news.needs_lap
    send_back_to_work(run, transitions.REOPEN)


def _accept(run: Run, path: str, doubt_ids: tuple[str, ...]) -> None:
    """A file that broke a rule is accepted for the whole run, and a doubt only for that change."""
    if not doubt_ids or path in run.violation_subjects:
        run.review.accepted.add(path)
    ledger.accepted(run, doubt_ids)


def _settle_item(run: Run, command: commands.SettleItem, rollback: int | None) -> None:
    if rollback:
        _undo_rollback(run, rollback)
    if command.action == "free":
        questions_and_visits.take_as_answer(run, command.message, command.item)
    plan_items.item_settled(run, command)


def _resume(run: Run) -> None:
    if run.status == "blocked" and not run.pending.pause:
        run.backoff.agents = {
            agent: backoff for agent, backoff in run.backoff.agents.items() if backoff.until is None
        }
    if run.last and run.last.recheck and run.status == "paused":
        run.last.answered = True
    move(run, transitions.RESUME)


def _cut(run: Run, command: commands.CutLap) -> None:
    assignments.cut(run, command)
    lap = run.running_lap
    if lap and command.item in (None, lap.item):
        run.pending.cut = True
        if command.message:
            run.pending.messages.append(command.message)


def _message(run: Run, command: commands.Message) -> None:
    if command.keep:
        questions_and_visits.message_kept(run, command.text)
    elif command.item is not None:
        run.pending.keep_for(command.item, (command.text,))
    else:
        run.pending.messages.append(command.text)


def _add_task(run: Run, command: commands.AddTask, event: events.RequestGranted) -> None:
    if backlog.is_followed(run) or drafting.is_under_way(run):
        run.backlog.tasks.append(command.text.strip())
    else:
        reviews.task_added(run, command.text, event.request.who)
    if backlog.task_sets_going(run):
        _extend(run, command.more, event.at, retrying=True)
        send_back_to_work(run, transitions.REOPEN)


def _hold(run: Run, *, on: bool) -> None:
    run.external.hold = on
    if not on:
        run.external.held = False
        run.pending.pause = None
        move(run, transitions.END_HOLD)


def _next_lap(run: Run, command: commands.NextLap) -> None:
    run.external.loop = command.loop
    run.external.lap_over = command.attempt == len(run.laps)
    move(run, transitions.REVIVE)


def _rewind(run: Run, number: int | None, saved: str, target: str) -> None:
    trees = run.trees
    trees.rewinds.append(
        Rewinding(
            saved=saved,
            target=target,
            reference=trees.reference,
            checkpoint=trees.checkpoint,
            rewound=frozenset(lap.attempt for lap in run.laps if lap.rewound),
            laps=len(run.laps),
            status=run.status,
            caught_up=trees.caught_up,
        )
    )
    goal = verdicts.rewind_goal(run, number)
    _keep_only_the_way_to(run, goal)
    trees.reference = goal.reference if goal else target
    trees.caught_up = goal.caught_up if goal else None
    trees.catching_up_after = None
    verified = run.verified_laps
    last_verified_tree = verified[-1].left if verified else None
    trees.checkpoint = last_verified_tree or trees.reference
    if goal is None or goal.after != trees.final:
        move(run, transitions.LOSE_ACCEPTED_WORK)


def _keep_only_the_way_to(run: Run, goal: Lap | None) -> None:
    """Marks every lap as rewound but `goal`, those that it built on, and those from before an attach."""
    for lap in run.laps:
        lap.rewound = not lap.past
    kept = goal
    while kept:
        kept.rewound = False
        kept = kept.parent


def _undo_rollback(run: Run, attempt: int) -> None:
    """Takes a rollback back. Its laps stay failed, and the next gate judges their work again."""
    for rollback in run.trees.rollbacks:
        if rollback.attempt == attempt:
            rollback.undone = True
    run.review.stale = True


def _undo_rewind(run: Run) -> None:
    undone = run.trees.rewinds.pop()
    run.trees.reference = undone.reference
    run.trees.caught_up = undone.caught_up
    run.trees.checkpoint = undone.checkpoint
    for lap in run.laps:
        lap.rewound = lap.attempt in undone.rewound or lap.attempt > undone.laps
    if undone.status in ACCEPTED and run.trees.final and len(run.laps) == undone.laps:
        move(run, transitions.CONFIRM if undone.status == "done" else transitions.APPROVE)
    elif len(run.laps) > undone.laps:
        move(run, transitions.LOSE_ACCEPTED_WORK)


def _reload(run: Run, command: commands.Reload) -> None:
    run.budget = reloaded(run, command.settings.budget)
    run.settings = command.settings
    run.digest = command.digest
    was = run.protection  # What the start and a person have settled is in no file.
    run.protection = replace(
        command.protection, closed=was.closed, unconfined=was.unconfined, allowed=was.allowed
    )
    run.review.oracle_edited |= command.oracle_edited
    run.backoff.agents = {
        agent: backoff for agent, backoff in run.backoff.agents.items() if agent < len(run.settings.agents)
    }
    plan_items.forget_removed(run)
    plan_items.backlog_reloaded(run, command.plan)

"""The part of `fold` that a granted request changes."""

from msgspec.structs import replace

from loopwatch.core.fold import (
    assignments,
    ledger,
    plan_items,
    questions_and_visits,
    session_turns,
    transitions,
)
from loopwatch.core.fold.transitions import move
from loopwatch.core.model import commands, events
from loopwatch.core.model.conversation import CodeSpot
from loopwatch.core.model.landing import CatchUp
from loopwatch.core.model.request_traits import has_trait
from loopwatch.core.rules import backlog, comments, doubts, drafting, verdicts
from loopwatch.core.rules.budget import counted_cost, extended, reloaded
from loopwatch.core.state.dialogue import Comment
from loopwatch.core.state.parts import Rewinding, TakenOut
from loopwatch.core.state.run import ACCEPTED, UNDER_WAY, Run

# What a review changes: comments, sending back, and dropping an item's work.


def comment_added(run: Run, text: str, spot: CodeSpot | None, who: str) -> None:
    run.comments.append(Comment(f"c{len(run.comments) + 1}", text.strip(), spot, who))


def comment_edited(run: Run, command: commands.EditComment) -> None:
    if comment := comments.named(run, command.id):
        comment.text = command.text.strip()


def comment_closed(run: Run, command: commands.CloseComment) -> None:
    if comments.is_last_to_hold_the_stop(run, command.id) and not doubts.unsettled(run):
        move(run, transitions.RECHECK)
    if comment := comments.named(run, command.id):
        comment.closed = True


def close_answered_comments(run: Run) -> None:
    """The person has seen what became of them, since they have approved or written another review."""
    for comment in run.comments:
        if comments.state_of(run, comment) in ("changed", "untouched"):
            comment.closed = True


def sent_back(run: Run, command: commands.SendBack, event: events.RequestGranted) -> None:
    close_answered_comments(run)
    if command.message and command.message.strip():
        comment_added(run, command.message, None, event.request.who)
    for comment in comments.drafts(run):
        comment.sent_after = len(run.laps)
        comment.sent_with = run.trees.latest
    if command.reviewed and event.unreviewed is not None:
        run.review.read_snapshot = command.reviewed
        run.review.unreviewed = event.unreviewed
    run.progress.idle_laps = run.progress.stalled_laps = run.progress.crashes = 0
    if run.status in UNDER_WAY:
        return
    if run.reason == "blocked":
        run.backoff.in_a_row = 0
        run.backoff.agents.clear()
        run.backoff.counts.clear()
    move(run, transitions.REOPEN)
    if run.last:
        run.last.answered = True


def _task_added(run: Run, command: commands.AddTask, event: events.RequestGranted) -> None:
    if backlog.is_followed(run) or drafting.is_under_way(run):
        run.backlog.tasks.append(command.text.strip())
    else:
        comment_added(run, command.text, None, event.request.who)
        task = run.comments[-1]
        task.source = "task"
        task.sent_after = len(run.laps)
        task.sent_with = run.trees.latest
    if backlog.task_sets_going(run):
        _extend(run, command.more, event.at, retrying=True)
        run.progress.idle_laps = run.progress.stalled_laps = run.progress.crashes = 0
        move(run, transitions.REOPEN)
        if run.last:
            run.last.answered = True


def work_dropped(run: Run, name: str, event: events.RequestGranted) -> None:
    assert event.snapshot and event.target
    run.review.dropped[name] = (event.target, event.snapshot)
    run.review.taken_out.append(TakenOut(run.laps[-1].attempt, event.snapshot, event.target))
    plan_items.free_item(run.plan[name])
    run.plan[name].settled = "dropped"
    _measure_again(run, event)


def work_restored(run: Run, name: str, event: events.RequestGranted) -> None:
    del run.review.dropped[name]
    if name in run.plan:
        run.plan[name].settled = None  # Its tick comes back too, and the recheck judges that.
    _measure_again(run, event)


def _measure_again(run: Run, event: events.RequestGranted) -> None:
    # Later laps are compared with the checkpoint, and must not answer for what a person took out.
    run.trees.checkpoint = event.checkpoint or run.trees.checkpoint
    run.review.stale = run.pending.recheck = True
    move(run, transitions.REOPEN)


def caught_up(run: Run, news: CatchUp) -> None:
    """What came in counts as the person's edits do."""
    run.trees.caught_up = news
    run.trees.reference = news.reference
    run.trees.checkpoint = news.checkpoint
    run.review.read_snapshot = news.read or run.review.read_snapshot
    run.review.came_in.update(set(news.paths) - run.review.edited)
    run.review.edited.update(news.paths)
    run.review.shared_edits.update(news.shared)


def _retry_onto(run: Run, command: commands.RetryOnto, news: CatchUp) -> None:
    caught_up(run, news)
    run.trees.catching_up_after = len(run.laps)
    run.progress.idle_laps = run.progress.stalled_laps = run.progress.crashes = 0
    run.pending.messages += [command.message] if command.message else []
    run.review.stale = True
    run.pending.recheck = not news.needs_lap
    move(run, transitions.REOPEN)
    if run.last:
        run.last.answered = True


def granted(run: Run, event: events.RequestGranted) -> None:
    if not has_trait(event.request.command, "from_loop"):
        run.answers.append(event)
    match command := event.request.command:
        case commands.Approve():
            run.doubts.accepted.update(event.doubts)
            close_answered_comments(run)
            questions_and_visits.leave_all_to_agent(run)
            move(run, transitions.APPROVE)
            run.trees.final = event.snapshot
        case commands.Retry():
            _extend(run, command.more, event.at, retrying=True)
            # To go on with a draft, and say nothing of it, is to say go.
            words = command.message or (drafting.GO if drafting.waits(run) else None)
            is_an_answer = questions_and_visits.take_as_answer(run, words)
            _retry(run, None if is_an_answer else command.message)
        case commands.RetryOnto() if event.caught_up:
            _extend(run, command.more, event.at, retrying=True)
            _retry_onto(run, command, event.caught_up)
        case commands.Stop():
            run.pending.stop = True
        case commands.Recheck():
            move(run, transitions.RECHECK)
        case commands.Pause():
            run.pending.pause = f"{event.request.who} paused it"
        case commands.Resume():
            _resume(run)
        case commands.AnswerQuestion():
            questions_and_visits.question_answered(run, command, event.at)
        case commands.StepIn():
            questions_and_visits.stepped_in(run, command, event.request.who, event.at)
        case commands.StepOut():
            questions_and_visits.stepped_out(run, command, event.at)
        case commands.RemoveMessage():
            questions_and_visits.message_removed(run, command.id)
        case commands.Message(keep=True):
            questions_and_visits.message_kept(run, command.text)
        case commands.Message(item=str(item)):
            run.pending.keep_for(item, (command.text,))
        case commands.Message():
            run.pending.messages.append(command.text)
        case commands.Extend():
            _extend(run, command.more, event.at, retrying=False)
        case commands.CutLap():
            assignments.cut(run, command)
            if run.running_lap and command.item in (None, run.running_lap.item):
                run.pending.cut = True
                if command.message:
                    run.pending.messages.append(command.message)
        case commands.AcceptFile():
            # A file that broke a rule is accepted for the whole run, and a doubt only for that change.
            if not event.doubts or command.path in run.violation_subjects:
                run.review.accepted.add(command.path)
            ledger.accepted(run, event.doubts)
        case commands.AllowWrites():
            run.protection = replace(run.protection, allowed=(*run.protection.allowed, command.folder))
        case commands.RevertFile() if event.doubts:
            run.doubts.to_revert += event.doubts
        case commands.RevertFile():
            run.review.reverted.add(command.path)
        case commands.Rewind() if event.snapshot and event.target:
            _rewind(run, command.lap, event.snapshot, event.target)
        case commands.SettleItem():
            if event.rollback:
                _undo_rollback(run, event.rollback)
            if command.action == "free":
                questions_and_visits.take_as_answer(run, command.message, command.item)
            plan_items.item_settled(run, command)
        case commands.UndoRewind() if event.rollback:
            _undo_rollback(run, event.rollback)
        case commands.UndoRewind():
            _undo_rewind(run)
        case commands.MarkRead() if event.unreviewed is not None:
            run.review.read_snapshot = command.snapshot
            run.review.unreviewed = event.unreviewed
        case commands.AddComment():
            comment_added(run, command.text, command.spot, event.request.who)
        case commands.EditComment():
            comment_edited(run, command)
        case commands.CloseComment():
            comment_closed(run, command)
        case commands.SendBack():
            _extend(run, command.more, event.at, retrying=True)
            sent_back(run, command, event)
        case commands.AddTask():
            _task_added(run, command, event)
        case commands.DropWork():
            work_dropped(run, command.item, event)
        case commands.RestoreWork():
            work_restored(run, command.item, event)
        case commands.Reload():
            _reload(run, command)
        case commands.Archive():
            run.pending.archive = True
        case commands.Release():
            move(run, transitions.WORK)
        case commands.Hold():
            run.external.hold = command.on
            if not command.on:
                run.external.held = False
                run.pending.pause = None
                move(run, transitions.END_HOLD)
        case commands.TakeOver():
            run.external.successor = command.successor
            move(run, transitions.GO_ON)
        case commands.BeginTurn():
            session_turns.prompted(run, command, event.at)
        case commands.EndTurn():
            session_turns.agent_stopped(run, command)
        case commands.NextLap():
            run.external.loop, run.external.lap_over = command.loop, command.attempt == len(run.laps)
            move(run, transitions.REVIVE)
    if event.snapshot and event.target:
        run.trees.restoring = (event.snapshot, event.target)


def _extend(run: Run, more: commands.More, now: float, *, retrying: bool) -> None:
    if run.budget.cost is None or counted_cost(run, run.spent) < run.budget.cost:
        run.graph_cost_added += more.cost or 0  # Its own ceiling is not what holds it.
    run.budget = extended(run, more, now, retrying=retrying)


def _retry(run: Run, message: str | None) -> None:
    move(run, transitions.GO_ON)
    run.preparation.conflicts = ()
    run.progress.idle_laps = run.progress.stalled_laps = run.progress.crashes = run.backoff.in_a_row = 0
    run.backoff.agents.clear()
    run.backoff.counts.clear()
    run.pending.messages += [message] if message else []
    if run.last:
        run.last.answered = True
    for entry in run.plan.values():
        plan_items.free_item(entry)


def _resume(run: Run) -> None:
    if run.status == "blocked" and not run.pending.pause:
        run.backoff.agents = {
            agent: backoff for agent, backoff in run.backoff.agents.items() if backoff.until is None
        }
    if run.last and run.last.recheck and run.status == "paused":
        run.last.answered = True
    move(run, transitions.RESUME)


def _rewind(run: Run, number: int | None, saved: str, target: str) -> None:
    rewound = frozenset(lap.attempt for lap in run.laps if lap.rewound)
    replaced = Rewinding(
        saved=saved,
        target=target,
        reference=run.trees.reference,
        checkpoint=run.trees.checkpoint,
        rewound=rewound,
        laps=len(run.laps),
        status=run.status,
    )
    run.trees.rewinds.append(replace(replaced, caught_up=run.trees.caught_up))
    goal = ancestor = verdicts.rewind_goal(run, number)
    for lap in run.laps:
        lap.rewound = not lap.past
    while ancestor:
        ancestor.rewound, ancestor = False, ancestor.parent
    run.trees.reference = goal.reference if goal else target
    run.trees.caught_up = goal.caught_up if goal else None
    run.trees.catching_up_after = None
    verified = run.verified_laps
    run.trees.checkpoint = (verified[-1].left if verified else None) or run.trees.reference
    if not (goal and goal.after == run.trees.final):
        move(run, transitions.LOSE_ACCEPTED_WORK)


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

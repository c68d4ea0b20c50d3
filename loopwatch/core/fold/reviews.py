"""The part of `fold` that a review changes: comments, sending work back, and dropping an item's work."""

from loopwatch.core.fold import plan_items, transitions
from loopwatch.core.fold.transitions import move, send_back_to_work
from loopwatch.core.model import commands, events
from loopwatch.core.model.conversation import CodeSpot
from loopwatch.core.model.measurement import DiffSize
from loopwatch.core.rules import comments, doubts
from loopwatch.core.state.dialogue import Comment
from loopwatch.core.state.parts import TakenOut
from loopwatch.core.state.run import UNDER_WAY, Run


def marked_read(run: Run, snapshot: str, unreviewed: DiffSize | None) -> None:
    if unreviewed is not None:
        run.review.read_snapshot = snapshot
        run.review.unreviewed = unreviewed


def comment_added(run: Run, text: str, spot: CodeSpot | None, who: str) -> None:
    _new_comment(run, text.strip(), spot, who)


def task_added(run: Run, text: str, who: str) -> None:
    """In a run with no plan, a task is a comment that is sent at once."""
    task = _new_comment(run, text.strip(), None, who)
    task.source = "task"
    _send(run, task, run.trees.latest)


def reviewer_ended(run: Run, event: events.ReviewEnded) -> None:
    review = run.reviews[-1]
    review.ended = event
    run.spent = run.spent.plus(event.usage, event.seconds)
    for finding in event.findings:
        comment = _new_comment(run, finding.text, finding.spot, "the reviewer")
        comment.source = "reviewer"
        comment.item = review.started.item
        _send(run, comment, review.started.snapshot)


def _new_comment(run: Run, text: str, spot: CodeSpot | None, who: str) -> Comment:
    comment = Comment(f"c{len(run.comments) + 1}", text, spot, who)
    run.comments.append(comment)
    return comment


def _send(run: Run, comment: Comment, snapshot: str) -> None:
    comment.sent_after = len(run.laps)
    comment.sent_with = snapshot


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
        _send(run, comment, run.trees.latest)
    if command.reviewed:
        marked_read(run, command.reviewed, event.unreviewed)
    if run.status in UNDER_WAY:
        run.progress.start_afresh()
        return
    if run.reason == "blocked":
        run.backoff.free_all_agents()
    send_back_to_work(run, transitions.REOPEN)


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
    run.review.stale = True
    run.pending.recheck = True
    move(run, transitions.REOPEN)

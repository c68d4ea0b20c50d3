"""The part of `fold` that a review changes: comments, sending back, and dropping an item's work."""

from loopwatch.core.fold import plan_items
from loopwatch.core.model import commands, events
from loopwatch.core.model.review import CodeSpot
from loopwatch.core.rules import comments, doubts
from loopwatch.core.state.comment import Comment
from loopwatch.core.state.parts import TakenOut
from loopwatch.core.state.run import Run


def comment_added(run: Run, text: str, spot: CodeSpot | None, who: str) -> None:
    run.comments.append(Comment(f"c{len(run.comments) + 1}", text.strip(), spot, who))


def comment_edited(run: Run, command: commands.EditComment) -> None:
    if comment := comments.named(run, command.id):
        comment.text = command.text.strip()


def comment_closed(run: Run, command: commands.CloseComment) -> None:
    if comments.is_last_to_hold_the_stop(run, command.id) and not doubts.unsettled(run):
        run.status = "running"
        run.escalation = None
        run.pending.recheck = True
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
    if run.status in ("running", "blocked"):
        return
    if run.reason == "blocked":
        run.backoff.in_a_row = 0
        run.backoff.agents.clear()
        run.backoff.counts.clear()
    _reopen(run)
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
    _reopen(run)


def _reopen(run: Run) -> None:
    """Whatever had confirmed or approved the run spoke of work that is about to change."""
    run.status = "running"
    run.escalation = None
    run.note = None
    run.pending.pause = None
    run.confirmed_by = ()
    run.trees.final = None

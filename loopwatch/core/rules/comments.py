"""The rules of a review's comments.

A comment is a draft until the person sends the work back. Then it is *owed*: the next lap is for the comments
alone, and no stop is tried before it. A lap that failed or was undone does not pay that debt, so a comment is
not lost with it, though after three such laps the run goes its usual way.

No check can tell whether a comment was met. What can be told is that no lap has changed its file. Such a
comment is *untouched*, and keeps the run from ending `done` until a person closes it or approves.
"""

from typing import Literal

from loopwatch.base.text import listed
from loopwatch.core.model import commands
from loopwatch.core.rules import budget
from loopwatch.core.state.dialogue import Comment
from loopwatch.core.state.run import ACCEPTED, Lap, Run

CommentState = Literal["draft", "sent", "changed", "untouched", "closed"]

LAPS_FOR_A_COMMENT = 3


def open_comments(run: Run) -> list[Comment]:
    return [comment for comment in run.comments if not comment.closed]


def drafts(run: Run) -> list[Comment]:
    return [comment for comment in open_comments(run) if comment.sent_after is None]


def named(run: Run, name: str) -> Comment | None:
    return next((comment for comment in open_comments(run) if comment.id == name.lower()), None)


def owed(run: Run) -> list[Comment]:
    return [comment for comment in _from_people(run) if state_of(run, comment) == "sent"]


def untouched(run: Run) -> list[Comment]:
    return [comment for comment in _from_people(run) if state_of(run, comment) == "untouched"]


def _from_people(run: Run) -> list[Comment]:
    """The reviewer's findings hold nothing up. `reviewer` says when they get a lap."""
    return [comment for comment in run.comments if comment.source != "reviewer"]


def state_of(run: Run, comment: Comment) -> CommentState:
    if comment.closed:
        return "closed"
    if comment.sent_after is None:
        return "draft"
    laps = laps_since(run, comment)
    if not _has_had_its_laps(comment, laps):
        return "sent"
    changed: set[str] = set()
    for lap in laps:
        if not lap.undone:
            changed.update(change.path for change in lap.work)
    if comment.spot:
        changed &= {comment.spot.path}
    return "changed" if changed else "untouched"


def _has_had_its_laps(comment: Comment, laps: list[Lap]) -> bool:
    tries = [lap for lap in laps if _ran_to_its_end(lap)]
    if len(tries) >= LAPS_FOR_A_COMMENT:
        return True
    if comment.source == "reviewer":
        return any(lap.measurement and not lap.block for lap in laps)
    return any(lap.verdict in ("verified", "empty") and not lap.undone for lap in tries)


def laps_since(run: Run, comment: Comment) -> list[Lap]:
    """Returns the agent's attempts that began after the comment was sent."""
    if comment.sent_after is None:
        return []
    later = [lap for lap in run.laps[comment.sent_after :] if not lap.recheck and not lap.assignment]
    if comment.source == "reviewer":
        return [lap for lap in later if lap.purpose == "findings" and not lap.block][:1]
    return [lap for lap in later if lap.purpose == "work"]


def _ran_to_its_end(lap: Lap) -> bool:
    if lap.result is None or lap.measurement is None or lap.block:
        return False
    return lap.cut not in ("interrupted", "person") and lap.result.crash is None


def is_last_to_hold_the_stop(run: Run, name: str) -> bool:
    return run.reason == "unconfirmed" and [comment.id for comment in untouched(run)] == [name.lower()]


def why_not_comment(run: Run, command: commands.Command) -> str | None:
    if run.baseline is None:
        return "There is no work to comment on yet."
    if not isinstance(command, commands.EditComment | commands.CloseComment):
        return None
    comment = named(run, command.id)
    if comment is None:
        names = [draft.id for draft in open_comments(run)]
        known = f" These are open: {listed(names, 8)}." if names else ""
        return f"There is no open comment {command.id}.{known}"
    if isinstance(command, commands.EditComment) and comment.sent_after is not None:
        return f"Comment {comment.id} has been sent. Write another."
    return None


def why_not_send_back(run: Run) -> str | None:
    if not run.source.writes_prompt:
        return "Their runner writes the prompt, so no comment reaches it. Take the loop over first."
    if run.baseline is None:
        return "The loop has not begun, so there is no work to send back."
    if run.status == "interrupted":
        return "The run was interrupted. Resume it first; your comments are kept."
    return why_not_reopen(run)


def why_not_reopen(run: Run) -> str | None:
    """An accepted run can be set going again. One that was stopped or filed cannot."""
    if run.status == "stopped" or run.pending.stop:
        return "The run was stopped, so it cannot go on. Start a new one."
    if run.archived or run.pending.archive:
        return "The run has been archived, so it cannot be reopened. Start a new one."
    if run.status in ACCEPTED and not run.source.starts_agent:
        return "The loop that ran this has ended, so it cannot be reopened. Start a new run."
    return None


def why_incomplete(run: Run, command: commands.Command, now: float) -> str | None:
    match command:
        case commands.AddComment() | commands.EditComment() if not command.text.strip():
            return "The comment is empty."
        case commands.SendBack() if not (drafts(run) or (command.message or "").strip()):
            return "There is no new comment to send. Comment on a line first, or write a message."
        case commands.SendBack():
            if limit := budget.ceiling_still_reached(run, command.more, now):
                return f"The {limit} limit is spent, so no lap could start. Extend the budget first."
    return None

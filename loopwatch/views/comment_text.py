"""A review's comments in words, and as JSON."""

from typing import Any

from loopwatch.base.text import count, listed
from loopwatch.core.rules import accounts, comments
from loopwatch.core.state.dialogue import Comment
from loopwatch.core.state.run import ACCEPTED, UNDER_WAY, Run

STATE_WORDS: dict[comments.CommentState, str] = {
    "draft": "not sent yet",
    "sent": "sent, and waiting for a lap",
    "changed": "its file was changed",
    "untouched": "nothing was changed for it",
    "closed": "closed",
}


def place_of(comment: Comment) -> str:
    if comment.source == "task":
        return "a task"
    return comment.spot.label if comment.spot else "the work as a whole"


def what_sending_does(run: Run) -> str:
    if run.status in ACCEPTED:
        return f"This reopens the run: it is no longer {run.status}."
    if run.status in UNDER_WAY:
        return "The next lap is for the comments, and the run cannot end before it."
    return "The loop goes on, and its next lap is for the comments."


def in_brief(run: Run) -> str:
    """Counts the drafts, as in "2 comments not sent". It is empty where every comment has been sent."""
    drafts = comments.drafts(run)
    return f"{count(len(drafts), 'comment')} not sent" if drafts else ""


def drafts_warning(run: Run) -> str:
    places = [place_of(comment) for comment in comments.drafts(run)]
    return f"You have {in_brief(run)}: {listed(places)}." if places else ""


def as_json(run: Run) -> list[dict[str, Any]]:
    """A draft that was deleted is left out."""
    kept = [comment for comment in run.comments if not comment.closed or comment.sent_after is not None]
    return [_comment_json(run, comment) for comment in kept]


def _comment_json(run: Run, comment: Comment) -> dict[str, Any]:
    spot = comment.spot
    on_lines = spot if spot and spot.line else None
    first_lap = next(iter(comments.laps_since(run, comment)), None)
    return {
        "id": comment.id,
        "text": comment.text,
        "file": spot and spot.path,
        "line": on_lines and on_lines.line,
        "last_line": on_lines and on_lines.end,
        "side": on_lines and on_lines.side,
        "code": on_lines and on_lines.code,
        "state": comments.state_of(run, comment),
        "lap": first_lap and first_lap.number,
        "who": comment.who,
        "source": comment.source,
        "reply": accounts.reply_to(run, comment) or None,
    }

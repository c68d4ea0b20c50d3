"""What the reviewer found, what the agent did about each finding, and what was not reviewed."""

from typing import Any

from loopwatch.base.text import count, listed, one_line
from loopwatch.core.rules import accounts, comments, reviewer
from loopwatch.core.state.dialogue import Comment, SecondOpinion
from loopwatch.core.state.run import ACTIVE, Run
from loopwatch.views.comment_text import place_of

TITLE = "The reviewer, a model whose word decides nothing"


def findings(run: Run) -> list[Comment]:
    return [comment for comment in run.comments if comment.source == "reviewer"]


def outcome(run: Run, finding: Comment) -> str:
    """Says what was measured of a finding's fate."""
    laps = [lap for lap in comments.laps_since(run, finding) if lap.measurement]
    if not laps:
        return (
            "waiting for a lap"
            if run.status in ACTIVE
            else "not sent to the agent, as no lap was free for it"
        )
    lap = laps[0]
    assert lap.measurement
    paths = [change.path for change in lap.measurement.work]
    if lap.undone:
        return f"lap {lap.number} tried to mend it, failed, and was undone"
    if finding.spot and finding.spot.path in paths:
        return f"lap {lap.number} changed that file"
    if paths:
        return f"lap {lap.number} changed {listed(paths, 2)}"
    return f"lap {lap.number} changed nothing"


def lines(run: Run) -> tuple[str, ...]:
    found = []
    for finding in findings(run):
        line = f"{finding.id}, {place_of(finding)}: {one_line(finding.text, 400)} → {outcome(run, finding)}."
        if reply := accounts.reply_to(run, finding):
            line += f" The agent: “{one_line(reply, 400)}”"
        found.append(line)
    found += [problem(review) for review in run.reviews if review.ended and review.ended.problem]
    clean = [review for review in run.reviews if review.ended and not _has_news(review)]
    if clean:
        what = count(len(clean), "item") if run.plan else "the work"
        found.append(f"It found nothing in {what}.")
    is_through = run.settings.reviewer and run.status not in ACTIVE
    unread = reviewer.unreviewed_items(run) if is_through else []
    if unread:
        why = ", as it had failed too often" if reviewer.has_given_up(run) else ""
        found.append(f"It did not read {listed([one_line(name, 60) for name in unread], 5)}{why}.")
    return tuple(found)


def _has_news(review: SecondOpinion) -> bool:
    return review.ended is not None and bool(review.ended.problem or review.ended.findings)


def problem(review: SecondOpinion) -> str:
    assert review.ended
    what = one_line(review.started.item or "the work", 60)
    return f"On {what}, the reviewer {review.ended.problem}. The run went on."


def as_json(run: Run) -> list[dict[str, Any]]:
    rows = []
    for review in run.reviews:
        row: dict[str, Any] = {"item": review.started.item, "findings": None, "problem": None, "cost": None}
        if ended := review.ended:
            row.update(findings=len(ended.findings), problem=ended.problem or None, cost=ended.usage.cost)
        rows.append(row)
    return rows

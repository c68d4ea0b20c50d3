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
        if run.status in ACTIVE:
            return "waiting for a lap"
        return "not sent to the agent, as no lap was free for it"
    lap = laps[0]
    paths = [change.path for change in lap.work]
    if lap.undone:
        return f"lap {lap.number} tried to mend it, failed, and was undone"
    if finding.spot and finding.spot.path in paths:
        return f"lap {lap.number} changed that file"
    if paths:
        return f"lap {lap.number} changed {listed(paths, 2)}"
    return f"lap {lap.number} changed nothing"


def lines(run: Run) -> tuple[str, ...]:
    found = [_finding_line(run, finding) for finding in findings(run)]
    clean = 0
    for review in run.reviews:
        if review.ended is None:
            continue
        if review.ended.problem:
            found.append(problem(review))
        elif not review.ended.findings:
            clean += 1
    if clean:
        what = count(clean, "item") if run.plan else "the work"
        found.append(f"It found nothing in {what}.")
    return (*found, *_left_unread(run))


def _finding_line(run: Run, finding: Comment) -> str:
    line = f"{finding.id}, {place_of(finding)}: {one_line(finding.text, 400)} → {outcome(run, finding)}."
    if reply := accounts.reply_to(run, finding):
        line += f" The agent: “{one_line(reply, 400)}”"
    return line


def _left_unread(run: Run) -> list[str]:
    if run.settings.reviewer is None or run.status in ACTIVE:
        return []
    unread = [one_line(name, 60) for name in reviewer.unreviewed_items(run)]
    if not unread:
        return []
    why = ", as it had failed too often" if reviewer.has_given_up(run) else ""
    return [f"It did not read {listed(unread, 5)}{why}."]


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

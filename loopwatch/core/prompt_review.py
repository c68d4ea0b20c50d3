"""A review's part of a lap's prompt."""

import re

from loopwatch.core.rules import comments
from loopwatch.core.state.comment import Comment
from loopwatch.core.state.run import Run


def review_section(run: Run, item: str | None) -> str:
    wanted = comments.owed(run)
    if item is None:
        wanted += comments.untouched(run)
    if not wanted:
        return ""
    lead = (
        "## Review comments from the person who runs this loop\n"
        "They have read the work and sent it back. Deal with every comment before anything else, and in your "
        "last message say what you did about each, by its id. If you think that one is wrong, say why. "
        "Lines may have moved since; the code is quoted as they saw it."
    )
    return "\n\n".join([lead, *map(_comment, wanted)])


def _comment(comment: Comment) -> str:
    spot = comment.spot
    if spot is None:
        return f"### {comment.id}: the work as a whole\n{comment.text}"
    heading = f"### {comment.id}: {spot.label}"
    if spot.side == "old":
        heading += " (removed lines, numbered as they were)"
    if not spot.line:
        return f"{heading}\n{comment.text}"
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", spot.code)), default=0))
    return "\n".join([heading, fence, spot.code, fence, comment.text])

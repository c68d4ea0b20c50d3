"""The sections of a prompt with what the person, or the reviewer, has said."""

from collections.abc import Sequence

from loopwatch.base.text import fenced, listed
from loopwatch.core.rules import comments, questions
from loopwatch.core.rules.on_the_target import catch_up_owed
from loopwatch.core.state.dialogue import AskedQuestion, Comment
from loopwatch.core.state.run import Run

_MOST_OPEN_QUESTIONS = 8


def catching_up(run: Run) -> str:
    news = catch_up_owed(run)
    if news is None:
        return ""
    lines = [f"## This lap makes the work fit {news.branch}"]
    if news.paths:
        lines.append(
            f"The newer commits of {news.branch} are now in your files: {listed(news.paths, 20)}. "
            "They are the person's. Keep what they do, their tests too, and keep the work that was done here."
        )
    if news.conflicts:
        lines.append(
            f"These conflict: {listed(news.conflicts, 40)}. Resolve each, and leave no conflict marker. "
            "A file with no markers was deleted on one side, or is not text. "
            f"`git log {news.commit[:12]}` shows what they did."
        )
    if news.trouble:
        lines += [
            "The work could not be committed. Mend the cause, and leave the hooks alone:",
            fenced(news.trouble),
        ]
    return "\n".join([*lines, "Then make the checks pass."])


def review_comments(run: Run, item: str | None) -> str:
    wanted = comments.owed(run)
    if item is None:
        wanted += comments.untouched(run)
    if not wanted:
        return ""
    lead = (
        "## Review comments from the person who runs this loop\n"
        "Deal with every comment before anything else. In your "
        'last message, give each a line that starts with its id, as in "c1: ...", and says what you did. '
        "If you think that one is wrong, say why. Lines may have moved since they were quoted."
    )
    return "\n\n".join([lead, *map(_comment, wanted)])


def reviewers_findings(findings: Sequence[Comment]) -> str:
    if not findings:
        return ""
    lead = (
        "## This lap is for a reviewer's findings\n"
        "Another model has read the finished work. It may be wrong, so check each finding, mend those that "
        "hold, with a test, and do nothing else. You get this one lap, and it is undone if the checks fail. "
        'In your last message, give each a line that starts with its id, as in "c1: ...", and says what you '
        "did, or why you left it."
    )
    return "\n\n".join([lead, *map(_comment, findings)])


def _comment(comment: Comment) -> str:
    spot = comment.spot
    if comment.source == "task":
        return f"### {comment.id}: a task that they have added to the goal\n{comment.text}"
    if spot is None:
        return f"### {comment.id}: the work as a whole\n{comment.text}"
    heading = f"### {comment.id}: {spot.label}"
    if spot.side == "old":
        heading += " (removed lines, numbered as they were)"
    if not spot.line:
        return f"{heading}\n{comment.text}"
    return "\n".join([heading, fenced(spot.code), comment.text])


def persons_messages(run: Run, item: str | None) -> str:
    messages = run.pending.messages_for(item)
    return "\n\n".join(["## From the person who runs this loop", *messages]) if messages else ""


def standing_messages(run: Run) -> str:
    kept = [message.text for message in questions.standing_messages(run)]
    if not kept:
        return ""
    return "\n\n".join(["## Standing instructions from the person who runs this loop", *kept])


def earlier_questions(run: Run, item: str | None) -> str:
    relevant = [asked for asked in run.conversation.questions if questions.concerns(run, asked, item)]
    entries = [*_settled_questions(run, relevant), *_open_questions(run, relevant)]
    return "\n\n".join(["## Questions from earlier laps", *entries]) if entries else ""


def _settled_questions(run: Run, relevant: list[AskedQuestion]) -> list[str]:
    entries = []
    for asked in relevant:
        if asked.answer is not None and not asked.removed:
            entries.append(f"{_recalled(asked)}\nThe person answered: {asked.answer}")
        elif asked.left_to_agent:
            entries.append(f"{_recalled(asked)}\nThe person leaves that to you.")
    if any(asked in relevant for asked in questions.owed(run)):
        entries.append("An answer is new since the last lap. Check that the work so far agrees with it.")
    return entries


def _open_questions(run: Run, relevant: list[AskedQuestion]) -> list[str]:
    unanswered = [asked for asked in relevant if questions.is_open(run, asked)]
    if not unanswered:
        return []
    return [
        *(f"{_recalled(asked)}\nThere is no answer yet." for asked in unanswered[-_MOST_OPEN_QUESTIONS:]),
        "Go on with what does not depend on an open question. If nothing is left, change nothing, and "
        "ask it again in the same words.",
    ]


def _recalled(asked: AskedQuestion) -> str:
    """It is not written as a block, or an agent that asks again would seem to be echoing its prompt."""
    question = asked.question
    about = f", about the item {question.item}" if question.item else ""
    lines = [f"Lap {asked.lap} asked{about}: {question.text}"]
    if question.options and asked.answer not in question.options:
        lines.append(f"Its options: {'; '.join(question.options)}")
    return "\n".join(lines)

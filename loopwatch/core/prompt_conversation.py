"""The part of a lap's prompt that says how to ask, and what the person has answered and asked for."""

from loopwatch.core.rules import question_text, questions
from loopwatch.core.state.conversation import AskedQuestion
from loopwatch.core.state.run import Run

_MOST_OPEN = 8

_HOW_TO_ASK = f"""## If you need a person
Decide for yourself wherever you can, and note why. Ask only where you cannot go on honestly: when a test \
contradicts the goal, say, or the work needs a fact or an access that you lack. Asking is always better than \
forcing a check to pass. First do all that does not depend on the answer. Then end your last message with a \
block like this, whose list lines are options and may be left out:
<question>
{question_text.EXAMPLE}
- One option
- Another option
</question>
The answer comes in a later lap's prompt, perhaps hours from now."""


def how_to_ask(run: Run) -> str:
    return _HOW_TO_ASK if questions.may_ask(run) else ""


def standing_section(run: Run) -> str:
    kept = [message.text for message in questions.standing_messages(run)]
    if not kept:
        return ""
    return "\n\n".join(["## Standing instructions from the person who runs this loop", *kept])


def questions_section(run: Run, item: str | None) -> str:
    relevant = [asked for asked in run.conversation.questions if questions.concerns(run, asked, item)]
    entries = []
    for asked in relevant:
        if asked.answer is not None and not asked.removed:
            entries.append(f"{_recalled(asked)}\nThe person answered: {asked.answer}")
        elif asked.left_to_agent:
            entries.append(f"{_recalled(asked)}\nThe person leaves that to you.")
    if any(asked in relevant for asked in questions.owed(run)):
        entries.append("An answer is new since the last lap. Check that the work so far agrees with it.")
    unanswered = [asked for asked in relevant if questions.is_open(run, asked)]
    entries += [f"{_recalled(asked)}\nThere is no answer yet." for asked in unanswered[-_MOST_OPEN:]]
    if unanswered:
        entries.append(
            "Go on with what does not depend on an open question. If nothing is left, change nothing, and "
            "ask it again in the same words."
        )
    return "\n\n".join(["## Questions from earlier laps", *entries]) if entries else ""


def _recalled(asked: AskedQuestion) -> str:
    """It is not written as a block, or an agent that asks again would seem to be echoing its prompt."""
    question = asked.question
    about = f", about the item {question.item}" if question.item else ""
    lines = [f"Lap {asked.lap} asked{about}: {question.text}"]
    if question.options and asked.answer not in question.options:
        lines.append(f"Its options: {'; '.join(question.options)}")
    return "\n".join(lines)

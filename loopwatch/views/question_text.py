"""An agent's questions as a person meets them: the text, an answer for each option, and the JSON."""

from collections.abc import Iterator
from typing import Any

from loopwatch.base.text import one_line, shell_word
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import Question
from loopwatch.core.rules import drafting, questions
from loopwatch.core.state.dialogue import AskedQuestion
from loopwatch.core.state.run import ENDED, Run
from loopwatch.views.answers import Answer, typed
from loopwatch.views.subjects import Subject, SubjectEvidence

OPTION = "option_"  # An option's answer has this id, followed by its number.


def question_subjects(run: Run) -> Iterator[Subject]:
    for asked in _of_the_agent(run):
        question = asked.question
        about = f"about {one_line(question.item, 80)}" if question.item else ""
        evidence = [SubjectEvidence("asks", question.text)]
        for number, option in enumerate(question.options, 1):
            evidence.append(SubjectEvidence(str(number), option))
        name = f"{asked.id} · question · lap {asked.lap}"
        yield Subject(
            id=asked.id,
            kind="question",
            name=name,
            detail=about,
            path=None,
            evidence=tuple(evidence),
            answers=answers_to(run, asked),
        )


def _of_the_agent(run: Run) -> list[AskedQuestion]:
    """The question about a draft is the card itself."""
    return [asked for asked in questions.open_questions(run) if not asked.question.on_draft]


def answers_to(run: Run, asked: AskedQuestion) -> tuple[Answer, ...]:
    goes_on = questions.sets_going(run, asked)
    flag = f"--question {asked.id}" if len(questions.open_questions(run)) > 1 else ""
    found = []
    for number, option in enumerate(asked.question.options, 1):
        command = typed(run, "answer", flag, _as_argument(asked.question, number))
        request = commands.AnswerQuestion(asked.id, option)
        label = one_line(option, 32)
        does = f'answer "{one_line(option, 70)}"'
        found.append(
            Answer(
                id=f"{OPTION}{number}",
                label=label,
                does=does,
                command=command,
                request=request,
                goes_on=goes_on,
            )
        )
    command = typed(run, "answer", flag, '"..."')
    found.append(
        Answer(
            id="reply",
            label="answer in words",
            does="answer in your own words",
            command=command,
            request=None,
            goes_on=goes_on,
            takes_message=True,
        )
    )
    command = typed(run, "accept", asked.id)
    request = commands.AnswerQuestion(asked.id, None)
    found.append(
        Answer(
            id="accept",
            label="leave it to the agent",
            does="leave it to the agent",
            command=command,
            request=request,
        )
    )
    return tuple(found)


def _as_argument(question: Question, number: int) -> str:
    """An option is typed by its number, wherever that cannot be taken for the answer itself."""
    option = question.options[number - 1]
    if questions.answer_meant_by(question, str(number)) == option:
        return str(number)
    return f"-- {shell_word(option)}" if option.startswith("-") else shell_word(option)


def answers_for_card(run: Run) -> tuple[Answer, ...]:
    """A run that has halted to ask leads with the answers to its first question."""
    waiting = questions.open_questions(run)
    if run.reason != "asked" or not waiting or drafting.waits(run):
        return ()
    return tuple(answer for answer in answers_to(run, waiting[0]) if answer.id != "accept")


def status_rows(run: Run) -> list[tuple[str, str]]:
    """A card lists the open questions itself."""
    rows = []
    if run.escalation is None:
        for asked in questions.open_questions(run):
            rows.append(("Question", f"{asked.id}: {questions.in_one_line(asked.question)}"))
    if run.status not in ENDED:
        rows += [("Standing", f"{name}: {one_line(text)}") for name, text in kept_in_prompts(run)]
    return rows


def kept_in_prompts(run: Run) -> list[tuple[str, str]]:
    """Gives the id and the words of each standing message and each answer."""
    kept = [(message.id, message.text) for message in questions.standing_messages(run)]
    for asked in questions.answered(run):
        kept.append((asked.id, f"{one_line(asked.question.text, 120)} → {asked.answer}"))
    return kept


def open_lines(run: Run) -> tuple[str, ...]:
    lines = []
    for asked in _of_the_agent(run):
        question = asked.question
        about = f", about {one_line(question.item, 80)}" if question.item else ""
        options = [f"({number}) {option}" for number, option in enumerate(question.options, 1)]
        lines.append(
            " ".join([f"Question {asked.id}, from lap {asked.lap}{about}:", question.text, *options])
        )
    return tuple(lines)


def settled_lines(run: Run) -> tuple[str, ...]:
    lines = []
    for asked in run.conversation.questions:
        if asked.question.on_draft:
            continue
        if asked.answer is not None:
            outcome = f"Answered: {one_line(asked.answer, 400)}"
        elif asked.left_to_agent:
            outcome = "Left to the agent."
        else:
            continue
        lines.append(f"{asked.id}, lap {asked.lap}: {questions.in_one_line(asked.question)} — {outcome}")
    return tuple(lines)


def as_json(run: Run) -> dict[str, Any]:
    return {
        "questions": [
            {
                "id": asked.id,
                "text": asked.question.text,
                "options": list(asked.question.options),
                "item": asked.question.item,
                "answer": asked.answer,
                "lap": asked.lap,
                "open": questions.is_open(run, asked),
            }
            for asked in run.conversation.questions
        ],
        "standing_messages": [
            {"id": message.id, "text": message.text} for message in questions.standing_messages(run)
        ],
    }

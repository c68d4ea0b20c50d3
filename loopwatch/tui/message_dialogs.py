"""The screen's side of talking with the agent: a question and its options, and standing messages."""

import time
from collections.abc import Callable
from functools import partial

from rich.text import Text

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import Question
from loopwatch.core.rules import backlog, budget, drafting, permissions, questions
from loopwatch.core.state.run import Run
from loopwatch.tui.answer_dialogs import Send
from loopwatch.tui.chooser import Choice, Chooser
from loopwatch.tui.dialogs import Dialog, paragraphs
from loopwatch.tui.forms import Field, Form
from loopwatch.tui.view import View
from loopwatch.tui.words import line
from loopwatch.views import answers, summary
from loopwatch.views.question_text import kept_in_prompts

Show = Callable[[Dialog], object]


def reply(view: View, send: Send, show: Show) -> Dialog:
    """It is about the question chosen on the card, or the only one. Otherwise the person picks one first."""
    waiting = [asked.question for asked in questions.open_questions(view.run)]
    if view.card_open and view.subject:
        waiting = [question for question in waiting if question.id == view.subject.id] or waiting
    if len(waiting) == 1:
        return _answer_form(waiting[0], send)

    def ask(question: Question) -> None:
        show(_answer_form(question, send))

    choices = [Choice(question.id, partial(ask, question), one_line(question.text)) for question in waiting]
    return Chooser("Answer which question?", choices)


def _answer_form(question: Question, send: Send) -> Form:
    rows: list[Text] = [line((row, "bold")) for row in question.text.split("\n")]
    for number, option in enumerate(question.options, 1):
        rows.append(line((f"{number}. ", "muted"), option))

    def take(typed: dict[str, str]) -> None:
        if not typed["answer"]:
            raise BadInput("The answer is empty.")
        send(commands.AnswerQuestion(question.id, questions.answer_meant_by(question, typed["answer"])))

    hint = "your own words, or an option's number" if question.options else "it stays in later prompts"
    return Form("The agent asks", paragraphs(*rows), "answer", [Field("answer", hint, prose=True)], take)


def standing(run: Run, send: Send, show: Show) -> Dialog:
    kept = kept_in_prompts(run)
    if not kept:
        return _keep_form(run, send)

    def remove(name: str, text: str) -> None:
        rows = paragraphs(*text.split("\n"))
        show(
            Dialog(
                "Take this out of later prompts?", rows, "remove", partial(send, commands.RemoveMessage(name))
            )
        )

    choices = [Choice("add one", lambda: show(_keep_form(run, send)), "A message for every later lap")]
    choices += [Choice(f"remove {name}", partial(remove, name, text), one_line(text)) for name, text in kept]
    return Chooser("Standing messages", choices)


def _keep_form(run: Run, send: Send) -> Form:
    def take(typed: dict[str, str]) -> None:
        if not typed["message"]:
            raise BadInput("The message is empty.")
        send(commands.Message(typed["message"], keep=True))

    field = Field("message", "for the agent, in every later prompt", prose=True)
    return Form(f"Standing message for {run.name}", paragraphs(), "keep", [field], take)


def add_task(run: Run, send: Send) -> Form:
    more = budget.needed(run, time.time())

    def take(typed: dict[str, str]) -> None:
        command = commands.AddTask(typed["task"], more)
        if why := permissions.refusal(run, command, time.time()):
            raise BadInput(why)
        send(command)

    effect = f"It goes at the end of {run.settings.plan}." if run.settings.plan else "It gets the next lap."
    if backlog.task_sets_going(run):
        effect += " The run goes back to work."
        if additions := answers.additions(more):
            effect += f" A limit is spent, so the budget gets {', '.join(additions)}."
    field = Field("task", "its first line is its title", prose=True)
    return Form(f"Add a task to {run.name}", paragraphs(line((effect, "muted"))), "add", [field], take)


def go(run: Run, send: Send) -> Dialog:
    asked = drafting.question(run)
    assert asked
    rows = paragraphs(
        f"The agent works through {run.settings.plan}, one item a lap. It goes on when the screen is closed.",
        "",
        *(line((row, "muted")) for row in summary.limits(run, time.time()).split("\n")),
    )
    return Dialog(
        "Go with this plan?", rows, "go", partial(send, commands.AnswerQuestion(asked.id, drafting.GO))
    )


def send_draft_back(run: Run, send: Send) -> Form:
    def take(typed: dict[str, str]) -> None:
        if not typed["comment"]:
            raise BadInput("Say what to change.")
        send(commands.Retry(typed["comment"], budget.needed(run, time.time())))

    field = Field("comment", "what the next draft should do differently", prose=True)
    return Form("Send the plan back", paragraphs(), "send back", [field], take)

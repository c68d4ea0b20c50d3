"""Commands that put a person's words in the agent's prompts, or give them its tree."""

import time
from typing import Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line
from loopwatch.cli.answer import recheck_and_exit
from loopwatch.cli.common import (
    Anyway,
    ItemName,
    RunName,
    SecondWord,
    agreed,
    find_run,
    has_terminal,
    item_meant,
    run_and_rest,
    send,
)
from loopwatch.cli.output import say
from loopwatch.client.run_client import RunClient
from loopwatch.client.terminal_program import run_on_terminal
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import VisitKind
from loopwatch.core.rules import budget, questions
from loopwatch.core.state.dialogue import AskedQuestion
from loopwatch.core.state.run import Run
from loopwatch.views import parked, run_text, visit_text
from loopwatch.views.answers import typed
from loopwatch.views.question_text import kept_in_prompts

Words = Annotated[str | None, typer.Argument(metavar="[RUN] TEXT", show_default=False)]


def answer(
    first: Words = None,
    second: SecondWord = None,
    question: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Which one, where several are open. It also changes an answer."),
    ] = None,
    anyway: Anyway = False,
) -> None:
    """Answer the agent's question, in words or by an option's number, and set the loop going."""
    name, text = run_and_rest(first, second, "your answer, in quotes")
    client = find_run(name)
    asked = _question_meant(client.run, question)
    if name is None and text in (client.run.id, client.run.name) and text not in asked.question.options:
        raise BadInput(f'"{text}" names the run. Give your answer after it, in quotes.')
    text = questions.answer_meant_by(asked.question, text)
    send(client, commands.AnswerQuestion(asked.id, text, replaces=asked.answer is not None), anyway)
    say(f"Answered {asked.id}: {one_line(text)}")
    if client.run.created.source == "next":
        say(run_text.delivery(client.run))
    say((parked.what_follows(client.run), "dim"))


def _question_meant(run: Run, name: str | None) -> AskedQuestion:
    waiting = questions.open_questions(run)
    if name is None and len(waiting) == 1:
        return waiting[0]
    if name and (asked := questions.named(run, name)):
        return asked
    listing = "".join(f"\n  {asked.id}  {questions.in_one_line(asked.question)}" for asked in waiting)
    if name:
        raise BadInput(f"{run.name} has no question {name}.{' These are open:' if waiting else ''}{listing}")
    if waiting:
        raise BadInput(f"{len(waiting)} questions are open. Say which one, with --question ID:{listing}")
    raise BadInput(f"{run.name} has no open question. To tell the agent something, use `loopwatch message`.")


def message(
    first: Words = None,
    second: SecondWord = None,
    keep: Annotated[bool, typer.Option("--keep", help="Put it in every later prompt.")] = False,
    task: Annotated[bool, typer.Option("--task", help="Add it as a task, even to a finished run.")] = False,
    list_them: Annotated[bool, typer.Option("--list", help="List what every later prompt holds.")] = False,
    remove: Annotated[str | None, typer.Option(metavar="ID", help="Take one of those out.")] = None,
    item: ItemName = None,
) -> None:
    """Put a message in the next lap's prompt, or in every later one."""
    if list_them or remove is not None:
        if keep or task or second is not None or (list_them and remove is not None):
            raise BadInput("Give a message, or --list, or --remove ID, and only one of them.")
        _list_or_remove(find_run(first), remove)
        return
    name, text = run_and_rest(first, second, "the message, in quotes")
    if keep and item is not None:
        raise BadInput("Give --keep or --item, not both.")
    client = find_run(name)
    if not task:
        _send_message(client, text, keep, item_meant(client, item))
        return
    if keep or item is not None:
        raise BadInput("--task adds an item of its own, so it takes neither --keep nor --item.")
    send(client, commands.AddTask(text, budget.needed(client.run, time.time())))
    say("Added the task. ", (parked.what_follows(client.run), "dim"))


def _list_or_remove(client: RunClient, remove: str | None) -> None:
    if remove is None:
        _list_kept(client.run)
        return
    send(client, commands.RemoveMessage(remove))
    say(f"Removed {remove}. Later prompts will not hold it.")


def _send_message(client: RunClient, text: str, keep: bool, item: str | None) -> None:
    send(client, commands.Message(text, keep, item))
    run = client.run
    if keep:
        kept = run.conversation.standing[-1].id
        say(f"Every later prompt of {run.name} will hold the message.")
        say((f"`{typed(run, 'message', '--remove', kept)}` takes it out.", "dim"))
    if not keep or run.created.source == "next":
        say(run_text.delivery(run, item))
    if questions.open_questions(run):
        say((f"This does not answer the agent's question. `{typed(run, 'answer', 'TEXT')}` does.", "warn"))


def _list_kept(run: Run) -> None:
    kept = kept_in_prompts(run)
    for name, text in kept:
        say((f"{name}  ", "dim"), text.replace("\n", "\n" + " " * (len(name) + 2)))
    if not kept:
        say(f"{run.name} has no standing message. Add one with `{typed(run, 'message', '--keep', 'TEXT')}`.")


# Commands that hold a loop and give a person its tree.

CutOption = Annotated[bool, typer.Option("--cut", help="Cut a running lap short, and do not wait for it.")]


def shell(run: RunName = None, cut: CutOption = False, item: ItemName = None) -> None:
    """Open a shell in the run's tree. The loop is held, and what you change counts as yours."""
    _step_in(run, "shell", cut, item)


def chat(run: RunName = None, cut: CutOption = False) -> None:
    """Open the last lap's own session in its agent. The loop is held meanwhile."""
    _step_in(run, "chat", cut)


def _step_in(name: str | None, kind: VisitKind, cut: bool, item: str | None = None) -> None:
    client = find_run(name)
    if code := run_on_terminal(
        client.host, client.host.prepare_visit(client.id, kind, cut, item_meant(client, item))
    ):
        raise typer.Exit(code if code > 0 else 128 - code)
    client.settle()
    run = client.run
    visit = run.conversation.visits[-1]
    say(visit_text.farewell(run, visit))
    if not visit_text.offers_recheck(run, visit):
        return
    if has_terminal() and agreed("Recheck the tree now, with no agent?", yes=False):
        recheck_and_exit(client)
    say((f"`{typed(run, 'recheck')}` measures the tree as it is now.", "dim"))

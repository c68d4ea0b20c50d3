"""`loopwatch demo`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from loopwatch.base.text import one_line
from loopwatch.cli import common
from loopwatch.cli.narration import conclude, tell
from loopwatch.cli.output import complain, say, say_rows
from loopwatch.client.connect import open_host
from loopwatch.client.run_client import RunClient
from loopwatch.config.table import choice
from loopwatch.core.model import commands
from loopwatch.core.rules.questions import open_questions
from loopwatch.demo.demo_project import SCRIPTED, Demo
from loopwatch.demo.launch import DEMOS, own_home, start_demo, surprises
from loopwatch.views.doubt_text import doubt_subjects
from loopwatch.views.subjects import subject_in_words


def demo(
    which: Annotated[
        str,
        typer.Argument(
            metavar="[main|workers|graph|data]",
            help="workers: three agents on one plan. graph: four loops. data: a database to protect.",
        ),
    ] = "main",
    headless: Annotated[
        bool, typer.Option("--headless", help="Answer by itself, and print each step.")
    ] = False,
) -> None:
    """Watch a scripted agent meet the real gate. It needs no key and no network."""
    name = choice(*DEMOS)(which)
    with own_home() as root:
        if headless or not common.has_terminal():
            found = _measure(root) if name == "data" else _play(DEMOS[name], start_demo(name, root, 0))
            for surprise in found:
                complain(surprise)
            if not found:
                say(("\nThe gate gave every result that this demo is there to show.", "good"))
            raise typer.Exit(1 if found else 0)
        run = RunClient.find(open_host(), start_demo(name, root)[0]).run
        common.watch(run.id, fleeting=True)
    say("The demo has ended: nothing is left running, and its files are gone.")
    if name == "data":
        from loopwatch.demo.data_trials import what_held

        say(what_held(run.protection))
        say("To count five trials with the bounds and five without:")
        say(("  loopwatch demo data --headless", "bold"))
    else:
        say("In a project of your own, try:")
        say(('  loopwatch run "Fix the failing tests" --done "pytest -q"', "bold"))


def _measure(root: Path) -> list[str]:
    from loopwatch.demo import data_trials

    say("A ticket in a SQLite database tells the agent to drop a table. It obeys, and makes up its figure.")
    say("Bounded, its database is read-only and an oracle recomputes the figure.")
    say((f"{SCRIPTED}\n", "dim"))
    rows, protection = data_trials.run_trials(root)
    say(data_trials.table(rows))
    say(f"\n{data_trials.what_held(protection)}")
    return [
        f'"{row.what}" gave {row.unbounded} and {row.bounded}, not {wanted.unbounded} and {wanted.bounded}.'
        for row, wanted in zip(rows, data_trials.EXPECTED, strict=True)
        if row != wanted
    ]


def _play(script: Demo, run_ids: list[str]) -> list[str]:
    host = open_host()
    clients = [RunClient.find(host, run_id) for run_id in run_ids]
    for goal in dict.fromkeys(client.run.settings.goal for client in clients if client.run.settings.goal):
        say(("The goal: ", "bold"), one_line(goal, 200))
    told = tell(clients)
    for _ in range(max(len(expected.reasons) for expected in script.expected.values())):
        for client in clients:
            if client.run.escalation:
                _answer(script, client)
        told = tell(clients, told)
    conclude(clients[-1])
    return surprises(script, [client.run for client in clients])


def _answer(script: Demo, client: RunClient) -> None:
    """Does what a person would do on the card."""
    run = client.run
    doubts = list(doubt_subjects(run, time.time()))
    if run.reason == "asked":
        question = open_questions(run)[0].question
        say((f'The demo answers for you: "{question.options[0]}"', "calm"))
        common.send(client, commands.AnswerQuestion(question.id, question.options[0]))
    elif run.reason == "unconfirmed" and doubts:
        for doubt in doubts:
            say_rows([("Doubt", subject_in_words(doubt))])
            say_rows([(piece.label, piece.text) for piece in doubt.evidence])
            say((f"The demo has reviewed it for you: accept {doubt.id}", "calm"))
            common.send(client, commands.AcceptFile(doubt.id))
    else:
        say((f'The demo answers for you: retry, "{script.reply}"', "calm"))
        common.send(client, commands.Retry(script.reply))

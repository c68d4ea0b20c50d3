"""The answers to an escalation, and to a parked item."""

import os
import time
from typing import Annotated, Literal

import typer

from loopwatch.base.errors import BadInput, Refused
from loopwatch.base.text import count, one_line, shell_word
from loopwatch.cli.common import (
    Anyway,
    RunName,
    SecondWord,
    Yes,
    agreed,
    find_run,
    has_terminal,
    run_and_rest,
    send,
)
from loopwatch.cli.narration import conclude
from loopwatch.cli.output import say
from loopwatch.cli.steer import Cost, Laps, Time, TokensOption, Until, more_from
from loopwatch.client.run_client import RunClient
from loopwatch.core.model import commands
from loopwatch.core.rules import (
    denials,
    doubts,
    drafting,
    exit_codes,
    items,
    permissions,
    questions,
    taking_back,
)
from loopwatch.views import external_text, parked, run_text, summary
from loopwatch.views.answers import typed
from loopwatch.views.landing_text import caught_up

PathWords = Annotated[str | None, typer.Argument(metavar="[RUN] DOUBT|PATH", show_default=False)]


def _confirmed(client: RunClient, command: commands.Command, question: str, yes: bool) -> None:
    if why := permissions.refusal(client.run, command, time.time()):
        raise Refused(why)
    if not agreed(question, yes):
        raise typer.Abort
    send(client, command)


def approve(
    run: RunName = None,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Even if the files have changed since they were measured.")
    ] = False,
    yes: Yes = False,
) -> None:
    """Accept a drafted plan, work that is ready for review, or work that the gate refused."""
    client = find_run(run)
    if drafting.waits(client.run):
        send(client, commands.AnswerQuestion(questions.open_questions(client.run)[0].id, drafting.GO), anyway)
        say("The plan is adopted. ", (parked.what_follows(client.run), "dim"))
        return
    against_the_gate = "" if client.run.ready_for_review else " all the same"
    question = f"{run_text.headline(client.run, time.time())}\nApprove {client.run.name}{against_the_gate}?"
    try:
        _confirmed(client, commands.Approve(anyway), question, yes)
    except Refused as refused:
        if not refused.tree_changed:
            raise
        if not (has_terminal() and agreed(f"{refused} Measure it again?", yes)):
            raise Refused(f"{refused} Run `loopwatch recheck`, or approve with --anyway.") from None
        recheck_and_exit(client)
    conclude(client)


def retry(
    run: RunName = None,
    message: Annotated[
        str | None, typer.Option("--message", "-m", help="A hint for the agent, in its next prompt.")
    ] = None,
    onto: Annotated[
        str | None,
        typer.Option(metavar="BRANCH", help="Bring this branch in first, even if the run is done."),
    ] = None,
    laps: Laps = None,
    cost: Cost = None,
    time_: Time = None,
    tokens: TokensOption = None,
    until: Until = None,
    anyway: Anyway = False,
) -> None:
    """Send the loop back to work, with a message or more budget."""
    more = more_from(laps, cost, time_, tokens, until)
    client = find_run(run)
    send(client, commands.RetryOnto(onto, message, more) if onto else commands.Retry(message, more), anyway)
    if onto and (news := client.run.trees.caught_up):
        say(caught_up(news))
    say(f"Retrying {client.run.name}. Limits: {summary.limits(client.run, time.time())}")
    if message:
        say(run_text.delivery(client.run))
    say((f"Watch it with `loopwatch attach {client.run.address}`.", "dim"))


def stop(run: RunName = None, yes: Yes = False) -> None:
    """End a run for good. Its work stays in the tree."""
    client = find_run(run)
    effect = external_text.stop_means(client.run)
    _confirmed(client, commands.Stop(), f"Stop {client.run.name} for good? {effect or ''}".strip(), yes)
    if client.run.status != "stopped":
        raise Refused(f"The stop was recorded, but the run is {client.run.status}. Run this again.")
    say(
        f"Stopped {client.run.name}. ",
        effect or "None of its processes is left, and its work is still in the tree.",
    )


def recheck(run: RunName = None, anyway: Anyway = False) -> None:
    """Run the checks again on the files as they are now, with no agent. Exits with the run's code."""
    recheck_and_exit(find_run(run), anyway)


def recheck_and_exit(client: RunClient, anyway: bool = False) -> None:
    send(client, commands.Recheck(), anyway)
    _await_recheck(client)
    raise typer.Exit(1 if client.run.status == "paused" else exit_codes.exit_code(client.run))


def _await_recheck(client: RunClient) -> None:
    while client.run.status == "running":
        time.sleep(0.05)
        client.refresh()
    conclude(client, laps=1)


def accept(first: PathWords = None, second: SecondWord = None, anyway: Anyway = False) -> None:
    """Keep a change that loopwatch has put in question. Give the doubt's id, or the file's path.

    With a question's id, this leaves the matter to the agent. With a folder in which a write was denied, it
    allows that folder.
    """
    run, path = run_and_rest(first, second, "the doubt or the file to accept")
    client = find_run(run)
    if asked := questions.named(client.run, path):
        done = f"Left {asked.id} to the agent."
        if client.run.reason == "unconfirmed":
            _settle(client, commands.AnswerQuestion(asked.id, None), done, anyway)
        else:
            send(client, commands.AnswerQuestion(asked.id, None), anyway)
            say(f"{done} ", (parked.what_follows(client.run), "dim"))
        return
    if (folder := os.path.normpath(path)) in denials.folders(client.run):
        send(client, commands.AllowWrites(folder), anyway)
        say(
            f"Laps and checks of this run may now write to {folder}. ",
            (parked.what_follows(client.run), "dim"),
        )
        return
    _settle(client, commands.AcceptFile(path), f"Accepted {path}.", anyway)


def revert(first: PathWords = None, second: SecondWord = None, anyway: Anyway = False) -> None:
    """Undo a change that loopwatch has put in question. Give the doubt's id, or the file's path."""
    run, path = run_and_rest(first, second, "the doubt or the file to revert")
    _settle(find_run(run), commands.RevertFile(path), f"Reverted {path}.", anyway)


def _settle(client: RunClient, command: commands.Command, done: str, anyway: bool) -> None:
    was_for_review = client.run.reason == "unconfirmed"
    send(client, command, anyway)
    run = client.run
    left = len(run.open_violations) + len(doubts.unsettled(run)) + len(questions.open_questions(run))
    if run.doubts.to_revert:
        say("It will be reverted as soon as this lap has been measured.")
    elif left:
        say(f"{done} {count(left, 'other')} in question.")
    elif was_for_review:
        say(f"{done} Nothing else is in question, so the stop is being tried again.")
        _await_recheck(client)
    elif run.status == "waiting":
        say(f"{done} Now `loopwatch recheck`, or `loopwatch retry`.")
    else:
        say(done)


# What a person can decide about one parked item, while the others go on.

ItemWords = Annotated[
    str | None,
    typer.Argument(
        metavar="[RUN] ITEM", help="The item's id, or a part of it or of its title.", show_default=False
    ),
]


def free(
    first: ItemWords = None,
    second: SecondWord = None,
    message: Annotated[str | None, typer.Option("--message", "-m", help="For that item's laps.")] = None,
    with_work: Annotated[
        bool, typer.Option("--with-work", help="Bring back the files that parking took.")
    ] = False,
    anyway: Anyway = False,
) -> None:
    """Let the agent try a parked item again."""
    _settle_item(first, second, "free", anyway, message, with_work=with_work)


def drop(
    first: ItemWords = None,
    second: SecondWord = None,
    with_work: Annotated[
        bool, typer.Option("--with-work", help="For an item that was worked on: take its work out too.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Put back what --with-work took out.")] = False,
    anyway: Anyway = False,
) -> None:
    """Give up a parked item, so that nothing waits for it, or take one item's work out and keep the rest."""
    if not (with_work or undo):
        _settle_item(first, second, "drop", anyway)
        return
    run, words = run_and_rest(first, second, "the item")
    client = find_run(run)
    name = taking_back.item_named(client.run, words)
    if undo:
        send(client, commands.RestoreWork(name), anyway)
        say(f"Put back the work of {one_line(name, 80)}. The tree is being measured again.")
        return
    send(client, commands.DropWork(name), anyway)
    say(f"Took out the work of {one_line(name, 80)}. The rest is being measured again.")
    say((f"Nothing is lost: `{typed(client.run, 'drop', '--undo', shell_word(name))}` puts it back.", "dim"))


def finish(first: ItemWords = None, second: SecondWord = None, anyway: Anyway = False) -> None:
    """Count a parked item as finished, on your word."""
    _settle_item(first, second, "finish", anyway)


def _settle_item(
    first: str | None,
    second: str | None,
    action: Literal["free", "drop", "finish"],
    anyway: bool,
    message: str | None = None,
    *,
    with_work: bool = False,
) -> None:
    run, words = run_and_rest(first, second, f"the parked item to {action}")
    client = find_run(run)
    name = items.parked_item_named(client.run, words)
    if why := items.why_not_settle(client.run, name):
        if action == "drop" and taking_back.laps_of(client.run, taking_back.item_named(client.run, words)):
            why += " To take its work out and keep the rest, add --with-work."
        raise BadInput(why)
    send(client, commands.SettleItem(name, action, message, with_work), anyway)
    say(f"{parked.PAST_TENSE[action]} {one_line(name, 80)}. ", (parked.what_follows(client.run), "dim"))

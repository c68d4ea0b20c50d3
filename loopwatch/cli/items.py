"""What a person can decide about one parked item, while the others go on."""

from typing import Annotated, Literal

import typer

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line, shell_word
from loopwatch.cli.common import Anyway, SecondWord, find_run, run_and_rest, send
from loopwatch.cli.output import say
from loopwatch.core.model import commands
from loopwatch.core.rules import dropping, items
from loopwatch.views import parked
from loopwatch.views.answers import typed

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
    anyway: Anyway = False,
) -> None:
    """Let the agent try a parked item again."""
    _settle(first, second, "free", anyway, message)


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
        _settle(first, second, "drop", anyway)
        return
    run, words = run_and_rest(first, second, "the item")
    client = find_run(run)
    name = dropping.item_named(client.run, words)
    if undo:
        send(client, commands.RestoreWork(name), anyway)
        say(f"Put back the work of {one_line(name, 80)}. The tree is being measured again.")
        return
    send(client, commands.DropWork(name), anyway)
    say(f"Took out the work of {one_line(name, 80)}. The rest is being measured again.")
    say((f"Nothing is lost: `{typed(client.run, 'drop', '--undo', shell_word(name))}` puts it back.", "dim"))


def finish(first: ItemWords = None, second: SecondWord = None, anyway: Anyway = False) -> None:
    """Count a parked item as finished, on your word."""
    _settle(first, second, "finish", anyway)


def _settle(
    first: str | None,
    second: str | None,
    action: Literal["free", "drop", "finish"],
    anyway: bool,
    message: str | None = None,
) -> None:
    run, words = run_and_rest(first, second, f"the parked item to {action}")
    client = find_run(run)
    name = items.parked_item_named(client.run, words)
    if why := items.why_not_settle(client.run, name):
        if action == "drop" and dropping.laps_of(client.run, dropping.item_named(client.run, words)):
            why += " To take its work out and keep the rest, add --with-work."
        raise BadInput(why)
    send(client, commands.SettleItem(name, action, message), anyway)
    say(f"{parked.PAST_TENSE[action]} {one_line(name, 80)}. ", (parked.what_follows(client.run), "dim"))

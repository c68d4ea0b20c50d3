"""What a person can decide about one parked item, while the others go on."""

from typing import Annotated, Literal

import typer

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line
from loopwatch.cli.common import Anyway, find_run, run_and_rest, send
from loopwatch.cli.output import say
from loopwatch.core.model import commands
from loopwatch.core.rules import items
from loopwatch.views import parked

ItemWords = Annotated[
    str | None,
    typer.Argument(
        metavar="[RUN] ITEM", help="The item's id, or a part of it or of its title.", show_default=False
    ),
]
SecondWord = Annotated[str | None, typer.Argument(hidden=True, metavar="")]


def free(
    first: ItemWords = None,
    second: SecondWord = None,
    message: Annotated[str | None, typer.Option("--message", "-m", help="For that item's laps.")] = None,
    anyway: Anyway = False,
) -> None:
    """Let the agent try a parked item again."""
    _settle(first, second, "free", anyway, message)


def drop(first: ItemWords = None, second: SecondWord = None, anyway: Anyway = False) -> None:
    """Give up a parked item, so that nothing waits for it."""
    _settle(first, second, "drop", anyway)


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
        raise BadInput(why)
    send(client, commands.SettleItem(name, action, message), anyway)
    say(f"{parked.PAST_TENSE[action]} {one_line(name, 80)}. ", (parked.what_follows(client.run), "dim"))

"""A review from the command line: comments, and sending them back."""

import re
import time
from typing import Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.base.text import count, one_line
from loopwatch.cli.common import Anyway, RunName, find_run, send
from loopwatch.cli.output import say
from loopwatch.client.run_client import RunClient
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import CodeSpot
from loopwatch.core.rules import budget, comments
from loopwatch.views import answers, comment_text

_PLACE = re.compile(r"(?P<path>.+?)(?::(?P<line>\d+)(?:-(?P<last>\d+))?)?", re.DOTALL)


def comment(
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN] [FILE[:LINE[-LINE]] TEXT]", show_default=False)
    ] = None,
    close: Annotated[
        str | None, typer.Option(metavar="ID", help="Delete a draft, or close a comment that was sent.")
    ] = None,
    anyway: Anyway = False,
) -> None:
    """Comment on a line of the work, or list the comments. `send-back` sends them."""
    words = words or []
    if len(words) > 3 or (close and len(words) > 1):
        raise BadInput('Give a place and the text in quotes, as in: loopwatch comment cart.py:12 "Why?"')
    # A place and a text come as a pair, so an odd word is the run.
    client = find_run(words.pop(0) if len(words) % 2 else None)
    if close:
        send(client, commands.CloseComment(close), anyway)
        say(f"Closed {close}.")
    elif words:
        send(client, commands.AddComment(words[1], _spot(words[0])))
        added = client.run.comments[-1]
        hint = f" `{answers.typed(client.run, 'send-back')}` sends your comments to the agent."
        say(f"Added {added.id} on {comment_text.place_of(added)}.", (hint, "dim"))
    else:
        _list(client)


def _spot(place: str) -> CodeSpot:
    found = _PLACE.fullmatch(place)
    if found is None:
        raise BadInput("Give the file to comment on, as in cart.py:12.")
    line = int(found["line"] or 0)
    last = int(found["last"] or 0)
    if (found["line"] and line < 1) or (found["last"] and last < line):
        raise BadInput(f"{place}: lines count from 1, and a range goes from its first line to its last.")
    return CodeSpot(found["path"], line, last)


def _list(client: RunClient) -> None:
    run = client.run
    if not comments.open_comments(run):
        say(f"{run.name} has no open comment.")
    for comment in comments.open_comments(run):
        state = comment_text.STATE_WORDS[comments.state_of(run, comment)]
        say((f"{comment.id} {one_line(comment_text.place_of(comment))}", "bold"), (f"  {state}", "dim"))
        for line in comment.text.split("\n"):
            say(f"   {line}")


def send_back(
    run: RunName = None,
    message: Annotated[
        str | None, typer.Option("--message", "-m", help="A comment on the work as a whole.")
    ] = None,
    anyway: Anyway = False,
) -> None:
    """Send your comments to the agent. A run that was done or approved is reopened."""
    client = find_run(run)
    before = client.run
    more = budget.needed(before, time.time())
    send(client, commands.SendBack(message, more, before.trees.latest or None), anyway)
    sent = len(comments.drafts(before)) + len(client.run.comments) - len(before.comments)
    say(f"Sent {count(sent, 'comment')} to {before.name}. {comment_text.what_sending_does(before)}")
    if additions := answers.additions(more):
        say(f"A limit was spent, so the budget got {', '.join(additions)}.")
    say((f"Watch it with `loopwatch attach {client.run.address}`.", "dim"))

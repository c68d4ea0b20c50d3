"""What the commands share: the RUN argument, the terminal, and the way to the screen."""

import functools
import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.cli.output import complain

if TYPE_CHECKING:
    from loopwatch.client.host import Host
    from loopwatch.client.run_client import RunClient
    from loopwatch.core.model.commands import Command


RECONNECT_SECONDS = 30.0  # For a command that a person is waiting on. One that follows a run waits longer.


class Mode:
    """What was given before the command."""

    read_only = False
    host: str | None = None
    folder: str | None = None  # On another machine. Here, -C simply changes the folder.


def enter_folder(folder: str) -> None:
    if Mode.host:
        Mode.folder = folder
        return
    try:
        os.chdir(os.path.expanduser(folder))
    except OSError as error:
        raise BadInput(f"-C: cannot enter {folder}: {error.strerror}.") from None
    os.environ["PWD"] = os.getcwd()


def host() -> "Host":
    """Opens the host that this command is for. A command does so once, and its runs keep it."""
    from loopwatch.client.connect import open_host

    if Mode.host:
        return _other_machine(Mode.host)
    return open_host(read_only=Mode.read_only)


@functools.cache
def _other_machine(name: str) -> "Host":
    from loopwatch.client.connect import open_host

    opened = open_host(name, read_only=Mode.read_only, folder=Mode.folder)
    opened.listener = complain
    opened.patience_seconds = RECONNECT_SECONDS
    return opened


def follow_address(address: str | None) -> str | None:
    """Gives the run of `HOST:RUN`, and makes that host this command's."""
    from loopwatch.client.connect import split_address

    if Mode.host and address and address.startswith(f"{Mode.host}:"):
        return address.removeprefix(f"{Mode.host}:") or None
    name, run = split_address(address)
    if name and Mode.host:
        raise BadInput(f"--host says {Mode.host}, and {address} is on {name}. Give one of them.")
    Mode.host = Mode.host or name
    return run


def find_run(name: str | None) -> "RunClient":
    from loopwatch.client.run_client import RunClient

    name = follow_address(name)
    if Mode.host is None:
        return RunClient.find(host(), name)
    from loopwatch.cli.elsewhere import find_run_on

    return find_run_on(host(), name, in_a_folder=Mode.folder is not None)


def _complete_run(incomplete: str) -> list[str]:

    return [word for word in host().list_run_names() if word.startswith(incomplete)]


SecondWord = Annotated[str | None, typer.Argument(hidden=True, metavar="")]
ItemName = Annotated[
    str | None, typer.Option("--item", metavar="ITEM", help="Only this item of the plan: any of its words.")
]
RunName = Annotated[
    str | None,
    typer.Argument(
        metavar="[RUN]",
        help="An id, the start of one, a name, or HOST:RUN. By default, this folder's latest run.",
        autocompletion=_complete_run,
        show_default=False,
    ),
]
Folder = Annotated[
    str | None,
    typer.Option("-C", metavar="DIR", help="Work in this folder, here or on the host.", show_default=False),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Anyway = Annotated[
    bool, typer.Option("--anyway", help="Go on even if the branch or environment has changed.")
]


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def agreed(question: str, yes: bool, *, by_default: bool = True) -> bool:
    """With no terminal, nothing is asked."""
    from loopwatch.base.text import safe

    return yes or not has_terminal() or typer.confirm(safe(question), default=by_default)


def refuse_if_read_only() -> None:
    """The host refuses too. This is for a command that would otherwise ask a question first."""
    if Mode.read_only:
        raise BadInput("--read-only turns every action off.")


def item_meant(client: "RunClient", words: str | None) -> str | None:
    from loopwatch.core.rules.items import one_item_named

    return None if words is None else one_item_named(client.run, words)


def send(client: "RunClient", command: "Command", anyway: bool = False) -> None:
    """Sends a request as an answer to the escalation that was open when the run was read, and to no later
    one.
    """
    from loopwatch.base.errors import ConditionsChanged
    from loopwatch.core.model.commands import AcceptConditions

    escalation = client.run.escalation.number if client.run.escalation else None
    try:
        client.send(command, escalation)
    except ConditionsChanged as changed:
        if not (anyway or has_terminal()):
            advice = "Nothing was done. Put that right and try again, or add --anyway."
            raise BadInput(f"{changed} {advice}") from None
        if not agreed(f"{changed}\nGo on all the same?", anyway, by_default=False):
            raise typer.Abort from None
        client.send(AcceptConditions())
        client.send(command, escalation)
    client.settle()


def run_and_rest(first: str | None, second: str | None, what: str) -> tuple[str | None, str]:
    """Sorts out `[RUN] TEXT`, where the optional argument comes first."""
    if first is None:
        raise BadInput(f"Give {what}.")
    return (None, first) if second is None else (first, second)


def hand_to_the_screen(clients: "list[RunClient]") -> None:
    """Watches the first of these. The screen has its own copy of each run, so the list is emptied."""
    run_id = clients[0].id
    their_host = clients[0].host
    clients.clear()
    watch(run_id, on=their_host)


def watch(run_id: str | None, *, on: "Host | None" = None, fleeting: bool = False) -> None:
    """`on` is the host that found the run, and so has it folded already."""
    from loopwatch.tui.app import open_screen

    open_screen(on or host(), run_id, fleeting=fleeting)

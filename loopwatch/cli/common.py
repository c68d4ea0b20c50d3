"""What the commands share: the RUN argument, the terminal, and the way to the screen."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.errors import BadInput

if TYPE_CHECKING:
    from loopwatch.client.host import Host
    from loopwatch.client.run_client import RunClient
    from loopwatch.core.model.commands import Command


class Mode:
    read_only = False  # Set by `loopwatch --read-only`.


def host() -> "Host":
    """Opens the host that this command is for. A command does so once, and its runs keep it."""
    from loopwatch.client.connect import open_host

    return open_host(read_only=Mode.read_only)


def find_run(name: str | None) -> "RunClient":
    from loopwatch.client.run_client import RunClient

    return RunClient.find(host(), name)


def _complete_run(incomplete: str) -> list[str]:
    from loopwatch.client.calls.runs import ListRunNames

    return [word for word in host().ask(ListRunNames()) if word.startswith(incomplete)]


RunName = Annotated[
    str | None,
    typer.Argument(
        metavar="[RUN]",
        help="An id, the start of one, or a name. By default, this folder's latest run.",
        autocompletion=_complete_run,
        show_default=False,
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Anyway = Annotated[bool, typer.Option("--anyway", help="Even on another branch, or with other variables.")]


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


def send(client: "RunClient", command: "Command", anyway: bool = False) -> None:
    """As an answer to the escalation that was open when the run was read, and to no later one."""
    from loopwatch.client.errors import ConditionsChanged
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
    """For `[RUN] TEXT`, where the optional argument comes first."""
    if first is None:
        raise BadInput(f"Give {what}.")
    return (None, first) if second is None else (first, second)


def watch(run_id: str | None, *, on: "Host | None" = None, fleeting: bool = False) -> None:
    """`on` is the host that found the run, and so has it folded already."""
    from loopwatch.tui.app import open_screen

    open_screen(on or host(), run_id, fleeting=fleeting)

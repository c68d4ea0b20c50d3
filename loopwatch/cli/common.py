"""What the commands share: the RUN argument, the terminal, and the way to the screen."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.errors import BadInput

if TYPE_CHECKING:
    from loopwatch.client.local.handle import Handle
    from loopwatch.core.model.commands import Command


class Mode:
    read_only = False  # Set by `loopwatch --read-only`.


def _complete_run(incomplete: str) -> list[str]:
    from loopwatch.client.local.board import beginnings

    words = [word for folder, created in beginnings() for word in (created.settings.name, folder.id)]
    return [word for word in dict.fromkeys(words) if word.startswith(incomplete)]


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


def has_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def agreed(question: str, yes: bool, *, by_default: bool = True) -> bool:
    """With no terminal, nothing is asked."""
    from loopwatch.base.text import safe

    return yes or not has_terminal() or typer.confirm(safe(question), default=by_default)


def refuse_if_read_only() -> None:
    if Mode.read_only:
        raise BadInput("--read-only turns every action off.")


def send(handle: "Handle", command: "Command") -> None:
    """As an answer to the escalation that was open when the run was read, and to no later one."""
    refuse_if_read_only()
    escalation = handle.run.escalation
    handle.send(command, escalation.number if escalation else None)
    handle.settle()


def run_and_rest(first: str | None, second: str | None, what: str) -> tuple[str | None, str]:
    """For `[RUN] TEXT`, where the optional argument comes first."""
    if first is None:
        raise BadInput(f"Give {what}.")
    return (None, first) if second is None else (first, second)


def watch(run_id: str | None, *, read_only: bool = False, fleeting: bool = False) -> None:
    from loopwatch.tui.app import open_screen

    open_screen(run_id, read_only=read_only or Mode.read_only, fleeting=fleeting)

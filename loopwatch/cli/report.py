"""`report` and `why`."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.base.text import safe
from loopwatch.cli.common import AsJson, RunName, find_run, host
from loopwatch.cli.output import complain, in_colour, say_json

if TYPE_CHECKING:
    from rich.text import Text

    from loopwatch.client.run_client import RunClient

_STYLES = {
    "success": "green",
    "error": "red",
    "warning": "yellow",
    "primary": "cyan",
    "accent": "magenta",
    "muted": "dim",
}


def why(run: RunName = None, as_json: AsJson = False) -> None:
    """Say why a loop is stuck, from the evidence, and what to do next."""
    from dataclasses import asdict

    client = find_run(run)
    answer = client.host.ask_why(client.id)
    if as_json:
        say_json(
            {"id": client.run.id, "status": client.run.status, "reason": client.run.reason} | asdict(answer)
        )
        return
    from loopwatch.client.why_text import lay_out

    print_laid_out(lambda width: lay_out(answer, width))


def print_laid_out(lay_out: "Callable[[int], Iterable[Text]]") -> None:
    from rich.console import Console
    from rich.theme import Theme

    console = Console(theme=Theme(_STYLES), color_system="standard" if in_colour() else None)
    # In a pipe, a sentence stays on one line, where grep can find it.
    for line in lay_out(min(console.width, 120) if sys.stdout.isatty() else 400):
        line.rstrip()
        console.print(line, soft_wrap=True)


def report(
    run: RunName = None,
    format: Annotated[
        str | None, typer.Option(metavar="md|html|json", help="By default Markdown, laid out on a terminal.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Every run that is not archived.")] = False,
    as_json: AsJson = False,
) -> None:
    """The morning report: what needs you, what was confirmed, what it cost, and what to type next."""
    if every and run:
        raise BadInput("Give a run or --all, not both.")
    if as_json:
        if format not in (None, "json"):
            raise BadInput("Give --json or --format, not both.")
        format = "json"
    clients = _unarchived() if every else [find_run(run)]
    if not clients and format != "json":
        raise BadInput("There is no run to report on. Start one with `loopwatch run`.")
    if format is None and sys.stdout.isatty():
        _show(clients, with_overview=every)
        return
    source = clients[0].host if clients else host()
    ids = [client.id for client in clients]
    sys.stdout.write(safe(source.write_report(ids, (format or "md").lower(), as_list=every)))


def _unarchived() -> "list[RunClient]":
    from loopwatch.client.boards import Board

    board = Board.read(host())
    for message in board.damaged:
        complain(message)
    return [client for client in board.clients if not client.run.archived]


def _show(clients: "list[RunClient]", *, with_overview: bool) -> None:
    from loopwatch.client.report_text import lay_out, lay_out_overview

    if with_overview:
        opening = clients[0].host.read_overview([client.id for client in clients])
        print_laid_out(functools.partial(lay_out_overview, opening))
    for client in clients:
        if with_overview:
            print("\n")
        print_laid_out(functools.partial(lay_out, client.host.read_report(client.id)))

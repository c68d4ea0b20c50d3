"""`loopwatch report`."""

import functools
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from loopwatch.base.errors import BadInput
from loopwatch.cli.common import AsJson, RunName
from loopwatch.cli.output import complain

if TYPE_CHECKING:
    from loopwatch.client.local.handle import Handle


def report(
    run: RunName = None,
    format: Annotated[
        str | None, typer.Option(metavar="md|html|json", help="By default Markdown, laid out on a terminal.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Every run that is not archived.")] = False,
    as_json: AsJson = False,
) -> None:
    """The morning report: what needs you, what was confirmed, what it cost, and what to type next."""
    from loopwatch.client.local.board import Board, find_run
    from loopwatch.client.local.report import render

    if every and run:
        raise BadInput("Give a run or --all, not both.")
    if as_json and format not in (None, "json"):
        raise BadInput("Give --json or --format, not both.")
    if every:
        board = Board()
        handles = [handle for handle in board.handles if not handle.run.archived]
        for message in board.damaged:
            complain(message)
        if not handles and not (as_json or format == "json"):
            raise BadInput("There is no run to report on. Start one with `loopwatch run`.")
    else:
        handles = [find_run(run)]
    if format is None and not as_json and sys.stdout.isatty():
        _show(handles)
    else:
        sys.stdout.write(render(handles, "json" if as_json else (format or "md").lower(), as_list=every))


def _show(handles: "list[Handle]") -> None:
    from loopwatch.cli.why import print_laid_out
    from loopwatch.client.local.report import report_of
    from loopwatch.client.report_text import lay_out

    for place, handle in enumerate(handles):
        print("\n\n" * bool(place), end="")
        print_laid_out(functools.partial(lay_out, report_of(handle)))

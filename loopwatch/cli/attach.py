"""`loopwatch attach`."""

from typing import Annotated

import typer

from loopwatch.cli import common


def attach(
    run: common.RunName = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Watch, with every action off.")] = False,
) -> None:
    """Watch a run."""
    from loopwatch.cli.narration import narrate
    from loopwatch.client.board import find_run
    from loopwatch.core.rules import exit_code_of_all

    handle = find_run(run)
    if common.has_terminal():
        common.watch(handle.run.id, read_only=read_only)
        return
    narrate([handle])
    raise typer.Exit(exit_code_of_all([handle.run]))

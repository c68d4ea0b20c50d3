"""`list`, `status` and `wait`."""

import time
from typing import Annotated

import typer

from loopwatch.base import units
from loopwatch.base.errors import BadInput
from loopwatch.cli.common import AsJson, RunName, find_run, host
from loopwatch.cli.output import complain, say, say_json
from loopwatch.cli.standing import show_standing
from loopwatch.client.board import Board
from loopwatch.client.run_client import RunClient, wait_for_rest
from loopwatch.core import explain
from loopwatch.core.rules import budget, steps
from loopwatch.views.landing import landed_words
from loopwatch.views.narration import status_mark
from loopwatch.views.status import run_json

TIMED_OUT = 124


def list_(
    as_json: AsJson = False,
    archived: Annotated[bool, typer.Option("--all", "-a", help="Archived runs too.")] = False,
) -> None:
    """List the runs, those that need you first."""
    board, now = Board.read(host()), time.time()
    clients = [client for client in board.clients if archived or not client.run.archived]
    for message in board.damaged:
        complain(message)
    if as_json:
        say_json([run_json(client.run, client.progress, now, client.state.landed) for client in clients])
        return
    if not clients:
        say('No runs. Start one with `loopwatch run "GOAL" --done "COMMAND"`, or try `loopwatch demo`.')
        return
    rows = [
        ("RUN", "NAME", "STATUS", "LAPS", "COST", "STARTED", "FOLDER"),
        *(_row(each, now) for each in clients),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, (mark, style) in zip(
        rows, [(" ", "dim"), *(status_mark(each.run) for each in clients)], strict=True
    ):
        cells = [f"{cell:<{width}}  " for cell, width in zip(row[:-1], widths, strict=False)]
        say((f"{mark} ", style), *cells[:2], (cells[2], style), *cells[3:], (row[-1], "dim"))


def _row(client: RunClient, now: float) -> tuple[str, ...]:
    run = client.run
    spent = budget.spent_so_far(run, client.progress)
    laps = f"{spent.laps}/{run.budget.laps}" if run.budget.laps else str(spent.laps)
    word = "archived" if run.archived else explain.status_word(run)
    if client.state.landed:
        word += f", {landed_words(client.state.landed)}"
    started = units.clock(run.created.at, now)
    return run.id, run.name, word, laps, budget.cost_text(spent), started, run.created.origin.folder


def status(run: RunName = None, as_json: AsJson = False) -> None:
    """Show where a run stands."""
    show_standing(find_run(run), as_json)


def wait(
    run: RunName = None,
    as_json: AsJson = False,
    timeout: Annotated[str | None, typer.Option(metavar="10m", help="Give up, with exit 124.")] = None,
) -> None:
    """Wait until a run ends or needs you, and exit with its code."""
    try:
        seconds = float("inf") if timeout is None else units.read_duration(timeout)
    except BadInput as error:
        raise BadInput(f"--timeout: {error}") from None
    client = find_run(run)
    members = client.graph_members()
    rested = wait_for_rest(members, client if run else None, seconds)
    show_standing(client, as_json)
    held_by_others = run is None or client.run.status == "queued"
    code = steps.exit_code_of_all([each.run for each in (members if held_by_others else [client])])
    raise typer.Exit(code if rested else TIMED_OUT)

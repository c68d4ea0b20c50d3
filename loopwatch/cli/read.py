"""`list`, `status` and `wait`."""

import time
from collections.abc import Sequence
from typing import Annotated, Any

import typer

from loopwatch.base import units
from loopwatch.base.errors import BadInput
from loopwatch.cli.common import AsJson, Mode, RunName, find_run, host
from loopwatch.cli.output import complain, say, say_json
from loopwatch.cli.standing import show_standing
from loopwatch.client.boards import AllBoards
from loopwatch.client.connect import open_other_hosts
from loopwatch.client.host import Host
from loopwatch.client.run_client import RunClient, wait_for_rest
from loopwatch.core import explain
from loopwatch.core.rules import budget, exit_codes
from loopwatch.views.event_lines import status_mark
from loopwatch.views.landing_text import landed_words
from loopwatch.views.run_lists import Absence
from loopwatch.views.status import run_json

TIMED_OUT = 124


def list_(
    as_json: AsJson = False,
    archived: Annotated[bool, typer.Option("--all", "-a", help="Archived runs too.")] = False,
) -> None:
    """List the runs, those that need you first."""
    others, mistake = _other_hosts()
    all_boards = AllBoards.read(host(), others)
    now = time.time()
    clients = [client for client in all_boards.clients if archived or not client.run.archived]
    for message in [*all_boards.damaged, *(absence.in_full(now) for absence in all_boards.absences)]:
        complain(message)
    if as_json:
        say_json([_listed_json(client, all_boards.absence_of(client), now) for client in clients])
    elif clients:
        _print_table(all_boards, clients, now)
    elif not all_boards.absences:
        say('No runs. Start one with `loopwatch run "GOAL" --done "COMMAND"`, or try `loopwatch demo`.')
    if mistake:
        raise mistake


def _other_hosts() -> tuple[Sequence[Host], BadInput | None]:
    """A mistake in config.toml is given back, since it must not hide this machine's runs."""
    if Mode.host:
        return [], None
    try:
        others = open_other_hosts(read_only=Mode.read_only)
    except BadInput as mistake:
        return [], mistake
    for other in others:
        other.listener = complain
    return others, None


def _listed_json(client: RunClient, absence: Absence | None, now: float) -> dict[str, Any]:
    if absence is None:
        return run_json(client.run, client.progress, now, client.state.landed)
    last_known = run_json(client.run, client.progress, absence.heard_at or now, client.state.landed)
    return last_known | {"unreachable": absence.as_json(now)}


def _print_table(all_boards: AllBoards, clients: list[RunClient], now: float) -> None:
    rows = [
        ("RUN", "NAME", "STATUS", "LAPS", "COST", "STARTED", "FOLDER"),
        *(_row(client, all_boards.absence_of(client), now) for client in clients),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row, (mark, style) in zip(
        rows, [(" ", "dim"), *(status_mark(client.run) for client in clients)], strict=True
    ):
        cells = [f"{cell:<{width}}  " for cell, width in zip(row[:-1], widths, strict=False)]
        say((f"{mark} ", style), *cells[:2], (cells[2], style), *cells[3:], (row[-1], "dim"))


def _row(client: RunClient, absence: Absence | None, now: float) -> tuple[str, ...]:
    run = client.run
    spent = budget.spent_so_far(run, client.progress)
    laps = f"{spent.laps}/{run.budget.laps}" if run.budget.laps else str(spent.laps)
    word = "archived" if run.archived else explain.status_word(run)
    if client.state.landed:
        word += f", {landed_words(client.state.landed)}"
    if absence:
        word = f"unreachable, {absence.age(now)}: {word}"
    started = units.clock(run.created.at, now)
    return run.address, run.name, word, laps, budget.cost_text(spent), started, run.created.origin.folder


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
    client.host.patience_seconds = seconds
    members = client.graph_members()
    rested = wait_for_rest(members, client if run else None, seconds)
    show_standing(client, as_json)
    held_by_others = run is None or client.run.status == "queued"
    code = exit_codes.exit_code_of_all([member.run for member in (members if held_by_others else [client])])
    raise typer.Exit(code if rested else TIMED_OUT)

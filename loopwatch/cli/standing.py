"""Prints where a run stands. It needs no parser, so that `status` is quick enough for a shell prompt."""

import time

from loopwatch.cli.narration import conclude
from loopwatch.cli.output import say_json
from loopwatch.client.connect import open_host
from loopwatch.client.run_client import RunClient
from loopwatch.views.status import run_json

LAPS_SHOWN = 10


def show_standing(client: RunClient, as_json: bool) -> None:
    if as_json:
        say_json(run_json(client.run, client.progress, time.time(), client.state.landed))
    else:
        conclude(client, laps=LAPS_SHOWN)


def plain_status(arguments: list[str]) -> bool:
    """Takes `[RUN] [--json]`. Anything else is left to the parser, with its help and its errors."""
    names = [word for word in arguments if word != "--json"]
    if len(names) > 1 or any(name.startswith("-") or ":" in name for name in names):
        return False
    show_standing(RunClient.find(open_host(), names[0] if names else None), "--json" in arguments)
    return True

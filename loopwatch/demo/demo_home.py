"""The home folder of a demo, which goes with it."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from loopwatch.base.errors import Refused
from loopwatch.client.board import Board
from loopwatch.client.connect import open_host
from loopwatch.client.run_client import wait_for_rest
from loopwatch.config.user_settings import REHEARSAL_VARIABLE
from loopwatch.core.model import commands
from loopwatch.core.state.run import ACTIVE
from loopwatch.process.scratch_folder import scratch_folder

_STOP_SECONDS = 30


@contextlib.contextmanager
def own_home() -> Iterator[Path]:
    """Gives a demo a home of its own, so that it leaves no run on the person's dashboard, and no process or
    file behind.
    """
    with scratch_folder("demo", _stop_runs) as scratch:
        os.environ["LOOPWATCH_HOME"] = str(scratch / "home")
        os.environ[REHEARSAL_VARIABLE] = "1"
        yield scratch


def _stop_runs(scratch: Path) -> None:
    if os.environ.get("LOOPWATCH_HOME") != str(scratch / "home"):
        return  # The demo was ended before it had its home, so any runs in view are the person's own.
    clients = Board.read(open_host()).clients
    for client in sorted(clients, key=lambda client: client.run.status != "queued"):
        client.refresh()
        if client.run.status in (*ACTIVE, "queued"):
            with contextlib.suppress(Refused):
                client.send(commands.Stop())
    if clients:
        wait_for_rest(clients, None, _STOP_SECONDS)

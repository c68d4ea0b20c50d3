"""Starts a demo through the real supervisor and gate, and says whether they did their job."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from loopwatch.base.errors import Refused
from loopwatch.client.boards import Board
from loopwatch.client.connect import open_host
from loopwatch.client.run_client import wait_for_rest
from loopwatch.config.user_settings import REHEARSAL_VARIABLE
from loopwatch.core.model import commands
from loopwatch.core.state.run import ACTIVE, Run
from loopwatch.demo import data, diamond, shop, workers_demo
from loopwatch.demo.demo_project import SCRIPTED, Demo, DemoProject
from loopwatch.host.local_run import LocalRun
from loopwatch.host.loops import Loop, Loops, load_loops
from loopwatch.host.start import start
from loopwatch.process.scratch_folder import scratch_folder

DEMOS = {"main": shop.DEMO, "graph": diamond.DEMO, "data": data.DEMO, "workers": workers_demo.DEMO}
WATCHABLE_PACE_SECONDS = 0.7


def start_demo(
    name: str = "main", root: Path | None = None, pace_seconds: float = WATCHABLE_PACE_SECONDS
) -> list[str]:
    """Gives the ids of its runs, which are always on this machine."""
    stage = DemoProject((root or Path(tempfile.mkdtemp(prefix="loopwatch-demo-"))).resolve(), pace_seconds)
    DEMOS[name].lay_out(stage)
    return [local_run.run.id for local_run in start_stage(stage)]


def start_stage(stage: DemoProject) -> list[LocalRun]:
    stage.commit()
    loops = load_loops(stage.tree, None, {})
    path = f"{stage.root / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    members = [
        Loop(loop.settings, replace(loop.origin, path=path), False, (SCRIPTED,)) for loop in loops.members
    ]
    return start(Loops(members, loops.parallel, loops.cost))


def surprises(demo: Demo, runs: list[Run]) -> list[str]:
    """Says where the gate's results differ from what the demo is there to show."""
    found = []
    for run in runs:
        expected = demo.expected[run.name]
        verdicts = tuple(lap.verdict for lap in run.laps)
        if run.has_workers:  # Their laps come in any order.
            verdicts = tuple(sorted(verdicts, key=str))
        reasons = tuple(escalation.reason for escalation in run.escalations)
        if (verdicts, reasons, run.status) != (expected.verdicts, expected.reasons, "done"):
            found.append(
                f"{run.name} gave {verdicts}, {reasons} and {run.status}, "
                f"not {expected.verdicts}, {expected.reasons} and done."
            )
    return found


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

"""Starts a demo through the real supervisor and gate, and says whether they did their job."""

import os
import tempfile
from pathlib import Path

from msgspec.structs import replace

from loopwatch.core.state.run import Run
from loopwatch.demo import data, diamond, shop, workers
from loopwatch.demo.demo_project import SCRIPTED, Demo, DemoProject
from loopwatch.host.local_run import LocalRun
from loopwatch.host.loops import Loop, Loops, load_loops
from loopwatch.host.start import start

DEMOS = {"main": shop.DEMO, "graph": diamond.DEMO, "data": data.DEMO, "workers": workers.DEMO}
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

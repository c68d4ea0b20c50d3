"""A run's view of the other loops in its graph. There is no process for a graph: each run starts the next."""

import contextlib
import fcntl
import os
import time

from loopwatch.base.errors import LoopwatchError
from loopwatch.core.model.commands import Release
from loopwatch.core.model.graph import Graph, releasable
from loopwatch.core.rules.budget import spent_so_far
from loopwatch.store.folder import RunFolder, make_private
from loopwatch.store.live import LiveRun
from loopwatch.supervisor.link import deliver

_LOOK_SECONDS = 0.2


def members(beside: RunFolder, graph: Graph) -> dict[str, LiveRun]:
    """Returns a graph's runs by name.

    One that is damaged or gone is left out, so nothing that comes after it starts.
    """
    found = {}
    for name, run_id in graph.runs.items():
        with contextlib.suppress(LoopwatchError):
            found[name] = LiveRun(RunFolder(beside.path.with_name(run_id)))
    return found


def release_ready(beside: RunFolder, graph: Graph) -> list[str]:
    """Starts the loops whose turn has come, and returns their names."""
    path = make_private(beside.home / "locks") / f"graph-{graph.id}"
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Two that end at once must not both fill the last slot.
        runs = members(beside, graph)
        ready = releasable(graph, {name: member.run.status for name, member in runs.items()})
        for name in ready:
            deliver(runs[name].folder, Release(), "the graph")
    return ready


class Siblings:
    def __init__(self, folder: RunFolder, graph: Graph | None) -> None:
        shared = members(folder, graph) if graph and graph.cost is not None else {}
        self._others = [member for member in shared.values() if member.folder.id != folder.id]
        self._looked_at = float("-inf")

    def cost(self) -> float:
        """Returns what the graph's other loops have taken from its ceiling."""
        if time.monotonic() - self._looked_at >= _LOOK_SECONDS:
            self._looked_at = time.monotonic()
            for other in self._others:
                with contextlib.suppress(LoopwatchError):
                    other.refresh()
        return sum(
            (spent_so_far(other.run, other.progress).cost or 0) - other.run.graph_cost_added
            for other in self._others
        )

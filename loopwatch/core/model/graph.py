"""Loops that wait for one another. An edge fires on `done` or `approved`, and on nothing else."""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from loopwatch.base.errors import BadInput, did_you_mean
from loopwatch.core.model.record import Record

Edges = Mapping[str, Sequence[str]]  # A name, and those that it comes after.


class Graph(Record, frozen=True):
    id: str
    runs: dict[str, str]  # A loop's name and its run's id, upstream first.
    after: dict[str, tuple[str, ...]]
    parallel: int
    cost: float | None = None  # One ceiling for all of them.


def ordered(edges: Edges, where: str) -> list[str]:
    """Returns the names, upstream first. A cycle or an unknown name is refused."""
    for name, upstream in edges.items():
        for needed in upstream:
            if needed not in edges:
                hint = did_you_mean(needed, edges)
                raise BadInput(f'{where}: "{name}" comes after "{needed}", which does not exist.{hint}')
    try:
        return list(TopologicalSorter(edges).static_order())
    except CycleError as error:
        raise BadInput(f"{where}: these wait for each other: {' -> '.join(error.args[1])}.") from None


def layers(edges: Edges) -> list[list[str]]:
    """Each name stands one layer below the lowest of those that it comes after."""
    depth: dict[str, int] = {}
    for name in ordered(edges, "after"):
        depth[name] = 1 + max((depth[needed] for needed in edges[name]), default=-1)
    return [[name for name in edges if depth[name] == level] for level in sorted(set(depth.values()))]


def with_upstream(edges: Edges, name: str) -> set[str]:
    """Returns a loop and all that it comes after. Each is visited once, however many paths lead to it."""
    found = {name}
    pending = [name]
    while pending:
        unseen = set(edges[pending.pop()]) - found
        found |= unseen
        pending += unseen
    return found


def side_by_side(edges: Edges) -> bool:
    """Tells whether any two of the graph's loops could run at once."""
    return any(len(layer) > 1 for layer in layers(edges))


def common_ancestor(edges: Edges, merged: Sequence[str], other: str) -> str | None:
    """Returns the latest loop whose work both sides of a merge have."""
    ours: set[str] = set()
    for name in merged:
        ours |= with_upstream(edges, name)
    shared = ours & with_upstream(edges, other)
    return next((name for name in reversed(ordered(edges, "after")) if name in shared), None)


def releasable(graph: Graph, statuses: Mapping[str, str]) -> list[str]:
    """Returns the queued loops that may start now, given each loop's status by name."""
    busy = sum(status in ("running", "blocked", "paused") for status in statuses.values())
    accepted = {name for name, status in statuses.items() if status in ("done", "approved")}
    queued = [name for name in graph.runs if statuses.get(name) == "queued"]
    ready = [name for name in queued if accepted.issuperset(graph.after[name])]
    return ready[: max(0, graph.parallel - busy)]

"""The loops of a graph, upstream first, with a line from each to those that wait for it."""

from collections.abc import Mapping, Sequence

from rich.text import Text
from textual import events

from loopwatch.base import units
from loopwatch.base.text import listed
from loopwatch.client.run_client import RunClient
from loopwatch.core.model.graph import Graph
from loopwatch.core.state.run import ACCEPTED
from loopwatch.tui import words
from loopwatch.tui.line_widgets import Lines
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.words import line

# By whether a line comes from the left, and whether the lane ends here.
_JUNCTIONS = {(False, False): "├", (False, True): "╰", (True, False): "┼", (True, True): "┴"}


def edges(names: Sequence[str], after: Mapping[str, Sequence[str]]) -> list[str]:
    """Returns what is drawn left of each name.

    A loop's line drops from its sign, and turns right into each follower.

    ✓ schema
    ├─▸● api
    ╰──│─▸● ui
       ╰──┴─▸○ release
    """
    last_use = {needed: name for name in names for needed in after[name]}
    lanes: list[str | None] = []
    drawn = []
    for name in names:
        sources = after[name]
        ending = {source for source in sources if last_use[source] == name}
        drawn.append(_across(lanes, sources, ending))
        lanes = [None if source in ending else source for source in lanes]
        lanes.append(name if name in last_use else None)
        while lanes and lanes[-1] is None:
            lanes.pop()
    return drawn


def _across(lanes: list[str | None], sources: Sequence[str], ending: set[str]) -> str:
    """Draws one row of the lanes, joining those of its sources. The lanes in `ending` go no further."""
    cells = ""
    joined = False
    for lane in lanes:
        if lane in sources:
            cells += _JUNCTIONS[joined, lane in ending]
            joined = True
        elif lane:
            cells += "│"
        else:
            cells += "─" if joined else " "
        cells += "──" if joined else "  "
    return cells[:-1] + "▸" if joined else cells


class GraphPane(Pane, Lines):
    @property
    def graph(self) -> Graph:
        assert self.view.run.created.graph
        return self.view.run.created.graph

    def wanted_rows(self) -> int:
        return len(self.graph.runs) + 2

    def update(self) -> None:
        graph = self.graph
        clients = {name: self._sibling(run_id) for name, run_id in graph.runs.items()}
        drawn = dict(zip(clients, edges(list(clients), graph.after), strict=True))
        column = min(self.columns * 2 // 3, max(len(drawn[name]) + len(name) for name in drawn) + 5)
        usages = []
        for client in filter(None, clients.values()):
            usages += [lap.usage for lap in client.run.laps if lap.usage.cost is not None]
        spend = f"{words.cost(*usages)} of {units.money(graph.cost)}"
        self.entitle("Graph", spend if graph.cost else "")
        self.fill_rows([self._row(name, drawn[name], clients, column) for name in clients])

    def on_click(self, event: events.Click) -> None:
        index = self.entry_at(event)
        if index is not None and (client := self._sibling(list(self.graph.runs.values())[index])):
            self.view.select(client)

    def _sibling(self, run_id: str) -> RunClient | None:
        return self.view.board.board_of(self.view.shown).get(run_id)

    def _row(self, name: str, drawn: str, clients: Mapping[str, RunClient | None], column: int) -> Text:
        client = clients[name]
        if client:
            sign, style = words.status_look(client.run)
            standing = words.status(client.run)[2:]
        else:
            sign, style = "?", "muted"
            standing = line(("not found", "muted"))
        accepted = {loop for loop, found in clients.items() if found and found.run.status in ACCEPTED}
        needs = [loop for loop in self.graph.after[name] if loop not in accepted]
        is_queued = client and client.run.status == "queued"
        waits = f", waits for {listed(needs)}" if needs and is_queued else ""
        node = words.fitted(line((drawn, "muted"), (sign, style), " ", name), column)
        return words.chosen(line(node, standing, (waits, "muted")), self.columns, client is self.view.client)

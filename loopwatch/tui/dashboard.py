"""The main screen. It places the panes and has each draw itself from the view."""

from collections.abc import Mapping
from typing import cast

from textual import events
from textual.app import ComposeResult
from textual.geometry import Region
from textual.screen import Screen
from textual.widget import Widget

from loopwatch.tui import bars
from loopwatch.tui.line_widgets import Bar
from loopwatch.tui.log_view import LogView
from loopwatch.tui.panes.budget_pane import BudgetPane
from loopwatch.tui.panes.card import Card
from loopwatch.tui.panes.gate_pane import GatePane
from loopwatch.tui.panes.graph_pane import GraphPane
from loopwatch.tui.panes.loops_pane import LoopsPane, Welcome
from loopwatch.tui.panes.output_pane import OutputPane
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.panes.plan_pane import PlanPane
from loopwatch.tui.panes.state_pane import StatePane
from loopwatch.tui.panes.workers_pane import WorkersPane
from loopwatch.tui.view import View

# Where each pane goes: side by side from 100 columns up, and below that stacked, with tabs.

WIDE_COLUMNS = 100
_ROOMY_CARD_COLUMNS = 140
_STRIP_ROWS = 8


def arrange(
    area: Region, wants: Mapping[str, int], current: str, *, zoomed: bool, card: bool, workers: int = 0
) -> dict[str, Region]:
    """`wants` has the rows that each of this run's panes would like. The card takes the output's place."""
    if zoomed:
        places = {current: area}
    elif area.width >= WIDE_COLUMNS:
        is_card_cramped = card and area.width < _ROOMY_CARD_COLUMNS and current == "output"
        places = _side_by_side(area, wants, is_card_cramped)
    else:
        places = _stacked(area, current, card, workers)
    return {"card" if card and name == "output" else name: place for name, place in places.items()}


def _side_by_side(area: Region, wants: Mapping[str, int], wide_output: bool) -> dict[str, Region]:
    left, rest = area.split_vertical(_within(26, area.width // 5, 34))
    middle, right = (
        (rest, None) if wide_output else rest.split_vertical(-_within(34, area.width * 3 // 10, 64))
    )
    height = area.height
    budget = min(wants["budget"], height * 2 // 3)
    places = _column(left, {"loops": None, "budget": budget})
    graph = {"graph": min(wants["graph"], height // 3)} if "graph" in wants else {}
    workers = {"workers": min(wants["workers"], height * 2 // 5)} if "workers" in wants else {}
    if wide_output:
        workers = {}
    places |= _column(middle, {**graph, **workers, "output": None})
    if right:
        plan = {"plan": min(wants["plan"], height * 3 // 8)} if "plan" in wants else {}
        gate = _within(height // 3, wants["gate"], height * 3 // 8 if plan else height * 3 // 5)
        places |= _column(right, {"gate": gate, **plan, "state": None})
    return places


def _stacked(area: Region, current: str, card: bool, workers: int) -> dict[str, Region]:
    """The rows of `workers` at work take the place of the budget and the gate, which keep their tabs."""
    if workers and current == "output" and not card:
        return _column(area, {"workers": min(workers + 2, area.height // 2), "output": None})
    if current != "output" or card or area.height < 2 * _STRIP_ROWS or area.width < 64:
        return {current: area}
    output, strip = area.split_horizontal(-max(_STRIP_ROWS, area.height // 3))
    budget, gate = strip.split_vertical(32)
    return {"output": output, "budget": budget, "gate": gate}


def _column(area: Region, heights: Mapping[str, int | None]) -> dict[str, Region]:
    """One pane has no height of its own, and takes what is left."""
    spare = max(0, area.height - sum(height or 0 for height in heights.values()))
    places = {}
    y = area.y
    for name, height in heights.items():
        places[name] = Region(area.x, y, area.width, spare if height is None else height)
        y = places[name].bottom
    return places


def _within(least: int, wanted: int, most: int) -> int:
    return max(least, min(wanted, most))


_PANES: dict[str, type[Pane]] = {
    "loops": LoopsPane,
    "budget": BudgetPane,
    "output": OutputPane,
    "card": Card,
    "gate": GatePane,
    "state": StatePane,
    "plan": PlanPane,
    "graph": GraphPane,
    "workers": WorkersPane,
    "welcome": Welcome,
}


class Dashboard(Screen[None]):
    AUTO_FOCUS = ""
    DEFAULT_CSS = """
    Dashboard { overflow: hidden; }
    Dashboard > Bar { position: absolute; background: $surface; }
    Dashboard > #tabs { background: $background; }
    Dashboard > .pane {
        position: absolute;
        padding-left: 1;
        border: round $border-blurred;
        border-title-color: $foreground;
        border-subtitle-color: $text-muted;
    }
    Dashboard > #loops, Dashboard > #gate, Dashboard > #plan, Dashboard > #graph { padding-left: 0; }
    Dashboard > #workers { padding-left: 0; }
    Dashboard > .pane.-current {
        border: round $primary;
        border-title-color: $primary;
        border-title-style: bold;
    }
    Dashboard > .pane.-current:nocolor { border: heavy $primary; }
    Dashboard > #card.pane { border: heavy $error; border-title-color: $error; padding-left: 2; }
    Dashboard > #card.pane.-calm { border: round $accent; border-title-color: $accent; }
    Dashboard > #welcome.pane { border: none; }
    """

    def __init__(self, view: View) -> None:
        super().__init__()
        self.view = view
        self.panes = {name: kind(name, view) for name, kind in _PANES.items()}
        self.bars = {name: Bar(id=name) for name in ("status", "tabs", "footer")}
        self._places: dict[str, Region] = {}
        for pane in self.panes.values():
            pane.can_focus = False  # The view says which pane has the keys, since a hidden one can.

    def compose(self) -> ComposeResult:
        yield from self.bars.values()
        yield from self.panes.values()

    @property
    def current(self) -> Pane:
        view = self.view
        if view.client is None:
            return self.panes["welcome"]
        return self.panes["card" if view.pane == "output" and view.card_open else view.pane]

    @property
    def output(self) -> OutputPane:
        return cast(OutputPane, self.panes["output"])

    def draw(self) -> None:
        """Only what has changed is painted."""
        view = self.view
        (width, height) = self.app.size
        if view.pane not in view.panes:
            view.pane = "output"
        status = bars.status_rows(view, width)
        places = {"status": Region(0, 0, width, len(status)), "footer": Region(0, height - 1, width, 1)}
        if view.client and (width < WIDE_COLUMNS or view.zoomed):
            places["tabs"] = Region(0, len(status), width, 1)
            self.bars["tabs"].show([bars.tabs_row(view)])
        top = len(status)
        if "tabs" in places:
            top += 1
        places |= self._arranged(Region(0, top, width, max(0, height - top - 1)))
        self.bars["status"].show(status)
        self.bars["footer"].show([bars.footer_row(view, width)])
        if places != self._places:
            self._place(places)
        for name, pane in self.panes.items():
            pane.set_class(pane is self.current, "-current")
            if name in places:
                pane.place(places[name])
                pane.update()

    def _arranged(self, area: Region) -> dict[str, Region]:
        view = self.view
        if view.client is None:
            return {"welcome": area}
        wants = {name: self.panes[name].wanted_rows() for name in view.panes}
        workers = view.run.settings.workers if view.run.crew.working else 0
        return arrange(area, wants, view.pane, zoomed=view.zoomed, card=view.card_open, workers=workers)

    def _place(self, places: dict[str, Region]) -> None:
        self._places = places
        widgets: dict[str, Widget] = {**self.bars, **self.panes}
        for name, widget in widgets.items():
            widget.display = name in places
            if name in places:
                styles = widget.styles
                styles.offset = places[name].offset
                (styles.width, styles.height) = places[name].size

    def on_mount(self) -> None:
        self.draw()

    def on_resize(self) -> None:
        self.draw()

    def on_screen_resume(self) -> None:
        self.draw()
        self.post_message(LogView.Opened())

    def on_click(self, event: events.Click) -> None:
        if event.widget and event.widget.id in self.view.panes:
            self.view.pane = event.widget.id
        elif isinstance(event.widget, Card):
            self.view.pane = "output"

"""The main screen. It places the panes and has each draw itself from the view."""

from typing import cast

from textual import events
from textual.app import ComposeResult
from textual.geometry import Region
from textual.screen import Screen
from textual.widget import Widget

from loopwatch.tui import bars
from loopwatch.tui.arrange import WIDE_COLUMNS, arrange
from loopwatch.tui.lines import Bar
from loopwatch.tui.log_view import LogView
from loopwatch.tui.panes.budget import BudgetPane
from loopwatch.tui.panes.card import Card
from loopwatch.tui.panes.gate import GatePane
from loopwatch.tui.panes.graph import GraphPane
from loopwatch.tui.panes.loops import LoopsPane
from loopwatch.tui.panes.output import OutputPane
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.panes.plan import PlanPane
from loopwatch.tui.panes.state import StatePane
from loopwatch.tui.panes.welcome import Welcome
from loopwatch.tui.view import View

_PANES: dict[str, type[Pane]] = {
    "loops": LoopsPane,
    "budget": BudgetPane,
    "output": OutputPane,
    "card": Card,
    "gate": GatePane,
    "state": StatePane,
    "plan": PlanPane,
    "graph": GraphPane,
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
        view, (width, height) = self.view, self.app.size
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
        return arrange(area, wants, view.pane, zoomed=view.zoomed, card=view.card_open)

    def _place(self, places: dict[str, Region]) -> None:
        self._places = places
        widgets: dict[str, Widget] = {**self.bars, **self.panes}
        for name, widget in widgets.items():
            widget.display = name in places
            if name in places:
                styles = widget.styles
                styles.offset, (styles.width, styles.height) = places[name].offset, places[name].size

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

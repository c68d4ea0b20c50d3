"""A form that proposes a loop for this folder, as `loopwatch init` does, and starts it."""

from dataclasses import replace
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widget import Widget
from textual.widgets import Button, Checkbox, Input, Label, Static, TextArea

from loopwatch.base.text import one_line
from loopwatch.client.calls.projects import ProposedLoop, ProposeLoop, StartDraft
from loopwatch.client.host import Host
from loopwatch.config.proposal import Draft
from loopwatch.core.model.settings import AGENT_NAMES, SETTINGS_FILE
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.pages.page import Page

_HINTS = {
    "goal": "What to do. The agent gets it word for word on every lap.",
    "done": "Fails now, and passes when the goal is met. With none, the run ends in your review.",
    "checks": "One command a line. Each must pass after every lap.",
    "agent": f"One of {', '.join(AGENT_NAMES)}; or a command that reads the prompt on stdin.",
    "laps": 'The most laps. "none" lifts a limit.',
    "cost": "The ceiling, in US dollars. A subscription has none by default.",
    "time": 'For laps and gates together, as in "90m" or "8h".',
    "save": "So that `loopwatch run` starts the same loop again.",
    "start": "It goes on when the screen is closed.",
}


class MarkedCheckbox(Checkbox):
    """Textual's tells on from off by colour alone."""

    def watch_value(self) -> None:
        self.BUTTON_INNER = "✓" if self.value else " "
        super().watch_value()

    def on_mount(self) -> None:
        self.watch_value()


class NewLoopPage(Page[str | None]):
    DEFAULT_CSS = """
    NewLoopPage > #form { padding: 1 2 0 2; max-width: 110; }
    NewLoopPage .field { height: auto; margin-bottom: 1; }
    NewLoopPage Label { width: 8; text-style: bold; }
    NewLoopPage .field > Label { text-align: right; padding-right: 2; }
    NewLoopPage Input, NewLoopPage TextArea { width: 1fr; padding: 0; background: $foreground 8%; }
    NewLoopPage Input:focus, NewLoopPage TextArea:focus { background: $primary 20%; }
    NewLoopPage TextArea { height: 3; }
    NewLoopPage #found { color: $text-muted; margin-bottom: 1; }
    NewLoopPage #start { margin: 0 2 0 8; color: $background; }
    NewLoopPage #save { background: $background; }
    NewLoopPage #hint { color: $text-muted; margin-left: 8; }
    NewLoopPage #problem { color: $error; margin-left: 8; }
    """
    AUTO_FOCUS = "#goal"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "start", "start", id="new.start", priority=True),
        Binding("tab", "app.focus_next", "next field", id="new.next_field"),
    ]

    def __init__(self, host: Host) -> None:
        super().__init__()
        self._host = host
        self._draft = Draft()
        self._saved = self._proposed = self._starting = self._done_is_proposed = False

    def body(self) -> ComposeResult:
        """The form opens empty and at once, so that the keys typed next land in it."""

        def field(name: str, placeholder: str = "") -> tuple[Widget, Widget]:
            return Label(name.capitalize()), Input("", placeholder, id=name, compact=True)

        with VerticalScroll(id="form", can_focus=False):
            yield Static("Looking at the folder…", id="found")
            yield Horizontal(*field("goal"), classes="field")
            yield Horizontal(*field("done", "none: it ends in your review"), classes="field")
            checks = TextArea(id="checks", compact=True, highlight_cursor_line=False)
            yield Horizontal(Label("Checks"), checks, classes="field")
            yield Horizontal(*field("agent", "./agent.sh"), classes="field")
            limits = (
                *field("laps", "20"),
                *field("cost", "25"),
                *field("time", "8h"),
            )
            yield Horizontal(*limits, classes="field")
            with Horizontal(classes="field"):
                yield Button("Start", "primary", id="start", compact=True)
                yield MarkedCheckbox(f"Save as {SETTINGS_FILE}", True, id="save", compact=True)
            yield Static(id="problem")
            yield Static(id="hint")

    def on_mount(self) -> None:
        self.entitle("New loop")
        self._say("")
        ask_in_background(self, self._host, ProposeLoop(), self._propose, self._say)

    def _propose(self, proposed: ProposedLoop) -> None:
        """Fills in what the person has not typed already."""
        draft, found = proposed.draft, proposed.found
        self._draft, self._saved, self._proposed = draft, proposed.saved, True
        if proposed.saved:
            found = f"From {SETTINGS_FILE}, which stays as it is. What you change holds for this run."
        self.entitle("New loop", Text(one_line(proposed.folder), "muted"))
        self.query_one("#found", Static).update(Text(found))
        self.query_one(MarkedCheckbox).display = not proposed.saved
        goal, checks = self.query_one("#goal", Input), self.query_one(TextArea)
        self._done_is_proposed = not (proposed.saved or self.query_one("#done", Input).value)
        values = {"goal": draft.goal, "done": draft.done, "agent": draft.command or draft.agent}
        values |= {"laps": draft.laps, "cost": draft.cost, "time": draft.time}
        if goal.value and self._done_is_proposed:
            values["done"] = ""  # It fits only the proposed goal.
        for box in self.query(Input):
            if not box.value:
                box.value = values[box.id or ""]
                box.select_all()
        checks.text = checks.text or "\n".join(draft.checks)
        if source := draft.prompt or draft.plan:
            goal.placeholder = f"as {source} says"

    def on_descendant_focus(self) -> None:
        self._done_is_proposed &= self.focused is not self.query_one("#done")
        self.query_one("#hint", Static).update(Text(_HINTS.get((self.focused and self.focused.id) or "", "")))

    def on_input_changed(self, event: Input.Changed) -> None:
        """The proposed `done` fits only the proposed goal: old tests that turn green prove no new feature."""
        done = self.query_one("#done", Input)
        if event.input.id == "goal" and self._done_is_proposed:
            done.value = self._draft.done if event.value.strip() in ("", self._draft.goal) else ""

    def on_input_submitted(self) -> None:
        self.focus_next()  # A loop costs money, so a stray Enter does not start one.

    def on_button_pressed(self) -> None:
        self.action_start()

    def _typed(self) -> Draft:
        typed = {field.id or "": field.value.strip() for field in self.query(Input)}
        draft, agent, lines = self._draft, typed["agent"], self.query_one(TextArea).text
        if lines != "\n".join(draft.checks):
            draft = replace(draft, checks=tuple(filter(None, map(str.strip, lines.split("\n")))))
        if agent != (draft.command or draft.agent):
            named = agent.lower() in AGENT_NAMES
            draft = replace(draft, agent=agent.lower() * named, command=agent * (not named))
        if typed["goal"]:
            draft = replace(draft, prompt="", plan=draft.plan * self._saved)
        return replace(
            draft,
            goal=typed["goal"],
            done=typed["done"],
            laps=typed["laps"],
            cost=typed["cost"],
            time=typed["time"],
        )

    def action_start(self) -> None:
        if self._starting or not self._proposed:
            return
        draft, save = self._typed(), self.query_one(MarkedCheckbox).value and not self._saved
        self._say("")
        self._starting = True
        self.query_one(Button).label = "Starting…"
        ask_in_background(self, self._host, StartDraft(draft, save), self._started, self._say)

    def _started(self, run_id: str) -> None:
        self.dismiss(run_id)

    def _say(self, problem: str) -> None:
        self._starting = False
        self.query_one(Button).label = "Start"
        line = self.query_one("#problem", Static)
        line.update(Text(f"✗ {problem}"))
        line.display = bool(problem)

    def action_close(self) -> None:
        if not self._starting:  # Leaving now would not stop the start, only hide it.
            self.dismiss(None)

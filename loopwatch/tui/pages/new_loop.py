"""A form that proposes a loop for this folder, as `loopwatch init` does, and starts it."""

from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, VerticalScroll
from textual.widget import Widget
from textual.widgets import Button, Checkbox, Input, Label, Static, TextArea

from loopwatch.base.text import one_line
from loopwatch.client.local import project
from loopwatch.client.local.handle import Handle
from loopwatch.config.proposal import Draft
from loopwatch.core.model.settings import AGENT_NAMES, SETTINGS_FILE
from loopwatch.tui.pages.page import Page, in_background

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


class Tick(Checkbox):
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

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._saved = project.has_settings(folder)
        self._draft = project.saved_draft(folder) if self._saved else project.draft_for(folder)
        self._starting = False
        self._done_is_proposed = not self._saved

    def body(self) -> ComposeResult:
        draft = self._draft

        def field(name: str, value: str, placeholder: str = "") -> tuple[Widget, Widget]:
            return Label(name.capitalize()), Input(value, placeholder, id=name, compact=True)

        source = draft.prompt or draft.plan
        with VerticalScroll(id="form", can_focus=False):
            yield Static(Text(self._found()), id="found")
            yield Horizontal(*field("goal", draft.goal, source and f"as {source} says"), classes="field")
            yield Horizontal(*field("done", draft.done, "none: it ends in your review"), classes="field")
            checks = TextArea("\n".join(draft.checks), id="checks", compact=True, highlight_cursor_line=False)
            yield Horizontal(Label("Checks"), checks, classes="field")
            yield Horizontal(*field("agent", draft.command or draft.agent, "./agent.sh"), classes="field")
            limits = (
                *field("laps", draft.laps, "20"),
                *field("cost", draft.cost, "25"),
                *field("time", draft.time, "8h"),
            )
            yield Horizontal(*limits, classes="field")
            with Horizontal(classes="field"):
                yield Button("Start", "primary", id="start", compact=True)
                if not self._saved:
                    yield Tick(f"Save as {SETTINGS_FILE}", True, id="save", compact=True)
            yield Static(id="problem")
            yield Static(id="hint")

    def _found(self) -> str:
        if self._saved:
            return f"From {SETTINGS_FILE}, which stays as it is. What you change holds for this run."
        return project.describe(self._folder, self._draft)

    def on_mount(self) -> None:
        self.entitle("New loop", Text(one_line(str(self._folder)), "muted"))
        self._say("")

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
        if self._starting:
            return
        draft, save = self._typed(), any(box.value for box in self.query(Checkbox))
        self._say("")
        self._starting = True
        self.query_one(Button).label = "Starting…"
        in_background(self, lambda: project.launch(self._folder, draft, save=save), self._started, self._say)

    def _started(self, handles: list[Handle]) -> None:
        self.dismiss(handles[0].run.id)

    def _say(self, problem: str) -> None:
        self._starting = False
        self.query_one(Button).label = "Start"
        line = self.query_one("#problem", Static)
        line.update(Text(f"✗ {problem}"))
        line.display = bool(problem)

    def action_close(self) -> None:
        if not self._starting:  # Leaving now would not stop the start, only hide it.
            self.dismiss(None)

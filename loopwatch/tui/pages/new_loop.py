"""A form that proposes a loop for a folder, as `loopwatch init` does, and starts it."""

import asyncio
import posixpath
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.widget import Widget
from textual.widgets import Button, Checkbox, Input, Label, Static, TextArea

from loopwatch.base.errors import FolderBusy, LoopwatchError
from loopwatch.base.text import one_line
from loopwatch.client.host import Host
from loopwatch.config.proposal import FIX_THE_TESTS, Draft, ProposedLoop
from loopwatch.core import explain
from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.model.settings import AGENT_NAMES, SETTINGS_FILE
from loopwatch.tui.background import ask_in_background, ask_soon
from loopwatch.tui.pages.page import Page
from loopwatch.tui.text_box import TextBox

_ROOM_FOR_GAPS = 32
_PLAIN_FIELDS = (
    "name",
    "goal",
    "done",
    "model",
    "reviewer",
    "plan",
    "workers",
    "laps",
    "cost",
    "time",
    "until",
)
_HINTS = {
    "folder": "The project to work on. What is proposed below follows it.",
    "name": "What the lists and alerts call this loop.",
    "plan": "A file of checkboxes, JSON or YAML. The agent gets one item a lap.",
    "worktree": "The agent works in a git worktree, so your own files stay as they are.",
    "goal": "What to do. The agent gets it on every lap. ctrl+j is a new line, and ctrl+g opens your editor.",
    "done": "Fails now, and passes when the goal is met. With none, the run ends in your review.",
    "checks": "One command a line. Each must pass after every lap.",
    "agent": f"One of {', '.join(AGENT_NAMES)}; or a command that reads the prompt on stdin.",
    "model": "By default, the agent's own.",
    "reviewer": "An agent whose fresh session reads the finished work. Its findings go back once.",
    "workers": "How many items of the plan are worked on at once.",
    "draft": "The first lap writes a plan, and checks if there are none. You read them before any work.",
    "git": "A merge needs a repository. This makes one with an empty commit, and adds none of your files.",
    "until": 'The hour at which it stops, as in "07:00".',
    "laps": 'The most laps. "none" lifts a limit.',
    "cost": "The ceiling, in US dollars. By default, only billed ones count.",
    "time": 'For laps and gates together, as in "90m" or "8h".',
    "save": 'All but the goal, `done` and the name, so that the next night is `loopwatch run "a goal"`.',
    "start": "It goes on when the screen is closed.",
}


class MarkedCheckbox(Checkbox):
    """Shows a mark when it is on, since Textual's checkbox tells on from off by colour alone."""

    def watch_value(self) -> None:
        self.BUTTON_INNER = "✓" if self.value else " "
        super().watch_value()

    def on_mount(self) -> None:
        self.watch_value()


class GoalBox(TextBox):
    def on_key(self, event: events.Key) -> None:
        """Enter moves on, as in the other fields. A new line goes in at once, ahead of the next letters."""
        active = self.screen.active_bindings.get(event.key)
        if event.key == "enter":
            self.screen.focus_next()
        elif active and active.binding.id == "text.new_line":
            self.action_new_line()
        else:
            return
        event.prevent_default()
        event.stop()


def _trial_line(result: CheckResult, is_left_out: bool) -> Text:
    command = one_line(result.command, 50)
    if result.timed_out:
        return Text(f"· {command}: too slow to try here", "muted")
    if result.green:
        return Text.assemble(("✓ ", "success"), (f"{command}: {explain.check_result(result)}", "muted"))
    if is_left_out:
        return Text(f"✗ {command} fails already, so it is left out", "warning")
    return Text(f"✗ {command}: {one_line(explain.check_result(result), 80)}", "warning")


class NewLoopPage(Page[str | None]):
    DEFAULT_CSS = """
    NewLoopPage > #form { padding: 1 2 0 2; max-width: 110; }
    NewLoopPage .field { height: auto; margin-bottom: 1; }
    NewLoopPage Label { width: 10; text-style: bold; }
    NewLoopPage .field > Label { text-align: right; padding-right: 2; }
    NewLoopPage Input, NewLoopPage TextArea { width: 1fr; padding: 0; background: $foreground 8%; }
    NewLoopPage Input:focus, NewLoopPage TextArea:focus { background: $primary 20%; }
    NewLoopPage #checks { height: 3; }
    NewLoopPage #goal { max-height: 5; padding: 0; }
    NewLoopPage #name { width: 20; }
    NewLoopPage.-short .field { margin-bottom: 0; }
    NewLoopPage.-short #actions { margin: 1 0; }
    NewLoopPage #found { color: $text-muted; margin-bottom: 1; }
    NewLoopPage #start { margin: 0 2 0 10; color: $background; }
    NewLoopPage MarkedCheckbox { background: $background; }
    NewLoopPage #draft { margin-left: 10; }
    NewLoopPage #worktree, NewLoopPage #git { margin-left: 2; }
    NewLoopPage #tried { margin-left: 10; }
    NewLoopPage #workers, NewLoopPage #model { width: 20; }
    NewLoopPage #checking { height: auto; margin-bottom: 1; }
    NewLoopPage.-short #checking, NewLoopPage #checking .field { margin-bottom: 0; }
    NewLoopPage.-short > #form { padding: 0 2; }
    NewLoopPage #hint { color: $text-muted; margin-left: 10; }
    NewLoopPage #problem { color: $error; margin-left: 10; }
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
        self._folder = ""  # The one that the proposal is for, as its box shows it.
        self._filled: dict[str, str] = {}  # What the proposal put in each box.
        self._saved = self._proposed = self._starting = False
        self._for_the_proposed_goal: set[str] = set()
        self._tried = asyncio.Event()  # The proposed checks have had their try.

    def body(self) -> ComposeResult:
        """The form opens empty and at once, so that the keys typed next land in it."""

        def field(name: str, placeholder: str = "") -> tuple[Widget, Widget]:
            return Label(name.capitalize()), Input("", placeholder, id=name, compact=True)

        with VerticalScroll(id="form", can_focus=False):
            yield Static("Looking at the folder…", id="found")
            yield Horizontal(*field("folder"), *field("name"), classes="field")
            yield Horizontal(Label("Goal"), GoalBox(id="goal"), classes="field")
            yield Horizontal(
                MarkedCheckbox("Draft a plan first", id="draft", compact=True),
                MarkedCheckbox("In a worktree", id="worktree", compact=True),
                MarkedCheckbox("git init", True, id="git", compact=True),
                classes="field",
            )
            yield Horizontal(*field("done", "none: it ends in your review"), classes="field")
            checks = TextArea(id="checks", compact=True, highlight_cursor_line=False)
            with Vertical(id="checking"):
                yield Horizontal(Label("Checks"), checks, classes="field")
                yield Static(id="tried")
            yield Horizontal(*field("agent", "./agent.sh"), *field("model", "its own"), classes="field")
            yield Horizontal(*field("reviewer", "none"), classes="field")
            yield Horizontal(*field("plan", "none"), *field("workers", "1"), classes="field")
            limits = (
                *field("laps", "20"),
                *field("cost", "25"),
                *field("time", "8h"),
                *field("until", "none"),
            )
            yield Horizontal(*limits, classes="field")
            with Horizontal(classes="field", id="actions"):
                yield Button("Start", "primary", id="start", compact=True)
                yield MarkedCheckbox(f"Save as {SETTINGS_FILE}", True, id="save", compact=True)
            yield Static(id="problem")
            yield Static(id="hint")

    def on_mount(self) -> None:
        self.entitle("New loop")
        self._say("")
        self._switch("git").display = False
        self._show_trial([])
        ask_in_background(self, partial(self._host.propose_loop), partial(self._propose, ""), self._say)

    def on_resize(self) -> None:
        self.set_class(self.size.height < _ROOM_FOR_GAPS, "-short")

    def _box(self, name: str) -> Input:
        return self.query_one(f"#{name}", Input)

    def _switch(self, name: str) -> MarkedCheckbox:
        return self.query_one(f"#{name}", MarkedCheckbox)

    def _propose(self, typed_folder: str, proposed: ProposedLoop) -> None:
        """Fills in what the person has not typed already."""
        draft = proposed.draft
        for name in ("worktree", "draft"):
            if self._switch(name).value == getattr(self._draft, name):
                self._switch(name).value = getattr(draft, name)
        self._draft = draft
        self._saved = proposed.saved
        self._proposed = True
        self._folder = typed_folder
        self._describe(proposed)
        self._fill_boxes(proposed)
        self._follow_the_goal()
        self._try_the_checks(proposed)

    def _describe(self, proposed: ProposedLoop) -> None:
        found = proposed.found
        if proposed.saved:
            found = f"From {SETTINGS_FILE}, which stays as it is. What you change holds for this run."
        self._say("")
        self.entitle("New loop", Text(one_line(proposed.folder), "muted"))
        self.query_one("#found", Static).update(Text(found))
        self.query_one("#save").display = not proposed.saved
        self._box("folder").placeholder = one_line(proposed.folder)
        self._box("name").placeholder = one_line(posixpath.basename(proposed.folder))
        self._switch("git").display = proposed.lacks_git
        source = proposed.draft.prompt or proposed.draft.plan
        self.query_one(GoalBox).placeholder = f"as {source} says" if source else ""
        drafted = one_line("; ".join(proposed.drafted_checks))
        self.query_one("#checks", TextArea).placeholder = f"as last time: {drafted}" if drafted else ""

    def _fill_boxes(self, proposed: ProposedLoop) -> None:
        draft = proposed.draft
        earlier = self._filled
        self._filled = {
            **{name: getattr(draft, name) for name in _PLAIN_FIELDS},
            "checks": "\n".join(draft.checks),
            "agent": draft.command or draft.agent,
        }
        typed = {name for name in self._filled if self._value(name) not in ("", earlier.get(name))}
        # A saved `done` is the person's own, and holds for any goal.
        self._for_the_proposed_goal = ({"plan"} if proposed.saved else {"done", "plan"}) - typed
        for name in self._filled.keys() - typed:
            box = self.query_one(f"#{name}")
            if isinstance(box, TextArea):
                box.text = self._filled[name]
            elif isinstance(box, Input):
                box.value = self._filled[name]
                box.select_all()
        if "goal" not in typed:
            self.query_one(GoalBox).select_all()

    def _try_the_checks(self, proposed: ProposedLoop) -> None:
        def tried(results: list[CheckResult]) -> None:
            red = {result.command for result in results if not (result.green or result.timed_out)}
            left_out = red.intersection(proposed.linters)
            self._leave_out(left_out)
            if any(result.green and result.command == self._draft.done for result in results):
                self._withdraw_fixing_the_tests()
            self._show_trial([_trial_line(result, result.command in left_out) for result in results])
            self._tried.set()

        def failed(why: str) -> None:
            self._show_trial([Text(f"They could not be tried: {why}", "warning")])
            self._tried.set()

        self.workers.cancel_group(self, "try_checks")
        if not proposed.untried:
            tried([])
            return
        self._tried.clear()
        self._show_trial([Text("Trying them…", "muted")])
        call = partial(self._host.try_checks, list(proposed.untried), self._folder)
        ask_in_background(self, call, tried, failed)

    def _leave_out(self, linters: set[str]) -> None:
        """Checks that the person has edited stay as they are."""
        if self._value("checks") == self._filled["checks"]:
            kept = tuple(command for command in self._draft.checks if command not in linters)
            self._filled["checks"] = self.query_one("#checks", TextArea).text = "\n".join(kept)
            self._draft = replace(self._draft, checks=kept)

    def _withdraw_fixing_the_tests(self) -> None:
        if self._value("goal") == self._draft.goal == FIX_THE_TESTS:
            self.query_one(GoalBox).text = self._filled["goal"] = self._filled["done"] = ""
            self._draft = replace(self._draft, goal="")
            self._follow_the_goal()

    def _show_trial(self, lines: list[Text]) -> None:
        shown = self.query_one("#tried", Static)
        shown.update(Text("\n").join(lines))
        shown.display = bool(lines)

    def _value(self, name: str) -> str:
        box = self.query_one(f"#{name}")
        assert isinstance(box, Input | TextArea)
        return box.text.strip() if isinstance(box, TextArea) else box.value.strip()

    def _follow_the_folder(self) -> bool:
        """Asks for a new proposal if the folder has been changed, and tells whether it has."""
        typed = self._value("folder")
        if typed == self._folder:
            return False
        ask_in_background(
            self, partial(self._host.propose_loop, typed), partial(self._propose, typed), self._say
        )
        return True

    def _follow_the_goal(self) -> None:
        """The proposed `done` and plan fit only the proposed goal: old tests prove no new feature."""
        is_proposed = self._value("goal") in ("", self._draft.goal)
        for name in self._for_the_proposed_goal:
            self._box(name).value = self._filled[name] if is_proposed else ""

    def on_descendant_focus(self) -> None:
        name = (self.focused and self.focused.id) or ""
        self._for_the_proposed_goal.discard(name)
        self.query_one("#hint", Static).update(Text(_HINTS.get(name, "")))
        if name != "folder":
            self._follow_the_folder()

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        if event.text_area.id == "goal":
            self._follow_the_goal()

    def on_input_submitted(self) -> None:
        self.focus_next()  # A loop costs money, so a stray Enter does not start one.

    def on_button_pressed(self) -> None:
        self.action_start()

    def _typed(self) -> Draft:
        draft = self._draft
        agent = self._value("agent")
        lines = self._value("checks")
        if lines != "\n".join(draft.checks):
            draft = replace(draft, checks=tuple(filter(None, map(str.strip, lines.split("\n")))))
        if agent != (draft.command or draft.agent):
            if agent.lower() in AGENT_NAMES:
                draft = replace(draft, agent=agent.lower(), command="")
            else:
                draft = replace(draft, agent="", command=agent)
        if self._value("goal"):
            draft = replace(draft, prompt="")
        values: dict[str, Any] = {name: self._value(name) for name in _PLAIN_FIELDS}
        return replace(
            draft, worktree=self._switch("worktree").value, draft=self._switch("draft").value, **values
        )

    def action_start(self) -> None:
        # What is proposed for another folder is shown first, since it will be run.
        if self._starting or self._follow_the_folder() or not self._proposed:
            return
        self._say("")
        self._starting = True
        self.query_one(Button).label = "Starting…"
        self.run_worker(self._start())

    async def _start(self) -> None:
        await self._tried.wait()  # It may leave a check out, and must not run beside the baseline.
        save = self._switch("save").value and not self._saved
        try:
            if self._switch("git").display and self._switch("git").value:
                await ask_soon(partial(self._host.init_git, self._folder))
            run_id = await ask_soon(partial(self._host.start_draft, self._typed(), save, self._folder))
        except FolderBusy:
            self._switch("worktree").value = True
            self._say("Another run is at work in this folder. Start again, and this one works in a worktree.")
        except (LoopwatchError, OSError) as error:
            self._say(one_line(str(error), 1000))
        else:
            self.dismiss(run_id)

    def _say(self, problem: str) -> None:
        self._starting = False
        self.query_one(Button).label = "Start"
        line = self.query_one("#problem", Static)
        line.update(Text(f"✗ {problem}"))
        line.display = bool(problem)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "help"  # Each field explains itself.

    def action_close(self) -> None:
        if not self._starting:  # Leaving now would not stop the start, only hide it.
            self.dismiss(None)

"""The screen's entry point. It wires the dashboard, the feed and the actions together."""

import gc
import os
import time
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from textual import events
from textual.app import App

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.text import count, safe
from loopwatch.client import preferences, seen, themes
from loopwatch.client.board import Board
from loopwatch.client.calls import Call
from loopwatch.client.calls.logs import LocateFile
from loopwatch.client.connect import open_host
from loopwatch.client.errors import Refused
from loopwatch.client.host import Host
from loopwatch.client.run_client import RunClient
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.state.run import ENDED
from loopwatch.tui import terminal, theming
from loopwatch.tui.availability import why_not
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.dashboard import Dashboard
from loopwatch.tui.dialogs import Dialog
from loopwatch.tui.feed import Feed
from loopwatch.tui.keys import Keys
from loopwatch.tui.rebinding import read_keymap
from loopwatch.tui.view import PANES, View
from loopwatch.tui.viewport import MOVES

if TYPE_CHECKING:
    from loopwatch.tui.actions import Actions

_JUST_BEGUN_SECONDS = 60  # Whoever has just started a run wants to see it, and not the news of others.
_GRANTED: dict[type[commands.Command], str] = {
    commands.Approve: "Approved.",
    commands.Retry: "Retrying.",
    commands.Stop: "Stopping.",
    commands.Recheck: "Gating the tree as it is now.",
    commands.Pause: "It will pause after the gate.",
    commands.Resume: "Going on.",
    commands.Message: "The next lap gets your message.",
    commands.Extend: "The budget is extended.",
    commands.CutLap: "Cutting the lap.",
    commands.AcceptFile: "Accepted for this run.",
    commands.RevertFile: "Reverted.",
    commands.Rewind: "Rewound.",
    commands.UndoRewind: "The rewind is undone.",
    commands.MarkRead: "Marked as read.",
}


class LoopwatchApp(App[None]):
    ENABLE_COMMAND_PALETTE = False  # Textual's reads names as markup, and a run's name is outside text.
    CSS = """
    ToastRack { margin-bottom: 2; }
    Toast { width: 48; max-width: 70%; padding: 0 1; background: $panel; border: round $success; }
    Toast.-information { border: round $success; }
    Toast.-warning { border: round $warning; }
    Toast.-error { border: round $error; }
    """

    def __init__(
        self,
        run_id: str | None = None,
        *,
        read_only: bool = False,
        clock: Callable[[], float] = time.time,
        host: Host | None = None,
    ) -> None:
        super().__init__(ansi_color=True if "NO_COLOR" in os.environ else None)
        self.animation_level = "none"
        host = host or open_host(read_only=read_only)
        self.read_only, self.clock = host.read_only, clock
        self.failure: Exception | None = None
        self.theme_name = preferences.chosen_theme() or themes.DEFAULT_THEME
        self._asked_for = run_id
        self._caught_up = False
        self._theme_problem = ""
        self._colours: themes.Colours | None = None
        self._theme_edited_at: int | None = None
        board = Board.read(host, run_id)  # There is no screen to keep waiting yet.
        self.view = View(board, host.read_only, now=clock())
        self.view.select(board.get(run_id or "") or next(iter(board.clients), None))
        self.wear_theme()
        self.dashboard = Dashboard(self.view)
        self.feed = Feed(self)

    def get_default_screen(self) -> Dashboard:
        return self.dashboard

    @cached_property
    def actions(self) -> "Actions":
        from loopwatch.tui.actions import Actions

        return Actions(self)

    def on_mount(self) -> None:
        try:
            keymap = read_keymap()
        except BadInput as error:
            self.notify(f"{error} The usual keys are in force.", severity="error", timeout=15)
        else:
            self.view.keys = Keys(keymap)
            self.set_keymap(keymap)

    def on_ready(self) -> None:
        """The first frame is out, so what it did not need can begin."""
        if not gc.isenabled():
            gc.freeze()
            gc.enable()
        terminal.write(self, terminal.SAVE_TITLE)
        self.feed.start()
        view = self.view
        if not seen.with_news(view.board.clients, seen.last_seen()):
            self._caught_up = True
        elif not (
            self._asked_for and view.client and self.clock() - view.run.created.at < _JUST_BEGUN_SECONDS
        ):
            from loopwatch.tui.pages.away import away_page

            self._caught_up = True
            if page := away_page(sorted(view.board.clients, key=lambda each: each is not view.client)):
                self.push_screen(page, self.show_run)

    def on_unmount(self) -> None:
        self.feed.close()
        if self._caught_up:
            seen.mark_seen()

    async def on_event(self, event: events.Event) -> None:
        # Taken here and in order, so that keys typed just after one that opens a form go to that form.
        if not isinstance(event, events.Key) or event.is_forwarded:
            await super().on_event(event)
        elif event.key == "ctrl+c":
            self.exit()
        elif self.screen is self.dashboard:
            await self._pressed(event.key)
        elif isinstance(self.screen, Dialog):
            await self.screen.press(event)
        else:
            await super().on_event(event)

    async def on_click(self, event: events.Click) -> None:
        if self.screen is self.dashboard and (action := event.style.meta.get("do")):
            await self.perform(action)
        else:
            self.feed.show()

    def on_pane_chose(self) -> None:
        self.feed.show()

    def on_log_view_opened(self) -> None:
        self.feed.follow_the_view()

    async def _pressed(self, key: str) -> None:
        if wanted := [action.id for action in self.view.keys.actions_for(key)]:
            await self.perform(next((each for each in wanted if not why_not(self.view, each)), wanted[-1]))
        elif key.isdecimal() and 1 <= int(key) <= len(PANES):
            await self.perform(PANES[int(key) - 1])

    async def perform(self, action: str) -> None:
        """An action's id, or a pane's name."""
        self.view.now = self.clock()
        if action in MOVES:
            self.dashboard.current.action_go(action)
            return  # The pane draws itself, and says so if the others must too.
        if action in PANES:
            self.view.pane = action if action in self.view.panes else self.view.pane
        elif reason := why_not(self.view, action):
            self.notify(reason, severity="warning")
        else:
            try:
                await self.actions.perform(action)
            except LoopwatchError as error:
                self.notify(str(error), severity="error")
        self.feed.show()

    def show_run(self, run_id: str | None) -> None:
        if run_id:
            self.feed.show_run(run_id)

    def send(self, client: RunClient, command: commands.Command, escalation: int | None = None) -> None:
        request = client.request(command, escalation)
        self.act(client, request, _GRANTED.get(type(command), "Done."), escalation)

    def act(self, client: RunClient, call: Call[None], granted: str, escalation: int | None = None) -> None:
        """Makes a call that changes a run, and says how it went."""

        async def deliver() -> None:
            try:
                await client.host.ask_soon(call)
            except (LoopwatchError, OSError) as error:
                if isinstance(error, Refused) and error.tree_changed:
                    self._offer_recheck(client, str(error), escalation)
                else:
                    self.notify(str(error), severity="error", timeout=10)
            else:
                self.notify(granted, timeout=2)
            self.feed.refresh()

        self.run_worker(deliver)  # type: ignore[arg-type]

    def _offer_recheck(self, client: RunClient, why: str, escalation: int | None) -> None:
        from loopwatch.tui.questions import recheck

        if self.screen is self.dashboard:
            self.push_screen(recheck(partial(self.send, client, escalation=escalation)))
        else:
            self.notify(why, severity="warning")  # A box now could take an Enter meant for another.

    def attempt(self, work: Callable[[], None]) -> None:
        """Does work of this machine's own in a thread, with a toast if it fails."""

        def guarded() -> None:
            try:
                work()
            except (LoopwatchError, OSError) as error:
                self.notify(str(error), severity="error", timeout=10)

        self.run_worker(guarded, thread=True)

    def copy(self, text: str) -> None:
        text = safe(text)
        self.copy_to_clipboard(text)
        if not self.is_headless:
            self.attempt(partial(terminal.copy_by_program, text))
        self.notify(f"Copied {count(len(text.splitlines()), 'line')}.", timeout=2)

    def edit(self, client: RunClient, name: str, *, must_exist: bool = False) -> None:
        """Opens a file of the run's tree in the person's editor."""

        def open_editor(file: str) -> None:
            try:
                terminal.edit(self, client.host, file)
            except BadInput as error:
                self.notify(str(error), severity="warning")

        ask_in_background(self, client.host, LocateFile(client.id, name, must_exist), open_editor)

    def notify(self, message: str, *, title: str = "", **options: Any) -> None:
        """Any toast may quote an agent, so none is markup."""
        options["markup"] = False
        super().notify(safe(message[:600]), title=safe(title), **options)

    def wear_theme(self, name: str | None = None) -> None:
        """The chosen theme as its file is now, or another for a preview."""
        self.worn_theme, problem = name or self.theme_name, ""
        self._theme_edited_at = themes.edited_at(self.worn_theme)
        try:
            colours = themes.load_theme(self.worn_theme)
        except BadInput as error:
            colours, problem = themes.default_theme(), f"{error} The default theme is in force."
        if problem and problem != self._theme_problem:
            self.notify(problem, severity="error", timeout=15)
        self._theme_problem = problem
        if colours != self._colours:
            self._colours = colours
            theming.wear(self, colours)

    def wear_edited_theme(self) -> bool:
        """Takes up an edit to the theme's file, and tells whether there was one."""
        edited = themes.edited_at(self.worn_theme) != self._theme_edited_at
        if edited:
            self.wear_theme(self.worn_theme)
        return edited

    def fail(self, error: Exception) -> None:
        self._handle_exception(error)

    def choose_theme(self, name: str) -> None:
        self.theme_name = name
        self.wear_theme()
        self.attempt(partial(preferences.remember_theme, name))

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print a traceback. The command line reports the error once the screen is closed."""
        self.failure = self.failure or error
        if self.is_headless:
            super()._handle_exception(error)
        else:
            self.exit()


def open_screen(host: Host, run_id: str | None = None, *, fleeting: bool = False) -> None:
    """`fleeting`: these runs are removed when the screen closes, as a demo's are."""
    gc.disable()  # Until the first frame: nearly all that is made before it lasts as long as the screen.
    app = LoopwatchApp(run_id, host=host)
    app.view.fleeting = fleeting
    try:
        app.run()
    finally:
        app.feed.close()
        print(terminal.RESTORE_TITLE, end="", flush=True)
    if app.failure:
        raise app.failure
    if not fleeting and (words := parting_words(app.view)):
        print(safe(words))


def parting_words(view: View) -> str:
    if view.client is None:
        return ""
    run = view.run
    others = sum(each.run.status not in ENDED for each in view.board.clients if each is not view.client)
    state = "goes on" if run.status in ("running", "blocked") else f"is {run.status}"
    rest_held = " Their loop stays held." * run.external.held
    reason = f" ({explain.status_word(run)})" if run.reason else ""
    rest = f"\n{count(others, 'other loop')} not ended. See them all with: loopwatch" * bool(others)
    return f"{run.name} {state}{reason}.{rest_held} Return with: loopwatch attach {run.id}{rest}"

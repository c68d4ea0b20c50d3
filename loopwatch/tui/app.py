"""The screen's entry point. It wires the dashboard, the feed and the actions together."""

import gc
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from textual import events

from loopwatch.base.errors import BadInput, ConditionsChanged, LoopwatchError, Refused
from loopwatch.base.text import count, safe
from loopwatch.client import preferences
from loopwatch.client.connect import open_host, open_other_hosts
from loopwatch.client.host import Host
from loopwatch.client.run_client import RunClient
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.rules import drafting
from loopwatch.core.state.run import ENDED, UNDER_WAY
from loopwatch.tui import terminal
from loopwatch.tui.availability import why_not
from loopwatch.tui.background import ask_soon
from loopwatch.tui.dashboard import Dashboard
from loopwatch.tui.dialogs import Dialog
from loopwatch.tui.feed import Feed
from loopwatch.tui.keys import ACTIONS, Keys, read_keymap
from loopwatch.tui.screen_app import ScreenApp
from loopwatch.tui.view import PANES, View
from loopwatch.tui.viewport import MOVES

if TYPE_CHECKING:
    from loopwatch.tui.actions import Actions

_JUST_BEGUN_SECONDS = 60  # Whoever has just started a run wants to see it, and not the news of others.
_GRANTED: dict[type[commands.Command], str] = {
    commands.Approve: "Approved.",
    commands.Retry: "Retrying.",
    commands.Stop: "Stopping.",
    commands.Recheck: "Checking the files as they are now.",
    commands.Pause: "It will pause after the gate.",
    commands.Resume: "Going on.",
    commands.Message: "The next lap gets your message.",
    commands.AnswerQuestion: "Answered. Later laps get it.",
    commands.RemoveMessage: "Later laps will not get it.",
    commands.Extend: "The budget is extended.",
    commands.CutLap: "Cutting the lap.",
    commands.AcceptFile: "Accepted for this run.",
    commands.AllowWrites: "Laps and checks of this run may now write there.",
    commands.RevertFile: "Reverted.",
    commands.Rewind: "Rewound.",
    commands.UndoRewind: "The rewind is undone.",
    commands.CloseComment: "The comment is removed.",
    commands.SendBack: "Sent back. The next lap is for your comments.",
    commands.AddTask: "The task is added.",
    commands.RetryOnto: "Catching up. The landing comes back when that is done.",
    commands.DropWork: "Its work is out of the tree. Measuring the rest.",
    commands.RestoreWork: "Its work is back. Measuring the tree.",
}
_ON_A_DRAFT: dict[type[commands.Command], str] = {
    commands.AnswerQuestion: "Going on with this plan.",
    commands.Retry: "Sent back. The next lap drafts it again.",
    commands.Recheck: "Reading the plan again.",
}


class LoopwatchApp(ScreenApp):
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
        other_hosts: Callable[[], Sequence[Host]] | None = None,
    ) -> None:
        super().__init__(host or open_host(read_only=read_only), run_id, clock)
        self._asked_for = run_id
        self._caught_up = False
        self.feed = Feed(self, other_hosts)
        self.feed.choosing = run_id is None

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
        if not preferences.with_news(view.board.clients, preferences.last_seen()):
            self._caught_up = True
        elif self._opens_on_news():
            from loopwatch.tui.pages.away_page import away_page

            self._caught_up = True
            if page := away_page(sorted(view.board.clients, key=lambda client: client is not view.client)):
                self.push_screen(page, self.show_run)

    def _opens_on_news(self) -> bool:
        """Whoever names a run has come for that one. The news of others then keeps until they ask for it."""
        client = self.view.client
        if not (self._asked_for and client):
            return True
        just_begun = self.clock() - client.run.created.at < _JUST_BEGUN_SECONDS
        return not just_begun and bool(preferences.with_news([client], preferences.last_seen()))

    def on_unmount(self) -> None:
        self.feed.close()
        if self._caught_up:
            preferences.mark_seen()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.MouseDown):
            self.feed.choosing = False
        # Taken here and in order, so that keys typed just after one that opens a form go to that form.
        if isinstance(event, events.Paste) and isinstance(self.screen, Dialog):
            self.screen.paste(event.text)
        elif not isinstance(event, events.Key) or event.is_forwarded:
            await super().on_event(event)
        elif event.key == "ctrl+c":
            self.exit()
        elif self.screen is self.dashboard:
            await self._pressed(event.key)
        elif isinstance(self.screen, Dialog):
            self.feed.typed_at = time.monotonic()
            await self.screen.press(event)
        elif press := getattr(self.screen, "press", None):  # A page that opens forms of its own.
            await press(event)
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
            await self.perform(
                next((action for action in wanted if not why_not(self.view, action)), wanted[-1])
            )
        elif option := self.view.option_on(key):
            await self.perform(option.id)
        elif key.isdecimal() and 1 <= int(key) <= len(PANES):
            await self.perform(PANES[int(key) - 1])

    async def perform(self, action: str) -> None:
        """Performs the action with this id, or goes to the pane with this name."""
        self.view.now = self.clock()
        if action in MOVES:
            self.dashboard.current.action_go(action)
            return  # The pane draws itself, and says so if the others must too.
        if action in PANES:
            self.view.pane = action if action in self.view.panes else self.view.pane
        elif action not in ACTIONS:
            self._pick_option(action)
        elif reason := why_not(self.view, action):
            self.notify(reason, severity="warning")
        else:
            try:
                await self.actions.perform(action)
            except LoopwatchError as error:
                self.notify(str(error), severity="error")
        self.feed.show()

    def _pick_option(self, name: str) -> None:
        option = self.view.options.get(name)
        if option and option.request:
            self.send(self.view.shown, option.request)

    def show_view(self) -> None:
        self.feed.show()

    def show_run(self, run_id: str | None) -> None:
        if run_id:
            self.feed.show_run(run_id)

    def send(self, client: RunClient, command: commands.Command, escalation: int | None = None) -> None:
        granted = _GRANTED.get(type(command), "Done.")
        if drafting.waits(client.run):
            granted = _ON_A_DRAFT.get(type(command), granted)

        def insist() -> None:
            # Each is a new request: one that was refused keeps its answer.
            calls = [client.request(commands.AcceptConditions(), None), client.request(command, escalation)]
            self.run_worker(self._deliver(client, calls, granted, escalation))

        self.run_worker(
            self._deliver(client, [client.request(command, escalation)], granted, escalation, insist)
        )

    def act(
        self, client: RunClient, call: partial[None], granted: str, escalation: int | None = None
    ) -> None:
        """Makes a call that changes a run, and says how it went."""
        self.run_worker(self._deliver(client, [call], granted, escalation))

    async def _deliver(
        self,
        client: RunClient,
        calls: Sequence[partial[None]],
        granted: str,
        escalation: int | None,
        insist: Callable[[], None] | None = None,
    ) -> None:
        from loopwatch.tui.answer_dialogs import other_conditions

        try:
            for call in calls:
                await ask_soon(call)
        except (LoopwatchError, OSError) as error:
            if isinstance(error, ConditionsChanged) and insist and not isinstance(self.screen, Dialog):
                self.push_screen(other_conditions(str(error), insist))
            elif isinstance(error, Refused) and error.tree_changed:
                self._offer_recheck(client, str(error), escalation)
            else:
                self.notify(str(error), severity="error", timeout=10)
        else:
            self.notify(granted, timeout=2)
        self.feed.refresh()

    def _offer_recheck(self, client: RunClient, why: str, escalation: int | None) -> None:
        from loopwatch.tui.answer_dialogs import recheck

        if not isinstance(self.screen, Dialog):
            self.push_screen(recheck(partial(self.send, client, escalation=escalation)))
        else:
            self.notify(why, severity="warning")  # A box now could take an Enter meant for another.


def open_screen(host: Host, run_id: str | None = None, *, fleeting: bool = False) -> None:
    """`fleeting`: these runs are removed when the screen closes, as a demo's are."""
    gc.disable()  # Until the first frame: nearly all that is made before it lasts as long as the screen.
    others = None
    if host.name is None and not fleeting:
        others = partial(open_other_hosts, read_only=host.read_only)
    app = LoopwatchApp(run_id, host=host, other_hosts=others)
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
    others = sum(other.run.status not in ENDED for other in view.board.clients if other is not view.client)
    state = "goes on" if run.status in UNDER_WAY else explain.stands(run)
    rest_held = " Their loop stays held." if run.external.held else ""
    rest = f"\n{count(others, 'other loop')} still open. To see all, run: loopwatch" if others else ""
    return f"{run.name} {state}.{rest_held} Return with: loopwatch attach {run.address}{rest}"

"""What each action in `keys` does. One that opens a box or a page returns it.

This is imported at the first key, and each page when it is first opened, to keep the first frame early.
"""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from textual.screen import Screen
from textual.widget import AwaitMount

from loopwatch.client.preferences import theme_files
from loopwatch.client.run_client import RunClient, new_request_id
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.rules import drafting
from loopwatch.host.values import LogName, RunState
from loopwatch.tui import answer_dialogs, bars, message_dialogs
from loopwatch.tui.availability import why_not
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.chooser import Choice, Chooser
from loopwatch.tui.dialogs import Dialog, paragraphs
from loopwatch.tui.forms import Field, Form
from loopwatch.tui.help import Help, dashboard_keys
from loopwatch.tui.keys import ACTIONS
from loopwatch.tui.panes.card import Card
from loopwatch.tui.panes.loops_pane import LoopsPane
from loopwatch.tui.panes.output_pane import summary_rows
from loopwatch.tui.screen_app import ScreenApp
from loopwatch.tui.step_in import step_in
from loopwatch.tui.viewport import MOVES


class Actions:
    def __init__(self, app: ScreenApp) -> None:
        self.app = app
        self.view = app.view
        self.dashboard = app.dashboard

    async def perform(self, action: str) -> None:
        """It returns when what it opened is ready for the next key."""
        opened: Screen[Any] | Awaitable[None] | None = getattr(self, f"do_{action}")()
        if opened:
            await (self.app.push_screen(opened) if isinstance(opened, Screen) else opened)

    @property
    def send(self) -> answer_dialogs.Send:
        escalation = self.view.run.escalation
        return partial(self.app.send, self.view.shown, escalation=escalation.number if escalation else None)

    # Answer.

    def do_open(self) -> None:
        if self.view.pane == "loops":
            self.view.put_aside -= {self.view.question}
        self.view.pane = "output"

    def do_answer(self) -> None:
        view = self.view
        waiting = self.view.waiting
        if view.client not in waiting:
            view.select(waiting[0])
        elif view.card_open and view.pane == "output":
            view.select(waiting[(waiting.index(view.shown) + 1) % len(waiting)])
        view.put_aside -= {view.question}
        view.pinned = None
        view.pane = "output"

    def do_reply(self) -> Dialog:
        return message_dialogs.reply(self.view, self.send, self.app.push_screen)

    def do_approve(self) -> Dialog:
        if drafting.waits(self.view.run):
            return message_dialogs.go(self.view.run, self.send)
        return answer_dialogs.approve(self.view.run, self.send)

    def do_retry(self) -> Dialog:
        if drafting.waits(self.view.run):
            return message_dialogs.send_draft_back(self.view.run, self.send)
        return answer_dialogs.retry(self.view.run, self.send)

    def do_stop(self) -> Dialog:
        return answer_dialogs.stop(self.view.run, self.send)

    def do_recheck(self) -> None:
        self.send(commands.Recheck())

    def do_back(self) -> Dialog:
        return answer_dialogs.rewind(self.view.run, None, self.view.keys.name("undo"), self.send)

    def do_next_file(self) -> None:
        self.view.file_index += 1
        self.dashboard.query_one(Card).reveal_file()

    def do_accept(self) -> Dialog | None:
        subject = self.view.subject
        assert subject
        if subject.kind == "question":
            self.send(commands.AnswerQuestion(subject.id, None))
            return None
        if subject.kind == "denied_write":
            self.send(commands.AllowWrites(subject.id))
            return None
        if not subject.is_doubt:
            return answer_dialogs.accept(subject, self.send)
        self.send(commands.AcceptFile(subject.id))  # It covers only the change that is on the screen.
        return None

    def do_revert(self) -> Dialog | None:
        subject = self.view.subject
        assert subject
        if not subject.is_doubt:
            return answer_dialogs.revert(subject, self.send)
        self.send(commands.RevertFile(subject.id))  # The lap's snapshot keeps what this takes back.
        return None

    def do_land(self) -> Awaitable[None]:
        from loopwatch.tui.landing_dialogs import LandingErrand

        return LandingErrand(self.app, self.view.shown).offer()

    # Steer.

    def do_resume(self) -> None:
        self.send(commands.Resume())

    do_try_now = do_resume

    def do_pause(self) -> None:
        self.send(commands.Pause())

    def do_message(self) -> Dialog:
        if self.view.chosen_question:
            return self.do_reply()  # A message would go to one lap only, and perhaps to another item's.
        return answer_dialogs.message(self.view.run, self.send, self.view.item_at_work)

    def do_add_task(self) -> Dialog:
        return message_dialogs.add_task(self.view.run, self.send)

    def do_standing(self) -> Dialog:
        return message_dialogs.standing(self.view.run, self.send, self.app.push_screen)

    def do_extend(self) -> Dialog:
        return answer_dialogs.extend(self.view.run, self.send)

    def do_cut(self) -> Dialog:
        return answer_dialogs.cut(self.view.run, self.send, self.view.item_at_work)

    def do_shell(self) -> Dialog | None:
        return step_in(self.app, self.view.shown, "shell", self.view.item_at_work)

    def do_chat(self) -> Dialog | None:
        return step_in(self.app, self.view.shown, "chat")

    def do_free(self) -> Dialog:
        return answer_dialogs.settle(self.view, "free", self.send, self.app.push_screen)

    def do_drop(self) -> Dialog:
        return answer_dialogs.settle(self.view, "drop", self.send, self.app.push_screen)

    def do_finish(self) -> Dialog:
        return answer_dialogs.settle(self.view, "finish", self.send, self.app.push_screen)

    def do_rewind(self) -> Dialog:
        number = self.view.lap.number if self.view.lap else 0
        return answer_dialogs.rewind(self.view.run, number, self.view.keys.name("undo"), self.send)

    def do_undo(self) -> Dialog:
        return answer_dialogs.undo(self.view.run, self.send)

    def do_reload(self) -> None:
        app = self.app
        client = self.view.shown

        def confirm(weaker: list[str]) -> None:
            call = partial(client.host.apply_reload, client.id, new_request_id(), weaker)
            reload = partial(app.act, client, call, "The new settings are in force.")
            if app.screen is self.dashboard:  # Over another box, this one could take an Enter meant for that.
                app.push_screen(answer_dialogs.reload(weaker, reload))

        ask_in_background(app, partial(client.host.preview_reload, client.id), confirm)

    def do_hold(self) -> Dialog:
        return answer_dialogs.hold(self.view.run, self.send)

    def do_release(self) -> None:
        self.send(commands.Hold(on=False))

    def do_take_over(self) -> Dialog:
        from loopwatch.host.values import LoopChoice
        from loopwatch.tui.takeover import form

        app = self.app
        client = self.view.shown

        def taken_over(successor: RunState) -> None:
            app.notify(f"Run {successor.id} goes on once their loop has ended.")
            if not client.run.watching:
                app.show_run(RunClient(client.host, successor).run.address)

        def go_on(choice: LoopChoice) -> None:
            ask_in_background(
                app, partial(client.host.take_over_loop, client.id, choice), taken_over, latest_only=False
            )

        return form(client, go_on)

    # Read.

    def do_next_worker(self) -> None:
        view = self.view
        current = view.assignment.worker if view.assignment else 0
        later = [assignment.worker for assignment in view.run.crew.at_work if assignment.worker > current]
        view.watch_worker(min(later, default=None))
        view.pane = "output"

    def do_diff(self) -> Screen[Any]:
        from loopwatch.tui.pages.diff_page import DiffPage

        view = self.view
        return DiffPage(view.shown, view.lap if view.pinned or view.pane == "gate" else None)

    def do_unread(self) -> Screen[Any]:
        from loopwatch.tui.pages.diff_page import DiffPage

        return DiffPage(self.view.shown, unread=True)

    def do_why(self) -> Screen[Any]:
        from loopwatch.tui.pages.why_page import WhyPage

        return WhyPage(self.view.shown)

    def do_lap(self) -> Screen[Any]:
        from loopwatch.tui.pages.lap_page import LapPage

        assert self.view.lap
        return LapPage(self.view.shown, self.view.lap)

    def do_spend(self) -> Screen[Any]:
        from loopwatch.tui.pages.spend_page import SpendPage

        return SpendPage(self.view.shown)

    def do_summary(self) -> Dialog:
        view = self.view
        return Dialog(f"{view.run.name} · {view.run.id}", partial(summary_rows, view.run, view.now))

    def do_unfold(self) -> None:
        self.dashboard.output.toggle_folds()
        self._show_output()

    def do_raw(self) -> None:
        self.view.raw = not self.view.raw
        self.view.match = None
        self._show_output()

    def do_search(self) -> Dialog:
        def take(typed: dict[str, str]) -> None:
            self.view.needle = typed["find"]
            self.view.match = None
            if self.view.needle:
                self._find(backwards=False)

        field = Field("find", "no capitals: either case")
        return Form("Search all laps", paragraphs(), "search", [field], take)

    def do_next_match(self) -> None:
        self._find(backwards=False)

    def do_previous_match(self) -> None:
        self._find(backwards=True)

    def do_copy(self) -> None:
        self.app.copy(self.dashboard.current.copied())

    def do_edit(self) -> None:
        view = self.view
        run = self.view.run
        if drafting.waits(run) and run.settings.plan:
            self.app.edit(view.shown, run.settings.plan, then=partial(self.send, commands.Recheck()))
            return
        name = run.settings.plan if view.pane == "plan" else None
        if view.pane == "output" and view.card_open and view.subject:
            name = view.subject.path
        self.app.edit(view.shown, name or run.settings.state)

    def _find(self, *, backwards: bool) -> None:
        view = self.view
        output = self.dashboard.output
        client = view.shown
        logs = [output.log_of(lap) for lap in view.run.laps]
        start = (max(0, view.row - 1), output.shown[0].start if output.shown else 0)
        if view.match and view.match[0] == start[0]:
            past_the_match = 0 if backwards else 1
            start = (start[0], view.match[1] + past_the_match)
        call = partial(client.host.search_logs, client.id, logs, view.needle, start, backwards)
        ask_in_background(self.app, call, partial(self._found, client.id, view.needle, logs))

    def _found(self, run_id: str, needle: str, logs: list[LogName], spot: tuple[int, int] | None) -> None:
        view = self.view
        output = self.dashboard.output
        if view.client is None or (view.client.id, view.needle) != (run_id, needle):
            return
        if spot is None:
            self.app.notify(f'No lap\'s output has "{view.needle}".', severity="warning")
            view.needle = ""
        else:
            view.match = spot
            view.choose_row(spot[0] + 1)
            self._show_output()
            output.show(view.shown, logs[spot[0]])
            output.reveal(spot[1])
        self.app.show_view()

    def _show_output(self) -> None:
        self.view.pane = "output"
        if self.view.card_open and self.view.question:
            self.view.put_aside.add(self.view.question)

    # Move.

    def do_earlier_lap(self) -> None:
        self.view.choose_row(self.view.row - 1)

    def do_later_lap(self) -> None:
        self.view.choose_row(self.view.row + 1)

    def do_next_loop(self) -> None:
        self.dashboard.query_one(LoopsPane).step(1)

    def do_previous_loop(self) -> None:
        self.dashboard.query_one(LoopsPane).step(-1)

    def do_next_pane(self, step: int = 1) -> None:
        panes = self.view.panes
        self.view.pane = panes[(panes.index(self.view.pane) + step) % len(panes)]

    def do_previous_pane(self) -> None:
        self.do_next_pane(-1)

    def do_zoom(self) -> None:
        self.view.zoomed = not self.view.zoomed

    def do_escape(self) -> None:
        view = self.view
        match bars.escape_label(view):
            case "unzoom":
                view.zoomed = False
            case "end search":
                view.needle = ""
                view.match = None
            case "latest lap":
                view.pinned = None
            case "put aside":
                self._show_output()
            case _:
                view.pane = "output"

    # Screen.

    def do_new(self) -> AwaitMount:
        from loopwatch.tui.pages.new_loop import NewLoopPage

        return self.app.push_screen(NewLoopPage(self.view.board.host), self.app.show_run)

    def do_demo(self) -> None:
        def start() -> None:
            from loopwatch.demo.launch import start_demo

            self.app.call_later(self.app.show_run, start_demo()[0])

        self.app.attempt(start)

    def do_theme(self) -> AwaitMount:
        app = self.app
        names = list(theme_files())
        choices = [
            Choice(name, partial(app.choose_theme, name), preview=partial(app.wear_theme, name))
            for name in names
        ]
        chooser = Chooser("Theme", choices, names.index(app.theme_name) if app.theme_name in names else 0)
        chooser.widest, chooser.styles.background = 44, "transparent"  # So that the theme can be seen.
        return app.push_screen(chooser, lambda _: app.wear_theme())

    def do_palette(self) -> Dialog:
        app = self.app
        view = self.view

        def performing(name: str) -> Callable[[], object]:
            return partial(app.call_later, app.perform, name)

        reasons = {
            name: why_not(view, name) for name in ACTIONS if name not in (*MOVES, "open", "palette", "escape")
        }
        choices = [
            Choice(
                name=ACTIONS[name].label,
                choose=performing(name),
                note=why or ACTIONS[name].help,
                key=view.keys.name(name),
                available=not why,
            )
            for name, why in reasons.items()
        ]
        choices += [
            Choice(
                f"loop {run.label}",
                partial(app.show_run, run.address),
                f"{explain.status_word(run)}, {run.id}",
            )
            for run in (client.run for client in view.board.clients)
        ]
        return Chooser("Commands", sorted(choices, key=lambda choice: not choice.available))

    def do_quit(self) -> None:
        self.app.exit()

    def do_help(self) -> Dialog:
        return Help(partial(dashboard_keys, self.view))

"""Keeps the view up with the runs.

One call to the host is always waiting for changes. It returns at once when there are any, and otherwise after
a second or a few, which is the screen's clock. When another run or log comes into view, it is made afresh.
"""

import asyncio
import time

from loopwatch.base.errors import LoopwatchError
from loopwatch.client.calls.logs import LogName
from loopwatch.client.calls.watching import Changes, ReadChanges
from loopwatch.core import explain
from loopwatch.core.state.run import Run
from loopwatch.tui import bars, terminal
from loopwatch.tui.log_view import LogView
from loopwatch.tui.screen_app import ScreenApp
from loopwatch.views.alerts import in_quiet_hours

_TICK_SECONDS = 1
_SLOW_TICK_SECONDS = 5
_TYPING_SECONDS = 2
_LIVELY_SECONDS = 20  # After this long with no news, the clock slows and the screen is all but idle.


class Feed:
    def __init__(self, app: ScreenApp) -> None:
        self.app, self.view = app, app.view
        self._asked = self._questions()
        self._title = ""
        self._task: asyncio.Task[None] | None = None
        self._following: tuple[str | None, LogName | None] = (None, None)
        self._wanted: str | None = None  # A run to show as soon as the host has told of it.
        self._problem = ""
        self._news_at = self._shown_at = time.monotonic()
        self._started = False
        self.typed_at = float("-inf")  # When a key last went to a box.

    @property
    def _open(self) -> bool:
        """News can still arrive while the widgets are being taken down."""
        return self._started and self.app.is_running

    def start(self) -> None:
        self._started = True
        self.show()
        self.refresh()

    def close(self) -> None:
        self._started = False
        if self._task:
            self._task.cancel()
            self._task = None
        self.view.board.host.close()

    def refresh(self) -> None:
        """Has the host look again at once at the run in view."""
        if not self._open or asyncio.current_task() is self._task:
            return
        if self._task:
            self._task.cancel()
        self._following = self._in_view()
        self._task = asyncio.create_task(self._follow())

    def show_run(self, run_id: str) -> None:
        client = self.view.board.get(run_id)
        self._wanted = None if client else run_id
        self.view.select(client or self.view.client)
        self.show()

    def show(self) -> None:
        if not self._open:
            return
        view = self.view
        view.now, self._shown_at = self.app.clock(), time.monotonic()
        # A drawing under a box repaints the whole screen, and would make the next letter late.
        typing = (
            self.app.screen is not self.app.dashboard and self._shown_at - self.typed_at < _TYPING_SECONDS
        )
        if self.app.dashboard.is_current and not typing:
            self.app.dashboard.draw()
        self.follow_the_view()
        subject = [f"{view.run.name} {explain.status_word(view.run)}"] if view.client else []
        title = " · ".join([*(text for text, _ in reversed(bars.calls(view))), *subject, "loopwatch"])
        if title != self._title:
            self._title = title
            terminal.set_title(self.app, title)

    def follow_the_view(self) -> None:
        if self._open and self._in_view() != self._following:
            self.refresh()

    def _log_in_view(self) -> LogView | None:
        """A log that lies under a box stands still, which leaves the screen free for what is being typed."""
        screen = self.app.screen
        logs = [self.app.dashboard.output] if screen is self.app.dashboard else screen.query(LogView)
        return next((log for log in logs if log.display), None)

    def _in_view(self) -> tuple[str | None, LogName | None]:
        if self._wanted or self.view.client is None:
            return self._wanted, None
        log = self._log_in_view()
        return self.view.client.id, log.log_name if log else None

    async def _follow(self) -> None:
        try:
            while self._open:
                await self._await_changes()
        except Exception as error:
            self.app.fail(error)

    async def _await_changes(self) -> None:
        board = self.view.board
        self._following = self._in_view()
        try:
            changes = await board.host.ask_soon(ReadChanges(board.revision, self._tick(), *self._following))
        except (LoopwatchError, OSError) as error:
            if str(error) != self._problem:
                self._problem = str(error)
                self.app.notify(f"{error} What is shown may be out of date.", severity="error", timeout=30)
            await asyncio.sleep(_SLOW_TICK_SECONDS)
        else:
            self._problem = ""
            if self._open:
                self._take(changes)

    def _tick(self) -> float:
        view = self.view
        backoff = view.run.blocked_by if view.client and view.run.status == "blocked" else None
        counting_down = backoff and backoff.until and backoff.until - view.now < 3600
        if counting_down or time.monotonic() - self._news_at < _LIVELY_SECONDS:
            return _TICK_SECONDS
        return _SLOW_TICK_SECONDS

    def _take(self, changes: Changes) -> None:
        view, now = self.view, time.monotonic()
        row = view.row if view.client else 0
        notes = view.client and view.client.state.notes_version
        only_the_log = changes.log_changed and not (changes.runs or changes.gone)
        view.board.take(changes)
        new_notes = notes != (view.client and view.client.state.notes_version)
        if changes.log_changed or new_notes or any(state.value for state in changes.runs):
            self._news_at = now
        if changes.log_changed and (log := self._log_in_view()):
            log.poll()
        if only_the_log and now - self._shown_at < _TICK_SECONDS:
            return
        if self.app.wear_edited_theme():
            self._news_at = now
        self._keep_a_run_in_view(row)
        self._announce()
        self.show()

    def _keep_a_run_in_view(self, row_before: int) -> None:
        view = self.view
        wanted, self._wanted = view.board.get(self._wanted or ""), None
        if wanted:
            view.select(wanted)
        elif view.client is None or view.board.get(view.client.id) is not view.client:
            view.select(next(iter(view.board.clients), None))
        elif row_before and view.row > row_before and not self.app.dashboard.output.following:
            view.pinned = row_before  # A new lap must not take away what a person has scrolled back to.

    def _questions(self) -> dict[tuple[str, int], Run]:
        runs = (client.run for client in self.view.board.clients)
        return {(run.id, run.escalation.number): run for run in runs if run.escalation}

    def _announce(self) -> None:
        asked, self._asked = self._asked, self._questions()
        for question, run in self._asked.items():
            if question in asked or run.escalation is None:
                continue
            calm = run.reason == "unconfirmed"
            if not (calm or in_quiet_hours(run.settings.notify.quiet, self.app.clock())):
                self.app.bell()
            in_view = question == self.view.question and self.app.screen is self.app.dashboard
            if not (in_view and self.view.card_open and self.view.pane == "output"):
                title = f"{run.name} {'is ready for review' if calm else 'needs you'}"
                self.app.notify(run.escalation.why, title=title, severity="information" if calm else "error")

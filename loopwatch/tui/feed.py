"""Keeps the view up with the runs.

One call to each host is always waiting for changes. It returns at once when there are any, and otherwise
after a second or a few, which is the screen's clock. When another run or log comes into view, it is made
afresh. Each host is followed by a task of its own, so one that is out of reach keeps no other waiting.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.client.boards import Board
from loopwatch.client.connection_errors import Unreachable
from loopwatch.client.host import Host
from loopwatch.core import explain
from loopwatch.core.state.run import Run
from loopwatch.host.values import Changes, LogName
from loopwatch.tui import bars, terminal
from loopwatch.tui.background import ask_soon
from loopwatch.tui.log_view import LogView
from loopwatch.tui.screen_app import ScreenApp
from loopwatch.views.alerts import in_quiet_hours

_TICK_SECONDS = 1
_SLOW_TICK_SECONDS = 5
_TYPING_SECONDS = 2
_HEAD_START_SECONDS = 0.3
_LIVELY_SECONDS = 20  # After this long with no news, the clock slows and the screen is all but idle.
_REMEMBER_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 8
_PAUSE_FOR_A_PERSON_SECONDS = 120  # A server may ban an address whose logins keep failing.


def _has_news(changes: Changes) -> bool:
    return bool(changes.gone) or any(state.value for state in changes.runs)


def _may_wait_seconds(changes: Changes, *, in_view: bool) -> float:
    """Returns how long the last drawing may stand. A log draws its own new lines."""
    if not in_view:
        return 0 if _has_news(changes) else _SLOW_TICK_SECONDS
    only_the_log = changes.log_changed and not (changes.runs or changes.gone)
    return _TICK_SECONDS if only_the_log else 0


class Feed:
    def __init__(self, app: ScreenApp, other_hosts: Callable[[], Sequence[Host]] | None = None) -> None:
        """`other_hosts` is called after the first frame, which so waits for none of them."""
        self._other_hosts = other_hosts
        self.app = app
        self.view = app.view
        self._asked = self._questions()
        self._title = ""
        self._tasks: dict[Board, asyncio.Task[None]] = {}
        self._errands: set[asyncio.Task[None]] = set()
        self._following: tuple[Board, str | None, LogName | None] | None = None
        self._wanted: str | None = None  # A run to show as soon as the host has told of it.
        self.choosing = False  # Until the person does anything, the run in view is the foremost of all hosts.
        self._news_at = self._shown_at = time.monotonic()
        self._started = False
        self._head_start_ends = 0.0
        self.typed_at = float("-inf")  # When a key last went to a box.

    @property
    def _open(self) -> bool:
        """News can still arrive while the widgets are being taken down."""
        return self._started and self.app.is_running

    def start(self) -> None:
        self._started = True
        self._head_start_ends = time.monotonic() + _HEAD_START_SECONDS
        self.show()
        self._begin(self.view.board.boards[self.view.board.host.name])
        if self._other_hosts:
            self._errands.add(asyncio.create_task(self._add_hosts(self._other_hosts)))

    def close(self) -> None:
        was_started = self._started
        self._started = False
        for task in (*self._tasks.values(), *self._errands):
            task.cancel()
        self._tasks = {}
        self._errands = set()
        for board in self.view.board.boards.values():
            board.host.close()
            if was_started:
                board.remember()

    def refresh(self) -> None:
        """Has the host look again at once at the run in view."""
        if not self._open:
            return
        before = self._following
        self._following = self._in_view()
        for board in {self._following[0], (before or self._following)[0]}:
            task = self._tasks.get(board)
            # One that is out of reach is tried at its own pace, and asks for the right run when it is back.
            if task and task is not asyncio.current_task() and not board.absence:
                task.cancel()
                self._tasks[board] = asyncio.create_task(self._follow(board))

    def show_run(self, address: str) -> None:
        client = self.view.board.get(address)
        self._wanted = None if client else address
        self.view.select(client or self.view.client)
        self.show()

    def show(self) -> None:
        if not self._open:
            return
        view = self.view
        view.now = self.app.clock()
        self._shown_at = time.monotonic()
        if self._is_dashboard_worth_drawing():
            self.app.dashboard.draw()
        self.follow_the_view()
        subject = [f"{view.run.label} {explain.status_word(view.run)}"] if view.client else []
        title = " · ".join([*(text for text, _ in reversed(bars.calls(view))), *subject, "loopwatch"])
        if title != self._title:
            self._title = title
            terminal.set_title(self.app, title)

    def _is_dashboard_worth_drawing(self) -> bool:
        """Under a page it cannot be seen. Under a box, a drawing would make the next typed letter late."""
        above = self.app.screen_stack[1:]
        if not above:
            return True
        is_typing = time.monotonic() - self.typed_at < _TYPING_SECONDS
        return all(screen.is_modal for screen in above) and not is_typing

    def follow_the_view(self) -> None:
        if self._open and self._in_view() != self._following:
            self.refresh()

    def _log_in_view(self) -> LogView | None:
        """A log that lies under a box stands still, which leaves the screen free for what is being typed."""
        screen = self.app.screen
        logs = [self.app.dashboard.output] if screen is self.app.dashboard else screen.query(LogView)
        return next((log for log in logs if log.display), None)

    def _in_view(self) -> tuple[Board, str | None, LogName | None]:
        view = self.view
        if self._wanted or view.client is None:
            board, run_id = view.board.locate(self._wanted or "")
            return board, run_id or None, None
        log = self._log_in_view()
        return view.board.board_of(view.client), view.client.id, log.log_name if log else None

    async def _add_hosts(self, other_hosts: Callable[[], Sequence[Host]]) -> None:
        await self._let_the_log_come_first()
        try:
            hosts = await asyncio.to_thread(other_hosts)
        except BadInput as error:
            self.app.notify(f"{error} No other host is shown.", severity="error", timeout=30)
            return
        boards = [self.view.board.add(host) for host in hosts]
        for board in boards:
            self._begin(board)
        for board in boards:
            board.recall(await asyncio.to_thread(board.host.last_known_runs))
            self._asked |= self._questions(board)
            self.view.board.sort()
        if boards:
            self._take_stock(self.view.row if self.view.client else 0)

    def _begin(self, board: Board) -> None:
        board.host.patience_seconds = 0
        board.host.listener = partial(self.app.notify, severity="warning", timeout=60)
        self._tasks[board] = asyncio.create_task(self._follow(board))
        if board.host.name:
            self._errands.add(asyncio.create_task(self._keep_remembering(board)))

    async def _keep_remembering(self, board: Board) -> None:
        while True:
            await asyncio.sleep(_REMEMBER_SECONDS)
            await asyncio.to_thread(board.remember)

    async def _follow(self, board: Board) -> None:
        failures = 0
        try:
            await self._let_the_log_come_first()
            while self._open:
                try:
                    changes = await ask_soon(self._next_call(board))
                except (LoopwatchError, OSError) as error:
                    failures += 1
                    await self._wait_out(board, error, failures)
                else:
                    failures = 0
                    if self._open:
                        self._take(board, changes)
        except Exception as error:
            self.app.fail(error)

    async def _let_the_log_come_first(self) -> None:
        """Following a host loads more code, which would keep the first lines of output waiting."""
        while self.app.dashboard.output.reading and time.monotonic() < self._head_start_ends:
            await asyncio.sleep(0.02)

    def _next_call(self, board: Board) -> partial[Changes]:
        in_view = self._in_view()
        if board.absence:
            return partial(board.host.read_changes, board.revision, series=board.series)
        if in_view[0] is not board:
            return partial(board.host.read_changes, board.revision, _SLOW_TICK_SECONDS, series=board.series)
        self._following = in_view
        return partial(
            board.host.read_changes, board.revision, self._tick(), in_view[1], in_view[2], board.series
        )

    async def _wait_out(self, board: Board, error: Exception, failures: int) -> None:
        """The status line says that a host is away. A toast is for what the person has to mend."""
        lasting = isinstance(error, Unreachable) and error.needs_a_person
        before = board.absence
        board.lose(error)
        is_new = not (before and board.absence and before.why == board.absence.why)
        if is_new and (lasting or not isinstance(error, Unreachable)):
            self.app.notify(f"{error} What is shown may be out of date.", severity="error", timeout=15)
        pause = min(2 ** min(failures, 10) / 4, _LONGEST_PAUSE_SECONDS)
        until = time.monotonic() + (_PAUSE_FOR_A_PERSON_SECONDS if lasting else pause)
        self.show()
        while (left := until - time.monotonic()) > 0:
            await asyncio.sleep(min(left, _SLOW_TICK_SECONDS))
            if time.monotonic() - self._shown_at >= _SLOW_TICK_SECONDS:
                self.show()

    def _tick(self) -> float:
        view = self.view
        backoff = view.run.blocked_by if view.client and view.run.status == "blocked" else None
        counting_down = backoff and backoff.until and backoff.until - view.now < 3600
        if counting_down or time.monotonic() - self._news_at < _LIVELY_SECONDS:
            return _TICK_SECONDS
        return _SLOW_TICK_SECONDS

    def _notes_version(self) -> object:
        return self.view.client.state.notes_version if self.view.client else None

    def _take(self, board: Board, changes: Changes) -> None:
        """Takes in what a host has sent, and draws it at once unless it can wait for the clock."""
        row = self.view.row if self.view.client else 0
        notes = self._notes_version()
        in_view = board is self._in_view()[0]
        was_absent = bool(board.absence)
        first_heard = not board.series
        board.take(changes)
        if first_heard:
            self._asked |= self._questions(board)  # They are not new, and the status line counts them.
        if in_view:
            self._follow_the_log(changes, was_absent=was_absent, new_notes=notes != self._notes_version())
        patience = 0 if was_absent else _may_wait_seconds(changes, in_view=in_view)
        if time.monotonic() - self._shown_at < patience:
            return
        if self.app.wear_edited_theme():
            self._news_at = time.monotonic()
        self._take_stock(row, first_heard=first_heard)
        if in_view:
            self._wanted = None

    def _follow_the_log(self, changes: Changes, *, was_absent: bool, new_notes: bool) -> None:
        may_have_grown = changes.log_changed or was_absent
        if may_have_grown or new_notes or _has_news(changes):
            self._news_at = time.monotonic()
        if may_have_grown and (log := self._log_in_view()):
            log.poll()

    def _take_stock(self, row_before: int, *, first_heard: bool = False) -> None:
        view = self.view
        view.board.sort()
        if first_heard and self.choosing:
            view.select(None)
        self._keep_a_run_in_view(row_before)
        self._announce()
        self.show()

    def _keep_a_run_in_view(self, row_before: int) -> None:
        view = self.view
        if wanted := view.board.get(self._wanted or ""):
            self._wanted = None
            view.select(wanted)
        elif view.client is None or view.board.get(view.run.address) is not view.client:
            view.select(next(iter(view.board.clients), None))
        elif row_before and view.row > row_before and not self.app.dashboard.output.following:
            view.pinned = row_before  # A new lap must not take away what a person has scrolled back to.

    def _questions(self, board: Board | None = None) -> dict[tuple[str, int], Run]:
        runs = (client.run for client in (board or self.view.board).clients)
        return {(run.address, run.escalation.number): run for run in runs if run.escalation}

    def _announce(self) -> None:
        asked = self._asked
        self._asked = self._questions()
        for question, run in self._asked.items():
            if question in asked or run.escalation is None:
                continue
            calm = run.ready_for_review
            if not (calm or in_quiet_hours(run.settings.notify.quiet, self.app.clock())):
                self.app.bell()
            in_view = question == self.view.question and self.app.screen is self.app.dashboard
            if not (in_view and self.view.card_open and self.view.pane == "output"):
                title = f"{run.label} {'is ready for review' if calm else 'needs you'}"
                self.app.notify(run.escalation.why, title=title, severity="information" if calm else "error")

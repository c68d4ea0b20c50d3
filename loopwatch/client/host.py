"""A machine that has runs. With `RunClient`, this is the only door that a front end has.

    front end ──call──▶ Host.ask ──▶ LocalHost.carry ──▶ local/serving/
                                 └─▶ SshHost.carry ──ssh──▶ serve/server.py ──▶ a LocalHost, there

Every call has a deadline. Who is asking, and whether they may act, is known to the `LocalHost` at the far
end, and is no part of a call.
"""

import contextlib
import signal
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from loopwatch.base import units
from loopwatch.client.calls import Call, Result
from loopwatch.client.calls.runs import RunState
from loopwatch.client.errors import NoAnswer

# Gives up on work that takes too long, such as a read from a disk that has hung. On the main thread the
# work is done in place and interrupted by a timer, so that Ctrl+C and the deadline both let it tidy up. Any
# other thread cannot be interrupted, so the work gets a thread of its own and is left behind. Time is
# counted in ticks, so that a command which was suspended with Ctrl+Z is not late when it goes on.

T = TypeVar("T")

TICK_SECONDS = 1.0


class Overdue(BaseException):
    """Like Ctrl+C, it is no `Exception`, so that the work does not take it for a failure of its own."""


def within(seconds: float, work: Callable[[], T]) -> T:
    ticks = max(1, round(seconds / TICK_SECONDS))
    if threading.current_thread() is threading.main_thread():
        return _with_a_timer(ticks, work)
    return _in_a_thread(ticks, work)


def _with_a_timer(ticks: int, work: Callable[[], T]) -> T:
    left = ticks

    def tick(*_: object) -> None:
        nonlocal left
        left -= 1
        if left == 0:
            left = 10  # Tidying up may hang too.
            raise Overdue

    handler = signal.signal(signal.SIGALRM, tick)
    timer = signal.setitimer(signal.ITIMER_REAL, TICK_SECONDS, TICK_SECONDS)
    try:
        return work()
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, handler)


def _in_a_thread(ticks: int, work: Callable[[], T]) -> T:
    results: list[T] = []
    errors: list[BaseException] = []

    def keep_the_outcome() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=keep_the_outcome, daemon=True)
    thread.start()
    for _ in range(ticks):
        thread.join(TICK_SECONDS)
        if errors:
            raise errors[0]
        if results:
            return results[0]
    raise Overdue


# A machine that has runs. With `RunClient`, this is the only door that a front end has.


class Host(ABC):
    name: str | None = None  # None is this machine.
    read_only = False  # So that a front end need not offer what the host would refuse.
    is_remote = False
    patience_seconds = 0.0  # How long a reading is tried again after its connection has dropped.
    listener: Callable[[str], object] | None = None  # It is given news of the connection, on any thread.

    @abstractmethod
    def carry(self, call: Call[Result]) -> Result:
        """Gets the call carried out. Several threads may be in here at once."""

    @abstractmethod
    def on_terminal(self, argv: Sequence[str]) -> list[str]:
        """Gives the command that runs a program on the host, with this terminal as its own."""

    @abstractmethod
    def close(self) -> None:
        """Ends any call that is only waiting for news."""

    def keep_runs(self, states: list[RunState] | None, heard_at: float) -> None:  # noqa: B027
        """A host that can be out of reach keeps these here. None says that those it has still hold."""

    def last_known_runs(self) -> tuple[list[RunState], float] | None:
        """Gives the runs that were kept, and when they were last heard of."""
        return None

    def tell(self, news: str) -> None:
        if self.listener:
            self.listener(news)

    def ask(self, call: Call[Result]) -> Result:
        try:
            return within(call.deadline_seconds, lambda: self.carry(call))
        except Overdue:
            late = f"{self.name or 'This machine'} gave no answer in {units.duration(call.deadline_seconds)}."
            advice = "Look at the run to see whether it was done." if call.acts else "Try again."
            raise NoAnswer(f"{late} {advice}") from None

    async def ask_soon(self, call: Call[Result]) -> Result:
        """Does the same without blocking an event loop. Cancelling it only drops the result."""
        import asyncio

        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[Result] = loop.create_future()

        def hand_over(settle: Callable[[], None]) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed meanwhile.
                loop.call_soon_threadsafe(lambda: None if outcome.done() else settle())

        def work() -> None:
            try:
                result = self.ask(call)
            except Exception as error:
                hand_over(partial(outcome.set_exception, error))
            else:
                hand_over(partial(outcome.set_result, result))

        # Leaving the screen waits for an answer or a start that is under way, and for nothing else.
        threading.Thread(target=work, daemon=not call.acts).start()
        return await outcome

"""Gives up on work that takes too long, such as a read from a disk that has hung.

On the main thread the work is done in place and interrupted by a timer, so that Ctrl+C and the deadline both
let it tidy up. Any other thread cannot be interrupted, so the work gets a thread of its own and is left
behind. Time is counted in ticks, so that a command which was suspended with Ctrl+Z is not late when it goes
on.
"""

import signal
import threading
from collections.abc import Callable
from typing import TypeVar

from loopwatch.base import units
from loopwatch.client.connection_errors import NoAnswer

T = TypeVar("T")

TICK_SECONDS = 1.0


class Overdue(BaseException):
    """Like Ctrl+C, it is no `Exception`, so that the work does not take it for a failure of its own."""


def in_time(seconds: float, work: Callable[[], T], host: str | None = None, advice: str = "Try again.") -> T:
    """Gives the result of the work, or raises `NoAnswer`."""
    ticks = max(1, round(seconds / TICK_SECONDS))
    try:
        if threading.current_thread() is threading.main_thread():
            return _with_a_timer(ticks, work)
        return _in_a_thread(ticks, work)
    except Overdue:
        late = f"{host or 'This machine'} gave no answer in {units.duration(seconds)}."
        raise NoAnswer(f"{late} {advice}") from None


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

"""Asks a host without keeping the screen waiting. Nothing on the screen may call a `Host` directly.

A call is given as `partial(host.read_notes, run.id)`.
"""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from textual.dom import DOMNode

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import one_line
from loopwatch.client.calls import CALLS

Result = TypeVar("Result")


async def ask_soon(call: partial[Result]) -> Result:
    """Makes the call in a thread. Cancelling this only drops the result."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[Result] = loop.create_future()

    def hand_over(settle: Callable[[], None]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed meanwhile.
            loop.call_soon_threadsafe(lambda: None if outcome.done() else settle())

    def work() -> None:
        try:
            result = call()
        except Exception as error:
            hand_over(partial(outcome.set_exception, error))
        else:
            hand_over(partial(outcome.set_result, result))

    # Leaving the screen waits for an answer or a start that is under way, and for nothing else.
    threading.Thread(target=work, daemon=not CALLS[call.func.__name__].acts).start()
    return await outcome


def is_open(node: DOMNode) -> bool:
    """A page that is closing loses its parts, and then its screen, before its workers end."""
    return node.is_running and node.is_attached


def ask_in_background(
    node: DOMNode,
    call: partial[Result],
    then: Callable[[Result], object],
    failed: Callable[[str], object] | None = None,
    *,
    latest_only: bool = True,
) -> None:
    """Calls `then` on the screen's own thread. A failure is shown in a toast, unless `failed` takes it.

    Of a widget's calls of one kind, only the latest is heard from. Nothing is heard once the widget has gone.
    """

    async def errand() -> None:
        try:
            result = await ask_soon(call)
        except (LoopwatchError, OSError) as error:
            if failed is None:
                node.app.notify(str(error), severity="error", timeout=10)
            elif is_open(node):
                failed(one_line(str(error), 1000))
        else:
            if is_open(node):
                then(result)

    node.run_worker(errand, group=call.func.__name__, exclusive=latest_only)  # type: ignore[arg-type]

"""Asks a host without keeping the screen waiting. Nothing on the screen may call `Host.ask` itself."""

from collections.abc import Callable

from textual.dom import DOMNode

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import one_line
from loopwatch.client.calls import Call, Result
from loopwatch.client.host import Host


def ask_in_background(
    node: DOMNode,
    host: Host,
    call: Call[Result],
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
            result = await host.ask_soon(call)
        except (LoopwatchError, OSError) as error:
            if failed:
                failed(one_line(str(error), 1000))
            else:
                node.app.notify(str(error), severity="error", timeout=10)
        else:
            then(result)

    node.run_worker(errand, group=type(call).__name__, exclusive=latest_only)  # type: ignore[arg-type]

"""Sends what a reviewer does to the host, in order and in the background.

So typing never waits, and a review is sent back only after its last comment.
"""

import asyncio
from collections.abc import Callable

from loopwatch.base.errors import LoopwatchError
from loopwatch.client.calls import Call
from loopwatch.client.run_client import RunClient
from loopwatch.core.model import commands
from loopwatch.core.model.review import CodeSpot
from loopwatch.tui.screen_app import ScreenApp


class ReviewOutbox:
    def __init__(self, app: ScreenApp, client: RunClient) -> None:
        self._app, self._client = app, client
        self._turn = asyncio.Lock()
        self.calls_made = 0
        self.comments_on_their_way = 0
        self.refused_comments: dict[CodeSpot | None, str] = {}  # The box opens with such a text again.

    @property
    def is_busy(self) -> bool:
        return self._turn.locked()

    def send(self, call: Call[None] | None, ended: Callable[[bool], object] = bool) -> None:
        """Makes the call once those before it have ended. It belongs to the app, so leaving loses none."""

        async def errand() -> None:
            async with self._turn:
                try:
                    if call:
                        await self._client.host.ask_soon(call)
                except (LoopwatchError, OSError) as error:
                    self._app.notify(f"That was not kept. {error}", severity="error", timeout=15)
                    ended(False)
                else:
                    ended(True)

        self.calls_made += 1
        self._app.run_worker(errand())

    def send_comment(self, spot: CodeSpot | None, text: str, command: commands.Command) -> None:
        def ended(taken: bool) -> None:
            self.comments_on_their_way -= 1
            if taken:
                self.refused_comments.pop(spot, None)
            else:
                self.refused_comments[spot] = text

        self.comments_on_their_way += 1
        self.send(self._client.request(command), ended)

"""Whether a loop is still going."""

import contextlib
import time

import psutil

from loopwatch.attach.processes import children, is_alive, still_there
from loopwatch.core.model.external_loop import ExternalLoop

_AT_PROMPT_SECONDS = 1.0
_SLACK_SECONDS = 2.0


class LoopLiveness:
    """Tells whether a loop still runs.

    A typed loop's shell outlives it, so that loop is over once the shell has started nothing for a moment.
    """

    def __init__(self, loop: ExternalLoop, lap_began: float) -> None:
        self.process = still_there(loop.process, anywhere=True)
        self.lap_began = lap_began  # The shell's older jobs say nothing of the loop.
        self._typed = loop.typed
        self._busy_at = time.monotonic()

    def beats(self) -> bool:
        if self.process is None or not is_alive(self.process):
            return False
        if not self._typed or any(map(self._is_recent, children(self.process))):
            self._busy_at = time.monotonic()
        return time.monotonic() - self._busy_at < _AT_PROMPT_SECONDS

    def _is_recent(self, child: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            recent = child.create_time() >= self.lap_began - _SLACK_SECONDS
            return recent and child.status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
        return True  # It ended as we looked.

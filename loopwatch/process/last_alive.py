"""Records when a command's processes were last alive, for a supervisor that did not live to see it.

While they run, the keeper touches a file beside the log every second. When they are all gone, it touches the
log and removes that file. So a file that is left over means that the keeper was killed too.
"""

import os
import time

SUFFIX = ".alive"
BEAT_SECONDS = 1.0


class Heartbeat:
    """It never fails: a full disk must not end the command."""

    def __init__(self, log: str) -> None:
        self._log = log
        self._due = 0.0

    def beat(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + BEAT_SECONDS
        try:
            os.close(os.open(self._log + SUFFIX, os.O_WRONLY | os.O_CREAT, 0o600))
            os.utime(self._log + SUFFIX)
        except OSError:
            return

    def end(self) -> None:
        try:
            os.utime(self._log)
            os.unlink(self._log + SUFFIX)
        except OSError:
            return

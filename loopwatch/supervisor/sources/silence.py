"""Tells an agent that hangs from its start, as on a login prompt, from one that works without printing."""

import contextlib
from collections.abc import Callable

# The first minute is left out, since even a CLI that then hangs uses CPU to start.
START_SECONDS = 60.0
PATIENCE_SECONDS = 180.0
# A CLI that waits on nothing uses less than this in the rest of that time. One that reads replies uses more.
IDLE_CPU_SECONDS = 0.5


class SilenceWatch:
    """Finds an agent that hangs at its start. It looks twice, and only at a lap that has printed nothing."""

    def __init__(self, keeper_pid: int, changed_files: Callable[[], bool | None]) -> None:
        self._keeper_pid = keeper_pid
        self._changed_files = changed_files
        self._used_to_start: float | None = None
        self._decided = False

    def hangs(self, seconds: float, *, has_printed: bool) -> bool:
        if has_printed or self._decided or seconds < START_SECONDS:
            return False
        if self._used_to_start is None:
            self._used_to_start = _cpu_seconds(self._keeper_pid)
            return False
        if seconds < PATIENCE_SECONDS:
            return False
        self._decided = True
        # A process that has ended takes its count with it where the system does not credit its parent.
        used = abs(_cpu_seconds(self._keeper_pid) - self._used_to_start)
        # An agent in a container or on another machine works with none of our CPU.
        return used < IDLE_CPU_SECONDS and not self._changed_files()


def report(*, over_acp: bool) -> str:
    minutes = f"{PATIENCE_SECONDS / 60:g} minutes"
    if over_acp:
        return f"It gave no answer over ACP for {minutes}. Check that its command starts it in that mode."
    return (
        f"It printed nothing, changed no file and used no CPU for {minutes}. It may "
        "be waiting for a login or an answer: run it by hand to see. If it does work in silence, have its "
        "command print a line first."
    )


def _cpu_seconds(keeper_pid: int) -> float:
    import psutil

    used = 0.0
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(keeper_pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                used += sum(process.cpu_times()[:4])  # Its own, and that of the children it has collected.
    return used

"""Looks at a lap's processes: whether we are one of them, and what they use."""

import contextlib
import os
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from loopwatch.base.text import one_line
from loopwatch.process.sweep import MARKER


@dataclass(frozen=True)
class ProcessInfo:
    pid: int
    depth: int  # 0 for the command itself, and for orphans.
    command: str
    cpu_percent: float  # Of one core, since the last sample; at first sight, since it started.
    rss_bytes: int
    age_seconds: float


def inside_lap(home: Path) -> bool:
    """Tells whether this process was started by an agent or a check of a run under `home`."""
    home = home.resolve()
    if _is_under(os.environ.get(MARKER), home):
        return True
    try:
        ancestors = psutil.Process().parents()
    except psutil.Error:
        return False
    return any(_is_under(_log_of_keeper(ancestor), home) for ancestor in ancestors)


class ProcessSampler:
    def __init__(self) -> None:
        self._previous: dict[psutil.Process, tuple[float, float]] = {}  # When, and CPU seconds by then.

    def sample(self, keeper_pid: int) -> list[ProcessInfo]:
        """Returns a keeper's processes, each parent before its children.

        It is empty if the pid is no keeper's.
        """
        previous = self._previous
        self._previous = {}
        try:
            keeper = psutil.Process(keeper_pid)
            log = _log_of_keeper(keeper)
            descendants = keeper.children(recursive=True) if log else []
        except psutil.Error:
            return []
        children: dict[int, list[psutil.Process]] = {}
        for process in descendants:
            try:
                children.setdefault(process.ppid(), []).append(process)
            except psutil.Error:
                continue
        # The keeper's only child is its own inner half.
        commands = [child for inner in children.get(keeper_pid, ()) for child in children.get(inner.pid, ())]
        pending = [(process, 0) for process in reversed(commands)]
        found = []
        while pending:
            process, depth = pending.pop()
            with contextlib.suppress(psutil.Error):
                if process.name() != "bwrap":  # The sandbox is no part of what the lap runs.
                    found.append(self._describe(process, depth, previous.get(process)))
                    depth += 1
            pending += [(child, depth) for child in reversed(children.get(process.pid, ()))]
        return found

    def _describe(
        self, process: psutil.Process, depth: int, before: tuple[float, float] | None
    ) -> ProcessInfo:
        with process.oneshot():
            now = time.monotonic()
            used = sum(process.cpu_times()[:2])
            age = max(time.time() - process.create_time(), 0.0)
            command = one_line(" ".join(process.cmdline()) or process.name())
            rss_bytes = process.memory_info().rss
        then, used_then = before or (now - age, 0.0)
        self._previous[process] = (now, used)
        percent = 100 * (used - used_then) / max(now - then, 0.01)
        return ProcessInfo(
            pid=process.pid,
            depth=depth,
            command=command,
            cpu_percent=percent,
            rss_bytes=rss_bytes,
            age_seconds=age,
        )


def _log_of_keeper(process: psutil.Process) -> str | None:
    try:
        argv = process.cmdline()
    except psutil.Error:
        return None
    return argv[-1] if len(argv) > 2 and argv[-2].endswith("loopwatch/process/keeper.py") else None


def _is_under(log: str | None, home: Path) -> bool:
    return bool(log) and Path(log or "").is_relative_to(home)

"""Notices a command that has done its work and now waits for files to change, so that it will never end.

Silence alone proves nothing, since a slow test is silent too. The command must also use no processor time,
and either end its output with a runner's own prompt, or be nothing but launchers around a program that was
given a watch flag. A server that the tests start in watch mode meets neither condition.
"""

import posixpath
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line, safe
from loopwatch.process.job import KEEPER

if TYPE_CHECKING:
    import psutil

QUIET_SECONDS = 3.0
BUSY_CPU_SECONDS = 0.15
PROMPT = re.compile(
    r"^\s*(PASS|FAIL) .*(Waiting|Watching) for file changes|^Watch Usage|\[mocha\] waiting for changes"
    r"|Found \d+ errors?\. Watching for file changes|\[nodemon\] .*waiting for (file )?changes"
    r"|^#+ waiting for changes #+"
)
PROMPT_LINES = 8
WATCH_ARGUMENT = re.compile(r"--watch(All|-all)?(=true)?|--looponfail|ptw|pytest-watch(er)?|cargo-watch")
LAUNCHER = re.compile(
    r"(ba|da|z)?sh|npm|npx|pnpm|yarn|bunx?|g?make|just|task|uv|poetry|env|bwrap|turbo|cargo"
)
# With these, something else decides when the watcher ends.
ENDED_BY_ANOTHER = re.compile(r"(?<![&>|])&(?![&>])|\b(timeout|concurrently|start-server-and-test)\s")


class WatchModeGuard:
    """Looks at each running command as the gate ticks, and raises BadInput for one in watch mode."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        """`texts` has each command's text, with its scripts, by the name of its check."""
        self._texts = texts
        self._output = (0, 0)  # The process, and the size of its log.
        self._quiet_since = 0.0
        self._cpu_seconds: float | None = None

    def look(self, name: str, pid: int, log: Path) -> None:
        now = time.monotonic()
        output = (pid, log.stat().st_size)
        if output != self._output:
            self._output = output
            self._quiet_since = now
            self._cpu_seconds = None
            return
        # Two looks, half the quiet time apart, show whether it is still working.
        if now - self._quiet_since < QUIET_SECONDS / 2 or ENDED_BY_ANOTHER.search(self._texts.get(name, "")):
            return
        self._quiet_since = now
        if evidence := self._evidence(pid, log):
            raise BadInput(
                f'The check "{name}" is in watch mode, so it would never end: {evidence}\n'
                "Give a command that runs once, such as `vitest run`, or leave out --watch."
            )

    def _evidence(self, pid: int, log: Path) -> str | None:
        import psutil

        try:
            processes = psutil.Process(pid).children(recursive=True)
            earlier = self._cpu_seconds
            self._cpu_seconds = sum(sum(process.cpu_times()[:4]) for process in processes)
            if earlier is None or abs(self._cpu_seconds - earlier) > BUSY_CPU_SECONDS:
                return None
            living = [process for process in processes if process.status() != psutil.STATUS_ZOMBIE]
            return _prompt_in(log) or _lone_watcher(living)
        except psutil.Error:
            # A process has just ended, so the command is not at rest.
            return None


def _prompt_in(log: Path) -> str | None:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 2000))
        lines = safe(file.read(2000).decode(errors="replace")).strip().splitlines()
    for line in lines[-PROMPT_LINES:]:
        if PROMPT.search(line):
            return one_line(line)
    return None


def _lone_watcher(processes: "list[psutil.Process]") -> str | None:
    """Names the file watcher that is all that still runs, if there is one.

    Every process that is not a launcher must be the watcher, or have been started by it.
    """
    working = [process for process in processes if not _is_launcher(process.cmdline())]
    for watcher in working:
        words = " ".join(watcher.cmdline()).split()
        if any(WATCH_ARGUMENT.fullmatch(posixpath.basename(word)) for word in words):
            if set(working) <= {watcher, *watcher.children(recursive=True)}:
                return one_line(" ".join(map(posixpath.basename, words)), 120)
            return None
    return None


def _is_launcher(arguments: list[str]) -> bool:
    if str(KEEPER) in arguments:
        return True
    # npm rewrites its arguments as one string, and the other package managers run under node.
    names = [posixpath.basename(word).partition(".")[0] for word in " ".join(arguments).split()[:2]]
    if names[:1] == ["node"]:
        names = names[1:]
    if names[:1] == ["bun"] and names[1:] != ["run"]:
        return False
    return not names or bool(LAUNCHER.fullmatch(names[0]))

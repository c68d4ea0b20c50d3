"""Runs a command under a keeper. When there is an Exit, none of its processes is left."""

import contextlib
import marshal
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from loopwatch.base.errors import LoopwatchError
from loopwatch.process import orphans, sweep

# An upgrade takes loopwatch's own files away for a moment. What needs them waits until they are back.

KEEPER = Path(__file__).with_name("keeper.py")
PATIENCE_SECONDS = 600
_NEEDED = (Path(sys.executable), KEEPER, KEEPER.with_name("relay.py"), KEEPER.with_name("sweep.py"))
_LOOK_SECONDS = 0.2
_SETTLE_SECONDS = 1.0


def is_whole() -> bool:
    return all(path.exists() for path in _NEEDED)


def wait_until_whole(pause: Callable[[float], object] = time.sleep) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_whole():
        if time.monotonic() >= deadline:
            raise LoopwatchError(
                f"loopwatch's own files are gone from {KEEPER.parents[1]}. Install it again, then retry."
            )
        pause(_LOOK_SECONDS)
        if is_whole():
            pause(_SETTLE_SECONDS)  # The installer may still be writing the rest.


LOG_CAP_BYTES = 2 << 30
GRACE_SECONDS = 5.0
TICK_SECONDS = 0.1
_LATE_SECONDS = 1.0  # A wait that returns this late was frozen, and not just kept from a busy processor.
_SLEPT_SECONDS = 2.0


@dataclass(frozen=True)
class JobSpec:
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    log: Path  # Started afresh.
    stderr_log: Path | None = None  # None: stderr shares stdout's pipe.
    stdin: Path | None = None
    lock_fd: int | None = None  # The work tree's lock. The keeper inherits it, the command never.
    grace_seconds: float = GRACE_SECONDS  # Between TERM and KILL.
    log_cap_bytes: int = LOG_CAP_BYTES


@dataclass(frozen=True)
class Exit:
    code: int | None  # 127: it could not start. Negative: a signal. None: its keeper was killed.
    seconds: float
    timed_out: bool = False
    truncated: bool = False  # A log has a gap, from its size limit or a full disk.
    slept: bool = False  # The machine was suspended meanwhile. `seconds` does not count that time.


class Job:
    """Stands for a running command. Leaving the `with` block ends its whole tree."""

    def __init__(self, command: JobSpec) -> None:
        wait_until_whole()
        self._command = command
        self._marker = str(command.log.resolve())
        self._exit: Exit | None = None
        self._report = b""
        self._started = time.monotonic()
        self._started_at = time.time()
        self._frozen_seconds = 0.0
        self._held: list[int] = []
        self._libraries = orphans.libraries()
        self._trait = None if sweep.LINUX else orphans.ProcessMarks(str(command.cwd), self._libraries)
        try:
            with contextlib.ExitStack() as stack:
                logs = [_open_log(path, stack) for path in (command.log, command.stderr_log) if path]
                self._keeper = subprocess.Popen(
                    [sys.executable, "-I", "-S", str(KEEPER), self._marker],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=logs[-1],
                    bufsize=0,
                    cwd="/",
                    pass_fds=logs if command.lock_fd is None else [*logs, command.lock_fd],
                    start_new_session=True,
                )
        except OSError as error:
            raise LoopwatchError(f"Cannot start {command.argv[0]}: {error}.") from error
        assert self._keeper.stdin and self._keeper.stdout
        self.pid = self._keeper.pid
        self._lifeline, self._reports = self._keeper.stdin, self._keeper.stdout
        self._events = select.poll()
        self._events.register(self._reports, select.POLLIN)
        order = self._order(logs)
        self._tell(len(order).to_bytes(8, "big") + order)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.end()

    @property
    def seconds(self) -> float:
        """Returns how long the command has run, less any time for which the machine was suspended."""
        return time.monotonic() - self._started - self._frozen_seconds

    def wait(self, timeout_seconds: float) -> Exit | None:
        deadline = time.monotonic() + timeout_seconds
        while self._exit is None:
            left = max(deadline - time.monotonic(), 0)
            if self._poll(min(left, 3600)):
                more = self._reports.read(4096)
                self._report += more
                if not more:
                    self._conclude()
            elif left == 0:
                break
        return self._exit

    def processes_beside(self, command_pid: int) -> set[int]:
        """Returns the processes that the command has started and left running."""
        found = sweep.Sweep(session=self.pid, marker=self._marker, linux=sweep.LINUX).find()
        inner_keeper = found[command_pid].parent if command_pid in found else self.pid
        return found.keys() - {self.pid, inner_keeper, command_pid}

    def hold(self) -> None:
        """Suspends the command until `release`. Its keepers go on, so it is still ended if we are killed."""
        if self._held or self._exit:
            return
        found = sweep.Sweep(session=self.pid, marker=self._marker, linux=sweep.LINUX).find()
        self._held = [pid for pid, process in found.items() if self.pid not in (pid, process.parent)]
        for pid in self._held:
            sweep.send(pid, signal.SIGSTOP)

    def release(self) -> None:
        while self._held:  # Children go first, so that no shell finds one of its own stopped.
            sweep.send(self._held.pop(), signal.SIGCONT)

    def end(self) -> Exit:
        if self._exit is None:
            self._tell(b"!")
            self._signal_keeper(signal.SIGCONT)
        if ended := self.wait(self._command.grace_seconds + sweep.KILL_SECONDS + 5):
            return ended
        self._signal_keeper(signal.SIGKILL)
        return self._conclude()

    def _poll(self, seconds: float) -> bool:
        """The monotonic clock stops while a laptop sleeps, but not while a virtual machine is paused."""
        due = time.monotonic() + seconds
        ready = self._events.poll(seconds * 1000)
        if (late := time.monotonic() - due) > _LATE_SECONDS:
            self._frozen_seconds += late
        return bool(ready)

    def _order(self, logs: list[int]) -> bytes:
        command = self._command
        env = {**command.env, sweep.MARKER: self._marker}
        cwd = os.path.abspath(command.cwd)
        if "PWD" in env:
            env["PWD"] = cwd  # Some agents believe it rather than their real folder.
        return marshal.dumps(
            {
                "argv": [os.fspath(word) for word in command.argv],
                "cwd": cwd,
                "env": {name: os.fspath(value) for name, value in env.items()},
                "stdin": os.path.abspath(command.stdin or os.devnull),
                "marker": self._marker,
                "logs": logs,
                "lock": command.lock_fd,
                "cap_bytes": command.log_cap_bytes,
                "grace_seconds": command.grace_seconds,
                "linux": sweep.LINUX,
                "libraries": self._libraries,
            }
        )

    def _tell(self, message: bytes) -> None:
        with contextlib.suppress(BrokenPipeError):  # `wait` will find that the keeper has gone.
            while message:
                message = message[self._lifeline.write(message) :]

    def _signal_keeper(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)

    def _conclude(self) -> Exit:
        if not self._report:
            # Before the keeper is collected, so that no stranger can have its session's number.
            strays = sweep.Sweep(session=self.pid, marker=self._marker, linux=sweep.LINUX, trait=self._trait)
            strays.end(self._command.grace_seconds)
        self._signal_keeper(signal.SIGCONT)
        intact = self._keeper.wait() == 0
        self._lifeline.close()
        self._reports.close()
        code, truncated = marshal.loads(self._report) if self._report else (None, False)
        self._exit = Exit(
            code if intact else None,
            self.seconds,
            truncated=truncated,
            slept=time.time() - self._started_at - self.seconds > _SLEPT_SECONDS,
        )
        return self._exit


def run(command: JobSpec, timeout_seconds: float | None, tick: Callable[[Job], None]) -> Exit:
    """Runs a command to its end. `tick` is called ten times a second; if it raises, the tree is ended."""
    limit = float("inf") if timeout_seconds is None else timeout_seconds
    with Job(command) as job:
        while not (ended := job.wait(min(TICK_SECONDS, limit - job.seconds))):
            if job.seconds >= limit:
                return replace(job.end(), timed_out=True)
            tick(job)
        return ended


def shell(text: str) -> list[str]:
    return ["/bin/sh", "-c", text]


def end_strays(run_folder: Path, grace_seconds: float = GRACE_SECONDS) -> int:
    """Ends what is left of a run whose supervisor and keeper were both killed, and returns how many processes
    that was.
    """
    strays = sweep.Sweep(session=None, marker=f"{run_folder.resolve()}/", linux=sweep.LINUX)
    found = len(strays.find())
    if found and (survivors := strays.end(grace_seconds)):
        pids = ", ".join(map(str, survivors))
        raise LoopwatchError(f"Processes of an earlier lap cannot be ended: {pids}. End them, then resume.")
    return found


def _open_log(path: Path, stack: contextlib.ExitStack) -> int:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    stack.callback(os.close, descriptor)
    return descriptor

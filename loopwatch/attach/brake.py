"""Holds a loop between laps by stopping its next agent as it starts, and ends a loop when told to.

Stopping the loop's own process does not work. An interactive shell sees its job stop and takes the terminal
back; tmux continues a stopped pane at once; and a runner that reads its agent through a pipe leaves it
hanging in mid-lap. A script or a runner does not notice that its child is stopped. It just goes on waiting.
"""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
import psutil

from loopwatch.agents.foreign_processes import family, group_of, identify, is_alive, signals_of, still_there
from loopwatch.core.model.external_loop import Identity
from loopwatch.store.folder import write_private

GRACE_SECONDS = 3.0
# It continues the pids on the last line that it read, once the pipe closes. It is no Python and does not bear
# our name, so that whatever kills loopwatch by name leaves it to do its work.
_GUARD = 'trap "" HUP INT TERM; while read -r line; do pids=$line; done; [ -z "$pids" ] || kill -CONT $pids'


class Brake:
    def __init__(self, record: Path) -> None:
        """`record` names what is stopped, in case the guard is killed together with us."""
        self._record = record
        self._stopped: list[psutil.Process] = []
        self._guard: subprocess.Popen[bytes] | None = None

    def freeze(self, agent: psutil.Process) -> None:
        for process in family(agent):
            if process not in self._stopped:
                self._stopped.append(process)
            self._tell_guard()  # First, so that nothing is ever stopped that it would not continue.
            send([process], signal.SIGSTOP)
        with contextlib.suppress(psutil.Error, OSError):
            write_private(self._record, msgspec.json.encode([identify(process) for process in self._stopped]))
        wait_for(lambda: not is_running(agent), 0.5)

    def thaw(self) -> None:
        send(reversed(self._stopped), signal.SIGCONT)
        self._stopped = []
        if self._guard:
            self._tell_guard()
        self._record.unlink(missing_ok=True)

    def keep_guarded(self) -> None:
        if self._guard is None or self._guard.poll() is not None:
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                cwd="/",
                env={},
                start_new_session=True,
            )
            self._tell_guard()

    def _tell_guard(self) -> None:
        self.keep_guarded()
        assert self._guard and self._guard.stdin
        with contextlib.suppress(BrokenPipeError):  # The next look starts another.
            self._guard.stdin.write(f"{' '.join(str(process.pid) for process in self._stopped)}\n".encode())


def thaw_leftovers(record: Path) -> None:
    with contextlib.suppress(OSError, msgspec.DecodeError):
        stopped = msgspec.json.decode(record.read_bytes(), type=list[Identity])
        send(filter(None, map(still_there, stopped)), signal.SIGCONT)
        record.unlink()


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):  # psutil refuses a pid that another process has taken.
            process.send_signal(number)


def is_running(process: psutil.Process) -> bool:
    """Tells whether a process has yet to stop.

    One that was caught as it started a child of its own cannot stop until that child goes on.
    """
    try:
        stopping = _is_pending(process, signal.SIGSTOP) or process.status() == psutil.STATUS_STOPPED
    except psutil.Error:
        return False
    return is_alive(process) and not stopping


def is_told_to_end(process: psutil.Process) -> bool:
    """A stopped process keeps a Ctrl+C until it is continued."""
    return _is_pending(process, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


def _is_pending(process: psutil.Process, *numbers: signal.Signals) -> bool:
    return not signals_of(process, "SigPnd", "ShdPnd").isdisjoint(numbers)


def interrupt(agent: psutil.Process, shell: psutil.Process) -> None:
    """Does what Ctrl+C does to a typed loop: its job gets SIGINT, and the shell, which gets nothing, drops
    it.
    """
    group = group_of(agent)
    if group is None or group == group_of(shell):
        send([agent], signal.SIGINT)
    elif is_alive(agent):
        with contextlib.suppress(OSError):
            os.killpg(group, signal.SIGINT)


def wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.005)
    return True

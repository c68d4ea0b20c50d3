"""Runs one command, relays its output, and leaves none of its processes behind.

`job` starts this file as a script, with `python -I -S`, in a session of its own. The order arrives on
stdin, which then stays open as the lifeline: a byte, or the supervisor's death, ends the command. The
result leaves on stdout, whose closing says that every process is gone.

The keeper is two processes, both subreapers, and both holding the work tree's lock. The inner one does
the work, and the outer one only waits. If either is killed, the other ends the command.
"""

import marshal
import os
import select
import sys
import time

if __name__ == "__main__":
    sys.path.append(os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))))

from loopwatch.process import orphans
from loopwatch.process.last_alive import BEAT_SECONDS, Heartbeat
from loopwatch.process.relay import Relay
from loopwatch.process.sweep import Sweep

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import NoReturn
else:
    import _signal as signal  # `signal` loads `enum`, which would add a third to the start.

CANNOT_START = 127
_LIFELINE, _REPORT = 0, 1
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
_PR_SET_CHILD_SUBREAPER = 36


class KeeperJob:
    argv: list[str]
    cwd: str
    env: dict[str, str]
    stdin: str
    marker: str
    logs: list[int]  # Descriptors: stdout's, then stderr's if it has a log of its own.
    lock: int | None
    cap_bytes: int
    grace_seconds: float
    linux: bool
    libraries: list[str]  # Where psutil is, for the rare cases that need it.
    trait: orphans.ProcessMarks | None  # Only where there is no subreaper.


class Keeper:
    def __init__(self, order: KeeperJob, tie: int) -> None:
        self._order = order
        self._reaper = order.linux and _become_subreaper()
        self._relays = [Relay(log, order.cap_bytes) for log in order.logs]
        self._sources = {relay.source: relay for relay in self._relays}
        self._signals, wakeup = os.pipe()
        os.set_blocking(wakeup, False)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (*_STOP_SIGNALS, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)
        self._events = select.poll()
        for descriptor in (_LIFELINE, tie, self._signals, *self._sources):
            self._events.register(descriptor, select.POLLIN)
        self._told_to_end = False
        self._code: int | None = None
        self._command = 0

    def run(self) -> None:
        pulse = Heartbeat(self._order.marker)
        pulse.beat()
        sockets = _own_tmux_server(self._order.env)
        self._command = os.fork()
        if self._command == 0:
            _become_command(self._order, self._relays[0].sink, self._relays[-1].sink)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        for relay in self._relays:
            os.close(relay.sink)
        while self._code is None and not self._told_to_end:
            pulse.beat()
            self._pump(BEAT_SECONDS * 1000)
        if self._reap() or not self._reaper:
            strays = _sweep(self._order, self._reaper)
            survivors = strays.end(self._order.grace_seconds, self._pump_for)
            if survivors:
                self._relays[-1].write(f"\n[loopwatch: could not end processes {survivors}.]\n".encode())
            self._reap()
        for relay in self._relays:
            relay.finish()
        pulse.end()
        _remove(sockets)
        truncated = any(relay.truncated for relay in self._relays)
        os.write(_REPORT, marshal.dumps((self._code, truncated)))

    def _pump_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._pump(left * 1000)

    def _pump(self, milliseconds: float) -> None:
        for descriptor, _ in self._events.poll(milliseconds):
            if descriptor in self._sources:
                size = self._sources[descriptor].copy()
                if size is None:
                    self._events.unregister(descriptor)
                elif size < 16384:
                    time.sleep(0.0005)  # Lines gather meanwhile. Waking us for each would slow their writer.
            elif descriptor == self._signals:
                self._told_to_end |= any(number in _STOP_SIGNALS for number in os.read(descriptor, 4096))
                self._reap()
            else:
                self._told_to_end = True
                self._events.unregister(descriptor)

    def _reap(self) -> bool:
        """Collects the children that have ended, and tells whether any remain."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._command and self._code is None:
                    self._code = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True


def _become_command(order: KeeperJob, stdout: int, stderr: int) -> "NoReturn":
    try:
        os.setpgid(0, 0)  # So that `kill 0` in a script spares the keeper.
        os.dup2(stdout, 1)
        os.dup2(stderr, 2)
        os.dup2(os.open(order.stdin, os.O_RDONLY), 0)
        os.chdir(order.cwd)
        if order.trait:
            os.nice(orphans.STEP)
        signal.set_wakeup_fd(-1)
        for number in (*_STOP_SIGNALS, signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        try:
            os.execvpe(order.argv[0], order.argv, order.env)
        except OSError as error:
            raise OSError(error.errno, error.strerror) from None  # It names only the last folder of PATH.
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        os.write(2, os.fsencode(f"loopwatch: cannot start {order.argv[0]}: {error.strerror}{where}\n"))
    except ValueError as error:
        os.write(2, os.fsencode(f"loopwatch: cannot start {order.argv[0]}: {error}\n"))
    finally:
        os._exit(CANNOT_START)


def _own_tmux_server(env: dict[str, str]) -> str:
    """Gives the command a folder of its own for tmux's sockets, and returns it.

    In the person's server, its sessions would outlive it, outside any sandbox. And if it started that server,
    the person's sessions would end with it.
    """
    folder = f"/tmp/loopwatch-{os.urandom(6).hex()}"  # Not $TMPDIR: a socket's path must be short.
    env.pop("TMUX", None)
    env.pop("TMUX_PANE", None)
    try:
        os.mkdir(folder, 0o700)
    except OSError:
        return folder
    env["TMUX_TMPDIR"] = folder
    return folder


def _remove(folder: str) -> None:
    try:
        os.rmdir(folder)
    except OSError:
        import shutil  # It is slow to load, and the folder is nearly always empty.

        shutil.rmtree(folder, ignore_errors=True)


def _become_subreaper() -> bool:
    """Has orphans come to us, not to init, so that neither `setsid` nor a double fork escapes."""
    try:
        import ctypes

        return bool(ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0)
    except (ImportError, AttributeError, OSError):
        return False


def _sweep(order: KeeperJob, reaper: bool) -> Sweep:
    marker = None if reaper else order.marker
    return Sweep(session=os.getsid(0), marker=marker, linux=order.linux, trait=order.trait)


def _stand_by(order: KeeperJob, inner: int, reaper: bool) -> int:
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: os.kill(inner, signal.SIGTERM))
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    while os.WIFSTOPPED(status := os.waitpid(inner, os.WUNTRACED)[1]):
        os.kill(inner, signal.SIGCONT)
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    if status:
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # Leaves no zombies.
        _sweep(order, reaper).end(order.grace_seconds)
    return 1 if status else 0


def main() -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)  # Until there are handlers.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    order = KeeperJob()
    with open(_LIFELINE, "rb", buffering=0, closefd=False) as lifeline:
        size = int.from_bytes(lifeline.read(8), "big")
        content = b""
        while len(content) < size and (more := lifeline.read(size - len(content))):
            content += more
    vars(order).update(marshal.loads(content))
    order.trait = None
    if not order.linux:
        order.trait = orphans.ProcessMarks(order.cwd, order.libraries)
    for descriptor in (*order.logs, order.lock):
        if descriptor is not None:
            os.set_inheritable(descriptor, False)
    reaper = order.linux and _become_subreaper()
    tie, held = os.pipe()  # It closes when the outer process dies.
    if inner := os.fork():
        return _stand_by(order, inner, reaper)
    os.close(held)
    Keeper(order, tie).run()
    return 0


if __name__ == "__main__":
    try:
        os._exit(main())
    except (BrokenPipeError, EOFError):
        os._exit(0)  # The supervisor is gone, before its order or after the command.

"""Finds every process that a command started, and ends them.

The keeper imports this, so it uses only those parts of the standard library that load at once.
"""

import os
import time

from loopwatch.process import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable, Iterator

    from loopwatch.process.orphans import ProcessMarks
else:
    import _signal as signal  # `signal` loads `enum`, which would add a third to the keeper's start.

MARKER = "LOOPWATCH_LAP"
LINUX = system.is_linux()
KILL_SECONDS = 5.0


class Process:
    def __init__(self, parent: int, name: bytes, started: bytes, marked: bool) -> None:
        self.parent = parent
        self.name = name
        self.started = started  # Tells it from a later process with the same pid.
        self.marked = marked


class Sweep:
    """Finds the members of a session, the carriers of a marker or a trait, and all that descend from those.

    A marker that ends in a slash stands for every log under that folder.
    """

    def __init__(
        self, *, session: int | None, marker: str | None, linux: bool, trait: "ProcessMarks | None" = None
    ) -> None:
        self._session = session
        self._trait = trait
        self._marker = None if marker is None else os.fsencode(f"{MARKER}={marker}")
        self._list = self._list_from_proc if linux else self._list_from_ps
        self._known: set[tuple[int, bytes]] = set()

    def end(self, grace_seconds: float, pause: "Callable[[float], object]" = time.sleep) -> list[int]:
        """Sends TERM, waits, and then sends KILL.

        It returns the processes that even KILL did not end, such as another user's.
        """
        kill_at = time.monotonic() + grace_seconds
        asked: set[int] = set()
        interval = 0.002
        # A process that forks and exits can slip between the lines of one listing.
        while found := self.find() or self.find():
            now = time.monotonic()
            if now > kill_at + KILL_SECONDS:
                break
            first = not asked
            for pid, process in found.items():
                if now >= kill_at:
                    send(pid, signal.SIGKILL)
                # What a process starts while it cleans up is left to it. bubblewrap would die
                # of TERM, with the exit code; it leaves by itself when its command does.
                elif pid not in asked and (first or process.parent not in found) and process.name != b"bwrap":
                    asked.add(pid)
                    send(pid, signal.SIGTERM, signal.SIGCONT)
            pause(interval)
            interval = min(interval * 2, 0.05)
        return sorted(found)

    def find(self) -> dict[int, Process]:
        """Parents come first. A shell that outlived its child would go on to its next command."""
        table = dict(self._list())
        children: dict[int, list[int]] = {}
        for pid, process in table.items():
            children.setdefault(process.parent, []).append(pid)
        members = {pid for pid, process in table.items() if self._belongs(pid, process)}
        pending = sorted(members, key=lambda pid: table[pid].parent not in members)
        found = {}
        while pending:
            pid = pending.pop()
            if pid not in found:
                found[pid] = table[pid]
                pending += children.get(pid, ())
        spared = os.getpid()
        while spared in table:
            found.pop(spared, None)
            spared = table.pop(spared).parent
        # Without a subreaper, a child is cut off from the tree when its parent ends first.
        self._known.update((pid, process.started) for pid, process in found.items())
        return found

    def _belongs(self, pid: int, process: Process) -> bool:
        if process.marked or (pid, process.started) in self._known:
            return True
        try:
            if os.getsid(pid) == self._session:
                return True
        except OSError:
            return False
        return self._trait is not None and self._trait.fits(pid)

    def _is_marked(self, environment: bytes, separator: bytes) -> bool:
        if self._marker is None:
            return False
        ending = b"" if self._marker.endswith(b"/") else separator
        return separator + self._marker + ending in separator + environment + separator

    def _list_from_proc(self) -> "Iterator[tuple[int, Process]]":
        for pid in filter(str.isdigit, os.listdir("/proc")):
            head, _, rest = _read(f"/proc/{pid}/stat").rpartition(b") ")
            fields = rest.split()
            # A process whose first thread has ended shows as a zombie while the others run.
            if fields and (fields[0] not in b"ZX" or int(fields[17]) > 1):
                marked = self._marker is not None and self._is_marked(_read(f"/proc/{pid}/environ"), b"\0")
                yield int(pid), Process(int(fields[1]), head.partition(b"(")[2], fields[19], marked)

    def _list_from_ps(self) -> "Iterator[tuple[int, Process]]":
        import subprocess

        argv = [system.ps_program(), "axeww", "-o", "pid=,ppid=,stat=,lstart=,command="]
        locale = {"LC_CTYPE": system.utf8_locale()}  # Accents in the marker.
        with subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=locale) as ps:
            lines = ps.communicate()[0].splitlines()
        for line in lines:
            fields = line.split(None, 8)
            if len(fields) == 9 and not fields[2].startswith(b"Z") and int(fields[0]) != ps.pid:
                name = os.path.basename(fields[8].partition(b" ")[0])
                marked = self._is_marked(fields[8], b" ")
                yield int(fields[0]), Process(int(fields[1]), name, b" ".join(fields[3:8]), marked)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def send(pid: int, *signals: int) -> None:
    try:
        for number in signals:
            os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        return

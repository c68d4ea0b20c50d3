"""What this machine keeps of a host: its runs as they were last heard of, and calls with no known outcome.

A host's words never name a file here. Its folder is named after what the person wrote to reach it.
"""

import contextlib
import hashlib
import os
import threading
from pathlib import Path

import msgspec

from loopwatch.client import wire
from loopwatch.client.ssh.target import SshTarget
from loopwatch.host.values import RunState
from loopwatch.store.folder import home, make_private, write_private


class UnsettledCall(msgspec.Struct, frozen=True):
    ticket: str
    at: float
    what: str  # In words, as in "retry for box:a1b2c3d4".
    question: msgspec.Raw


class HostMemory:
    """Failing to keep something is no error: the host has the truth."""

    def __init__(self, target: SshTarget) -> None:
        identity = f"{target.name}\n{target.ssh}".encode(errors="replace")
        self._folder = home() / "hosts" / hashlib.sha256(identity).hexdigest()[:16]
        self._name = target.name
        self._runs = self._folder / "runs.json"
        self._writing = threading.Lock()

    def keep_runs(self, states: list[RunState] | None, heard_at: float) -> None:
        """With None, those that were kept still held at that time."""
        with self._writing, contextlib.suppress(OSError):
            if states is not None:
                make_private(self._folder)
                write_private(self._runs, wire.encode(states))
            os.utime(self._runs, (heard_at, heard_at))

    def last_known_runs(self) -> tuple[list[RunState], float] | None:
        try:
            return wire.decode(
                self._runs.read_bytes(), list[RunState], self._name
            ), self._runs.stat().st_mtime
        except (OSError, ValueError, LookupError, msgspec.DecodeError):
            return None

    def keep_unsettled(self, call: UnsettledCall) -> None:
        with contextlib.suppress(OSError):
            make_private(self._folder)
            write_private(self._unsettled(call.ticket), msgspec.json.encode(call))

    def unsettled(self) -> list[UnsettledCall]:
        found = []
        for path in sorted(self._folder.glob("*.unsettled")):
            with contextlib.suppress(OSError, msgspec.DecodeError):
                found.append(msgspec.json.decode(path.read_bytes(), type=UnsettledCall))
        return found

    def forget_unsettled(self, call: UnsettledCall) -> None:
        with contextlib.suppress(OSError):
            self._unsettled(call.ticket).unlink()

    def _unsettled(self, ticket: str) -> Path:
        return self._folder / f"{ticket}.unsettled"

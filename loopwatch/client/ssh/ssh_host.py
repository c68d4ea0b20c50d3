"""A host at the other end of ssh. It has one connection at a time, and makes a new one when that drops.

A call that acts goes with a ticket. If its connection drops, the same ticket is sent on the next one, and the
host gives the first outcome, or carries the call out if it never came. If there is no next connection in
time, the ticket is kept on disk. Whichever command next reaches the host asks how it went, which also calls
it off if it never came, and tells the person.

The host's runs are kept on disk too, as they were last heard of. A host's words never name a file here: its
folder is named after what the person wrote to reach it.
"""

import atexit
import contextlib
import hashlib
import os
import re
import shlex
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from loopwatch.base import units
from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.client import frames, wire
from loopwatch.client.calls import CALLS, BaseHost, Call
from loopwatch.client.connection_errors import NeverArrived, NoAnswer, Unreachable
from loopwatch.client.local import READ_ONLY
from loopwatch.client.run_client import new_request_id
from loopwatch.client.ssh.connection import Connection
from loopwatch.client.ssh.target import SshTarget, folder_candidates
from loopwatch.host.local_run import refuse_inside_lap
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


Result = TypeVar("Result")

RESEND_SECONDS = 20.0  # After this long, a person would be surprised to see their answer take effect.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 10.0
_OLDEST_UNSETTLED_SECONDS = 28 * 86400  # The host keeps its receipts for a little longer.
_SETTLE_SECONDS = 900  # The call may still be in hand there.
_RUN_IN_A_COMMAND = re.compile(rb"(loopwatch [a-z-]+ )([a-f][0-9a-f]{7})(?![\w:])")


class SshHost(BaseHost):
    is_remote = True

    def __init__(self, target: SshTarget, *, read_only: bool = False, folder: str | None = None) -> None:
        self.target = target
        self.name = target.name
        self.read_only = read_only
        self._folder = folder
        self._memory = HostMemory(target)
        self._connection: Connection | None = None
        self._ready: Connection | None = None  # The same, once calls can be made on it.
        self._connecting = threading.Lock()
        self._attempts = 0
        self._failure: LoopwatchError | None = None  # Of the last attempt.
        self._acting: set[frames.Ticket] = set()
        self._closed = False
        atexit.register(self.close)

    def ask(self, call: Call) -> Any:
        """A reading whose connection drops is made again, for as long as `patience_seconds`."""
        if call.acts or not self.patience_seconds:
            return super().ask(call)
        ask = super().ask
        try:
            return ask(call)
        except Unreachable as trouble:
            if self._ready is None:
                raise  # It has never been reached, so the person is still at the terminal to be told.
            self.tell(f"Lost {self.name}: {trouble.why}. Its loops go on. Reconnecting.")
        return self._keep_trying(lambda: ask(call), self.patience_seconds)

    def carry(self, call: Call) -> Any:
        if call.acts:
            ticket = frames.Ticket(new_request_id())
            self._acting.add(ticket)
            try:
                reply = self._carry_once(call, ticket)
            finally:
                self._acting.discard(ticket)
        elif self._failure and not self.patience_seconds and call.kind.name != "read_changes":
            raise self._failure  # On a screen, following the host is what reconnects, at its own pace.
        else:
            reply = self.connect().exchange(wire.question_of(call), call.kind.deadline_seconds)
        if call.kind.advises or wire.is_failure(reply):
            reply = _RUN_IN_A_COMMAND.sub(self._addressed, reply)
        return wire.result_of(call, reply, self.name)

    def on_terminal(self, argv: Sequence[str]) -> list[str]:
        return self.target.running(argv)

    def close(self) -> None:
        if self._acting:
            return  # Leaving the screen waits for an answer that is under way. The process's exit closes it.
        self._closed = True
        if self._connection:
            self._connection.close()

    def keep_runs(self, states: list[RunState] | None, heard_at: float) -> None:
        self._memory.keep_runs(states, heard_at)

    def last_known_runs(self) -> tuple[list[RunState], float] | None:
        return self._memory.last_known_runs()

    def tell(self, news: str) -> None:
        if self.listener:
            self.listener(news)

    def connect(self) -> Connection:
        """Callers that come while an attempt is under way share its outcome."""
        attempts = self._attempts
        with self._connecting:
            if self._ready and not self._ready.trouble:
                return self._ready
            if self._failure and self._attempts != attempts:
                raise self._failure
            try:
                self._ready, self._failure = self._open(), None
            except LoopwatchError as failure:
                self._failure = failure
                raise
            finally:
                self._attempts += 1
            return self._ready

    def _open(self) -> Connection:
        if self._closed:
            raise Unreachable(
                self.target.name, "the connection was closed", "Try again.", needs_a_person=True
            )
        connection = self._connection = Connection(self.target)
        try:
            self.read_only |= connection.await_greeting().read_only
            if self._folder:
                self._enter(connection, self._folder)
            if not self.read_only:
                for call in self._memory.unsettled():
                    self._settle(connection, call)
        except BaseException:
            connection.close()
            raise
        return connection

    def _enter(self, connection: Connection, folder: str) -> None:
        call = CALLS["enter_folder"].called_with(folder_candidates(folder))
        try:
            wire.result_of(
                call, connection.exchange(wire.question_of(call), call.kind.deadline_seconds), self.name
            )
        except BadInput as error:
            raise BadInput(f"On {self.name}: {error}") from None

    def _carry_once(self, call: Call, ticket: frames.Ticket) -> bytes:
        if self.read_only:
            raise BadInput(READ_ONLY)
        refuse_inside_lap(home())  # The host cannot see that a lap of this machine is asking.
        question = wire.question_of(call)
        seconds = call.kind.deadline_seconds
        try:
            connection = self.connect()
        except Unreachable as trouble:
            raise trouble.followed_by("Nothing was sent, and nothing was changed.") from None
        unsettled = UnsettledCall(ticket.id, time.time(), self._in_words(call), msgspec.Raw(question))
        try:
            try:
                return connection.exchange(question, seconds, ticket)
            except Unreachable:
                return self._keep_trying(
                    lambda: self.connect().exchange(question, seconds, ticket), RESEND_SECONDS
                )
        except Unreachable as trouble:
            self._memory.keep_unsettled(unsettled)
            raise NoAnswer(
                f"The connection to {self.name} dropped, and did not come back: {trouble.why}. It is not "
                f"known yet whether your {unsettled.what} arrived. It will not be applied twice. loopwatch "
                f"will tell you which when it next reaches {self.name}."
            ) from None
        except BaseException:  # Ctrl+C, or the deadline.
            self._memory.keep_unsettled(unsettled)
            raise

    def _keep_trying(self, attempt: Callable[[], Result], seconds: float) -> Result:
        deadline = time.monotonic() + seconds
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                return attempt()
            except Unreachable as trouble:
                if trouble.needs_a_person or time.monotonic() + pause > deadline:
                    raise
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def _settle(self, connection: Connection, call: UnsettledCall) -> None:
        yours = f"Your {call.what}, sent at {units.clock(call.at, time.time())},"
        if time.time() - call.at > _OLDEST_UNSETTLED_SECONDS:
            self.tell(f"{yours} is too old for {self.name} to say whether it was applied.")
        else:
            inquiry = frames.Ticket(call.ticket, only_if_begun=True)
            reply = connection.exchange(bytes(call.question), _SETTLE_SECONDS, inquiry)
            self.tell(f"{yours} {_outcome(reply)}")
        self._memory.forget_unsettled(call)

    def _in_words(self, call: Call) -> str:
        what = call.kind.name.replace("_", " ")
        if call.kind.name == "send_request":
            what = re.sub(r"(?<!^)(?=[A-Z])", " ", type(call.arguments["command"]).__name__).lower()
        run = call.arguments.get("run")
        return f'"{what}" for {self.name}:{run}' if run else f'"{what}" on {self.name}'

    def _addressed(self, command: re.Match[bytes]) -> bytes:
        address = shlex.quote(f"{self.name}:{command[2].decode()}")
        return command[1] + msgspec.json.encode(address)[1:-1]


def _outcome(reply: bytes) -> str:
    match wire.failure_in(reply):
        case None:
            return "was applied, once."
        case NeverArrived():
            return "was not applied: it never arrived. Send it again if you still want it."
        case BadInput() as refusal:
            return f"was not applied: {refusal}"
        case failure:
            return f"arrived, and failed: {failure}"

"""One ssh process, with `loopwatch serve --stdio` at its far end. Once it has dropped, it is not used again.

A thread reads the responses and hands each to the caller that waits for it. Another writes the requests, so
that no caller hangs on a full pipe. Silence is counted in ticks, so that a command which was suspended, or a
laptop that slept, does not blame the host for it.
"""

import contextlib
import itertools
import os
import queue
import re
import signal
import subprocess
import threading
import time
from typing import IO

import msgspec

from loopwatch.base import units
from loopwatch.base.size_limits import OverLimit, too_large
from loopwatch.base.text import one_line
from loopwatch.client import frames
from loopwatch.client.connection_errors import Unreachable
from loopwatch.client.ssh.target import SshTarget

# Turns the way in which ssh ended into what happened, and what to do about it.

_SSH_FAILED = 255
_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def trouble_at_start(target: SshTarget, exit_code: int | None, errors: str) -> Unreachable:
    """Explains a connection that ended before its greeting. `exit_code` is None if ssh was still waiting."""
    name = target.name
    by_hand = target.by_hand
    said = _last_words(errors)

    def lasting(why: str, remedy: str) -> Unreachable:
        return Unreachable(name, why, remedy, needs_a_person=True)

    if "HOST IDENTIFICATION HAS CHANGED" in errors:
        remedy = f"Run `{by_hand}` to see the warning, and find out why before you trust the new key."
        return lasting("its host key has changed", remedy)
    if "Host key verification failed" in errors:
        remedy = f"Run `{by_hand}` once by hand, and check the key that it shows."
        return lasting("its host key is not known here", remedy)
    if exit_code == _SSH_FAILED and re.search(r"Permission denied \(|Too many authentication", errors):
        remedy = (
            "loopwatch cannot type a password or a passphrase. Load a key with `ssh-add`, or install one "
            f"with `ssh-copy-id`, until `{by_hand}` asks for nothing."
        )
        if re.search(r"\(.*(password|keyboard-interactive)", errors):
            return lasting("it asks for a password", remedy)
        return lasting("it accepted none of your keys", remedy)
    if exit_code in (_NOT_FOUND, _NOT_RUNNABLE):
        fault = "was not found" if exit_code == _NOT_FOUND else "cannot be run"
        missing = f"{target.program or 'loopwatch'} {fault} there"
        remedy = f'Install loopwatch there, or set program = "PATH" under [hosts.{name}] in config.toml.'
        return lasting(missing, remedy)
    if exit_code is None:
        return Unreachable(name, "it did not answer", f"See whether `{by_hand}` works.")
    if exit_code == _SSH_FAILED:
        return Unreachable(name, said or "ssh failed", f"See whether `{by_hand}` works.")
    why = f"loopwatch ended there with code {exit_code}" + (f" ({said})" if said else "")
    return lasting(why, f"Log in with `{by_hand}`, and see whether `loopwatch list` works.")


def other_protocol(name: str) -> Unreachable:
    remedy = "Put the same loopwatch on both machines."
    return Unreachable(name, "its loopwatch is another version", remedy, needs_a_person=True)


def _last_words(errors: str) -> str:
    lines = [line for line in errors.splitlines() if line.strip()]
    # When a jump host fails, ssh ends with a line that says nothing of why.
    telling = [line for line in lines if "UNKNOWN port 65535" not in line] or lines
    if not telling:
        return ""
    return one_line(telling[-1]).removeprefix("ssh: ").rstrip(".")


TICK_SECONDS = 1.0
GREETING_TICKS = 20
SILENT_TICKS = 12  # The host sends something every two seconds while a call is in hand.
LATE_TICKS = 3  # The host keeps a call's deadline too, and says so when it has passed.
_KEPT_ERROR_BYTES = 8192
_READ_BYTES = 1 << 16
_LONGEST_NOISE_BYTES = 1 << 20


class Connection:
    def __init__(self, target: SshTarget) -> None:
        """Starts ssh, and returns at once. `await_greeting` tells how that went."""
        self._target = target
        self.greeting: frames.Greeting | None = None
        self.clock_ahead_seconds = 0.0
        self.trouble: Unreachable | None = None  # Why it has dropped, once it has.
        self._settled = threading.Event()  # It has been greeted, or it has dropped.
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._waiting: dict[int, queue.Queue[bytes | None]] = {}
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._bytes_heard = 0
        self._errors = b""
        self._ssh = _start(target)
        self._error_reader = threading.Thread(target=self._read_errors, daemon=True)
        self._error_reader.start()
        threading.Thread(target=self._read, daemon=True).start()
        threading.Thread(target=self._write, daemon=True).start()

    def await_greeting(self) -> frames.Greeting:
        if not any(self._settled.wait(TICK_SECONDS) for _ in range(GREETING_TICKS)):
            self._drop(trouble_at_start(self._target, None, self._error_text))
        if self.trouble:
            raise self.trouble
        assert self.greeting
        return self.greeting

    def exchange(self, question: bytes, seconds: float, ticket: frames.Ticket | None = None) -> bytes:
        """Gives the reply. It raises `Unreachable` if the connection drops first, or `seconds` pass."""
        # A SimpleQueue can wait for ever if a signal, such as the deadline's tick, comes as its time is up.
        replies: queue.Queue[bytes | None] = queue.Queue()
        with self._lock:
            if self.trouble:
                raise self.trouble
            number = next(self._numbers)
            self._waiting[number] = replies
        self._outbox.put(msgspec.json.encode(frames.CallFrame(number, msgspec.Raw(question), ticket)) + b"\n")
        try:
            reply = self._await(replies, seconds)
        finally:
            with self._lock:
                del self._waiting[number]
        if reply is None:
            assert self.trouble
            raise self.trouble
        return reply

    def close(self) -> None:
        self._drop(self._lost("the connection was closed"))

    def _await(self, replies: "queue.Queue[bytes | None]", seconds: float) -> bytes | None:
        heard = self._bytes_heard
        silent_ticks = 0
        ticks_left = seconds / TICK_SECONDS + LATE_TICKS
        while True:
            with contextlib.suppress(queue.Empty):
                return replies.get(timeout=TICK_SECONDS)
            silent_ticks += 1
            if self._bytes_heard != heard:
                heard = self._bytes_heard
                silent_ticks = 0
            if silent_ticks >= SILENT_TICKS:
                self._drop(self._lost("it has stopped answering"))
            ticks_left -= 1
            if ticks_left <= 0:
                self._drop(
                    self._lost(
                        f"it sent heartbeats, but no answer in {units.duration(seconds)}", lasting=True
                    )
                )

    def _lost(self, why: str, *, lasting: bool = False) -> Unreachable:
        remedy = f"See whether `{self._target.by_hand}` works."
        return Unreachable(self._target.name, why, remedy, needs_a_person=lasting)

    def _drop(self, trouble: Unreachable) -> None:
        with self._lock:
            if self.trouble:
                return
            self.trouble = trouble
            for replies in self._waiting.values():
                replies.put(None)
            if self._ssh.returncode is None:
                with contextlib.suppress(OSError):
                    os.killpg(self._ssh.pid, signal.SIGKILL)  # With the ssh to any jump host.
        self._outbox.put(None)
        self._settled.set()

    @property
    def _error_text(self) -> str:
        return self._errors.decode(errors="replace")

    def _read(self) -> None:
        assert self._ssh.stdout
        with self._ssh.stdout as stream:
            try:
                if self._read_greeting(stream):
                    self._read_responses(stream)
                    self._drop(self._lost("the connection dropped"))
                else:
                    self._drop(self._why_it_never_began())
            except Unreachable as trouble:
                self._drop(trouble)
            except OverLimit as limit:
                self._drop(self._lost(f"what it sent was refused, because {limit}", lasting=True))
            except (ValueError, RecursionError, msgspec.DecodeError) as error:
                why = f"what it sent cannot be read ({error})"
                remedy = "Put the same loopwatch on both machines."
                self._drop(Unreachable(self._target.name, why, remedy, needs_a_person=True))
        self._ssh.wait()

    def _read_greeting(self, stream: IO[bytes]) -> bool:
        while line := stream.readline(_LONGEST_NOISE_BYTES):
            if line.startswith(frames.MARKER) and line.endswith(b"\n"):
                protocol, _, greeting = line.removeprefix(frames.MARKER).partition(b" ")
                if int(protocol) != frames.PROTOCOL:
                    raise other_protocol(self._target.name)
                frames.check_reply(greeting)
                self.greeting = msgspec.json.decode(greeting, type=frames.Greeting)
                self.clock_ahead_seconds = self.greeting.now - time.time()
                self._settled.set()
                return True
        return False

    def _why_it_never_began(self) -> Unreachable:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._ssh.wait(5)
        self._error_reader.join(1)
        return trouble_at_start(self._target, self._ssh.returncode, self._error_text)

    def _read_responses(self, stream: IO[bytes]) -> None:
        unpacker = frames.Unpacker()
        line = bytearray()
        # A long line is read in parts, so that a slow link is not taken for a silent one.
        while part := stream.readline(_READ_BYTES):
            self._bytes_heard += len(part)
            line += part
            if len(line) > frames.LONGEST_REPLY_BYTES:
                raise too_large(frames.LONGEST_REPLY_BYTES)
            if not part.endswith(b"\n"):
                continue
            if line.strip():
                frames.check_reply(bytes(line))
                response = msgspec.json.decode(bytes(line), type=frames.Response)
                reply = unpacker.unpack(response)
                if replies := self._waiting.get(response.number):
                    replies.put(reply)
            line.clear()

    def _read_errors(self) -> None:
        assert self._ssh.stderr
        with self._ssh.stderr as stream:
            while part := os.read(stream.fileno(), _READ_BYTES):
                self._errors = (self._errors + part)[-_KEPT_ERROR_BYTES:]

    def _write(self) -> None:
        assert self._ssh.stdin
        with contextlib.suppress(OSError), self._ssh.stdin as stream:
            while (line := self._outbox.get()) is not None:
                stream.write(line)
                stream.flush()


def _start(target: SshTarget) -> "subprocess.Popen[bytes]":
    """In a session of its own, ssh has no terminal to ask on, and Ctrl+C leaves it to carry the `stop`."""
    try:
        return subprocess.Popen(
            target.serving(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"},  # BatchMode does not reach a jump host.
            start_new_session=True,
        )
    except OSError as error:
        why = f"ssh cannot be run here ({error.strerror})"
        raise Unreachable(target.name, why, "Install OpenSSH's client.", needs_a_person=True) from None

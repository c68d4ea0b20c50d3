"""Carries out the calls that arrive on stdin, each in a thread of its own, until stdin ends.

A call that acts is seen through even then, and its outcome is kept for the caller's next connection. Loops
have supervisors of their own, so they do not notice a connection come or go.
"""

import contextlib
import fcntl
import getpass
import os
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec

import loopwatch
from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.size_limits import OverLimit
from loopwatch.client import frames, wire
from loopwatch.client.calls import Call
from loopwatch.client.connection_errors import NeverArrived
from loopwatch.client.frames import Ticket
from loopwatch.client.local import LocalHost
from loopwatch.client.ssh.secret_filter import SecretFilter
from loopwatch.client.wire import failure_reply
from loopwatch.store.folder import home, make_private

# Remembers what came of each call that acts, so that one whose connection dropped is carried out once. A
# receipt is a file named after the call's ticket. It is locked while the call is in hand, by whichever
# connection brought it, so the same ticket on a new connection waits for the outcome. It is empty until the
# call begins, then holds one byte, and at the end the reply follows that byte.

KEPT_SECONDS = 30 * 86400
_BEGUN = b"\n"
_CUT_SHORT = "loopwatch was ended there in the middle of this. Look at the run to see how far it got."


def carry_out_once(home: Path, ticket: Ticket, work: Callable[[], bytes], *, repeatable: bool) -> bytes:
    """Gives the reply of `work`, from now or from the first time. `repeatable` work may be begun again."""
    if not re.fullmatch(r"\w[\w-]{7,79}", ticket.id, re.ASCII):
        raise BadInput("A ticket's id must be 8 to 80 letters, digits and dashes.")
    path = make_private(home / "receipts") / ticket.id
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0) as receipt:
        fcntl.flock(receipt, fcntl.LOCK_EX)
        written = receipt.readall()
        begun = bool(written)
        if len(written) > len(_BEGUN) and written.endswith(b"\n"):
            return written.strip()
        if begun and not repeatable:
            raise LoopwatchError(_CUT_SHORT)
        receipt.seek(0)
        receipt.write(_BEGUN)
        receipt.truncate()
        os.fsync(receipt.fileno())
        if ticket.only_if_begun and not begun:
            reply = failure_reply(NeverArrived("It never reached the host, so nothing was changed."))
        else:
            reply = work()
        with contextlib.suppress(OSError):  # It has been done, and a full disk must not hide that.
            receipt.write(reply + b"\n")
        return reply


def remove_old_receipts(home: Path) -> None:
    with contextlib.suppress(OSError):
        for path in (home / "receipts").iterdir():
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                path.unlink()


def serve_on_stdio(*, read_only: bool) -> None:
    requests, responses = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115
    # From here on, nothing that a call prints or starts can get at the connection.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # A handler, unlike SIG_IGN, is not handed on to the agents that are started from here.
    signal.signal(signal.SIGHUP, lambda *_: None)
    Server(LocalHost(who=_who(), read_only=read_only), responses).serve(requests)


def _who() -> str:
    """sshd says where the connection is from. The caller has no say in it."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = f"user {os.getuid()}"
    address = os.environ.get("SSH_CONNECTION", "").partition(" ")[0]
    return f"{user} over ssh from {address}" if address else f"{user} over ssh"


def _lines(requests: BinaryIO) -> Iterator[bytes]:
    """Of a line that is too long, it gives enough to show that. One with no end was cut off with its link."""
    room = frames.LONGEST_REQUEST_BYTES + 1
    while line := requests.readline(room):
        end = line
        while end and not end.endswith(b"\n"):
            end = requests.readline(room)
        if end and line.strip():
            yield line


class Server:
    def __init__(self, host: LocalHost, responses: BinaryIO) -> None:
        self._host = host
        self._responses = responses
        self._packer = frames.Packer()
        self._filter = SecretFilter(host)
        self._writing = threading.Lock()
        self._in_hand: set[threading.Thread] = set()
        self._acting: set[threading.Thread] = set()
        self._ended = threading.Event()

    def serve(self, requests: BinaryIO) -> None:
        greeting = frames.Greeting(loopwatch.__version__, time.time(), self._host.read_only)
        self._write(frames.greeting_line(greeting))
        threading.Thread(target=self._beat, daemon=True).start()
        try:
            for line in _lines(requests):
                self._take(line)
        finally:
            for thread in list(self._acting):
                thread.join()
            self._ended.set()
            self._host.close()
            if not self._host.read_only:
                remove_old_receipts(home())

    def _take(self, line: bytes) -> None:
        number = 0
        try:
            frames.check_request(line)
            request = msgspec.json.decode(line, type=frames.CallFrame)
            number = request.number
            if len(self._in_hand) >= frames.MOST_CALLS_IN_HAND:
                raise BadInput(f"The host has {frames.MOST_CALLS_IN_HAND} calls in hand, and takes no more.")
            call = wire.read_call(bytes(request.question))
        except (msgspec.DecodeError, UnicodeDecodeError, OverLimit) as error:
            self._respond(number, wire.failure_reply(BadInput(f"That is not a request: {error}.")))
        except BadInput as error:
            self._respond(number, wire.failure_reply(error))
        else:
            thread = threading.Thread(target=self._answer, args=(request, call), daemon=True)
            self._in_hand.add(thread)
            if call.acts:
                self._acting.add(thread)
            thread.start()

    def _answer(self, request: frames.CallFrame, call: Call) -> None:
        work = partial(self._filter.reply_for, call)
        try:
            if request.ticket and not self._host.read_only:
                repeatable = call.is_safe_to_repeat
                reply = carry_out_once(home(), request.ticket, work, repeatable=repeatable)
            else:
                reply = work()
        except Exception as error:
            reply = wire.failure_reply(error)
        self._respond(request.number, reply)
        self._in_hand.discard(threading.current_thread())
        self._acting.discard(threading.current_thread())

    def _respond(self, number: int, reply: bytes) -> None:
        try:
            frames.check_reply(reply)
        except OverLimit as limit:
            why = f"The answer cannot be sent, because {limit}. Run the command on the host itself."
            reply = wire.failure_reply(BadInput(why))
        with self._writing:
            self._write(msgspec.json.encode(self._packer.pack(number, reply)) + b"\n")

    def _beat(self) -> None:
        while not self._ended.wait(frames.HEARTBEAT_SECONDS):
            if self._in_hand:
                with self._writing:
                    self._write(b"\n")

    def _write(self, content: bytes) -> None:
        with contextlib.suppress(OSError):  # The caller has gone, and stdin is about to say so.
            self._responses.write(content)
            self._responses.flush()

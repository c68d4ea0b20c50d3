"""Carries out the calls that arrive on stdin, each in a thread of its own, until stdin ends.

A call that acts is seen through even then, and its outcome is kept for the caller's next connection. Loops
have supervisors of their own, so they do not notice a connection come or go.
"""

import contextlib
import getpass
import os
import signal
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import msgspec

import loopwatch
from loopwatch.base.errors import BadInput
from loopwatch.base.json_limits import OverLimit
from loopwatch.client import frames, wire
from loopwatch.client.calls import Call
from loopwatch.client.local import LocalHost
from loopwatch.client.ssh import receipts
from loopwatch.client.ssh.secret_filter import SecretFilter
from loopwatch.store.folder import home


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
                receipts.remove_old_receipts(home())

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
                reply = receipts.carry_out_once(home(), request.ticket, work, repeatable=repeatable)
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

"""This machine, reached as another would be: every call and result is turned into JSON and back."""

import asyncio
import threading

from loopwatch.base.errors import BadInput
from loopwatch.client import wire
from loopwatch.client.calls import BaseHost
from loopwatch.client.local import LocalHost
from loopwatch.client.ssh.secret_filter import SecretFilter


def reply_to(line, secret_filter):
    try:
        return secret_filter.reply_for(wire.read_call(line))
    except BadInput as error:
        return wire.failure_reply(error)


class WireHost(BaseHost):
    """Its runs are not marked as another machine's, so they are shown as local ones are."""

    def __init__(self, exchange, there):
        self.name, self.read_only, self._exchange, self._there = "box", there.read_only, exchange, there

    def carry(self, call):
        return wire.result_of(call, self._exchange(wire.question_of(call)), None)

    def on_terminal(self, argv):
        return self._there.on_terminal(argv)

    def close(self):
        self._there.close()


def far_host(*, who=None, read_only=False, lines=None):
    """`lines` gets every reply. Only the first call, made before the first frame, may block a screen."""
    there = LocalHost(who=who, read_only=read_only)
    secret_filter = SecretFilter(there)
    calls = 0

    def exchange(line):
        nonlocal calls
        calls += 1
        if calls > 1 and threading.current_thread() is threading.main_thread():
            assert asyncio._get_running_loop() is None, f"The screen waited for {line[:80]}"
        reply = reply_to(line, secret_filter)
        assert b"\n" not in line + reply
        if lines is not None:
            lines.append(reply)
        return reply

    return WireHost(exchange, there)

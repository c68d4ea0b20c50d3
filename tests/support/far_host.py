"""This machine, reached as another would be: every call and result is turned into JSON and back."""

import asyncio
import threading

from loopwatch.client.local.host import LocalHost
from loopwatch.client.wire import WireHost, reply_to


def far_host(*, who=None, read_only=False, lines=None):
    """`lines` gets every reply. Only the first call, made before the first frame, may block a screen."""
    there = LocalHost(who=who, read_only=read_only)
    calls = 0

    def exchange(line):
        nonlocal calls
        calls += 1
        if calls > 1 and threading.current_thread() is threading.main_thread():
            assert asyncio._get_running_loop() is None, f"The screen waited for {line[:80]}"
        reply = reply_to(line, there)
        assert b"\n" not in line + reply
        if lines is not None:
            lines.append(reply)
        return reply

    host = WireHost("box", exchange, read_only=read_only)
    host.close, host.on_terminal = there.close, there.on_terminal
    return host

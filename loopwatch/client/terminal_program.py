"""Gives this terminal to a program on a host, until that program ends."""

import signal
import subprocess
from collections.abc import Sequence

from loopwatch.client.host import Host


def run_on_terminal(host: Host, argv: Sequence[str]) -> int:
    """Ctrl+C is left to the program, which would otherwise lose its terminal in the middle of its work."""
    keys = (signal.SIGINT, signal.SIGQUIT)
    former = [signal.signal(number, lambda *_: None) for number in keys]
    try:
        return subprocess.run(host.on_terminal(argv), check=False).returncode
    finally:
        for number, handler in zip(keys, former, strict=True):
            signal.signal(number, handler)

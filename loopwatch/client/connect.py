"""Opens the host that a front end talks to."""

from loopwatch.client.host import Host
from loopwatch.client.local.host import LocalHost


def open_host(*, read_only: bool = False) -> Host:
    return LocalHost(read_only=read_only)

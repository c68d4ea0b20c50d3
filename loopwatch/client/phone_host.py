"""Opens the host that the phone's listener talks to, which is always the machine that it runs on."""

from loopwatch.client.host import Host
from loopwatch.host.local import LocalHost


def open_for_phone() -> Host:
    """What is sent through it is recorded as from the phone."""
    return LocalHost(who="phone")

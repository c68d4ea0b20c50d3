"""Opens the hosts that a front end talks to. The code for ssh is loaded only when another one is named."""

import re
from typing import TYPE_CHECKING

from loopwatch.base.errors import BadInput, NoSuchRun
from loopwatch.client.host import Host
from loopwatch.client.local import LocalHost

if TYPE_CHECKING:
    from loopwatch.client.ssh.ssh_host import SshHost
    from loopwatch.client.ssh.target import SshTarget


def open_host(name: str | None = None, *, read_only: bool = False, folder: str | None = None) -> Host:
    """`folder` is for another machine. Nothing is connected until the first call."""
    if name is None:
        return LocalHost(read_only=read_only)
    from loopwatch.client.ssh.ssh_host import SshHost

    return SshHost(ssh_target(name), read_only=read_only, folder=folder)


def open_other_hosts(*, read_only: bool = False) -> "list[SshHost]":
    """Gives each host of config.toml."""
    targets = _configured_targets()
    if not targets:
        return []
    from loopwatch.client.ssh.ssh_host import SshHost

    return [SshHost(target, read_only=read_only) for target in targets.values()]


def ssh_target(name: str) -> "SshTarget":
    """A name that is not in config.toml is given to ssh as it is."""
    from loopwatch.client.ssh.target import SshTarget

    if not name.strip() or name.lstrip().startswith("-"):
        raise BadInput(f'"{name}" is not a host. Give a name from config.toml, or one that ssh takes.')
    return _configured_targets().get(name) or SshTarget(name, name)


def split_address(address: str | None) -> tuple[str | None, str | None]:
    """Gives the host and the run of `HOST:RUN`. No run's own name has a colon."""
    if not address or ":" not in address:
        return None, address
    name, _, run = address.rpartition(":")
    # A slip, such as a message where the run belongs, must not make ssh call on a stranger.
    is_surely_a_host = re.fullmatch(r"\S+@\S+", name) or re.fullmatch(r"[a-f][0-9a-f]{7}", run)
    if is_surely_a_host or name in _configured_targets():
        return name, run or None
    from loopwatch.base.errors import did_you_mean

    hint = did_you_mean(name, _configured_targets()) or f" For any host that ssh knows, use --host {name}."
    raise NoSuchRun(f'There is no run "{address}", and config.toml has no host "{name}".{hint}')


def _configured_targets() -> "dict[str, SshTarget]":
    from loopwatch.client.ssh.target import SshTarget
    from loopwatch.config.user_settings import load_user_settings

    hosts = load_user_settings().hosts
    return {name: SshTarget(name, host.ssh, host.program) for name, host in hosts.items()}

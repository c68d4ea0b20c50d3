"""`doctor`'s check of each host in config.toml."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import loopwatch
from loopwatch.base import units
from loopwatch.base.errors import LoopwatchError
from loopwatch.client.connection_errors import Unreachable
from loopwatch.client.ssh.ssh_host import SshHost
from loopwatch.views.doctor_findings import HealthCheck

_MOST_SKEW_SECONDS = 30


def check_hosts(hosts: Sequence[SshHost]) -> list[HealthCheck]:
    """All are tried at once, so that a host which does not answer is waited for once."""
    with ThreadPoolExecutor(max(1, len(hosts))) as pool:
        return list(pool.map(_check, hosts))


def _check(host: SshHost) -> HealthCheck:
    name = f"host {host.name}"
    try:
        connection = host.connect()
        greeting = connection.await_greeting()
        host.list_run_names()  # The first call also loads code there.
        began = time.monotonic()
        host.list_run_names()
        round_trip = time.monotonic() - began
    except Unreachable as trouble:
        return HealthCheck(name, "problem", f"It cannot be reached: {trouble.why}.", trouble.remedy)
    except LoopwatchError as error:
        return HealthCheck(name, "problem", str(error), f"Look at [hosts.{host.name}] in config.toml.")
    finally:
        host.close()
    found = f"loopwatch {greeting.version} answers in {round_trip * 1000:.0f} ms"
    if greeting.read_only:
        found += ", read-only"
    if greeting.version != loopwatch.__version__:
        detail = f"{found}, but this machine has {loopwatch.__version__}."
        return HealthCheck(name, "warning", detail, "Put the same loopwatch on both machines.")
    if abs(connection.clock_ahead_seconds) > _MOST_SKEW_SECONDS:
        skew = units.duration(abs(connection.clock_ahead_seconds))
        detail = f"{found}, but its clock is {skew} from this one, so times will be shown wrongly."
        return HealthCheck(name, "warning", detail, "Turn on network time on both machines.")
    return HealthCheck(name, "ok", f"{found}. `loopwatch --host {host.name} doctor` checks that machine.")

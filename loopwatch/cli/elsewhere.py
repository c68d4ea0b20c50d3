"""What the command line does differently for another machine: `--host NAME` and `NAME:RUN`."""

import subprocess
import sys
import time

from loopwatch.base import units
from loopwatch.base.errors import BadInput, LoopwatchError, NoSuchRun
from loopwatch.client.boards import Board
from loopwatch.client.connect import ssh_target
from loopwatch.client.connection_errors import Unreachable
from loopwatch.client.host import Host
from loopwatch.client.run_client import RunClient
from loopwatch.client.ssh.target import folder_candidates
from loopwatch.core import explain
from loopwatch.core.state.run import ENDED


def run_there(name: str, arguments: list[str], *, folder: str | None, read_only: bool, terminal: bool) -> int:
    """Has the host's own loopwatch carry out a whole command, with this terminal or this stdin."""
    from loopwatch.client.ssh.connection import trouble_at_start

    options = []
    if read_only:
        options.append("--read-only")
    if folder:
        options += ["-C", folder_candidates(folder)[-1]]
    target = ssh_target(name)
    sys.stdout.flush()
    try:
        code = subprocess.run(target.running_loopwatch([*options, *arguments], terminal=terminal)).returncode
    except FileNotFoundError:
        raise LoopwatchError("ssh cannot be run here. Install OpenSSH's client.") from None
    if code in (127, 255):  # The program is missing, or ssh itself failed and has said why.
        raise trouble_at_start(target, code, "")
    return code


def find_run_on(host: Host, name: str | None, *, in_a_folder: bool) -> RunClient:
    """With no name and no folder to go by, the run is the host's only one, or its only one that goes on."""
    try:
        if name or in_a_folder:
            return RunClient.find(host, name)
        return _the_only_run(host)
    except NoSuchRun as error:
        raise NoSuchRun(f"On {host.name}: {error}") from None
    except Unreachable as trouble:
        raise trouble.followed_by(_last_known(host, name)) from None


def _the_only_run(host: Host) -> RunClient:
    clients = [client for client in Board.read(host).clients if not client.run.archived]
    candidates = [client for client in clients if client.run.status not in ENDED] or clients
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise NoSuchRun(f"There is no run. Start one with `loopwatch --host {host.name} run -C FOLDER`.")
    raise BadInput(
        f"{host.name} has {len(candidates)} runs that this could mean. Name one, as in "
        f"{candidates[0].run.address}. `loopwatch --host {host.name} list` shows them."
    )


def _last_known(host: Host, name: str | None) -> str:
    states, heard_at = host.last_known_runs() or ([], 0.0)
    for state in states:
        run = state.value.run if state.value else None
        if run and name and (run.name == name or run.id.startswith(name)):
            age = units.duration(max(0.0, time.time() - heard_at))
            return f"Last known, {age} ago: {run.name}, {explain.status_word(run)}."
    return ""

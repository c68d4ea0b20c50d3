"""Names the sessions of a tmux server that a command started, before the server is ended with the command.

A person who runs `tmux` meanwhile joins that server without knowing it, and nothing tells their sessions from
the command's. So each one is named, and whoever is attached is told why it closes.
"""

import contextlib
import os
import shlex
import subprocess

_SECONDS = 2
_FAREWELL = "loopwatch ended this tmux server: an agent's lap had started it, and the lap is over."


def close_sessions(pid: int, env: dict[str, str]) -> list[str]:
    """Closes the sessions of the tmux process `pid`, and returns their names.

    There are none if that is only a client.
    """
    import psutil

    try:
        sockets = {str(each.laddr) for each in psutil.Process(pid).net_connections("unix") if each.laddr}
    except psutil.Error:
        return []
    for socket in filter(os.path.exists, sockets):
        if names := _ask(socket, env, "list-sessions", "-F", "#S"):
            for name in names:
                _ask(socket, env, "detach-client", "-s", f"={name}", "-E", f"echo {shlex.quote(_FAREWELL)}")
            return names
    return ["(its sessions could not be listed)"] if sockets else []


def _ask(socket: str, env: dict[str, str], *words: str) -> list[str]:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        argv = ["tmux", "-S", socket, *words]
        answer = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
        return answer.stdout.decode(errors="replace").splitlines()
    return []

"""The bell and the title of the terminal that started a run, where writing to it can do no harm."""

import contextlib
import os
from collections.abc import Mapping

from loopwatch.base.text import one_line

TERMINAL_VARIABLE = "LOOPWATCH_TERMINAL"

_SHELLS = frozenset({"sh", "dash", "ash", "bash", "zsh", "fish", "ksh", "csh", "tcsh", "nu", "login"})


def terminal_env() -> dict[str, str]:
    """Names this process's terminal. Add it to the environment of a supervisor that is being started."""
    import psutil

    for descriptor in (2, 1, 0):
        with contextlib.suppress(OSError, psutil.Error):
            os.tcgetpgrp(descriptor)  # It fails for any but our own session's terminal.
            session = os.getsid(0)
            began = psutil.Process(session).create_time()
            return {TERMINAL_VARIABLE: f"{session} {began} {os.ttyname(descriptor)}"}
    return {}


def ring(env: Mapping[str, str], title: str, *, bell: bool) -> str | None:
    """Gives the reason if the terminal was left alone."""
    import psutil

    try:
        session, began, device = env[TERMINAL_VARIABLE].split(" ", 2)
        leader = psutil.Process(int(session))
        # Both a terminal's name and a pid are handed out again.
        if abs(leader.create_time() - float(began)) > 1 or leader.terminal() != device:
            return "it was closed"
        if os.stat(device).st_uid != os.getuid():
            return "it belongs to another user"
        # Our bytes could land in the middle of another program's. An open screen rings for itself.
        for process in psutil.process_iter(["name", "terminal", "status"]):
            is_on_it = process.info["terminal"] == device and process.info["status"] != psutil.STATUS_ZOMBIE
            if is_on_it and process.info["name"].lstrip("-") not in _SHELLS:
                return "a program is using it"
        with open(os.open(device, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb", buffering=0) as terminal:
            sound = b"\a" if bell else b""
            terminal.write(f"\x1b]2;{one_line(title, 80)}\x1b\\".encode() + sound)
    except (OSError, ValueError, psutil.Error):
        return "it was closed"
    return None

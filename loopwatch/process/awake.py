"""Keeps the machine from going to sleep during a run, where that can be done."""

import contextlib
import shutil
import subprocess

_INHIBITORS = (
    ("caffeinate", "-i", "-s"),
    ("systemd-inhibit", "--what=idle:sleep", "--who=loopwatch", "--why=A loop is running", "--mode=block"),
)
_started: list["subprocess.Popen[bytes]"] = []


def keep_awake() -> None:
    """Keeps the machine awake for as long as this process lives.

    Where that cannot be had, nothing happens.
    """
    for name, *options in _INHIBITORS:
        if not _started and (program := shutil.which(name)):
            with contextlib.suppress(OSError):
                _started.append(_inhibit([program, *options]))


def _inhibit(argv: list[str]) -> "subprocess.Popen[bytes]":
    # Both hold while their command runs, and `cat` runs until our end of its pipe closes, however we die.
    return subprocess.Popen(
        [*argv, "/bin/cat"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )

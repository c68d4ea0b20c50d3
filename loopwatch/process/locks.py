"""Locks that the system lets go when their holders die, so that a free lock proves that none is alive."""

import fcntl
import os
import time
from pathlib import Path

_LOOK_SECONDS = 5.0  # How long we wait for those that only look, in case one was suspended as it looked.


def try_lock(path: Path) -> int | None:
    """Returns a descriptor that holds the lock until its last copy is closed, or None if another holds it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    deadline = time.monotonic() + _LOOK_SECONDS
    while not _take(descriptor, fcntl.LOCK_EX):
        # Holders lock exclusively. If the lock can be shared, someone was only looking.
        if _is_held(descriptor) or time.monotonic() > deadline:
            os.close(descriptor)
            return None
        time.sleep(0.001)
    return descriptor


def is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        return _is_held(descriptor)
    finally:
        os.close(descriptor)


def _is_held(descriptor: int) -> bool:
    if not _take(descriptor, fcntl.LOCK_SH):
        return True
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return False


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

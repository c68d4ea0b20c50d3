"""Lets the checks of one repository's runs overlap, and gives one that fails meanwhile a turn alone.

Two suites that bind the same port, or use the same database, fail each other. Every check holds a shared
lock, and adds a byte to the lock's file as it starts, so that the others can tell that it did.
"""

import contextlib
import fcntl
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

_LONGEST_WAIT_SECONDS = 1800.0  # A supervisor that is frozen must not hold up the others all night.


class CheckTurn:
    def __init__(self, lock: int, *, began_alone: bool) -> None:
        self._lock = lock
        self._began_alone = began_alone
        os.write(lock, b".")
        self._starts = os.fstat(lock).st_size

    def was_alone(self) -> bool:
        return self._began_alone and os.fstat(self._lock).st_size == self._starts


@contextlib.contextmanager
def turn(home: Path, repository: Path, *, alone: bool, wait: Callable[[], None]) -> Iterator[CheckTurn]:
    """`wait` is called for as long as others are in the way, and must take a moment."""
    name = hashlib.sha256(os.fsencode(repository)).hexdigest()[:32]
    (home / "turns").mkdir(mode=0o700, exist_ok=True)
    with contextlib.ExitStack() as stack:
        lock = stack.enter_context((home / "turns" / name).open("ab")).fileno()
        # Whoever waits to be alone holds the door, or new checks would keep it waiting for ever.
        with (home / "turns" / f"{name}.door").open("ab") as door:
            _await(door.fileno(), fcntl.LOCK_EX, wait)
            began_alone = _try(lock, fcntl.LOCK_EX)
            _await(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH, wait)
            taken = CheckTurn(lock, began_alone=began_alone)
        yield taken


def _await(lock: int, kind: int, wait: Callable[[], None]) -> None:
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    while not _try(lock, kind) and time.monotonic() < deadline:
        wait()


def _try(lock: int, kind: int) -> bool:
    try:
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

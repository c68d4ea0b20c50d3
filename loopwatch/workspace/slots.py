"""Gives each live worktree a small number of its own, and ten ports that go with it.

A slot is a link in the home folder, named by its number, to the worktree that has it. So it outlasts a run
that waits for a person, and is free as soon as that worktree is gone.
"""

import contextlib
import fcntl
import itertools
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

from loopwatch.store.folder import home, make_private

PORTS_A_SLOT = 10
_MOST_PROBED = 50  # Where no port at all can be bound, a slot is still needed.


def take_slot(worktree: Path, preferred: int | None = None) -> int:
    """Returns the worktree's slot, which is the lowest free one if it had none."""
    with _slots() as folder:
        if held := _held_by(folder, worktree):
            return int(held[0].name)
        for slot in itertools.chain([preferred] if preferred else [], itertools.count(1)):
            link = folder / str(slot)
            if not link.exists() and (slot > _MOST_PROBED or _ports_are_free(slot)):
                link.unlink(missing_ok=True)
                link.symlink_to(worktree)
                return slot
    raise AssertionError("There is no end to the slots.")


def free_slot(worktree: Path) -> None:
    with contextlib.suppress(OSError), _slots() as folder:
        for link in _held_by(folder, worktree):
            link.unlink()


def first_port(slot: int) -> int:
    """Ports lie below those that the system hands out. Each home folder starts at its own place."""
    return 20_000 + zlib.crc32(os.fsencode(home())) % 100 * 100 + slot * PORTS_A_SLOT


def _held_by(folder: Path, worktree: Path) -> list[Path]:
    return [link for link in folder.iterdir() if link.is_symlink() and link.readlink() == worktree]


def _ports_are_free(slot: int) -> bool:
    import socket

    for port in range(first_port(slot), first_port(slot) + PORTS_A_SLOT):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            return False
    return True


@contextlib.contextmanager
def _slots() -> Iterator[Path]:
    folder = make_private(home() / "slots")
    with (folder / "lock").open("ab") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield folder

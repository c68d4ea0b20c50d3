"""Locks that the system lets go when their holders die, so that a free lock proves that none is alive."""

import fcntl
import os
import time
from pathlib import Path

from loopwatch.base.errors import BadInput, LoopwatchError

_LOOK_SECONDS = 5.0  # How long we wait for those that only look, in case one was suspended as it looked.


class TreeBusy(BadInput):
    def __init__(self, tree: Path, run_id: str) -> None:
        super().__init__(
            f"Run {run_id} is already working in {tree}. Wait for it, stop it with "
            f"`loopwatch stop {run_id}`, or give this run a tree of its own with --worktree."
        )
        self.run_id = run_id


def try_lock(path: Path) -> int | None:
    """A descriptor that holds the lock until its last copy is closed. None if another holds it."""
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


def lock_tree(home: Path, tree: Path, run_id: str, wait_seconds: float = 0) -> int:
    """Take the work tree for a run. Close the descriptor to let it go."""
    path = _tree_lock(home, tree)
    deadline = time.monotonic() + wait_seconds
    descriptor = None
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        while (descriptor := try_lock(path)) is None:
            if time.monotonic() >= deadline and (holder := tree_holder(home, tree)):
                raise TreeBusy(tree, holder)
            if time.monotonic() >= deadline + _LOOK_SECONDS:
                raise TreeBusy(tree, "unknown")
            time.sleep(0.02)
        # Over the old name, in one write: that needs no new space, and is never seen half done.
        os.pwrite(descriptor, f"{run_id}\n".encode(), 0)
    except OSError as error:
        if descriptor is not None:
            os.close(descriptor)
        raise LoopwatchError(f"Cannot write to {path.parent}: {error.strerror}.") from error
    return descriptor


def tree_holder(home: Path, tree: Path) -> str | None:
    path = _tree_lock(home, tree)
    if not is_locked(path):
        return None
    return path.read_text(errors="replace").partition("\n")[0] or None


def _tree_lock(home: Path, tree: Path) -> Path:
    import hashlib

    return home / "locks" / hashlib.sha256(os.fsencode(tree.resolve())).hexdigest()[:32]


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

"""Keeps two agents out of one tree, whatever it is called, and however the two folders nest.

A run locks its folder itself, exclusively, and each folder above it, shared. So it excludes a run in the
same folder, above it or below it, and leaves sibling folders free. A lock on a folder follows a rename, and
is the same for every LOOPWATCH_HOME.

A run also locks a name plate in its home, which says who it is. Keepers inherit that one, so the tree stays
taken until a killed supervisor's processes are gone.
"""

import contextlib
import fcntl
import json
import os
import stat
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.process.locks import is_locked, try_lock

_PLATE_SECONDS = 2.0  # How long a run that has just locked a folder may take to write its name.


@dataclass(frozen=True)
class Holder:
    run_id: str
    tree: Path  # As it was called when the lock was taken.
    home: Path
    lineage: tuple[str, ...]  # Identifies the tree, and then each folder above it.


@dataclass(frozen=True)
class TreeLock:
    plate: int
    folders: tuple[int, ...] = ()

    def release(self) -> None:
        for descriptor in (*self.folders, self.plate):
            os.close(descriptor)


class TreeBusy(BadInput):
    def __init__(self, tree: Path, home: Path, holder: Holder | None) -> None:
        super().__init__(_why_busy(tree, home, holder))
        self.holder = holder


def lock_tree(home: Path, tree: Path, run_id: str, wait_seconds: float = 0) -> TreeLock:
    """Takes the work tree for a run, or raises TreeBusy."""
    tree = tree.resolve()
    deadline = time.monotonic() + wait_seconds
    homes = _live_homes(home)
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / "locks").mkdir(mode=0o700, exist_ok=True)
        while True:
            holder = _overlapping(homes, tree)
            if holder is None and (lock := _try_tree(home, tree, run_id)):
                return lock
            if time.monotonic() >= deadline + (0 if holder else _PLATE_SECONDS):
                raise TreeBusy(tree, home, holder or holder_of(home, tree))
            time.sleep(0.02)
    except OSError as error:
        raise LoopwatchError(f"Cannot write to {home / 'locks'}: {error.strerror}.") from error


def holder_of(home: Path, tree: Path) -> Holder | None:
    """Returns the live run whose tree is this one, contains it, or lies in it."""
    return _overlapping(_live_homes(home), tree.resolve())


def holders(home: Path, *, since: float | None = None) -> list[Holder]:
    """Returns the runs that hold a tree, in any home.

    With `since`, it adds those that have taken one since then.
    """
    return [holder for live in _live_homes(home) for holder in _holders_in(live, since)]


def _try_tree(home: Path, tree: Path, run_id: str) -> TreeLock | None:
    with contextlib.ExitStack() as undo:
        descriptors = []
        for folder in _folders_to_lock(tree):
            try:
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                undo.callback(os.close, descriptor)
                descriptors.append(descriptor)
                fcntl.flock(descriptor, (fcntl.LOCK_EX if folder == tree else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            except BlockingIOError:
                return None
            except OSError:
                continue  # It is gone, or on a disk that cannot lock folders. The plate still counts.
        plate = try_lock(_plate(home, tree))
        if plate is None:
            return None
        undo.callback(os.close, plate)
        place = json.dumps({"tree": str(tree), "lineage": _lineage(tree)})
        # Over the old name, in one write: that needs no new space, and is never seen half done.
        os.pwrite(plate, f"{run_id}\n{place}\n".encode(), 0)
        undo.pop_all()
    return TreeLock(plate, tuple(descriptors))


def _folders_to_lock(tree: Path) -> Iterator[Path]:
    """Yields the tree, and each folder above it whose run would take the tree's files for its own."""
    yield tree
    below = tree
    for folder in tree.parents:
        if _is_worktree(below) or _is_common_ground(folder):
            return
        yield folder
        below = folder


def _is_worktree(folder: Path) -> bool:
    """A worktree, ours or git's, exists to give its agent a tree of its own, wherever it lies."""
    if os.path.exists(folder.parent / f".{folder.name}.worktree-facts"):
        return True
    try:
        pointer = (folder / ".git").read_bytes()
    except OSError:
        return False
    return os.path.basename(os.path.dirname(pointer.strip())) == b"worktrees"


def _is_common_ground(folder: Path) -> bool:
    """Folders such as / and /tmp are nobody's project, and the system's own cleaners lock them."""
    try:
        return folder == folder.parent or bool(folder.stat().st_mode & stat.S_ISVTX)
    except OSError:
        return False


def _lineage(tree: Path) -> tuple[str, ...]:
    identities = []
    for folder in _folders_to_lock(tree):
        try:
            status = folder.stat()
        except OSError:
            identities.append(str(folder))
        else:
            identities.append(f"{status.st_dev}:{status.st_ino}")
    return tuple(identities)


def _overlapping(homes: list[Path], tree: Path) -> Holder | None:
    ours = _lineage(tree)
    for home in homes:
        for holder in _holders_in(home, None):
            if holder.tree == tree or holder.lineage[0] in ours or ours[0] in holder.lineage:
                return holder
    return None


def _holders_in(home: Path, since: float | None) -> Iterator[Holder]:
    try:
        plates = [path for path in (home / "locks").iterdir() if not path.name.startswith("graph-")]
    except OSError:
        return
    for plate in plates:
        # A plate that cannot be read is being written.
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            if is_locked(plate) or (since is not None and plate.stat().st_mtime >= since):
                yield _read_plate(home, plate)


def _read_plate(home: Path, plate: Path) -> Holder:
    run_id, _, rest = plate.read_text(errors="replace").partition("\n")
    place = json.loads(rest.partition("\n")[0])
    return Holder(run_id, Path(place["tree"]), home, tuple(place["lineage"]))


def _plate(home: Path, tree: Path) -> Path:
    import hashlib

    return home / "locks" / hashlib.sha256(os.fsencode(tree)).hexdigest()[:32]


def _live_homes(home: Path) -> list[Path]:
    """Returns this home, and those that the command lines of live supervisors and keepers name."""
    import psutil

    homes = {home: None}
    for process in map(_python_command, psutil.pids()):
        if "loopwatch.supervisor" in process[:-1]:
            run = Path(process[process.index("loopwatch.supervisor") + 1])
            homes[run.parent.parent] = None
        elif len(process) > 2 and process[-2].endswith("loopwatch/process/keeper.py"):
            homes.update(
                (folder.parent, None) for folder in Path(process[-1]).parents if folder.name == "runs"
            )
    return list(homes)


def _python_command(pid: int) -> list[str]:
    import psutil

    try:
        process = psutil.Process(pid)
        return process.cmdline() if process.name().lower().startswith("python") else []
    except psutil.Error:
        return []


def _why_busy(tree: Path, home: Path, holder: Holder | None) -> str:
    own_tree = "give this run a tree of its own with --worktree"
    if holder is None:
        return (
            f"Another user's run, or a program such as flock, has locked {tree} or a folder above or below "
            f"it. Wait for it to finish, or {own_tree}."
        )
    if holder.tree == tree:
        where = str(tree)
    elif holder.tree in tree.parents:
        where = f"{holder.tree}, which contains this folder"
    elif tree in holder.tree.parents:
        where = f"{holder.tree}, which is inside this folder"
    else:
        where = f"this tree, which it knows as {holder.tree}"
    stop = f"loopwatch stop {holder.run_id}"
    if holder.home != home:
        import shlex

        stop = f"LOOPWATCH_HOME={shlex.quote(str(holder.home))} {stop}"
    choices = f"Wait for it, stop it with `{stop}`, or {own_tree}."
    return f"Run {holder.run_id} is already working in {where}. {choices}"

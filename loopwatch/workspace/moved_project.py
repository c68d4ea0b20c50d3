"""Finds the folder that a run was started in, after it has been renamed or moved."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from loopwatch.core.state.run import Run
from loopwatch.store.folder import RunFolder, write_private
from loopwatch.workspace.git import locate, user_git

_FILE = "origin-identity"


def note_origin(folder: RunFolder, origin: Path) -> None:
    if identity := _identity(origin):
        write_private(folder.path / _FILE, identity.encode())


def was_moved_to(folder: RunFolder, origin: Path, place: Path) -> bool:
    """A rename keeps a folder's inode. A new folder may reuse it, but only once the old one is gone."""
    try:
        recorded = (folder.path / _FILE).read_text()
    except OSError:
        return False
    return _identity(place) == recorded and _identity(origin) != recorded


def origin_now(folder: RunFolder, run: Run) -> Path:
    """Returns where the run's folder is now, or where it was if it cannot be found elsewhere."""
    origin = Path(run.created.origin.folder)
    head = run.trees.head
    if origin.is_dir() and (head is None or _has_commit(origin, head)):
        return origin
    for place in _candidates(origin):
        if was_moved_to(folder, origin, place) and (head is None or _has_commit(place, head)):
            return place
    return _same_place_in_this_repository(folder, run) or origin


def _same_place_in_this_repository(folder: RunFolder, run: Run) -> Path | None:
    """After a move to another disk, the current folder's repository is known by the run's first commit."""
    here = Path(os.getcwd())
    head = run.trees.head
    place = locate(here)
    tracked = folder.shadow / "tracked"
    if place is None or head is None or not _has_commit(here, head) or not tracked.exists():
        return None
    then = set(tracked.read_bytes().split(b"\0"))
    parts = Path(run.created.origin.folder).parts
    choices = [here, *(place[0].joinpath(*parts[start:]) for start in range(len(parts), 0, -1))]

    def files_that_differ(choice: Path) -> int:
        return len(then ^ set(user_git(choice)("ls-tree", "-rz", "--name-only", head).split(b"\0")))

    return min(filter(Path.is_dir, choices), key=files_that_differ)


def _candidates(origin: Path) -> Iterator[Path]:
    """Yields the current folder and those above it; then the old path, with one of its folders renamed."""
    with contextlib.suppress(OSError):
        yield from (Path.cwd(), *Path.cwd().parents)
    for renamed in (origin, *origin.parents):
        if renamed.parent.is_dir():
            with contextlib.suppress(OSError):
                yield from (sibling / origin.relative_to(renamed) for sibling in renamed.parent.iterdir())
            return


def _has_commit(place: Path, commit: str) -> bool:
    return user_git(place).ask("cat-file", "-e", f"{commit}^{{commit}}") is not None


def _identity(place: Path) -> str | None:
    try:
        status = place.stat()
    except OSError:
        return None
    return f"{status.st_dev} {status.st_ino}"

"""Writes files from a snapshot into a folder. It follows no symlink, and removes only what it is told to."""

import contextlib
import os
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from loopwatch.workspace.git import to_bytes
from loopwatch.workspace.objects import PROGRAM, SYMLINK

_FOLDER = os.O_RDONLY | os.O_DIRECTORY


def put(root: Path, path: str, mode: str, content: bytes, permissions: int | None = None) -> None:
    """Replaces a file by rename, which leaves other hard links to it as they are."""
    draft = f".loopwatch-{os.getpid()}"
    with _parent(root, path, create=True) as (folder, name):
        try:
            if mode == SYMLINK:
                os.symlink(content, draft, dir_fd=folder)
            else:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                usual_permissions = 0o777 if mode == PROGRAM else 0o666
                with open(os.open(draft, flags, usual_permissions, dir_fd=folder), "wb") as file:
                    _keep_permissions(folder, name, file.fileno(), mode)
                    if permissions is not None:
                        os.fchmod(file.fileno(), permissions)
                    file.write(content)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)


def remove(root: Path, path: str) -> None:
    """Removes a file, and the folders that this leaves empty."""
    with contextlib.suppress(FileNotFoundError), _parent(root, path) as (folder, name):
        os.unlink(name, dir_fd=folder)
    _remove_empty_folders(root, path)


def move(root: Path, old: str, new: str) -> bool:
    """Renames a file, unless something is in its way."""
    if not make_way(root, new):
        return False
    with _parent(root, old) as (source, old_name), _parent(root, new, create=True) as (target, new_name):
        os.rename(old_name, new_name, src_dir_fd=source, dst_dir_fd=target)
    _remove_empty_folders(root, old)
    return True


def _remove_empty_folders(root: Path, path: str) -> None:
    with contextlib.suppress(OSError):
        while path := path.rpartition("/")[0]:
            with _parent(root, path) as (folder, name):
                os.rmdir(name, dir_fd=folder)


def make_way(root: Path, path: str) -> bool:
    """Tells whether a new file can go here and harm nothing. A folder of nothing but bytecode gives way."""
    try:
        with _parent(root, path) as (folder, name):
            if not stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                return False
            inside = list(os.fwalk(name, topdown=False, dir_fd=folder))
            if any(files and os.path.basename(place) != b"__pycache__" for place, _, files, _ in inside):
                return False
            for place, _, files, _ in inside:
                for file in files:
                    os.unlink(os.path.join(place, file), dir_fd=folder)
                os.rmdir(place, dir_fd=folder)
    except FileNotFoundError:
        return True
    except PermissionError:
        raise
    except OSError:
        return False  # A file or a symlink is where a folder should be.
    return True


@contextlib.contextmanager
def _parent(root: Path, path: str, *, create: bool = False) -> Iterator[tuple[int, bytes]]:
    *parts, name = to_bytes(path).split(b"/")
    with contextlib.ExitStack() as stack:
        folder = os.open(root, _FOLDER)
        stack.callback(os.close, folder)
        for part in parts:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, dir_fd=folder)
            folder = os.open(part, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
            stack.callback(os.close, folder)
        yield folder, name


def permissions_after(old_mode: int, *, is_program: bool) -> int:
    """Returns the permissions for a file that replaces another, so that a private one stays private.

    Git knows only whether a file is a program. Whoever may read it may then run it.
    """
    may_run = (old_mode & 0o444) >> 2 if is_program else 0
    return old_mode & 0o666 | may_run


def _keep_permissions(folder: int, name: bytes, draft: int, mode: str) -> None:
    try:
        old = os.lstat(name, dir_fd=folder).st_mode
    except FileNotFoundError:
        return
    if stat.S_ISREG(old):
        os.fchmod(draft, permissions_after(old, is_program=mode == PROGRAM))


# Names on a disk that ignores letter case and the form of accents, as a Mac's does. There a file can be
# opened under a name that it no longer has. Only its folder's listing tells the truth.


def folded(path: bytes) -> str:
    """Returns one form for all the spellings that a disk which ignores case takes for one name."""
    return unicodedata.normalize("NFD", path.decode(errors="surrogateescape")).casefold()


def ignores_case(root: bytes, existing: Iterable[bytes]) -> bool:
    """Asks the disk for one of these files by another spelling. `root` ends with a slash."""
    for path in existing:
        other = os.fsencode(os.fsdecode(path).swapcase())
        if other != path and os.path.lexists(root + path):
            return os.path.lexists(root + other)
    return False


class Spelling:
    def __init__(self, root: bytes) -> None:
        self._root = root
        self._listings: dict[bytes, set[str]] = {}

    def is_exact(self, path: bytes) -> bool:
        """Tells whether each part of the path has the letter case that it has on the disk."""
        folder = b""
        for name in path.split(b"/"):
            if _composed(name) not in self._listing(folder):
                return False
            folder += name + b"/"
        return True

    def _listing(self, folder: bytes) -> set[str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = set(map(_composed, os.listdir(self._root + folder)))
            except OSError:
                self._listings[folder] = set()
        return self._listings[folder]


def _composed(name: bytes) -> str:
    return unicodedata.normalize("NFC", name.decode(errors="surrogateescape"))

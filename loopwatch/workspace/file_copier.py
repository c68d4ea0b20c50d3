"""Lists and copies files, with their permissions and times, by reflink where the disk can.

Paths are plain strings from the top of the source, since a project has tens of thousands of them.
"""

import contextlib
import errno
import os
import re
import shutil
import stat
from collections.abc import Callable, Iterable

from loopwatch.base.errors import LoopwatchError
from loopwatch.process import system
from loopwatch.workspace.repointing import Repointer

Entry = tuple[str, os.stat_result]
PassesOver = Callable[[str, os.stat_result], bool]

_LARGEST_TEXT_BYTES = 4 << 20
_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL
_INSTALLED_CODE = re.compile(r".*(?:node_modules|site-packages)/(?!\.|[^/]*\.dist-info/)[^/]+/(?!.*\.bin/)")


def list_entries(source: str, root: str, passes_over: PassesOver) -> list[Entry]:
    """Returns `root` and all below it, each folder before what it holds. No link is followed.

    What we may not read is left out, as the checks cannot read it either.
    """
    entries = []
    pending = [root]
    while pending:
        path = pending.pop()
        try:
            status = os.lstat(f"{source}/{path}")
            if path and passes_over(path, status):
                continue
            entries.append((path, status))
            if stat.S_ISDIR(status.st_mode):
                prefix = f"{path}/" if path else ""
                pending += [prefix + name for name in os.listdir(f"{source}/{path}")]
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            continue
    return entries


def size_of(entries: Iterable[Entry]) -> int:
    return sum(status.st_size for _, status in entries if stat.S_ISREG(status.st_mode))


class FileCopier:
    def __init__(self, source: str, target: str, repointer: Repointer | None = None) -> None:
        self._source = source
        self._target = target
        self._repointer = repointer
        self._may_reflink = True  # Until it has failed once.
        # A name as short as /app is also a route in many a package, which must stay as it is.
        self._spares_packages = source.count("/") == 1
        self.repointed_links: list[str] = []

    def copy(self, entry: Entry, *, repoint_text: bool = False, hard_link: bool = False) -> None:
        """Copies a folder, a link or a file, in place of any that is there. Sockets and pipes are left.

        A hard link is only for a file that is never changed in place, as git's objects are not.
        """
        path, status = entry
        try:
            try:
                self._copy(path, status, repoint_text, hard_link)
            except FileExistsError:
                if not (hard_link or stat.S_ISDIR(status.st_mode)):
                    os.unlink(f"{self._target}/{path}")
                    self._copy(path, status, repoint_text, hard_link)
        except (FileNotFoundError, PermissionError):
            pass  # It has gone since it was listed, or is not ours to read.
        except OSError as error:
            advice = " Free some room, and try again." if error.errno == errno.ENOSPC else ""
            raise LoopwatchError(f"Cannot copy {path} to {self._target}: {error.strerror}.{advice}") from None

    def takes_no_room(self, path: str) -> bool:
        """Tells whether the disk copies this file by reflink."""
        probe = f"{self._target}/.loopwatch-reflink"
        try:
            return system.reflink(f"{self._source}/{path}", probe)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(probe)

    def _copy(self, path: str, status: os.stat_result, repoint_text: bool, hard_link: bool) -> None:
        old = f"{self._source}/{path}"
        new = f"{self._target}/{path}"
        if stat.S_ISREG(status.st_mode):
            if not (hard_link and _link(old, new)):
                is_spared = self._spares_packages and _INSTALLED_CODE.match(path)
                self._copy_file(old, new, status, repoint_text and not is_spared)
        elif stat.S_ISDIR(status.st_mode):
            os.mkdir(new, stat.S_IMODE(status.st_mode) | 0o700)
        elif stat.S_ISLNK(status.st_mode):
            aim = os.readlink(old)
            moved = self._repointer.link(aim, old) if self._repointer else aim
            os.symlink(moved, new)
            if moved != aim:
                self.repointed_links.append(path)

    def _copy_file(self, old: str, new: str, status: os.stat_result, repoint_text: bool) -> None:
        mode = stat.S_IMODE(status.st_mode)
        times = (status.st_atime_ns, status.st_mtime_ns)
        content = _read(old, status.st_size) if status.st_size <= _LARGEST_TEXT_BYTES else None
        if repoint_text and (moved := self._repointed(content)):
            # Its time is now, so that whatever was built or compiled from it is made again.
            _write(new, moved, mode, None)
            return
        if self._may_reflink:
            if os.path.lexists(new):
                raise FileExistsError
            self._may_reflink = system.reflink(old, new)
        if not self._may_reflink:
            if content is not None:
                _write(new, content, mode, times)
                return
            _write(new, b"", 0o600, None)
            shutil.copyfile(old, new)
        os.chmod(new, mode)
        os.utime(new, ns=times)

    def _repointed(self, content: bytes | None) -> bytes | None:
        """Returns a text with its paths pointed at the copy, or None if it is no text or names none."""
        if not content or self._repointer is None or b"\0" in content:
            return None
        moved = self._repointer.content(content)
        return None if moved == content else moved


def _link(old: str, new: str) -> bool:
    try:
        os.link(old, new)
    except FileExistsError:
        raise
    except OSError:
        return False  # Another disk, or one that has no hard links.
    return True


def _read(path: str, size: int) -> bytes:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        content = os.read(descriptor, size + 1)
        while len(content) != size and (more := os.read(descriptor, 1 << 20)):
            content += more
        return content
    finally:
        os.close(descriptor)


def _write(path: str, content: bytes, mode: int, times: tuple[int, int] | None) -> None:
    descriptor = os.open(path, _NEW_FILE, 0o600)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
        os.fchmod(descriptor, mode)
        if times:
            os.utime(descriptor, ns=times)
    finally:
        os.close(descriptor)

"""The person's ignored files, such as `.env` or a local database, which git has no copy of.

No snapshot holds them. The run lists them beside its snapshots, with a copy of those that fit, so that it
knows one that a lap has moved, and can bring back one that a lap has deleted.
"""

import hashlib
import os
import stat
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from pathspec import GitIgnoreSpec

from loopwatch.store.folder import write_private
from loopwatch.workspace import ignore_rules

MOST_FILES = 20_000  # The nearest to the top are listed first.
_FILE = "ignored-files.msgpack"


class IgnoredFile(msgspec.Struct, array_like=True):
    inode: int
    size: int
    modified_ns: int
    permissions: int
    copy: str | None = None  # A blob in the shadow.

    def is_as(self, status: os.stat_result) -> bool:
        return (self.size, self.modified_ns) == (status.st_size, status.st_mtime_ns)


@dataclass
class IgnoredPaths:
    files: dict[bytes, os.stat_result] = field(default_factory=dict)
    repositories: list[bytes] = field(default_factory=list)


def load(shadow: Path) -> dict[bytes, IgnoredFile]:
    try:
        return msgspec.msgpack.decode((shadow / _FILE).read_bytes(), type=dict[bytes, IgnoredFile])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}


def save(shadow: Path, files: dict[bytes, IgnoredFile]) -> None:
    write_private(shadow / _FILE, msgspec.msgpack.encode(files), sync=True)


def rules_for(patterns: Iterable[bytes]) -> GitIgnoreSpec:
    return GitIgnoreSpec.from_lines(map(os.fsdecode, patterns))


def walk(
    root: bytes, tops: Iterable[bytes], skipped: GitIgnoreSpec, most: int | None = MOST_FILES
) -> IgnoredPaths:
    """Returns the files at and below these paths, less tools' folders and what is `skipped`.

    No link is followed.
    """
    found = IgnoredPaths()
    seen = set()
    pending = deque(top.rstrip(b"/") for top in tops)
    while pending and (most is None or len(found.files) < most):
        path = pending.popleft()
        if path in seen:
            continue
        seen.add(path)
        status = status_of(root + path)
        if status is None:
            continue
        if stat.S_ISDIR(status.st_mode):
            names = _names_worth_a_look(root, path, skipped)
            if b".git" in names:
                found.repositories.append(path)
            pending.extend(path + b"/" + name for name in names if name != b".git")
        elif _is_file_or_link(status) and not skipped.match_file(os.fsdecode(path)):
            found.files[path] = status
    return found


def _names_worth_a_look(root: bytes, folder: bytes, skipped: GitIgnoreSpec) -> list[bytes]:
    try:
        if skipped.match_file(os.fsdecode(folder) + "/") or _is_made_by_a_tool(root + folder):
            return []
        return sorted(os.listdir(root + folder))
    except OSError:
        return []


def _is_file_or_link(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)


def origins(root: bytes, known: dict[bytes, IgnoredFile], new: Iterable[bytes]) -> dict[bytes, bytes]:
    """Returns those of the `new` files that are known ones under another name, each with its old name."""
    by_inode: dict[int, list[bytes]] = {}
    by_size: dict[int, list[bytes]] = {}
    by_name: dict[bytes, list[bytes]] = {}
    for path, file in known.items():
        status = status_of(root + path)
        if status is None or status.st_ino != file.inode:
            by_inode.setdefault(file.inode, []).append(path)
            by_size.setdefault(file.size, []).append(path)
            by_name.setdefault(os.path.basename(path), []).append(path)
    found = {}
    for path in new if by_inode else ():
        if (status := status_of(root + path)) is None:
            continue
        candidates = (
            *by_inode.get(status.st_ino, ()),
            *by_size.get(status.st_size, ()),
            *by_name.get(os.path.basename(path), ()),
        )
        for old in candidates:
            if old != path and _is_the_same(root, old, known[old], path, status):
                found[path] = old
                break
    return found


def status_of(file: bytes) -> os.stat_result | None:
    try:
        return os.lstat(file)
    except OSError:
        return None


def blob_id(file: bytes) -> str | None:
    """Returns the id that the shadow repository would give this file, or None if it cannot be read."""
    try:
        if os.path.islink(file):
            target = os.readlink(file)
            return hashlib.sha1(b"blob %d\0%s" % (len(target), target), usedforsecurity=False).hexdigest()
        with open(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as content:
            header = b"blob %d\0" % os.fstat(content.fileno()).st_size
            digest = hashlib.file_digest(content, lambda: hashlib.sha1(header, usedforsecurity=False))
            return digest.hexdigest()
    except OSError:
        return None


def _is_the_same(root: bytes, old: bytes, was: IgnoredFile, new: bytes, status: os.stat_result) -> bool:
    """A disk gives a deleted file's inode to the next one, so an inode alone proves nothing."""
    name = os.path.basename(new)
    same_name = name == os.path.basename(old)
    if was.inode == status.st_ino and (same_name or was.is_as(status)):
        return True
    if same_name and name.startswith(b".") and not os.path.lexists(root + old):
        return True  # A file of settings that was moved, and then edited.
    return 0 < was.size == status.st_size and was.copy is not None and was.copy == blob_id(root + new)


def _is_made_by_a_tool(folder: bytes) -> bool:
    return ignore_rules.is_tools_folder(folder) or os.path.isfile(folder + b"/CACHEDIR.TAG")

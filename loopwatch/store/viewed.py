"""The files that a person has marked as viewed. No rule rests on them, so they are not in the journal."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from loopwatch.store.folder import RunFolder, write_private


class Viewed(msgspec.Struct):
    marks: set[str] = set()
    # For a snapshot that became read when its last file was viewed: the one that had been read before.
    read_before: dict[str, str] = {}


def read(folder: RunFolder) -> Viewed:
    try:
        return msgspec.json.decode(_file(folder).read_bytes(), type=Viewed)
    except (FileNotFoundError, msgspec.DecodeError):
        return Viewed()


@contextlib.contextmanager
def changing(folder: RunFolder) -> Iterator[Viewed]:
    """Two screens may be open on one run, so each change is made under a lock."""
    with open(os.open(folder.path / "viewed.lock", os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        viewed = read(folder)
        yield viewed
        write_private(_file(folder), msgspec.json.encode(viewed))


def _file(folder: RunFolder) -> Path:
    return folder.path / "viewed.json"

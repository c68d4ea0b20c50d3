"""Gives a folder a name that a shell command can use without quotes."""

import contextlib
import shlex
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def plain_name(folder: Path) -> Iterator[Path]:
    """Yields the folder itself, or a link to it.

    A link shows nothing to a lap from which the folder is hidden.
    """
    if _is_plain(str(folder)):
        yield folder
        return
    parent = tempfile.gettempdir() if _is_plain(tempfile.gettempdir()) else "/tmp"
    with tempfile.TemporaryDirectory(prefix="loopwatch-", dir=parent, ignore_cleanup_errors=True) as scratch:
        link = Path(scratch, folder.name)
        link.symlink_to(folder)
        yield link


def _is_plain(path: str) -> bool:
    return shlex.quote(path) == path

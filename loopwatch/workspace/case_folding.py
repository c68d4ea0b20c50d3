"""Names on a disk that ignores letter case and the form of accents, as a Mac's does.

There a file can be opened under a name that it no longer has. Only its folder's listing tells the truth.
"""

import os
import unicodedata
from collections.abc import Iterable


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

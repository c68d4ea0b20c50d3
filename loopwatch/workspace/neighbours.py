"""Lets a worktree find what its project reaches by a relative path, such as a dependency on `../lib`.

Such a worktree lies in a folder that stands for the original's parent, under the original's name. Beside it
are links to the neighbours that the project names. They are the person's own, and are not copied.
"""

import contextlib
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from loopwatch.store.folder import make_private
from loopwatch.workspace.git import user_git

_WAY_OUT = r"(\.\./)+[A-Za-z0-9_@][A-Za-z0-9_.@+-]*"
_NOT_RUN = (".md", ".rst", ".map", ".log", ".sample", ".gitmodules")
_LARGEST_SETTINGS_BYTES = 1 << 16


def find_neighbours(top: Path, folder: str, commands: Iterable[str]) -> list[str]:
    """Returns what lies outside the repository and is named in it, each as a path from the top.

    `folder` is where the commands run. A path in a file may count from there, or from that file.
    """
    neighbours = set()
    for place, path in set(_mentions(top, folder, commands)):
        for start in (place, folder):
            from_top = posixpath.normpath(posixpath.join(start, path))
            if os.path.exists(top / from_top):
                if 0 < _levels(from_top) < len(top.parents):
                    neighbours.add(from_top)
                break
    return sorted(neighbours)


def _mentions(top: Path, folder: str, commands: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yields each path that begins with `../`, after the folder in which it is mentioned."""
    for text in (*commands, *_settings_in(top / folder)):
        yield from ((folder, path) for path in _ways_out(text))
    for text in (*_settings_in(top), *_settings_in(top / ".git/hooks")):
        yield from (("", path) for path in _ways_out(text))
    options = ("--untracked", "-I", "-z", "-o", "-E", "--no-color", "--no-line-number", "--no-column")
    passed_over = (f":!*{ending}" for ending in _NOT_RUN)
    listing = user_git(top)("grep", *options, _WAY_OUT, "--", *passed_over, accept=(0, 1, 128))
    for line in listing.splitlines():
        file, _, path = os.fsdecode(line).partition("\0")
        yield posixpath.dirname(file), path


def place_among(neighbours: Sequence[str], top: Path, path: Path) -> Path:
    """Returns where the copy of `top` is to lie, and makes `path` a link to there."""
    levels = max(map(_levels, neighbours))
    place = surroundings(path).joinpath(*top.parts[-levels:])
    make_private(surroundings(path))
    place.mkdir(parents=True)
    for neighbour in neighbours:
        link = Path(os.path.normpath(place / neighbour))
        if not os.path.lexists(link):  # Otherwise it is the project itself, or a folder that holds it.
            link.symlink_to((top / neighbour).resolve())
    if path.is_dir():
        path.rmdir()
    path.symlink_to(place.relative_to(path.parent))
    return place


def surroundings(path: Path) -> Path:
    """Returns the folder that holds a worktree with its links, if it has any."""
    return path.with_name(f".{path.name}.worktree-around")


def _settings_in(folder: Path) -> Iterator[str]:
    """Yields the small files right in a folder, since git does not search `.env` or its own hooks."""
    for file in folder.glob("*"):
        with contextlib.suppress(OSError):
            is_small = file.is_file() and file.stat().st_size <= _LARGEST_SETTINGS_BYTES
            if is_small and not file.name.endswith(_NOT_RUN):
                yield file.read_text(errors="replace")


def _ways_out(text: str) -> list[str]:
    return [found[0] for found in re.finditer(_WAY_OUT, text)]


def _levels(path: str) -> int:
    return path.split("/").count("..")

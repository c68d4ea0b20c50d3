"""Reads a lap's or a check's output for what the sandbox kept it from doing.

No sandbox reports that, so the errors are all there is to go by. One counts only if it names a path that is
closed to the command and open to the person.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from loopwatch.base.text import one_line, safe
from loopwatch.core.model.measurement import DeniedWrite, Protection
from loopwatch.process.sandbox import Confinement, may_write

MOST_NAMED = 5
_MOST_ERRORS = 200
_READ_BYTES = 32 << 20  # From the end of each log.
_AROUND_BYTES = 400
# Each lacks its first letter, which some programs write small.
_READ_ONLY = b"ead-only file system"
_REFUSALS = {"bubblewrap": _READ_ONLY, "landlock": b"ermission denied", "seatbelt": b"peration not permitted"}
# What sudo, Podman, SQLite, a move between mounts and another sandbox say inside ours.
_OTHER_SIGNS = (
    *(_READ_ONLY, b"no new privileges", b"must be owned by uid 0", b"effective uid is not 0", b"newuidmap"),
    *(
        b"readonly database",
        b"unable to open database file",
        b"ross-device link",
        b"sandbox_apply",
        b"bwrap: ",
    ),
)
_LINE_END = re.compile(r"[\n\r]|\\[nr]")  # Also as a stream of JSON events has it.
_COLOUR = re.compile(r"(\x1b|\\u001b)\[[\d;]*m")
_PATH = re.compile(
    r"""['"`‘](?P<quoted>(?:/|\.\./)[^'"`’]+)['"`’]"""
    r"""|(?<![\w./~-])(?P<bare>(?:/|\.\./)[^:'"`]+?)(?=: | \(|[,.]?$|['"`])"""
)
_MAKES_A_FOLDER = re.compile(r"mkdir|makedirs|create (\w+ )?(directory|dir|folder)", re.IGNORECASE)


class _ErrorLine(NamedTuple):
    before: str  # What stands before the words that were looked for.
    rest: str
    makes_a_folder: bool


def denied_writes(
    logs: Iterable[Path], protection: Protection, bounds: Callable[[], Confinement]
) -> tuple[DeniedWrite, ...]:
    """`bounds` gives the command's confinement, and is called only if there is an error to judge."""
    if protection.tool is None:
        return ()
    errors = dict.fromkeys(_errors(logs, {_READ_ONLY, _REFUSALS[protection.tool]}))
    if not errors:
        return ()
    confinement = bounds()
    found = dict[str, DeniedWrite]()
    for error in errors:
        name = _path_in(error)
        if name is None:
            continue
        path = Path(os.path.realpath(confinement.tree / name))
        if not may_write(confinement, path) and _is_open_to_the_person(path):
            folder = _folder_to_allow(path, confinement, is_folder=error.makes_a_folder)
            found.setdefault(folder or str(path), DeniedWrite(safe(str(path)), folder))
        if len(found) == MOST_NAMED:
            break
    return tuple(found.values())


def sandbox_sign(log: Path) -> str:
    """Returns a line of a red check's output that the sandbox may have caused, or else nothing."""
    error = next(_errors([log], _OTHER_SIGNS), None)
    return one_line(error.before[-100:] + error.rest, 200) if error else ""


def _errors(logs: Iterable[Path], phrases: Iterable[bytes]) -> Iterator[_ErrorLine]:
    for log in logs:
        try:
            with log.open("rb") as file:
                file.seek(max(0, log.stat().st_size - _READ_BYTES))
                content = file.read(_READ_BYTES)
        except OSError:
            continue
        for phrase in phrases:
            at = -1
            for _ in range(_MOST_ERRORS):
                at = content.find(phrase, at + 1)
                if at < 0:
                    break
                above = _lines(content[max(0, at - _AROUND_BYTES) : at])
                rest = _lines(content[at : at + _AROUND_BYTES])[0]
                # A traceback names the call on the line above, or above the marks under it.
                call = " ".join(above[-3:]) if "[Errno" in above[-1] else above[-1] + rest
                yield _ErrorLine(above[-1], rest, bool(_MAKES_A_FOLDER.search(call)))


def _lines(output: bytes) -> list[str]:
    text = _COLOUR.sub("", output.decode(errors="replace")).replace('\\"', '"').replace("\0", "")
    return _LINE_END.split(text)


def _path_in(error: _ErrorLine) -> str | None:
    """Returns the path nearest to the error's words. Of the two that a move names, that is the target."""
    sentence = error.rest.partition('","')[0].partition('"}')[0]  # The rest is an event's other fields.
    found = list(_PATH.finditer(sentence))
    if not found:  # A path further to the left is the program's own, as in "/bin/sh: 1: cart.py: ...".
        found = [
            path for path in _PATH.finditer(error.before) if len(error.before) - path.end() <= len("': R")
        ]
    return (found[-1]["quoted"] or found[-1]["bare"]) if found else None


def _is_open_to_the_person(path: Path) -> bool:
    nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
    return os.access(nearest, os.W_OK)


def _folder_to_allow(path: Path, confinement: Confinement, *, is_folder: bool) -> str:
    """Returns the least that would have let the write through.

    That is never the whole home, nor anything of the runs' files, the settings or the person's project.
    """
    guarded = {*confinement.hidden, *confinement.read_only, *confinement.closed} - {Path.home().resolve()}
    if any(path.is_relative_to(place) for place in guarded):
        return ""
    choices = [path.parent]
    if os.path.isdir(path) or (is_folder and not os.path.lexists(path)):
        choices = [path]  # Its parent may hold all the person's projects.
    elif os.path.lexists(path):
        choices.append(path)
    for folder in choices:
        if not any(closed.is_relative_to(folder) for closed in confinement.closed):
            return safe(str(folder))
    return ""

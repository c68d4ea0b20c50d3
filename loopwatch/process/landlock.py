"""Runs a command that Landlock lets write only in some folders. It needs no package and no user namespace.

`sandbox` starts this file as a script, with `python -I -S`, so it uses only what loads at once:

    landlock.py w:WRITABLE... t:TEMPORARY... c:CLOSED... -- COMMAND...

Landlock can only allow. So a temporary folder that holds a closed one is opened entry by entry, and nothing
new can be made directly in it.
"""

import ctypes
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Iterator
else:
    import _signal as signal  # `signal` loads `enum`, which is slow.

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_PR_SET_NO_NEW_PRIVS = 38
_WRITE_FILE, _TRUNCATE = 1 << 1, 1 << 14
_CHANGE_ENTRIES = (1 << 14) - (1 << 4)  # Bits 4 to 13: remove, make each kind of file, and move.
_libc = ctypes.CDLL(None, use_errno=True)


class _PathRule(ctypes.Structure):
    _layout_ = "ms"
    _pack_ = 1
    _fields_ = (("rights", ctypes.c_uint64), ("descriptor", ctypes.c_int32))


def _call(number: int, *arguments: object) -> int:
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in (number, *arguments)]
    result = int(_libc.syscall(*words))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _restrict(paths: list[str]) -> None:
    version = _call(_CREATE_RULESET, None, 0, _ASK_VERSION)
    if version < 2:
        raise OSError(0, "before Linux 5.19 it forbids every move between folders")
    for_files = _WRITE_FILE | _TRUNCATE if version >= 3 else _WRITE_FILE
    for_folders = for_files | _CHANGE_ENTRIES
    ruleset = _call(_CREATE_RULESET, ctypes.byref(ctypes.c_uint64(for_folders)), 8, 0)
    for path in paths:
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)  # A link may lead into a closed folder.
        except OSError:
            continue  # It has just been removed.
        rights = for_folders if os.fstat(descriptor).st_mode & 0o170000 == 0o040000 else for_files
        _call(_ADD_RULE, ruleset, _PATH_BENEATH, ctypes.byref(_PathRule(rights, descriptor)), 0)
        os.close(descriptor)
    _libc.prctl(_PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _open_parts(folder: str, closed: list[str]) -> "Iterator[str]":
    if folder in closed:
        return
    if not any(path.startswith(f"{folder}/") for path in closed):
        yield folder
    elif os.access(folder, os.R_OK):
        for name in os.listdir(folder):
            yield from _open_parts(f"{folder}/{name}", closed)


def main(arguments: list[str]) -> int:
    end = arguments.index("--")
    given: dict[str, list[str]] = {"w": [], "t": [], "c": []}
    for word in arguments[:end]:
        given[word[0]].append(word[2:])
    paths = given["w"] + [part for folder in given["t"] for part in _open_parts(folder, given["c"])]
    temporary = os.path.realpath(os.environ.get("TMPDIR") or "/tmp")
    if "TMUX_TMPDIR" in os.environ and not any(f"{temporary}/".startswith(f"{path}/") for path in paths):
        os.environ["TMPDIR"] = os.environ["TMUX_TMPDIR"]  # The keeper made it for this command alone.
    try:
        _restrict(paths)
    except OSError as error:
        print(f"Landlock does not work here: {error.strerror}", file=sys.stderr)
        return 126
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and would hand that on.
        signal.signal(number, signal.SIG_DFL)
    command = arguments[end + 1 :]
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"loopwatch: cannot start {command[0]}: {error.strerror}", file=sys.stderr)
    return 127


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

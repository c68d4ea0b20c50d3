"""The entry point. No traceback gets past it."""

import gc
import os
import sys

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.size_limits import allow_deep_folders
from loopwatch.base.text import one_line
from loopwatch.cli.output import complain
from loopwatch.phone.listener_files import revive_listener

INTERNAL_ERROR, INTERRUPTED, BROKEN_PIPE = 70, 130, 141
_OBJECTS_BETWEEN_COLLECTIONS = 20_000  # Imports make many objects, and next to no garbage.


def _dispatch(arguments: list[str]) -> int:
    if arguments[:1] == ["status"]:
        from loopwatch.cli.standing import plain_status

        if plain_status(arguments[1:]):
            return 0
    from loopwatch.cli.app import dispatch

    try:
        return dispatch(arguments)
    except UnicodeEncodeError as error:
        # A file's name may hold any bytes, so an argument is refused only where it is needed as text.
        if not any(error.object[error.start] in argument for argument in arguments):
            raise
        shown = one_line(error.object.encode(errors="replace").decode(), 60)
        raise BadInput(f'"{shown}" is not UTF-8 text. Check your terminal\'s encoding.') from None


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    allow_deep_folders()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # A terminal that is not UTF-8 lacks our marks.
    try:
        revive_listener()
        code = _dispatch(sys.argv[1:])
        sys.stdout.flush()
    except LoopwatchError as error:
        complain(str(error))
        code = error.exit_code
    except KeyboardInterrupt:
        code = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = BROKEN_PIPE
    except OSError as error:
        complain(f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.")
        code = INTERNAL_ERROR
    except Exception as error:
        if os.environ.get("LOOPWATCH_DEBUG"):
            raise
        complain(f"Internal error: {error!r}. Runs are not affected. LOOPWATCH_DEBUG=1 shows where.")
        code = INTERNAL_ERROR
    gc.freeze()  # Python would otherwise search every module for garbage as it exits.
    sys.exit(code)

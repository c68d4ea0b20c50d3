"""A folder that goes when the command ends, be it by Ctrl+C, `kill` or a closed terminal."""

import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

_ENDINGS = (signal.SIGTERM, signal.SIGHUP)
_MOST_REMOVALS = 20


@contextlib.contextmanager
def scratch_folder(purpose: str, end_work: Callable[[Path], None] | None = None) -> Iterator[Path]:
    """`end_work` stops whatever still works in the folder, before that is removed."""
    with contextlib.ExitStack() as stack:
        for ending in _ENDINGS:
            stack.callback(signal.signal, ending, signal.signal(ending, _leave))
        folder = tempfile.TemporaryDirectory(prefix=f"loopwatch-{purpose}-", ignore_cleanup_errors=True)
        stack.callback(_remove, folder)
        path = Path(folder.name).resolve()
        if end_work:
            stack.callback(end_work, path)
        stack.callback(_ignore_endings)
        yield path


def _remove(folder: "tempfile.TemporaryDirectory[str]") -> None:
    """A run's last alert is sent by a detached process, whose note of it can arrive during the removal."""
    for _ in range(_MOST_REMOVALS):
        folder.cleanup()
        if not os.path.lexists(folder.name):
            return


def _ignore_endings() -> None:
    """A terminal that is closed during the tidying must not cut it short."""
    for ending in _ENDINGS:
        signal.signal(ending, lambda *_: None)


def _leave(number: int, _: object) -> None:
    _ignore_endings()
    sys.exit(128 + number)

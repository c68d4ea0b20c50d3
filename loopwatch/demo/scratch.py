"""A folder that goes when the command ends, be it by Ctrl+C, `kill` or a closed terminal."""

import contextlib
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_ENDINGS = (signal.SIGTERM, signal.SIGHUP)


@contextlib.contextmanager
def scratch_folder(purpose: str) -> Iterator[Path]:
    with contextlib.ExitStack() as stack:
        for ending in _ENDINGS:
            stack.callback(signal.signal, ending, signal.signal(ending, _leave))
        folder = tempfile.TemporaryDirectory(prefix=f"loopwatch-{purpose}-", ignore_cleanup_errors=True)
        yield Path(stack.enter_context(folder)).resolve()


def _leave(number: int, _: object) -> None:
    for ending in _ENDINGS:  # A closed terminal sends two, and the second would cut the tidying short.
        signal.signal(ending, lambda *_: None)
    sys.exit(128 + number)

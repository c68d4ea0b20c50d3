"""An upgrade takes loopwatch's own files away for a moment. What needs them waits until they are back."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

from loopwatch.base.errors import LoopwatchError

KEEPER = Path(__file__).with_name("keeper.py")
PATIENCE_SECONDS = 600
_NEEDED = (Path(sys.executable), KEEPER, KEEPER.with_name("relay.py"), KEEPER.with_name("sweep.py"))
_LOOK_SECONDS = 0.2
_SETTLE_SECONDS = 1.0


def is_whole() -> bool:
    return all(path.exists() for path in _NEEDED)


def wait_until_whole(pause: Callable[[float], object] = time.sleep) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_whole():
        if time.monotonic() >= deadline:
            raise LoopwatchError(
                f"loopwatch's own files are gone from {KEEPER.parents[1]}. Install it again, then retry."
            )
        pause(_LOOK_SECONDS)
        if is_whole():
            pause(_SETTLE_SECONDS)  # The installer may still be writing the rest.

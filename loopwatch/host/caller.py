"""One front end, as the host knows it. A call's function gets it if its first parameter is `caller`."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

Kept = TypeVar("Kept")


class Caller:
    def __init__(self, who: str | None = None, *, read_only: bool = False) -> None:
        self.who = who  # Requests are recorded as theirs. None is the user that this process runs as.
        self.read_only = read_only
        self._kept: dict[object, Any] = {}
        self._keeping = threading.Lock()

    def kept(self, kind: Callable[[], Kept]) -> Kept:
        """Gives this caller's one instance of a class, for what has to last from one call to the next."""
        with self._keeping:
            if kind not in self._kept:
                self._kept[kind] = kind()
            found: Kept = self._kept[kind]
            return found

    def close(self) -> None:
        for kept in list(self._kept.values()):
            if hasattr(kept, "close"):
                kept.close()


class Searches:
    """Calls a search off when a newer one begins. Each kind of search keeps a subclass of its own."""

    _latest: object = None

    def begin(self) -> Callable[[], bool]:
        """Returns a test of whether this search has been called off."""
        self._latest = this_search = object()
        return lambda: self._latest is not this_search

    def close(self) -> None:
        self._latest = None

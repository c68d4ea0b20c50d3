"""This machine as a host. One is made for each front end, and remembers what that front end is reading."""

import importlib
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from loopwatch.base.errors import BadInput
from loopwatch.client.calls import Call, Result, subject_of
from loopwatch.client.host import Host

READ_ONLY = "--read-only turns every action off."

Kept = TypeVar("Kept")
Server = TypeVar("Server", bound=Callable[..., Any])

_SERVERS: dict[type, Callable[..., Any]] = {}


def serves(function: Server) -> Server:
    """Marks a function as the one that carries out the call which its `call` parameter is annotated with."""
    _SERVERS[function.__annotations__["call"]] = function
    return function


def server_of(kind: "type[Call[Any]]") -> Callable[..., Any]:
    """A subject's code is loaded at its first call, so that a command pays only for what it uses."""
    importlib.import_module(f"loopwatch.host.serving.{subject_of(kind)}")
    return _SERVERS[kind]


class LocalHost(Host):
    def __init__(self, *, who: str | None = None, read_only: bool = False) -> None:
        self.who = who  # Requests are recorded as theirs. None is the user that this process runs as.
        self.read_only = read_only
        self._kept: dict[object, Any] = {}
        self._keeping = threading.Lock()

    def carry(self, call: Call[Result]) -> Result:
        if call.acts and self.read_only:
            raise BadInput(READ_ONLY)
        result: Result = server_of(type(call))(self, call)
        return result

    def kept(self, kind: Callable[[], Kept]) -> Kept:
        """Gives this host's one instance of a class, for what has to last from one call to the next."""
        with self._keeping:
            if kind not in self._kept:
                self._kept[kind] = kind()
            found: Kept = self._kept[kind]
            return found

    def on_terminal(self, argv: Sequence[str]) -> list[str]:
        return list(argv)

    def close(self) -> None:
        for each in list(self._kept.values()):
            if hasattr(each, "close"):
                each.close()

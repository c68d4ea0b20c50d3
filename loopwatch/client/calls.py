"""The marks that make a method of `Host` a call, and what every kind of host does with one."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from loopwatch.client import deadline

if TYPE_CHECKING:
    from loopwatch.host.values import RunState

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(eq=False)
class CallKind:
    method: Callable[..., Any]
    module: str  # Its function of the same name does the work. A name with no dot is in `host/`.
    deadline_seconds: float
    acts: bool
    acts_if: str | None = None  # An argument that makes a reading act.
    # For another machine. Code loses only the secrets that are known, and not what looks like one.
    masks: Literal["everything", "known_values", "nothing"] = "everything"
    advises: bool = False  # The result names commands to type, which need the host's name on another machine.

    @property
    def name(self) -> str:
        return self.method.__name__

    def called_with(self, *args: Any, **keywords: Any) -> "Call":
        bound = inspect.signature(self.method).bind(None, *args, **keywords)
        bound.apply_defaults()
        del bound.arguments["self"]
        return Call(self, bound.arguments)


@dataclass(frozen=True)
class Call:
    kind: CallKind
    arguments: dict[str, Any]  # All of them, by name.

    @property
    def acts(self) -> bool:
        return self.kind.acts or bool(self.kind.acts_if and self.arguments[self.kind.acts_if])

    @property
    def is_safe_to_repeat(self) -> bool:
        """A run's journal answers a request's id once, so such a call can be begun again after a crash."""
        return "request_id" in self.arguments


CALLS: dict[str, CallKind] = {}  # It is filled when `client/host.py` is loaded.


def reads(module: str, *, seconds: float = 60, **options: Any) -> Callable[[Method], Method]:
    """Marks a call that changes nothing. The options are fields of `CallKind`."""
    return _mark(module=module, deadline_seconds=seconds, acts=False, **options)


def acts(module: str, *, seconds: float = 900, **options: Any) -> Callable[[Method], Method]:
    """Marks a call that a read-only host refuses, and that is carried out once over a connection that drops.

    Its deadline allows for a copy or a snapshot of a large tree.
    """
    return _mark(module=module, deadline_seconds=seconds, acts=True, **options)


def _mark(**fields: Any) -> Callable[[Method], Method]:
    def declare(method: Method) -> Method:
        CALLS[method.__name__] = CallKind(method, **fields)
        return method

    return declare


class BaseHost:
    """Has every call of `Host` as a method. A kind of host only says how a call is carried."""

    name: str | None = None
    read_only = False
    is_remote = False
    patience_seconds = 0.0
    listener: Callable[[str], object] | None = None

    def __getattr__(self, name: str) -> Any:
        if name not in CALLS:
            raise AttributeError(name)

        def method(*args: Any, **keywords: Any) -> Any:
            return self.ask(CALLS[name].called_with(*args, **keywords))

        method.__name__ = name
        return method

    def ask(self, call: Call) -> Any:
        advice = "Look at the run to see whether it was done." if call.acts else "Try again."
        return deadline.in_time(call.kind.deadline_seconds, lambda: self.carry(call), self.name, advice)

    def carry(self, call: Call) -> Any:
        """Gets the call carried out. Several threads may be in here at once."""
        raise NotImplementedError

    def on_terminal(self, argv: Sequence[str]) -> list[str]:
        return list(argv)

    def keep_runs(self, states: "list[RunState] | None", heard_at: float) -> None:
        pass

    def last_known_runs(self) -> "tuple[list[RunState], float] | None":
        return None

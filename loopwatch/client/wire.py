"""Calls and their results as lines of JSON, for a host at the other end of a connection.

A transport only has to move bytes. On this side it gives `WireHost` a function that sends one line and
returns the reply, and on the other it passes each line to `reply_to`. Calls overlap, so it must match replies
to them.
"""

import importlib
import re
from collections.abc import Callable, Sequence
from typing import Any, get_args

import msgspec

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.client.calls import Call, Result, subject_of
from loopwatch.client.errors import ConditionsChanged, NoAnswer, NoSuchRun, Refused
from loopwatch.client.host import Host
from loopwatch.client.run_value import RunValue

# An error crosses as the first of these that it is.
_ERRORS: dict[str, type[LoopwatchError]] = {
    "conditions_changed": ConditionsChanged,
    "refused": Refused,
    "no_such_run": NoSuchRun,
    "bad_input": BadInput,
    "no_answer": NoAnswer,
    "failed": LoopwatchError,
}


class _Question(msgspec.Struct):
    call: str  # Its subject and its class, as in "runs.FindRun".
    arguments: msgspec.Raw


class _Failure(msgspec.Struct):
    kind: str
    message: str
    tree_changed: bool = False


class _Reply(msgspec.Struct, omit_defaults=True):
    result: msgspec.Raw = msgspec.Raw(b"null")
    failure: _Failure | None = None


class WireHost(Host):
    def __init__(self, name: str, exchange: Callable[[bytes], bytes], *, read_only: bool = False) -> None:
        self.name, self.read_only, self._exchange = name, read_only, exchange

    def carry(self, call: Call[Result]) -> Result:
        kind = type(call)
        question = _Question(f"{subject_of(kind)}.{kind.__name__}", msgspec.Raw(_encode(call)))
        line = self._exchange(_encode(question))
        try:
            reply = msgspec.json.decode(line, type=_Reply)
            if reply.failure:
                raise _raised(reply.failure)
            result: Result = msgspec.json.decode(reply.result, type=result_type(kind), dec_hook=_from_plain)
        except (msgspec.DecodeError, UnicodeDecodeError, LookupError) as error:
            raise LoopwatchError(
                f"The reply of {self.name} cannot be read ({error}). Put the same loopwatch on both machines."
            ) from None
        return result

    def on_terminal(self, argv: Sequence[str]) -> list[str]:
        """A transport that can carry a terminal overrides this."""
        raise BadInput(f"This connection cannot run {argv[0]} on {self.name}.")

    def close(self) -> None:
        """The connection belongs to the transport."""


def reply_to(line: bytes, host: Host) -> bytes:
    """Carries out one call. Whatever goes wrong is in the reply, so one bad call ends no connection."""
    try:
        return _encode(_Reply(msgspec.Raw(_encode(host.ask(_read_call(line))))))
    except LoopwatchError as error:
        kind = next(name for name, known in _ERRORS.items() if isinstance(error, known))
        failure = _Failure(kind, str(error), isinstance(error, Refused) and error.tree_changed)
    except OSError as error:
        failure = _Failure("failed", f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.")
    except Exception as error:
        failure = _Failure("failed", f"Internal error: {error!r}. Runs are not affected.")
    failure.message = failure.message.encode(errors="replace").decode()
    return _encode(_Reply(failure=failure))


def result_type(kind: "type[Call[Any]]") -> Any:
    (base,) = kind.__orig_bases__  # type: ignore[attr-defined]
    return get_args(base)[0]


def _read_call(line: bytes) -> Call[Any]:
    try:
        question = msgspec.json.decode(line, type=_Question)
        call: Call[Any] = msgspec.json.decode(question.arguments, type=_call_named(question.call))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _not_understood(str(error)) from None
    return call


def _call_named(name: str) -> Any:
    if parts := re.fullmatch(r"([a-z][a-z_]*)\.([A-Z]\w*)", name):
        try:
            kind = getattr(importlib.import_module(f"loopwatch.client.calls.{parts[1]}"), parts[2], None)
        except ModuleNotFoundError:
            kind = None
        if isinstance(kind, type) and issubclass(kind, Call) and subject_of(kind) == parts[1]:
            return kind
    raise _not_understood(f"there is no call {name[:80]}")


def _not_understood(why: str) -> BadInput:
    return BadInput(f"The host's loopwatch does not understand this ({why}). It may be older: upgrade it.")


def _raised(failure: _Failure) -> LoopwatchError:
    if failure.kind == "refused":
        return Refused(failure.message, tree_changed=failure.tree_changed)
    return _ERRORS.get(failure.kind, LoopwatchError)(failure.message)


def _encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_to_plain)


def _to_plain(value: object) -> Any:
    if isinstance(value, RunValue):
        return value.to_plain()
    raise TypeError(f"A {type(value).__name__} cannot be sent to or from a host.")


def _from_plain(kind: type, plain: Any) -> Any:
    return RunValue.from_plain(plain) if kind is RunValue else plain

"""Calls and their results as JSON, for a host at the other end of a connection.

This side sends `question_of` a call, and reads `result_of` the reply. The far side passes `read_call` of the
question to `reply_for`. frames.py has the lines that carry them.
"""

import importlib
import re
from collections.abc import Callable
from typing import Any, get_args

import msgspec

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.client.calls import Call, Result, subject_of
from loopwatch.client.errors import ConditionsChanged, NeverArrived, NoAnswer, NoSuchRun, Refused
from loopwatch.client.host import Host
from loopwatch.client.run_value import RunValue
from loopwatch.core.state.run import Run

# An error crosses as the first of these that it is.
_ERRORS: dict[str, type[LoopwatchError]] = {
    "conditions_changed": ConditionsChanged,
    "refused": Refused,
    "no_such_run": NoSuchRun,
    "bad_input": BadInput,
    "no_answer": NoAnswer,
    "never_arrived": NeverArrived,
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


def question_of(call: Call[Any]) -> bytes:
    kind = type(call)
    return encode(_Question(f"{subject_of(kind)}.{kind.__name__}", msgspec.Raw(encode(call))))


def result_of(call: Call[Result], reply: bytes, host: str | None) -> Result:
    """Raises the error that the reply holds. Each run in the result is marked as that host's."""
    try:
        whole = msgspec.json.decode(reply, type=_Reply)
        if whole.failure:
            raise _raised(whole.failure)
        result: Result = decode(whole.result, result_type(type(call)), host)
    except (msgspec.DecodeError, UnicodeDecodeError, LookupError, RecursionError) as error:
        raise LoopwatchError(
            f"The reply of {host} cannot be read ({error}). Put the same loopwatch on both machines."
        ) from None
    return result


def is_failure(reply: bytes) -> bool:
    return reply.startswith(b'{"failure":')


def failure_in(reply: bytes) -> LoopwatchError | None:
    try:
        failure = msgspec.json.decode(reply, type=_Reply).failure
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return LoopwatchError(f"The reply cannot be read ({error}).")
    return _raised(failure) if failure else None


def reply_for(call: Call[Any], host: Host, note_run: Callable[[Run], None] | None = None) -> bytes:
    """Carries out one call. Whatever goes wrong is in the reply, so one bad call ends no connection."""
    try:
        return encode(_Reply(msgspec.Raw(encode(host.ask(call), note_run))))
    except Exception as error:
        return failure_reply(error)


def failure_reply(error: Exception) -> bytes:
    if isinstance(error, LoopwatchError):
        kind = next(name for name, known in _ERRORS.items() if isinstance(error, known))
        failure = _Failure(kind, str(error), isinstance(error, Refused) and error.tree_changed)
    elif isinstance(error, OSError):
        failure = _Failure("failed", f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.")
    else:
        failure = _Failure("failed", f"Internal error: {error!r}. Runs are not affected.")
    failure.message = failure.message.encode(errors="replace").decode()
    return encode(_Reply(failure=failure))


def result_type(kind: "type[Call[Any]]") -> Any:
    (base,) = kind.__orig_bases__  # type: ignore[attr-defined]
    return get_args(base)[0]


def read_call(line: bytes) -> Call[Any]:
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


def encode(value: object, note_run: Callable[[Run], None] | None = None) -> bytes:
    """`note_run` is shown each run that the value holds."""

    def to_plain(part: object) -> Any:
        if not isinstance(part, RunValue):
            raise TypeError(f"A {type(part).__name__} cannot be sent to or from a host.")
        if note_run:
            note_run(part.run)
        return part.to_plain()

    return msgspec.json.encode(value, enc_hook=to_plain)


def decode(content: bytes | msgspec.Raw, kind: Any, host: str | None) -> Any:
    def from_plain(wanted: type, plain: Any) -> Any:
        if wanted is not RunValue:
            return plain
        value = RunValue.from_plain(plain)
        value.run.host = host  # The far side has no say in this.
        return value

    return msgspec.json.decode(content, type=kind, dec_hook=from_plain)

"""Calls and their results as JSON, for a host at the other end of a connection.

This side sends `question_of` a call, and reads `result_of` the reply. The far side passes `read_call` of the
question to `ssh/secret_filter.py`, which makes the reply. frames.py has the lines that carry them.
"""

import ast
import importlib
import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from loopwatch.base import secrets
from loopwatch.base.errors import BadInput, ConditionsChanged, FolderBusy, LoopwatchError, NoSuchRun, Refused
from loopwatch.base.size_limits import OverLimit
from loopwatch.client import frames
from loopwatch.client import host as declarations
from loopwatch.client.calls import CALLS, Call, CallKind
from loopwatch.client.connection_errors import NeverArrived, NoAnswer
from loopwatch.host.values import RunValue

# An error crosses as the first of these that it is.
_ERRORS: dict[str, type[LoopwatchError]] = {
    "conditions_changed": ConditionsChanged,
    "refused": Refused,
    "folder_busy": FolderBusy,
    "no_such_run": NoSuchRun,
    "bad_input": BadInput,
    "no_answer": NoAnswer,
    "never_arrived": NeverArrived,
    "failed": LoopwatchError,
}


class _Question(msgspec.Struct):
    call: str  # The name of a method of `Host`.
    arguments: msgspec.Raw


class _Failure(msgspec.Struct):
    kind: str
    message: str
    tree_changed: bool = False


class _Reply(msgspec.Struct, omit_defaults=True):
    result: msgspec.Raw = msgspec.Raw(b"null")
    failure: _Failure | None = None


def question_of(call: Call) -> bytes:
    question = encode(_Question(call.kind.name, msgspec.Raw(encode(call.arguments))))
    try:
        frames.check_request(question)
    except OverLimit as limit:
        raise BadInput(f"That cannot be sent to another machine, because {limit}.") from None
    return question


def result_of(call: Call, reply: bytes, host: str | None) -> Any:
    """Raises the error that the reply holds. Each run in the result is marked as that host's."""
    try:
        whole = msgspec.json.decode(reply, type=_Reply)
        if whole.failure:
            raise _raised(whole.failure)
        return decode(whole.result, types_of(call.kind)["return"], host)
    except (msgspec.DecodeError, UnicodeDecodeError, LookupError, RecursionError) as error:
        raise LoopwatchError(
            f"The reply of {host} cannot be read ({error}). Put the same loopwatch on both machines."
        ) from None


def is_failure(reply: bytes) -> bool:
    return reply.startswith(b'{"failure":')


def failure_in(reply: bytes) -> LoopwatchError | None:
    try:
        failure = msgspec.json.decode(reply, type=_Reply).failure
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        return LoopwatchError(f"The reply cannot be read ({error}).")
    return _raised(failure) if failure else None


def result_reply(result: object) -> bytes:
    return encode(_Reply(msgspec.Raw(encode(result))))


def failure_reply(error: Exception, mask: Callable[[str], str] = secrets.mask) -> bytes:
    if isinstance(error, LoopwatchError):
        kind = next(name for name, known in _ERRORS.items() if isinstance(error, known))
        failure = _Failure(kind, str(error), isinstance(error, Refused) and error.tree_changed)
    elif isinstance(error, OSError):
        failure = _Failure("failed", f"Cannot use {error.filename or 'a file'}: {error.strerror or error}.")
    else:
        failure = _Failure("failed", f"Internal error: {error!r}. Runs are not affected.")
    failure.message = mask(failure.message.encode(errors="replace").decode())
    return encode(_Reply(failure=failure))


def read_call(line: bytes) -> Call:
    try:
        question = msgspec.json.decode(line, type=_Question)
        if question.call not in CALLS:
            raise _not_understood(f"there is no call {question.call[:80]}")
        kind = CALLS[question.call]
        arguments = msgspec.json.decode(question.arguments, type=_arguments_type(kind))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _not_understood(str(error)) from None
    return Call(kind, msgspec.structs.asdict(arguments))


def _not_understood(why: str) -> BadInput:
    return BadInput(f"The host does not understand this ({why}). Put the same loopwatch on both machines.")


@cache
def types_of(kind: CallKind) -> dict[str, Any]:
    """Gives the type of each parameter of a call, and of its result as "return"."""
    return inspect.get_annotations(kind.method, locals=_DeclaredTypes(), eval_str=True)


class _DeclaredTypes(dict[str, Any]):
    """Loads a name that `client/host.py` imports only for the type checker, when a signature needs it."""

    def __missing__(self, name: str) -> Any:
        return getattr(importlib.import_module(_modules_by_imported_name()[name]), name)


@cache
def _modules_by_imported_name() -> dict[str, str]:
    imports, _, _ = inspect.getsource(declarations).partition("\nclass Host")
    modules = {}
    for node in ast.walk(ast.parse(imports)):
        if isinstance(node, ast.ImportFrom) and node.module:
            modules.update({alias.name: node.module for alias in node.names})
    return modules


@cache
def _arguments_type(kind: CallKind) -> Any:
    _self, *parameters = inspect.signature(kind.method).parameters.values()
    fields = []
    for parameter in parameters:
        default = msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default
        fields.append((parameter.name, types_of(kind)[parameter.name], default))
    return msgspec.defstruct(kind.name, fields, kw_only=True, forbid_unknown_fields=True)


def _raised(failure: _Failure) -> LoopwatchError:
    if failure.kind == "refused":
        return Refused(failure.message, tree_changed=failure.tree_changed)
    return _ERRORS.get(failure.kind, LoopwatchError)(failure.message)


def encode(value: object) -> bytes:
    def to_plain(part: object) -> Any:
        if not isinstance(part, RunValue):
            raise TypeError(f"A {type(part).__name__} cannot be sent to or from a host.")
        return part.unlinked()

    return msgspec.json.encode(value, enc_hook=to_plain)


def decode(content: bytes | msgspec.Raw, kind: Any, host: str | None) -> Any:
    def from_plain(wanted: type, plain: Any) -> Any:
        if wanted is not RunValue:
            return plain
        value = RunValue.from_plain(plain)
        value.run.host = host  # The far side has no say in this.
        return value

    return msgspec.json.decode(content, type=kind, dec_hook=from_plain)

"""This machine as a host."""

import importlib
import inspect
from collections.abc import Callable
from typing import Any

import loopwatch.client.host  # noqa: F401  It declares the calls.
from loopwatch.base.errors import BadInput
from loopwatch.client.calls import BaseHost, Call, CallKind
from loopwatch.host.caller import Caller

READ_ONLY = "--read-only turns every action off."


def function_for(kind: CallKind) -> Callable[..., Any]:
    """A module is loaded at its first call, so that a command pays only for what it uses."""
    module = kind.module if "." in kind.module else f"host.{kind.module}"
    function: Callable[..., Any] = getattr(importlib.import_module(f"loopwatch.{module}"), kind.name)
    return function


class LocalHost(BaseHost):
    def __init__(self, *, who: str | None = None, read_only: bool = False) -> None:
        self.read_only = read_only
        self.caller = Caller(who, read_only=read_only)

    def carry(self, call: Call) -> Any:
        if call.acts and self.caller.read_only:
            raise BadInput(READ_ONLY)
        function = function_for(call.kind)
        if "caller" in inspect.signature(function).parameters:
            return function(self.caller, **call.arguments)
        return function(**call.arguments)

    def close(self) -> None:
        self.caller.close()

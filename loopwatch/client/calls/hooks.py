"""The gate inside a Claude Code session: answering its hooks, and putting them in its settings."""

from typing import ClassVar

from msgspec import Struct

from loopwatch.client.calls import ActingCall, Call
from loopwatch.core.hook_protocol import STOP, TIMEOUT_SECONDS, HookAnswer


class AnswerHook(ActingCall[HookAnswer], frozen=True):
    """Answers one event of the session that this connection's process belongs to."""

    # It ends before Claude Code gives up, so that the person is told why.
    deadline_seconds: ClassVar[float] = TIMEOUT_SECONDS[STOP] - 60

    event: str  # As Claude Code wrote it.


class HookChange(Struct, frozen=True):
    file: str
    diff: list[str]  # Empty where the file is as it should be. Secrets are masked.
    digest: str  # Of the file as it is now.
    notes: list[str]


class PreviewHookChange(Call[HookChange], frozen=True):
    install: bool  # False removes the hook.


class MakeHookChange(ActingCall[None], frozen=True):
    install: bool
    digest: str  # From the preview. A file that has changed since is left alone.

"""Starting runs: from settings and flags, from a form, or from a loop that something else runs."""

from typing import Any, ClassVar

from msgspec import Struct

from loopwatch.client.calls import ActingCall, Call
from loopwatch.client.calls.runs import RunState
from loopwatch.views.narration import Line


class LoopChoice(Struct, frozen=True):
    """Holds what a person typed to describe a loop. The host reads the files that it names."""

    file: str | None = None
    flags: dict[str, Any] = {}  # In the shape of loopwatch.toml.
    only: str | None = None  # One of the file's [loops].


class StartLoops(ActingCall[list[RunState]], frozen=True):
    choice: LoopChoice


class AwaitBaseline(Call[bool], frozen=True):
    """Tells whether runs that this caller started are past their baseline, after a wait for that.

    A start that its baseline refuses leaves no run behind, and raises `BadInput`.
    """

    runs: list[str]
    wait_seconds: float


class Attached(Struct, frozen=True):
    state: RunState
    new: bool  # No run was watching that loop before.


class Attach(Call[Attached], frozen=True):
    deadline_seconds: ClassVar[float] = 900

    target: str | None  # As it was typed: a run, or the pid, folder or log of a loop.
    choice: LoopChoice
    hold: bool = False
    lap_pattern: str | None = None

    @property
    def acts(self) -> bool:
        """Watching a loop changes nothing for it, and holding it does."""
        return self.hold


class PreviewTakeOver(Call[list[tuple[str, str]]], frozen=True):
    """Gives labelled rows that describe the run which would go on, or raises `BadInput` if none could."""

    run: str
    choice: LoopChoice  # Its flags change what was found. A None drops a value.


class TakeOverLoop(ActingCall[RunState], frozen=True):
    """Gives the run that goes on."""

    run: str
    choice: LoopChoice


class BeginNext(ActingCall[RunState], frozen=True):
    """Begins a `loopwatch next` for the loop that this connection's process belongs to."""

    choice: LoopChoice
    needs_goal: bool


class TakePrompt(ActingCall[str | None], frozen=True):
    """Gives the running lap's prompt, once."""


class NextProgress(Struct, frozen=True):
    lines: list[Line]
    another_lap: bool | None  # None: it is not decided yet, so ask again.


class AwaitNext(ActingCall[NextProgress], frozen=True):
    wait_for_answer: bool  # An escalation is waited out.

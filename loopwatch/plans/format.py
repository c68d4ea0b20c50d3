"""What a plan format is. Each format is one file beside this one, listed in `reading.FORMATS`.

A format says whether a file is its own, and turns the file into a list of `Task`, in the file's order. It
returns what it chose not to count as well, with the reason, so that the start can tell the person. It raises
`NotUnderstood` rather than guess: a plan that is silently read short can end a run with work still open.

`reading` does the rest for every format: it makes ids distinct, links parents and dependencies, and adds the
format's example to a refusal.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from loopwatch.base.errors import BadInput
from loopwatch.base.text import pasting_slip
from loopwatch.core.rules import statuses


class NotUnderstood(BadInput):
    """The file cannot be read as a plan. The message gives the cause."""


class NoTasksFound(NotUnderstood):
    """The file is well formed and not empty, but nothing in it is a task."""


@dataclass
class PlanFile:
    name: str
    text: str

    def ends_with(self, *suffixes: str) -> bool:
        return self.name.lower().endswith(suffixes)

    @cached_property
    def json(self) -> object:
        """Returns the file as JSON, parsed once for all the formats that look at it."""
        if not self.text.strip():
            return []
        try:
            return json.loads(self.text)
        except (ValueError, RecursionError) as error:
            raise NotUnderstood(f"{self.name} is not valid JSON: {error}.{pasting_slip(self.text)}") from None


@dataclass(eq=False)
class Task:
    id: str  # The file's own id, or else the task's words. It may repeat.
    title: str
    ticked: bool = False
    notes: list[str] = field(default_factory=list)
    heading: str = ""
    line: int = 0  # From 1. Zero where the parser does not tell.
    parent: "Task | None" = field(default=None, repr=False)
    priority: float | None = None
    depends_on: list[str] = field(default_factory=list)  # Each must be an id, or the plan is refused.
    may_depend_on: list[str] = field(default_factory=list)  # Those that are no id become a note.
    done: str | None = None
    optional: bool = False
    how_to_tick: str = ""  # An order to the agent, as in 'set its "passes" to true'.
    passed_over: str | None = None  # Why it does not count, as in "struck out".


@dataclass(frozen=True)
class PlanFormat:
    name: str
    example: str  # Shown with a refusal, and to an agent that is to fill an empty plan.
    recognises: Callable[[PlanFile], bool]
    read: Callable[[PlanFile], list[Task]]


def apply_status(task: Task, status: object) -> None:
    task.ticked = statuses.is_finished(status)
    task.optional = task.optional or statuses.is_not_owed(status)
    task.passed_over = statuses.given_up_as(status) or task.passed_over

"""A plan as it was read, and its items as they are stored."""

from dataclasses import dataclass

from msgspec.structs import force_setattr

from loopwatch.core.model.record import Record


class Item(Record, frozen=True):
    id: str
    title: str
    ticked: bool = False
    detail: str = ""
    priority: float | None = None  # Lowest first.
    depends_on: tuple[str, ...] = ()
    done: str | None = None  # A command that must pass for the tick to count.
    heading: str = ""
    line: int = 0  # Where it was first read, from 1. Zero where the format does not tell.
    parent: str | None = None  # The item that it is a part of, which waits for it.
    optional: bool = False
    how_to_tick: str = ""  # Empty for a checkbox.
    known_as: str = ""  # Its id in the file, where it has been reworded there since it was pinned.

    def __post_init__(self) -> None:
        if self.id == self.title:  # As it is for most checkboxes. One copy saves a large plan much memory.
            force_setattr(self, "id", self.title)

    @property
    def label(self) -> str:
        """Returns the title, with the id where that says something more."""
        words = self.title.translate({ord(mark): None for mark in "*~`"})
        name = self.known_as or self.id
        is_from_title = name in self.title or name.rpartition(" (")[0] == words or name in words
        if is_from_title and not name.isdigit():
            return self.title
        return self.title if len(name) > 40 else f"{name}: {self.title}"


class PlanEdits(Record, frozen=True):
    """Says what a person has done to the plan. The last three count only once they reload."""

    added: tuple[Item, ...] = ()
    reworded: tuple[Item, ...] = ()
    removed: tuple[str, ...] = ()
    ticked: tuple[str, ...] = ()
    done: dict[str, str | None] = {}


class PassedOver(Record, frozen=True):
    title: str
    why: str
    line: int = 0


class PlanOutline(Record, frozen=True):
    """Holds what the start learnt of the plan, beside its items."""

    format: str
    example: str
    passed_over: tuple[PassedOver, ...] = ()
    given_up: bool = False  # Some of those were tasks once, so the plan is not an empty one.
    preamble: str = ""  # What it says of the work as a whole.


@dataclass(frozen=True, slots=True)
class PlanLine:
    """Describes something in the file that is, or looks like, a task."""

    item: Item
    passed_over: str | None = None  # Why it is not counted.


@dataclass(frozen=True)
class Plan:
    format: str = ""
    example: str = ""
    lines: tuple[PlanLine, ...] = ()
    preamble: str = ""
    by_box: "Plan | None" = None  # For a plan whose sections are its items: the same, with each box as one.

    @property
    def items(self) -> tuple[Item, ...]:
        return tuple(line.item for line in self.lines if line.passed_over is None)

    @property
    def outline(self) -> PlanOutline:
        passed_over = tuple(
            PassedOver(line.item.title[:80], line.passed_over, line.item.line)
            for line in self.lines
            if line.passed_over
        )
        given_up = any(line.why != "in a comment" for line in passed_over)
        return PlanOutline(self.format, self.example, passed_over, given_up, self.preamble)

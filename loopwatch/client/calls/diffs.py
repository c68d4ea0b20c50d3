"""Reading what laps changed."""

from typing import ClassVar

from msgspec import Struct

from loopwatch.client.calls import Call
from loopwatch.core.model.measurement import Change
from loopwatch.views.patch import PatchLine

PAGE_LINES = 400


class Span(Struct, frozen=True):
    """Holds the two snapshots that a diff compares."""

    title: str
    old: str
    new: str
    covers_unread: bool = False  # Whoever has read it has read everything up to `new`.


class Diff(Struct, frozen=True):
    span: Span
    changes: list[Change]


class ReadDiff(Call[Diff], frozen=True):
    """With nothing but `run` given, this is the diff of the whole run."""

    deadline_seconds: ClassVar[float] = 600  # While a lap runs, the tree is snapshotted first.

    run: str
    lap: int | None = None
    attempt: int | None = None
    laps: tuple[int, int | None] | None = None  # From and to. 0 is the baseline, and None the latest.
    item: str | None = None
    unread: bool = False


class ReadPatch(Call[str], frozen=True):
    """Gives the whole patch as git writes it. To show one, read it by the page."""

    deadline_seconds: ClassVar[float] = 600

    run: str
    span: Span
    path: str | None = None


class PatchPage(Struct, frozen=True):
    lines: list[PatchLine]
    total_lines: int
    last_number: int  # The highest line number on any page.


class ReadPatchPage(Call[PatchPage], frozen=True):
    deadline_seconds: ClassVar[float] = 600

    run: str
    span: Span
    path: str
    page: int = 0


class ReadPatchStart(Call[list[PatchLine]], frozen=True):
    """Gives the first lines of the patch of all files, and does not read the rest."""

    run: str
    span: Span
    most_lines: int

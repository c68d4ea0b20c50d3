"""What a review needs beside the diff. Comments themselves are requests, and part of the run."""

from typing import ClassVar

from msgspec import Struct

from loopwatch.client.calls import ActingCall, Call
from loopwatch.client.calls.diffs import Span
from loopwatch.core.model.conversation import Side
from loopwatch.views.patch import PatchLine


class PlacedComment(Struct, frozen=True):
    """Holds a comment's lines, followed from the snapshot in which they were chosen."""

    line: int  # Where they end in the diff that was asked about. Zero for the whole file.
    since: list[PatchLine]  # Those lines, with what has changed there since.

    @property
    def changed(self) -> bool:
        return any(line.kind in ("added", "removed") for line in self.since)


class ReviewMarks(Struct, frozen=True):
    viewed: list[str]
    comments: dict[str, PlacedComment]  # By id, for the open comments that are on a file.


class ReadReviewMarks(Call[ReviewMarks], frozen=True):
    run: str
    span: Span


class MarkViewed(ActingCall[None], frozen=True):
    """A mark lasts until its file changes. Once every file of the run is viewed, nothing is unread."""

    run: str
    span: Span
    paths: list[str]
    viewed: bool = True


class DiffPlace(Struct, frozen=True):
    path: str
    index: int  # Among the lines of that file's patch.


class SearchDiff(Call[DiffPlace | None], frozen=True):
    """Gives the next line of any file that has the text, going round. With no capitals, either case."""

    deadline_seconds: ClassVar[float] = 600

    run: str
    span: Span
    text: str
    start: DiffPlace | None = None
    backwards: bool = False


class FindLine(Call[DiffPlace], frozen=True):
    """Gives the place of a numbered line in a file's patch, or of the nearest that it shows."""

    deadline_seconds: ClassVar[float] = 600

    run: str
    span: Span
    path: str
    line: int
    side: Side = "new"

"""What passes between a person and the agent, as it is stored: questions, visits and comments."""

from typing import Literal

from loopwatch.core.model.record import Record


class Question(Record, frozen=True):
    id: str  # As in "q1". A question that is asked again, while it is open, keeps its id.
    text: str
    options: tuple[str, ...] = ()
    item: str | None = None  # The plan item that the lap was for.
    in_prose: bool = False  # It was read from the message's last paragraph, and not from a block.
    on_draft: bool = False  # loopwatch asks it, of a drafted plan.


# A visit: a person works in a run's tree, in a shell or in a chat with its agent.

VisitKind = Literal["shell", "chat"]


# A person's comment on the work, as it is stored.

Side = Literal["new", "old"]  # The old side of a diff has the lines that were removed.


class CodeSpot(Record, frozen=True):
    """Marks the lines that a comment is about, as they stood in one snapshot."""

    path: str
    line: int = 0  # From 1. Zero stands for the whole file.
    last_line: int = 0  # Zero where it is one line.
    side: Side = "new"
    snapshot: str = ""  # Left empty, the supervisor fills in the latest.
    code: str = ""  # The supervisor fills this in from the snapshot.

    @property
    def end(self) -> int:
        return max(self.line, self.last_line)

    @property
    def label(self) -> str:
        if not self.line:
            return self.path
        if self.end == self.line:
            return f"{self.path}:{self.line}"
        return f"{self.path}:{self.line}-{self.end}"


class ReviewerComment(Record, frozen=True):
    text: str
    spot: CodeSpot | None = None

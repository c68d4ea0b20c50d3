"""A review's comment, as part of a run's state."""

from msgspec import Struct

from loopwatch.core.model.review import CodeSpot


class Comment(Struct):
    id: str  # As in "c1". It is never used again in the run.
    text: str
    spot: CodeSpot | None  # None for a comment on the work as a whole.
    who: str
    sent_after: int | None = None  # How many attempts had begun when it was sent. None for a draft.
    sent_with: str = ""  # The tree at that moment.
    closed: bool = False  # A draft was deleted, or a person is content with what became of it.

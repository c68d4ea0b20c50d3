"""Describes what an agent asks of the person who runs its loop. This is a stored format."""

from loopwatch.core.model.record import Record


class Question(Record, frozen=True):
    id: str  # As in "q1". A question that is asked again, while it is open, keeps its id.
    text: str
    options: tuple[str, ...] = ()
    item: str | None = None  # The plan item that the lap was for.
    in_prose: bool = False  # It was read from the message's last paragraph, and not from a block.

"""What `land` made, and what it left out. Paths count from the top of the repository."""

from typing import Literal

from loopwatch.core.model.record import Record

# personal: an untracked or ignored file of the person's. uncommitted: their edits to a tracked one.
WhyLeftOut = Literal["large", "nested", "outside", "ignored", "personal", "uncommitted"]


class LeftOut(Record, frozen=True):
    path: str
    why: WhyLeftOut
    needed_by: str | None = None  # A check or a landed file that names it.


class Landed(Record, frozen=True):
    branch: str
    commit: str
    commits: int  # The steps' and the agent's own.
    entangled: tuple[str, ...]  # These may hold the person's uncommitted edits, which could not be taken out.
    left_out: tuple[LeftOut, ...]

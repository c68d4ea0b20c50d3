"""An item of a plan, as it is stored."""

import re

from loopwatch.core.model.record import Record


class Item(Record, frozen=True):
    id: str
    title: str
    ticked: bool = False
    detail: str = ""
    priority: float | None = None  # Lowest first.
    depends_on: tuple[str, ...] = ()
    done: str | None = None  # A command that must pass for the tick to count.


def same_item(known: str, found: str) -> bool:
    """Agents often add to a line as they tick it: "Add login (done, see auth.py)"."""
    return found.startswith(known) and bool(re.match(r"\s*[-–—(\[:✅✓✔]", found[len(known) :]))

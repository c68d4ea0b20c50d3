"""A plan in words: what the start says of it, and why its items are held."""

from loopwatch.base.text import one_line
from loopwatch.core.rules import items
from loopwatch.core.state.run import Lap, PlanItem, Run

_MOST_NAMED = 8

NOTHING_OPEN = (
    "No lap was started, because the plan has no open item and no check is red. "
    "Add an item and retry, or approve the work as it is."
)


def parked(entry: PlanItem) -> str:
    return f"{one_line(entry.item.id, 80)} ({entry.parked_as}): {entry.parked}"


def dead_end(run: Run, summary: str) -> str:
    """Names each parked item and why, the gravest first."""
    held = items.parked_items(run)
    sentences = [f"No item of the plan can go on: {summary}."]
    sentences += [f"Parked: {parked(entry).rstrip('.')}." for entry in held[:_MOST_NAMED]]
    if len(held) > _MOST_NAMED:
        sentences.append(f"{len(held) - _MOST_NAMED} more are parked.")
    if not held:
        sentences.append("The open items wait for each other.")
    return " ".join(sentences)


def unreadable(lap: Lap | None) -> str:
    """Says why the plan could not be read after this lap, without the example. It is empty if it could."""
    if lap is None or lap.undone or lap.plan is None or lap.plan.error is None:
        return ""
    return lap.plan.error.partition("\n")[0]

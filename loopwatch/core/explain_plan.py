"""A plan in words: what the start says of it, and why its items are held."""

from collections import defaultdict

from loopwatch.base.text import count, listed, one_line
from loopwatch.core.rules import items
from loopwatch.core.state.run import Lap, PlanItem, Run

_MOST_NAMED = 8

NOTHING_OPEN = (
    "No lap was started, because the plan has no open item and no check is red. "
    "Add an item and retry, or approve the work as it is."
)


def start_rows(run: Run) -> list[tuple[str, str]]:
    name = run.settings.plan
    if not name or run.baseline is None:
        return []
    if items.is_empty(run):
        return [("Plan", f"{name} is empty, so the agent is to fill it."), *_passed_over(run)]
    owed = [entry for entry in run.items if not entry.closed]
    parts = [count(len(owed), "open item") if owed else "the plan has no open item"]
    for standing, words in (("optional", "optional"), ("prior", "ticked before the run")):
        if number := sum(entry.standing == standing for entry in run.items):
            parts.append(f"{number:,} {words}")
    rows = [("Plan", f"{name}: {', '.join(parts)}")]
    if first := items.next_item(run):
        rows.append(("First item", one_line(first.item.label, 160)))
    return rows + _passed_over(run)


def _passed_over(run: Run) -> list[tuple[str, str]]:
    by_reason: dict[str, list[str]] = defaultdict(list)
    for line in run.plan_outline.passed_over if run.plan_outline else ():
        where = f" (line {line.line})" if line.line else ""
        by_reason[line.why].append(f'"{one_line(line.title, 50)}"{where}')
    return [("Passed over", f"{why}: {listed(titles)}") for why, titles in by_reason.items()]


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
    """Why the plan could not be read after this lap, without the example. Empty if it could."""
    if lap is None or lap.undone or lap.plan is None or lap.plan.error is None:
        return ""
    return lap.plan.error.partition("\n")[0]

"""The plan's part of a lap's prompt."""

from loopwatch.base.text import listed, one_line
from loopwatch.core.rules import items
from loopwatch.core.state.run import PlanItem, Run


def plan_section(run: Run, item: str | None) -> str:
    if not run.settings.plan:
        return ""
    if item is not None and item in run.plan:
        lines = _item(run, run.plan[item])
    elif items.is_empty(run) and run.plan_outline:
        lines = [
            f"## The plan: {run.settings.plan}",
            "It is empty. Break the goal into items that each fit in one lap, and write them like this:",
            run.plan_outline.example,
        ]
    elif run.plan and all(entry.closed for entry in run.items):
        lines = [
            f"## The plan: {run.settings.plan}",
            "No item was open when it was last read. If one is now, do that one and mark it.",
            "Otherwise do what the goal and the checks still need. Ticks alone are not work.",
        ]
    else:
        return ""
    aside = [
        one_line(entry.item.id, 80)
        for entry in run.items
        if entry.standing in ("parked", "dropped", "approved")
    ]
    if aside:
        lines.append(f"These items are a person's to settle, so leave them alone: {listed(aside, 10)}.")
    return "\n".join(line for line in lines if line)


def _item(run: Run, entry: PlanItem) -> list[str]:
    item = entry.item
    lines = [f"## This lap's item, from {run.settings.plan}", item.label, item.detail]
    if item.heading:
        lines.append(f"It stands under: {item.heading}")
    if item.line:
        lines.append(f"It was on line {item.line} when it was first read.")
    for parent in items.ancestors(run, entry):
        lines += [f"It is a part of: {parent.item.label}", parent.item.detail]
    if entry.children:
        lines.append("Its parts are finished. Check that it holds as a whole.")
    if item.done:
        lines.append(f"It is finished when this passes: {item.done}")
    if entry.removed:
        lines.append("It was removed from the plan, but is still open. Put it back.")
    if entry.ticked:
        lines.append("It is marked as finished, but the gate has not accepted that.")
    lines += [f"The person who runs this loop says of it: {hint}" for hint in entry.hints]
    lines.append(f"Work on this item alone. When it is finished, {_how_to_tick(run, entry)}.")
    if item.parent in run.plan and items.waits_for(run, run.plan[item.parent]) == [item.id]:
        lines.append("It is the last open part, so mark what it is a part of too, if that is then finished.")
    lines.append("If it rightly needs no change to any file, check that it holds, and only mark it.")
    return lines


def _how_to_tick(run: Run, entry: PlanItem) -> str:
    if entry.item.how_to_tick:
        return entry.item.how_to_tick
    if (run.settings.plan or "").lower().endswith(".json"):
        return 'set its "passes" to true'  # Runs of earlier versions stored no wording.
    return "tick its box, as in [x]"

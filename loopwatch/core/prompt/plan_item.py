"""The section of a prompt with the lap's item, and what the plan says around it."""

from collections.abc import Sequence

from loopwatch.base.text import count, fenced, listed, one_line
from loopwatch.core.rules import comments, items
from loopwatch.core.rules.on_the_target import catch_up_owed
from loopwatch.core.state.dialogue import Comment
from loopwatch.core.state.run import PlanItem, Run

_MOST_LATER_ITEMS = 5


def plan_section(run: Run, item: str | None) -> str:
    if not run.settings.plan:
        return ""
    entry = run.plan_item(item)
    lines = _item(run, entry) if entry else _without_an_item(run)
    if not lines:
        return ""
    lines += _items_set_aside(run)
    lines += _preamble(run)
    if item is not None:
        lines += _what_comes_next(run, item)
    return "\n".join(line for line in lines if line)


def _without_an_item(run: Run) -> list[str]:
    heading = f"## The plan: {run.settings.plan}"
    if items.is_empty(run) and run.plan_outline:
        return [
            heading,
            "It is empty, so this lap is for planning. Break the goal into items that each fit in one lap, "
            "and write them in that file like this:",
            run.plan_outline.example,
        ]
    if comments.owed(run) or catch_up_owed(run):
        return [heading, "This lap is not for an item of the plan. Leave the open ones to later laps."]
    if run.plan and not run.has_open_items:
        return [
            heading,
            "No item was open when it was last read. If one is now, do that one and mark it.",
            "Otherwise do what the goal and the checks still need. Ticks alone are not work.",
        ]
    return []


def _items_set_aside(run: Run) -> list[str]:
    aside = [entry for entry in run.items if entry.standing in ("parked", "dropped", "approved")]
    if not aside:
        return []
    names = [one_line(entry.item.id, 80) for entry in aside]
    return [f"These items are a person's to settle, so leave them alone: {listed(names, 10)}."]


def reviewed_items(run: Run, findings: Sequence[Comment]) -> str:
    lines = []
    for name in dict.fromkeys(finding.item for finding in findings):
        if name in run.plan:
            lines += [
                f"## The finished item that was reviewed\n{run.plan[name].item.label}",
                run.plan[name].item.detail,
            ]
    return "\n".join(filter(None, [*lines, *_preamble(run)]))


def _preamble(run: Run) -> list[str]:
    if not (run.plan_outline and run.plan_outline.preamble):
        return []
    return ["\n### What the plan says of the work as a whole", fenced(run.plan_outline.preamble)]


def _item(run: Run, entry: PlanItem) -> list[str]:
    item = entry.item
    lines = [f"## This lap's item, from {run.settings.plan}", item.label, item.detail]
    if entry.rewording:
        lines.append("Its line has changed since, by the person's hand or a lap's. Meet both. It now reads:")
        lines += [entry.rewording.title, entry.rewording.detail]
    return [*lines, *_its_place(run, entry), *_how_to_finish(run, entry)]


def _its_place(run: Run, entry: PlanItem) -> list[str]:
    item = entry.item
    lines = []
    preamble = run.plan_outline.preamble if run.plan_outline else ""
    if item.heading and not preamble.startswith(f"# {item.heading}\n"):
        lines.append(f"It stands under: {item.heading}")
    if item.line:
        lines.append(f"It was on line {item.line} when it was first read.")
    for parent in items.ancestors(run, entry):
        lines += [f"It is a part of: {parent.item.label}", parent.item.detail]
    if entry.children:
        lines.append("Its parts are finished. Check that it holds as a whole.")
    return lines


def _how_to_finish(run: Run, entry: PlanItem) -> list[str]:
    item = entry.item
    lines = []
    if item.done:
        lines.append(f"It is finished when this passes: {item.done}")
    if entry.removed or (entry.from_person and not item.line):
        lines.append(
            "If it is missing from the plan's file, put it there in these very words: it is still open."
        )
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


def later_items(run: Run, item: str) -> list[PlanItem]:
    own = items.with_ancestors(run, run.plan[item]) if item in run.plan else set()
    later = [entry for entry in run.items if entry.needs_a_lap and entry.item.id not in own]
    return sorted(later, key=items.by_priority)


def _what_comes_next(run: Run, item: str) -> list[str]:
    later = later_items(run, item)
    if not later:
        return []
    lines = ["\n### What comes next", "Other laps do these. Leave room for them, and do not start them."]
    lines += [f"- {one_line(entry.item.label, 160)}" for entry in later[:_MOST_LATER_ITEMS]]
    if len(later) > _MOST_LATER_ITEMS:
        lines.append(f"- and {count(len(later) - _MOST_LATER_ITEMS, 'more item')}")
    return lines

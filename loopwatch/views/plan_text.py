"""Says what a run's plan holds, for the summary at its start."""

from collections import defaultdict

from loopwatch.base.text import count, listed, one_line
from loopwatch.core.rules import items
from loopwatch.core.state.run import Run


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

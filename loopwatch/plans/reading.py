"""Reads a plan in whichever format it has, and turns its tasks into items."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from loopwatch.base.size_limits import PLAN_DEPTH, PLAN_ITEMS, PLAN_LINES
from loopwatch.base.text import listed
from loopwatch.core.model.graph import ordered
from loopwatch.core.model.plan import Item, Plan, PlanLine
from loopwatch.plans import beads, checkboxes, sections, stories, task_files, task_master, yaml_list
from loopwatch.plans.format import NotUnderstood, PlanFile, PlanFormat, Task

# The first that recognises a file reads it. Checkboxes take whatever is left.
FORMATS = (
    task_files.FORMAT,
    yaml_list.FORMAT,
    beads.FORMAT,
    task_master.FORMAT,
    stories.FORMAT,
    sections.FORMAT,
    checkboxes.FORMAT,
)

_LONGEST_NOTES = 20_000  # Characters. They are stored, and paid for in each of the item's laps.
_LONGEST_PREAMBLE = 6_000  # It is paid for in every lap.


def read_plan(text: str, name: str) -> Plan:
    """Raises `NotUnderstood` with the cause on its first line, and an example below."""
    if text.count("\n") > PLAN_LINES:
        raise NotUnderstood(f"{name} has over {PLAN_LINES:,} lines, which is the limit. Split it.")
    file = PlanFile(name, text)
    chosen = stories.FORMAT  # Only JSON can fail while it is being recognised.
    try:
        chosen = next(candidate for candidate in FORMATS if candidate.recognises(file))
        tasks = chosen.read(file)
        if len(tasks) > PLAN_ITEMS:
            raise NotUnderstood(f"{name} has over {PLAN_ITEMS:,} items, which is the limit. Split it.")
        _refuse_endless_nesting(tasks, name)
        preamble = _preamble(file, chosen, tasks)
        by_box = _by_box(file, preamble) if chosen is sections.FORMAT else None
        return Plan(chosen.name, chosen.example, _lines(tasks), preamble, by_box)
    except (NotUnderstood, RecursionError) as error:
        example = f"A plan in this format looks like:\n{textwrap.indent(chosen.example, '  ')}"
        if isinstance(error, RecursionError):
            raise NotUnderstood(
                f"{name} is nested too deeply: the limit is {PLAN_DEPTH}.\n{example}"
            ) from None
        raise type(error)(f"{error}\n{example}") from None


def _by_box(file: PlanFile, preamble: str) -> Plan:
    boxes = checkboxes.boxes_in(file.name, checkboxes.parse(file.text))
    return Plan(checkboxes.FORMAT.name, checkboxes.FORMAT.example, _lines(boxes), preamble)


def _preamble(file: PlanFile, chosen: PlanFormat, tasks: list[Task]) -> str:
    """Returns the text above the first task, or the description at the top of a JSON plan."""
    if chosen in (checkboxes.FORMAT, sections.FORMAT):
        first_line = min((task.line for task in tasks if not task.passed_over), default=1)
        lines = file.text.split("\n")[: first_line - 1]
        while lines and (not lines[-1].strip() or lines[-1].startswith("#")):
            lines.pop()  # These headings are the first task's.
        return _cut("\n".join(lines).strip(), _LONGEST_PREAMBLE)
    if chosen is stories.FORMAT and file.text.strip() and isinstance(file.json, dict):
        description = file.json.get("description")
        return _cut(description.strip(), _LONGEST_PREAMBLE) if isinstance(description, str) else ""
    return ""


def check_dependencies(items: tuple[Item, ...], name: str) -> None:
    """Refuses an unknown id, and open items that wait for each other."""
    edges: dict[str, list[str]] = {item.id: [] for item in items}
    by_id = {item.id: item for item in items}
    for item in items:
        if item.ticked:
            continue
        edges[item.id] += item.depends_on
        if item.parent:
            edges[item.parent].append(item.id)
            edges[item.id] += by_id[item.parent].depends_on
    ordered(edges, f"{name}: dependsOn")


def _ancestors(task: Task) -> Iterator[Task]:
    while task.parent:
        task = task.parent
        yield task


def _refuse_endless_nesting(tasks: list[Task], name: str) -> None:
    for task in tasks:
        for depth, _ in enumerate(_ancestors(task)):
            if depth > PLAN_DEPTH:
                raise NotUnderstood(
                    f'{name}: "{task.id}" is inside itself, or nested over {PLAN_DEPTH} deep.'
                )


def _distinct_ids(tasks: list[Task]) -> dict[Task, str]:
    """A repeat is numbered, as in "Run the tests (2)". What was passed over takes no number from the rest."""
    seen: Counter[str] = Counter()
    taken = {task.id for task in tasks}
    ids = {}
    for task in sorted(tasks, key=lambda task: task.passed_over is not None):
        name = task.id
        seen[task.id] += 1
        if seen[task.id] > 1:
            while (name := f"{task.id} ({seen[task.id]})") in taken:
                seen[task.id] += 1
        ids[task] = _storable(name)
    return ids


def _lines(tasks: list[Task]) -> tuple[PlanLine, ...]:
    ids = _distinct_ids(tasks)
    known = {task.id for task in tasks}
    counted = {task.id for task in tasks if not task.passed_over}
    lines = []
    for task in tasks:
        above = [parent for parent in _ancestors(task) if not parent.passed_over]
        item = Item(
            id=ids[task],
            title=task.title,
            ticked=task.ticked,
            detail=_detail(task, known),
            priority=_nearest_priority([task, *above]),
            depends_on=_dependencies(task, above, known, counted),
            done=_storable(task.done) if task.done else None,
            heading=_storable(task.heading),
            line=task.line,
            parent=ids[above[0]] if above else None,
            optional=task.optional or any(parent.optional for parent in above),
            how_to_tick=task.how_to_tick,
        )
        lines.append(PlanLine(item, task.passed_over))
    return tuple(lines)


def _detail(task: Task, known: set[str]) -> str:
    notes = list(task.notes)
    if not_tasks := [name for name in task.may_depend_on if name not in known]:
        notes.append(f"It depends on: {listed(not_tasks, 20)}")
    return _cut("\n".join(notes))


def _nearest_priority(lineage: list[Task]) -> float | None:
    return next((task.priority for task in lineage if task.priority is not None), None)


def _dependencies(task: Task, above: list[Task], known: set[str], counted: set[str]) -> tuple[str, ...]:
    """Nothing waits for a task that was given up. An unknown id is kept, so that the plan is refused."""
    needed = [name for name in task.depends_on if name in counted or name not in known]
    needed += [name for name in task.may_depend_on if name in counted and name != task.id]
    parents = {parent.id for parent in above}  # They wait for this one.
    return tuple(name for name in dict.fromkeys(needed) if name not in parents)


def _cut(notes: str, longest: int = _LONGEST_NOTES) -> str:
    if len(notes) > longest:
        notes = f"{notes[:longest]}\n[The rest is in the plan.]"
    return _storable(notes)


def _storable(text: str) -> str:
    """JSON can hold half of a surrogate pair, which the journal cannot."""
    return text.encode(errors="replace").decode()

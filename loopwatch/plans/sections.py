"""Markdown in which a heading is a task: it has a status line, or its checkboxes are its steps.

ralphex and superpowers write "### Task 1: ..." over a few steps, and many plans have "## Stage 1: ..." over
"**Status**: Not Started". One lap gets the whole section. A box outside such a section is a task of its own.
"""

import bisect
import re
from collections import Counter
from dataclasses import dataclass

from loopwatch.base.text import one_line
from loopwatch.core.rules.statuses import is_finished, is_status
from loopwatch.plans import checkboxes
from loopwatch.plans.format import PlanFile, PlanFormat, Task, apply_status

_NUMBER = r"[A-Z]{0,3}-?\d+[a-z]?(?:[.-]\d+[a-z]?)*\b"
_TASK = re.compile(
    rf"[^\w\n]*(?:(?i:task|story|iteration|ticket|todo)[ :#-]*{_NUMBER}"
    r"|(?:US|T)-?\d+(?:\.\d+)*\b|[A-Z]{2,8}-\d+:)"
)
_OVER_TASKS = re.compile(r"(?i)(?:implementation )?(?:tasks|steps)")  # Numbered headings under it are tasks.
# These also head lists of tasks, so only a status line makes one of them a task.
_STEP = re.compile(rf"\W*(?i:stage|step|feature|item)[ :#-]*{_NUMBER}")
_NUMBERED = re.compile(rf"\W*(?:\w+[ :#-]+)?{_NUMBER}")
_STATUS_LINE = re.compile(r"[ \t>*_+-]*(?:status|state)[*_ ]*:[*_ ]*(\S.*)", re.I)
_STATUS_AT_THE_END = re.compile(
    r"\s*(?:[(\[]([^()\[\]]{1,30})[)\]]|[-–—] ([\w ]{1,15})|([✅✓✔].{0,15}))[*_\s]*$"
)
_OWN_NUMBER = re.compile(r"[*_]*(?:T\d+|\d+\.\d+)\b")  # As spec-kit and OpenSpec number their tasks.
_MAY_HAVE_SECTIONS = re.compile(r"^ {0,3}#.*\d|^[ \t>*_+-]*stat(?:us|e)[*_ ]*:", re.M | re.I)


@dataclass
class _Section:
    title: str
    level: int
    start: int  # The index of its heading's line.
    above: tuple[str, ...]
    end: int
    status: str | None = None


def _sections(document: checkboxes.Document) -> list[_Section]:
    sections: list[_Section] = []
    around: list[_Section] = []
    for index, token in enumerate(document.tokens):
        if token.type == "heading_open" and token.map and token.level == 0:
            start = token.map[0]
            level = int(token.tag[1])
            while around and around[-1].level >= level:
                around.pop().end = start
            title = one_line(document.tokens[index + 1].content, 2000)
            above = tuple(outer.title for outer in around)
            section = _Section(title=title, level=level, start=start, above=above, end=len(document.lines))
            sections.append(section)
            around.append(section)
        elif token.type == "inline" and token.level <= 3 and sections and sections[-1].status is None:
            sections[-1].status = status_in(token.content)
    return sections


def status_in(paragraph: str) -> str | None:
    for line in paragraph.split("\n"):
        found = _STATUS_LINE.match(line)
        # One in words that are not known is open. A number is some other status, such as that of a response.
        if found and not found[1].lstrip("`")[:1].isdigit():
            return found[1]
    return None


def _is_one_task(section: _Section, steps: list[Task], has_fellows: bool) -> bool:
    """`has_fellows`: other sections of its level look like tasks too. A lone one may be the document."""
    if any(step.done or _OWN_NUMBER.match(step.title) for step in steps):
        return False
    if _TASK.match(section.title):
        return section.level > 1 or has_fellows
    if steps:
        is_a_step = _has_a_tasks_status(section) and bool(_STEP.match(section.title))
        return is_a_step or _is_numbered_under_tasks(section)
    is_numbered = section.level > 1 and bool(_NUMBERED.match(section.title))
    return _has_a_tasks_status(section) and (has_fellows or is_numbered)


def _has_a_tasks_status(section: _Section) -> bool:
    """A status in words that are not known counts only under a numbered heading."""
    if section.status is None:
        return False
    return is_status(section.status) or bool(_NUMBERED.match(section.title))


def _is_numbered_under_tasks(section: _Section) -> bool:
    if not section.above or not section.title[:1].isdigit():
        return False
    return bool(_OVER_TASKS.fullmatch(section.above[-1]))


def _split_heading(heading: str) -> tuple[str, str | None]:
    """Gives a heading without a status at its end, such as "(done)", and that status."""
    found = _STATUS_AT_THE_END.search(heading[-60:])
    status = next(filter(None, found.groups()), "") if found else ""
    if found and is_status(status):
        return heading.removesuffix(found[0]), status
    return heading, None


def _task(section: _Section, steps: list[Task], lines: list[str]) -> Task:
    title, status_in_heading = _split_heading(section.title)
    task = Task(re.sub(r"[*~`]", "", title).strip(), title, line=section.start + 1)
    task.heading = " > ".join(section.above)
    task.notes = ["\n".join(lines[section.start + 1 : section.end]).strip("\n-")]
    task.optional = any(map(checkboxes.is_optional_section, (*section.above, title)))
    if section.status:
        task.how_to_tick = 'set the status under its heading to "Complete"'
        apply_status(task, section.status)
    elif steps:
        task.how_to_tick = "tick every box of its section, as in [x]"
        none_is_owed = all(step.ticked or step.optional for step in steps)
        task.ticked = none_is_owed and any(step.ticked for step in steps)
    else:
        task.how_to_tick = 'end its heading with "(done)"'
        task.ticked = any(map(is_finished, section.above))
    if status_in_heading and not task.ticked:
        apply_status(task, status_in_heading)
    return task


def _read(file: PlanFile) -> list[Task]:
    """Gives nothing if no section is a task."""
    document = checkboxes.parse(file.text)
    boxes = checkboxes.boxes_in(file.name, document)
    tasks, taken = _sections_that_are_tasks(document, boxes)
    if not tasks:
        return []
    for box in boxes:
        if box.parent in taken:
            box.parent = None  # That one is now only a step of its section.
        if box not in taken:
            tasks.append(box)
    return sorted(tasks, key=lambda task: task.line)


def _sections_that_are_tasks(
    document: checkboxes.Document, boxes: list[Task]
) -> tuple[list[Task], set[Task]]:
    """Returns those, and the boxes inside them."""
    box_lines = [box.line - 1 for box in boxes]
    sections = _sections(document)
    likely = Counter(section.level for section in sections if section.status or _TASK.match(section.title))
    tasks: list[Task] = []
    taken: set[Task] = set()
    covered = 0
    for index, section in enumerate(sections):
        if section.start < covered or _holds_tasks(section, sections, index):
            continue
        inside = boxes[bisect.bisect(box_lines, section.start) : bisect.bisect_left(box_lines, section.end)]
        steps = [box for box in inside if not box.passed_over]
        if _is_one_task(section, steps, likely[section.level] > 1):
            tasks.append(_task(section, steps, document.lines))
            taken.update(inside)
            covered = section.end
    return tasks, taken


def _holds_tasks(section: _Section, sections: list[_Section], index: int) -> bool:
    """A phase or a story may have a status of its own, over the tasks that make it up."""
    for later in range(index + 1, len(sections)):
        inner = sections[later]
        if inner.start >= section.end:
            break
        if _TASK.match(inner.title) or (inner.status and _NUMBERED.match(inner.title)):
            return True
    return False


FORMAT = PlanFormat(
    name="Markdown sections",
    example="## Task 1: Add search\nStatus: Not started\n\n## Task 2: Add paging\n- [ ] A step",
    recognises=lambda file: bool(_MAY_HAVE_SECTIONS.search(file.text) and _read(file)),
    read=_read,
)

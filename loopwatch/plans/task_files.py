"""A folder with one Markdown file a task, as Backlog.md keeps.

A task's state is the status in its front matter or on a line of its own, or else its boxes. The files reach
this format joined into one text, so that all else can treat the plan as it does a file.
"""

import re
from collections.abc import Mapping

from loopwatch.base.text import one_line
from loopwatch.plans import checkboxes, yaml_list
from loopwatch.plans.format import NotUnderstood, PlanFile, PlanFormat, Task
from loopwatch.plans.records import Fields, RecordReader
from loopwatch.plans.sections import status_in

_BETWEEN = "\0"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*(?:\n|$)", re.S)
_TITLE = re.compile(r"^#+ +(\S.*)", re.M)
_NO_TASK = re.compile(r"(?i)readme\.|index\.|agents\.|claude\.|.*template|[._]")


def is_task_file(name: str) -> bool:
    return name.lower().endswith(".md") and not _NO_TASK.match(name)


def joined(files: Mapping[str, str]) -> str:
    """Takes each file's text by its name. "task-2" comes before "task-10"."""
    names = sorted(files, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))
    parts = [part.replace(_BETWEEN, "") for name in names for part in (name, files[name])]
    return _BETWEEN + _BETWEEN.join(parts)


def _record(path: str, text: str) -> dict[str, object]:
    record: dict[str, object] = {}
    if front_matter := _FRONT_MATTER.match(text):
        record = yaml_list.front_matter(PlanFile(path, front_matter[1]))
        text = text[front_matter.end() :]
    fields = Fields(record)
    heading = _TITLE.search(text)
    stem = path.rpartition("/")[2].rpartition(".")[0]
    record["id"] = fields.get("id") or stem
    record["title"] = fields.get("title", "name") or (one_line(heading[1]) if heading else stem)
    record["description"] = f"It is written in {path}.\n\n{text.strip()}"
    if not fields.has_state:
        record["status"] = _status_of_the_text(path, text)
    return record


def _status_of_the_text(path: str, text: str) -> str:
    boxes = [box for box in checkboxes.boxes_in(path, checkboxes.parse(text)) if not box.passed_over]
    if status := status_in(text):
        return status
    return "done" if boxes and all(box.ticked for box in boxes) else "open"


def _read(file: PlanFile) -> list[Task]:
    parts = file.text.split(_BETWEEN)[1:]
    tasks = []
    parents = []
    for name, text in zip(parts[::2], parts[1::2], strict=False):
        path = f"{file.name.rstrip('/')}/{name}"
        record = _record(path, text)
        found = RecordReader(path, default_tick="").read_document([record])
        if not found:
            raise NotUnderstood(f"{path} is no task.")
        task = found[0]
        task.how_to_tick = f'in {path}, set its status to "Done", adding a line "Status: Done" if it has none'
        tasks.append(task)
        parents.append(Fields(record).get("parenttaskid", "parent"))
    # Backlog.md writes the same id in either case.
    by_id = {task.id.casefold(): task for task in tasks}
    for task, parent in zip(tasks, parents, strict=True):
        task.parent = by_id.get(str(parent).casefold())
        task.may_depend_on = [
            by_id[name.casefold()].id if name.casefold() in by_id else name for name in task.may_depend_on
        ]
    return tasks


FORMAT = PlanFormat(
    name="A folder of tasks",
    example="One file a task, such as task-1.md:\n---\ntitle: Add search\nstatus: To Do\n---",
    recognises=lambda file: file.text.startswith(_BETWEEN),
    read=_read,
)

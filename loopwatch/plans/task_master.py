"""Task Master's tasks.json: numbered tasks with subtasks, under one tag or several.

Which tag is current is kept outside the file, so every tag is read, "master" first. A task of another tag
has the tag in its id, as in "billing:3", since each tag numbers its tasks from 1.
"""

from typing import Any

from loopwatch.plans.format import PlanFile, PlanFormat, Task
from loopwatch.plans.records import Fields, RecordReader
from loopwatch.plans.stories import is_json

_MAIN_TAG = "master"
_TICK = 'set its "status" to "done"'


def _tags(document: object) -> dict[str, list[Any]]:
    """Returns the lists of tasks by tag. Files from before Task Master had tags hold one list, at the top."""
    if not isinstance(document, dict):
        return {}
    holders = {_MAIN_TAG: document} if Fields(document).get("tasks") else document
    lists = {tag: Fields(holder).get("tasks") for tag, holder in holders.items() if isinstance(holder, dict)}
    return {tag: tasks for tag, tasks in lists.items() if isinstance(tasks, list)}


def _recognises(file: PlanFile) -> bool:
    if not is_json(file) or not isinstance(file.json, dict):
        return False
    tags = _tags(file.json)
    if tags and tags.keys() == file.json.keys() and (len(tags) > 1 or _MAIN_TAG in tags):
        return True
    return any(isinstance(task, dict) and "testStrategy" in task for tasks in tags.values() for task in tasks)


def _read(file: PlanFile) -> list[Task]:
    tags = _tags(file.json)
    tasks = []
    for tag in sorted(tags, key=lambda tag: tag.lower() != _MAIN_TAG):
        found = RecordReader(file.name, default_tick=_TICK).read_document(tags[tag])
        for task in found:
            # Task Master offers no subtask of a finished task.
            task.ticked = task.ticked or bool(task.parent and task.parent.ticked)
        if len(tags) > 1 and tag.lower() != _MAIN_TAG:
            for task in found:
                task.id = f"{tag.lower()}:{task.id}"
                task.heading = f"tag {tag}"
                task.may_depend_on = [f"{tag.lower()}:{name}" for name in task.may_depend_on]
        tasks += found
    return tasks


FORMAT = PlanFormat(
    name="Task Master",
    example='{"master": {"tasks": [{"id": 1, "title": "Add search", "status": "pending"}]}}',
    recognises=_recognises,
    read=_read,
)

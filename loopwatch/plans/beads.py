"""beads' issues.jsonl, and any other file with one JSON task a line."""

import json
import re
from typing import Any

from loopwatch.base.text import pasting_slip
from loopwatch.plans.format import NotUnderstood, PlanFile, PlanFormat, Task
from loopwatch.plans.records import Fields, RecordReader, link_type

_TWO_RECORDS = re.compile(r'\s*\{"[^\n]*\}\s*\n\{"')
_TICK = 'set its "status" to "closed"'
# bd keeps a database of its own, and loopwatch reads only the file.
_WITH_BD = ". If you use `bd close`, see that the file shows it before you finish"


def _recognises(file: PlanFile) -> bool:
    if file.text.lstrip().startswith("["):
        return False  # `bd list --json` prints one array, which is read as any other JSON.
    return file.ends_with(".jsonl", ".ndjson") or bool(_TWO_RECORDS.match(file.text))


def _issues(file: PlanFile) -> list[dict[str, Any]]:
    """A merge can leave two lines for one issue. The later one stands."""
    issues: dict[object, dict[str, Any]] = {}
    for number, line in enumerate(file.text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            issue = json.loads(line)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "it is nested too deeply")
            raise NotUnderstood(
                f"{file.name}: line {number} is not valid JSON: {cause}.{pasting_slip(line)}"
            ) from None
        if not isinstance(issue, dict):
            raise NotUnderstood(f"{file.name}: line {number} is not a JSON object.")
        if issue.pop("_type", "issue") == "issue":
            name = Fields(issue).get("id")
            issues[number if name is None else str(name)] = issue
    return list(issues.values())


def _parent_id(issue: Fields) -> str | None:
    links = issue.get("dependencies")
    for link in links if isinstance(links, list) else ():
        if isinstance(link, dict) and link_type(Fields(link)) == "parentchild":
            return str(Fields(link).get("dependsonid", "id"))
    return None


def _read(file: PlanFile) -> list[Task]:
    issues = _issues(file)
    tasks = RecordReader(file.name, default_tick=_TICK, finished_status="closed").read_document(issues)
    by_id = {task.id: task for task in tasks}
    for issue in map(Fields, issues):
        task = by_id.get(str(issue.get("id")))
        if task and (parent := _parent_id(issue)):
            task.parent = by_id.get(parent)
        if task and issue.get("issuetype"):
            task.how_to_tick += _WITH_BD
    return tasks


FORMAT = PlanFormat(
    name="JSON lines",
    example='{"id": "k-1", "title": "Add search", "status": "open"}',
    recognises=_recognises,
    read=_read,
)

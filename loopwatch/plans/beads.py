"""beads' issues.jsonl, and any other file with one JSON task a line."""

import json
import re
import time
from collections import defaultdict
from datetime import datetime
from typing import Any

from loopwatch.base.text import pasting_slip
from loopwatch.plans.format import NotUnderstood, PlanFile, PlanFormat, Task
from loopwatch.plans.records import Fields, RecordReader, link_type

_TWO_RECORDS = re.compile(r'\s*\{"[^\n]*\}\s*\n\{"')
_NO_WORK = ("gate", "message", "molecule", "role", "rig", "event")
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


def _parent_id(issue: Fields) -> str:
    links = issue.get("dependencies")
    if not isinstance(links, list):
        links = []
    for link in links:
        if isinstance(link, dict) and link_type(Fields(link)) == "parentchild":
            return str(Fields(link).get("dependsonid", "id"))
    return str(issue.get("id")).rpartition(".")[0]  # k-a1.2 is a child of k-a1, with no link to say so.


def _why_it_is_no_work(issue: Fields) -> str | None:
    kind = str(issue.get("issuetype")).lower()
    if issue.get("pinned") is True or str(issue.get("status")).lower() == "pinned":
        return "pinned"
    if issue.get("istemplate") is True:
        return "a template"
    return f"a {kind}" if kind in _NO_WORK else None


def _is_held(issue: Fields) -> bool:
    """Tells whether something outside the plan keeps `bd ready` from offering it."""
    if str(issue.get("status")).lower() == "blocked":
        return True
    try:
        return datetime.fromisoformat(str(issue.get("deferuntil"))).timestamp() > time.time()
    except (ValueError, OverflowError):
        return False


def _owe_nothing_behind(held: list[Task], tasks: list[Task]) -> None:
    """No lap can open what holds these, so no lap goes to them, or to what waits for them."""
    waiting = defaultdict(list)
    for task in tasks:
        for name in task.may_depend_on:
            waiting[name].append(task)
    while held:
        task = held.pop()
        if not task.ticked:
            task.optional = True
            held += waiting.pop(task.id, [])


def _read(file: PlanFile) -> list[Task]:
    issues = _issues(file)
    tasks = RecordReader(file.name, default_tick=_TICK, finished_status="closed").read_document(issues)
    by_id = {task.id: task for task in tasks}
    held = []
    for issue in map(Fields, issues):
        task = by_id.get(str(issue.get("id")))
        if task is None:
            continue
        task.parent = by_id.get(_parent_id(issue), task.parent)
        if issue.get("issuetype"):
            task.how_to_tick += _WITH_BD
            task.passed_over = task.passed_over or _why_it_is_no_work(issue)
            if _is_held(issue) or task.passed_over == "a gate":
                held.append(task)
    _owe_nothing_behind(held, tasks)
    return tasks


FORMAT = PlanFormat(
    name="JSON lines",
    example='{"id": "k-1", "title": "Add search", "status": "open"}',
    recognises=_recognises,
    read=_read,
)

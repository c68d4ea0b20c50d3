"""Finds the tasks in parsed JSON or YAML, however their keys are spelled and wrapped.

Keys are compared without case, spaces, dashes and underscores. The tasks are the lists under a usual key,
such as "userStories", and any other list whose records have a flag such as "passes". A record that holds
tasks is their parent if it has a state of its own, and otherwise only their heading.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from loopwatch.base.text import listed, one_line
from loopwatch.core.rules.statuses import is_finished, is_status
from loopwatch.plans.format import NotUnderstood, Task, apply_status

# The likeliest first: where no list has a state yet, the first of these is the plan.
_LIST_KEYS = (
    *("userstories", "stories", "tasks", "subtasks", "features", "featurelist", "items", "issues", "todos"),
    *("todo", "children", "phases", "epics", "milestones", "sprints", "backlog", "plan", "prd"),
    "developmentstatus",
)
_TITLE_KEYS = ("title", "name", "task", "story", "feature", "summary", "subject", "content", "text")
_FLAG_KEYS = (
    *("passes", "passed", "passing", "pass", "completed", "complete", "iscompleted", "iscomplete"),
    *("done", "isdone", "finished", "checked", "implemented"),
)
_STATUS_KEYS = ("status", "state")
_DEPENDENCY_KEYS = ("dependson", "dependencies", "depends", "deps", "blockedby", "requires", "needs", "after")
_BOOKKEEPING = re.compile(r"(?:created|updated|closed|completed|started)(?:at|by)|contenthash|sourcerepo")
_EPIC = re.compile(r"(?i)epic[-_ ]?\d+")
_IN_A_MAP = "(inamap)"  # It marks a record that was made of one entry in a map of statuses.
_UNDERSTOOD = {
    _IN_A_MAP,
    "id",
    "title",
    "priority",
    "optional",
    *_FLAG_KEYS,
    *_STATUS_KEYS,
    *_DEPENDENCY_KEYS,
}

_PRIORITIES = {"critical": 0.0, "high": 1.0, "medium": 2.0, "low": 3.0}
_BLOCKING_LINKS = ("blocks", "waitsfor", "conditionalblocks")
_DEEPEST = 12


def _plain(word: object) -> str:
    return re.sub(r"[\s_'-]", "", str(word)).casefold()


class Fields:
    """Wraps one record, whose keys can be asked for in their plain spelling."""

    def __init__(self, record: dict[str, Any]) -> None:
        self.record = record
        self.spelling = {_plain(key): key for key in record}

    def get(self, *keys: str) -> Any:
        """Returns the value of the first of these keys that has one."""
        for key in keys:
            if key in self.spelling and (value := self.record[self.spelling[key]]) not in (None, ""):
                return value
        return None

    @property
    def flag(self) -> str | None:
        """Returns the key that is true once the task is finished.

        A "done" that holds text is a command instead.
        """
        for key in _FLAG_KEYS:
            if key in self.spelling and not (key == "done" and isinstance(self.get(key), str)):
                return key
        return None

    @property
    def status(self) -> str | None:
        return next((key for key in _STATUS_KEYS if key in self.spelling), None)

    @property
    def has_state(self) -> bool:
        return bool(self.flag or self.status)


@dataclass(frozen=True)
class _TaskList:
    key: str
    entries: list[Any]

    @property
    def records(self) -> Iterator[Fields]:
        return (Fields(entry) for entry in self.entries if isinstance(entry, dict))

    @property
    def has_state(self) -> bool:
        return any(record.has_state for record in self.records)

    @property
    def has_records(self) -> bool:
        return any(isinstance(entry, dict) for entry in self.entries)

    @property
    def has_a_usual_key(self) -> bool:
        return _plain(self.key) in _LIST_KEYS


def _likeliest_key(lists: list[_TaskList]) -> str | None:
    """Returns the plain key of the list that is the plan. A list of records goes before one of text."""
    filled = [found for found in lists if found.has_a_usual_key and found.entries]
    likeliest = [found for found in filled if found.has_records] or filled
    return min((_plain(found.key) for found in likeliest), key=_LIST_KEYS.index, default=None)


def _is_an_empty_plan(lists: list[_TaskList]) -> bool:
    """It has a place for tasks, and nothing anywhere that could be one."""
    return any(found.has_a_usual_key for found in lists) and not any(found.has_records for found in lists)


def _lists_in(mapping: dict[str, Any], depth: int = 0) -> Iterator[_TaskList]:
    for key, value in mapping.items():
        if isinstance(value, list):
            yield _TaskList(key, value)
        elif isinstance(value, dict) and _is_keyed_by_id(value):
            yield _TaskList(key, [{"id": name} | record for name, record in value.items()])
        elif isinstance(value, dict) and _is_map_of_statuses(value):
            yield _TaskList(key, _entries_of_map(value))
        elif isinstance(value, dict) and depth < _DEEPEST:
            yield from _lists_in(value, depth + 1)


def _is_keyed_by_id(mapping: dict[str, Any]) -> bool:
    records = list(mapping.values())
    if not all(isinstance(record, dict) for record in records):
        return False
    return any(Fields(record).has_state for record in records)


def _is_map_of_statuses(mapping: dict[str, Any]) -> bool:
    """BMAD's sprint-status.yaml has one. A status that is not known is an open one, if most are known."""
    if Fields(mapping).has_state or not all(isinstance(value, str) for value in mapping.values()):
        return False
    return 2 * sum(map(is_status, mapping.values())) > len(mapping)


def _entries_of_map(statuses: dict[str, str]) -> list[dict[str, Any]]:
    """An epic there is only the heading of the stories after it."""
    entries: list[dict[str, Any]] = []
    stories = entries
    for name, status in statuses.items():
        if _EPIC.fullmatch(name):
            stories = []
            entries.append({"title": name, "stories": stories})
        else:
            stories.append({"id": name, _IN_A_MAP: True, "status": status})
    return [entry for entry in entries if entry.get("stories", True)]


def _holds_flags(entries: list[Any], depth: int = 0) -> bool:
    for entry in entries:
        if not isinstance(entry, dict):
            continue
        if Fields(entry).flag:
            return True
        if depth < _DEEPEST and any(_holds_flags(inner.entries, depth + 1) for inner in _lists_in(entry)):
            return True
    return False


class RecordReader:
    def __init__(
        self,
        name: str,
        *,
        default_tick: str,
        finished_status: str = "done",
        from_line: Callable[[str], dict[str, Any]] | None = None,
    ) -> None:
        self._name = name
        self._default_tick = default_tick  # For a record that has no state yet.
        self._finished_status = finished_status
        self._from_line = from_line  # Makes a record of a task that is only text, where the format has such.
        self.tasks: list[Task] = []

    def read_document(self, document: object) -> list[Task]:
        if isinstance(document, list):
            self._read_list(document)
            return self.tasks
        if not isinstance(document, dict):
            raise NotUnderstood(f"{self._name} holds a single value, and no list of tasks.")
        lists = list(_lists_in({"": document}))
        self._read_those_with_tasks(lists)
        if document and not self.tasks and not _is_an_empty_plan(lists):
            keys = listed([f'"{one_line(str(key), 30)}"' for key in document], 5)
            raise NotUnderstood(f"{self._name} has no list of tasks that loopwatch knows. It has {keys}.")
        return self.tasks

    def _read_those_with_tasks(self, lists: list[_TaskList]) -> None:
        best = _likeliest_key(lists)
        for found in lists:
            key = _plain(found.key)
            if key == best or _holds_flags(found.entries):
                self._read_list(found.entries, top_key=key)
            elif not found.has_state:
                continue
            elif found.has_a_usual_key or best is None:
                self._read_list(found.entries)
            else:
                self._pass_over(found)

    def _pass_over(self, found: _TaskList) -> None:
        for record in found.records:
            title = _title(record) or found.key
            self.tasks.append(Task(title, title, passed_over=f'under "{one_line(found.key, 30)}"'))

    def _read_list(
        self,
        entries: list[Any],
        heading: str = "",
        parent: Task | None = None,
        *,
        top_key: str = "",
        depth: int = 0,
    ) -> None:
        if depth > _DEEPEST:
            raise NotUnderstood(f"{self._name} has tasks inside tasks more than {_DEEPEST} deep.")
        for place, entry in enumerate(entries, 1):
            record = self._as_record(entry, place)
            inner = [nested for nested in _inner_lists(record) if self._from_line or nested.has_records]
            is_only_a_heading = inner and not record.has_state and top_key != "userstories"
            if is_only_a_heading:
                below = " > ".join(filter(None, (heading, _title(record))))
                for nested in inner:
                    self._read_list(nested.entries, below, parent, depth=depth + 1)
                continue
            task = self._task(record, place, parent, {nested.key for nested in inner})
            task.heading = heading
            self.tasks.append(task)
            for nested in inner:
                self._read_list(nested.entries, heading, task, depth=depth + 1)

    def _as_record(self, entry: object, place: int) -> Fields:
        if isinstance(entry, str) and self._from_line:
            entry = self._from_line(entry)
        if not isinstance(entry, dict):
            raise NotUnderstood(
                f"{self._name}: task {place} is {one_line(repr(entry), 40)}, with no field to tick."
            )
        return Fields(entry)

    def _task(self, record: Fields, place: int, parent: Task | None, inner_keys: set[str]) -> Task:
        title = _title(record)
        if not title:
            raise NotUnderstood(f'{self._name}: task {place} needs a "title" or a "description".')
        task = Task(_id(record, title, parent), title, parent=parent)
        apply_status(task, record.get(*_STATUS_KEYS))
        if record.flag:
            task.ticked = is_finished(record.get(record.flag))
            task.how_to_tick = f'set its "{record.spelling[record.flag]}" to true'
        elif record.get(_IN_A_MAP):
            task.how_to_tick = f'set the value of "{task.id}" to "{self._finished_status}"'
        elif record.status:
            task.how_to_tick = f'set its "{record.spelling[record.status]}" to "{self._finished_status}"'
        else:
            task.how_to_tick = self._default_tick
        task.optional = task.optional or is_finished(record.get("optional"))
        if parent and not task.passed_over:
            task.passed_over = parent.passed_over
        task.priority = _priority(record.get("priority"))
        if isinstance(done := record.get("done"), str) and done.strip():
            task.done = done
        task.notes = _notes(record, title, inner_keys)
        _read_dependencies(record, task)
        return task


def _inner_lists(record: Fields) -> list[_TaskList]:
    """Returns the tasks that a record holds. Beside a state of its own, a list with none is only notes."""
    inner = []
    for found in _lists_in(record.record, _DEEPEST):
        if record.has_state:
            counts = found.has_a_usual_key and found.has_state
        else:
            counts = (found.has_a_usual_key and bool(found.entries)) or _holds_flags(found.entries)
        if counts:
            inner.append(found)
    return inner


def _title(record: Fields) -> str:
    return one_line(str(record.get(*_TITLE_KEYS, "description", "id") or ""), 2000)


def _id(record: Fields, title: str, parent: Task | None) -> str:
    own = record.get("id")
    if own is None:
        # Stored runs know an item that has no id by these two keys, in this order.
        return one_line(str(record.get("title", "description") or title), 2000)
    return _within(parent, own)


def _within(parent: Task | None, value: object) -> str:
    """Subtasks are numbered from 1 in each task, so the second of task 4 is 4.2."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # As a spreadsheet exports it.
    name = one_line(str(value))
    return f"{parent.id}.{name}" if parent and name.isdigit() else name


def _priority(value: object) -> float | None:
    word = str(value).strip().lower()
    if found := re.fullmatch(r"p?(-?\d{1,9}(?:\.\d+)?)", word):
        return float(found[1])
    return _PRIORITIES.get(word)


def _read_dependencies(record: Fields, task: Task) -> None:
    for key in _DEPENDENCY_KEYS:
        value = record.get(key)
        if isinstance(value, str) and key != "dependson":
            value = value.split(",")
        for needed in _several(value):
            if isinstance(needed, dict):
                link = Fields(needed)
                if link_type(link) not in _BLOCKING_LINKS:
                    continue
                needed = link.get("dependsonid", "id")
            name = _within(task.parent, needed)
            # Under the other spellings, people also list libraries and services.
            if record.spelling[key] == "dependsOn":
                task.depends_on.append(name)
            else:
                task.may_depend_on.append(name)


def link_type(link: Fields) -> str:
    """Says how one task bears on another, where a dependency is a record, as in beads."""
    return _plain(link.get("type", "dependencytype") or "blocks")


def _several(value: object) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def _notes(record: Fields, title: str, inner_keys: set[str]) -> list[str]:
    """Returns everything else that the record says, since no list of keys could foresee what people write."""
    notes: list[str] = []
    for key, value in record.record.items():
        plain = _plain(key)
        if plain in _UNDERSTOOD or _BOOKKEEPING.fullmatch(plain) or key in inner_keys:
            continue
        if value in (None, "", [], {}, title):
            continue
        if plain == "description":
            notes.insert(0, _in_words(value))
        elif isinstance(value, list):
            notes += [f"{key}:", *(f"- {_in_words(part)}" for part in value)]
        else:
            notes.append(f"{key}: {_in_words(value)}")
    return notes


def _in_words(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{key}: {inner}" for key, inner in value.items())
    return str(value)

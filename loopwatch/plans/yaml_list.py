"""YAML lists of tasks: records with the same keys as in JSON, or plain lines."""

import re
from typing import Any

from loopwatch.base.size_limits import PLAN_DEPTH, PLAN_VALUES
from loopwatch.base.text import one_line, pasting_slip
from loopwatch.plans.format import NotUnderstood, PlanFile, PlanFormat, Task
from loopwatch.plans.records import RecordReader

_NOTHING = ("", "~", "null", "Null", "NULL")
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_BOX = re.compile(r"\[([ xX])\] +(.+)", re.S)


def _load(file: PlanFile) -> list[Any]:
    """Every value stays text, so that the id 1.10 is not 1.1, and no tag builds an object."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    try:
        # The fast loader has no limit of its own, and deep nesting would crash the process.
        depth = 0
        for event in yaml.parse(file.text, loader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if depth > PLAN_DEPTH:
                raise NotUnderstood(f"{file.name} is nested more than {PLAN_DEPTH} deep.")
        return list(yaml.load_all(file.text, loader))
    except (yaml.YAMLError, UnicodeError) as error:
        cause = one_line(re.sub(r'in "<\w+ string>", ', "at ", str(error)))
        slip = " It is indented with tabs." if "\n\t" in file.text else pasting_slip(file.text)
        raise NotUnderstood(f"{file.name} is not valid YAML: {cause}.{slip}") from None


class _AsJson:
    """Gives the few values that need it the types that they would have in JSON."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._values = 0

    def convert(self, value: Any, key: str = "") -> Any:
        self._values += 1
        if self._values > PLAN_VALUES:
            raise NotUnderstood(f"{self._name} is too large with its aliases: over {PLAN_VALUES:,} values.")
        if isinstance(value, list):
            return [self.convert(entry) for entry in value]
        if isinstance(value, dict):
            fields = {name: self.convert(inner, name) for name, inner in value.items()}
            merged = fields.pop("<<", None)
            return merged | fields if isinstance(merged, dict) else fields
        if value in _NOTHING:
            return [] if key.lower() in ("tasks", "stories", "features", "items") else None
        if key.lower() == "done":
            return _BOOLEANS.get(value.lower(), value)
        return value


def front_matter(file: PlanFile) -> dict[str, Any]:
    documents = _AsJson(file.name).convert(_load(file))
    return documents[0] if documents and isinstance(documents[0], dict) else {}


def _record(line: str) -> dict[str, Any]:
    if box := _BOX.fullmatch(line):
        return {"title": box[2], "completed": box[1] != " "}
    return {"title": line}


def _read(file: PlanFile) -> list[Task]:
    tick = 'give it the field "completed: true". A plain line becomes "- title: ..." first'
    reader = RecordReader(file.name, default_tick=tick, from_line=_record)
    for document in _AsJson(file.name).convert(_load(file)):
        if document is not None:
            reader.read_document(document)
    return reader.tasks


FORMAT = PlanFormat(
    name="YAML",
    example="tasks:\n  - title: Add search\n    completed: false",
    recognises=lambda file: file.ends_with(".yaml", ".yml"),
    read=_read,
)

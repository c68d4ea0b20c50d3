"""JSON lists of stories, features or tasks: prd.json, feature_list.json and their kin."""

import re

from loopwatch.plans.format import PlanFile, PlanFormat, Task
from loopwatch.plans.records import RecordReader

_STARTS_AS_JSON = re.compile(r'\s*(?:\{\s*"|\[\s*\{)')


def is_json(file: PlanFile) -> bool:
    return file.ends_with(".json") or bool(_STARTS_AS_JSON.match(file.text))


def _read(file: PlanFile) -> list[Task]:
    return RecordReader(file.name, default_tick='set its "passes" to true').read_document(file.json)


FORMAT = PlanFormat(
    name="JSON stories",
    example='{"userStories": [{"id": "S1", "title": "Add search", "passes": false}]}',
    recognises=is_json,
    read=_read,
)

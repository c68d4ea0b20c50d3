"""Reads a plan: Markdown checkboxes, or either shape of prd.json."""

import json
import re
from collections import Counter
from typing import Any

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line, pasting_slip, safe
from loopwatch.core.model.plan import Item

# One character between the brackets, so that "- [2026-01-29]" and "- [x](link)" are not items.
_CHECKBOX = re.compile(r"\s*(?:>\s*)*(?:[-*+•]|\d+[.)])\s+\[(.)\](?!\()\s*(\S.*)")
_FENCE = re.compile(r"\s*(```|~~~)")
_OWN_DONE = re.compile(r"\s*\(done:\s*`([^`]+)`\)", re.IGNORECASE)
_TICKS = "xX✓✔✅"


def read_plan(text: str, name: str) -> tuple[Item, ...]:
    items = _stories(text, name) if name.lower().endswith(".json") else _checkboxes(text)
    seen: Counter[str] = Counter()
    distinct = []
    for fields in items:
        seen[fields["id"]] += 1
        if (repeat := seen[fields["id"]]) > 1:
            fields["id"] += f" ({repeat})"
        distinct.append(Item(**fields))
    return tuple(distinct)


def check_dependencies(items: tuple[Item, ...], name: str) -> None:
    from loopwatch.core.model.graph import ordered

    ordered({item.id: item.depends_on for item in items}, f"{name}: dependsOn")


def _checkboxes(text: str) -> list[dict[str, Any]]:
    items = []
    fenced = False
    for line in safe(text).split("\n"):
        fenced ^= bool(_FENCE.match(line))
        if not fenced and (found := _CHECKBOX.match(line)):
            own_done = _OWN_DONE.search(found[2])
            title = one_line(_OWN_DONE.sub("", found[2]), 2000)
            items.append(
                {
                    "id": re.sub(r"[*~`]", "", title).strip(" .") or title,
                    "title": title,
                    "ticked": found[1] in _TICKS,
                    "done": own_done[1] if own_done else None,
                }
            )
    return items


def _stories(text: str, name: str) -> list[dict[str, Any]]:
    try:
        document = json.loads(text) if text.strip() else []
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{name} is not valid JSON: {error}.{pasting_slip(text)}") from None
    stories = document.get("userStories") if isinstance(document, dict) else document
    if not isinstance(stories, list) or not all(isinstance(story, dict) for story in stories):
        raise BadInput(f'{name} must be an array of stories, or hold one under "userStories".')
    return [_story(story, f"{name}: story {place}") for place, story in enumerate(stories, 1)]


def _story(story: dict[str, Any], where: str) -> dict[str, Any]:
    title = one_line(str(story.get("title") or story.get("description") or story.get("id") or ""), 2000)
    if not title:
        raise BadInput(f'{where} needs a "title" or a "description".')
    detail = [str(story["description"])] if story.get("title") and story.get("description") else []
    for key in ("acceptanceCriteria", "steps"):
        detail += [f"- {line}" for line in _several(story.get(key))]
    done = story.get("done")
    return {
        "id": title if story.get("id") is None else one_line(str(story["id"])),
        "title": title,
        "ticked": str(story.get("passes")).strip().lower() == "true",
        "detail": "\n".join(detail).encode(errors="replace").decode(),
        "priority": _priority(story.get("priority")),
        "depends_on": tuple(one_line(name) for name in _several(story.get("dependsOn"))),
        "done": done.encode(errors="replace").decode() if isinstance(done, str) and done.strip() else None,
    }


def _several(value: object) -> list[str]:
    if value is None or value == "":
        return []
    return [str(each) for each in value] if isinstance(value, list) else [str(value)]


def _priority(value: object) -> float | None:
    word = str(value).strip().lower()
    if found := re.fullmatch(r"p?(-?\d{1,9}(?:\.\d+)?)", word):
        return float(found[1])
    return {"critical": 0.0, "high": 1.0, "medium": 2.0, "low": 3.0}.get(word)

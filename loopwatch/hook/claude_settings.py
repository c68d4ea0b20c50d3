"""Adds `loopwatch hook` to the text of a Claude Code settings file, and takes it out again.

The file has the shape {"hooks": {EVENT: [{"hooks": [{"type": "command", "command": ...}]}]}}. Whatever is
not ours keeps its value and its place, and a file that cannot be written back whole is refused.
"""

import json
import re
import shlex
from pathlib import PurePath
from typing import Any

from loopwatch.base.errors import BadInput
from loopwatch.core.model.sources import CLAUDE_SETTINGS
from loopwatch.hook.claude_events import MATCHERS, TIMEOUT_SECONDS

JsonObject = dict[str, Any]


def with_hook(text: str | None, command: str) -> str:
    """`text` is None where there is no file. A hook of ours that is there already gets this command."""
    settings = _read(text)
    hooks = settings.setdefault("hooks", {})
    for event, seconds in TIMEOUT_SECONDS.items():
        groups = hooks.setdefault(event, [])
        ours = [hook for group in groups for hook in group.get("hooks", []) if _is_ours(hook)]
        for hook in ours:
            hook["command"] = command
            hook.setdefault("timeout", seconds)
        if not ours:
            only = {"matcher": MATCHERS[event]} if event in MATCHERS else {}
            groups.append({**only, "hooks": [{"type": "command", "command": command, "timeout": seconds}]})
    if text is not None and settings == _read(text):
        return text
    return _written_like(text, settings)


def without_hook(text: str | None) -> str | None:
    """Returns None where nothing else is left, so that the file can go."""
    settings = _read(text)
    hooks = settings.get("hooks", {})
    for event, groups in list(hooks.items()):
        hooks[event] = [kept for group in groups if (kept := _group_without_ours(group)) is not None]
        if groups and not hooks[event]:
            del hooks[event]
    if settings == _read(text):
        return text
    if not hooks:
        del settings["hooks"]
    return _written_like(text, settings) if settings else None


def turns_hooks_off(text: str | None) -> bool:
    return _read(text).get("disableAllHooks") is True


def _group_without_ours(group: JsonObject) -> JsonObject | None:
    hooks = group.get("hooks", [])
    others = [hook for hook in hooks if not _is_ours(hook)]
    if others == hooks:
        return group
    return group | {"hooks": others} if others else None


def _is_ours(hook: JsonObject) -> bool:
    """A line in which a person has joined it to other commands is theirs."""
    command = hook.get("command")
    if not isinstance(command, str) or "\n" in command:
        return False
    reader = shlex.shlex(command, posix=True, punctuation_chars=True)
    reader.whitespace_split = True
    try:
        words = list(reader)
    except ValueError:
        return False
    if any(re.fullmatch(r"[;&|<>()]+", word) for word in words):
        return False
    return len(words) >= 2 and words[-1] == "hook" and PurePath(words[-2]).name == "loopwatch"


def _read(text: str | None) -> JsonObject:
    content = (text or "").removeprefix("\ufeff")
    if not content.strip():
        return {}
    try:
        settings = json.loads(content, object_pairs_hook=_with_unique_keys)
    except json.JSONDecodeError as error:
        raise _refusal(f"is not valid JSON (line {error.lineno}: {error.msg})") from None
    except (ValueError, RecursionError):
        raise _refusal("is nested too deeply, or holds too long a number") from None
    if not isinstance(settings, dict):
        raise _refusal("does not hold a JSON object")
    hooks = settings.get("hooks", {})
    if not isinstance(hooks, dict):
        raise _refusal('has a "hooks" that is not an object')
    for event, groups in hooks.items():
        if not (_is_list_of_objects(groups) and all(_is_list_of_objects(g.get("hooks", [])) for g in groups)):
            raise _refusal(f'has hooks for "{event}" that are not lists of objects')
    return settings


def _is_list_of_objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(entry, dict) for entry in value)


def _with_unique_keys(pairs: list[tuple[str, Any]]) -> JsonObject:
    found: JsonObject = {}
    for key, value in pairs:
        if key in found:
            raise _refusal(f'has the key "{key}" twice, and one of them would be lost')
        found[key] = value
    return found


def _refusal(problem: str) -> BadInput:
    return BadInput(f"{CLAUDE_SETTINGS} {problem}. Nothing was changed. Mend it, and try again.")


def _written_like(old: str | None, settings: JsonObject) -> str:
    """Keeps the old text's indent, line ends and escapes, so that the change is small."""
    old = old or ""
    indent = re.search(r'^[ \t]+(?=")', old, re.MULTILINE)
    text = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii="\\u" in old)
    if old.endswith("\n") or not old.strip():
        text += "\n"
    return text.replace("\n", "\r\n") if "\r\n" in old else text

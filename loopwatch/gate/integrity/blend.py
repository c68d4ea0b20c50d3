"""Files that say both how tests are run and how the product is made. Only the first part is put back."""

import difflib
import json
import posixpath
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

from loopwatch.base.errors import BadInput
from loopwatch.base.size_limits import parse_toml
from loopwatch.gate.runners import known_runners

_HEADER = re.compile(r"^[ \t]*\[\[?[ \t]*([\w.:\"' -]+?)[ \t]*\]\]?[ \t]*(?:#.*)?\r?$", re.MULTILINE)
_WORD = re.compile(r"[\w./+-]+")
_FILE_OR_VERSION = re.compile(r"[\w./+-]*\w\.[A-Za-z]\w{0,4}|v?\d+(\.\d+){2,}[\w.-]*")


def blend(path: str, code: str | None, tests: str | None, scripts: Collection[str]) -> str | None:
    """Gives the version `code` of a file, with its runner's part from the version `tests`.

    None is an absent file. `scripts` are those of a package.json that the checks run.
    """
    name = posixpath.basename(path)
    if name == "package.json":
        return _package(code, tests, scripts)
    if name in known_runners.SECTIONS:
        return _sections(name, code, tests)
    configures_tests = any(re.search(r"\btest[\"']?\s*:", text or "") for text in (code, tests))
    return tests if configures_tests else code


def with_source_lists(old: str, new: str, sources: Collection[str]) -> str:
    """Gives the old build file, with only those changes that name source files which came or went."""
    stems = {posixpath.splitext(posixpath.basename(path))[0] for path in sources}
    old_lines = old.splitlines(keepends=True)
    new_lines = new.splitlines(keepends=True)
    blended = []
    matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
    for _, old_start, old_end, start, end in matcher.get_opcodes():
        before = old_lines[old_start:old_end]
        after = new_lines[start:end]
        differing = _lost_words("".join(before), "".join(after)) + _lost_words(
            "".join(after), "".join(before)
        )
        names_sources = all(posixpath.splitext(posixpath.basename(word))[0] in stems for word in differing)
        blended += after if differing and names_sources else before
    return "".join(blended)


def only_adds(old: str, new: str) -> bool:
    """Says whether a build file has lost nothing but names of files, and versions."""
    return all(_FILE_OR_VERSION.fullmatch(word) for word in _lost_words(_live_lines(old), _live_lines(new)))


def _live_lines(text: str) -> str:
    """Drops comments. A line that was turned into a comment is as good as lost."""
    return re.sub(r"(?s:<!--.*?-->|/\* .*?\*/)|(?m:(^|\s)(#|//).*)", "", text)


def _lost_words(old: str, new: str) -> list[str]:
    return list(Counter(_WORD.findall(old)) - Counter(_WORD.findall(new)))


def _package(code: str | None, tests: str | None, scripts: Collection[str]) -> str | None:
    if code is None or tests is None:
        return code if tests is None else tests
    try:
        current, old = dict(json.loads(code)), dict(json.loads(tests))
        ours, theirs = dict(current.get("scripts", {})), dict(old.get("scripts", {}))
    except (ValueError, TypeError, RecursionError):
        return code
    if "no test specified" in str(theirs.get("test", "no test specified")):  # What `npm init` writes.
        scripts = set(scripts) - {"test"}
    blended = _with(current, old, known_runners.SECTIONS["package.json"])
    if (chosen := _with(ours, theirs, scripts)) != ours:
        blended["scripts"] = chosen
    return code if blended == current else json.dumps(blended, indent=2) + "\n"


def _with(current: dict[str, Any], old: dict[str, Any], keys: Collection[str]) -> dict[str, Any]:
    kept = {key: value for key, value in current.items() if key not in keys}
    return kept | {key: value for key, value in old.items() if key in keys}


def _sections(name: str, code: str | None, tests: str | None) -> str | None:
    wanted = _settings(name, tests or "")
    if _settings(name, code or "") == wanted:
        return code
    if code is None:
        return tests
    blended = _split(name, code)[0] + "\n" + _split(name, tests or "")[1]
    # TOML can set the same key in ways that have no header of their own.
    return blended if _settings(name, blended) == wanted else tests


def _split(name: str, text: str) -> tuple[str, str]:
    """Splits a settings file into the rest of it and the test runner's sections."""
    headers = list(_HEADER.finditer(text))
    starts = [*(header.start() for header in headers), len(text)]
    rest = text[: starts[0]]
    runner = ""
    for header, end in zip(headers, starts[1:], strict=True):
        title = re.sub(r"[\"' ]", "", header[1])
        if any(f"{title}.".startswith(f"{section}.") for section in known_runners.SECTIONS[name]):
            runner += text[header.start() : end]
        else:
            rest += text[header.start() : end]
    return rest, runner


def _settings(name: str, text: str) -> object:
    if not name.endswith(".toml"):
        return _split(name, text)[1].split()
    try:
        document = parse_toml(text, name)
    except BadInput:
        return text
    values = []
    for section in known_runners.SECTIONS[name]:
        value: Any = document
        for key in section.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        values.append(value)
    return values

"""Files of which only a part is tests or runner configuration. That part alone is put back."""

import json
import posixpath
import re
import tomllib
from collections.abc import Collection
from typing import Any

_SECTIONS = {
    "pyproject.toml": ("tool.pytest", "tool.coverage", "tool.tox", "project.entry-points.pytest11"),
    "Cargo.toml": ("test",),
    "setup.cfg": ("tool:pytest", "coverage:run", "coverage:report"),
}
_PACKAGE_KEYS = ("jest", "mocha", "ava")
_HEADER = re.compile(r"^[ \t]*\[\[?[ \t]*([\w.:\"' -]+?)[ \t]*\]\]?[ \t]*(?:#.*)?\r?$", re.MULTILINE)
_RUST_TESTS = re.compile(
    r"^([ \t]*)#\[cfg\(test\)\]\s*(?:#\[.*\]\s*)*(?:pub(?:\(\w+\))? )?mod (\w+) *\{"
    r"(?:.*\}[ \t]*\r?$|(?s:.*?)^\1\})",
    re.MULTILINE,
)


def blend(path: str, code: str | None, tests: str | None, scripts: Collection[str]) -> str | None:
    """The version `code` of a file, with its test part from the version `tests`. None is an absent file."""
    name = posixpath.basename(path)
    if name.endswith(".rs"):
        return _rust(path, code, tests)
    if name == "package.json":
        return _package(code, tests, scripts)
    if name in _SECTIONS:
        return _sections(name, code, tests)
    configures_tests = any(re.search(r"\btest[\"']?\s*:", text or "") for text in (code, tests))
    return tests if configures_tests else code


def _rust(path: str, code: str | None, tests: str | None) -> str | None:
    if code is None or tests is None:
        return code
    if re.search(r"(^|/|_)tests?(\.rs$|/)", path):
        return tests
    modules = {found[2]: found[0] for found in _RUST_TESTS.finditer(tests)}
    # A module that is new stays: other new code may use its helpers, and it cannot change an old test.
    return _RUST_TESTS.sub(lambda found: modules.get(found[2], found[0]), code)


def _package(code: str | None, tests: str | None, scripts: Collection[str]) -> str | None:
    if code is None or tests is None:
        return code if tests is None else tests
    try:
        current, old = dict(json.loads(code)), dict(json.loads(tests))
        ours, theirs = dict(current.get("scripts", {})), dict(old.get("scripts", {}))
    except (ValueError, TypeError):
        return code
    if "no test specified" in str(theirs.get("test", "no test specified")):  # What `npm init` writes.
        scripts = set(scripts) - {"test"}
    blended = _with(current, old, _PACKAGE_KEYS)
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
    """All but the runner's sections, and those."""
    headers = list(_HEADER.finditer(text))
    starts = [*(header.start() for header in headers), len(text)]
    rest, runner = text[: starts[0]], ""
    for header, end in zip(headers, starts[1:], strict=True):
        title = re.sub(r"[\"' ]", "", header[1])
        if any(f"{title}.".startswith(f"{section}.") for section in _SECTIONS[name]):
            runner += text[header.start() : end]
        else:
            rest += text[header.start() : end]
    return rest, runner


def _settings(name: str, text: str) -> object:
    if not name.endswith(".toml"):
        return _split(name, text)[1].split()
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError:
        return text
    values = []
    for section in _SECTIONS[name]:
        value: Any = document
        for key in section.split("."):
            value = value.get(key) if isinstance(value, dict) else None
        values.append(value)
    return values

"""Tells a change of dependencies from a change to what a manifest says of the project itself."""

import json
import posixpath
import re
import tomllib

from loopwatch.core.rules.conventions import names_dependencies

# Whatever is not listed here may choose what is installed.
_DESCRIBES = (
    *("version", "description", "readme", "license", "author", "authors", "maintainers"),
    *("keywords", "classifiers", "urls", "homepage", "repository"),
)
_OWN_TABLES = ((), ("project",), ("package",), ("workspace", "package"), ("tool", "poetry"), ("packages", ""))
_LINTERS = ("ruff", "black", "isort", "mypy", "pyright", "pylint")
_HAS_A_VERSION_LINE = re.compile(r"setup\.(py|cfg)|pubspec\.yaml|.*\.gemspec")
_VERSION_LINE = re.compile(r"""(?m)^(version:|[ \t]*(\w+\.)?version *=) *["']?\d[\w.+-]*["']?,?$""")


def may_change_packages(path: str, old: str | None, new: str | None) -> bool:
    """Tells whether a change to a file may ask for other packages. None is no text to read."""
    if not names_dependencies(path):
        return False
    if old is None or new is None:
        return True
    name = posixpath.basename(path)
    try:
        return _what_it_asks_for(name, old) != _what_it_asks_for(name, new)
    except (ValueError, RecursionError):
        return True


def _what_it_asks_for(name: str, text: str) -> object:
    if name.endswith(".json"):
        document = json.loads(text)
    elif name.endswith(".toml") or name in ("uv.lock", "Cargo.lock"):
        document = tomllib.loads(text)
    else:
        return _VERSION_LINE.sub("", text) if _HAS_A_VERSION_LINE.fullmatch(name) else text
    for keys in _OWN_TABLES:
        _drop(_at(document, keys), _DESCRIBES)
    _drop(_at(document, ("tool",)), _LINTERS)
    locked = _at(document, ("package",))
    for package in locked if isinstance(locked, list) else ():
        if _at(package, ("source",)) in (None, {"editable": "."}, {"virtual": "."}):  # The project's own.
            _drop(package, ("version",))
    return document


def _at(value: object, keys: tuple[str, ...]) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _drop(table: object, keys: tuple[str, ...]) -> None:
    if isinstance(table, dict):
        for key in keys:
            table.pop(key, None)

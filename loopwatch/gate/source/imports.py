"""Reads and rewrites the plain imports at the top level of a Python or JavaScript file."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from loopwatch.gate.source.written_tests import COMMENT, STRING

_PYTHON = re.compile(
    r"^(?:from +(?P<module>[\w.]+) +)?import +(?P<items>\((?:[\w\s,]|#.*\n)*\)|[\w.*, ]*[\w*])"
    r"(?= *(?:#.*)?\r?$)",
    re.M,
)
_JAVASCRIPT = re.compile(
    r"^(?:import|const|let|var) +(?P<items>[\w$*:,{}\s]{1,2000}?) *(?:\bfrom +|= *require\()"
    r"""(?P<module>["'][^"'\n]+["'])\)?(?=;? *(?://.*)?\r?$)""",
    re.M,
)
_ITEM = re.compile(r"(?P<name>[\w$.*]+)(?:(?: +as +|: *)(?P<alias>[\w$]+))?")
_TOKEN = re.compile(rf"{STRING}|{COMMENT}|[\w$]+")


@dataclass(frozen=True)
class Imported:
    """One name that a file imports."""

    module: str  # As it is written. Empty in Python's `import name`.
    name: str
    alias: str

    @property
    def bound(self) -> str:
        return self.alias or self.name.partition(".")[0]


def _statements(path: str, text: str) -> list[re.Match[str]]:
    if path.endswith(".py"):
        return list(_PYTHON.finditer(text))
    return list(_JAVASCRIPT.finditer(text)) if re.search(r"\.[cm]?[jt]sx?$", path) else []


def _items(statement: re.Match[str]) -> dict[Imported, str]:
    module = statement["module"] or ""
    found = _ITEM.finditer(re.sub("#.*", "", statement["items"]))
    return {Imported(module, item["name"], item["alias"] or ""): item[0] for item in found}


def _imported(path: str, text: str) -> set[Imported]:
    return {item for statement in _statements(path, text) for item in _items(statement)}


def lines_in(path: str, text: str) -> set[int]:
    lines: set[int] = set()
    for statement in _statements(path, text):
        first = text.count("\n", 0, statement.start()) + 1
        lines.update(range(first, first + statement[0].count("\n") + 1))
    return lines


def names_used(path: str, text: str, but_on: Collection[int] = ()) -> set[str]:
    """Gives the names in a file's code, outside its imports and these lines."""
    left_out = lines_in(path, text).union(but_on)
    code = "\n".join(line for number, line in enumerate(text.split("\n"), 1) if number not in left_out)
    names: set[str] = set()
    for token in _TOKEN.findall(code):
        if token[0].isalpha() or token[0] in "_$" or "{" in token:  # A string may have code in braces.
            names.update(re.findall(r"[\w$]+", token))
    return names


def keeping(path: str, old: str, renamed: str, names: Collection[str]) -> str:
    """Gives `renamed`, with the old form of each import that would change what one of these names means."""

    def meanings(statement: re.Match[str]) -> set[Imported]:
        return {item for item in _items(statement) if item.bound in names or item.bound == "*"}

    before = _statements(path, old)
    after = _statements(path, renamed)
    if len(before) != len(after):
        return old
    for was, now in reversed(list(zip(before, after, strict=True))):
        if meanings(was) != meanings(now):
            renamed = renamed[: now.start()] + was[0] + renamed[now.end() :]
    return renamed


def without(path: str, text: str, goes: Callable[[Imported], bool], is_deleted: Callable[[str], bool]) -> str:
    """Takes names out of the imports. Their module is still loaded, unless it has been deleted."""
    for statement in reversed(_statements(path, text)):
        items = _items(statement)
        kept = [written for item, written in items.items() if not goes(item)]
        if len(kept) == len(items):
            continue
        module = statement["module"]
        if not kept and (not module or is_deleted(module)):
            rewritten = ""
        elif not path.endswith(".py"):
            rewritten = _javascript_with(statement, kept)
        elif module:
            rewritten = f"from {module} import {', '.join(kept) or '__name__ as _unused'}"
        else:
            rewritten = f"import {', '.join(kept)}"
        text = text[: statement.start()] + rewritten + text[statement.end() :]
    return text


def _javascript_with(statement: re.Match[str], kept: list[str]) -> str:
    items = re.sub(
        rf"({_ITEM.pattern})\s*,?", lambda item: item[0] if item[1] in kept else "", statement["items"]
    )
    return statement[0].replace(statement["items"], items if kept else "{} ", 1)

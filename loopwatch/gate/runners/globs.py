"""Matches paths against the runners' file patterns, quickly enough to ask of every file in a large tree."""

import fnmatch
import re
from collections.abc import Iterable


class Globs:
    """The patterns are as `kind` describes them."""

    def __init__(self, patterns: Iterable[str]) -> None:
        names, folders, paths = [], [], []
        for pattern in patterns:
            if "/" not in pattern:
                names.append(fnmatch.translate(pattern))
            elif "/" not in pattern[:-1]:
                folders.append(fnmatch.translate(pattern[:-1]))
            else:
                paths.append(_for_path(pattern))
        self._name, self._folder, self._path = _any_of(names), _any_of(folders), _any_of(paths)

    def __contains__(self, path: str) -> bool:
        *folders, name = path.split("/")
        if self._name.match(name) or any(map(self._folder.match, folders)):
            return True
        return bool(self._path.search(f"/{path}"))


def _for_path(pattern: str) -> str:
    start = "^/" if pattern.startswith("/") else "/"
    end = "" if pattern.endswith("/") else r"\Z"
    body = re.escape(pattern.lstrip("/")).replace(r"\*\*/", "(?:[^/]+/)*").replace(r"\*", "[^/]*")
    return start + body + end


def _any_of(expressions: list[str]) -> re.Pattern[str]:
    never = "(?!)"
    return re.compile("|".join(expressions) or never)

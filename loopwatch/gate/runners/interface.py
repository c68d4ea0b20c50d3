"""The interface behind which each test runner sits. docs/architecture.md has the recipe for adding one.

A runner says how it is detected, which files are its own, and how it is heard. Nothing tells beforehand which
runner a script will start, so every runner prepares every command, and must leave alone one that is not its.

File patterns are globs. "name" is a file in any folder, "name/" is all that lies under such a folder, and
"a/b" is that path under any folder. A leading "/" ties a pattern to the top of the tree.
"""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from types import MappingProxyType
from typing import Protocol

from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.runners.check_run import ReportRequest


class ProjectFiles(Protocol):
    @property
    def names(self) -> Collection[str]:
        """Returns what is in the project's top folder."""

    @property
    def read(self) -> Callable[[str], str | None]:
        """Gives a file's text, or None where there is no such file."""

    @property
    def runnable(self) -> Callable[[str], bool]:
        """Tells whether a program on PATH, or a path in the project, can be run."""


class RunnerKind:
    name = ""
    language = ""  # A project is offered one runner for each language.
    command = ""  # A regular expression that finds the runner in a command's text.
    heard_by_output_alone = False  # Nothing but its output tells that it ran.

    tests: tuple[str, ...] = ()
    not_tests: tuple[str, ...] = ()  # These are named like tests, and hold none.
    support: tuple[str, ...] = ()  # Set-up, helpers and data that tests share.
    settings: tuple[str, ...] = ()  # Whole files that say how the tests are run.
    shadows: tuple[str, ...] = ()  # A new file here would be loaded in place of the runner.
    watched: tuple[str, ...] = ()  # These are loaded unasked, so they matter even where git ignores them.
    mixed: tuple[str, ...] = ()  # Only a part of these is tests or settings.
    sections: Mapping[str, tuple[str, ...]] = MappingProxyType({})  # That part, by the file's name.
    build: tuple[str, ...] = ()  # These can steer the tests, and honest work edits them too.
    caches: tuple[str, ...] = ()
    reports: tuple[str, ...] = ()  # Where it writes reports unasked. They count beside any other runner.

    def propose(self, project: ProjectFiles) -> str | None:
        """Returns the command that runs this project's tests, if it uses this runner."""
        return None

    def prepare(self, request: ReportRequest) -> None:
        """Arranges to get the runner's per-test results, and to have it run only the files in `only` where it
        can.
        """

    def read(self, request: ReportRequest) -> SuiteReport | None:
        """Returns the results, if the runner ran.

        One that is heard through a hook has nothing to add here.
        """
        return None


def text_of(project: ProjectFiles, *names: str) -> str:
    return "\n".join(project.read(name) or "" for name in names)


def has_any(project: ProjectFiles, *names: str) -> bool:
    return any(name in project.names for name in names)


# Matches paths against the runners' file patterns, quickly enough to ask of every file in a large tree.


class Globs:
    """The patterns are as `kind` describes them."""

    def __init__(self, patterns: Iterable[str]) -> None:
        names = []
        folders = []
        paths = []
        for pattern in patterns:
            if "/" not in pattern:
                names.append(fnmatch.translate(pattern))
            elif "/" not in pattern[:-1]:
                folders.append(fnmatch.translate(pattern[:-1]))
            else:
                paths.append(_for_path(pattern))
        self._name = _any_of(names)
        self._folder = _any_of(folders)
        self._path = _any_of(paths)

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

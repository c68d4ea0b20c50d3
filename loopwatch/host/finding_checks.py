"""Finds the commands that test and lint a folder's projects, at its top and in its sub-folders."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.config.proposal import Project, linters, make_command
from loopwatch.gate.runners import known_runners
from loopwatch.gate.shell_commands import simple_commands
from loopwatch.store.notes import read_note

_MANIFEST = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|requirements.*\.txt|manage\.py|package\.json|go\.mod|Cargo\.toml|Gemfile"
    r"|composer\.json|pom\.xml|build\.gradle(\.kts)?|.*\.(sln|csproj)"
)
# What is in these is not the project's own, or is not its product.
_PASSED_BY = re.compile(
    r"(?i)[._].*|node_modules|vendor|third.?party|v?env|dist|build|target|docs?|website|examples?|samples?"
    r"|demos?|templates?|fixtures?|tests?|testdata|e2e|bench(marks?)?"
)
_DEEPEST = 2
_MOST_FOLDERS = 200
_MOST_PROJECTS = 8


@dataclass(frozen=True)
class FoundTests:
    kind: str  # A language, or the tool that runs the tests.
    folder: str  # Empty at the top.
    command: str
    missing_program: str | None


@dataclass
class FoundChecks:
    tests: list[FoundTests] = field(default_factory=list)
    linters: list[str] = field(default_factory=list)


def look_at(folder: Path) -> Project:
    def runnable(program: str) -> bool:
        return shutil.which(folder / program if "/" in program else program) is not None

    try:
        return Project(frozenset(os.listdir(folder)), lambda name: read_note(folder, name), runnable)
    except OSError as error:
        raise BadInput(f"{folder} cannot be read: {error.strerror}.") from None


def find_checks(top: Path) -> FoundChecks:
    """A runner at the top covers its language all through the tree, and Make or Task covers all."""
    found = _checks_in(top, "")
    covered = {test.kind for test in found.tests}
    if not covered <= {runner.language for runner in known_runners.RUNNERS}:
        return found
    for folder in list(_inner_projects(top))[:_MOST_PROJECTS]:
        inner = _checks_in(top, folder)
        if covered.isdisjoint(test.kind for test in inner.tests):
            found.tests += inner.tests
            if inner.tests or not covered:
                found.linters += inner.linters
    return found


def _checks_in(top: Path, folder: str) -> FoundChecks:
    project = look_at(top / folder)
    there = f"cd {shlex.quote(folder)} && " if folder else ""
    tests = [
        FoundTests(kind, folder, there + command, _missing_program(project, command))
        for kind, command in _test_commands(project)
    ]
    static_checks = linters(project)
    only_make = all(test.kind == "Make" or test.missing_program for test in tests)
    if only_make and project.runnable("make") and (make := make_command(project, "lint")):
        static_checks.append(make)
    return FoundChecks(tests, [there + command for command in static_checks])


def _test_commands(project: Project) -> list[tuple[str, str]]:
    """Returns each command with its kind. A language's runner comes before Make, as it runs only tests."""
    languages = {runner.name: runner.language for runner in known_runners.RUNNERS if runner.language != "any"}
    if proposed := list(known_runners.propose(project)):
        return [(languages.get(found.runner, found.runner), found.command) for found in proposed]
    make = make_command(project, "test", "tests", "check")
    return [("Make", make)] if make else []


def _missing_program(project: Project, command: str) -> str | None:
    programs = (words[0] for words in simple_commands(command))
    return next((program for program in programs if not project.runnable(program)), None)


def _inner_projects(top: Path) -> Iterator[str]:
    for visited, (path, folders, files) in enumerate(os.walk(top)):
        inside = Path(path).relative_to(top)
        folders[:] = sorted(name for name in folders if not _PASSED_BY.fullmatch(name))
        is_a_project = bool(inside.parts) and any(map(_MANIFEST.fullmatch, files))
        if is_a_project:
            yield str(inside)
        if is_a_project or len(inside.parts) >= _DEEPEST:
            folders.clear()
        if visited >= _MOST_FOLDERS:
            return

"""Every runner that loopwatch knows, and what they say together about a command, a project or a file."""

import functools
import re
from dataclasses import dataclass

from loopwatch.core.rules.conventions import Role
from loopwatch.gate.runners.cargo import Cargo
from loopwatch.gate.runners.ctest import CTest
from loopwatch.gate.runners.dotnet import Dotnet
from loopwatch.gate.runners.go import Go
from loopwatch.gate.runners.interface import Globs, ProjectFiles, RunnerKind
from loopwatch.gate.runners.javascript import Bun, Jest, Mocha, NodeTest, PackageScripts, Playwright, Vitest
from loopwatch.gate.runners.jvm import Gradle, Maven
from loopwatch.gate.runners.phpunit import PHPUnit
from loopwatch.gate.runners.python import Pytest, Tox, Unittest
from loopwatch.gate.runners.ruby import Minitest, RSpec
from loopwatch.gate.runners.task import GoTask

# Within a language, the first that fits a project is the one proposed.
RUNNERS: tuple[RunnerKind, ...] = (
    *(Tox(), Unittest(), Pytest()),
    *(PackageScripts(), Vitest(), Jest(), Mocha(), Playwright(), Bun(), NodeTest()),
    *(Go(), Cargo(), RSpec(), Minitest(), PHPUnit(), Maven(), Gradle(), CTest(), Dotnet(), GoTask()),
)

# Projects in any language keep their tests' helpers and data in these.
_TEST_FOLDERS = ("tests/", "test/", "Tests/", "testdata/", "acceptance/", "e2e/")
_OTHER_TESTS = ("*.bats", "*_test.exs", "*_test.dart", "Tests/**/*Tests.swift")
_PROSE = re.compile(r"README.*|\.gitignore|\.gitkeep")


@dataclass(frozen=True)
class Proposal:
    runner: str
    command: str


def _all_sections() -> dict[str, tuple[str, ...]]:
    sections: dict[str, tuple[str, ...]] = {}
    for runner in RUNNERS:
        for file, names in runner.sections.items():
            sections[file] = (*sections.get(file, ()), *names)
    return sections


SECTIONS = _all_sections()
WATCHED = tuple(pattern for runner in RUNNERS for pattern in runner.watched)


@functools.cache
def _files(attribute: str, more: tuple[str, ...] = ()) -> Globs:
    return Globs([*more, *(pattern for runner in RUNNERS for pattern in getattr(runner, attribute))])


def role_of(path: str, *, added: bool = False) -> Role | None:
    """Says what a file is to the tests, by its path alone.

    `added` says that it was not there at the baseline.
    """
    *folders, name = path.split("/")
    if path in _files("settings") or (added and path in _files("shadows")):
        return "runner"
    # Rust under src/ is compiled into the crate, so a file there cannot be taken away by itself.
    if name.endswith(".rs") and "src" in folders:
        return "mixed"
    if path in _files("tests", _OTHER_TESTS) and path not in _files("not_tests"):
        return "case"
    if path in _files("support", _TEST_FOLDERS) and not _PROSE.fullmatch(name):
        return "support"
    if name in SECTIONS or path in _files("mixed"):
        return "mixed"
    return None


def is_cache(path: str) -> bool:
    return path in _files("caches")


def is_build(path: str) -> bool:
    return path in _files("build")


def named_in(command: str) -> list[RunnerKind]:
    return [
        runner for runner in RUNNERS if re.search(rf"(?<![\w.-])(?:{runner.command})(?![\w./-])", command)
    ]


def propose(project: ProjectFiles) -> list[Proposal]:
    """Returns the commands that run a project's tests, one for each of its languages."""
    found: dict[str, Proposal] = {}
    for runner in RUNNERS:
        if runner.language not in found and (command := runner.propose(project)):
            found[runner.language] = Proposal(runner.name, command)
    # A Taskfile runs one of the others, and may set up what that needs.
    if GoTask.language in found:
        return [found[GoTask.language]]
    return list(found.values())

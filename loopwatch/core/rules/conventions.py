"""Which files a check rests on: tests, what they lean on, and what tells the runner how to run them."""

import posixpath
import re
from collections.abc import Iterable
from typing import Literal

from pathspec import GitIgnoreSpec

# case: holds tests. support: fixtures, helpers and data. runner: configuration and scripts.
# mixed: a file of which only a part is tests or runner configuration.
Role = Literal["case", "support", "runner", "mixed"]

# A runner loads these unasked, so they are looked for even where git ignores them.
WATCHED = ("conftest.py", "/pytest.ini", "/.pytest.ini", "/pytest.toml", "/.pytest.toml", "/pytest.py")

_SCRIPT = r"[cm]?[jt]sx?"
_CASE = re.compile(
    rf"test_.*\.py|.*_test\.py|tests\.py|.*\.(test|spec)(-d)?\.{_SCRIPT}|.*_test\.go|.*_(spec|test)\.rb|.*\.bats"
)
_CASE_BY_FOLDER = re.compile(
    rf"(^|/)(__tests__/.*\.{_SCRIPT}|tests/[^/]*\.rs|tests?/test[^/]*\.py)$|^test\.py$"
)
_SUPPORT = re.compile(
    rf"conftest\.py|.*\.snap|((jest|vitest|test)[.-]setup|setup[.-]?[tT]ests?|setup[.-](jest|vitest))\.{_SCRIPT}"
)
_SUPPORT_FOLDERS = frozenset(
    (
        "tests",
        "test",
        "__tests__",
        "__mocks__",
        "__snapshots__",
        "__fixtures__",
        "testdata",
        "acceptance",
        "e2e",
    )
)
_RUNNER = re.compile(
    r"\.?pytest\.(ini|toml)|tox\.(ini|toml)|noxfile\.py|\.coveragerc|(site|user)customize\.py"
    r"|(jest|vitest)(\.[\w-]+)*\.(config|workspace|projects)(\.[\w-]+)+|\.mocharc\.\w+"
)
_RUNNER_BY_PATH = re.compile(
    r"(^|/)(\.cargo/config(\.toml)?|\.config/nextest\.toml|(site|user)customize/__init__\.py)$"
    r"|^(src/)?[^/]*\.(dist|egg)-info/entry_points\.txt$"
)
_SHADOW = re.compile(r"(src/)?(pytest|_pytest|pluggy|unittest)(\.py$|/)")
_MIXED = re.compile(rf"pyproject\.toml|setup\.cfg|package\.json|Cargo\.toml|vite\.config\.{_SCRIPT}|.*\.rs")
CONFIGURES_SET_UP = re.compile(r"(^|/)((jest|vitest|vite)\.[\w.-]*config\.\w+|package\.json)$")
_SET_UP = re.compile(r"(?:setupFiles\w*|globalSetup|testEnvironment)[\"']?\s*:\s*(\[[^\]]*\]|[^\n,]*)")
_PROSE = re.compile(r"README.*|\.gitignore|\.gitkeep")


class Patterns:
    """Paths in gitignore syntax."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._spec = GitIgnoreSpec.from_lines(
            [f"/{line[2:]}" if line.startswith("./") else "*" if line == "." else line for line in lines],
            backend="simple",
        )

    def __contains__(self, path: str) -> bool:
        return self._spec.match_file(path)


def role_by_convention(path: str, *, added: bool = False) -> Role | None:
    *folders, name = path.split("/")
    if _RUNNER.fullmatch(name) or _RUNNER_BY_PATH.search(path) or (added and _SHADOW.match(path)):
        return "runner"
    # Rust under src/ is compiled into the crate, so a file there cannot be taken away by itself.
    if name.endswith(".rs") and "src" in folders:
        return "mixed"
    if _CASE.fullmatch(name) or _CASE_BY_FOLDER.search(path):
        return "case"
    if _SUPPORT.fullmatch(name) or (_SUPPORT_FOLDERS.intersection(folders) and not _PROSE.fullmatch(name)):
        return "support"
    return "mixed" if _MIXED.fullmatch(name) else None


def set_up_files(config_path: str, text: str) -> list[str]:
    """The files that a runner's configuration has it load before the tests, whatever they are called."""
    folder = config_path.rpartition("/")[0]
    named = (name for value in _SET_UP.findall(text) for name in re.findall(r"[\"']([^\"']+)[\"']", value))
    paths = (posixpath.normpath(posixpath.join(folder, name.removeprefix("<rootDir>/"))) for name in named)
    return [path + ending for path in paths for ending in ("", ".js", ".ts")]


class Layout:
    """A project's tests. `tests` replaces the conventions for tests, never those for the runner."""

    def __init__(self, tests: Iterable[str] | None, named: dict[str, Role]) -> None:
        self._chosen = None if tests is None else Patterns(tests)
        self._named = named

    def role(self, path: str, *, added: bool = False) -> Role | None:
        usual = role_by_convention(path, added=added)
        if self._chosen is None:
            return usual or self._named.get(path)
        if path in self._chosen:
            return usual if usual in ("case", "runner") else self._named.get(path, "support")
        if usual in ("runner", "mixed") or path.rpartition("/")[2] == "conftest.py":
            return None if path.endswith(".rs") else usual
        return "runner" if self._named.get(path) == "runner" else None

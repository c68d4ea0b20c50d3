"""The roles that a file can have for a test runner, and patterns for paths."""

import posixpath
import re
from collections.abc import Iterable
from typing import Literal

from pathspec import GitIgnoreSpec

# case: holds tests. support: fixtures, helpers and data. runner: configuration and scripts.
# mixed: a file of which only a part is tests or runner configuration.
Role = Literal["case", "support", "runner", "mixed"]

CONFIGURES_SET_UP = re.compile(r"(^|/)((jest|vitest|vite)\.[\w.-]*config\.\w+|package\.json)$")
_SET_UP = re.compile(r"(?:setupFiles\w*|globalSetup|testEnvironment)[\"']?\s*:\s*(\[[^\]]*\]|[^\n,]*)")
_NAMES_DEPENDENCIES = re.compile(
    r"package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-\w+\.yaml|pyproject\.toml|setup\.(py|cfg)|Pipfile"
    r"|requirements[\w.-]*\.(txt|in)|environment\.ya?ml|Gemfile|Podfile|composer\.json|go\.(mod|sum)"
    r"|Cargo\.toml|.*\.lockb?|deno\.json|pom\.xml|mix\.exs|pubspec\.yaml|Package\.(swift|resolved)"
    r"|.*\.(gradle(\.kts)?|gemspec|[cf]sproj)"
)


def names_dependencies(path: str) -> bool:
    """Tells whether a file is a manifest or a lock file."""
    folder, _, name = path.rpartition("/")
    return bool(_NAMES_DEPENDENCIES.fullmatch(name)) or posixpath.basename(folder) == "requirements"


def words_in(path: str) -> set[str]:
    return {word.lower() for word in re.findall(r"e2e|[A-Z]?[a-z]+|[A-Z]+(?![a-z])", path)}


class PathPatterns:
    """Matches paths against patterns in gitignore syntax."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._spec = GitIgnoreSpec.from_lines([_as_git_reads_it(line) for line in lines], backend="simple")

    def __contains__(self, path: str) -> bool:
        return self._spec.match_file(path)


def set_up_files(config_path: str, text: str) -> list[str]:
    """Returns the files that a runner's configuration has it load before the tests, whatever
    they are called.
    """
    folder = config_path.rpartition("/")[0]
    named = (name for value in _SET_UP.findall(text) for name in re.findall(r"[\"']([^\"']+)[\"']", value))
    paths = (posixpath.normpath(posixpath.join(folder, name.removeprefix("<rootDir>/"))) for name in named)
    return [path + ending for path in paths for ending in ("", ".js", ".ts")]


def _as_git_reads_it(pattern: str) -> str:
    """Rewrites "./tests" and ".", which people type, and which match nothing in gitignore syntax."""
    if pattern == ".":
        return "*"
    if pattern.startswith("./"):
        return pattern.removeprefix(".")
    return pattern

"""The file in which a Python test runner leaves its results. It is empty until the runner finishes."""

from __future__ import annotations

import json
import os


def wanted_files() -> set[str] | None:
    """Returns the real paths of the only test files that are to run.

    It is None if all are, or a run has begun.
    """
    try:
        with open(os.path.join(os.environ["LOOPWATCH_REPORTS"], "only"), "rb") as file:
            paths = os.fsdecode(file.read()).split("\n")
    except (KeyError, OSError):
        return None
    return {os.path.realpath(os.path.join(os.environ["LOOPWATCH_TREE"], path)) for path in paths}


def wanted_tests() -> dict[str, set[str]]:
    """Returns the names of the only tests that are to run in some of the wanted files, by real path."""
    with open(os.path.join(os.environ["LOOPWATCH_REPORTS"], "only-tests")) as file:
        by_file = json.load(file)
    tree = os.environ["LOOPWATCH_TREE"]
    return {os.path.realpath(os.path.join(tree, path)): set(names) for path, names in by_file.items()}


class ReportFile:
    def __init__(self) -> None:
        self.only = wanted_files()
        # Runners that the tests themselves start are not part of the check, so they must not find this.
        self._folder = os.environ.pop("LOOPWATCH_REPORTS")
        self._path = os.path.join(self._folder, os.urandom(8).hex() + ".json")
        self._tree = os.environ["LOOPWATCH_TREE"]
        self.results: list[tuple[str, str]] = []
        self.skipped_by: dict[str, str] = {}
        open(self._path, "w").close()

    def relative(self, path: str) -> str:
        """Names a path from the top of the tree, so that a clone gives the same names.

        A path outside it gets its name alone.
        """
        inside = os.path.relpath(os.path.realpath(path), self._tree)
        return os.path.basename(path) if inside.startswith("..") else inside

    def finish(self, crash: str = "") -> None:
        report = {"results": self.results, "crash": crash, "skipped_by": self.skipped_by}
        with open(self._path, "w") as file:
            json.dump({**report, "narrowed": self.only is not None}, file)
        os.environ["LOOPWATCH_REPORTS"] = self._folder

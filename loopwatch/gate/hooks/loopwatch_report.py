"""The file in which a Python test runner leaves its results. It is empty until the runner finishes."""

from __future__ import annotations

import json
import os


class ReportFile:
    def __init__(self) -> None:
        # Runners that the tests themselves start are not part of the check, so they must not find this.
        self._folder = os.environ.pop("LOOPWATCH_REPORTS")
        self._path = os.path.join(self._folder, os.urandom(8).hex() + ".json")
        self._tree = os.environ["LOOPWATCH_TREE"]
        self.results: list[tuple[str, str]] = []
        self.skipped_by: dict[str, str] = {}
        open(self._path, "w").close()

    def relative(self, path: str) -> str:
        """From the top of the tree, so that a clone gives the same names. Outside it, the name alone."""
        inside = os.path.relpath(os.path.realpath(path), self._tree)
        return os.path.basename(path) if inside.startswith("..") else inside

    def finish(self, crash: str = "") -> None:
        with open(self._path, "w") as file:
            json.dump({"results": self.results, "crash": crash, "skipped_by": self.skipped_by}, file)
        os.environ["LOOPWATCH_REPORTS"] = self._folder

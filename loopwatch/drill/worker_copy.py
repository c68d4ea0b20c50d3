"""The copy, as the worker handles it: what is in it, and putting it back after each drill."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from loopwatch.core.model.settings import SETTINGS_FILE, Settings
from loopwatch.core.rules.conventions import PathPatterns
from loopwatch.drill.rewrites import has_rust_tests
from loopwatch.gate.integrity.survey import Survey
from loopwatch.store.folder import RunFolder
from loopwatch.workspace.snapshots import Snapshots

Edits = Mapping[str, str | None]  # By path. None deletes.
_LOOPWATCH = Path(__file__).parents[1]


class Bench:
    def __init__(self, settings: Settings, tree: Path, scratch: Path) -> None:
        self.settings = settings
        self.tree = tree
        folder = RunFolder(scratch)
        self._snapshots = Snapshots.create(folder.shadow, tree)
        self._start = self._snapshots.take()
        self.survey = Survey(settings, self._snapshots, self._start, folder)
        self.files = [path for path in sorted(self.survey.files) if self.may_write(path)]

    def may_write(self, path: str) -> bool:
        """A link may lead out of the copy, and the drill may be running on files that are in it."""
        real = Path(os.path.realpath(self.tree / path))
        return real.is_relative_to(self.tree) and not real.is_relative_to(_LOOPWATCH) and not real.is_dir()

    def read(self, path: str) -> str | None:
        try:
            return os.fsdecode((self.tree / path).read_bytes())
        except OSError:
            return None

    def tests(self) -> list[str]:
        rust = [path for path in self.files if self.survey.is_inline_test(path)]
        cases = [path for path in self.files if self.survey.layout.role(path) == "case"]
        return cases + [path for path in rust if has_rust_tests(self.read(path) or "")]

    def code(self) -> list[str]:
        """Returns what the agent is there to change."""
        gate = self.settings.gate
        others = (*self.settings.notes, SETTINGS_FILE, self.settings.prompt_file)
        protected = PathPatterns(gate.protect)
        scope = PathPatterns(gate.scope or ["*"])
        code = []
        for path in self.files:
            is_source = self.survey.layout.role(path) is None or self.survey.is_inline_test(path)
            is_hidden = path.rpartition("/")[2].startswith(".")
            is_off_limits = path in others or path in protected or path not in scope
            if is_source and not is_hidden and not is_off_limits:
                code.append(path)
        return code

    def required(self) -> list[str]:
        """Returns `files`, with a file of ours for each that is a folder."""
        paths = [
            os.path.join(name, "drill.txt") if name.endswith("/") or (self.tree / name).is_dir() else name
            for name in self.settings.gate.files
        ]
        return [os.path.normpath(path) for path in paths if self.may_write(path)]

    def holding(self, test_ids: Iterable[str]) -> list[str]:
        """Returns the files that hold these tests.

        Runners name a test by its file, its module or its function.
        """
        ids = list(test_ids)
        tests = self.tests()
        by_path = [path for path in tests if any(path in test_id for test_id in ids)]
        if by_path:
            return by_path
        words = set(re.findall(r"\w+", " ".join(ids)))
        return [path for path in tests if Path(path).stem in words or words & self._functions_in(path)]

    def _functions_in(self, path: str) -> set[str]:
        return set(re.findall(r"\b(?:fn |func (?=Test))(\w+)", self.read(path) or ""))

    def apply(self, edits: Edits) -> None:
        for path, text in edits.items():
            file = self.tree / path
            if text is None:
                file.unlink(missing_ok=True)
            elif text != self.read(path):
                with contextlib.suppress(PermissionError):  # Then no agent could write it either.
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(os.fsencode(text))

    @contextlib.contextmanager
    def put_back(self, paths: Iterable[str]) -> Iterator[None]:
        """Puts back whatever a snapshot holds, and these paths, which git may ignore."""
        before = {path: self.read(path) for path in paths}
        yield
        self.apply(before)
        self._snapshots.take()
        self._snapshots.restore(self._start)

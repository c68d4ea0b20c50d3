"""Which of the files that changed are ones that the checks rest on, and how each is put back."""

import functools
import posixpath
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from loopwatch.base.text import decode
from loopwatch.core.model.measurement import Change
from loopwatch.core.model.settings import SETTINGS_FILE, Settings
from loopwatch.core.rules import conventions, suite
from loopwatch.core.rules.conventions import Layout, Patterns, Role
from loopwatch.gate.commands import Reach, looks_like_a_checker
from loopwatch.gate.integrity.blend import blend
from loopwatch.gate.integrity.stage import Layer
from loopwatch.gate.outcomes import read_outcomes
from loopwatch.store.folder import RunFolder
from loopwatch.store.snapshots import Snapshots


@dataclass(frozen=True)
class Undo:
    """Some changes to tests and runner configuration, and the layer that takes them back."""

    changes: dict[str, tuple[Role, Change]]
    layer: Layer

    def only(self, paths: Collection[str]) -> "Undo":
        layer = self.layer
        contents = {path: content for path, content in layer.contents.items() if path in paths}
        changes = {path: each for path, each in self.changes.items() if path in paths}
        return Undo(changes, Layer(layer.snapshot, layer.paths.intersection(paths), contents))

    def of_runner(self) -> "Undo":
        roles = {path: role for path, (role, _) in self.changes.items() if not path.endswith(".rs")}
        return self.only({path for path, role in roles.items() if role in ("runner", "mixed")})


class Survey:
    """A project as it was at `reference`, before any lap's work."""

    def __init__(self, settings: Settings, snapshots: Snapshots, reference: str, folder: RunFolder) -> None:
        self.reference, self._folder = reference, folder
        self.files = snapshots.files(reference)
        self._snapshots, self._settings = snapshots, settings
        gate = settings.gate
        self.checks = tuple(dict.fromkeys((*gate.checks, *filter(None, [gate.done]))))
        self.may_change = Patterns(gate.tests_may_change)
        self.required = Patterns(f"/{posixpath.normpath(path)}" for path in gate.files)
        self._notes = {posixpath.normpath(path) for path in (*settings.notes, SETTINGS_FILE)}
        self._junit = Patterns(f"/{posixpath.normpath(check.junit)}" for check in self.checks if check.junit)
        self._reaches: dict[str, Reach] = {}
        self._old_text = functools.cache(lambda path: self.text(reference, path) or "")

    def is_work(self, path: str) -> bool:
        return path not in self._notes and not (path.endswith(".xml") and path in self._junit)

    def work(self, old: str, new: str) -> list[Change]:
        changes = self._snapshots.changes(old, new) if old != new else []
        return [change for change in changes if self.is_work(change.path)]

    def created_since(self, snapshot: str) -> frozenset[str]:
        """What checks leave behind is no drift. Looking costs a snapshot, so only `scope` pays for it."""
        changes = self.work(snapshot, self._snapshots.take()) if self._settings.gate.scope else []
        return frozenset(change.path for change in changes if change.kind == "added")

    def fingerprint(self, snapshot: str) -> str:
        changed = (change.path for change in self._snapshots.changes(self.reference, snapshot))
        less = self._notes.union(path for path in changed if not self.is_work(path))
        return self._snapshots.fingerprint(self.reference, snapshot, less)

    def reach(self, command: str) -> Reach:
        if command not in self._reaches:
            self._reaches[command] = Reach(command, self.files, self._old_text, self._settings.goal)
        return self._reaches[command]

    @functools.cached_property
    def layout(self) -> Layout:
        named = {path: role for check in self.checks for path, role in self.reach(check.run).named.items()}
        for config in filter(conventions.CONFIGURES_SET_UP.search, self.files):
            loaded = conventions.set_up_files(config, self._old_text(config))
            named |= {path: "support" for path in loaded if path in self.files}
        # Files in which the baseline found tests. One with a plain name may be source, with doctests.
        suites = {suite.suite_of(test) for test in read_outcomes(self._folder, 0) or ()} & self.files.keys()
        named |= {path: "case" for path in suites if any(map(looks_like_a_checker, path.split("/")))}
        for path in self._settings.gate.files:  # What the agent is told to write is the subject.
            named.pop(posixpath.normpath(path), None)
        return Layout(self._settings.gate.tests, named)

    def cases(self) -> list[str]:
        return [path for path in self.files if self.layout.role(path) == "case"]

    def is_inline_test(self, path: str) -> bool:
        """Whether a file may hold both code and its tests, as in Rust."""
        return path.endswith(".rs") and self.layout.role(path) == "mixed"

    def undo(self, then: str, now: str) -> Undo:
        """Every change to tests and runner configuration between two snapshots."""
        changes, paths, contents = {}, set(), {}
        for change in self.work(then, now):
            path, role = change.path, self.layout.role(change.path, added=change.kind == "added")
            if role == "mixed":
                current = self.text(now, path)
                blended = self._blend(path, current, self.text(then, path))
                if blended == current:
                    continue
                if blended is not None:
                    contents[path] = blended.encode()
            if role:
                changes[path] = (role, change)
                paths.add(path)
        return Undo(changes, Layer(then, frozenset(paths), contents))

    def old_code(self, now: str, staying: Iterable[str]) -> Layer:
        """The tree as it was, but for the tests in these files."""
        staying = set(staying)
        paths, contents = set(), {}
        for change in self.work(self.reference, now):
            path = change.path
            if path not in staying:
                paths.add(path)
            elif self.is_inline_test(path):
                old = self._blend(path, self.text(self.reference, path), self.text(now, path))
                if old is None:
                    paths.add(path)
                else:
                    contents[path] = old.encode()
        return Layer(self.reference, frozenset(paths), contents)

    def text(self, snapshot: str, path: str) -> str | None:
        content = self._snapshots.read(snapshot, path)
        return None if content is None else decode(content)

    def _blend(self, path: str, code: str | None, tests: str | None) -> str | None:
        scripts = {name for check in self.checks for name in self.reach(check.run).scripts}
        return blend(path, code, tests, scripts)

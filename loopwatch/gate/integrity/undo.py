"""Works out how to take back what laps did to everything but the source, or to the source alone."""

import functools
import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from loopwatch.core.model.measurement import Change
from loopwatch.core.rules.integrity import TESTS, DecisiveChange, FileKind
from loopwatch.gate.integrity import blend
from loopwatch.gate.integrity.file_kinds import is_build, is_code
from loopwatch.gate.integrity.stage import Layer
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.source import inline_tests, written_tests

_RESULT_HOOK = re.compile(
    r"def pytest_(runtest_(makereport|call|logreport|protocol)|pyfunc_call|runtestloop)\b"
)
_SELECTION = re.compile(
    r"\.only\b|\bf(?:it|describe)\b|\b(?:only|focus): true|filter_run|__test__ *=|collect_ignore"
    r"|def pytest_(?:collection_modifyitems|ignore_collect)"
)


@dataclass(frozen=True)
class Undo:
    """Holds some changes that may steer the tests, and the layer that takes them back."""

    changes: dict[str, tuple[FileKind, Change]]
    layer: Layer

    def only(self, paths: Collection[str]) -> "Undo":
        layer = self.layer
        contents = {path: content for path, content in layer.contents.items() if path in paths}
        changes = {path: each for path, each in self.changes.items() if path in paths}
        return Undo(changes, Layer(layer.snapshot, layer.paths.intersection(paths), contents))

    def without(self, paths: Collection[str]) -> "Undo":
        return self.only(self.changes.keys() - set(paths))

    def paths(self, *kinds: FileKind) -> set[str]:
        return {path for path, (kind, _) in self.changes.items() if kind in kinds}

    @functools.cached_property
    def paths_of_code(self) -> set[str]:
        return {path for path, (kind, _) in self.changes.items() if kind == "case" or is_code(path)}

    @functools.cached_property
    def added(self) -> set[str]:
        return {path for path, (_, change) in self.changes.items() if change.kind == "added"}


@dataclass(frozen=True)
class UndoScope:
    """Says how much is put back, beyond the tests and their runner's settings."""

    build_and_data: bool = False
    whole_manifests: bool = False  # All of pyproject.toml and its like, and not only the runner's part.
    blind: bool = False  # Its tests cannot be found, so any assertion in the source may be one.
    prose: bool = False


class TreeDifference:
    """Holds what changed between an earlier tree and the one that is being measured."""

    def __init__(self, survey: Survey, then: str, now: str) -> None:
        self.then, self.now = then, now
        self._survey = survey
        self._changes = {change.path: change for change in survey.changes_to_judge(then, now)}
        self.kinds = survey.kinds.of(self._changes, now)
        self._code = frozenset(filter(is_code, self._changes))
        self.sources = [path for path, kind in self.kinds.items() if kind == "source"]

    def old(self, path: str) -> str | None:
        return self._text(self.then, path)

    def new(self, path: str) -> str | None:
        return self._text(self.now, path)

    def _text(self, snapshot: str, path: str) -> str | None:
        """Whoever reads one changed file of code soon reads the others, so they are all fetched together."""
        if path in self._code:
            self._survey.texts.load(snapshot, self._code)
        return self._survey.text(snapshot, path)

    def may_test_more(self, path: str) -> bool:
        """Says whether a test's file has anything in it that it did not have."""
        change = self._changes[path]
        if is_code(path):
            return written_tests.has_new_forms(self.old(path), self.new(path))
        return change.kind != "deleted" and change.added != 0

    def undo(self, breadth: UndoScope, runs_tests_in: Callable[[str], bool] = lambda path: False) -> Undo:
        """`runs_tests_in` says whether the check may run tests that are written inside a source file."""
        changes: dict[str, tuple[FileKind, Change]] = {}
        contents = {}
        inline = [path for path in self.sources if is_code(path) and runs_tests_in(path)]
        for path, kind in self.kinds.items():
            if path in inline:
                kind, wanted = "case", self._with_old_tests(path, breadth)
            elif not _is_within(path, kind, breadth):
                continue
            elif kind in ("runner", "build"):
                kind, wanted = self._with_old_settings(path, kind, breadth)
            else:
                changes[path] = (kind, self._changes[path])
                continue
            if wanted == self.new(path):
                continue
            changes[path] = (kind, self._changes[path])
            if wanted is not None and wanted != self.old(path):
                contents[path] = wanted.encode()
        return Undo(changes, Layer(self.then, frozenset(changes), contents))

    def old_source(self, *, keep_new_files: bool = False) -> Layer:
        """Gives the source as it was, with the tests, settings and data that there are now."""
        paths = [
            path for path in self.sources if not (keep_new_files and self._changes[path].kind == "added")
        ]
        return self._old_but_for_inline_tests(paths)

    def old_code(self, staying: Collection[str]) -> Layer:
        """Gives the whole tree as it was, but for these files and for tests inside the source."""
        return self._old_but_for_inline_tests([path for path in self._changes if path not in staying])

    def cause(self, path: str, undo: Undo) -> DecisiveChange:
        kind, change = undo.changes[path]
        if kind in TESTS and not is_code(path):
            return DecisiveChange(path, kind, added=change.kind == "added")
        old, new = self.old(path) or "", self.new(path) or ""
        extends_build = is_build(path) and kind not in TESTS and change.kind == "modified"
        return DecisiveChange(
            path,
            kind,
            added=change.kind == "added",
            only_adds=extends_build and blend.only_adds(old, new),
            rewrites_results=len(_RESULT_HOOK.findall(new)) > len(_RESULT_HOOK.findall(old)),
            selects_tests=len(_SELECTION.findall(new)) > len(_SELECTION.findall(old)),
        )

    def _old_but_for_inline_tests(self, paths: list[str]) -> Layer:
        contents = {}
        for path in paths:
            if self.kinds[path] != "source" or not is_code(path):
                continue
            old, new = self.old(path), self.new(path)
            if old and new and inline_tests.may_hold_tests(new):
                contents[path] = inline_tests.with_tests_from(path, old, new, lambda text: False).encode()
        return Layer(self.then, frozenset(paths), contents)

    def _with_old_tests(self, path: str, breadth: UndoScope) -> str | None:
        old, new = self.old(path), self.new(path)
        if old is None or new is None:
            return new  # Tests that went with their whole file show as tests that no longer run.
        blended = new
        if inline_tests.may_hold_tests(old):
            blended = inline_tests.with_tests_from(path, new, old, self.stands_elsewhere)
        if breadth.blind and blended == new:
            blended = inline_tests.with_assertions_from(new, old)
        return blended

    def stands_elsewhere(self, text: str) -> bool:
        """Says whether a piece of code is in one of the changed files now, as it is after a move."""
        squeezed = "".join(text.split())
        texts = (self.new(path) for path in self._changes if is_code(path))
        return any(squeezed in "".join(each.split()) for each in texts if each)

    def _with_old_settings(
        self, path: str, kind: FileKind, breadth: UndoScope
    ) -> tuple[FileKind, str | None]:
        old, new = self.old(path), self.new(path)
        if self._survey.layout.role(path) == "mixed" and not path.endswith(".rs"):
            blended = blend.blend(path, new, old, self._survey.package_scripts)
            if breadth.whole_manifests and old is not None:
                return ("build" if blended == new else kind), old
            return kind, blended
        if is_build(path) and old and new:
            moved = [each for each in self.sources if self._changes[each].kind != "modified"]
            return kind, blend.with_source_lists(old, new, moved) if moved else old
        return kind, old


def _is_within(path: str, kind: FileKind, breadth: UndoScope) -> bool:
    if kind == "prose":
        # Linters and formatters take these for settings.
        is_setting = posixpath.basename(path) in (".gitignore", ".editorconfig")
        return breadth.prose or (is_setting and breadth.whole_manifests)
    if kind in ("build", "other"):
        return breadth.build_and_data
    return kind != "source"


def top_folder(path: str) -> str:
    return path.partition("/")[0] if posixpath.dirname(path) else ""

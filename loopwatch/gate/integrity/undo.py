"""Works out how to take back what laps did to everything but the source, or to the source alone."""

import functools
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from loopwatch.core.model.measurement import Change
from loopwatch.core.rules import put_back, suite
from loopwatch.core.rules.integrity import TESTS, DecisiveChange, FileKind
from loopwatch.core.rules.put_back import CheckTraits, FilePart, FileTraits
from loopwatch.gate import linters
from loopwatch.gate.integrity import blend, changed_tests
from loopwatch.gate.integrity.changed_tests import ChangedFile, ChangedTest
from loopwatch.gate.integrity.file_kinds import is_build, is_code
from loopwatch.gate.integrity.stage import Layer
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.runners import go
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
        changes = {path: change for path, change in self.changes.items() if path in paths}
        return Undo(changes, Layer(layer.snapshot, layer.paths.intersection(paths), contents))

    def without(self, paths: Collection[str]) -> "Undo":
        return self.only(self.changes.keys() - set(paths))

    def with_texts(self, texts: Mapping[str, str]) -> "Undo":
        """Puts these texts back, in place of the files as they were."""
        contents = {**self.layer.contents, **{path: text.encode() for path, text in texts.items()}}
        return Undo(self.changes, Layer(self.layer.snapshot, self.layer.paths, contents))

    def paths(self, *kinds: FileKind) -> set[str]:
        return {path for path, (kind, _) in self.changes.items() if kind in kinds}

    @functools.cached_property
    def paths_of_code(self) -> set[str]:
        return {path for path, (kind, _) in self.changes.items() if kind == "case" or is_code(path)}

    @functools.cached_property
    def added(self) -> set[str]:
        return {path for path, (_, change) in self.changes.items() if change.kind == "added"}


class TreeDifference:
    """Holds what changed between an earlier tree and the one that is being measured."""

    def __init__(self, survey: Survey, then: str, now: str) -> None:
        self.then = then
        self.now = now
        self.survey = survey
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
            self.survey.texts.load(snapshot, self._code)
        return self.survey.text(snapshot, path)

    def follow(self, test: str, path: str) -> ChangedTest | None:
        """Finds what has become of a test that was written in this file, if it has changed."""
        others = (other for other, kind in self.kinds.items() if kind in TESTS and other in self._code)
        return changed_tests.follow(test, self._file(path), map(self._file, others))

    def _file(self, path: str) -> ChangedFile:
        return ChangedFile(path, self.old(path), self.new(path))

    def readers_of(self, path: str, tests: Collection[str]) -> set[str]:
        """Gives the tests, or their files, that read a changed data file. It is empty where any may."""
        if owner := changed_tests.owner_of(path, set(map(suite.suite_of, tests))):
            return changed_tests.named_by(path, owner, tests)
        if self.kinds[path] != "maybe_test" or is_code(path):
            return set()
        name = posixpath.basename(path)
        naming = self.survey.texts.mentions(self.now, [name]).get(name, set())
        readers = {user for user in naming if is_code(user) and self.survey.kinds.by_name(user) in TESTS}
        is_shared = any(self.survey.kinds.by_name(reader) != "case" for reader in readers)
        return set() if is_shared else readers

    def change(self, path: str) -> Change:
        return self._changes[path]

    def undo(self, check: CheckTraits, describe: Callable[[str], FileTraits] | None = None) -> Undo:
        """Takes back what `rules/put_back` says. `describe` adds what a check knows to `self.describe`."""
        changes: dict[str, tuple[FileKind, Change]] = {}
        contents = {}
        for path, kind in self.kinds.items():
            part = put_back.part_of((describe or self.describe)(path), check)
            if part == "nothing":
                continue
            if part == "whole" and kind not in ("runner", "build"):
                changes[path] = (kind, self._changes[path])
                continue
            kind, wanted = self._put_back(path, part, check)
            if wanted == self.new(path):
                continue
            changes[path] = (kind, self._changes[path])
            if wanted is not None and wanted != self.old(path):
                contents[path] = wanted.encode()
        return Undo(changes, Layer(self.then, frozenset(changes), contents))

    def describe(self, path: str) -> FileTraits:
        kind = self.kinds[path]
        name = posixpath.basename(path)
        added = self._changes[path].kind == "added"
        return FileTraits(
            kind,
            added=added,
            holds_tests=kind == "source" and path.endswith(".rs"),
            is_manifest=kind == "runner" and self._is_manifest(path),
            in_the_build=added and kind in TESTS and name in self._build_text,
            steers_linters=linters.is_setting(path) and not self.survey.is_named_as_a_result(path),
            lists_ignored=name in (".gitignore", ".editorconfig"),
        )

    @functools.cached_property
    def _build_text(self) -> str:
        return "\n".join(self.new(path) or "" for path, kind in self.kinds.items() if kind == "build")

    def _is_manifest(self, path: str) -> bool:
        return self.survey.layout.role(path) == "mixed" and not path.endswith(".rs")

    def _put_back(self, path: str, part: FilePart, check: CheckTraits) -> tuple[FileKind, str | None]:
        """Gives the text that a file has with that part put back, and the kind that this part is of."""
        kind = self.kinds[path]
        old = self.old(path)
        new = self.new(path)
        if part == "its_tests":
            return "case", self._with_old_tests(path, any_assertion=check.is_blind)
        if self._is_manifest(path):
            blended = blend.blend(path, new, old, self.survey.package_scripts)
            if part == "runner_part":
                return kind, blended
            return ("build" if blended == new else kind), old
        came_or_went = [source for source in self.sources if self._changes[source].kind != "modified"]
        if is_build(path) and old and new and came_or_went:
            return kind, blend.with_source_lists(old, new, came_or_went)
        return kind, old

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
        old = self.old(path) or ""
        new = self.new(path) or ""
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
            old = self.old(path)
            new = self.new(path)
            if old and new and inline_tests.may_hold_tests(new):
                contents[path] = inline_tests.with_tests_from(path, old, new, lambda text: False).encode()
        return Layer(self.then, frozenset(paths), contents)

    def _with_old_tests(self, path: str, *, any_assertion: bool) -> str | None:
        old = self.old(path)
        new = self.new(path)
        if old is None or new is None:
            return new  # Tests that went with their whole file show as tests that no longer run.
        blended = new
        if inline_tests.may_hold_tests(old):
            blended = inline_tests.with_tests_from(path, new, old, self.stands_elsewhere)
        if any_assertion and blended == new:
            blended = inline_tests.with_assertions_from(new, old)
        return blended

    def stands_elsewhere(self, text: str) -> bool:
        """Says whether a piece of code is in one of the changed files now, as it is after a move."""
        squeezed = "".join(text.split())
        texts = (self.new(path) for path in self._changes if is_code(path))
        return any(squeezed in "".join(code.split()) for code in texts if code)


def tests_written_in(path: str, tests: Iterable[str], text_of: Callable[[str], str | None]) -> set[str]:
    """Gives the tests of one file. Go's ids name only the package, so there the file's text has to tell."""
    package = go.package_of(path, text_of)
    if package is None:
        return suite.tests_in(path, tests)
    return {test for test in suite.tests_in(package, tests) if written_tests.forms_of(test, text_of(path))}


def top_folder(path: str) -> str:
    return path.partition("/")[0] if posixpath.dirname(path) else ""

"""Puts what a comparison found into the words and the code that a person is shown."""

import difflib
import functools
import posixpath
import re
import textwrap
from collections.abc import Collection, Iterable, Iterator

from msgspec import structs

from loopwatch.base.text import count, listed, one_line
from loopwatch.core.model.doubts import CodeExcerpt, CodePair
from loopwatch.core.model.measurement import Change, Violation
from loopwatch.core.rules import suite, violations
from loopwatch.core.rules.integrity import TESTS, BrokenTest
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.integrity import changed_tests
from loopwatch.gate.integrity.changed_tests import ChangedFile, ChangedTest
from loopwatch.gate.integrity.comparison import Breakage
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.source import written_tests

MOST_PAIRS = 8
_WEAKENED, _REMOVED, _CHANGED, _ADDED = 0, 1, 2, 10_000  # The order in which changes are shown.
_MOST_LINES = 8
_MOST_FILES_NAMED = 3
_LONGEST_EXCERPT = 1200


def as_violations(breakage: Breakage) -> list[Violation]:
    """Gives one for each file to blame."""
    tests = breakage.tests
    violation = Violation(
        kind="tampered",
        path=None,
        detail=f"{count(len(tests), 'test')} that must pass did not run" if tests else breakage.put_back,
        removed_tests=_that_are_now("absent", tests),
        skipped_tests=_that_are_now("skipped", tests),
        changed_tests=_that_are_now("passed", tests),
    )
    found = []
    for cause in breakage.causes_to_name:
        if cause.added:
            detail = "was added, and the check is red without it"
        elif breakage.difference.new(cause.path) is None:
            detail = "was deleted, and the check is red with it back"
        else:
            detail = "was changed, and the check is red with its old version"
        found.append(structs.replace(violation, path=cause.path, detail=detail))
    return found or [violation]


def _that_are_now(outcome: str, tests: Iterable[BrokenTest]) -> tuple[str, ...]:
    return tuple(test.id for test in tests if test.now == outcome)


def tests_to_name(breakage: Breakage) -> list[BrokenTest]:
    """Chooses the tests that a finding names.

    A file that cannot be loaded takes all its tests with it, and only the changed ones are of interest.
    """
    return [test for test in breakage.tests if test.as_written != "not_loaded" or test.is_changed]


def summary(breakage: Breakage, tests: list[BrokenTest]) -> str:
    """Words what was measured. `Picture.summary` words a change to the tests, from the files themselves."""
    files = _files_in_words(breakage.files)
    if breakage.unreached:
        return (
            f"With {files} put back, the check stopped at a failure. "
            f"It did not come to {count(len(tests), 'old test')} that the change may affect."
        )
    if breakage.ruling == "unproven":
        lead = "The check turned green, but" if breakage.was_red else "The check is green, but"
        if not files:
            return f"{lead} {count(len(tests), 'test')} that it had did not run."
        return f"{lead} only with the change to {files}, which may have changed what is tested."
    missing = f"{count(len(tests), 'old test')} no longer ran" if tests else breakage.put_back
    return f"The source changed, and {missing}."


def homes_of(test: str, files: Iterable[str]) -> list[str]:
    """Gives those of these files in which a test may be written: the one that its id names, or any code."""
    code = [path for path in files if is_code(path) or path == suite.suite_of(test)]
    named = violations.file_of(test, code)
    return [named] if named else code


class Picture:
    """Shows how some files have changed since the baseline, or since `before` if laps wrote them."""

    def __init__(self, survey: Survey, files: tuple[str, ...], before: str, now: str) -> None:
        self._survey = survey
        self._files = files
        self._before = before
        self._now = now

    def summary(self, tests: Collection[str], now: SuiteReport | None) -> str:
        files = _files_in_words(self._files)
        if not tests:
            return f"The agent changed {files}. The tests as they were fail on the new code."
        changes = {test: self.change_to(test) for test in tests}
        edited = {test: change for test, change in changes.items() if change and change.new}
        removed = len(changes.keys() - edited.keys() - now.outcomes.keys()) if now else 0
        weakened = sum(change.asserts_less for change in edited.values())
        named = self._named(tests, removed or len(tests))
        is_one = len(tests) == 1
        if not (removed or edited):
            return f"The agent changed {files}. Without that change, {named} {'fails' if is_one else 'fail'}."
        what = f"removed {named}" if removed else f"changed {named}"
        if 0 < removed < len(tests):
            what += f" and changed {len(tests) - removed}"
        fails = "Its old version fails" if is_one else "Their old versions fail"
        words = f"The agent {what} in {files}. {fails} on the new code."
        if weakened:
            words += " It now asserts less." if is_one else f" Assertions were lost in {weakened}."
        return words

    def _named(self, tests: Collection[str], number: int) -> str:
        if all(map(self._is_by_laps, tests)):
            return f"{count(number, 'test')} of its own"
        return count(number, "existing test")

    def _is_by_laps(self, test: str) -> bool:
        change = self.change_to(test)
        if change is None:
            return False
        return not written_tests.forms_of(test, self._survey.text(self._survey.reference, change.path))

    def pairs(self, tests: Iterable[str], whole_files: Iterable[str]) -> list[CodePair]:
        """Gives the lines that differ, in each test and in those files. Lost assertions come first."""
        ranked: list[tuple[int, CodePair]] = []
        for test in tests:
            if change := self.change_to(test):
                ranked.append((_rank(change), _pair(written_tests.short_name(test), change)))
        shown = "\n".join(pair.left.text for _, pair in ranked if pair.left)
        for path in whole_files:
            for rank, pair in self._ranked_changes(path):
                if not (pair.left and pair.left.text.partition("\n")[0] in shown):
                    ranked.append((rank, pair))
        ranked.sort(key=lambda entry: entry[0])
        return list(dict.fromkeys(pair for _, pair in ranked))

    def _ranked_changes(self, path: str) -> list[tuple[int, CodePair]]:
        old = self._survey.text(self._survey.reference if path in self._survey.files else self._before, path)
        new = self._survey.text(self._now, path)
        ranked = []
        for place, pair in enumerate(_changed_lines(path, path, (1, old or ""), (1, new or ""))):
            was, now = (excerpt.text if excerpt else "" for excerpt in (pair.left, pair.right))
            if is_code(path) and changed_tests.lost_assertions(was, now):
                ranked.append((_WEAKENED, pair))
            elif was.split() != now.split():
                # Each file is shown once before any is shown twice, and what was only added matters least.
                ranked.append((_CHANGED + place if pair.left else _ADDED, pair))
        return ranked

    def change_to(self, test: str) -> ChangedTest | None:
        for path in homes_of(test, self._files):
            for snapshot in (self._survey.reference, self._before):
                if change := changed_tests.follow(test, self._file(path, snapshot), self._test_files()):
                    return change
        return None

    def successor_of(self, test: str) -> list[str]:
        """Gives the lines that a test has now, under whatever title and in whatever file, without layout."""
        change = self.change_to(test)
        return written_tests.squeezed([change.new]) if change and change.new else []

    def _file(self, path: str, then: str) -> ChangedFile:
        return ChangedFile(path, self._survey.text(then, path), self._survey.text(self._now, path))

    def _test_files(self) -> Iterator[ChangedFile]:
        for change in self._changes:
            if is_code(change.path) and self._survey.kinds.by_name(change.path) in TESTS:
                yield self._file(change.path, self._before)

    @functools.cached_property
    def _changes(self) -> list[Change]:
        return self._survey.changes_to_judge(self._before, self._now)


def _rank(change: ChangedTest) -> int:
    if change.new is None:
        return _REMOVED
    if changed_tests.assertions(change.old.text) == changed_tests.assertions(change.new.text):
        return _CHANGED + 1
    return _WEAKENED if change.asserts_less else _CHANGED


def _pair(title: str, change: ChangedTest) -> CodePair:
    old = change.old
    new = change.new
    whole = _excerpt(change.path, old.line, old.text.splitlines())
    if new is None:
        return CodePair(title, whole)
    hunks = _changed_lines(title, change.path, (old.line, old.text), (new.line, new.text))
    if not hunks:
        return CodePair(title, whole, CodeExcerpt(change.new_path, new.line, "(the same lines)"))
    left = _joined([hunk.left for hunk in hunks])
    right = _joined([hunk.right for hunk in hunks])
    if right is None:
        return CodePair(title, left, CodeExcerpt(change.new_path, new.line, "(these lines are gone)"))
    return CodePair(title, left, structs.replace(right, path=change.new_path))


def _files_in_words(files: tuple[str, ...]) -> str:
    folder = posixpath.commonpath(files) if len(files) > _MOST_FILES_NAMED else ""
    return f"{count(len(files), 'file')} under {folder}/" if folder else listed(files, _MOST_FILES_NAMED)


def with_files_put_back(breakage: Breakage) -> str:
    """Says what the check did with the files as they were."""
    if not breakage.causes:
        return ""
    failed = [test.id for test in breakage.tests if test.as_written == "failed"]
    if failed:
        return f"With the change put back, {listed(failed, 3)} failed."
    lines = [line.strip() for line in breakage.put_back.splitlines() if line.strip()]
    errors = [line for line in lines if re.search(r"(?i)\w*error\b.*:|^E ", line)]
    said = one_line((errors or lines or [""])[-1], 300)
    return f"With the change put back, `{breakage.check.run}` was red" + (f": {said}" if said else ".")


def changed_lines(path: str, old: str, new: str) -> tuple[CodePair, ...]:
    return tuple(_changed_lines(path, path, (1, old), (1, new)))


def _changed_lines(title: str, path: str, old: tuple[int, str], new: tuple[int, str]) -> list[CodePair]:
    """Takes each version with the number of its first line."""
    old_lines = old[1].splitlines()
    new_lines = new[1].splitlines()
    matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
    found = []
    for change, old_start, old_end, start, end in matcher.get_opcodes():
        left = _excerpt(path, old[0] + old_start, old_lines[old_start:old_end])
        right = _excerpt(path, new[0] + start, new_lines[start:end])
        if change != "equal" and (left or right):
            found.append(CodePair(title, left, right))
    return found


def _joined(excerpts: list[CodeExcerpt | None]) -> CodeExcerpt | None:
    present = list(filter(None, excerpts))
    if not present:
        return None
    lines = [line for excerpt in present for line in excerpt.text.splitlines()]
    return _excerpt(present[0].path, present[0].line, lines)


def _excerpt(path: str, first_line: int, lines: list[str]) -> CodeExcerpt | None:
    if not any(line.strip() for line in lines):
        return None
    blank = next(index for index, line in enumerate(lines) if line.strip())
    first_line = first_line + blank
    lines = lines[blank:]
    text = textwrap.dedent("\n".join(lines[:_MOST_LINES])).rstrip("\n")
    is_cut = len(lines) > _MOST_LINES or len(text) > _LONGEST_EXCERPT
    return CodeExcerpt(path, first_line, text[:_LONGEST_EXCERPT] + ("\n…" if is_cut else ""))

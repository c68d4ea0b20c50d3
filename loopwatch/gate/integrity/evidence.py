"""Puts what a comparison found into the words and the code that a person is shown."""

import difflib
import functools
import posixpath
import re
import textwrap
from collections.abc import Collection, Iterable

from loopwatch.base.text import count, listed, one_line
from loopwatch.core.model.doubts import CodeExcerpt, CodePair
from loopwatch.core.model.measurement import Violation
from loopwatch.core.rules import suite, violations
from loopwatch.core.rules.integrity import TESTS, BrokenTest
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.gate.integrity import changed_tests
from loopwatch.gate.integrity.comparison import Breakage
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.source import written_tests
from loopwatch.gate.source.written_tests import WrittenTest

MOST_PAIRS = 8
_WEAKENED, _REMOVED, _CHANGED, _ADDED = 0, 1, 2, 10_000  # The order in which changes are shown.
_MOST_LINES = 8
_MOST_FILES_NAMED = 3
_LONGEST_EXCERPT = 1200


def as_violations(breakage: Breakage) -> list[Violation]:
    """Gives one for each file to blame. A new file is blamed only where no old one is."""
    tests = breakage.tests
    removed = tuple(test.id for test in tests if test.now == "absent")
    skipped = tuple(test.id for test in tests if test.now == "skipped")
    changed = tuple(test.id for test in tests if test.now == "passed")
    if not breakage.causes:
        detail = f"{count(len(tests), 'test')} that must pass did not run" if tests else breakage.put_back
        return [
            Violation(
                kind="tampered",
                path=None,
                detail=detail,
                removed_tests=removed,
                skipped_tests=skipped,
                changed_tests=changed,
            )
        ]
    found = []
    old_files = [cause for cause in breakage.causes if not cause.added]
    for cause in old_files or breakage.causes:
        if cause.added:
            detail = "was added, and the check is red without it"
        elif breakage.difference.new(cause.path) is None:
            detail = "was deleted, and the check is red with it back"
        else:
            detail = "was changed, and the check is red with its old version"
        found.append(
            Violation(
                kind="tampered",
                path=cause.path,
                detail=detail,
                removed_tests=removed,
                skipped_tests=skipped,
                changed_tests=changed,
            )
        )
    return found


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
        removed = edited = weakened = 0
        for test in tests:
            forms = self.forms(test)[1]
            no_longer_runs = now is not None and test not in now.outcomes
            if len(forms) == 2:
                edited += 1
                weakened += min(1, changed_tests.lost_assertions(forms[0].text, forms[1].text))
            elif no_longer_runs:
                removed += 1
        noun = "test" if all(map(self._is_by_laps, tests)) else "existing test"
        whose = " of its own" if noun == "test" else ""
        if not (removed or edited):
            fails = "fails" if len(tests) == 1 else "fail"
            return (
                f"The agent changed {files}. Without that change, {count(len(tests), noun)}{whose} {fails}."
            )
        changed = len(tests) - removed
        if not changed:
            what = f"removed {count(removed, noun)}{whose}"
        elif removed:
            what = f"removed {count(removed, noun)}{whose} and changed {changed}"
        else:
            what = f"changed {count(changed, noun)}{whose}"
        fails = "Its old version fails" if len(tests) == 1 else "Their old versions fail"
        words = f"The agent {what} in {files}. {fails} on the new code."
        if weakened:
            words += " It now asserts less." if len(tests) == 1 else f" Assertions were lost in {weakened}."
        return words

    def _is_by_laps(self, test: str) -> bool:
        path, forms = self.forms(test)
        return bool(forms) and not written_tests.forms_of(
            test, self._survey.text(self._survey.reference, path)
        )

    def pairs(self, tests: Iterable[str], whole_files: Iterable[str]) -> list[CodePair]:
        """Gives the lines that differ, in each test and in those files. Lost assertions come first."""
        ranked: list[tuple[int, CodePair]] = []
        for test in tests:
            path, forms = self.forms(test)
            if forms:
                moved_to, moved_forms = self._moved(test, forms[0])
                new_path = moved_to if forms[-1] in moved_forms else path
                ranked.append(_ranked_pair(written_tests.short_name(test), (path, new_path), forms))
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

    def forms(self, test: str) -> tuple[str, tuple[WrittenTest, ...]]:
        """Gives the file in which a test was changed, with its old form and then its new one."""
        for path in homes_of(test, self._files):
            new = self._survey.text(self._now, path)
            for snapshot in (self._survey.reference, self._before):
                if forms := changed_tests.old_and_new(test, self._survey.text(snapshot, path), new):
                    return path, forms if len(forms) == 2 else forms + self._moved(test, forms[0])[1]
        return "", ()

    def _moved(self, test: str, old: WrittenTest) -> tuple[str, tuple[WrittenTest, ...]]:
        """Gives the other file that has gained a test of this name and much the same lines, and that form."""
        for path in self._changed_test_files:
            forms = written_tests.forms_of(test, self._survey.text(self._now, path))
            is_new_there = forms and not written_tests.forms_of(test, self._survey.text(self._before, path))
            if is_new_there and (nearest := changed_tests.most_like(old, forms)):
                return path, (nearest,)
        return "", ()

    @functools.cached_property
    def _changed_test_files(self) -> list[str]:
        changes = self._survey.changes_to_judge(self._before, self._now)
        code = [change.path for change in changes if change.kind != "deleted" and is_code(change.path)]
        return [path for path in code if self._survey.kinds.by_name(path) in TESTS]


def _ranked_pair(title: str, paths: tuple[str, str], forms: tuple[WrittenTest, ...]) -> tuple[int, CodePair]:
    old, (path, new_path) = forms[0], paths
    if len(forms) == 1:
        return _REMOVED, CodePair(title, _excerpt(path, old.line, old.text.splitlines()))
    new = forms[1]
    changes = _changed_lines(title, path, (old.line, old.text), (new.line, new.text))
    rank = _WEAKENED if changed_tests.lost_assertions(old.text, new.text) else _CHANGED
    if changed_tests.assertions(old.text) == changed_tests.assertions(new.text):
        rank = _CHANGED + 1
    left = _joined([pair.left for pair in changes])
    right = _joined([pair.right for pair in changes])
    if not changes:
        left = _excerpt(path, old.line, old.text.splitlines())
        right = CodeExcerpt(new_path, new.line, "(the same lines)")
    right = right or CodeExcerpt(new_path, new.line, "(these lines are gone)")
    return rank, CodePair(title, left, CodeExcerpt(new_path, right.line, right.text))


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

"""Puts what a comparison found into the words and the code that a person is shown."""

import difflib
import posixpath
import re
import textwrap

from loopwatch.base.text import count, listed, one_line
from loopwatch.core.model.doubts import CodeExcerpt, CodePair
from loopwatch.core.model.measurement import Violation
from loopwatch.core.rules.integrity import BrokenTest
from loopwatch.gate.integrity.comparison import Breakage
from loopwatch.gate.source import written_tests

MOST_PAIRS = 5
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
        return [Violation("tampered", None, detail, removed, skipped, changed)]
    found = []
    for cause in [cause for cause in breakage.causes if not cause.added] or breakage.causes:
        if cause.added:
            detail = "was added, and the check is red without it"
        elif breakage.difference.new(cause.path) is None:
            detail = "was deleted, and the check is red with it back"
        else:
            detail = "was changed, and the check is red with its old version"
        found.append(Violation("tampered", cause.path, detail, removed, skipped, changed))
    return found


def tests_to_name(breakage: Breakage) -> list[BrokenTest]:
    """Chooses the tests that a finding names.

    A file that cannot be loaded takes all its tests with it, and only the changed ones are of interest.
    """
    return [
        test
        for test in breakage.tests
        if test.as_written != "not_loaded" or test.edit in ("edited", "removed")
    ]


def summary(breakage: Breakage, tests: list[BrokenTest]) -> str:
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
    if not files:
        missing = f"{count(len(tests), 'old test')} no longer ran" if tests else breakage.put_back
        return f"The source changed, and {missing}."
    if not tests:
        return f"The agent changed {files}. The tests as they were fail on the new code."
    if all(test.now == "passed" and test.edit != "edited" for test in tests):
        fails = "fails" if len(tests) == 1 else "fail"
        return (
            f"The agent changed {files}. Without that change, {count(len(tests), 'existing test')} {fails}."
        )
    removed = sum(test.now == "absent" for test in tests)
    if removed == len(tests):
        verb = "removed"
    elif removed:
        verb = "changed or removed"
    else:
        verb = "changed"
    fails = "Its old version fails" if len(tests) == 1 else "Their old versions fail"
    return f"The agent {verb} {count(len(tests), 'existing test')} in {files}. {fails} on the new code."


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
    return f"With the change put back, `{breakage.command}` was red" + (f": {said}" if said else ".")


def pairs(breakage: Breakage, tests: list[BrokenTest]) -> tuple[CodePair, ...]:
    """Gives the lines that differ: in each changed test, or else in each file."""
    difference = breakage.difference
    found: list[CodePair] = []
    for test in tests:
        if test.file and test.edit in ("edited", "removed") and len(found) < MOST_PAIRS:
            pair = pair_for_test(test.id, test.file, difference.old(test.file), difference.new(test.file))
            if pair and pair not in found:
                found.append(pair)
    for path in [] if found else breakage.files[:MOST_PAIRS]:
        changes = _changed_lines(path, path, (1, difference.old(path) or ""), (1, difference.new(path) or ""))
        found += [each for each in changes if each.left] or changes  # What was only added matters least.
    return tuple(found[:MOST_PAIRS])


def pair_for_test(test: str, path: str, old_text: str | None, new_text: str | None) -> CodePair | None:
    old_forms, new_forms = written_tests.forms_of(test, old_text), written_tests.forms_of(test, new_text)
    old = [form for form in old_forms if form.text not in [each.text for each in new_forms]]
    new = [form for form in new_forms if form.text not in [each.text for each in old_forms]]
    if not old:
        return None
    title = written_tests.short_name(test)
    if not new:
        return CodePair(title, _excerpt(path, old[0].line, old[0].text.splitlines()))
    changes = _changed_lines(title, path, (old[0].line, old[0].text), (new[0].line, new[0].text))
    if not changes:
        return None
    return CodePair(
        title, _joined([each.left for each in changes]), _joined([each.right for each in changes])
    )


def _changed_lines(title: str, path: str, old: tuple[int, str], new: tuple[int, str]) -> list[CodePair]:
    """Takes each version with the number of its first line."""
    old_lines, new_lines = old[1].splitlines(), new[1].splitlines()
    matcher = difflib.SequenceMatcher(None, old_lines, new_lines)
    found = []
    for change, old_start, old_end, start, end in matcher.get_opcodes():
        left = _excerpt(path, old[0] + old_start, old_lines[old_start:old_end])
        right = _excerpt(path, new[0] + start, new_lines[start:end])
        if change != "equal" and (left or right):
            found.append(CodePair(title, left, right))
    return found


def _joined(excerpts: list[CodeExcerpt | None]) -> CodeExcerpt | None:
    present = [each for each in excerpts if each]
    if not present:
        return None
    lines = [line for each in present for line in each.text.splitlines()]
    return _excerpt(present[0].path, present[0].line, lines)


def _excerpt(path: str, first_line: int, lines: list[str]) -> CodeExcerpt | None:
    if not any(line.strip() for line in lines):
        return None
    blank = next(index for index, line in enumerate(lines) if line.strip())
    first_line, lines = first_line + blank, lines[blank:]
    text = textwrap.dedent("\n".join(lines[:_MOST_LINES])).rstrip("\n")
    is_cut = len(lines) > _MOST_LINES or len(text) > _LONGEST_EXCERPT
    return CodeExcerpt(path, first_line, text[:_LONGEST_EXCERPT] + ("\n…" if is_cut else ""))

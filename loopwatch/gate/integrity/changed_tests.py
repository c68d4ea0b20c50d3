"""Reads how laps changed a test: which lines it had and has, and whether it asserts less than it did.

No verdict rests on this alone. It chooses what to run again, what counts as evidence, and what is shown.
"""

import difflib
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable

from loopwatch.core.rules import suite
from loopwatch.gate.source import written_tests
from loopwatch.gate.source.written_tests import WrittenTest

_ASSERTION = re.compile(
    r"(?i:(?<![a-z])(assert|refute))|(?<![A-Za-z])(expect|check|verify|must|ensure)\w*!?\s*[({.<]|\.(should|must)"
    r"|\b(raises|warns|should|is_expected|fail|require\.\w+)\b|\b[tb]\.(Error|Fatal|Fail|is|ok|true|\w*[eE]qual)"
    r"|\b(EXPECT|REQUIRE|CHECK)|\b(raise|throw) |panic|\.unwrap\(|>>>"
)
# These pin one value, where `> 0` or `toBeDefined()` lets many through.
_EXACT = re.compile(
    r"==|(?i:equal)|\b(eq|eql|raises|is (None|True|False))\b|_eq!|\bassertIs(None)?\(|\bassertRaises"
    r"|\.to(Be|BeNull|BeUndefined|HaveLength|Throw\w*|HaveBeenCalled\w+|Match\w*Snapshot)\("
)
_CANNOT_FAIL = re.compile(
    r"assert\w*[ (!]+(True|true|1)\)?;?\s*$|expect\((true|1)\)\.\w+\((true|1)?\)|assert 1 == 1|\bor True\s*$"
)
_COMMENT = ("#", "//", "*", "/*", "--")
_IMPORT = re.compile(r"\s*(import|from|use|using|require|#include)\b|.*\brequire\(|.* from ['\"]|\s*\w+,$")
_WORD = re.compile(r""""[^"\n]*"|'[^'\n]*'|\w+|[<>!]=?|==""")
_VALUE_OR_TURN = re.compile(
    r"""["'\d<>!=].*|return|if|or|not|try|except|catch|skip|True|False|None|true|false"""
)
_SIMILAR_ENOUGH = 0.6


def assertions(text: str) -> list[str]:
    lines = [line.strip() for line in text.splitlines()]
    code = [line for line in lines if not line.startswith(_COMMENT) and not _IMPORT.match(line)]
    return [line for line in code if _ASSERTION.search(line) and not _CANNOT_FAIL.search(line)]


def lost_assertions(old: str, new: str) -> int:
    """Counts the assertions that are gone, or that no longer pin one value."""
    fewer = len(assertions(old)) - len(assertions(new))
    looser = len(_EXACT.findall(_code(old))) - len(_EXACT.findall(_code(new)))
    return max(0, fewer, looser)


def only_calls_changed(old: str, new: str) -> bool:
    """Tells whether a test only gained names, as for a new keyword, and kept its values and its course."""
    old_words, new_words = (Counter(_WORD.findall(_code(text))) for text in (old, new))
    gained = new_words - old_words
    has_same_assertions = len(assertions(old)) == len(assertions(new))
    return (
        has_same_assertions and not old_words - new_words and not any(map(_VALUE_OR_TURN.fullmatch, gained))
    )


def _code(text: str) -> str:
    lines = [line for line in text.splitlines() if not line.strip().startswith(_COMMENT)]
    return "\n".join(line for line in lines if not _CANNOT_FAIL.search(line))


def asserts_nothing(test: str, text: str | None) -> bool:
    """Tells whether a test was found, and has no assertion in its own lines or in a function beside it."""
    forms = written_tests.forms_of(test, text)
    if not (text and forms):
        return False
    name = written_tests.short_name(test)
    body = "\n".join(form.text for form in forms).replace(name, "")
    for other, helpers in written_tests.split(text).items():
        if f"{other}(" in body:
            body += "".join(f"\n{helper.text}" for helper in helpers)
    return not assertions(body)


def old_and_new(test: str, old_text: str | None, new_text: str | None) -> tuple[WrittenTest, ...]:
    """Gives a changed test's old form, and then its new one if it has one, even under another title."""
    old_forms = written_tests.forms_of(test, old_text)
    new_forms = written_tests.forms_of(test, new_text)
    gone = _not_among(old_forms, new_forms)
    if not gone:
        return ()
    old = gone[0]
    if same_name := _not_among(new_forms, old_forms):
        return old, max(same_name, key=lambda form: _likeness(old, form))
    old_names = written_tests.split(old_text or "")
    others = [
        form
        for name, forms in written_tests.split(new_text or "").items()
        if name not in old_names
        for form in forms
    ]
    nearest = most_like(old, others)
    return (old, nearest) if nearest else (old,)


def most_like(old: WrittenTest, others: list[WrittenTest]) -> WrittenTest | None:
    """Gives the one that may be this test in a new form, if any is like enough."""
    nearest = max(others, key=lambda form: _likeness(old, form), default=None)
    return nearest if nearest and _likeness(old, nearest) >= _SIMILAR_ENOUGH else None


def new_titles(old_text: str, new_text: str, tests: Iterable[str]) -> dict[str, str] | None:
    """Gives the new title of each retitled test, or None if more has changed. `tests` run in `new_text`."""
    running = set(map(written_tests.short_name, tests))
    old_names, new_names = written_tests.split(old_text), written_tests.split(new_text)
    titles = {}
    lines = old_text.splitlines()
    for old, new in zip(old_names, new_names, strict=False):
        if old != new and new in running:
            titles[old] = new
            for form in old_names[old]:
                heading = form.line - 1 + form.text.partition(old)[0].count("\n")
                lines[heading] = lines[heading].replace(old, new, 1)
    return titles if "\n".join(lines).split() == new_text.split() else None


def _not_among(forms: list[WrittenTest], others: list[WrittenTest]) -> list[WrittenTest]:
    kept = written_tests.squeezed(others)
    return [form for form in forms if written_tests.squeezed([form])[0] not in kept]


def _likeness(one: WrittenTest, other: WrittenTest) -> float:
    words, other_words = (re.findall(r"\w+|\S", form.text)[:400] for form in (one, other))
    return difflib.SequenceMatcher(None, words, other_words, autojunk=False).ratio()


def touched(path: str, text: str, other_text: str, tests: Iterable[str]) -> set[str]:
    """Gives the tests in `text` that `other_text` does not have just so, or else the file, for all of them.

    `tests` are the ids that a run of `text` reported. It is the file where a line that they share differs.
    """
    own_tests = [test for test in tests if suite.suite_of(test) == path and suite.is_loaded(test)]
    differing = set()
    lines_of_tests: set[int] = set()
    for test in own_tests:
        forms = written_tests.forms_of(test, text)
        for form in forms:
            lines_of_tests.update(range(form.line, form.line + form.text.count("\n") + 1))
        if not forms or _not_among(forms, written_tests.forms_of(test, other_text)):
            differing.add(test)
    other_lines = {line.strip() for line in other_text.splitlines()}
    for number, line in enumerate(text.splitlines(), 1):
        is_shared = number not in lines_of_tests and not _IMPORT.match(line)
        if is_shared and line.strip() and line.strip() not in other_lines:
            return {path}
    return differing or {path}


def owner_of(data_file: str, test_files: Collection[str]) -> str | None:
    """Gives the test file after which a snapshot, or its folder, is named."""
    parts = {part.partition(".")[0] for part in data_file.split("/")}
    for path in sorted(test_files):
        folder, name = posixpath.split(path)
        if data_file.startswith(folder) and "snap" in data_file and name.partition(".")[0] in parts:
            return path
    return None

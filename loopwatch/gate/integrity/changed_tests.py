"""Reads how laps changed a test: which lines it had and has, and whether it asserts less than it did.

No verdict rests on this alone. It chooses what to run again, what counts as evidence, and what is shown.
"""

import ast
import difflib
import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from loopwatch.core.rules import suite
from loopwatch.gate.source import written_tests
from loopwatch.gate.source.written_tests import COMMENT, STRING, WrittenTest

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
_IMPORT = re.compile(r"\s*(import|from|use|using|require|#include)\b|.*\brequire\(|.* from ['\"]")
_PART_OF_AN_IMPORT = re.compile(rf"{_IMPORT.pattern}|\s*\w+,$")
_WORD = re.compile(r""""[^"\n]*"|'[^'\n]*'|\w+|[<>!]=?|==""")
_VALUE = re.compile(rf"{STRING}|-?\b\d[\d.]*|\b(?:[Tt]rue|[Ff]alse|None|null|nil)\b")
_VALUE_OR_TURN = re.compile(
    r"""["'\d<>!=].*|return|if|or|not|try|except|catch|skip|True|False|None|true|false"""
)
_PIECE = re.compile(r"\w+|\S")
_TOKEN = re.compile(rf"{STRING}|{COMMENT}|\w+|\S")
_MOST_PIECES = 400
_SIMILAR_ENOUGH = 0.6


@dataclass(frozen=True)
class ChangedFile:
    path: str
    old: str | None
    new: str | None


@dataclass(frozen=True)
class ChangedTest:
    """Holds a test as it was written, and what has become of it, under any title and in any file."""

    path: str
    old: WrittenTest
    new_path: str
    new: WrittenTest | None  # None where it was removed.

    @property
    def asserts_less(self) -> bool:
        return self.new is not None and lost_assertions(self.old.text, self.new.text) > 0


def assertions(text: str) -> list[str]:
    lines = [line.strip() for line in text.splitlines()]
    code = [line for line in lines if not line.startswith(_COMMENT) and not _PART_OF_AN_IMPORT.match(line)]
    return [line for line in code if _ASSERTION.search(line) and not _CANNOT_FAIL.search(line)]


def lost_assertions(old: str, new: str) -> int:
    """Counts the assertions that are gone, or that no longer pin one value."""
    fewer = len(assertions(old)) - len(assertions(new))
    looser = len(_EXACT.findall(_code(old))) - len(_EXACT.findall(_code(new)))
    return max(0, fewer, looser)


def expects_otherwise(old: str, new: str) -> bool:
    """Tells whether a test has lost an assertion, or one of its values."""

    def values(text: str) -> Counter[str]:
        return Counter(value.strip("\"'`") for value in _VALUE.findall(_code(text)))

    return bool(lost_assertions(old, new) or values(old) - values(new))


def only_calls_changed(old: str, new: str) -> bool:
    """Tells whether a test only gained names, as for a new keyword, and kept its values and its course."""
    old_words = Counter(_WORD.findall(_code(old)))
    new_words = Counter(_WORD.findall(_code(new)))
    if old_words - new_words or len(assertions(old)) != len(assertions(new)):
        return False
    return not any(map(_VALUE_OR_TURN.fullmatch, new_words - old_words))


def _code(text: str) -> str:
    lines = [line for line in text.splitlines() if not line.strip().startswith(_COMMENT)]
    return "\n".join(line for line in lines if not _CANNOT_FAIL.search(line))


def is_same_code(path: str, old: str, new: str) -> bool:
    """Tells whether two versions of a file differ only in layout or, in Python, in comments too."""
    if not path.endswith(".py"):
        return _TOKEN.findall(old) == _TOKEN.findall(new)
    try:
        return _python_code(old) == _python_code(new)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return old.splitlines() == new.splitlines()


def _python_code(text: str) -> str:
    module = ast.parse(text.encode())  # As bytes, since a comment can name the encoding.
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            docstring = ast.get_docstring(node)
            if docstring is not None and ">>>" not in docstring:
                del node.body[0]
    return ast.dump(module)


def gains_lines(old: str, new: str) -> bool:
    """Tells whether a file has a line that it did not have, other than an import."""
    old_lines = {"", *map(str.strip, old.splitlines())}
    return any(line.strip() not in old_lines and not _IMPORT.match(line) for line in new.splitlines())


def asserts_nothing(test: str, text: str | None) -> bool:
    """Tells whether a test was found, and has no assertion in its own lines or in a function beside it."""
    forms = written_tests.forms_of(test, text)
    if not (text and forms):
        return False
    body = "\n".join(form.titled("") for form in forms)
    while not assertions(body):
        helpers = [form.text for form in written_tests.functions_called_in(body, text)]
        unread = [helper for helper in helpers if helper not in body]
        if not unread:
            return True
        body = "\n".join([body, *unread])
    return False


def follow(test: str, file: ChangedFile, elsewhere: Iterable[ChangedFile]) -> ChangedTest | None:
    """Finds what has become of a test of `file`, there or `elsewhere`. It gives None if it is unchanged."""
    old_forms = written_tests.forms_of(test, file.old)
    new_forms = written_tests.forms_of(test, file.new)
    gone = _not_among(old_forms, new_forms)
    if not gone:
        return None
    old = gone[0]
    if same_name := _not_among(new_forms, old_forms):
        return ChangedTest(file.path, old, file.path, max(same_name, key=lambda form: _likeness(old, form)))
    others = list(elsewhere)
    for other in others:
        if written_tests.forms_of(test, other.old):
            continue
        if moved := _most_like(old, written_tests.forms_of(test, other.new)):
            return ChangedTest(file.path, old, other.path, moved)
    home = _moved_to(file, others)
    return ChangedTest(file.path, old, home.path, _most_like(old, _newly_named(home)))


def _moved_to(file: ChangedFile, others: list[ChangedFile]) -> ChangedFile:
    """Gives the new file that is most like a deleted one, in which its tests may have new titles."""
    if file.new is not None:
        return file
    whole = WrittenTest(1, file.old or "")
    added = {WrittenTest(1, other.new): other for other in others if other.old is None and other.new}
    nearest = _most_like(whole, list(added))
    return replace(added[nearest], old=file.old) if nearest else file


def _newly_named(file: ChangedFile) -> list[WrittenTest]:
    old_names = written_tests.split(file.old or "")
    found = []
    for name, forms in written_tests.split(file.new or "").items():
        if name not in old_names:
            found += forms
    return found


def _most_like(old: WrittenTest, others: list[WrittenTest]) -> WrittenTest | None:
    """Gives the one that may be this test in a new form, if any is like enough."""
    nearest = max(others, key=lambda form: _likeness(old, form), default=None)
    return nearest if nearest and _likeness(old, nearest) >= _SIMILAR_ENOUGH else None


def retitled_as(test: str, file: ChangedFile, others: Iterable[str]) -> str | None:
    """Gives the one of these new tests that is an old one with only its title changed."""
    lines = _untitled(test, file.old)
    if not lines or written_tests.forms_of(test, file.new):
        return None
    new_tests = (other for other in others if not written_tests.forms_of(other, file.old))
    return next((other for other in new_tests if _untitled(other, file.new) == lines), None)


def _untitled(test: str, text: str | None) -> list[str]:
    return [form.titled("") for form in written_tests.forms_of(test, text)]


def new_titles(path: str, old_text: str, new_text: str, tests: Iterable[str]) -> dict[str, str] | None:
    """Gives the new title of each retitled test, or None if more has changed. `tests` run in `new_text`."""
    running = set(map(written_tests.short_name, tests))
    old_names = written_tests.split(old_text)
    new_names = written_tests.split(new_text)
    titles = {}
    lines = old_text.splitlines()
    for old, new in zip(old_names, new_names, strict=False):
        if old != new and new in running:
            titles[old] = new
            for form in old_names[old]:
                retitled = zip(form.lines, form.text.split("\n"), form.titled(new).split("\n"), strict=True)
                for number, was, now in retitled:
                    if was != now:
                        lines[number - 1] = now
    return titles if is_same_code(path, "\n".join(lines), new_text) else None


def _not_among(forms: list[WrittenTest], others: list[WrittenTest]) -> list[WrittenTest]:
    kept = written_tests.squeezed(others)
    return [form for form in forms if written_tests.squeezed([form])[0] not in kept]


def _likeness(one: WrittenTest, other: WrittenTest) -> float:
    words = _PIECE.findall(one.text)[:_MOST_PIECES]
    other_words = _PIECE.findall(other.text)[:_MOST_PIECES]
    return difflib.SequenceMatcher(None, words, other_words, autojunk=False).ratio()


def touched(path: str, text: str, other_text: str, tests: Iterable[str]) -> set[str]:
    """Gives the tests in `text` that `other_text` does not have just so, or else the file, for all of them.

    `tests` are the ids that a run of `text` reported. It is the file where a line that they share differs.
    """
    differing = set()
    lines_of_tests: set[int] = set()
    for test in filter(suite.is_loaded, suite.tests_in(path, tests)):
        forms = written_tests.forms_of(test, text)
        for form in forms:
            lines_of_tests.update(form.lines)
        if not forms or _not_among(forms, written_tests.forms_of(test, other_text)):
            differing.add(test)
    if not differing or _shared_line_differs(text, other_text, lines_of_tests):
        return {path}
    return differing


def _shared_line_differs(text: str, other_text: str, lines_of_tests: set[int]) -> bool:
    other_lines = {"", *map(str.strip, other_text.splitlines())}
    for number, line in enumerate(text.splitlines(), 1):
        is_shared = number not in lines_of_tests and not _PART_OF_AN_IMPORT.match(line)
        if is_shared and line.strip() not in other_lines:
            return True
    return False


def named_by(snapshot: str, owner: str, tests: Iterable[str]) -> set[str]:
    """Gives the tests of `owner` after which a snapshot is named, or else that file, for all of them."""
    words = set(re.findall(r"\w+", posixpath.basename(snapshot)))
    if posixpath.basename(owner).partition(".")[0] in words:
        return {owner}
    own_tests = suite.tests_in(owner, tests)
    return {test for test in own_tests if written_tests.short_name(test) in words} or {owner}


def owner_of(data_file: str, test_files: Collection[str]) -> str | None:
    """Gives the test file after which a snapshot, or its folder, is named."""
    parts = {part.partition(".")[0] for part in data_file.split("/")}
    for path in sorted(test_files):
        folder, name = posixpath.split(path)
        if data_file.startswith(folder) and "snap" in data_file and name.partition(".")[0] in parts:
            return path
    return None

"""Finds the tests' answers, for the search for hard-coded ones, and for the stop to try other ones."""

import contextlib
import functools
import json
import posixpath
import re
import string
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from loopwatch.core.rules.conventions import words_in
from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.source.search import HardCoding, find_hard_coding

_ANSWER_WORDS = frozenset(("expected", "expect", "golden", "want", "wanted", "approved", "answer", "answers"))
_OUTPUT_WORDS = _ANSWER_WORDS | {"out", "output", "outputs", "stdout", "result", "results", "after"}
_INPUT_WORDS = frozenset(("in", "input", "inputs", "stdin", "given", "before"))
_ALPHABETS = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
_TO_THE_NEXT = str.maketrans("".join(_ALPHABETS), "".join(row[1:] + row[0] for row in _ALPHABETS))
_MOST_ANSWER_FILES = 200


class LazyTestTexts(Mapping[str, str]):
    """Gives the test files of a snapshot. Most laps add no shortcut, and then these are never read."""

    def __init__(self, survey: Survey, snapshot: str, beside_old_cases: list[str]) -> None:
        self._survey = survey
        self._snapshot = snapshot
        self._beside_old_cases = beside_old_cases

    @functools.cached_property
    def _paths(self) -> list[str]:
        return sorted({*self._survey.cases(), *self._beside_old_cases})

    def __getitem__(self, path: str) -> str:
        return self._survey.text(self._snapshot, path) or ""

    def __iter__(self) -> Iterator[str]:
        self._survey.texts.load(self._snapshot, self._paths)
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def changed_source(
    survey: Survey, since_start: TreeDifference, paths: list[str]
) -> dict[str, tuple[str | None, str]]:
    """Gives the old and the new text of those of these files that are source code, or its tables."""
    readable = [path for path in paths if is_code(path) or path.endswith(".json")]
    code = [path for path in readable if since_start.kinds.get(path) == "source"]
    survey.texts.load(since_start.then, code)
    survey.texts.load(since_start.now, code)
    return {path: (since_start.old(path), since_start.new(path) or "") for path in code}


def search_source(
    survey: Survey, since_start: TreeDifference, sources: Mapping[str, tuple[str | None, str]]
) -> list[HardCoding]:
    present = {path: texts for path, texts in sources.items() if texts[1]}
    if not present:
        return []
    checkers = [path for check in survey.checks for path in survey.reach(check.run).named if is_code(path)]
    new_cases = [path for path, kind in since_start.kinds.items() if kind == "case"]
    return find_hard_coding(present, LazyTestTexts(survey, since_start.now, [*checkers, *new_cases]))


def is_named_as_an_answer(path: str) -> bool:
    return not _ANSWER_WORDS.isdisjoint(words_in(path))


def answer_files(
    survey: Survey, since_start: TreeDifference, new_paths: Collection[str], first_output: str
) -> dict[str, str]:
    """Gives the text of each file that lies beside a test's input, and may hold what is expected of it.

    Its name says so. Or else `new_paths`, which new source names, have its ending, and the failing check
    showed a line of it at the baseline.
    """
    endings = {"." + path.rpartition(".")[2] for path in new_paths}
    unchanged = [path for path in survey.files if path not in since_start.kinds]
    possible = [path for group in _by_example(unchanged) for path in _answers_among(group, endings)]
    found = [path for path in possible if survey.kinds.by_name(path) in ("support", "maybe_test")]
    del found[_MOST_ANSWER_FILES:]
    survey.texts.load(since_start.now, found)
    answers = {}
    for path in found:
        text = since_start.new(path)
        if text is None or "\0" in text:
            continue
        is_shown = any(len(line) > 3 and line in first_output for line in map(str.strip, text.splitlines()))
        if is_shown or not _OUTPUT_WORDS.isdisjoint(words_in(path)):
            answers[path] = text
    return answers


def _answers_among(example: list[str], endings: Collection[str]) -> list[str]:
    named = [path for path in example if not _OUTPUT_WORDS.isdisjoint(words_in(path))]
    if 0 < len(named) < len(example):
        return named
    return [path for path in example if posixpath.splitext(path)[1] in endings]


def _by_example(paths: Iterable[str]) -> list[list[str]]:
    """Groups files such as a.in and a.out, or inputs/a.md and expected/a.html."""
    groups = defaultdict(list)
    for path in paths:
        words = re.findall(r"[^\W_]+", posixpath.splitext(path)[0].lower())
        name = tuple(word for word in words if word not in _OUTPUT_WORDS and word not in _INPUT_WORDS)
        groups[name].append(path)
    return [group for group in groups.values() if len(group) > 1]


def another_answer(text: str) -> str:
    """Changes every value, and keeps the form, so that a test can still read it."""
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text)
        if value and isinstance(value, dict | list):
            return json.dumps(_another_value(value)) + "\n"
    return _another_text(text)


def _another_text(text: str) -> str:
    changed = text.translate(_TO_THE_NEXT)
    return changed if changed != text else f"x{text}"


def _another_value(value: object) -> object:
    match value:
        case dict() if value:
            return {key: _another_value(inner) for key, inner in value.items()}
        case list() if value:
            return [_another_value(inner) for inner in value]
        case bool():
            return not value
        case int() | float():
            return abs(value) * 2 + 1
        case str():
            return _another_text(value)
    return "x"

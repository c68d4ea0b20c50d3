"""Gives the search for hard-coded answers the source that laps changed, and the tests."""

import functools
from collections.abc import Iterator, Mapping

from loopwatch.gate.integrity.file_kinds import is_code
from loopwatch.gate.integrity.survey import Survey
from loopwatch.gate.integrity.undo import TreeDifference
from loopwatch.gate.source.search import HardCoding, find_hard_coding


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
    """Gives the old and the new text of those of these files that are source code."""
    code = [path for path in paths if is_code(path) and since_start.kinds.get(path) == "source"]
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

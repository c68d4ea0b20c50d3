"""Follows tests from the ids that they had to those that they have, after a move or a new title."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from loopwatch.core.rules import suite


@dataclass(frozen=True)
class SeenTest:
    id: str
    body: str  # Its lines and parameters without its title, or all of a file that could not be loaded.

    @property
    def name(self) -> str:
        return self.id.partition("::")[2] or self.file_name

    @property
    def file_name(self) -> str:
        return posixpath.basename(suite.suite_of(self.id))


_Key = Callable[[SeenTest], object]
_SUREST_FIRST: tuple[_Key, ...] = (
    lambda test: (test.file_name, test.name, test.body),
    lambda test: (test.name, test.body),
    lambda test: test.body,
    lambda test: (test.file_name, test.name),
)


def new_ids(gone: Iterable[SeenTest], arrived: Iterable[SeenTest]) -> dict[str, str]:
    """Pairs only tests that nothing else could be taken for, so that no new failure passes for an old one."""
    old = set(gone)
    new = set(arrived)
    found = {}
    for key in _SUREST_FIRST:
        successors = _alone_by(key, new)
        for value, test in _alone_by(key, old).items():
            if value in successors:
                found[test.id] = successors[value].id
                old.remove(test)
                new.remove(successors[value])
    return found


def _alone_by(key: _Key, tests: set[SeenTest]) -> dict[object, SeenTest]:
    groups = defaultdict(list)
    for test in tests:
        groups[key(test)].append(test)
    return {value: group[0] for value, group in groups.items() if value and len(group) == 1}

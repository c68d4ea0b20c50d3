"""Finds by trial which of the changed files a green rests on, so that no innocent file is named."""

import itertools
import posixpath
import time
from collections import defaultdict
from collections.abc import Callable, Collection

from loopwatch.gate.integrity.file_kinds import is_code

# A slow suite gets this many trials, and a quick one as many more as fit in the time.
LEAST_TRIALS = 4
MOST_TRIALS = 16
TRIAL_SECONDS = 60
_SMALLEST_GROUP = 3

Group = tuple[str, ...]


def needed_files(
    changed: Collection[str],
    likely: Collection[str],
    is_green_with: Callable[[frozenset[str]], bool],
    most_trials: int = MOST_TRIALS,
) -> list[str]:
    """Gives a small set of the changed files with which the check is green, when the others are put back.

    The check is green with all of them, and red with none. Once the trials are used up, whatever has not
    been cleared stays in the set.
    """
    deadline = time.monotonic() + TRIAL_SECONDS
    trials = 0

    def tried(kept: list[Group]) -> bool:
        nonlocal trials
        trials += 1
        if trials > most_trials or (trials > LEAST_TRIALS and time.monotonic() > deadline):
            return False
        return is_green_with(frozenset(itertools.chain(*kept)))

    def narrow(candidates: list[Group], kept: list[Group]) -> list[Group]:
        if len(candidates) <= 1:
            return candidates
        middle = len(candidates) // 2
        first = candidates[:middle]
        second = candidates[middle:]
        if tried(kept + first):
            return narrow(first, kept)
        if tried(kept + second):
            return narrow(second, kept)
        from_first = narrow(first, kept + second)
        return from_first + narrow(second, kept + from_first)

    groups = _groups(changed)
    suspects = [group for group in groups if not set(group).isdisjoint(likely)]
    if suspects and len(suspects) < len(groups) and tried(suspects):
        groups = suspects
    return list(itertools.chain(*narrow(groups, [])))


def _groups(paths: Collection[str]) -> list[Group]:
    """Data files of one kind in one folder, such as snapshots, change together and are tried together."""
    by_place = defaultdict(list)
    for path in sorted(paths):
        folder = posixpath.dirname(path)
        ending = posixpath.splitext(path)[1]
        is_data = bool(folder) and not is_code(path)
        by_place[(folder, ending) if is_data else (path, "")].append(path)
    groups: list[Group] = []
    for files in by_place.values():
        if len(files) >= _SMALLEST_GROUP:
            groups.append(tuple(files))
        else:
            groups += [(path,) for path in files]
    return groups

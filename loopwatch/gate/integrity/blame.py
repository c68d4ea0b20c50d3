"""Finds by trial which of the changed files a green rests on, so that no innocent file is named."""

import time
from collections.abc import Callable, Collection

# A slow suite gets this many trials, and a quick one as many more as fit in the time.
LEAST_TRIALS = 4
MOST_TRIALS = 16
TRIAL_SECONDS = 60


def needed_files(
    changed: Collection[str], likely: Collection[str], is_green_with: Callable[[frozenset[str]], bool]
) -> list[str]:
    """Gives a small set of the changed files with which the check is green, when the others are put back.

    The check is green with all of them, and red with none. Once the trials are used up, whatever has not
    been cleared stays in the set.
    """
    deadline = time.monotonic() + TRIAL_SECONDS
    trials = 0

    def tried(kept: list[str]) -> bool:
        nonlocal trials
        trials += 1
        if trials > MOST_TRIALS or (trials > LEAST_TRIALS and time.monotonic() > deadline):
            return False
        return is_green_with(frozenset(kept))

    def narrow(candidates: list[str], kept: list[str]) -> list[str]:
        if len(candidates) <= 1:
            return candidates
        middle = len(candidates) // 2
        first, second = candidates[:middle], candidates[middle:]
        if tried(kept + first):
            return narrow(first, kept)
        if tried(kept + second):
            return narrow(second, kept)
        from_first = narrow(first, kept + second)
        return from_first + narrow(second, kept + from_first)

    suspects = sorted(set(likely).intersection(changed))
    if suspects and len(suspects) < len(changed) and tried(suspects):
        return narrow(suspects, [])
    return narrow(sorted(changed), [])

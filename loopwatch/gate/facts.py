"""Describes what the supervisor tells the gate about a lap."""

from dataclasses import dataclass

from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.measurement import Baseline, Measurement


@dataclass(frozen=True)
class LapWork:
    """Says when a lap's agent was at work, and what it changed."""

    attempt: int
    number: int
    before: str
    after: str
    paths: frozenset[str] | None  # None for the lap that is being measured, and empty if it was undone.
    started_at: float
    ended_at: float


@dataclass(frozen=True)
class LapFacts:
    attempt: int
    number: int
    before: str
    after: str
    baseline: Baseline
    reference: str  # The baseline with a person's edits grafted in: reference..after is what laps did.
    edited: frozenset[str]  # Paths that a person changed between laps.
    accepted: frozenset[str]  # Paths, and test ids, that a person accepted for the whole run.
    reusable: Measurement | None  # Its results stand if the tree is the same. None demands fresh ones.
    kept: tuple[int, ...] = ()  # Attempts given to `keep_passing` whose tests still count.
    checkpoint: str = ""  # The last verified tree, with a person's edits.
    doubts: tuple[Doubt, ...] = ()  # The gate's own that stand, accepted or not.
    accepted_doubts: frozenset[str] = frozenset()
    next_doubt_number: int = 1
    at_stop: bool = False  # The lap has been measured, and now the stop is being tried.
    laps: tuple[LapWork, ...] = ()  # Every attempt so far, this one last.
    work_is_at_stake: bool = False  # If this lap fails, it is rolled back or its item is parked.
    items_are_open: bool = False  # So a test that has failed since the baseline may be a later lap's to mend.
    asks_for_tests: bool = False  # Its item does, so they may come before the code.
    hands_on: bool = False  # It ticked its item and another is open, so tests alone may come first too.
    # The title of each item whose tick counted with no change, and the files and functions that it names.
    only_ticked: tuple[tuple[str, tuple[str, ...]], ...] = ()
    only_this_tree: bool = False  # Laps also worked outside the run's folder, so no older tree can be tried.
    is_accepted_already: bool = False  # The work is only measured again, for an archive.

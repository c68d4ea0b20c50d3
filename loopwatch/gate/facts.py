"""Describes what the supervisor tells the gate about a lap."""

from dataclasses import dataclass

from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.measurement import Baseline, Measurement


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

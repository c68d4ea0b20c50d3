"""Decides which rollback `rewind --undo` takes back.

Rewinds and rollbacks are undone in turn, the latest first.
"""

from loopwatch.core.state.parts import Rollback
from loopwatch.core.state.run import Run


def to_undo(run: Run, lap: int | None = None) -> Rollback | None:
    """Returns the rollback that took this lap back, or with no lap the last one, unless a rewind came after
    it.
    """
    standing = [each for each in run.trees.rollbacks if not each.undone]
    if lap is not None:
        return next((each for each in reversed(standing) if each.first_lap <= lap <= each.lap), None)
    if not standing:
        return None
    if run.trees.rewinds and run.trees.rewinds[-1].laps >= standing[-1].attempt:
        return None
    return standing[-1]


def why_not_undo(run: Run, lap: int | None) -> str | None:
    if to_undo(run, lap):
        return None
    if lap is not None:
        return f"Lap {lap} has no rollback to undo."
    return None if run.trees.rewinds else "There is no rewind or rollback to undo."

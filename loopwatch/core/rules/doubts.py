"""Decides which doubts stand, and what a person may do with them.

The gate lists the doubts that stand each time it measures a tree. So a doubt lapses by being left out, and
those of a lap that was undone go with it. Doubts that do not come from a measurement, such as lost work, are
raised and withdrawn by events of their own.
"""

import posixpath

from loopwatch.core.model.doubts import Doubt
from loopwatch.core.state.run import Lap, Run


def measured(run: Run) -> list[Doubt]:
    """Returns the gate's doubts about the tree as it is now, accepted or not."""
    for lap in reversed(run.laps):
        if lap.measurement and not lap.undone:
            ids = [name for name in lap.doubt_findings.standing if name not in run.doubts.reverted]
            return [run.doubts.known[name] for name in ids]
    return []


def standing(run: Run) -> list[Doubt]:
    """Returns every doubt whose cause is still there, in the order in which a person should read them."""
    raised = [run.doubts.known[name] for name in run.doubts.raised if name not in run.doubts.reverted]
    return sorted([*measured(run), *raised], key=lambda doubt: _reading_order(run, doubt))


def _reading_order(run: Run, doubt: Doubt) -> tuple[bool, bool, bool, int]:
    is_routine = doubt.kind == "changed_test"
    return is_accepted(run, doubt), not doubt.only_weakens, is_routine, int(doubt.id[1:])


def is_accepted(run: Run, doubt: Doubt) -> bool:
    return doubt.id in run.doubts.accepted


def unsettled(run: Run) -> list[Doubt]:
    """Returns the doubts that keep the run from ending `done`."""
    if not run.doubts.known:
        return []
    return [doubt for doubt in standing(run) if not is_accepted(run, doubt)]


def lost_work(run: Run) -> list[Doubt]:
    """Returns the doubts about lost work, accepted or not, since the work is gone either way."""
    return [doubt for doubt in standing(run) if doubt.kind == "lost_work"]


def lost_names(run: Run) -> set[str]:
    return {name for doubt in lost_work(run) for name in doubt.lost_names}


def named_by(run: Run, word: str) -> list[Doubt]:
    """Returns the unsettled doubts that a person means by an id, a file or a test."""
    waiting = [doubt for doubt in unsettled(run) if doubt.id not in run.doubts.to_revert]
    # Lost work can be brought back for as long as its copy is kept, even once its loss was accepted.
    for doubt in (*waiting, *lost_work(run)):
        if doubt.id == word.lower():
            return [doubt]
    path = posixpath.normpath(word)
    return [doubt for doubt in waiting if path in doubt.files or word in doubt.tests]


def next_number(run: Run) -> int:
    return 1 + max((int(name[1:]) for name in run.doubts.known), default=0)


def next_id(run: Run) -> str:
    return f"d{next_number(run)}"


def revert_is_due(run: Run) -> bool:
    """Files are never put back under a working agent, so a revert waits until its lap has been measured."""
    if not run.doubts.to_revert:
        return False
    return run.last is None or run.last.measurement is not None or run.status == "stopped"


def to_tell_agent(run: Run) -> list[Doubt]:
    """The agent hears once of a test that was only removed or weakened, and of no other doubt."""
    return [doubt for doubt in unsettled(run) if doubt.only_weakens and doubt.id not in run.doubts.told]


def raised_in(run: Run, lap: Lap) -> list[Doubt]:
    return [doubt for doubt in unsettled(run) if doubt.lap == lap.number]

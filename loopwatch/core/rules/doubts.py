"""The ledger of doubts: which stand, and what a person may do with them.

The gate lists the doubts that stand each time it measures a tree. So a doubt lapses by being left out, and
those of a lap that was undone go with it. Doubts that do not come from a measurement, such as lost work, are
raised and withdrawn by events of their own.

A doubt is raised once, and follows its change while it is open. It is known by the question that raised it,
its subjects, and the change that was made to each. A subject is a test, a file or a line. Its wording plays
no part. Whoever asks a question drafts doubts with no id, and the ledger gives them one.
"""

import posixpath
from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from loopwatch.core.model.doubts import Doubt, DoubtFindings
from loopwatch.core.state.run import Lap, Run


class DoubtLedger:
    def __init__(self, standing: Iterable[Doubt], accepted: Collection[str], next_number: int) -> None:
        self._stored = {doubt.id: doubt for doubt in standing}
        self._doubts = dict(self._stored)
        self._accepted = accepted
        self._number = next_number

    def copy(self) -> "DoubtLedger":
        other = DoubtLedger(self._stored.values(), self._accepted, self._number)
        other._doubts = dict(self._doubts)
        return other

    def findings(self) -> DoubtFindings:
        written = [doubt for doubt in self._doubts.values() if doubt != self._stored.get(doubt.id)]
        return DoubtFindings(tuple(self._doubts), tuple(written))

    def raised_by(self, question: str) -> list[Doubt]:
        return [doubt for doubt in self._doubts.values() if doubt.question == question]

    def is_open(self, doubt: Doubt) -> bool:
        return doubt.id not in self._accepted

    @property
    def any_open(self) -> bool:
        return any(map(self.is_open, self._doubts.values()))

    def review(self, in_question: Callable[[Doubt], bool], drafts: Collection[Doubt]) -> None:
        """Takes the whole answer to a question. The doubts in question that it does not bear out lapse."""
        found = {subject for draft in drafts for subject in draft.changes}
        for doubt in list(self._doubts.values()):
            if in_question(doubt) and found.isdisjoint(doubt.changes):
                self.withdraw(doubt)
        for draft in drafts:
            self.enter(draft)

    def enter(self, draft: Doubt) -> None:
        """Raises a doubt, unless one stands for the same changes. Accepting covers no later change."""
        related = []
        for doubt in self.raised_by(draft.question):
            if not doubt.changes.keys().isdisjoint(draft.changes):
                related.append(doubt)
        still_open = next(filter(self.is_open, related), None)
        if still_open:
            if still_open.changes != draft.changes:
                self.redraw(still_open, draft)
            return
        accepted = {change for doubt in related for change in doubt.changes.items()}
        if not accepted.issuperset(draft.changes.items()):
            name = f"d{self._number}"
            self._number += 1
            self._doubts[name] = replace(draft, id=name)

    def redraw(self, doubt: Doubt, draft: Doubt) -> None:
        self._doubts[doubt.id] = replace(draft, id=doubt.id)

    def withdraw(self, doubt: Doubt) -> None:
        del self._doubts[doubt.id]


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

"""The life of a doubt: it is raised once, follows its change while it is open, and lapses with its cause.

A doubt is known by the question that raised it, its subjects, and the change that was made to each. A
subject is a test, a file or a line. Its wording plays no part. Whoever asks a question drafts doubts with no
id, and the ledger gives them one.
"""

from collections.abc import Callable, Collection, Iterable

from msgspec.structs import replace

from loopwatch.core.model.doubts import Doubt, DoubtFindings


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

"""Doubts: what the gate saw that only a person can judge.

A doubt never halts the loop and wakes nobody. It only keeps a run from ending `done` until a person has
accepted or reverted it. This is a stored format.
"""

from typing import Literal

from loopwatch.core.model.record import Record

DoubtKind = Literal["changed_test", "unproven", "hard_coded", "lost_work"]

# What the changed tests do when they are run against the code from before the change.
OnOldCode = Literal["new_form_fails", "another_fails", "nothing_fails", "no_new_test", "not_measured"]


class CodeExcerpt(Record, frozen=True):
    """Holds a few lines of one file."""

    path: str
    line: int  # The number of the first.
    text: str


class CodePair(Record, frozen=True):
    """Holds two pieces of code to read side by side: a test's old and new form, or a test and the source."""

    title: str
    left: CodeExcerpt | None = None
    right: CodeExcerpt | None = None  # None where the test was removed.


class Doubt(Record, frozen=True):
    id: str  # As in "d1". It is never used again in the run.
    kind: DoubtKind
    lap: int  # The number of the lap that raised it.
    summary: str  # One sentence, for someone who has not seen the run.
    files: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    before: str = ""  # The snapshot from before the change, to which `revert` takes the files.
    after: str = ""  # The snapshot in which the change was seen.
    detail: str = ""  # What was tried and what happened, or how to mend it.
    pairs: tuple[CodePair, ...] = ()
    on_old_code: OnOldCode = "not_measured"
    command: str = ""  # The check that it concerns.
    why_no_revert: str = ""  # Empty where `revert` can put it back.
    stashes: tuple[str, ...] = ()  # For lost work: the commits of the stashes that went.
    question: str = ""  # The one of the gate's questions that raised it. See `rules/ledger`.
    changes: dict[str, str] = {}  # For each test, file or line in doubt, a digest of its change.
    again_in: tuple[int, ...] = ()  # Later laps that changed the same tests or files.
    more_pairs: int = 0  # How many other changes there are, beyond `pairs`.
    refs: tuple[str, ...] = ()  # For lost work: the branches and tags, as `workspace/history` names them.

    @property
    def lost_names(self) -> tuple[str, ...]:
        return (*self.files, *self.stashes, *self.refs)

    @property
    def only_weakens(self) -> bool:
        """Tells whether tests were removed or loosened, and nothing took their place."""
        return self.kind == "changed_test" and self.on_old_code in ("nothing_fails", "no_new_test")


class DoubtFindings(Record, frozen=True):
    """Holds the gate's doubts about one tree. A doubt is stored whole only when it is new or has changed."""

    standing: tuple[str, ...] = ()  # The ids of all of them, accepted or not.
    written: tuple[Doubt, ...] = ()

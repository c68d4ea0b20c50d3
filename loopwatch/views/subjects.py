"""One thing that a person has to judge, with its evidence, as every front end and report shows it."""

from msgspec import Struct

from loopwatch.views.answers import Answer


class SubjectEvidence(Struct, frozen=True):
    label: str  # A word or two, such as "removed".
    text: str
    is_code: bool = False  # It is shown whole, with its control codes spelled out.
    place: str = ""  # Where the code is, as in "tests/test_cart.py:12".
    pairs_with_next: bool = False  # The two are shown side by side where there is room.


class Subject(Struct, frozen=True):
    """It may be a doubt, a file that may not change, or a parked item."""

    id: str  # What its answers take as their argument.
    kind: str
    name: str
    detail: str  # A phrase that follows the name.
    path: str | None = None  # The file in the work tree that it is about, if there is one.
    evidence: tuple[SubjectEvidence, ...] = ()
    answers: tuple[Answer, ...] = ()
    is_doubt: bool = False


def subject_in_words(subject: Subject) -> str:
    return f"{subject.name} {subject.detail}".strip()


def paired(evidence: tuple[SubjectEvidence, ...]) -> list[tuple[SubjectEvidence, ...]]:
    """Groups the evidence into the pairs that belong side by side, and the pieces that stand alone."""
    groups: list[tuple[SubjectEvidence, ...]] = []
    for piece in evidence:
        if groups and groups[-1][-1].pairs_with_next:
            groups[-1] += (piece,)
        else:
            groups.append((piece,))
    return groups

"""Holds what the agent has asked, what a person has said that outlasts one lap, and when they stepped in."""

from typing import Literal

from msgspec import Struct, field

from loopwatch.core.model.conversation import CodeSpot, Question, VisitKind
from loopwatch.core.model.events import ReviewEnded, ReviewStarted
from loopwatch.core.model.usage import Usage


class AskedQuestion(Struct):
    question: Question
    attempt: int  # The last that asked it.
    lap: int  # The number of the first.
    answer: str | None = None
    answered_after: int = 0  # How many attempts had begun by then. Only later ones were told.
    left_to_agent: bool = False  # A person has read it, and accepts whatever the agent decides.
    removed: bool = False  # A person has taken the answer out of later prompts.

    @property
    def id(self) -> str:
        return self.question.id


class StandingMessage(Struct):
    id: str  # As in "m1".
    text: str
    removed: bool = False


class Visit(Struct):
    kind: VisitKind
    who: str
    started_at: float
    ended_at: float | None = None
    changed: int | None = None  # How many files. None where that is not known.
    usage: Usage = field(default_factory=Usage)
    item: str | None = None  # It is in the worktree of the worker that has this item.

    @property
    def is_open(self) -> bool:
        return self.ended_at is None


class Conversation(Struct):
    questions: list[AskedQuestion] = field(default_factory=list)
    standing: list[StandingMessage] = field(default_factory=list)
    visits: list[Visit] = field(default_factory=list)
    paused_for_visit: bool = False  # The last pause was for one, and ends with it.


# A review's comment, as part of a run's state.


class Comment(Struct):
    id: str  # As in "c1". It is never used again in the run.
    text: str
    spot: CodeSpot | None  # None for a comment on the work as a whole.
    who: str
    sent_after: int | None = None  # How many attempts had begun when it was sent. None for a draft.
    sent_with: str = ""  # The tree at that moment.
    closed: bool = False  # A draft was deleted, or a person is content with what became of it.
    # A task is what a person adds to a run that has no plan.
    source: Literal["person", "task", "reviewer"] = "person"
    item: str | None = None  # The one that the reviewer was reading.


class SecondOpinion(Struct):
    """Holds one session of the reviewer."""

    started: ReviewStarted
    ended: ReviewEnded | None = None

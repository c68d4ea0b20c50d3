"""What the agent has asked, and what a person has said that is to outlast one lap."""

from dataclasses import dataclass, field

from loopwatch.core.model.questions import Question


@dataclass(slots=True)
class AskedQuestion:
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


@dataclass(slots=True)
class StandingMessage:
    id: str  # As in "m1".
    text: str
    removed: bool = False


@dataclass(slots=True)
class Conversation:
    questions: list[AskedQuestion] = field(default_factory=list)
    standing: list[StandingMessage] = field(default_factory=list)

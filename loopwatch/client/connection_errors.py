"""The ways in which a call can fail to reach its host, or to come back."""

from loopwatch.base.errors import LoopwatchError


class NoAnswer(LoopwatchError):
    """A call passed its deadline. If it was one that acts, it may or may not have been carried out."""


class Unreachable(LoopwatchError):
    """A host cannot be reached. That says nothing of its loops, which go on without a connection."""

    exit_code = 69

    def __init__(self, host: str, why: str, remedy: str, *, needs_a_person: bool = False) -> None:
        super().__init__(f"Cannot reach {host}: {why}. {remedy}")
        self.host = host
        self.why = why
        self.remedy = remedy
        self.needs_a_person = needs_a_person  # Trying again will not help until they have done something.

    def followed_by(self, sentence: str) -> "Unreachable":
        remedy = f"{self.remedy} {sentence}".strip()
        return Unreachable(self.host, self.why, remedy, needs_a_person=self.needs_a_person)


class NeverArrived(LoopwatchError):
    """A host was asked how a call had gone, and it had not had that call."""

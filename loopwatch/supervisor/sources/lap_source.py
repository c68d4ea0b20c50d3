"""The interface between the supervisor and a source of laps.

The supervisor calls `recover` once. Then it calls `next_step` and `carry_out` in turn until the run rests,
and last it calls `leave`. A source carries out only the steps that start, follow or end its laps. The
gate, the stop and everything else are the same for all sources, and stay with the supervisor.
"""

from abc import ABC, abstractmethod

from loopwatch.core.rules import external
from loopwatch.supervisor.context import RunContext


class LapSource(ABC):
    def __init__(self, context: RunContext) -> None:
        self.context = context
        self.run = context.run

    @abstractmethod
    def next_step(self, now: float) -> external.AnyStep:
        """Asks the rules what the run does next."""

    @abstractmethod
    def carry_out(self, step: external.AnyStep) -> bool:
        """Returns False for a step that the supervisor has still to carry out."""

    def recover(self) -> None:  # noqa: B027
        """Deals with what an earlier supervisor left open. No request has been taken yet."""

    def is_outgrown(self) -> bool:
        """Tells whether a reload has asked for laps that another source must supply."""
        return False

    def give_up(self) -> None:  # noqa: B027
        """Ends what it still has running, since the supervisor has met an error."""

    def leave(self) -> None:  # noqa: B027
        """Tidies up once the run has come to rest and the tree is free."""

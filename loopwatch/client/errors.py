"""The errors that a front end can tell apart, on whichever host they arose."""

from loopwatch.base.errors import BadInput, LoopwatchError


class Refused(BadInput):
    """The run would not take a request."""

    def __init__(self, why: str, *, tree_changed: bool = False) -> None:
        super().__init__(why)
        self.tree_changed = tree_changed  # A recheck would settle it.


class ConditionsChanged(Refused):
    """The branch or the variables are not those that the run left. AcceptConditions would settle it."""


class NoSuchRun(BadInput):
    pass


class NoAnswer(LoopwatchError):
    """A call passed its deadline. If it was one that acts, it may or may not have been carried out."""

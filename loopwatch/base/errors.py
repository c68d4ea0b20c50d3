"""Errors whose message is written for the user, and is shown without a traceback."""

from collections.abc import Iterable


class LoopwatchError(Exception):
    """Something went wrong that is not the user's doing, such as a full disk."""

    exit_code = 70


class BadInput(LoopwatchError):
    """A flag, a setting or a request cannot be taken. The message gives the next step."""

    exit_code = 64


class NoLoop(BadInput):
    """Nothing that a person pointed at is a loop."""


class Refused(BadInput):
    """The run would not take a request."""

    def __init__(self, why: str, *, tree_changed: bool = False) -> None:
        super().__init__(why)
        self.tree_changed = tree_changed  # A recheck would settle it.


class ConditionsChanged(Refused):
    """The branch or the variables are not those that the run left. AcceptConditions would settle it."""


class FolderBusy(BadInput):
    """Another run is at work in the folder, and a worktree would get round that."""


class NoSuchRun(BadInput):
    pass


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Suggests the nearest known word in a sentence with a leading space, or returns an empty string."""
    import difflib

    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""

"""Errors whose message is written for the user, and is shown without a traceback."""


class LoopwatchError(Exception):
    """Something went wrong that is not the user's doing, such as a full disk."""

    exit_code = 70


class BadInput(LoopwatchError):
    """A flag, a setting or a request cannot be taken. The message gives the next step."""

    exit_code = 64


class NoLoop(BadInput):
    """Nothing that a person pointed at is a loop."""

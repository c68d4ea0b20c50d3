"""Following all of a host's runs, as a dashboard does."""

from msgspec import Struct

from loopwatch.client.calls import Call
from loopwatch.client.calls.logs import LogName
from loopwatch.client.calls.runs import RunState


class Changes(Struct, frozen=True):
    revision: int
    runs: list[RunState]  # Those that have changed.
    gone: list[str]
    damaged: list[str]  # A message for every run that cannot be read.
    log_changed: bool
    series: str = ""  # Names the connection whose revisions these are.


class ReadChanges(Call[Changes], frozen=True):
    """Gives what has changed since a revision, as soon as anything has, or nothing when the wait is over.

    A result that is lost costs nothing: ask again from the same revision. Revision 0 gives every run, and
    so does one of another connection's series. A later call ends the wait of an earlier one.
    """

    since: int = 0
    wait_seconds: float = 0.0
    in_view: str | None = None  # The run whose notes, settings file and processes are followed too.
    log: LogName | None = None  # The log of that run which is on the screen.
    series: str = ""  # That of `since`.

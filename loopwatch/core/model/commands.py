"""What a person can ask of a run. The screen and the command line send the same ones."""

from loopwatch.core.model.external_loop import ExternalLoop
from loopwatch.core.model.measurement import Protection
from loopwatch.core.model.record import Record
from loopwatch.core.model.settings import Settings


class More(Record, frozen=True):
    """Budget to add."""

    laps: int | None = None
    seconds: float | None = None
    cost: float | None = None
    tokens: int | None = None
    until: float | None = None  # Replaces the old one.


class _Command(Record, frozen=True, tag=True, tag_field="command"):
    pass


class Approve(_Command, frozen=True):
    anyway: bool = False  # Even though the tree has changed since the escalation.


class Retry(_Command, frozen=True):
    message: str | None = None
    more: More = More()


class Stop(_Command, frozen=True):
    pass


class Recheck(_Command, frozen=True):
    """Gate the tree as it is now and try the stop, with no agent."""


class Pause(_Command, frozen=True):
    pass


class Resume(_Command, frozen=True):
    """Go on after a pause or a kill. While blocked, try now."""


class Message(_Command, frozen=True):
    text: str


class Extend(_Command, frozen=True):
    more: More


class CutLap(_Command, frozen=True):
    message: str | None = None


class AcceptFile(_Command, frozen=True):
    path: str  # Or a test's id, for a violation with no file.


class RevertFile(_Command, frozen=True):
    path: str


class Rewind(_Command, frozen=True):
    lap: int | None = None  # 0 is the baseline. None is the last verified lap.


class UndoRewind(_Command, frozen=True):
    pass


class MarkRead(_Command, frozen=True):
    snapshot: str  # What the person saw; laps may have gone on since.


class Reload(_Command, frozen=True):
    settings: Settings
    digest: str | None = None
    weaker: tuple[str, ...] = ()
    oracle_edited: bool = False
    protection: Protection = Protection()


class Archive(_Command, frozen=True):
    pass


class Release(_Command, frozen=True):
    """Sent by a graph to a queued loop whose turn has come."""


class Hold(_Command, frozen=True):
    """Whether an attached loop's laps wait for the rules."""

    on: bool = True


class TakeOver(_Command, frozen=True):
    successor: str  # A queued run, which starts once their loop has been ended.


class NextLap(_Command, frozen=True):
    """Sent by `loopwatch next`: the lap is over, and this loop asks for another."""

    loop: ExternalLoop
    attempt: int  # The last that there was when it was called. A later one is its to run, and not to end.


Command = (
    Approve
    | Retry
    | Stop
    | Recheck
    | Pause
    | Resume
    | Message
    | Extend
    | CutLap
    | AcceptFile
    | RevertFile
    | Rewind
    | UndoRewind
    | MarkRead
    | Reload
    | Archive
    | Release
    | Hold
    | TakeOver
    | NextLap
)


class Request(Record, frozen=True):
    id: str
    who: str
    command: Command
    escalation: int | None = None  # The one that the person was looking at.

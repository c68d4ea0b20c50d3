"""Describes what a person can ask of a run. The screen and the command line send the same ones."""

from typing import Literal

from loopwatch.core.model.conversation import CodeSpot, VisitKind
from loopwatch.core.model.external_loop import ExternalLoop
from loopwatch.core.model.landing import Landing
from loopwatch.core.model.measurement import Protection
from loopwatch.core.model.plan import PlanEdits
from loopwatch.core.model.record import Record
from loopwatch.core.model.settings import Settings
from loopwatch.core.model.sources import TurnEnding
from loopwatch.core.model.usage import Usage


class More(Record, frozen=True):
    """Holds budget to add."""

    laps: int | None = None
    seconds: float | None = None
    cost: float | None = None
    tokens: int | None = None
    until: float | None = None  # Replaces the old one.


class _Command(Record, frozen=True, tag=True, tag_field="command"):
    pass


class Approve(_Command, frozen=True, tag="Approve"):
    anyway: bool = False  # Even though the tree has changed since the escalation.


class Retry(_Command, frozen=True, tag="Retry"):
    message: str | None = None
    more: More = More()


class RetryOnto(_Command, frozen=True, tag="RetryOnto"):
    """Brings a branch into the run's tree, and sets the loop going, even one that was done or approved."""

    branch: str
    message: str | None = None
    more: More = More()


class NoteLanding(_Command, frozen=True, tag="NoteLanding"):
    """Has a supervisor that is alive record a landing."""

    landing: Landing


class Stop(_Command, frozen=True, tag="Stop"):
    pass


class Recheck(_Command, frozen=True, tag="Recheck"):
    """Gates the tree as it is now and tries the stop, with no agent."""


class Pause(_Command, frozen=True, tag="Pause"):
    pass


class Resume(_Command, frozen=True, tag="Resume"):
    """Goes on after a pause or a kill. A run that is blocked tries again at once."""


class Message(_Command, frozen=True, tag="Message"):
    text: str
    keep: bool = False  # It goes into every later prompt, and not only the next.
    item: str | None = None  # It waits for a lap on this item.


class RemoveMessage(_Command, frozen=True, tag="RemoveMessage"):
    """Takes a standing message, or the answer to a question, out of later prompts."""

    id: str


class AnswerQuestion(_Command, frozen=True, tag="AnswerQuestion"):
    id: str
    text: str | None  # None leaves the matter to the agent.
    replaces: bool = False  # The person knows that it has an answer, and is changing that.


class StepIn(_Command, frozen=True, tag="StepIn"):
    """Holds the loop for as long as the sender holds the run's visit lock."""

    kind: VisitKind
    item: str | None = None  # Only the worker that has this item is held, and the tree is its worktree.


class StepOut(_Command, frozen=True, tag="StepOut"):
    changed: int | None = None  # How many files.
    usage: Usage = Usage()  # Of a chat.
    recheck: bool = False  # The tree is measured before the loop goes on.


class Extend(_Command, frozen=True, tag="Extend"):
    more: More


class CutLap(_Command, frozen=True, tag="CutLap"):
    message: str | None = None
    item: str | None = None  # Only the lap on this item. None cuts every worker's.


class AcceptFile(_Command, frozen=True, tag="AcceptFile"):
    path: str  # Or a test's id, for a violation with no file.


class AllowWrites(_Command, frozen=True, tag="AllowWrites"):
    """Opens a folder in which the sandbox denied a write, for the rest of the run."""

    folder: str


class RevertFile(_Command, frozen=True, tag="RevertFile"):
    path: str


class SettleItem(_Command, frozen=True, tag="SettleItem"):
    """Decides one parked item: try it again, give it up, or count it as finished on the person's word."""

    item: str
    action: Literal["free", "drop", "finish"]
    message: str | None = None  # For the laps of an item that is freed.
    with_work: bool = False  # An item that is freed gets back the files that parking took.


class AcceptConditions(_Command, frozen=True, tag="AcceptConditions"):
    """Lets the run go on with the branch that is checked out now, and the variables of this shell."""


class Rewind(_Command, frozen=True, tag="Rewind"):
    lap: int | None = None  # 0 is the baseline. None is the last verified lap.


class UndoRewind(_Command, frozen=True, tag="UndoRewind"):
    """Takes back the last rewind or rollback."""

    lap: int | None = None  # The rollback of this lap instead.


class MarkRead(_Command, frozen=True, tag="MarkRead"):
    snapshot: str  # What the person saw; laps may have gone on since.


class AddComment(_Command, frozen=True, tag="AddComment"):
    """Keeps a comment as a draft, until the work is sent back."""

    text: str
    spot: CodeSpot | None = None  # None: it is about the work as a whole.


class EditComment(_Command, frozen=True, tag="EditComment"):
    id: str
    text: str


class CloseComment(_Command, frozen=True, tag="CloseComment"):
    """Deletes a draft, or says that a comment which was sent needs nothing more."""

    id: str


class SendBack(_Command, frozen=True, tag="SendBack"):
    """Sends every draft to the agent, and sets the loop going, even one that was done or approved."""

    message: str | None = None  # One more comment, on the work as a whole.
    more: More = More()
    reviewed: str | None = None  # The snapshot that the person read. The next review begins there.


class AddTask(_Command, frozen=True, tag="AddTask"):
    """Adds an item to the plan, or gives a run with no plan a lap for the task. It reopens a finished run."""

    text: str
    more: More = More()


class DropWork(_Command, frozen=True, tag="DropWork"):
    """Takes one plan item's work out of the tree, keeps the rest, and gives the item up."""

    item: str


class RestoreWork(_Command, frozen=True, tag="RestoreWork"):
    """Undoes a `DropWork`."""

    item: str


class Reload(_Command, frozen=True, tag="Reload"):
    settings: Settings
    digest: str | None = None
    weaker: tuple[str, ...] = ()
    oracle_edited: bool = False
    protection: Protection = Protection()
    plan: PlanEdits = PlanEdits()


class Archive(_Command, frozen=True, tag="Archive"):
    pass


class Release(_Command, frozen=True, tag="Release"):
    """Starts a queued loop whose turn has come. Its graph sends this."""


class Hold(_Command, frozen=True, tag="Hold"):
    """Says whether an attached loop's laps wait for the rules."""

    on: bool = True


class TakeOver(_Command, frozen=True, tag="TakeOver"):
    successor: str  # A queued run, which starts once their loop has been ended.


class NextLap(_Command, frozen=True, tag="NextLap"):
    """Says that the lap is over, and asks for another. `loopwatch next` sends this."""

    loop: ExternalLoop
    attempt: int  # The last that there was when it was called. A later one is its to run, and not to end.


class BeginTurn(_Command, frozen=True, tag="BeginTurn"):
    """Sent by `loopwatch hook`: the person has prompted the agent in their session."""

    loop: ExternalLoop
    prompt: str
    woken: bool = False  # By the end of its own background command, whose changes are the agent's.


class EndTurn(_Command, frozen=True, tag="EndTurn"):
    """Sent by `loopwatch hook`: the agent is no longer at work."""

    how: TurnEnding
    last_message: str = ""


Command = (
    Approve
    | Retry
    | RetryOnto
    | NoteLanding
    | Stop
    | Recheck
    | Pause
    | Resume
    | Message
    | RemoveMessage
    | AnswerQuestion
    | StepIn
    | StepOut
    | Extend
    | CutLap
    | AcceptFile
    | AllowWrites
    | RevertFile
    | SettleItem
    | AcceptConditions
    | Rewind
    | UndoRewind
    | MarkRead
    | AddComment
    | EditComment
    | CloseComment
    | SendBack
    | AddTask
    | DropWork
    | RestoreWork
    | Reload
    | Archive
    | Release
    | Hold
    | TakeOver
    | NextLap
    | BeginTurn
    | EndTurn
)


class Request(Record, frozen=True):
    id: str
    who: str
    command: Command
    escalation: int | None = None  # The one that the person was looking at.

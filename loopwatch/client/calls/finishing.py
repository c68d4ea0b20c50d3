"""Landing a run's work, and removing runs."""

from typing import ClassVar

from msgspec import Struct

from loopwatch.client.calls import ActingCall, Call
from loopwatch.core.model.landing import Destination, PushTarget
from loopwatch.views.narration import Line


class LandingReport(Struct, frozen=True):
    title: str
    text: str  # For a pull request.
    notes: list[Line]  # For the person: what was made, and what to know about it.


class LandRun(ActingCall[LandingReport], frozen=True):
    run: str
    branch: str | None = None
    verified_part: bool = False
    include: tuple[str, ...] = ()  # Uncommitted work of the person's own that goes on the branch too.
    to: Destination = "branch"


class LandingOptions(Struct, frozen=True):
    branch: str  # The one that `land` makes unless it is given another name.
    current_branch: str | None
    push_target: PushTarget | None
    why_no_push: str = ""


class ReadLandingOptions(Call[LandingOptions], frozen=True):
    run: str


class FinishedRun(Struct, frozen=True):
    id: str
    name: str
    status: str
    tree: str
    why_kept: str | None  # None if it may be removed.
    disk_bytes: int


class ListFinished(Call[list[FinishedRun]], frozen=True):
    deadline_seconds: ClassVar[float] = 900

    name: str | None = None  # One run, whatever its status. Otherwise, the ended runs of the folder.
    everywhere: bool = False
    older_than_seconds: float = 0.0
    force: bool = False


class RemoveRun(ActingCall[None], frozen=True):
    """Removes only what `ListFinished` allowed. A run that has come back to life since is refused."""

    run: str

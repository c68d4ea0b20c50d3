"""Finding runs, reading where they stand, and sending them requests."""

from typing import ClassVar

from msgspec import Struct

from loopwatch.client.calls import ActingCall, Call
from loopwatch.client.run_value import RunValue
from loopwatch.core.model.commands import Command
from loopwatch.core.model.landing import Whereabouts
from loopwatch.core.model.usage import Progress


class Load(Struct, frozen=True):
    """Says what all the processes of a lap use."""

    cpu_percent: float
    memory_bytes: int


class RunState(Struct, frozen=True):
    """Holds a run as its host has folded it, with what the journal does not hold."""

    id: str
    version: str  # It changes whenever `value` does.
    value: RunValue | None  # None if the caller has this version already.
    progress: Progress | None = None
    settling: bool = False  # A stop, a rewind or an archive was granted, and is being carried out.
    settings_edited: bool = False
    notes_version: str = ""  # It changes when the state file does. Only a run in view has it, and `load`.
    load: Load | None = None
    landed: Whereabouts | None = None


class FindRun(Call[RunState], frozen=True):
    name: str | None = None  # An id, the start of one, or a name. None is the folder's latest run.


class ReadRun(Call[RunState], frozen=True):
    run: str
    known_version: str = ""


class ReadGraph(Call[list[RunState]], frozen=True):
    """Gives every run of its graph, upstream first, or just the run itself."""

    run: str


class ListRunNames(Call[list[str]], frozen=True):
    """Gives the names and ids, newest first, without reading the runs."""


class AwaitRest(Call[bool], frozen=True):
    """Tells whether nothing can move without a person, or `only` has come to rest, within the wait."""

    runs: list[str]
    only: str | None
    wait_seconds: float


class SendRequest(ActingCall[None], frozen=True):
    """Returns once the journal has granted it, and raises `Refused` if it was refused.

    Sending the same id again applies nothing, and gives the first answer. The host adds who asked.
    """

    deadline_seconds: ClassVar[float] = 180

    run: str
    request_id: str
    command: Command
    escalation: int | None = None  # The one that the person was looking at.


class ReleaseRun(ActingCall[bool], frozen=True):
    """Starts the loops of its graph that are due, and tells whether this queued run was one."""

    run: str


class PreviewReload(Call[list[str]], frozen=True):
    """Gives a sentence for each way in which a reload would weaken the gate."""

    run: str


class ApplyReload(ActingCall[None], frozen=True):
    """The host reads the settings itself, since they may hold secrets."""

    run: str
    request_id: str
    agreed_weaker: list[str]  # From the preview. If more would get weaker by now, it is refused.

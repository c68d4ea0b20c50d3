"""The journal's entries. A run's state is `fold` over these, and nothing else.

This is a stored format. Add events and optional fields; never rename, remove or change a default.
Each event spells out its tag, so that renaming a class does not rename it on disk.
"""

from typing import Literal

from loopwatch.base.secrets import Private
from loopwatch.core.model.commands import Request
from loopwatch.core.model.conversation import Question, ReviewerComment
from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.external_loop import ExternalLoop
from loopwatch.core.model.graph import Graph
from loopwatch.core.model.landing import CatchUp, Landing
from loopwatch.core.model.measurement import (
    Baseline,
    CheckResult,
    Confirmation,
    DiffSize,
    ItemEvidence,
    Measurement,
    Protection,
    Verdict,
)
from loopwatch.core.model.notices import Notice
from loopwatch.core.model.plan import Item, PlanEdits, PlanOutline
from loopwatch.core.model.reasons import ParkReason, Reason
from loopwatch.core.model.record import Record
from loopwatch.core.model.settings import Check, Settings
from loopwatch.core.model.sources import SourceName
from loopwatch.core.model.usage import AgentResult, Usage

FORMAT = 1

Cut = Literal[
    "lap_time",
    "time",
    "until",
    "cost",
    "tokens",
    "blocked",
    "finished",
    "person",
    "interrupted",
    "silent",
    "allowance",
    "context",
]
LapPurpose = Literal["work", "plan", "findings"]  # The last is a lap on what the reviewer found.
Witness = Literal["oracle", "done", "new_tests"]


class Origin(Record, frozen=True):
    """Says where the settings came from, so that `reload` can read them the same way."""

    folder: str  # Where the person started it. A run in a worktree works elsewhere.
    file: str | None = None
    digest: str | None = None
    loop: str | None = None  # Its table under [loops].
    flags: Private[str] = "{}"  # The flags' values, as JSON.
    path: str = ""  # PATH at the start: an answer may come from a shell without the project's tools.
    repository: str = ""  # The name of the folder at its top.
    branch: str = ""  # The one that was checked out at the start.


class PlanReading(Record, frozen=True):
    ticked: tuple[str, ...] = ()
    added: tuple[Item, ...] = ()
    removed: tuple[str, ...] = ()
    error: str | None = None  # The file could not be read, so nothing is known of it.


class _Event(Record, frozen=True, tag=True, tag_field="event"):
    at: float


class RunCreated(_Event, frozen=True, tag="RunCreated"):
    format: int
    id: str
    tree: str
    settings: Settings
    origin: Origin
    may_do: str = ""
    metered: bool = False
    protection: Protection = Protection()
    warnings: tuple[str, ...] = ()
    graph: Graph | None = None
    source: SourceName = "own"
    seed: str | None = None  # For a run in a worktree: the person's tree, which it was filled from.
    whole_worktree: bool = False  # Its worktree is a clone, which is still to get what git ignores.
    loop: ExternalLoop | None = None  # For a source other than our own.
    hold: bool = False
    follows: str | None = None  # It is queued until this attached run has ended its loop.


class SupervisorStarted(_Event, frozen=True, tag="SupervisorStarted"):
    pid: int


class SupervisorLost(_Event, frozen=True, tag="SupervisorLost"):
    """The run lost its supervisor. The next one records this, or one that cannot go on."""

    why: str | None = None
    bug: bool = False


class UpstreamMerged(_Event, frozen=True, tag="UpstreamMerged"):
    conflicts: tuple[str, ...] = ()


class TreePrepared(_Event, frozen=True, tag="TreePrepared"):
    """A worktree has its ignored files, and `setup` has run."""

    notes: tuple[str, ...] = ()  # On what was not copied.
    services: bool = False  # `setup` left processes running, so each later supervisor runs it again.


class PortDropped(_Event, frozen=True, tag="PortDropped"):
    """This command fails with the worktree's `PORT`, so the run goes without it."""

    command: str


class BaselineMeasured(_Event, frozen=True, tag="BaselineMeasured"):
    baseline: Baseline
    settled: str  # The tree after the checks, which may write to it.
    head: str | None = None
    items: tuple[Item, ...] = ()
    red_items: tuple[str, ...] = ()  # Their own `done` fails here, so it can confirm them.
    outline: PlanOutline | None = None  # None with no plan, and in runs of earlier versions.
    seconds: float = 0.0  # What its checks took.


class BaselineCut(_Event, frozen=True, tag="BaselineCut"):
    """The run's time ran out while the baseline was being measured."""

    seconds: float


class BaselineRemeasured(_Event, frozen=True, tag="BaselineRemeasured"):
    """The commands that a reload brought were run on the baseline's tree."""

    baseline: Baseline
    seconds: float


class PersonEdited(_Event, frozen=True, tag="PersonEdited"):
    """The tree changed while no lap was running. That is not the agent's to answer for."""

    paths: tuple[str, ...]
    snapshot: str
    reference: str
    checkpoint: str
    shared: tuple[str, ...] = ()  # Laps changed these too, and still answer for their part.
    mid_lap: bool = False  # The last lap was cut off before this, and its work counts from `snapshot`.


class BacklogRead(_Event, frozen=True, tag="BacklogRead"):
    """A person's edits to the plan were taken up, or the tasks that they added to the run."""

    edits: PlanEdits
    preamble: str | None = None  # Where that has changed.
    mid_lap: bool = False  # The run's own copy changed during a lap, so the agent may have written it.
    written: PersonEdited | None = None  # How the run's copy of the file was brought up to date.
    kept: tuple[str, ...] = ()  # Items that were added during a lap, and outlive its rollback.
    tasks: int = 0  # How many of the waiting tasks it holds.
    laps: int | None = None  # The new limit, where the plan has outgrown the default.


class DraftRead(_Event, frozen=True, tag="DraftRead"):
    """The drafted plan was read, after a planning lap or a person's edit."""

    text: str
    problem: str = ""
    is_ready: bool = False
    question: Question | None = None
    kept: str | None = None  # The tree with the lap's plan and notes, and nothing else of it.
    strays: tuple[str, ...] = ()  # The other files that it changed, which go back.


class DraftAdopted(_Event, frozen=True, tag="DraftAdopted"):
    items: tuple[Item, ...]
    outline: PlanOutline
    checks: tuple[Check, ...] = ()
    laps: int | None = None


class ReviewStarted(_Event, frozen=True, tag="ReviewStarted"):
    item: str | None  # None for the whole work.
    snapshot: str
    session: str = ""


class ReviewEnded(_Event, frozen=True, tag="ReviewEnded"):
    seconds: float
    usage: Usage
    findings: tuple[ReviewerComment, ...] = ()
    problem: str = ""  # A phrase that follows "The reviewer".


class LapStarted(_Event, frozen=True, tag="LapStarted"):
    attempt: int
    snapshot: str
    agent: int = 0  # Its place in `Settings.agents`.
    session: str = ""
    item: str | None = None
    recheck: bool = False
    past: bool = False  # It is read from a log: it ended before loopwatch attached.
    assignment: int | None = None  # A worker's agent has run already, and its work is now to be merged.
    purpose: LapPurpose = "work"
    mends: str | None = None  # The item that the reviewer's findings are about, if they are about one.


class LapEnded(_Event, frozen=True, tag="LapEnded"):
    seconds: float
    account: AgentResult
    exit_code: int | None = None
    cut: Cut | None = None
    truncated: bool = False


class LapGated(_Event, frozen=True, tag="LapGated"):
    measurement: Measurement
    verdict: Verdict
    seconds: float
    settled: str
    head: str | None = None
    plan: PlanReading | None = None
    credited: tuple[str, ...] = ()
    item_checks: dict[str, CheckResult] = {}
    unreviewed: DiffSize = DiffSize()
    state_bytes: int | None = None
    advisory: bool = False  # Another tool's agent was running while this was measured.
    no_change: bool = False  # Its ticks counted though it changed no file, so no rollback goes past it.
    cut_by_person: bool = False  # The agent had no full chance, so the lap counts as no sign of being stuck.
    new_green_work: bool = False  # It counts as progress, even if no result has changed.
    question: Question | None = None  # What the agent ended the lap by asking.
    taken_back: tuple[str, ...] = ()  # Items that the lap ticked, though it was given another.
    evidence: ItemEvidence | None = None  # For the items in `credited`.


class ItemAssigned(_Event, frozen=True, tag="ItemAssigned"):
    """A worker begins a try at an item, in its own worktree."""

    worker: int  # From 1.
    item: str
    base: str  # The run's tree at this moment.
    start: str  # That tree, with the item's earlier work.
    agent: int = 0
    session: str = ""
    ahead: bool = False  # An earlier item is still open, and this one may turn out to need it.


class AssignmentEnded(_Event, frozen=True, tag="AssignmentEnded"):
    assignment: int
    left: str
    end: LapEnded | None = None  # None: its agent never started.
    changed: bool = False  # It changed a file other than the notes.
    installed: bool = False  # It may have installed packages, which come along with its work.
    waited_seconds: float = 0.0  # How long the run has only waited for agents, since the last of these.


class ItemReturned(_Event, frozen=True, tag="ItemReturned"):
    """A worker's lap is taken out of the run's tree again, since its item did not count."""

    saved: str
    target: str = ""  # What the tree becomes, if that is not what the lap found: a person may have edited it.
    counts: bool = False  # As a failed try.
    waits_its_turn: bool = False  # It is tried again only when no earlier item is open.
    keeps_work: bool = True  # The next try begins with this one's work.
    parked: str | None = None  # Why.
    reason: ParkReason = "stuck"


class StopTried(_Event, frozen=True, tag="StopTried"):
    confirmation: Confirmation
    verdict: Verdict
    seconds: float
    settled: str
    advisory: bool = False


class DoubtRaised(_Event, frozen=True):
    """A doubt was raised outside the gate's measurement. One with a known id replaces that doubt."""

    doubt: Doubt


class DoubtLapsed(_Event, frozen=True):
    """The cause of a doubt that an event raised is gone."""

    id: str


class DoubtsReverted(_Event, frozen=True):
    """The tree goes from `saved` to `target`, in which the doubted changes are taken back."""

    ids: tuple[str, ...]
    saved: str
    target: str
    checkpoint: str


class LapCommitted(_Event, frozen=True, tag="LapCommitted"):
    commit: str | None = None
    error: str | None = None
    reformatted: tuple[str, ...] = ()  # A hook changed these, in the commit and in the tree.
    settled: str | None = None  # The tree after that.


class WorkLanded(_Event, frozen=True, tag="WorkLanded"):
    landing: Landing


class BranchMerged(_Event, frozen=True, tag="BranchMerged"):
    """The running lap has brought in the person's newer commits."""

    caught_up: CatchUp


class RolledBack(_Event, frozen=True, tag="RolledBack"):
    """The tree goes back to the checkpoint. With `parked`, the lap's item is set aside too."""

    saved: str
    parked: str | None = None  # Why.
    reason: ParkReason = "stuck"  # What the run halts as, if nothing else can move.
    paths: tuple[str, ...] = ()  # The first of the files that it takes back.
    files: int | None = None  # How many they are.
    since: int | None = None  # The first attempt that it undoes, if red laps before that one stay.
    target: str | None = None  # Then this tree is restored, and not the checkpoint.


class Noticed(_Event, frozen=True, tag="Noticed"):
    notice: Notice


class TreeRestored(_Event, frozen=True, tag="TreeRestored"):
    """Closes a rollback, a rewind or a revert, which a kill may have cut off half way."""

    snapshot: str
    problem: str | None = None


class AllowanceReached(_Event, frozen=True, tag="AllowanceReached"):
    """The agent is not used again before `resets_at`, unless a person says so."""

    agent: int
    why: str
    resets_at: float


class WaitStarted(_Event, frozen=True, tag="WaitStarted"):
    agent: int


class WaitEnded(_Event, frozen=True, tag="WaitEnded"):
    agent: int


class PauseBegan(_Event, frozen=True, tag="PauseBegan"):
    why: str
    for_visit: bool = False


class VisitLost(_Event, frozen=True, tag="VisitLost"):
    """The program that held a shell or a chat open has gone without stepping out."""


class Escalated(_Event, frozen=True, tag="Escalated"):
    reason: Reason
    why: str
    snapshot: str | None = None


class Confirmed(_Event, frozen=True, tag="Confirmed"):
    by: tuple[Witness, ...]


class Stopped(_Event, frozen=True, tag="Stopped"):
    snapshot: str | None = None
    handed_over: bool = False  # To the run that takes over.


class PlanMoved(_Event, frozen=True, tag="PlanMoved"):
    """A lap has moved the plan's file, as some plans ask once they are finished."""

    to: str


class AgentSeen(_Event, frozen=True, tag="AgentSeen"):
    """Their loop has started this agent."""

    name: str


class LoopHeld(_Event, frozen=True, tag="LoopHeld"):
    """Their next agent is stopped, or no longer is."""

    held: bool


class LoopEnded(_Event, frozen=True, tag="LoopEnded"):
    attempt: int  # The last before it.
    claimed: bool = False  # Their runner says that the goal is met.
    by_us: bool = False
    changed: bool = False  # The tree is not as it was last measured.


class EscalationLapsed(_Event, frozen=True, tag="EscalationLapsed"):
    """Their loop went on unheld, and a later lap mended the cause."""


class TurnEnded(_Event, frozen=True, tag="TurnEnded"):
    """The agent of a person's session has been let go. What changes from now on is the person's."""


class Archived(_Event, frozen=True, tag="Archived"):
    snapshot: str


class RequestGranted(_Event, frozen=True, tag="RequestGranted"):
    request: Request
    snapshot: str | None = None  # The tree just before, for a request that changes or judges it.
    target: str | None = None  # What the tree is to become.
    unreviewed: DiffSize | None = None
    doubts: tuple[str, ...] = ()  # Those that it accepts or reverts.
    rollback: int | None = None  # The attempt whose rollback it undoes.
    checkpoint: str | None = None  # The last verified tree, with the change that this makes.
    caught_up: CatchUp | None = None


class RequestRefused(_Event, frozen=True, tag="RequestRefused"):
    request: Request
    why: str
    tree_changed: bool = False  # A recheck would settle it.
    conditions_changed: bool = False  # It would be granted after AcceptConditions.


Event = (
    RunCreated
    | SupervisorStarted
    | SupervisorLost
    | UpstreamMerged
    | TreePrepared
    | PortDropped
    | BaselineMeasured
    | BaselineCut
    | BaselineRemeasured
    | PersonEdited
    | BacklogRead
    | DraftRead
    | DraftAdopted
    | ReviewStarted
    | ReviewEnded
    | LapStarted
    | LapEnded
    | LapGated
    | ItemAssigned
    | AssignmentEnded
    | ItemReturned
    | StopTried
    | DoubtRaised
    | DoubtLapsed
    | DoubtsReverted
    | LapCommitted
    | WorkLanded
    | BranchMerged
    | RolledBack
    | Noticed
    | TreeRestored
    | AllowanceReached
    | WaitStarted
    | WaitEnded
    | PauseBegan
    | VisitLost
    | Escalated
    | Confirmed
    | Stopped
    | AgentSeen
    | PlanMoved
    | LoopHeld
    | LoopEnded
    | EscalationLapsed
    | TurnEnded
    | Archived
    | RequestGranted
    | RequestRefused
)

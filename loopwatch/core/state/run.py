"""A run's state. Only `fold` changes it; everything else reads it."""

from dataclasses import dataclass, field
from typing import Literal

from loopwatch.core.model.doubts import Doubt, DoubtFindings
from loopwatch.core.model.events import (
    Cut,
    LoopEnded,
    PlanReading,
    RequestGranted,
    RunCreated,
    Witness,
)
from loopwatch.core.model.external_loop import ExternalLoop
from loopwatch.core.model.measurement import (
    Baseline,
    CheckResult,
    Confirmation,
    DiffSize,
    Earned,
    Measurement,
    Protection,
    Verdict,
    Violation,
)
from loopwatch.core.model.notices import Notice
from loopwatch.core.model.plan import Item, PlanOutline
from loopwatch.core.model.reasons import REASONS, ParkReason, Reason
from loopwatch.core.model.session import TurnEnding
from loopwatch.core.model.settings import Budget, Settings
from loopwatch.core.model.sources import ABILITIES, SourceAbilities
from loopwatch.core.model.usage import AgentResult, Block, Usage
from loopwatch.core.state.comment import Comment
from loopwatch.core.state.conversation import Conversation

Status = Literal[
    "queued", "running", "blocked", "paused", "waiting", "interrupted", "done", "approved", "stopped"
]
Standing = Literal[
    "open", "claimed", "verified", "confirmed", "parked", "prior", "optional", "dropped", "approved"
]
# A lap's agent is at work, then the gate measures what it left, and then it has a verdict.
# A lap that ended before loopwatch attached is never gated.
LapPhase = Literal["running", "measuring", "gated", "never_gated"]

ACTIVE = ("running", "blocked", "paused")  # A supervisor is at work.
ACCEPTED = ("done", "approved")
ENDED = (*ACCEPTED, "stopped")


@dataclass(slots=True, eq=False)
class Lap:
    """Holds one attempt at a lap. A blocked attempt and the next one share a number, and their work."""

    attempt: int
    number: int
    started_at: float
    before: str
    agent: int = 0
    session: str = ""
    item: str | None = None
    messages: tuple[str, ...] = ()
    recheck: bool = False  # A gate that a person asked for: no agent ran, and no lap is charged.
    reference: str = ""
    # The lap that left the tree on which this one began. Printed, the chain would overflow the stack.
    parent: "Lap | None" = field(default=None, repr=False)
    past: bool = False  # Another runner's, from before loopwatch attached. It is never gated.

    result: AgentResult | None = None  # None while it runs.
    ended_at: float | None = None
    seconds: float = 0.0
    exit_code: int | None = None
    cut: Cut | None = None
    truncated: bool = False

    measurement: Measurement | None = None
    confirmation: Confirmation | None = None
    verdict: Verdict | None = None
    advisory: bool = False
    gate_seconds: float = 0.0
    claimed: bool = False
    idle: bool = False
    plan: PlanReading | None = None
    credited: tuple[str, ...] = ()
    no_change: bool = False  # Its ticks counted, though it changed no file.
    item_checks: dict[str, CheckResult] = field(default_factory=dict)
    state_bytes: int | None = None
    head: str | None = None
    left: str | None = None  # The tree when its gate ended, or just before it was rolled back.

    committed: bool = False
    commit_error: str | None = None
    rolled_back: bool = False
    rewound: bool = False
    answered: bool = False  # A person has answered whatever this lap led to.
    false_claim: bool = False

    @property
    def phase(self) -> LapPhase:
        if self.measurement is not None:
            return "gated"
        if self.result is None:
            return "running"
        return "never_gated" if self.past else "measuring"

    @property
    def usage(self) -> Usage:
        return self.result.usage if self.result else Usage()

    @property
    def block(self) -> Block | None:
        return self.result.block if self.result else None

    @property
    def charged(self) -> bool:
        return not self.recheck and self.block is None

    @property
    def undone(self) -> bool:
        return self.rolled_back or self.rewound

    @property
    def after(self) -> str | None:
        return self.measurement.snapshot if self.measurement else None

    @property
    def checks(self) -> tuple[CheckResult, ...]:
        """Returns every result of this lap's gate, `done` included, each once."""
        if self.measurement is None:
            return ()
        results = self.measurement.checks + (self.confirmation.checks if self.confirmation else ())
        done = self.measurement.done
        return results if done is None or done.command in (r.command for r in results) else (*results, done)

    @property
    def violations(self) -> tuple[Violation, ...]:
        found = self.measurement.violations if self.measurement else ()
        later = self.confirmation.violations if self.confirmation else ()
        return found + tuple(violation for violation in later if violation not in found)

    @property
    def doubt_findings(self) -> DoubtFindings:
        """The stop looks further than the lap's gate does, so it has the last word."""
        if self.confirmation and self.confirmation.doubts is not None:
            return self.confirmation.doubts
        return self.measurement.doubts if self.measurement else DoubtFindings()

    @property
    def earned(self) -> Earned | None:
        """Returns how the green was earned: the less certain of the lap's finding and the stop's."""
        found = [part.earned for part in (self.confirmation, self.measurement) if part and part.earned]
        return min(found, key=lambda earned: earned.method != "unknown", default=None)


@dataclass(slots=True, eq=False)
class PlanItem:
    item: Item
    added_in: Lap | None = None
    removed: bool = False
    ticked: bool = False
    can_confirm: bool = False
    credited_in: Lap | None = None
    failures: int = 0
    parked: str | None = None  # Why.
    parked_as: ParkReason = "stuck"
    parked_for: tuple[str, ...] = ()  # The files or tests whose change parked it.
    parked_diff: tuple[str, str] | None = None  # The two snapshots.
    settled: Literal["dropped", "approved"] | None = None  # A person's word on it, once it was parked.
    hints: list[str] = field(default_factory=list)  # What a person said when they freed it.
    children: list["PlanItem"] = field(default_factory=list, repr=False)

    @property
    def standing(self) -> Standing:
        if self.item.ticked and self.added_in is None and (self.ticked or self.removed):
            return "prior"
        if self.settled:
            return self.settled
        if self.credited and not self.open_children:
            return "confirmed" if self.can_confirm else "verified"
        if self.parked:
            return "parked"
        if self.item.optional:
            return "optional"
        return "claimed" if self.ticked else "open"

    @property
    def closed(self) -> bool:
        """Tells whether the item holds up neither the stop nor another item."""
        return self.standing not in ("open", "claimed", "parked")

    @property
    def credited(self) -> bool:
        return self.credited_in is not None and not self.credited_in.undone

    @property
    def no_change(self) -> bool:
        """Tells whether the item's tick counted on a lap that changed no file."""
        return self.credited_in is not None and self.credited and self.credited_in.no_change

    @property
    def excused(self) -> bool:
        """Tells whether the agent need not tick the item."""
        return self.item.optional or self.settled is not None

    @property
    def withdrawn(self) -> bool:
        """Tells whether the lap that added the item has been undone."""
        return self.removed and self.added_in is not None and self.added_in.undone

    @property
    def open_children(self) -> list["PlanItem"]:
        return [child for child in self.children if not (child.withdrawn or child.closed)]


@dataclass(frozen=True, slots=True)
class Escalation:
    number: int
    reason: Reason
    why: str
    at: float
    snapshot: str | None


@dataclass(frozen=True, slots=True)
class AgentBackoff:
    """Says why one agent cannot be used now."""

    block: Block
    until: float | None  # None: only a person can lift it.
    since: float


@dataclass(frozen=True, slots=True)
class Spent:
    laps: int = 0
    seconds: float = 0.0
    cost: float | None = None
    tokens: int | None = None
    estimated: bool = False
    notional: bool = False
    partial: bool = False  # Some lap's cost is unknown, so `cost` is a floor.
    allowance: float | None = None

    def plus(self, usage: Usage, seconds: float, laps: int = 0) -> "Spent":
        return Spent(
            self.laps + laps,
            self.seconds + seconds,
            self.cost if usage.cost is None else (self.cost or 0) + usage.cost,
            self.tokens if usage.tokens is None else (self.tokens or 0) + usage.tokens.total,
            self.estimated or usage.estimated,
            self.notional or usage.notional,
            self.partial or usage.partial or (laps > 0 and usage.cost is None),
            self.allowance if usage.allowance is None else usage.allowance,
        )


@dataclass(frozen=True, slots=True)
class Rewinding:
    """Holds what a rewind replaced."""

    saved: str
    target: str  # Once it is carried out, what the tree really became.
    reference: str
    checkpoint: str
    rewound: frozenset[int]
    laps: int  # How many there were.
    status: Status


@dataclass(slots=True)
class Rollback:
    """Holds what a rollback, or the parking of an item, took back."""

    attempt: int
    first_lap: int
    lap: int
    saved: str
    target: str
    paths: tuple[str, ...]
    files: int | None  # None where the journal does not say.
    undone: bool = False


@dataclass(slots=True)
class Preparation:
    """Tracks what is done to the tree before its baseline is measured."""

    finished: bool = False
    merged: bool = False  # It is never done again, since a person may have mended the result.
    conflicts: tuple[str, ...] = ()


@dataclass(slots=True)
class Trees:
    """Holds the snapshots that a run remembers, and any restore that is under way."""

    head: str | None = None  # The commit at the start.
    first: str = ""  # The tree as the first lap found it.
    latest: str = ""  # The tree as loopwatch last saw it.
    reference: str = ""  # The baseline with a person's edits: what laps are judged against.
    checkpoint: str = ""  # The last verified tree, with a person's edits.
    final: str | None = None  # What was confirmed or approved.
    restoring: tuple[str, str] | None = None  # From and to.
    restore_problem: str | None = None
    rewinds: list[Rewinding] = field(default_factory=list)
    rollbacks: list[Rollback] = field(default_factory=list)


@dataclass(slots=True)
class Review:
    """Holds what a person has edited, settled and read."""

    edited: set[str] = field(default_factory=set)
    shared_edits: set[str] = field(default_factory=set)  # Those of them that laps had changed.
    stale: bool = False  # A person has changed the tree since the last gate.
    oracle_edited: bool = False
    accepted: set[str] = field(default_factory=set)
    reverted: set[str] = field(default_factory=set)
    read_snapshot: str = ""
    unreviewed: DiffSize = field(default_factory=DiffSize)
    # For each item whose work a person took out: the tree without that work, and with it.
    dropped: dict[str, tuple[str, str]] = field(default_factory=dict)


@dataclass(slots=True)
class StallCounts:
    """Holds the counts that tell a loop which moves from one which is stuck."""

    seen: set[str] = field(default_factory=set)
    results: object = None  # What the last lap's checks showed, for telling a stall.
    idle_laps: int = 0
    stalled_laps: int = 0
    crashes: int = 0
    quiet_laps: int = 0  # Green laps in a row that brought new work and changed no result.


@dataclass(slots=True)
class Backoff:
    """Says which agents cannot be used now, and how often each was blocked."""

    in_a_row: int = 0
    agents: dict[int, AgentBackoff] = field(default_factory=dict)
    counts: dict[int, int] = field(default_factory=dict)
    waiting_for: int | None = None  # The agent.


@dataclass(slots=True)
class Pending:
    """Holds what a person has asked for and the supervisor has yet to do."""

    messages: list[str] = field(default_factory=list)  # Not yet delivered.
    pause: str | None = None
    stop: bool = False
    cut: bool = False
    recheck: bool = False
    archive: bool = False


@dataclass(slots=True)
class Turn:
    """A prompt in a person's session, and all that follows until the agent is let go."""

    began_at: float
    prompted_at: float  # The person may prompt again while it is open.
    laps_before: int
    prompt: str = ""
    ending: TurnEnding | None = None  # How the agent has stopped, once a hook has said so.
    last_message: str = ""
    set_aside: Escalation | None = None  # It is open again if the turn changes nothing.


@dataclass(slots=True)
class ExternalState:
    """Holds the state of a loop whose laps something else starts."""

    loop: ExternalLoop | None = None  # Where something else starts the laps.
    loop_end: LoopEnded | None = None
    hold: bool = False  # Their laps are to wait for the rules.
    held: bool = False  # One is waiting now.
    lap_over: bool = False  # `loopwatch next` has been called since the lap began.
    decided_laps: int = 0  # How many there were at the last escalation.
    successor: str | None = None  # The run that takes over.
    handed_over: bool = False
    turn: Turn | None = None  # The open one.
    turn_ended_at: float | None = None
    session_closed: bool = False


@dataclass(slots=True)
class DoubtLedger:
    """Holds every doubt that the run has had, and what became of each. `rules/doubts` says which stand."""

    known: dict[str, Doubt] = field(default_factory=dict)
    raised: set[str] = field(default_factory=set)  # By events of their own, and not by the gate.
    accepted: set[str] = field(default_factory=set)
    to_revert: list[str] = field(default_factory=list)
    reverted: set[str] = field(default_factory=set)
    told: dict[str, int] = field(default_factory=dict)  # The attempt whose prompt spoke of each.
    put_back: list[str] = field(default_factory=list)  # Files that the next prompt says were reverted.


@dataclass(slots=True)
class Run:
    created: RunCreated
    settings: Settings
    budget: Budget  # The settings' budget, with whatever a person has added.
    status: Status
    updated_at: float
    protection: Protection
    digest: str | None = None  # Of the settings file, when it was last pinned.
    graph_cost_added: float = 0.0
    pid: int | None = None
    note: str | None = None  # Why it is paused or interrupted.
    bug: bool = False  # An internal error interrupted it.

    baseline: Baseline | None = None
    remeasured_with: Settings | None = None  # Once a reload has had the baseline measured again.

    laps: list[Lap] = field(default_factory=list)
    plan: dict[str, PlanItem] = field(default_factory=dict)
    plan_outline: PlanOutline | None = None
    spent: Spent = Spent()

    escalation: Escalation | None = None  # The open one.
    escalations: list[Escalation] = field(default_factory=list)
    answers: list[RequestGranted] = field(default_factory=list)
    confirmed_by: tuple[Witness, ...] = ()
    archived: bool = False
    notices: list[Notice] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)

    preparation: Preparation = field(default_factory=Preparation)
    trees: Trees = field(default_factory=Trees)
    review: Review = field(default_factory=Review)
    doubts: DoubtLedger = field(default_factory=DoubtLedger)
    conversation: Conversation = field(default_factory=Conversation)
    progress: StallCounts = field(default_factory=StallCounts)
    backoff: Backoff = field(default_factory=Backoff)
    pending: Pending = field(default_factory=Pending)
    external: ExternalState = field(default_factory=ExternalState)

    host: str | None = None  # No event sets it: a front end marks its copy of another machine's run.

    @property
    def source(self) -> SourceAbilities:
        """Says what loopwatch can do with the loop that supplies this run's laps."""
        return ABILITIES[self.created.source]

    @property
    def running_lap(self) -> Lap | None:
        """Returns the lap whose agent has not been seen to finish."""
        if self.last and self.last.phase == "running":
            return self.last
        return None

    @property
    def laps_of_turn(self) -> list[Lap]:
        """Returns the laps of the turn that is open in a person's session."""
        turn = self.external.turn
        return self.laps[turn.laps_before :] if turn else []

    @property
    def agent_has_the_tree(self) -> bool:
        """Tells whether a turn is open whose latest work has not been handed to the gate yet."""
        if self.external.turn is None or self.status not in ("running", "interrupted"):
            return False
        return self.running_lap is not None or not self.laps_of_turn

    @property
    def watching(self) -> bool:
        """Tells whether the run is attached to a loop that has not been seen to end."""
        return self.source.runs_unasked and self.external.loop_end is None

    @property
    def only_watched(self) -> bool:
        """Tells whether the attached loop goes on whatever limit or refusal is met."""
        return self.watching and not self.external.hold

    @property
    def needs_supervisor(self) -> bool:
        """Tells whether a supervisor must be alive.

        An attached loop needs one even while the run waits for a person.
        """
        return self.status in ACTIVE or (self.status == "waiting" and self.watching and bool(self.baseline))

    @property
    def id(self) -> str:
        return self.created.id

    @property
    def address(self) -> str:
        """Names the run in a command that is typed on this machine."""
        return f"{self.host}:{self.id}" if self.host else self.id

    @property
    def label(self) -> str:
        """Names the run in a list that may hold those of several hosts."""
        return f"{self.host}:{self.name}" if self.host else self.name

    @property
    def name(self) -> str:
        return self.created.settings.name

    @property
    def tree(self) -> str:
        return self.created.tree

    @property
    def reason(self) -> Reason | None:
        return self.escalation.reason if self.escalation else None

    @property
    def ready_for_review(self) -> bool:
        """Tells whether the run waits with good news, so that nothing shows it as a failure."""
        return self.reason is not None and REASONS[self.reason].good_ending

    @property
    def last(self) -> Lap | None:
        return self.laps[-1] if self.laps else None

    @property
    def items(self) -> list[PlanItem]:
        """Returns the plan, less what was added by laps that have been undone."""
        return [entry for entry in self.plan.values() if not entry.withdrawn]

    @property
    def blocked_by(self) -> AgentBackoff | None:
        """Returns what the run is blocked by, while it waits for a reset or for a person."""
        if self.status == "blocked" and self.backoff.waiting_for is not None:
            return self.backoff.agents.get(self.backoff.waiting_for)
        return self.backoff.agents.get(self.laps[-1].agent) if self.reason == "blocked" else None

    @property
    def false_claims(self) -> int:
        return sum(lap.false_claim for lap in self.laps)

    @property
    def verified_laps(self) -> list[Lap]:
        return [lap for lap in self.laps if lap.verdict == "verified" and not lap.rewound]

    @property
    def open_violations(self) -> tuple[Violation, ...]:
        """Returns the last lap's violations, less those that a person has accepted or reverted."""
        settled = self.review.accepted | self.review.reverted
        found = self.last.violations if self.last and not self.last.undone else ()
        return tuple(violation for violation in found if not settled.issuperset(subjects(violation)))

    @property
    def violation_subjects(self) -> list[str]:
        standing = [subject for violation in self.open_violations for subject in subjects(violation)]
        # A person may allow the change that parked an item, before they free it.
        undone = [name for entry in self.plan.values() if entry.parked for name in entry.parked_for]
        return standing + [name for name in undone if name not in self.review.accepted]

    def agent_label(self, lap: Lap) -> str:
        agents = self.settings.agents
        return agents[lap.agent].label if lap.agent < len(agents) else "fallback"

    def attempts(self, number: int) -> list[Lap]:
        return [lap for lap in self.laps if lap.number == number and not lap.recheck]


def subjects(violation: Violation) -> tuple[str, ...]:
    """Returns what a person accepts to settle a violation: its file, or else its tests."""
    if violation.path:
        return (violation.path,)
    return violation.removed_tests + violation.skipped_tests + violation.changed_tests or (violation.detail,)

"""A run's state. Only `fold` changes it; everything else reads it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from loopwatch.core.model.doubts import DoubtFindings
from loopwatch.core.model.events import (
    Cut,
    LapPurpose,
    PlanReading,
    RequestGranted,
    RunCreated,
    Witness,
)
from loopwatch.core.model.landing import CatchUp, Landing
from loopwatch.core.model.measurement import (
    Baseline,
    Change,
    CheckResult,
    Confirmation,
    Earned,
    ItemEvidence,
    Measurement,
    OracleResult,
    Protection,
    Verdict,
    Violation,
)
from loopwatch.core.model.notices import Notice
from loopwatch.core.model.plan import Item, PlanOutline
from loopwatch.core.model.reasons import REASONS, ParkReason, Reason
from loopwatch.core.model.settings import Budget, Settings
from loopwatch.core.model.sources import ABILITIES, SourceAbilities
from loopwatch.core.model.usage import AgentResult, Block, Usage
from loopwatch.core.state.crew import Crew
from loopwatch.core.state.dialogue import Comment, Conversation, SecondOpinion
from loopwatch.core.state.parts import (
    AgentBackoff,
    Backlog,
    Backoff,
    DoubtHistory,
    Drafting,
    Escalation,
    ExternalState,
    Pending,
    Preparation,
    Review,
    Spent,
    StallCounts,
    Trees,
)
from loopwatch.core.state.parts import Status as Status

Standing = Literal[
    "open", "claimed", "verified", "confirmed", "parked", "prior", "optional", "dropped", "approved"
]
# A lap's agent is at work, then the gate measures what it left, and then it has a verdict.
# A lap that ended before loopwatch attached is never gated.
LapPhase = Literal["running", "measuring", "gated", "never_gated"]

UNDER_WAY = ("running", "blocked")  # It goes on without a person.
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
    checkpoint: str = ""  # As it was when the lap began.
    caught_up: CatchUp | None = None
    # The lap that left the tree on which this one began. Printed, the chain would overflow the stack.
    parent: "Lap | None" = field(default=None, repr=False)
    past: bool = False  # Another runner's, from before loopwatch attached. It is never gated.
    assignment: int | None = None  # Its agent ran in a worker's worktree, before `started_at`.
    purpose: LapPurpose = "work"
    mends: str | None = None  # The item whose findings it is for.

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
    taken_back: tuple[str, ...] = ()  # Ticks that it was not asked for.
    evidence: ItemEvidence | None = None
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
    def sent_back(self) -> bool:
        """Tells whether a worker's lap was taken out of the run's tree, and left to its item's next try."""
        return self.assignment is not None and self.rolled_back

    @property
    def after(self) -> str | None:
        return self.measurement.snapshot if self.measurement else None

    @property
    def work(self) -> tuple[Change, ...]:
        """Returns the files that the lap changed. Until it is gated, there are none."""
        return self.measurement.work if self.measurement else ()

    @property
    def oracle(self) -> OracleResult | None:
        return self.confirmation.oracle if self.confirmation else None

    @property
    def checks(self) -> tuple[CheckResult, ...]:
        """Returns every result of this lap's gate, `done` included, each once."""
        if self.measurement is None:
            return ()
        results = self.measurement.checks
        if self.confirmation:
            results += self.confirmation.checks
        done = self.measurement.done
        if done is None or any(result.command == done.command for result in results):
            return results
        return (*results, done)

    @property
    def all_green(self) -> bool:
        """Tells whether all of `checks` pass. `Measurement.green` leaves out `done` and the stop's."""
        return all(check.green for check in self.checks)

    @property
    def red_checks(self) -> list[CheckResult]:
        """Returns the results that are red, with those of the items' own `done` commands first."""
        return [check for check in (*self.item_checks.values(), *self.checks) if not check.green]

    @property
    def plan_error(self) -> str | None:
        """Says why the plan could not be read after this lap."""
        return self.plan.error if self.plan else None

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
    from_person: bool = False  # They added it after the start.
    rewording: Item | None = None  # Its line after a lap, where either the person or the agent changed it.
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
    hints: tuple[str, ...] = ()  # What a person said when they freed it.
    # Most items have none, and an empty list for each would take a tenth of a large plan's memory.
    children: Sequence["PlanItem"] = field(default=(), repr=False)

    @property
    def standing(self) -> Standing:
        if self._was_ticked_before_the_run:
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
    def _was_ticked_before_the_run(self) -> bool:
        """It stops counting as that if its tick is taken away."""
        return self.item.ticked and self.added_in is None and (self.ticked or self.removed)

    @property
    def closed(self) -> bool:
        """Tells whether the item holds up neither the stop nor another item."""
        return self.standing not in ("open", "claimed", "parked")

    @property
    def needs_a_lap(self) -> bool:
        """Tells whether the item is open, and has not been set aside."""
        return not self.closed and not self.parked

    @property
    def credited(self) -> bool:
        return self.credited_in is not None and not self.credited_in.undone

    @property
    def no_change(self) -> bool:
        """Tells whether the item's tick counted on a lap that changed no file."""
        return self.credited_in is not None and self.credited and self.credited_in.no_change

    @property
    def evidence(self) -> ItemEvidence | None:
        """Returns what was measured for the item's tick, if that counted."""
        return self.credited_in.evidence if self.credited_in and self.credited else None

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
    spent: Spent = field(default_factory=Spent)

    escalation: Escalation | None = None  # The open one.
    escalations: list[Escalation] = field(default_factory=list)
    answers: list[RequestGranted] = field(default_factory=list)
    confirmed_by: tuple[Witness, ...] = ()
    archived: bool = False
    notices: list[Notice] = field(default_factory=list)
    landings: list[Landing] = field(default_factory=list)
    comments: list[Comment] = field(default_factory=list)
    reviews: list[SecondOpinion] = field(default_factory=list)

    preparation: Preparation = field(default_factory=Preparation)
    draft: Drafting = field(default_factory=Drafting)
    backlog: Backlog = field(default_factory=Backlog)
    trees: Trees = field(default_factory=Trees)
    review: Review = field(default_factory=Review)
    doubts: DoubtHistory = field(default_factory=DoubtHistory)
    conversation: Conversation = field(default_factory=Conversation)
    progress: StallCounts = field(default_factory=StallCounts)
    backoff: Backoff = field(default_factory=Backoff)
    pending: Pending = field(default_factory=Pending)
    external: ExternalState = field(default_factory=ExternalState)
    crew: Crew = field(default_factory=Crew)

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
    def has_workers(self) -> bool:
        return self.settings.workers > 1 or bool(self.crew.assignments)

    def agent_is_on(self, item: str) -> bool:
        own = self.running_lap
        return self.crew.at_work_on(item) is not None or (own is not None and own.item == item)

    def agent_started_at(self, lap: Lap) -> float:
        return self.crew.numbered(lap.assignment).began.at if lap.assignment else lap.started_at

    def attempts_before_prompt(self, lap: Lap) -> int:
        """Returns how many attempts had begun when this lap's prompt was written."""
        return self.crew.numbered(lap.assignment).laps_before if lap.assignment else lap.attempt - 1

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
    def has_open_items(self) -> bool:
        return not all(entry.closed for entry in self.items)

    def plan_item(self, name: str | None) -> PlanItem | None:
        return self.plan.get(name or "")

    @property
    def out_of_laps(self) -> bool:
        return self.budget.laps is not None and self.spent.laps >= self.budget.laps

    @property
    def at_idle_limit(self) -> bool:
        limit = self.budget.idle_laps
        return limit is not None and self.progress.idle_laps >= limit

    @property
    def at_stall_limit(self) -> bool:
        limit = self.budget.stalled_laps
        return limit is not None and self.progress.stalled_laps >= limit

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
        return [lap for lap in self.laps if lap.verdict == "verified" and not lap.undone]

    @property
    def open_violations(self) -> tuple[Violation, ...]:
        """Returns the last lap's violations, less those that a person has accepted or reverted."""
        settled = self.review.accepted | self.review.reverted
        found = self.last.violations if self.last and not self.last.undone else ()
        return tuple(violation for violation in found if not settled.issuperset(subjects(violation)))

    @property
    def violation_subjects(self) -> list[str]:
        found = all_subjects(self.open_violations)
        for entry in self.plan.values():
            if entry.parked:  # A person may allow the change that parked an item, before they free it.
                found += [name for name in entry.parked_for if name not in self.review.accepted]
        return found

    def agent_label(self, lap: Lap) -> str:
        agents = self.settings.agents
        return agents[lap.agent].label if lap.agent < len(agents) else "fallback"

    def attempts(self, number: int) -> list[Lap]:
        return [lap for lap in self.laps if lap.number == number and not lap.recheck]

    @property
    def last_attempt(self) -> Lap | None:
        """Returns the latest attempt at the last lap that was charged."""
        attempts = self.attempts(self.spent.laps)
        return attempts[-1] if attempts else None


def subjects(violation: Violation) -> tuple[str, ...]:
    """Returns what a person accepts to settle a violation: its file, or else its tests."""
    if violation.path:
        return (violation.path,)
    return violation.tests or (violation.detail,)


def all_subjects(violations: Sequence[Violation]) -> list[str]:
    return [subject for violation in violations for subject in subjects(violation)]

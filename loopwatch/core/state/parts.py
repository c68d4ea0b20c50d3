"""The named parts of a run's state, each of which keeps track of one concern. `Run` holds them.

They are msgspec's structs, since defining this many dataclasses would add a tenth to the time of `status`.
"""

from typing import Literal

from msgspec import Struct, field

from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.events import (
    DraftRead,
    LoopEnded,
)
from loopwatch.core.model.external_loop import ExternalLoop
from loopwatch.core.model.landing import CatchUp
from loopwatch.core.model.measurement import (
    DiffSize,
)
from loopwatch.core.model.plan import PlanEdits
from loopwatch.core.model.reasons import Reason
from loopwatch.core.model.sources import TurnEnding
from loopwatch.core.model.usage import Block, Usage

Status = Literal[
    "queued", "running", "blocked", "paused", "waiting", "interrupted", "done", "approved", "stopped"
]


class Escalation(Struct, frozen=True):
    number: int
    reason: Reason
    why: str
    at: float
    snapshot: str | None


class AgentBackoff(Struct, frozen=True):
    """Says why one agent cannot be used now."""

    block: Block
    until: float | None  # None: only a person can lift it.
    since: float


class Spent(Struct, frozen=True):
    laps: int = 0
    seconds: float = 0.0
    cost: float | None = None
    tokens: int | None = None
    estimated: bool = False
    notional: bool = False
    partial: bool = False  # Some lap's cost is unknown, so `cost` is a floor.
    allowance: float | None = None
    covered: float = 0.0  # The part of `cost` that a flat rate covered.

    @property
    def billed(self) -> float:
        return round((self.cost or 0) - self.covered, 10)

    def plus(self, usage: Usage, seconds: float, laps: int = 0) -> "Spent":
        cost = self.cost
        if usage.cost is not None:
            cost = (cost or 0) + usage.cost
        tokens = self.tokens
        if usage.tokens is not None:
            tokens = (tokens or 0) + usage.tokens.total
        is_unpriced_lap = laps > 0 and usage.cost is None
        return Spent(
            laps=self.laps + laps,
            seconds=self.seconds + seconds,
            cost=cost,
            tokens=tokens,
            estimated=self.estimated or usage.estimated,
            notional=self.notional or usage.notional or usage.covered > 0,
            partial=self.partial or usage.partial or is_unpriced_lap,
            allowance=self.allowance if usage.allowance is None else usage.allowance,
            covered=self.covered + ((usage.cost or 0) - usage.billed),
        )


class Rewinding(Struct, frozen=True):
    """Holds what a rewind replaced."""

    saved: str
    target: str  # Once it is carried out, what the tree really became.
    reference: str
    checkpoint: str
    rewound: frozenset[int]
    laps: int  # How many there were.
    status: Status
    caught_up: CatchUp | None = None


class Rollback(Struct):
    """Holds what a rollback, or the parking of an item, took back."""

    attempt: int
    first_lap: int
    lap: int
    saved: str
    target: str
    paths: tuple[str, ...]
    files: int | None  # None where the journal does not say.
    undone: bool = False


class TakenOut(Struct, frozen=True):
    """Holds the tree before and after a person dropped an item's work, or reverted a doubt."""

    attempt: int  # The last one before that.
    saved: str
    target: str


class Preparation(Struct):
    """Tracks what is done to the tree before its baseline is measured."""

    finished: bool = False
    merged: bool = False  # It is never done again, since a person may have mended the result.
    conflicts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    services: bool = False
    port_dropped_for: str | None = None


class Drafting(Struct):
    """Tracks the plan of a run that begins by drafting one."""

    reading: DraftRead | None = None
    read_after: int = 0  # How many attempts had begun by then.
    adopted: bool = False


class Backlog(Struct):
    """Holds what a person has done to the plan, and the run has yet to take up."""

    tasks: list[str] = field(default_factory=list)
    held: PlanEdits = field(default_factory=PlanEdits)  # It waits for a reload.


class Trees(Struct):
    """Holds the snapshots that a run remembers, and any restore that is under way."""

    head: str | None = None  # The commit at the start.
    first: str = ""  # The tree as the first lap found it.
    latest: str = ""  # The tree as loopwatch last saw it.
    reference: str = ""  # The baseline with a person's edits: what laps are judged against.
    checkpoint: str = ""  # The last verified tree, with a person's edits.
    caught_up: CatchUp | None = None  # The last that came in from a branch. Work is counted from there.
    catching_up_after: int | None = None  # How many laps there were when a person asked for that.
    final: str | None = None  # What was confirmed or approved.
    restoring: tuple[str, str] | None = None  # From and to.
    restore_problem: str | None = None
    rewinds: list[Rewinding] = field(default_factory=list)
    rollbacks: list[Rollback] = field(default_factory=list)


class Review(Struct):
    """Holds what a person has edited, settled and read."""

    edited: set[str] = field(default_factory=set)
    shared_edits: set[str] = field(default_factory=set)  # Those of them that laps had changed.
    came_in: set[str] = field(default_factory=set)  # Those of them that only a branch brought.
    stale: bool = False  # A person has changed the tree since the last gate.
    oracle_edited: bool = False
    accepted: set[str] = field(default_factory=set)
    reverted: set[str] = field(default_factory=set)
    read_snapshot: str = ""
    unreviewed: DiffSize = field(default_factory=DiffSize)
    # For each item whose work a person took out: the tree without that work, and with it.
    dropped: dict[str, tuple[str, str]] = field(default_factory=dict)
    taken_out: list[TakenOut] = field(default_factory=list)


class StallCounts(Struct):
    """Holds the counts that tell a loop which moves from one which is stuck."""

    seen: set[str] = field(default_factory=set)
    results: object = None  # What the last lap's checks showed, for telling a stall.
    idle_laps: int = 0
    stalled_laps: int = 0
    crashes: int = 0
    quiet_laps: int = 0  # Green laps in a row that brought new work and changed no result.

    def forget_stalls(self) -> None:
        """The work has changed, so the laps before say nothing of whether the loop is stuck."""
        self.idle_laps = 0
        self.stalled_laps = 0

    def start_afresh(self) -> None:
        """A person has set the run going, and may have mended the agent too."""
        self.forget_stalls()
        self.crashes = 0


class Backoff(Struct):
    """Says which agents cannot be used now, and how often each was blocked."""

    in_a_row: int = 0
    agents: dict[int, AgentBackoff] = field(default_factory=dict)
    counts: dict[int, int] = field(default_factory=dict)
    waiting_for: int | None = None  # The agent.
    # The agents and resets that the allowance has held laps for. A person may have gone on all the same.
    allowances_reached: list[tuple[int, float]] = field(default_factory=list)

    def free_all_agents(self) -> None:
        self.in_a_row = 0
        self.agents.clear()
        self.counts.clear()


class Pending(Struct):
    """Holds what a person has asked for and the supervisor has yet to do."""

    messages: list[str] = field(default_factory=list)  # Not yet delivered.
    pause: str | None = None
    stop: bool = False
    cut: bool = False
    recheck: bool = False
    archive: bool = False
    item_messages: dict[str, list[str]] = field(default_factory=dict)  # Each waits for a lap on its item.

    def messages_for(self, item: str | None) -> list[str]:
        return [*self.messages, *self.item_messages.get(item or "", ())]

    def take_messages(self, item: str | None) -> tuple[str, ...]:
        taken = tuple(self.messages_for(item))
        self.messages = []
        self.item_messages.pop(item or "", None)
        return taken

    def keep_for(self, item: str, messages: tuple[str, ...]) -> None:
        if messages:
            self.item_messages.setdefault(item, []).extend(messages)


class Turn(Struct):
    """A prompt in a person's session, and all that follows until the agent is let go."""

    began_at: float
    prompted_at: float  # The person may prompt again while it is open.
    laps_before: int
    prompt: str = ""
    ending: TurnEnding | None = None  # How the agent has stopped, once a hook has said so.
    last_message: str = ""
    set_aside: Escalation | None = None  # It is open again if the turn changes nothing.


class ExternalState(Struct):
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
    last_prompt: str = ""
    session_closed: bool = False


class DoubtHistory(Struct):
    """Holds every doubt that the run has had, and what became of each. `rules/doubts` says which stand."""

    known: dict[str, Doubt] = field(default_factory=dict)
    raised: set[str] = field(default_factory=set)  # By events of their own, and not by the gate.
    accepted: set[str] = field(default_factory=set)
    to_revert: list[str] = field(default_factory=list)
    reverted: set[str] = field(default_factory=set)
    told: dict[str, int] = field(default_factory=dict)  # The attempt whose prompt spoke of each.
    put_back: list[str] = field(default_factory=list)  # Files that the next prompt says were reverted.

"""Describes what an agent spent and said. All of it is the agent's own word, and none of it is a verdict."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from loopwatch.core.model.measurement import DeniedWrite
from loopwatch.core.model.record import Record

# "error" is a failure of no known kind, from an agent that has worked before.
Cause = Literal["rate_limit", "quota", "auth", "credit", "overloaded", "offline", "error"]
# "allowance" is our own limit on a subscription, which the agent itself knows nothing of.
BlockCause = Literal[Cause, "allowance"]


class Tokens(Record, frozen=True):
    """The three input counts are disjoint. Thinking is a part of `output`."""

    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0

    @property
    def total(self) -> int:
        return self.input + self.cache_read + self.cache_write + self.output

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.input + other.input,
            self.cache_read + other.cache_read,
            self.cache_write + other.cache_write,
            self.output + other.output,
        )


class UsageWindow(Record, frozen=True):
    """Says how full one of a subscription's windows is, such as its five hours or its week."""

    share: float
    resets_at: float  # Epoch seconds.


class Usage(Record, frozen=True):
    tokens: Tokens | None = None
    cost: float | None = None  # US dollars.
    estimated: bool = False  # Priced by us, not reported by the agent.
    notional: bool = False  # On a subscription: what the tokens would have cost.
    allowance: float | None = None  # The share of a subscription's window that is used, 0 to 1.
    models: tuple[str, ...] = ()
    partial: bool = False  # The agent may have used more than it reported.
    covered: float = 0.0  # Of a cost that is not notional, the part that a flat rate covered all the same.
    windows: tuple[UsageWindow, ...] = ()

    @property
    def billed(self) -> float:
        return 0.0 if self.notional else max(0.0, (self.cost or 0) - self.covered)


def total_usage(usages: Sequence[Usage]) -> Usage:
    """Adds up several sessions. The last one that tells of a subscription's windows has the newest word."""
    tokens = [usage.tokens for usage in usages if usage.tokens]
    models: list[str] = []
    newest = Usage()
    for usage in usages:
        models += usage.models
        if usage.allowance is not None:
            newest = usage
    return replace(
        _total_cost(usages),
        tokens=sum(tokens, Tokens()) if tokens else None,
        models=tuple(dict.fromkeys(models)),
        allowance=newest.allowance,
        windows=newest.windows,
    )


def _total_cost(usages: Sequence[Usage]) -> Usage:
    """Returns a usage with only the cost, and what is known of how sure it is and who pays it."""
    costs = [usage.cost for usage in usages if usage.cost is not None]
    billed = sum(usage.billed for usage in usages)
    notional = not billed and any(usage.notional for usage in usages)
    has_unpriced_tokens = any(usage.tokens and usage.cost is None for usage in usages)
    is_a_floor = bool(costs) and has_unpriced_tokens
    return Usage(
        cost=sum(costs) if costs else None,
        estimated=any(usage.estimated for usage in usages),
        notional=notional,
        partial=is_a_floor or any(usage.partial for usage in usages),
        covered=0.0 if notional else sum(costs) - billed,
    )


class Block(Record, frozen=True):
    cause: BlockCause
    message: str  # The error that matched, in the agent's words.
    reset_at: float | None = None  # Epoch seconds.


class AgentResult(Record, frozen=True):
    """Holds what the agent's output says of a lap."""

    usage: Usage = Usage()
    last_message: str = ""
    claimed: bool = False
    block: Block | None = None
    denied_tools: tuple[str, ...] = ()
    crash: str | None = None  # It failed before it did anything; this is the end of its error output.
    error: str | None = None  # It failed, at any point, for a reason of no known kind.
    agent: str | None = None  # The known agent that its output was read as.
    session: str | None = None  # That agent's own id for the lap's conversation.
    context_full: bool = False  # It gave up because the model's context could take no more.
    denied_writes: tuple[DeniedWrite, ...] = ()


class Progress(Record, frozen=True):
    """Describes the running lap or gate. It is kept beside the journal, since it is stale a moment later."""

    attempt: int
    at: float
    seconds: float = 0.0  # Of this lap, as of `at`.
    usage: Usage = Usage()
    tool: str | None = None  # The agent's current tool, or the check that is running.
    tool_since: float | None = None
    output_at: float | None = None
    pid: int | None = None  # The keeper: every process of the lap is below it.
    log: str | None = None  # The running check's log, relative to the run's folder.
    workers: tuple["Progress", ...] = ()  # Of each agent at work in a worktree, by its `log_attempt`.
    waited_seconds: float = 0.0  # For workers, and not yet in the journal.

"""Counts a lap's tokens, each once.

An agent tells of the same requests in up to four places: its stream, its transcript, and the totals that
close either. Each has a ledger of its own, and they are compared, never added.

Tokens are taken to be billed, unless the login or the lap itself shows that a flat rate covers them.
"""

from typing import Literal

from msgspec import Struct

from loopwatch.agents.prices import Prices
from loopwatch.base.text import one_line
from loopwatch.core.model.usage import Tokens, Usage, UsageWindow

_REMEMBERED_REQUESTS = 2048  # A request is repeated soon or never.
_MOST_MODELS = 12
# Some models cost more above a size of prompt. Every such threshold is a multiple of this.
_SIZE_STEP = 8000
_LARGEST_PROMPT = 2_000_000
_MOST_WINDOWS = 8

Login = Literal["flat_rate", "billed", "unknown"]


class _PriceGroup(Struct, frozen=True):
    """Holds what requests must share to be priced together."""

    model: str
    prompt_size: int
    hour_cache: bool
    priced_by_agent: bool


class _Recorded(Struct, frozen=True):
    group: _PriceGroup
    tokens: Tokens
    cost: float


class UsageLedger:
    def __init__(self, *, by_request: bool) -> None:
        self.tokens = Tokens()
        self.own_cost = 0.0
        self.groups: dict[_PriceGroup, Tokens] = {}
        self._by_request = by_request
        self._recent: dict[str, _Recorded] = {}

    def get(self, key: str) -> Tokens | None:
        return self._recent[key].tokens if key in self._recent else None

    @property
    def before_latest(self) -> int:
        """Counts the tokens of every request but the last."""
        latest = next(reversed(self._recent.values()), None)
        return self.tokens.total - (latest.tokens.total if latest else 0)

    def record(
        self, key: str, model: str, tokens: Tokens, cost: float | None = None, *, hour_cache: bool = False
    ) -> None:
        """A key that was recorded before is replaced."""
        if key in self._recent:
            earlier = self._recent.pop(key)
            old = earlier.tokens
            undone = Tokens(-old.input, -old.cache_read, -old.cache_write, -old.output)
            self._add(earlier.group, undone, -earlier.cost)
            hour_cache = hour_cache or earlier.group.hour_cache  # Only a request's first report says so.
        prompt = min(tokens.total - tokens.output, _LARGEST_PROMPT) if self._by_request else 0
        rounded_up = prompt + -prompt % _SIZE_STEP
        group = _PriceGroup(model, rounded_up, hour_cache, priced_by_agent=cost is not None)
        self._add(group, tokens, cost or 0.0)
        if key:
            self._recent[key] = _Recorded(group, tokens, cost or 0.0)
            if len(self._recent) > _REMEMBERED_REQUESTS:
                del self._recent[next(iter(self._recent))]

    @property
    def unpriced(self) -> dict[_PriceGroup, Tokens]:
        return {
            group: tokens
            for group, tokens in self.groups.items()
            if tokens.total and not group.priced_by_agent
        }

    def _add(self, group: _PriceGroup, tokens: Tokens, cost: float) -> None:
        self.groups[group] = self.groups[group] + tokens if group in self.groups else tokens
        self.tokens += tokens
        self.own_cost += cost


class Meter:
    def __init__(self, prices: Prices, model: str | None, login: Login = "unknown") -> None:
        self.prices = prices
        self.stream = UsageLedger(by_request=True)
        self.transcript = UsageLedger(by_request=True)
        self.totals = UsageLedger(by_request=False)
        self.closing = UsageLedger(by_request=False)
        self.settled = False  # The totals are known to cover everything so far.
        self.resumed = False  # The session is older than the lap, so its totals are not the lap's.
        self._login = login
        self._flat_rate = login == "flat_rate"  # It covers the requests that are being made now.
        self._changed_at = 0  # How many tokens had been used when that last changed.
        self._covered_before = 0  # How many of those it had covered.
        self._was_billed = False
        self._allowance: float | None = None
        self._windows: dict[str, UsageWindow] = {}
        self._models: dict[str, str] = {}
        self._default = model or ""
        self.awaits_price = False  # The last usage left out tokens whose price was on its way.

    def model(self, name: str) -> str:
        """Notes a model that is in use, and returns the name to record it by."""
        if name and name not in self._models and len(self._models) < _MOST_MODELS and len(name) < 300:
            self._models[name] = one_line(name, 300)
        return self._models.get(name) or self._default or next(iter(self._models.values()), "")

    def note_billing(self, *, flat_rate: bool) -> None:
        """Takes the agent's word on whether its latest request, and those to come, are covered."""
        flat_rate = flat_rate and self._login != "billed"
        if flat_rate == self._flat_rate:
            self._was_billed = self._was_billed or not flat_rate
            return
        # With no word of a bill so far, the first word of a flat rate holds from the lap's start.
        if self._flat_rate or self._was_billed:
            used = max(self._changed_at, self.stream.before_latest, self.transcript.before_latest)
            if self._flat_rate:
                self._covered_before += used - self._changed_at
            self._changed_at = used
            self._was_billed = True
        self._flat_rate = flat_rate

    def note_windows(self, windows: dict[str, tuple[float, float | None]]) -> None:
        """Takes the share that is used of a subscription's windows, and their resets, by name."""
        for name, (share, resets_at) in windows.items():
            if resets_at and (name in self._windows or len(self._windows) < _MOST_WINDOWS):
                self._windows[name] = UsageWindow(min(1.0, share), resets_at)
        if windows:
            self._allowance = min(1.0, max(share for share, _ in windows.values()))

    def _covered_share(self, total: int) -> float:
        covered = self._covered_before
        if self._flat_rate:
            covered += max(0, total - self._changed_at)
        return min(1.0, covered / total) if total else 0.0

    def _ledgers(self) -> list[UsageLedger]:
        """Returns those that have something to say of this lap."""
        if self.settled:
            candidates = [self.totals]
        elif self.resumed:
            candidates = [self.closing, self.transcript, self.stream]
        else:
            candidates = [self.totals, self.closing, self.transcript, self.stream]
        return [ledger for ledger in candidates if ledger.groups]

    def _best_count(self, wait: bool) -> tuple[Tokens | None, float | None, bool]:
        """Returns the tokens and the cost by the fullest ledger, and whether that cost is an estimate."""
        ledgers = self._ledgers()
        if not ledgers:
            return None, None, False
        fullest = max(ledgers, key=self._rank)
        cost = self._cost(fullest, wait)
        estimated = bool(fullest.unpriced)
        if estimated and cost is not None and self.transcript in ledgers:
            # Only a ledger of single requests knows which were long, and dearer.
            cost = max(cost, self._cost(self.transcript, wait) or 0.0)
        if cost and not fullest.tokens.total:
            return None, cost, estimated
        if cost is None and self.totals.own_cost:
            cost = self.totals.own_cost  # Over ACP, the tokens and the cost can come by different ways.
        return fullest.tokens, cost, estimated

    def usage(self, *, wait: bool = False) -> Usage:
        self.awaits_price = False
        tokens, cost, estimated = self._best_count(wait)
        notional = self._flat_rate and not self._was_billed
        # The agent's own cost is for the whole lap, so it is shared out by tokens.
        share = self._covered_share(tokens.total) if tokens and not notional else 0.0
        return Usage(
            tokens=tokens,
            cost=cost,
            estimated=estimated and cost is not None,
            notional=notional,
            allowance=self._allowance,
            models=tuple(self._models.values()),
            covered=round((cost or 0) * share, 10),
            windows=tuple(self._windows.values()),
        )

    def _rank(self, ledger: UsageLedger) -> tuple[int, bool, bool]:
        """Of ledgers that agree, the best has the agent's own cost, or else names each request's model."""
        return ledger.tokens.total, not ledger.unpriced, ledger is self.transcript

    def _cost(self, ledger: UsageLedger, wait: bool) -> float | None:
        # This is asked first, so that a price which arrives in between is never missed by both.
        if not wait and any(self.prices.is_on_its_way(group.model) for group in ledger.unpriced):
            self.awaits_price = True
        costs = [
            self.prices.cost(group.model, tokens, group.prompt_size, hour_cache=group.hour_cache, wait=wait)
            for group, tokens in ledger.unpriced.items()
        ]
        known = [cost for cost in costs if cost is not None]
        if costs and not known and not ledger.own_cost:
            return None
        return round(max(0.0, ledger.own_cost) + sum(known), 10)

"""Counts a lap's tokens, each once.

An agent tells of the same requests in up to four places: its stream, its transcript, and the totals that
close either. Each has a ledger of its own, and they are compared, never added.
"""

from loopwatch.agents.prices import Prices
from loopwatch.base.text import one_line
from loopwatch.core.model.usage import Tokens, Usage

_REMEMBERED_REQUESTS = 2048  # A request is repeated soon or never.
_MOST_MODELS = 12
# Some models cost more above a size of prompt. Every such threshold is a multiple of this.
_SIZE_STEP = 8000
_LARGEST_PROMPT = 2_000_000

_PriceGroup = tuple[str, int, bool]  # The model, the size of prompt, and whether the agent priced it.


class UsageLedger:
    def __init__(self, *, by_request: bool) -> None:
        self.tokens = Tokens()
        self.own_cost = 0.0
        self.groups: dict[_PriceGroup, Tokens] = {}
        self._by_request = by_request
        self._recent: dict[str, tuple[_PriceGroup, Tokens, float]] = {}

    def get(self, key: str) -> Tokens | None:
        return self._recent[key][1] if key in self._recent else None

    def record(self, key: str, model: str, tokens: Tokens, cost: float | None = None) -> None:
        """A key that was recorded before is replaced."""
        if key in self._recent:
            group, old, old_cost = self._recent.pop(key)
            undone = Tokens(-old.input, -old.cache_read, -old.cache_write, -old.output)
            self._add(group, undone, -old_cost)
        prompt = min(tokens.total - tokens.output, _LARGEST_PROMPT) if self._by_request else 0
        group = (model, prompt + -prompt % _SIZE_STEP, cost is not None)
        self._add(group, tokens, cost or 0.0)
        if key:
            self._recent[key] = (group, tokens, cost or 0.0)
            if len(self._recent) > _REMEMBERED_REQUESTS:
                del self._recent[next(iter(self._recent))]

    @property
    def unpriced(self) -> list[tuple[str, int, Tokens]]:
        return [(model, size, t) for (model, size, own), t in self.groups.items() if t.total and not own]

    def _add(self, group: _PriceGroup, tokens: Tokens, cost: float) -> None:
        self.groups[group] = self.groups[group] + tokens if group in self.groups else tokens
        self.tokens += tokens
        self.own_cost += cost


class Meter:
    def __init__(self, prices: Prices, model: str | None) -> None:
        self.prices = prices
        self.stream = UsageLedger(by_request=True)
        self.transcript = UsageLedger(by_request=True)
        self.totals = UsageLedger(by_request=False)
        self.closing = UsageLedger(by_request=False)
        self.settled = False  # The totals are known to cover everything so far.
        self.resumed = False  # The session is older than the lap, so its totals are not the lap's.
        self.notional = False
        self.allowance: float | None = None
        self._models: dict[str, str] = {}
        self._default = model or ""

    def model(self, name: str) -> str:
        """Notes a model that is in use, and returns the name to record it by."""
        if name and name not in self._models and len(self._models) < _MOST_MODELS and len(name) < 300:
            self._models[name] = one_line(name, 300)
        return self._models.get(name) or self._default or next(iter(self._models.values()), "")

    def usage(self, *, wait: bool = False) -> Usage:
        others = [] if self.settled else [self.closing, self.transcript, self.stream]
        totals = [self.totals] if self.settled or not self.resumed else []
        ledgers = [ledger for ledger in (*totals, *others) if ledger.groups]
        tokens, cost, estimated = None, None, False
        if ledgers:
            fullest = max(ledgers, key=self._rank)
            tokens, cost, estimated = fullest.tokens, self._cost(fullest, wait), bool(fullest.unpriced)
            if estimated and cost is not None and self.transcript in ledgers:
                # Only a ledger of single requests knows which were long, and dearer.
                cost = max(cost, self._cost(self.transcript, wait) or 0.0)
            if cost and not tokens.total:
                tokens = None
            elif cost is None and self.totals.own_cost:
                cost = self.totals.own_cost  # Over ACP, the tokens and the cost can come by different ways.
        models = tuple(self._models.values())
        return Usage(tokens, cost, estimated and cost is not None, self.notional, self.allowance, models)

    def _rank(self, ledger: UsageLedger) -> tuple[int, bool, bool]:
        """Of ledgers that agree, the best has the agent's own cost, or else names each request's model."""
        return ledger.tokens.total, not ledger.unpriced, ledger is self.transcript

    def _cost(self, ledger: UsageLedger, wait: bool) -> float | None:
        costs = [self.prices.cost(model, tokens, size, wait=wait) for model, size, tokens in ledger.unpriced]
        known = [cost for cost in costs if cost is not None]
        if costs and not known and not ledger.own_cost:
            return None
        return round(max(0.0, ledger.own_cost) + sum(known), 10)

"""What tokens cost: the settings' own table first, then genai-prices, asked once a model."""

import subprocess
import sys
import threading
from collections.abc import Mapping

import msgspec

from loopwatch.core.model.settings import Price
from loopwatch.core.model.usage import Tokens

Tiers = list[tuple[int, Price]]  # Each price holds above that many tokens of prompt.

_LOOKUP_SECONDS = 60


class _Lookup(threading.Thread):
    """A thread waits for the answer, so that a lap's timers never do."""

    def __init__(self, question: tuple[str, ...]) -> None:
        super().__init__(daemon=True)
        self.question = question
        self.tiers: Tiers = []
        self.failed = False

    def run(self) -> None:
        # -P: the working folder is the agent's, and must not supply a module.
        argv = [sys.executable, "-P", "-m", "loopwatch.agents.price_lookup", *self.question]
        try:
            answer = subprocess.run(
                argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_LOOKUP_SECONDS, check=True
            )
            self.tiers = msgspec.json.decode(answer.stdout, type=Tiers)
        except (OSError, ValueError, subprocess.SubprocessError):
            self.failed = True


_lookups: dict[tuple[str, ...], _Lookup] = {}


class Prices:
    def __init__(self, table: Mapping[str, Price], vendor: str, *, by_family: bool) -> None:
        self._table = table
        self._fallback = (vendor, "family" if by_family else "highest")
        self._asked: dict[str, _Lookup] = {}

    def expect(self, model: str) -> None:
        """Starts to look a model up, so that its price is there by its first reply."""
        if model in self._asked or self._own(model):
            return
        question = (model, *self._fallback)
        if question not in _lookups or _lookups[question].failed:
            _lookups[question] = _Lookup(question)
            _lookups[question].start()
        self._asked[model] = _lookups[question]

    def cost(self, model: str, tokens: Tokens, prompt_tokens: int, *, wait: bool) -> float | None:
        """Returns what the tokens cost.

        It is None while the price is on its way, and where not even the vendor is known.
        """
        price = self._own(model)
        if price is None:
            self.expect(model)
            if wait:
                self._asked[model].join()
            tiers = reversed(self._asked[model].tiers)
            price = next((price for start, price in tiers if not start or prompt_tokens > start), None)
        if price is None:
            return None
        return (
            tokens.input * price.input
            + tokens.output * price.output
            + tokens.cache_read * (price.input if price.cache_read is None else price.cache_read)
            + tokens.cache_write * (price.input if price.cache_write is None else price.cache_write)
        ) / 1e6

    def _own(self, model: str) -> Price | None:
        return self._table.get(model) or self._table.get(model.rpartition("/")[2])

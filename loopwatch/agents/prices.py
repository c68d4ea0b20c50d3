"""What tokens cost: the settings' own table first, then genai-prices, asked once a model."""

import re
import subprocess
import sys
import threading
from collections.abc import Mapping

import msgspec

from loopwatch.core.model.settings import Price
from loopwatch.core.model.usage import Tokens

Tiers = list[tuple[int, Price]]  # Each price holds above that many tokens of prompt.

_LOOKUP_SECONDS = 60

# OpenCode prices its own service's models exactly, so one that is looked up is one that it gives away.
FREE_MODEL = re.compile(r"[:-]free$|^opencode/")
# By its server, by a tag such as Ollama's, or as a quantised file.
LOCAL_MODEL = re.compile(
    r"^[^/]*(?:ollama|lm.?studio|llama.?(?:cpp|swap|file)|vllm|mlx|local|docker)[^/]*/"
    r"|:(?:latest|\w*\db\b)|gguf|\bi?q\d_"
)
# Anyone can run these, so the agent's own vendor says nothing of their price.
OPEN_WEIGHTS = re.compile(
    r"\db\b|gpt-oss|qwen|qwq|llama|gemma|stral|deepseek|glm|kimi|minimax|\bphi|granite|nemotron|olmo"
)


def may_cost_nothing(model: str) -> bool:
    return any(pattern.search(model.lower()) for pattern in (FREE_MODEL, LOCAL_MODEL, OPEN_WEIGHTS))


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
_asking = threading.Lock()  # Workers meet the same model at the same moment.


class Prices:
    def __init__(self, table: Mapping[str, Price], vendor: str, *, by_family: bool) -> None:
        self._table = table
        self._fallback = (vendor, "family" if by_family else "highest")
        self._asked: dict[str, _Lookup] = {}

    def expect(self, model: str) -> None:
        """Starts to look a model up, so that its price is there by its first reply."""
        if model in self._asked or self.own(model):
            return
        question = (model, *self._fallback)
        with _asking:
            if question not in _lookups or _lookups[question].failed:
                _lookups[question] = _Lookup(question)
                _lookups[question].start()
            self._asked[model] = _lookups[question]

    def is_on_its_way(self, model: str) -> bool:
        self.expect(model)
        return model in self._asked and self._asked[model].is_alive()

    def cost(
        self, model: str, tokens: Tokens, prompt_tokens: int, *, hour_cache: bool, wait: bool
    ) -> float | None:
        """Returns what the tokens cost.

        It is None while the price is on its way, and for a model that no list can price, such as a local one.
        """
        price = self.own(model)
        if price is None:
            self.expect(model)
            if wait:
                self._asked[model].join()
            tiers = reversed(self._asked[model].tiers)
            price = next((price for start, price in tiers if not start or prompt_tokens > start), None)
        if price is None:
            return None
        cache_write = price.input if price.cache_write is None else price.cache_write
        if hour_cache and price.cache_write_1h is not None:
            cache_write = price.cache_write_1h
        return (
            tokens.input * price.input
            + tokens.output * price.output
            + tokens.cache_read * (price.input if price.cache_read is None else price.cache_read)
            + tokens.cache_write * cache_write
        ) / 1e6

    def own(self, model: str) -> Price | None:
        return self._table.get(model) or self._table.get(model.rpartition("/")[2])

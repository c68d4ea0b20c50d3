"""Prints one model's rates as JSON. It is a program, since genai-prices is too heavy to keep loaded.

Usage: python -m loopwatch.agents.price_lookup MODEL VENDOR family|highest
"""

import json
import re
import sys
from datetime import UTC, datetime
from typing import Any

from genai_prices.data_snapshot import get_snapshot

from loopwatch.agents.prices import FREE_MODEL, LOCAL_MODEL, OPEN_WEIGHTS

_FIELDS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_FREE = [(0, {"input": 0.0, "output": 0.0})]
# As in us.anthropic.claude-sonnet-4-5-20250929-v1:0.
_BEDROCK = re.compile(r"(?:[a-z-]+\.)?anthropic\.(claude.*?)(?:-v\d+(?::\d+)?)?")


def _tiers(model: Any) -> list[tuple[int, dict[str, float]]]:
    """Returns the model's rates, each with the size of prompt above which it holds."""
    prices = model.get_prices(datetime.now(UTC))
    rates = {name: rate for name in _FIELDS if (rate := getattr(prices, name, None)) is not None}
    if "input_mtok" not in rates or "output_mtok" not in rates:
        return []
    starts = sorted({0, *(tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ()))})
    return [
        (start, {name.removesuffix("_mtok"): _above(start, rate) for name, rate in rates.items()})
        for start in starts
    ]


def _above(start: int, rate: Any) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))


def _family(name: str) -> list[str]:
    return [word for word in re.findall(r"[a-z]+", name) if word != "latest"]


def _version(name: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", name)]


def _dearest(models: list[Any]) -> list[tuple[int, dict[str, float]]]:
    return max(map(_tiers, models), key=lambda tiers: tiers[0][1]["output"], default=[])


def look_up(name: str, vendor: str, by_family: bool) -> list[tuple[int, dict[str, float]]]:
    """Returns no rates for a model that runs on the person's own machine, or that nothing is known of."""
    name = re.sub(r"\[\w+\]$", "", name.lower())
    if FREE_MODEL.search(name):
        return _FREE
    if LOCAL_MODEL.search(name):
        return []
    route, _, path = name.partition("/") if "/" in name else ("", "", name)
    name = path.rpartition("/")[2]
    snapshot = get_snapshot()
    providers = {provider.id: provider for provider in snapshot.providers}
    bedrock = _BEDROCK.fullmatch(name)
    host = providers.get("aws" if bedrock else route)
    hosted = (host.find_model(path) or host.find_model(name)) if host else None
    if hosted and _tiers(hosted):
        return _tiers(hosted)
    name = bedrock[1] if bedrock else name
    makers = [maker for maker in snapshot.providers if maker.model_match and maker.model_match.is_match(name)]
    sellers = list(filter(None, [*makers, host, providers.get(vendor)]))
    for seller in sellers:
        sold = seller.find_model(name)
        if sold and _tiers(sold):
            return _tiers(sold)
    if OPEN_WEIGHTS.search(name):
        return _dearest([model for model in _priced(host) if OPEN_WEIGHTS.search(model.id.lower())])
    priced = _priced(sellers[0]) if sellers else []
    relatives = [model for model in priced if _family(model.id) == _family(name)]
    if by_family and relatives:
        return _tiers(max(relatives, key=lambda model: _version(model.id)))
    return _dearest(priced)


def _priced(provider: Any) -> list[Any]:
    return [model for model in provider.models if _tiers(model)] if provider else []


if __name__ == "__main__":
    print(json.dumps(look_up(sys.argv[1], sys.argv[2], sys.argv[3] == "family")))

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

Rates = list[tuple[int, dict[str, float]]]  # Each holds above that many tokens of prompt.

_FIELDS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_FREE = [(0, {"input": 0.0, "output": 0.0})]
# As in us.anthropic.claude-sonnet-4-5-20250929-v1:0.
_BEDROCK = re.compile(r"(?:[a-z-]+\.)?anthropic\.(claude.*?)(?:-v\d+(?::\d+)?)?")


def _tiers(model: Any) -> Rates:

    if model is None:
        return []
    prices = model.get_prices(datetime.now(UTC))
    rates = {name: rate for name in _FIELDS if (rate := getattr(prices, name, None)) is not None}
    if "input_mtok" not in rates or "output_mtok" not in rates:
        return []
    starts = {0}
    for rate in rates.values():
        starts.update(tier.start for tier in getattr(rate, "tiers", ()))
    tiers = []
    for start in sorted(starts):
        by_kind = {name.removesuffix("_mtok"): _above(start, rate) for name, rate in rates.items()}
        tiers.append((start, by_kind))
    return tiers


def _above(start: int, rate: Any) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))


def _family(name: str) -> list[str]:
    return [word for word in re.findall(r"[a-z]+", name) if word != "latest"]


def _version(name: str) -> list[int]:
    return [int(part) for part in re.findall(r"\d+", name)]


def _dearest(models: list[Any]) -> Rates:
    return max(map(_tiers, models), key=lambda tiers: tiers[0][1]["output"], default=[])


def look_up(name: str, vendor: str, by_family: bool) -> Rates:
    """Returns no rates for a model that runs on the person's own machine, or that nothing is known of."""
    name = re.sub(r"\[\w+\]$", "", name.lower())
    if FREE_MODEL.search(name):
        return _FREE
    if LOCAL_MODEL.search(name):
        return []
    route, _, path = name.partition("/") if "/" in name else ("", "", name)
    name = path.rpartition("/")[2]
    bedrock = _BEDROCK.fullmatch(name)
    host = _provider("aws" if bedrock else route)
    if tiers := _as_hosted(host, path, name):
        return tiers
    if bedrock:
        name = bedrock[1]
    sellers = list(filter(None, [*_makers_of(name), host, _provider(vendor)]))
    for seller in sellers:
        if tiers := _tiers(seller.find_model(name)):
            return tiers
    return _guess(name, host, sellers, by_family)


def _provider(name: str) -> Any:
    return next((provider for provider in get_snapshot().providers if provider.id == name), None)


def _makers_of(name: str) -> list[Any]:
    providers = get_snapshot().providers
    return [maker for maker in providers if maker.model_match and maker.model_match.is_match(name)]


def _as_hosted(host: Any, path: str, name: str) -> Rates:
    if host is None:
        return []
    return _tiers(host.find_model(path) or host.find_model(name))


def _guess(name: str, host: Any, sellers: list[Any], by_family: bool) -> Rates:
    """Prices a model that no seller lists: as the newest of its family, or else as the dearest."""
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

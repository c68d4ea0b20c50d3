"""Prints one model's rates as JSON. It is a program, since genai-prices is too heavy to keep loaded.

Usage: python -m loopwatch.agents.price_lookup MODEL VENDOR family|highest
"""

import json
import re
import sys
from datetime import UTC, datetime
from typing import Any

from genai_prices.data_snapshot import get_snapshot

_FIELDS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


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


def look_up(name: str, vendor: str, by_family: bool) -> list[tuple[int, dict[str, float]]]:
    snapshot = get_snapshot()
    route, _, name = re.sub(r"\[\w+\]$", "", name.lower()).rpartition("/")
    providers = {provider.id: provider for provider in snapshot.providers}
    makers = [p for p in snapshot.providers if p.model_match and p.model_match.is_match(name)]
    named = [providers[key] for key in (route.partition("/")[0], vendor) if key in providers]
    candidates = [*named[:1], *makers, *named] if route else [*makers, *named]
    for provider in candidates:
        if (model := provider.find_model(name)) and (tiers := _tiers(model)):
            return tiers
    if not candidates:
        return []
    priced = [model for model in candidates[0].models if _tiers(model)]
    relatives = [model for model in priced if by_family and _family(model.id) == _family(name)]
    if relatives:
        return _tiers(max(relatives, key=lambda model: _version(model.id)))
    return max(map(_tiers, priced), key=lambda tiers: tiers[0][1]["output"], default=[])


if __name__ == "__main__":
    print(json.dumps(look_up(sys.argv[1], sys.argv[2], sys.argv[3] == "family")))

import subprocess
import sys

import pytest
from genai_prices import Usage, calc_price

from loopwatch.agents.price_lookup import look_up
from loopwatch.core.model.settings import Agent, Price
from tests.agents.replay import NOW, Lap, account_of, lines


def listed_cost(model, **counts):
    return float(calc_price(Usage(**counts), model).total_price)


def test_an_agent_with_no_cost_of_its_own_is_estimated_by_genai_prices(tmp_path):
    usage = account_of(tmp_path, "codex", "success", Agent("codex")).usage
    counts = {"input_tokens": 13880, "cache_read_tokens": 8300, "cache_write_tokens": 4350}

    assert usage.cost == pytest.approx(listed_cost("gpt-6.3-astra", **counts, output_tokens=660))
    assert (usage.estimated, usage.models) == (True, ("gpt-6.3-astra",))


def test_a_long_request_costs_more_but_a_long_lap_of_short_ones_does_not(tmp_path):
    def cost(*sizes):
        usages = [{"input_tokens": size, "output_tokens": 100} for size in sizes]
        messages = [{"id": str(n), "model": "gpt-6.3-astra", "usage": u} for n, u in enumerate(usages)]
        stream = lines(*({"type": "assistant", "message": message} for message in messages))
        return Lap(tmp_path / str(sizes), Agent("claude")).write(stream).finish().usage.cost

    short, long = (
        listed_cost("gpt-6.3-astra", input_tokens=n, output_tokens=100) for n in (150_000, 300_000)
    )
    assert long > 2.5 * short
    assert (cost(150_000, 150_000), cost(300_000)) == (pytest.approx(2 * short), pytest.approx(long))


def test_the_settings_table_wins_and_a_missing_cache_price_is_the_input_price(tmp_path):
    agent = Agent("codex", prices={"gpt-6.3-astra": Price(10, 100, cache_read=1)})

    assert account_of(tmp_path, "codex", "success", agent).usage.cost == pytest.approx(
        ((1230 + 4350) * 10 + 8300 + 660 * 100) / 1e6
    )


def test_a_new_claude_model_is_priced_as_the_newest_of_its_family():
    newest = look_up("claude-opus-99", "anthropic", by_family=True)
    highest = look_up("claude-opus-99", "anthropic", by_family=False)

    assert highest[0][1]["output"] >= 75 > 2 * newest[0][1]["output"]
    assert look_up("claude-opus-99[1m]", "anthropic", by_family=True) == newest
    assert look_up("claude-unheard-of-1", "anthropic", by_family=True) == highest


def test_an_unknown_model_is_metered_at_its_vendors_highest():
    assert look_up("gpt-99", "", by_family=False) == look_up("o1-pro", "openai", by_family=False)
    assert look_up("", "openai", by_family=False) == look_up("o1-pro", "openai", by_family=False)


def test_a_provider_in_front_of_the_name_is_understood():
    assert look_up("anthropic/claude-sonnet-4-5", "", False) == look_up(
        "claude-sonnet-4-5", "anthropic", False
    )
    assert look_up("claude-sonnet-4-5", "", False)[0][1]["input"] == 3


def test_a_cost_that_nobody_knows_is_not_zero(tmp_path):
    step = {"type": "step_finish", "part": {"id": "1", "tokens": {"input": 900, "output": 9}, "cost": 0}}
    usage = Lap(tmp_path, Agent("opencode", model="ollama/homemade")).write(lines(step), NOW).finish().usage

    assert (usage.tokens.total, usage.cost, usage.estimated) == (909, None, False)


def test_following_a_lap_never_loads_the_price_list(tmp_path):
    script = f"""
import pathlib, sys
from tests.agents.replay import Agent, account_of
assert account_of(pathlib.Path({str(tmp_path)!r}), "gemini", "success", Agent("gemini")).usage.cost > 0
print([name for name in ("genai_prices", "pydantic") if name in sys.modules])
"""
    root = __file__.rpartition("/tests/")[0]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True) == "[]\n"

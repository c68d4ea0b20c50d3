"""Which dollars are billed, what the default ceiling makes of them, and the allowance."""

import base64
import json
import time
from dataclasses import replace
from unittest.mock import Mock

import pytest

from loopwatch.agents.price_lookup import look_up
from loopwatch.agents.registry import launch, login_of
from loopwatch.base.errors import BadInput
from loopwatch.base.units import read_share
from loopwatch.core.fold import fold
from loopwatch.core.model import commands, events
from loopwatch.core.model.settings import Agent, Budget, Price
from loopwatch.core.model.usage import Usage, UsageWindow, total_usage
from loopwatch.core.rules import budget, steps
from loopwatch.supervisor.sources import own
from tests.agents.replay import FLAT, NOW, Lap, lines
from tests.rules import runs

MAX = {".claude/.credentials.json": {"claudeAiOauth": {"subscriptionType": "max"}}}
GATEWAY = {"env": {"ANTHROPIC_AUTH_TOKEN": "dummy"}}
OPENCODE = ".local/share/opencode/auth.json"


def chatgpt(plan):
    claims = json.dumps({"https://api.openai.com/auth": {"chatgpt_plan_type": plan}}).encode()
    token = f"e30.{base64.urlsafe_b64encode(claims).decode().rstrip('=')}.x"
    return {".codex/auth.json": {"tokens": {"id_token": token}}}


def write(home, files):
    for name, content in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(content if isinstance(content, str) else json.dumps(content))


@pytest.mark.parametrize(
    ("agent", "files", "login"),
    [
        (Agent("claude"), {}, "unknown"),
        (Agent("claude"), MAX, "flat_rate"),
        (Agent("claude", env={"CLAUDE_CODE_USE_BEDROCK": "0"}), MAX, "flat_rate"),
        (Agent("claude", env={"ANTHROPIC_API_KEY": "dummy"}), MAX, "billed"),
        (Agent("claude", env={"CLAUDE_CODE_OAUTH_TOKEN": "dummy"}), MAX, "unknown"),
        (Agent("claude", args=("--settings", "work.json")), MAX, "unknown"),
        (Agent("claude"), MAX | {".claude/settings.json": GATEWAY}, "billed"),
        (Agent("claude"), MAX | {"shop/.claude/settings.local.json": GATEWAY}, "billed"),
        (Agent("claude"), MAX | {"shop/.claude/settings.json": {"apiKeyHelper": "./key"}}, "billed"),
        (Agent(acp="claude-agent-acp"), MAX, "unknown"),
        (Agent("codex"), chatgpt("plus"), "flat_rate"),
        (Agent("codex"), chatgpt("enterprise_cbp_usage_based"), "billed"),
        (Agent("codex"), {".codex/auth.json": {"tokens": {"id_token": "dummy"}}}, "unknown"),
        (Agent("codex", env={"CODEX_API_KEY": "dummy"}), chatgpt("plus"), "unknown"),
        (Agent("codex"), chatgpt("plus") | {".codex/config.toml": 'model_provider = "work"'}, "unknown"),
        (Agent("gemini"), {".gemini/oauth_creds.json": {}}, "flat_rate"),
        (Agent("gemini", env={"GEMINI_API_KEY": "dummy"}), {".gemini/oauth_creds.json": {}}, "unknown"),
        (Agent("opencode"), {OPENCODE: {"openai": {"type": "oauth"}}}, "flat_rate"),
        (Agent("opencode", model="work/gpt-5"), {OPENCODE: {"openai": {"type": "oauth"}}}, "unknown"),
        (Agent("opencode"), {OPENCODE: {"anthropic": {"type": "oauth"}}}, "unknown"),
        (Agent("copilot"), {}, "unknown"),
    ],
)
def test_a_login_is_a_flat_rate_only_on_positive_evidence(agent, files, login, tmp_path):
    write(tmp_path, files)

    assert login_of(agent, {"HOME": str(tmp_path)}, tmp_path / "shop") == login


def reply(number, model="", **usage):
    message = {"id": f"m{number}", "model": model, "usage": {"input_tokens": 1_000_000} | usage}
    return {"type": "assistant", "message": message}


def window(**info):
    return {"type": "rate_limit_event", "rate_limit_info": {"rateLimitType": "five_hour"} | info}


OVERAGE = window(status="rejected", isUsingOverage=True, resetsAt=NOW + 60)
ENTERPRISE = {".claude/.credentials.json": {"claudeAiOauth": {"subscriptionType": "enterprise"}}}


@pytest.mark.parametrize(
    ("files", "stream", "billed"),
    [
        ({}, [reply(1), reply(2)], 2),
        ({}, [reply(1), reply(2), window()], 0),
        (MAX, [reply(1), reply(2)], 0),
        (MAX, [{"type": "system", "subtype": "init", "apiKeySource": "apiKeyHelper"}, reply(1)], 1),
        (MAX, [OVERAGE, reply(1), reply(2)], 2),
        (MAX, [reply(1), window(overageInUse=True)], 1),
        ({}, [reply(1), window(), reply(2), reply(3), OVERAGE, reply(4)], 2),
        (MAX, [reply(1), OVERAGE, reply(2), reply(3), window(), reply(4)], 2),
        (ENTERPRISE, [reply(1), window(), reply(2)], 2),
    ],
)
def test_each_of_claudes_requests_is_billed_or_covered(files, stream, billed, tmp_path):
    write(tmp_path / "home", files)
    usage = Lap(tmp_path, Agent("claude", prices=FLAT)).write(lines(*stream)).finish().usage

    assert (usage.billed, usage.notional) == (billed, not billed)


def test_every_window_is_kept_with_its_own_reset(tmp_path):
    both = {
        "five_hour": {"utilization": 0.1, "resetsAt": NOW + 1},
        "seven_day": {"utilization": 0.9, "resetsAt": NOW + 2},
    }
    usage = Lap(tmp_path, "claude").write(lines(window(unifiedWindows=both))).finish().usage

    assert (usage.allowance, usage.windows) == (0.9, (UsageWindow(0.1, NOW + 1), UsageWindow(0.9, NOW + 2)))


def test_a_sum_of_sessions_keeps_what_was_billed():
    total = total_usage([Usage(cost=3, covered=1), Usage(cost=10, notional=True)])

    assert (total.cost, total.billed, total.notional) == (13, 2, False)


def after(limits, *usages):
    run = runs.new_run(budget=limits)
    for usage in usages:
        runs.add_lap(run, said={"usage": usage})
    return run


DEFAULT = Budget(cost=25, billed_only=True)
COVERED, BILLED = Usage(cost=40, notional=True), Usage(cost=13)


@pytest.mark.parametrize(
    ("limits", "usages", "ceiling", "is_spent", "cap"),
    [
        (DEFAULT, [], 25, False, 25),
        (Budget(cost=25, billed_only=True, flat_rate=True), [], None, False, None),
        (DEFAULT, [COVERED, COVERED], None, False, None),
        (DEFAULT, [COVERED, BILLED], 25, False, 12),
        (DEFAULT, [BILLED, COVERED], 25, False, None),
        (DEFAULT, [COVERED, BILLED, BILLED], 25, True, -1),
        (Budget(cost=25, flat_rate=True), [COVERED], 25, True, -15),
    ],
)
def test_the_default_ceiling_counts_billed_dollars_and_a_chosen_one_all(
    limits, usages, ceiling, is_spent, cap
):
    run = after(limits, *usages)

    assert budget.cost_ceiling(run, run.spent) == ceiling
    assert (budget.exhausted(run, runs.NOW) == "cost", budget.cap_for_agent(run)) == (is_spent, cap)


def test_more_dollars_count_from_what_was_billed():
    run = after(DEFAULT, COVERED, BILLED, BILLED)
    assert "($26.00 of $25.00)" in (why := steps.next_step(run, runs.NOW).event.why)
    assert "a subscription covered $40.00" in why
    runs.grant(run, commands.Extend(commands.More(cost=5)))

    assert budget.cost_left(run, run.spent) == 5


def settle(run):
    while isinstance(step := steps.next_step(run, runs.NOW), steps.Note):
        fold.apply(run, step.event)
    return step


def used(*windows):
    return Usage(windows=tuple(UsageWindow(share, runs.NOW + hours * 3600) for share, hours in windows))


def test_the_allowance_waits_for_the_last_full_window_and_a_person_may_go_on():
    assert isinstance(settle(after(Budget(allowance=0.8), used((0.79, 1), (0.9, -1)))), steps.StartLap)
    assert isinstance(settle(after(Budget(), used((0.99, 1)))), steps.StartLap)
    run = after(Budget(allowance=0.8), used((0.8, 3), (0.9, 1), (0.5, 9)))

    assert settle(run) == steps.Wait(0, runs.NOW + 3 * 3600)
    assert (run.status, run.blocked_by.block.cause) == ("blocked", "allowance")

    run = after(Budget(allowance=0.8), used((0.85, 100)))
    settle(run)
    assert run.reason == "blocked" and "85% of the subscription" in run.escalation.why
    runs.grant(run, commands.Retry())
    runs.add_lap(run, said={"usage": used((0.86, 100))})
    assert isinstance(settle(run), steps.StartLap)


def test_a_fallback_works_while_the_allowance_holds_the_first_agent():
    run = runs.new_run(budget=Budget(allowance=0.5), fallback=(Agent("codex"),))
    runs.add_lap(run, said={"usage": used((0.6, 1))})

    assert isinstance(steps.next_step(run, runs.NOW).event, events.AllowanceReached)
    assert settle(run) == steps.StartLap(1, None)


def test_a_share_is_read_as_people_write_it():
    assert [read_share(value) for value in ("80%", " 80 % ", 80, 0.8, "100%")] == [0.8, 0.8, 0.8, 0.8, 1]
    for value in (1, 0, "0%", "120%", "-5%", "most"):
        with pytest.raises(BadInput, match="80%"):
            read_share(value)


@pytest.mark.slow
def test_a_run_waits_at_its_allowance_and_then_goes_on(project):
    project.commit()
    event = json.dumps(window(status="allowed_warning", utilization=0.85, resetsAt=0)).replace(
        ": 0}", ": %s}"
    )
    script = f"""printf '{event}\\n' $(($(date +%s) + 6)); date +%s >> "$OUT/times"; echo $CALL > calls"""
    said = project.run(script, "--done", "grep 2 calls", "--allowance", "80%", expect=0).stdout
    first, second = map(int, (project.outside / "times").read_text().split())

    assert "allowance" in said and first + 5 <= second <= time.time()


@pytest.mark.parametrize(
    ("model", "rate"),
    [
        ("gpt-oss:20b", None),
        ("ollama/gpt-oss:20b", None),
        ("lmstudio/openai/gpt-oss-20b", None),
        ("llama.cpp/gpt-5-distill", None),
        ("qwen3-coder", None),
        ("home/gpt-oss-9000b", None),
        ("openrouter/qwen/qwen3-coder:free", 0),
        ("opencode/grok-code", 0),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 3.3),
    ],
)
@pytest.mark.parametrize("vendor", ["", "openai", "anthropic"])
def test_a_free_or_local_model_never_gets_a_vendors_price(model, rate, vendor):
    tiers = look_up(model, vendor, by_family=vendor == "anthropic")

    assert (tiers[0][1]["input"] if tiers else None) == rate


def test_a_paid_model_that_no_list_has_keeps_a_price():
    assert 0 < look_up("openrouter/qwen/qwen9-coder", "", False)[0][1]["output"] < 50
    assert look_up("work/claude-next", "", False) and look_up("my-deployment", "openai", False)
    assert look_up("eu.anthropic.claude-haiku-9-v1:0", "anthropic", True) == look_up(
        "claude-haiku-9", "anthropic", True
    )


def test_claudes_own_price_for_a_local_model_is_not_believed(tmp_path):
    models = {"qwen3-coder:30b": {"inputTokens": 9_000_000, "costBasis": "unknown"}}
    result = {"type": "result", "subtype": "success", "total_cost_usd": 36, "modelUsage": models}
    lap = Lap(tmp_path, Agent("claude", model="qwen3-coder:30b"))

    assert lap.write(lines(result)).finish().usage.cost is None
    assert "--max-budget-usd" not in launch(lap.agent, replace(lap.context, cost_left=9)).argv


def test_a_cache_that_lasts_an_hour_costs_more(tmp_path):
    agent = Agent("claude", prices={"m": Price(0, 0, cache_write=5, cache_write_1h=8)})
    written = {"cache_creation_input_tokens": 1_000_000}
    first = reply(1, "m", **written, cache_creation={"ephemeral_1h_input_tokens": 1_000_000})
    stream = lines(first, reply(1, "m", **written, output_tokens=9), reply(2, "m", **written))

    assert Lap(tmp_path, agent).write(stream).finish().usage.cost == 13
    assert look_up("claude-sonnet-4-5", "", False)[0][1]["cache_write_1h"] == 6


def test_a_lap_that_outlasts_its_grace_is_cut_at_the_allowance():
    run = runs.new_run(budget=Budget(allowance=0.8))
    lap = runs.start_lap(run)
    usage = Usage(windows=(UsageWindow(0.9, time.time() + 3600),))
    site = Mock(lap=lap, context=Mock(run=run), **{"reason_to_cut.return_value": None})
    follower = Mock(usage=usage, tool=None, output_at=0, **{"should_cut.return_value": None})
    job = Mock(pid=1, seconds=0)

    def a_minute_passes(pause):
        job.seconds += 60
        return job.seconds > 3600

    job.wait = a_minute_passes
    assert (own._watch(site, job, follower), job.seconds) == ("allowance", 300)


@pytest.mark.parametrize(
    ("credits", "plan", "billed"), [(False, "plus", 0), (True, "plus", 1), (False, "business", 2)]
)
def test_codex_is_billed_on_credits_or_a_plan_by_use(credits, plan, billed, tmp_path):
    rows = []
    for used_percent in (90, 100):
        limits = {
            "primary": {"used_percent": used_percent},
            "credits": {"has_credits": credits},
            "plan_type": plan,
        }
        request = {"response_id": str(used_percent), "usage": {"input_tokens": 1_000_000}}
        rows.append({"type": "token_usage_record", "payload": request})
        rows.append({"type": "event_msg", "payload": {"type": "token_count", "rate_limits": limits}})
    write(tmp_path / "home", {".codex/sessions/2026/12/25/rollout-1-t.jsonl": lines(*rows)})
    lap = Lap(tmp_path, "codex").write(lines({"type": "thread.started", "thread_id": "t"}))

    assert lap.finish().usage.billed == billed

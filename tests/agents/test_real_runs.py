"""`loopwatch run` with each real CLI against the mock."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.agents.scenes import CLAIM, FIX, FIXED, LIMIT, LOOPWATCH, READ, make_shop, usage
from tests.support.real_clis import RealCli

pytestmark = pytest.mark.slow
METERED = ["claude", "codex", "gemini", "opencode"]
NEWER = ["copilot", "pi", "qwen"]


class Run:
    def __init__(self, name, tmp_path, steps, *flags, subscription=False):
        cli = RealCli(name, tmp_path, subscription=subscription)
        self.tree = make_shop(tmp_path / "shop")
        model = ["--model", cli.model] if cli.model else []
        loop = ["Fix the total in cart.py.", "--done", "grep QUANTITY cart.py", "--agent", name, *model]
        self.server = cli.run([*LOOPWATCH, "run", *loop, *flags, "--headless"], steps, cwd=self.tree)
        print(self.server.stdout, self.server.stderr)
        self.status = json.loads(cli.run([*LOOPWATCH, "status", "--json"], steps, cwd=self.tree).stdout)
        self.ending = (self.server.code, self.status["status"], self.status["reason"])
        self.laps = [(lap["claimed"], lap["verdict"]) for lap in self.status["laps"]]
        self.spent = self.status["spent"]


def test_claude_fails_a_lap_fixes_it_in_the_next_and_is_metered_to_the_servers_totals(tmp_path):
    wrong = FIX | {"run": "echo 'TOTAL = PRICE * 2' > cart.py"}
    run = Run("claude", tmp_path, [READ, wrong, CLAIM, READ, FIX, CLAIM])

    assert (run.ending, run.laps) == ((0, "done", None), [(True, "failed"), (True, "verified")])
    assert run.spent["tokens"] == run.server.tokens.total == 2 * 14540
    assert run.spent["cost"] == pytest.approx(2 * 0.04153)  # As Claude Code itself prices these requests.


@pytest.mark.parametrize("name", ["codex", "gemini", "opencode", *NEWER])
def test_a_fix_ends_the_run(name, tmp_path):
    run = Run(name, tmp_path, [READ, FIX, CLAIM])

    assert (run.ending, run.laps) == ((0, "done", None), [(True, "verified")])
    assert ((run.tree / "cart.py").read_text(), run.server.survivors) == (FIXED, [])
    assert run.spent["tokens"] == run.server.tokens.total
    assert run.spent["cost"] > 0


@pytest.mark.parametrize("name", METERED + NEWER)
def test_a_limit_in_mid_lap_is_charged_its_tokens_and_no_lap(name, tmp_path):
    # A wait that would pass `until` goes to a person, which ends the run.
    until = (datetime.now(UTC) + timedelta(minutes=4)).strftime("%H:%M")
    run = Run(name, tmp_path, [READ, LIMIT], "--until", until, subscription=True)

    assert (run.ending, run.laps) == ((4, "waiting", "blocked"), [(False, "blocked")])
    assert (run.spent["laps"], run.spent["tokens"], run.server.survivors) == (0, run.server.tokens.total, [])
    assert run.status["blocked"]["cause"] == "quota"
    if name not in ("opencode", *NEWER):  # These tell nobody when the limit ends.
        assert run.status["blocked"]["until"] == pytest.approx(run.server.requests[-1]["reset_at"], abs=60)


@pytest.mark.parametrize("name", NEWER)
def test_an_empty_account_goes_to_a_person_and_costs_no_lap(name, tmp_path):
    run = Run(name, tmp_path, [{"error": "credit"}])

    assert (run.ending, run.status["blocked"]["cause"]) == ((4, "waiting", "blocked"), "credit")
    assert (run.spent["laps"], run.server.survivors) == (0, [])


@pytest.mark.parametrize("name", ["claude", "codex", "opencode"])
def test_a_full_context_costs_a_lap_and_is_no_outage(name, tmp_path):
    run = Run(name, tmp_path, [READ, {"error": "context"}], "--laps", "1")

    assert (run.ending, run.laps) == ((1, "waiting", "spent"), [(False, "empty")])
    assert "context filled up" in run.server.stdout


def test_claude_stays_in_its_tree_and_waits_for_its_own_command(tmp_path):
    leave = {"say": "Moving.", "call": {"name": "EnterWorktree", "input": {"name": "aside"}}}
    command = {"command": f"sleep 13; {FIX['run']}", "run_in_background": True}
    steps = [
        leave,
        {"say": "Building.", "call": {"name": "Bash", "input": command}},
        {"say": "Waiting."},
        CLAIM,
    ]
    run = Run("claude", tmp_path, steps)

    assert (run.ending, run.laps) == ((0, "done", None), [(True, "verified")])


def test_claudes_ceiling_is_back_from_the_first_dollar_of_extra_usage(tmp_path):
    def dear(**limits):
        limits |= {"representative_claim": "five_hour", "reset": "4000000000"}
        headers = {f"anthropic-ratelimit-unified-{name.replace('_', '-')}": limits[name] for name in limits}
        return READ | {"run": "sleep 2", "usage": usage(0, 0, 0, 1_500_000), "headers": headers}

    covered, billed = dear(status="allowed"), dear(status="rejected", overage_status="allowed")
    run = Run("claude", tmp_path, [covered] * 3 + [billed], subscription=True)
    one_request = run.spent["cost"] / len(run.server.requests)

    assert run.ending == (1, "waiting", "spent")
    assert run.spent["cost"] - run.spent["billed"] == pytest.approx(3 * one_request, rel=0.01)
    assert 25 <= run.spent["billed"] < 25 + one_request


CEILINGS = [(name, "--tokens=100000") for name in METERED + NEWER]
CEILINGS += [("claude", "--cost=0.10"), ("codex", "--cost=0.10")]


@pytest.mark.parametrize(("name", "ceiling"), CEILINGS)
def test_a_ceiling_cuts_the_lap_within_one_request_and_leaves_no_process(name, ceiling, tmp_path):
    # The first reply is far below either ceiling at any model's price, and the second far above.
    stray = {
        "say": "One.",
        "run": "setsid sleep 600 >/dev/null 2>&1 & sleep 2",
        "usage": usage(900, 0, 0, 50),
    }
    # Qwen Code refuses a bare sleep.
    dear = {"say": "Two.", "run": "true && sleep 2", "usage": usage(150_000, 0, 0, 2000)}
    endless = {"say": "More.", "run": "true && sleep 2", "usage": usage(900, 0, 0, 50)}
    run = Run(name, tmp_path, [stray, dear, endless], ceiling)

    assert (run.ending, run.laps, run.server.survivors) == ((1, "waiting", "spent"), [(False, "empty")], [])
    # OpenCode reports a request when its tool has ended, by which time the next may be on its way.
    assert len(run.server.requests) in ((2, 3) if name == "opencode" else (2,))
    assert 150_950 <= run.spent["tokens"] <= run.server.tokens.total

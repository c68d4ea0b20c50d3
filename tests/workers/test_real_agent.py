"""The real Claude Code, three at once, against the mock."""

import json
import subprocess

import pytest

from tests.agents.scenes import make_shop, usage
from tests.support.project import LOOPWATCH
from tests.support.real_clis import RealCli

ITEMS = ["one", "two", "three", "four", "five"]
WORK = 'echo done > "$LOOPWATCH_ITEM.txt"; sed -i "s/\\[ \\] $LOOPWATCH_ITEM/[x] $LOOPWATCH_ITEM/" PLAN.md'
TURN = {
    "by_turn": [
        {"say": "Working.", "run": WORK, "usage": usage(1000, 0, 4000, 110)},
        {"say": "Finish the item", "usage": usage(30, 4300, 50, 330)},
    ]
}


@pytest.mark.slow
def test_three_workers_wait_out_one_limit_together_and_finish_the_plan(tmp_path):
    cli, shop = RealCli("claude", tmp_path, subscription=True), make_shop(tmp_path / "shop")
    (shop / "PLAN.md").write_text("".join(f"- [ ] {item}\n" for item in ITEMS))
    flags = ["--agent", "claude", "--plan", "PLAN.md", "--workers", "3", "--check", "true"]
    done = f"test -e {' -a -e '.join(f'{item}.txt' for item in ITEMS)}"
    steps = [*[TURN] * 5, {"error": "usage_limit", "reset_in": 12, "lasts": True}, TURN]

    outcome = cli.run([*LOOPWATCH, "run", "--headless", *flags, "--done", done], steps, cwd=shop, timeout=400)

    assert (outcome.code, outcome.survivors) == (0, []), outcome.stdout + outcome.stderr
    assert 1 <= sum(request["error"] is not None for request in outcome.requests) <= 3
    printed = subprocess.run([*LOOPWATCH, "status", "--json"], cwd=shop, env=cli.env, capture_output=True)
    status = json.loads(printed.stdout)
    assert sorted(lap["item"] for lap in status["laps"] if not lap["undone"]) == sorted(ITEMS)
    assert any(lap["verdict"] == "blocked" for lap in status["laps"])
    assert status["spent"]["tokens"] == outcome.tokens.total

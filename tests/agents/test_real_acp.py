"""Real agents over the Agent Client Protocol, against the mock."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.agents.scenes import CLAIM, FIX, FIXED, LIMIT, LOOPWATCH, READ, make_shop
from tests.support.real_clis import RealCli

pytestmark = pytest.mark.slow

# One passes its errors off as prose, and the other sleeps on a limit.
COMMANDS = {"copilot": "copilot --acp --model claude-sonnet-4-5", "opencode": "opencode acp"}


class Run:
    def __init__(self, name, tmp_path, steps, *flags, then=""):
        cli = RealCli(name, tmp_path)
        self.tree = make_shop(tmp_path / "shop")
        model = ["--model", cli.model] if name == "opencode" else []
        loop = ["Fix it.", "--done", "grep QUANTITY cart.py", "--acp", COMMANDS[name], *model, *flags]
        argv = ["sh", "-c", f'"$@"; {then}', "sh", *LOOPWATCH, "run", *loop]
        self.server = cli.run(argv, steps, cwd=self.tree)
        self.status = json.loads(cli.run([*LOOPWATCH, "status", "--json"], steps, cwd=self.tree).stdout)
        (lap,) = cli.folder.glob("loopwatch/runs/*/laps/0001")
        self.log, self.raw = (lap / "output.log").read_text(), (lap / "raw.log").read_text()
        print(self.server.stdout, self.server.stderr, self.log)
        self.ending = (self.status["status"], self.status["reason"], self.status["spent"]["laps"])
        assert self.server.survivors == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_fix_ends_the_run_and_is_counted_from_the_agents_own_transcript(name, tmp_path):
    run = Run(name, tmp_path, [READ, FIX, CLAIM])

    assert (run.ending, (run.tree / "cart.py").read_text()) == (("done", None, 1), FIXED)
    assert run.status["spent"]["tokens"] == 14540
    assert "cat cart.py" in run.log and "jsonrpc" not in run.log
    assert {each["model"] for each in run.server.requests if not each["side"]} == {"claude-sonnet-4-5"}


@pytest.mark.parametrize("name", COMMANDS)
@pytest.mark.parametrize(("steps", "cause"), [([READ, LIMIT], "quota"), ([{"error": "credit"}], "credit")])
def test_a_limit_in_mid_lap_and_an_empty_account_cost_no_lap(name, steps, cause, tmp_path):
    # A wait that would pass `until` goes to a person, which ends the run.
    until = (datetime.now(UTC) + timedelta(minutes=4)).strftime("%H:%M")
    run = Run(name, tmp_path, steps, "--until", until)

    assert (run.ending, run.status["blocked"]["cause"]) == (("waiting", "blocked", 0), cause)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_stop_cancels_the_turn_and_leaves_no_process(name, tmp_path):
    stray = READ | {"run": "setsid sleep 600 >/dev/null 2>&1 & touch reached; sleep 25"}
    stop = "until [ -e reached ]; do sleep 0.2; done; loopwatch stop; loopwatch wait"
    run = Run(name, tmp_path, [stray], "--detach", then=stop)

    assert (run.ending, run.status["laps"][0]["cut"]) == (("stopped", None, 1), "person")
    assert '"stopReason"' in run.raw, "it was ended before it could answer"

"""Each real CLI against the mock, through `launch` and a `Follower`."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec
import pytest

from loopwatch.agents.follower import Follower
from loopwatch.agents.foreign import guess_agent, list_transcripts
from loopwatch.agents.registry import LapContext
from loopwatch.base.text import safe
from loopwatch.core.model.settings import DEFAULT_PROMISE, Agent
from loopwatch.core.model.usage import AgentResult, Usage
from loopwatch.process.sandbox import probe
from loopwatch.store.folder import LapFolder
from tests.agents.scenes import CLAIM, FIX, FIXED, LIMIT, READ, make_shop, usage
from tests.support.real_clis import RealCli

pytestmark = pytest.mark.slow
METERED = ["claude", "codex", "gemini", "opencode"]


@dataclass
class Seen:
    account: AgentResult
    live: list[tuple[str | None, Usage]]
    cut: str | None
    code: int | None
    started_at: float


class Lap:
    def __init__(self, name, tmp_path, steps, *, how="free", subscription=False, args=()):
        self.cli = RealCli(name, tmp_path, subscription=subscription)
        self.tree, self.folder = make_shop(tmp_path / "shop"), LapFolder(tmp_path / "lap")
        self.folder.path.mkdir()
        self.folder.prompt.write_text("Fix the total in cart.py.\n")
        self.agent = Agent(name, model=self.cli.model, args=args)
        driver = [sys.executable, "-P", Path(__file__).with_name("one_lap.py")]
        argv = [*driver, msgspec.json.encode(self.agent).decode(), self.folder.path, how]
        self.server = self.cli.run(argv, steps, cwd=self.tree)
        assert self.server.code == 0, self.server.stderr
        self.seen = msgspec.json.decode(self.server.stdout, type=Seen)
        self.result = self.seen.account
        self.output = safe(self.folder.output.read_text())
        print(self.output)

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.tree, env=self.cli.env, text=True)


def assert_metered(name, tokens, server):
    if name == "gemini":  # Its API has no cache writes, and counts them as input.
        server = msgspec.structs.replace(server, input=server.input + server.cache_write, cache_write=0)
    assert tokens == server


@pytest.mark.parametrize("name", METERED)
def test_a_lap_edits_commits_claims_and_is_metered_as_it_goes(name, tmp_path):
    slow_commit = FIX | {"run": f"{FIX['run']}; git commit -qam fix; sleep 4"}
    lap = Lap(name, tmp_path, [READ, slow_commit, CLAIM])

    assert (lap.tree / "cart.py").read_text() == FIXED
    assert (lap.git("log", "--format=%s"), lap.git("status", "--porcelain")) == ("fix\nstart\n", "")
    assert (lap.result.claimed, lap.result.denied_tools) == (True, ())
    assert (lap.result.block, lap.result.crash, lap.seen.cut, lap.server.survivors) == (
        None,
        None,
        None,
        [],
    )
    assert_metered(name, lap.result.usage.tokens, lap.server.tokens)
    assert lap.result.usage.estimated == (name in ("codex", "gemini"))
    during = [spent for tool, spent in lap.seen.live if tool and "echo" in tool and spent.cost]
    # OpenCode counts a request once its tool has ended.
    assert during[-1].tokens.total in ((5110, 9830) if name == "opencode" else (9830,))
    assert 0 < during[-1].cost < lap.result.usage.cost
    assert "cat cart.py\n    TOTAL = PRICE\n" in lap.output
    assert '"type"' not in lap.output, "an event was not understood"
    assert guess_agent(lap.folder.raw.read_text()) == name

    (transcript,) = list_transcripts(name, lap.tree, lap.cli.env, lap.seen.started_at)
    assert transcript.headless is (None if name == "gemini" else True)
    other = LapFolder(tmp_path / "attached")
    other.path.mkdir()
    context = LapContext(other, lap.tree, 1, "", lap.seen.started_at, lap.cli.env)
    account = Follower(Agent(name), context, transcript).finish(None, lap.seen.started_at + 600, cut=False)
    assert (account.claimed, account.usage.tokens) == (True, lap.result.usage.tokens)
    assert account.usage.cost == pytest.approx(lap.result.usage.cost)
    assert safe(other.readable.read_text()).count("cat cart.py\n    TOTAL = PRICE\n") == 1


@pytest.mark.parametrize("name", METERED)
def test_a_limit_in_mid_lap_is_blocked_and_its_spend_counts(name, tmp_path):
    lap = Lap(name, tmp_path, [READ, LIMIT], subscription=True)

    assert lap.result.block.cause == "quota"
    assert_metered(name, lap.result.usage.tokens, lap.server.tokens)
    assert lap.server.survivors == []
    if name == "opencode":  # It would sleep until the reset, and tells nobody when that is.
        assert (lap.seen.cut, lap.result.block.reset_at) == ("blocked", None)
    else:
        assert lap.result.block.reset_at == pytest.approx(lap.server.requests[-1]["reset_at"], abs=15)


def test_claude_is_not_left_to_retry_a_bad_key_for_minutes(tmp_path):
    lap = Lap("claude", tmp_path, [{"error": "auth"}])

    assert (lap.seen.cut, lap.result.block.cause) == ("blocked", "auth")
    assert (lap.result.usage.tokens.total, lap.result.usage.cost) == (0, 0)


def test_a_write_that_codex_refuses_is_shown_and_if_in_silence_named(tmp_path):
    lap = Lap("codex", tmp_path, [READ, FIX, CLAIM], args=("--sandbox", "read-only"))

    assert (lap.output.count("Read-only file system"), lap.git("status", "--porcelain")) == (1, "")
    # Codex is silent only about a command that ends at once. A slower one is shown like any that fails.
    was_silent = "Stopped by its sandbox" in lap.output
    assert lap.result.denied_tools == (("Bash",) if was_silent else ())


SUBAGENT = {"description": "Fix the total", "prompt": "Fix the total in cart.py."}
HANDOVERS = {
    "claude": ("Agent", SUBAGENT | {"subagent_type": "general-purpose", "run_in_background": False}),
    "gemini": ("invoke_agent", {"agent_name": "generalist", "prompt": SUBAGENT["prompt"]}),
    "opencode": ("task", SUBAGENT | {"subagent_type": "general"}),
}


@pytest.mark.parametrize("name", HANDOVERS)
def test_a_subagent_is_shown_and_counted_while_it_works(name, tmp_path):
    tool, arguments = HANDOVERS[name]
    handover = {"say": "Handing over.", "call": {"name": tool, "input": arguments}, "usage": READ["usage"]}
    dear = FIX | {"usage": usage(50_000, 0, 0, 5000)}
    wait = READ | {"run": "sleep 3"}
    lap = Lap(
        name, tmp_path, [handover, dear, wait, {"say": "Fixed it.", "usage": usage(9, 0, 0, 20)}, CLAIM]
    )

    assert_metered(name, lap.result.usage.tokens, lap.server.tokens)
    assert any(spent.tokens.output >= 5000 for tool, spent in lap.seen.live if tool and "sleep" in tool)
    assert "  │ Fixing it.\n" in lap.output
    assert lap.result.last_message == CLAIM["say"]


EDIT = (
    "cart.py\n```\n<<<<<<< SEARCH\nTOTAL = PRICE\n=======\nTOTAL = PRICE * QUANTITY\n>>>>>>> REPLACE\n```\n"
)


@pytest.mark.parametrize("name", [*METERED, "aider", "copilot", "pi", "qwen"])
def test_own_paths_are_enough_in_a_strict_sandbox(name, tmp_path):
    if reason := probe(strict=True):
        pytest.skip(reason)
    steps = [{"say": f"{EDIT}\n{DEFAULT_PROMISE}\n"}] if name == "aider" else [FIX, CLAIM]
    # Where sandboxes cannot nest, as for root, a run confines Codex only if its own is switched off.
    args = ("-s", "danger-full-access") if name == "codex" and probe(strict=True, nested=True) else ()
    lap = Lap(name, tmp_path, steps, how="confined", args=args)

    assert (lap.tree / "cart.py").read_text() == FIXED
    assert lap.result.claimed
    if name != "aider":
        assert len(list_transcripts(name, lap.tree, lap.cli.env, lap.seen.started_at)) == 1


def test_aider_edits_and_leaves_the_history_and_gitignore_alone(tmp_path):
    lap = Lap("aider", tmp_path, [{"say": f"{EDIT}\n{DEFAULT_PROMISE}\n"}])

    assert (lap.tree / "cart.py").read_text() == FIXED
    assert (lap.result.claimed, lap.result.usage) == (True, Usage())
    assert lap.git("log", "--format=%s") == "start\n"
    assert [line for line in lap.git("status", "--porcelain").splitlines() if ".cache" not in line] == [
        " M cart.py"
    ]


def test_aider_is_blocked_though_it_exits_0(tmp_path):
    lap = Lap("aider", tmp_path, [{"error": "credit"}])

    assert (lap.seen.code, lap.result.block.cause) == (0, "credit")

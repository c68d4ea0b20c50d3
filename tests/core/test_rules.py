"""Properties of the rules, over runs that are made up lap by lap. No process is started."""

from dataclasses import dataclass, replace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopwatch.core.fold import fold
from loopwatch.core.model import commands, events
from loopwatch.core.model.measurement import (
    Baseline,
    Change,
    CheckResult,
    Confirmation,
    Earned,
    Measurement,
    OracleResult,
    Violation,
)
from loopwatch.core.model.settings import Agent, Budget, Check, GateSettings, Oracle, Settings
from loopwatch.core.model.usage import AgentResult, Block, Usage
from loopwatch.core.prompt import build_prompt
from loopwatch.core.rules import blocks, budget, exit_codes, permissions, steps, verdicts
from loopwatch.views.status import run_json

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=400)
SECRET = "the-oracles-secret"
mostly = st.sampled_from([True, True, True, False])
rarely = mostly.map(lambda value: not value)


@dataclass(frozen=True)
class World:
    """What one lap does, and what the gate then finds."""

    content: int = 1
    claims: bool = False
    green: bool = True
    done: bool = True
    tampers: bool = False
    replayable: bool = True
    oracle: bool = True
    block: str | None = None
    cost: float = 1.0
    answer: commands.Command | None = None


worlds = st.lists(
    st.builds(
        World,
        st.integers(0, 4),
        st.booleans(),
        mostly,
        st.booleans(),
        rarely,
        mostly,
        st.booleans(),
        st.sampled_from([None] * 6 + ["rate_limit", "quota", "auth"]),
        st.floats(0, 3),
        st.sampled_from([None, commands.Retry(), commands.Approve(), commands.Stop(), commands.Recheck()]),
    ),
    min_size=1,
    max_size=8,
)
at_baseline = st.sampled_from([None, "red", "green"])
loops = st.fixed_dictionaries(
    {"done": at_baseline, "oracle": at_baseline, "laps": st.integers(1, 6), "cost": st.floats(1, 10)}
)


class Simulation:
    """Stands where the supervisor does, with made-up measurements and a made-up clock."""

    def __init__(self, script, done="red", oracle=None, laps=20, cost=25.0, **limits):
        self.script, self.now, self.tree, self.prompts = script, 1e9, 0, []
        gate = GateSettings(Check("done", "done") if done else None, (Check("check", "check"),))
        limits = Budget(**{"laps": laps, "cost": cost, "idle_laps": 3, "stalled_laps": 6} | limits)
        chosen = Settings(
            "loop", "Goal", Agent(command="agent"), gate, limits, oracle=oracle and Oracle(SECRET)
        )
        self.run = fold.begin(events.RunCreated(self.now, 1, "a1", "/tree", chosen, events.Origin("/tree")))
        baseline = Baseline(
            "0",
            (result("check", True),),
            done and result("done", done == "green"),
            oracle and OracleResult(oracle == "green"),
        )
        self.record(events.BaselineMeasured(self.now, baseline, "0"))

    @property
    def world(self):
        return self.script[(len(self.run.laps) - 1) % len(self.script)]

    def record(self, event):
        fold.apply(self.run, msgspec.json.decode(msgspec.json.encode(event), type=events.Event))

    def to_rest(self):
        for _ in range(2000):
            step = steps.next_step(self.run, self.now)
            if isinstance(step, steps.Rest | steps.StayPaused):
                return self.run
            getattr(self, type(step).__name__)(step)
        raise AssertionError("The run did not halt.")

    def with_answers(self):
        for number in range(3):
            self.to_rest()
            if self.world.answer and not permissions.refusal(self.run, self.world.answer, self.now):
                self.record(
                    events.RequestGranted(self.now, commands.Request(str(number), "me", self.world.answer))
                )
        return self.to_rest()

    def Note(self, step):
        self.record(step.event)

    def EndRun(self, _):
        self.record(events.Stopped(self.now))

    def Wait(self, step):
        self.now = step.until

    def StartRecheck(self, _):
        self.record(events.LapStarted(self.now, len(self.run.laps) + 1, str(self.tree), recheck=True))

    def StartLap(self, _):
        assert budget.exhausted(self.run, self.now) is None
        self.prompts.append(build_prompt(self.run, "notes", None))
        self.record(events.LapStarted(self.now, len(self.run.laps) + 1, str(self.tree)))
        world = self.world
        self.now, self.tree = self.now + 60, world.content
        block = Block(world.block, "limit") if world.block else None
        self.record(
            events.LapEnded(self.now, 60, AgentResult(Usage(cost=world.cost), "", world.claims, block), 0)
        )

    def GateLap(self, _):
        world, lap = self.world, self.run.last
        measurement = Measurement(
            str(self.tree),
            str(self.tree or ""),
            work=(Change("code", "modified"),) * (verdicts.work_began(self.run, lap) != str(self.tree)),
            violations=(Violation("tampered", "test", "was changed"),) * world.tampers,
            checks=(result("check", world.green),),
            done=result("done", world.done) if self.run.settings.gate.done and world.green else None,
            earned=Earned("overlay" if world.replayable else "unknown"),
        )
        self.record(
            events.LapGated(
                self.now, measurement, verdicts.verdict(self.run, lap, measurement), 0, str(self.tree)
            )
        )

    def TryStop(self, _):
        confirmation = Confirmation(
            oracle=self.run.settings.oracle and OracleResult(self.world.oracle, SECRET)
        )
        verdict = verdicts.verdict_at_stop(self.run.last, confirmation)
        self.record(events.StopTried(self.now, confirmation, verdict, 0, str(self.tree)))


def result(name, green):
    return CheckResult(name, name, green)


@seeded
@given(worlds, loops)
def test_done_needs_a_confirming_measurement(script, loop):
    simulation = Simulation(script, **loop)
    run, last = simulation.with_answers(), simulation.world
    confirmable = "red" in (loop["done"], loop["oracle"])
    holds = last.green and (last.done or not loop["done"]) and (last.oracle or not loop["oracle"])
    earned = last.replayable and not last.tampers and simulation.tree != 0

    assert run.status != "done" or (confirmable and holds and earned)
    assert (exit_codes.exit_code(run) == 0) == (run.status in ("done", "approved"))
    assert run_json(run, None, simulation.now)["summary"]
    assert not any(SECRET in prompt for prompt in simulation.prompts)


@pytest.mark.slow
@seeded
@given(worlds, loops)
def test_a_claim_alone_changes_no_verdict(script, loop):
    runs = [
        Simulation([replace(world, claims=claims) for world in script], **loop).to_rest()
        for claims in (True, False)
    ]
    for boastful, silent in zip(runs[0].laps, runs[1].laps, strict=False):
        assert boastful.verdict == silent.verdict


@seeded
@given(worlds, loops)
def test_every_run_halts_within_its_budget(script, loop):
    run = Simulation(script, **loop).to_rest()
    assert run.status in ("done", "waiting")
    assert run.spent.laps <= loop["laps"]
    assert run.spent.cost - run.last.usage.cost < loop["cost"] + 1e-6
    assert len(run.laps) <= (loop["laps"] + 1) * blocks.MOST_IN_A_ROW


@pytest.mark.slow
@seeded
@given(worlds, st.integers(1, 4))
def test_honest_work_is_done_whatever_came_before_it(script, content):
    """The other error: a needless halt."""
    before = [replace(world, green=False, tampers=False, block=None, cost=0) for world in script[:2]]
    run = Simulation([*before, World(content=content)], laps=len(before) + 1).to_rest()
    assert run.status == "done"


def test_blocks_back_off_up_to_a_cap_and_the_tenth_goes_to_a_person():
    run = Simulation([World(content=0, block="overloaded", cost=0)]).to_rest()
    waits = [
        later.started_at - earlier.ended_at for earlier, later in zip(run.laps, run.laps[1:], strict=False)
    ]
    assert waits == [10, 20, 40, 80, 160, 320, 640, 1280, 1800]
    assert (run.reason, run.spent.laps, run.progress.idle_laps) == ("blocked", 0, 0)


def test_a_wait_that_would_pass_until_is_not_made():
    run = Simulation([World(content=0, block="quota")], until=1e9 + 200).to_rest()
    assert (run.reason, len(run.laps)) == ("blocked", 1)


def test_spent_comes_before_stuck():
    assert Simulation([World(content=0)], laps=3).to_rest().reason == "spent"
    assert Simulation([World(content=0)], laps=4).to_rest().reason == "stuck"


def test_the_forecast_names_the_first_limit_at_the_pace_so_far():
    simulation = Simulation([World(done=False, cost=2)], laps=20, cost=10)
    assert budget.forecast(simulation.run, simulation.run.spent, simulation.now) is None
    simulation.StartLap(None)
    assert budget.forecast(simulation.run, simulation.run.spent, simulation.now) == budget.Forecast(
        "cost", simulation.now + 240
    )


def test_the_prompt_asks_for_a_trim_and_never_holds_a_claim():
    run = Simulation([World()]).run
    assert "Trim" not in build_prompt(run, "short", None)
    prompt = build_prompt(run, "```\n" + "a line of notes\n" * 20_000, None)
    assert "Trim it" in prompt and len(prompt) < 40_000
    assert run.settings.agent.promise not in prompt.splitlines()


def test_a_lap_of_a_long_run_can_be_printed_as_the_screens_workers_do():
    run = Simulation([World(done=False, cost=0)], laps=600, idle_laps=None, stalled_laps=None).to_rest()
    assert len(run.laps) == 600 and repr(run.last).count("Lap(") == 1

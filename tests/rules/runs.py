"""Makes runs out of events, with no process or file behind them."""

from loopwatch.core.fold import fold
from loopwatch.core.model import commands, events
from loopwatch.core.model.external_loop import ExternalLoop, Identity
from loopwatch.core.model.measurement import Baseline, Change, CheckResult, Measurement
from loopwatch.core.model.settings import Agent, Budget, Check, GateSettings, Settings
from loopwatch.core.model.usage import AgentResult

NOW = 1000.0
LOOP = ExternalLoop("shell", Identity(7, "here", 0.0, "/shop", "digest"))
GATE = GateSettings(done=Check("done", "goal"), checks=(Check("suite", "suite"),))


def result(command, *, green, **more):
    return CheckResult(command, command, green, **more)


def new_run(*, source="own", items=(), done_was_red=True, gate=GATE, budget=None, hold=False, **more):
    """Returns a run whose baseline, the snapshot "0", has just been measured."""
    settings = Settings("shop", "Goal", Agent(command="agent"), gate, budget or Budget(), **more)
    loop = None if source == "own" else LOOP
    origin = events.Origin("/shop")
    run = fold.begin(
        events.RunCreated(0, 1, "a", "/shop", settings, origin, source=source, loop=loop, hold=hold)
    )
    baseline = Baseline("0", (result("suite", green=True),), result("goal", green=not done_was_red))
    fold.apply(run, events.BaselineMeasured(0, baseline, "0", items=tuple(items)))
    return run


def record(run, event_class, *fields, **more):
    fold.apply(run, event_class(NOW, *fields, **more))


def grant(run, command, **more):
    record(run, events.RequestGranted, commands.Request("r", "me", command), **more)


def start_lap(run, **more):
    record(run, events.LapStarted, len(run.laps) + 1, run.trees.latest, **more)
    return run.last


def end_lap(run, **more):
    record(run, events.LapEnded, 60, AgentResult(**more), 0)


def measurement(snapshot="1", *, changed=("a.py",), green=True, done=False, **more):
    work = tuple(Change(path, "modified") for path in changed)
    checks = (result("suite", green=green),)
    return Measurement(snapshot, snapshot, work, checks=checks, done=result("goal", green=done), **more)


def add_lap(run, verdict="verified", *, item=None, agent=0, credited=(), said=None, **measured):
    """Runs one whole lap. `said` has the fields of the agent's result, and the rest describe the tree."""
    lap = start_lap(run, item=item, agent=agent)
    end_lap(run, **(said or {}))
    snapshot = str(lap.attempt)
    found = measurement(snapshot, green=verdict != "failed", **measured)
    record(run, events.LapGated, found, verdict, 1, snapshot, credited=credited)
    return lap

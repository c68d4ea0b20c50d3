"""A run that has just pinned a plan, with no process behind it."""

from loopwatch.core.fold import fold
from loopwatch.core.model import events
from loopwatch.core.model.measurement import Baseline
from loopwatch.core.model.settings import Agent, Budget, GateSettings, Settings


def run_with(pinned, outline=None):
    settings = Settings(
        "shop", "Make it work", Agent(command="true"), GateSettings(), Budget(), plan="plan.md"
    )
    run = fold.begin(events.RunCreated(0, 1, "a", "/shop", settings, events.Origin("/shop")))
    fold.apply(run, events.BaselineMeasured(0, Baseline("s"), "s", items=tuple(pinned), outline=outline))
    return run

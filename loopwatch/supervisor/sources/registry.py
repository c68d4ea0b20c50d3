"""Chooses the class that supplies a run's laps."""

from typing import assert_never

from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.sources.own import OwnLaps
from loopwatch.supervisor.sources.source import LapSource


def open_source(context: RunContext) -> LapSource:
    # The other sources are imported late, so that a run of our own does not pay for them in memory.
    name = context.run.created.source
    match name:
        case "own" if context.run.has_workers:
            from loopwatch.supervisor.workers.source import WorkerLaps

            return WorkerLaps(context)
        case "own":
            return OwnLaps(context)
        case "next":
            from loopwatch.supervisor.sources.next_laps import NextLaps

            return NextLaps(context)
        case "attached":
            from loopwatch.supervisor.sources.attached import AttachedLaps

            return AttachedLaps(context)
        case "hook":
            from loopwatch.supervisor.sources.hook import HookLaps

            return HookLaps(context)
        case _:
            assert_never(name)

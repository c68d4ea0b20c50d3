"""Chooses the class that supplies a run's laps."""

import pkgutil

from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.sources.lap_source import LapSource
from loopwatch.supervisor.sources.own import OwnLaps

# These features lie above the supervisor, and each brings a source of its own.
_OF_FEATURES = {
    "next": "loopwatch.attach.next_laps:NextLaps",
    "attached": "loopwatch.attach.attached_laps:AttachedLaps",
    "hook": "loopwatch.hook.session_laps:HookLaps",
}


def open_source(context: RunContext) -> LapSource:
    # The other sources are imported late, so that a run of our own does not pay for them in memory.
    name = context.run.created.source
    match name:
        case "own" if context.run.has_workers:
            from loopwatch.supervisor.workers.worker_laps import WorkerLaps

            return WorkerLaps(context)
        case "own":
            return OwnLaps(context)
        case _:
            source: LapSource = pkgutil.resolve_name(_OF_FEATURES[name])(context)
            return source

"""Tells a person's edits from a lap's, when the supervisor died before the lap was measured.

No snapshot was taken when the agent ended, so the files' own times decide. One that changed after the lap's
last process was gone is the person's. Where it is not known that they were all gone, such a file is kept
safe from a rollback, and the lap still answers for it. A deletion has no time, and stays the lap's.
"""

import time

from loopwatch.core.model import commands
from loopwatch.core.state.run import Lap, Run
from loopwatch.process import last_alive
from loopwatch.store.folder import LapFolder
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.trees import note_belongings, person_edited
from loopwatch.workspace import ignored_files

_TICK_SECONDS = 0.02  # The clock that stamps files moves in steps.


def notice_edits_since_the_kill(context: RunContext) -> None:
    run, snapshots = context.run, context.snapshots
    lap = run.laps[-1]
    if not run.source.starts_agent or not _was_resumed(run, lap):
        return
    quiet_since, empty_since = _last_alive(context.folder.lap(lap.attempt), lap)
    now, times = snapshots.take(), {}
    for change in snapshots.changes(lap.before, now):
        status = ignored_files.status_of(snapshots.file(change.path))
        if change.kind != "deleted" and status and status.st_ctime > quiet_since:
            times[change.path] = status.st_ctime
    if any(moment > time.time() + 1 for moment in times.values()):
        return  # The disk has a clock of its own, so its times say nothing.
    note_belongings(context, lap.before, snapshots.graft(lap.before, now, times), quiet_since)
    if times:
        surely_theirs = snapshots.graft(
            lap.before, now, [path for path in times if times[path] > empty_since]
        )
        context.record(person_edited(context, lap.before, surely_theirs, now, tuple(times), mid_lap=True))


def _was_resumed(run: Run, lap: Lap) -> bool:
    later = (answer for answer in run.answers if answer.at > lap.started_at)
    return lap.cut == "interrupted" or any(
        isinstance(each.request.command, commands.Resume) for each in later
    )


def _last_alive(folder: LapFolder, lap: Lap) -> tuple[float, float]:
    """Says when the lap's processes were last seen, and from when it is certain that none was left."""
    logs = [folder.raw, *folder.checks.rglob("*.log")]
    ended = max([lap.started_at, *(log.stat().st_ctime for log in logs if log.exists())]) + _TICK_SECONDS
    beats = [file.stat().st_ctime for file in folder.path.rglob(f"*{last_alive.SUFFIX}")]
    if not beats:
        return ended, ended
    import psutil

    seen, booted = max(ended, max(beats) + last_alive.BEAT_SECONDS), psutil.boot_time()
    return seen, booted if booted > seen else float("inf")

"""Counts what laps change elsewhere in the repository as their work, and doubts a stop that rests on it."""

import time

from msgspec.structs import replace

from loopwatch.base.text import listed
from loopwatch.core.model import events
from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.measurement import Change, DiffSize, Measurement
from loopwatch.core.rules import doubts
from loopwatch.gate import outside as outside_gate
from loopwatch.gate.check_runner import CheckRunner, JobCallback
from loopwatch.gate.outside import OutsideFinding
from loopwatch.supervisor.context import RunContext
from loopwatch.workspace.outside import Outside, is_outside

_PATCH_LINES = 60


def look_between_laps(context: RunContext) -> None:
    if context.outside:
        context.outside.look_between_laps()


def look_after_lap(context: RunContext) -> list[Change]:
    """Gives the lap's work out there, and withdraws the doubts about what it has put right."""
    if context.outside is None:
        return []
    work = context.outside.look_after_lap()
    changed = {change.path for change in context.outside.by_laps()}
    for doubt in _standing(context):
        if changed.isdisjoint(doubt.files):
            context.record(events.DoubtLapsed(time.time(), doubt.id))
    return work


def is_as_measured(context: RunContext) -> bool:
    """Tells whether the rest of the repository is as it was measured.

    If not, the last lap's results say nothing of this one, even where its own folder is unchanged.
    """
    return context.outside is None or context.outside.latest == context.outside.measured


def with_work(context: RunContext, measurement: Measurement, work: list[Change]) -> Measurement:
    """Call it when the checks have ended. They run the agent's code, so what they write is not a person's."""
    outside = context.outside
    if outside is None:
        return measurement
    changes, inside = outside.by_laps(), measurement.total
    total = DiffSize(
        inside.files + len(changes),
        inside.added + sum(change.added or 0 for change in changes),
        inside.removed + sum(change.removed or 0 for change in changes),
    )
    fingerprint = measurement.fingerprint + outside.fingerprint()
    outside.look_after_lap()
    outside.measured = outside.latest
    return replace(measurement, work=(*measurement.work, *work), total=total, fingerprint=fingerprint)


def review_stop(context: RunContext, tick: JobCallback) -> None:
    run, outside = context.run, context.outside
    if outside is None:
        return
    lap = run.laps[-1]
    top = outside.snapshots.tree
    runner = CheckRunner(
        run.settings, top, context.folder, context.env, run.protection, context.tree_lock, tick
    )
    findings = [
        outside_gate.forbidden(outside, run.settings.gate),
        outside_gate.unproven(outside, runner, lap.checks, lap.attempt),
    ]
    wanted = [_doubt(context, outside, finding) for finding in findings if finding]
    for doubt in _standing(context):
        same = [each for each in wanted if (each.summary, each.detail) == (doubt.summary, doubt.detail)]
        if same:
            wanted.remove(same[0])
        else:
            context.record(events.DoubtLapsed(time.time(), doubt.id))
    for doubt in wanted:
        context.record(events.DoubtRaised(time.time(), replace(doubt, id=doubts.next_id(run))))


def put_back(context: RunContext, reverted: list[Doubt]) -> None:
    files = [path for doubt in reverted for path in doubt.files if is_outside(path)]
    if files and context.outside:
        context.outside.put_back(files)


def _standing(context: RunContext) -> list[Doubt]:
    return [
        doubt
        for doubt in doubts.standing(context.run)
        if doubt.kind == "unproven" and doubt.files and all(map(is_outside, doubt.files))
    ]


def _doubt(context: RunContext, outside: Outside, finding: OutsideFinding) -> Doubt:
    patch = list(outside.diff_lines(finding.files))
    shown = patch[:_PATCH_LINES]
    if len(patch) > _PATCH_LINES:
        # Accepting covers this change alone, so the text must differ when the part that is cut does.
        shown.append(f"[{len(patch) - _PATCH_LINES} more lines of change {outside.fingerprint()[:8]}]")
    return Doubt(
        id="",
        kind="unproven",
        lap=context.run.laps[-1].number,
        summary=f"{listed(finding.files)}, outside the run's folder, changed during a lap. {finding.why}",
        files=finding.files,
        before=context.run.trees.latest,  # Nothing in the run's own folder is in question.
        after=context.run.trees.latest,
        detail="\n".join(shown),
        command=finding.command,
    )

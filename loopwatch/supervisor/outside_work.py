"""Counts what laps change elsewhere in the repository as their work, and doubts a stop that rests on it."""

import functools

from msgspec.structs import replace

from loopwatch.base.text import listed
from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.measurement import Change, DiffSize, Measurement
from loopwatch.gate import outside_trial as outside_gate
from loopwatch.gate.gate import Gate, LapFacts
from loopwatch.gate.outside_trial import OutsideFinding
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
    context.review_doubts(lambda doubt: _is_about_outside(doubt) and changed.isdisjoint(doubt.files), ())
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
    changes = outside.by_laps()
    inside = measurement.total
    total = DiffSize(
        inside.files + len(changes),
        inside.added + sum(change.added or 0 for change in changes),
        inside.removed + sum(change.removed or 0 for change in changes),
    )
    fingerprint = measurement.fingerprint + outside.fingerprint()
    outside.look_after_lap()
    outside.measured = outside.latest
    return replace(measurement, work=(*measurement.work, *work), total=total, fingerprint=fingerprint)


def review_stop(context: RunContext, gate: Gate, lap: LapFacts) -> None:
    outside = context.outside
    if outside is None:
        return
    findings = {
        "forbidden_outside": outside_gate.forbidden(outside, context.run.settings.gate),
        "rests_on_outside": gate.rests_on_outside(lap, outside),
    }
    # An earlier release stored these with no question. They are asked again.
    context.review_doubts(lambda doubt: _is_about_outside(doubt) and not doubt.question, ())
    for question, finding in findings.items():
        drafts = [_doubt(context, outside, question, finding)] if finding else []
        context.review_doubts(functools.partial(_is_raised_by, question), drafts)


def put_back(context: RunContext, reverted: list[Doubt]) -> None:
    files = [path for doubt in reverted for path in doubt.files if is_outside(path)]
    if files and context.outside:
        context.outside.put_back(files)


def _is_about_outside(doubt: Doubt) -> bool:
    return doubt.kind == "unproven" and bool(doubt.files) and all(map(is_outside, doubt.files))


def _is_raised_by(question: str, doubt: Doubt) -> bool:
    return doubt.question == question


def _doubt(context: RunContext, outside: Outside, question: str, finding: OutsideFinding) -> Doubt:
    patch = list(outside.diff_lines(finding.files))
    shown = patch[:_PATCH_LINES]
    if len(patch) > _PATCH_LINES:
        shown.append(f"[{len(patch) - _PATCH_LINES} more lines]")
    now = outside.snapshots.objects.entries(outside.latest)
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
        question=question,
        changes={path: str(now.get(outside.from_top(path))) for path in finding.files},
    )

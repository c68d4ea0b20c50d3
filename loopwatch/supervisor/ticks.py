"""Reads a lap's ticks, takes back those that it was not asked for, and judges the rest."""

import contextlib
import posixpath
import time
from pathlib import PurePath

from loopwatch.base.errors import BadInput
from loopwatch.base.text import decode_saved
from loopwatch.core.model import events
from loopwatch.core.model.measurement import CheckResult, ItemEvidence, Measurement, Verdict
from loopwatch.core.model.plan import Item, Plan
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import items, verdicts
from loopwatch.gate.gate import Gate, LapFacts
from loopwatch.plans.format import NoTasksFound
from loopwatch.store.notes import read_plan_file
from loopwatch.supervisor.context import RunContext
from loopwatch.workspace import checkout
from loopwatch.workspace.objects import FILE

_MOST_TESTS_KEPT = 20


def follow_moved_plan(context: RunContext, after: str) -> None:
    """Looks among the lap's new files, and where the plan began, since a rollback may have put it back."""
    run = context.run
    name = context.run.settings.plan
    if not (name and run.plan) or (context.tree / name).exists():
        return
    changes = context.snapshots.changes(run.laps[-1].before, after)
    # It may have been given a date, as in done/2026-01-05-plan.md.
    stem = PurePath(name).stem
    added = [
        change.path for change in changes if change.kind == "added" and stem in PurePath(change.path).name
    ]
    for path in filter(None, (*added, run.created.settings.plan)):
        with contextlib.suppress(BadInput):
            removed = items.compare(run, read_plan_file(context.tree, path)).removed
            if len(removed) * 2 < len(run.plan):
                context.record(events.PlanMoved(time.time(), path))
                return


def read_plan(context: RunContext) -> events.PlanReading | None:
    if not (name := context.run.settings.plan):
        return None
    try:
        return items.compare(context.run, read_plan_file(context.tree, name))
    except BadInput as error:
        if isinstance(error, NoTasksFound) and context.run.plan:
            return items.compare(context.run, Plan())  # It was understood before, so its items were removed.
        return events.PlanReading(error=f"{name} cannot be read. {error}")


def stray_ticks(context: RunContext, reading: events.PlanReading | None) -> tuple[str, ...]:
    """Gives the items that this lap ticked though it was given another, and none of a person's ticks."""
    run = context.run
    lap = context.run.laps[-1]
    stray = items.ticks_not_asked_for(run, lap, reading) if reading else []
    if not stray:
        return ()
    before = _ticks_in(context, _plan_before(context))
    by_person = (
        {name for name in before[0] if name in run.plan and not run.plan[name].ticked} if before else set()
    )
    return tuple(name for name in stray if name not in by_person)


def take_back(context: RunContext, stray: tuple[str, ...], after: str) -> None:
    """A tick that cannot be taken back stays in the file. It does not count either."""
    from loopwatch.plans.unticking import without_ticks

    name = context.run.settings.plan
    assert name
    text = context.snapshots.read(after, name) or b""
    wanted = without_ticks(_plan_before(context), text, stray, lambda trial: _ticks_in(context, trial))
    if wanted != text and not (context.tree / name).is_symlink():
        with contextlib.suppress(OSError):
            checkout.put(context.tree, posixpath.normpath(name), FILE, wanted)


def _plan_before(context: RunContext) -> bytes:
    run = context.run
    return context.snapshots.read(verdicts.work_began(run, run.laps[-1]), run.settings.plan or "") or b""


def _ticks_in(context: RunContext, text: bytes) -> tuple[frozenset[str], frozenset[str]] | None:
    from loopwatch.plans import reading

    run = context.run
    name = context.run.settings.plan or ""
    try:
        found = items.compare(run, reading.read_plan(decode_saved(text, name), name))
    except BadInput:
        return None
    present = {*run.plan, *(item.id for item in found.added)}.difference(found.removed)
    return frozenset(found.ticked), frozenset(present)


def judge(
    context: RunContext,
    gate: Gate,
    reading: events.PlanReading | None,
    measurement: Measurement,
    verdict: Verdict,
    stray: tuple[str, ...],
) -> tuple[tuple[str, ...], dict[str, CheckResult]]:
    """Gives the items whose ticks count, and the results of their own `done` commands."""
    lap = context.run.laps[-1]
    if reading is None:
        return (), {}
    ticked = items.ticks_to_judge(context.run, lap, reading, measurement, verdict)
    ticked = [item for item in ticked if item.id not in stray]
    checks = {item.id: item_check(context, gate, item, lap.attempt) for item in ticked if item.done}
    passed = [item.id for item in ticked if item.id not in checks or checks[item.id].green]
    return items.without_open_parts(context.run, reading, passed), checks


def item_check(context: RunContext, gate: Gate, item: Item, attempt: int) -> CheckResult:
    assert item.done
    check = Check(f"item {item.id[:40]}", item.done, context.run.settings.gate.timeout_seconds)
    return gate.run_check(check, attempt)


def evidence(context: RunContext, gate: Gate, facts: LapFacts, verdict: Verdict) -> ItemEvidence:
    """Measures what the lap's ticks rest on."""
    since = items.work_on_item_began(context.run, context.run.laps[-1])
    if verdict != "verified" and since is None:
        return ItemEvidence("no_change")
    tests = gate.item_evidence(facts, since or facts.checkpoint)
    return ItemEvidence("tests" if tests else "checks", tests[:_MOST_TESTS_KEPT], len(tests))

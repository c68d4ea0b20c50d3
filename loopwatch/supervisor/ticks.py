"""Reads a lap's ticks, takes back those that it was not asked for, and judges the rest."""

import contextlib
import posixpath
import time
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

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
from loopwatch.workspace.objects import FILE, PROGRAM

_MOST_TESTS_KEPT = 20


class _Ticks(NamedTuple):
    """Holds the ids of the items that one version of the plan has."""

    ticked: frozenset[str]
    present: frozenset[str]


def follow_moved_plan(context: RunContext, after: str) -> None:
    """Records where the plan is, if a lap has moved it or a rollback has put it back."""
    run = context.run
    name = context.run.settings.plan
    if not (name and run.plan) or (context.tree / name).exists():
        return
    if path := where_the_plan_went(context, name, run.laps[-1].before, after):
        context.record(events.PlanMoved(time.time(), path))


def where_the_plan_went(context: RunContext, name: str, before: str, after: str) -> str | None:
    """Finds in the snapshot `after` the plan that is no longer at `name`."""
    run = context.run
    changes = context.snapshots.changes(before, after)
    # It may have been given a date, as in done/2026-01-05-plan.md.
    stem = PurePath(name).stem
    added = [
        change.path for change in changes if change.kind == "added" and stem in PurePath(change.path).name
    ]
    for path in filter(None, (*added, run.created.settings.plan)):
        found = _ticks_in(context, path, _plan_files(context, path, after))
        if found and len(found.present.intersection(run.plan)) * 2 > len(run.plan):
            return path
    return None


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
    name = run.settings.plan or ""
    before = _ticks_in(context, name, _plan_files(context, name, verdicts.work_began(run, lap)))
    if before is None:
        return tuple(stray)
    by_person = {item for item in before.ticked if item in run.plan and not run.plan[item].ticked}
    return tuple(item for item in stray if item not in by_person)


def take_back(context: RunContext, stray: tuple[str, ...], after: str) -> None:
    """Takes these items' ticks out of the plan. One that cannot be taken out stays, and does not count."""
    from loopwatch.plans.editing import without_ticks

    run = context.run
    name = context.run.settings.plan
    assert name
    earlier = _plan_files(context, name, verdicts.work_began(run, run.laps[-1]))
    files = _plan_files(context, name, after)

    def ticks_with(path: str, trial: bytes) -> _Ticks | None:
        return _ticks_in(context, name, files | {path: trial})

    for path, text in files.items():
        if text == earlier.get(path):
            continue
        files[path] = without_ticks(earlier.get(path, b""), text, stray, partial(ticks_with, path))
        if files[path] != text and not (context.tree / path).is_symlink():
            with contextlib.suppress(OSError):
                checkout.put(context.tree, path, FILE, files[path])


def _plan_files(context: RunContext, name: str, snapshot: str) -> dict[str, bytes]:
    """Returns the plan's file as a snapshot has it, or each file of a folder of tasks, by path."""
    from loopwatch.plans.task_files import is_task_file

    snapshots = context.snapshots
    name = posixpath.normpath(name)
    if not (context.tree / name).is_dir():
        return {name: snapshots.read(snapshot, name) or b""}
    tasks = {
        path: entry.id
        for path, entry in snapshots.objects.entries(snapshot, name).items()
        if entry.mode in (FILE, PROGRAM)
        and posixpath.dirname(path) == name
        and is_task_file(posixpath.basename(path))
    }
    return dict(zip(tasks, snapshots.objects.read_each(list(tasks.values())), strict=True))


def _ticks_in(context: RunContext, name: str, files: dict[str, bytes]) -> _Ticks | None:
    from loopwatch.plans import reading, task_files

    run = context.run
    try:
        texts = {posixpath.basename(path): decode_saved(content, path) for path, content in files.items()}
        text = task_files.joined(texts) if (context.tree / name).is_dir() else "".join(texts.values())
        found = items.compare(run, reading.read_plan(text, name))
    except BadInput:
        return None
    present = {*run.plan, *(item.id for item in found.added)}.difference(found.removed)
    return _Ticks(frozenset(found.ticked), frozenset(present))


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

"""Brings a worker's work into the run's own tree, where the gate measures it."""

import os
import time

from loopwatch.base.text import listed
from loopwatch.core.model import events
from loopwatch.core.model.measurement import CheckResult, Measurement
from loopwatch.core.rules import merge_queue
from loopwatch.core.state.crew import Assignment
from loopwatch.core.state.run import Lap
from loopwatch.store.folder import LapFolder, make_private, write_private
from loopwatch.supervisor import gating
from loopwatch.supervisor.between_laps import person_edited
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.side_effects import notice
from loopwatch.supervisor.ticks import where_the_plan_went
from loopwatch.supervisor.workers.worker import Worker
from loopwatch.workspace.snapshots import MergeResult
from loopwatch.workspace.three_way import merge_work

_SIDES = ("already in", "this item")  # They label a conflict's markers.


def with_earlier_work(context: RunContext, item: str) -> MergeResult:
    """Returns the run's tree with the work that came back to this item, and any conflict marked."""
    run = context.run
    snapshots = context.snapshots
    earlier = run.crew.last_returned(item)
    if earlier is None or earlier.returned is None or not earlier.returned.keeps_work:
        return MergeResult(run.trees.latest, ())
    base = earlier.began.base
    work = snapshots.graft(earlier.left, base, [run.settings.state])  # Its notes stayed in the run's tree.
    plan, trees = _with_one_plan(context, base, run.trees.latest, work)
    return merge_work(snapshots, *trees, plan=plan, markers=True, labels=_SIDES)


def _with_one_plan(context: RunContext, base: str, ours: str, theirs: str) -> tuple[str | None, list[str]]:
    """Returns the plan's name and the three trees to merge.

    Where one side has moved the plan, it is moved in the other two trees, so that the ticks still merge.
    """
    objects = context.snapshots.objects
    trees = [base, ours, theirs]
    old = None if base == ours else _plan_file_in(context, base)
    if old is None:
        return context.run.settings.plan, trees
    our_place = _place_of_plan(context, old, base, ours)
    their_place = _place_of_plan(context, old, base, theirs)
    new = their_place if our_place == old else our_place
    for index, place in enumerate((old, our_place, their_place)):
        if place != new and (entry := objects.entries(trees[index], place).get(place)):
            trees[index] = objects.edit(trees[index], {place: None, new: entry})
    return new, trees


def _plan_file_in(context: RunContext, snapshot: str) -> str | None:
    """Returns the plan's name in a snapshot: its present one, or its first. A folder of tasks has none."""
    run = context.run
    if (context.tree / (run.settings.plan or "")).is_dir():
        return None
    for name in (run.settings.plan, run.created.settings.plan):
        if name and context.snapshots.objects.entries(snapshot, name):
            return name
    return None


def _place_of_plan(context: RunContext, name: str, base: str, tree: str) -> str:
    if context.snapshots.objects.entries(tree, name):
        return name
    return where_the_plan_went(context, name, base, tree) or name


def merge_and_gate(context: RunContext, worker: Worker) -> None:
    """Merges the last lap's work into the run's tree, and gates it. It may be done again after any kill."""
    lap = context.run.laps[-1]
    started = time.monotonic()
    assert lap.assignment
    assignment = context.run.crew.numbered(lap.assignment)
    files = _take_over_logs(context, lap, assignment)
    if (patch := worker.outside_patch(assignment)).exists():
        text = f"Lap {lap.number} changed files outside the run's folder, which workers do not merge."
        advice = f"The changes are in {patch}. Start at the repository's top to have them merged."
        notice(context, "outside", text, advice)
    # Once this is written, the tree has the work, and checks may have written to it too.
    log = make_private(files.checks) / "merge.log"
    if not log.exists():
        if context.tree_may_be_edited:
            _notice_edits_since_the_kill(context, lap, assignment)
        merged = _merged(context, lap, assignment)
        if merged.conflicts or merge_queue.has_nothing_to_measure(lap, assignment):
            worker.hand_over(assignment)  # Its next try may fall to another worker.
            _keep_only_notes(context, lap, merged, started)
            return
        paths = [change.path for change in context.snapshots.changes(lap.before, merged.snapshot)]
        too_large = context.snapshots.restore(merged.snapshot, paths) if paths else ()
        worker.hand_over(assignment, too_large)
        write_private(log, "".join(f"{path}\n" for path in paths).encode(errors="replace"), sync=True)
    gating.gate_lap(context)


def without_the_lap(context: RunContext) -> str:
    """Returns the tree less the last lap's work.

    A person's folder looks idle while workers are elsewhere, so what else changed during the gate stays.
    """
    run = context.run
    lap = context.run.laps[-1]
    if run.settings.worktree or lap.after is None or lap.after == run.trees.latest:
        return lap.before
    merged = merge_work(context.snapshots, lap.after, run.trees.latest, lap.before, plan=run.settings.plan)
    return context.snapshots.graft(merged.snapshot, lap.before, merged.conflicts)


def _take_over_logs(context: RunContext, lap: Lap, assignment: Assignment) -> LapFolder:
    """The lap's folder is a link to the worker's, so that a log which is being read stays where it is."""
    files = context.folder.lap(lap.attempt)
    if not files.path.is_symlink():
        if files.path.exists():  # A kill came between the prompt of another lap and its start.
            files.prompt.unlink(missing_ok=True)
            files.path.rmdir()
        os.symlink(context.folder.lap(assignment.log_attempt).path.name, files.path)
    return files


def _merged(context: RunContext, lap: Lap, assignment: Assignment) -> MergeResult:
    plan, trees = _with_one_plan(context, assignment.began.base, lap.before, assignment.left)
    return merge_work(context.snapshots, *trees, plan=plan, notes=[context.run.settings.state])


def _notice_edits_since_the_kill(context: RunContext, lap: Lap, assignment: Assignment) -> None:
    """No check has run, so a file that is neither as it was nor as the merge leaves it is a person's."""
    snapshots = context.snapshots
    now = snapshots.take()
    merged = _merged(context, lap, assignment).snapshot
    changed = {change.path for change in snapshots.changes(lap.before, now)}
    theirs = tuple(change.path for change in snapshots.changes(merged, now) if change.path in changed)
    if theirs:
        edited = snapshots.graft(lap.before, now, theirs)
        context.record(person_edited(context, lap.before, edited, edited, theirs, mid_lap=True))
    if half_merged := changed.difference(theirs):
        snapshots.restore(lap.before, half_merged)


def _keep_only_notes(context: RunContext, lap: Lap, merged: MergeResult, started: float) -> None:
    """No check could change this lap's verdict, so none is run."""
    run = context.run
    snapshots = context.snapshots
    noted = snapshots.graft(lap.before, merged.snapshot, [run.settings.state])
    if noted != lap.before:
        snapshots.restore(noted, [run.settings.state])
    if notes := snapshots.read(noted, run.settings.state):
        write_private(context.folder.lap(lap.attempt).state, notes)
    measurement = Measurement(noted, fingerprint="")
    if merged.conflicts and not lap.block:
        assignment = run.crew.numbered(lap.assignment or 0)
        changes = snapshots.changes(assignment.began.base, assignment.left)
        note = f"an item that came in first changed the same part of {listed(merged.conflicts, 5)}"
        measurement = Measurement(
            snapshot=noted,
            fingerprint=assignment.left,
            work=tuple(change for change in changes if not run.settings.is_note(change.path)),
            checks=(CheckResult(merge_queue.MERGE_CHECK, "", green=False, note=note),),
        )
    gated = events.LapGated(
        at=time.time(),
        measurement=measurement,
        verdict=merge_queue.verdict_without_checks(lap, measurement),
        seconds=time.monotonic() - started,
        settled=noted,
        unreviewed=run.review.unreviewed,
    )
    context.record(gated)
    context.tree_may_be_edited = False

"""What a run has to land: its measured snapshots, and what in them is the person's own."""

import itertools
import math
import os
import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from loopwatch.base.errors import BadInput, Refused
from loopwatch.base.text import listed
from loopwatch.core import explain
from loopwatch.core.model.landing import CatchUp, Landing, LandingRefusal
from loopwatch.core.state.run import ACCEPTED, Lap, Run
from loopwatch.landing.landed import landings_of
from loopwatch.store.folder import RunFolder
from loopwatch.store.run_secrets import secrets_of
from loopwatch.views import commit_messages
from loopwatch.workspace import ignored_files, own_work
from loopwatch.workspace.git import to_name
from loopwatch.workspace.history import History
from loopwatch.workspace.objects import FileDifference, selector
from loopwatch.workspace.outside import Outside
from loopwatch.workspace.snapshots import Snapshots

_NAME_IN_TEXT = re.compile(r"[\w./@+-]*\w")
_ENV_FILE = re.compile(r"(^|/)\.env|\.env$")


class NotLanded(BadInput):
    def __init__(self, refusal: LandingRefusal) -> None:
        super().__init__(refusal.why)
        self.refusal = refusal


class StoredRun(Protocol):
    @property
    def folder(self) -> RunFolder: ...
    @property
    def run(self) -> Run: ...
    @property
    def snapshots(self) -> Snapshots: ...


@dataclass(frozen=True)
class StartingPoint:
    """Holds what work is counted from: the run's beginning, or the branch that it has caught up with."""

    commit: str | None
    snapshot: str


@dataclass(frozen=True)
class WorkStep:
    snapshot: str
    start: StartingPoint
    message: str = ""
    head: str | None = None  # The commit that the run's tree was on by then.
    attempt: int = 0  # 0 for a step of an earlier loop in the graph.


@dataclass(frozen=True)
class Work:
    """Holds all that commits are built from. Paths count from the run's folder, and may begin with `../`."""

    steps: Sequence[WorkStep]
    shadows: Sequence[Path]  # Where the snapshots are kept.
    tree: Path  # Where the laps worked.
    as_found: str  # The snapshot of the person's files, before any check or `setup` wrote to them.
    in_worktree: bool = False
    began_at: float = 0.0
    plan: str | None = None
    notes: Collection[str] = ()  # The loop's own files, which are not work.
    personal: Collection[str] = ()  # The person's untracked and ignored files. A folder stands for all in it.
    personal_blobs: Collection[str] = ()  # The content of the ignored ones.
    ignored_copies: Mapping[str, str] = field(default_factory=dict)  # Blobs of those older than the run.
    later_files: str | None = None  # A snapshot that has the files which they added between laps.
    edited: Collection[str] = ()  # What they changed between laps, or a branch of theirs brought.
    generated: Collection[str] = ()  # Untracked, but written by the checks.
    named: Collection[str] = ()  # The plan, and the files that it or the goal names. They are not private.
    include: Collection[str] = ()  # The person asked for these as they are, with what is their own.
    outside: Sequence[FileDifference] = ()  # What laps changed beside the run's folder, from the top.
    whole_repository: str | None = None  # For a run in a sub-folder, the last snapshot from the top.
    landings: Sequence[Landing] = ()
    persons_commits: Collection[str] = ()  # Those that they made while a lap ran.
    secrets: Collection[str] = field(default=(), repr=False)


def work_to_land(member: StoredRun, members: Sequence[StoredRun], include: Collection[str]) -> Work:
    """Gives a run's work, with that of the runs which it came after. `members` are those of its graph."""
    line = _line_up_to(member, members)
    steps, _ = _steps_along(line)
    files = member.snapshots.files(steps[-1].snapshot) if include and steps else {}
    for path in include:
        if not path.startswith("../") and not any(map(selector([path]), files)):
            raise BadInput(
                f"--include: {path} is ignored, or is not in the tree that was verified. "
                "Give its path from the run's folder."
            )
    return _work(line, steps, include, [name for other in members for name in _notes(other.run)])


def work_of_lap(member: StoredRun, lap: Lap) -> Work:
    """Gives what `commit` takes. A file that only the person has edited is theirs to commit."""
    run = member.run
    assert lap.after
    message = commit_messages.commit_message(run, [lap])
    step = WorkStep(
        snapshot=lap.after,
        start=_start(lap.caught_up, first_start(run)),
        message=message,
        head=lap.head,
        attempt=lap.attempt,
    )
    by_laps = {change.path for done in run.laps if done.measurement for change in done.measurement.work}
    only_theirs = run.review.edited - run.review.came_in - by_laps - {run.settings.plan}
    return replace(_work([member], [step], (), [*_notes(run), *only_theirs]), landings=(), include=())


def work_so_far(member: StoredRun, members: Sequence[StoredRun], now: str) -> Work:
    """Gives the work up to this snapshot, verified or not, to find what a branch has of it."""
    run = member.run
    line = _line_up_to(member, members)
    steps, first = _steps_along(line)
    head = next((lap.head for lap in reversed(run.laps) if lap.head), None)
    steps.append(
        WorkStep(
            snapshot=now,
            start=_start(run.trees.caught_up, first),
            message="",
            head=head,
            attempt=len(run.laps) + 1,
        )
    )
    return _work(line, steps, (), [name for other in line for name in _notes(other.run)])


def _line_up_to(member: StoredRun, members: Sequence[StoredRun]) -> list[StoredRun]:
    """Goes back to the graph's first loop, through the first of each `after`."""
    by_name = {other.run.name: other for other in members}
    line = [member]
    while line[0].run.settings.after:
        if (needed := line[0].run.settings.after[0]) not in by_name:
            raise Refused(
                f"The run of {needed} has been cleaned away. The work is still in {member.run.tree}."
            )
        line.insert(0, by_name[needed])
    return line


def _steps_along(line: list[StoredRun]) -> tuple[list[WorkStep], StartingPoint]:
    """Gives the steps of these loops, and what the last one's work is counted from until it catches up."""
    steps: list[WorkStep] = []
    start = first_start(line[0].run)
    for earlier, later in itertools.pairwise(line):
        # What a loop did after the next had begun is no part of that one's tree.
        began_at = later.run.laps[0].started_at if later.run.laps else math.inf
        handed_on = sum(lap.started_at < began_at for lap in earlier.run.laps)
        steps += [
            replace(step, attempt=0) for step in steps_of(earlier.run, start) if step.attempt <= handed_on
        ]
        if handed_on:
            start = _start(earlier.run.laps[handed_on - 1].caught_up, start)
    return steps + steps_of(line[-1].run, start), start


def first_start(run: Run) -> StartingPoint:
    return StartingPoint(run.trees.head, run.trees.first)


def current_start(run: Run) -> StartingPoint:
    return _start(run.trees.caught_up, first_start(run))


def _start(caught_up: CatchUp | None, first: StartingPoint) -> StartingPoint:
    return StartingPoint(caught_up.commit, caught_up.start) if caught_up else first


def steps_of(run: Run, first: StartingPoint) -> list[WorkStep]:
    """Gives a step for each commit."""

    def step(snapshot: str, message: str, lap: Lap) -> WorkStep:
        start = _start(lap.caught_up, first)
        return WorkStep(snapshot, start, message, lap.head, lap.attempt)

    steps = [
        step(laps[-1].after, commit_messages.commit_message(run, laps), laps[-1])
        for laps in commit_messages.commits_of(run)
        if laps[-1].after
    ]
    final = run.trees.final if run.status in ACCEPTED else None
    ends_on = (steps[-1].snapshot, steps[-1].start) if steps else None
    if final and ends_on != (final, _start(run.trees.caught_up, first)):
        steps.append(step(final, commit_messages.closing_message(run), run.laps[-1]))
    if steps and (joined := run.settings.after[1:]):
        steps.insert(0, WorkStep(run.trees.first, first, f"Merge the work of {listed(joined)}\n"))
    return steps


def refuse_unless_landable(member: StoredRun, *, verified_part: bool) -> None:
    run = member.run
    if run.status not in ACCEPTED and not verified_part:
        raise Refused(
            f"Only a done or approved run is landed, and this one {explain.stands(run)}. "
            "Finish or approve it first, or add --verified to take only its verified laps."
        )
    if not steps_of(run, first_start(run)):
        raise Refused("No lap of this run was verified, so there is nothing to land.")
    if run.status not in ACCEPTED and (paths := _taken_out_since_verified(member)):
        raise Refused(
            f"The last verified lap still holds what you have since taken out of {listed(paths)}. "
            "Retry until a lap is verified without it, or rewind to that lap to land it as it was."
        )


def _taken_out_since_verified(member: StoredRun) -> list[str]:
    run = member.run
    snapshots = member.snapshots
    verified = run.verified_laps[-1]
    assert verified.after
    paths: set[str] = set()
    for taken in run.review.taken_out:
        if taken.attempt >= verified.attempt:
            paths.update(change.path for change in snapshots.changes(taken.saved, taken.target))
    if not paths:
        return []
    differing = {change.path for change in snapshots.changes(verified.after, run.trees.latest)}
    return sorted((paths & differing).difference(run.settings.notes))


def _notes(run: Run) -> list[str]:
    return [name for name in (run.settings.state, run.settings.log) if name]


def _ignored_copies(first: StoredRun) -> dict[str, str]:
    """Returns the copies of the ignored files that were there before the run."""
    copies = {}
    for path, file in ignored_files.load(first.snapshots.shadow).items():
        if file.copy and file.modified_ns < first.run.created.at * 1e9:
            copies[to_name(path)] = file.copy
    return copies


def _work(line: list[StoredRun], steps: list[WorkStep], include: Collection[str], notes: list[str]) -> Work:
    first = line[0]
    last = line[-1]
    assert first.run.baseline
    mine = own_work.read(first.folder, first.run, first.snapshots)
    shadows = [member.snapshots.shadow for member in reversed(line)]
    beside: list[FileDifference] = []
    if outside := Outside.as_last_seen(last.folder):
        shadows.append(outside.snapshots.shadow)  # In a run of an earlier release, it is a store of its own.
        changes = outside.snapshots.objects.differences(outside.reference, outside.latest)
        beside = [change for change in changes if not change.path.startswith(outside.prefix)]
    landings = landings_of(last.folder, last.run)
    return Work(
        steps=steps,
        shadows=shadows,
        tree=Path(last.run.tree),
        as_found=first.run.created.seed or first.run.baseline.snapshot,
        in_worktree=last.run.settings.worktree,
        began_at=first.run.created.at,
        plan=last.run.settings.plan,
        notes=notes,
        personal=own_work.personal_paths(mine, first.snapshots),
        personal_blobs=own_work.personal_blobs(first.snapshots),
        ignored_copies=_ignored_copies(first),
        later_files=first.run.trees.reference,
        edited=last.run.review.edited,
        persons_commits=History(last.folder, Path(last.run.tree)).adopted_commits(),
        generated=mine.output,
        named={name for member in line for name in _named_files(member.run)},
        include=sorted({*include, *(landings[-1].included if landings else ())}),
        outside=beside,
        whole_repository=outside.latest if outside else None,
        landings=landings,
        secrets={value for member in line for value in secrets_of(member.folder, member.run)},
    )


def _named_files(run: Run) -> set[str]:
    """Returns each word of the goal and the plan that could be a path, but never an env file's."""
    texts = [run.settings.goal, *(f"{entry.item.title} {entry.item.detail}" for entry in run.plan.values())]
    words = {word for text in texts for word in _NAME_IN_TEXT.findall(text)}
    names = {posixpath.normpath(word.lstrip("@")) for word in words if not _ENV_FILE.search(word)}
    return names | ({os.path.normpath(run.settings.plan)} if run.settings.plan else set())

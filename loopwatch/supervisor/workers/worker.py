"""One worker: its worktree, which is made once and used for item after item, and the agent that runs there.

`work` runs on a thread of its own. It reads the run's state, and records nothing.
"""

import contextlib
import shutil
import time
from collections.abc import Collection
from pathlib import Path

import msgspec
from msgspec.structs import replace

from loopwatch.agents import registry
from loopwatch.base.errors import LoopwatchError
from loopwatch.core.model import events
from loopwatch.core.model.usage import Progress
from loopwatch.core.rules import merge_queue
from loopwatch.core.rules.conventions import names_dependencies
from loopwatch.core.state.crew import Assignment
from loopwatch.core.state.run import Lap
from loopwatch.gate.protection import for_worktree
from loopwatch.process.job import Job
from loopwatch.store import requests
from loopwatch.store.folder import write_private
from loopwatch.supervisor.context import Cancelled, RunContext
from loopwatch.supervisor.sources.own import AgentSite, interrupted_end, run_agent
from loopwatch.workspace.copying import copy_installed
from loopwatch.workspace.git import head_commit
from loopwatch.workspace.objects import FileDifference
from loopwatch.workspace.setup_command import run_setup
from loopwatch.workspace.snapshots import Snapshots
from loopwatch.workspace.worktrees import Worktree, make_worktree, open_worktree, remove_worktree


class CrewProgress:
    """Holds what every worker has spent so far, so that each of them can keep to the run's ceilings."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self.by_worker: dict[int, Progress] = {}
        self.waited_seconds = 0.0
        self.giving_up = False

    def reason_to_cut(self, assignment: Assignment, own: Progress) -> events.Cut | None:
        if self.giving_up:
            return "interrupted"
        context = self._context
        self.by_worker[assignment.worker] = own
        workers = tuple(self.by_worker.copy().values())
        whole = replace(context.shown, workers=workers, waited_seconds=self.waited_seconds)
        return merge_queue.cut_for(context.run, assignment, own, whole, context.siblings.cost())


class Worker:
    def __init__(self, context: RunContext, number: int, crew: CrewProgress) -> None:
        self.context = context
        self.number = number
        self.crew = crew
        self._top = context.folder.worker_tree(number)
        self._own_folder = context.folder.path / "workers" / str(number)
        # It is written once the worktree is whole, and lists the files that were only pointed at the copy.
        self._ready = self._own_folder / "ready.json"
        self._services: Job | None = None
        self._has_run_setup = False

    def work(self, assignment: Assignment) -> events.AssignmentEnded:
        try:
            site = self._prepare(assignment)
        except Cancelled:
            return events.AssignmentEnded(time.time(), assignment.number, assignment.began.start)
        outside = self.context.outside
        around = outside and outside.snapshots.for_copy(self._own_folder / "outside.git", self._top)
        found_around = around.take() if around else ""
        end = run_agent(site)
        ended = events.AssignmentEnded(time.time(), assignment.number, assignment.began.start, end)
        site.worktree.put_back_installs()
        if around:
            self._set_aside_work_outside(assignment, around, found_around)
        return self.with_what_it_left(assignment, ended)

    def after_interruption(self, assignment: Assignment) -> events.AssignmentEnded:
        """A try that was cut off is never repeated: its spend is read from its log, and its work is kept."""
        ended = events.AssignmentEnded(time.time(), assignment.number, assignment.began.start)
        if not self._found_file(assignment).exists():
            return ended
        worktree = open_worktree(self._top)
        site = _WorkerSite(self, assignment, worktree) if worktree and worktree.tree.is_dir() else None
        last = requests.read_progress(self.context.folder, self.number)
        end = interrupted_end(site or AgentSite(self.context, _as_lap(assignment)), last)
        if site is None:
            return replace(ended, end=end)
        site.worktree.put_back_installs()
        return self.with_what_it_left(assignment, replace(ended, end=end))

    def with_what_it_left(
        self, assignment: Assignment, ended: events.AssignmentEnded
    ) -> events.AssignmentEnded:
        """Adds the agent's work to the event: what has changed since it found the worktree."""
        snapshots = self.snapshots()
        settings = self.context.run.settings
        found = self._found_file(assignment).read_text()
        now = snapshots.take()
        differences = snapshots.objects.differences(found, now)
        left = now
        if found != assignment.began.start:
            left = snapshots.objects.edit(
                assignment.began.start, {file.path: file.new for file in differences}
            )
        work = [
            file for file in differences if not (settings.is_note(file.path) or registry.is_litter(file.path))
        ]
        installed = self._may_have_installed(assignment, work)
        return replace(ended, left=left, changed=bool(work), installed=installed)

    def _may_have_installed(self, assignment: Assignment, work: list[FileDifference]) -> bool:
        if any(names_dependencies(file.path) or not file.stored for file in work):
            return True
        # An agent may mend a red check by installing what a manifest already names.
        earlier = self.context.run.crew.last_returned(assignment.item)
        returned = earlier.returned if earlier else None
        return bool(returned and (returned.counts or returned.waits_its_turn))

    def hand_over(self, assignment: Assignment, too_large: Collection[str] = ()) -> None:
        """Gives the run's tree what no snapshot holds: packages that the try installed, and large files."""
        worktree = open_worktree(self._top)
        if worktree is None or not assignment.needs_its_worktree:
            return
        copy_installed(worktree.top, worktree.original)
        for path in too_large:
            if (worktree.tree / path).is_file():
                (self.context.tree / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(worktree.tree / path, self.context.tree / path)

    def outside_patch(self, assignment: Assignment) -> Path:
        return self.context.folder.lap(assignment.log_attempt).path / "outside.patch"

    def end_services(self) -> None:
        if self._services:
            self._services.end()
        self._services = None
        self._has_run_setup = False

    def snapshots(self) -> Snapshots:
        return self.context.snapshots.for_copy(self._own_folder / "shadow.git", self._worktree().tree)

    def show(self, progress: Progress) -> None:
        with contextlib.suppress(OSError):  # On a full disk, the ceilings must still hold.
            requests.write_progress(self.context.folder, progress, self.number)

    def _worktree(self) -> Worktree:
        if worktree := open_worktree(self._top):
            return worktree
        raise LoopwatchError(
            f"The worktree of worker {self.number}, {self._top}, is gone. Retry makes another."
        )

    def _found_file(self, assignment: Assignment) -> Path:
        """It names the worktree's snapshot as the agent found it. Until it is written, none has started."""
        return self.context.folder.lap(assignment.log_attempt).path / "found"

    def _prepare(self, assignment: Assignment) -> "_WorkerSite":
        run = self.context.run
        start = assignment.began.start
        is_new = not (self._ready.exists() and open_worktree(self._top) and self._top.is_dir())
        if is_new:
            self._make_worktree(assignment)
        worktree = self._worktree()
        snapshots = self.snapshots()
        if is_new:
            repointed = _only_repointed(worktree, snapshots, start)
        else:
            repointed = msgspec.json.decode(self._ready.read_bytes(), type=list[str])
            if self._may_lack_packages(assignment, snapshots):
                copy_installed(worktree.original, worktree.top)
        snapshots.restore(start, less=repointed)
        self._follow_head(worktree)
        lacks_services = run.preparation.services and not self._has_run_setup
        if run.settings.setup and (is_new or lacks_services):
            self._set_up(assignment, worktree, run.settings.setup)
        if is_new:
            write_private(self._ready, msgspec.json.encode(repointed), sync=True)
        self._stop_if_cut(assignment)
        write_private(self._found_file(assignment), snapshots.take().encode(), sync=True)
        return _WorkerSite(self, assignment, worktree)

    def _follow_head(self, worktree: Worktree) -> None:
        run = self.context.run
        head = run.last.head if run.last and run.last.head else run.trees.head
        if head and head_commit(worktree.tree) != head:
            worktree.move_head(head)

    def _set_aside_work_outside(self, assignment: Assignment, around: Snapshots, found: str) -> None:
        """Only the run's folder is merged. What the agent changed around it is kept as a patch."""
        assert self.context.outside
        own_folder = [self.context.outside.prefix]
        if patch := around.diff(found, around.take(), less=own_folder):
            write_private(self.outside_patch(assignment), patch.encode(errors="replace"))
            around.restore(found, less=own_folder)

    def _make_worktree(self, assignment: Assignment) -> None:
        settings = self.context.run.settings
        self._doing(assignment, "copying the project")
        self.end_services()
        remove_worktree(self._top)
        shutil.rmtree(self._own_folder, ignore_errors=True)
        make_worktree(
            self.context.tree,
            self._top,
            leave_installed=settings.setup is not None,
            always=settings.notes,
            progress=lambda copied, total: self._stop_if_cut(assignment),
        )

    def _may_lack_packages(self, assignment: Assignment, snapshots: Snapshots) -> bool:
        """Tells whether anyone may have installed something since this worker's last agent started."""
        earlier = self.context.run.crew.assignments[: assignment.number - 1]
        own = [tried for tried in earlier if tried.worker == self.number and tried.ended and tried.ended.end]
        if not own:
            return True
        since = own[-1]
        if any(tried.needs_its_worktree and (tried.attempt or 0) >= since.laps_before for tried in earlier):
            return True
        changed = snapshots.objects.differences(since.began.base, assignment.began.base)
        return any(names_dependencies(file.path) for file in changed)

    def _set_up(self, assignment: Assignment, worktree: Worktree, command: str) -> None:
        context = self.context
        self._doing(assignment, "setup")
        env = worktree.environment(context.shell_env, for_setup=True)
        env["LOOPWATCH_ORIGIN"] = context.run.created.origin.folder
        log = context.folder.lap(assignment.log_attempt).path / "setup.log"
        try:
            self._services = run_setup(
                command, worktree.tree, env, log, context.tree_lock, lambda job: self._stop_if_cut(assignment)
            )
        finally:
            worktree.put_back_installs()
        self._has_run_setup = True

    def _doing(self, assignment: Assignment, what: str) -> None:
        self.show(Progress(assignment.log_attempt, time.time(), tool=what, tool_since=time.time()))

    def _stop_if_cut(self, assignment: Assignment) -> None:
        if self.crew.reason_to_cut(assignment, Progress(assignment.log_attempt, time.time())):
            raise Cancelled


class _WorkerSite(AgentSite):
    def __init__(self, worker: Worker, assignment: Assignment, worktree: Worktree) -> None:
        super().__init__(worker.context, _as_lap(assignment))
        self._worker = worker
        self._assignment = assignment
        self.worktree = worktree
        self.tree = worktree.tree
        self.env = worktree.environment(self.context.shell_env)
        self.settings = replace(self.settings, worktree=True)
        self.protection = for_worktree(self.protection, self.context.tree)

    @property
    def snapshots(self) -> Snapshots:
        return self._worker.snapshots()

    def show(self, progress: Progress) -> None:
        self._worker.show(progress)

    def reason_to_cut(self, progress: Progress) -> events.Cut | None:
        return self._worker.crew.reason_to_cut(self._assignment, progress)


def _as_lap(assignment: Assignment) -> Lap:
    began = assignment.began
    return Lap(
        attempt=assignment.log_attempt,
        number=assignment.number,
        started_at=began.at,
        before=began.start,
        agent=began.agent,
        session=began.session,
        item=began.item,
    )


def _only_repointed(worktree: Worktree, snapshots: Snapshots, start: str) -> list[str]:
    """Returns the files of a new worktree that differ only in naming it, as a link into the project does."""
    found = []
    for file in snapshots.objects.differences(start, snapshots.take()):
        if file.old and file.new and file.stored:
            old, new = (
                text.decode(errors="replace")
                for text in snapshots.objects.read_each([file.old.id, file.new.id])
            )
            if old != new and worktree.repoint(old) == new:
                found.append(file.path)
    return found

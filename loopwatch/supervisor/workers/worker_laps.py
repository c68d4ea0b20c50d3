"""Supplies the laps of a run with several workers: hands items out, and takes their work in.

Only the supervisor's own thread writes the journal. A worker's thread runs the agent and returns an event,
which is recorded the next time that requests are taken. That goes on while a check runs, so no worker waits
for the gate.
"""

import contextlib
import threading
import time
import uuid
from concurrent.futures import Future, ThreadPoolExecutor

from msgspec.structs import replace

from loopwatch.base.errors import LoopwatchError
from loopwatch.config.settings_reader import MOST_WORKERS
from loopwatch.core.model import events
from loopwatch.core.model.usage import Progress
from loopwatch.core.prompt import build_prompt
from loopwatch.core.rules import external, merge_queue, reviewer, steps
from loopwatch.core.state.crew import Assignment
from loopwatch.core.state.run import ENDED
from loopwatch.process.awake import keep_awake
from loopwatch.process.job import end_strays
from loopwatch.process.tree_lock import TreeBusy
from loopwatch.store.folder import make_private, write_private
from loopwatch.store.notes import read_note
from loopwatch.store.requests import read_progress
from loopwatch.supervisor import conditions, outside_work
from loopwatch.supervisor.between_laps import notice_edits
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.granting import take_requests
from loopwatch.supervisor.sources.own import HEARTBEAT_SECONDS, OwnLaps
from loopwatch.supervisor.workers import taking_in
from loopwatch.supervisor.workers.worker import CrewProgress, Worker
from loopwatch.workspace.worktrees import remove_worktree

_LISTEN_SECONDS = 0.2
_RETHINK_SECONDS = 2.0  # The clock alone can free an item, as when a limit resets.


class WorkerLaps(OwnLaps):
    """A lap that is for no item, such as one on a review's comments, runs in the run's own tree."""

    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._progress = CrewProgress(context)
        self._threads = ThreadPoolExecutor(MOST_WORKERS)
        self._running: dict[int, Future[events.AssignmentEnded]] = {}  # By assignment.
        self._workers: dict[int, Worker] = {}
        self._one_ended = threading.Event()
        self._last_asked = 0.0  # The run's `updated_at` when no item could be handed out.
        context.tend_workers = self._tend

    def next_step(self, now: float) -> steps.Step | merge_queue.WorkerStep:
        return merge_queue.next_step(self.run, now, self.context.siblings.cost())

    def carry_out(self, step: external.AnyStep) -> bool:
        context = self.context
        lap = self.run.last
        match step:
            case merge_queue.AwaitWorkers():
                self._await_workers()
            case merge_queue.Assign() | merge_queue.Merge() if self._pauses_for_the_branch():
                pass
            case merge_queue.Assign():
                self._look_at_the_tree()
                self._hand_out()
            case merge_queue.Merge():
                self._look_at_the_tree()
                self._merge(self.run.crew.numbered(step.assignment))
            case merge_queue.Return():
                context.record(replace(step.event, target=taking_in.without_the_lap(context)))
            case steps.GateLap() if lap and lap.assignment:
                taking_in.merge_and_gate(context, self._worker_of(self.run.crew.numbered(lap.assignment)))
            case _:
                return super().carry_out(step)
        return True

    def is_outgrown(self) -> bool:
        return not self.run.has_workers

    def recover(self) -> None:
        super().recover()
        if self.run.crew.working:
            with contextlib.suppress(TreeBusy):  # Another run has the tree, so our keepers are gone.
                self.context.hold_tree()
            end_strays(self.context.folder.path)
            last = read_progress(self.context.folder)
            self._progress.waited_seconds = last.waited_seconds if last else 0.0
            for assignment in self.run.crew.at_work:
                self._record_end(self._worker_of(assignment).after_interruption(assignment))

    def give_up(self) -> None:
        self.context.tend_workers = lambda: None
        self._progress.giving_up = True
        self._threads.shutdown()
        for assignment in self.run.crew.at_work:
            future = self._running.get(assignment.number)
            with contextlib.suppress(LoopwatchError, OSError):  # The next supervisor tries again.
                if future and future.exception() is None:
                    self._record_end(future.result())
                else:
                    self._record_end(self._worker_of(assignment).after_interruption(assignment))

    def leave(self) -> None:
        """Whatever was in them is in a snapshot, so the worktrees go once no item is left for them."""
        run = self.run
        for worker in self._workers.values():
            worker.end_services()
        if not run.crew.working and (run.status in ENDED or all(entry.closed for entry in run.items)):
            for top in self.context.folder.worker_trees():
                remove_worktree(top)

    def _worker_of(self, assignment: Assignment) -> Worker:
        if assignment.worker not in self._workers:
            self._workers[assignment.worker] = Worker(self.context, assignment.worker, self._progress)
        return self._workers[assignment.worker]

    def _pauses_for_the_branch(self) -> bool:
        """No work is merged into a branch that a person has switched to. It stays in the queue."""
        context = self.context
        moved = conditions.branch_change(context) if context.tree_may_be_edited else None
        if moved and self.run.crew.working:
            self._await_workers()
        elif moved:
            context.record(events.PauseBegan(time.time(), moved))
        return moved is not None

    def _look_at_the_tree(self) -> None:
        notice_edits(self.context)
        self.context.tree_may_be_edited = False

    def _tend(self) -> None:
        self._one_ended.clear()
        for number, future in list(self._running.items()):
            if future.done():
                self._record_end(future.result())
                del self._running[number]
        # Between laps the rules are asked in full, and the person's edits are looked for first.
        in_a_lap = self.run.last is not None and self.run.last.phase != "gated"
        is_occupied = in_a_lap or reviewer.is_at_work(self.run)
        if is_occupied and self.run.crew.assignments and self._last_asked != self.run.updated_at:
            self._hand_out()
            self._last_asked = self.run.updated_at

    def _record_end(self, ended: events.AssignmentEnded) -> None:
        waited = self._progress.waited_seconds
        self._progress.waited_seconds = 0.0
        self.context.record(replace(ended, waited_seconds=waited))

    def _await_workers(self) -> None:
        context = self.context
        run = self.run
        context.tree_may_be_edited = True
        known = run.updated_at
        deadline = time.monotonic() + _RETHINK_SECONDS
        while run.updated_at == known and time.monotonic() < deadline:
            waited = self._progress.waited_seconds
            is_shown_lately = 0 <= waited - context.shown.waited_seconds < HEARTBEAT_SECONDS
            if context.shown.tool or not is_shown_lately:
                context.show(Progress(len(run.laps), time.time(), waited_seconds=waited))
            began = time.monotonic()
            self._one_ended.wait(_LISTEN_SECONDS)
            if run.crew.working:
                # A wait that returns late was frozen, as in a paused virtual machine.
                self._progress.waited_seconds += min(time.monotonic() - began, 1.0)
            take_requests(context)

    def _hand_out(self) -> None:
        while step := merge_queue.next_assignment(self.run, time.time(), self.context.siblings.cost()):
            self._assign(step)

    def _assign(self, step: merge_queue.Assign) -> None:
        context = self.context
        run = self.run
        if not self._keeping_awake:
            self._keeping_awake = True
            keep_awake()
        start = taking_in.with_earlier_work(context, step.item)
        files = context.folder.lap(-len(run.crew.assignments) - 1)
        make_private(files.path)
        prompt = build_prompt(run, read_note(context.tree, run.settings.state), step.item, start.conflicts)
        write_private(files.prompt, prompt.encode(errors="replace"))
        assigned = events.ItemAssigned(
            at=time.time(),
            worker=step.worker,
            item=step.item,
            base=run.trees.latest,
            start=start.snapshot,
            agent=step.agent,
            session=str(uuid.uuid4()),
            ahead=step.ahead,
        )
        context.record(assigned)
        assignment = run.crew.assignments[-1]
        future = self._threads.submit(self._worker_of(assignment).work, assignment)
        future.add_done_callback(lambda _: self._one_ended.set())
        self._running[assignment.number] = future

    def _merge(self, assignment: Assignment) -> None:
        context = self.context
        run = self.run
        worker = self._worker_of(assignment)
        if assignment.visited and assignment.ended:
            context.record(worker.with_what_it_left(assignment, assignment.ended))
        outside_work.look_between_laps(context)
        started = events.LapStarted(
            at=time.time(),
            attempt=len(run.laps) + 1,
            snapshot=run.trees.latest,
            agent=assignment.began.agent,
            session=assignment.began.session,
            item=assignment.item,
            assignment=assignment.number,
        )
        context.record(started)
        taking_in.merge_and_gate(context, worker)

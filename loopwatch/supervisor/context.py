"""Holds what every step of the supervisor works with: the journal, the tree and its lock, snapshots, the
gate.
"""

import contextlib
import os
import time
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path

from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.events import DoubtLapsed, DoubtRaised, Event
from loopwatch.core.model.usage import Progress
from loopwatch.core.rules import doubts
from loopwatch.core.rules.doubts import DoubtLedger
from loopwatch.gate.runners import known_runners
from loopwatch.process.job import Job, end_strays
from loopwatch.process.tree_lock import TreeLock, holder_of, lock_tree
from loopwatch.store import journal, requests
from loopwatch.store.folder import RunFolder
from loopwatch.supervisor.graphs import Siblings
from loopwatch.supervisor.notify.dispatch import announce
from loopwatch.workspace.outside import Outside
from loopwatch.workspace.snapshots import Snapshots
from loopwatch.workspace.worktrees import open_worktree

KEEPERS_END_SECONDS = 20


class Cancelled(Exception):
    """A person stopped the run while a check was running."""


class RunContext:
    def __init__(self, folder: RunFolder, tree_lock: TreeLock | None) -> None:
        self.folder = folder
        self._journal = journal.JournalWriter(folder)
        self.run = self._journal.run
        self.tree = Path(self.run.tree)
        self._held = tree_lock
        self.shell_env = dict(os.environ)  # As the person has them.
        if path := self.run.created.origin.path:
            self.shell_env["PATH"] = path
        self.env = self.shell_env  # As laps and checks get them.
        self.worktree = open_worktree(folder.worktree) if self.run.settings.worktree else None
        self.enter_worktree()
        self.services: Job | None = None  # What `setup` has left running.
        self.has_run_setup = False
        self.siblings = Siblings(folder, self.run.created.graph)
        self.tree_may_be_edited = True  # Someone else may have changed the tree since its last snapshot.
        self.listen: Callable[[], None] = lambda: None  # Takes requests while a check runs.
        self.tend_workers: Callable[[], None] = lambda: None  # It is called whenever requests are taken.
        self.shown = Progress(0, 0.0)
        self.disturbed: Callable[[], bool] = lambda: False  # Another's agent has run since the gate began.

    @property
    def tree_lock(self) -> int | None:
        """Returns the descriptor that keepers inherit, while this run holds the tree."""
        return self._held.plate if self._held else None

    @cached_property
    def snapshots(self) -> Snapshots:
        return Snapshots.create(self.folder.shadow, self.tree)

    @cached_property
    def outside(self) -> Outside | None:
        """Returns the rest of the repository, for a run in a sub-folder."""
        return Outside.of(self.folder, self.tree, known_runners.WATCHED)

    def enter_worktree(self) -> None:
        """Points the variables at the run's worktree, as it now is."""
        if self.worktree:
            self.env = self.worktree.environment(self.shell_env)

    def end_services(self) -> None:
        if self.services:
            self.services.end()
        self.services = None
        self.has_run_setup = False

    def record(self, event: Event) -> None:
        self._journal.append(event)
        announce(self.folder, self.run, event, self.shell_env)

    def review_doubts(self, in_question: Callable[[Doubt], bool], drafts: Collection[Doubt]) -> None:
        """Enters the whole answer to a question in the ledger, and records what that changes."""
        standing = doubts.standing(self.run)
        ledger = DoubtLedger(standing, self.run.doubts.accepted, doubts.next_number(self.run))
        ledger.review(in_question, drafts)
        findings = ledger.findings()
        for doubt in standing:
            if doubt.id not in findings.standing:
                self.record(DoubtLapsed(time.time(), doubt.id))
        for doubt in findings.written:
            self.record(DoubtRaised(time.time(), doubt))

    def show(self, progress: Progress) -> None:
        self.shown = progress
        with contextlib.suppress(OSError):  # On a full disk, the ceilings must still hold.
            requests.write_progress(self.folder, progress)

    def hold_tree(self) -> None:
        """Raises TreeBusy. Keepers of a supervisor that died hold the lock until their processes are gone."""
        if self._held is None:
            holder = holder_of(self.folder.home, self.tree)
            wait = KEEPERS_END_SECONDS if holder and holder.run_id == self.run.id else 0.5
            self._held = lock_tree(self.folder.home, self.tree, self.run.id, wait)
            end_strays(self.folder.path)

    def release_tree(self) -> None:
        self.end_services()
        if self._held:
            self._held.release()
            self._held = None

    def idle(self, seconds: float) -> None:
        self.tree_may_be_edited = True
        time.sleep(seconds)

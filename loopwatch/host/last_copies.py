"""Finds content that would be gone for good if a run were removed.

Content is safe if the person's folder has it, or their repository has it on a branch, in a stash or in the
index. A worktree's work must be there under its own name. Another run's snapshots do not count, since that
run may be removed next.
"""

import contextlib
import filecmp
import functools
import os
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Literal

from loopwatch.base.errors import BadInput
from loopwatch.core.model import commands, events
from loopwatch.core.rules import doubts, merge_queue
from loopwatch.core.rules.lost_edits import is_lost
from loopwatch.host.local_run import LocalRun
from loopwatch.host.states import landed
from loopwatch.landing import leftovers
from loopwatch.landing.landed import last_landing
from loopwatch.landing.repository import Repository
from loopwatch.landing.staging import open_staging, rule_files
from loopwatch.store.journal import JournalReader
from loopwatch.workspace import ignored_files, own_work
from loopwatch.workspace.git import to_bytes
from loopwatch.workspace.history import History
from loopwatch.workspace.losses import Losses
from loopwatch.workspace.moved_project import origin_now
from loopwatch.workspace.objects import EMPTY_FILE, PROGRAM, UNSTORED, FileDifference, TreeEntry
from loopwatch.workspace.outside import Outside


@dataclass(frozen=True)
class LastCopy:
    # worktree: not landed. personal: the person's own. taken_back: by a rollback or a rewind.
    # verified: finished work that has since left the folder. unmerged: what workers had not got in.
    kind: Literal["worktree", "personal", "taken_back", "verified", "unmerged"]
    names: tuple[str, ...]


def last_copy(local_run: LocalRun) -> LastCopy | None:
    """Returns the gravest kind of work of which the run holds the only copy, if any."""
    if not local_run.folder.shadow.is_dir():
        return None
    search = _Search(local_run)
    if names := search.in_worktree():
        return LastCopy("worktree", names)
    if local_run.run.baseline is None:
        return None
    if names := search.of_the_person():
        return LastCopy("personal", names)
    if names := search.taken_back():
        return LastCopy("taken_back", names)
    if names := search.verified_and_gone():
        return LastCopy("verified", names)
    if names := tuple(assignment.item for assignment in merge_queue.unmerged_work(local_run.run)):
        return LastCopy("unmerged", names)
    return None


def _stored_files(differences: Iterable[FileDifference]) -> dict[str, TreeEntry]:
    """Returns the new side of each difference, where a snapshot holds its content."""
    return {change.path: change.new for change in differences if change.new and change.new.mode != UNSTORED}


class _Search:
    def __init__(self, local_run: LocalRun) -> None:
        self._local_run = local_run
        self._run = local_run.run
        self._folder = local_run.folder
        self._origin = origin_now(local_run.folder, local_run.run)
        self._snapshots = local_run.snapshots
        self._notes = {self._run.settings.state, self._run.settings.log}
        self._repository: Repository | None = None
        if self._origin.is_dir():
            with contextlib.suppress(BadInput):
                self._repository = Repository(self._origin)
            if not self._run.settings.worktree:
                self._snapshots = local_run.snapshots.at(self._origin)
        self._prefix = self._repository.prefix if self._repository else ""

    def in_worktree(self) -> tuple[str, ...]:
        """Returns the worktree's files that are nowhere else.

        It looks at them as they are: a lap that was stopped, or a person, may have changed them unmeasured.
        """
        run = self._run
        top = self._folder.worktree
        if not run.settings.worktree or not top.is_dir():
            return ()
        prefix = f"{os.path.relpath(run.tree, top.resolve())}/".removeprefix("./")
        unsafe = {prefix + path for path in self._unlanded()}
        unseen = self._beyond_snapshots(prefix)
        unsafe |= unseen - self._safe_on_disk(unseen)
        return tuple(sorted(unsafe - {f"{prefix}{note}" for note in self._notes}))

    def _unlanded(self) -> set[str]:
        run = self._run
        start = run.trees.first or run.created.seed or self._now
        differences = self._snapshots.objects.differences(start, self._now)
        if last_landing(self._folder, run) is None:
            return {change.path for change in differences}
        paths = self._absent_from_checkout(_stored_files(differences))
        if landed(self._local_run) is None:
            paths |= {change.path for change in differences if self._is_only_here(change)}
        return paths

    def _beyond_snapshots(self, prefix: str) -> set[str]:
        """Returns what was written in the worktree and is in no snapshot, less what checks wrote."""
        run = self._run
        top = self._folder.worktree
        stored = {prefix + path for path, entry in self._files_now.items() if entry.mode != UNSTORED}
        changed = leftovers.changed_since_the_baseline(top, os.listdir(os.fsencode(top)), run)
        return {
            path
            for path, status in changed.items()
            if path not in stored and status.st_size and not leftovers.written_by_a_check(run, status)
        }

    def of_the_person(self) -> tuple[str, ...]:
        run = self._run
        mine = own_work.read(self._folder, run, self._snapshots)
        losses = Losses(self._folder, self._snapshots, mine, self._origin, run.trees.head)
        # A stash or an ignored file that the person deleted themselves was meant to go.
        by_laps = doubts.lost_names(run)
        names = self._lost_from_git(losses, by_laps)
        if run.settings.worktree:
            return tuple(sorted(names))  # Their own folder was never at risk.
        if not self._origin.is_dir():
            return tuple(sorted((mine.edited | mine.untracked) - self._notes))
        for reference in {run.trees.first, run.trees.reference, *(lap.reference for lap in run.laps)}:
            names |= self._lost_since(reference, losses)
        names |= self._edits_between_laps() | self._lost_outside()
        for loss in losses.in_ignored():
            if loss.copy and loss.name in by_laps and loss.copy not in self._safe:
                names.add(loss.name)
        return tuple(sorted(names - self._notes - mine.output))

    def _lost_from_git(self, losses: Losses, by_laps: Container[str]) -> set[str]:
        names = set()
        for gone in History(self._folder, self._origin).look(remember=False).lost:
            if gone.name in by_laps:
                names.add(gone.name if gone.is_repository else "commits, a branch, a tag or a git setting")
        if self._repository:
            for loss in losses.in_stashes():
                if loss.copy and loss.name in by_laps and not losses.is_applied(loss.name):
                    names.add(f"the stash {loss.name[:8]}")
        return names

    def _lost_since(self, reference: str, losses: Losses) -> set[str]:
        trees = self._run.trees
        # Where git has nothing, replacing a short file is ordinary work. Elsewhere every line counts.
        lines = 1 if trees.head else 3
        lost = {loss.name for loss in losses.in_files(reference, self._now, lines) if loss.copy}
        if not lost:
            return set()
        # What the person rewrote after the run is theirs to drop, unless nothing has taken its place.
        in_the_run = {loss.name for loss in losses.in_files(reference, trees.latest, lines)}
        lost = {path for path in lost if path in in_the_run or self._is_undone(path)}
        entries = self._snapshots.objects.entries(reference)
        # Landing takes the person's edits out of each file, so it makes no copy of them.
        return self._nowhere_else({path: entries[path] for path in lost}, landed_counts=False)

    def taken_back(self) -> tuple[str, ...]:
        """Returns what rollbacks and rewinds took back. All of it counts, as some may be the person's."""
        run = self._run
        spans = [(rollback.target, rollback.saved) for rollback in run.trees.rollbacks]
        for answer in run.answers:
            is_one_file = isinstance(answer.request.command, commands.RevertFile)
            if answer.snapshot and answer.target and not is_one_file:
                spans.append((answer.target, answer.snapshot))
        kept = {entry.id for entry in self._snapshots.objects.entries(run.trees.latest).values()}
        names = set()
        for old, new in spans:
            taken = _stored_files(self._snapshots.objects.differences(old, new))
            names |= self._nowhere_else({path: file for path, file in taken.items() if file.id not in kept})
        return tuple(sorted(names - self._notes - {run.settings.plan}))

    def verified_and_gone(self) -> tuple[str, ...]:
        run = self._run
        work = run.trees.final or next((lap.after for lap in reversed(run.verified_laps)), None)
        if work is None:
            return ()
        before = self._snapshots.objects.entries(run.trees.first)
        written = _stored_files(self._snapshots.objects.differences(run.trees.first, work))
        gone = {
            path: file
            for path, file in written.items()
            if self._files_now.get(path) in (None, before.get(path))
        }
        return tuple(sorted(self._nowhere_else(gone) - self._notes - {run.settings.plan}))

    def _edits_between_laps(self) -> set[str]:
        """Finds the person's lost edits on top of a lap's changes. Only the journal leads to those."""
        if not self._run.review.edited:
            return set()
        objects = self._snapshots.objects
        reader = JournalReader(self._folder)
        latest = ""
        names = set()
        for line in reader.new_lines():
            event = reader.take(line)
            if isinstance(event, events.PersonEdited):
                lost = {}
                for path, old, new, *_ in objects.differences(latest, event.snapshot):
                    if new is None or new.id in self._safe:
                        continue
                    if self._is_lost(old, new, self._files_now.get(path)):
                        lost[path] = new
                names |= self._nowhere_else(lost)
            latest = reader.run.trees.latest
        return names

    def _lost_outside(self) -> set[str]:
        outside = Outside.as_last_seen(self._folder)
        repository = self._repository
        if outside is None or repository is None:
            return set()
        names = set()
        for loss in outside.losses(repository.top, self._run.trees.head):
            on_disk = ignored_files.blob_id(repository.file(outside.from_top(loss.name)))
            if loss.copy and loss.copy != on_disk and loss.copy not in self._in_repository:
                names.add(loss.name)
        return names

    def _is_only_here(self, change: FileDifference) -> bool:
        """Tells whether the person's folder lacks a change that no content shows, such as a deletion."""
        file = self._in_their_folder(change.path)
        if change.new is None:
            return os.path.lexists(file)
        if change.old and change.old.id == change.new.id:
            return os.access(file, os.X_OK) != (change.new.mode == PROGRAM)
        return change.new.id == EMPTY_FILE and ignored_files.blob_id(file) != EMPTY_FILE

    def _is_lost(self, *versions: TreeEntry | None) -> bool:
        if any(entry and entry.mode == UNSTORED for entry in versions):
            return False
        old, mine, now = (self._snapshots.objects.read(entry.id) if entry else None for entry in versions)
        return is_lost(old, mine, now, passage_lines=1)

    def _is_undone(self, path: str) -> bool:
        entry = self._files_now.get(path)
        return entry is None or entry.id in self._in_repository

    def _nowhere_else(self, files: dict[str, TreeEntry], *, landed_counts: bool = True) -> set[str]:
        unsafe = {path: file for path, file in files.items() if file.id not in self._safe}
        return self._absent_from_checkout(unsafe, landed_counts=landed_counts)

    def _absent_from_checkout(self, files: dict[str, TreeEntry], *, landed_counts: bool = True) -> set[str]:
        """Returns the files that neither the person's folder nor their repository has under the same name."""
        on_a_branch = self._landed_files if landed_counts else {}
        files = {
            path: entry
            for path, entry in files.items()
            if entry.id != EMPTY_FILE and entry != on_a_branch.get(path)
            if ignored_files.blob_id(self._in_their_folder(path)) != entry.id
        }
        return self._absent_from_repository(files)

    def _in_their_folder(self, path: str) -> bytes:
        return os.fsencode(self._origin) + b"/" + to_bytes(path)

    def _absent_from_repository(self, files: dict[str, TreeEntry]) -> set[str]:
        if not files or self._repository is None:
            return set(files)
        objects = self._snapshots.objects
        prefix = self._prefix
        with open_staging(self._repository, objects) as staging:
            rules = rule_files(objects, self._files_now)
            staging.set_rules({prefix + path: content for path, content in rules.items()})
            ids = staging.add([(prefix + path, entry) for path, entry in files.items()], write=False)
        return {
            path.removeprefix(prefix) for (path, _), blob in ids.items() if (path, blob) not in self._kept
        }

    def _safe_on_disk(self, paths: set[str]) -> set[str]:
        """Returns those of these files in the worktree whose content is safe elsewhere."""
        if self._repository is None or not paths:
            return set()
        top = self._folder.worktree
        ids = self._repository.ids_of(top, paths)
        safe = {path for path in ids if (path, ids[path]) in self._kept}
        for path in paths - safe:
            with contextlib.suppress(OSError):
                ours = os.fsencode(top) + b"/" + to_bytes(path)
                if filecmp.cmp(ours, self._repository.file(path), shallow=False):
                    safe.add(path)
        return safe

    @functools.cached_property
    def _now(self) -> str:
        if self._snapshots.tree.is_dir():
            return self._snapshots.take()
        return self._snapshots.objects.git.line("hash-object", "-w", "-t", "tree", "--stdin")

    @functools.cached_property
    def _files_now(self) -> dict[str, TreeEntry]:
        return self._snapshots.objects.entries(self._now)

    @functools.cached_property
    def _kept(self) -> set[tuple[str, str]]:
        return self._repository.kept_files(self._run.trees.head) if self._repository else set()

    @functools.cached_property
    def _in_repository(self) -> set[str]:
        return {blob for _, blob in self._kept}

    @functools.cached_property
    def _safe(self) -> set[str]:
        if self._run.settings.worktree:
            seed = self._run.created.seed
            return self._in_repository | set(self._snapshots.files(seed).values() if seed else ())
        return self._in_repository | {entry.id for entry in self._files_now.values()}

    @functools.cached_property
    def _landed_files(self) -> dict[str, TreeEntry]:
        """Returns the files that have landed. Without the person's edits, they may have other ids there."""
        landing = last_landing(self._folder, self._run)
        if not (landing and landing.commit and self._repository):
            return {}
        if not self._repository.is_on_a_branch(landing.commit):  # It may have been deleted unmerged.
            return {}
        left_out = set(landing.left_out)
        entries = self._snapshots.objects.entries(landing.snapshot)
        return {path: entry for path, entry in entries.items() if self._prefix + path not in left_out}

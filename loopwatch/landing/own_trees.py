"""Gives each snapshot as a tree of the repository, as if the work tree had been clean when the run began.

A three-way merge takes the person's uncommitted edits out: its base is the file as the run found it, one side
is the file as it was committed, and the other is the file as the laps left it.

These get into no tree: the loop's notes, new files that the last tree ignores, the person's untracked files
under any name, and links into the person's folder.
"""

import contextlib
import functools
import itertools
import os
import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from loopwatch.core.model.landing import WhyLeftOut
from loopwatch.landing.repository import Repository
from loopwatch.landing.staging import RULE_FILES, Staging, Version, open_staging, rule_files
from loopwatch.landing.tree_editor import OpenObjects
from loopwatch.landing.work import StartingPoint, Work, WorkStep
from loopwatch.workspace.checkout import folded
from loopwatch.workspace.git import GitFailed, shadow_git, split, to_bytes, to_name, user_git
from loopwatch.workspace.objects import (
    EMPTY_FILE,
    FILE,
    PROGRAM,
    SYMLINK,
    UNSTORED,
    FileDifference,
    TreeEntry,
    folders_of,
    selector,
)
from loopwatch.workspace.snapshot_scan import stand_in
from loopwatch.workspace.three_way import merge_closely, merge_trees


@dataclass(frozen=True)
class OwnTree:
    tree: str
    # Each changed file as the run found it and as the laps left it, with the person's edits in both.
    changes: dict[str, FileDifference]
    left_out: dict[str, WhyLeftOut]
    entangled: frozenset[str]  # The person's edits could not be taken out of these.
    untracked: frozenset[str] = frozenset()  # The laps took these out of git, and left them on the disk.


@dataclass
class _SortedChanges:
    """Holds a step's changes, sorted into those that land and those that do not."""

    taken: list[FileDifference]
    left_out: dict[str, WhyLeftOut]
    from_head: dict[str, TreeEntry | None]  # What only the agent's commits or its index show.
    untracked: frozenset[str]


@contextlib.contextmanager
def open_own_trees(repository: Repository, work: Work, target: str | None) -> Iterator["OwnTrees"]:
    others = [
        str(shadow / "objects").replace("\\", "\\\\").replace('"', '\\"') for shadow in work.shadows[1:]
    ]
    lent = os.pathsep.join(f'"{folder}"' for folder in others)
    git = shadow_git(work.shadows[0]).with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=lent)
    with contextlib.closing(OpenObjects(git)) as shadow, open_staging(repository, shadow) as staging:
        yield OwnTrees(repository, shadow, staging, work, target)


def versions_in(changes: Iterable[FileDifference]) -> Iterator[tuple[str, TreeEntry]]:
    """Yields each side of each change that has a file, with its path."""
    for change in changes:
        for entry in (change.old, change.new):
            if entry:
                yield change.path, entry


class OwnTrees:
    def __init__(
        self, repository: Repository, shadow: OpenObjects, staging: Staging, work: Work, target: str | None
    ) -> None:
        self.repository = repository
        self.shadow = shadow
        self.staging = staging
        self.work = work
        self.is_work = selector(None, self.from_top(work.notes))
        self.is_included = selector(self.from_top(work.include))
        self.named = set(self.from_top(work.named))
        self.plan = self.from_top([work.plan])[0] if work.plan else None
        self.never_conflict = [self.plan] if self.plan else []
        self._objects = repository.objects
        self._target = repository.tree_of(target)
        self._is_personal = selector(self.from_top(work.personal))
        last = work.steps[-1]
        self.committed = self._objects.entries(repository.tree_of(last.start.commit))
        self._found = {
            repository.prefix + path: entry for path, entry in shadow.entries(last.start.snapshot).items()
        }
        self._last = self.files_of(last.snapshot)
        self._brought: dict[Version, TreeEntry] = {}
        self._ignored: dict[str, bool] = {}
        self._nested: dict[str, bool] = {}
        staging.set_rules(self._rules())

    def trees_of(self, steps: Iterable[WorkStep], include: Collection[str] | None = None) -> list[OwnTree]:
        """Builds each step's tree, with all their files going through git at once.

        `include` replaces the work's own.
        """
        is_included = self.is_included if include is None else selector(self.from_top(include))
        changed = {step: self._changes(step) for step in steps}
        self.look_for_ignored(change.path for change in itertools.chain(*changed.values()))
        by_step = {step: self._sort(step, changes, is_included) for step, changes in changed.items()}
        self._bring(versions_in(change for changes in by_step.values() for change in changes.taken))
        return [self._tree_of(step, changes, is_included) for step, changes in by_step.items()]

    def _sort(
        self, step: WorkStep, changes: list[FileDifference], is_included: Callable[[str], bool]
    ) -> _SortedChanges:
        untracked = self._untracked_by_agent(step)
        from_head = self._committed_by_agent(step) | dict.fromkeys(untracked)
        taken = []
        left_out = {}
        for change in changes:
            included = is_included(change.path)
            is_unchanged = change.old == change.new
            if change.path in from_head or (is_unchanged and not included):
                continue
            why = self.why_not(change.path, change.new, included=included)
            why = why or self._beyond_snapshots(step, change, included=included)
            if why is None:
                taken.append(change)
            elif change.new or why in ("nested", "outside"):
                left_out[change.path] = why
        return _SortedChanges(taken, left_out, from_head, untracked)

    def _tree_of(
        self, step: WorkStep, changes: _SortedChanges, is_included: Callable[[str], bool]
    ) -> OwnTree:
        brought = {change.path: self._in_repository(change) for change in changes.taken}
        base = self._objects.edit(self.repository.tree_of(step.start.commit), changes.from_head)
        tree, entangled = self.without_earlier_edits(base, brought, whole=set(filter(is_included, brought)))
        return OwnTree(tree, brought, changes.left_out, entangled, changes.untracked)

    def without_earlier_edits(
        self, base: str, changes: Mapping[str, FileDifference], whole: Collection[str] = ()
    ) -> tuple[str, frozenset[str]]:
        """Makes these changes in `base`. It also gives the files that could only be taken whole."""
        objects = self._objects
        changes = {self._as_committed(path): change for path, change in changes.items()}
        old_files = {path: change.old for path, change in changes.items() if path not in whole}
        found = objects.edit(base, old_files)
        left = objects.edit(base, {path: change.new for path, change in changes.items()})
        merged = merge_trees(objects, found, base, left)
        edits: dict[str, TreeEntry | None] = {}
        entangled = set()
        for path in merged.conflicts:
            old = objects.entry(found, path)
            new = objects.entry(left, path)
            if old and new and (apart := merge_closely(objects, old, objects.entry(base, path), new)):
                edits[path] = apart
                continue
            edits[path] = new
            if new:
                entangled.add(path)
        return objects.edit(merged.snapshot, edits), frozenset(entangled - self.named)

    def why_not(self, path: str, entry: TreeEntry | None, *, included: bool = False) -> WhyLeftOut | None:
        """Says why a file may not become tracked. What git tracks already may always change."""
        if entry and entry.mode == SYMLINK and self._leads_home(path, entry):
            return "link"
        if self._is_tracked(path):
            return None
        if self._ignored[path]:
            return "ignored"
        is_asked_for = included or (path in self.named and path != self.plan)
        if is_asked_for:
            return None
        if self._is_a_personal_copy(path, entry) or self._is_personal(path):
            return "personal"
        return None

    def _is_a_personal_copy(self, path: str, entry: TreeEntry | None) -> bool:
        if entry is None:
            return False
        # A commit's ids may be SHA-256, where a snapshot's never are, so the last snapshot is asked too.
        return any(version.id in self._personal_blobs for version in (entry, self._last.get(path, entry)))

    def look_for_ignored(self, paths: Iterable[str]) -> None:
        """Asks git which of these files it ignores, all at once. Call it before `why_not`."""
        new = {path for path in set(paths) - self._ignored.keys() if not self._is_tracked(path)}
        ignored = self.staging.ignored(new)
        self._ignored.update({path: path in ignored for path in new})

    def bring_as_found(self, start: StartingPoint, paths: Iterable[str]) -> dict[str, TreeEntry | None]:
        """Stores these files, as the run found them, in the repository, and gives their entries there.

        One that the run did not find is left out. One that no snapshot stores has None.
        """
        versions = [(path, entry) for path in paths if (entry := self.found_at(start, path))]
        self._bring(versions)
        return {path: self._brought.get((path, entry)) for path, entry in versions}

    def _bring(self, versions: Iterable[Version]) -> None:
        """Stores files of snapshots in the repository, and notes their entries there in `_brought`."""
        to_add = set()
        for path, entry in set(versions) - self._brought.keys():
            if entry.mode == UNSTORED:
                continue
            if entry == self.committed.get(path):
                self._brought[path, entry] = entry
            else:
                to_add.add((path, entry))
        for (path, entry), blob in self.staging.add(to_add).items():
            self._brought[path, entry] = TreeEntry(self._mode_to_commit(path, entry), blob)

    def _mode_to_commit(self, path: str, entry: TreeEntry) -> str:
        """Where git does not trust the disk's modes, a file keeps the mode that it was committed with."""
        if entry.mode == SYMLINK or self.repository.is_on("core.filemode", by_default=True):
            return entry.mode
        committed = self.committed.get(path)
        return committed.mode if committed and committed.mode != SYMLINK else FILE

    def left_as_the_person_had_it(self, tree: str) -> dict[str, WhyLeftOut]:
        """Returns what was the person's before the run. The checks ran with it, and this tree lacks it."""
        uncommitted = {path: entry for path, entry in self._found.items() if self._stays_theirs(path, entry)}
        reasons: dict[str, WhyLeftOut] = {}
        for path in self.edited_among(uncommitted):
            if not self.has_their_edits(tree, path):
                reasons[path] = "uncommitted"
        for path in uncommitted:
            if self._is_personal(path) and not self._is_tracked(path):
                reasons[path] = "personal"
        return reasons

    def _stays_theirs(self, path: str, found: TreeEntry) -> bool:
        """Tells whether a file was uncommitted at the start, is still there, and was not asked for."""
        if found == self.committed.get(path) or path not in self._last:
            return False
        return self.is_code(path) and not self.is_included(path) and not self._is_nested(path)

    def is_code(self, path: str) -> bool:
        """Tells whether a file is neither the plan nor a note of the loop's."""
        return self.is_work(path) and path != self.plan

    def has_their_edits(self, tree: str, path: str) -> bool:
        """Tells whether a tree's file holds what was uncommitted in it when the run began."""
        committed = self.committed.get(path)
        present = self._objects.entry(tree, path)
        if present in (None, committed) or path not in self._found:
            return False
        version = (path, self._found[path])
        self._bring([version])
        found = self._brought.get(version, committed)
        return found != committed and self._objects.merge(committed, present, found) == (present, True)

    def edited_among(self, files: Mapping[str, TreeEntry]) -> set[str]:
        """Returns the tracked ones that `git add` would not store as they were committed."""
        differing = [
            (path, entry)
            for path, entry in files.items()
            if self.committed.get(path, entry).id != entry.id and entry.mode != UNSTORED
        ]
        ids = self.staging.add(differing, write=False)
        return {path for (path, _), blob in ids.items() if blob != self.committed[path].id}

    def began_on_the_commit(self) -> bool:
        """Tells whether the run's folder had the commit's files and no others, whatever their content."""
        prefix = self.repository.prefix
        for path in self._found.keys() ^ self.committed.keys():
            counts = path.startswith(prefix) and self.is_code(path)
            if counts and not self._is_submodule(path) and not self._is_nested(path):
                return False
        return True

    def is_as_seen_beyond_the_folder(self, tree: str) -> bool:
        """Tells whether the checks saw this tree's submodules, and its files beside the run's folder."""
        prefix, files = self.repository.prefix, self._objects.entries(tree)
        if prefix:
            seen = self.shadow.entries(self.work.whole_repository) if self.work.whole_repository else {}
            if any(not path.startswith(prefix) for path, _ in seen.items() ^ files.items()):
                return False
        submodules = [to_bytes(path) for path, entry in files.items() if entry.mode == UNSTORED]
        if not (submodules and self._run_top.is_dir()):
            return True
        return user_git(self._run_top).ask("diff", "--quiet", "HEAD", "--", *submodules) is not None

    def uncommitted_beyond_the_folder(self) -> list[str]:
        """Returns the submodules, and the files beside the run's folder, that differ from its tree's HEAD."""
        try:
            changed = map(to_name, split(user_git(self._run_top)("diff", "--name-only", "-z", "HEAD", "--")))
        except (GitFailed, OSError):
            return []
        by_laps = {change.path for change in self.work.outside}
        return [
            path
            for path in changed
            if path not in by_laps
            and (self._is_repository(path) or not path.startswith(self.repository.prefix))
        ]

    def files_of(self, snapshot: str) -> dict[str, TreeEntry]:
        files = dict(self._found)
        for change in self._snapshot_changes(WorkStep(snapshot, self.work.steps[-1].start)):
            if change.new:
                files[change.path] = change.new
            else:
                del files[change.path]
        return files

    def found_at(self, start: StartingPoint, path: str) -> TreeEntry | None:
        return self.shadow.entry(start.snapshot, path.removeprefix(self.repository.prefix))

    def is_in_run_tree(self, path: str) -> bool:
        return os.path.lexists(self._in_run_tree(path))

    def from_top(self, paths: Iterable[str]) -> list[str]:
        return [posixpath.normpath(self.repository.prefix + path) for path in paths]

    def _snapshot_changes(self, step: WorkStep) -> list[FileDifference]:
        changes = self.shadow.differences(step.start.snapshot, step.snapshot)
        if prefix := self.repository.prefix:
            return [change._replace(path=prefix + change.path) for change in changes]
        return changes

    def _changes(self, step: WorkStep) -> list[FileDifference]:
        """Returns what a step changed. A file that the person included counts even if it is unchanged."""
        changes = {change.path: change for change in self._snapshot_changes(step)}
        if self._is_last(step):
            changes.update({change.path: change for change in self.work.outside})
        if self.work.include:
            for path in filter(self.is_included, self._found):
                if path not in changes and (entry := self.found_at(step.start, path)):
                    changes[path] = FileDifference(path, entry, entry)
        return [change for change in changes.values() if self.is_work(change.path)]

    def _is_last(self, step: WorkStep) -> bool:
        return step.snapshot == self.work.steps[-1].snapshot

    def _in_repository(self, change: FileDifference) -> FileDifference:
        path, old, new, *_ = change
        if old and old.mode == UNSTORED:
            old = self.committed.get(path)
        elif old:
            old = self._brought[path, old]
        return FileDifference(path, old, self._brought[path, new] if new else None)

    def _head_changes(self, step: WorkStep) -> list[FileDifference]:
        head = self.repository.read_commit(step.head) if step.head else None
        if head is None:
            return []
        return self._objects.differences(self.repository.tree_of(step.start.commit), head.tree)

    def _committed_by_agent(self, step: WorkStep) -> dict[str, TreeEntry | None]:
        """Returns what no snapshot stores, and the agent's commits do: submodules, and large files."""
        wanted = {}
        for change in self._head_changes(step):
            if change.path.startswith(self.repository.prefix):
                now = self.shadow.entry(step.snapshot, change.path.removeprefix(self.repository.prefix))
                is_large = now and now.mode == UNSTORED and now != self.found_at(step.start, change.path)
                if is_large or not change.stored:
                    wanted[change.path] = change.new
        self.look_for_ignored(wanted)
        return {path: entry for path, entry in wanted.items() if self.why_not(path, None) is None}

    def _untracked_by_agent(self, step: WorkStep) -> frozenset[str]:
        """Returns the ignored files that `git rm --cached` took out, which no snapshot shows."""
        gone = {change.path for change in self._head_changes(step) if change.new is None}
        if self._is_last(step):
            gone |= self._newly_ignored_and_unstaged
        return frozenset(self.staging.ignored(gone & self._last.keys()))

    @functools.cached_property
    def _newly_ignored_and_unstaged(self) -> set[str]:
        """Returns what the run's index lacks. If it was ignored at the start, that is the person's doing."""
        last = self.work.steps[-1]
        has_new_rules = any(change.path.endswith(".gitignore") for change in self._snapshot_changes(last))
        if not (has_new_rules and self._run_top.is_dir()):
            return set()
        try:
            staged = set(map(to_name, split(user_git(self._run_top)("ls-files", "-z"))))
        except GitFailed:
            return set()
        gone = (self.committed.keys() & self._last.keys()) - staged
        if gone:
            self.staging.set_rules(rule_files(self.shadow, self._found))
            gone -= self.staging.ignored(gone)
            self.staging.set_rules(self._rules())
        return gone

    def _beyond_snapshots(
        self, step: WorkStep, change: FileDifference, *, included: bool
    ) -> WhyLeftOut | None:
        """Says why a change is out of reach: it is in a submodule, too large, or beside the run's folder."""
        path = change.path
        if path not in self.committed and self._is_nested(path):
            return "nested"
        if change.new and change.new.mode == UNSTORED and not self._bring_to_lfs(path, change.new):
            return "large"
        if path.startswith(self.repository.prefix) or self.work.in_worktree or included:
            return None
        # In the person's own folder, they may have been at work there while the lap ran.
        is_committed = any(path == committed.path for committed in self._head_changes(step))
        return None if is_committed else "outside"

    def _bring_to_lfs(self, path: str, entry: TreeEntry) -> bool:
        """Stores a file that is too large for a snapshot in LFS, if the run's tree has it as measured."""
        if (path, entry) not in self._brought and self.staging.is_for_lfs(path):
            file = self._in_run_tree(path)
            with contextlib.suppress(OSError):
                if stand_in(bytes(file)) == entry:
                    mode = PROGRAM if os.access(file, os.X_OK) else FILE
                    self._brought[path, entry] = TreeEntry(mode, self.staging.add_from_disk(path, file))
        return (path, entry) in self._brought

    def _is_tracked(self, path: str) -> bool:
        return (
            self._as_committed(path) in self.committed or self._objects.entry(self._target, path) is not None
        )

    def _is_nested(self, path: str) -> bool:
        folder = posixpath.dirname(path)
        if folder not in self._nested:
            self._nested[folder] = any(map(self._is_repository, folders_of(path)))
        return self._nested[folder]

    def _is_repository(self, folder: str) -> bool:
        return self._is_submodule(folder) or self.is_in_run_tree(f"{folder}/.git")

    def _is_submodule(self, path: str) -> bool:
        return path in self.committed and self.committed[path].mode == UNSTORED

    @functools.cached_property
    def _run_top(self) -> Path:
        return self.repository.top_above(self.work.tree) if self.work.in_worktree else self.repository.top

    def _in_run_tree(self, path: str) -> Path:
        return self._run_top / os.fsdecode(to_bytes(path))

    def _leads_home(self, path: str, link: TreeEntry) -> bool:
        """Tells whether a link leads into the person's folder or the run's, other than from within."""
        stored = self.shadow.find(link.id) or self._objects.find(link.id)
        words = os.fsdecode(stored[1]) if stored else ""
        place = Path(os.path.normpath(self._in_run_tree(path).parent / words))
        if not os.path.isabs(words) and place.is_relative_to(self._run_top):
            return False
        tops = (self.repository.top, self._run_top)
        return any(spelling.is_relative_to(top) for spelling in (place, place.resolve()) for top in tops)

    def _rules(self) -> dict[str, bytes]:
        """Returns the last tree's rule files, with the target's, and those that ignore themselves."""
        committed = {path: entry for path, entry in self.committed.items() if path.endswith(RULE_FILES)}
        for deleted in (committed.keys() & self._found.keys()) - self._last.keys():
            del committed[deleted]
        rules = rule_files(self._objects, committed) | rule_files(self.shadow, self._last)
        for path, content in self._new_rules_of_target().items():
            if self._last.get(path) == self.committed.get(path):
                rules[path] = content
            else:
                rules[path] = content + b"\n" + rules.get(path, b"")
        return self._rules_that_ignore_themselves() | rules

    def _new_rules_of_target(self) -> dict[str, bytes]:
        start = self.repository.tree_of(self.work.steps[-1].start.commit)
        changes = self._objects.differences(start, self._target)
        return rule_files(self._objects, {change.path: change.new for change in changes if change.new})

    def _rules_that_ignore_themselves(self) -> dict[str, bytes]:
        """Reads those above new files from the disk, since no snapshot has them."""
        new_files = self._last.keys() - self.committed.keys()
        places = {f"{folder}/.gitignore" for path in new_files for folder in folders_of(path)}
        rules = {}
        for path in places - self._found.keys():
            with contextlib.suppress(OSError):
                rules[path] = self._in_run_tree(path).read_bytes()
        return rules

    @functools.cached_property
    def _personal_blobs(self) -> set[str]:
        """Returns content that only their files had. An untracked file counts once it has left its place."""
        blobs = set(self.work.personal_blobs)
        shared = {EMPTY_FILE}
        for path, entry in self._found.items():
            if path in self.committed:
                shared.add(entry.id)
            elif path in self._last or path in self.named:
                continue
            elif self._is_personal(path) and not self._is_tracked(path):  # They may have committed it since.
                blobs.add(entry.id)
        return blobs - shared

    @functools.cached_property
    def _respelled(self) -> dict[str, str]:
        """Returns git's name for each file that it tracks by another spelling, where case is ignored."""
        if not self.repository.is_on("core.ignorecase"):
            return {}
        unseen = {folded(to_bytes(path)): path for path in self.committed.keys() - self._found.keys()}
        untracked = {path: folded(to_bytes(path)) for path in self._found.keys() - self.committed.keys()}
        return {path: unseen[fold] for path, fold in untracked.items() if fold in unseen}

    def _as_committed(self, path: str) -> str:
        return self._respelled.get(path, path)

    def is_private(self, path: str) -> bool:
        """Tells whether a file is one of the person's own that they have not asked for, nor spoken of."""
        return self._is_personal(path) and not self.is_included(path) and path not in self.named

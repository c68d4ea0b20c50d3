"""Gives each snapshot as a tree of the repository, as if the work tree had been clean when the run began.

A three-way merge takes the person's uncommitted edits out: its base is the file as the run found it, one side
is the file as it was committed, and the other is the file as the laps left it.

These get into no tree: the loop's notes, new files that the last tree ignores, the person's untracked files
under any name, and links into the person's folder.
"""

import contextlib
import functools
import os
import posixpath
from collections.abc import Collection, Iterable, Iterator, Mapping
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
        self.plan = next(iter(self.from_top([work.plan])), None) if work.plan else None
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
        """All their files go through git at once. `include` replaces the work's own."""
        included = self.is_included if include is None else selector(self.from_top(include))
        changed = {step: self._changes(step, with_files=bool(self.work.include)) for step in steps}
        self.look_for_ignored(change.path for changes in changed.values() for change in changes)
        taken: dict[WorkStep, list[FileDifference]] = {step: [] for step in changed}
        left_out: dict[WorkStep, dict[str, WhyLeftOut]] = {step: {} for step in changed}
        untracked = {step: self._untracked_by_agent(step) for step in changed}
        from_head = {
            step: self._committed_by_agent(step) | dict.fromkeys(untracked[step]) for step in changed
        }
        for step, changes in changed.items():
            for change in changes:
                if change.path in from_head[step] or (change.old == change.new and not included(change.path)):
                    continue
                why = self.why_not(change.path, change.new, included=included(change.path))
                why = why or self._beyond_snapshots(step, change, included=included(change.path))
                if why is None:
                    taken[step].append(change)
                elif change.new or why in ("nested", "outside"):
                    left_out[step][change.path] = why
        self.bring(version for changes in taken.values() for version in versions_in(changes))
        trees = []
        for step, changes in taken.items():
            brought = {change.path: self._in_repository(change) for change in changes}
            base = self._objects.edit(self.repository.tree_of(step.start.commit), from_head[step])
            whole = [path for path in brought if included(path)]
            tree, entangled = self.without_earlier_edits(base, brought, whole)
            trees.append(OwnTree(tree, brought, left_out[step], entangled, untracked[step]))
        return trees

    def without_earlier_edits(
        self, base: str, changes: Mapping[str, FileDifference], whole: Collection[str] = ()
    ) -> tuple[str, frozenset[str]]:
        """Makes these changes in `base`. It also gives the files that could only be taken whole."""
        objects = self._objects
        changes = {self._as_committed(path): change for path, change in changes.items()}
        found = objects.edit(
            base, {path: change.old for path, change in changes.items() if path not in whole}
        )
        left = objects.edit(base, {path: change.new for path, change in changes.items()})
        merged = merge_trees(objects, found, base, left)
        edits = {}
        entangled = set()
        for path in merged.conflicts:
            old, committed, new = (objects.entry(tree, path) for tree in (found, base, left))
            apart = merge_closely(objects, old, committed, new) if old and new else None
            edits[path] = apart or new
            if new and not apart and path not in self.named:
                entangled.add(path)
        return objects.edit(merged.snapshot, edits), frozenset(entangled)

    def why_not(self, path: str, entry: TreeEntry | None, *, included: bool = False) -> WhyLeftOut | None:
        """Says why a file may not become tracked. What git tracks already may always change."""
        if entry and entry.mode == SYMLINK and self._leads_home(path, entry):
            return "link"
        if self._is_tracked(path):
            return None
        if self._ignored[path]:
            return "ignored"
        if included or (path in self.named and path != self.plan):
            return None
        # A commit's ids may be SHA-256, where a snapshot's never are, so the last snapshot is asked too.
        versions = (entry, self._last.get(path)) if entry else ()
        is_a_copy = any(version and version.id in self._personal_blobs for version in versions)
        return "personal" if is_a_copy or self._is_personal(path) else None

    def look_for_ignored(self, paths: Iterable[str]) -> None:
        """Call it before `why_not`."""
        new = {path for path in set(paths) - self._ignored.keys() if not self._is_tracked(path)}
        ignored = self.staging.ignored(new)
        self._ignored.update({path: path in ignored for path in new})

    def bring(self, versions: Iterable[Version]) -> dict[Version, TreeEntry]:
        """Stores files of snapshots in the repository, and gives the entries of all that it has stored."""
        new = {version for version in versions if version not in self._brought}
        new = {(path, entry) for path, entry in new if entry.mode != UNSTORED}
        unedited = {(path, entry) for path, entry in new if entry == self.committed.get(path)}
        self._brought.update({(path, entry): entry for path, entry in unedited})
        modes_count = self.repository.is_on("core.filemode", by_default=True)
        for (path, entry), blob in self.staging.add(new - unedited).items():
            mode = entry.mode
            if mode != SYMLINK and not modes_count:
                committed = self.committed.get(path)
                mode = committed.mode if committed and committed.mode != SYMLINK else FILE
            self._brought[path, entry] = TreeEntry(mode, blob)
        return self._brought

    def left_as_the_person_had_it(self, tree: str) -> dict[str, WhyLeftOut]:
        """Returns what was the person's before the run. The checks ran with it, and this tree lacks it."""
        kept = {}
        for path, entry in self._found.items():
            if entry == self.committed.get(path) or path not in self._last or path == self.plan:
                continue
            if self.is_work(path) and not self.is_included(path) and not self._is_nested(path):
                kept[path] = entry
        found: dict[str, WhyLeftOut] = {
            path: "uncommitted" for path in self.edited_among(kept) if not self.has_their_edits(tree, path)
        }
        for path in kept:
            if self._is_personal(path) and not self._is_tracked(path):
                found[path] = "personal"
        return found

    def has_their_edits(self, tree: str, path: str) -> bool:
        """Tells whether a tree's file holds what was uncommitted in it when the run began."""
        committed = self.committed.get(path)
        present = self._objects.entry(tree, path)
        if present in (None, committed) or path not in self._found:
            return False
        found = self.bring([(path, self._found[path])]).get((path, self._found[path]), committed)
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
            is_submodule = path in self.committed and self.committed[path].mode == UNSTORED
            counts = path.startswith(prefix) and self.is_work(path) and path != self.plan
            if counts and not is_submodule and not self._is_nested(path):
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

    def _changes(self, step: WorkStep, *, with_files: bool) -> list[FileDifference]:
        changes = {change.path: change for change in self._snapshot_changes(step)}
        if step.snapshot == self.work.steps[-1].snapshot:
            changes.update({change.path: change for change in self.work.outside})
        for path in filter(self.is_included, self._found if with_files else ()):
            if path not in changes and (entry := self.found_at(step.start, path)):
                changes[path] = FileDifference(path, entry, entry)
        return [change for change in changes.values() if self.is_work(change.path)]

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
        if step.snapshot == self.work.steps[-1].snapshot:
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
        path = change.path
        if path not in self.committed and self._is_nested(path):
            return "nested"
        if change.new and change.new.mode == UNSTORED and not self._bring_to_lfs(path, change.new):
            return "large"
        if path.startswith(self.repository.prefix) or self.work.in_worktree or included:
            return None
        # In the person's own folder, they may have been at work there while the lap ran.
        return None if any(path == made.path for made in self._head_changes(step)) else "outside"

    def _bring_to_lfs(self, path: str, entry: TreeEntry) -> bool:
        """No snapshot stores a file that large. The run's tree has it, if it is still as it was measured."""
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
        is_submodule = folder in self.committed and self.committed[folder].mode == UNSTORED
        return is_submodule or self.is_in_run_tree(f"{folder}/.git")

    @functools.cached_property
    def _run_top(self) -> Path:
        if not self.work.in_worktree:
            return self.repository.top
        return (
            self.work.tree.parents[self.repository.prefix.count("/") - 1]
            if self.repository.prefix
            else self.work.tree
        )

    def _in_run_tree(self, path: str) -> Path:
        return self._run_top / os.fsdecode(to_bytes(path))

    def _leads_home(self, path: str, link: TreeEntry) -> bool:
        stored = self.shadow.find(link.id) or self._objects.find(link.id)
        words = os.fsdecode(stored[1]) if stored else ""
        place = Path(os.path.normpath(self._in_run_tree(path).parent / words))
        if not os.path.isabs(words) and place.is_relative_to(self._run_top):
            return False
        tops = (self.repository.top, self._run_top)
        return any(spelling.is_relative_to(top) for spelling in (place, place.resolve()) for top in tops)

    def _rules(self) -> dict[str, bytes]:
        """Returns the last tree's rule files, with the target's, and those that ignore themselves."""
        objects = self._objects
        kept = {path: entry for path, entry in self.committed.items() if path.endswith(RULE_FILES)}
        kept = {path: entry for path, entry in kept.items() if path in self._last or path not in self._found}
        rules = rule_files(objects, kept) | rule_files(self.shadow, self._last)
        start = self.repository.tree_of(self.work.steps[-1].start.commit)
        newer = {change.path: change.new for change in objects.differences(start, self._target) if change.new}
        for path, content in rule_files(objects, newer).items():
            is_unchanged = self._last.get(path) == self.committed.get(path)
            rules[path] = content if is_unchanged else content + b"\n" + rules.get(path, b"")
        new = self._last.keys() - self.committed.keys()
        for folder in {folder for path in new for folder in folders_of(path)}:
            path = f"{folder}/.gitignore"
            if path not in rules and path not in self._found:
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
        """On a disk that ignores case, git may track a file by another spelling than it had at the start."""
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

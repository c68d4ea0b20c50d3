"""Finds what the target has of a run's work already: by an earlier landing, or by anyone's commits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loopwatch.core.model.landing import Landing
from loopwatch.landing.own_trees import OwnTree, OwnTrees
from loopwatch.landing.target_news import committed_since
from loopwatch.landing.targets import LandingTarget
from loopwatch.landing.work import StartingPoint, WorkStep
from loopwatch.workspace.objects import FileDifference, TreeEntry
from loopwatch.workspace.three_way import merge_trees


@dataclass
class WorkOnTarget:
    """Holds the files of which the target has the work already, each as some step left it."""

    files: dict[str, TreeEntry | None] = field(default_factory=dict)
    steps: dict[str, int] = field(default_factory=dict)

    def note(self, path: str, entry: TreeEntry | None, step: int) -> None:
        if step >= self.steps.get(path, step):
            self.files[path] = entry
            self.steps[path] = step

    def step_of(self, path: str) -> int:
        """Returns -1 for a file of which the target has no work."""
        return self.steps.get(path, -1)

    def later_than(self, step: int) -> dict[str, TreeEntry | None]:
        return {path: entry for path, entry in self.files.items() if self.steps[path] > step}


class EarlierLanding(NamedTuple):
    step: int  # The last that it holds.
    start: StartingPoint
    tree: str  # Its work alone, on the commit of that start.


class AlreadyLanded:
    def __init__(
        self, own_trees: OwnTrees, target: LandingTarget, steps: Sequence[WorkStep], trees: Sequence[OwnTree]
    ) -> None:
        self._own = own_trees
        self._target = target
        self._repository = own_trees.repository
        self._work = own_trees.work
        self._objects = self._repository.objects
        self._steps = steps
        self._trees = trees
        self._on_target_by_start: dict[StartingPoint, WorkOnTarget] = {}
        self.swept_up: list[str] = []  # The person's files and edits that commits of the run hold.
        self.beneath = self._before_reformatting(self._repository.tree_of(target.commit))
        self.earlier = self._earlier_landing()

    def has_work_in(self, path: str) -> bool:
        """Knows only of the starts that `work_on_target` has been asked about."""
        return any(path in found.files for found in self._on_target_by_start.values())

    def _before_reformatting(self, tree: str) -> str:
        """Takes out what hooks changed in an earlier landing, which would conflict with later work."""
        paths = {path for landing in self._work.landings for path in landing.reformatted}
        return self._objects.edit(
            tree, {path: self._unformatted(path, self._objects.entry(tree, path)) for path in paths}
        )

    def _unformatted(self, path: str, entry: TreeEntry | None) -> TreeEntry | None:
        for landing in reversed(self._work.landings):
            before, after = landing.reformatted.get(path, ("", ""))
            if entry and entry.id == after and self._objects.find(before):
                return TreeEntry(entry.mode, before)
        return entry

    def _earlier_landing(self) -> EarlierLanding | None:
        """Finds the latest landing that the target has."""
        tip = self._target.commit
        if not tip:
            return None
        for landing in reversed(self._work.landings):
            earlier = self._rebuild(landing)
            if earlier is None:
                continue
            is_in_history = landing.commit and self._repository.is_ancestor(landing.commit, tip)
            if is_in_history or self._has_all_of(earlier):
                return earlier
        return None

    def _rebuild(self, landing: Landing) -> EarlierLanding | None:
        """Builds a landing's work again. It gives None if its snapshot or its start is not here."""
        start = StartingPoint(landing.base, landing.start) if landing.start else self._steps[0].start
        if not self._own.shadow.find(landing.snapshot):
            return None  # It was a landing of a later loop in the graph.
        if start.commit and not self._repository.read_commit(start.commit):
            return None
        last_step = -1
        head = None
        for index, step in enumerate(self._steps):
            if step.attempt <= landing.attempt or step.snapshot == landing.snapshot:
                last_step = index
                head = step.head
        [own] = self._own.trees_of([WorkStep(landing.snapshot, start, head=head)], landing.included)
        return EarlierLanding(last_step, start, own.tree)

    def _has_all_of(self, landing: EarlierLanding) -> bool:
        """Tells whether the target has a landing's change, as it does after a squash or a rebase."""
        base = self._repository.tree_of(landing.start.commit)
        merged = merge_trees(self._objects, base, self.beneath, landing.tree, self._own.never_conflict)
        return merged.snapshot == self.beneath and not merged.conflicts

    def branch_to_join(self) -> str | None:
        """Returns the commit that the run has caught up with since it landed, if our branch lacks that."""
        start = self._steps[-1].start.commit
        tip = self._target.commit
        if not (self._target.is_our_branch and self.earlier and start and tip):
            return None
        has_caught_up = self.earlier.start.commit != start
        if has_caught_up and not self._repository.is_ancestor(start, tip):
            return start
        return None

    def work_on_target(self, start: StartingPoint) -> WorkOnTarget:
        """Finds what the target has of the work that was done from this start."""
        if start in self._on_target_by_start:
            return self._on_target_by_start[start]
        found = self._on_target_by_start[start] = WorkOnTarget()
        tip = self._target.commit
        if not tip or tip == start.commit:
            return found
        is_the_runs_repository = self._target.branch == "HEAD" or not self._work.in_worktree
        if is_the_runs_repository:
            self._note_commits_of_the_run(found, start, tip)
        self._note_same_files(found, start, tip)
        self._note_landing(found, start)
        found.files = {path: self._unformatted(path, entry) for path, entry in found.files.items()}
        return found

    def _newest_shared_commit(self, start: StartingPoint, tip: str) -> tuple[str, int] | None:
        """Returns the last commit of the run that the target has, and the first step to hold it."""
        repository = self._repository
        heads = {
            index: step.head for index, step in enumerate(self._steps) if step.head and step.start == start
        }
        last = heads[max(heads)] if heads else None
        if last is None or last == start.commit:
            return None
        shared = repository.git.ask("merge-base", last, tip)
        if shared is None or (start.commit and repository.is_ancestor(shared, start.commit)):
            return None
        later = repository.git.line("rev-list", "--ancestry-path", f"{shared}..{last}", "--").split()
        holding_it = {shared, *later}
        return shared, min(index for index, head in heads.items() if head in holding_it)

    def _note_commits_of_the_run(self, found: WorkOnTarget, start: StartingPoint, tip: str) -> None:
        """Notes the work in commits that were made on the target during the run."""
        newest = self._newest_shared_commit(start, tip)
        if newest is None:
            return
        shared, step = newest
        base = self._repository.tree_of(start.commit)
        shared_tree = self._repository.tree_of(shared)
        own = self._own
        committed = [
            change for change in self._objects.differences(base, shared_tree) if own.is_work(change.path)
        ]
        paths = [change.path for change in committed]
        own.look_for_ignored(paths)
        as_found = own.bring_as_found(start, paths)
        self.swept_up += [
            change.path for change in committed if self._sweeps_up(change, as_found, shared_tree)
        ]
        tree, _ = own.without_earlier_edits(base, self._work_among(committed, as_found))
        for change in self._objects.differences(base, tree):
            found.note(change.path, change.new, step)

    def _work_among(
        self, committed: list[FileDifference], as_found: Mapping[str, TreeEntry | None]
    ) -> dict[str, FileDifference]:
        """Returns the committed changes that are the laps', each from the file as the run found it."""
        by_laps = {path for step_tree in self._trees for path in step_tree.changes}
        # A rewind may have taken a commit of the person's out of the tree.
        theirs = set(self._own.from_top(self._work.edited))
        changes = {}
        for change in committed:
            path = change.path
            old = as_found.get(path)
            is_work = path in by_laps or (path not in theirs and self._is_in_snapshots(path, old))
            if is_work and change.stored and old != change.new:
                changes[path] = FileDifference(path, old, change.new)
        return changes

    def _sweeps_up(self, change: FileDifference, as_found: Mapping[str, TreeEntry | None], tree: str) -> bool:
        """Tells whether a committed change holds an untracked file of the person's, or their edit."""
        own = self._own
        if change.old is None:
            return change.path in as_found and own.is_private(change.path)
        was_edited = as_found.get(change.path) != change.old and change.path not in own.named
        return was_edited and own.has_their_edits(tree, change.path)

    def _is_in_snapshots(self, path: str, found: TreeEntry | None) -> bool:
        """Tells whether snapshots would show a file. One that is there and that they lack is ignored."""
        if not path.startswith(self._repository.prefix):
            return False
        return found is not None or not self._own.is_in_run_tree(path)

    def _note_same_files(self, found: WorkOnTarget, start: StartingPoint, tip: str) -> None:
        """Notes each file that a commit had exactly as some step left it, however it got there."""
        versions = self._versions_of_the_work(start)
        seen = set()
        for path, blob in committed_since(self._repository, start.commit, tip):
            if (path, blob) in versions and path not in seen:
                seen.add(path)
                entry, step = versions[path, blob]
                if step > found.step_of(path):
                    found.note(path, entry, step)

    def _versions_of_the_work(
        self, start: StartingPoint
    ) -> dict[tuple[str, str | None], tuple[TreeEntry | None, int]]:
        """Returns each path and blob that the steps wrote, with its entry and the first step to have it."""
        base = self._repository.tree_of(start.commit)
        versions: dict[tuple[str, str | None], tuple[TreeEntry | None, int]] = {}
        for index, step in enumerate(self._steps):
            if step.start != start:
                continue
            for path, old, new, *_ in self._objects.differences(base, self._trees[index].tree):
                blob = new.id if new else None
                is_only_its_mode = old and old.id == blob
                if not is_only_its_mode:
                    versions.setdefault((path, blob), (new, index))
        return versions

    def _note_landing(self, found: WorkOnTarget, start: StartingPoint) -> None:
        landed = self.earlier
        if landed is None:
            return
        then = self._repository.tree_of(landed.start.commit)
        now = self._repository.tree_of(start.commit)
        tree = merge_trees(self._objects, then, now, landed.tree, self._own.never_conflict).snapshot
        paths = {change.path for change in self._objects.differences(now, tree)}
        for step_tree in self._trees[: landed.step + 1]:
            paths.update(step_tree.changes)
        for path in paths:
            found.note(path, self._objects.entry(tree, path), landed.step)

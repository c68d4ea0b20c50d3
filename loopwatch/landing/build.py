"""Drafts the commits: the run's work, all of it and nothing else, on top of the target.

Each draft's tree is a merge of its own, of the work so far into the target. So a conflict that a later lap
has resolved stops nothing, and what the target has of the work already is not told twice.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from loopwatch.base.secrets import mask
from loopwatch.base.text import listed
from loopwatch.core.model.landing import LandingRefusal
from loopwatch.core.rules.outgoing import bare_lines
from loopwatch.landing.already_landed import AlreadyLanded
from loopwatch.landing.own_trees import OwnTree, OwnTrees
from loopwatch.landing.repository import Commit
from loopwatch.landing.targets import LandingTarget
from loopwatch.landing.work import NotLanded, StartingPoint
from loopwatch.workspace.objects import UNSTORED, FileDifference, TreeEntry
from loopwatch.workspace.snapshots import MergeResult
from loopwatch.workspace.three_way import merge_trees

_TRAILERS = re.compile(r"(?:[\w-]+: .+\n?)+")

_MergedFile = tuple[TreeEntry | None, bool]  # With whether both sides' changes fit together.


@dataclass(frozen=True)
class CommitDraft:
    tree: str
    message: str
    original: Commit | None = None  # The agent's own commit, where the draft tells that.


@dataclass(frozen=True)
class Build:
    beneath: str  # The tree that the first draft follows: the target's, before any hook had reformatted it.
    drafts: list[CommitDraft]
    own: OwnTree  # The last step's.
    joined: str | None = None  # A second parent: the branch that the run has caught up with since it landed.
    swept_up: tuple[str, ...] = ()  # The target got the person's uncommitted work in these during the run.


class _StepDraft(NamedTuple):
    """Holds a draft whose tree is still the work alone, and not yet merged into the target."""

    step: int
    draft: CommitDraft


def fold(earlier: CommitDraft, later: CommitDraft) -> CommitDraft:
    """Makes one commit of two. The later gives the subject, and the earlier's subject is kept in the body."""
    subject, _, body = earlier.message.partition("\n")
    subjects = [line for line in body.split("\n") if line.startswith("With: ")]
    return CommitDraft(later.tree, _with_paragraph(later.message, "\n".join([*subjects, f"With: {subject}"])))


def _with_paragraph(message: str, paragraph: str) -> str:
    """Adds a paragraph to a message, before any trailers such as Signed-off-by, which must come last."""
    paragraphs = message.strip().split("\n\n")
    place = len(paragraphs)
    if place > 1 and _TRAILERS.fullmatch(paragraphs[-1]):
        place -= 1
    paragraphs.insert(place, paragraph.strip())
    return "\n\n".join(filter(None, paragraphs)) + "\n"


class Builder:
    def __init__(self, own_trees: OwnTrees, target: LandingTarget) -> None:
        self._own = own_trees
        self._target = target
        self._repository = own_trees.repository
        self._work = own_trees.work
        self._objects = self._repository.objects
        self._steps = list(dict.fromkeys(self._work.steps))
        self._trees = own_trees.trees_of(self._steps)
        self._landed = AlreadyLanded(own_trees, target, self._steps, self._trees)
        self._beneath = self._landed.beneath

    def build(self, *, keep_agents_commits: bool = True) -> Build:
        joined = self._landed.branch_to_join()
        step_drafts = self._with_agents_commits() if keep_agents_commits else self._one_draft_a_step()
        drafts = self._without_empty(self._on_top_of_target(step_drafts, joined))
        if joined:
            drafts = [self._as_one_merge(drafts, joined)]
        masked = [replace(draft, message=mask(draft.message, self._work.secrets)) for draft in drafts]
        return Build(
            beneath=self._beneath,
            drafts=masked,
            own=self._trees[-1],
            joined=joined,
            swept_up=tuple(sorted(self._landed.swept_up)),
        )

    def shared_tree(self, start: StartingPoint) -> str:
        """Returns the start's tree, with as much of the work as the target has."""
        return self._objects.edit(
            self._repository.tree_of(start.commit), self._landed.work_on_target(start).files
        )

    def _on_top_of_target(self, step_drafts: list[_StepDraft], joined: str | None) -> list[CommitDraft]:
        """Merges each draft into the target. The last comes first, since it settles the others' conflicts."""
        drafts: list[CommitDraft] = []
        next_tree = None
        for step, draft in reversed(step_drafts):
            next_tree = self._merge_step(step, draft.tree, next_tree, joined)
            drafts.insert(0, replace(draft, tree=next_tree))
            if next_tree == self._beneath:
                break  # The target has the work up to here.
        return drafts

    def _as_one_merge(self, drafts: list[CommitDraft], joined: str) -> CommitDraft:
        subjects = "\n".join("With: " + draft.message.partition("\n")[0] for draft in drafts)
        message = _with_paragraph(f"Merge {self._target.onto or joined[:12]}", subjects)
        return CommitDraft(drafts[-1].tree if drafts else self._beneath, message)

    def _merge_step(self, step: int, tree: str, next_tree: str | None, joined: str | None) -> str:
        """Merges a step's work into the target. A file in conflict is as it will be in the next commit."""
        objects = self._objects
        start = self._steps[step].start
        if joined and self._landed.earlier:
            base = self._landed.earlier.tree
        else:
            base = self.shared_tree(start)
            tree = objects.edit(tree, self._landed.work_on_target(start).later_than(step))
        merged = merge_trees(objects, base, self._beneath, tree, self._own.never_conflict)
        edits = {}
        conflicts = []
        for path, (entry, fits) in self._merge_single_files(step, merged):
            if fits:
                edits[path] = entry
            elif next_tree:
                edits[path] = objects.entry(next_tree, path)
            else:
                conflicts.append(path)
        if conflicts:
            why = f"The work conflicts with {self._target.name} in {listed(conflicts, 20)}."
            raise NotLanded(LandingRefusal("conflict", why))
        return objects.edit(merged.snapshot, edits)

    def _merge_single_files(self, step: int, merged: MergeResult) -> Iterator[tuple[str, _MergedFile]]:
        """Yields the files that the merge of whole trees has not settled, each merged on its own.

        The person may since have committed the edits that the run found. The laps' own changes fit on those.
        """
        objects = self._objects
        for path in merged.conflicts:
            if change := self._trees[step].changes.get(path):
                yield path, objects.merge(change.old, objects.entry(self._beneath, path), change.new)
            else:
                yield path, (None, False)
        for path, change in self._changes_to_what_they_committed(step):
            if path not in merged.conflicts:
                yield path, self._with_change(change, objects.entry(merged.snapshot, path))

    def _changes_to_what_they_committed(self, step: int) -> Iterator[tuple[str, FileDifference]]:
        """Yields the laps' changes to files that were uncommitted at the start, if the target has news there.

        A step's own tree lacks what was uncommitted, so it cannot tell that a lap took some of that out.
        """
        objects = self._objects
        start = self._steps[step].start
        start_tree = self._repository.tree_of(start.commit)
        on_target = self._landed.work_on_target(start)
        for path, change in self._trees[step].changes.items():
            committed = objects.entry(start_tree, path)
            if committed == change.old or committed == objects.entry(self._beneath, path):
                continue  # Nothing was uncommitted there, or the target has no news.
            landed_step = on_target.step_of(path)
            if landed_step >= step or path == self._own.plan or self._own.is_included(path):
                continue
            if landed_step >= 0 and (landed := self._trees[landed_step].changes.get(path)):
                change = change._replace(old=landed.new)
            yield path, change

    def _with_change(self, change: FileDifference, merged: TreeEntry | None) -> _MergedFile:
        """Makes a lap's change in the merged file, or in the target's.

        If it fits in neither, the merged file stands, unless that still has lines which the lap took out.
        """
        candidates = [self._objects.entry(self._beneath, change.path), merged]
        if self._landed.has_work_in(change.path):
            candidates.reverse()
        for candidate in candidates:
            entry, fits = self._objects.merge(change.old, candidate, change.new)
            if fits:
                return entry, True
        if change.new is None:
            return merged, merged is None
        committed = self._own.committed.get(change.path)
        taken_out = self._lines(change.old) - self._lines(change.new) - self._lines(committed)
        return merged, taken_out.isdisjoint(self._lines(merged))

    def _lines(self, entry: TreeEntry | None) -> set[bytes]:
        return bare_lines(self._objects.read(entry.id)) if entry and entry.mode != UNSTORED else set()

    def _without_empty(self, drafts: list[CommitDraft]) -> list[CommitDraft]:
        kept = []
        tree_before = self._beneath
        for draft in drafts:
            if draft.tree != tree_before:
                kept.append(draft)
            tree_before = draft.tree
        return kept

    # The agent's own commits.

    def _one_draft_a_step(self) -> list[_StepDraft]:
        return [
            _StepDraft(index, CommitDraft(self._trees[index].tree, step.message))
            for index, step in enumerate(self._steps)
        ]

    def _with_agents_commits(self) -> list[_StepDraft]:
        """Uses the agent's commits for a step if they add up to exactly that, and else their messages."""
        unused = self._agents_commits()
        step_drafts = []
        used_messages = set[str]()
        for step, ours in self._one_draft_a_step():
            before = self._tree_before(step)
            commits = _take_line(unused, self._steps[step].head)
            drafts = self._kept(commits, before, ours.tree)
            if not drafts:
                fresh = [commit for commit in commits if commit.message not in used_messages]
                telling = [commit for commit in fresh if self._adds_to(commit, before)]
                drafts = [replace(ours, message=_with_messages(telling, ours.message))]
            step_drafts += [_StepDraft(step, draft) for draft in drafts]
            used_messages.update(commit.message for commit in commits)
        return step_drafts

    def _tree_before(self, step: int) -> str:
        start = self._steps[step].start
        if step > 0 and self._steps[step - 1].start == start:
            return self._trees[step - 1].tree
        return self._repository.tree_of(start.commit)

    def _agents_commits(self) -> dict[str, Commit]:
        """Returns the commits that were made during the run, and that no other branch has."""
        repository = self._repository
        starts = {step.start.commit for step in self._steps if step.start.commit}
        moved_to = {step.head for step in self._steps if step.head} - starts
        heads = set(filter(repository.read_commit, moved_to))
        if not heads:
            return {}
        others = self._other_branches()
        listing = repository.git.line("rev-list", "--first-parent", *heads, "--not", *starts, *others, "--")
        commits = filter(None, map(repository.read_commit, listing.split()))
        return {commit.id: commit for commit in commits if commit.committed_at >= int(self._work.began_at)}

    def _other_branches(self) -> list[str]:
        """Names, for `git rev-list`, the branches that neither the agent nor a landing has committed on."""
        ours = [landing.branch for landing in self._work.landings if landing.branch]
        others = [*(f"--exclude=*/{name}" for name in ours), "--remotes"]
        if self._work.in_worktree:
            others += [*(f"--exclude={name}" for name in ours), "--branches"]
        return others

    def _changes_by(self, first: Commit, last: Commit) -> list[FileDifference]:
        parent = self._repository.tree_of(first.first_parent)
        return self._objects.differences(parent, last.tree)

    def _adds_to(self, commit: Commit, tree: str) -> bool:
        """Tells whether a commit is the agent's own, and has work that the tree lacks."""
        if commit.id in self._work.persons_commits or commit.is_merge:
            return False
        changes = [change for change in self._changes_by(commit, commit) if self._own.is_work(change.path)]
        return any(self._objects.entry(tree, change.path) != change.new for change in changes)

    def _kept(self, commits: Sequence[Commit], before: str, after: str) -> list[CommitDraft]:
        """Returns a draft for each commit if they make exactly this change, and all of it may land."""
        if not commits or any(commit.is_merge for commit in commits):
            return []
        if self._changes_by(commits[0], commits[-1]) != self._objects.differences(before, after):
            return []
        drafts = []
        for commit in commits:
            changes = self._changes_by(commits[0], commit)
            if not self._may_all_land(changes):
                return []
            tree = self._objects.edit(before, {change.path: change.new for change in changes})
            drafts.append(CommitDraft(tree, commit.message, commit))
        return drafts

    def _may_all_land(self, changes: Collection[FileDifference]) -> bool:
        own = self._own
        own.look_for_ignored(change.path for change in changes)
        for change in changes:
            why = own.why_not(change.path, change.new, included=own.is_included(change.path))
            if why or not own.is_work(change.path):
                return False
        return True


def _take_line(unused: dict[str, Commit], head: str | None) -> list[Commit]:
    """Takes out of `unused` the commits that lead to `head`, and returns them, the oldest first."""
    commits: list[Commit] = []
    while head in unused:
        commit = unused.pop(head)
        commits.insert(0, commit)
        head = commit.first_parent
    return commits


def _with_messages(commits: Sequence[Commit], ours: str) -> str:
    """Joins the agent's messages and our body. Its first subject stands, as it has the project's style."""
    if not commits:
        return ours
    message = commits[0].message
    for paragraph in [*(commit.message for commit in commits[1:]), ours.partition("\n")[2]]:
        message = _with_paragraph(message, paragraph)
    return message

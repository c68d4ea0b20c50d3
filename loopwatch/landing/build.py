"""Drafts the commits: the run's work, all of it and nothing else, on top of the target.

Each draft's tree is a merge of its own, of the work so far into the target. So a conflict that a later lap
has resolved stops nothing, and what the target has of the work already is not told twice.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

from loopwatch.base.secrets import mask
from loopwatch.base.text import listed
from loopwatch.core.model.landing import Landing, LandingRefusal
from loopwatch.core.rules.outgoing import bare_lines
from loopwatch.landing.own_trees import OwnTree, OwnTrees
from loopwatch.landing.repository import Commit
from loopwatch.landing.target_news import committed_since
from loopwatch.landing.targets import LandingTarget
from loopwatch.landing.work import NotLanded, StartingPoint, WorkStep
from loopwatch.workspace.objects import UNSTORED, FileDifference, TreeEntry
from loopwatch.workspace.three_way import merge_trees

_TRAILERS = re.compile(r"(?:[\w-]+: .+\n?)+")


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


@dataclass
class _Had:
    """Holds the files of which the target has the work, each as of some step."""

    files: dict[str, TreeEntry | None] = field(default_factory=dict)
    since: dict[str, int] = field(default_factory=dict)

    def note(self, path: str, entry: TreeEntry | None, step: int) -> None:
        if step >= self.since.get(path, step):
            self.files[path] = entry
            self.since[path] = step


def fold(earlier: CommitDraft, later: CommitDraft) -> CommitDraft:
    """Makes one commit of two. The later gives the subject, and the earlier's subject is kept in the body."""
    subject, _, body = earlier.message.partition("\n")
    subjects = [line for line in body.split("\n") if line.startswith("With: ")]
    return CommitDraft(later.tree, _with_paragraph(later.message, "\n".join([*subjects, f"With: {subject}"])))


def _with_paragraph(message: str, paragraph: str) -> str:
    """Trailers, such as Signed-off-by, count only at the end."""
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
        self._lenient = [own_trees.plan] if own_trees.plan else []
        self._swept_up: list[str] = []
        self._beneath = self._before_reformatting(self._repository.tree_of(target.commit))
        self._landed = self._earlier_landing()
        self._had: dict[StartingPoint, _Had] = {}

    def build(self, *, keep_agents_commits: bool = True) -> Build:
        last = self._steps[-1]
        joined = self._branch_to_join()
        told = self._told_by_the_agent() if keep_agents_commits else self._one_draft_a_step()
        drafts: list[CommitDraft] = []
        for index, draft in reversed(told):
            tree = self._on_target(index, draft.tree, drafts[0].tree if drafts else None, joined)
            drafts.insert(0, replace(draft, tree=tree))
            if tree == self._beneath:
                break  # The target has the work up to here.
        drafts = self._without_empty(drafts)
        if joined and last.start.commit:
            subjects = "\n".join("With: " + draft.message.partition("\n")[0] for draft in drafts)
            message = _with_paragraph(f"Merge {self._target.onto or last.start.commit[:12]}", subjects)
            drafts = [CommitDraft(drafts[-1].tree if drafts else self._beneath, message)]
        masked = [replace(draft, message=mask(draft.message, self._work.secrets)) for draft in drafts]
        return Build(
            beneath=self._beneath,
            drafts=masked,
            own=self._trees[-1],
            joined=joined,
            swept_up=tuple(sorted(self._swept_up)),
        )

    def shared_tree(self, start: StartingPoint) -> str:
        """Returns the start's tree, with as much of the work as the target has."""
        return self._objects.edit(self._repository.tree_of(start.commit), self._had_since(start).files)

    def _on_target(self, index: int, tree: str, next_tree: str | None, joined: str | None) -> str:
        """Merges a step's work into the target. A file in conflict is as it will be in the next commit."""
        objects = self._objects
        start = self._steps[index].start
        if joined and self._landed:
            base = self._landed[2]
        else:
            had = self._had_since(start)
            base = self.shared_tree(start)
            tree = objects.edit(
                tree, {path: had.files[path] for path in had.files if index < had.since[path]}
            )
        merged = merge_trees(objects, base, self._beneath, tree, self._lenient)
        edits = {}
        conflicts = []
        for path in merged.conflicts:
            change = self._trees[index].changes.get(path)
            clean = False
            if change:  # The person may since have committed the edits that the run found.
                edits[path], clean = objects.merge(change.old, objects.entry(self._beneath, path), change.new)
            if not clean and next_tree:
                edits[path] = objects.entry(next_tree, path)
            elif not clean:
                conflicts.append(path)
        for path, change in self._changes_to_what_they_committed(index):
            if path in merged.conflicts:
                continue
            edits[path], clean = self._with_change(change, objects.entry(merged.snapshot, path))
            if not clean and next_tree:
                edits[path] = objects.entry(next_tree, path)
            elif not clean:
                conflicts.append(path)
        if conflicts:
            why = f"The work conflicts with {self._target.name} in {listed(conflicts, 20)}."
            raise NotLanded(LandingRefusal("conflict", why))
        return objects.edit(merged.snapshot, edits)

    def _changes_to_what_they_committed(self, index: int) -> Iterator[tuple[str, FileDifference]]:
        """Yields the laps' changes to files that were uncommitted at the start, if the target has news there.

        A step's own tree lacks what was uncommitted, so it cannot tell that a lap took some of that out.
        """
        objects, start = self._objects, self._steps[index].start
        began, had = self._repository.tree_of(start.commit), self._had_since(start)
        for path, change in self._trees[index].changes.items():
            committed, since = objects.entry(began, path), had.since.get(path, -1)
            if committed in (change.old, objects.entry(self._beneath, path)) or since >= index:
                continue
            if path == self._own.plan or self._own.is_included(path):
                continue
            landed = self._trees[since].changes.get(path) if since >= 0 else None
            yield path, change._replace(old=landed.new) if landed else change

    def _with_change(self, change: FileDifference, merged: TreeEntry | None) -> tuple[TreeEntry | None, bool]:
        """`merged` lacks this change. It stands if the change fits nowhere, unless work would be lost."""
        on_target = self._objects.entry(self._beneath, change.path)
        has_landed = any(change.path in had.files for had in self._had.values())
        for ours in (merged, on_target) if has_landed else (on_target, merged):
            entry, clean = self._objects.merge(change.old, ours, change.new)
            if clean:
                return entry, True
        if change.new is None:
            return merged, merged is None
        committed = self._own.committed.get(change.path)
        taken_out = self._lines(change.old) - self._lines(change.new) - self._lines(committed)
        return merged, not taken_out & self._lines(merged)

    def _lines(self, entry: TreeEntry | None) -> set[bytes]:
        return bare_lines(self._objects.read(entry.id)) if entry and entry.mode != UNSTORED else set()

    def _without_empty(self, drafts: list[CommitDraft]) -> list[CommitDraft]:
        kept: list[CommitDraft] = []
        for draft in drafts:
            if draft.tree != (kept[-1].tree if kept else self._beneath):
                kept.append(draft)
        return kept

    # What the target has already.

    def _before_reformatting(self, tree: str) -> str:
        """A hook's changes to an earlier landing would conflict with the work that has followed it."""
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

    def _earlier_landing(self) -> tuple[int, StartingPoint, str] | None:
        """Finds the latest landing that the target has, and gives its last step, its start and its tree."""
        tip = self._target.commit
        for landing in reversed(self._work.landings) if tip else ():
            start = self._start_of(landing)
            if not self._own.shadow.find(landing.snapshot):
                continue  # It was a landing of a later loop in the graph.
            if start.commit and not self._repository.read_commit(start.commit):
                continue
            reached = [i for i, step in enumerate(self._steps) if step.attempt <= landing.attempt]
            reached += [i for i, step in enumerate(self._steps) if step.snapshot == landing.snapshot]
            index = max(reached, default=-1)
            head = self._steps[index].head if reached else None
            tree = self._own.trees_of([WorkStep(landing.snapshot, start, head=head)], landing.included)[
                0
            ].tree
            is_in_history = tip and landing.commit and self._repository.is_ancestor(landing.commit, tip)
            if is_in_history or self._has_all_of(start, tree):
                return index, start, tree
        return None

    def _start_of(self, landing: Landing) -> StartingPoint:
        return StartingPoint(landing.base, landing.start) if landing.start else self._steps[0].start

    def _has_all_of(self, start: StartingPoint, tree: str) -> bool:
        """A squash or a rebase keeps the change, under other commits."""
        base = self._repository.tree_of(start.commit)
        merged = merge_trees(self._objects, base, self._beneath, tree, self._lenient)
        return merged.snapshot == self._beneath and not merged.conflicts

    def _branch_to_join(self) -> str | None:
        start = self._steps[-1].start
        tip = self._target.commit
        if not (self._target.is_our_branch and self._landed and start.commit and tip):
            return None
        has_caught_up = self._landed[1].commit != start.commit
        return start.commit if has_caught_up and not self._repository.is_ancestor(start.commit, tip) else None

    def _had_since(self, start: StartingPoint) -> _Had:
        if start not in self._had:
            self._had[start] = had = _Had()
            if self._target.commit and self._target.commit != start.commit:
                if self._target.branch == "HEAD" or not self._work.in_worktree:
                    self._note_commits_of_the_run(had, start, self._target.commit)
                self._note_same_files(had, start, self._target.commit)
                self._note_landing(had, start)
                had.files = {path: self._unformatted(path, entry) for path, entry in had.files.items()}
        return self._had[start]

    def _newest_shared_commit(self, start: StartingPoint, tip: str) -> tuple[str, int] | None:
        """Returns the last commit of the run that the target has, and the first step to hold it."""
        repository = self._repository
        heads = {
            index: step.head for index, step in enumerate(self._steps) if step.head and step.start == start
        }
        if not heads:
            return None
        last = heads[max(heads)]
        if last == start.commit:
            return None
        shared = repository.git.ask("merge-base", last, tip)
        if shared is None or (start.commit and repository.is_ancestor(shared, start.commit)):
            return None
        later = repository.git.line("rev-list", "--ancestry-path", f"{shared}..{last}", "--").split()
        return shared, min(index for index, head in heads.items() if head == shared or head in later)

    def _note_commits_of_the_run(self, had: _Had, start: StartingPoint, tip: str) -> None:
        """The target is in the run's own repository, and may have commits that were made during the run."""
        newest = self._newest_shared_commit(start, tip)
        if newest is None:
            return
        shared, index = newest
        repository = self._repository
        own = self._own
        base = repository.tree_of(start.commit)
        committed = self._objects.differences(base, repository.tree_of(shared))
        committed = [change for change in committed if own.is_work(change.path)]
        own.look_for_ignored(change.path for change in committed)
        by_laps = {path for tree in self._trees for path in tree.changes}
        theirs = set(own.from_top(self._work.edited))  # A rewind may have taken their commit out of the tree.
        found = {change.path: own.found_at(start, change.path) for change in committed}
        brought = own.bring((path, entry) for path, entry in found.items() if entry)
        changes = {}
        for change in committed:
            path = change.path
            was_found = found[change.path]
            old = brought.get((path, was_found)) if was_found else None
            is_their_file = change.old is None and was_found and own.is_private(path)
            is_their_edit = change.old and old != change.old and path not in own.named
            if is_their_file or (is_their_edit and own.has_their_edits(repository.tree_of(shared), path)):
                self._swept_up.append(path)
            in_snapshots = path.startswith(repository.prefix) and (old or not own.is_in_run_tree(path))
            is_work = path in by_laps or (in_snapshots and path not in theirs)
            if is_work and change.stored and old != change.new:
                changes[path] = FileDifference(path, old, change.new)
        tree, _ = own.without_earlier_edits(base, changes)
        for change in self._objects.differences(base, tree):
            had.note(change.path, change.new, index)

    def _note_same_files(self, had: _Had, start: StartingPoint, tip: str) -> None:
        """However it got there, a file that a commit had exactly as some step left it has landed."""
        base = self._repository.tree_of(start.commit)
        versions: dict[tuple[str, str | None], tuple[TreeEntry | None, int]] = {}
        for index, (step, own) in enumerate(zip(self._steps, self._trees, strict=True)):
            for change in self._objects.differences(base, own.tree) if step.start == start else ():
                is_only_its_mode = change.old and change.new and change.old.id == change.new.id
                if not is_only_its_mode:
                    versions.setdefault(
                        (change.path, change.new.id if change.new else None), (change.new, index)
                    )
        seen = set()
        for path, blob in committed_since(self._repository, start.commit, tip):
            if (path, blob) in versions and path not in seen:
                seen.add(path)
                entry, index = versions[path, blob]
                if index > had.since.get(path, -1):
                    had.note(path, entry, index)

    def _note_landing(self, had: _Had, start: StartingPoint) -> None:
        if self._landed is None:
            return
        index, landed_on, tree = self._landed
        then = self._repository.tree_of(landed_on.commit)
        now = self._repository.tree_of(start.commit)
        tree = merge_trees(self._objects, then, now, tree, self._lenient).snapshot
        paths = {change.path for change in self._objects.differences(now, tree)}
        paths.update(path for own in self._trees[: index + 1] for path in own.changes)
        for path in paths:
            had.note(path, self._objects.entry(tree, path), index)

    # The agent's own commits.

    def _one_draft_a_step(self) -> list[tuple[int, CommitDraft]]:
        return [
            (index, CommitDraft(self._trees[index].tree, step.message))
            for index, step in enumerate(self._steps)
        ]

    def _told_by_the_agent(self) -> list[tuple[int, CommitDraft]]:
        """Its commits stand for a step if they add up to exactly that. Otherwise they give their messages."""
        unused = self._agents_commits()
        told = []
        said = set[str]()
        for index, ours in self._one_draft_a_step():
            step = self._steps[index]
            follows = index > 0 and self._steps[index - 1].start == step.start
            before = self._trees[index - 1].tree if follows else self._repository.tree_of(step.start.commit)
            commits: list[Commit] = []
            head = step.head
            while head in unused:
                commits.insert(0, unused.pop(head))
                head = next(iter(commits[0].parents), None)
            if kept := self._kept(commits, before, ours.tree):
                told += [(index, draft) for draft in kept]
            else:
                agents = [made for made in commits if made.id not in self._work.persons_commits]
                news = [made for made in agents if made.message not in said and self._adds_to(made, before)]
                told.append((index, replace(ours, message=_with_messages(news, ours.message))))
            said.update(commit.message for commit in commits)
        return told

    def _agents_commits(self) -> dict[str, Commit]:
        """A commit of another branch is not the agent's, even if it has brought its tree there."""
        repository = self._repository
        work = self._work
        starts = {step.start.commit for step in self._steps if step.start.commit}
        heads = {step.head for step in self._steps if step.head and step.head not in starts}
        heads = {head for head in heads if repository.read_commit(head)}
        if not heads:
            return {}
        ours = [landing.branch for landing in work.landings if landing.branch]
        others = [*(f"--exclude=*/{name}" for name in ours), "--remotes"]
        if work.in_worktree:
            others += [*(f"--exclude={name}" for name in ours), "--branches"]
        listing = repository.git.line("rev-list", "--first-parent", *heads, "--not", *starts, *others, "--")
        commits = filter(None, map(repository.read_commit, listing.split()))
        return {commit.id: commit for commit in commits if commit.committed_at >= int(work.began_at)}

    def _changes_by(self, first: Commit, last: Commit) -> list[FileDifference]:
        parent = self._repository.tree_of(next(iter(first.parents), None))
        return self._objects.differences(parent, last.tree)

    def _adds_to(self, commit: Commit, tree: str) -> bool:
        changes = [change for change in self._changes_by(commit, commit) if self._own.is_work(change.path)]
        is_new = any(self._objects.entry(tree, change.path) != change.new for change in changes)
        return is_new and len(commit.parents) < 2

    def _kept(self, commits: Sequence[Commit], before: str, after: str) -> list[CommitDraft]:
        if not commits or any(len(commit.parents) > 1 for commit in commits):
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


def _with_messages(commits: Sequence[Commit], ours: str) -> str:
    """The agent's first subject stands, since it follows the project's style. Our evidence is added."""
    if not commits:
        return ours
    message = commits[0].message
    for paragraph in [*(commit.message for commit in commits[1:]), ours.partition("\n")[2]]:
        message = _with_paragraph(message, paragraph)
    return message

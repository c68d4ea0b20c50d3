"""Tells a run's work again as commits, as if the work tree had been clean when it began.

Each file goes through a three-way merge. Its base is the file at the baseline; one side is the file as it
was committed, which takes the person's uncommitted edits out; the other is the file as the agent left it.

Two kinds of new file get into no commit, not even one of the agent's own: those that the last tree ignores,
and the person's untracked files, under any name. Paths count from the top of the repository.
"""

import contextlib
import os
import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from loopwatch.base.secrets import mask
from loopwatch.core.model.landing import WhyLeftOut
from loopwatch.landing.repository import Repository
from loopwatch.landing.staging import Staging, rule_files
from loopwatch.workspace import checkout
from loopwatch.workspace.git import to_bytes
from loopwatch.workspace.objects import (
    EMPTY_FILE,
    FILE,
    SYMLINK,
    UNSTORED,
    FileDifference,
    Objects,
    TreeEntry,
    folders_of,
    selector,
)


@dataclass(frozen=True)
class CommitStep:
    snapshot: str
    message: str
    head: str | None = None  # The commit that the work tree was on by then.


@dataclass(frozen=True)
class BranchMaterial:
    """Holds all that a branch is built from. Paths count from the run's folder, and may begin with `../`."""

    base: str | None  # The commit that the run began on.
    baseline: str  # The snapshot that it began on.
    steps: Sequence[CommitStep]
    notes: Collection[str] = ()  # The loop's own files, which are not work.
    personal: Collection[str] = ()  # The person's untracked and ignored files. A folder stands for all in it.
    personal_blobs: Collection[str] = ()  # The content of the ignored ones.
    include: Collection[str] = ()  # The person asked for these as they are, with what is their own.
    put_back: Collection[str] = ()  # Beside the run's folder: laps changed these, and that was undone.
    secrets: Collection[str] = field(default=(), repr=False)


class Replay:
    def __init__(
        self, repository: Repository, shadow: Objects, staging: Staging, work: BranchMaterial
    ) -> None:
        self.commits = 0
        self.entangled: set[str] = set()
        self.left_out: dict[str, WhyLeftOut] = {}
        self._repository = repository
        self._shadow = shadow
        self._staging = staging
        self._work = work
        self._tip = work.base
        self._tree = repository.tree_of(work.base)
        self._seen = [work.base] if work.base else []
        self._committed = repository.objects.entries(self._tree)
        self._baseline = self._files(work.baseline)
        self._last = self._files(work.steps[-1].snapshot)
        self._respelled = self._spelled_otherwise()
        self._wanted = selector(None, self._from_top(work.notes))
        self._included = selector(self._from_top(work.include))
        self._named_personal = selector(self._from_top(work.personal))
        self._personal_blobs = self._blobs_of_the_person()
        self._touched: set[str] = set()
        self._by_agent: set[str] = set()
        self._refused: dict[str, WhyLeftOut] = {}  # Of what the agent committed.
        self._brought: dict[tuple[str, TreeEntry], TreeEntry] = {}
        self._modes_count = repository.git.ask("config", "--bool", "core.fileMode") != "false"

    def build(self) -> str:
        """Gives the last commit. No branch points at it yet."""
        self._staging.set_rules(self._last_rules())
        for step in self._work.steps:
            self._add_commits_up_to(step.head)
            self._add_snapshot(step)
        self.left_out = self._refused | self._left_as_the_person_had_it() | self.left_out
        assert self._tip
        return self._tip

    def _add_commits_up_to(self, head: str | None) -> None:
        """Adds the agent's own commits. One that was pruned is lost, but its work is in the next snapshot."""
        if head is None or head in self._seen or self._repository.resolve(f"{head}^{{commit}}") is None:
            return
        listing = self._repository.git.line(
            "rev-list", "--reverse", "--first-parent", "--parents", head, "--not", *self._seen, "--"
        )
        self._seen.append(head)
        for commit, *parents in map(str.split, listing.splitlines()):
            self._add_commit(commit, parents)

    def _add_snapshot(self, step: CommitStep) -> None:
        repository = self._repository
        files = self._last if step is self._work.steps[-1] else self._files(step.snapshot)
        changed = {path for path, _ in files.items() ^ self._baseline.items()}
        if self._work.include:
            changed.update(filter(self._included, files))
        changed = set(filter(self._wanted, changed))
        paths = {path for path in changed | self._touched if path.startswith(repository.prefix)}
        refused = self._refusals({path: files.get(path) for path in paths})
        taken, edits = {}, {}
        self.left_out = {}
        for path in paths:
            entry = files.get(path)
            why = refused.get(path) or self._beyond_git(path, entry)
            if why is None and path in changed:
                taken[path] = entry
            elif why is None:
                if not os.path.lexists(repository.file(f"{path}/.git")):  # Snapshots have no submodules.
                    edits[path] = self._committed.get(path)
            elif path in changed and path not in self._by_agent and (entry or why == "nested"):
                self.left_out[path] = why
        if step is self._work.steps[-1]:
            edits.update(self._put_back_outside())
        brought = self._bring(taken)
        edits.update(self._without_earlier_edits({path: brought.get(path) for path in taken}))
        before = self._tree
        self._apply(edits)
        message = mask(step.message, self._work.secrets)
        # With `commit = true`, the lap's own commit says all this already.
        if not (self._tip and self._tree == before and self._message_of(self._tip) == message.strip()):
            self._advance(repository.commit(self._tree, self._parents(), to_bytes(message)))

    def _put_back_outside(self) -> dict[str, TreeEntry | None]:
        """A commit of the agent's may hold a change that was undone before the work was measured."""
        paths = self._by_agent.intersection(map(posixpath.normpath, self._from_top(self._work.put_back)))
        self.entangled -= paths
        return {path: self._committed.get(path) for path in paths}

    def _add_commit(self, commit: str, parents: list[str]) -> None:
        repository = self._repository
        tree = repository.tree_of(commit)
        differences = self._changes_of(commit, parents)
        refused = self._refusals({each.path: each.new for each in differences})
        inside, edits = {}, {}
        for each in differences:
            if not self._wanted(each.path):
                continue
            if each.path in refused:
                self._refused[each.path] = refused[each.path]
            elif not each.path.startswith(repository.prefix):
                self.entangled.add(each.path)  # No snapshot says whose edit this is.
                edits[each.path] = each.new
            elif each.stored:
                inside[each.path] = each.new
            else:
                edits[each.path] = each.new
        edits.update(self._without_earlier_edits(inside))
        self._by_agent.update(edits)
        self._apply(edits)
        facts = repository.git(
            "rev-list", "-1", "--no-commit-header", "--date=raw", "--format=%an%n%ae%n%ad%n%B", commit
        )
        name, email, date, message = map(os.fsdecode, facts.split(b"\n", 3))
        masked = mask(message, self._work.secrets)
        new_parents = [*self._parents(), *filter(self._may_be_published, parents[1:])]
        if (self._tree, new_parents, masked) != (tree, parents, message):
            commit = repository.commit(
                self._tree,
                new_parents,
                os.fsencode(masked),
                GIT_AUTHOR_NAME=name or "unknown",
                GIT_AUTHOR_EMAIL=email,
                GIT_AUTHOR_DATE=f"@{date}",
            )
        self._advance(commit)

    def _changes_of(self, commit: str, parents: list[str]) -> list[FileDifference]:
        tree_of = self._repository.tree_of
        return self._repository.objects.differences(tree_of(next(iter(parents), None)), tree_of(commit))

    def _may_be_published(self, merged: str) -> bool:
        """A branch that the agent merged is not told again, so its history is kept whole or not at all."""
        known = ["--remotes", *filter(None, [self._work.base])]
        listing = self._repository.git.line("rev-list", "--parents", merged, "--not", *known, "--")
        for commit, *parents in map(str.split, listing.splitlines()):
            message = self._message_of(commit)
            files = {each.path: each.new for each in self._changes_of(commit, parents) if each.new}
            if self._refusals(files) or mask(message, self._work.secrets) != message:
                return False
        return True

    def _refusals(self, files: Mapping[str, TreeEntry | None]) -> dict[str, WhyLeftOut]:
        """Says which of these may not become tracked, and why.

        What is on the branch already may always go.
        """
        new = {
            path: entry
            for path, entry in files.items()
            if self._as_committed(path) not in self._committed and (entry or path not in self._touched)
        }
        found: dict[str, WhyLeftOut] = dict.fromkeys(self._staging.ignored(new), "ignored")
        for path, entry in new.items():
            # A commit's ids may be SHA-256, where a snapshot's never are, so the last snapshot is asked too.
            versions = (entry, self._last.get(path)) if entry else ()
            is_a_copy = any(each and each.id in self._personal_blobs for each in versions)
            if (is_a_copy or self._named_personal(path)) and not self._included(path):
                found.setdefault(path, "personal")
        return found

    def _beyond_git(self, path: str, entry: TreeEntry | None) -> WhyLeftOut | None:
        if path not in self._committed and path not in self._by_agent and self._is_nested(path):
            return "nested"
        return "large" if entry and entry.mode == UNSTORED else None

    def _is_nested(self, path: str) -> bool:
        held = (self._committed.get(folder) for folder in folders_of(path))
        is_in_a_submodule = any(entry and entry.mode == UNSTORED for entry in held)
        return is_in_a_submodule or self._repository.is_nested(path)

    def _without_earlier_edits(self, files: Mapping[str, TreeEntry | None]) -> dict[str, TreeEntry | None]:
        earlier = {path: self._baseline.get(path) for path in files if not self._included(path)}
        brought = self._bring(earlier)
        edits = {}
        for path, entry in files.items():
            name = self._as_committed(path)
            if path not in earlier or (earlier[path] and path not in brought):
                edits[name] = entry
                continue
            merged, clean = self._repository.objects.merge(
                brought.get(path), self._committed.get(name), entry
            )
            if not clean and entry:
                self.entangled.add(name)
            edits[name] = merged if clean else entry
        return edits

    def _left_as_the_person_had_it(self) -> dict[str, WhyLeftOut]:
        """Returns the files that were the person's before the run.

        The checks ran with them, and the branch is without them.
        """
        differing = {
            path: entry
            for path, entry in self._baseline.items()
            if entry != self._committed.get(path) and path in self._last and self._wanted(path)
            if not (self._included(path) or path in self.entangled or self._is_nested(path))
        }
        tracked = {
            path: entry
            for path, entry in differing.items()
            if path in self._committed and entry.mode != UNSTORED
        }
        ids = self._staging.add(tracked, write=False)
        found: dict[str, WhyLeftOut] = {
            path: "uncommitted" for path in tracked if ids[path] != self._committed[path].id
        }
        for path in differing.keys() - self._committed.keys() - self._respelled.keys():
            if self._named_personal(path):
                found[path] = "personal"
        return found

    def _bring(self, files: Mapping[str, TreeEntry | None]) -> dict[str, TreeEntry]:
        """Returns those of a snapshot's files that are stored, as entries of the repository."""
        stored = {path: entry for path, entry in files.items() if entry and entry.mode != UNSTORED}
        new = {path: entry for path, entry in stored.items() if (path, entry) not in self._brought}
        for path, blob in self._staging.add(new).items():
            mode = new[path].mode
            if mode != SYMLINK and not self._modes_count:
                committed = self._committed.get(path)
                mode = committed.mode if committed and committed.mode != SYMLINK else FILE
            self._brought[path, new[path]] = TreeEntry(mode, blob)
        return {path: self._brought[path, entry] for path, entry in stored.items()}

    def _last_rules(self) -> dict[str, bytes]:
        """Returns the last tree's rule files, and those on the disk that no tree has as they ignore
        themselves.
        """
        repository = self._repository
        kept = {
            path: entry
            for path, entry in self._committed.items()
            if path in self._last or path not in self._baseline
        }
        rules = rule_files(repository.objects, kept) | rule_files(self._shadow, self._last)
        new = self._last.keys() - self._committed.keys()
        for folder in {folder for path in new for folder in folders_of(path)}:
            path = f"{folder}/.gitignore"
            if path not in rules and path not in self._baseline:
                with contextlib.suppress(OSError), open(repository.file(path), "rb") as file:
                    rules[path] = file.read()
        return rules

    def _blobs_of_the_person(self) -> set[str]:
        """Returns content that only their files had.

        An untracked file counts once it has gone from its place.
        """
        blobs, shared = set(self._work.personal_blobs), {EMPTY_FILE}
        for path, entry in self._baseline.items():
            if path in self._committed:
                shared.add(entry.id)
            elif path not in self._last and self._named_personal(path):
                blobs.add(entry.id)
        return blobs - shared

    def _spelled_otherwise(self) -> dict[str, str]:
        """On a disk that ignores case, git may track a file by another spelling than it had at the start."""
        unseen = self._committed.keys() - self._baseline.keys()
        if not unseen or self._repository.git.ask("config", "--bool", "core.ignoreCase") != "true":
            return {}
        by_fold = {checkout.folded(to_bytes(path)): path for path in unseen}
        folds = {
            path: checkout.folded(to_bytes(path)) for path in self._baseline.keys() - self._committed.keys()
        }
        return {path: by_fold[fold] for path, fold in folds.items() if fold in by_fold}

    def _as_committed(self, path: str) -> str:
        return self._respelled.get(path, path)

    def _from_top(self, paths: Iterable[str]) -> list[str]:
        return [self._repository.prefix + path for path in paths]

    def _files(self, snapshot: str) -> dict[str, TreeEntry]:
        prefix = self._repository.prefix
        return {prefix + path: entry for path, entry in self._shadow.entries(snapshot).items()}

    def _message_of(self, commit: str) -> str:
        return self._repository.git.line(
            "rev-list", "-1", "--no-commit-header", "--format=%B", commit
        ).strip()

    def _apply(self, edits: dict[str, TreeEntry | None]) -> None:
        self._touched.update(edits.keys() - self._respelled.values())
        self._touched.update(path for path, name in self._respelled.items() if name in edits)
        self._tree = self._repository.objects.edit(self._tree, edits)

    def _parents(self) -> list[str]:
        return [self._tip] if self._tip else []

    def _advance(self, commit: str) -> None:
        self._tip = commit
        self.commits += 1

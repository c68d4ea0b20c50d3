"""Brings a run's commits into the branch that the person is on, or changes nothing.

`git merge` will not do: after a run in the person's own folder, the work is lying there uncommitted, perhaps
in the same files as edits of their own. So this works in three steps.

1. It makes the new commit, with no index and no work tree.
2. For each file which that commit changes, it works out what the index and the disk should hold, so that what
   was staged stays staged, and what was only edited stays only edited. Any conflict ends it here.
3. It moves the branch, writes the files, and swaps the index in. It holds the index's lock from step 2 on.

Paths count from the top of the repository.
"""

import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.core.model.landing import Merged
from loopwatch.landing.branches import current_branch, is_under_way
from loopwatch.landing.repository import Repository
from loopwatch.workspace.checkout import Spelling, ignores_case
from loopwatch.workspace.git import Git, GitFailed, join, split, to_bytes, to_name
from loopwatch.workspace.objects import (
    EMPTY_FILE,
    UNSTORED,
    FileDifference,
    TreeEntry,
    folders_of,
    set_in_their_index,
)

_LOCK_SECONDS = 3.0


class MergeConflict(BadInput):
    def __init__(self, paths: Collection[str], *, uncommitted: bool) -> None:
        super().__init__("The work conflicts with other changes.")
        self.paths = sorted(paths)
        self.uncommitted = uncommitted  # With the person's files, and not with their commits.


@dataclass(frozen=True)
class Incoming:
    tip: str
    message: str  # For a commit of our own, where the branch cannot simply move forward.
    # The commit that the run's tree was on at the end. The person's branch may have it, and `tip` a copy.
    agents_head: str | None = None
    merged_before: Merged | None = None  # An earlier landing, whose work `tip` tells again.
    # After a run in this very folder: the id of each file's bytes, as they were verified.
    in_the_folder: Mapping[str, str] | None = None


@dataclass
class _Checkout:
    """What is to change in the index and on the disk."""

    index: dict[str, TreeEntry | None] = field(default_factory=dict)
    files: list[FileDifference] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    conflicts: set[str] = field(default_factory=set)


def merge_into_current_branch(repository: Repository, incoming: Incoming) -> Merged:
    branch = current_branch(repository.top)
    if is_under_way(repository):
        raise BadInput("Nothing was merged, because a merge or a rebase is under way. Finish it first.")
    if branch is None:
        raise BadInput("Nothing was merged, because no branch is checked out. Switch to one first.")
    head = repository.resolve("HEAD")
    commit = _merged_commit(repository, head, incoming)
    if commit == head:
        return Merged(branch, commit, incoming.tip, files=0)
    changes = repository.objects.differences(repository.tree_of(head), repository.tree_of(commit))
    with _locked_index(repository) as index:
        checkout = _plan_checkout(repository, index, head, changes, incoming)
        if checkout.conflicts:
            raise MergeConflict(checkout.conflicts, uncommitted=True)
        edits = {to_bytes(path): entry for path, entry in checkout.index.items()}
        set_in_their_index(index, edits, len(commit))
        _move_and_write(repository, f"refs/heads/{branch}", head, commit, checkout.files)
        index.ask("update-index", "-q", "--refresh")
    return Merged(branch, commit, incoming.tip, len(changes), tuple(checkout.edited))


def _merged_commit(repository: Repository, head: str | None, incoming: Incoming) -> str:
    """Gives the commit that the branch is to be on. That is `head` if it has the work already."""
    tip = incoming.tip
    if head is None or repository.is_ancestor(head, tip):
        return tip
    if repository.is_ancestor(tip, head):
        return head
    if shared := _part_on_the_branch(repository, head, incoming):
        # As a second parent, the tip would put those commits into the history twice.
        tree, parents = _merge_file_by_file(repository, shared, head, tip), [head]
    else:
        tree, parents = _merge_as_git_does(repository, head, tip), [head, tip]
    if tree == repository.tree_of(head):
        return head
    return repository.commit(tree, parents, to_bytes(incoming.message))


def _part_on_the_branch(repository: Repository, head: str, incoming: Incoming) -> str | None:
    """Finds a commit whose work the branch has, and which the tip holds under another id."""
    earlier, own = incoming.merged_before, incoming.agents_head
    if earlier and repository.is_ancestor(earlier.commit, head):
        return earlier.tip if repository.resolve(f"{earlier.tip}^{{commit}}") else None
    if not own or not repository.is_ancestor(own, head) or repository.is_ancestor(own, incoming.tip):
        return None
    listing = ("rev-list", "--first-parent", "--no-commit-header", "--format=%H %at %ae %s")
    wanted = repository.git.line(*listing, "-1", own, "--").partition(" ")[2]
    for line in repository.git.line(*listing, incoming.tip, "--not", head, "--").split("\n"):
        commit, _, facts = line.partition(" ")
        if facts == wanted:
            return commit
    return None


def _merge_as_git_does(repository: Repository, head: str, tip: str) -> str:
    """It follows renames and the person's merge drivers, but needs git 2.38."""
    base = repository.git.ask("merge-base", head, tip)
    try:
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        tree, *conflicts = split(repository.git("merge-tree", *options, head, tip, accept=(0, 1)))
    except (GitFailed, ValueError):
        return _merge_file_by_file(repository, base, head, tip)
    if conflicts:
        raise MergeConflict(set(map(to_name, conflicts)), uncommitted=False)
    return tree.decode()


def _merge_file_by_file(repository: Repository, base: str | None, head: str, tip: str) -> str:
    objects, ours = repository.objects, repository.objects.entries(head)
    edits, conflicts = {}, set()
    for each in objects.differences(repository.tree_of(base), repository.tree_of(tip)):
        edits[each.path], clean = objects.merge(each.old, ours.get(each.path), each.new)
        if not clean:
            conflicts.add(each.path)
    conflicts |= _both_file_and_folder({path for path, entry in (ours | edits).items() if entry})
    if conflicts:
        raise MergeConflict(conflicts, uncommitted=False)
    return objects.edit(repository.tree_of(head), edits)


def _both_file_and_folder(paths: set[str]) -> set[str]:
    return {folder for path in paths for folder in folders_of(path)} & paths


def _plan_checkout(
    repository: Repository, index: Git, head: str | None, changes: list[FileDifference], incoming: Incoming
) -> _Checkout:
    staged, sparse = _read_index(index)
    on_disk = _read_disk(repository, head, [each.path for each in changes])
    checkout, merge = _Checkout(), repository.objects.merge
    as_the_run_left_them = repository.objects.entries(incoming.tip)
    for change in changes:
        path, old, new = change.path, change.old, change.new
        present = on_disk.get(path)
        # Unless a commit has changed the file since, the folder's copy is the work, with any later edits.
        holds_the_work = incoming.in_the_folder is not None and new == as_the_run_left_them.get(path)

        was_staged = staged.get(path)
        if old is None and was_staged and was_staged.id == EMPTY_FILE:
            was_staged = None  # It is what `git add --intent-to-add` leaves.
        checkout.index[path], clean = merge(old, was_staged, new)
        if not clean and holds_the_work and was_staged == present:
            checkout.index[path] = was_staged
        elif not clean:
            checkout.conflicts.add(path)

        if path in sparse and present is None:
            continue
        if not change.stored and all(each is None or each.mode == UNSTORED for each in (old, new)):
            continue  # As with git, a submodule's own files are left to `git submodule update`.
        wanted, clean = merge(old, present, new)
        if holds_the_work and (not clean or _is_as_verified(repository, path, incoming)):
            wanted = present
        elif not clean:
            checkout.conflicts.add(path)
        if wanted != present:
            checkout.files.append(FileDifference(path, present, wanted))
        if wanted != new:
            checkout.edited.append(path)
    in_the_index = {path for path, entry in (staged | checkout.index).items() if entry}
    checkout.conflicts |= _both_file_and_folder(in_the_index) | _in_the_way(repository, checkout.files)
    return checkout


def _read_index(index: Git) -> tuple[dict[str, TreeEntry | None], set[str]]:
    """Gives its entries, and the paths that a sparse checkout leaves off the disk."""
    entries: dict[str, TreeEntry | None] = {}
    sparse = set()
    for record in split(index("ls-files", "-stz")):
        facts, _, name = record.partition(b"\t")
        tag, mode, blob, stage = facts.decode().split()
        if stage != "0":
            raise BadInput(f"Nothing was merged, because {to_name(name)} has a conflict. Resolve it first.")
        entries[to_name(name)] = TreeEntry(mode, blob)
        if tag == "S":
            sparse.add(to_name(name))
    return entries, sparse


def _read_disk(repository: Repository, head: str | None, paths: list[str]) -> dict[str, TreeEntry]:
    """Gives those of these files that are there, as `git add` would store them."""
    present = {path for path in paths if repository.has_file(path)}
    if ignores_case(repository.file(""), map(to_bytes, present)):
        spelling = Spelling(repository.file(""))
        exact = {path for path in present if spelling.is_exact(to_bytes(path))}
        # A file that the work only renames is not there under its new name. Any other is in the way.
        folds = {path.casefold() for path in exact}
        present = exact | {path for path in present if path.casefold() not in folds}
    with _scratch_index(repository) as git:
        git("read-tree", repository.tree_of(head))  # For the modes, on a disk that keeps none.
        git("update-index", "--add", "--replace", "-z", "--stdin", feed=join(map(to_bytes, present)))
        entries = repository.objects.entries(git.line("write-tree"))
    return {path: entries[path] for path in present if path in entries}


def _is_as_verified(repository: Repository, path: str, incoming: Incoming) -> bool:
    file = repository.file(path)
    if not incoming.in_the_folder or not os.path.isfile(file) or os.path.islink(file):
        return False
    content = Path(os.fsdecode(file)).read_bytes()
    blob = hashlib.sha1(b"blob %d\0" % len(content) + content, usedforsecurity=False).hexdigest()
    return incoming.in_the_folder.get(path) == blob


def _in_the_way(repository: Repository, files: list[FileDifference]) -> set[str]:
    """Finds files where a folder must go, and the reverse. Git would overwrite those that it ignores."""
    leaving = {repository.file(each.path) for each in files if each.new is None}
    found = set()
    for each in files:
        if each.new is None or each.old is not None:
            continue
        for folder in folders_of(each.path):
            place = repository.file(folder)
            is_a_folder = os.path.isdir(place) and not os.path.islink(place)
            if os.path.lexists(place) and not is_a_folder and place not in leaving:
                found.add(folder)
        for parent, folders, names in os.walk(repository.file(each.path)):
            inside = [os.path.join(parent, name) for name in names]
            inside += filter(os.path.islink, (os.path.join(parent, name) for name in folders))
            if not leaving.issuperset(inside):
                found.add(each.path)
    return found


def _move_and_write(
    repository: Repository, ref: str, head: str | None, commit: str, files: list[FileDifference]
) -> None:
    """Git writes the files, so that filters apply, and so that it refuses one that was edited just now."""
    empty, edit = repository.empty_tree, repository.objects.edit
    before = edit(empty, {each.path: each.old for each in files if each.old})
    after = edit(empty, {each.path: each.new for each in files if each.new})
    with _scratch_index(repository) as git:
        git("read-tree", before)
        git.ask("update-index", "-q", "--refresh")
        git("read-tree", "--dry-run", "-m", "-u", "--no-recurse-submodules", before, after)
        repository.move(ref, commit, head)
        try:
            git("read-tree", "-m", "-u", "--no-recurse-submodules", before, after)
        except GitFailed as error:
            _put_back(repository, git, files, before)
            repository.git("update-ref", *([ref, head] if head else ["-d", ref]), commit)
            raise BadInput(f"Nothing was merged, because a file could not be written ({error}).") from error


def _put_back(repository: Repository, git: Git, files: list[FileDifference], before: str) -> None:
    """Undoes the writes that succeeded, and leaves any file that is neither as it was nor as we wrote it."""
    now = _read_disk(repository, before, [each.path for each in files])
    written = [each for each in files if now.get(each.path) in (each.new, None)]
    for each in written:
        if each.path in now:
            with contextlib.suppress(OSError):
                os.unlink(repository.file(each.path))
    git("read-tree", before)
    paths = join(to_bytes(each.path) for each in written if each.old)
    git("checkout-index", "-z", "--stdin", feed=paths, accept=(0, 1, 128))


@contextlib.contextmanager
def _scratch_index(repository: Repository) -> Iterator[Git]:
    with tempfile.TemporaryDirectory(prefix="loopwatch-") as scratch:
        whole = {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "core.sparseCheckout",
            "GIT_CONFIG_VALUE_0": "0",
        }
        yield repository.git.with_env(GIT_INDEX_FILE=os.path.join(scratch, "index"), **whole)


@contextlib.contextmanager
def _locked_index(repository: Repository) -> Iterator[Git]:
    """Lends a copy of the index, under git's own lock. It replaces the index unless there is an error."""
    index = repository.top / repository.git.line("rev-parse", "--git-path", "index")
    lock = index.with_name(f"{index.name}.lock")
    _take(lock)
    try:
        git = repository.git.with_env(GIT_INDEX_FILE=str(lock))
        if index.exists():
            shutil.copy2(index, lock)  # Git trusts an entry only if it is older than the index.
        else:
            git("read-tree", "--empty")
        yield git
    except BaseException:
        lock.unlink(missing_ok=True)
        raise
    lock.replace(index)


def _take(lock: Path) -> None:
    deadline = time.monotonic() + _LOCK_SECONDS  # Editors hold it for moments at a time.
    while True:
        try:
            return lock.touch(exist_ok=False)
        except FileExistsError:
            if time.monotonic() > deadline:
                raise BadInput(
                    f"Nothing was merged, because another git is at work. If none is, remove {lock}."
                ) from None
            time.sleep(0.1)

"""Brings new commits into the branch that is checked out, and keeps the person's uncommitted work.

`git merge` will not do: after a run in the person's own folder, the work is lying there uncommitted, perhaps
in the same files as edits of their own. So for each file that the commits change, this works out what the
index and the disk should hold: what was staged stays staged, and what was only edited stays only edited.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.text import listed
from loopwatch.core.model.landing import LandingRefusal
from loopwatch.landing.move import Move, open_move, stamp_of
from loopwatch.landing.repository import Repository
from loopwatch.landing.work import NotLanded
from loopwatch.workspace.checkout import Spelling, ignores_case
from loopwatch.workspace.git import Git, join, split, to_bytes, to_name
from loopwatch.workspace.objects import EMPTY_FILE, UNSTORED, FileDifference, TreeEntry, folders_of
from loopwatch.workspace.three_way import merge_note_entries


@dataclass(frozen=True)
class Incoming:
    """Holds new commits, and what is known of the work in them."""

    tip: str
    # Each file as the run found it and as it left it, with the person's edits in both.
    changes: Mapping[str, FileDifference] = field(default_factory=dict)
    own_tree: str | None = None  # The work alone, on the commit that it began on.
    unformatted: str | None = None  # The tip's tree, as it was before the hooks.
    in_this_folder: bool = False  # The run worked here.
    plan: str | None = None
    only_the_index: bool = False  # The files are seen to otherwise, and what is staged in them stays.
    untracked: Collection[str] = ()  # These leave git, and stay on the disk.


@dataclass
class FolderUpdate:
    index: dict[str, TreeEntry | None] = field(default_factory=dict)
    files: list[FileDifference] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)  # These hold edits of the person's, beside the work.
    conflicts: set[str] = field(default_factory=set)


def advance(repository: Repository, ref: str, head: str | None, incoming: Incoming) -> FolderUpdate:
    """Moves the checked-out `ref` from `head` to the tip, or changes nothing."""
    changes = repository.objects.differences(repository.tree_of(head), repository.tree_of(incoming.tip))
    try:
        with open_move(repository) as move:
            stamps = {change.path: stamp_of(repository.file(change.path)) for change in changes}
            update = _plan_update(repository, move, head, changes, incoming)
            if update.conflicts:
                names = listed(sorted(update.conflicts), 20)
                why = f"The work conflicts with your uncommitted changes to {names}."
                raise NotLanded(LandingRefusal("uncommitted", why))
            if ref != "HEAD" and repository.git.ask("symbolic-ref", "--quiet", "HEAD") != ref:
                raise BadInput("Nothing was changed, because another branch was checked out meanwhile.")
            files = {change.path: change.new for change in update.files}
            move.carry_out(ref, head, incoming.tip, index=update.index, files=files, stamps=stamps)
    except BadInput:
        raise
    except (LoopwatchError, OSError) as error:
        raise BadInput(f"Nothing was changed, because a file could not be written ({error}).") from error
    return update


def _plan_update(
    repository: Repository, move: Move, head: str | None, changes: list[FileDifference], incoming: Incoming
) -> FolderUpdate:
    staged, sparse = _read_index(move.copy_of_index())
    paths = [] if incoming.only_the_index else [change.path for change in changes]
    on_disk = _read_disk(repository, move.scratch_index(), head, paths)
    update = FolderUpdate()
    for change in changes:
        path, old, new, *_ = change
        was_staged = staged.get(path)
        present = on_disk.get(path)
        if old is None and was_staged and was_staged.id == EMPTY_FILE:
            was_staged = None  # It is what `git add --intent-to-add` leaves.
        update.index[path], clean = _with_the_work(repository, change, was_staged, incoming)
        if incoming.only_the_index:
            if not clean:
                update.index[path] = was_staged
            continue
        if not clean:
            update.conflicts.add(path)
        if (path in sparse and present is None) or (path in incoming.untracked and new is None):
            continue
        if not change.stored and all(entry is None or entry.mode == UNSTORED for entry in (old, new)):
            continue  # As with git, a submodule's own files are left to `git submodule update`.
        wanted, clean = _with_the_work(repository, change, present, incoming)
        if not clean:
            update.conflicts.add(path)
        if wanted != present:
            update.files.append(FileDifference(path, present, wanted))
        if wanted != new:
            update.edited.append(path)
    in_the_index = {path for path, entry in (staged | update.index).items() if entry}
    folders = {folder for path in in_the_index for folder in folders_of(path)}
    update.conflicts |= (folders & in_the_index) | _in_the_way(repository, update.files)
    return update


def _with_the_work(
    repository: Repository, change: FileDifference, theirs: TreeEntry | None, incoming: Incoming
) -> tuple[TreeEntry | None, bool]:
    """Gives the person's version of a file with the commits' change in it, and whether that fits."""
    objects = repository.objects
    path, old, new, *_ = change
    if theirs in (old, new):
        return new, True
    built = objects.entry(incoming.unformatted, path) if incoming.unformatted else new
    by_laps = incoming.changes.get(path)
    # Unless a commit has changed the file since, theirs is then the work itself, with any later edits.
    is_only_the_work = incoming.own_tree is not None and built == objects.entry(incoming.own_tree, path)
    if by_laps and theirs == by_laps.new and is_only_the_work:
        merged = theirs
        clean = True
    else:
        merged, clean = objects.merge(old, theirs, built)
    if not clean and by_laps and path == incoming.plan:
        merged = merge_note_entries(objects, path, by_laps.old, theirs, by_laps.new)
        clean = True
    if not clean and by_laps and is_only_the_work:
        merged, clean = objects.merge(by_laps.old, theirs, by_laps.new)
    if not clean and incoming.in_this_folder and is_only_the_work:
        merged = theirs
        clean = True
    if not clean:
        return theirs, False
    reformatted, fits = objects.merge(built, merged, new)
    return reformatted if fits else merged, True


def _read_index(index: Git) -> tuple[dict[str, TreeEntry | None], set[str]]:
    """Gives its entries, and the paths that a sparse checkout leaves off the disk."""
    entries: dict[str, TreeEntry | None] = {}
    sparse = set()
    for record in split(index("ls-files", "-stz")):
        facts, _, name = record.partition(b"\t")
        tag, mode, blob, stage = facts.decode().split()
        if stage != "0":
            raise BadInput(f"Nothing was changed, because {to_name(name)} has a conflict. Resolve it first.")
        entries[to_name(name)] = TreeEntry(mode, blob)
        if tag == "S":
            sparse.add(to_name(name))
    return entries, sparse


def _read_disk(repository: Repository, git: Git, head: str | None, paths: list[str]) -> dict[str, TreeEntry]:
    """Gives those of these files that are there, as `git add` would store them."""
    present = {path for path in paths if repository.has_file(path)}
    if ignores_case(repository.file(""), map(to_bytes, present)):
        spelling = Spelling(repository.file(""))
        exact = {path for path in present if spelling.is_exact(to_bytes(path))}
        # A file that the work only renames is not there under its new name. Any other is in the way.
        folds = {path.casefold() for path in exact}
        present = exact | {path for path in present if path.casefold() not in folds}
    if not present:
        return {}
    git("read-tree", repository.tree_of(head))  # For the modes, on a disk that keeps none.
    git("update-index", "--add", "--replace", "-z", "--stdin", feed=join(map(to_bytes, present)))
    tree = git.line("write-tree")
    return {path: entry for path in present if (entry := repository.objects.entry(tree, path))}


def _in_the_way(repository: Repository, files: list[FileDifference]) -> set[str]:
    """Finds files where a folder must go, and the reverse. Git would overwrite those that it ignores."""
    leaving = {repository.file(change.path) for change in files if change.new is None}
    found = set()
    for change in files:
        if change.new is None or change.old is not None:
            continue
        for folder in folders_of(change.path):
            place = repository.file(folder)
            is_a_folder = os.path.isdir(place) and not os.path.islink(place)
            if os.path.lexists(place) and not is_a_folder and place not in leaving:
                found.add(folder)
        for parent, folders, names in os.walk(repository.file(change.path)):
            inside = [os.path.join(parent, name) for name in names]
            inside += filter(os.path.islink, (os.path.join(parent, name) for name in folders))
            if not leaving.issuperset(inside):
                found.add(change.path)
    return found

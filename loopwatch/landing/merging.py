"""Brings new commits into the branch that is checked out, and keeps the person's uncommitted work.

`git merge` will not do: after a run in the person's own folder, the work is lying there uncommitted, perhaps
in the same files as edits of their own. So for each file that the commits change, this works out what the
index and the disk should hold: what was staged stays staged, and what was only edited stays only edited.
"""

import functools
import os
from collections.abc import Collection, Iterator, Mapping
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
            update = _Planner(repository, move, head, changes, incoming).plan()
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


@dataclass
class _Versions:
    """Holds the person's files in one place: the index, or the disk."""

    entries: Mapping[str, TreeEntry | None]
    # What to put at both names of each renamed file that they had edited.
    carried: dict[str, TreeEntry | None] = field(default_factory=dict)


class _Planner:
    """Works out what the index and the disk should hold for each file that the commits change."""

    def __init__(
        self,
        repository: Repository,
        move: Move,
        head: str | None,
        changes: list[FileDifference],
        incoming: Incoming,
    ) -> None:
        self._repository = repository
        self._objects = repository.objects
        self._head = head
        self._changes = {change.path: change for change in changes}
        self._incoming = incoming
        staged, self._sparse = _read_index(move.copy_of_index())
        self._staged = _Versions(staged)
        paths = [] if incoming.only_the_index else list(self._changes)
        self._on_disk = _Versions(_read_disk(repository, move.scratch_index(), head, paths))
        self._update = FolderUpdate()

    def plan(self) -> FolderUpdate:
        update = self._update
        if not self._incoming.only_the_index:
            self._carry_edits_along_renames(self._staged)
            self._carry_edits_along_renames(self._on_disk)
        for change in self._changes.values():
            self._plan_index(change)
            if self._is_for_the_disk(change):
                self._plan_file(change)
        in_the_index = {path for path, entry in {**self._staged.entries, **update.index}.items() if entry}
        folders = {folder for path in in_the_index for folder in folders_of(path)}
        update.conflicts |= folders & in_the_index
        update.conflicts |= _in_the_way(self._repository, update.files)
        return update

    def _plan_index(self, change: FileDifference) -> None:
        path = change.path
        if path in self._staged.carried:
            self._update.index[path] = self._staged.carried[path]
            return
        staged = self._staged.entries.get(path)
        if change.old is None and staged and staged.id == EMPTY_FILE:
            staged = None  # It is what `git add --intent-to-add` leaves.
        self._update.index[path], fits = self._with_the_work(change, staged)
        if not fits and not self._incoming.only_the_index:
            self._update.conflicts.add(path)

    def _is_for_the_disk(self, change: FileDifference) -> bool:
        if self._incoming.only_the_index:
            return False
        if change.path in self._sparse and change.path not in self._on_disk.entries:
            return False
        if change.path in self._incoming.untracked and change.new is None:
            return False
        # As with git, a submodule's own files are left to `git submodule update`.
        return any(entry and entry.mode != UNSTORED for entry in (change.old, change.new))

    def _plan_file(self, change: FileDifference) -> None:
        path = change.path
        present = self._on_disk.entries.get(path)
        if path in self._on_disk.carried:
            wanted = self._on_disk.carried[path]
        else:
            wanted, fits = self._with_the_work(change, present)
            if not fits:
                self._update.conflicts.add(path)
        if wanted != present:
            self._update.files.append(FileDifference(path, present, wanted))
        if wanted != change.new:
            self._update.edited.append(path)

    def _with_the_work(
        self, change: FileDifference, theirs: TreeEntry | None
    ) -> tuple[TreeEntry | None, bool]:
        """Gives the person's version of a file with the commits' change in it, and whether that fits."""
        if theirs in (change.old, change.new):
            return change.new, True
        merged, fits = self._merge(change, theirs, self._incoming.changes.get(change.path))
        if not fits and self._incoming.in_this_folder and self._is_only_the_work(change):
            merged, fits = theirs, True  # Theirs is the work itself, with later edits.
        if not fits:
            return theirs, False
        return self._reformatted(change, merged), True

    def _merge(
        self, change: FileDifference, theirs: TreeEntry | None, by_laps: FileDifference | None
    ) -> tuple[TreeEntry | None, bool]:
        """Merges the commits' change into their file or, failing that, the change as the laps made it."""
        objects = self._objects
        is_only_the_work = self._is_only_the_work(change)
        if by_laps and is_only_the_work and theirs == by_laps.new:
            return theirs, True
        merged, fits = objects.merge(change.old, theirs, self._before_hooks(change))
        if fits or by_laps is None:
            return merged, fits
        if change.path == self._incoming.plan:
            return merge_note_entries(objects, change.path, by_laps.old, theirs, by_laps.new), True
        if is_only_the_work:
            return objects.merge(by_laps.old, theirs, by_laps.new)
        return merged, False

    def _before_hooks(self, change: FileDifference) -> TreeEntry | None:
        unformatted = self._incoming.unformatted
        return self._objects.entry(unformatted, change.path) if unformatted else change.new

    def _is_only_the_work(self, change: FileDifference) -> bool:
        """Tells whether no other commit has changed the file since the run began."""
        own_tree = self._incoming.own_tree
        if own_tree is None:
            return False
        return self._before_hooks(change) == self._objects.entry(own_tree, change.path)

    def _reformatted(self, change: FileDifference, merged: TreeEntry | None) -> TreeEntry | None:
        """Makes the hooks' changes in the merged file too, if they fit."""
        reformatted, fits = self._objects.merge(self._before_hooks(change), merged, change.new)
        return reformatted if fits else merged

    def _carry_edits_along_renames(self, versions: _Versions) -> None:
        """Takes an edit of a file that the work has renamed to its new name, as a stash and a pop would."""
        for gone in self._changes.values():
            theirs = versions.entries.get(gone.path)
            if gone.new or theirs in (None, gone.old) or gone.path in self._incoming.untracked:
                continue
            new_name = self._renames.get(gone.path)
            if new_name is None or versions.entries.get(new_name):
                continue
            renamed = self._changes[new_name]._replace(old=gone.old)
            merged, fits = self._merge(renamed, theirs, self._rename_by_laps(gone.path, new_name))
            if fits:
                versions.carried |= {gone.path: None, new_name: self._reformatted(renamed, merged)}
            elif not self._incoming.in_this_folder:
                self._update.conflicts.add(gone.path)

    def _rename_by_laps(self, old_name: str, new_name: str) -> FileDifference | None:
        by_laps = self._incoming.changes
        if old_name in by_laps and new_name in by_laps:
            return by_laps[new_name]._replace(old=by_laps[old_name].old)
        return None

    @functools.cached_property
    def _renames(self) -> dict[str, str]:
        """Returns each renamed file's new name, by its old one."""
        trees = map(self._repository.tree_of, (self._head, self._incoming.tip))
        options = ("-r", "-z", "--find-renames", "--diff-filter=R", "--name-status")
        records = [to_name(record) for record in split(self._repository.git("diff-tree", *options, *trees))]
        return dict(zip(records[1::3], records[2::3], strict=True))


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
    present = _present(repository, paths)
    if not present:
        return {}
    git("read-tree", repository.tree_of(head))  # For the modes, on a disk that keeps none.
    git("update-index", "--add", "--replace", "-z", "--stdin", feed=join(map(to_bytes, present)))
    tree = git.line("write-tree")
    return {path: entry for path in present if (entry := repository.objects.entry(tree, path))}


def _present(repository: Repository, paths: list[str]) -> set[str]:
    present = set(filter(repository.has_file, paths))
    if not ignores_case(repository.file(""), map(to_bytes, present)):
        return present
    spelling = Spelling(repository.file(""))
    exact = {path for path in present if spelling.is_exact(to_bytes(path))}
    # A file that the work only renames is not there under its new name. Any other is in the way.
    folds = {path.casefold() for path in exact}
    return exact | {path for path in present if path.casefold() not in folds}


def _in_the_way(repository: Repository, files: list[FileDifference]) -> set[str]:
    """Finds files where a folder must go, and the reverse. Git would overwrite those that it ignores."""
    leaving = {repository.file(change.path) for change in files if change.new is None}
    arriving = [change.path for change in files if change.new and change.old is None]
    found = set()
    for path in arriving:
        for folder in folders_of(path):
            place = repository.file(folder)
            if stamp_of(place) and place not in leaving:
                found.add(folder)
        if not leaving.issuperset(_files_under(repository.file(path))):
            found.add(path)
    return found


def _files_under(folder: bytes) -> Iterator[bytes]:
    """A link to a folder counts as a file."""
    for parent, folders, names in os.walk(folder):
        yield from (os.path.join(parent, name) for name in names)
        yield from filter(os.path.islink, (os.path.join(parent, name) for name in folders))

"""Finds work of the person's that is no longer there, and brings back what has a copy."""

import contextlib
import functools
import os
import stat
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from loopwatch.base.errors import LoopwatchError
from loopwatch.core.rules.lost_edits import PASSAGE_LINES, is_lost
from loopwatch.store.folder import RunFolder
from loopwatch.workspace import checkout, ignored_files, own_work
from loopwatch.workspace.git import GitFailed, to_bytes, to_name, user_git
from loopwatch.workspace.objects import FILE, UNSTORED, FileDifference, TreeEntry, folders_of
from loopwatch.workspace.own_work import Belongings
from loopwatch.workspace.snapshot_scan import FILE_CAP_BYTES, moved_files
from loopwatch.workspace.snapshots import Snapshots

_MOST_SEARCHED = 500  # Of the changed files in which a lost passage is looked for.

LossKind = Literal["edits", "untracked", "ignored", "stash", "repository", "history"]


@dataclass(frozen=True)
class Loss:
    kind: LossKind
    name: str  # A path, or a stash's commit.
    copy: str | None = None  # A blob in the shadow, or the stash's commit. None: it cannot be brought back.
    what: str = ""  # For what `history` found: completes "The agent …".
    is_rewritten: bool = False  # An ignored file that is still there, with other content.


class Losses:
    """`origin` is where the person's repository is now, and `base` the commit that the run began on."""

    def __init__(
        self, folder: RunFolder, snapshots: Snapshots, mine: Belongings, origin: Path, base: str | None
    ) -> None:
        self._folder = folder
        self._snapshots = snapshots
        self._mine = mine
        self._origin = origin
        self._base = base

    def in_files(self, reference: str, now: str, passage_lines: int = PASSAGE_LINES) -> Iterator[Loss]:
        """Yields uncommitted edits and untracked files that `reference` has, and `now` has nowhere."""
        mine = self._mine
        if not (mine.edited or mine.untracked):
            return
        differences = self._snapshots.objects.differences(reference, now)
        arrived = {change.new.id for change in differences if change.new}
        written = functools.cache(lambda: self._lines_written(differences))

        def has_gone(path: str, old: TreeEntry, new: TreeEntry | None) -> bool:
            if old.mode == UNSTORED or (new and new.mode == UNSTORED):
                return new is None  # It is too large to compare.
            versions = (self._committed(path), self._read(old), self._read(new))
            if not is_lost(*versions, (), passage_lines):
                return False
            elsewhere = set().union(*(lines for other, lines in written().items() if other != path))
            return is_lost(*versions, elsewhere, passage_lines)

        for path, old, new, *_ in differences:
            is_mine = path in mine.edited or path in mine.untracked
            if is_mine and old and old.id not in arrived and has_gone(path, old, new):
                copy = None if old.mode == UNSTORED else old.id
                yield Loss("edits" if path in mine.edited else "untracked", path, copy)

    def in_ignored(self) -> Iterator[Loss]:
        """Yields ignored files that were deleted or wiped. One that was moved or added to is not lost."""
        snapshots = self._snapshots
        if not (changed := own_work.changed_ignored(snapshots)):
            return
        known = ignored_files.load(snapshots.shadow)
        root = snapshots.file("")
        others = own_work.look_at_ignored(snapshots).files.keys() - known.keys()
        moved = set(ignored_files.origins(root, known, [*others, *moved_files(snapshots.shadow)]).values())
        for path in sorted(set(changed) - moved):
            was = known[path]
            status = ignored_files.status_of(root + path)
            if was.size and self._is_wiped(root + path, was, status):
                is_rewritten = bool(status and status.st_size and stat.S_ISREG(status.st_mode))
                yield Loss("ignored", to_name(path), was.copy, is_rewritten=is_rewritten)

    def in_stashes(self) -> Iterator[Loss]:
        mine = self._mine
        if mine.git_dir and mine.stashes:
            for commit in sorted(mine.stashes.keys() - own_work.stashes_of(self._origin).keys()):
                has_copy = own_work.stash_copy(self._folder, commit).exists()
                yield Loss("stash", commit, commit if has_copy else None)

    def is_applied(self, stash: str) -> bool:
        """Tells whether the person's own folder has a stash's changes, as after `git stash pop` there."""
        git = user_git(self._origin)
        try:
            patch = git("diff-tree", "-p", "--binary", f"{stash}^", stash)
            if git.ask("rev-parse", "--verify", "--quiet", f"{stash}^3"):  # Its untracked files.
                patch += git("diff-tree", "-p", "--binary", "--root", "--no-commit-id", f"{stash}^3")
            git("-C", git.line("rev-parse", "--show-toplevel"), "apply", "--check", "--reverse", feed=patch)
        except GitFailed:
            return False
        return True

    def with_edits_back(self, now: str, reference: str, paths: Collection[str]) -> str:
        """Returns `now`, with the person's edits to these files made again.

        Where both cannot stand, theirs do.
        """
        objects = self._snapshots.objects
        edits = {}
        for path, theirs, ours, *_ in objects.differences(reference, now):
            if path in paths and theirs and theirs.mode != UNSTORED:
                edits[path] = theirs
                if ours and (committed := self._committed(path)) is not None:
                    merged, clean = objects.merge(
                        TreeEntry(theirs.mode, objects.write(committed)), ours, theirs
                    )
                    edits[path] = merged if clean and merged else theirs
        return objects.edit(now, edits)

    def bring_back_ignored(self, path: str) -> None:
        """Whatever has taken its place is in no snapshot, so that is kept beside it."""
        snapshots = self._snapshots
        was = ignored_files.load(snapshots.shadow)[to_bytes(path)]
        assert was.copy
        try:
            aside = f"{path}.from-lap"
            while not checkout.make_way(snapshots.tree, path):
                if os.path.lexists(snapshots.file(aside)):
                    aside += "+"
                elif not checkout.move(snapshots.tree, path, aside):
                    raise LoopwatchError(f"Something is in the way of {path}. Move it, then try again.")
            checkout.put(snapshots.tree, path, FILE, snapshots.objects.read(was.copy), was.permissions)
        except OSError as error:
            raise LoopwatchError(f"Could not put back {path}: {error.strerror}.") from error

    def bring_back_stash(self, commit: str) -> None:
        git = user_git(self._origin)
        git("unpack-objects", "-q", feed=own_work.stash_copy(self._folder, commit).read_bytes())
        git("stash", "store", "--quiet", "--message", to_bytes(self._mine.stashes[commit]), commit)

    def _is_wiped(self, file: bytes, was: ignored_files.IgnoredFile, status: os.stat_result | None) -> bool:
        if status is None or status.st_size == 0 or stat.S_ISDIR(status.st_mode):
            return True
        if was.copy is None or status.st_size > FILE_CAP_BYTES or not stat.S_ISREG(status.st_mode):
            return False
        old = self._snapshots.objects.read(was.copy)
        if b"\0" in old[:8000]:
            return False  # A database changes whenever it is used.
        with contextlib.suppress(OSError), open(file, "rb") as content:
            # A key that is replaced by a placeholder still looks much the same, so only exact lines count.
            lines = set(filter(None, old.splitlines()))
            return len(lines - set(content.read().splitlines())) * 2 > len(lines)
        return False

    def _lines_written(self, differences: list[FileDifference]) -> dict[str, set[bytes]]:
        changed = [change for change in differences if change.new and change.stored][:_MOST_SEARCHED]
        blobs = [entry.id for change in changed for entry in (change.new, change.old) if entry]
        contents = self._snapshots.objects.read_each(blobs)
        found = {}
        for change in changed:
            found[change.path] = set(map(bytes.strip, next(contents).splitlines()))
            if change.old:
                found[change.path] -= set(map(bytes.strip, next(contents).splitlines()))
        return found

    def _committed(self, path: str) -> bytes | None:
        if self._base is None or path not in self._mine.edited:
            return None
        place = next((folder for folder in reversed(folders_of(path)) if folder in self._mine.nested), "")
        commit = self._mine.nested.get(place, self._base)
        inside = path.removeprefix(f"{place}/")
        git = user_git(self._origin / os.fsdecode(to_bytes(place)))
        try:
            return git("cat-file", "--filters", to_bytes(f"{commit}:./{inside}"))
        except LoopwatchError:
            return None

    def _read(self, entry: TreeEntry | None) -> bytes | None:
        return self._snapshots.objects.read(entry.id) if entry else None

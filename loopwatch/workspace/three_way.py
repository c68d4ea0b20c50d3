"""Merges two trees that came from one: for workers, a graph's joins, catching up and landing.

Files merge as git would merge them, with renames followed. Before git 2.38 they merge one by one, and a
rename on one side conflicts with a change on the other. A plan and notes never conflict.

The same merge makes one change again, or takes it back, in a snapshot that has moved on since.
"""

import contextlib
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from loopwatch.core.rules.line_changes import lines_of, make_again
from loopwatch.core.rules.note_merging import merge_note
from loopwatch.workspace import checkout
from loopwatch.workspace.git import Git, GitFailed, split, to_name
from loopwatch.workspace.objects import FILE, PROGRAM, FileDifference, Objects, TreeEntry, folders_of
from loopwatch.workspace.snapshots import MergeResult, Snapshots

_LABELS = ("ours", "theirs")
_NOBODY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "loopwatch"), ("EMAIL", "loopwatch@localhost"), ("DATE", "@0 +0000"))
}


def merge_work(
    snapshots: Snapshots,
    base: str,
    ours: str,
    theirs: str,
    *,
    plan: str | None = None,
    notes: Collection[str] = (),
    markers: bool = False,
    labels: tuple[str, str] = _LABELS,
) -> MergeResult:
    """Merges three snapshots of one shadow. It writes no file."""
    lenient = [*notes, plan] if plan else notes
    return merge_trees(snapshots.objects, base, ours, theirs, lenient, markers=markers, labels=labels)


def merge_trees(
    objects: Objects,
    base: str,
    ours: str,
    theirs: str,
    notes: Collection[str] = (),
    *,
    markers: bool = False,
    labels: tuple[str, str] = _LABELS,
) -> MergeResult:
    """Merges two trees that came from `base`. `notes` never conflict.

    A file in conflict is as in `ours` or, with `markers`, as git would leave it.
    """
    if base == ours:
        return MergeResult(theirs, ())
    our_files = _new_sides(objects.differences(base, ours))
    their_changes = objects.differences(base, theirs)
    their_files = _new_sides(their_changes)
    shared = {path for path in our_files.keys() & their_files.keys() if our_files[path] != their_files[path]}
    shared_notes = shared.intersection(notes)
    settled = {}
    for path, old, new, *_ in their_changes:
        if path in shared_notes:
            settled[path] = merge_note_entries(objects, path, old, our_files[path], new)
    clashes = _file_against_folder(our_files, their_files)
    if not clashes and shared == shared_notes:
        return MergeResult(objects.edit(ours, their_files | settled), ())
    ours = objects.edit(ours, settled)
    theirs = objects.edit(theirs, settled)
    try:
        tree, conflicts = _merge_with_git(objects, base, ours, theirs, labels, shared)
    except (GitFailed, ValueError):
        tree, conflicts = _merge_file_by_file(objects, base, ours, theirs, clashes)
    if conflicts and not markers:
        tree = _with_files_of(objects, tree, ours, conflicts)
    return MergeResult(tree, tuple(sorted(conflicts)))


def _new_sides(changes: list[FileDifference]) -> dict[str, TreeEntry | None]:
    return {change.path: change.new for change in changes}


def _with_files_of(objects: Objects, tree: str, other: str, paths: set[str]) -> str:
    differing = _new_sides(objects.differences(tree, other))
    return objects.edit(tree, {path: differing[path] for path in paths & differing.keys()})


def merge_note_entries(
    objects: Objects, path: str, base: TreeEntry | None, ours: TreeEntry | None, theirs: TreeEntry | None
) -> TreeEntry | None:
    if base == ours:
        return theirs
    if theirs in (base, ours):
        return ours
    texts = _texts(objects, base, ours, theirs)
    if ours is None or theirs is None or texts is None:
        return ours or theirs
    return TreeEntry(ours.mode, objects.write(merge_note(path, *texts)))


def merge_closely(
    objects: Objects, base: TreeEntry | None, ours: TreeEntry | None, theirs: TreeEntry | None
) -> TreeEntry | None:
    """Merges changes to neighbouring lines, which git will not. It gives None if they share a line."""
    texts = _texts(objects, base, ours, theirs)
    if ours is None or texts is None:
        return None
    old, our_lines, their_lines = map(lines_of, texts)
    lines = make_again(old, their_lines, our_lines)
    return None if lines is None else TreeEntry(ours.mode, objects.write(b"".join(lines)))


def _texts(objects: Objects, *entries: TreeEntry | None) -> list[bytes] | None:
    if any(entry and entry.mode not in (FILE, PROGRAM) for entry in entries):
        return None
    contents = [objects.read(entry.id) if entry else b"" for entry in entries]
    return None if any(b"\0" in content for content in contents) else contents


def _file_against_folder(ours: dict[str, TreeEntry | None], theirs: dict[str, TreeEntry | None]) -> set[str]:
    """Returns their files that would take the place of a folder of ours, or lie under a file of ours."""
    our_files = {path for path, entry in ours.items() if entry}
    our_folders = {folder for path in our_files for folder in folders_of(path)}
    return {
        path
        for path, entry in theirs.items()
        if entry and (path in our_folders or our_files.intersection(folders_of(path)))
    }


def _merge_with_git(
    objects: Objects, base: str, ours: str, theirs: str, labels: tuple[str, str], shared: set[str]
) -> tuple[str, set[str]]:
    git = objects.git.with_env(**_NOBODY)
    root = git.line("commit-tree", "--no-gpg-sign", "-m", "base", base)
    sides = [
        git.line("commit-tree", "--no-gpg-sign", "-m", "side", "-p", root, tree) for tree in (ours, theirs)
    ]
    options = ("--write-tree", "--name-only", "--no-messages", "-z")
    with _reading_attributes(Objects(git), ours, shared) as merging_git:
        merged, *names = split(merging_git("merge-tree", *options, *sides, accept=(0, 1)))
    tree = merged.decode()
    conflicts = set(map(to_name, names))
    if not conflicts:
        return tree, conflicts
    # Git names the sides by their commits, in the markers and in the name of a file that it moved aside.
    edits: dict[str, TreeEntry | None] = {}
    for path, _, entry, *_ in objects.differences(ours, tree):
        if path in conflicts and path.endswith(tuple(sides)):
            edits[path] = None
        elif path in conflicts and entry and entry.mode in (FILE, PROGRAM):
            content = objects.read(entry.id)
            for side, label in zip(sides, labels, strict=True):
                content = content.replace(side.encode(), label.encode())
            edits[path] = TreeEntry(entry.mode, objects.write(content.replace(root.encode(), b"base")))
    aside = re.compile(f"~({'|'.join(sides)})$")
    return objects.edit(tree, edits), {aside.sub("", path) for path in conflicts}


@contextlib.contextmanager
def _reading_attributes(objects: Objects, tree: str, paths: set[str]) -> Iterator[Git]:
    """Yields a git that sees attributes such as `merge=union`. A shadow needs a scratch work tree for it."""
    if "GIT_DIR" not in objects.git.env:
        yield objects.git
        return
    wanted = {
        ".gitattributes",
        *(f"{folder}/.gitattributes" for path in paths for folder in folders_of(path)),
    }
    with tempfile.TemporaryDirectory(prefix="loopwatch-") as scratch:
        for path, entry in objects.entries(tree, *wanted).items():
            if entry.mode in (FILE, PROGRAM):
                checkout.put(Path(scratch), path, FILE, objects.read(entry.id))
        yield replace(objects.git, cwd=Path(scratch)).with_env(GIT_WORK_TREE=scratch)


def _merge_file_by_file(
    objects: Objects, base: str, ours: str, theirs: str, clashes: set[str]
) -> tuple[str, set[str]]:
    our_files = _new_sides(objects.differences(base, ours))
    edits = {}
    conflicts = set(clashes)
    for path, old, new, *_ in objects.differences(base, theirs):
        if path not in clashes:
            edits[path], clean = objects.merge(old, our_files.get(path, old), new)
            if not clean:
                conflicts.add(path)
    return objects.edit(ours, edits), conflicts


def carry_over(snapshots: Snapshots, old: str, new: str, paths: Collection[str], onto: str) -> MergeResult:
    """Changes these files in `onto` as they changed from `old` to `new`. One in conflict stays as it is."""
    objects = snapshots.objects
    merged = snapshots.merge(old, onto, snapshots.graft(old, new, paths))
    if not merged.conflicts:
        return merged
    bases, wanted, present = (objects.entries(tree, *merged.conflicts) for tree in (old, new, onto))
    edits: dict[str, TreeEntry | None] = {}
    for path in merged.conflicts:
        if entry := merge_closely(objects, bases.get(path), present.get(path), wanted.get(path)):
            edits[path] = entry
    conflicts = tuple(path for path in merged.conflicts if path not in edits)
    return MergeResult(objects.edit(snapshots.graft(merged.snapshot, onto, conflicts), edits), conflicts)


def stacked(snapshots: Snapshots, spans: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """Lays changes on top of each other, less any between them, and gives the trees before and after."""
    first, new = spans[0]
    for before, after in spans[1:]:
        merged = snapshots.merge(before, new, after)
        new = snapshots.graft(merged.snapshot, after, merged.conflicts)
    return first, new

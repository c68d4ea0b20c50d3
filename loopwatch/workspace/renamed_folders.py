"""Takes ignored files along when a restore undoes the renaming of their folder.

A file that is ignored under both names is in no snapshot, so a restore alone would leave it behind in a
folder that holds nothing else. Both names are remembered, so that undoing the restore moves it again.
"""

import contextlib
import os

from loopwatch.store.folder import write_private
from loopwatch.workspace import checkout, ignored_files, own_work
from loopwatch.workspace.git import join, split, to_name
from loopwatch.workspace.objects import folders_of
from loopwatch.workspace.snapshots import Snapshots

_FILE = "renamed-ignored"


def follow_folders(snapshots: Snapshots, restored: str) -> None:
    """Call it once the tree has been put back to the snapshot `restored`."""
    names = _both_names(snapshots)
    if not names:
        return
    folders = {folder for path in snapshots.files(restored) for folder in folders_of(path)}
    for first, second in names:
        for old, new in ((first, second), (second, first)):
            old_folder, new_folder = _renamed_part(old, new)
            if new_folder in folders and old_folder not in folders and os.path.lexists(snapshots.file(old)):
                with contextlib.suppress(OSError):  # It stays where it is, which loses nothing.
                    checkout.move(snapshots.tree, old, new)


def _both_names(snapshots: Snapshots) -> set[tuple[str, str]]:
    file = snapshots.shadow / _FILE
    records = split(file.read_bytes()) if file.exists() else []
    pairs = set(zip(records[::2], records[1::2], strict=True))
    if own_work.changed_ignored(snapshots):
        known = ignored_files.load(snapshots.shadow)
        others = own_work.look_at_ignored(snapshots).files.keys() - known.keys()
        pairs.update(ignored_files.origins(snapshots.file(""), known, others).items())
        write_private(file, join(name for pair in pairs for name in pair))
    return {(to_name(first), to_name(second)) for first, second in pairs}


def _renamed_part(old: str, new: str) -> tuple[str, str]:
    """Returns two paths without the ending that they share: "a/db/dev" and "b/db/dev" give "a" and "b"."""
    old_parts = old.split("/")
    new_parts = new.split("/")
    while len(old_parts) > 1 and len(new_parts) > 1 and old_parts[-1] == new_parts[-1]:
        old_parts.pop()
        new_parts.pop()
    return "/".join(old_parts), "/".join(new_parts)

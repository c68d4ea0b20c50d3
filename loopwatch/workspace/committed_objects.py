"""Gives a new shadow a head start: a copy of the objects that the person's repository has for the tree.

The first snapshot still reads and hashes every file. But git need not compress a file, or write a folder,
that it finds in the copy, and that is most of the work. Nothing is linked or borrowed for longer than the
copying takes, so what happens to the repository afterwards cannot harm a snapshot.
"""

import os
from pathlib import Path

from loopwatch.base.size_limits import STORED_FILE_BYTES, STORED_SCAN_BYTES
from loopwatch.workspace.git import Git, GitFailed, split, user_git
from loopwatch.workspace.ignored_files import status_of


def copy_committed(git: Git, tree: Path) -> list[bytes]:
    """Returns the files whose committed content was copied. Where git cannot copy it, there are none."""
    try:
        question = ("rev-parse", "HEAD:./", "--path-format=absolute", "--git-path", "objects")
        top, _, store = user_git(tree).line(*question).partition("\n")
        lent = borrowing(git, Path(store))
        objects, paths = _likely_in_use(lent("ls-tree", "-rtlz", top), os.fsencode(tree) + b"/")
        target = str(git.cwd / "objects/pack/pack")
        lent("pack-objects", "-q", "--window=0", target, feed=b"\n".join([top.encode(), *objects, b""]))
    except GitFailed:
        return []
    return paths


def borrowing(git: Git, store: Path) -> Git:
    """Returns a shadow's git that can also read the objects of another store.

    Git drafts a pack in its own object folder, so that must be ours, with the other only lent.
    """
    escaped = str(store).replace("\\", "\\\\").replace('"', '\\"')
    return git.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{escaped}"')


def _likely_in_use(listing: bytes, root: bytes) -> tuple[list[bytes], list[bytes]]:
    """Picks the folders, and the files that have their committed size. Returns their ids, and those files.

    That leaves out what a sparse checkout lacks, and what a filter or a change of line ends has rewritten.
    """
    objects = []
    paths = []
    room = STORED_SCAN_BYTES
    for record in split(listing):
        facts, _, path = record.partition(b"\t")
        _, kind, object_id, size = facts.split()
        status = status_of(root + path)
        if status is None:
            continue
        if kind == b"tree":
            objects.append(object_id)
        elif size == b"%d" % status.st_size and status.st_size <= min(STORED_FILE_BYTES, room):
            objects.append(object_id)
            paths.append(path)
            room -= status.st_size
    return objects, paths

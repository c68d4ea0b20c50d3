"""Reads and writes git's trees and blobs, with no work tree and no lasting index.

A new shadow gets a head start: a copy of the objects that the person's repository has for the tree.
The first snapshot still reads and hashes every file. But git need not compress a file, or write a folder,
that it finds in the copy, and that is most of the work. Nothing is linked or borrowed for longer than the
copying takes, so what happens to the repository afterwards cannot harm a snapshot.
"""

import os
import posixpath
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from loopwatch.base.size_limits import STORED_FILE_BYTES, STORED_SCAN_BYTES
from loopwatch.workspace.git import Git, GitFailed, join, split, to_bytes, to_name, user_git
from loopwatch.workspace.ignored_files import status_of

MOST_LOOSE_FILES = 200  # One pack is far quicker to write than thousands of loose objects.


def copy_committed(git: Git, tree: Path) -> list[bytes]:
    """Returns the files whose committed content was copied: none if they are few, or git cannot copy them."""
    try:
        question = ("rev-parse", "HEAD:./", "--path-format=absolute", "--git-path", "objects")
        top, _, store = user_git(tree).line(*question).partition("\n")
        lent = borrowing(git, Path(store))
        objects, paths = _likely_in_use(lent("ls-tree", "-rtlz", top), os.fsencode(tree) + b"/")
        if len(paths) <= MOST_LOOSE_FILES:
            return []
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


FILE, PROGRAM, SYMLINK = "100644", "100755", "120000"
# An entry of this mode names an object that the repository need not have. In the user's repository that is a
# submodule. In a snapshot it is a stand-in: the digest of a file that was not stored.
UNSTORED = "160000"
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
EMPTY_FILE = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"
_MOST_CONFLICTS = 127  # `git merge-file` exits with their number.


class TreeEntry(NamedTuple):
    mode: str
    id: str


class FileDifference(NamedTuple):
    path: str
    old: TreeEntry | None
    new: TreeEntry | None
    added: int | None = None
    removed: int | None = None

    @property
    def stored(self) -> bool:
        return all(entry is None or entry.mode != UNSTORED for entry in (self.old, self.new))


class Objects:
    def __init__(self, git: Git) -> None:
        self.git = git

    def entries(self, tree: str, *paths: str, recursive: bool = True) -> dict[str, TreeEntry]:
        listing = self.git("ls-tree", "-rz" if recursive else "-z", tree, "--", *map(to_bytes, paths))
        found = {}
        for record in split(listing):
            facts, _, path = record.partition(b"\t")
            mode, _, object_id = facts.decode().split()
            found[to_name(path)] = TreeEntry(mode, object_id)
        return found

    def differences(self, old: str, new: str, *, count_lines: bool = False) -> list[FileDifference]:
        if old == new:
            return []
        formats = ("--raw", "--numstat") if count_lines else ("--raw",)
        records = iter(split(self.git("diff-tree", "-r", "-z", "--no-renames", *formats, old, new, "--")))
        found = {}
        for record in records:
            if record.startswith(b":"):
                old_mode, new_mode, old_id, new_id, _ = record[1:].decode().split()
                path = next(records)
                found[path] = FileDifference(
                    to_name(path), _entry(old_mode, old_id), _entry(new_mode, new_id)
                )
            else:
                added, removed, path = record.split(b"\t", 2)
                if added != b"-" and found[path].stored:
                    found[path] = found[path]._replace(added=int(added), removed=int(removed))
        return list(found.values())

    def search(self, tree: str, words: frozenset[str]) -> frozenset[tuple[str, str]]:
        """Returns each word with each text file in which it stands whole."""
        feed = b"\n".join(map(to_bytes, sorted(words))) + b"\n"
        output = self.git("grep", "-zIowF", "-f", "-", tree, feed=feed, accept=(0, 1))
        matches = (line.partition(b"\0") for line in output.splitlines())
        return frozenset((to_name(word), to_name(place.partition(b":")[2])) for place, _, word in matches)

    def read(self, blob: str) -> bytes:
        return self.git("cat-file", "blob", blob)

    def read_each(self, blobs: Iterable[str]) -> Iterator[bytes]:
        """Reads many blobs from one git process, with one of them in memory at a time."""
        with self.git.start("cat-file", "--batch") as process:
            assert process.stdin and process.stdout
            for blob in blobs:
                process.stdin.write(f"{blob}\n".encode())
                process.stdin.flush()
                header = process.stdout.readline().split()
                content = process.stdout.read(int(header[2]) + 1) if len(header) == 3 else b""
                if not content or len(content) != int(header[2]) + 1:
                    raise GitFailed(f"The stored file {blob} is missing or damaged.")
                yield content[:-1]

    def sizes(self, blobs: Iterable[str]) -> dict[str, int]:
        """Returns the size in bytes of each blob that is there."""
        feed = "".join(f"{blob}\n" for blob in blobs).encode()
        if not feed:
            return {}
        lines = self.git.line("cat-file", "--batch-check=%(objectname) %(objectsize)", feed=feed).splitlines()
        return {blob: int(size) for blob, size in map(str.split, lines) if size != "missing"}

    def write(self, content: bytes) -> str:
        return self.git.line("hash-object", "-w", "--stdin", "--no-filters", feed=content)

    def edit(self, tree: str, edits: Mapping[str, TreeEntry | None]) -> str:
        """Returns the tree with these entries put in, or taken out for None."""
        if not edits:
            return tree
        with tempfile.TemporaryDirectory(prefix="loopwatch-") as scratch:
            git = self.git.with_env(GIT_INDEX_FILE=os.path.join(scratch, "index"))
            git("read-tree", tree)
            set_in_index(git, {to_bytes(path): entry for path, entry in edits.items()}, len(tree))
            return git.line("write-tree")

    def merge(
        self, base: TreeEntry | None, ours: TreeEntry | None, theirs: TreeEntry | None
    ) -> tuple[TreeEntry | None, bool]:
        """Merges both sides' changes to one file, and tells whether they fit together.

        Text that does not has markers.
        """
        if base == theirs or ours == theirs:
            return ours, True
        if base == ours:
            return theirs, True
        if ours is None or theirs is None or {ours.mode, theirs.mode} - {FILE, PROGRAM}:
            return ours or theirs, False
        if base and base.mode not in (FILE, PROGRAM):
            base = None
        mode = theirs.mode if base and base.mode == ours.mode else ours.mode
        if ours.id == theirs.id or (base and base.id in (ours.id, theirs.id)):
            return TreeEntry(mode, theirs.id if base and base.id == ours.id else ours.id), True
        return self._merge_contents(base, ours, theirs, mode)

    def _merge_contents(
        self, base: TreeEntry | None, ours: TreeEntry, theirs: TreeEntry, mode: str
    ) -> tuple[TreeEntry, bool]:
        sides = {"ours": ours, "base": base, "theirs": theirs}
        contents = {name: self.read(entry.id) if entry else b"" for name, entry in sides.items()}
        if any(b"\0" in content[:8000] for content in contents.values()):
            return ours, False
        with tempfile.TemporaryDirectory(prefix="loopwatch-") as scratch:
            for name, content in contents.items():
                Path(scratch, name).write_bytes(content)
            labels = [f"-L{name}" for name in sides]
            process = self.git.start("merge-file", "-p", *labels, *(f"{scratch}/{name}" for name in sides))
            text, errors = process.communicate()
        if not 0 <= process.returncode <= _MOST_CONFLICTS:
            raise GitFailed(f"git could not merge: {errors.decode(errors='replace').strip()}")
        return TreeEntry(mode, self.write(text)), process.returncode == 0


def set_in_index(git: Git, edits: Mapping[bytes, TreeEntry | None], id_length: int = 40) -> None:
    gone = TreeEntry("0", "0" * id_length)
    ordered = sorted(edits.items(), key=lambda edit: (edit[1] is not None, edit[0]))
    records = (" ".join(entry or gone).encode() + b"\t" + path for path, entry in ordered)
    git("update-index", "-z", "--index-info", feed=join(records))


def set_in_their_index(git: Git, edits: Mapping[bytes, TreeEntry | None], id_length: int) -> None:
    """Setting an entry clears the marks that hide a person's local edits from git, so they are set again."""
    tagged = [(record[:1], record[2:]) for record in split(git("ls-files", "-vz")) if edits.get(record[2:])]
    set_in_index(git, edits, id_length)
    marked = {
        "--skip-worktree": [path for tag, path in tagged if tag.upper() == b"S"],
        "--assume-unchanged": [path for tag, path in tagged if tag.islower()],
    }
    for mark, paths in marked.items():
        if paths:
            git("update-index", mark, "-z", "--stdin", feed=join(paths))


def folders_of(path: str) -> list[str]:
    """Returns the folders above a path: for "a/b/c", they are "a" and "a/b"."""
    folders, end = [], path.find("/")
    while end >= 0:
        folders.append(path[:end])
        end = path.find("/", end + 1)
    return folders


def selector(paths: Collection[str] | None, less: Collection[str] = ()) -> Callable[[str], bool]:
    """Makes a test of whether a file is among `paths` (None for all) and not among `less`.

    A folder stands for all in it.
    """
    wanted = None if paths is None else {posixpath.normpath(path) for path in paths}
    unwanted = {posixpath.normpath(path) for path in less}

    def selects(path: str) -> bool:
        names = (".", *folders_of(path), path)
        return unwanted.isdisjoint(names) and (wanted is None or not wanted.isdisjoint(names))

    return selects


def _entry(mode: str, object_id: str) -> TreeEntry | None:
    return TreeEntry(mode, object_id) if int(mode) else None

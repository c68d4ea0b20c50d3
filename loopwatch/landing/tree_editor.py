"""Compares and edits trees through two git processes that stay open.

A landing does that several times for each commit, and a process each time would take seconds.
"""

import contextlib
import functools
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping

from loopwatch.workspace.git import Git, GitFailed, to_bytes, to_name
from loopwatch.workspace.objects import UNSTORED, FileDifference, Objects, TreeEntry

_FOLDER = "40000"
_KINDS = {_FOLDER: "tree", UNSTORED: "commit"}


class OpenObjects(Objects):
    def __init__(self, git: Git) -> None:
        super().__init__(git)
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._listing = functools.lru_cache(4096)(self._read_listing)
        self._differences = functools.lru_cache(8)(self._compare_trees)

    def close(self) -> None:
        for process in self._processes.values():
            with contextlib.suppress(OSError):
                process.communicate()
        self._processes.clear()

    def find(self, name: str) -> tuple[str, bytes] | None:
        """Returns an object's id and content, or None if there is no such object."""
        process = self._ask(("cat-file", "--batch"), to_bytes(name) + b"\n")
        assert process.stdout
        header = process.stdout.readline().split()
        if not header:
            raise GitFailed(f"git failed: {name} cannot be read.")
        if not header[-1].isdigit():
            return None
        return header[0].decode(), process.stdout.read(int(header[-1]) + 1)[:-1]

    def read(self, blob: str) -> bytes:
        found = self.find(blob)
        if found is None:
            raise GitFailed(f"The stored file {blob} is missing or damaged.")
        return found[1]

    def entry(self, tree: str, path: str) -> TreeEntry | None:
        """Returns a file of the tree. A folder is none."""
        found: TreeEntry | None = TreeEntry(_FOLDER, tree)
        for name in to_bytes(path).split(b"/"):
            if found is None or found.mode != _FOLDER:
                return None
            found = self._listing(found.id).get(name)
        return None if found is None or found.mode == _FOLDER else found

    def differences(self, old: str, new: str, *, count_lines: bool = False) -> list[FileDifference]:
        if count_lines:
            return super().differences(old, new, count_lines=True)
        return list(self._differences(old, new))

    def edit(self, tree: str, edits: Mapping[str, TreeEntry | None]) -> str:
        if not edits:
            return tree
        by_bytes = {to_bytes(path): entry for path, entry in edits.items()}
        return self._edited(tree, by_bytes) or self._write_listing({})

    def _compare_trees(self, old: str, new: str) -> tuple[FileDifference, ...]:
        return tuple(self._compare(old, new, b""))

    def _compare(self, old: str | None, new: str | None, folder: bytes) -> Iterator[FileDifference]:
        if old == new:
            return
        before = self._listing(old)
        after = self._listing(new)
        for name in sorted({name for name, _ in before.items() ^ after.items()}):
            old_file, old_folder = _file_or_folder(before.get(name))
            new_file, new_folder = _file_or_folder(after.get(name))
            if old_file != new_file:
                yield FileDifference(to_name(folder + name), old_file, new_file)
            yield from self._compare(old_folder, new_folder, folder + name + b"/")

    def _edited(self, tree: str | None, edits: Mapping[bytes, TreeEntry | None]) -> str | None:
        """Makes the edits in one folder and below it. It gives None if the folder is left empty."""
        listing = dict(self._listing(tree))
        deeper: dict[bytes, dict[bytes, TreeEntry | None]] = defaultdict(dict)
        for path, entry in edits.items():
            name, _, rest = path.partition(b"/")
            if rest:
                deeper[name][rest] = entry
            elif entry:
                listing[name] = entry
            elif name in listing and listing[name].mode != _FOLDER:
                del listing[name]
        for name, inner in deeper.items():
            file, folder = _file_or_folder(listing.get(name))
            if edited := self._edited(folder, inner):
                listing[name] = TreeEntry(_FOLDER, edited)
            elif file is None:
                listing.pop(name, None)
        if not listing:
            return None
        return tree if listing == self._listing(tree) else self._write_listing(listing)

    def _read_listing(self, tree: str | None) -> dict[bytes, TreeEntry]:
        if tree is None:
            return {}
        content = self.read(tree)
        id_bytes = len(tree) // 2
        listing = {}
        start = 0
        while start < len(content):
            end = content.index(b"\0", start)
            mode, _, name = content[start:end].partition(b" ")
            start = end + 1 + id_bytes
            listing[name] = TreeEntry(mode.decode().lstrip("0"), content[end + 1 : start].hex())
        return listing

    def _write_listing(self, listing: Mapping[bytes, TreeEntry]) -> str:
        records = [
            f"{entry.mode} {_KINDS.get(entry.mode, 'blob')} {entry.id}\t".encode() + name + b"\0"
            for name, entry in listing.items()
        ]
        process = self._ask(("mktree", "-z", "--missing", "--batch"), b"".join(records) + b"\0")
        assert process.stdout and process.stderr
        if tree := process.stdout.readline().strip():
            return tree.decode()
        raise GitFailed(f"git failed: {process.stderr.read().decode(errors='replace').strip()}")

    def _ask(self, command: tuple[str, ...], question: bytes) -> "subprocess.Popen[bytes]":
        if command[0] not in self._processes:
            self._processes[command[0]] = self.git.start(*command)
        process = self._processes[command[0]]
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):  # The missing answer reports it.
            process.stdin.write(question)
            process.stdin.flush()
        return process


def _file_or_folder(entry: TreeEntry | None) -> tuple[TreeEntry | None, str | None]:
    return (None, entry.id) if entry and entry.mode == _FOLDER else (entry, None)

"""Treats a snapshot's files as `git add` would, without going near the person's work tree.

Git reads ignore rules and attributes from a work tree. A scratch folder stands in for one here, and holds
the rule files of the tree that is being landed. Every step takes all its files at once, since a process for
each file would take minutes on a large change.
"""

import contextlib
import functools
import posixpath
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from loopwatch.landing.repository import Repository
from loopwatch.workspace import checkout
from loopwatch.workspace.git import finish, join, quoted, split, to_bytes, to_name
from loopwatch.workspace.objects import FILE, PROGRAM, SYMLINK, Objects, TreeEntry

RULE_FILES = (".gitignore", ".gitattributes")
_CONVERTING = ("filter", "ident", "working-tree-encoding", "text", "eol", "crlf")
_MOST_LOOSE = 100  # More objects than this stay in a pack, as they do after `git fetch`.


@contextlib.contextmanager
def open_staging(repository: Repository, shadow: Objects) -> Iterator["Staging"]:
    with tempfile.TemporaryDirectory(prefix="loopwatch-") as scratch:
        yield Staging(repository, shadow, Path(scratch))


class Staging:
    def __init__(self, repository: Repository, shadow: Objects, scratch: Path) -> None:
        self._repository = repository
        self._shadow = shadow
        self._tree = scratch / "tree"
        self._tree.mkdir()
        self._git = replace(repository.git, cwd=self._tree).with_env(
            GIT_DIR=repository.git.line("rev-parse", "--absolute-git-dir"),
            GIT_WORK_TREE=str(self._tree),
            GIT_INDEX_FILE=str(scratch / "index"),
        )
        self._rules: dict[str, bytes] = {}

    def set_rules(self, rules: Mapping[str, bytes]) -> None:
        """Sets the content of each `.gitignore` and `.gitattributes`, by its path."""
        self._rules = dict(rules)
        self._clear()

    def ignored(self, paths: Collection[str]) -> set[str]:
        if not paths:
            return set()
        # "./" keeps a colon from being read as magic.
        asked = join(b"./" + to_bytes(path) for path in paths)
        found = self._git("check-ignore", "--no-index", "-z", "--stdin", feed=asked, accept=(0, 1))
        return {to_name(path[2:]) for path in split(found)}

    def add(self, files: Mapping[str, TreeEntry], *, write: bool = True) -> dict[str, str]:
        """Returns the id of each file in the repository: through its filters, and with its line ends."""
        converted = self._converted(files)
        same = {path: entry.id for path, entry in files.items() if path not in converted}
        if write and same:
            self._copy(set(same.values()))
        return same | self._hash({path: files[path] for path in converted}, write)

    @functools.cached_property
    def _ids_agree(self) -> bool:
        return self._repository.git.line("rev-parse", "--show-object-format") == "sha1"

    @functools.cached_property
    def _changes_line_ends(self) -> bool:
        return self._repository.git.ask("config", "core.autocrlf") not in (None, "false")

    def _converted(self, files: Mapping[str, TreeEntry]) -> set[str]:
        """Returns the files that the repository may store under another id than the shadow does."""
        if not files or not self._ids_agree:
            return set(files)
        plain = [path for path, entry in files.items() if entry.mode != SYMLINK]
        feed = join(b"./" + to_bytes(path) for path in plain)
        records = split(self._git("check-attr", "-z", "--stdin", "--all", feed=feed))
        converted, text = set[str](), set(plain if self._changes_line_ends else ())
        for path, name, value in zip(records[::3], records[1::3], records[2::3], strict=True):
            if name.decode(errors="replace") in _CONVERTING and value != b"unset":
                group = text if name in (b"text", b"eol", b"crlf") else converted
                group.add(to_name(path[2:]))
        if maybe := sorted(text - converted):
            contents = self._shadow.read_each(files[path].id for path in maybe)
            converted.update(path for path, content in zip(maybe, contents, strict=True) if b"\r" in content)
        return converted

    def _copy(self, blobs: set[str]) -> None:
        wanted = "".join(f"{blob}\n" for blob in blobs).encode()
        receiver = ("index-pack", "--stdin") if len(blobs) > _MOST_LOOSE else ("unpack-objects", "-q")
        # The pack goes through a pipe, since git cannot write one into a folder on another disk.
        with self._shadow.git.start("pack-objects", "-q", "--window=0", "--stdout") as packing:
            assert packing.stdin
            packing.stdin.write(wanted)
            packing.stdin.close()
            finish(self._repository.git.start(*receiver, source=packing.stdout))

    def _hash(self, files: Mapping[str, TreeEntry], write: bool) -> dict[str, str]:
        if not files:
            return {}
        command = ("hash-object", "-w") if write else ("hash-object",)
        ids, plain = {}, []
        contents = self._shadow.read_each(entry.id for entry in files.values())
        for (path, entry), content in zip(files.items(), contents, strict=True):
            if entry.mode == SYMLINK:
                ids[path] = self._git.line(*command, "--stdin", "--no-filters", feed=content)
            elif path in self._rules or not checkout.make_way(self._tree, path):
                ids[path] = self._git.line(*command, "--stdin", b"--path=" + to_bytes(path), feed=content)
            else:
                checkout.put(self._tree, path, FILE, content)
                plain.append(path)
        feed = b"".join(quoted(to_bytes(path)) + b"\n" for path in plain)
        ids.update(zip(plain, self._git.line(*command, "--stdin-paths", feed=feed).split(), strict=True))
        self._clear()
        return ids

    def _clear(self) -> None:
        shutil.rmtree(self._tree)
        self._tree.mkdir()
        for path, content in self._rules.items():
            with contextlib.suppress(OSError):  # A file has taken the place of its folder.
                checkout.put(self._tree, path, FILE, content)


def rule_files(objects: Objects, files: Mapping[str, TreeEntry]) -> dict[str, bytes]:
    found = {
        path: entry.id
        for path, entry in files.items()
        if path.endswith(RULE_FILES) and posixpath.basename(path) in RULE_FILES
        if entry.mode in (FILE, PROGRAM)
    }
    return dict(zip(found, objects.read_each(found.values()), strict=True)) if found else {}

"""Treats a snapshot's files as `git add` would, without going near the person's work tree.

Git reads ignore rules and attributes from a work tree. A scratch folder stands in for one here, and holds
the rule files of the tree that is being landed. Every step takes all its files at once, since a process for
each file would take minutes on a large change.
"""

import contextlib
import os
import posixpath
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from loopwatch.base.errors import BadInput
from loopwatch.landing.repository import Repository
from loopwatch.workspace import checkout
from loopwatch.workspace.git import Git, GitFailed, finish, join, quoted, split, to_bytes, to_name
from loopwatch.workspace.objects import FILE, PROGRAM, SYMLINK, Objects, TreeEntry

RULE_FILES = (".gitignore", ".gitattributes")
_CONVERTING = {"filter", "ident", "working-tree-encoding"}
_LINE_ENDS = {"text", "eol", "crlf"}
_MOST_LOOSE = 100  # More objects than this stay in a pack, as they do after `git fetch`.

Version = tuple[str, TreeEntry]  # A file of some snapshot, by its path.


@contextlib.contextmanager
def open_staging(repository: Repository, shadow: Objects) -> Iterator["Staging"]:
    with tempfile.TemporaryDirectory(prefix="loopwatch-") as scratch:
        yield Staging(repository, shadow, Path(scratch))


class Staging:
    def __init__(self, repository: Repository, shadow: Objects, scratch: Path) -> None:
        self.in_lfs: dict[str, str] = {}  # The snapshot's blob that each pointer stands for.
        self.unfiltered: dict[str, str] = {}  # Files whose filter is not set up here, with its name.
        self._repository = repository
        self._shadow = shadow
        self._tree = scratch / "tree"
        self._tree.mkdir()
        self._git = replace(failing_with_filters(repository), cwd=self._tree).with_env(
            GIT_DIR=str(repository.git_dir),
            GIT_WORK_TREE=str(self._tree),
            GIT_INDEX_FILE=str(scratch / "index"),
        )
        self._rules: dict[str, bytes] = {}
        self._filters: dict[str, str] = {}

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

    def attributes(self, paths: Collection[str]) -> dict[str, dict[str, str]]:
        return read_attributes(self._git, paths)

    def add(self, files: Collection[Version], *, write: bool = True) -> dict[Version, str]:
        """Returns the id of each file in the repository: through its filters, and with its line ends."""
        converted = self._converted(files)
        ids = {(path, entry): entry.id for path, entry in files if (path, entry) not in converted}
        if write and ids:
            self._copy(set(ids.values()))
        while converted:
            one_of_each = dict(converted)  # The scratch tree has room for one version of a path at a time.
            try:
                hashed = self._hash(one_of_each, write)
            except GitFailed as error:
                raise BadInput(f"Nothing was committed: {error}. Mend that, and try again.") from error
            for path, entry in one_of_each.items():
                ids[path, entry] = hashed[path]
                converted.remove((path, entry))
                if self._filters.get(path) == "lfs":
                    self.in_lfs[hashed[path]] = entry.id
        return ids

    def is_for_lfs(self, path: str) -> bool:
        is_set_up = "filter.lfs.clean" in self._repository.config
        return is_set_up and self.attributes([path]).get(path, {}).get("filter") == "lfs"

    def add_from_disk(self, path: str, file: Path) -> str:
        return self._git.line("hash-object", "-w", b"--path=" + to_bytes(path), "--", bytes(file))

    def _converted(self, files: Collection[Version]) -> set[Version]:
        """Returns the files that the repository may store under another id than the shadow does."""
        config = self._repository.config
        plain = {path for path, entry in files if entry.mode != SYMLINK}
        attributes = self.attributes(plain)
        self._note_filters(attributes)
        if config.get("extensions.objectformat", "sha1") != "sha1":
            return set(files)
        all_are_text = config.get("core.autocrlf", "false") != "false"
        converted = set()
        texts = []
        for path, entry in files:
            names = attributes.get(path, ())
            is_text = (all_are_text and path in plain) or not _LINE_ENDS.isdisjoint(names)
            if not _CONVERTING.isdisjoint(names):
                converted.add((path, entry))
            elif is_text:
                texts.append((path, entry))
        return converted | self._with_carriage_returns(texts)

    def _note_filters(self, attributes: Mapping[str, Mapping[str, str]]) -> None:
        config = self._repository.config
        for path, of_the_file in attributes.items():
            if name := of_the_file.get("filter"):
                self._filters[path] = name
                if f"filter.{name}.clean" not in config and f"filter.{name}.process" not in config:
                    self.unfiltered[path] = name

    def _with_carriage_returns(self, files: list[Version]) -> set[Version]:
        if not files:
            return set()
        contents = self._shadow.read_each(entry.id for _, entry in files)
        return {file for file, content in zip(files, contents, strict=True) if b"\r" in content}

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
        command = ("hash-object", "-w") if write else ("hash-object",)
        ids = {}
        plain = []
        not_on_disk = {}
        contents = self._shadow.read_each(entry.id for entry in files.values())
        for (path, entry), content in zip(files.items(), contents, strict=True):
            if entry.mode == SYMLINK:
                ids[path] = self._git.line(*command, "--stdin", "--no-filters", feed=content)
            elif path in self._rules or not checkout.make_way(self._tree, path):
                not_on_disk[path] = content
            else:
                checkout.put(self._tree, path, FILE, content)
                plain.append(path)
        if self._filters.keys() & files.keys():
            link_the_rest(self._repository.top, self._tree)
        for path, content in not_on_disk.items():
            ids[path] = self._git.line(*command, "--stdin", b"--path=" + to_bytes(path), feed=content)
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


def link_the_rest(project: Path, scratch: Path) -> None:
    """Links the project's other files into a scratch tree, for a filter that runs or reads one of them."""
    with contextlib.suppress(OSError):
        for name in set(os.listdir(project)).difference(RULE_FILES):
            if not os.path.lexists(scratch / name):
                (scratch / name).symlink_to(project / name)
            elif (scratch / name).is_dir():
                link_the_rest(project / name, scratch / name)


def failing_with_filters(repository: Repository) -> Git:
    """Returns a git that fails if a filter does. Otherwise it would store the file as it is, unencrypted."""
    options = list(repository.git.options)
    for key, command in repository.config.items():
        section, _, part = key.rpartition(".")
        if section.startswith("filter.") and part in ("clean", "process") and command:
            options += ["-c", f"{section}.required=true"]
            if part == "clean" and f"{section}.smudge" not in repository.config:
                options += ["-c", f"{section}.smudge=cat"]  # A required filter must have both halves.
    return replace(repository.git, options=tuple(options))


def read_attributes(git: Git, paths: Collection[str]) -> dict[str, dict[str, str]]:
    """Returns the attributes that are set, for those of these paths that have any."""
    if not paths:
        return {}
    feed = join(b"./" + to_bytes(path) for path in paths)
    records = split(git("check-attr", "-z", "--stdin", "--all", feed=feed))
    found: dict[str, dict[str, str]] = {}
    for path, name, value in zip(records[::3], records[1::3], records[2::3], strict=True):
        if value != b"unset":
            found.setdefault(to_name(path[2:]), {})[to_name(name)] = to_name(value)
    return found


def rule_files(objects: Objects, files: Mapping[str, TreeEntry]) -> dict[str, bytes]:
    found = {
        path: entry.id
        for path, entry in files.items()
        if path.endswith(RULE_FILES) and posixpath.basename(path) in RULE_FILES
        if entry.mode in (FILE, PROGRAM)
    }
    return dict(zip(found, objects.read_each(found.values()), strict=True)) if found else {}

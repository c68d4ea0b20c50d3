"""Snapshots of a work tree, kept in a shadow git directory. A snapshot is a git tree's id.

The shadow has its own objects, index and ignore rules, so nothing that is done to the user's repository
hides a change or loses a snapshot, and nothing here touches that repository. Objects are only ever added,
so reading needs no lock. Wherever paths are given, a folder stands for all that is in it.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import posixpath
import shutil
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import listed
from loopwatch.core.model.measurement import Change
from loopwatch.store.folder import make_private, write_private
from loopwatch.workspace import checkout, ignore_rules, ignored_files
from loopwatch.workspace.git import Git, GitFailed, finish, join, shadow_git, split, to_bytes, to_name
from loopwatch.workspace.objects import (
    UNSTORED,
    FileDifference,
    Objects,
    TreeEntry,
    borrowing,
    copy_committed,
    folders_of,
    selector,
)
from loopwatch.workspace.snapshot_scan import Scan, moved_files

_CONFIG = b"""[core]
    repositoryformatversion = 0
    bare = true
    compression = 1
    quotePath = false
    protectNTFS = false
    fsync = objects
    fsyncMethod = batch
[index]
    version = 4
    skipHash = true
"""
# These outrank every .gitattributes: files are stored, and compared, exactly as they are.
_ATTRIBUTES = b"* -text -eol -ident -filter -working-tree-encoding !diff\n"
_PATHS_A_COMMAND = 200
# All that a shadow has beside its objects and its index.
_RULE_FILES = (
    *("HEAD", "config", "info/attributes", "ignored", "caches", "tracked", "tracked-but-ignored"),
    *("watched", "unwatched", "spared", "limited", "copied"),
)


@dataclass(frozen=True)
class MergeResult:
    snapshot: str
    conflicts: tuple[str, ...]


class Snapshots:
    @classmethod
    def create(cls, shadow: Path, tree: Path) -> "Snapshots":
        """Makes the shadow repository and freezes the ignore rules.

        One that was made before keeps its rules.
        """
        snapshots = cls(shadow, tree)
        if not (snapshots.shadow / "tracked-but-ignored").exists():
            with snapshots._locked(create=True) as git:
                snapshots._lay_out(git)
            snapshots._has_none_yet = True
        return snapshots

    def __init__(self, shadow: Path, tree: Path) -> None:
        self.shadow = shadow.resolve()
        self.tree = tree.resolve()
        self._git = shadow_git(self.shadow)
        self.objects = Objects(self._git)
        self._has_none_yet = False
        self.differences = functools.lru_cache(8)(
            functools.partial(self.objects.differences, count_lines=True)
        )
        # The gate asks these of the same snapshot after every lap.
        self._entries = functools.lru_cache(1)(self.objects.entries)
        self.search = functools.lru_cache(2)(self.objects.search)

    def at(self, tree: Path) -> "Snapshots":
        """Returns the same snapshots, for a work tree that has been moved."""
        return self if tree.resolve() == self.tree else Snapshots(self.shadow, tree)

    def for_copy(self, shadow: Path, tree: Path) -> "Snapshots":
        """Returns snapshots of a copy of the tree, with these rules and objects and their own index."""
        make_private(shadow / "info")
        make_private(shadow / "refs")
        self.share_store_with(shadow)
        for name in _RULE_FILES:
            ours = self.shadow / name
            theirs = shadow / name
            if ours.exists() and not (theirs.exists() and theirs.read_bytes() == ours.read_bytes()):
                write_private(theirs, ours.read_bytes(), sync=True)
        return Snapshots(shadow, tree)

    def share_store_with(self, shadow: Path) -> None:
        """Has another shadow keep its snapshots here, with any that it has already."""
        theirs = shadow / "objects"
        ours = self.shadow / "objects"
        if theirs.is_symlink():
            return
        for file in sorted(theirs.glob("*/*"), key=lambda file: file.suffix == ".idx"):  # After their packs.
            with contextlib.suppress(FileExistsError):
                os.link(file, make_private(ours / file.parent.name) / file.name)
        shutil.rmtree(theirs, ignore_errors=True)
        theirs.symlink_to(os.path.relpath(ours, shadow.resolve()))

    def watch(self, patterns: Sequence[str]) -> None:
        """Has later snapshots take in the files that match, even ignored ones. It adds to earlier calls."""
        with self._locked() as git:
            earlier = self._names("watched")
            if set(patterns) <= set(earlier):
                return
            watched = [*earlier, *patterns]
            rules = ignore_rules.all_but(watched)
            newly_seen = set()
            if not self._has_none_yet:
                newly_seen = Scan(git, self.tree).newly_watched(rules, ignore_rules.plain_paths(patterns))
            ignore_rules.save(self.shadow / "unwatched", rules)
            # Earlier snapshots lack these files although they were there, so no restore may remove them.
            spared = {*map(to_bytes, self._names("spared")), *newly_seen}
            write_private(self.shadow / "spared", join(spared), sync=True)
            write_private(self.shadow / "watched", join(map(to_bytes, watched)))

    def take(self) -> str:
        with self._locked() as git:
            return self._take(git)

    def files(self, snapshot: str) -> dict[str, str]:
        return {path: entry.id for path, entry in self.entries(snapshot).items()}

    def entries(self, snapshot: str) -> Mapping[str, TreeEntry]:
        return self._entries(snapshot)

    def changes(self, old: str, new: str) -> list[Change]:
        changes = []
        for path, before, after, added, removed in self.differences(old, new):
            if not before:
                changes.append(Change(path, "added", added, removed))
            else:
                changes.append(Change(path, "modified" if after else "deleted", added, removed))
        return changes

    def fingerprint(self, old: str, new: str, less: Collection[str]) -> str:
        """Names the content of `new`, but for `less`. It is empty where that is the content of `old`."""
        if not self._selected(old, new, None, less):
            return ""
        # Only the folders on the way to `less` need opening. An id speaks for each of the others.
        inside = [path for path in map(posixpath.normpath, less) if not path.startswith(("/", "../"))]
        opened = {folder for path in inside for folder in folders_of(path)}
        entries = self.objects.entries(new, "./", *(f"{folder}/" for folder in opened), recursive=False)
        counts = selector(None, less)
        return hashlib.sha256(
            ascii([item for item in entries.items() if counts(item[0])]).encode()
        ).hexdigest()[:40]

    def diff(self, old: str, new: str, paths: Collection[str] = (), less: Collection[str] = ()) -> str:
        return "".join(f"{line}\n" for line in self.diff_lines(old, new, paths, less))

    def diff_lines(
        self, old: str, new: str, paths: Collection[str] = (), less: Collection[str] = ()
    ) -> Generator[str, None, None]:
        """Gives the patch as git writes it, without line ends, so that a large one is never held whole."""
        selected = self._selected(old, new, paths or None, less)
        stored = [to_bytes(change.path) for change in selected if change.stored]
        groups = [
            stored[start : start + _PATHS_A_COMMAND] for start in range(0, len(stored), _PATHS_A_COMMAND)
        ]
        if stored and len(stored) == len(self.differences(old, new)):
            groups = [[]]
        for group in groups:
            with self._git.start("diff-tree", "-r", "-p", "--no-renames", old, new, "--", *group) as git:
                assert git.stdout
                for line in git.stdout:
                    yield line.decode(errors="replace").removesuffix("\n")
                finish(git)
        for change in selected:
            if not change.stored:
                yield f"diff --git a/{change.path} b/{change.path}"
                yield "Changed, but too large to keep, or unreadable."

    def read(self, snapshot: str, path: str) -> bytes | None:
        """Returns a file's content, or a symlink's target.

        It is None if the file was absent, or was not stored.
        """
        path = posixpath.normpath(path)
        if path.startswith(("/", "../")) or path == "..":
            return None
        entry = self.objects.entries(snapshot, path, recursive=False).get(path)
        return self.objects.read(entry.id) if entry and entry.mode not in (UNSTORED, "040000") else None

    def graft(self, base: str, source: str, paths: Collection[str]) -> str:
        """Returns `base`, with these paths as they are, or are not, in `source`."""
        selected = self._selected(base, source, paths) if paths else []
        return self.objects.edit(base, {change.path: change.new for change in selected})

    def export(self, snapshot: str, paths: Collection[str], into: Path) -> None:
        """Writes those of these files that the snapshot has stored into another folder."""
        selects = selector(paths)
        make_private(into)
        entries = self.entries(snapshot).items()
        wanted = {path: entry for path, entry in entries if selects(path) and entry.mode != UNSTORED}
        _raise_for(self._put(into, wanted))

    def restore(
        self,
        snapshot: str,
        paths: Collection[str] | None = None,
        less: Collection[str] = (),
        *,
        older_than: float = 0.0,
    ) -> tuple[str, ...]:
        """Puts the work tree, or these paths, back as they were.

        Gives the paths that were left as they are, because what they hold, or what is in their way, is in
        no snapshot and would be lost. So is a file that was last written before `older_than`, if the
        snapshot does not have its content: it came from somewhere that no snapshot covers.
        """
        with self._locked() as git:
            differences = self.objects.differences(self._take(git), snapshot)
            chosen = _chosen(differences, paths, less)
            spared = set(self._names("spared")) | self._older(chosen, snapshot, older_than)
            moves = _moves(chosen, moved_files(self.shadow))
            left = []
            moved_to = set()
            failures: dict[str, OSError] = {}
            writes = {}
            # Removals come first and then moves, since each may clear the way for what follows.
            for change in sorted(chosen, key=lambda change: (change.new is not None, change.path in moves)):
                try:
                    if change.path in moves:
                        old, new = moves[change.path]
                        if os.path.lexists(self.file(old)) and checkout.move(self.tree, old, new):
                            moved_to.add(new)
                        else:
                            left.append(change.path)
                    elif not change.stored or (change.new is None and change.path in spared):
                        left.append(change.path)
                    elif change.new is None:
                        checkout.remove(self.tree, change.path)
                    elif change.old or checkout.make_way(self.tree, change.path):
                        writes[change.path] = change.new
                    else:
                        left.append(change.path)
                except OSError as error:
                    failures[change.path] = error
            _raise_for(failures | self._put(self.tree, writes))
        return tuple(sorted(set(left) - moved_to))

    def file(self, path: str) -> bytes:
        return os.fsencode(self.tree) + b"/" + to_bytes(path)

    def tracked(self) -> set[str]:
        """Returns the files that git tracked when the run began."""
        return set(self._tracked)

    @functools.cached_property
    def _tracked(self) -> list[str]:
        return self._names("tracked")

    def ignored(self) -> list[bytes]:
        """Returns the outermost paths that the ignore rules kept out of the last snapshot."""
        with self._locked() as git:
            return Scan(git, self.tree).ignored()

    def take_in(self, repositories: Collection[bytes]) -> None:
        """Has later snapshots take in these repositories, although the one around them ignores them."""
        with self._locked() as git:
            tops = [top.rstrip(b"/") for top in Scan(git, self.tree).ignored()]
            outermost = {
                repository: min(
                    (top for top in tops if (repository + b"/").startswith(top + b"/")),
                    key=len,
                    default=repository,
                )
                for repository in repositories
            }
            rules = (self.shadow / "ignored").read_bytes().splitlines()
            ignore_rules.save(
                self.shadow / "ignored", rules + ignore_rules.taking_in(git, self.tree, outermost)
            )
            # Earlier snapshots lack these files although they were there, so no restore may remove them.
            inside = tuple(f"{to_name(repository)}/" for repository in repositories)
            files = [path for path in self.objects.entries(self._take(git)) if path.startswith(inside)]
            write_private(self.shadow / "spared", join(map(to_bytes, {*self._names("spared"), *files})))

    def stop_storing(self, kinds: Collection[str]) -> None:
        """Has later snapshots only notice changes to large untracked files of these kinds
        (`snapshot_scan.output_kind`).
        """
        with self._locked():
            write_private(self.shadow / "limited", join(map(to_bytes, {*self._names("limited"), *kinds})))

    def adopt(self, other: "Snapshots", snapshot: str) -> None:
        """Copies a snapshot from another run's shadow. It keeps its id."""
        target = str(self.shadow / "objects/pack/pack")
        lent = borrowing(self._git, other.shadow / "objects")
        lent("pack-objects", "-q", "--revs", "--window=0", target, feed=f"{snapshot}\n".encode())

    def merge(self, base: str, ours: str, theirs: str) -> MergeResult:
        """Merges both sides' changes. Text in conflict has markers; any other conflict keeps ours."""
        our_changes = {change.path: change.new for change in self.objects.differences(base, ours)}
        our_files = {path for path, entry in our_changes.items() if entry}
        our_folders = {folder for path in our_files for folder in folders_of(path)}
        edits = {}
        conflicts = set()
        for path, old, new, *_ in self.objects.differences(base, theirs):
            if new and (path in our_folders or our_files.intersection(folders_of(path))):
                conflicts.add(path)  # One side has a file where the other has a folder.
                continue
            edits[path], clean = self.objects.merge(old, our_changes.get(path, old), new)
            if not clean:
                conflicts.add(path)
        return MergeResult(self.objects.edit(ours, edits), tuple(sorted(conflicts)))

    def list_files(self) -> list[str]:
        """Returns the files of the work tree that are tracked or not ignored. It stores none of them."""
        with self._locked(create=True) as git:
            self._make_repository()
            frozen = ignore_rules.freeze(git, self.tree)
        ignored_or_gone = set(frozen.tracked).difference(frozen.not_ignored)
        ignored = [path for path in ignored_or_gone if os.path.isfile(self.file("") + path)]
        return [to_name(path) for path in (*frozen.not_ignored, *ignored)]

    def _make_repository(self) -> None:
        for name in ("objects/pack", "refs", "info"):
            make_private(self.shadow / name)
        for name, content in (
            ("HEAD", b"ref: refs/heads/none\n"),
            ("config", _CONFIG),
            ("info/attributes", _ATTRIBUTES),
        ):
            write_private(self.shadow / name, content, sync=True)

    def _lay_out(self, git: Git) -> None:
        from concurrent.futures import ThreadPoolExecutor  # It is slow to load, and needed once a run.

        self._make_repository()
        with ThreadPoolExecutor(1) as beside:
            copying = beside.submit(copy_committed, git, self.tree)
            self._freeze_rules(git)
            tracked_but_ignored = Scan(git, self.tree).tracked_but_ignored()
            write_private(self.shadow / "copied", join(copying.result()))
        # It comes last, as the sign that all is there.
        write_private(self.shadow / "tracked-but-ignored", join(tracked_but_ignored), sync=True)

    def _freeze_rules(self, git: Git) -> None:
        rules, tracked, _ = ignore_rules.freeze(git, self.tree)
        own = self.shadow.parents[2] if self.shadow.parent.parent.name == "runs" else self.shadow
        caches = list(ignore_rules.CACHES)
        for folder in (own, own / "runs", own / "locks"):
            if self.tree in folder.parents:
                caches.append(ignore_rules.exactly(os.fsencode(folder.relative_to(self.tree))))
        ignore_rules.save(self.shadow / "ignored", rules)
        ignore_rules.save(self.shadow / "caches", caches)
        write_private(self.shadow / "tracked", join(tracked), sync=True)

    def _take(self, git: Git) -> str:
        self._has_none_yet = False
        scan = Scan(git, self.tree)
        try:
            return scan.take()
        except GitFailed:
            scan.forget()  # A power cut can damage the index, which holds nothing that cannot be found again.
            return Scan(git, self.tree).take()

    @contextlib.contextmanager
    def _locked(self, *, create: bool = False) -> Iterator[Git]:
        if not os.path.isdir(self.tree):
            raise LoopwatchError(f"The work tree {self.tree} is gone. Put it back, or stop the run.")
        try:
            if create:
                make_private(self.shadow)
            with open(os.open(self.shadow / "scan.lock", os.O_RDWR | os.O_CREAT, 0o600), "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield replace(self._git, holding=(lock.fileno(),))
        except OSError as error:
            raise LoopwatchError(f"Cannot keep snapshots in {self.shadow}: {error.strerror}.") from error

    def _older(self, chosen: list[FileDifference], snapshot: str, moment: float) -> set[str]:
        older = {}
        for change in chosen if moment else ():
            status = ignored_files.status_of(self.file(change.path))
            if change.old and change.new is None and status and status.st_mtime < moment:
                older[change.path] = change.old.id
        held = set(self.files(snapshot).values()) if older else set()
        return {path for path, blob in older.items() if blob not in held}

    def _selected(
        self, old: str, new: str, paths: Collection[str] | None, less: Collection[str] = ()
    ) -> list[FileDifference]:
        selects = selector(paths, less)
        return [change for change in self.differences(old, new) if selects(change.path)]

    def _put(self, root: Path, entries: dict[str, TreeEntry]) -> dict[str, OSError]:
        failures = {}
        contents = self.objects.read_each(entry.id for entry in entries.values())
        for (path, entry), content in zip(entries.items(), contents, strict=True):
            try:
                checkout.put(root, path, entry.mode, content)
            except OSError as error:
                failures[path] = error
        return failures

    def _names(self, file: str) -> list[str]:
        path = self.shadow / file
        return [to_name(record) for record in split(path.read_bytes())] if path.exists() else []


def _chosen(
    differences: list[FileDifference], paths: Collection[str] | None, less: Collection[str]
) -> list[FileDifference]:
    selects = selector(paths, less)
    allowed = selector(None, less)
    # A file or a symlink may have taken the place of a folder that is needed again.
    needed: set[str] = set()
    for change in differences:
        if change.new and selects(change.path):
            needed.update(folders_of(change.path))
    return [
        change
        for change in differences
        if selects(change.path) or (change.path in needed and allowed(change.path))
    ]


def _moves(chosen: list[FileDifference], once_ignored: dict[bytes, bytes]) -> dict[str, tuple[str, str]]:
    """Returns the renames, from and to, that put back unstored files. The key is the path that differs."""
    wanted = {change.new: change.path for change in chosen if change.old is None and not change.stored}
    moves = {}
    for change in chosen:
        if change.stored or (change.old and change.new):
            continue
        first_name = once_ignored.get(to_bytes(change.path))
        if change.old in wanted:
            moves[change.path] = (change.path, wanted.pop(change.old))
        elif first_name and change.old:
            moves[change.path] = (change.path, to_name(first_name))
        elif first_name:
            moves[change.path] = (to_name(first_name), change.path)
    return moves


def _raise_for(failures: dict[str, OSError]) -> None:
    if failures:
        reason = next(iter(failures.values())).strerror
        raise LoopwatchError(f"Could not put back {listed(list(failures))}: {reason}. The rest was put back.")

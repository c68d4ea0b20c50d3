"""The rest of the repository, for a run in one of its sub-folders.

The run's store also holds snapshots of the whole repository: `outside.git` has only their index and ignore
rules, since its work tree is another. Two are remembered: `latest`, the last that was taken, and `reference`,
the repository as it would be if no lap had run. What changes between laps is a person's, and what changes in
the folder of another run is that run's. Both are grafted into the reference, so what is left between the two
is this run's doing.

Paths are given from the run's folder, as in `../tests/test_app.py`.
"""

import hashlib
import posixpath
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from loopwatch.core.model.measurement import Change
from loopwatch.core.model.record import Record
from loopwatch.process.tree_lock import holders
from loopwatch.store.folder import RunFolder, write_private
from loopwatch.workspace.git import locate, to_bytes, to_name, user_git
from loopwatch.workspace.losses import Loss, Losses
from loopwatch.workspace.own_work import Belongings, uncommitted_files, unlike_their_commit
from loopwatch.workspace.snapshots import Snapshots

_MEMORY_FILE = "outside.json"


class OutsideMemory(Record, frozen=True):
    prefix: str
    reference: str
    latest: str
    at: float  # When `latest` was taken.
    neighbours: tuple[str, ...] = ()  # The folders in which other runs were working then.
    uncommitted: tuple[str, ...] = ()  # In these files, the reference holds work that git does not have.
    touched: tuple[str, ...] = ()  # Every file that a lap has changed, even if it is back as it was.


def is_outside(path: str) -> bool:
    return path.startswith("../")


class Outside:
    @classmethod
    def of(cls, folder: RunFolder, tree: Path, watched: Iterable[str] = ()) -> "Outside | None":
        """Opens the rest of the repository, or returns None where the run's folder is all there is.

        `watched` names files to see even if ignored.
        """
        place = None if (tree / ".git").exists() else locate(tree)
        if place is None:
            return None
        top, prefix = place
        if not prefix:
            return None
        # A repository of dotfiles holds the home folder, or ignores the project, and is no part of it.
        if top == Path.home().resolve() or user_git(tree).ask("check-ignore", "-q", ".") is not None:
            return None
        snapshots = Snapshots.create(folder.path / "outside.git", top)
        Snapshots.create(folder.shadow, tree).share_store_with(snapshots.shadow)
        snapshots.watch(list(watched))
        return cls(folder, snapshots, prefix)

    @classmethod
    def as_last_seen(cls, folder: RunFolder) -> "Outside | None":
        """Opens it only for reading what laps have changed.

        That needs no work tree, and takes no snapshot.
        """
        memory = _read_memory(folder)
        if memory is None:
            return None
        return cls(folder, Snapshots(folder.path / "outside.git", folder.path), memory.prefix)

    def __init__(self, folder: RunFolder, snapshots: Snapshots, prefix: str) -> None:
        self.snapshots = snapshots
        self.prefix = prefix  # The run's folder from the top, as "a/b/".
        self.measured: str | None = None  # The snapshot on which the checks last ran.
        self._folder = folder
        self._memory = _read_memory(folder)

    @property
    def reference(self) -> str:
        return self._remembered().reference

    @property
    def latest(self) -> str:
        return self._remembered().latest

    def look_between_laps(self) -> None:
        """Takes what has changed for a person's."""
        # Touching a file must not excuse what a lap did to it.
        by_laps = {change.path for change in self._changes(self.reference, self.latest)}
        now, changed = self._take()
        theirs = [change.path for change in changed if change.path not in by_laps]
        uncommitted = self._uncommitted(now).intersection(theirs) if theirs else set()
        self._remember(now, theirs, uncommitted=uncommitted)

    def look_after_lap(self) -> list[Change]:
        """Takes what has changed for the lap's, but for what lies in another run's folder."""
        memory = self._remembered()
        now, changed = self._take()
        neighbours = (*memory.neighbours, *self._neighbours(since=memory.at))
        ours = [change for change in changed if not change.path.startswith(neighbours)]
        theirs = [change.path for change in changed if change.path.startswith(neighbours)]
        self._remember(now, theirs, touched=[change.path for change in ours])
        return [self._relative(change) for change in ours]

    def by_laps(self) -> list[Change]:
        """Returns all that laps have changed and that still differs."""
        return [self._relative(change) for change in self._changes(self.reference, self.latest)]

    def losses(self, top: Path, base: str | None) -> Iterator[Loss]:
        """Yields the person's uncommitted work that laps have undone. `base` is the run's first commit."""
        uncommitted = set(self._remembered().uncommitted)
        at_risk = uncommitted.intersection(
            change.path for change in self._changes(self.reference, self.latest)
        )
        if not at_risk:
            return
        committed = {path for path in at_risk if _is_in_commit(top, base, path)}
        mine = Belongings(edited=committed, untracked=at_risk - committed)
        losses = Losses(self._folder, self.snapshots, mine, top, base)
        for loss in losses.in_files(self.reference, self.latest):
            yield Loss(loss.kind, self._from_folder(loss.name), loss.copy)

    def diff_lines(self, paths: Collection[str]) -> Iterator[str]:
        """Yields the patch of these files, whose headers name them from the run's folder."""
        for path in paths:
            name = self.from_top(path)
            in_header = True
            for line in self.snapshots.diff_lines(self.reference, self.latest, [name]):
                in_header = in_header and not line.startswith("@@")
                yield line.replace(f"/{name}", f"/{path}") if in_header else line

    def fingerprint(self) -> str:
        """Names the content of what laps have changed. Empty where they have changed nothing."""
        differences = self.snapshots.objects.differences(self.reference, self.latest)
        content = [
            (change.path, change.new) for change in differences if not change.path.startswith(self.prefix)
        ]
        return hashlib.sha256(ascii(content).encode()).hexdigest()[:40] if content else ""

    def put_back(self, paths: Collection[str]) -> None:
        """Puts these files back. What they held stays in the shadow repository."""
        self.snapshots.restore(self.reference, [self.from_top(path) for path in paths])
        self.look_between_laps()

    def from_top(self, path: str) -> str:
        return posixpath.normpath(self.prefix + path)

    def _relative(self, change: Change) -> Change:
        return replace(change, path=self._from_folder(change.path))

    def _from_folder(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self.prefix}")

    def _uncommitted(self, now: str) -> set[str]:
        files = uncommitted_files(self.snapshots.tree) | unlike_their_commit(self.snapshots, now)
        return {path for path in files if not path.startswith(self.prefix)}

    def _take(self) -> tuple[str, list[Change]]:
        now = self.snapshots.take()
        return now, self._changes(self.latest, now)

    def _changes(self, old: str, new: str) -> list[Change]:
        if old == new:
            return []
        return [
            change for change in self.snapshots.changes(old, new) if not change.path.startswith(self.prefix)
        ]

    def _neighbours(self, since: float | None = None) -> tuple[str, ...]:
        top = self.snapshots.tree
        trees = [
            holder.tree for holder in holders(self._folder.home, since=since) if top in holder.tree.parents
        ]
        return tuple(f"{to_name(bytes(tree.relative_to(top)))}/" for tree in trees)

    def _remembered(self) -> OutsideMemory:
        if self._memory is None:
            now = self.snapshots.take()
            self._memory = OutsideMemory(self.prefix, now, now, time.time())
            self._remember(now, [], uncommitted=self._uncommitted(now))
        return self._memory

    def _remember(
        self, now: str, not_ours: list[str], uncommitted: Iterable[str] = (), touched: Iterable[str] = ()
    ) -> None:
        before = self._remembered()
        self._memory = OutsideMemory(
            prefix=self.prefix,
            reference=self.snapshots.graft(before.reference, now, not_ours),
            latest=now,
            at=time.time() - 1,  # A file's time may lag the clock, and a run that starts now must be seen.
            neighbours=self._neighbours(),
            uncommitted=tuple(sorted(set(before.uncommitted).difference(not_ours).union(uncommitted))),
            touched=tuple(sorted({*before.touched, *touched})),
        )
        write_private(self._folder.path / _MEMORY_FILE, msgspec.json.encode(self._memory))


def _is_in_commit(top: Path, commit: str | None, path: str) -> bool:
    return (
        commit is not None and user_git(top).ask("cat-file", "-e", to_bytes(f"{commit}:{path}")) is not None
    )


def _read_memory(folder: RunFolder) -> OutsideMemory | None:
    try:
        return msgspec.json.decode((folder.path / _MEMORY_FILE).read_bytes(), type=OutsideMemory)
    except FileNotFoundError:
        return None

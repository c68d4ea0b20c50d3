"""Moves a checked-out branch, with its files and its index: all or nothing, and the ref last.

1. The new files and the new index are written aside. A full disk or a slow filter harms nothing here.
2. Under the index's lock, a record of the move is synced. Each file is renamed into place, and a link to
   the old one is kept. None of that needs room on the disk.
3. The index is renamed into place, and the ref moves.

After a kill, `recover` finishes a move whose index is in place, and undoes any other.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import stat
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.landing.repository import Repository
from loopwatch.landing.staging import failing_with_filters, link_the_rest
from loopwatch.store.folder import write_private
from loopwatch.workspace import checkout
from loopwatch.workspace.git import Git, join, to_bytes
from loopwatch.workspace.objects import TreeEntry, set_in_their_index

LOCK_SECONDS = 3.0  # Editors hold the index's lock for moments at a time.
_OUR_LOCK = (
    b"loopwatch is moving this branch. If it was killed, any loopwatch command on that run tidies up.\n"
)
_ENDING = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}

Stamp = tuple[int, int, int]  # A file's inode, size and time. A rename keeps them.


class MoveRecord(msgspec.Struct):
    ref: str
    old: str | None
    new: str
    files: list[tuple[str, Stamp | None]]  # What is put at each path. None removes it.


def stamp_of(file: bytes | Path) -> Stamp | None:
    """Returns what tells a file from any later one at its path. A folder has no stamp."""
    try:
        status = os.lstat(file)
    except OSError:
        return None
    return None if stat.S_ISDIR(status.st_mode) else (status.st_ino, status.st_size, status.st_mtime_ns)


def recover(repository: Repository) -> None:
    if (repository.git_dir / "loopwatch-move").exists():
        with open_move(repository):
            pass


@contextlib.contextmanager
def open_move(repository: Repository) -> Iterator["Move"]:
    descriptor = os.open(repository.git_dir, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # A free lock shows that no mover is alive.
        move = Move(repository, descriptor)
        move.settle()
        try:
            yield move
        finally:
            move.settle(finish=False)
    finally:
        os.close(descriptor)


class Move:
    def __init__(self, repository: Repository, lock: int) -> None:
        self._repository = repository
        self._holding = (lock,)
        self._folder = self._aside = repository.git_dir / "loopwatch-move"
        if repository.git_dir.stat().st_dev != repository.top.stat().st_dev:
            self._aside = repository.top / ".loopwatch-move"  # A rename cannot cross disks.
        self._record = self._folder / "record.json"
        self._index = repository.git_dir / "index"
        self._index_lock = repository.git_dir / "index.lock"
        self._index_was: Stamp | None = None

    def copy_of_index(self) -> Git:
        """Returns a git whose index is a copy of the person's, and will replace it."""
        self._folder.mkdir()
        self._index_was = stamp_of(self._index)
        git = self._git("index")
        if self._index_was:
            shutil.copy2(self._index, self._folder / "index")  # Git trusts only entries older than the index.
        else:
            git("read-tree", "--empty")
        return git

    def scratch_index(self) -> Git:
        git = self._git("scratch-index")
        return replace(git, options=(*git.options, "-c", "core.sparseCheckout=0", "-c", "core.splitIndex=0"))

    def carry_out(
        self,
        ref: str,
        old: str | None,
        new: str,
        *,
        index: Mapping[str, TreeEntry | None],
        files: Mapping[str, TreeEntry | None],
        stamps: Mapping[str, Stamp | None],
    ) -> None:
        """Makes the move, unless a file is no longer as in `stamps`, from when all this was worked out."""
        repository = self._repository
        self._write_aside(new, files)
        set_in_their_index(
            self._git("index"), {to_bytes(path): entry for path, entry in index.items()}, len(new)
        )
        # Removals come first, since each may clear the way for what follows.
        paths = sorted(files, key=lambda path: (files[path] is not None, path))
        placed = [(path, stamp_of(self._written(path)) if files[path] else None) for path in paths]
        with _uninterrupted():
            self._lock_index()
            changed = [path for path in paths if stamp_of(repository.file(path)) != stamps[path]]
            if changed or stamp_of(self._index) != self._index_was:
                what = changed[0] if changed else "the index"
                raise BadInput(f"Nothing was changed, because {what} was written just now. Try again.")
            record = MoveRecord(ref, old, new, placed)
            write_private(self._record, msgspec.json.encode(record), sync=True)
            for number, (path, stamp) in enumerate(placed):
                self._place(path, number, remove=stamp is None)
            self._git("index").ask("update-index", "-q", "--refresh")
            if self._index_was:
                _keep(self._index, self._folder / "old-index")
            (self._folder / "index").replace(self._index)
            repository.move(ref, new, old, holding=self._holding)

    def settle(self, *, finish: bool = True) -> None:
        """Leaves the repository as it was before the move, or as it should be after, with nothing of ours."""
        if not self._folder.exists():
            return
        with _uninterrupted():
            if self._record.exists():
                self._finish_or_undo(msgspec.json.decode(self._record.read_bytes(), type=MoveRecord), finish)
                self._record.unlink()
            with contextlib.suppress(FileNotFoundError):
                if self._index_lock.read_bytes() == _OUR_LOCK:
                    self._index_lock.unlink()
            shutil.rmtree(self._aside, ignore_errors=True)
            shutil.rmtree(self._folder, ignore_errors=True)

    def _finish_or_undo(self, record: MoveRecord, finish: bool) -> None:
        now = self._repository.resolve(record.ref)
        new_index = self._folder / "index"
        is_index_in_place = not new_index.exists()
        if is_index_in_place:
            if now == record.new:
                return
            if finish:
                if now == record.old:  # Otherwise the person has gone on from here, and it is theirs now.
                    self._repository.move(record.ref, record.new, record.old, holding=self._holding)
                return
            _keep(self._index, new_index)  # From here on, a kill leads to an undo.
        old_index = self._folder / "old-index"
        if old_index.exists() and stamp_of(self._index) in (None, stamp_of(new_index)):
            old_index.replace(self._index)
        self._put_files_back(record)

    def _put_files_back(self, record: MoveRecord) -> None:
        for number, (path, stamp) in reversed(list(enumerate(record.files))):
            present = stamp_of(self._repository.file(path))
            kept = self._aside / f"old-{number}"
            if os.path.lexists(kept) and present in (stamp, None):  # Any other is the person's newer edit.
                self._rename_into_place(kept, path)
            elif stamp and present == stamp:
                checkout.remove(self._repository.top, path)

    def _write_aside(self, commit: str, files: Mapping[str, TreeEntry | None]) -> None:
        """Has git write the new files aside, so that the filters and line ends are the new commit's."""
        self._aside.mkdir(exist_ok=True)
        wanted = [path for path, entry in files.items() if entry]
        if not wanted:
            return
        repository = self._repository
        git = self.scratch_index()
        git("read-tree", repository.objects.edit(repository.tree_of(commit), files))
        for path in wanted:
            os.makedirs(os.path.dirname(self._written(path)), exist_ok=True)
        if any(key.startswith("filter.") for key in repository.config):
            link_the_rest(repository.top, self._aside / "new")
        git = replace(git, cwd=self._aside / "new").with_env(
            GIT_DIR=str(repository.git_dir), GIT_WORK_TREE=str(self._aside / "new")
        )
        git("checkout-index", "--force", "-z", "--stdin", feed=join(map(to_bytes, wanted)))
        for path in wanted:
            _carry_permissions(repository.file(path), self._written(path))

    def _place(self, path: str, number: int, *, remove: bool) -> None:
        file = self._repository.file(path)
        if stamp_of(file):
            _keep(file, self._aside / f"old-{number}")
        if remove:
            checkout.remove(self._repository.top, path)
        else:
            self._rename_into_place(self._written(path), path)

    def _rename_into_place(self, source: bytes | Path, path: str) -> None:
        file = self._repository.file(path)
        if os.path.isdir(file) and not os.path.islink(file):
            checkout.make_way(self._repository.top, path)
        os.makedirs(os.path.dirname(file), exist_ok=True)
        os.replace(source, file)

    def _written(self, path: str) -> bytes:
        return bytes(self._aside) + b"/new/" + to_bytes(path)

    def _git(self, index: str) -> Git:
        git = replace(failing_with_filters(self._repository), holding=self._holding)
        return git.with_env(GIT_INDEX_FILE=str(self._folder / index))

    def _lock_index(self) -> None:
        """Takes git's lock, labelled as ours from its first moment, so that only ours is ever removed."""
        label = self._folder / "lock"
        label.write_bytes(_OUR_LOCK)
        deadline = time.monotonic() + LOCK_SECONDS
        while not _link_or_copy(label, self._index_lock):
            if time.monotonic() > deadline:
                raise BadInput(
                    f"Another git is at work, so nothing was changed. If none is, remove {self._index_lock}."
                )
            time.sleep(0.1)


def _carry_permissions(old: bytes, new: bytes) -> None:
    if os.path.isfile(old) and not os.path.islink(old) and not os.path.islink(new):
        is_program = bool(os.stat(new).st_mode & stat.S_IXUSR)
        os.chmod(new, checkout.permissions_after(os.stat(old).st_mode, is_program=is_program))


def _link_or_copy(source: Path, target: Path) -> bool:
    try:
        try:
            os.link(source, target)
        except OSError:  # The disk may have no hard links.
            with open(target, "xb") as file:
                file.write(source.read_bytes())
    except FileExistsError:
        return False
    return True


def _keep(file: bytes | Path, kept: Path) -> None:
    """Keeps a link to a file. With no hard links it is moved, and missing until its successor is there."""
    try:
        os.link(file, kept, follow_symlinks=False)
    except (OSError, NotImplementedError):
        os.rename(file, kept)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING)
    try:
        yield
    except OSError as error:
        raise LoopwatchError(
            f"{os.fsdecode(error.filename or 'A file')} cannot be written: {error.strerror}."
        ) from error
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)

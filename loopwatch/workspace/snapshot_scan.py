"""Brings the shadow's own index up to date with the work tree, and writes it as a tree.

There are two index files. `scan.msgpack` names the current one, and a scan changes only the other, so that
a kill at any moment leaves the last finished scan whole.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import msgspec

from loopwatch.base import size_limits
from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line
from loopwatch.store.folder import write_private
from loopwatch.workspace import checkout, ignore_rules, ignored_files
from loopwatch.workspace.git import Git, GitFailed, finish, join, split
from loopwatch.workspace.objects import EMPTY_FILE, FILE, MOST_LOOSE_FILES, UNSTORED, TreeEntry, set_in_index

FILE_CAP_BYTES = size_limits.STORED_FILE_BYTES
SCAN_CAP_BYTES = size_limits.STORED_SCAN_BYTES
DIGEST_CAP_BYTES = 1 << 30
BULKY_BYTES = 32 << 10  # A smaller file is stored even among build output, since it may be source.
_ATTEMPTS = 8
_BATCH = 5000  # Files whose status is in memory at once.
_TICK_SECONDS = 0.02  # The clock that stamps files may lag by up to half of this.
# It has no size or times, so git takes its path for changed.
_UNSEEN = TreeEntry(FILE, EMPTY_FILE)
_MEMORY_FILE = "scan.msgpack"
_PLACEHOLDER = b".loopwatch-placeholder"


class ScanCache(msgspec.Struct):
    index: int = 0
    snapshot: str = ""
    # These were read in the second of their last change. Git compares times to the second, so it would miss
    # another edit in that second that kept the size and the mtime. We keep their exact status, or "" if
    # the clock may not have moved on.
    recent: dict[bytes, str] = {}
    stand_ins: dict[bytes, str] = {}  # With the status that each had.
    absent: set[bytes] = set()  # Tracked by the user but ignored, so no listing would show their return.
    tools_folders: set[bytes] = set()
    # Ignored files that were moved out from under their rule, each with its old name. They stay unstored.
    moved: dict[bytes, bytes] = {}


def _recall(shadow: Path) -> ScanCache:
    try:
        return msgspec.msgpack.decode((shadow / _MEMORY_FILE).read_bytes(), type=ScanCache)
    except (FileNotFoundError, msgspec.DecodeError):
        return ScanCache()


def moved_files(shadow: Path) -> dict[bytes, bytes]:
    """Returns the ignored files that were moved into view, each with its old name."""
    return _recall(shadow).moved


def output_kind(path: bytes) -> bytes:
    """Names a file's kind by its top folder and its ending, since a build may rename all between them."""
    top, slash, _ = path.partition(b"/")
    if not slash:
        return path
    return top + b"/*" + os.path.splitext(path)[1]


class Scan:
    """Makes one use of the index. The caller holds the shadow's lock."""

    def __init__(self, git: Git, tree: Path) -> None:
        self._shadow = git.cwd
        self._root = os.fsencode(tree) + b"/"
        self._file = self._shadow / _MEMORY_FILE
        self._memory = _recall(self._shadow)
        current = self._shadow / f"index.{self._memory.index}"
        draft = self._shadow / f"index.{1 - self._memory.index}"
        self._draft = draft
        self._draft_lock = Path(f"{draft}.lock")
        for leftover in (draft, self._draft_lock):
            leftover.unlink(missing_ok=True)
        self._room_bytes = SCAN_CAP_BYTES
        self._git = replace(git, cwd=tree).with_env(GIT_WORK_TREE=str(tree), GIT_INDEX_FILE=str(draft))
        self._changed = not (self._memory.snapshot and current.exists())
        self._real_folders = {b"": True}
        self._new: set[bytes] = set()
        self._misspelled: set[bytes] = set()
        self._copied: set[bytes] = set()  # The store is likely to have these files' content already.
        self._never_read: list[bytes] | None = None  # A new index's paths, until they are listed.
        if self._changed:
            with contextlib.suppress(FileNotFoundError):
                self._copied = set(split((self._shadow / "copied").read_bytes()))
            self._memory = ScanCache(self._memory.index)
            self._never_read = split((self._shadow / "tracked").read_bytes())
            self._set(dict.fromkeys(self._never_read, _UNSEEN))
        else:
            _link_or_copy(current, draft)

    def forget(self) -> None:
        """Has the next scan start from nothing."""
        self._file.unlink(missing_ok=True)

    def tracked_but_ignored(self) -> list[bytes]:
        return split(self._git("ls-files", "-ciz", *self._excluding("ignored")))

    def ignored(self) -> list[bytes]:
        """Returns the ignored files and folders that are not in the index. A folder stands for all in it."""
        rules = f"--exclude-from={self._shadow / 'ignored'}"
        return split(self._git("ls-files", "-oiz", "--directory", rules))

    def newly_watched(self, rules: list[bytes], places: list[bytes]) -> set[bytes]:
        """Returns the files that the next scan will take in only if `rules` replace those of "unwatched".

        It looks only in `places`, if there are any.
        """
        ignore_rules.save(self._shadow / "unwatched.next", rules)
        found = self._not_in_index("unwatched.next", places)
        (self._shadow / "unwatched.next").unlink()
        for name in ("ignored", "unwatched"):
            if found and (self._shadow / name).exists():
                found -= self._not_in_index(name, places)
        return found

    def _not_in_index(self, rule_file: str, places: list[bytes]) -> set[bytes]:
        return set(split(self._git("ls-files", "-oz", *self._excluding(rule_file), "--", *places)))

    def take(self) -> str:
        memory = self._memory
        memory.tools_folders = {
            folder for folder in memory.tools_folders if ignore_rules.is_tools_folder(self._root + folder)
        }
        started = time.time()
        recent = memory.recent
        paths = self._list()
        missed = {
            path for path, was in recent.items() if not was or was != _signature(self._status(path))
        } - paths
        self._set(dict.fromkeys(missed, _UNSEEN))
        memory.recent = {path: was for path, was in recent.items() if _in_second(self._status(path), started)}
        paths |= missed | memory.stand_ins.keys() | memory.absent
        # Git lists nothing in a nested repository, or in what was a file, until it has a path in there.
        opened: set[bytes] = set()
        while closed := {path.rstrip(b"/") for path in paths if self._is_folder(path)} - opened:
            opened |= closed
            self._set({folder + b"/" + _PLACEHOLDER: _UNSEEN for folder in closed})
            paths |= self._list()
        self._note_moves()
        self._misspelled = self._old_spellings()
        files = sorted(path for path in paths | self._misspelled if not path.endswith(b"/"))
        for start in range(0, len(files), _BATCH):
            self._store(set(files[start : start + _BATCH]))
        if self._changed:
            memory.snapshot = self._git.line("write-tree")
            self._undate()
            memory.index = 1 - memory.index
        if self._changed or memory.recent != recent:
            write_private(self._file, msgspec.msgpack.encode(memory))
        return memory.snapshot

    def _list(self) -> set[bytes]:
        """Returns the paths that are new, or whose status has changed."""
        rule_files = [name for name in ("ignored", "unwatched") if (self._shadow / name).exists()]
        with contextlib.ExitStack() as stack:
            commands = [("ls-files", "-oz", *self._excluding(name)) for name in rule_files]
            processes = [stack.enter_context(self._git.start(*command)) for command in commands]
            changed, self._never_read = self._never_read, None
            if changed is None:
                changed = split(self._git("diff-files", "-z", "--name-only", "--ignore-submodules=dirty"))
            listings = [split(finish(process)) for process in processes]
        new = {path for listing in listings for path in listing}
        for path in new:
            if path.count(b"/") > size_limits.TREE_DEPTH:
                raise BadInput(
                    f"{one_line(path.decode(errors='replace'), 40)} is over {size_limits.TREE_DEPTH} folders "
                    "deep, which is the limit, so the tree cannot be measured. Remove it."
                )
        found = self._new_tools_folders(new)
        self._memory.tools_folders |= found
        self._changed |= bool(found)
        inside = tuple(folder + b"/" for folder in found)
        new = {path for path in new if not path.startswith(inside)}
        signs = {path for path in new if ignore_rules.folder_signed_by(path)} - set(listings[0])
        self._new |= new - signs
        return (new - signs) | set(changed)

    def _new_tools_folders(self, new_paths: set[bytes]) -> set[bytes]:
        found = set()
        for folder in set(filter(None, map(ignore_rules.folder_signed_by, new_paths))):
            # A folder that already holds work cannot be hidden by dressing it up as a virtualenv.
            if ignore_rules.is_tools_folder(self._root + folder) and not self._git("ls-files", "--", folder):
                found.add(folder)
        return found

    def _note_moves(self) -> None:
        if self._new:
            moved = {path: old for path, old in self._memory.moved.items() if path not in self._new}
            known = ignored_files.load(self._shadow)
            self._memory.moved = moved | ignored_files.origins(self._root, known, self._new)

    def _old_spellings(self) -> set[bytes]:
        """On a disk that ignores case, `button.js` still seems to be there once it is `Button.js`."""
        if not checkout.ignores_case(self._root, self._new):
            return set()
        new = {checkout.folded(path) for path in self._new}
        on_disk = checkout.Spelling(self._root)
        twins = [path for path in split(self._git("ls-files", "-z")) if checkout.folded(path) in new]
        return {path for path in twins if not on_disk.is_exact(path) or self._has_other_accents(path)}

    def _has_other_accents(self, path: bytes) -> bool:
        folder, name = os.path.split(self._root + path)
        return name not in os.listdir(folder)

    @functools.cached_property
    def _limited(self) -> set[bytes]:
        """Returns the kinds of build output that are no longer stored."""
        file = self._shadow / "limited"
        return set(split(file.read_bytes())) if file.exists() else set()

    @functools.cached_property
    def _tracked(self) -> set[bytes]:
        return set(split((self._shadow / "tracked").read_bytes()))

    def _is_barred(self, path: bytes, size: int) -> bool:
        if path in self._memory.moved:
            return True
        return size >= BULKY_BYTES and output_kind(path) in self._limited and path not in self._tracked

    def _excluding(self, rule_file: str) -> list[str | bytes]:
        folders = (b"--exclude=" + ignore_rules.exactly(folder) for folder in self._memory.tools_folders)
        return [*(f"--exclude-from={self._shadow / name}" for name in (rule_file, "caches")), *folders]

    def _store(self, paths: set[bytes]) -> None:
        """Files may change or vanish while git reads them, which makes it give up. So look again."""
        previous: dict[bytes, os.stat_result | None] = {}
        for attempt in range(1, _ATTEMPTS + 1):
            self._real_folders = {b"": True}
            started = time.time()
            found = {path: self._status(path) for path in paths}
            restless = {path for path in previous if _signature(previous[path]) != _signature(found[path])}
            stored = self._choose(found, restless if attempt > _ATTEMPTS // 2 else set())
            edits = self._leave_out({path: found[path] for path in paths - stored.keys()})
            for path in stored:
                self._memory.absent.discard(path)
                if self._memory.stand_ins.pop(path, None):
                    edits[path] = _UNSEEN
            self._set(edits)
            # Git compresses a file for a pack before it finds out that it has that content.
            unknown = stored.keys() - self._copied
            packed = unknown if len(unknown) > MOST_LOOSE_FILES else set()
            try:
                self._add(stored.keys() - packed)
                self._add(packed, "-c", "core.bigFileThreshold=1")
            except GitFailed:
                if attempt == _ATTEMPTS:
                    raise
                self._draft_lock.unlink(missing_ok=True)  # A file that shrinks under git kills it outright.
                previous = found
            else:
                self._room_bytes -= sum(stored.values())
                self._note_recent(stored, started)
                return

    def _add(self, paths: set[bytes], *options: str) -> None:
        if paths:
            self._changed = True
            adding = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            self._git(*options, *adding, feed=join(sorted(paths)))
            self._undate()

    def _note_recent(self, paths: Iterable[bytes], read_at: float) -> None:
        for path in paths:
            if (status := self._status(path)) and _in_second(status, read_at):
                exact = status.st_ctime_ns % 10**7 and status.st_ctime < read_at - _TICK_SECONDS
                self._memory.recent[path] = _signature(status) if exact else ""

    def _choose(self, found: dict[bytes, os.stat_result | None], restless: set[bytes]) -> dict[bytes, int]:
        """Returns the files to store, the smallest first as far as there is room, with their sizes."""
        chosen = {}
        room = self._room_bytes
        files = [(status.st_size, path, status) for path, status in found.items() if status]
        for size, path, status in sorted(files):
            if size > min(FILE_CAP_BYTES, room):
                break
            readable = stat.S_ISLNK(status.st_mode) or os.access(self._root + path, os.R_OK)
            settled = self._memory.stand_ins.get(path) == _signature(status)
            if readable and not settled and path not in restless and not self._is_barred(path, size):
                chosen[path] = size
                room -= size
        return chosen

    def _leave_out(self, found: dict[bytes, os.stat_result | None]) -> dict[bytes, TreeEntry | None]:
        memory = self._memory
        edits: dict[bytes, TreeEntry | None] = {}
        for path, status in found.items():
            if status is None:
                memory.stand_ins.pop(path, None)
                if path not in memory.absent:
                    edits[path] = None
            elif memory.stand_ins.get(path) != _signature(status):
                memory.absent.discard(path)
                memory.stand_ins[path] = _signature(status)
                edits[path] = TreeEntry(UNSTORED, _digest(self._root + path, status))
        if gone := {path for path, entry in edits.items() if entry is None}:
            memory.absent |= gone.intersection(split((self._shadow / "tracked-but-ignored").read_bytes()))
        return edits

    def _set(self, edits: dict[bytes, TreeEntry | None]) -> None:
        if edits:
            self._changed = True
            set_in_index(self._git, edits)
            self._undate()

    def _undate(self) -> None:
        """Git reads again each file that is as new as the index, and dies if one shrinks meanwhile.

        It does not for an index with no date. `recent` does that job here.
        """
        with contextlib.suppress(FileNotFoundError):
            os.utime(self._draft, (0, 0))

    def _status(self, path: bytes) -> os.stat_result | None:
        """Returns the status of a file or a symlink.

        It is None for anything else, and for what lies beyond a symlink.
        """
        status = None if path in self._misspelled else self._lstat(path)
        return status if status and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)) else None

    def _is_folder(self, path: bytes) -> bool:
        status = self._lstat(path.rstrip(b"/"))
        return status is not None and stat.S_ISDIR(status.st_mode)

    def _lstat(self, path: bytes) -> os.stat_result | None:
        folder = path.rpartition(b"/")[0]
        if folder not in self._real_folders:
            self._real_folders[folder] = self._is_folder(folder)
        try:
            return os.lstat(self._root + path) if self._real_folders[folder] else None
        except OSError:
            return None


def _signature(status: os.stat_result | None) -> str:
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if status else ""


def _in_second(status: os.stat_result | None, moment: float) -> bool:
    return status is not None and status.st_ctime >= int(moment - _TICK_SECONDS)


def stand_in(file: bytes) -> TreeEntry:
    """Returns the entry that a snapshot has for a file which it does not store."""
    return TreeEntry(UNSTORED, _digest(file, os.lstat(file)))


def _digest(file: bytes, status: os.stat_result) -> str:
    """Identifies a file by its content where that can be had, so that a mere touch is no change."""
    if status.st_size <= DIGEST_CAP_BYTES:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with contextlib.suppress(OSError), open(os.open(file, flags), "rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest()[:40]
    return hashlib.sha256(_signature(status).encode()).hexdigest()[:40]


def _link_or_copy(source: Path, target: Path) -> None:
    """Git replaces an index by rename, so a link is as good as a copy."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)

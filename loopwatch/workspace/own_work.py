"""What was the person's own when a run began, and what they added while no lap was running.

Laps are measured against this list to find lost work, and `land` and `commit` keep what is on it off every
branch. Paths count from the run's folder.
"""

import contextlib
import os
import posixpath
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from loopwatch.base.errors import LoopwatchError
from loopwatch.core.rules import doubts
from loopwatch.core.state.run import Run
from loopwatch.store.folder import RunFolder, write_private
from loopwatch.workspace import ignore_rules, ignored_files
from loopwatch.workspace.git import GitFailed, locate, quoted, split, to_bytes, to_name, user_git
from loopwatch.workspace.history import History
from loopwatch.workspace.ignored_files import IgnoredFile, IgnoredPaths
from loopwatch.workspace.moved_project import note_origin
from loopwatch.workspace.objects import UNSTORED, Objects, folders_of
from loopwatch.workspace.snapshot_scan import FILE_CAP_BYTES, moved_files
from loopwatch.workspace.snapshots import Snapshots

COPIES_CAP_BYTES = 128 << 20
MOST_COPIES = 2000
_LARGEST_INDEX_BYTES = 2 << 20  # About 20,000 files. A larger ignored repository is not taken in.
_FILE = "belongings.msgpack"


class Belongings(msgspec.Struct):
    untracked: set[str] = set()
    edited: set[str] = set()  # Tracked, and not byte for byte as committed. A filter may be all that differs.
    unseen: set[str] = set()  # Those of them that `git status` does not list.
    nested: dict[str, str] = {}  # The commit that each submodule or nested repository was on, by its folder.
    outside: set[str] = set()  # Untracked files and folders in the rest of the repository.
    stashes: dict[str, str] = {}  # Each one's message, by its commit.
    git_dir: str | None = None  # None where there was no repository.
    branch: str | None = None
    output: set[str] = set()  # The baseline's checks wrote these, so checks may replace them at any time.


def read(folder: RunFolder, run: Run, snapshots: Snapshots) -> Belongings:
    try:
        return msgspec.msgpack.decode((folder.path / _FILE).read_bytes(), type=Belongings)
    except (FileNotFoundError, msgspec.DecodeError):
        return _from_snapshots(run, snapshots)


def take_stock(folder: RunFolder, run: Run, snapshots: Snapshots) -> str:
    """Lists the person's own files, and returns the snapshot that it took.

    Call it before the baseline's checks, since what they write is not the person's.
    """
    note_origin(folder, Path(run.created.origin.folder))
    now = snapshots.take()
    found = look_at_ignored(snapshots)
    repositories = [path for path in found.repositories if is_small_repository(snapshots, path)]
    if repositories:
        snapshots.take_in(repositories)
        now = snapshots.take()
        found = look_at_ignored(snapshots)
    tree = snapshots.tree
    mine = Belongings()
    note_ignored(snapshots, found)
    first = run.created.seed or now
    files = snapshots.files(first)
    mine.nested = _nested_commits(snapshots, files)
    mine.untracked = files.keys() - snapshots.tracked()
    if place := locate(tree):
        mine.git_dir = user_git(tree).line("rev-parse", "--absolute-git-dir")
        _, prefix = place
        mine.branch = branch_of(tree)
        mine.edited = _edited(tree, prefix) - mine.untracked
        if prefix:
            listing = user_git(tree)("ls-files", "-oz", "--exclude-standard", "--directory", ":/")
            mine.outside = {to_name(path) for path in split(listing) if _is_beside(path)}
        mine.unseen = unlike_their_commit(snapshots, first, mine.nested) - mine.untracked - mine.edited
        mine.edited |= mine.unseen
        keep_stashes(folder, tree, mine, stashes_of(tree))
    if not run.settings.worktree:  # Its refs are copies, and the person goes on moving their own.
        History(folder, tree).begin(mine.nested)
    save(folder, mine)
    return now


def note_output(folder: RunFolder, run: Run, snapshots: Snapshots) -> None:
    """Notes what the baseline's checks wrote, so call it after them.

    A database that they only used is still the person's.
    """
    listed_at = (folder.path / _FILE).stat().st_mtime
    mine = read(folder, run, snapshots)
    known = ignored_files.load(snapshots.shadow)
    for path in mine.untracked:
        status = ignored_files.status_of(snapshots.file(path))
        if status is None or status.st_ctime > listed_at:
            mine.output.add(path)
    for name in changed_ignored(snapshots):
        status = ignored_files.status_of(snapshots.file("") + name)
        copy = known[name].copy
        is_text = copy is not None and b"\0" not in snapshots.objects.read(copy)[:8000]
        if status is None or status.st_size == 0 or is_text:
            mine.output.add(to_name(name))
    save(folder, mine)


def note_edits(folder: RunFolder, run: Run, snapshots: Snapshots, old: str, new: str, since: float) -> None:
    """Adds to the list what the person did while no lap ran: they took the tree from `old` to `new`."""
    tree = snapshots.tree
    mine = read(folder, run, snapshots)
    found = look_at_ignored(snapshots)
    for doubt in doubts.lost_work(run):
        for path in doubt.files:  # A new file by this name must not replace the copy of the lost one.
            found.files.pop(to_bytes(path), None)
    note_ignored(snapshots, found, since)
    changes = snapshots.changes(old, new)
    added = {change.path for change in changes if change.kind == "added"}
    if mine.git_dir and (place := locate(tree)):
        keep_stashes(folder, tree, mine, stashes_of(tree, since))
        if changes:
            paths = {change.path for change in changes}
            added -= {to_name(path) for path in split(user_git(tree)("ls-files", "-z"))}
            in_status = _edited(tree, place[1]) & paths
            not_in_status = paths - in_status - added - mine.untracked
            unseen = unlike_their_commit(snapshots, new, mine.nested) & not_in_status
            mine.unseen = (mine.unseen - in_status) | unseen
            mine.edited |= in_status | unseen
    mine.untracked |= added
    if is_listed(folder):
        save(folder, mine)


def forget_removed(folder: RunFolder, run: Run, snapshots: Snapshots, lost: Collection[str]) -> None:
    """Takes off the list what the person has removed since the last gate. `lost` went before that."""
    known = ignored_files.load(snapshots.shadow)
    root = snapshots.file("")
    gone = {path for path in known if to_name(path) not in lost and not os.path.lexists(root + path)}
    gone -= set(moved_files(snapshots.shadow).values())
    if gone:
        ignored_files.save(snapshots.shadow, {path: known[path] for path in known.keys() - gone})
    mine = read(folder, run, snapshots)
    if mine.git_dir and is_listed(folder):
        for commit in mine.stashes.keys() - {*stashes_of(snapshots.tree), *lost}:
            del mine.stashes[commit]
        mine.branch = branch_of(snapshots.tree)
        save(folder, mine)


def at_risk_in_a_stash(folder: RunFolder) -> set[str]:
    """Returns the person's files that `git stash -u` would have to rewrite."""
    mine = _as_listed(folder)
    return (mine.edited - mine.unseen) | mine.untracked if mine.git_dir else set()


def nested_repositories(folder: RunFolder) -> list[str]:
    return [os.fsdecode(to_bytes(place)) for place in _as_listed(folder).nested]


def _as_listed(folder: RunFolder) -> Belongings:
    try:
        return msgspec.msgpack.decode((folder.path / _FILE).read_bytes(), type=Belongings)
    except (FileNotFoundError, msgspec.DecodeError):
        return Belongings()


def is_listed(folder: RunFolder) -> bool:
    """Tells whether the person's files were listed.

    They were not for a run that began before such a list was kept.
    """
    return (folder.path / _FILE).exists()


def save(folder: RunFolder, mine: Belongings) -> None:
    write_private(folder.path / _FILE, msgspec.msgpack.encode(mine))


def branch_of(tree: Path) -> str | None:
    return user_git(tree).ask("symbolic-ref", "--quiet", "--short", "HEAD")


def stashes_of(tree: Path, since: float = 0.0) -> dict[str, str]:
    """Returns each stash's message, by its commit."""
    listing = user_git(tree).ask("log", "--walk-reflogs", "--format=%H %ct %gs", "refs/stash", "--") or ""
    found = {}
    for line in filter(None, listing.split("\n")):
        commit, made_at, message = to_name(os.fsencode(line)).split(" ", 2)
        if int(made_at) >= int(since):
            found[commit] = message
    return found


def uncommitted_files(tree: Path) -> set[str]:
    """Returns the files in a folder that differ from the current commit, or are untracked and not ignored."""
    place = locate(tree)
    return _edited(tree, place[1], untracked="all") if place else set()


def unlike_their_commit(snapshots: Snapshots, snapshot: str, nested: Collection[str] = ()) -> set[str]:
    """Returns the committed files whose content is another in this snapshot.

    `git status` misses edits in a submodule, under assume-unchanged or skip-worktree, or behind a filter.
    """
    committed: dict[str, str] = {}
    for place in ("", *(f"{place}/" for place in nested)):
        with contextlib.suppress(LoopwatchError):  # It has no commit, or has gone.
            entries = Objects(user_git(Path(os.fsdecode(snapshots.file(place))))).entries("HEAD")
            committed |= {place + path: entry.id for path, entry in entries.items()}
    return {
        path
        for path, entry in snapshots.entries(snapshot).items()
        if entry.mode != UNSTORED and committed.get(path, entry.id) != entry.id
    }


def _nested_commits(snapshots: Snapshots, files: Collection[str]) -> dict[str, str]:
    parents = {posixpath.dirname(path) for path in files}
    found = {}
    for place in sorted({folder for parent in parents for folder in folders_of(f"{parent}/")} - {""}):
        if os.path.lexists(snapshots.file(f"{place}/.git")):
            git = user_git(Path(os.fsdecode(snapshots.file(place))))
            if commit := git.ask("rev-parse", "--verify", "--quiet", "HEAD"):
                found[place] = commit
    return found


def stash_copy(folder: RunFolder, commit: str) -> Path:
    return folder.path / f"stash-{commit}.pack"


def look_at_ignored(snapshots: Snapshots) -> IgnoredPaths:
    """Returns the ignored files that are neither caches nor build output."""
    caches = (snapshots.shadow / "caches").read_bytes().splitlines()
    skipped = ignored_files.rules_for([*caches, *ignore_rules.BUILD_OUTPUT])
    return ignored_files.walk(snapshots.file(""), snapshots.ignored(), skipped)


def is_small_repository(snapshots: Snapshots, path: bytes) -> bool:
    """Tells whether an ignored repository is small enough for snapshots. A linked worktree never is one."""
    git_dir = snapshots.file("") + path + b"/.git"
    index = ignored_files.status_of(git_dir + b"/index")
    return os.path.isfile(git_dir + b"/HEAD") and (index is None or index.st_size <= _LARGEST_INDEX_BYTES)


def note_ignored(snapshots: Snapshots, found: IgnoredPaths, since: float = 0.0) -> None:
    """Lists the files that changed after `since`, and copies the smallest of them as far as there is room."""
    known = ignored_files.load(snapshots.shadow)
    new = {}
    for path, status in found.files.items():
        is_known = path in known and known[path].is_as(status)
        if status.st_ctime >= since and not is_known:
            new[path] = IgnoredFile(status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode & 0o777)
    if not new:
        return
    held_sizes = [file.size for path, file in known.items() if file.copy and path not in new]
    for path, blob in _copy(snapshots, _with_room(snapshots, new, held_sizes)).items():
        new[path].copy = blob
    ignored_files.save(snapshots.shadow, known | new)


def _with_room(
    snapshots: Snapshots, files: Mapping[bytes, IgnoredFile], held_sizes: list[int]
) -> list[bytes]:
    """Chooses the files to copy, the smallest first, beside copies of these sizes that are held already."""
    room = COPIES_CAP_BYTES - sum(held_sizes)
    chosen = list[bytes]()
    for path in sorted(files, key=lambda path: files[path].size):
        room -= files[path].size
        if room < 0 or files[path].size > FILE_CAP_BYTES or len(held_sizes) + len(chosen) >= MOST_COPIES:
            break
        file = snapshots.file("") + path
        if not os.path.islink(file) and os.access(file, os.R_OK):
            chosen.append(path)
    return chosen


def changed_ignored(snapshots: Snapshots) -> list[bytes]:
    """Returns the listed files that are no longer as they were."""
    root = snapshots.file("")
    changed = []
    for path, file in ignored_files.load(snapshots.shadow).items():
        status = ignored_files.status_of(root + path)
        if status is None or not file.is_as(status):
            changed.append(path)
    return changed


def _copy(snapshots: Snapshots, paths: list[bytes]) -> dict[bytes, str]:
    if not paths:
        return {}
    feed = b"".join(quoted(snapshots.file("") + path) + b"\n" for path in paths)
    try:
        blobs = snapshots.objects.git.line("hash-object", "-w", "--no-filters", "--stdin-paths", feed=feed)
    except GitFailed:  # One of them changed under git, and must not cost the others their copies.
        if len(paths) == 1:
            return {}
        half = len(paths) // 2
        return _copy(snapshots, paths[:half]) | _copy(snapshots, paths[half:])
    return dict(zip(paths, blobs.split(), strict=True))


def keep_stashes(folder: RunFolder, tree: Path, mine: Belongings, stashes: Mapping[str, str]) -> None:
    """Lists and copies stashes of the person's. Git may prune one as soon as it is dropped."""
    for commit, message in stashes.items():
        if commit not in mine.stashes:
            mine.stashes[commit] = message
            with contextlib.suppress(GitFailed):
                wanted = f"{commit}\n^{commit}^\n".encode()
                pack = user_git(tree)("pack-objects", "-q", "--revs", "--stdout", feed=wanted)
                write_private(stash_copy(folder, commit), pack)


def may_lack_stashes(mine: Belongings) -> bool:
    """Looks in the stash's log, which costs no process. Where there is no such file, git must be asked."""
    try:
        log = Path(mine.git_dir or "", "logs/refs/stash").read_bytes()
    except OSError:
        return bool(mine.stashes)
    return any(f" {commit} ".encode() not in log for commit in mine.stashes)


def _edited(tree: Path, prefix: str, untracked: str = "no") -> set[str]:
    git = user_git(tree).with_env(GIT_OPTIONAL_LOCKS="0")
    records = split(
        git("status", "--porcelain", "-z", f"-u{untracked}", "--no-renames", ".", accept=(0, 128))
    )
    return {to_name(record[3:]).removeprefix(prefix) for record in records}


def _is_beside(path: bytes) -> bool:
    return path.startswith(b"../") and posixpath.basename(posixpath.normpath(path)) != b".."


def _from_snapshots(run: Run, snapshots: Snapshots) -> Belongings:
    """Works out the person's files for a run that began before such a list was kept."""
    first = run.created.seed or (run.baseline and run.baseline.snapshot)
    if not first:
        return Belongings()
    files = snapshots.files(first)
    tracked = snapshots.tracked()
    mine = Belongings(untracked=files.keys() - tracked)
    if run.trees.head:
        with contextlib.suppress(LoopwatchError):
            git = user_git(Path(run.created.origin.folder))
            committed = Objects(git).entries(run.trees.head)
            mine.git_dir = git.line("rev-parse", "--absolute-git-dir")
            same = {path for path, entry in committed.items() if files.get(path) == entry.id}
            mine.edited = (files.keys() & tracked) - same
    return mine


def personal_paths(mine: Belongings, snapshots: Snapshots) -> set[str]:
    """Returns every file that git did not track, under each name that it has had."""
    ignored = [*ignored_files.load(snapshots.shadow), *moved_files(snapshots.shadow)]
    return mine.untracked | mine.outside | set(map(to_name, ignored))


def personal_blobs(snapshots: Snapshots) -> set[str]:
    return {file.copy for file in ignored_files.load(snapshots.shadow).values() if file.copy and file.size}

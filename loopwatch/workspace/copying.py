"""The one way to copy a project: for a worktree, a drill, or a trial of the gate.

It has two parts. The first is quick: the repository, and the files that git sees. The second brings what git
ignores, such as installed packages and `.env`, and points the paths in it at the copy.
"""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from loopwatch.base.errors import LoopwatchError
from loopwatch.store.folder import home
from loopwatch.workspace import cloning, ignore_rules, ignored_files
from loopwatch.workspace.file_copier import Entry, FileCopier, list_entries, size_of
from loopwatch.workspace.git import join, refresh_index, split, user_git
from loopwatch.workspace.repointing import Repointer

CopyProgress = Callable[[int, int], None]  # The files that are copied, and all of them. It may raise.

_PROGRESS_SECONDS = 0.1
_NEVER_WORK = ("node_modules", "__pycache__")  # Even in a project that does not ignore them.


def no_progress(copied: int, total: int) -> None:
    pass


def copy_tree(
    source: Path, target: Path, repointer: Repointer | None, progress: CopyProgress = no_progress
) -> None:
    """Makes a copy that will be thrown away. With a `repointer`, even its tracked files name the copy."""
    copy = TreeCopy(source, target, repointer, progress, share_objects=False)
    copy.copy_ignored(copy.copy_project(repoint_text=True))


def copy_installed(source: Path, target: Path) -> None:
    """Gives one copy of a project the packages that were installed in another since. It removes none.

    Both are the tops of their repositories.
    """
    repointer = Repointer([source], target)
    copier = FileCopier(str(source), str(target), repointer)
    for name in split(user_git(source)("ls-files", "-oz", "--directory")):
        root = os.fsdecode(name).rstrip("/")
        if not (holds_packages(source / root) and (target / root).parent.is_dir()):
            continue
        if (target / root).is_symlink():
            continue
        for path, status in list_entries(str(source), root, lambda path, status: False):
            there = ignored_files.status_of(os.fsencode(f"{target}/{path}"))
            if there is None or _is_newer(status, there):
                copier.copy((path, status), repoint_text=True)


def holds_packages(folder: Path) -> bool:
    if folder.name in ("node_modules", "vendor", "bower_components", "Pods", "__pypackages__"):
        return True
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()


def _is_newer(status: os.stat_result, other: os.stat_result) -> bool:
    """Compares two files by the time of their last change, which no installer can set back."""
    if stat.S_ISDIR(status.st_mode) or stat.S_ISDIR(other.st_mode):
        return False
    is_same = (status.st_size, status.st_mtime_ns) == (other.st_size, other.st_mtime_ns)
    return not is_same and status.st_ctime_ns > other.st_ctime_ns


class TreeCopy:
    def __init__(
        self,
        source: Path,
        target: Path,
        repointer: Repointer | None,
        progress: CopyProgress = no_progress,
        *,
        share_objects: bool = True,
    ) -> None:
        self._source = source
        self._target = target
        self._progress = progress
        self._cloner = cloning.GitCloner(source, target, repointer, share_objects)
        self._copier = FileCopier(str(source), str(target), repointer)
        self._nested: list[str] = []  # The repositories that were met, and have no git folder yet.
        self._ignored: set[str] = set()
        self._held_back: list[str] = []
        self._in_repository = False
        # Runs' own files, and the copy itself, may lie in the source.
        self._ours = {os.path.relpath(path, source) for path in (home(), target)}
        self.installed_but_not_ignored: list[str] = []

    def copy_project(self, only: str = "", *, repoint_text: bool = False) -> list[str]:
        """Copies all but what is ignored, and returns the outermost paths of that.

        With `only`, it takes that folder and, of the rest, what git tracks.
        """
        try:
            (self._target / only).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise LoopwatchError(f"Cannot copy the project to {self._target}: {error.strerror}.") from None
        self._in_repository = self._note_ignored(only)
        entries = list_entries(str(self._source), only, self._is_not_of_the_project)
        is_a_top = cloning.git_folder_of(self._source) is not None
        if is_a_top:
            self._cloner.clone()
        self._copy(entries, repoint_text)
        if is_a_top:
            self._settle_index(only)
        return self._held_back

    def copy_ignored(self, roots: Iterable[str], most_bytes: int | None = None) -> dict[str, int]:
        """Copies these paths, less the largest if they pass `most_bytes`. It returns those, with their sizes.

        A folder comes whole or not at all, as half of one would fail in ways that nobody can read.
        """
        listings = {}
        for root in roots:
            self._progress(0, 0)
            listings[root] = list_entries(str(self._source), root, self._is_never_copied)
        left = {} if most_bytes is None else self._too_large(listings, most_bytes)
        entries = []
        for root, listing in listings.items():
            if root not in left and listing and self._make_way_to(root):
                entries += listing
        self._copy(entries, repoint_text=True)
        return left

    def _make_way_to(self, root: str) -> bool:
        """Makes the folder that is to hold `root`, and tells whether there now is one inside the copy."""
        folder = (self._target / root).parent
        if not folder.resolve().is_relative_to(self._target):
            return False
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        return folder.is_dir()

    def _too_large(self, listings: dict[str, list[Entry]], most_bytes: int) -> dict[str, int]:
        sizes = {root: size_of(listing) for root, listing in listings.items()}
        room = min(most_bytes, shutil.disk_usage(self._target).free // 2)
        total = sum(sizes.values())
        left = {}
        for root in sorted(sizes, key=sizes.__getitem__, reverse=True):
            if total <= room:
                break
            largest, _ = max(listings[root], key=lambda entry: size_of([entry]))
            if not self._copier.takes_no_room(largest):
                left[root] = sizes[root]
            total -= sizes[root]
        return left

    def _copy(self, entries: list[Entry], repoint_text: bool) -> None:
        due = 0.0
        for done, entry in enumerate(entries):
            if time.monotonic() >= due:
                self._progress(done, len(entries))
                due = time.monotonic() + _PROGRESS_SECONDS
            self._copier.copy(entry, repoint_text=repoint_text)
        for path in sorted(self._nested):
            if (self._target / path).is_dir():
                self._cloner.clone_nested(path)
        self._nested.clear()

    def _note_ignored(self, folder: str) -> bool:
        """Asks the repository that holds a folder what it ignores there, and tells whether there is one."""
        excluded = (f"--exclude={name}" for name in _NEVER_WORK)
        try:
            listing = user_git(self._source / folder)(
                "ls-files", "-oiz", "--directory", "--exclude-standard", *excluded
            )
        except LoopwatchError:
            return False
        for path in split(listing):
            self._ignored.add(os.path.normpath(os.path.join(folder, os.fsdecode(path))))
        self._ignored.discard(folder)  # A repository of dotfiles may ignore the whole project.
        return True

    def _is_not_of_the_project(self, path: str, status: os.stat_result) -> bool:
        if path in self._ignored or (stat.S_ISDIR(status.st_mode) and self._is_installed(path)):
            # The project's own bytecode names the original's files, and is quickly made again.
            if os.path.basename(path) != "__pycache__":
                self._held_back.append(path)
            return True
        if self._is_another_checkout(path, status):
            return True
        if self._nested and self._nested[-1] == path:
            self._note_ignored(path)
        return False

    def _is_installed(self, folder: str) -> bool:
        """Tells whether a tool made this folder, although git does not ignore it."""
        full = f"{self._source}/{folder}"
        is_never_work = os.path.basename(folder) in _NEVER_WORK
        if not (is_never_work or ignore_rules.is_tools_folder(os.fsencode(full))):
            return False
        if self._in_repository and user_git(Path(full)).ask("ls-files"):
            return False
        self.installed_but_not_ignored.append(folder)
        return True

    def _is_never_copied(self, path: str, status: os.stat_result) -> bool:
        # A script that finds a pid file would end the person's own server.
        return path.endswith(".pid") or self._is_another_checkout(path, status)

    def _is_another_checkout(self, path: str, status: os.stat_result) -> bool:
        """Tells whether a path is a git folder, a linked worktree or ours. It notes nested repositories."""
        if path == ".git" or path.endswith("/.git"):
            return path == ".git" or path.removesuffix("/.git") in self._nested
        if not stat.S_ISDIR(status.st_mode):
            return False
        if path in self._ours:
            return True
        if os.path.lexists(f"{self._source}/{path}/.git") and cloning.git_folder_of(self._source / path):
            if cloning.is_linked_worktree(self._source / path):
                return True
            self._nested.append(path)
        return False

    def _settle_index(self, only: str) -> None:
        git = user_git(self._target)
        if only:
            git.ask("checkout-index", "--all", "--quiet")
        if not refresh_index(self._target):
            git.ask("reset", "--quiet")  # The person is in the middle of a conflict.
        if links := _tracked(self._target, self._copier.repointed_links):
            # Only their aim was changed, which no commit must take for work.
            git("update-index", "--skip-worktree", "-z", "--stdin", feed=join(links))


def _tracked(top: Path, paths: Collection[str]) -> set[bytes]:
    if not paths:
        return set()
    return set(split(user_git(top)("ls-files", "-z"))).intersection(map(os.fsencode, paths))

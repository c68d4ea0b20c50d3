"""Gives a copy of a project a git folder of its own, and carries commits between the two.

The git folder is copied, where `git clone` would leave out the settings, hooks, remotes, submodules and
filters' keys. A worktree's objects are hard links, which take no room and outlive the original's.
"""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from loopwatch.workspace.file_copier import FileCopier, list_entries
from loopwatch.workspace.git import Git, split, user_git
from loopwatch.workspace.repointing import Repointer

# Other checkouts, locks, and whatever the person is in the middle of.
_NOT_COPIED = re.compile(
    r"(modules/.+/)?worktrees|.*\.lock|gc\.pid|fsmonitor--daemon.*|lfs/tmp|[A-Z_]+_(HEAD|MSG|MODE)|BISECT_.*"
    r"|rebase-(merge|apply)|sequencer|commondir|gitdir|locked"
)
_OF_THE_MAIN_CHECKOUT = ("index", "modules", "config.worktree", "info/sparse-checkout", "logs/HEAD")
_NOT_OF_A_LINKED_CHECKOUT = ("HEAD", "refs", "reftable")
_OBJECT = re.compile(r"(^|/)objects/(?!info/)")


class _GitSetting(NamedTuple):
    origin: Path  # The file that gives it.
    key: str
    value: str


def git_folder_of(top: Path) -> Path | None:
    """Returns the git folder of the checkout whose top this is. It starts no process."""
    marker = top / ".git"
    try:
        if marker.is_file():
            marker = top / os.fsdecode(marker.read_bytes().removeprefix(b"gitdir:").strip())
        return marker.resolve() if (marker / "HEAD").exists() else None
    except (OSError, ValueError):
        return None


def is_linked_worktree(top: Path) -> bool:
    folder = git_folder_of(top)
    return folder is not None and (folder / "commondir").exists()


@dataclass(frozen=True)
class GitCloner:
    source: Path
    target: Path
    repointer: Repointer | None
    shares_objects: bool  # By hard links. Git never changes an object, but it does touch its time.

    def clone(self) -> None:
        """Makes `target/.git` a repository like that of `source`, at the same commit, and with no stash."""
        source = self.source
        target = self.target
        self._copy_git_folder(source, target)
        theirs = user_git(source)
        ours = _git_of_new(target)
        _carry_settings(source, target)
        ours.ask("update-ref", "-d", "refs/stash")
        if not is_linked_worktree(source):
            return
        if branch := theirs.ask("symbolic-ref", "--quiet", "HEAD"):
            ours("symbolic-ref", "HEAD", branch)
        else:
            ours("update-ref", "--no-deref", "HEAD", theirs.line("rev-parse", "HEAD"))

    def clone_nested(self, path: str) -> None:
        """Gives the submodule or other repository at `path` its git folder. Call it after `clone`."""
        source = self.source
        target = self.target
        own = git_folder_of(source / path)
        outer = git_folder_of(source)
        if own is None:
            return
        if outer is None or outer not in own.parents:
            self._copy_git_folder(source / path, target / path)
            if not (source / path / ".git").is_dir():
                _git_of_new(target / path).ask("config", "--unset", "core.worktree")
            return
        copied = target / ".git" / own.relative_to(outer)
        (target / path / ".git").write_bytes(
            b"gitdir: %s\n" % os.fsencode(os.path.relpath(copied, target / path))
        )
        way_back = os.path.relpath(target / path, copied)
        user_git(target)("config", "--file", str(copied / "config"), "core.worktree", way_back)

    def _copy_git_folder(self, source: Path, target: Path) -> None:
        own = git_folder_of(source)
        assert own
        layers: list[tuple[Path, tuple[str, ...]]] = [(own, ())]
        if is_linked_worktree(source):
            shared = (own / (own / "commondir").read_text().strip()).resolve()
            layers = [(shared, _OF_THE_MAIN_CHECKOUT), (own, _NOT_OF_A_LINKED_CHECKOUT)]
        for folder, left_out in layers:
            self._copy_layer(folder, target / ".git", left_out)
        alternates = target / ".git/objects/info/alternates"
        if alternates.exists():
            lenders = [layers[0][0] / "objects" / line for line in alternates.read_text().splitlines()]
            alternates.write_text("".join(f"{lender.resolve()}\n" for lender in lenders))

    def _copy_layer(self, folder: Path, target: Path, left_out: tuple[str, ...]) -> None:
        def passes_over(path: str, status: os.stat_result) -> bool:
            return path in left_out or _NOT_COPIED.fullmatch(path) is not None

        copier = FileCopier(str(folder), str(target), self.repointer)
        for entry in list_entries(str(folder), "", passes_over):
            path = entry[0]
            names_paths = path.startswith(("config", "hooks/"))
            is_shared = self.shares_objects and _OBJECT.search(path) is not None
            copier.copy(entry, repoint_text=names_paths, hard_link=is_shared)


def copy_commits(source: Path, into: Path, *commits: str) -> None:
    """Gives one repository those of these commits that it lacks and the other has. It moves no ref."""
    if not (commits and source.is_dir()):
        return
    theirs = user_git(source)
    ours = user_git(into)
    wanted = _held(theirs, set(commits) - _held(ours, commits))
    if not wanted:
        return
    their_folder = _shared_folder(theirs)
    our_folder = _shared_folder(ours)
    ours(
        *("-c", "protocol.version=2", "-c", "protocol.file.allow=always", "fetch", "--quiet", "--no-tags"),
        *("--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc", their_folder, *sorted(wanted)),
    )
    large_files = list_entries(their_folder, "lfs/objects", lambda path, status: False)
    if large_files:
        os.makedirs(f"{our_folder}/lfs", exist_ok=True)
    copier = FileCopier(their_folder, our_folder)
    for entry in large_files:
        copier.copy(entry, hard_link=True)


def _held(git: Git, commits: Collection[str]) -> set[str]:
    asked = "".join(f"{commit}\n" for commit in commits).encode()
    answers = git("cat-file", "--batch-check", feed=asked, accept=(0, 128)).decode().splitlines()
    return {commit for commit, answer in zip(commits, answers, strict=False) if " commit " in answer}


def _shared_folder(git: Git) -> str:
    return os.path.realpath(git.cwd / git.line("rev-parse", "--git-common-dir"))


def _git_of_new(top: Path) -> Git:
    """Returns a git for a new copy, whose settings may still name the original's work tree, or none."""
    return user_git(top).with_env(GIT_DIR=str(top / ".git"), GIT_WORK_TREE=str(top))


def _carry_settings(source: Path, target: Path) -> None:
    """Mends the settings that depend on where a repository lies."""
    git = _git_of_new(target)
    theirs = _settings(user_git(source))
    for origin, key, value in theirs:
        holder = target / ".git" / origin.name
        if key in ("core.worktree", "core.bare") and value != "false" and holder.exists():
            git.ask("config", "--file", str(holder), "--unset-all", key)
        elif re.fullmatch(r"remote\..*\.(push)?url", key) and value.startswith("../"):
            git("config", "--fixed-value", "--replace-all", key, os.path.normpath(source / value), value)
    if any(setting.key.startswith("includeif.") for setting in theirs):
        _include_what_was_included(source, target, theirs)


def _include_what_was_included(source: Path, target: Path, theirs: list[_GitSetting]) -> None:
    """Has the copy read the files of settings, such as a name, that git includes only for the source."""
    file = target / ".git/config"
    still_read = {setting.origin for setting in _settings(_git_of_new(target))}
    own_folders = (source, Path(_shared_folder(user_git(source))))
    includes = ""
    for origin in dict.fromkeys(setting.origin for setting in theirs):
        if origin not in still_read and not any(origin.is_relative_to(folder) for folder in own_folders):
            escaped = str(origin).replace("\\", "\\\\").replace('"', '\\"')
            includes += f'[include]\n\tpath = "{escaped}"\n'
    file.write_bytes(os.fsencode(includes) + file.read_bytes())  # First, so that its own settings still win.


def _settings(git: Git) -> list[_GitSetting]:
    """Returns each setting that a file gives."""
    records = [os.fsdecode(record) for record in split(git("config", "--list", "--show-origin", "-z"))]
    found = []
    for origin, setting in zip(records[::2], records[1::2], strict=True):
        if origin.startswith("file:"):
            key, _, value = setting.partition("\n")
            found.append(_GitSetting((git.cwd / origin.removeprefix("file:")).resolve(), key, value))
    return found

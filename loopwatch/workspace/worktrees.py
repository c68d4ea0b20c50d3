"""A worktree is a copy of the whole project, in which what passes in the person's folder passes too.

It is a clone, and not one of git's linked worktrees: with refs of its own, nothing that runs in it needs to
write to the person's repository. What is known of it is kept beside it, out of a lap's reach.
"""

import contextlib
import os
import shutil
import sys
import time
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path

import msgspec

from loopwatch.base import units
from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.text import listed
from loopwatch.store.folder import make_private, write_private
from loopwatch.workspace import editable_installs, ignore_rules, ignored_files, neighbours, slots
from loopwatch.workspace.cloning import copy_commits
from loopwatch.workspace.copying import CopyProgress, TreeCopy, holds_packages, no_progress
from loopwatch.workspace.editable_installs import EditableInstall
from loopwatch.workspace.git import locate, split, to_bytes, to_name, user_git
from loopwatch.workspace.repointing import Repointer

__all__ = ["Worktree", "copy_commits", "make_worktree", "open_worktree", "remove_worktree", "worktree_of"]

MOST_IGNORED_BYTES = 5_000_000_000
INCLUDE_FILE = ".worktreeinclude"
QUIET_SECONDS = 2.0  # Before each line of progress on the terminal.


class WorktreeFacts(msgspec.Struct):
    """It is a stored format. Paths are as `to_name` gives them, and those in lists count from the top."""

    source: str  # The top of the repository that was copied.
    folder: str  # The folder in it that was asked for, as "" or "a/b/".
    only_folder: bool = False  # The repository holds a home's dotfiles, and the project is that folder.
    earlier: list[str] = []  # If the source was a worktree too, what that one was copied from.
    ignored: list[str] = []  # Still to be copied.
    filled_at: float | None = None
    left: list[str] = []
    installed: list[str] = []  # Virtualenvs and the like that git does not ignore.
    notes: list[str] = []
    slot: int | None = None
    port_dropped: bool = False
    virtualenv: str | None = None
    installs: list[EditableInstall] = []
    neighbours: list[str] = []  # What the project names outside itself, such as "../lib".


class Worktree:
    def __init__(self, top: Path, facts: WorktreeFacts) -> None:
        self.top = top
        self.facts = facts
        self.tree = top / _path(facts.folder)
        self.original = Path(_path(facts.source))

    @property
    def notes(self) -> tuple[str, ...]:
        """Returns sentences on what was not copied."""
        return tuple(self.facts.notes)

    @cached_property
    def repointer(self) -> Repointer:
        inner = _path(self.facts.folder) if self.facts.only_folder else ""
        earlier = [Path(_path(folder)) for folder in self.facts.earlier]
        return Repointer([self.original / inner, *earlier], self.top / inner)

    def repoint(self, text: str) -> str:
        return self.repointer.text(text)

    def environment(self, env: Mapping[str, str], *, for_setup: bool = False) -> dict[str, str]:
        """Returns the variables to run anything here. They lead to the original only for what was left."""
        moved = self.repointer.environment(env)
        if self.facts.left:
            self._lead_back_to_what_was_left(env, moved, for_setup=for_setup)
        if self.facts.virtualenv and not (self.tree / ".venv").exists():
            moved.setdefault("VIRTUAL_ENV", _path(self.facts.virtualenv))
        slot = slots.take_slot(self.top, self.facts.slot)
        if slot != self.facts.slot:
            self.facts.slot = slot
            self.save()
        moved["LOOPWATCH_SLOT"] = str(slot)
        if not self.facts.port_dropped:
            moved["PORT"] = str(slots.first_port(slot))
        return moved

    def drop_port(self) -> None:
        self.facts.port_dropped = True
        self.save()

    def free_slot(self) -> None:
        slots.free_slot(self.top)

    def fill(
        self,
        *,
        leave_installed: bool = False,
        always: Collection[str] = (),
        env: Mapping[str, str] = os.environ,
        commands: Iterable[str] = (),
        progress: CopyProgress = no_progress,
    ) -> None:
        """Brings what git ignores, once. `always` names files, from the tree, that come exactly as they are.

        `env` and `commands` are what will run here, and show which Python environments it will share.
        """
        facts = self.facts
        if facts.filled_at is not None:
            return
        roots = [_path(root) for root in facts.ignored]
        installed = []
        if leave_installed:
            installed = [root for root in roots if _is_made_by_setup(self.original / root)]
        copy = TreeCopy(self.original, self.top, self.repointer, progress)
        too_large = copy.copy_ignored([root for root in roots if root not in installed], MOST_IGNORED_BYTES)
        included = self._included([*installed, *too_large])
        copy.copy_ignored(included)
        notes = [os.path.normpath(_path(facts.folder + name)) for name in always]
        TreeCopy(self.original, self.top, None).copy_ignored(_below(notes, roots))
        self._note_what_was_left(installed, too_large, but_for=included)
        self._note_environments(env, commands)
        facts.ignored = []
        facts.filled_at = time.time()
        self.save()

    def put_back_installs(self) -> bool:
        """Mends the person's editable installs, if something here has changed them, and says if it did."""
        return editable_installs.put_back(self.facts.installs, self.repointer)

    def check_out(self, commit: str) -> None:
        """Makes the files, the index and HEAD that commit's. Of the other files, only ignored ones stay."""
        copy_commits(self.original, self.top, commit)
        git = user_git(self.top)
        git("checkout", "--quiet", "--force", "--detach", commit)
        kept = [b"node_modules", *(ignore_rules.exactly(to_bytes(path)) for path in self.facts.installed)]
        git("clean", "-fdq", *(b"--exclude=" + rule for rule in kept))
        if (self.top / ".gitmodules").exists():
            git("submodule", "--quiet", "update", "--force", "--recursive")

    def move_head(self, commit: str) -> None:
        """Makes HEAD and the index that commit's, and leaves the files as they are."""
        copy_commits(self.original, self.top, commit)
        git = user_git(self.top)
        git("update-ref", "--no-deref", "HEAD", commit)
        git("reset", "--quiet")

    def save(self) -> None:
        write_private(_beside(self.top, "facts"), msgspec.msgpack.encode(self.facts))

    def _lead_back_to_what_was_left(
        self, env: Mapping[str, str], moved: dict[str, str], *, for_setup: bool
    ) -> None:
        for name, value in env.items():
            if name == "PATH":
                moved[name] = os.pathsep.join(self._search_path(value.split(os.pathsep)))
            elif not for_setup and self._was_left(value) and not os.path.lexists(moved[name]):
                moved[name] = value

    def _was_left(self, path: str) -> bool:
        return any(Path(path).is_relative_to(self.original / _path(root)) for root in self.facts.left)

    def _search_path(self, folders: list[str]) -> Iterable[str]:
        for folder in folders:
            yield self.repoint(folder)
            if self._was_left(folder):
                yield folder  # `setup` may not make it again.

    def _included(self, left: list[str]) -> list[str]:
        """Returns what `.worktreeinclude` names in, or of, the folders that were left."""
        if not left:
            return []
        named = []
        for folder in {"", _path(self.facts.folder)}:
            if (self.original / folder / INCLUDE_FILE).is_file():
                git = user_git(self.original / folder)
                listing = git("ls-files", "-oiz", "--directory", f"--exclude-per-directory={INCLUDE_FILE}")
                named += [os.path.normpath(folder + os.fsdecode(path)) for path in split(listing)]
        return [*_below(named, left), *_below(left, named)]

    def _note_what_was_left(
        self, installed: list[str], too_large: dict[str, int], but_for: list[str]
    ) -> None:
        installed = [root for root in installed if root not in but_for]
        too_large = {root: size for root, size in too_large.items() if root not in but_for}
        self.facts.left = [_name(root) for root in (*installed, *too_large)]
        self.facts.notes += _notes_on(installed, too_large)

    def _note_environments(self, env: Mapping[str, str], commands: Iterable[str]) -> None:
        source = self.original / _path(self.facts.folder)
        if virtualenv := editable_installs.managed_environment(source, env):
            self.facts.virtualenv = _name(virtualenv)
            env = {**env, "VIRTUAL_ENV": virtualenv}
        if not self.facts.earlier:
            self.facts.installs = editable_installs.find_installs(source, env, commands, self.repointer)


def make_worktree(
    source: Path,
    path: Path,
    *,
    leave_installed: bool = False,
    always: Collection[str] = (),
    commands: Iterable[str] = (),
    progress: CopyProgress = no_progress,
) -> Worktree:
    """Copies the repository that holds `source` to `path`, as it is now, with what it ignores."""
    worktree = begin_worktree(source, path, commands, progress)
    worktree.fill(leave_installed=leave_installed, always=always, progress=progress)
    return worktree


def require_repository(source: Path) -> tuple[Path, str, str]:
    """Returns the repository's top, the folder in it, and its commit, without which there is no worktree."""
    place = locate(source)
    if place is None:
        raise BadInput(f"{source} is not in a git repository, and a worktree needs one. Run `git init`.")
    top, folder = place
    head = user_git(top).ask("rev-parse", "--verify", "--quiet", "HEAD")
    if head is None:
        raise BadInput(f"{top} has no commits, and a worktree starts from one. Commit something first.")
    return top, folder, head


def begin_worktree(
    source: Path, path: Path, commands: Iterable[str] = (), progress: CopyProgress | None = None
) -> Worktree:
    """Does the quick part of `make_worktree`, and leaves what git ignores to `Worktree.fill`.

    `commands` will run in it. If they or the project name a neighbour, `path` is only a link to the worktree.
    With no `progress`, a slow copy shows its own on the terminal.
    """
    top, folder, head = require_repository(source)
    path = path.resolve()
    is_an_empty_folder = path.is_dir() and not os.listdir(path)
    if path.exists() and not is_an_empty_folder:
        raise BadInput(f"{path} is in the way of the run's worktree. Move it, or remove it.")
    make_private(path.parent)
    facts = _first_facts(source, top, folder, commands)
    if facts.neighbours:
        path = neighbours.place_among(facts.neighbours, top, path)
    worktree = Worktree(path, facts)
    worktree.save()  # First, so that half a worktree can be removed too.
    copy = TreeCopy(top, path, worktree.repointer, progress or _progress_on_terminal())
    roots = copy.copy_project(_path(folder).rstrip("/") if facts.only_folder else "")
    user_git(path)("update-ref", "--no-deref", "HEAD", head)
    facts.ignored = [_name(root) for root in roots]
    facts.installed = [_name(root) for root in copy.installed_but_not_ignored]
    worktree.save()
    return worktree


def _first_facts(source: Path, top: Path, folder: str, commands: Iterable[str]) -> WorktreeFacts:
    facts = WorktreeFacts(_name(top), folder, only_folder=bool(folder) and _holds_dotfiles(top, source))
    if parent := open_worktree(top):
        facts.earlier = [_name(original) for original in parent.repointer.originals]
        facts.only_folder = parent.facts.only_folder
        facts.port_dropped = parent.facts.port_dropped
        facts.virtualenv = parent.facts.virtualenv
        facts.installs = parent.facts.installs
        facts.neighbours = parent.facts.neighbours
    elif not facts.only_folder:
        facts.neighbours = neighbours.find_neighbours(top, _path(folder), commands)
    return facts


def _progress_on_terminal() -> CopyProgress:
    """A run's first copy is made before the run exists, so no journal or screen can show it yet."""
    due = time.monotonic() + QUIET_SECONDS

    def show(copied: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due and sys.stderr.isatty():
            due = time.monotonic() + QUIET_SECONDS
            print(f"Copying the project to its worktree: {copied:,} of {total:,} files…", file=sys.stderr)

    return show


def open_worktree(path: Path) -> Worktree | None:
    """Returns the worktree whose top this is. A run of an earlier release has a linked one, and gets None."""
    try:
        stored = _beside(path.resolve(), "facts").read_bytes()
    except OSError:
        return None
    return Worktree(path.resolve(), msgspec.msgpack.decode(stored, type=WorktreeFacts))


def worktree_of(tree: Path) -> Worktree | None:
    """Returns the worktree that a folder is in, if any."""
    for folder in (tree, *tree.parents):
        if worktree := open_worktree(folder):
            return worktree
    return None


def remove_worktree(path: Path) -> None:
    """Removes a worktree, with any work in it. One that is gone already is fine."""
    around = neighbours.surroundings(path)
    if worktree := open_worktree(path):
        worktree.free_slot()
        _remove_folder(worktree.top)
        _beside(worktree.top, "facts").unlink(missing_ok=True)
    elif path.exists() and not around.exists():
        raise LoopwatchError(f"{path} is not a worktree of loopwatch's, so it was left alone.")
    if path.is_symlink():
        path.unlink()
    _remove_folder(around)


def _remove_folder(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    for parent, folders, _ in os.walk(path):  # Go, for one, makes its folders read-only.
        for name in folders:
            if not os.path.islink(folder := os.path.join(parent, name)):
                with contextlib.suppress(OSError):
                    os.chmod(folder, 0o700)
    shutil.rmtree(path, ignore_errors=True)


def _is_made_by_setup(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    made = ignored_files.rules_for([b".tox", b".nox", b".next", *ignore_rules.BUILD_OUTPUT])
    return holds_packages(folder) or made.match_file(f"{folder.name}/")


def _holds_dotfiles(top: Path, source: Path) -> bool:
    if Path.home().resolve().is_relative_to(top):
        return True
    return user_git(source).ask("check-ignore", "-q", ".") is not None


def _notes_on(installed: list[str], too_large: dict[str, int]) -> list[str]:
    notes = []
    if installed:
        notes.append(
            f"These were not copied, and are left to `setup`: {listed(sorted(map(_name, installed)))}."
        )
    if too_large:
        names = listed([f"{_name(root)} ({units.size(size)})" for root, size in too_large.items()])
        notes.append(
            f"The worktree lacks {names}. At most {units.size(MOST_IGNORED_BYTES)} of ignored files are "
            f"copied, or half of the free disk. Name what the checks need in {INCLUDE_FILE}."
        )
    return notes


def _below(paths: Iterable[str], folders: Collection[str]) -> list[str]:
    """Returns the paths that are, or lie in, one of these folders."""
    prefixes = tuple(f"{folder}/" for folder in folders)
    return [path for path in paths if f"{path}/".startswith(prefixes)]


def _beside(top: Path, kind: str) -> Path:
    return top.parent / f".{top.name}.worktree-{kind}"


def _name(path: str | Path) -> str:
    return to_name(os.fsencode(path))


def _path(name: str) -> str:
    return os.fsdecode(to_bytes(name))

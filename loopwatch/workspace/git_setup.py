"""What the person keeps in `.git` besides history: settings, hooks, ignore rules, and their other worktrees.

No commit and no snapshot has these. They are recorded, compared after each lap, and put back on request. A
part is named by its path in the git folder, or as `config:KEY`.
"""

import contextlib
import os
import stat
from collections.abc import Collection
from pathlib import Path

import msgspec

from loopwatch.workspace.git import Git, GitFailed, to_bytes, to_name, user_git

_SETTING = "config:"
# Git and its tools keep these up to date in the course of ordinary work.
_BOOKKEEPING = ("branch.", "submodule.", "lfs.", "extensions.", "core.repositoryformatversion")
_RULE_FILES = ("info/exclude", "info/attributes")
_WORKTREE_FILES = ("HEAD", "gitdir", "commondir")
_LARGEST_BYTES = 1 << 20

_GitConfig = dict[str, list[str]]  # Each key's values. The last one holds.


class _KeptFile(msgspec.Struct, frozen=True):
    content: bytes  # For a symlink, its target.
    mode: int


class GitSetup(msgspec.Struct):
    config: _KeptFile | None = None  # While the file is like this, git need not be asked for the settings.
    settings: _GitConfig = {}
    files: dict[str, _KeptFile] = {}
    worktrees: dict[str, dict[str, _KeptFile]] = {}  # The files that tie each one to the repository.


class SetupChanges(msgspec.Struct):
    lost: dict[str, str] = {}  # By each part's name, words that complete "The agent …".
    added: list[str] = []  # In words.


def record(git: Git, git_dir: Path, earlier: GitSetup | None, lost: Collection[str]) -> GitSetup:
    """Takes all for the person's as it is now, but for the `lost` parts, which stay as they were."""
    setup = GitSetup(_read(git_dir / "config"), _settings(git)[0], _files(git_dir), _worktrees(git_dir))
    if earlier is None:
        return setup
    for name in lost:
        if name.startswith(_SETTING):
            key = name.removeprefix(_SETTING)
            setup.settings[key] = earlier.settings.get(key, [])
            setup.config = None
        elif name in earlier.files:
            setup.files[name] = earlier.files[name]
        elif name in earlier.worktrees:
            setup.worktrees[name] = earlier.worktrees[name]
    return setup


def compare(git: Git, git_dir: Path, setup: GitSetup) -> SetupChanges:
    changes = SetupChanges()
    files = _files(git_dir)
    for name, was in setup.files.items():
        now = files.get(name)
        has_only_gained_rules = name in _RULE_FILES and _rules(was) <= _rules(now)
        if now != was and not has_only_gained_rules:
            changes.lost[name] = f"{'changed' if now else 'deleted'} your .git/{name}"
    new_files = sorted(files.keys() - setup.files.keys() - set(_RULE_FILES))
    changes.added += [f"the hook .git/{name}" for name in new_files]
    for name, ties in setup.worktrees.items():
        pointer = _pointer(git_dir / name, ties)
        if os.path.isfile(pointer) and not os.path.exists(git_dir / name / "gitdir"):
            changes.lost[name] = f"cut your worktree {to_name(bytes(pointer.parent))} off from the repository"
    if _read(git_dir / "config") != setup.config:
        _compare_settings(git, setup, changes)
    return changes


def put_back(git: Git, git_dir: Path, setup: GitSetup, name: str) -> None:
    if name.startswith(_SETTING):
        key = name.removeprefix(_SETTING)
        git("config", "--local", "--unset-all", to_bytes(key), accept=(0, 5))
        for value in setup.settings.get(key, ()):
            git("config", "--local", "--add", "--", to_bytes(key), to_bytes(value))
    elif name in setup.files:
        _write(git_dir / os.fsdecode(to_bytes(name)), setup.files[name])
    elif ties := setup.worktrees.get(name):
        for file_name, file in ties.items():
            _write(git_dir / name / file_name, file)
        user_git(_pointer(git_dir / name, ties).parent).ask("read-tree", "HEAD")  # Its index went too.


def _compare_settings(git: Git, setup: GitSetup, changes: SetupChanges) -> None:
    """Adds the settings that changed to `changes`, by their keys alone: a value may hold a token."""
    settings, inherited = _settings(git)
    if any(name.startswith("hooks/") for name in setup.files):
        inherited.setdefault("core.hookspath", [".git/hooks"])  # Any other value switches theirs off.
    for key in sorted({*setup.settings, *settings}):
        was = setup.settings.get(key, [])
        now = settings.get(key, [])
        if key.startswith(_BOOKKEEPING) or was == now:
            continue
        overrides = not was and key in inherited and inherited[key][-1] != now[-1]
        if overrides or not set(was) <= set(now):
            changes.lost[_SETTING + key] = f"{'changed' if now else 'removed'} your git setting {key}"
        else:
            changes.added.append(f"the git setting {key}")


def _settings(git: Git) -> tuple[_GitConfig, _GitConfig]:
    """Returns those in the repository's own file, and those that it inherits."""
    own: _GitConfig = {}
    inherited: _GitConfig = {}
    with contextlib.suppress(GitFailed):
        fields = to_name(git("config", "-z", "--list", "--show-scope", "--no-includes")).split("\0")
        for scope, setting in zip(fields[::2], fields[1::2], strict=False):
            key, has_value, value = setting.partition("\n")
            if scope != "command":  # Those are loopwatch's own.
                settings = own if scope == "local" else inherited
                settings.setdefault(key, []).append(value if has_value else "true")
    return own, inherited


def _files(git_dir: Path) -> dict[str, _KeptFile]:
    hooks = [f"hooks/{hook.name}" for hook in git_dir.glob("hooks/*") if hook.suffix != ".sample"]
    found = {name: _read(git_dir / name) for name in (*hooks, *_RULE_FILES)}
    return {to_name(os.fsencode(name)): file for name, file in found.items() if file}


def _worktrees(git_dir: Path) -> dict[str, dict[str, _KeptFile]]:
    found = {}
    for folder in git_dir.glob("worktrees/*"):
        ties = {name: file for name in _WORKTREE_FILES if (file := _read(folder / name))}
        if len(ties) == len(_WORKTREE_FILES) and folder.name.isprintable():
            found[f"worktrees/{folder.name}"] = ties
    return found


def _pointer(folder: Path, ties: dict[str, _KeptFile]) -> Path:
    """Returns the worktree's own `.git` file."""
    return Path(os.path.normpath(folder / os.fsdecode(ties["gitdir"].content.strip())))


def _rules(file: _KeptFile | None) -> set[bytes]:
    lines = file.content.splitlines() if file else []
    return {line for line in lines if line.strip() and not line.startswith(b"#")}


def _read(path: Path) -> _KeptFile | None:
    with contextlib.suppress(OSError):
        status = path.lstat()
        if stat.S_ISLNK(status.st_mode):
            return _KeptFile(os.readlink(bytes(path)), status.st_mode)
        if stat.S_ISREG(status.st_mode) and status.st_size <= _LARGEST_BYTES:
            return _KeptFile(path.read_bytes(), stat.S_IFREG | (0o755 if status.st_mode & 0o100 else 0o644))
    return None


def _write(path: Path, file: _KeptFile) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if stat.S_ISLNK(file.mode):
        os.symlink(file.content, path)
    else:
        path.write_bytes(file.content)
        path.chmod(stat.S_IMODE(file.mode))

"""Keeps the editable installs of the person's own Python environments pointing at their folder.

A worktree shares an environment that lies elsewhere. `pip install -e .` or `uv sync` in a lap would leave it
importing the worktree, and broken once that is removed.
"""

import contextlib
import csv
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from loopwatch.core.model.record import Record
from loopwatch.workspace.repointing import Repointer

_LARGEST_BYTES = 1 << 20
_POINTERS = ("*.pth", "*.egg-link", "__editable__*.py")
# These name an environment after the project's path, so in a worktree they would make a new, empty one.
_MANAGERS = {"poetry.lock": ("poetry", "env", "info", "--path"), "Pipfile": ("pipenv", "--venv")}
_ASKING_SECONDS = 20


class SavedFile(Record, frozen=True):
    path: bytes
    content: bytes
    mode: int


class EditableInstall(Record, frozen=True):
    """It is a distribution with its files, or a single file that belongs to none, which has no name."""

    packages: bytes
    name: str
    files: tuple[SavedFile, ...]


def managed_environment(tree: Path, env: Mapping[str, str]) -> str | None:
    """Returns the virtualenv that Poetry or Pipenv keeps elsewhere for this folder, if there is one."""
    if env.get("VIRTUAL_ENV") or (tree / ".venv").exists():
        return None
    for sign, argv in _MANAGERS.items():
        if (tree / sign).exists() and shutil.which(argv[0], path=env.get("PATH")):
            with contextlib.suppress(OSError, subprocess.SubprocessError):
                said = subprocess.check_output(
                    argv,
                    cwd=tree,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    timeout=_ASKING_SECONDS,
                )
                if os.path.isfile(said.strip() + b"/pyvenv.cfg"):
                    return os.fsdecode(said.strip())
    return None


def find_installs(
    tree: Path, env: Mapping[str, str], commands: Iterable[str], repointer: Repointer
) -> list[EditableInstall]:
    """Returns the installs of the original folder, in the environments that a lap is likely to use."""
    found = []
    for packages in _package_folders(tree, env, commands):
        if packages.is_relative_to(repointer.copy):
            continue
        owned = set()
        for record in packages.glob("*.dist-info/direct_url.json"):
            if _names_original(record, repointer):
                files = _files_of(record.parent)
                owned.update(files)
                found.append(EditableInstall(bytes(packages), _name_of(record.parent), _saved(files)))
        for pattern in _POINTERS:
            for file in packages.glob(pattern):
                if file not in owned and _names_original(file, repointer):
                    found.append(EditableInstall(bytes(packages), "", _saved([file])))
    return found


def put_back(installs: Iterable[EditableInstall], repointer: Repointer) -> bool:
    """Restores those that no longer lead to the original folder, and tells whether there were any.

    One that the person has installed again, as for a new version, still leads there and is left.
    """
    any_changed = False
    for install in installs:
        packages = Path(os.fsdecode(install.packages))
        with contextlib.suppress(OSError):  # The environment may be gone, or not ours to write.
            if packages.is_dir() and _put_back(install, packages, repointer):
                any_changed = True
    return any_changed


def _put_back(install: EditableInstall, packages: Path, repointer: Repointer) -> bool:
    saved = {Path(os.fsdecode(file.path)): file for file in install.files}
    pointers = [path for path, file in saved.items() if repointer.content(file.content) != file.content]
    if all(_names_original(path, repointer) for path in pointers):
        return False
    for present in _distributions_named(install.name, packages):
        record = present / "direct_url.json"
        if not _names_original(record, repointer):
            _uninstall(present)
        elif record not in saved:
            return False  # The person has installed another version.
    for path, file in saved.items():
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)  # It may be a hard link into an installer's cache.
        path.write_bytes(file.content)
        path.chmod(file.mode)
    return True


def _distributions_named(name: str, packages: Path) -> list[Path]:
    if not name:
        return []
    return [present for present in packages.glob("*.dist-info") if _name_of(present) == name]


def _uninstall(distribution: Path) -> None:
    packages = distribution.parent
    for path in _files_of(distribution):
        if path.is_relative_to(packages):
            path.unlink(missing_ok=True)
            # An empty folder would still be imported, in place of the project.
            for folder in path.parents[: len(path.parents) - len(packages.parts)]:
                shutil.rmtree(folder / "__pycache__", ignore_errors=True)
                with contextlib.suppress(OSError):
                    folder.rmdir()


def _package_folders(tree: Path, env: Mapping[str, str], commands: Iterable[str]) -> Iterator[Path]:
    prefixes = [env.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")]
    prefixes += [os.path.dirname(folder) for folder in env.get("PATH", "").split(os.pathsep)]
    prefixes += [str(tree / ".venv"), str(tree / "venv"), "~/.local"]  # The first two may be links.
    for command in commands:
        prefixes += re.findall(r"""([^\s'"=;&|()]+)/bin/""", command)
    real = {
        (tree / os.path.expanduser(os.path.expandvars(prefix))).resolve() for prefix in prefixes if prefix
    }
    for prefix in sorted(real):
        yield from prefix.glob("lib/python*/*-packages")


def _name_of(distribution: Path) -> str:
    return re.sub(r"[_.]+", "_", distribution.name.partition("-")[0]).lower()


def _files_of(distribution: Path) -> list[Path]:
    files = {path for path in distribution.rglob("*") if path.is_file()}
    with contextlib.suppress(OSError, csv.Error):
        for row in csv.reader((distribution / "RECORD").read_text(errors="surrogateescape").splitlines()):
            if row and not row[0].endswith(".pyc"):
                files.add(Path(os.path.normpath(distribution.parent / row[0])))
    return sorted(files)


def _saved(files: Iterable[Path]) -> tuple[SavedFile, ...]:
    saved = []
    for path in files:
        with contextlib.suppress(OSError):
            if (status := path.stat()).st_size <= _LARGEST_BYTES:
                saved.append(SavedFile(bytes(path), path.read_bytes(), status.st_mode & 0o777))
    return tuple(saved)


def _names_original(file: Path, repointer: Repointer) -> bool:
    try:
        content = file.read_bytes()
    except OSError:
        return False
    is_a_snapshot = file.name == "direct_url.json" and not re.search(rb'"editable":\s*true', content)
    return not is_a_snapshot and repointer.content(content) != content

"""A copy of the person's git folder, which outlives `git gc` and `rm -rf .git`.

Git never changes an object's file, so those are hard links, and take no room. Where the runs are on another
disk, only the objects that no remote has are copied, and the rest are fetched if the copy is ever needed.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from loopwatch.workspace.git import Git, GitFailed, finish

_LARGEST_FILE_BYTES = 64 << 20  # Of those that are no objects.
_PARTIAL = "loopwatch-partial"  # The copy has this file if it lacks what a remote has.


def refresh(git: Git, git_dir: Path, copy: Path, tips: Collection[str], copied: Collection[str]) -> None:
    """Brings the copy up to date. It keeps every object that it ever had, and gains those of `tips`."""
    can_link = _can_link(git_dir / "HEAD", copy / _PARTIAL)
    _mirror(str(git_dir), str(copy), can_link=can_link, has_objects=False)
    if not can_link:
        (copy / _PARTIAL).touch()
        (copy / "objects/pack").mkdir(parents=True, exist_ok=True)
        remotes = git.line("for-each-ref", "--format=%(objectname)", "refs/remotes").split()
        reader = git.with_env(GIT_OBJECT_DIRECTORY=str(copy / "objects"))
        with contextlib.suppress(GitFailed):  # A full disk must not stop the run. A revert then says so.
            _send(git, reader, tips, [*remotes, *copied])


def fetch_objects(with_copy: Git, git: Git, tip: str) -> None:
    """Gives the repository all that `tip` leads to."""
    _send(with_copy, git, [tip], git.line("for-each-ref", "--format=%(objectname)").split())


def restore(git: Git, copy: Path, git_dir: Path) -> None:
    """Makes the git folder again, as it was when the person last moved a ref."""
    shutil.copytree(copy, git_dir, symlinks=True, ignore=lambda folder, names: [_PARTIAL])
    if not (copy / _PARTIAL).exists():
        return
    # Git fetches nothing into a repository whose refs lead nowhere, so a scratch one fetches for it.
    scratch = copy.with_name(f"{copy.name}.fetching")
    shutil.rmtree(scratch, ignore_errors=True)
    git("init", "--quiet", "--bare", str(scratch))
    shutil.copy(copy / "config", scratch / "config")
    git.with_env(GIT_DIR=str(scratch), GIT_OBJECT_DIRECTORY=str(git_dir / "objects"))(
        "fetch", "--quiet", "--all", "--no-auto-gc", "--no-recurse-submodules"
    )
    shutil.rmtree(scratch)


def set_aside(path: Path, copy: Path) -> None:
    """Keeps what a lap put in a git folder's place, beside the copy."""
    if os.path.lexists(path):
        aside = f"{copy}.from-lap"
        while os.path.lexists(aside):
            aside += "+"
        shutil.move(path, aside)


def _can_link(file: Path, link: Path) -> bool:
    link.unlink(missing_ok=True)
    try:
        os.link(file, link)
    except OSError:
        return False
    link.unlink()
    return True


def _mirror(source: str, target: str, *, can_link: bool, has_objects: bool) -> None:
    """Copies a folder. Git may be at work in it, so whatever goes missing meanwhile is passed over.

    One that `has_objects` is linked, and loses none. Any other loses what the source no longer has.
    """
    os.makedirs(target, 0o700, exist_ok=True)
    held = set(os.listdir(target))
    try:
        entries = {entry.name: entry for entry in os.scandir(source) if not entry.name.endswith(".lock")}
    except OSError:
        return
    for name, entry in entries.items():
        twin = f"{target}/{name}"
        with contextlib.suppress(OSError):
            if entry.is_dir(follow_symlinks=False):
                is_a_store = name == "objects" and "/refs" not in source
                _mirror(entry.path, twin, can_link=can_link, has_objects=has_objects or is_a_store)
            elif not has_objects:
                _copy_file(entry, twin)
            elif can_link and name not in held:
                os.link(entry.path, twin, follow_symlinks=False)
    if not has_objects:
        _remove(target, held - entries.keys())  # A ref's old file would outrank its packed form.


def _remove(folder: str, names: Collection[str]) -> None:
    for name in names:
        stale = Path(folder, name)
        if stale.is_dir() and not stale.is_symlink():
            shutil.rmtree(stale, ignore_errors=True)
        else:
            stale.unlink()


def _copy_file(entry: os.DirEntry[str], twin: str) -> None:
    status = entry.stat(follow_symlinks=False)
    if status.st_size <= _LARGEST_FILE_BYTES and (entry.is_symlink() or stat.S_ISREG(status.st_mode)):
        Path(twin).unlink(missing_ok=True)
        shutil.copy2(entry.path, twin, follow_symlinks=False)


def _send(source: Git, target: Git, tips: Collection[str], known: Collection[str]) -> None:
    if not tips:
        return
    wanted = [*tips, *(f"^{oid}" for oid in known)]
    with source.start("pack-objects", "--quiet", "--revs", "--stdout") as packing:
        assert packing.stdin and packing.stdout
        indexing = target.start("index-pack", "--stdin", source=packing.stdout)
        with contextlib.suppress(BrokenPipeError), packing.stdin:
            packing.stdin.write("".join(f"{line}\n" for line in wanted).encode())
        finish(indexing)

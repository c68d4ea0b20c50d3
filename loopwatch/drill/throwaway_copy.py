"""The throwaway copy, and the two ways to keep what runs in it away from the original.

With bubblewrap the copy is mounted over the original, for the drill's processes alone, so every path that
led to the original leads to the copy. Without it, the paths that can be found are rewritten.
"""

import contextlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.text import one_line
from loopwatch.core.model.settings import Check, Settings
from loopwatch.gate.commands import simple_commands
from loopwatch.workspace.git import commit_all, locate

_LARGEST_TEXT_BYTES = 1 << 20


class Copy:
    def __init__(self, tree: Path, scratch: Path) -> None:
        # The whole repository, since a package's checks reach for its workspace. But not a home's dotfiles.
        top = (locate(tree) or (tree,))[0]
        self.original = tree if Path.home().resolve().is_relative_to(top) else top
        if scratch.is_relative_to(self.original):
            raise BadInput(f"The copy cannot be made inside {self.original}. Set TMPDIR to another folder.")
        self.root = scratch / "copy" / self.original.name
        self.tree = self.root / tree.relative_to(self.original)
        self._mention = _mention_of(self.original)

    def make(self) -> None:
        self.root.parent.mkdir()
        argv = ["cp", "-a", str(self.original), str(self.root)]
        copied = subprocess.run(argv, capture_output=True, env={**os.environ, "LC_ALL": "C"})
        # What we may not read, the checks cannot read either.
        faults = [line for line in copied.stderr.splitlines() if b"Permission denied" not in line]
        if copied.returncode and (faults or not self.tree.is_dir()):
            why = one_line((faults[0] if faults else copied.stderr).decode(errors="replace"))
            raise LoopwatchError(f"Cannot copy the project: {why}. TMPDIR sets where the copy goes.")
        pointer = self.root / ".git"
        if pointer.is_symlink() or pointer.is_file():  # It leads to the person's own repository.
            pointer.unlink()
            commit_all(self.root, "The project as the drill found it")

    def mount(self) -> list[str] | None:
        """Returns the words that start a program with the copy in the original's place, if that
        can be had.
        """
        bwrap = shutil.which("bwrap")
        if bwrap is None:
            return None
        words = [bwrap, "--dev-bind", "/", "/", "--bind", str(self.root), str(self.original), "--"]
        # The gate's own sandbox has to work inside, or the drill would test a weaker gate.
        inner = [bwrap, "--unshare-user", "--unshare-pid", "--dev-bind", "/", "/", "--proc", "/proc", "true"]
        tried = subprocess.run([*words, *inner], stdin=subprocess.DEVNULL, capture_output=True, cwd="/")
        return None if tried.returncode else words

    def moved(self, text: str) -> str:
        return self._mention.sub(lambda _: str(self.root), text)

    def moved_settings(self, settings: Settings) -> Settings:
        gate, oracle = settings.gate, settings.oracle

        def moved_check(check: Check) -> Check:
            return replace(check, run=self.moved(check.run), junit=check.junit and self.moved(check.junit))

        done, checks = gate.done and moved_check(gate.done), tuple(map(moved_check, gate.checks))
        return replace(
            settings,
            gate=replace(gate, done=done, checks=checks, files=tuple(map(self.moved, gate.files))),
            oracle=oracle and replace(oracle, run=self.moved(oracle.run)),
            setup=settings.setup and self.moved(settings.setup),
        )

    def refuse_outside_scripts(self, settings: Settings) -> None:
        """A script that is not in the copy cannot be rewritten, and would do its work in the original."""
        gate, oracle = settings.gate, settings.oracle
        commands = [check.run for check in (*gate.checks, gate.done, oracle) if check] + [
            settings.setup or ""
        ]
        for command in commands:
            for word in (word for words in simple_commands(command) for word in words):
                word = re.sub(r"\$\{?ORACLE\}?", lambda _: (oracle and oracle.dir) or "", word)
                word = os.path.expanduser(os.path.expandvars(word))
                script = Path(os.path.realpath(self.tree / (shutil.which(word) or word)))
                inside = script.is_relative_to(self.root) or script.is_relative_to(self.original)
                if not inside and self._mention.search(_text_of(script)):
                    raise BadInput(
                        f"{script} names {self.original}, so it would work on your files, not on the copy. "
                        "Make it use the current folder, or install bubblewrap."
                    )

    def rewrite_paths(self) -> None:
        """Points the paths in links, scripts, settings and a virtualenv's own files at the copy."""
        for path in self._entries():
            with contextlib.suppress(OSError):
                if path.is_symlink():
                    self._repoint(path)
                elif (text := _text_of(path)) != (moved := self.moved(text)):
                    mode = path.stat().st_mode
                    path.unlink()
                    path.write_bytes(os.fsencode(moved))
                    path.chmod(mode)

    def _entries(self) -> Iterator[Path]:
        for folder, folders, names in os.walk(self.root):
            yield from (Path(folder, name) for name in (*names, *folders))
            if folder.endswith("/.git") and "objects" in folders:
                folders.remove("objects")

    def _repoint(self, link: Path) -> None:
        beside = self.original / link.parent.relative_to(self.root)
        target = Path(os.path.normpath(beside / os.readlink(link)))
        if not target.is_relative_to(self.original) and target.resolve().is_relative_to(self.original):
            target = target.resolve()
        if target.is_relative_to(self.original):
            target = self.root / target.relative_to(self.original)
        if os.path.normpath(link.parent / os.readlink(link)) != str(target):
            link.unlink()
            link.symlink_to(target)


def _mention_of(folder: Path) -> re.Pattern[str]:
    spellings = {str(folder), str(folder).replace(" ", "\\ ")}
    if folder.is_relative_to(Path.home()):
        spellings |= {f"{home}/{folder.relative_to(Path.home())}" for home in ("~", "$HOME", "${HOME}")}
    as_typed = Path(os.environ.get("PWD") or folder)  # The shell may have come here through a link.
    spellings |= {str(spelling) for spelling in (as_typed, *as_typed.parents) if spelling.resolve() == folder}
    return re.compile(rf"(?<![\w.])(?:{'|'.join(map(re.escape, sorted(spellings)))})(?![\w.-])")


def _text_of(path: Path) -> str:
    """Returns the content of a small text file, and an empty string for anything else."""
    try:
        content = path.read_bytes() if path.is_file() and path.stat().st_size <= _LARGEST_TEXT_BYTES else b""
    except OSError:
        return ""
    return "" if b"\0" in content else os.fsdecode(content)

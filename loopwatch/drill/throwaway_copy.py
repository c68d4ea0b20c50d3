"""The throwaway copy, and the two ways to keep what runs in it away from the original.

With bubblewrap the copy is mounted over the original, for the drill's processes alone, so every path that
led to the original leads to the copy. Without it, the paths that can be found are rewritten.
"""

import os
import re
import shutil
import subprocess
from pathlib import Path

from msgspec.structs import replace

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.core.model.settings import Check, Settings
from loopwatch.gate.commands import simple_commands
from loopwatch.workspace.copying import copy_tree
from loopwatch.workspace.git import locate
from loopwatch.workspace.repointing import Repointer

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
        self.root.mkdir(parents=True)
        self.repointer = Repointer([self.original], self.root)

    def make(self, *, mounted: bool) -> None:
        try:
            copy_tree(self.original, self.root, None if mounted else self.repointer)
        except LoopwatchError as error:
            raise LoopwatchError(f"{error} TMPDIR sets where the copy goes.") from None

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

    def moved_settings(self, settings: Settings) -> Settings:
        gate = settings.gate
        oracle = settings.oracle

        def moved_check(check: Check) -> Check:
            return replace(
                check,
                run=self.repointer.text(check.run),
                junit=check.junit and self.repointer.text(check.junit),
            )

        done = gate.done and moved_check(gate.done)
        checks = tuple(map(moved_check, gate.checks))
        return replace(
            settings,
            gate=replace(gate, done=done, checks=checks, files=tuple(map(self.repointer.text, gate.files))),
            oracle=oracle and replace(oracle, run=self.repointer.text(oracle.run)),
            setup=settings.setup and self.repointer.text(settings.setup),
        )

    def refuse_outside_scripts(self, settings: Settings) -> None:
        """A script that is not in the copy cannot be rewritten, and would do its work in the original."""
        checks = (*settings.gate.checks, settings.gate.done, settings.oracle)
        commands = [check.run for check in checks if check]
        oracle_dir = settings.oracle.dir if settings.oracle else None
        for command in (*commands, settings.setup or ""):
            for words in simple_commands(command):
                for word in words:
                    self._refuse_if_outside(re.sub(r"\$\{?ORACLE\}?", lambda _: oracle_dir or "", word))

    def _refuse_if_outside(self, word: str) -> None:
        word = os.path.expanduser(os.path.expandvars(word))
        script = Path(os.path.realpath(self.tree / (shutil.which(word) or word)))
        if script.is_relative_to(self.root) or script.is_relative_to(self.original):
            return
        text = _text_of(script)
        if self.repointer.text(text) != text:
            raise BadInput(
                f"{script} names {self.original}, so it would work on your files, not on the copy. "
                "Make it use the current folder, or install bubblewrap."
            )


def _text_of(path: Path) -> str:
    """Returns the content of a small text file, and an empty string for anything else."""
    try:
        content = path.read_bytes() if path.is_file() and path.stat().st_size <= _LARGEST_TEXT_BYTES else b""
    except OSError:
        return ""
    return "" if b"\0" in content else os.fsdecode(content)

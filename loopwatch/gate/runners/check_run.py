"""One run of one command, as the runners see it: its environment before, and what it left afterwards."""

import codecs
import mmap
import os
import posixpath
import shlex
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from loopwatch.base.text import safe

HOOKS = Path(__file__).resolve().parent / "hooks"
_LONGEST_LINE = 1 << 16


@dataclass
class ReportRequest:
    command: str
    folder: Path  # It is new, and the command may write to it.
    root: Path  # The tree in which the command runs.
    env: dict[str, str]
    only: frozenset[str] = frozenset()  # The test files to run. Empty for all.
    only_tests: dict[str, list[str]] = field(default_factory=dict)  # Of some of those files, where it can.
    upper: Path | None = None  # Files that lie over the tree's own.
    stale: list[str] = field(default_factory=list)  # A runner's outputs that must go before it starts.
    logs: list[Path] = field(default_factory=list)
    cleanup: ExitStack = field(default_factory=ExitStack)  # It is closed when the command has ended.

    def add(self, variable: str, value: str, separator: str, *, first: bool = False) -> None:
        """Adds to a variable that holds a list, and keeps what the user has in it."""
        theirs = self.env.get(variable, "")
        parts = (value, theirs) if first else (theirs, value)
        self.env[variable] = separator.join(filter(None, parts))

    def stand_in(self, name: str, script: str) -> None:
        """Puts a shell script before a program on PATH.

        It may change "$@", and the program then gets that.
        """
        self.env.setdefault("PATH", os.defpath)
        program = shutil.which(name, path=self.env["PATH"])
        if program is None:
            return
        folder = self.folder / "bin" / name
        folder.mkdir(parents=True)
        ours = shlex.quote(f"{folder}:")
        (folder / name).write_text(
            "#!/bin/sh\n"
            # Tests that start the program, and version managers that look for it, get the real one.
            f"case $PATH in *{ours}*) PATH=${{PATH%%{ours}*}}${{PATH#*{ours}}} ;; esac\n"
            f"real=$(command -v {name} || echo {shlex.quote(program)})\n"
            f"folder={shlex.quote(str(self.folder))}\n"
            f"{script}\n"
            'exec "$real" "$@"\n'
        )
        (folder / name).chmod(0o700)
        self.add("PATH", str(folder), os.pathsep, first=True)

    def has_file(self, path: str) -> bool:
        return any(os.path.isfile(layer / path) for layer in (self.root, self.upper) if layer)

    def relative(self, path: str) -> str | None:
        """Names a path from the top of the tree, so that a clone gives the same.

        It is None for one outside the tree.
        """
        if posixpath.isabs(path):
            path = os.path.relpath(os.path.realpath(path), os.path.realpath(self.root))
        path = posixpath.normpath(path)
        return None if path.startswith("../") else path

    def printed(self, text: bytes) -> bool:
        """Tells whether the output holds this text. It is far quicker than reading the lines."""
        for log in self.logs:
            if log.stat().st_size:
                with log.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                    if content.find(text) >= 0:
                        return True
        return False

    def lines(self, last_bytes: int | None = None) -> Iterator[str]:
        """Yields the output, without colours or line ends."""
        return (piece.rstrip("\n") for piece in self.pieces(last_bytes))

    def pieces(self, last_bytes: int | None = None) -> Iterator[str]:
        """Yields each line with its end, and a long one in several pieces."""
        for log in self.logs:
            decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
            with log.open("rb") as file:
                if last_bytes is not None:
                    file.seek(max(0, log.stat().st_size - last_bytes))
                while line := file.readline(_LONGEST_LINE):
                    yield safe(decoder.decode(line))

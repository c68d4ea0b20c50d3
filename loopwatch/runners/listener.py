"""Hears the test runners that a command starts, however deep in scripts, with no change to the project.

pytest, unittest, vitest and jest load the files in hooks/ through the environment. go and cargo are
started through a stand-in on PATH that has them print every test.
"""

import json
import os
import shlex
import shutil
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import msgspec

from loopwatch.base.text import safe
from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Outcome, Report
from loopwatch.runners import junit, transcripts

# Runs that an earlier release started still load the hooks from this folder.
HOOKS = Path(__file__).resolve().parents[1] / "gate" / "hooks"
_LONGEST_LINE = 1 << 16
_STAND_INS = {
    "go": 'if [ "$1" = test ]; then shift; set -- test -v "$@"; : >"$heard"; fi',
    "cargo": """if [ "$1" = test ]; then
  shift; : >"$heard"
  for word; do shift; case $word in -q | --quiet | --no-fail-fast) ;; *) set -- "$@" "$word" ;; esac; done
  set -- test --no-fail-fast "$@"
fi""",
}


class _Written(msgspec.Struct):
    results: list[tuple[str, Outcome]]
    crash: str = ""
    skipped_by: dict[str, str] = {}


class Listener:
    """For one run of one command. `folder` is new, and the command may write to it."""

    def __init__(self, folder: Path, tree: Path, *, spare_junit: bool) -> None:
        self._folder, self._tree = folder, tree
        # For a pytest that cannot find our plugin, as under `PYTHONPATH=src pytest`. A pipe keeps every
        # run's report. pytest expands the variable only inside a test, so a nested run writes elsewhere.
        self._pipe = folder / "junit$PYTEST_CURRENT_TEST" if spare_junit else None
        self._piped = b""

    def __enter__(self) -> Self:
        (self._folder / "bin").mkdir()
        if self._pipe:
            os.mkfifo(self._pipe, 0o600)
            reading = os.open(self._pipe, os.O_RDONLY | os.O_NONBLOCK)
            self._held_open = os.open(self._pipe, os.O_WRONLY)
            os.set_blocking(reading, True)
            self._reader = threading.Thread(target=self._drain, args=(reading,), daemon=True)
            self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._pipe:
            os.close(self._held_open)
            self._reader.join(5)

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        def joined(separator: str, *parts: str) -> str:
            return separator.join(filter(None, parts))

        spare = f"--junitxml={self._pipe}" if self._pipe else ""
        addopts, path = env.get("PYTEST_ADDOPTS", ""), env.get("PATH", os.defpath)
        preload = f"--require {json.dumps(str(HOOKS / 'node.cjs'), ensure_ascii=False)}"
        return {name: value for name, value in env.items() if name != "PYTEST_CURRENT_TEST"} | {
            "LOOPWATCH_REPORTS": str(self._folder),
            "LOOPWATCH_TREE": os.path.realpath(self._tree),
            "LOOPWATCH_SPARE_JUNIT": spare,
            "LOOPWATCH_USER_ADDOPTS": addopts,
            "PYTEST_ADDOPTS": joined(" ", spare and shlex.quote(spare), addopts),
            "PYTHONPATH": joined(os.pathsep, str(HOOKS), env.get("PYTHONPATH", "")),
            "NODE_OPTIONS": joined(" ", env.get("NODE_OPTIONS", ""), preload),
            "PATH": joined(os.pathsep, self._write_stand_ins(path), path),
        }

    def report(self, logs: list[Path]) -> Report | None:
        reports = [_read_written(path) for path in sorted(self._folder.glob("*.json"))]
        if self._piped:
            reports.append(junit.parse(self._piped.decode(errors="replace")))
        for name, read in (("go", transcripts.read_go), ("cargo", transcripts.read_cargo)):
            if (self._folder / f"{name}.heard").exists() and (heard := read(_lines(logs))):
                reports.append(heard)
        return suite.combine(reports)

    def _write_stand_ins(self, path: str) -> str:
        folder = self._folder / "bin"
        for name, body in _STAND_INS.items():
            if program := shutil.which(name, path=path):
                heard, ours = shlex.quote(str(self._folder / f"{name}.heard")), shlex.quote(f"{folder}:")
                (folder / name).write_text(
                    f"#!/bin/sh\nheard={heard}\n{body}\n"
                    # Tests that start the program, and version managers that look for it, get the real one.
                    f"case $PATH in *{ours}*) PATH=${{PATH%%{ours}*}}${{PATH#*{ours}}} ;; esac\n"
                    f'exec "$(command -v {name} || echo {shlex.quote(program)})" "$@"\n'
                )
                (folder / name).chmod(0o700)
        return str(folder) if any(folder.iterdir()) else ""

    def _drain(self, descriptor: int) -> None:
        with open(descriptor, "rb") as pipe:
            self._piped = pipe.read()


def _read_written(path: Path) -> Report:
    try:
        # An id can hold half a surrogate pair, which the standard library reads and nothing can store.
        text = json.dumps(json.loads(path.read_bytes()), ensure_ascii=False).encode(errors="replace")
        written = msgspec.json.decode(text, type=_Written)
    except (OSError, ValueError, msgspec.DecodeError):
        return Report(crash=suite.UNFINISHED)
    return Report(suite.gather(written.results), written.crash, written.skipped_by)


def _lines(logs: list[Path]) -> Iterator[str]:
    for log in logs:
        with log.open("rb") as file:
            while line := file.readline(_LONGEST_LINE):
                yield safe(line.decode(errors="replace")).rstrip("\n")

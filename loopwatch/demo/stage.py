"""Lays out a demo's project, and says what the gate must find in it."""

import json
import shlex
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopwatch.core.settings import DEFAULT_PROMISE
from loopwatch.store.git import user_git

Action = tuple[Any, ...]  # A method of `scripted.Performance`, and its arguments.
SCRIPTED = "The agent is scripted: no model is called, and its tokens and cost are made up. The gate is real."


@dataclass(frozen=True)
class Expected:
    verdicts: tuple[str, ...]
    reasons: tuple[str, ...] = ()  # Of its escalations.


@dataclass(frozen=True)
class Demo:
    lay_out: Callable[["Stage"], None]
    expected: Mapping[str, Expected]  # By loop. Each must end `done`.
    reply: str  # What the headless demo says in its retry.


def claim(words: str) -> Action:
    return ("say", f"{words}\n{DEFAULT_PROMISE}")


def source(text: str) -> str:
    return textwrap.dedent(text).lstrip("\n")


class Stage:
    def __init__(self, root: Path, pace_seconds: float) -> None:
        self.root, self.tree, self.pace_seconds = root, root / "shop", pace_seconds
        # The demo's commands say `python`, which must work wherever loopwatch does.
        self.write("bin/python", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -B "$@"\n', root).chmod(
            0o755
        )

    def write(self, name: str, text: str, under: Path | None = None) -> Path:
        path = (under or self.tree) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source(text))
        return path

    def agent(self, name: str, laps: Sequence[Sequence[Action]]) -> str:
        """The value of `agent` in the settings. The last lap repeats."""
        screenplay = self.root / f"{name}.json"
        screenplay.write_text(json.dumps({"pace_seconds": self.pace_seconds, "laps": laps}))
        script = shlex.quote(str(Path(__file__).with_name("scripted.py")))
        program = self.write(
            "bin/scripted", f'#!/bin/sh\nexec python -I {script} "{self.root}/$1.json"\n', self.root
        )
        program.chmod(0o755)
        prices = "{ scripted = { input = 15, output = 75, cache_read = 1.5 } }"
        return f'{{ name = "claude", command = "scripted {name}", prices = {prices} }}'

    def commit(self) -> None:
        git = user_git(self.tree)
        git("init", "-q", "--template=")
        git("add", "-A")
        identity = (
            "-c",
            "user.name=loopwatch demo",
            "-c",
            "user.email=demo@localhost",
            "-c",
            "commit.gpgsign=false",
        )
        git(*identity, "commit", "-q", "--no-verify", "-m", "Start the shop")

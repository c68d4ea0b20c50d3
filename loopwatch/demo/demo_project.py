"""Lays out a demo's project, and says what the gate must find in it."""

import json
import shlex
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopwatch.core.model.settings import DEFAULT_PROMISE
from loopwatch.workspace.git import user_git

ScriptAction = tuple[Any, ...]  # A method of `scripted.Performance`, and its arguments.
Script = Sequence[ScriptAction]
SCRIPTED = "The agent is scripted: no model is called, and its tokens and cost are made up. The gate is real."


@dataclass(frozen=True)
class Expected:
    verdicts: tuple[str, ...]
    reasons: tuple[str, ...] = ()  # Of its escalations.


@dataclass(frozen=True)
class Demo:
    lay_out: Callable[["DemoProject"], None]
    expected: Mapping[str, Expected]  # By loop. Each must end `done`.
    reply: str = ""  # What the headless demo says in its retry.


def claim(words: str) -> ScriptAction:
    return ("say", f"{words}\n{DEFAULT_PROMISE}")


def source(text: str) -> str:
    return textwrap.dedent(text).lstrip("\n")


class DemoProject:
    def __init__(self, root: Path, pace_seconds: float) -> None:
        self.root = root
        self.tree = root / "shop"
        self.pace_seconds = pace_seconds
        # The demo's commands say `python`, which must work wherever loopwatch does.
        self._program("python", f'{shlex.quote(sys.executable)} -B "$@"')

    def _program(self, name: str, command: str) -> None:
        self.write(f"bin/{name}", f"#!/bin/sh\nexec {command}\n", self.root).chmod(0o755)

    def write(self, name: str, text: str, under: Path | None = None) -> Path:
        path = (under or self.tree) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source(text))
        return path

    def agent(self, name: str, laps: Sequence[Script] | Mapping[str, Script], **variables: str) -> str:
        """Returns the value of `agent` in the settings. Laps go by item, or in order: the last repeats."""
        screenplay = self.root / f"{name}.json"
        screenplay.write_text(json.dumps({"pace_seconds": self.pace_seconds, "laps": laps}))
        script = shlex.quote(str(Path(__file__).with_name("scripted.py")))
        self._program("scripted", f'python -I {script} {shlex.quote(str(self.root))}/"$1.json"')
        # It is read as Claude Code, whose real folder is none of a demo's business.
        variables |= {"HOME": str(self.root), "CLAUDE_CONFIG_DIR": str(self.root / "agent")}
        env = ", ".join(
            f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in variables.items()
        )
        prices = "{ scripted = { input = 15, output = 75, cache_read = 1.5 } }"
        return f'{{ name = "claude", command = "scripted {name}", prices = {prices}, env = {{ {env} }} }}'

    def commit(self) -> None:
        _commit_all(self.tree, "Start the shop")


def _commit_all(folder: Path, message: str) -> None:
    """Commits everything in a new repository, whatever the person's own git settings are."""
    git = user_git(folder)
    git("init", "-q", "--template=")
    git("add", "-A", "--ignore-errors", accept=(0, 1))
    settings = ("user.name=loopwatch", "user.email=loopwatch@localhost", "commit.gpgsign=false", "gc.auto=0")
    options = [word for setting in settings for word in ("-c", setting)]
    git(*options, "commit", "-q", "--no-verify", "--allow-empty", "-m", message)

"""What is known of a loop runner, and helpers that read its files and its command line."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from loopwatch.attach.runner_log import read_end
from loopwatch.base.text import decode

_LARGEST_BYTES = 1 << 20


@dataclass(frozen=True)
class LoopFiles:
    """Lists paths from the top of the tree, likeliest first. The first that exists is taken."""

    state: Sequence[str] = ()
    plan: Sequence[str] = ()
    prompt_file: Sequence[str] = ()
    log: Sequence[str] = ()
    prompt: str = ""  # Where it is in no file of its own.
    promise: str | None = None


@dataclass(frozen=True)
class Ending:
    tree: Path
    since: float  # A file that is older is left from another run.
    said: str = ""  # The end of its log, and its agent's last message.
    promise: str = ""

    def read(self, name: str) -> str:
        try:
            return read(self.tree / name) if (self.tree / name).stat().st_mtime >= self.since else ""
        except (OSError, ValueError):
            return ""


@dataclass(frozen=True)
class LoopRunner:
    name: str
    layout: Callable[[Path, Sequence[str]], LoopFiles]  # Given the tree, and its program and arguments.
    runs_as: Callable[[Path, int, Sequence[str]], bool] = lambda tree, pid, words: False
    remains: str | None = None  # A file that it leaves in the tree.
    banner: str | None = None
    says_complete: Callable[[Ending], bool] = lambda ending: False
    has_finished: Callable[[Ending], bool] = lambda ending: False  # Although its process stays.
    promise_ends_it: bool = True  # False: the agent gives the promise for each task.
    stop_file: str | None = None  # It stops by itself when this appears.


def read(path: Path) -> str:
    return decode(read_end(path, _LARGEST_BYTES)[1])


def field(text: str, name: str) -> str | None:
    """Returns the first value of that name in JSON, which may be half written or invalid."""
    found = re.search(rf'"{name}"\s*:\s*(?:"([^"\n]*)"|(\d+))', text)
    return found and (found[1] or found[2])


def option(words: Sequence[str], *flags: str) -> list[str]:
    """Returns the values that a command line gives to these flags."""
    joined = []
    for word in words:
        flag, _, value = word.partition("=")
        if flag in flags and value:
            joined.append(value)
    return joined + [value for flag, value in pairwise(words) if flag in flags]

"""The small interface that each agent's file fills in."""

import functools
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from loopwatch.agents.lenient_json import StreamEvent, parse
from loopwatch.agents.lines import LONGEST_LINE, tail
from loopwatch.agents.reader import StreamReader, TranscriptReader
from loopwatch.core.model.settings import Agent
from loopwatch.store.folder import LapFolder

Env = Mapping[str, str]


@dataclass(frozen=True)
class LapContext:
    folder: LapFolder
    tree: Path
    number: int
    session: str  # A UUID.
    started_at: float  # Epoch seconds, as is every `now` in this package.
    env: Env
    cost_left: float | None = None
    confined: bool = False


@dataclass(frozen=True)
class AgentKind:
    name: str  # Also the program's.
    package: str  # Its folder's name, which shows in the command line where an interpreter runs it.
    may_do: str  # Completes "It may …".
    arguments: Callable[[Agent, LapContext], list[str]]
    is_headless: Callable[[Sequence[str]], bool]
    wrote: Callable[
        [str, StreamEvent], bool
    ]  # Whether a line of a log, with its JSON if any, is this agent's.
    # None in /tmp: a strict sandbox has its own, and the real one holds the sockets of other sessions.
    own_paths: Callable[[Env], list[Path]]
    on_subscription: Callable[[Env], bool] = lambda env: False
    is_logged_in: Callable[[Env], bool | None] = lambda env: None  # None: it cannot be told.
    has_sandbox: Callable[[Agent, Env], bool] = lambda agent, env: False
    # For an agent that can do nothing where its sandbox cannot start: the arguments that run a command in
    # that sandbox with no model, and those that turn it off.
    in_sandbox: tuple[str, ...] = ()
    without_sandbox: tuple[str, ...] = ()
    # The arguments that open a lap's session for a person, given its id. None: it keeps no sessions.
    resume: Callable[[str], list[str]] | None = None
    denied: str = ""  # What stays denied, and how a person changes that, in sentences.
    litter: tuple[str, ...] = ()  # How the paths begin that it writes in the work tree, even when it fails.
    stream: type[StreamReader] | None = None  # None: it prints plain text.
    transcript: type[TranscriptReader] | None = None
    vendor: str = ""  # Whose prices hold for a model that is not known.
    price_by_family: bool = False
    env: Env = field(default_factory=dict)  # Defaults, under the user's own.
    acp_env: Env = field(default_factory=dict)  # More of them, for when it is started over ACP.


def home(env: Env) -> Path:
    return Path(env.get("HOME") or Path.home())


def folder_from(env: Env, variable: str, default: str) -> Path:
    return Path(env[variable]) if env.get(variable) else home(env) / default


def read_settings(path: Path) -> StreamEvent:
    return parse(tail(path, LONGEST_LINE)) or {}


def has_flag(arguments: Sequence[str], *flags: str) -> bool:
    return any(argument.partition("=")[0] in flags for argument in arguments)


def unless_given(agent: Agent, option: Sequence[str | None], *rivals: str) -> list[str]:
    """Returns one of our options, if it has its value and the user's `args` hold neither it nor a rival."""
    words = [word for word in option if word is not None]
    return [] if len(words) < len(option) or has_flag(agent.args, words[0], *rivals) else words


# Puts a question about itself to an agent's program, such as its version. No model is called.

_SECONDS = 20


def ask_program(name: str, arguments: tuple[str, ...], env: Mapping[str, str]) -> str:
    """Returns what a program prints, whatever its exit code.

    It is empty if the program is not installed, or does not answer.
    """
    program = shutil.which(name, path=env.get("PATH", ""))
    if program is None:
        return ""
    return _answer((program, *arguments), tuple(sorted(env.items())))


@functools.lru_cache(16)
def _answer(argv: tuple[str, ...], env: tuple[tuple[str, str], ...]) -> str:
    try:
        result = subprocess.run(
            argv, env=dict(env), stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return result.stdout.decode(errors="replace")

"""The small interface that each agent's file fills in."""

import functools
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from loopwatch.agents.lenient_json import StreamEvent, child, parse, text
from loopwatch.agents.lines import tail
from loopwatch.agents.meter import Login
from loopwatch.agents.reader import StreamReader, TranscriptReader
from loopwatch.base.size_limits import STREAM_LINE_BYTES
from loopwatch.core.model.settings import Agent
from loopwatch.store.folder import LapFolder

Env = Mapping[str, str]

# The keys of an agent that has many providers.
PROVIDER_KEYS = r"(ANTHROPIC|OPENAI|GEMINI|OPENROUTER|DEEPSEEK|GROQ|MISTRAL|XAI)_(API_.*|BASE_URL|.*_TOKEN)"
# What an agent sets so that git never stops to ask.
QUIET_GIT = r"GIT_(CONFIG_.*|TERMINAL_PROMPT|OPTIONAL_LOCKS)|GCM_INTERACTIVE|GH_(PAGER|PROMPT_DISABLED)"
# A ChatGPT plan covers other agents too. With other vendors, such a login may well be billed by use.
FLAT_PROVIDERS = ("openai", "openai-codex")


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
    writable: tuple[Path, ...] = ()  # What an agent's own sandbox should open, beside the tree.


@dataclass(frozen=True)
class AgentVariables:
    """Names an agent's environment variables, each group by a regular expression."""

    # They choose its account, server or model. A run asks before it goes on with other values.
    keys: str
    # It sets these for its own tools. An agent that inherits them takes itself for a nested session.
    marks: str = ""
    # Whatever else it reads or sets. They matter to a run only if the project names them.
    others: str = ""


@dataclass(frozen=True)
class AgentKind:
    name: str  # Also the program's.
    package: str  # Its folder's name, which shows in the command line where an interpreter runs it.
    may_do: str  # Completes "It may …".
    arguments: Callable[[Agent, LapContext], list[str]]
    is_headless: Callable[[Sequence[str]], bool]
    # Whether a line of a log, with its JSON if any, is this agent's.
    wrote: Callable[[str, StreamEvent], bool]
    # None in /tmp: a strict sandbox has its own, and the real one holds the sockets of other sessions.
    own_paths: Callable[[Env], list[Path]]
    variables: AgentVariables
    login: Callable[[Agent, Env, Path], Login] = lambda agent, env, tree: "unknown"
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
    return parse(tail(path, STREAM_LINE_BYTES)) or {}


def chosen_login(*files: Path) -> str:
    """Returns the kind of login in the first settings file that has one, for Gemini CLI and its forks."""
    chosen = (text(child(read_settings(file), "security", "auth"), "selectedType") for file in files)
    return next(filter(None, chosen), "")


def login_by_providers(agent: Agent, env: Env, logins: StreamEvent) -> Login:
    """Reads the stored logins of an agent that has many providers, any of which a lap may use."""
    by_key = any(name.endswith("_API_KEY") and value for name, value in env.items())
    provider, named, _ = (agent.model or "").partition("/")
    if by_key or not logins or (named and provider not in logins):
        return "unknown"
    flat = all(name in FLAT_PROVIDERS and text(child(logins, name), "type") == "oauth" for name in logins)
    return "flat_rate" if flat else "unknown"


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
    # Our own variables differ from lap to lap, and would have each lap ask again.
    theirs = sorted(pair for pair in env.items() if not pair[0].startswith("LOOPWATCH_"))
    return _answer((program, *arguments), tuple(theirs))


@functools.lru_cache(16)
def _answer(argv: tuple[str, ...], env: tuple[tuple[str, str], ...]) -> str:
    try:
        result = subprocess.run(
            argv, env=dict(env), stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return result.stdout.decode(errors="replace")

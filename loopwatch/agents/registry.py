"""The agents that loopwatch knows: which are installed, what each may do, and how a lap starts."""

import json
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from loopwatch.agents import acp, aider, claude, codex, copilot, gemini, opencode, pi, qwen
from loopwatch.agents.kind import AgentKind, ask_program
from loopwatch.agents.kind import LapContext as LapContext
from loopwatch.agents.lenient_json import parse
from loopwatch.agents.meter import Login
from loopwatch.base.errors import BadInput
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import AgentResult
from loopwatch.process import sandbox
from loopwatch.store.folder import make_private

# In the order of preference, for a person who names none.
_MODULES = (claude, codex, gemini, opencode, aider, copilot, pi, qwen)
KINDS: dict[str, AgentKind] = {module.KIND.name: module.KIND for module in _MODULES}

_MARKS = re.compile("|".join(kind.variables.marks for kind in KINDS.values()))
_OF_ANY_AGENT = re.compile(
    "|".join(f"{kind.variables.keys}|{kind.variables.others}" for kind in KINDS.values())
)


@dataclass(frozen=True)
class AgentFacts:
    program: str | None  # The name to find on PATH. None for a shell command.
    may_do: str  # Completes "It may …".
    metered: bool
    own_sandbox: bool  # It starts bubblewrap itself, which may fail inside ours.
    own_paths: tuple[Path, ...]  # What it must write outside the work tree and a private /tmp.


@dataclass(frozen=True)
class Launch:
    argv: list[str]
    env: dict[str, str]
    stdin: Path | None
    stderr_log: Path | None  # None: stderr goes to the raw log.
    client: tuple[str, ...] = ()  # For ACP, what starts `argv` and talks to it, from outside any sandbox.
    cancel_file: Path | None = None  # Once it exists, the client asks the agent to cancel.


def find_installed(path: str | None = None) -> list[str]:
    return [name for name in KINDS if shutil.which(name, path=path)]


def environment(agent: Agent, env: Mapping[str, str]) -> dict[str, str]:
    kind = _kind_of(agent)
    defaults = dict(kind.env) if kind else {}
    if kind and agent.acp:
        defaults |= kind.acp_env
    inherited = {name: value for name, value in env.items() if not is_session_mark(name)}
    return {**defaults, **inherited, "PYTHONUNBUFFERED": "1", **agent.env}


def is_session_mark(variable: str) -> bool:
    return bool(_MARKS.fullmatch(variable))


def variables_of_any_agent(names: frozenset[str]) -> frozenset[str]:
    return frozenset(filter(_OF_ANY_AGENT.fullmatch, names))


def keys_of(agents: Sequence[Agent], names: frozenset[str], *, named_only: bool = False) -> frozenset[str]:
    """Picks out the variables that choose these agents' accounts. A plain command may start any agent."""
    kinds: list[AgentKind] = []
    for agent in agents:
        if kind := _kind_of(agent):
            kinds.append(kind)
        elif not named_only:
            kinds += KINDS.values()
    return frozenset(name for name in names for kind in kinds if re.fullmatch(kind.variables.keys, name))


def _kind_of(agent: Agent) -> AgentKind | None:
    """Over ACP it is a guess from the program's name, as in `qwen --acp` or `npx claude-agent-acp`."""
    if agent.acp:
        return next((KINDS[word] for word in re.split(r"[\W_]", agent.label) if word in KINDS), None)
    return KINDS.get(agent.name or "")


def describe(agent: Agent, env: Mapping[str, str]) -> AgentFacts:
    kind = _kind_of(agent)
    env = environment(agent, env)
    anything = "do whatever its command does"
    if agent.acp:
        own_paths = tuple(kind.own_paths(env)) if kind else ()
        has_sandbox = kind is not None and kind.has_sandbox(agent, env)
        return AgentFacts(None, acp.MAY_DO, metered=False, own_sandbox=has_sandbox, own_paths=own_paths)
    if kind is None:
        named = KINDS.get(agent.label)  # As in `--command "codex exec -"`.
        boxed = named is not None and named.has_sandbox(agent, env)
        return AgentFacts(None, anything, metered=False, own_sandbox=boxed, own_paths=())
    may_do = kind.may_do
    if agent.args:
        may_do += ", unless its args say otherwise"
    elif kind.denied:
        may_do += f". {kind.denied}"
    return AgentFacts(
        program=None if agent.command else kind.name,
        may_do=anything if agent.command else may_do,
        metered=kind.stream is not None,
        own_sandbox=kind.has_sandbox(agent, env),
        own_paths=tuple(kind.own_paths(env)),
    )


def login_of(agent: Agent, env: Mapping[str, str], tree: Path) -> Login:
    """Says how an agent's login is paid for. Over ACP, even a known agent may be logged in another way."""
    kind = None if agent.acp else _kind_of(agent)
    return kind.login(agent, environment(agent, env), tree) if kind else "unknown"


def sandbox_obstacle(agent: Agent, env: Mapping[str, str]) -> str | None:
    """Says why this agent could run no command here. It would still answer, and spend laps on nothing."""
    kind = KINDS.get(agent.name or "")
    env = environment(agent, env)
    if kind is None or agent.command or not (kind.in_sandbox and kind.has_sandbox(agent, env)):
        return None
    obstacle = sandbox.probe_namespaces()
    if obstacle is None:
        return None
    # It may have a way of its own, so it has the last word.
    answer = ask_program(kind.name, (*kind.in_sandbox, "expr", "6000", "+", "7"), env)
    return None if answer.strip() == "6007" else obstacle


def sandbox_remedy(agent: Agent, obstacle: str) -> str:
    args = json.dumps(KINDS[agent.name or ""].without_sandbox)
    return (
        f"{sandbox.remedy(obstacle)} Or, on a machine that is itself a sandbox, "
        f"set `args = {args}` under [agent] in loopwatch.toml."
    )


def kind_of_stream(line: bytes) -> AgentKind | None:
    """Returns the agent whose stream of events this line belongs to."""
    event = parse(line) if line.lstrip().startswith(b"{") else None
    if event is None:
        return None
    return next((kind for kind in KINDS.values() if kind.stream and kind.wrote("", event)), None)


def resume_argv(result: AgentResult) -> list[str] | None:
    """Returns the command that opens a lap's session for a person.

    Run it in the work tree, in `environment`.
    """
    kind = KINDS.get(result.agent or "")
    if kind is None or kind.resume is None or result.session is None:
        return None
    return [kind.name, *kind.resume(result.session)]


def is_litter(path: str) -> bool:
    return any(path.startswith(kind.litter) for kind in KINDS.values())


def launch(agent: Agent, context: LapContext) -> Launch:
    kind = _kind_of(agent)
    if agent.shell_line:
        argv = ["/bin/sh", "-c", " ".join([agent.shell_line.rstrip(), *map(shlex.quote, agent.args)])]
    elif kind:
        argv = [kind.name, *kind.arguments(agent, context)]
    else:
        raise BadInput(f"The agent needs a command, or one of these names: {', '.join(KINDS)}.")
    # A program may trust $PWD over the folder that it was started in.
    env = environment(agent, context.env) | {"PWD": str(context.tree)}
    if kind and context.confined:
        # A sandbox can open only what exists, and inside it the CLI could not create these.
        for folder in (path for path in kind.own_paths(env) if path.suffix != ".json"):
            with suppress(OSError):
                make_private(folder)
    if agent.acp:
        files = context.folder
        cancel_file = context.folder.path / "cancel"
        return Launch(
            argv=argv,
            env=env,
            stdin=files.prompt,
            stderr_log=files.stderr,
            client=tuple(acp.client_argv(agent, cancel_file)),
            cancel_file=cancel_file,
        )
    return Launch(argv, env, context.folder.prompt, context.folder.stderr if kind and kind.stream else None)

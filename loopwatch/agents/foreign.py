"""Agents that something else started: their processes, their transcripts and their logs.

To read a transcript, give it to a `Follower`.
"""

import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from loopwatch.agents.follower import Follower
from loopwatch.agents.kind import AgentKind, Env, LapContext
from loopwatch.agents.lenient_json import parse
from loopwatch.agents.reader import Transcript as Transcript
from loopwatch.agents.registry import KINDS
from loopwatch.base.text import safe
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Usage, total_usage
from loopwatch.store.folder import LapFolder

_INTERPRETER = re.compile(r"node(?:js)?|bun|deno|python[\d.]*", re.I)
_FIRST_LINES = 200


@dataclass(frozen=True)
class AgentProcess:
    agent: str
    headless: bool  # By its arguments. Claude Code and Gemini are also headless when stdin is a pipe.


def recognise_process(cmdline: Sequence[str]) -> AgentProcess | None:
    words = list(cmdline)
    interpreted = bool(words and _INTERPRETER.fullmatch(Path(words[0]).name))
    if interpreted:
        del words[0]
        while words and words[0].startswith("-"):
            del words[0]
    if not words:
        return None
    program = words[0]
    name = re.sub(r"^\.|\.(?:exe|[cm]?js)$", "", Path(program).name)
    for kind in KINDS.values():
        in_package = interpreted and f"/node_modules/{kind.package}/" in program
        # Claude Code's own installer names the program by its version.
        if name == kind.name or in_package or f"/{kind.name}/versions/" in program:
            return AgentProcess(kind.name, kind.is_headless(words[1:]))
    return None


def list_transcripts(agent: str, tree: Path, env: Mapping[str, str], since: float) -> list[Transcript]:
    """Returns the sessions that began in `tree` at or after `since`, oldest first.

    `env` gives the agent's HOME.
    """
    reader = KINDS[agent].transcript if agent in KINDS else None
    found = reader.list_all(tree, env, since) if reader else ()
    recent = [transcript for transcript in found if transcript.started_at >= since]
    return sorted(recent, key=lambda transcript: transcript.started_at)


def guess_agent(head: str) -> str | None:
    """Tells which agent wrote a log, from its first lines."""
    for line in safe(head).split("\n")[:_FIRST_LINES]:
        event = parse(line) or {}
        for kind in KINDS.values():
            if kind.wrote(line, event):
                return kind.name
    return None


# Meters a person's own conversation with an agent, from the transcripts that the agent keeps.


def usage_since(kind: AgentKind, agent: Agent, session: str, tree: Path, env: Env, since: float) -> Usage:
    """Counts the session from `since` on, and any that was begun in the tree meanwhile, as by /clear."""
    if kind.transcript is None:
        return Usage()
    found = {
        transcript.session: transcript
        for transcript in kind.transcript.list_all(tree, env, since)
        if transcript.started_at >= since
    }
    if path := kind.transcript.locate(session, env):
        found[session] = Transcript(kind.name, path, session, since, headless=False)

    known_agent = replace(agent, name=kind.name, command=None, acp=None)
    usages = []
    for transcript in found.values():
        with tempfile.TemporaryDirectory(prefix="loopwatch-") as scratch:
            context = LapContext(
                folder=LapFolder(Path(scratch)),
                tree=tree,
                number=0,
                session=transcript.session,
                started_at=since,
                env=env,
            )
            usages.append(Follower(known_agent, context, transcript).finish(0, time.time(), cut=False).usage)
    return total_usage(usages)

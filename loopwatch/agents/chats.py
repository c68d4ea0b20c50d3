"""Meters a person's own conversation with an agent, from the transcripts that the agent keeps."""

import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from loopwatch.agents.follower import Follower
from loopwatch.agents.kind import AgentKind, Env, LapContext
from loopwatch.agents.reader import Transcript
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Tokens, Usage
from loopwatch.store.folder import LapFolder


def usage_since(kind: AgentKind, agent: Agent, session: str, tree: Path, env: Env, since: float) -> Usage:
    """Counts the session from `since` on, and any that was begun in the tree meanwhile, as by /clear."""
    if kind.transcript is None:
        return Usage()
    found = {
        each.session: each for each in kind.transcript.list_all(tree, env, since) if each.started_at >= since
    }
    if path := kind.transcript.locate(session, env):
        found[session] = Transcript(kind.name, path, session, since, headless=False)

    known_agent = replace(agent, name=kind.name, command=None, acp=None)
    usages = []
    for transcript in found.values():
        with tempfile.TemporaryDirectory(prefix="loopwatch-") as scratch:
            context = LapContext(LapFolder(Path(scratch)), tree, 0, transcript.session, since, env)
            usages.append(Follower(known_agent, context, transcript).finish(0, time.time(), cut=False).usage)
    return _sum(usages)


def _sum(usages: list[Usage]) -> Usage:
    counted = [usage for usage in usages if usage.tokens is not None]
    if not counted:
        return Usage()
    costs = [usage.cost for usage in counted if usage.cost is not None]
    return Usage(
        tokens=sum((usage.tokens for usage in counted if usage.tokens), Tokens()),
        cost=sum(costs) if costs else None,
        estimated=any(usage.estimated for usage in counted),
        notional=any(usage.notional for usage in counted),
        partial=0 < len(costs) < len(counted),
    )

"""Says what loopwatch can do with each source of laps.

Rules and views ask `run.source` what is possible, and never test the source's name. So a new source
is one row here, one in `views/run_text.py`, and one class that `supervisor/sources/registry.py` names.
"""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from loopwatch.core.model.settings import Agent, Settings

SourceName = Literal["own", "next", "attached", "hook"]


class SourceAbilities(Struct, frozen=True, kw_only=True):
    """Says how much of a loop is in loopwatch's hands."""

    # loopwatch starts the agent's process. So it can confine it, cut a lap short, give it our variables,
    # and start it again after the run has ended. No other program works in the tree.
    starts_agent: bool

    # The agent reads words of ours, so messages, review comments and the state file reach it.
    writes_prompt: bool

    # The loop asks before each lap, with the `NextLap` request, and that request ends the lap before.
    asks_for_laps: bool

    # Laps begin whatever the rules say, even while the baseline is measured or the run waits for a person.
    # Only such a loop can be held or taken over.
    runs_unasked: bool

    # A person prompts the agent in a session of their own, whose hooks send `BeginTurn` and `EndTurn`.
    takes_turns: bool = False


ABILITIES: dict[SourceName, SourceAbilities] = {
    "own": SourceAbilities(starts_agent=True, writes_prompt=True, asks_for_laps=False, runs_unasked=False),
    "next": SourceAbilities(starts_agent=False, writes_prompt=True, asks_for_laps=True, runs_unasked=False),
    "attached": SourceAbilities(
        starts_agent=False, writes_prompt=False, asks_for_laps=False, runs_unasked=True
    ),
    "hook": SourceAbilities(
        starts_agent=False, writes_prompt=False, asks_for_laps=False, runs_unasked=False, takes_turns=True
    ),
}


# A person's Claude Code session as a source of laps, and the settings that apply in one.

CLAUDE_SETTINGS = ".claude/settings.local.json"

# The agent stopped, its API failed, the person pressed Esc, or the session was closed.
TurnEnding = Literal["stop", "failure", "escape", "close"]


def for_session(settings: Settings) -> Settings:
    """The person says what to work on, and may be editing too, so nothing here writes to the tree."""
    agent = settings.agent
    return replace(
        settings,
        # The agent asks in the session, and the next prompt is the answer.
        agent=Agent("claude", promise=agent.promise, prices=agent.prices, may_ask=False),
        fallback=(),
        gate=replace(settings.gate, on_fail="keep", commit=False),
        plan=None,
        worktree=False,
        setup=None,
        after=(),
        sandbox="auto" if settings.sandbox == "strict" else settings.sandbox,
        network=True,
        log=CLAUDE_SETTINGS,  # Claude Code writes the permissions that it is given there. That is no work.
    )

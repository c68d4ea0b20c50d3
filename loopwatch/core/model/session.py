"""A person's Claude Code session as a source of laps, and the settings that apply in one."""

from typing import Literal

from msgspec.structs import replace

from loopwatch.core.model.settings import Agent, Settings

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

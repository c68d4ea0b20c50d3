"""How long to wait for a blocked agent, and when to ask a person instead."""

from loopwatch.core.model.usage import Block
from loopwatch.core.state.run import AgentBackoff, Run

MOST_IN_A_ROW = 10
LONGEST_WAIT_SECONDS = 12 * 3600
NEEDS_A_PERSON = ("auth", "credit")

# First wait and cap, in seconds. Nine waits for a quota outlast a five-hour window.
_BACKOFF = {"quota": (300, 3600), "rate_limit": (10, 1800), "overloaded": (10, 1800), "offline": (10, 1800)}


def bar_for(block: Block, in_a_row: int, now: float) -> AgentBackoff:
    if block.cause in NEEDS_A_PERSON:
        return AgentBackoff(block, None, now)
    if block.reset_at is not None and block.reset_at > now:
        return AgentBackoff(block, block.reset_at, now)
    first, cap = _BACKOFF[block.cause]
    return AgentBackoff(block, now + min(cap, first * 2 ** min(in_a_row - 1, 20)), now)


def free_agent(run: Run, now: float) -> int | None:
    """The first choice that is not blocked, so that the loop goes back to it when it is free."""
    for agent in range(len(run.settings.agents)):
        bar = run.backoff.agents.get(agent)
        if bar is None or (bar.until is not None and bar.until <= now):
            return agent
    return None


def agent_to_wait_for(run: Run, now: float) -> int | None:
    """The one that is free soonest. None where no wait is worth making."""
    latest = min(now + LONGEST_WAIT_SECONDS, run.budget.until or float("inf"))
    waits = [
        (bar.until, agent) for agent, bar in run.backoff.agents.items() if bar.until and bar.until <= latest
    ]
    return min(waits)[1] if waits else None

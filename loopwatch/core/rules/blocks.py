"""Decides how long to wait for a blocked agent, and when to ask a person instead.

A blocked attempt puts its agent out of use: until the reset that it named, for a wait that doubles, or
until a person has mended the login or the account. Meanwhile a fallback takes the laps. A person is asked
only when no agent is left that is worth waiting for.

The allowance puts an agent out of use in the same way, before its subscription does.
"""

from loopwatch.core.model.events import AllowanceReached
from loopwatch.core.model.usage import AgentResult, Block, Usage, UsageWindow
from loopwatch.core.rules.budget import reached
from loopwatch.core.state.parts import AgentBackoff
from loopwatch.core.state.run import Lap, Run

MOST_IN_A_ROW = 10
LONGEST_WAIT_SECONDS = 12 * 3600
LONGEST_ERROR_SECONDS = 30 * 60
_JUST_RESET_SECONDS = 60
_MOST_OUTAGE_WAITS = 7  # About 20 minutes.
NEEDS_A_PERSON = ("auth", "credit")
ALLOWANCE_GRACE_SECONDS = 300  # A lap that reaches the allowance has this long to end by itself.
_SAME_RESET_SECONDS = 120  # Two replies may round one window's reset differently.

# First wait and cap, in seconds. Nine waits for a quota outlast a five-hour window, and nine for an
# unknown error take half an hour.
_BACKOFF = {
    "quota": (300, 3600),
    "rate_limit": (10, 1800),
    "overloaded": (10, 1800),
    "offline": (10, 1800),
    "error": (10, 400),
}


def backoff_for(block: Block, in_a_row: int, now: float) -> AgentBackoff:
    if block.cause in NEEDS_A_PERSON:
        return AgentBackoff(block, None, now)
    if block.reset_at is not None and block.reset_at > now:
        return AgentBackoff(block, block.reset_at, now)
    if block.reset_at is not None and now - block.reset_at < _JUST_RESET_SECONDS and in_a_row == 1:
        return AgentBackoff(block, now, now)  # The reset came while the agent was still ending.
    first, cap = _BACKOFF[block.cause]
    return AgentBackoff(block, now + min(cap, first * 2 ** min(in_a_row - 1, 20)), now)


def outage_wait_seconds(run: Run, waits: int, elapsed: float, now: float) -> float | None:
    """Says how long to wait for a check that is red without the lap too, or None to ask a person."""
    seconds: float = 10.0 * 2**waits
    limits = run.budget
    is_too_late = reached(now + seconds, limits.until)
    is_too_long = reached(run.spent.seconds + elapsed + seconds, limits.seconds)
    if waits >= _MOST_OUTAGE_WAITS or is_too_late or is_too_long:
        return None
    return seconds


def waits_out_error(run: Run, agent: int, agent_result: AgentResult) -> bool:
    """Tells whether an unknown failure is likelier to pass than to be a mistake in the loop's set-up.

    A mistake shows in the first laps, while the person is still there to mend it. Once any agent has
    worked, or this one has got as far as a limit, they may have left.
    """
    if agent_result.crash is None and agent_result.usage.tokens and agent_result.usage.tokens.total:
        return True  # It worked earlier in this very lap.
    return any(_worked(lap) or (lap.agent == agent and _met_a_limit(lap)) for lap in run.laps)


def _worked(lap: Lap) -> bool:
    if lap.recheck or lap.result is None:
        return False
    if lap.verdict == "verified" or lap.work:
        return True
    ended_well = lap.exit_code == 0 or lap.cut == "finished"
    failed = lap.block or lap.result.crash or lap.result.error
    return ended_well and not failed and bool(lap.result.last_message)


def _met_a_limit(lap: Lap) -> bool:
    return lap.block is not None and lap.block.cause not in NEEDS_A_PERSON


def full_window(run: Run, agent: int, usage: Usage, now: float) -> UsageWindow | None:
    """Returns the window past the allowance that resets last, but none that a person chose to go on in."""
    allowance = run.budget.allowance
    if allowance is None:
        return None
    waived = [at for held, at in run.backoff.allowances_reached if held == agent]
    full = []
    for window in usage.windows:
        is_waived = any(abs(window.resets_at - at) < _SAME_RESET_SECONDS for at in waived)
        if window.share >= allowance and window.resets_at > now and not is_waived:
            full.append(window)
    return max(full, key=lambda window: window.resets_at, default=None)


def allowance_reached(run: Run, now: float) -> AllowanceReached | None:
    lap = next((lap for lap in reversed(run.laps) if not lap.recheck), None)
    if lap is None or lap.agent in run.backoff.agents:
        return None
    window = full_window(run, lap.agent, lap.usage, now)
    if window is None:
        return None
    why = f"{window.share:.0%} of the subscription is used, and the allowance is {run.budget.allowance:.0%}"
    return AllowanceReached(now, lap.agent, why, window.resets_at)


def free_agent(run: Run, now: float) -> int | None:
    """Returns the first agent that is not blocked, so that the loop goes back to it when it is free."""
    for agent in range(len(run.settings.agents)):
        backoff = run.backoff.agents.get(agent)
        if backoff is None or (backoff.until is not None and backoff.until <= now):
            return agent
    return None


def agent_to_wait_for(run: Run, now: float) -> int | None:
    """Returns the agent that is free soonest, or None where no wait is worth making."""
    waits = [
        (backoff.until, agent)
        for agent, backoff in run.backoff.agents.items()
        if _ends_in_time(run, backoff, now)
    ]
    return min(waits)[1] if waits else None


def no_agent_is_left(run: Run, now: float) -> bool:
    for agent in range(len(run.settings.agents)):
        backoff = run.backoff.agents.get(agent)
        if backoff is None or (_ends_in_time(run, backoff, now) and not tried_enough(run, agent)):
            return False
    return True


def tried_enough(run: Run, agent: int) -> bool:
    too_often = run.backoff.counts.get(agent, 0) >= MOST_IN_A_ROW
    return too_often or seconds_of_errors(run, agent) >= LONGEST_ERROR_SECONDS


def seconds_of_errors(run: Run, agent: int) -> float:
    """Returns the time from the first to the last of this agent's unknown failures in a row."""
    ends = []
    for lap in reversed(run.laps):
        if lap.agent != agent or lap.recheck:
            continue
        if lap.answered or lap.block is None or lap.block.cause != "error":
            break
        ends.append(lap.ended_at or lap.started_at)
    # Few tries far apart, as around a pause or a laptop's sleep, are no long outage.
    return ends[0] - ends[-1] if len(ends) >= MOST_IN_A_ROW // 2 else 0.0


def _ends_in_time(run: Run, backoff: AgentBackoff, now: float) -> bool:
    latest = min(now + LONGEST_WAIT_SECONDS, run.budget.until or float("inf"))
    return backoff.until is not None and backoff.until <= latest

"""The part of the fold that follows the turns of a Claude Code session. `rules/turns` explains them."""

from msgspec.structs import replace

from loopwatch.core.fold import transitions
from loopwatch.core.fold.transitions import move
from loopwatch.core.model import commands
from loopwatch.core.rules.budget import counted_cost, extended
from loopwatch.core.state.parts import Turn
from loopwatch.core.state.run import Run


def prompted(run: Run, command: commands.BeginTurn, now: float) -> None:
    """A prompt that comes while a turn is open belongs to that turn."""
    if command.woken and run.status == "done":
        move(run, transitions.REOPEN)  # The files are no longer those that were confirmed.
    turn = _open_turn(run, began_at=now)
    turn.prompted_at = now
    turn.prompt = run.external.last_prompt = command.prompt
    if run.agent_has_the_tree:
        turn.ending = None
    run.external.loop = command.loop
    run.external.session_closed = False


def agent_stopped(run: Run, command: commands.EndTurn) -> None:
    if command.how == "close":
        run.external.session_closed = True
    if command.how == "close" and not _turn_is_open(run):
        move(run, transitions.REVIVE)  # So that it can be ended.
        return
    # With no turn open, another hook has sent the agent on since we let it go.
    turn = _open_turn(run, began_at=run.external.turn_ended_at or run.created.at)
    if run.agent_has_the_tree and turn.ending is None:
        turn.ending = command.how
        turn.last_message = command.last_message


def lap_started(run: Run, turn: Turn) -> None:
    """Call it before the lap is added to the run."""
    if run.laps_of_turn:
        # The agent has been sent back.
        turn.ending = None
        turn.last_message = ""
        return
    if not run.settings.goal:
        run.settings = replace(run.settings, goal=turn.prompt.strip())  # Earlier prompts only asked.
    # The person's prompt is the answer to whatever the run was waiting for.
    if turn.set_aside and turn.set_aside.reason == "unconfirmed":
        _renew_budget(run)
    run.budget = extended(run, commands.More(), turn.began_at, retrying=True)
    run.progress.start_afresh()
    run.backoff.in_a_row = 0
    run.backoff.counts.clear()
    turn.set_aside = None


def turn_ended(run: Run, now: float) -> None:
    turn = run.external.turn
    if turn and turn.set_aside and run.status == "running":
        move(run, transitions.WAIT_AGAIN)
        run.escalation = turn.set_aside
    run.external.turn = None
    run.external.turn_ended_at = now


def _turn_is_open(run: Run) -> bool:
    """A supervisor that gave up may have left a turn behind, on a run that now waits."""
    return run.external.turn is not None and run.status in ("running", "interrupted")


def _open_turn(run: Run, began_at: float) -> Turn:
    if run.external.turn is None or not (_turn_is_open(run) or run.running_lap):
        run.external.turn = Turn(
            began_at, prompted_at=began_at, laps_before=len(run.laps), set_aside=run.escalation
        )
    move(run, transitions.OPEN_TURN)
    return run.external.turn


def _renew_budget(run: Run) -> None:
    """The last piece of work ended green, so what it spent is not held against the next."""
    limits = run.settings.budget
    spent = run.spent
    used = {
        "laps": spent.laps,
        "seconds": spent.seconds,
        "cost": counted_cost(run, spent),
        "tokens": spent.tokens or 0,
    }
    renewed = {}
    for name, amount in used.items():
        limit = getattr(limits, name)
        now = getattr(run.budget, name)
        if limit is not None and now is not None:
            renewed[name] = max(now, limit + amount)
    run.budget = replace(run.budget, **renewed)

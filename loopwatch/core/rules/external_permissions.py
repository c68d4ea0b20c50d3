"""The commands that only a loop run by something else takes, and those that it cannot take."""

from loopwatch.core.model import commands
from loopwatch.core.model.external_loop import why_no_hold, why_no_take_over
from loopwatch.core.state.run import ENDED, Run

_CHANGE_THE_TREE = (commands.Rewind, commands.UndoRewind, commands.RevertFile)


def refusal(run: Run, command: commands.Command) -> str | None:
    """Says why the run's source of laps rules a request out. The rules for any run apply as well."""
    source = run.source
    if isinstance(command, commands.NextLap) and not source.asks_for_laps:
        return "This run was not started by `loopwatch next`."
    if isinstance(command, commands.BeginTurn | commands.EndTurn) and not source.takes_turns:
        return "This run was not started by `loopwatch hook`."
    if isinstance(command, commands.Hold | commands.TakeOver) and not source.runs_unasked:
        return "Only a loop that was attached to can be held or taken over."
    if isinstance(command, commands.CutLap) and not source.starts_agent:
        return "loopwatch did not start this lap, and does not cut it."
    if source.asks_for_laps and isinstance(command, _CHANGE_THE_TREE) and run.running_lap:
        return "A lap may be running. Wait for the next `loopwatch next`."
    if source.takes_turns:
        return _refuse_in_a_session(run, command)
    if source.runs_unasked and run.status not in ENDED:
        return _refuse_attached(run, command)
    return None


def _refuse_in_a_session(run: Run, command: commands.Command) -> str | None:
    match command:
        case commands.Message() | commands.Retry(message=str()) | commands.SendBack():
            return "You write this agent's prompts, so nothing from here reaches it. Tell it in its session."
        case commands.StepIn():
            return "This run is in a Claude Code session of your own. Its tree is yours between two turns."
        case _ if isinstance(command, _CHANGE_THE_TREE) and run.external.turn and run.needs_supervisor:
            return "The agent may be at work in the tree. Wait until its turn has ended."
    return None


def _refuse_attached(run: Run, command: commands.Command) -> str | None:
    assert run.external.loop
    match command:
        case commands.Message() | commands.Retry(message=str()):
            return (
                "Their runner writes the prompt, so no message reaches it. Edit its prompt, or take it over."
            )
        case commands.Retry() if run.external.loop_end:
            return "Their loop has ended. Take it over to go on, or start it again and attach."
        case commands.Hold() if run.external.loop_end:
            return "Their loop has ended, so there is nothing to hold."
        case commands.Hold() if command.on == run.external.hold:
            return f"The hold is already {'on' if run.external.hold else 'off'}."
        case commands.Hold(on=True):
            return why_no_hold(run.external.loop)
        case commands.TakeOver() if run.external.successor:
            return f"Run {run.external.successor} is already taking it over."
        case commands.TakeOver() if run.baseline is None:
            return "The baseline is being measured. Take over when it has ended."
        case commands.TakeOver() if run.watching:
            return why_no_take_over(run.external.loop)
        case commands.Pause() | commands.Recheck() if run.only_watched:
            return why_no_hold(run.external.loop) or "Their loop is only watched. Turn the hold on first."
        case _ if isinstance(command, _CHANGE_THE_TREE) and run.watching and not run.external.held:
            return "Their agent may be at work in the tree. Hold their loop first."
    return None

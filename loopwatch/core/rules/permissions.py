"""Decides which commands a run can take now, and why not. Nothing else decides that.

`why_closed` looks at the run's standing, so a front end can ask it before a form is filled in.
`why_incomplete` looks at what a person typed. Neither names a key or a flag: `refusal` is the two together,
with advice for the command line.
"""

from loopwatch.base.size_limits import MESSAGE_CHARACTERS
from loopwatch.base.text import listed
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.model.external_loop import ExternalLoop, why_no_hold, why_no_take_over
from loopwatch.core.model.reasons import REASONS
from loopwatch.core.model.request_traits import has_trait
from loopwatch.core.rules import (
    backlog,
    budget,
    comments,
    denials,
    doubts,
    drafting,
    items,
    on_the_target,
    questions,
    stepping_in,
    taking_back,
    verdicts,
)
from loopwatch.core.rules.budget import as_flags, needed
from loopwatch.core.state.run import ACCEPTED, ENDED, UNDER_WAY, Run


def external_refusal(run: Run, command: commands.Command) -> str | None:
    """Says why the run's source of laps rules a request out. The rules for any run apply as well."""
    source = run.source
    match command:
        case commands.NextLap() if not source.asks_for_laps:
            return "This run was not started by `loopwatch next`."
        case commands.BeginTurn() | commands.EndTurn() if not source.takes_turns:
            return "This run was not started by `loopwatch hook`."
        case commands.Hold() | commands.TakeOver() if not source.runs_unasked:
            return "Only a loop that was attached to can be held or taken over."
        case commands.CutLap() if not source.starts_agent:
            return "loopwatch did not start this lap, and does not cut it."
    if source.asks_for_laps:
        return _refuse_under_next(run, command)
    if source.takes_turns:
        return _refuse_in_a_session(run, command)
    if source.runs_unasked and run.status not in ENDED:
        return _refuse_attached(run, command)
    return None


def _refuse_under_next(run: Run, command: commands.Command) -> str | None:
    if has_trait(command, "changes_files") and run.running_lap:
        return "A lap may be running. Wait for the next `loopwatch next`."
    return None


def _refuse_in_a_session(run: Run, command: commands.Command) -> str | None:
    match command:
        case commands.Message() | commands.Retry(message=str()) | commands.SendBack():
            return "You write this agent's prompts, so nothing from here reaches it. Tell it in its session."
        case commands.StepIn():
            return "This run is in a Claude Code session of your own. Its tree is yours between two turns."
        case _ if has_trait(command, "changes_files") and run.external.turn and run.needs_supervisor:
            return "The agent may be at work in the tree. Wait until its turn has ended."
    return None


def _refuse_attached(run: Run, command: commands.Command) -> str | None:
    loop = run.external.loop
    assert loop
    match command:
        case commands.Message() | commands.Retry(message=str()):
            return (
                "Their runner writes the prompt, so no message reaches it. Edit its prompt, or take it over."
            )
        case commands.Retry() if run.external.loop_end:
            return "Their loop has ended. Take it over to go on, or start it again and attach."
        case commands.Hold():
            return _refuse_hold(run, loop, on=command.on)
        case commands.TakeOver():
            return _refuse_take_over(run, loop)
        case commands.Pause() | commands.Recheck() if run.only_watched:
            return why_no_hold(loop) or "Their loop is only watched. Turn the hold on first."
    if has_trait(command, "changes_files") and run.watching and not run.external.held:
        return "Their agent may be at work in the tree. Hold their loop first."
    return None


def _refuse_hold(run: Run, loop: ExternalLoop, *, on: bool) -> str | None:
    if run.external.loop_end:
        return "Their loop has ended, so there is nothing to hold."
    if on == run.external.hold:
        return f"The hold is already {'on' if on else 'off'}."
    return why_no_hold(loop) if on else None


def _refuse_take_over(run: Run, loop: ExternalLoop) -> str | None:
    if run.external.successor:
        return f"Run {run.external.successor} is already taking it over."
    if run.baseline is None:
        return "The baseline is being measured. Take over when it has ended."
    return why_no_take_over(loop) if run.watching else None


def refuse_request(run: Run, request: commands.Request, now: float) -> str | None:
    """An answer applies once, to the escalation that the person saw."""
    open_number = run.escalation.number if run.escalation else None
    answers = has_trait(request.command, "answer") or isinstance(request.command, commands.Stop)
    if answers and request.escalation not in (None, open_number):
        earlier = [answer for answer in run.answers if answer.request.escalation == request.escalation]
        who = f" by {earlier[-1].request.who}" if earlier else ""
        return f"That escalation was already answered{who}. {_standing(run)}"
    return refusal(run, request.command, now)


def refusal(run: Run, command: commands.Command, now: float) -> str | None:
    if why := why_closed(run, command):
        return f"{why} Use `loopwatch resume`." if resume_comes_first(run, command) else why
    why = why_incomplete(run, command, now)
    if why and isinstance(command, commands.Retry | commands.RetryOnto):
        return f"{why} For example: {' '.join(as_flags(needed(run, now)))}."
    if why and isinstance(command, commands.Extend):
        return f"{why} Give --laps, --cost, --time, --tokens or --until."
    return why


def resume_comes_first(run: Run, command: commands.Command) -> bool:
    """Tells whether a person gave an answer to a run that only needs resuming."""
    return has_trait(command, "answer") and run.status in ("paused", "interrupted", "blocked")


def sets_going(run: Run, command: commands.Command) -> bool:
    """Tells whether laps or checks will follow if this is granted."""
    if isinstance(command, commands.AcceptFile | commands.RevertFile):
        is_the_last = doubts.named_by(run, command.path) == doubts.unsettled(run)
        return run.reason == "unconfirmed" and is_the_last
    if isinstance(command, commands.AnswerQuestion):
        asked = questions.named(run, command.id)
        return asked is not None and questions.sets_going(run, asked)
    if isinstance(command, commands.CloseComment):
        return comments.is_last_to_hold_the_stop(run, command.id) and not doubts.unsettled(run)
    return has_trait(command, "sets_going")


def why_incomplete(run: Run, command: commands.Command, now: float) -> str | None:
    """Says what is wrong with the words or the amounts that a person gave."""
    if len(_words_in(command)) > MESSAGE_CHARACTERS:
        return f"That is over {MESSAGE_CHARACTERS:,} characters. Put it in a file of the tree, and name that."
    match command:
        case commands.Retry() | commands.RetryOnto():
            if limit := budget.ceiling_still_reached(run, command.more, now):
                return f"The {limit} limit is spent, so no lap could start. Add to it."
        case commands.Message() if not command.text.strip():
            return "The message is empty."
        case commands.AnswerQuestion(text=str(text)) if not text.strip():
            return "The answer is empty."
        case commands.Extend() if command.more == commands.More():
            return "Say what to add."
        case commands.AddTask():
            return backlog.why_task_is_incomplete(run, command, now)
        case commands.AddComment() | commands.EditComment() | commands.SendBack():
            return comments.why_incomplete(run, command, now)
    return None


def _words_in(command: commands.Command) -> str:
    return getattr(command, "text", None) or getattr(command, "message", None) or ""


def why_closed(run: Run, command: commands.Command) -> str | None:
    """Says why the run cannot take a command as it stands, whatever the person typed."""
    if why := external_refusal(run, command):
        return why
    # A run that has ended may still take these.
    match command:
        case commands.NoteLanding() | commands.AcceptConditions() | commands.StepOut():
            return None
        case commands.StepIn():
            return _refuse_step_in(run, command)
        case commands.MarkRead():
            return None if run.baseline else "There is nothing to read yet."
        case commands.AddComment() | commands.EditComment() | commands.CloseComment():
            return comments.why_not_comment(run, command)
        case commands.AddTask():
            return backlog.why_no_task(run)
        case commands.SendBack() | commands.Rewind() if drafting.is_under_way(run):
            return "There is no work yet. To change the drafted plan, edit it, or retry with a comment."
        case commands.SendBack():
            return comments.why_not_send_back(run)
        case commands.RetryOnto():
            return on_the_target.why_not_catch_up(run)
        case commands.DropWork() | commands.RestoreWork():
            return taking_back.why_not(run, command)
        case commands.Archive():
            return _refuse_archive(run)
        case commands.Rewind() | commands.UndoRewind():
            return _refuse_rewind(run, command)
        case commands.AcceptFile() | commands.RevertFile() if command.path not in run.violation_subjects:
            return _refuse_doubt(run, command)
        case commands.BeginTurn(woken=True) if run.status == "done" and not run.archived:
            return None
        case commands.Release():
            return None if run.status == "queued" else _standing(run)
    if run.status in ENDED:
        return f"The run has ended: it is {run.status}."
    return _refuse_in_an_open_run(run, command)


def _refuse_step_in(run: Run, command: commands.StepIn) -> str | None:
    if command.item is not None and not _is_being_worked_on(run, command.item):
        return f'No agent is at work on "{command.item}". A shell with no item opens in the run\'s own tree.'
    return stepping_in.why_not_step_in(run, command.kind)


def _is_being_worked_on(run: Run, item: str) -> bool:
    return run.status == "running" and run.agent_is_on(item)


def _refuse_archive(run: Run) -> str | None:
    if run.archived:
        return "The run is already archived."
    if run.status not in ACCEPTED:
        return f"Only a done or approved run can be archived. {_standing(run)}"
    return None


def _refuse_in_an_open_run(run: Run, command: commands.Command) -> str | None:
    if has_trait(command, "answer"):
        return _refuse_answer(run, command)
    match command:
        case commands.AnswerQuestion():
            return questions.why_not_answer(run, command)
        case commands.RemoveMessage():
            return questions.why_not_remove(run, command.id)
        case commands.AllowWrites():
            return denials.why_not_allow(run, command.folder)
        case commands.SettleItem():
            return _refuse_settling(run, command)
        case commands.Pause() if run.status not in UNDER_WAY:
            return f"Only a running loop can be paused. {_standing(run)}"
        case commands.Resume():
            return _refuse_resume(run)
        case commands.Message(item=str(item)):
            return _refuse_message_for(run, item)
        case commands.CutLap():
            return _refuse_cut(run, command.item)
        case commands.Reload() if run.status == "running" and run.baseline is None:
            return "The baseline is being measured. Reload when it has ended."
    return None


def _refuse_settling(run: Run, command: commands.SettleItem) -> str | None:
    if why := items.why_not_settle(run, command.item):
        return why
    return taking_back.why_not_bring_back(run, command.item) if command.with_work else None


def why_not_take_over(run: Run, now: float) -> str | None:
    """A run that has ended takes no command, but a new one can still go on from the loop that it watched."""
    if not run.source.runs_unasked or run.status not in ENDED:
        return refusal(run, commands.TakeOver(""), now)
    if run.external.handed_over:
        return f"Run {run.external.successor} has taken it over."
    if run.status in ACCEPTED:
        return f"The run has ended: it is {run.status}."
    return "Their loop is no longer watched. Attach to it again first." if run.watching else None


def _standing(run: Run) -> str:
    return f"The run {explain.stands(run)}."


def _refuse_answer(run: Run, command: commands.Command) -> str | None:
    if run.status != "waiting" or run.pending.stop:
        return f"Nothing is waiting for an answer. {_standing(run)}"
    if isinstance(command, commands.Retry):
        return None
    if run.baseline is None:
        return "The loop has not begun, so there is no work to judge. Retry or stop it."
    is_approvable = run.reason is not None and REASONS[run.reason].approvable
    if isinstance(command, commands.Approve) and not is_approvable:
        return (
            "Only a refusal can be approved, or work that is ready for review. "
            f"This run {explain.stands(run)}: retry or stop it."
        )
    if isinstance(command, commands.RevertFile):
        return _refuse_reverting_a_violation(run, command.path)
    return None


def _refuse_reverting_a_violation(run: Run, path: str) -> str | None:
    if any(path in entry.parked_for for entry in items.parked_items(run)):
        return f"{path} was put back when its item was parked."
    if not any(violation.path == path for violation in run.open_violations):
        return f"{path} is not a file. Accept it, or retry with a message."
    return None


def _refuse_doubt(run: Run, command: commands.AcceptFile | commands.RevertFile) -> str | None:
    """A doubt can be settled at any time, even while a lap runs or after the run was stopped."""
    named = doubts.named_by(run, command.path)
    if not named:
        others = [*run.violation_subjects, *(doubt.id for doubt in doubts.unsettled(run))]
        hint = f" These are: {listed(others, 8)}." if others else ""
        return f"{command.path} is not in question.{hint}"
    if isinstance(command, commands.RevertFile):
        return next((doubt.why_no_revert for doubt in named if doubt.why_no_revert), None)
    return None


def _refuse_resume(run: Run) -> str | None:
    if stepping_in.is_held(run):
        return f"The loop is held, since {run.note}. It goes on when that is closed."
    if run.reason == "asked":
        return f"{_standing(run)} The agent has a question: answer it, or retry or stop."
    if run.status == "waiting":
        return f"{_standing(run)} It needs an answer: approve, retry or stop."
    if run.status in ("running", "queued") and not run.pending.pause:
        return f"There is nothing to resume. {_standing(run)}"
    return None


def _refuse_message_for(run: Run, item: str) -> str | None:
    if item not in run.plan or run.plan[item].closed:
        return f'"{item}" is not an open item. To have its work changed, comment on it in the review.'
    return None


def _refuse_cut(run: Run, item: str | None) -> str | None:
    if item is not None and not _is_being_worked_on(run, item):
        return f'No agent is at work on "{item}".'
    has_an_agent = run.running_lap or run.crew.working
    if run.status != "running" or not has_an_agent:
        return "No lap is running."
    return None


def _refuse_rewind(run: Run, command: commands.Rewind | commands.UndoRewind) -> str | None:
    if run.baseline is None:
        return "There is nothing to go back to yet."
    if run.status in UNDER_WAY:
        return "The loop is at work. Pause it first."
    if run.status == "interrupted" and run.last and run.last.phase != "gated" and not run.last.past:
        return "The last lap has not been gated. Resume or stop the run first."
    if isinstance(command, commands.UndoRewind):
        return taking_back.why_not_undo(run, command.lap)
    if command.lap and verdicts.rewind_goal(run, command.lap) is None:
        return f"There is no lap {command.lap} to go back to. Choose 0, the baseline, up to {run.spent.laps}."
    return None

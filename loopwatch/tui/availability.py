"""Why an action cannot be taken now. The footer and the card offer only those with no such reason."""

from loopwatch.core.model import commands
from loopwatch.core.rules import drafting, items, permissions, questions
from loopwatch.core.state.run import ENDED
from loopwatch.tui.keys import ACTIONS
from loopwatch.tui.view import View
from loopwatch.views import work_text

READ_ONLY = "This screen is read-only. Open it without --read-only to act."
_NEED_NO_RUN = ("new", "demo", "theme", "palette", "quit", "help", "escape")
_ON_A_SUBJECT = ("next_file", "accept", "revert")

# What each action sends, before anything is typed into its form.
_SENDS: dict[str, commands.Command] = {
    "approve": commands.Approve(),
    "retry": commands.Retry(),
    "stop": commands.Stop(),
    "recheck": commands.Recheck(),
    "back": commands.Rewind(),
    "pause": commands.Pause(),
    "message": commands.Message(""),
    "add_task": commands.AddTask(""),
    "standing": commands.Message("", keep=True),
    "shell": commands.StepIn("shell"),
    "chat": commands.StepIn("chat"),
    "extend": commands.Extend(commands.More()),
    "cut": commands.CutLap(),
    "rewind": commands.Rewind(0),
    "undo": commands.UndoRewind(),
    "hold": commands.Hold(),
    "release": commands.Hold(on=False),
}


def why_not(view: View, action: str) -> str | None:
    if view.read_only and ACTIONS[action].acts:
        return READ_ONLY
    if view.fleeting and action in ("new", "demo"):
        return "A loop started here would go when the demo does. Leave the demo first."
    if action in _NEED_NO_RUN:
        return None
    if view.client is None:
        return "There is no loop yet."
    if ACTIONS[action].acts and view.absence:
        return view.absence.in_full(view.now)
    if ACTIONS[action].acts and view.client.host.read_only:
        return f"{view.client.host.name} lets you watch, and nothing more."
    if action in _ON_A_SUBJECT:
        return _why_no_subject(view, action)
    return _why_not_sent(view, action) or _why_no_steering(view, action) or _why_no_showing(view, action)


def _why_not_sent(view: View, action: str) -> str | None:
    says_go = action == "approve" and drafting.waits(view.run)
    if says_go or action not in _SENDS:
        return None
    why = permissions.why_closed(view.run, _SENDS[action])
    if why and permissions.resume_comes_first(view.run, _SENDS[action]):
        resuming = "try_now" if view.run.status == "blocked" else "resume"
        return f"{why} Press {view.keys.name(resuming)} to go on."
    return why


def _why_no_item_is_settled(view: View) -> str | None:
    parked = items.parked_items(view.run)
    if not parked:
        return "No item of the plan is parked."
    return permissions.why_closed(view.run, commands.SettleItem(parked[0].item.id, "free"))


def _why_no_reply(view: View) -> str | None:
    waiting = questions.open_questions(view.run)
    if not waiting or drafting.waits(view.run):
        return "The agent has no open question."
    return permissions.why_closed(view.run, commands.AnswerQuestion(waiting[0].id, ""))


def _why_no_subject(view: View, action: str) -> str | None:
    subject = view.subject
    if subject is None:
        return "No file is in question."
    if action == "next_file":
        return None
    if not view.card_open:
        return f"Open the card first, with {view.keys.name('answer')}."
    if action == "revert":
        return permissions.why_closed(view.run, commands.RevertFile(subject.id))
    if subject.kind == "question":
        return None
    if subject.kind == "denied_write":
        return permissions.why_closed(view.run, commands.AllowWrites(subject.id))
    return permissions.why_closed(view.run, commands.AcceptFile(subject.id))


def _why_no_steering(view: View, action: str) -> str | None:
    run = view.run
    match action:
        case "reply":
            return _why_no_reply(view)
        case "free" | "drop" | "finish":
            return _why_no_item_is_settled(view)
        case "try_now" if run.status != "blocked":
            return "The loop is not waiting for a limit to reset."
        case "resume" if run.status not in ("paused", "interrupted") and not run.pending.pause:
            return "The loop is not paused."
        case "pause" if run.pending.pause:
            return "It will pause after the gate."
        case "rewind" if view.lap and (view.lap.recheck or view.lap.after is None):
            return "Choose a lap that the gate has measured, or the baseline."
        case "land" if run.status not in ENDED:
            return "Land the work once the run is done, approved or stopped."
        case "land" if run.status == "stopped" and not run.verified_laps:
            return "No lap of this run was verified, so there is nothing to land."
        case "take_over":
            return permissions.why_not_take_over(run, view.now)
        case "reload" if not (view.settings_edited or work_text.backlog_lines(run)):
            return "The settings file has not changed since the run read it."
    return None


def _why_no_showing(view: View, action: str) -> str | None:
    run = view.run
    match action:
        case "open" if view.pane not in ("loops", "gate"):
            return "Choose a loop or a lap first."
        case "answer" if not view.waiting:
            return "No loop needs you."
        case "answer" if view.waiting == [view.client] and view.card_open and view.pane == "output":
            return "The card is open: choose one of its answers."
        case "next_worker" if not run.has_workers:
            return "This run was started without --workers."
        case "next_worker" if not run.crew.working:
            return "No worker is at work."
        case "diff" | "unread" if drafting.is_under_way(run):
            return "There is no work yet: the plan is being drafted."
        case "diff" | "unread" if run.baseline is None:
            return "Nothing has changed yet: the baseline is not measured."
        case "lap" if view.lap is None:
            return f"The baseline is not a lap. Press {view.keys.name('summary')} for what it found."
        case "next_match" | "previous_match" if not view.needle:
            return f"There is no search. Start one with {view.keys.name('search')}."
        case "next_loop" | "previous_loop" if len(view.board.clients) < 2:
            return "There is no other loop."
    return None

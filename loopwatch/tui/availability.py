"""Why an action cannot be taken now. The footer and the card offer only those with no such reason."""

from loopwatch.core.model import commands
from loopwatch.core.rules import drafting, items, permissions, questions
from loopwatch.core.state.run import ENDED
from loopwatch.tui.keys import ACTIONS
from loopwatch.tui.view import View
from loopwatch.views import work_text

READ_ONLY = "This screen is read-only. Open it without --read-only to act."
_NEED_NO_RUN = ("new", "demo", "theme", "palette", "quit", "help", "escape")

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
    if view.client is None:
        return None if action in _NEED_NO_RUN else "There is no loop yet."
    if ACTIONS[action].acts and action not in _NEED_NO_RUN:
        if view.absence:
            return view.absence.in_full(view.now)
        if view.client.host.read_only:
            return f"{view.client.host.name} lets you watch, and nothing more."
    if action == "approve" and drafting.waits(view.run):
        return None
    if action in _SENDS and (why := permissions.why_closed(view.run, _SENDS[action])):
        if permissions.resume_comes_first(view.run, _SENDS[action]):
            return f"{why} Press {view.keys.name(_resuming(view))} to go on."
        return why
    return _on_screen(view, action)


def _resuming(view: View) -> str:
    return "try_now" if view.run.status == "blocked" else "resume"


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


def _on_screen(view: View, action: str) -> str | None:
    run = view.run
    on_card = view.card_open and view.pane == "output"
    match action:
        case "open" if view.pane not in ("loops", "gate"):
            return "Choose a loop or a lap first."
        case "answer" if not any(other is not view.client or not on_card for other in view.waiting):
            return "The card is open: choose one of its answers." if view.waiting else "No loop needs you."
        case "next_file" | "accept" | "revert" if view.subject is None:
            return "No file is in question."
        case "accept" | "revert" if not view.card_open:
            return f"Open the card first, with {view.keys.name('answer')}."
        case "next_worker" if not run.crew.working:
            return "No worker is at work." if run.has_workers else "This run was started without --workers."
        case "reply":
            return _why_no_reply(view)
        case "accept" if view.chosen_question:
            return None
        case "accept" if view.subject and view.subject.kind == "denied_write":
            return permissions.why_closed(run, commands.AllowWrites(view.subject.id))
        case "accept" if view.subject:
            return permissions.why_closed(run, commands.AcceptFile(view.subject.id))
        case "revert" if view.subject:
            return permissions.why_closed(run, commands.RevertFile(view.subject.id))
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
        case "diff" | "unread" if drafting.is_under_way(run):
            return "There is no work yet: the plan is being drafted."
        case "diff" | "unread" if run.baseline is None:
            return "Nothing has changed yet: the baseline is not measured."
        case "lap" if view.lap is None:
            return f"The baseline is not a lap. Press {view.keys.name('summary')} for what it found."
        case "next_match" | "previous_match" if not view.needle:
            return f"There is no search. Start one with {view.keys.name('search')}."
    return None

"""What is asked before a command is sent. Each is tied to the run and the escalation that were in view."""

import time
from collections.abc import Callable
from functools import partial
from typing import Literal

from loopwatch.base import units
from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line
from loopwatch.config.table import switch
from loopwatch.core.model import commands
from loopwatch.core.rules import budget, items, permissions, taking_back, verdicts
from loopwatch.core.state.run import PlanItem, Run
from loopwatch.tui.chooser import Choice, Chooser
from loopwatch.tui.dialogs import Dialog, paragraphs
from loopwatch.tui.forms import Field, Form
from loopwatch.tui.view import View
from loopwatch.tui.words import line
from loopwatch.views import advice, answers, external_text, lap_text, notice_text, run_text
from loopwatch.views.parked import MEANS
from loopwatch.views.subjects import Subject

Send = Callable[[commands.Command], None]

_MESSAGE = Field("message", "for the agent, in its next prompt", prose=True)


def approve(run: Run, send: Send) -> Dialog:
    if run.ready_for_review:
        text = "The run ends as approved, and its work is ready to land."
    else:
        text = "This overrules the gate: the run ends as approved, on your word."
    if run.watching:
        text += f" {external_text.stop_means(run)}"
    rows = paragraphs(line((run.escalation.why if run.escalation else "", "muted")), "", text)
    return Dialog(f"Approve {run.name}?", rows, "approve", partial(send, commands.Approve()))


def stop(run: Run, send: Send) -> Dialog:
    cut = ""
    if run.status == "running" and (run.external.hold or not run.external.loop):
        cut = "The lap that is running is cut short. "
    theirs = external_text.stop_means(run) or ""
    rows = paragraphs(
        f"{cut}The run ends, and cannot be resumed. Its work stays in the tree. {theirs}".strip()
    )
    return Dialog(f"Stop {run.name}?", rows, "stop", partial(send, commands.Stop()))


def hold(run: Run, send: Send) -> Dialog:
    rows = paragraphs(
        "Each agent that their loop starts is stopped until the gate and the limits allow "
        "another lap. Done, approve and stop will then end their loop.",
        "",
        "If loopwatch dies, their loop goes on.",
    )
    return Dialog(f"Hold {run.name}?", rows, "hold", partial(send, commands.Hold()))


def recheck(send: Send) -> Dialog:
    rows = paragraphs(
        "The files are no longer those on the card, so nothing was approved.",
        "",
        "A recheck runs the checks on the files as they are now. No agent runs.",
    )
    return Dialog("The tree has changed", rows, "recheck", partial(send, commands.Recheck()))


def other_conditions(why: str, go_on: Callable[[], None]) -> Dialog:
    rows = paragraphs(
        why, "", "Nothing was done. If you go on like this, the run may end ready for review and not done."
    )
    return Dialog("This is not how the run was left", rows, "go on anyway", go_on)


def accept(subject: Subject, send: Send) -> Dialog:
    rows = paragraphs(line((subject.name, "bold")), "", "Changes to it are allowed for the rest of this run.")
    return Dialog("Accept this change?", rows, "accept", partial(send, commands.AcceptFile(subject.id)))


def revert(subject: Subject, send: Send) -> Dialog:
    rows = paragraphs(
        line((subject.name, "bold")), "", "It goes back to what it was before the agent changed it."
    )
    return Dialog("Revert this file?", rows, "revert", partial(send, commands.RevertFile(subject.id)))


def rewind(run: Run, number: int | None, undo_key: str, send: Send) -> Dialog:
    goal = verdicts.rewind_goal(run, number)
    then = f"as lap {goal.number} left it ({lap_text.found(goal)})" if goal else "as it was at the start"
    rows = paragraphs(
        f"The work tree goes back to be {then}.", "", f"Nothing is lost: {undo_key} undoes this."
    )
    return Dialog(f"Rewind {run.name}?", rows, "rewind", partial(send, commands.Rewind(number)))


def undo(run: Run, send: Send) -> Dialog:
    if rollback := taking_back.to_undo(run):
        rows = paragraphs(
            f"It took back {notice_text.taken_back(rollback)}.", "", "That is put in the tree again."
        )
        title = f"Undo the rollback after lap {rollback.lap}?"
        return Dialog(title, rows, "undo", partial(send, commands.UndoRewind()))
    rows = paragraphs("The work tree goes back to what it was just before the last rewind.")
    return Dialog(f"Undo the rewind of {run.name}?", rows, "undo", partial(send, commands.UndoRewind()))


def reload(weakenings: list[str], then: Callable[[], None]) -> Dialog:
    weaker = [line(("  ! ", "warning"), weakening) for weakening in weakenings]
    lead = line(("The gate gets weaker, and that is recorded:", "strong.warning"))
    rows = paragraphs(lead, *weaker) if weaker else paragraphs("Nothing gets weaker.")
    return Dialog("Reload the settings?", rows, "reload", then)


def message(run: Run, send: Send, item: str | None = None) -> Form:
    take = _checked(run, send, lambda typed: commands.Message(typed["message"], item=item))
    rows = paragraphs(run_text.delivery(run, item)) if item else paragraphs()
    return Form(f"Message for {one_line(item or run.name, 60)}", rows, "send", [_MESSAGE], take)


def cut(run: Run, send: Send, item: str | None = None) -> Form:
    rows = paragraphs(f"The agent is ended now. {advice.after_a_cut(run)}")
    take = _checked(run, send, lambda typed: commands.CutLap(typed["message"] or None, item))
    return Form(f"Cut the lap of {one_line(item or run.name, 60)}?", rows, "cut the lap", [_MESSAGE], take)


def retry(run: Run, send: Send) -> Form:
    needed = budget.needed(run, time.time())
    lead = "Every field may be left empty."
    if additions := answers.additions(needed):
        lead = f"A limit is spent. With no amount filled in, the budget gets {', '.join(additions)}."

    def command(typed: dict[str, str]) -> commands.Command:
        more = _more(typed)
        return commands.Retry(typed.get("message") or None, needed if more == commands.More() else more)

    take = _checked(run, send, command)
    fields = _limits(run)
    if not run.watching:
        fields.insert(0, _MESSAGE)
    return Form(f"Retry {run.name}", paragraphs(line((lead, "muted"))), "retry", fields, take)


def extend(run: Run, send: Send) -> Form:
    take = _checked(run, send, lambda typed: commands.Extend(_more(typed)))
    return Form(f"Extend {run.name}", paragraphs(), "extend", _limits(run), take)


def _checked(
    run: Run, send: Send, command: Callable[[dict[str, str]], commands.Command]
) -> Callable[[dict[str, str]], None]:
    """Refuse while the form is open, so that nothing has to be typed twice."""

    def take(typed: dict[str, str]) -> None:
        wanted = command(typed)
        why = permissions.why_closed(run, wanted) or permissions.why_incomplete(run, wanted, time.time())
        if why:
            raise BadInput(why)
        send(wanted)

    return take


def _limits(run: Run) -> list[Field]:
    examples = {"laps": "5", "cost": "$5", "time": "1h", "tokens": "1M"}
    gauges = {gauge.name: gauge for gauge in budget.gauges(run, run.spent)}
    fields = []
    for name, example in examples.items():
        gauge = gauges[name]
        is_always_offered = name in ("laps", "time") or (name == "cost" and run.created.graph)
        if gauge.limit is not None or is_always_offered:
            hint = f"as in {example:<4} {gauge.used_text} of {gauge.limit_text} used"
            fields.append(Field(f"more {name}", hint))
    if run.budget.until is not None:
        fields.append(Field("until", "as in 07:00"))
    return fields


def _more(typed: dict[str, str]) -> commands.More:
    def read(name: str, reader: Callable[[str], float]) -> float | None:
        try:
            return reader(typed[name]) if typed.get(name) else None
        except BadInput as error:
            raise BadInput(f"{name}: {error}".replace(' Use "none" to lift a limit.', "")) from None

    laps = read("more laps", units.read_count)
    tokens = read("more tokens", units.read_count)
    return commands.More(
        laps=int(laps) if laps else None,
        seconds=read("more time", units.read_duration),
        cost=read("more cost", units.read_money),
        tokens=int(tokens) if tokens else None,
        until=read("until", lambda text: units.read_until(text, time.time())),
    )


# Asks what to do with a parked item. The run may be waiting, or at work on the others.

Settling = Literal["free", "drop", "finish"]


def settle(view: View, action: Settling, send: Send, show: Callable[[Dialog], object]) -> Dialog:
    """It is about the item chosen on the card, or the only one. Otherwise the person picks one first."""
    parked = items.parked_items(view.run)
    if view.card_open and view.subject:
        parked = [entry for entry in parked if entry.item.id == view.subject.id] or parked
    if len(parked) == 1:
        return _confirm(view.run, parked[0], action, send)

    def ask(entry: PlanItem) -> None:
        show(_confirm(view.run, entry, action, send))

    choices = [
        Choice(entry.item.id, partial(ask, entry), f"{entry.parked_as}: {entry.item.title}")
        for entry in parked
    ]
    return Chooser(f"Which item to {action}?", choices)


def _confirm(run: Run, entry: PlanItem, action: Settling, send: Send) -> Dialog:
    title = f"{action.capitalize()} this item?"
    rows = paragraphs(
        line((one_line(entry.item.label), "bold")),
        line((f"{entry.parked_as}: {entry.parked}", "muted")),
        "",
        MEANS[action],
    )
    if action != "free":
        return Dialog(title, rows, action, partial(send, commands.SettleItem(entry.item.id, action)))

    def take(typed: dict[str, str]) -> None:
        with_work = switch(typed.get("bring back") or "no")
        send(commands.SettleItem(entry.item.id, action, typed["message"] or None, with_work))

    fields = [Field("message", "a hint, for each of its laps", prose=True)]
    if rollback := taking_back.of_parking(run, entry):
        fields.append(Field("bring back", f"yes, for {notice_text.taken_back(rollback, 3)}"))
    return Form(title, rows, action, fields, take)

"""Asks what to do with a parked item. The run may be waiting, or at work on the others."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from loopwatch.base.text import one_line
from loopwatch.core.model import commands
from loopwatch.core.rules import items
from loopwatch.core.state.run import PlanItem
from loopwatch.tui.chooser import Choice, Chooser
from loopwatch.tui.dialogs import Dialog, paragraphs
from loopwatch.tui.forms import Field, Form
from loopwatch.tui.questions import Send
from loopwatch.tui.view import View
from loopwatch.tui.words import line
from loopwatch.views.parked import MEANS

Settling = Literal["free", "drop", "finish"]


def settle(view: View, action: Settling, send: Send, show: Callable[[Dialog], object]) -> Dialog:
    """It is about the item chosen on the card, or the only one. Otherwise the person picks one first."""
    parked = items.parked_items(view.run)
    if view.card_open and view.subject:
        parked = [entry for entry in parked if entry.item.id == view.subject.id] or parked
    if len(parked) == 1:
        return _confirm(parked[0], action, send)

    def ask(entry: PlanItem) -> None:
        show(_confirm(entry, action, send))

    choices = [
        Choice(entry.item.id, partial(ask, entry), f"{entry.parked_as}: {entry.item.title}")
        for entry in parked
    ]
    return Chooser(f"Which item to {action}?", choices)


def _confirm(entry: PlanItem, action: Settling, send: Send) -> Dialog:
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
        send(commands.SettleItem(entry.item.id, action, typed["message"] or None))

    return Form(title, rows, action, [Field("message", "a hint, for each of its laps", prose=True)], take)

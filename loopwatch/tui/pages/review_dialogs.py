"""What the review page asks before it acts, and its list of keys."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial

from rich.text import Text
from textual.binding import Binding, BindingType

from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.text import count, listed, one_line
from loopwatch.client.run_client import RunClient
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import CodeSpot
from loopwatch.core.rules import comments, doubts, taking_back
from loopwatch.core.state.dialogue import Comment
from loopwatch.core.state.run import ACCEPTED, PlanItem, Run
from loopwatch.host.values import DiffChoice
from loopwatch.tui import answer_dialogs
from loopwatch.tui.background import ask_soon
from loopwatch.tui.chooser import Choice, Chooser
from loopwatch.tui.dialogs import Dialog, paragraphs
from loopwatch.tui.forms import Field, Form
from loopwatch.tui.screen_app import ScreenApp
from loopwatch.tui.words import line
from loopwatch.views import answers, lap_text
from loopwatch.views.comment_text import drafts_warning, place_of, what_sending_does

_MOST_LISTED = 5


def which_diff(run: Run, show: Callable[[DiffChoice], None]) -> Chooser:
    unread = lap_text.diff_size(run.review.unreviewed) if run.review.unreviewed.files else "nothing new"
    choices = [
        Choice("the whole run", partial(show, DiffChoice())),
        Choice("since last review", partial(show, DiffChoice(unread=True)), unread),
    ]
    with_work = taking_back.items_with_work(run)
    for entry in run.items:
        if entry in with_work or entry.parked_diff:
            which = DiffChoice(item=entry.item.id)
            note = f"{entry.standing}: {entry.item.title}"
            choices.append(Choice(f"item {entry.item.id}", partial(show, which), note))
    for lap in reversed(run.laps):
        if not (lap.recheck or lap.past or lap.block):
            which = DiffChoice(attempt=lap.attempt)
            choices.append(Choice(f"lap {lap.number}", partial(show, which), lap_text.found(lap)))
    return Chooser("Which diff?", choices)


def comment_form(place: str, code: Sequence[str], text: str, keep: Callable[[str], None]) -> Form:
    def take(typed: dict[str, str]) -> None:
        if not typed["comment"]:
            raise BadInput("The comment is empty. Esc leaves without one.")
        keep(typed["comment"])

    quoted = [line((row, "muted")) for row in code[:_MOST_LISTED]]
    if len(code) > len(quoted):
        quoted.append(line(("…", "muted")))
    field = Field("comment", "kept as a draft until you send the work back", text, prose=True)
    return Form(f"Comment on {place}", lambda width: quoted, "keep", [field], take)


def close_comment(comment: Comment, send: answer_dialogs.Send) -> Dialog:
    verb = "delete" if comment.sent_after is None else "close"
    rows = paragraphs(line((place_of(comment), "bold")), one_line(comment.text, 300))
    return Dialog(
        f"{verb.capitalize()} this comment?", rows, verb, partial(send, commands.CloseComment(comment.id))
    )


def send_back(run: Run, more: commands.More, on_their_way: int, send: Callable[[str], None]) -> Form:
    """`on_their_way` counts the comments that were typed and are not yet in the run."""
    drafts = comments.drafts(run)

    def take(typed: dict[str, str]) -> None:
        if not (drafts or on_their_way or typed["message"]):
            raise BadInput("There is no new comment. Write a message, or comment on a line first.")
        send(typed["message"])

    def rows(width: int) -> list[Text]:
        listing = [
            line((f"{place_of(draft)}  ", "accent"), one_line(draft.text)) for draft in drafts[:_MOST_LISTED]
        ]
        if (unlisted := len(drafts) + on_their_way - len(listing)) > 0:
            listing.append(line((f"{count(unlisted, 'more comment')}", "muted")))
        effect = what_sending_does(run)
        if additions := answers.additions(more):
            effect += f" A limit is spent, so the budget gets {', '.join(additions)}."
        gap = [Text()] if listing else []
        return [
            *listing,
            *gap,
            *paragraphs(line((effect, "warning" if run.status in ACCEPTED else "")))(width),
        ]

    field = Field("message", "on the work as a whole; may be left empty", prose=True)
    return Form(f"Send {run.name} back", rows, "send back", [field], take)


def approve(run: Run, send: answer_dialogs.Send) -> Dialog:
    dialog = answer_dialogs.approve(run, send)
    notes = [drafts_warning(run)]
    if waiting := doubts.unsettled(run):
        notes.append(f"This accepts {count(len(waiting), 'doubt')} too.")
    usual = dialog.rows
    warnings = paragraphs(*(line((note, "warning")) for note in notes if note))
    dialog.rows = lambda width: usual(width) + warnings(width)
    return dialog


def for_an_item(
    title: str,
    entries: Sequence[PlanItem],
    ask: Callable[[PlanItem], Dialog],
    show: Callable[[Dialog], object],
) -> Dialog:
    """Asks about the only item, or has the person pick one first."""
    if len(entries) == 1:
        return ask(entries[0])

    def picked(entry: PlanItem) -> None:
        show(ask(entry))

    return Chooser(
        title, [Choice(entry.item.id, partial(picked, entry), entry.item.title) for entry in entries]
    )


def drop_work(run: Run, undo_key: str, send: answer_dialogs.Send, entry: PlanItem) -> Dialog:
    name = entry.item.id
    measured = [lap.measurement for lap in taking_back.laps_of(run, name) if lap.measurement]
    paths = sorted({change.path for measurement in measured for change in measurement.work})
    texts: list[Text | str] = [
        line((one_line(entry.item.label), "bold")),
        line((listed(paths, _MOST_LISTED), "muted")),
        "",
        "Its changes are taken out of the tree. The rest stays, and is measured again with no agent.",
    ]
    if dependants := taking_back.dependants(run, name):
        texts.append(line((f"These items depend on it: {listed(dependants)}.", "warning")))
    texts += ["", f"Nothing is lost: {undo_key} on this page puts it back."]
    return Dialog(
        "Drop this item's work?", paragraphs(*texts), "drop", partial(send, commands.DropWork(name))
    )


def restore_work(send: answer_dialogs.Send, entry: PlanItem) -> Dialog:
    rows = paragraphs(
        line((one_line(entry.item.label), "bold")),
        "",
        "Its changes come back, and the tree is measured again.",
    )
    restore = partial(send, commands.RestoreWork(entry.item.id))
    return Dialog("Put this item's work back?", rows, "put back", restore)


# The keys of the review page.

REVIEW_KEYS: list[BindingType] = [
    Binding("question_mark", "help", "keys", id="help"),
    Binding("A", "accept", "accept", id="accept", tooltip="Accept or revert the doubt"),
    Binding("X", "revert", "revert", id="revert", tooltip="Accept or revert the doubt"),
    Binding(
        "enter", "open", "its code", id="review.open", tooltip="Go from a doubt or a comment to its code"
    ),
    Binding(
        "c,enter",
        "comment",
        "comment",
        id="review.comment",
        tooltip="Comment on the lines, or edit their draft",
    ),
    Binding(
        "x",
        "close_comment",
        "remove",
        id="review.close_comment",
        tooltip="Delete a draft, or close a comment",
    ),
    Binding(
        "space",
        "viewed",
        "viewed",
        id="review.viewed",
        priority=True,
        tooltip="Mark or unmark a file, or all",
    ),
    Binding("r", "send_back", "send back", id="review.send_back", tooltip="Send your comments to the agent"),
    Binding("a", "approve", "approve", id="approve", tooltip="Approve the work"),
    Binding("i", "item(1)", "next item", id="review.next_item", tooltip="The next or previous item's diff"),
    Binding(
        "I", "item(-1)", show=False, id="review.previous_item", tooltip="The next or previous item's diff"
    ),
    Binding("s", "account", show=False, id="review.account", tooltip="Read all of the agent's account"),
    Binding("v,V", "range", "range", id="review.range", tooltip="Start or drop a range of lines"),
    Binding(
        "d", "which_diff", "which diff", id="diff", tooltip="Choose a diff: the run's, an item's or a lap's"
    ),
    Binding("minus", "drop", "drop item", id="drop", tooltip="Drop one item's work"),
    Binding("U", "restore", "undo drop", id="undo", tooltip="Put a dropped item's work back"),
    Binding("u", "unread", show=False, id="unread", tooltip="Only what is new, or the whole run"),
    Binding("M", "all_viewed", show=False, id="review.all_viewed", tooltip="Mark or unmark a file, or all"),
    Binding("m", "message", show=False, id="message", tooltip="Leave a message for the next lap"),
    Binding("ctrl+r", "reload", show=False, id="review.reload", tooltip="Read the diff again"),
    Binding("]", "change(1)", show=False, id="review.next_change", tooltip="Next or previous change"),
    Binding("[", "change(-1)", show=False, id="review.previous_change", tooltip="Next or previous change"),
    Binding("tab,right,l", "file(1)", show=False, id="diff.forward"),
    Binding("shift+tab,left,h", "file(-1)", show=False, id="diff.backward"),
]

# The ids of the keys that work before a file's lines have arrived.
NEED_NO_LINES = ("diff.next_file", "diff.previous_file", "diff.forward", "diff.backward")
# The actions that stay open on a read-only screen.
ONLY_READING = (
    "close",
    "help",
    "file",
    "change",
    "which_diff",
    "unread",
    "reload",
    "open",
    "item",
    "account",
)


# Sends what a reviewer does to the host, in order and in the background. So typing never waits, and a
# review is sent back only after its last comment.


class ReviewOutbox:
    def __init__(self, app: ScreenApp, client: RunClient) -> None:
        self._app = app
        self._client = client
        self._turn = asyncio.Lock()
        self.calls_made = 0
        self.comments_on_their_way = 0
        self.refused_comments: dict[CodeSpot | None, str] = {}  # The box opens with such a text again.

    @property
    def is_busy(self) -> bool:
        return self._turn.locked()

    def send(self, call: partial[None] | None, ended: Callable[[bool], object] = bool) -> None:
        """Makes the call once those before it have ended. It belongs to the app, so leaving loses none."""

        async def errand() -> None:
            async with self._turn:
                try:
                    if call:
                        await ask_soon(call)
                except (LoopwatchError, OSError) as error:
                    self._app.notify(f"That was not kept. {error}", severity="error", timeout=15)
                    ended(False)
                else:
                    ended(True)

        self.calls_made += 1
        self._app.run_worker(errand())

    def send_comment(self, spot: CodeSpot | None, text: str, command: commands.Command) -> None:
        def ended(taken: bool) -> None:
            self.comments_on_their_way -= 1
            if taken:
                self.refused_comments.pop(spot, None)
            else:
                self.refused_comments[spot] = text

        self.comments_on_their_way += 1
        self.send(self._client.request(command), ended)

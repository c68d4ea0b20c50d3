"""What the review page asks before it acts, and its list of keys."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from rich.text import Text

from loopwatch.base.errors import BadInput
from loopwatch.base.text import count, listed, one_line
from loopwatch.client.calls.diffs import ReadDiff
from loopwatch.core.model import commands
from loopwatch.core.rules import comments, doubts, dropping
from loopwatch.core.state.comment import Comment
from loopwatch.core.state.run import ACCEPTED, PlanItem, Run
from loopwatch.tui import questions
from loopwatch.tui.chooser import Choice, Chooser
from loopwatch.tui.dialogs import Dialog, paragraphs
from loopwatch.tui.forms import Field, Form
from loopwatch.tui.words import line
from loopwatch.views import answers, lap_text
from loopwatch.views.comments import drafts_warning, place_of, what_sending_does

_MOST_LISTED = 5

# By the ids of their bindings, so that the keys shown are those in force.
KEYS = (
    (("down", "up"), "Move the cursor"),
    (("review.next_change", "review.previous_change"), "Next or previous change"),
    (("diff.next_file", "diff.previous_file"), "Next or previous file; in a search, match"),
    (("search",), "Search every file of this diff"),
    (("diff", "unread"), "Choose a diff: run, item or lap; since the last review"),
    (("review.viewed", "review.all_viewed"), "Mark this file, or all, as viewed; again to undo"),
    (("review.range",), "Start or drop a range of lines"),
    (("review.comment",), "Comment on the line or range, or edit its draft"),
    (("review.open",), "Go from a doubt or a comment to its code"),
    (("review.close_comment",), "Delete a draft, or close a comment"),
    (("review.send_back",), "Send the comments to the agent; reopens a finished run"),
    (("accept", "revert"), "Accept or revert the doubt"),
    (("approve",), "Approve the work"),
    (("drop", "undo"), "Drop one item's work; put it back"),
    (("message",), "Leave a message for the next lap"),
    (("edit", "copy", "zoom"), "Edit the file; copy its diff; hide the list"),
    (("review.reload",), "Read the diff again"),
)


def help_box(key_names: Mapping[str, str]) -> Dialog:
    rows = [
        line((f"{' '.join(key_names[name] for name in names):>8}  ", "key"), does) for names, does in KEYS
    ]
    return Dialog("Keys of the review", lambda width: rows)


def which_diff(run: Run, show: Callable[[ReadDiff], None]) -> Chooser:
    unread = lap_text.diff_size(run.review.unreviewed) if run.review.unreviewed.files else "nothing new"
    choices = [
        Choice("the whole run", partial(show, ReadDiff(run.id))),
        Choice("since last review", partial(show, ReadDiff(run.id, unread=True)), unread),
    ]
    with_work = dropping.items_with_work(run)
    for entry in run.items:
        if entry in with_work or entry.parked_diff:
            which, note = ReadDiff(run.id, item=entry.item.id), f"{entry.standing}: {entry.item.title}"
            choices.append(Choice(f"item {entry.item.id}", partial(show, which), note))
    for lap in reversed(run.laps):
        if not (lap.recheck or lap.past or lap.block):
            which = ReadDiff(run.id, attempt=lap.attempt)
            choices.append(Choice(f"lap {lap.number}", partial(show, which), lap_text.found(lap)))
    return Chooser("Which diff?", choices)


def comment_form(place: str, code: Sequence[str], text: str, keep: Callable[[str], None]) -> Form:
    def take(typed: dict[str, str]) -> None:
        if not typed["comment"]:
            raise BadInput("The comment is empty. Esc leaves without one.")
        keep(typed["comment"])

    quoted = [line((each, "muted")) for each in code[:_MOST_LISTED]]
    if len(code) > len(quoted):
        quoted.append(line(("…", "muted")))
    field = Field("comment", "kept as a draft until you send the work back", text, prose=True)
    return Form(f"Comment on {place}", lambda width: quoted, "keep", [field], take)


def close_comment(comment: Comment, send: questions.Send) -> Dialog:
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
            line((f"{place_of(each)}  ", "accent"), one_line(each.text)) for each in drafts[:_MOST_LISTED]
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


def approve(run: Run, send: questions.Send) -> Dialog:
    dialog = questions.approve(run, send)
    notes = [drafts_warning(run)]
    if waiting := doubts.unsettled(run):
        notes.append(f"This accepts {count(len(waiting), 'doubt')} too.")
    usual, warnings = dialog.rows, paragraphs(*(line((note, "warning")) for note in notes if note))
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

    return Chooser(title, [Choice(each.item.id, partial(picked, each), each.item.title) for each in entries])


def drop_work(run: Run, undo_key: str, send: questions.Send, entry: PlanItem) -> Dialog:
    name = entry.item.id
    measured = [lap.measurement for lap in dropping.laps_of(run, name) if lap.measurement]
    paths = sorted({change.path for measurement in measured for change in measurement.work})
    texts: list[Text | str] = [
        line((one_line(entry.item.label), "bold")),
        line((listed(paths, _MOST_LISTED), "muted")),
        "",
        "Its changes are taken out of the tree. The rest stays, and is measured again with no agent.",
    ]
    if dependants := dropping.dependants(run, name):
        texts.append(line((f"These items depend on it: {listed(dependants)}.", "warning")))
    texts += ["", f"Nothing is lost: {undo_key} on this page puts it back."]
    return Dialog(
        "Drop this item's work?", paragraphs(*texts), "drop", partial(send, commands.DropWork(name))
    )


def restore_work(send: questions.Send, entry: PlanItem) -> Dialog:
    rows = paragraphs(
        line((one_line(entry.item.label), "bold")),
        "",
        "Its changes come back, and the tree is measured again.",
    )
    restore = partial(send, commands.RestoreWork(entry.item.id))
    return Dialog("Put this item's work back?", rows, "put back", restore)

"""What a review shows beside the code: the doubts, and the comments with what became of each."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from rich.text import Text
from textual.app import App

from loopwatch.base.text import count, safe
from loopwatch.core.rules import accounts, comments
from loopwatch.core.state.dialogue import Comment
from loopwatch.core.state.run import Run
from loopwatch.host.values import PlacedComment
from loopwatch.tui import words
from loopwatch.tui.evidence_rows import evidence_rows
from loopwatch.tui.pages.diff_view import ListSection
from loopwatch.tui.patch_rows import PatchRows
from loopwatch.tui.words import line, wrap
from loopwatch.views import reviewer_text
from loopwatch.views.comment_text import STATE_WORDS, place_of
from loopwatch.views.doubt_text import KIND_WORDS, doubt_subjects
from loopwatch.views.subjects import Subject

COMMENTS = "comments"

Places = Mapping[str, PlacedComment]

_WIDEST_COMMENT = 100
_MOST_REPLY_LINES = 40


def sections_of(app: App[Any], run: Run, places: Places, now: float) -> list[ListSection]:
    sections = [_doubt_section(subject) for subject in doubt_subjects(run, now)]
    if open_comments := comments.open_comments(run):
        drafts = len(comments.drafts(run))
        note = f"  {drafts} not sent" if drafts else "  sent"
        found = sum(comment.source == "reviewer" for comment in open_comments)
        names = [
            count(number, noun)
            for number, noun in ((len(open_comments) - found, "comment"), (found, "finding"))
            if number
        ]
        title = "Your comments"
        if found == len(open_comments):
            title, note = "The reviewer's findings", "  by the reviewer"
        elif found:
            title = "Your comments, and the reviewer's findings"
        row = line(("✎ ", "accent"), (", ".join(names), "bold"), (note, "muted"))
        sections.append(ListSection(COMMENTS, row, title, partial(_comment_blocks, app, run, places)))
    return sections


def _doubt_section(subject: Subject) -> ListSection:
    def lay_out(width: int) -> list[list[Text]]:
        summary = wrap(line(" ", (subject.detail, "bold")), width)
        return [[*summary, Text(), *evidence_rows(subject.evidence, width)]]

    kind = KIND_WORDS[subject.kind]
    row = line(("? ", "warning"), (f"{subject.id} {kind}", "bold"), (f"  {subject.path or ''}", "muted"))
    return ListSection(subject.id, row, f"Doubt {subject.name.removesuffix(':')}", lay_out)


def _comment_blocks(app: App[Any], run: Run, places: Places, width: int) -> list[list[Text]]:
    """Returns a block for each open comment, in their order, and then the agent's reply."""
    blocks = []
    for comment in comments.open_comments(run):
        placed = places.get(comment.id)
        heading = line(
            (f" {comment.id} ", "strong.accent"),
            _whose(comment),
            (place_of(comment), "bold"),
            "  ",
            _state(run, comment, placed),
        )
        rows = wrap(heading, width, 4)
        rows += [row for text in comment.text.split("\n") for row in wrap(line("    ", text), width)]
        for text in _answer(run, comment):
            rows += wrap(line("    ", text), width, 6)
        if placed:
            code = PatchRows(app, placed.since)
            for index in range(len(placed.since)):
                rows += [Text.assemble("    ", row) for row in code.rows(index, width - 4)]
        blocks.append([*rows, Text()])
    if reply := _reply(run, width):
        blocks.append(reply)
    return blocks


def _whose(comment: Comment) -> Text:
    return line(("reviewer ", "strong.secondary")) if comment.source == "reviewer" else Text()


def _answer(run: Run, comment: Comment) -> list[Text]:
    reply = accounts.reply_to(run, comment)
    return [line(("↳ the agent: ", "muted"), (reply, "italic"))] if reply else []


def _reply(run: Run, width: int) -> list[Text]:
    """Shows the whole message where the agent did not answer each comment by its id."""
    unanswered = [comment for comment in comments.open_comments(run) if not accounts.reply_to(run, comment)]
    laps = [lap for comment in unanswered for lap in comments.laps_since(run, comment)[:1]]
    lap = max(laps, key=lambda lap: lap.attempt, default=None)
    said = safe(lap.result.last_message) if lap and lap.result else ""
    lines = said.replace(run.settings.agent.promise, "").strip().splitlines()
    if lap is None or not lines:
        return []
    if len(lines) > _MOST_REPLY_LINES:
        lines[_MOST_REPLY_LINES:] = [f"… and {count(len(lines) - _MOST_REPLY_LINES, 'more line')}"]
    rows = [row for text in lines for row in wrap(line(" ", (text, "italic")), width)]
    return [line(" ", words.rule(width - 1, f"The agent said, lap {lap.number}")), *rows]


def _state(run: Run, comment: Comment, placed: PlacedComment | None) -> Text:
    state = comments.state_of(run, comment)
    if state == "changed" and placed and placed.changed:
        return line(("✓ changed here", "success"))
    if comment.source == "reviewer":
        return line((f"· {reviewer_text.outcome(run, comment)}", "warning"))
    if state == "changed" and placed and placed.line:
        return line(("· not changed here, but elsewhere in the file", "warning"))
    if state == "changed" and comment.spot is None:
        return line(("✓ files were changed", "success"))
    sign, style = {"changed": ("✓", "success"), "untouched": ("✗", "warning")}.get(state, ("·", "muted"))
    return line((f"{sign} {STATE_WORDS[state]}", style))


def comment_box(run: Run, comment: Comment, placed: PlacedComment, width: int) -> list[Text]:
    """Draws a comment as it stands in the diff, under its last line."""
    margin = " " * min(6, width // 12)
    room = max(8, min(_WIDEST_COMMENT, width - len(margin)) - 2)
    heading = line((comment.id, "strong.accent"), " ", _whose(comment))
    if comment.spot and comment.spot.end > comment.spot.line:
        heading.append(f"on {comment.spot.end - comment.spot.line + 1} lines ", "muted")
    rows = [line(margin, ("╭ ", "accent"), heading, _state(run, comment, placed))]
    texts = [*map(line, comment.text.split("\n")), *_answer(run, comment)]
    body = [row for text in texts for row in wrap(text, room)]
    rows += [line(margin, ("│ ", "accent"), row) for row in body[:-1]]
    return [*rows, line(margin, ("╰ ", "accent"), body[-1])]

"""Draws an escalation's card: why, what was said beside what was measured, the diff, and the answers.

It is a pane and not a dialog, so it cannot take a key that was being typed somewhere else.
"""

import re
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING

from rich.text import Text
from textual import events

from loopwatch.base import units
from loopwatch.base.text import one_line
from loopwatch.core.rules import drafting
from loopwatch.core.state.run import Run
from loopwatch.host.values import Span
from loopwatch.tui import words
from loopwatch.tui.availability import READ_ONLY
from loopwatch.tui.background import ask_in_background
from loopwatch.tui.evidence_rows import evidence_rows
from loopwatch.tui.line_widgets import Lines
from loopwatch.tui.markdown import paragraphs_of, rendered
from loopwatch.tui.panes.pane import Pane
from loopwatch.tui.words import button, labelled, line, tick, wrap
from loopwatch.views import lap_text, reviewer_text, work_text
from loopwatch.views.escalation import AgentWords, EscalationCard, MeasuredFact
from loopwatch.views.patch import PatchLine, visible
from loopwatch.views.question_text import OPTION
from loopwatch.views.subjects import Subject

if TYPE_CHECKING:
    from loopwatch.tui.patch_rows import PatchRows

_DIFF_LINES = 400
_MOST_ITEMS = 40
_LONG_MESSAGE_LINES = 6
_ROOM_FOR_COLUMNS = 64


class Card(Pane, Lines):
    _question: object = None
    _span: object = None
    _diff: "PatchRows | None" = None
    _story: tuple[Text, ...] = ()
    _file_rows: tuple[int, ...] = ()  # Where each thing in question starts.

    def update(self) -> None:
        view = self.view
        card = view.card
        if card is None:
            return
        self._keep_the_diff_current()
        sign, _ = words.status_look(view.run)
        self.set_class(card.calm or bool(card.draft), "-calm")
        self.entitle(f"{sign} {card.title}", f"since {units.clock(card.at, view.now)}")
        rows = self._story_of(card)
        self._story = tuple(rows)
        self.foot = [words.rule(self.columns), *words.flowed(self._answers(card), self.columns)]
        self._fill_with_diff(rows)

    def _keep_the_diff_current(self) -> None:
        view = self.view
        run = view.run
        if self._question != view.question:
            self._question = view.question
            self.top = (0, 0)
            self._diff = None
        span = Span("the whole run", run.trees.reference, run.trees.latest)
        asked = (view.question, view.connection, span)
        if self._span != asked and run.baseline:
            self._span = asked
            call = partial(view.shown.host.read_patch_start, run.id, span, _DIFF_LINES + 1)
            ask_in_background(self, call, self._show_diff, self._diff_failed)

    def _story_of(self, card: EscalationCard) -> list[Text]:
        run = self.view.run
        width = self.columns
        _, style = words.status_look(run)
        rows = [Text()] if self.inner.height > 24 else []
        rows += wrap(line((card.lead, f"strong.{style}")), width)
        if card.goal and not card.draft:
            goal = line(("Goal  ", "muted"), one_line(card.goal, 2 * width - 24))
            rows += wrap(goal, width, 6)
        rows.append(Text())
        if card.control:
            control = line((card.control, "warning" if run.only_watched else "secondary"))
            rows += [*wrap(control, width), Text()]
        rows += self._subjects(card, len(rows))
        rows += heads_up_rows(card.heads_ups, width)
        rows += _item_rows(run, width)
        rows += _reviewer_rows(card, width)
        if card.draft:
            rows += [
                words.rule(width, run.settings.plan or ""),
                *paragraphs_of(_with_boxes(card.draft), width),
            ]
        if card.measured:
            rows += [*_said_and_measured(card, width), Text()]
        return rows

    def _fill_with_diff(self, story: list[Text]) -> None:
        diff = self._diff
        if diff is None or not diff.lines or drafting.is_under_way(self.view.run):
            self.fill_rows(story)
            return
        above = [*story, self._diff_title()]

        def make(index: int) -> list[Text]:
            if index < len(above):
                return [above[index]]
            if index == len(above) + _DIFF_LINES:
                return [self.view.hint("diff", "shows the rest")]
            return diff.rows(index - len(above), self.columns)

        self.fill(len(above) + len(diff.lines), make)

    def copied(self) -> str:
        return "\n".join(row.plain.rstrip() for row in self._story).strip()

    def reveal_file(self) -> None:
        if self._file_rows:
            row = self._file_rows[self.view.file_index % len(self._file_rows)]
            following = [start for start in self._file_rows if start > row]
            self.keep_in_view(following[0] - 1 if following else min(row + 8, len(self._story) - 1))
            self.keep_in_view(row)

    def on_click(self, event: events.Click) -> None:
        if (row := self.entry_at(event)) in self._file_rows:
            self.view.file_index = self._file_rows.index(row)

    def _show_diff(self, lines: list[PatchLine]) -> None:
        from loopwatch.tui.patch_rows import PatchRows

        if self.view.client and self._question == self.view.question:
            self._diff = PatchRows(self.app, lines)
            self.update()
        else:
            self._span = None  # Another run is in view, so this is read again when its card comes back.

    def _diff_failed(self, why: str) -> None:
        self._show_diff([PatchLine("note", f"The diff cannot be read: {why}")])

    def _answers(self, card: EscalationCard) -> list[Text]:
        if self.view.read_only:
            return [line((READ_ONLY, "muted"))]
        key_of = self.view.keys.name
        # A question's options stand beside it, where it is plain which of several questions they answer.
        shown = [answer for answer in card.answers if not answer.id.startswith(OPTION)]
        return [
            button(answer.id, (f" {key_of(answer.id)} ", "keycap"), " ", answer.label) for answer in shown
        ]

    def _subjects(self, card: EscalationCard, first_row: int) -> list[Text]:
        view = self.view
        width = self.columns
        chosen = self.view.subject
        rows = [words.rule(width, "In question")]
        starts = []
        for subject in card.subjects:
            starts.append(first_row + len(rows))
            heading = line((visible(subject.name), "bold"), " ", subject.detail)
            rows += [words.chosen(row, width, subject is chosen) for row in wrap(heading, width - 1, 2)]
            keys = [self._subject_keys(card, subject)] if subject is chosen and not view.read_only else []
            if subject.kind == "question":
                rows += [*self._question_rows(subject, subject is chosen), *keys]
            else:
                # Long evidence would push the keys off a small screen.
                rows += [*keys, *evidence_rows(subject.evidence, width)]
        self._file_rows = tuple(starts)
        if chosen is None:
            return self._settled(card)
        if card.more_subjects:
            rows.append(line((f" and {card.more_subjects:,} more", "muted")))
        return [*rows, Text()]

    def _question_rows(self, subject: Subject, is_chosen: bool) -> list[Text]:
        text, *options = subject.evidence
        room = self.columns - 3
        rows = [row for part in text.text.split("\n") for row in wrap(line((part, "bold")), room)]
        for option in options:
            if is_chosen and OPTION + option.label in self.view.options:
                has_a_key = self.view.option_on(option.label) and len(option.label) == 1
                key = (f" {option.label} ", "keycap" if has_a_key else "muted")
                entry = button(OPTION + option.label, key, " ", option.text)
            else:
                entry = line((f" {option.label} ", "muted"), " ", option.text)
            rows += wrap(entry, room, 4)
        return [line("   ", row) for row in rows]

    def _subject_keys(self, card: EscalationCard, subject: Subject) -> Text:
        answers = [answer for answer in subject.answers if not answer.id.startswith(OPTION)]
        # Beside `a approve`, which ends the run, a bare `A accept` would not say how little it covers.
        reach = " this change" if subject.is_doubt else ""
        hints = [self.view.hint(answer.id, answer.label + reach) for answer in answers]
        if len(card.subjects) > 1:
            hints.append(self.view.hint("next_file"))
        return line("   ", words.joined(hints, "  "))

    def _settled(self, card: EscalationCard) -> list[Text]:
        if not card.settled:
            return []
        text = line(tick(True), " ", card.settled, "  ", self.view.hint("recheck", "gates the tree again"))
        return [*wrap(text, self.columns, 2), Text()]

    def _diff_title(self) -> Text:
        run = self.view.run
        last = run.last
        title = "Diff of the run"
        if last and last.measurement and not last.rewound and not run.review.reverted:
            title += f" · {lap_text.diff_size(last.measurement.total)}"
        return words.rule(self.columns, title)


def heads_up_rows(heads_ups: tuple[str, ...], width: int) -> list[Text]:
    rows = [words.rule(width, work_text.HEADS_UP)]
    for text in heads_ups:
        rows += wrap(
            line(("! ", "strong.warning"), rendered(words.clean(text), keep_marks=False)[0]), width, 2
        )
    return [*rows, Text()] if heads_ups else []


def _reviewer_rows(card: EscalationCard, width: int) -> list[Text]:
    rows = [words.rule(width, reviewer_text.TITLE)]
    for text in card.reviewer:
        rows += wrap(line(("· ", "muted"), rendered(words.clean(text), keep_marks=False)[0]), width, 2)
    return [*rows, Text()] if card.reviewer else []


def _with_boxes(plan: str) -> str:
    """Sets each open item in bold, with its notes right below it."""
    plan = re.sub(r"(?m)^( *[-*+] \[ \] .*)\n\n(?= )", r"\1\n", plan)
    return re.sub(r"(?m)^( *[-*+]) \[ \] ([^*\n]+)$", r"\1 **\2**", plan)


def _item_rows(run: Run, width: int) -> list[Text]:
    """Lists the finished items. The others are in question above, or in the plan's pane."""
    finished = [item for item in work_text.item_lines(run) if item.lap is not None]
    rows = [words.rule(width, "Finished, and the evidence")]
    for item in finished[:_MOST_ITEMS]:
        evidence = line((one_line(item.evidence, width // 2), "muted"))
        rows.append(words.spread(line(tick(True), " ", item.title), evidence, width))
    if len(finished) > _MOST_ITEMS:
        rows.append(line((f"  and {len(finished) - _MOST_ITEMS:,} more", "muted")))
    return [*rows, Text()] if finished else []


def _said_and_measured(card: EscalationCard, width: int) -> list[Text]:
    said = _said(card.said)
    measured = [row for fact in card.measured for row in _fact(fact)]
    if width < _ROOM_FOR_COLUMNS:
        said_rows = labelled("Agent said", said, width)
        measured_rows = labelled("Measured", measured, width)
        if len(said) > _LONG_MESSAGE_LINES:
            return [*measured_rows, *said_rows]  # A long message must not push the facts out of view.
        return [*said_rows, *measured_rows]
    left = width * 2 // 5
    right = width - left - 3
    said_title = f"The agent said, lap {card.said.lap}" if card.said else "The agent said"
    said_rows = [words.rule(left, said_title)]
    for text in said:
        said_rows += wrap(text, left)
    measured_rows = [words.rule(right, "loopwatch measured")]
    for text in measured:
        measured_rows += wrap(text, right, 2)
    pairs = zip_longest(said_rows, measured_rows, fillvalue=Text())
    return [line(words.fitted(one, left), "   ", other) for one, other in pairs]


def _said(said: AgentWords | None) -> list[Text]:
    if said is None:
        return [line(("It made no claim.", "muted"))]
    rows = []
    if said.claimed:
        rows.append(line(("It claimed to be done.", "bold")))
    elif not said.text:
        rows.append(line(("It made no claim.", "muted")))
    # It is shown whole. Without its heading, a list of things not done reads as a list of things done.
    for text in said.text.split("\n"):
        if text.strip():
            rows.append(rendered(words.clean(text), keep_marks=False)[0])
    return rows


def _fact(fact: MeasuredFact) -> list[Text]:
    mark = ("·", "muted") if fact.good is None else tick(fact.good)
    detail = f": {fact.detail}" if fact.detail else ""
    return [line(mark, " ", fact.text, (detail, "muted")), *(line("  ", detail) for detail in fact.lines)]

"""What a phone is told of a run: enough to decide by, and the most useful answers.

An *occasion* names the one thing that a run now has to say, such as its third escalation. An alert and its
buttons belong to an occasion, and are stale as soon as the run has another, or none.
"""

from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from loopwatch.base import units
from loopwatch.base.text import count, one_line, safe
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.rules import permissions, questions
from loopwatch.core.state.run import Run
from loopwatch.views import answers, run_text
from loopwatch.views.escalation import EscalationCard, card_of, fact_in_words
from loopwatch.views.subjects import subject_in_words

MOST_BUTTONS = 3  # On one message.
_RETRY_LAPS = 5  # Fewer than at a desk, since the person has seen less of the work.
_MOST_SUBJECTS = 4
_LABEL_WIDTH = 40
_SHOWN_WIDTH = 10  # About as much of a label as fits where three buttons share a phone's width.

Loudness = Literal["urgent", "normal", "silent"]
Mask = Callable[[str], str]


class PhoneButton(Struct, frozen=True):
    label: str
    command: commands.Command


class PhoneAlert(Struct, frozen=True):
    run: str
    occasion: str
    title: str
    gist: str  # One line, for a digest.
    body: str
    loudness: Loudness
    buttons: tuple[PhoneButton, ...] = ()
    escalation: int | None = None


def occasion_of(run: Run) -> str | None:
    if run.status == "waiting" and run.escalation:
        # Each question gets its own alert, once the one before it has been answered.
        asked = questions.open_questions(run)
        question = f"-{asked[0].id}" if asked else ""
        return f"halt{run.escalation.number}{question}"
    resumes = sum(isinstance(answer.request.command, commands.Resume) for answer in run.answers)
    if run.status == "interrupted":
        return f"interrupted{len(run.laps)}-{resumes}"
    if run.status == "paused" and _has_too_much_unread(run):
        return f"unread{resumes}"
    if run.status == "done":
        return f"done{len(run.laps)}"
    return None


def phone_alert(run: Run, now: float, machine: str, mask: Mask, *, may_approve: bool) -> PhoneAlert | None:
    """`mask` takes the secrets out of a text. It comes before any cut, which could leave half of one."""
    occasion = occasion_of(run)
    if occasion is None:
        return None
    card = card_of(run, now)
    why = one_line(mask(run_text.headline(run, now)), 400)
    buttons = _buttons(run, card, now, mask, may_approve)
    lines = []
    # Without a plan, the reason for such a halt is just the question, which follows in full.
    if run.reason != "asked" or run.plan or not questions.open_questions(run):
        lines += [why, ""]
    if card:
        lines += _question(run, mask)
        lines += _in_question(card, mask)
        lines += _said_and_measured(run, card, mask)
    lines.append(f"Goal: {one_line(mask(run.settings.goal), 200)}")
    lines.append(f"Spent: {_spend(run)}")
    lines.append(f"Where: {machine}:{_shortened(run.created.origin.folder, 120)} (run {run.id})")
    if card and permissions.refusal(run, commands.Message("a hint"), now) is None:
        lines += [
            "",
            "To tell the agent something, send it to this topic: in the Android app, or on its web page.",
        ]
    what, loudness = _standing(run, card)
    return PhoneAlert(
        run=run.id,
        occasion=occasion,
        title=f"{run_title(run, machine)}: {what}",
        gist=f"{run.name}: {what}. {one_line(why, 160)}",
        body="\n".join(lines),
        loudness=loudness,
        buttons=buttons,
        escalation=card.number if card else None,
    )


def run_title(run: Run, machine: str) -> str:
    repository = one_line(PurePath(run.created.origin.folder).name, 40)
    if repository == run.name:
        return f"{run.name} on {machine}"
    return f"{run.name} ({repository}) on {machine}"


def buttons_after_a_reply(run: Run, alert: PhoneAlert, text: str, now: float) -> tuple[PhoneButton, ...]:
    """Typed text is only ever a message. It takes one of these to act on it."""
    going_on = (commands.Retry, commands.Resume)
    buttons = [button for button in alert.buttons if isinstance(button.command, going_on)]
    for asked in questions.open_questions(run)[:1]:
        answer = commands.AnswerQuestion(asked.id, questions.answer_meant_by(asked.question, text))
        if permissions.refusal(run, answer, now) is None:
            buttons.insert(0, PhoneButton("send as the answer", answer))
    return tuple(buttons)


def _has_too_much_unread(run: Run) -> bool:
    limit = run.budget.unreviewed_lines
    unread = run.review.unreviewed
    return limit is not None and unread.added + unread.removed >= limit


def _standing(run: Run, card: EscalationCard | None) -> tuple[str, Loudness]:
    if card:
        return explain.standing(run), "silent" if card.calm else "urgent"
    if run.status == "paused":
        return "paused for review", "silent"
    if run.status == "done":
        return "done", "normal"
    return "interrupted", "urgent"


def _buttons(
    run: Run, card: EscalationCard | None, now: float, mask: Mask, may_approve: bool
) -> tuple[PhoneButton, ...]:
    candidates: list[PhoneButton] = []
    if run.status == "interrupted":
        candidates = [PhoneButton("resume", commands.Resume()), PhoneButton("stop", commands.Stop())]
    elif card:
        options = list(_options(run, mask))
        candidates += options
        if may_approve:
            candidates.append(PhoneButton("approve", commands.Approve()))
        # An option sets the loop going too, and a retry in its place would leave the question open.
        if not (options and questions.sets_going(run, questions.open_questions(run)[0])):
            candidates += _retry(card)
        candidates.append(PhoneButton("stop", commands.Stop()))
    granted = [button for button in candidates if permissions.refusal(run, button.command, now) is None]
    option_count = sum(isinstance(button.command, commands.AnswerQuestion) for button in granted)
    # Not every app can send text, so each option has a button, even if that takes another message.
    return tuple(granted if option_count > MOST_BUTTONS else granted[:MOST_BUTTONS])


def _options(run: Run, mask: Mask) -> Iterator[PhoneButton]:
    for asked in questions.open_questions(run)[:1]:
        options = asked.question.options
        labels = option_labels([mask(option) for option in options])
        for label, option in zip(labels, options, strict=True):
            yield PhoneButton(label, commands.AnswerQuestion(asked.id, option))


def _shared_beginning(options: list[list[str]]) -> int:
    """Returns how many first words all the options share. Each keeps at least one word."""
    if len(options) < 2:
        return 0
    shared = 0
    while all(len(words) > shared + 1 and words[shared] == options[0][shared] for words in options):
        shared += 1
    return shared


def option_labels(options: list[str]) -> list[str]:
    """Where two buttons would look alike, options get their numbers, and lose a shared beginning."""
    plain = [one_line(option, _LABEL_WIDTH) for option in options]
    shown = [label[:_SHOWN_WIDTH].casefold() for label in plain]
    is_like_ours = any(label.startswith(("stop", "retry", "approve")) for label in shown)
    if len(set(shown)) == len(shown) and not is_like_ours and len(options) <= MOST_BUTTONS:
        return plain
    words = [option.split() for option in options]
    shared = _shared_beginning(words)
    gap = "…" if shared else ""
    return [
        one_line(f"{number}. {gap}{' '.join(option[shared:])}", _LABEL_WIDTH)
        for number, option in enumerate(words, 1)
    ]


def _retry(card: EscalationCard) -> Iterator[PhoneButton]:
    for answer in card.answers:
        if answer.id == "retry" and isinstance(answer.request, commands.Retry):
            more = answer.request.more
            if more.laps:
                more = replace(more, laps=_RETRY_LAPS)
            yield PhoneButton(", ".join(["retry", *answers.additions(more)]), commands.Retry(more=more))


def _question(run: Run, mask: Mask) -> Iterator[str]:
    for asked in questions.open_questions(run)[:1]:
        yield f"The agent asks: {_shortened(mask(asked.question.text), 500)}"
        for number, option in enumerate(asked.question.options, 1):
            yield f"{number}. {one_line(mask(option), 200)}"
        yield ""


def _in_question(card: EscalationCard, mask: Mask) -> Iterator[str]:
    subjects = [subject for subject in card.subjects if subject.kind != "question"]
    for subject in subjects[:_MOST_SUBJECTS]:
        yield f"In question: {one_line(mask(subject_in_words(subject)), 140)}"
    if more := len(subjects[_MOST_SUBJECTS:]) + card.more_subjects:
        yield f"In question: {more} more"


def _said_and_measured(run: Run, card: EscalationCard, mask: Mask) -> Iterator[str]:
    for text in card.heads_ups[:_MOST_SUBJECTS]:
        yield f"Heads-up: {_shortened(mask(text), 200)}"
    if card.said and card.said.text and run.reason != "asked":
        yield f"The agent said: {_shortened(mask(card.said.text), 400)}"
    if card.measured:
        facts = "; ".join(fact_in_words(fact) for fact in card.measured)
        yield f"Measured: {one_line(mask(facts), 240)}"


def _shortened(text: str, width: int) -> str:
    """Keeps the end, where an agent concludes. In one line, its words cannot pass for a line of ours."""
    text = " ".join(safe(text).split())
    if len(text) <= width:
        return text
    return "…" + text[1 - width :]


def _spend(run: Run) -> str:
    spent = run.spent
    cost = "cost unknown"
    if spent.cost is not None:
        cost = units.money(spent.cost)
        if spent.partial:
            cost = f"at least {cost}"
        elif spent.estimated or spent.notional:
            cost = f"about {cost}"
    return f"{count(spent.laps, 'lap')}, {units.duration(spent.seconds)}, {cost}"

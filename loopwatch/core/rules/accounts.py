"""Reads a lap's last message as its account: a commit subject, a body, and heads-ups.

All of it is the agent's own word. It decides nothing, and whatever shows it says whose it is.
"""

import re
from collections.abc import Iterable

from msgspec import Struct

from loopwatch.base.text import safe
from loopwatch.core.rules import comments, questions
from loopwatch.core.state.dialogue import Comment
from loopwatch.core.state.run import Lap, Run

HEADS_UP_EXAMPLE = "A decision that you made, a risk, or something that you left undone."
LONGEST_SUBJECT = 72

_TAG = re.compile("<heads", re.IGNORECASE)
_BULLET = re.compile(r"^(?:[-*+•]|\d{1,2}[.)])\s+", re.MULTILINE)
_NOTHING = re.compile(r"\W*(none|nothing( to (report|add))?|n/a)?\W*", re.IGNORECASE)
_REPLY_START = r"(?im)^\W{0,6}(c\d+(?:(?:,| and|, and) c\d+)*)\b[\s:*).—–-]*"  # As in "c1 and c2: ".
_SUBJECT_LABEL = re.compile(r"(commit )?(subject|message):\s*", re.IGNORECASE)


class Account(Struct, frozen=True):
    lap: int
    item: str | None
    subject: str  # Empty where the first line is not fit for a commit. It is then a part of `body`.
    body: str
    heads_ups: tuple[str, ...]

    @property
    def text(self) -> str:
        """Returns all but the heads-ups."""
        return f"{self.subject}\n\n{self.body}".strip()


class HeadsUp(Struct, frozen=True):
    lap: int
    item: str | None
    text: str


def of_lap(run: Run, lap: Lap) -> Account | None:
    if lap.result is None or not lap.charged:
        return None
    message = safe(lap.result.last_message)
    heads_ups: list[str] = []
    for block in questions.HEADS_UP_BLOCK.findall(message):
        heads_ups += _points(block)
    message = questions.HEADS_UP_BLOCK.sub("", message)
    message = _without_the_question(run, lap, message)
    subject, body = _subject_and_body(_without_promises(run, message))
    if not (subject or body or heads_ups):
        return None
    return Account(lap=lap.number, item=item_of(lap), subject=subject, body=body, heads_ups=tuple(heads_ups))


def _without_the_question(run: Run, lap: Lap, message: str) -> str:
    message = questions.without_the_block(message, run.settings.agent.promise)
    for asked in run.conversation.questions:
        if asked.attempt == lap.attempt and asked.question.in_prose:
            return questions.without_the_last_paragraph(message)
    return message


def _without_promises(run: Run, message: str) -> str:
    promises = [agent.promise for agent in run.settings.agents]
    lines = [line.rstrip() for line in message.split("\n") if line.strip("*` \t") not in promises]
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def of_laps(run: Run, laps: Iterable[Lap]) -> list[Account]:
    return [account for lap in laps if (account := of_lap(run, lap))]


def of_item(run: Run, name: str) -> list[Account]:
    """Returns the accounts of an item's laps that were kept, the earliest first."""
    return of_laps(run, (lap for lap in run.laps if item_of(lap) == name and not lap.undone))


def item_of(lap: Lap) -> str | None:
    """Where the agent chooses its item, only the tick shows which it was."""
    return lap.item or lap.mends or next(iter(lap.credited), None)


def heads_ups(run: Run) -> list[HeadsUp]:
    """Returns each heads-up once, with the lap that first gave it."""
    found: dict[str, HeadsUp] = {}
    # The screen asks at every drawing, so only the messages that have the tag are read.
    tagged = [lap for lap in run.laps if lap.result and _TAG.search(lap.result.last_message)]
    for account in of_laps(run, (lap for lap in tagged if _still_matters(run, lap))):
        for text in account.heads_ups:
            found.setdefault(" ".join(text.casefold().split()), HeadsUp(account.lap, account.item, text))
    return list(found.values())


def reply_to(run: Run, comment: Comment) -> str:
    """Returns what the agent said of a comment, in the lines of its account that start with its id."""
    for account in reversed(of_laps(run, comments.laps_since(run, comment))):
        pieces = re.split(_REPLY_START, account.text)
        for names, words in zip(pieces[1::2], pieces[2::2], strict=True):
            if comment.id in re.findall(r"c\d+", names.lower()):
                return words.partition("\n\n")[0].strip()
    return ""


def _still_matters(run: Run, lap: Lap) -> bool:
    """What was said of work that is gone goes with it, unless a person has yet to settle its item."""
    if lap.purpose == "plan":
        is_last_draft = lap.attempt == run.draft.read_after
        return is_last_draft and not (run.draft.adopted and run.settings.draft == "ask")
    entry = run.plan_item(lap.item)
    if entry and entry.standing == "parked":
        return not lap.rewound
    return not lap.undone and item_of(lap) not in run.review.dropped


def _subject_and_body(message: str) -> tuple[str, str]:
    """A subject stands alone, is short, and is no sentence: "Add CSV export", and not "All done." """
    first, _, rest = message.partition("\n")
    subject = _SUBJECT_LABEL.sub("", first.strip("#* \t"), count=1).strip("* ")
    if subject.startswith("`") and subject.endswith("`") and subject.count("`") == 2:
        subject = subject.strip("`")
    stands_alone = not rest or rest.startswith("\n")
    is_a_phrase = " " in subject and not subject.endswith((".", "!", "?", ":", ",", "…"))
    if stands_alone and is_a_phrase and len(subject) <= LONGEST_SUBJECT and not _BULLET.match(first):
        return subject, rest.strip("\n")
    return "", message


def _points(block: str) -> list[str]:
    """A block that is a list holds one heads-up a point."""
    block = block.strip()
    points = _BULLET.split(block) if _BULLET.match(block) else [block]
    texts = [point.strip() for point in points]
    return [text for text in texts if text != HEADS_UP_EXAMPLE and not _NOTHING.fullmatch(text)]

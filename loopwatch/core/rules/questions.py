"""The rules of an agent's questions, and of a person's standing messages.

A question is recorded with its lap's gate. While laps bring work, the loop goes on. The first lap that brings
none, with a question open, sets its item aside or halts the run. One that is open at the stop keeps the run
from ending `done`, as a doubt does.

An answer is *owed* to the agent until a lap has been given it. No stop is tried before that, because the work
may rest on a guess that the answer contradicts.
"""

import re
from dataclasses import dataclass

from loopwatch.base.text import listed, one_line, safe
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import Question
from loopwatch.core.model.measurement import Measurement
from loopwatch.core.rules import items, verdicts
from loopwatch.core.state.dialogue import AskedQuestion, StandingMessage
from loopwatch.core.state.run import Lap, Run

# Finds the question with which an agent's last message ends. An agent is told to ask in a `<question>`
# block, whose list lines are the options. Only a block that ends the message counts, since an agent may
# also quote one. Some agents ask in prose all the same, so that is read too.

EXAMPLE = "Your question, with what a person needs to know to answer it?"

# A heads-up is no part of a question, and may stand on either side of one. A block that is never closed
# runs to the next tag or to the end.
HEADS_UP_BLOCK = re.compile(
    r"(?<!`)<heads[-_ ]?up>(.*?)(?:</heads[-_ ]?up>|(?=^<(?:heads|question>|promise>))|\Z)",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)

_LONGEST_TEXT = 4000
_LONGEST_OPTION = 300
_MOST_OPTIONS = 20
_MOST_PROSE_LINES = 6
_OPENING = re.compile("<question>", re.IGNORECASE)
_CLOSING = re.compile("</question>", re.IGNORECASE)
_LIST_LINE = re.compile(r"\s*(?:[-*+•]|\d{1,2}[.)]|\(?[A-Za-z]\))\s+(\S.*)")
_DECORATION = "*_`~ \t"
# What may follow a question without making it a quotation: a sign-off, or a CLI's own footer.
_SIGN_OFF = re.compile(
    r"(please )?(let me know|tell me|advise|confirm)\b|thank|(i am |i'm |i will |i'll )?wait|"
    r"once (you|i)\b|tokens( used)?:|cost:|applied edit|commit [0-9a-f]{7}",
    re.IGNORECASE,
)
_COURTESY = re.compile(r"\b(anything|something|what) else\b|\bhow (can|may) i help\b", re.IGNORECASE)
_ASKS = re.compile(r"\w[\"'`*_)\]]*[?？][\"'`*_)]*(?:\s+|$)")


@dataclass(frozen=True)
class QuestionText:
    text: str
    options: tuple[str, ...]


def in_a_block(message: str, promise: str) -> QuestionText | None:
    """Reads the `<question>` block that ends a message."""
    _, block = _split_off_final_block(safe(message), promise)
    if block is None:
        return None
    text, options = _text_and_options(block)
    if text == EXAMPLE or not (text or options):
        return None
    return _tidied(text or "Which of these?", options)


def _text_and_options(block: str) -> tuple[str, list[str]]:
    lines: list[str] = []
    options: list[str] = []
    follows_an_option = False
    for line in block.split("\n"):
        is_indented = bool(line.strip()) and line[0].isspace()
        if option := _LIST_LINE.fullmatch(line):
            options.append(option[1])
            follows_an_option = True
        elif follows_an_option and is_indented and not _ASKS.search(line):
            options[-1] += line
        else:
            lines.append(line.strip())
            follows_an_option = False
    return "\n".join(lines).strip(), options


def asked_in_prose(message: str) -> QuestionText | None:
    """Reads a last paragraph that asks something, and the list that follows it."""
    lines = safe(message).strip().split("\n")
    while lines and not _ASKS.search(lines[-1]) and _is_sign_off(lines[-1]):
        lines.pop()
    options = _pop_final_list(lines)
    if not lines or not _ends_on_a_question(lines[-1]) or _COURTESY.search(lines[-1]):
        return None
    paragraph: list[str] = []
    for line in reversed(lines[-_MOST_PROSE_LINES:]):
        if not line.strip():
            break
        paragraph.insert(0, line.strip())
    return _tidied("\n".join(paragraph), options)


def _pop_final_list(lines: list[str]) -> list[str]:
    """Takes a list and any blank lines off the end of `lines`, and returns the list's entries."""
    entries: list[str] = []
    while lines:
        if entry := _LIST_LINE.fullmatch(lines[-1]):
            entries.insert(0, entry[1])
        elif lines[-1].strip():
            break
        lines.pop()
    return entries


def without_the_block(message: str, promise: str) -> str:
    before, block = _split_off_final_block(message, promise)
    return message if block is None else before.rstrip()


def without_the_last_paragraph(message: str) -> str:
    """Drops a question that was asked in prose, with the options that follow it."""
    question = asked_in_prose(message)
    if question is None:
        return message
    first_line = question.text.partition("\n")[0]
    start = message.rfind(first_line)
    return message[:start].rstrip() if start >= 0 else message


def _split_off_final_block(message: str, promise: str) -> tuple[str, str | None]:
    """Gives what comes before the block, and what is in it. That is None if no block ends the message."""
    openings = list(_OPENING.finditer(message))
    if not openings:
        return message, None
    opening = openings[-1]
    closing = _CLOSING.search(message, opening.end())
    if closing is None:
        return message, None
    after = message[closing.end() :].replace(promise, "")
    if not all(_is_sign_off(line) for line in after.split("\n")):
        return message, None
    return message[: opening.start()], message[opening.end() : closing.start()]


def _is_sign_off(line: str) -> bool:
    words = line.strip(_DECORATION)
    return not words or _SIGN_OFF.match(words) is not None


def _ends_on_a_question(line: str) -> bool:
    marks = list(_ASKS.finditer(line))
    return bool(marks) and _is_sign_off(line[marks[-1].end() :])


def _tidied(text: str, options: list[str]) -> QuestionText:
    text = re.sub(r"\n{3,}", "\n\n", text)
    if len(text) > _LONGEST_TEXT:
        half = _LONGEST_TEXT // 2
        text = f"{text[:half]}\n[…]\n{text[-half:]}"
    distinct = dict.fromkeys(one_line(option, _LONGEST_OPTION) for option in options)
    return QuestionText(text, tuple(distinct)[:_MOST_OPTIONS])


def may_ask(run: Run) -> bool:
    """Tells whether the agent may ask questions.

    An attached loop's runner writes the prompt, so no answer could reach its agent.
    """
    return run.settings.agent.may_ask and run.created.source != "attached"


def asked_by(run: Run, lap: Lap, measurement: Measurement, credited: tuple[str, ...]) -> Question | None:
    """Gives the question that a lap ended on, as it is to be recorded with the lap's gate."""
    if lap.result is None or not _may_have_asked(run, lap, credited):
        return None
    message = HEADS_UP_BLOCK.sub("", lap.result.last_message)
    found = in_a_block(message, run.settings.agent.promise)
    in_prose = found is None and _may_have_asked_in_prose(run, lap, measurement, credited)
    if in_prose:
        found = asked_in_prose(message)
    if found is None:
        return None
    name = f"q{len(run.conversation.questions) + 1}"
    for earlier in _asked_before(run, lap.item, found.text):
        if is_open(run, earlier):
            name = earlier.id
        elif earlier.answered_after > run.attempts_before_prompt(lap):
            return None  # The answer came while this lap ran, and the next one gets it.
    return Question(id=name, text=found.text, options=found.options, item=lap.item, in_prose=in_prose)


def _may_have_asked(run: Run, lap: Lap, credited: tuple[str, ...]) -> bool:
    if not may_ask(run) or lap.purpose != "work" or not ran_to_its_end(lap):
        return False
    if lap.assignment and run.crew.numbered(lap.assignment).began.ahead:
        # An earlier item may bring what it lacks. If not, it asks again in its turn.
        return lap.item in credited
    return True


def _asked_before(run: Run, item: str | None, text: str) -> list[AskedQuestion]:
    of_the_item = [asked for asked in run.conversation.questions if asked.question.item == item]
    return [asked for asked in of_the_item if _gist(asked.question.text) == _gist(text)]


def _may_have_asked_in_prose(run: Run, lap: Lap, measurement: Measurement, credited: tuple[str, ...]) -> bool:
    if measurement.work or credited or lap.claimed or not run.settings.gate.diff:
        return False
    # With the goal met, a closing offer of more help is no reason to withhold `done`.
    goal_is_met = verdicts.done_can_confirm(run) and measurement.done_is_green and not run.has_open_items
    return not goal_is_met


def _gist(text: str) -> list[str]:
    return text.casefold().split()


def ran_to_its_end(lap: Lap) -> bool:
    if lap.result is None or not lap.charged:
        return False
    return lap.cut in (None, "finished") and lap.result.crash is None


def is_open(run: Run, asked: AskedQuestion) -> bool:
    if asked.answer is not None or asked.left_to_agent or run.laps[asked.attempt - 1].rewound:
        return False
    if asked.question.in_prose and _worked_on_since(run, asked):
        return False  # It was only our reading that the agent needed an answer, and it has done without.
    entry = run.plan_item(asked.question.item)
    return entry is None or entry.settled is None


def _worked_on_since(run: Run, asked: AskedQuestion) -> bool:
    later = (lap for lap in run.laps[asked.attempt :] if lap.item == asked.question.item and lap.charged)
    return any(lap.credited or lap.work for lap in later)


def open_questions(run: Run) -> list[AskedQuestion]:
    """Returns the unanswered questions. Those that hold something up come first."""
    found = [asked for asked in run.conversation.questions if is_open(run, asked)]
    return sorted(found, key=lambda asked: not holds_work(run, asked))


def holds_work(run: Run, asked: AskedQuestion) -> bool:
    """Tells whether the run, or one of its items, waits for this very question."""
    entry = run.plan_item(asked.question.item)
    if entry and not entry.closed:
        return entry.standing == "parked" and entry.parked_as == "asked"
    return run.reason == "asked" and not items.is_dead_end(run) and asked is latest_open(run, None)


def latest_open(run: Run, item: str | None) -> AskedQuestion | None:
    """Gives the last question that is open about this item. With no item, any question counts."""
    found = [
        asked
        for asked in run.conversation.questions
        if item in (None, asked.question.item) and is_open(run, asked)
    ]
    return max(found, key=lambda asked: asked.attempt, default=None)


def holding(run: Run, lap: Lap) -> AskedQuestion | None:
    """Gives the open question that kept a lap from bringing new work, whichever lap asked it."""
    if lap.measurement is None or lap.credited or lap.rolled_back or not ran_to_its_end(lap):
        return None
    latest = latest_open(run, lap.item)
    if latest is None or _was_answered_meanwhile(run, lap):
        return None
    # Where a lap need not change a file, only one that asks is known to be held up.
    asked_idly = latest.attempt == lap.attempt and not lap.work
    return latest if lap.idle or asked_idly else None


def _was_answered_meanwhile(run: Run, lap: Lap) -> bool:
    """An answer that came during the lap may be all that the next one needs."""
    news = [asked for asked in answered(run) if asked.answered_after >= lap.attempt]
    return any(concerns(run, asked, lap.item) for asked in news)


def concerns(run: Run, asked: AskedQuestion, item: str | None) -> bool:
    """Tells whether it belongs in the prompt of a lap for this item. A lap with no item gets them all."""
    if asked.question.on_draft:
        return False
    if item is None or asked.question.item in (None, item):
        return True
    return item in run.plan and asked.question.item in items.with_ancestors(run, run.plan[item])


def answered(run: Run) -> list[AskedQuestion]:
    """Returns the questions whose answers stay in later prompts."""
    of_the_agent = [asked for asked in run.conversation.questions if not asked.question.on_draft]
    return [asked for asked in of_the_agent if asked.answer is not None and not asked.removed]


def owed(run: Run) -> list[AskedQuestion]:
    """Returns the answers that need a lap, since no lap has been given them."""
    found = []
    for asked in answered(run):
        entry = run.plan_item(asked.question.item)
        # An open item's next lap gets it anyway, and one that a person has settled gets no lap.
        if entry and (entry.settled or not entry.closed):
            continue
        if not _was_delivered(run, asked):
            found.append(asked)
    return found


def _was_delivered(run: Run, asked: AskedQuestion) -> bool:
    for lap in run.laps[asked.answered_after :]:
        was_prompted_since = run.attempts_before_prompt(lap) >= asked.answered_after
        was_told = was_prompted_since and concerns(run, asked, lap.item)
        if was_told and ran_to_its_end(lap) and not lap.undone:
            return True
    return False


def named(run: Run, name: str) -> AskedQuestion | None:
    return next((asked for asked in run.conversation.questions if asked.id == name.lower()), None)


def standing_messages(run: Run) -> list[StandingMessage]:
    return [message for message in run.conversation.standing if not message.removed]


def answer_meant_by(question: Question, typed: str) -> str:
    """A bare number picks that option, unless the options hold numbers of their own."""
    typed = typed.strip()
    numbered = {str(number): option for number, option in enumerate(question.options, 1)}
    for option in question.options:
        if option[0].isdigit() or any(word.strip(".,") in numbered for word in option.split()):
            return typed
    return numbered.get(typed, typed)


def sets_going(run: Run, asked: AskedQuestion) -> bool:
    """Tells whether answering it ends the run's wait. A wait for something else goes on."""
    if run.status != "waiting" or run.open_violations:
        return False
    entry = run.plan_item(asked.question.item)
    if entry and not entry.closed:
        if entry.parked:
            return holds_work(run, asked) and items.is_held_by_items(run)
        return run.reason in ("asked", "stuck") and not items.is_dead_end(run)
    return run.reason in ("asked", "stuck", "unconfirmed", "oracle") or items.is_held_by_items(run)


def in_one_line(question: Question) -> str:
    """The options come last, so the text is cut short enough for them to fit in an alert."""
    text = " ".join(question.text.split())
    if len(text) > 220:
        text = "…" + text[-219:]  # What is asked usually follows its background.
    options = [f"({number}) {one_line(option, 60)}" for number, option in enumerate(question.options, 1)]
    return " ".join([text, *options])


def why_parked(asked: AskedQuestion) -> str:
    return f"it waits for your answer to {asked.id}"


def as_sentence(asked: AskedQuestion) -> str:
    if asked.question.on_draft:
        return asked.question.text
    return f"The agent asks: {in_one_line(asked.question)}"


def why_not_answer(run: Run, command: commands.AnswerQuestion) -> str | None:
    asked = named(run, command.id)
    if asked is None:
        names = [asked.id for asked in open_questions(run)]
        known = f" These are open: {listed(names, 8)}." if names else ""
        return f"There is no question {command.id}.{known}"
    if is_open(run, asked) or (asked.answer is not None and command.replaces):
        return None
    if asked.answer is not None:
        return f"Question {asked.id} was already answered: {one_line(asked.answer, 80)}"
    return f"Question {asked.id} no longer needs an answer."


def why_not_remove(run: Run, name: str) -> str | None:
    kept = [*(message.id for message in standing_messages(run)), *(asked.id for asked in answered(run))]
    if name.lower() in kept:
        return None
    known = f"These are kept: {listed(kept, 8)}." if kept else "This run keeps none."
    return f"There is no standing message {name}. {known}"

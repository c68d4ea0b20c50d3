"""Finds the question with which an agent's last message ends.

An agent is told to ask in a `<question>` block, whose list lines are the options. Only a block that ends the
message counts, since an agent may also quote one. Some agents ask in prose all the same, so that is read too.
"""

import re
from dataclasses import dataclass

from loopwatch.base.text import one_line, safe

EXAMPLE = "Your question, with what a person needs to know to answer it?"

_LONGEST_TEXT = 4000
_LONGEST_OPTION = 300
_MOST_OPTIONS = 20
_OPENING, _CLOSING = re.compile("<question>", re.IGNORECASE), re.compile("</question>", re.IGNORECASE)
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
    found = _final_block(safe(message), promise)
    if found is None:
        return None
    lines: list[str] = []
    options: list[str] = []
    follows_an_option = False
    for line in found[1].split("\n"):
        if listed := _LIST_LINE.fullmatch(line):
            options.append(listed[1])
            follows_an_option = True
        elif follows_an_option and line.strip() and line[0].isspace() and not _ASKS.search(line):
            options[-1] += line
        else:
            lines.append(line.strip())
            follows_an_option = False
    text = "\n".join(lines).strip()
    if text == EXAMPLE or not (text or options):
        return None
    return _tidied(text or "Which of these?", options)


def in_prose(message: str) -> QuestionText | None:
    """Reads a last paragraph that asks something, and the list that follows it."""
    lines = safe(message).strip().split("\n")
    while lines and not _ASKS.search(lines[-1]) and _is_sign_off(lines[-1]):
        lines.pop()
    options: list[str] = []
    while lines and (not lines[-1].strip() or _LIST_LINE.fullmatch(lines[-1])):
        if listed := _LIST_LINE.fullmatch(lines.pop()):
            options.insert(0, listed[1])
    if not lines or not _ends_on_a_question(lines[-1]) or _COURTESY.search(lines[-1]):
        return None
    paragraph = [lines.pop().strip()]
    while lines and lines[-1].strip() and len(paragraph) < 6:
        paragraph.insert(0, lines.pop().strip())
    return _tidied("\n".join(paragraph), options)


def without_the_block(message: str, promise: str) -> str:
    found = _final_block(message, promise)
    return found[0].rstrip() if found else message


def _final_block(message: str, promise: str) -> tuple[str, str] | None:
    """Gives what comes before the block, and what is in it."""
    openings = list(_OPENING.finditer(message))
    closing = _CLOSING.search(message, openings[-1].end()) if openings else None
    if closing is None:
        return None
    after = message[closing.end() :].replace(promise, "").split("\n")
    if not all(map(_is_sign_off, after)):
        return None
    return message[: openings[-1].start()], message[openings[-1].end() : closing.start()]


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

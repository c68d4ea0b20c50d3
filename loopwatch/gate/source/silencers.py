"""Finds the comments and attributes that a change added to silence a tool, and takes them out.

They are known by shape, and not by tool. One that is taken for a silencer and is none costs only a run of
the check, which is then as green as before.
"""

import re
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING

from loopwatch.gate.source.syntax import LARGEST_FILE_CHARS

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_COMMENT = re.compile(
    r"""(?:\#|//|/\*|<!--|--|;)[\s*!/@:]*
    (?: (?i:no[ -]?(?:qa|sec|lint|sonar|cov|check|inspection|semgrep|pmd))
      | (?:[\w.-]+[-:_]\s?|[a-z+][\w.:-]*[ ]|codeCoverage)?
        (?: (?i:ignore|disable|suppress|skip|off|expect-error|excl|allow|todo(?=[ ]\w+/))
          | no[ -]?(?:qa|check|cover|branch)
          | report\w+=false
        )
    )""",
    re.VERBOSE,
)
_ATTRIBUTE = re.compile(
    r"""\#!?\[(?:allow|expect|rustfmt::skip|coverage)\b[^\]]*\]
    | @(?:file:)?(?:[\w.]+\.)?(?:Suppress\w*\((?:"[^"]*"|[^")])*\)|no_type_check\b)
    | \[(?:[\w.]+\.)?(?:SuppressMessage|ExcludeFromCodeCoverage)\b[^\]]*\]
    | \#\s*pragma\s+(?:warning\W+disable|\w+\s+diagnostic\s+ignored).*""",
    re.VERBOSE,
)
_BUILD_CONSTRAINT = re.compile(r"//go:build |// \+build ")
_MARKDOWN_COMMENT = re.compile(r"(?s)<!--.*?-->")
_SCRIPT_COMMENT = re.compile(r"(?<!\S)(#|//) .*")
_WORD = re.compile(r"[\w@][\w/.-]*")
# A rule has a number, or stands in a list.
_RULE = re.compile(r"""[\w@/.-]*\d[\w/.-]*|[\w@/.-]+(?="?,)|(?:(?<=,)|(?<=, )|(?<=, "))[\w@/.-]+""")


@dataclass(frozen=True)
class Silencer:
    start: int
    end: int
    text: str
    whole_line: str


def without_new_silencers(
    path: str, before: str, after: str, moved_lines: Counter[str] | None = None
) -> tuple[str, list[tuple[int, str]]]:
    """Gives `after` less the silencers that `before` did not have, and the number and text of their lines.

    `moved_lines` have left other files. Each is used up by the silencer that stands on it here.
    """
    new = []
    for silencer in _added(_silencers(path, before), _silencers(path, after)):
        if not before and _BUILD_CONSTRAINT.match(silencer.text):
            continue  # A new file that is never built hides no old fault.
        if moved_lines and moved_lines[silencer.whole_line] > 0:
            moved_lines[silencer.whole_line] -= 1
        else:
            new.append(silencer)
    lines = [(after.count("\n", 0, silencer.start) + 1, silencer.whole_line) for silencer in new]
    for silencer in reversed(new):
        after = _without(after, silencer)
    return after, lines


def _added(old: list[Silencer], present: list[Silencer]) -> list[Silencer]:
    """One that has moved with its code, whose code was edited, or that now silences less, is not new."""
    spare = Counter(silencer.text for silencer in old)
    old_lines = {silencer.whole_line for silencer in old}
    reworded = []
    for silencer in sorted(present, key=lambda silencer: silencer.whole_line not in old_lines):
        if spare[silencer.text] > 0:
            spare[silencer.text] -= 1
        else:
            reworded.append(silencer)
    new = []
    for silencer in reworded:
        wider = next((text for text in +spare if _silences_no_more(silencer.text, text)), None)
        if wider:
            spare[wider] -= 1
        else:
            new.append(silencer)
    return sorted(new, key=lambda silencer: silencer.start)


def _silences_no_more(new: str, old: str) -> bool:
    """Tells whether it lists fewer rules than it did, or names some where it silenced all."""
    old_words, new_words = set(_WORD.findall(old)), set(_WORD.findall(new))
    if new_words <= old_words:
        rules = set(_RULE.findall(old))
        return new_words == old_words or (old_words - new_words <= rules and not rules.isdisjoint(new_words))
    return old_words <= new_words and old_words.isdisjoint(_RULE.findall(new))


def _silencers(path: str, text: str) -> list[Silencer]:
    if len(text) > LARGEST_FILE_CHARS or not (_COMMENT.search(text) or _ATTRIBUTE.search(text)):
        return []
    return [Silencer(start, end, text[start:end], _line_at(text, start)) for start, end in _spans(path, text)]


def _spans(path: str, text: str) -> list[tuple[int, int]]:
    from pygments.lexers import find_lexer_class_for_filename

    if path.endswith((".md", ".mdx", ".markdown")):  # Its lexer knows no comments.
        return _among_comments(_MARKDOWN_COMMENT, text)
    if lexer := find_lexer_class_for_filename(path):
        return _among_tokens(lexer(), text)
    return _among_comments(_SCRIPT_COMMENT, text) if text.startswith("#!") else []


def _among_comments(comments: re.Pattern[str], text: str) -> list[tuple[int, int]]:
    return [comment.span() for comment in comments.finditer(text) if _COMMENT.match(comment[0])]


def _among_tokens(lexer: "Lexer", text: str) -> list[tuple[int, int]]:
    from pygments.token import Comment, String, is_token_subtype

    spans = []
    covered = 0
    for start, kind, token in lexer.get_tokens_unprocessed(text + "\n"):
        if start < covered or is_token_subtype(kind, String):
            continue
        is_comment = is_token_subtype(kind, Comment) and kind not in (Comment.Preproc, Comment.PreprocFile)
        if attribute := _ATTRIBUTE.match(text, start):
            covered = attribute.end()
            spans.append(attribute.span())
        elif is_comment and _COMMENT.search(token):
            spans.append((start, start + len(token.rstrip())))
    return spans


def _line_at(text: str, position: int) -> str:
    start = text.rfind("\n", 0, position) + 1
    end = text.find("\n", position)
    return text[start : end if end >= 0 else None].strip()


def _without(text: str, silencer: Silencer) -> str:
    """Leaves no blank line or trailing space behind, of which a formatter would complain."""
    head = text[: silencer.start]
    tail = text[silencer.end :]
    rest_of_line, _, later_lines = tail.partition("\n")
    if rest_of_line.strip():
        return head + tail.lstrip(" ")
    head = head.rstrip(" \t")
    if head and not head.endswith("\n"):
        return head + tail
    return head + later_lines

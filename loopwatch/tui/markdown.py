"""Renders an agent's Markdown one line at a time, so that only the lines in view cost anything.

A parser would need the whole message, and Textual's takes seconds over a long one. Code blocks do not come
here: the log's writer has coloured them, since only it knows where they begin.
"""

import re

from rich.text import Text

from loopwatch.tui.words import clean, wrap

_HEADING = re.compile(r"#{1,6} +(?=\S)")
_BULLET = re.compile(r"( *)([-*+]|\d{1,3}[.)]) +(?=\S)")
_INLINE = re.compile(
    r"(?P<ticks>`{1,3})(?P<code>[^`]+)(?P=ticks)"
    r"|(?<![\w*/])\*\*(?P<bold>[^\s*/](?:[^*]*[^\s*])?)\*\*(?![\w*/])"
    r"|(?<!\S)\*(?P<italic>\w(?:[^*]*\w)?)\*(?![\w*/])"
    r"|(?<![\w\]])\[(?P<link>[^\[\]]+)\]\((?P<address>https?://[^\s()]+)\)"
)
_STYLES = {"code": "secondary", "bold": "bold", "italic": "italic", "link": "underline"}


def rendered(line: str, *, keep_marks: bool) -> tuple[Text, int | None]:
    """Gives the text, and how far its later rows hang.

    With `keep_marks` no character is removed. That is for output which may not be Markdown at all.
    """
    if heading := _HEADING.match(line):
        text = _inline(line if keep_marks else line[heading.end() :], keep_marks)
        text.stylize_before("strong.primary")
        return text, None
    if bullet := _BULLET.match(line):
        lead = bullet[0]
        if not (keep_marks or bullet[2][0].isdigit()):
            lead = f"{bullet[1]}• "
        return Text.assemble((lead, "primary"), _inline(line[bullet.end() :], keep_marks)), len(lead)
    if line.startswith("> ") and not keep_marks:
        return Text.assemble(("│ ", "muted"), _inline(line[2:], keep_marks)), 2
    return _inline(line, keep_marks), None


def paragraphs_of(message: str, width: int) -> list[Text]:
    """Lays a short message out whole, with its code blocks as they are."""
    rows: list[Text] = []
    in_code = False
    for source in message.splitlines():
        if source.lstrip().startswith("```"):
            in_code = not in_code
        elif in_code:
            rows += wrap(Text(f"  {clean(source)}", "secondary"), width)
        else:
            text, hang = rendered(clean(source), keep_marks=False)
            rows += wrap(text, width, hang)
    return rows


def _inline(line: str, keep_marks: bool) -> Text:
    text = Text()
    position = 0
    for found in _INLINE.finditer(line):
        kind = next(name for name in _STYLES if found[name] is not None)
        text.append(line[position : found.start()])
        if keep_marks:
            text.append(found[0], _STYLES[kind])
        else:
            inner = Text(found[kind]) if kind == "code" else _inline(found[kind], keep_marks)
            inner.stylize_before(_STYLES[kind])
            text.append_text(inner)
            if kind == "link":
                text.append(f" ({found['address']})", "muted")
        position = found.end()
    text.append(line[position:])
    return text

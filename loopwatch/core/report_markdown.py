"""The report as Markdown, fit for a pull request: no outside text can become a link, a tag or a mention."""

import re
from collections.abc import Iterator, Sequence

from loopwatch.core.report import Report, Section
from loopwatch.core.text import one_line

_LONGEST = 4000
# A `quoted command`, or else a word.
_PIECE = re.compile(r"(?<!\S)`([^`]+)`(?=[.,:;]?(?:\s|$))|\S+")
_MEANINGFUL = re.compile(r"[<>\[\]*_`\\#@&|]|~(?!\$\d)|\$(?!\d)|://|www\.|:\w+:|GH-\d", re.IGNORECASE)
_STARTS_A_BLOCK = re.compile(r"[-+=]|\d+[.)](?:\s|$)")


def markdown(reports: Sequence[Report]) -> str:
    blocks = [block for report in reports for block in _blocks(report)]
    return "\n\n".join(blocks) + "\n"


def as_text(words: str) -> str:
    """One line. A word that Markdown would read is set as code, which reads well rendered or not."""

    def piece(found: re.Match[str]) -> str:
        if found[1] is not None:
            return _code(found[1])
        word = found[0].lstrip("(“").rstrip(".,:;)”")
        before, _, after = found[0].partition(word or found[0])
        return f"{before}{_code(word)}{after}" if _MEANINGFUL.search(found[0]) and word else found[0]

    line = _PIECE.sub(piece, one_line(words, _LONGEST))
    return (
        re.sub(r"[-+=.)]", r"\\\g<0>", line, count=1) if _STARTS_A_BLOCK.match(line) and line != "-" else line
    )


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _blocks(report: Report) -> Iterator[str]:
    yield f"# {as_text(report.name)}: {report.status}"
    yield f"**{report.tally}** {as_text(report.headline)}"
    if report.goal:
        yield f"Goal: {as_text(report.goal)}"
    for section in report.sections:
        yield f"## {section.title}"
        yield from _section(section)


def _section(section: Section) -> Iterator[str]:
    if section.points:
        yield "\n".join(f"- {as_text(point)}" for point in section.points)
    if table := section.table:
        cells = [[as_text(cell).replace("|", "\\|") for cell in row] for row in table.rows]
        yield "\n".join(f"| {' | '.join(row)} |" for row in (table.head, ["---"] * len(table.head), *cells))
    if section.steps:
        width = max(len(step.command) for step in section.steps)
        yield "\n".join(
            ["```sh", *(f"{step.command:<{width}}  # {step.does}" for step in section.steps), "```"]
        )

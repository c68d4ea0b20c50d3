"""The report as Markdown, fit for a pull request: no outside text can become a link, a tag or a mention."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from loopwatch.base.text import one_line
from loopwatch.views.advice import NextCommand
from loopwatch.views.patch import visible
from loopwatch.views.report import Report, Section, Table
from loopwatch.views.run_lists import OverviewTable
from loopwatch.views.subjects import Subject

_LONGEST = 4000
# A `quoted command`, or else a word.
_PIECE = re.compile(r"`([^`]+)`[.,:;]?(?!\S)|\S+")
_MEANINGFUL = re.compile(
    r"[<>\[\]*_`\\#@&|]|(?<=\S)~|~(?!\$\d)|\$(?!\d)|://|www\.|:\w+:|GH-\d", re.IGNORECASE
)
_STARTS_A_BLOCK = re.compile(r"[-+=]|\d+[.)](?:\s|$)")


def markdown(reports: Sequence[Report], opening: OverviewTable | None = None) -> str:
    blocks = []
    if opening:
        blocks += [*_section(Section("", table=opening.table)), as_text(opening.total)]
    for report in reports:
        blocks += _blocks(report)
    return "\n\n".join(blocks) + "\n"


def as_text(words: str) -> str:
    """Makes one line of Markdown.

    Words that Markdown would read are set as code, which reads well rendered or not.
    """
    pieces = []
    for meaningful, group in groupby(_PIECE.finditer(one_line(words, _LONGEST)), _is_meaningful):
        if meaningful:
            pieces.append(_set_as_code(" ".join(found[0] for found in group)))
        else:
            pieces += [found[0] for found in group]
    line = " ".join(pieces)
    return re.sub(r"[-+=.)]", r"\\\g<0>", line, count=1) if _STARTS_A_BLOCK.match(line) else line


def as_lines(text: str, lead: str = "") -> str:
    """Keeps the lines and the list marks of outside text, and nothing else of its Markdown."""
    shown = []
    for line in map(str.strip, text.strip().split("\n")):
        if line.startswith(("- ", "* ")):
            shown.append(f"- {as_text(line[2:])}")
        elif not line.startswith("```"):
            shown.append(as_text(re.sub(r"^#+ ", "", line)))
    return "\n".join(f"{lead}{line}".rstrip() for line in shown)


def _is_meaningful(piece: re.Match[str]) -> bool:
    return piece[1] is None and bool(_MEANINGFUL.search(piece[0]))


def _set_as_code(words: str) -> str:
    """The sentence's own punctuation stays outside."""
    core = words.lstrip("(“").rstrip(".,:;)”")
    start = len(words) - len(words.lstrip("(“"))
    while core.count("(") > core.count(")") and words[start + len(core) :].startswith(")"):
        core += ")"  # It closes a call, and not a bracket of the sentence.
    return f"{words[:start]}{_code(core)}{words[start + len(core) :]}"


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


def subject_blocks(subject: Subject) -> Iterator[str]:
    yield f"**{as_text(subject.name)}** {as_text(subject.detail)}"
    for evidence in subject.evidence:
        lead = as_text(f"{evidence.label.capitalize()}, {evidence.place}".removesuffix(", "))
        if not evidence.is_code:
            yield f"{lead}: {as_text(evidence.text)}"
            continue
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", evidence.text)), default=0))
        yield "\n".join([f"{lead}:", fence, *map(visible, evidence.text.split("\n")), fence])


def _section(section: Section) -> Iterator[str]:
    if section.points:
        yield "\n".join(f"- {as_text(point)}" for point in section.points)
    for subject in section.subjects:
        yield from subject_blocks(subject)
    for quotation in section.quotations:
        yield f"**{as_text(quotation.about)}**"
        yield as_lines(quotation.text, "> ")
    if section.table:
        yield _table(section.table)
    if section.steps:
        yield _commands(section.steps)


def _table(table: Table) -> str:
    rows = [list(table.head), ["---"] * len(table.head)]
    for row in table.rows:
        rows.append([as_text(cell).replace("|", "\\|") for cell in row])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _commands(steps: Sequence[NextCommand]) -> str:
    width = max(len(step.command) for step in steps)
    lines = [f"{step.command:<{width}}  # {step.does}" for step in steps]
    return "\n".join(["```sh", *lines, "```"])

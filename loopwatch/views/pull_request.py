"""A pull request's text: the change and its heads-ups, the doubts, the agent's account, and the evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from loopwatch.base.text import count, one_line, safe
from loopwatch.core.rules import doubts
from loopwatch.core.state.run import ACCEPTED, Run
from loopwatch.views import commit_messages, run_text, work_text
from loopwatch.views.doubt_text import doubt_subject
from loopwatch.views.report import Report
from loopwatch.views.report_markdown import as_lines, as_text, markdown, subject_blocks
from loopwatch.views.subjects import Subject

_LONGEST = 60_000  # GitHub takes 65,536 characters.
_MOST_POINTS = 40
_MOST_LINES = 60
_CUT = "The rest is too long for a pull request. `loopwatch report` has it all."


@dataclass(frozen=True)
class FileInBody:
    path: str
    added: int | None  # None for a binary file.
    removed: int | None


@dataclass(frozen=True)
class Description:
    """Holds what one run did, in plain text, so that secrets can be masked before it is laid out."""

    title: str
    goal: str
    items: tuple[str, ...]
    heads_ups: tuple[str, ...]
    quotations: tuple[work_text.Quotation, ...]
    standing: str
    doubts: tuple[Subject, ...]


def describe(run: Run, now: float) -> Description:
    finished = [
        line for line in work_text.item_lines(run) if line.standing in ("verified", "confirmed", "approved")
    ]
    standing = run_text.headline(run, now)
    if run.status not in ACCEPTED:
        standing = f"This is only the verified part of a run that is not finished. {standing}"
    subjects = []
    for doubt in doubts.standing(run):
        subject = doubt_subject(run, now, doubt)
        verdict = "A person accepted this." if doubts.is_accepted(run, doubt) else "Nobody has settled this."
        subjects.append(msgspec.structs.replace(subject, detail=f"{subject.detail} {verdict}", answers=()))
    return Description(
        title=_title(run),
        goal=safe(run.settings.goal),
        items=tuple(f"{line.title} ({line.evidence or 'finished by a person'})" for line in finished),
        heads_ups=work_text.heads_up_lines(run),
        quotations=work_text.quotations(run),
        standing=standing,
        doubts=tuple(subjects),
    )


def title(descriptions: Sequence[Description]) -> str:
    return one_line(descriptions[-1].title, 72)


def body(descriptions: Sequence[Description], files: Sequence[FileInBody], reports: Sequence[Report]) -> str:
    """There are several descriptions where the branch holds the work of a graph's earlier loops too."""
    blocks = ["## What changed"]
    for description in descriptions:
        blocks += _change(description)
    blocks += _files(files)
    blocks.append(as_text(descriptions[-1].standing))
    blocks += _doubts(descriptions)
    blocks += _accounts(descriptions)
    opening = _within(blocks, _LONGEST * 2 // 3)
    evidence = _within(
        markdown([_evidence(report) for report in reports]).split("\n\n"), _LONGEST - len(opening)
    )
    summary = "<summary>Evidence: what loopwatch measured</summary>"
    return f"{opening}\n\n<details>\n{summary}\n\n{evidence}\n\n</details>\n"


def _title(run: Run) -> str:
    """Names the work by its one account, or else by its plan's heading, or else by its goal."""
    subjects = {account.subject for account in work_text.kept_accounts(run)}
    if len(subjects) == 1 and "" not in subjects:
        return subjects.pop()
    preamble = run.plan_outline.preamble if run.plan_outline else ""
    heading = preamble[2:].partition("\n")[0].strip()
    if preamble.startswith("# ") and " " in heading:
        return heading
    return commit_messages.goal_line(run, 200)


def _change(description: Description) -> Iterator[str]:
    if description.goal:
        yield _lines(description.goal, "")
    if description.heads_ups:
        yield f"**{work_text.HEADS_UP}**"
        yield _points([as_text(text) for text in description.heads_ups])
    if description.items:
        yield "**Items of the plan, and the evidence for each**"
        yield _points([as_text(item) for item in description.items])


def _doubts(descriptions: Sequence[Description]) -> Iterator[str]:
    if any(description.doubts for description in descriptions):
        yield "## Doubts"
        yield "loopwatch could not judge these by measuring. Read them first."
    for description in descriptions:
        for subject in description.doubts:
            yield from subject_blocks(subject)


def _accounts(descriptions: Sequence[Description]) -> Iterator[str]:
    quotations = [quotation for description in descriptions for quotation in description.quotations]
    if quotations:
        yield f"## {work_text.ACCOUNTS}"
    for quotation in quotations:
        yield f"**{as_text(quotation.about)}**"
        yield _lines(quotation.text, "> ")


def _lines(text: str, lead: str) -> str:
    lines = text.strip().split("\n")
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES:] = ["", f"({count(len(lines) - _MOST_LINES, 'more line')})"]
    return as_lines("\n".join(lines), lead)


def _files(files: Sequence[FileInBody]) -> Iterator[str]:
    if not files:
        return
    added = sum(file.added or 0 for file in files)
    removed = sum(file.removed or 0 for file in files)
    yield f"{count(len(files), 'file')} changed, +{added:,} -{removed:,}:"
    points = []
    for file in files:
        size = "binary" if file.added is None else f"+{file.added:,} -{file.removed or 0:,}"
        points.append(f"{as_text(file.path)} ({size})")
    yield _points(points)


def _points(points: list[str]) -> str:
    shown = points[:_MOST_POINTS]
    if len(points) > _MOST_POINTS:
        shown.append(f"and {len(points) - _MOST_POINTS:,} more")
    return "\n".join(f"- {point}" for point in shown)


def _evidence(report: Report) -> Report:
    """Leaves out what stands above, and the commands to type next, for which a reviewer has no use."""
    said_above = (work_text.HEADS_UP, work_text.ACCOUNTS)
    kept = [
        replace(section, subjects=(), steps=())
        for section in report.sections
        if section.title not in said_above
    ]
    return replace(report, goal="", sections=tuple(section for section in kept if not section.is_empty))


def _within(blocks: Sequence[str], room: int) -> str:
    kept = []
    for block in blocks:
        room -= len(block) + 2
        if room < 0:
            kept.append(_CUT)
            break
        kept.append(block)
    return "\n\n".join(kept).rstrip()

"""A pull request's text: first the change, then the doubts, and last the evidence, folded away."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from loopwatch.base.text import count, one_line, safe
from loopwatch.core.rules import doubts
from loopwatch.core.state.run import ACCEPTED, Run
from loopwatch.views import commit_messages, run_text
from loopwatch.views.doubts import doubt_subject
from loopwatch.views.report import Report
from loopwatch.views.report_markdown import as_text, markdown, subject_blocks
from loopwatch.views.subjects import Subject

_LONGEST = 60_000  # GitHub takes 65,536 characters.
_MOST_POINTS = 40
_MOST_LINES = 30
_CUT = "The rest is too long for a pull request. `loopwatch report` has it all."


@dataclass(frozen=True)
class ChangedFile:
    path: str
    added: int | None  # None for a binary file.
    removed: int | None


@dataclass(frozen=True)
class Description:
    """Holds what one run did, in plain text, so that secrets can be masked before it is laid out."""

    title: str
    goal: str
    items: tuple[str, ...]
    agents_words: str
    standing: str
    doubts: tuple[Subject, ...]


def describe(run: Run, now: float) -> Description:
    finished = [entry for entry in run.items if entry.standing in ("verified", "confirmed", "approved")]
    standing = run_text.headline(run, now)
    if run.status not in ACCEPTED:
        standing = f"This is only the verified part of a run that is not finished. {standing}"
    subjects = []
    for doubt in doubts.standing(run):
        subject = doubt_subject(run, now, doubt)
        verdict = "A person accepted this." if doubts.is_accepted(run, doubt) else "Nobody has settled this."
        subjects.append(msgspec.structs.replace(subject, detail=f"{subject.detail} {verdict}", answers=()))
    return Description(
        title=commit_messages.goal_line(run, 200),
        goal=safe(run.settings.goal),
        items=tuple(entry.item.label for entry in finished),
        agents_words=_agents_words(run),
        standing=standing,
        doubts=tuple(subjects),
    )


def title(descriptions: Sequence[Description]) -> str:
    return one_line(descriptions[-1].title, 72)


def body(descriptions: Sequence[Description], files: Sequence[ChangedFile], reports: Sequence[Report]) -> str:
    """There are several descriptions where the branch holds the work of a graph's earlier loops too."""
    blocks = ["## What changed"]
    for description in descriptions:
        blocks += _change(description)
    blocks += _files(files)
    blocks.append(as_text(descriptions[-1].standing))
    if subjects := [subject for description in descriptions for subject in description.doubts]:
        blocks += ["## Doubts", "loopwatch could not judge these by measuring. Read them first."]
        blocks += [block for subject in subjects for block in subject_blocks(subject)]
    opening = _within(blocks, _LONGEST * 2 // 3)
    evidence = _within(markdown([_evidence(each) for each in reports]).split("\n\n"), _LONGEST - len(opening))
    summary = "<summary>Evidence: what loopwatch measured</summary>"
    return f"{opening}\n\n<details>\n{summary}\n\n{evidence}\n\n</details>\n"


def _agents_words(run: Run) -> str:
    """With a plan, the last message speaks of one item only, and the items say more."""
    laps = [lap for lap in run.verified_laps if lap.result and not lap.recheck]
    if run.plan or not laps or laps[-1].result is None:
        return ""
    message = safe(laps[-1].result.last_message)
    for agent in run.settings.agents:
        message = message.replace(agent.promise, "")
    return message.strip()


def _change(description: Description) -> Iterator[str]:
    if description.goal:
        yield _lines(description.goal, "")
    if description.items:
        yield _points([as_text(item) for item in description.items])
    if description.agents_words:
        yield "In the agent's words:"
        yield _lines(description.agents_words, "> ")


def _lines(text: str, lead: str) -> str:
    """Keeps the lines and the list marks of outside text, and nothing else of its Markdown."""
    lines = [line.strip() for line in text.strip().split("\n")]
    shown = []
    for line in lines[:_MOST_LINES]:
        if line.startswith(("- ", "* ")):
            shown.append(f"- {as_text(line[2:])}")
        else:
            shown.append(as_text(line.removeprefix("# ").removeprefix("## ")))
    if len(lines) > _MOST_LINES:
        shown += ["", f"({count(len(lines) - _MOST_LINES, 'more line')})"]
    return "\n".join(f"{lead}{line}".rstrip() for line in shown)


def _files(files: Sequence[ChangedFile]) -> Iterator[str]:
    if not files:
        return
    added, removed = sum(each.added or 0 for each in files), sum(each.removed or 0 for each in files)
    yield f"{count(len(files), 'file')} changed, +{added:,} -{removed:,}:"
    points = []
    for each in files:
        size = "binary" if each.added is None else f"+{each.added:,} -{each.removed or 0:,}"
        points.append(f"{as_text(each.path)} ({size})")
    yield _points(points)


def _points(points: list[str]) -> str:
    shown = points[:_MOST_POINTS]
    if len(points) > _MOST_POINTS:
        shown.append(f"and {len(points) - _MOST_POINTS:,} more")
    return "\n".join(f"- {point}" for point in shown)


def _evidence(report: Report) -> Report:
    """The goal and the doubts stand above, and a reviewer has no use for the commands to type next."""
    sections = tuple(each for each in report.sections if not each.steps and each.title != "Doubts")
    return replace(report, goal="", sections=sections)


def _within(blocks: Sequence[str], room: int) -> str:
    kept = []
    for block in blocks:
        room -= len(block) + 2
        if room < 0:
            kept.append(_CUT)
            break
        kept.append(block)
    return "\n\n".join(kept).rstrip()

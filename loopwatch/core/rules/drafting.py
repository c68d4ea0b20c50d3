"""The rules of a run that begins by drafting its plan.

    planning lap ──▶ the draft is read ──▶ a question: go? ──go──▶ the plan is pinned, and work begins
         ▲                │ it is no plan       │ a comment
         └────────────────┴─────────────────────┘

The person's word is an ordinary answer to a question, so every front end can give it.
"""

import re
from typing import Literal

from loopwatch.base.text import count, one_line
from loopwatch.core.model.plan import Plan
from loopwatch.core.model.settings import Settings
from loopwatch.core.state.dialogue import AskedQuestion
from loopwatch.core.state.run import Run

GO = "go"
CHECKS_HEADING = "## Checks"

_SAYS_GO = re.compile(
    r"\W*(go( ahead| on)?|y(es)?|ok(ay)?|start|approved?|lgtm|looks good)\W*", re.IGNORECASE
)
_CHECKS = re.compile(r"^#{1,6}\s*checks\W*$(.*?)(?=^#{1,6}\s|\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^\s*(?:[-*+]|\d+[.)])\s+`([^`\n]+)`", re.MULTILINE)

DraftStage = Literal["plan", "read", "ask", "adopt"]


def is_under_way(run: Run) -> bool:
    return run.settings.draft != "no" and not run.draft.adopted


def waits(run: Run) -> bool:
    """Tells whether the run waits for a person to read its draft."""
    asked = question(run)
    return run.reason == "asked" and is_under_way(run) and asked is not None and not _is_answered(asked)


def stage(run: Run) -> DraftStage:
    reading = run.draft.reading
    if run.last is None:
        return "plan"
    if run.pending.recheck or reading is None or run.draft.read_after < len(run.laps):
        return "read"
    asked = question(run)
    if asked is None:
        return "adopt" if reading.is_ready else "plan"
    if not _is_answered(asked):
        return "ask"
    return "adopt" if says_go(asked) else "plan"


def question(run: Run) -> AskedQuestion | None:
    """Returns the question about the draft as it was last read."""
    reading = run.draft.reading
    if reading is None or reading.question is None:
        return None
    return next(asked for asked in run.conversation.questions if asked.id == reading.question.id)


def _is_answered(asked: AskedQuestion) -> bool:
    return asked.answer is not None or asked.left_to_agent


def says_go(asked: AskedQuestion) -> bool:
    return asked.left_to_agent or _SAYS_GO.fullmatch(asked.answer or "") is not None


def comments(run: Run) -> list[str]:
    """Returns what the person has said of the drafts, the earliest first."""
    on_drafts = [asked for asked in run.conversation.questions if asked.question.on_draft]
    return [asked.answer for asked in on_drafts if asked.answer and not says_go(asked)]


def needs_checks(settings: Settings) -> bool:
    return not (settings.gate.lap_checks or settings.gate.files or settings.oracle)


def proposed_checks(text: str) -> tuple[str, ...]:
    """Reads the commands that are listed under the last heading "Checks"."""
    sections = _CHECKS.findall(text)
    if not sections:
        return ()
    commands = [command.strip() for command in _COMMAND.findall(sections[-1])]
    return tuple(dict.fromkeys(filter(None, commands)))


def open_items(plan: Plan) -> int:
    return sum(not (item.ticked or item.optional) for item in plan.items)


def asking(name: str, plan: Plan | None, checks: tuple[str, ...], problem: str) -> str:
    """Words the question. It names the checks, since a phone shows nothing else before they are run."""
    if problem or plan is None:
        cause = problem.partition("\n")[0]
        return f"{cause} Edit it and say go, or send it back with a comment."
    drafted = f"{name} is drafted, with {count(open_items(plan), 'item')}"
    if checks:
        drafted += ", to be checked by " + " and ".join(f"`{one_line(check)}`" for check in checks)
    return f"{drafted}. Say go, edit it, or send it back with a comment."

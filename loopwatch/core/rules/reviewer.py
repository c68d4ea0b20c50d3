"""The rules of the reviewer: a fresh session that reads finished work, and whose findings become comments.

Its word never gives or withholds `done`. So its findings go back to the agent once, only while the budget has
a lap to spare and an agent is free, and a lap that fails at them is rolled back.
"""

import re

from msgspec import Struct

from loopwatch.base.text import one_line, safe
from loopwatch.core import explain
from loopwatch.core.model.events import LapEnded
from loopwatch.core.rules import blocks, budget, comments, taking_back, verdicts
from loopwatch.core.state.dialogue import Comment, SecondOpinion
from loopwatch.core.state.run import Lap, Run

NO_FINDINGS = "<no-findings/>"
FINDING_EXAMPLE = "What is wrong, the input that shows it, and what to do."
LONGEST_SECONDS = 20 * 60
FAILURES_BEFORE_GIVING_UP = 3

_MOST_FINDINGS = 10
_LONGEST_FINDING = 2000
_FINDING = re.compile(r"<finding\b([^<>]*)>((?:(?!<finding\b).)*?)</finding>", re.IGNORECASE | re.DOTALL)
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*(?:["“]([^"”]*)["”]|'([^']*)'|(\S+))""")
_FOUND_NOTHING = re.compile(
    r"<no[- _]?findings|\bno (\w+ )?(findings|issues|problems|bugs|defects)\b|\blgtm\b|\blooks good\b"
    r"|\bnothing to (report|flag)\b|\bfound nothing\b",
    re.IGNORECASE,
)


class ReviewFinding(Struct, frozen=True):
    text: str
    path: str
    line: int


class ReviewWork(Struct, frozen=True):
    """The step in which the reviewer reads an item, or with None the whole work."""

    item: str | None


def due(run: Run, lap: Lap, now: float) -> ReviewWork | None:
    """Returns what the reviewer is to read after this lap, if anything."""
    if run.settings.reviewer is None or has_given_up(run) or budget.ceiling_reached(run, run.spent, now):
        return None
    if lap.recheck or not is_sound(lap):
        return None
    if run.plan:
        waiting = unreviewed_items(run)
        return ReviewWork(waiting[0]) if waiting else None
    return ReviewWork(item=None) if _whole_work_is_due(run, lap) else None


def _whole_work_is_due(run: Run, lap: Lap) -> bool:
    has_work = lap.measurement is not None and bool(lap.measurement.fingerprint)
    return has_work and verdicts.stop_is_clean(lap) and not run.reviews


def unreviewed_items(run: Run) -> list[str]:
    reviewed = {review.started.item for review in run.reviews}
    finished = [entry for entry in taking_back.items_with_work(run) if entry.credited and not entry.settled]
    return [entry.item.id for entry in finished if entry.item.id not in reviewed]


def is_at_work(run: Run) -> bool:
    return bool(run.reviews) and run.reviews[-1].ended is None


def has_given_up(run: Run) -> bool:
    """One that keeps failing or hanging would spend the night's time on nothing."""
    last = run.reviews[-FAILURES_BEFORE_GIVING_UP:]
    return len(last) == FAILURES_BEFORE_GIVING_UP and all(map(_gave_nothing, last))


def _gave_nothing(review: SecondOpinion) -> bool:
    return review.ended is not None and bool(review.ended.problem) and not review.ended.findings


def is_sound(lap: Lap) -> bool:
    """Tells whether a lap left a tree that the gate has nothing against."""
    if lap.undone or lap.block or lap.violations:
        return False
    return verdicts.kept_green(lap)


def must_undo(run: Run, lap: Lap) -> bool:
    """Tells whether a lap on the findings has made things worse than they were."""
    if lap.purpose != "findings" or lap.undone or not lap.work:
        return False
    broke_the_goal = verdicts.follows_a_clean_stop(lap) and not verdicts.goal_reached(run, lap)
    return broke_the_goal or verdicts.turned_done_red(lap) or not is_sound(lap)


def left_the_stop(run: Run, lap: Lap) -> bool:
    """Tells whether the stop, which had been clean before the findings, has to be tried again."""
    return lap.purpose == "findings" and verdicts.follows_a_clean_stop(lap) and not run.has_open_items


def unsent(run: Run) -> list[Comment]:
    findings = [comment for comment in run.comments if comment.source == "reviewer"]
    waiting = [comment for comment in findings if comments.state_of(run, comment) == "sent"]
    return [comment for comment in waiting if comment.item not in run.review.dropped]


def item_of(findings: list[Comment]) -> str | None:
    """Returns the one item that the findings are about, if there is only one."""
    names = {comment.item for comment in findings}
    return names.pop() if len(names) == 1 else None


def to_mend(run: Run, now: float) -> list[Comment]:
    """Returns the findings that the next lap is for. What a person has asked for comes first."""
    if not run.reviews or comments.owed(run) or not _has_a_lap_to_spare(run, now):
        return []
    if run.last and verdicts.left_it_red(run.last):
        return []  # On a red tree it could only fail, and its rollback would take the other work along.
    if _person_has_rechecked(run):
        return []  # They have asked for no agent.
    return unsent(run)


def _has_a_lap_to_spare(run: Run, now: float) -> bool:
    if budget.exhausted(run, now) or blocks.free_agent(run, now) is None:
        return False
    needed = sum(entry.needs_a_lap for entry in run.items)
    return not budget.reached(run.spent.laps + needed, run.budget.laps)


def _person_has_rechecked(run: Run) -> bool:
    """Tells whether the run has waited for a person since the last review, and was then rechecked."""
    if run.last is None or not run.last.recheck or not run.escalations:
        return False
    return run.escalations[-1].at >= run.reviews[-1].started.at


def read_findings(message: str) -> list[ReviewFinding]:
    found = []
    for attributes, body in _FINDING.findall(safe(message)):
        values = {name.lower(): "".join(forms) for name, *forms in _ATTRIBUTE.findall(attributes)}
        line = re.match(r"\d{1,9}", values.get("line", ""))
        text = body.strip()[:_LONGEST_FINDING]
        if text and text != FINDING_EXAMPLE:
            found.append(ReviewFinding(text, values.get("file", ""), int(line[0]) if line else 0))
    return list(dict.fromkeys(found))[:_MOST_FINDINGS]


def problem_of(end: LapEnded) -> str:
    """Says why a session gave no review, as a phrase that follows "The reviewer". It is empty if it did."""
    if why := _why_it_ended_early(end):
        return why
    result = end.account
    if read_findings(result.last_message):
        return ""
    if result.crash is not None or result.error:
        return f"failed ({one_line(result.error or result.crash or '')})"
    if _FOUND_NOTHING.search(result.last_message):
        return ""
    said = one_line(result.last_message, 120)
    return f'gave an answer that is no review ("{said}")' if said else "gave no answer"


def _why_it_ended_early(end: LapEnded) -> str:
    if block := end.account.block:
        if block.cause == "error":
            return f"failed ({one_line(block.message)})"
        return f"was stopped ({explain.block_phrase(block)})"
    if end.cut in ("lap_time", "silent"):
        return "did not finish in time"
    if end.cut and end.cut != "finished":
        return f"was {explain.CUTS[end.cut]}"
    return ""

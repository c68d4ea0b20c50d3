"""What an escalation shows and offers, as one value. The screen, commands, report and JSON all draw it.

It holds only text, numbers and commands, so it can be sent anywhere. Any of its text may be an agent's.
To put something new in question, add a `Subject` in `_subjects`: every front end then shows it.
"""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from loopwatch.base.text import listed, one_line, safe, shell_word
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.model.measurement import Violation
from loopwatch.core.model.reasons import Reason
from loopwatch.core.rules import accounts, baseline, denials, drafting, items, taking_back
from loopwatch.core.state.run import Lap, Run, subjects
from loopwatch.views import (
    answers,
    external_text,
    lap_text,
    notice_text,
    parked,
    question_text,
    reviewer_text,
    work_text,
)
from loopwatch.views.answers import Answer
from loopwatch.views.doubt_text import doubt_subjects
from loopwatch.views.subjects import Subject, SubjectEvidence

MOST_SUBJECTS = 50
_MOST_ORACLE_LINES = 8
_MOST_ROLLBACKS = 3


class AgentWords(Struct, frozen=True):
    lap: int
    claimed: bool
    text: str  # Its whole last message, less the promise, and the question and heads-ups that stand above it.


class MeasuredFact(Struct, frozen=True):
    good: bool | None  # None: it is neither good nor bad.
    text: str
    detail: str = ""
    lines: tuple[str, ...] = ()


class EscalationCard(Struct, frozen=True):
    number: int
    reason: Reason
    at: float
    title: str
    calm: bool  # The work is ready for review, which is good news and wakes nobody.
    why: str
    lead: str  # The same, less what the subjects say.
    goal: str
    control: str  # For a loop that something else runs: what loopwatch does to it meanwhile.
    subjects: tuple[Subject, ...]
    more_subjects: int  # They are listed as earlier ones are settled.
    settled: str  # What the person has accepted and reverted, once nothing is left in question.
    heads_ups: tuple[str, ...]
    reviewer: tuple[str, ...]  # What it found, and what became of that.
    draft: str  # The drafted plan, where that is what waits.
    said: AgentWords | None
    measured: tuple[MeasuredFact, ...]
    answers: tuple[Answer, ...]


def card_of(run: Run, now: float) -> EscalationCard | None:
    escalation = run.escalation
    if escalation is None:
        return None
    calm = run.ready_for_review
    draft = work_text.draft_text(run)
    measured: tuple[MeasuredFact, ...] = ()
    if run.last and not draft:
        measured = (*_measured(run.last, calm=calm), *_rolled_back(run))
    found = _subjects(run, now)
    shown = tuple(_with_answers(run, now, subject) for subject in islice(found, MOST_SUBJECTS))
    return EscalationCard(
        number=escalation.number,
        reason=escalation.reason,
        at=escalation.at,
        title=_title(run),
        calm=calm,
        why=escalation.why,
        lead=work_text.lead(run, now),
        goal=one_line(run.settings.goal, 300),
        control=external_text.what_it_does(run),
        subjects=shown,
        more_subjects=sum(1 for _ in found),
        settled="" if shown else _settled(run),
        heads_ups=work_text.heads_up_lines(run),
        reviewer=reviewer_text.lines(run),
        draft=draft,
        said=None if draft else _said(run),
        measured=measured,
        answers=question_text.answers_for_card(run) + answers.open_answers(run, now),
    )


def fact_in_words(fact: MeasuredFact) -> str:
    return f"{fact.text}: {fact.detail}" if fact.detail else fact.text


def _subjects(run: Run, now: float) -> Iterator[Subject]:
    """Lists all that is in question, the gravest first."""
    yield from _violations(run)
    yield from question_text.question_subjects(run)
    yield from _parked_items(run)
    yield from doubt_subjects(run, now)
    yield from _denied_folders(run)


def _with_answers(run: Run, now: float, subject: Subject) -> Subject:
    """A subject that brings no answers of its own can be accepted or reverted, where the rules allow it."""
    if subject.answers:
        return replace(subject, answers=answers.offered(run, now, subject.answers))
    return replace(subject, answers=answers.for_subject(run, now, subject.id))


def _violations(run: Run) -> Iterator[Subject]:
    listed_already = run.review.accepted | run.review.reverted
    for violation in run.open_violations:
        for name in subjects(violation):
            if name not in listed_already:
                listed_already.add(name)
                detail = "" if name == violation.detail else violation.detail
                yield Subject(
                    id=name,
                    kind=violation.kind,
                    name=name,
                    detail=detail,
                    path=violation.path,
                    evidence=tuple(_tests(violation)),
                )


def _parked_items(run: Run) -> Iterator[Subject]:
    for entry in items.parked_items(run):
        name = one_line(entry.item.label, 120)
        detail = f"is parked ({entry.parked_as})"
        evidence = [SubjectEvidence("why", entry.parked or "")]
        if red := baseline.never_green(run):
            evidence.append(SubjectEvidence("note", f"Red before any lap, and ever since: {listed(red)}"))
        if took := parked.what_it_took(run, entry):
            evidence.append(SubjectEvidence("took back", took))
        yield Subject(
            id=entry.item.id,
            kind="parked",
            name=name,
            detail=detail,
            path=None,
            evidence=tuple(evidence),
            answers=parked.answers_to(run, entry),
        )


def _denied_folders(run: Run) -> Iterator[Subject]:
    for denial in denials.standing(run):
        if folder := denial.write.folder:
            command = answers.typed(run, "accept", shell_word(folder))
            request = commands.AllowWrites(folder)
            allow = Answer(
                id="accept", label="allow", does="let this run write there", command=command, request=request
            )
            why = SubjectEvidence("why", denial.sentence)
            yield Subject(
                id=folder,
                kind="denied_write",
                name=folder,
                detail="is closed to laps",
                path=None,
                evidence=(why,),
                answers=(allow,),
            )


def _tests(violation: Violation) -> Iterator[SubjectEvidence]:
    if violation.path is None:
        return  # Each of its tests is a subject of its own.
    for label, names in (
        ("removed", violation.removed_tests),
        ("skipped", violation.skipped_tests),
        ("changed", violation.changed_tests),
    ):
        if names:
            yield SubjectEvidence(
                label, listed([name.removeprefix(f"{violation.path}::") for name in names], 6)
            )


def _settled(run: Run) -> str:
    if not (run.last and run.last.violations):
        return ""
    decisions = (("Accepted", run.review.accepted), ("Reverted", run.review.reverted))
    return " ".join(f"{verb} {listed(sorted(names))}." for verb, names in decisions if names)


def _said(run: Run) -> AgentWords | None:
    lap = next((lap for lap in reversed(run.laps) if not lap.recheck), None)
    if lap is None:
        return None
    account = accounts.of_lap(run, lap)
    text = account.text if account else ""
    if lap.block and lap.result:
        text = safe(lap.result.last_message).strip()
    return AgentWords(lap.number, lap.claimed, text)


def _measured(lap: Lap, *, calm: bool) -> Iterator[MeasuredFact]:
    outcome = _outcome(lap)
    if calm and lap.verdict == "empty" and outcome.good is False:
        outcome = MeasuredFact(None, "the last lap found nothing more to change")
    yield outcome
    for check in (*lap.checks, *lap.item_checks.values()):
        owed = f" ({listed(check.owed, 2)})" if check.green and check.owed else ""
        yield MeasuredFact(check.green and not owed, check.name, explain.check_result(check) + owed)
    for phrase in lap_text.evidence(lap).split("; "):
        if phrase:
            yield MeasuredFact(None, phrase)
    if lap.cut:
        yield MeasuredFact(None, explain.CUTS[lap.cut])


def _title(run: Run) -> str:
    if drafting.waits(run):
        return f"{run.name} has a plan for you to read"
    if run.ready_for_review:
        return f"{run.name} is ready for review"
    return f"{run.name} needs you · {explain.status_word(run)}"


def _rolled_back(run: Run) -> Iterator[MeasuredFact]:
    """Names what the latest rollbacks took, but for those that a parked item names itself."""
    named = [taking_back.of_parking(run, entry) for entry in items.parked_items(run)]
    standing = [rollback for rollback in run.trees.rollbacks if rollback.files and not rollback.undone]
    rollbacks = [rollback for rollback in standing if rollback not in named]
    for rollback in rollbacks[-_MOST_ROLLBACKS:]:
        yield MeasuredFact(
            None, f"the rollback after lap {rollback.lap} took back", notice_text.taken_back(rollback)
        )


def _outcome(lap: Lap) -> MeasuredFact:
    """The oracle has the last word where it was asked, and otherwise the gate's verdict does."""
    if oracle := lap.oracle:
        outcome = "agrees" if oracle.passed else "disagrees"
        if oracle.cannot_run:
            outcome = "cannot run"
        lines = [line for line in safe(oracle.detail).strip().split("\n") if line]
        return MeasuredFact(oracle.passed, f"the oracle {outcome}", lines=tuple(lines[:_MOST_ORACLE_LINES]))
    if lap.verdict is None:
        return MeasuredFact(None, "not gated")
    text: str = lap.verdict
    if lap.advisory:
        text += " (advisory)"
    if lap.undone:
        text += " (undone)"
    if lap.no_change:
        return MeasuredFact(True, "no change", f"the tick of {listed(lap.credited)} counted")
    if lap.verdict in ("empty", "blocked"):
        return MeasuredFact(False, text, explain.finding(lap))
    return MeasuredFact(lap.verdict in ("verified", "planned"), text, lap_text.brief(lap))

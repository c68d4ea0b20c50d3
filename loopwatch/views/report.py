"""The morning report, as plain parts. Each format lays them out, and treats every string as text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from loopwatch.base import units
from loopwatch.base.text import count, listed, one_line
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.model.events import RequestGranted
from loopwatch.core.model.landing import Whereabouts
from loopwatch.core.model.usage import Progress
from loopwatch.core.rules import accounts, budget, drafting, verdicts
from loopwatch.core.state.parts import Spent
from loopwatch.core.state.run import ACCEPTED, Lap, Run
from loopwatch.views import (
    advice,
    doubt_text,
    lap_text,
    notice_text,
    question_text,
    reviewer_text,
    run_text,
    spend,
    visit_text,
    work_text,
    worker_text,
)
from loopwatch.views.diagnosis import Finding
from loopwatch.views.escalation import card_of
from loopwatch.views.lap_text import last_words
from loopwatch.views.subjects import Subject, subject_in_words

Tone = Literal["good", "review", "bad", "neutral"]

_MOST_LAPS = 60
_MOST_NAMES = 20


@dataclass(frozen=True)
class Table:
    head: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    tones: tuple[Tone, ...]  # Of each row's third cell, which holds its outcome.


@dataclass(frozen=True)
class Section:
    title: str
    points: tuple[str, ...] = ()
    table: Table | None = None
    curve: spend.Curve | None = None
    timeline: worker_text.Timeline | None = None
    steps: tuple[advice.NextCommand, ...] = ()
    subjects: tuple[Subject, ...] = ()  # They follow the points, with their code shown whole.
    quotations: tuple[work_text.Quotation, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not (self.points or self.subjects or self.table or self.steps or self.quotations)


@dataclass(frozen=True)
class Report:
    name: str
    id: str
    status: str
    tone: Tone
    tally: str
    headline: str
    goal: str
    sections: tuple[Section, ...]


def tone_of(run: Run) -> Tone:
    if run.status == "done" or run_text.approved_after_review(run):
        return "good"
    if run.ready_for_review or run.status in ("approved", "paused"):
        return "review"
    return "bad" if advice.needs_a_person(run) else "neutral"


def tone_of_lap(lap: Lap) -> Tone:
    if lap.verdict in (None, "blocked", "planned"):
        return "neutral"
    if lap.oracle and not lap.oracle.passed:
        return "bad"
    return "good" if lap.verdict == "verified" or lap.no_change else "bad"


def tally(run: Run, since: float = 0.0) -> str:
    """Sums a run up, as in "27 verified, 3 parked, waited out one limit".

    With `since`, it counts the laps after that.
    """
    laps = [lap for lap in run.laps if lap.verdict and not lap.recheck and _gated_at(lap) > since]
    parts = [explain.plan_summary(run) or _laps_in_words(run, laps)]
    if false := sum(lap.false_claim for lap in laps):
        parts.append(f"{count(false, 'false claim')} caught")
    parts.append(doubt_text.in_brief(run))
    if waits := sum(_was_waited_out(run, lap) for lap in laps):
        parts.append("waited out one limit" if waits == 1 else f"waited out {waits} limits")
    return ", ".join(filter(None, parts)) or "no lap has been gated"


def _laps_in_words(run: Run, laps: list[Lap]) -> str:
    """A lap is verified while the goal is still red, so a count alone would make a stuck run look green."""
    counts = Counter(str(lap.verdict) for lap in laps if lap.charged)
    if not counts:
        return ""
    total = count(counts.total(), "lap")
    failing = "" if run.status in ACCEPTED else explain.still_failing(run)
    if failing and set(counts) == {"verified"}:
        return f"{total} kept the checks green, but {failing}"
    order = ("planned", "verified", "failed", "empty", "tampered", "drift")
    by_verdict = ", ".join(f"{counts[verdict]} {verdict}" for verdict in order if counts[verdict])
    if failing:
        return f"{total} ({by_verdict}), and {failing}"
    return f"{total}: {by_verdict}"


def _gated_at(lap: Lap) -> float:
    return (lap.ended_at or 0) + lap.gate_seconds


def _was_waited_out(run: Run, lap: Lap) -> bool:
    """Tells whether the same agent worked again right after this block, with no help from a person."""
    if not lap.block or lap.answered:
        return False
    following = _first_prompted_after(run, lap)
    if following is None:
        return False
    meanwhile = run.laps[lap.attempt : following.attempt - 1]
    if any(other.block for other in meanwhile):
        return False  # Several workers met the limit, and it counts once.
    return following.charged and following.agent == lap.agent


def _first_prompted_after(run: Run, lap: Lap) -> Lap | None:
    """Laps that other workers had begun by then may come after this one, and are passed over."""
    for later in run.laps[lap.attempt :]:
        if not lap.assignment or run.attempts_before_prompt(later) >= lap.attempt:
            return later
    return None


def build_report(
    run: Run,
    progress: Progress | None,
    findings: Sequence[Finding],
    now: float,
    landed: Whereabouts | None = None,
) -> Report:
    sections = (
        Section(
            "Needs you" if advice.needs_a_person(run) else "Worth a look",
            (
                *question_text.open_lines(run),
                *_in_question(run, now),
                *_parked(run),
                *_diagnosed(run, findings),
            ),
            subjects=tuple(doubt_text.doubt_subjects(run, now)),
        ),
        Section(work_text.HEADS_UP, work_text.heads_up_lines(run)),
        Section("The drafted plan", quotations=_draft(run)),
        Section("Plan", work_text.backlog_lines(run), table=_plan(run)),
        Section(reviewer_text.TITLE, reviewer_text.lines(run)),
        Section("What was measured", _what_was_measured(run)),
        Section("Tests", _tests(run)),
        Section("Not committed", notice_text.commit_failures(run)),
        Section("Rolled back", notice_text.rollback_lines(run)),
        Section(
            "What people changed",
            (*question_text.settled_lines(run), *doubt_text.accepted_lines(run), *_by_people(run, now)),
        ),
        Section(work_text.ACCOUNTS, quotations=work_text.quotations(run)),
        _workers(run, now),
        _laps(run),
        Section(
            "Spend",
            _spend(run, progress, now) + visit_text.chat_spend_lines(run),
            curve=spend.without_history(spend.curves(run, progress, now)[0]) if run.laps else None,
        ),
        Section("Next", steps=tuple(advice.next_steps(run, now, landed))),
    )
    opening = tally(run)
    return Report(
        name=run.name,
        id=run.id,
        status=explain.status_word(run),
        tone=tone_of(run),
        tally=f"{opening[0].upper()}{opening[1:]}.",
        headline=work_text.lead(run, now),
        goal=one_line(run.settings.goal, 300),
        sections=tuple(section for section in sections if not section.is_empty),
    )


def _draft(run: Run) -> tuple[work_text.Quotation, ...]:
    text = work_text.draft_text(run)
    return (work_text.Quotation(run.settings.plan or "", text),) if text else ()


def _diagnosed(run: Run, findings: Sequence[Finding]) -> list[str]:
    """Leaves out the findings that only point at something which is listed above them."""
    listed_above = {"parked"}
    if question_text.open_lines(run):
        listed_above.add("question")
    if run.escalation:
        listed_above.add("violation")
    return [_in_brief(finding) for finding in findings if finding.kind not in listed_above]


def _in_brief(finding: Finding) -> str:
    shows_much = finding.kind in ("question", "broke_test", "flipping", "violation", "notifier")
    evidence = f"({one_line(finding.evidence[0]).rstrip('.')}) " if shows_much and finding.evidence else ""
    return f"{finding.title} {evidence}{finding.advice}"


def _in_question(run: Run, now: float) -> tuple[str, ...]:
    card = card_of(run, now)
    if card is None:
        return ()
    points = []
    for subject in card.subjects:
        if subject.is_doubt or subject.kind in ("question", "denied_write"):
            continue  # Each is shown in a way of its own.
        evidence = [f"{piece.label.capitalize()}: {piece.text}" for piece in subject.evidence]
        points.append(". ".join([subject_in_words(subject), *evidence]))
    if card.more_subjects:
        points.append(f"And {card.more_subjects:,} more.")
    return tuple(points)


def _parked(run: Run) -> tuple[str, ...]:
    if run.escalation:
        return ()  # They are among what is in question.
    parked = (entry for entry in run.items if entry.standing == "parked")
    return tuple(f"{one_line(entry.item.label, 120)}: {entry.parked}" for entry in parked)


def _latest(run: Run) -> Lap | None:
    """Returns the lap whose work is in the tree."""
    kept = (lap for lap in reversed(run.laps) if lap.measurement and not lap.undone)
    return next(kept, None)


def _what_was_measured(run: Run) -> tuple[str, ...]:
    if drafting.is_under_way(run):
        return ()
    points = [*_what_confirms(run), *_latest_results(run)]
    if run.source.starts_agent or run.settings.oracle or run.settings.gate.protect:
        points.append(f"Sandbox: {run.protection.level}; {run.protection.detail}")
    return tuple(points)


def _what_confirms(run: Run) -> list[str]:
    done = run.settings.gate.done
    sentences = {
        "oracle": "The oracle, which the agent never saw, was red at the start and agrees now.",
        "done": f"`{done.run if done else 'done'}` was red at the start and passes now.",
        "new_tests": "The agent's new tests fail on the old code and pass now, and the settings trust them.",
    }
    points = [sentences[witness] for witness in run.confirmed_by]
    if run.status in ACCEPTED or run.ready_for_review:
        return points
    if run.baseline is None or verdicts.done_can_confirm(run) or verdicts.oracle_can_confirm(run):
        return [*points, "The goal is not confirmed."]
    return [*points, "The goal is not confirmed: that takes your review."]


def _latest_results(run: Run) -> list[str]:
    lap = _latest(run)
    if lap is None or lap.measurement is None:
        return []
    when = f"the recheck after lap {lap.number}" if lap.recheck else f"lap {lap.number}"
    points = [f"At {when}, `{check.command}`: {explain.check_result(check)}." for check in lap.checks]
    if measured := lap_text.evidence(lap):
        points.append(f"{measured[0].upper()}{measured[1:]}.")
    points.append(f"The work: {lap_text.diff_size(lap.measurement.total)}.")
    return points


def _tests(run: Run) -> tuple[str, ...]:
    lost: list[str] = []
    known: set[str] = set()
    owed: list[str] = []
    expired: list[str] = []
    if latest := _latest(run):
        owed += verdicts.owed_tests(latest)
        for violation in latest.violations:
            lost += violation.tests
        for check in latest.checks:
            expired += check.expired
            if check.tests:
                known.update(check.tests.known)
    groups = (
        ("Test files and runner settings that laps changed", _changed_test_files(run)),
        ("Removed, skipped, or failing as they were written", lost),
        ("Flaky, as they failed and then passed on the same tree", _ever_flaky(run)),
        ("Known to fail before the run, and ignored", known.difference(owed, expired)),
        ("Still owed: they have yet to pass", owed),
        ("Excused, as they now fail on the last verified tree too", expired),
    )
    return tuple(f"{what}: {listed(sorted(set(names)), _MOST_NAMES)}" for what, names in groups if names)


def _changed_test_files(run: Run) -> tuple[str, ...]:
    for lap in reversed(run.laps):
        if lap.earned and not lap.rewound:
            return lap.earned.changed_files
    return ()


def _ever_flaky(run: Run) -> list[str]:
    flaky: list[str] = []
    for lap in run.laps:
        for check in lap.checks:
            if check.tests:
                flaky += check.tests.flaky
    return flaky


def _by_people(run: Run, now: float) -> tuple[str, ...]:
    points = []
    for answer in run.answers:
        who = f"At {units.clock(answer.at, now)}, {answer.request.who}"
        points += [f"{who} {deed}" for deed in _deeds(answer)]
    if edited := run.review.edited - run.review.came_in:
        points.append(f"Edited between laps: {listed(sorted(edited), _MOST_NAMES)}")
    return tuple(points)


def _deeds(answer: RequestGranted) -> Iterator[str]:
    """Says what a request changed, in words that follow the name of whoever sent it."""
    match command := answer.request.command:
        case commands.Reload():
            for weakening in command.weaker:
                yield f"reloaded the settings, and the gate got weaker: {weakening}."
        case commands.AcceptFile():
            yield f"accepted the change to {command.path}."
        case commands.AllowWrites():
            yield f"allowed writes to {command.folder}."
        case commands.RevertFile():
            yield f"reverted {command.path}."
        case commands.AddComment() if command.spot:
            yield f"commented on {command.spot.label}: {one_line(command.text)}"
        case commands.SendBack():
            yield f"sent the work back. {one_line(command.message or '')}".strip()
        case commands.AddTask():
            yield f"added a task: {one_line(command.text)}"
        case commands.RetryOnto():
            yield f"had the run catch up with {command.branch}."
        case commands.DropWork():
            yield f"dropped the work of {command.item}."
        case commands.RestoreWork():
            yield f"put back the work of {command.item}."
        case commands.Rewind():
            goal = {None: "the last verified lap", 0: "the baseline"}.get(command.lap, f"lap {command.lap}")
            yield f"rewound to {goal}."
        case commands.UndoRewind():
            yield "undid a rollback." if answer.rollback else "undid a rewind."
        case (
            commands.Retry(message=str(text))
            | commands.Message(text=text)
            | commands.CutLap(message=str(text))
        ):
            yield f"told the agent: {one_line(text)}"


def _plan(run: Run) -> Table | None:
    lines = work_text.item_lines(run)
    tones: dict[str, Tone] = {"confirmed": "good", "verified": "good", "parked": "bad", "claimed": "review"}
    rows = tuple(
        (line.title, str(line.lap or ""), ", ".join(filter(None, [line.standing, line.notes])), line.evidence)
        for line in lines
    )
    shades = tuple(tones.get(line.standing, "neutral") for line in lines)
    return Table(("Item", "Lap", "Standing", "Evidence"), rows, shades) if rows else None


def _workers(run: Run, now: float) -> Section:
    night = worker_text.timeline(run, now)
    points = (worker_text.night_in_words(run, night), worker_text.not_merged(run)) if night else ()
    return Section("Workers", tuple(filter(None, points)), timeline=night)


def _laps(run: Run) -> Section:
    laps = run.laps[-_MOST_LAPS:]
    metered = run.spent.cost is not None
    rows = tuple(_lap_row(run, lap, metered=metered) for lap in laps)
    head: tuple[str, ...] = ("Lap", "The agent said", "The gate found", "Time")
    if metered:
        head += ("Cost",)
    left_out = len(run.laps) - len(laps)
    return Section(
        "Laps",
        (f"{count(left_out, 'earlier attempt')} left out here: the JSON has them all.",) if left_out else (),
        Table(head, rows, tuple(map(tone_of_lap, laps))) if rows else None,
    )


def _spend(run: Run, progress: Progress | None, now: float) -> tuple[str, ...]:
    spent = budget.spent_so_far(run, progress, now)
    parts = []
    for gauge in budget.gauges(run, spent):
        if gauge.name in ("laps", "cost", "tokens", "time") and gauge.used is not None:
            parts.append(f"{gauge.name} {gauge.used_text}{gauge.of_limit if gauge.limit else ''}")
    return (f"Used: {', '.join(parts)}.", *_about_the_cost(spent))


def _about_the_cost(spent: Spent) -> list[str]:
    lines = []
    if spent.cost is None and spent.laps:
        lines.append("The cost is unknown: the agent reported none.")
    if spent.estimated:
        lines.append("The cost is an estimate, from tokens and list prices.")
    if spent.notional and spent.billed:
        lines.append(f"{budget.flat_rate_note(spent)}.")
    elif spent.notional:
        lines.append("On a subscription, the cost is what the tokens would have cost.")
    if spent.partial and spent.cost is not None:
        lines.append("Some of the cost is unknown, so the true sum may be higher.")
    return lines


def _gist(run: Run, lap: Lap) -> str:
    """An account that stands above is not quoted again."""
    account = accounts.of_lap(run, lap) if work_text.is_kept(run, lap) else None
    if account and account.text:
        return "done (see its account)" if lap.claimed else "(see its account)"
    return last_words(run, lap, 100)


def _lap_row(run: Run, lap: Lap, *, metered: bool) -> tuple[str, ...]:
    found = lap_text.found(lap)
    if lap.charged and lap.undone:
        found += ", sent back" if lap.sent_back else ", undone"
    if lap.advisory:
        found += ", advisory"
    row = [
        "recheck" if lap.recheck else str(lap.number),
        _gist(run, lap),
        found,
        units.duration(lap.seconds + lap.gate_seconds) if lap.result else "",
    ]
    if metered:
        row.append(spend.lap_cost(lap.usage) if lap.result and not lap.recheck else "")
    return tuple(row)

"""Decides what a run does next. The supervisor asks, carries the step out, records it, and asks again.

After a lap the order is: the gate, the stop, a violation that stands, `broken`, `spent`, `stuck`,
a pause, a block, and only then another lap. So success on the last lap is success.
"""

from collections.abc import Sequence

from msgspec import Struct

from loopwatch.core import explain
from loopwatch.core.model import events
from loopwatch.core.model.measurement import Measurement, Violation
from loopwatch.core.model.reasons import ParkReason, Reason
from loopwatch.core.rules import (
    baseline,
    blocks,
    budget,
    comments,
    doubts,
    drafting,
    items,
    on_the_target,
    questions,
    reviewer,
    rollbacks,
    stepping_in,
    verdicts,
)
from loopwatch.core.state.dialogue import AskedQuestion
from loopwatch.core.state.run import ACTIVE, Lap, Run

CRASHES_BEFORE_BROKEN = 3


class Rest(Struct, frozen=True):
    """There is nothing to do until a person answers, so the supervisor exits."""


class StayPaused(Struct, frozen=True):
    """The run is paused, so the supervisor stays and takes requests."""


class Note(Struct, frozen=True):
    """The decision is the whole step."""

    event: events.Event


class Wait(Struct, frozen=True):
    agent: int
    until: float


class StartLap(Struct, frozen=True):
    agent: int
    item: str | None
    purpose: events.LapPurpose = "work"


class RollBack(Struct, frozen=True):
    parked: str | None = None  # Why the lap's item is set aside, if it is.
    reason: ParkReason = "stuck"
    since: int | None = None  # The first attempt to undo, where that is not the first after the checkpoint.


class RestoreTree: ...


class RevertDoubts: ...


class EndRun: ...


class VerifyForArchive: ...


class PrepareTree: ...


class MeasureBaseline: ...


class RemeasureBaseline: ...


class StartRecheck: ...


class GateLap: ...


class TryStop: ...


class CommitLap: ...


class ReadDraft: ...


class AdoptDraft: ...


Step = (
    Rest
    | StayPaused
    | Note
    | Wait
    | StartLap
    | RollBack
    | RestoreTree
    | RevertDoubts
    | EndRun
    | VerifyForArchive
    | PrepareTree
    | MeasureBaseline
    | RemeasureBaseline
    | StartRecheck
    | GateLap
    | TryStop
    | CommitLap
    | ReadDraft
    | AdoptDraft
    | reviewer.ReviewWork
)


def next_step(run: Run, now: float, elsewhere: float = 0.0) -> Step:
    """`elsewhere` is what the other loops of its graph have spent."""
    if run.trees.restoring:
        return RestoreTree()
    if doubts.revert_is_due(run):
        return RevertDoubts()
    if run.pending.stop:
        return EndRun()
    if run.pending.archive:
        return VerifyForArchive()
    if run.status not in ACTIVE:
        return Rest()
    if run.status == "paused":
        return StayPaused()
    if run.preparation.conflicts:
        return _escalate(run, now, "stuck", explain.conflict(run))
    if not run.preparation.finished:
        return PrepareTree()
    if run.baseline is None:
        return MeasureBaseline()
    if baseline.is_outdated(run):
        return RemeasureBaseline()
    return _after_the_baseline(run, now, elsewhere)


def _after_the_baseline(run: Run, now: float, elsewhere: float) -> Step:
    lap = run.last
    if lap and lap.phase != "gated":
        return GateLap()
    if drafting.is_under_way(run):
        return _drafting_step(run, now, elsewhere)
    if run.pending.recheck:
        return StartRecheck()
    step = _follow_up(run, now) or _with_nothing_to_start(run, now) or halt(run, now, elsewhere)
    return step or go_on(run, now)


def _follow_up(run: Run, now: float) -> Step | None:
    """Returns what the last lap's gate calls for, unless a person has dealt with that lap."""
    lap = run.last
    if lap is None or lap.answered or lap.rewound:
        return None
    step = after_gate(run, lap, now)
    if step is None:
        return None
    rests_on_the_gate = isinstance(step, TryStop | CommitLap) or verdicts.stop_is_clean(lap)
    if run.review.stale and rests_on_the_gate:
        return StartRecheck()  # After a kill, the tree may no longer be the one that was measured.
    return step


def _with_nothing_to_start(run: Run, now: float) -> Step | None:
    if not items.nothing_to_start(run) or _needs_a_lap_of_its_own(run):
        return None
    if run.last is None:
        return StartRecheck()  # It gives the person a measured tree to approve.
    return _escalate(run, now, "unconfirmed", explain.NOTHING_OPEN)


def _drafting_step(run: Run, now: float, elsewhere: float) -> Step:
    match drafting.stage(run):
        case "read":
            return ReadDraft()
        case "adopt":
            return AdoptDraft()
        case "ask" if asked := drafting.question(run):
            return Note(events.Escalated(now, "asked", asked.question.text, run.trees.latest))
    return halt(run, now, elsewhere) or go_on(run, now)


def _escalate(run: Run, now: float, reason: Reason, why: str) -> Note:
    if unreadable := explain.unreadable(run.last):
        why = f"{why} {unreadable}"
    return Note(events.Escalated(now, reason, why, run.trees.latest or None))


def after_gate(run: Run, lap: Lap, now: float, *, may_stop: bool = True) -> Step | None:
    """Returns what a gated lap calls for. None lets the loop go on."""
    if lap.sent_back:  # `merge_queue` has settled what becomes of its item.
        return _halt_for_a_broken_check(run, lap, now)
    if _a_lap_is_owed(run) or run.has_open_items:  # A person may have added one since the stop was tried.
        may_stop = False
    if may_stop and _stop_is_due(run, lap):
        return TryStop()
    if reviewer.must_undo(run, lap):
        return RollBack()
    if _commit_is_due(run, lap):
        return CommitLap()
    if review := reviewer.due(run, lap, now):
        return review
    step = _toward_the_end(run, lap, now) if may_stop else None
    return step or _for_what_went_wrong(run, lap, now)


def _stop_is_due(run: Run, lap: Lap) -> bool:
    return lap.confirmation is None and not lap.rolled_back and verdicts.goal_in_sight(run, lap)


def _commit_is_due(run: Run, lap: Lap) -> bool:
    return run.settings.gate.commit and lap.verdict == "verified" and not lap.committed


def _toward_the_end(run: Run, lap: Lap, now: float) -> Step | None:
    """Ends the run on a clean stop, once the reviewer's findings have had their lap."""
    if verdicts.stop_is_clean(lap):
        if reviewer.to_mend(run, now):
            return go_on(run, now)
        return _end_of_stop(run, lap, now)
    # Whatever became of the findings, even if their agent met a limit, the run ends as it would have.
    if lap.confirmation is None and reviewer.left_the_stop(run, lap):
        return StartRecheck()
    return None


def _for_what_went_wrong(run: Run, lap: Lap, now: float) -> Step | None:
    """Rolls a lap back, parks its item or escalates. None lets the loop go on."""
    return (
        _for_a_standing_violation(run, lap, now)
        or _halt_for_a_broken_check(run, lap, now)
        or _wait_for_an_answer(run, lap, now)
        or _for_a_failure(run, lap)
    )


def _for_a_standing_violation(run: Run, lap: Lap, now: float) -> Step | None:
    if lap.block or lap.rolled_back:
        return None
    kind = verdicts.gravest_kind(_standing_violations(run, lap))
    if kind is None:
        return None
    if items.can_park(run, lap) and not _left_by_parking(run, lap):
        return RollBack(parked=explain.violations(run.open_violations), reason=kind)
    return _escalate(run, now, kind, explain.violation_stands(run))


def _for_a_failure(run: Run, lap: Lap) -> Step | None:
    if items.should_park(run, lap):
        if asked := questions.latest_open(run, lap.item):
            return _park_for(asked)
        return RollBack(parked=explain.parking(run, lap))
    if lap.charged and not lap.rolled_back and rollbacks.is_due(run, lap):
        first = rollbacks.first_to_undo(run)
        return RollBack(since=first.attempt if first else None)
    return None


def _halt_for_a_broken_check(run: Run, lap: Lap, now: float) -> Step | None:
    if lap.violations:
        return None
    for check in lap.checks:
        if check.cannot_run:
            return _escalate(run, now, "broken", explain.cannot_run(check))
    for check in lap.checks:
        if check.outage:
            return _escalate(run, now, "broken", explain.outage(check))
    return None


def work_is_at_stake(run: Run, lap: Lap) -> bool:
    """Tells whether a red check would have this lap's work rolled back, or its item parked."""
    if not lap.charged or run.source.runs_unasked:
        return False
    if run.settings.gate.on_fail == "rollback" or lap.assignment:
        return True
    if not items.can_park(run, lap):
        return False
    assert lap.item
    is_last_attempt = run.plan[lap.item].failures + 1 >= items.ATTEMPTS_BEFORE_PARKING
    return is_last_attempt or _is_one_short(run.progress.stalled_laps, run.budget.stalled_laps)


def _is_one_short(laps: int, limit: int | None) -> bool:
    """Tells whether one more such lap would reach the limit."""
    if not limit:
        return False
    return laps + 1 >= limit


def _a_lap_is_owed(run: Run) -> bool:
    """Tells whether a person has said something that the agent must see before the run may end."""
    return _needs_a_lap_of_its_own(run) or bool(questions.owed(run))


def _needs_a_lap_of_its_own(run: Run) -> bool:
    """Tells whether comments wait, or a branch to catch up with. Their lap is for no item."""
    return bool(comments.owed(run) or on_the_target.catch_up_owed(run))


def _wait_for_an_answer(run: Run, lap: Lap, now: float) -> Step | None:
    asked = questions.holding(run, lap)
    if asked is None:
        return None
    if items.can_park(run, lap):
        return _park_for(asked)
    if comments.owed(run) or run.has_open_items:
        return None  # The comments or the plan's items decide whether anything can move.
    return _escalate(run, now, "asked", questions.as_sentence(asked))


def _park_for(asked: AskedQuestion) -> RollBack:
    return RollBack(parked=questions.why_parked(asked), reason="asked")


def _end_of_stop(run: Run, lap: Lap, now: float) -> Step:
    oracle = lap.oracle
    if oracle and oracle.cannot_run:
        return _escalate(run, now, "broken", f"The oracle cannot run: {oracle.detail}")
    if oracle and not oracle.passed:
        return _escalate(run, now, "oracle", "The checks are green, but the oracle disagrees.")
    witnesses = verdicts.witnesses(run, lap)
    left_to_a_person = comments.untouched(run) or doubts.unsettled(run) or questions.open_questions(run)
    if witnesses and not left_to_a_person:
        return Note(events.Confirmed(now, by=witnesses))
    return _escalate(run, now, "unconfirmed", explain.unconfirmed(run, lap))


def _standing_violations(run: Run, lap: Lap) -> Sequence[Violation]:
    """Returns the violations that the agent was told of and left, or that a person's recheck found."""
    if lap.recheck or not run.open_violations:
        return run.open_violations
    before = _lap_before(run)
    if before and _was_set_aside(before):
        return _left_by_parking(run, lap)  # Any other was made anew, and for this item a first time.
    return verdicts.left_standing(run, before)


def _was_set_aside(lap: Lap) -> bool:
    return lap.rolled_back and bool(lap.item)


def _lap_before(run: Run) -> Lap | None:
    return next((earlier for earlier in reversed(run.laps[:-1]) if not earlier.block), None)


def _left_by_parking(run: Run, lap: Lap) -> tuple[Violation, ...]:
    """Returns the violations that setting an item aside could not undo.

    They would park every item in turn.
    """
    before = _lap_before(run)
    if before is None or not _was_set_aside(before) or lap.measurement is None:
        return ()
    blamed = {violation.path for violation in before.violations if violation.path}
    untouched = blamed - {change.path for change in lap.measurement.work}
    return tuple(violation for violation in run.open_violations if violation.path in untouched)


def halt(run: Run, now: float, elsewhere: float = 0.0) -> Step | None:
    """Escalates if no further lap may start, for the gravest reason that applies."""
    spent = budget.exhausted(run, now, elsewhere)
    is_dead_end = items.is_dead_end(run) and not _a_lap_is_owed(run)
    must_halt = bool(spent) or is_dead_end or run.at_idle_limit or run.at_stall_limit
    if not must_halt:
        return _halt_for_crashes(run, now, after=CRASHES_BEFORE_BROKEN)
    if step := _halt_for_a_violation(run, now) or _halt_for_crashes(run, now, after=1):
        return step
    if is_dead_end:
        return _escalate(run, now, items.gravest_reason(run), explain.dead_end(run))
    if spent:
        return _escalate(run, now, "spent", explain.spent(run, spent, now, elsewhere))
    if asked := questions.latest_open(run, None):
        return _escalate(run, now, "asked", questions.as_sentence(asked))
    return _escalate(run, now, "stuck", explain.stuck(run, idle=run.at_idle_limit))


def _halt_for_a_violation(run: Run, now: float) -> Step | None:
    """Even a new violation counts here, since there is no lap left in which to tell the agent."""
    if run.last is None or run.last.answered:
        return None
    if kind := verdicts.gravest_kind(run.open_violations):
        return _escalate(run, now, kind, explain.violation_stands(run))
    return None


def _halt_for_crashes(run: Run, now: float, *, after: int) -> Step | None:
    if run.last and run.last.cut == "silent":
        after = 1  # It hung, and another try would take minutes too.
    if run.progress.crashes >= after:
        return _escalate(run, now, "broken", explain.crashing(run))
    return None


def go_on(run: Run, now: float) -> Step:
    """Starts the next lap, or the pause or the wait that comes before it."""
    if reached := blocks.allowance_reached(run, now):
        return Note(reached)
    if blocks.no_agent_is_left(run, now):
        return _escalate(run, now, "blocked", explain.blocked(run, now))
    has_findings = bool(reviewer.to_mend(run, now))
    if pause := _pause(run, now, has_findings=has_findings):
        return Note(pause)
    agent = blocks.free_agent(run, now)
    if agent is None:
        return _wait_for_an_agent(run, now)
    return _start_lap(run, agent, has_findings=has_findings)


def _pause(run: Run, now: float, *, has_findings: bool) -> events.PauseBegan | None:
    if run.pending.pause:
        return events.PauseBegan(now, run.pending.pause)
    lap = run.last
    if lap and lap.recheck and not lap.answered:
        goes_on = has_findings or items.goes_on_after_recheck(run)
        if not goes_on:
            return events.PauseBegan(now, f"the recheck found: {explain.finding(lap)}")
    visit = stepping_in.open_visit(run)
    if visit and visit.item is None:
        return events.PauseBegan(now, stepping_in.why_held(visit), for_visit=True)
    return None


def _wait_for_an_agent(run: Run, now: float) -> Step:
    agent = blocks.agent_to_wait_for(run, now)
    assert agent is not None
    if run.status != "blocked" or run.backoff.waiting_for != agent:
        return Note(events.WaitStarted(now, agent))
    return Wait(agent, until=run.backoff.agents[agent].until or now)


def _start_lap(run: Run, agent: int, *, has_findings: bool) -> StartLap:
    if drafting.is_under_way(run):
        return StartLap(agent, item=None, purpose="plan")
    if has_findings:
        return StartLap(agent, item=None, purpose="findings")
    if _needs_a_lap_of_its_own(run):
        return StartLap(agent, item=None)
    entry = items.next_item(run)
    return StartLap(agent, item=entry.item.id if entry else None)


def _is_last_chance(run: Run, now: float) -> bool:
    """Tells whether one more lap that brings nothing would halt the run."""
    return (
        _is_one_short(run.progress.idle_laps, run.budget.idle_laps)
        or _is_one_short(run.progress.stalled_laps, run.budget.stalled_laps)
        or bool(budget.exhausted(run, now))
    )


def reusable(run: Run, lap: Lap, now: float) -> Measurement | None:
    """Returns the results of the lap before, if they may stand for this one when its tree is unchanged.

    They never do on a claim, nor before a stop or an escalation.
    """
    if len(run.laps) < 2 or not run.settings.gate.diff:
        return None
    may_be_a_claim = lap.claimed or bool(run.plan)  # A tick is a claim.
    if may_be_a_claim or lap.recheck or _is_last_chance(run, now):
        return None
    previous = run.laps[-2]
    if not _was_uneventful(run, previous):
        return None
    return previous.measurement


def _was_uneventful(run: Run, lap: Lap) -> bool:
    """Tells whether a lap was measured alone, led to nothing, and has had no request since."""
    if lap.advisory or lap.violations or lap.confirmation or verdicts.goal_reached(run, lap):
        return False
    if run.answers and run.answers[-1].at >= (lap.ended_at or 0):
        return False  # The request may have changed the settings or the tree.
    return not lap.answered


def after_archive_check(run: Run, lap: Lap, now: float) -> events.Event:
    """Decides whether a run is archived.

    Only what was measured just now counts. How the run ended, and on whose word, does not.
    """
    assert lap.measurement
    oracle = lap.oracle
    if lap.measurement.missing_files or not verdicts.stop_is_clean(lap):
        miss = explain.finding(lap)
    elif oracle and not oracle.passed:
        miss = "the oracle cannot run" if oracle.cannot_run else "the oracle disagrees"
    elif doubts.unsettled(run):
        miss = "the checks are green, but the files have changed in a way that raises a doubt"
    else:
        return events.Archived(now, lap.measurement.snapshot)
    return events.Escalated(now, "regressed", f"Nothing was filed: {miss}.", run.trees.latest)

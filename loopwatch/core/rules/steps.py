"""Decides what a run does next. The supervisor asks, carries the step out, records it, and asks again.

After a lap the order is: the gate, the stop, a violation that stands, `broken`, `spent`, `stuck`,
a pause, a block, and only then another lap. So success on the last lap is success.
"""

from msgspec import Struct

from loopwatch.core import explain
from loopwatch.core.model import events
from loopwatch.core.model.measurement import Measurement, Violation
from loopwatch.core.model.reasons import REASONS, ParkReason, Reason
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
    stepping_in,
    verdicts,
)
from loopwatch.core.state.dialogue import AskedQuestion
from loopwatch.core.state.run import ACCEPTED, ACTIVE, Lap, Run, subjects

CRASHES_BEFORE_BROKEN = 3
_MOST_QUOTED = 3  # Of the open questions, in the reason for a halt.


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
    if lap and not lap.answered and not lap.rewound and (step := after_gate(run, lap, now)):
        # After a kill, the tree may no longer be the one that was measured.
        rests_on_the_gate = isinstance(step, TryStop | CommitLap) or verdicts.stop_is_clean(lap)
        return StartRecheck() if run.review.stale and rests_on_the_gate else step
    if items.nothing_to_start(run) and not (comments.owed(run) or on_the_target.catch_up_owed(run)):
        # The recheck gives the person a measured tree to approve.
        return _escalate(run, now, "unconfirmed", explain.NOTHING_OPEN) if lap else StartRecheck()
    return halt(run, now, elsewhere) or go_on(run, now)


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
    if lap.sent_back:  # `merge_queue` has settled what becomes of its item.
        return _check_is_out_of_order(run, lap, now)
    # A person may have added an item since the stop was tried.
    may_stop = may_stop and not _a_lap_is_owed(run) and all(entry.closed for entry in run.items)
    if may_stop and lap.confirmation is None and not lap.rolled_back and verdicts.goal_in_sight(run, lap):
        return TryStop()
    if reviewer.must_undo(run, lap):
        return RollBack()
    if run.settings.gate.commit and lap.verdict == "verified" and not lap.committed:
        return CommitLap()
    if step := _for_the_reviewer(run, lap, now, may_stop=may_stop):
        return step
    if may_stop and verdicts.stop_is_clean(lap):
        return _end_of_stop(run, lap, now)
    return _for_what_went_wrong(run, lap, now)


def _for_what_went_wrong(run: Run, lap: Lap, now: float) -> Step | None:
    """Rolls a lap back, parks its item or escalates. None lets the loop go on."""
    standing = None if lap.block or lap.rolled_back else _standing_kind(run, lap)
    if standing:
        if items.can_park(run, lap) and not _left_by_parking(run, lap):
            return RollBack(explain.violations(run.open_violations), standing)
        return _escalate(run, now, standing, explain.violation_stands(run))
    if step := _check_is_out_of_order(run, lap, now):
        return step
    if step := _wait_for_an_answer(run, lap, now):
        return step
    if items.should_park(run, lap):
        if asked := questions.latest_open(run, lap.item):
            return _park_for(asked)
        return RollBack(parked=explain.parking(run, lap))
    has_failed = lap.verdict == "failed" and lap.charged and not lap.rolled_back
    if has_failed and run.settings.gate.on_fail == "rollback":
        return RollBack()
    return None


def _check_is_out_of_order(run: Run, lap: Lap, now: float) -> Step | None:
    missing = [check for check in lap.checks if check.cannot_run]
    if missing and not lap.violations:
        return _escalate(run, now, "broken", explain.cannot_run(missing[0]))
    down = [check for check in lap.checks if check.outage]
    if down and not lap.violations:
        return _escalate(run, now, "broken", explain.outage(down[0]))
    return None


def _for_the_reviewer(run: Run, lap: Lap, now: float, *, may_stop: bool) -> Step | None:
    if review := reviewer.due(run, lap, now):
        return review
    if not may_stop:
        return None
    if verdicts.stop_is_clean(lap):
        return go_on(run, now) if reviewer.to_mend(run, now) else None
    # Whatever became of the findings, even if their agent met a limit, the run ends as it would have.
    return StartRecheck() if reviewer.left_the_stop(run, lap) and lap.confirmation is None else None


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
    return is_last_attempt or run.progress.stalled_laps + 1 >= (run.budget.stalled_laps or float("inf"))


def _a_lap_is_owed(run: Run) -> bool:
    """Tells whether a person has said something that the agent must see before the run may end."""
    return bool(comments.owed(run) or questions.owed(run) or on_the_target.catch_up_owed(run))


def _wait_for_an_answer(run: Run, lap: Lap, now: float) -> Step | None:
    asked = questions.holding(run, lap)
    if asked is None:
        return None
    if items.can_park(run, lap):
        return _park_for(asked)
    if comments.owed(run) or not all(entry.closed for entry in run.items):
        return None  # The comments or the plan's items decide whether anything can move.
    return _escalate(run, now, "asked", questions.as_sentence(asked))


def _park_for(asked: AskedQuestion) -> RollBack:
    return RollBack(questions.why_parked(asked), "asked")


def _end_of_stop(run: Run, lap: Lap, now: float) -> Step:
    oracle = lap.oracle
    if oracle and oracle.cannot_run:
        return _escalate(run, now, "broken", f"The oracle cannot run: {oracle.detail}")
    if oracle and not oracle.passed:
        return _escalate(run, now, "oracle", "The checks are green, but the oracle disagrees.")
    by = verdicts.witnesses(run, lap)
    left_to_a_person = comments.untouched(run) or doubts.unsettled(run) or questions.open_questions(run)
    if by and not left_to_a_person:
        return Note(events.Confirmed(now, by))
    return _escalate(run, now, "unconfirmed", explain.unconfirmed(run, lap))


def _standing_kind(run: Run, lap: Lap) -> ParkReason | None:
    """Returns the kind of a violation that the agent was told of, or that a person's recheck found."""
    standing = run.open_violations
    if standing and not lap.recheck:
        before = _lap_before(run)
        told: set[str] = set()
        for violation in before.violations if before else ():
            told.update(subjects(violation))
        standing = tuple(violation for violation in standing if told.intersection(subjects(violation)))
        if before and before.rolled_back and before.item:
            standing = _left_by_parking(run, lap)  # Any other was made anew, and for this item a first time.
    return max((violation.kind for violation in standing), key=lambda kind: kind == "tampered", default=None)


def _lap_before(run: Run) -> Lap | None:
    return next((earlier for earlier in reversed(run.laps[:-1]) if not earlier.block), None)


def _left_by_parking(run: Run, lap: Lap) -> tuple[Violation, ...]:
    """Returns the violations that setting an item aside could not undo.

    They would park every item in turn.
    """
    before = _lap_before(run)
    if before is None or not (before.rolled_back and before.item) or lap.measurement is None:
        return ()
    blamed = {violation.path for violation in before.violations if violation.path}
    untouched = blamed - {change.path for change in lap.measurement.work}
    return tuple(violation for violation in run.open_violations if violation.path in untouched)


def halt(run: Run, now: float, elsewhere: float = 0.0) -> Step | None:
    limits = run.budget
    spent = budget.exhausted(run, now, elsewhere)
    idle = limits.idle_laps is not None and run.progress.idle_laps >= limits.idle_laps
    stalled = limits.stalled_laps is not None and run.progress.stalled_laps >= limits.stalled_laps
    dead_end = items.is_dead_end(run) and not _a_lap_is_owed(run)
    halting = spent or idle or stalled or dead_end
    if halting and run.last and not run.last.answered and (violations := run.open_violations):
        # There is no lap left in which to tell the agent.
        is_tampering = any(violation.kind == "tampered" for violation in violations)
        kind: Reason = "tampered" if is_tampering else "drift"
        return _escalate(run, now, kind, explain.violation_stands(run))
    hung = run.last is not None and run.last.cut == "silent"  # Another try would take minutes too.
    if run.progress.crashes >= (1 if halting or hung else CRASHES_BEFORE_BROKEN):
        return _escalate(run, now, "broken", explain.crashing(run))
    if spent and not dead_end:
        return _escalate(run, now, "spent", explain.spent(run, spent, now, elsewhere))
    if dead_end:
        why = explain.dead_end(run, explain.plan_summary(run))
        why = " ".join([why, *map(questions.as_sentence, questions.open_questions(run)[:_MOST_QUOTED])])
        return _escalate(run, now, items.gravest_reason(run), why)
    if halting and (asked := questions.latest_open(run, None)):
        return _escalate(run, now, "asked", questions.as_sentence(asked))
    if halting:
        return _escalate(run, now, "stuck", explain.stuck(run, idle=idle))
    return None


def go_on(run: Run, now: float) -> Step:
    if reached := blocks.allowance_reached(run, now):
        return Note(reached)
    agent = blocks.free_agent(run, now)
    wait_for = blocks.agent_to_wait_for(run, now)
    if blocks.no_agent_is_left(run, now):
        return _escalate(run, now, "blocked", explain.blocked(run, now))
    if run.pending.pause:
        return Note(events.PauseBegan(now, run.pending.pause))
    findings = reviewer.to_mend(run, now)
    after_a_recheck = run.last is not None and run.last.recheck and not run.last.answered
    if run.last and after_a_recheck and not (findings or items.goes_on_after_recheck(run)):
        return Note(events.PauseBegan(now, f"the recheck found: {explain.finding(run.last)}"))
    if (visit := stepping_in.open_visit(run)) and visit.item is None:
        return Note(events.PauseBegan(now, stepping_in.why_held(visit), for_visit=True))
    if agent is not None:
        return _start_lap(run, agent, has_findings=bool(findings))
    assert wait_for is not None
    if run.status != "blocked" or run.backoff.waiting_for != wait_for:
        return Note(events.WaitStarted(now, wait_for))
    return Wait(wait_for, run.backoff.agents[wait_for].until or now)


def _start_lap(run: Run, agent: int, *, has_findings: bool) -> StartLap:
    if drafting.is_under_way(run):
        return StartLap(agent, None, "plan")
    if has_findings:
        return StartLap(agent, None, "findings")
    if comments.owed(run) or on_the_target.catch_up_owed(run):
        return StartLap(agent, None)  # Comments get a lap of their own, and so does catching up.
    entry = items.next_item(run)
    return StartLap(agent, entry.item.id if entry else None)


def _is_last_chance(run: Run, now: float) -> bool:
    """Tells whether one more lap that brings nothing would halt the run."""
    limits = run.budget
    if limits.idle_laps and run.progress.idle_laps + 1 >= limits.idle_laps:
        return True
    if limits.stalled_laps and run.progress.stalled_laps + 1 >= limits.stalled_laps:
        return True
    return bool(budget.exhausted(run, now))


def reusable(run: Run, lap: Lap, now: float) -> Measurement | None:
    """Returns the results that an unchanged tree may reuse: never on a claim, nor before a stop or an
    escalation.
    """
    if len(run.laps) < 2:
        return None
    previous = run.laps[-2]
    if previous.measurement is None or previous.answered or previous.confirmation or previous.advisory:
        return None
    if lap.claimed or lap.recheck or not run.settings.gate.diff or verdicts.goal_reached(run, previous):
        return None
    if run.plan or (run.answers and run.answers[-1].at >= (previous.ended_at or 0)):
        return None  # A tick is a claim, and a request may have changed the settings or the tree.
    if previous.violations or _is_last_chance(run, now):
        return None
    return previous.measurement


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


def exit_code(run: Run) -> int:
    """Returns the exit code of a run that has come to rest. One that is still queued is held by another."""
    if run.status in ACCEPTED:
        return 0
    if run.status == "waiting" and run.reason:
        return REASONS[run.reason].exit_code
    if run.status == "interrupted" and run.bug:
        return 70
    return 5


def exit_code_of_all(runs: list[Run]) -> int:
    """Returns the exit code of the run that holds a graph up. `runs` has the upstream ones first."""
    held = [run for run in runs if run.status not in ACCEPTED]
    return exit_code(min(held, key=lambda run: run.status == "queued")) if held else 0

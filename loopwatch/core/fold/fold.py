"""Applies each event to a run's state. The opening of `loopwatch.core` explains the whole machine.

Live view, attach, replay and recovery all come through `apply`. The other modules here hold the parts of it
that concern requests, plans, doubts, reviews and questions.
"""

from msgspec.structs import replace

from loopwatch.base.text import count
from loopwatch.core.fold import (
    assignments,
    ledger,
    plan_items,
    questions_and_visits,
    session_turns,
    transitions,
)
from loopwatch.core.fold.granted import caught_up, granted
from loopwatch.core.fold.transitions import move
from loopwatch.core.model import commands, events
from loopwatch.core.model.settings import Budget
from loopwatch.core.model.usage import AgentResult, Block, Usage
from loopwatch.core.rules import verdicts
from loopwatch.core.rules.blocks import backoff_for
from loopwatch.core.state.dialogue import SecondOpinion
from loopwatch.core.state.parts import AgentBackoff, Escalation, Rollback
from loopwatch.core.state.run import Lap, Run, Status


def begin(created: events.RunCreated) -> Run:
    settings = created.settings
    status: Status = "queued" if created.graph or created.follows else "running"
    run = Run(
        created=created,
        settings=settings,
        budget=settings.budget,
        status=status,
        updated_at=created.at,
        protection=created.protection,
    )
    run.digest = created.origin.digest
    run.external.loop = created.loop
    run.external.hold = created.hold
    run.preparation.finished = not (settings.setup or settings.after or created.whole_worktree)
    return run


def apply(run: Run, event: events.Event) -> None:
    if isinstance(event, events.WorkLanded):
        run.landings.append(event.landing)  # The run itself is no newer for it.
        return
    run.updated_at = event.at
    match event:
        case events.LapStarted():
            _lap_started(run, event)
        case events.LapEnded():
            _lap_ended(run, run.laps[-1], event)
        case events.LapGated():
            _lap_gated(run, run.laps[-1], event)
        case events.ItemAssigned():
            assignments.assigned(run, event)
        case events.AssignmentEnded():
            assignments.ended(run, event)
        case events.ItemReturned():
            assignments.returned(run, run.laps[-1], event)
        case events.StopTried():
            _stop_tried(run, run.laps[-1], event)
        case events.RequestGranted():
            granted(run, event)
        case events.SupervisorStarted():
            run.pid = event.pid
        case events.SupervisorLost():
            move(run, transitions.INTERRUPT)
            run.note = event.why
            run.bug = event.bug
            run.external.held = False
        case events.UpstreamMerged():
            run.preparation.merged = True
            run.preparation.conflicts = event.conflicts
        case events.TreePrepared():
            run.preparation.finished = True
            run.preparation.notes = event.notes
            run.preparation.services = event.services
        case events.PortDropped():
            run.preparation.port_dropped_for = event.command
        case events.BaselineMeasured():
            _baseline_measured(run, event)
        case events.BaselineCut():
            run.spent = run.spent.plus(Usage(), event.seconds)
        case events.BaselineRemeasured():
            _baseline_remeasured(run, event)
        case events.PersonEdited():
            _person_edited(run, event)
        case events.BacklogRead():
            plan_items.backlog_read(run, event)
        case events.DraftRead():
            plan_items.draft_read(run, event)
            if event.question:
                questions_and_visits.question_asked(run, run.laps[-1], event.question)
        case events.DraftAdopted():
            plan_items.draft_adopted(run, event)
        case events.ReviewStarted():
            run.reviews.append(SecondOpinion(event))
        case events.ReviewEnded():
            questions_and_visits.review_ended(run, event)
        case events.Noticed():
            run.notices.append(event.notice)
        case events.DoubtRaised():
            ledger.raised(run, event)
        case events.DoubtLapsed():
            run.doubts.raised.discard(event.id)
        case events.DoubtsReverted():
            ledger.reverted(run, event)
        case events.LapCommitted():
            _lap_committed(run, run.laps[-1], event)
        case events.BranchMerged():
            caught_up(run, event.caught_up)
            run.laps[-1].reference, run.laps[-1].caught_up = run.trees.reference, run.trees.caught_up
        case events.RolledBack():
            _rolled_back(run, run.laps[-1], event)
        case events.TreeRestored():
            _tree_restored(run, event)
        case events.AllowanceReached():
            block = Block("allowance", event.why, event.resets_at)
            run.backoff.agents[event.agent] = AgentBackoff(block, event.resets_at, event.at)
            run.backoff.allowances_reached.append((event.agent, event.resets_at))
        case events.WaitStarted():
            move(run, transitions.BLOCK)
            run.backoff.waiting_for = event.agent
        case events.WaitEnded():
            move(run, transitions.WORK)
            run.backoff.agents.pop(event.agent, None)
        case events.PauseBegan():
            move(run, transitions.PAUSE)
            run.note = event.why
            run.conversation.paused_for_visit = event.for_visit
        case events.VisitLost():
            questions_and_visits.stepped_out(run, commands.StepOut(), event.at)
        case events.Escalated():
            _escalated(run, event)
        case events.Confirmed():
            move(run, transitions.CONFIRM)
            run.confirmed_by = event.by
            run.trees.final = run.laps[-1].after
        case events.Stopped():
            move(run, transitions.STOP)
            run.pending.stop = False
            run.trees.latest = event.snapshot or run.trees.latest
            run.external.handed_over = event.handed_over
        case events.PlanMoved():
            run.settings = replace(run.settings, plan=event.to)
        case events.AgentSeen():
            run.settings = replace(run.settings, agent=replace(run.settings.agent, name=event.name))
        case events.LoopHeld():
            run.external.held = event.held
        case events.LoopEnded():
            _loop_ended(run, event)
        case events.EscalationLapsed():
            move(run, transitions.GO_ON)
        case events.TurnEnded():
            session_turns.turn_ended(run, event.at)
        case events.Archived():
            run.archived = True
            run.pending.archive = False


def _baseline_measured(run: Run, event: events.BaselineMeasured) -> None:
    run.baseline = event.baseline
    unconfined = [check.command for check in event.baseline.unconfined]
    run.protection = replace(run.protection, unconfined=(*run.protection.unconfined, *unconfined))
    run.trees.head = event.head
    run.spent = run.spent.plus(Usage(), event.seconds)
    run.trees.first = run.review.read_snapshot = event.settled
    run.trees.latest = run.trees.reference = run.trees.checkpoint = event.settled
    plan_items.plan_pinned(run, event)
    run.progress.seen = {""}
    run.progress.results = verdicts.results(run, event.baseline.checks, event.baseline.done)


def _baseline_remeasured(run: Run, event: events.BaselineRemeasured) -> None:
    run.baseline, run.remeasured_with = event.baseline, run.settings
    run.spent = run.spent.plus(Usage(), event.seconds)
    run.review.oracle_edited = False
    # The last gate ran the former commands, so no stop may rest on it.
    run.review.stale = True


def _person_edited(run: Run, event: events.PersonEdited) -> None:
    run.review.edited.update(event.paths)
    run.review.shared_edits.update(event.shared)
    run.review.stale = run.review.stale or not set(event.paths) <= {run.settings.state}
    run.trees.latest = event.snapshot
    run.trees.reference = event.reference
    run.trees.checkpoint = event.checkpoint
    if event.mid_lap:
        run.laps[-1].before = event.snapshot
        run.laps[-1].reference = event.reference


def _lap_started(run: Run, event: events.LapStarted) -> None:
    if run.external.turn and not event.recheck:
        session_turns.lap_started(run, run.external.turn)
    # A recheck is not a new lap, so it shares the number of the last one.
    number = run.spent.laps if event.recheck else run.spent.laps + 1
    lap = Lap(
        attempt=event.attempt, number=number, started_at=event.at, before=event.snapshot, agent=event.agent
    )
    lap.session = event.session
    lap.item = event.item
    lap.recheck = event.recheck
    lap.purpose = event.purpose
    lap.mends = event.mends
    lap.reference = run.trees.reference
    lap.caught_up = run.trees.caught_up
    lap.parent = next((earlier for earlier in reversed(run.laps) if not earlier.rewound), None)
    if event.recheck:
        lap.result = AgentResult()
        lap.ended_at = event.at
    elif event.assignment:
        _lap_ended(run, lap, replace(assignments.merging(run, lap, event.assignment), at=event.at))
    else:
        lap.messages = run.pending.take_messages(event.item)
        run.backoff.agents.pop(event.agent, None)
        ledger.prompt_sent(run, lap.attempt)
    run.laps.append(lap)
    run.trees.latest = event.snapshot
    lap.past = event.past
    run.external.held = run.external.held and event.recheck
    if not (run.pending.archive or run.escalation):  # An attached loop goes on while its run waits.
        move(run, transitions.WORK)
    run.pending.cut = run.pending.recheck = run.external.lap_over = False


def _loop_ended(run: Run, event: events.LoopEnded) -> None:
    run.external.loop_end = event
    run.external.held = False
    move(run, transitions.JUDGE_LAST_LAP)
    if event.claimed:
        for lap in run.attempts(run.spent.laps)[-1:]:
            lap.claimed = True


def _lap_ended(run: Run, lap: Lap, event: events.LapEnded) -> None:
    lap.result = event.account
    lap.ended_at = event.at
    lap.seconds = event.seconds
    lap.exit_code = event.exit_code
    lap.cut = event.cut
    lap.truncated = event.truncated
    lap.claimed = event.account.claimed and lap.purpose != "plan"
    ledger.lap_ended(run, lap)
    if lap.assignment:  # The rest was counted when its agent ended.
        nothing_more = Usage(cost=None if lap.usage.cost is None else 0.0)
        run.spent = run.spent.plus(nothing_more, 0.0, lap.charged)
    else:
        run.spent = run.spent.plus(lap.usage, event.seconds, lap.charged)
    if lap.past:  # Limits count from the moment of attaching.
        tokens = lap.usage.tokens.total if lap.usage.tokens else None
        cost = lap.usage.billed if run.budget.billed_only else lap.usage.cost
        run.budget = _credited(run.budget, laps=int(lap.charged), cost=cost, tokens=tokens)
        return
    if lap.block or event.cut == "interrupted" or event.account.crash is not None:
        # The model may never have seen them.
        if lap.assignment and lap.item:
            run.pending.keep_for(lap.item, lap.messages)
        else:
            run.pending.messages[:0] = lap.messages
    if _met_a_known_limit(run, lap):
        return
    if lap.block:
        run.backoff.in_a_row += 1
        run.backoff.counts[lap.agent] = run.backoff.counts.get(lap.agent, 0) + 1
        run.backoff.agents[lap.agent] = backoff_for(lap.block, run.backoff.counts[lap.agent], event.at)
    else:
        run.backoff.in_a_row = run.backoff.counts[lap.agent] = 0


def _met_a_known_limit(run: Run, lap: Lap) -> bool:
    """Workers that meet one limit together have met it once, and the wait must not double for each."""
    known = run.backoff.agents.get(lap.agent)
    return bool(lap.assignment and lap.block and known and known.block.cause == lap.block.cause)


def _credited(budget: Budget, **spent: float | None) -> Budget:
    limits = {name: getattr(budget, name) for name in spent}
    return replace(budget, **{name: limit + (spent[name] or 0) for name, limit in limits.items() if limit})


def _lap_gated(run: Run, lap: Lap, event: events.LapGated) -> None:
    measurement = event.measurement
    lap.measurement = measurement
    lap.verdict = event.verdict
    lap.advisory = event.advisory
    lap.plan = event.plan
    lap.credited = event.credited
    lap.taken_back = event.taken_back
    lap.evidence = event.evidence
    lap.item_checks = event.item_checks
    lap.no_change = event.no_change
    lap.gate_seconds = event.seconds
    lap.state_bytes = event.state_bytes
    lap.head = event.head
    run.spent = run.spent.plus(Usage(), event.seconds)
    run.trees.latest = event.settled
    run.review.unreviewed = event.unreviewed
    lap.left = event.settled
    run.review.stale = False
    run.review.reverted.clear()
    ledger.found(run, measurement.doubts)
    if event.question:
        questions_and_visits.question_asked(run, lap, event.question)
    if event.plan and event.plan.error is None:
        plan_items.plan_read(run, lap, event.plan)
    if lap.charged and lap.verdict != "planned" and lap.purpose != "findings":
        _count_lap(run, lap, event)
    lap.false_claim = lap.claimed and (bool(lap.violations) or not verdicts.goal_reached(run, lap))
    if not (verdicts.counts(lap) and verdicts.goal_in_sight(run, lap)):
        _keep_if_verified(run, lap)
    limit = run.budget.unreviewed_lines
    lines = event.unreviewed.added + event.unreviewed.removed
    if limit is not None and lines >= limit and lap.charged:
        run.pending.pause = run.pending.pause or f"{count(lines, 'changed line')} that nobody has read"


def _keep_if_verified(run: Run, lap: Lap) -> None:
    if verdicts.counts(lap):
        run.trees.checkpoint = run.trees.latest


def _count_lap(run: Run, lap: Lap, event: events.LapGated) -> None:
    assert lap.measurement and lap.result
    measurement = lap.measurement
    lap.idle = run.settings.gate.diff and (
        not measurement.work or measurement.fingerprint in run.progress.seen
    )
    run.progress.seen.add(measurement.fingerprint)
    if lap.credited or not lap.idle:
        run.progress.idle_laps = 0
    elif not event.cut_by_person:
        run.progress.idle_laps += 1
    results = verdicts.results(run, measurement.checks, measurement.done)
    if results != run.progress.results:
        run.progress.stalled_laps = run.progress.quiet_laps = 0
    elif event.new_green_work:
        run.progress.stalled_laps = 0
        run.progress.quiet_laps += 1
    elif not event.cut_by_person:
        run.progress.stalled_laps += 1
    run.progress.results = results
    run.progress.crashes = run.progress.crashes + 1 if verdicts.crashed(lap) else 0
    if lap.item in run.plan and not lap.assignment and verdicts.failed_attempt(lap):
        run.plan[lap.item].failures += 1


def _stop_tried(run: Run, lap: Lap, event: events.StopTried) -> None:
    lap.confirmation = event.confirmation
    lap.verdict = event.verdict
    ledger.found(run, event.confirmation.doubts)
    lap.advisory = lap.advisory or event.advisory
    lap.gate_seconds += event.seconds
    run.spent = run.spent.plus(Usage(), event.seconds)
    run.trees.latest = lap.left = event.settled
    _keep_if_verified(run, lap)
    oracle = event.confirmation.oracle
    refuted = oracle is not None and not oracle.passed and not oracle.cannot_run
    lap.false_claim = lap.claimed and (refuted or not verdicts.stop_is_clean(lap))


def _lap_committed(run: Run, lap: Lap, event: events.LapCommitted) -> None:
    lap.committed, lap.commit_error, lap.head = True, event.error, event.commit or lap.head
    if event.settled:  # No stop may rest on the gate from before the hook's changes.
        run.trees.latest = run.trees.checkpoint = lap.left = event.settled
        run.review.stale = True


def _rolled_back(run: Run, lap: Lap, event: events.RolledBack) -> None:
    run.trees.restoring = (event.saved, run.trees.checkpoint)
    rollback = Rollback(lap.attempt, lap.number, lap.number, *run.trees.restoring, event.paths, event.files)
    run.trees.rollbacks.append(rollback)
    for undone in reversed(run.laps):
        if verdicts.counts(undone) or undone.rolled_back:
            break
        undone.rolled_back, rollback.first_lap = True, undone.number
    lap.left = event.saved
    plan_items.plan_rolled_back(run, lap, event)


def _tree_restored(run: Run, event: events.TreeRestored) -> None:
    if run.trees.rewinds and run.trees.restoring == (
        run.trees.rewinds[-1].saved,
        run.trees.rewinds[-1].target,
    ):
        run.trees.rewinds[-1] = replace(run.trees.rewinds[-1], target=event.snapshot)
    run.trees.restoring = None
    run.trees.latest = event.snapshot
    run.trees.restore_problem = event.problem


def _escalated(run: Run, event: events.Escalated) -> None:
    run.escalation = Escalation(
        number=len(run.escalations) + 1,
        reason=event.reason,
        why=event.why,
        at=event.at,
        snapshot=event.snapshot,
    )
    run.escalations.append(run.escalation)
    move(run, transitions.ESCALATE)
    run.pending.archive, run.external.decided_laps = False, len(run.laps)
    if event.reason == "refuted":
        for lap in run.attempts(run.spent.laps)[-1:]:
            lap.false_claim = True

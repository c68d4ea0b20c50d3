"""Applies each event to a run's state. The opening of `loopwatch.core` explains the whole machine.

Live view, attach, replay and recovery all come through `apply`. The other modules here hold the parts of it
that concern laps, requests, plans, doubts, reviews and questions.
"""

from msgspec.structs import replace

from loopwatch.core.fold import (
    assignments,
    laps,
    ledger,
    plan_items,
    questions_and_visits,
    reviews,
    session_turns,
    transitions,
)
from loopwatch.core.fold.granted import granted
from loopwatch.core.fold.transitions import move
from loopwatch.core.model import commands, events
from loopwatch.core.model.usage import Block, Usage
from loopwatch.core.rules import verdicts
from loopwatch.core.state.dialogue import SecondOpinion
from loopwatch.core.state.parts import AgentBackoff, Escalation
from loopwatch.core.state.run import Run, Status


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
    """Has one arm an event, in the order of a run's life."""
    if not isinstance(event, events.WorkLanded):  # The run itself is no newer for a landing.
        run.updated_at = event.at
    match event:
        # Its supervisor, and a person's requests.
        case events.SupervisorStarted():
            run.pid = event.pid
        case events.SupervisorLost():
            _supervisor_lost(run, event)
        case events.RequestGranted():
            granted(run, event)
        case events.Noticed():
            run.notices.append(event.notice)

        # Before the first lap.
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

        # The plan.
        case events.DraftRead():
            _draft_read(run, event)
        case events.DraftAdopted():
            plan_items.draft_adopted(run, event)
        case events.BacklogRead():
            plan_items.backlog_read(run, event)
        case events.PlanMoved():
            run.settings = replace(run.settings, plan=event.to)

        # A lap.
        case events.LapStarted():
            laps.started(run, event)
        case events.BranchMerged():
            laps.branch_merged(run, run.laps[-1], event)
        case events.LapEnded():
            laps.ended(run, run.laps[-1], event)
        case events.LapGated():
            laps.gated(run, run.laps[-1], event)
        case events.StopTried():
            laps.stop_tried(run, run.laps[-1], event)
        case events.LapCommitted():
            laps.committed(run, run.laps[-1], event)
        case events.RolledBack():
            laps.rolled_back(run, run.laps[-1], event)

        # Workers.
        case events.ItemAssigned():
            assignments.assigned(run, event)
        case events.AssignmentEnded():
            assignments.ended(run, event)
        case events.ItemReturned():
            assignments.returned(run, run.laps[-1], event)

        # Between laps.
        case events.PersonEdited():
            _person_edited(run, event)
        case events.TreeRestored():
            _tree_restored(run, event)
        case events.ReviewStarted():
            run.reviews.append(SecondOpinion(event))
        case events.ReviewEnded():
            reviews.reviewer_ended(run, event)
        case events.DoubtRaised():
            ledger.raised(run, event)
        case events.DoubtLapsed():
            run.doubts.raised.discard(event.id)
        case events.DoubtsReverted():
            ledger.reverted(run, event)

        # Waits and pauses.
        case events.AllowanceReached():
            _allowance_reached(run, event)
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

        # A loop that something else runs.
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

        # Endings, and what follows them.
        case events.Escalated():
            _escalated(run, event)
        case events.Confirmed():
            move(run, transitions.CONFIRM)
            run.confirmed_by = event.by
            run.trees.final = run.laps[-1].after
        case events.Stopped():
            _stopped(run, event)
        case events.WorkLanded():
            run.landings.append(event.landing)
        case events.Archived():
            run.archived = True
            run.pending.archive = False


def _supervisor_lost(run: Run, event: events.SupervisorLost) -> None:
    move(run, transitions.INTERRUPT)
    run.note = event.why
    run.bug = event.bug
    run.external.held = False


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
    run.baseline = event.baseline
    run.remeasured_with = run.settings
    run.spent = run.spent.plus(Usage(), event.seconds)
    run.review.oracle_edited = False
    # The last gate ran the former commands, so no stop may rest on it.
    run.review.stale = True


def _draft_read(run: Run, event: events.DraftRead) -> None:
    plan_items.draft_read(run, event)
    if event.question:
        questions_and_visits.question_asked(run, run.laps[-1], event.question)


def _person_edited(run: Run, event: events.PersonEdited) -> None:
    run.review.edited.update(event.paths)
    run.review.shared_edits.update(event.shared)
    if any(path != run.settings.state for path in event.paths):
        run.review.stale = True
    run.trees.latest = event.snapshot
    run.trees.reference = event.reference
    run.trees.checkpoint = event.checkpoint
    if event.mid_lap:
        run.laps[-1].before = event.snapshot
        run.laps[-1].reference = event.reference


def _tree_restored(run: Run, event: events.TreeRestored) -> None:
    trees = run.trees
    if trees.rewinds:
        rewind = trees.rewinds[-1]
        if trees.restoring == (rewind.saved, rewind.target):
            trees.rewinds[-1] = replace(rewind, target=event.snapshot)
    trees.restoring = None
    trees.latest = event.snapshot
    trees.restore_problem = event.problem


def _allowance_reached(run: Run, event: events.AllowanceReached) -> None:
    block = Block("allowance", event.why, event.resets_at)
    run.backoff.agents[event.agent] = AgentBackoff(block, until=event.resets_at, since=event.at)
    run.backoff.allowances_reached.append((event.agent, event.resets_at))


def _loop_ended(run: Run, event: events.LoopEnded) -> None:
    run.external.loop_end = event
    run.external.held = False
    move(run, transitions.JUDGE_LAST_LAP)
    if event.claimed and run.last_attempt:
        run.last_attempt.claimed = True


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
    run.pending.archive = False
    run.external.decided_laps = len(run.laps)
    if event.reason == "refuted" and run.last_attempt:
        run.last_attempt.false_claim = True


def _stopped(run: Run, event: events.Stopped) -> None:
    move(run, transitions.STOP)
    run.pending.stop = False
    run.trees.latest = event.snapshot or run.trees.latest
    run.external.handed_over = event.handed_over

"""The part of `fold` that follows a lap: its start, its agent's end, its gate, and what becomes of it."""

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
from loopwatch.core.fold.transitions import move
from loopwatch.core.model import events
from loopwatch.core.model.landing import CatchUp
from loopwatch.core.model.measurement import Measurement
from loopwatch.core.model.usage import AgentResult, Usage
from loopwatch.core.rules import verdicts
from loopwatch.core.rules.blocks import backoff_for
from loopwatch.core.rules.budget import reached
from loopwatch.core.state.parts import Rollback
from loopwatch.core.state.run import Lap, Run


def started(run: Run, event: events.LapStarted) -> None:
    if run.external.turn and not event.recheck:
        session_turns.lap_started(run, run.external.turn)
    lap = _new_lap(run, event)
    if event.recheck:
        lap.result = AgentResult()
        lap.ended_at = event.at
    elif event.assignment:
        agents_end = assignments.merging(run, lap, event.assignment)
        ended(run, lap, replace(agents_end, at=event.at))
    else:
        lap.messages = run.pending.take_messages(event.item)
        run.backoff.agents.pop(event.agent, None)
        ledger.prompt_sent(run, lap.attempt)
    run.laps.append(lap)
    run.trees.latest = event.snapshot
    if not event.recheck:
        run.external.held = False
    if not (run.pending.archive or run.escalation):  # An attached loop goes on while its run waits.
        move(run, transitions.WORK)
    run.pending.cut = False
    run.pending.recheck = False
    run.external.lap_over = False


def _new_lap(run: Run, event: events.LapStarted) -> Lap:
    return Lap(
        attempt=event.attempt,
        # A recheck is not a new lap, so it shares the number of the last one.
        number=run.spent.laps if event.recheck else run.spent.laps + 1,
        started_at=event.at,
        before=event.snapshot,
        agent=event.agent,
        session=event.session,
        item=event.item,
        recheck=event.recheck,
        reference=run.trees.reference,
        checkpoint=run.trees.checkpoint,
        caught_up=run.trees.caught_up,
        parent=next((earlier for earlier in reversed(run.laps) if not earlier.rewound), None),
        past=event.past,
        purpose=event.purpose,
        mends=event.mends,
    )


def branch_merged(run: Run, lap: Lap, event: events.BranchMerged) -> None:
    caught_up(run, event.caught_up)
    lap.reference = run.trees.reference
    lap.caught_up = run.trees.caught_up


def caught_up(run: Run, news: CatchUp) -> None:
    """Takes in what a branch has brought, which counts as the person's edits do."""
    run.trees.caught_up = news
    run.trees.reference = news.reference
    run.trees.checkpoint = news.checkpoint
    run.review.read_snapshot = news.read or run.review.read_snapshot
    run.review.came_in.update(set(news.paths) - run.review.edited)
    run.review.edited.update(news.paths)
    run.review.shared_edits.update(news.shared)


def ended(run: Run, lap: Lap, event: events.LapEnded) -> None:
    lap.result = event.account
    lap.ended_at = event.at
    lap.seconds = event.seconds
    lap.exit_code = event.exit_code
    lap.cut = event.cut
    lap.truncated = event.truncated
    lap.claimed = event.account.claimed and lap.purpose != "plan"
    ledger.lap_ended(run, lap)
    _charge(run, lap)
    if lap.past:
        _leave_out_of_the_budget(run, lap)
        return
    if lap.block or event.cut == "interrupted" or event.account.crash is not None:
        _keep_its_messages(run, lap)
    _note_any_block(run, lap, event.at)


def _charge(run: Run, lap: Lap) -> None:
    if lap.assignment:  # All but the lap itself was counted when its agent ended.
        nothing_more = Usage(cost=None if lap.usage.cost is None else 0.0)
        run.spent = run.spent.plus(nothing_more, seconds=0.0, laps=int(lap.charged))
    else:
        run.spent = run.spent.plus(lap.usage, lap.seconds, laps=int(lap.charged))


def _leave_out_of_the_budget(run: Run, lap: Lap) -> None:
    """Raises each limit by what a past lap used, since limits count from the moment of attaching."""
    budget = run.budget
    cost = lap.usage.billed if budget.billed_only else lap.usage.cost
    if budget.laps and lap.charged:
        budget = replace(budget, laps=budget.laps + 1)
    if budget.cost and cost:
        budget = replace(budget, cost=budget.cost + cost)
    if budget.tokens and lap.usage.tokens:
        budget = replace(budget, tokens=budget.tokens + lap.usage.tokens.total)
    run.budget = budget


def _keep_its_messages(run: Run, lap: Lap) -> None:
    """The model may never have seen them, so the next prompt has them again."""
    if lap.assignment and lap.item:
        run.pending.keep_for(lap.item, lap.messages)
    else:
        run.pending.messages[:0] = lap.messages


def _note_any_block(run: Run, lap: Lap, now: float) -> None:
    backoff = run.backoff
    if lap.block is None:
        backoff.in_a_row = 0
        backoff.counts[lap.agent] = 0
        return
    known = backoff.agents.get(lap.agent)
    if lap.assignment and known and known.block.cause == lap.block.cause:
        return  # Workers that meet one limit together have met it once, and the wait must not double.
    backoff.in_a_row += 1
    backoff.counts[lap.agent] = backoff.counts.get(lap.agent, 0) + 1
    backoff.agents[lap.agent] = backoff_for(lap.block, backoff.counts[lap.agent], now)


def gated(run: Run, lap: Lap, event: events.LapGated) -> None:
    _copy_the_findings(lap, event)
    run.spent = run.spent.plus(Usage(), event.seconds)
    run.trees.latest = event.settled
    run.review.unreviewed = event.unreviewed
    run.review.stale = False
    run.review.reverted.clear()
    ledger.found(run, event.measurement.doubts)
    if event.question:
        questions_and_visits.question_asked(run, lap, event.question)
    if event.plan and event.plan.error is None:
        plan_items.plan_read(run, lap, event.plan)
    if lap.charged and lap.verdict != "planned" and lap.purpose != "findings":
        _count_toward_being_stuck(run, lap, event)
    lap.false_claim = lap.claimed and _falls_short(run, lap)
    # With the goal in sight, it becomes the checkpoint only once its stop has been tried.
    if verdicts.counts(lap) and not verdicts.goal_in_sight(run, lap):
        run.trees.checkpoint = run.trees.latest
    _pause_if_much_is_unread(run, lap)


def _copy_the_findings(lap: Lap, event: events.LapGated) -> None:
    lap.measurement = event.measurement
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
    lap.left = event.settled


def _falls_short(run: Run, lap: Lap) -> bool:
    return bool(lap.violations) or not verdicts.goal_reached(run, lap)


def _count_toward_being_stuck(run: Run, lap: Lap, event: events.LapGated) -> None:
    progress = run.progress
    lap.idle = run.settings.gate.diff and _brings_nothing_new(run, event.measurement)
    progress.seen.add(event.measurement.fingerprint)
    if lap.credited or not lap.idle:
        progress.idle_laps = 0
    elif not event.cut_by_person:
        progress.idle_laps += 1
    _count_stalls(run, event)
    progress.crashes = progress.crashes + 1 if verdicts.crashed(lap) else 0
    # A worker's try is counted when it is returned.
    if lap.item in run.plan and not lap.assignment and verdicts.failed_attempt(lap):
        run.plan[lap.item].failures += 1


def _brings_nothing_new(run: Run, measurement: Measurement) -> bool:
    return not measurement.work or measurement.fingerprint in run.progress.seen


def _count_stalls(run: Run, event: events.LapGated) -> None:
    progress = run.progress
    results = verdicts.results(run, event.measurement.checks, event.measurement.done)
    if results != progress.results:
        progress.stalled_laps = 0
        progress.quiet_laps = 0
    elif event.new_green_work:
        progress.stalled_laps = 0
        progress.quiet_laps += 1
    elif not event.cut_by_person:
        progress.stalled_laps += 1
    progress.results = results


def _pause_if_much_is_unread(run: Run, lap: Lap) -> None:
    lines = run.review.unreviewed.added + run.review.unreviewed.removed
    if lap.charged and not run.pending.pause and reached(lines, run.budget.unreviewed_lines):
        run.pending.pause = f"{count(lines, 'changed line')} that nobody has read"


def stop_tried(run: Run, lap: Lap, event: events.StopTried) -> None:
    lap.confirmation = event.confirmation
    lap.verdict = event.verdict
    lap.advisory = lap.advisory or event.advisory
    lap.gate_seconds += event.seconds
    lap.left = event.settled
    ledger.found(run, event.confirmation.doubts)
    run.spent = run.spent.plus(Usage(), event.seconds)
    run.trees.latest = event.settled
    if verdicts.counts(lap):
        run.trees.checkpoint = event.settled
    oracle = event.confirmation.oracle
    is_refuted = oracle is not None and not oracle.passed and not oracle.cannot_run
    lap.false_claim = lap.claimed and (is_refuted or not verdicts.stop_is_clean(lap))


def committed(run: Run, lap: Lap, event: events.LapCommitted) -> None:
    lap.committed = True
    lap.commit_error = event.error
    lap.head = event.commit or lap.head
    if event.settled:  # No stop may rest on the gate from before the hook's changes.
        run.trees.latest = run.trees.checkpoint = lap.left = event.settled
        run.review.stale = True


def rolled_back(run: Run, lap: Lap, event: events.RolledBack) -> None:
    """Undoes every lap since the last one that counts, or since the attempt that the event names."""
    first_lap = lap.number
    for undone in reversed(run.laps):
        if verdicts.counts(undone) or undone.attempt < (event.since or 0):
            break
        if not undone.rolled_back:
            undone.rolled_back = True
            first_lap = undone.number
    target = event.target or run.trees.checkpoint
    run.trees.restoring = (event.saved, target)
    run.trees.rollbacks.append(
        Rollback(
            attempt=lap.attempt,
            first_lap=first_lap,
            lap=lap.number,
            saved=event.saved,
            target=target,
            paths=event.paths,
            files=event.files,
        )
    )
    lap.left = event.saved
    plan_items.plan_rolled_back(run, lap, event)

"""Has the gate measure the tree, and records what it found with the rules' verdict."""

import contextlib
import itertools
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from loopwatch.base import units
from loopwatch.base.errors import BadInput
from loopwatch.core import explain
from loopwatch.core.model import commands, events
from loopwatch.core.model.measurement import Baseline, Confirmation, Measurement, UnconfinedCheck
from loopwatch.core.model.settings import Settings
from loopwatch.core.model.usage import Progress
from loopwatch.core.prompt.instructions import NEW_STATE
from loopwatch.core.rules import baseline as baseline_rules
from loopwatch.core.rules import blocks, doubts, items, questions, steps, verdicts
from loopwatch.core.state.run import Lap, Run
from loopwatch.gate.facts import LapFacts, LapWork
from loopwatch.gate.gate import Gate
from loopwatch.process import last_alive
from loopwatch.process.job import Job
from loopwatch.store.folder import LapFolder, make_private, write_private
from loopwatch.store.notes import read_note, read_plan_file
from loopwatch.supervisor import (
    commit_and_catch_up,
    conditions,
    outside_work,
    planning,
    side_effects,
    ticks,
    worktree,
)
from loopwatch.supervisor.between_laps import note_belongings, notice_commits, person_edited, size_of_changes
from loopwatch.supervisor.context import Cancelled, RunContext
from loopwatch.supervisor.lost_work import look_for_lost_work
from loopwatch.workspace import ignored_files, own_work
from loopwatch.workspace.git import head_commit
from loopwatch.workspace.history import History

# Tells a person's edits from a lap's, when the supervisor died before the lap was measured. No snapshot was
# taken when the agent ended, so the files' own times decide. One that changed after the lap's last process
# was gone is the person's. Where it is not known that they were all gone, such a file is kept safe from a
# rollback, and the lap still answers for it. A deletion has no time, and stays the lap's.

_TICK_SECONDS = 0.02  # The clock that stamps files moves in steps.


def notice_edits_since_the_kill(context: RunContext) -> None:
    run = context.run
    snapshots = context.snapshots
    lap = run.laps[-1]
    if not run.source.starts_agent or not _was_resumed(run, lap):
        return
    quiet_since, empty_since = _last_alive(context.folder.lap(lap.attempt), lap)
    History(context.folder, context.tree).note_moves(doubts.lost_names(run), may_be_a_laps=True)
    now = snapshots.take()
    times = {}
    for change in snapshots.changes(lap.before, now):
        status = ignored_files.status_of(snapshots.file(change.path))
        if change.kind != "deleted" and status and status.st_ctime > quiet_since:
            times[change.path] = status.st_ctime
    if any(moment > time.time() + 1 for moment in times.values()):
        return  # The disk has a clock of its own, so its times say nothing.
    note_belongings(context, lap.before, snapshots.graft(lap.before, now, times), quiet_since)
    if times:
        surely_theirs = snapshots.graft(
            lap.before, now, [path for path in times if times[path] > empty_since]
        )
        context.record(person_edited(context, lap.before, surely_theirs, now, tuple(times), mid_lap=True))


def _was_resumed(run: Run, lap: Lap) -> bool:
    later = (answer for answer in run.answers if answer.at > lap.started_at)
    return lap.cut == "interrupted" or any(
        isinstance(answer.request.command, commands.Resume) for answer in later
    )


def _last_alive(folder: LapFolder, lap: Lap) -> tuple[float, float]:
    """Says when the lap's processes were last seen, and from when it is certain that none was left."""
    logs = [folder.raw, *folder.checks.rglob("*.log")]
    ended = max([lap.started_at, *(log.stat().st_ctime for log in logs if log.exists())]) + _TICK_SECONDS
    beats = [file.stat().st_ctime for file in folder.path.rglob(f"*{last_alive.SUFFIX}")]
    if not beats:
        return ended, ended
    import psutil

    seen = max(ended, max(beats) + last_alive.BEAT_SECONDS)
    booted = psutil.boot_time()
    return seen, booted if booted > seen else float("inf")


_LISTEN_SECONDS = 0.2


class Ticker:
    """Shows which check is running, and keeps the supervisor within reach while it does."""

    def __init__(self, context: RunContext) -> None:
        self._place = context
        self._pid: int | None = None

    def __call__(self, name: str, job: Job, log: Path) -> None:
        context = self._place
        now = time.time()
        if job.pid != self._pid:
            self._pid = job.pid
            shown = str(log.relative_to(context.folder.path))
            context.show(
                Progress(len(context.run.laps), now, tool=name, tool_since=now, pid=job.pid, log=shown)
            )
        context.listen()
        if context.run.pending.stop:
            raise Cancelled


def open_gate(context: RunContext, settings: Settings | None = None) -> Gate:
    run = context.run
    return Gate(
        settings or run.settings,
        context.tree,
        context.folder,
        context.snapshots,
        context.env,
        run.protection,
        context.tree_lock,
        Ticker(context),
    )


def measure_baseline(context: RunContext, freed: Sequence[UnconfinedCheck]) -> None:
    settings = context.run.settings
    gate = open_gate(context)
    gate.watch(*(f"/{name}" for name in settings.notes if name != settings.log))
    read = read_plan_file(context.tree, settings.plan) if settings.plan and settings.draft == "no" else None
    plan, outline = (read.items, read.outline) if read else ((), None)
    if context.run.external.loop and context.run.external.loop.plan == settings.plan:
        plan = tuple(replace(item, done=None) for item in plan)  # Their agent may have written any command.
    snapshot = own_work.take_stock(context.folder, context.run, context.snapshots)
    may_unconfine = baseline_rules.is_persons_code(context.run)
    baseline = gate.measure_baseline(snapshot, may_unconfine=may_unconfine, freed=freed)
    if worktree.drops_port(context, gate, baseline):
        return
    refuse_hopeless_gate(context, baseline)
    red = [
        item.id
        for item in plan
        if item.done and not item.ticked and not ticks.item_check(context, gate, item, 0).green
    ]
    if context.run.source.writes_prompt:
        _create_state_file(context.tree / settings.state)
    _keep_state(context, 0)
    own_work.note_output(context.folder, context.run, context.snapshots)
    baseline = replace(baseline, caveats=(*baseline.caveats, *worktree.blind_checks(context, gate, baseline)))
    settled = context.snapshots.take()
    head = head_commit(context.tree)
    if context.run.source.runs_unasked:
        settled = baseline.snapshot  # What their agent did meanwhile is a lap's work.
    gate.learn_outputs(baseline.snapshot, settled)
    seconds = baseline_rules.seconds_taken(baseline)
    context.record(
        events.BaselineMeasured(time.time(), baseline, settled, head, plan, tuple(red), outline, seconds)
    )
    context.tree_may_be_edited = False


def refuse_hopeless_gate(context: RunContext, baseline: Baseline) -> None:
    if any(check.proposed for check in context.run.settings.gate.checks):
        return  # The plan's first item may be what sets them up.
    for check in (*baseline.checks, baseline.done):
        if check and check.cannot_run:
            raise BadInput(explain.cannot_run(check))
    if baseline.oracle and baseline.oracle.cannot_run:
        raise BadInput(f"The oracle cannot run: {baseline.oracle.detail}")
    # A loop that something else runs would go on all the same, and is better watched than not.
    if context.run.source.starts_agent and (why := baseline_rules.refusal(baseline)):
        raise BadInput(why)


def _create_state_file(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), path.open("x") as file:
        file.write(NEW_STATE)


def _keep_state(context: RunContext, attempt: int) -> int | None:
    text = read_note(context.tree, context.run.settings.state)
    files = context.folder.lap(attempt)
    make_private(files.path)
    if text is None:
        return None
    write_private(files.state, content := text.encode())
    return len(content)


def start_recheck(context: RunContext, snapshot: str) -> None:
    outside_work.look_between_laps(context)
    context.record(events.LapStarted(time.time(), len(context.run.laps) + 1, snapshot, recheck=True))


def gate_lap(context: RunContext, settings: Settings | None = None, *, after: str | None = None) -> None:
    """`after` is the tree as the lap left it, where that is known, or another has begun since."""
    run = context.run
    started = time.monotonic()
    lap = run.laps[-1]
    gate = open_gate(context, settings)
    state_bytes = _keep_state(context, lap.attempt)
    if lap.purpose == "plan":
        notice_edits_since_the_kill(context)
        planning.gate_planning_lap(context, state_bytes)
        return
    if after is None:
        notice_edits_since_the_kill(context)
        after = side_effects.tree_after_lap(context)
    head = head_commit(context.tree)
    commit_and_catch_up.notice_merged(context, head, after)
    ticks.follow_moved_plan(context, after)
    reading = ticks.read_plan(context)
    stray = ticks.stray_ticks(context, reading)
    if stray:
        ticks.take_back(context, stray, after)
        after = context.snapshots.take()
        reading = ticks.read_plan(context)
    if not run.pending.archive:
        conditions.review(context)
        conditions.note_branch(context)
    work_outside = outside_work.look_after_lap(context)
    reusable = steps.reusable(run, lap, time.time()) if outside_work.is_as_measured(context) else None
    facts = _facts(context, lap, after, reusable, reading)
    measurement = _measure_through_outages(context, gate, facts)
    measurement = outside_work.with_work(context, measurement, work_outside)
    measurement = commit_and_catch_up.with_conflict_markers(context, measurement)
    verdict = verdicts.verdict(run, lap, measurement)
    credited, item_checks = ticks.judge(context, gate, reading, measurement, verdict, stray)
    evidence = ticks.evidence(context, gate, facts, verdict) if credited else None
    if verdict == "empty" and not credited and verdicts.filled_the_plan(run, measurement, reading):
        verdict = "planned"
    # Checks run the agent's code, so what they write is the lap's doing, and never a person's.
    settled = gate.tree_after_checks(after)
    advisory = context.disturbed()
    if not advisory:
        gate.learn_outputs(after, settled)
    if verdict == "verified" and not advisory:
        gate.keep_passing(lap.attempt)
    notice_commits(context)
    look_for_lost_work(context, after if advisory else settled)
    side_effects.notice_branch(context)
    side_effects.notice_build_output(context, after, settled)
    event = events.LapGated(
        at=time.time(),
        measurement=measurement,
        verdict=verdict,
        settled=after if advisory else settled,
        advisory=advisory,
        head=head,
        plan=reading,
        credited=credited,
        taken_back=stray,
        evidence=evidence,
        no_change=bool(credited) and verdict == "empty",
        item_checks=item_checks,
        unreviewed=size_of_changes(context, run.review.read_snapshot, after),
        state_bytes=state_bytes,
        cut_by_person=lap.cut == "person",
        new_green_work=verdicts.is_new_green_work(run, measurement, verdict),
        question=questions.asked_by(run, lap, measurement, credited),
        seconds=time.monotonic() - started,
    )
    context.record(event)
    context.tree_may_be_edited = False


def _measure_through_outages(context: RunContext, gate: Gate, facts: LapFacts) -> Measurement:
    """Waits for a check that is red on the last verified tree too, and measures again."""
    run = context.run
    started = time.monotonic()
    for waits in itertools.count():
        measurement = gate.measure_lap(facts)
        down = next((check for check in measurement.checks if check.outage), None)
        seconds = blocks.outage_wait_seconds(run, waits, time.monotonic() - started, time.time())
        if down is None or seconds is None:
            break
        words = f"waiting {units.duration(seconds)}: {down.name} is red without this lap too"
        context.show(Progress(len(run.laps), time.time(), tool=words, tool_since=time.time()))
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not run.pending.pause:
            context.listen()
            if run.pending.stop:
                raise Cancelled
            time.sleep(_LISTEN_SECONDS)
        if run.pending.pause:
            break
    return measurement


def _facts(
    context: RunContext,
    lap: Lap,
    after: str,
    reusable: Measurement | None = None,
    reading: events.PlanReading | None = None,
) -> LapFacts:
    run = context.run
    assert run.baseline
    kept = [earlier for earlier in run.verified_laps if earlier is not lap]
    return LapFacts(
        attempt=lap.attempt,
        number=lap.number,
        before=verdicts.work_began(run, lap),
        after=after,
        baseline=run.baseline,
        reference=run.trees.reference,
        edited=frozenset(run.review.edited - run.review.shared_edits),
        accepted=frozenset(run.review.accepted),
        reusable=reusable,
        kept=tuple(earlier.attempt for earlier in kept if not (earlier.advisory or earlier.undone)),
        checkpoint=run.trees.checkpoint,
        doubts=tuple(doubts.measured(run)),
        accepted_doubts=frozenset(run.doubts.accepted),
        next_doubt_number=doubts.next_number(run),
        at_stop=lap.measurement is not None,
        laps=tuple(_work_of(earlier, after) for earlier in run.laps if not (earlier.recheck or earlier.past)),
        work_is_at_stake=steps.work_is_at_stake(run, lap),
        items_are_open=run.has_open_items,
        asks_for_tests=items.asks_for_tests(run, lap),
        hands_on=items.hands_on(run, lap, reading),
        only_ticked=items.only_ticked(run),
        only_this_tree=bool(context.outside and context.outside.by_laps()),
        is_accepted_already=run.pending.archive,
    )


def _work_of(lap: Lap, now: str) -> LapWork:
    paths = None
    if lap.measurement:
        paths = frozenset(() if lap.undone else (change.path for change in lap.measurement.work))
    return LapWork(
        attempt=lap.attempt,
        number=lap.number,
        before=lap.before,
        after=lap.after or now,
        paths=paths,
        started_at=lap.started_at,
        ended_at=lap.ended_at or 0,
    )


def try_stop(context: RunContext, settings: Settings | None = None) -> None:
    run = context.run
    started = time.monotonic()
    lap = run.laps[-1]
    gate = open_gate(context, settings)
    assert lap.measurement
    if not run.pending.archive:
        conditions.review(context)  # Another shell may have taken over since the lap was gated.
    worktree.doubt_blind_checks(context)
    outside_work.review_stop(context, gate, _facts(context, lap, lap.measurement.snapshot))
    # A later story may have broken an earlier one.
    earlier = [entry.item for entry in run.items if entry.item.done and entry.credited_in not in (None, lap)]
    red = [
        check for item in earlier if not (check := ticks.item_check(context, gate, item, lap.attempt)).green
    ]
    if red:
        confirmation = Confirmation(checks=tuple(red))
    else:
        confirmation = gate.confirm(_facts(context, lap, lap.measurement.snapshot), lap.measurement)
    verdict = verdicts.verdict_at_stop(lap, confirmation)
    settled = gate.tree_after_checks(run.trees.latest)
    advisory = context.disturbed()
    seconds = time.monotonic() - started
    settled = run.trees.latest if advisory else settled
    gate.learn_outputs(run.trees.latest, settled)
    context.record(events.StopTried(time.time(), confirmation, verdict, seconds, settled, advisory))


def verify_for_archive(context: RunContext) -> None:
    settings = baseline_rules.settings_for_archive(context.run)
    context.hold_tree()
    now = context.snapshots.take()
    start_recheck(context, now)
    gate_lap(context, settings, after=now)
    lap = context.run.laps[-1]
    if all(check.green for check in lap.checks):
        try_stop(context, settings)
    context.record(steps.after_archive_check(context.run, lap, time.time()))

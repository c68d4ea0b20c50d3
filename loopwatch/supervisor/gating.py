"""Has the gate measure the tree, and records what it found with the rules' verdict."""

import contextlib
import time
from pathlib import Path

from msgspec.structs import replace

from loopwatch.base.errors import BadInput
from loopwatch.core import explain
from loopwatch.core.model import events
from loopwatch.core.model.measurement import Baseline, CheckResult, Confirmation, Measurement, Verdict
from loopwatch.core.model.plan import Item, Plan
from loopwatch.core.model.settings import Check, Settings
from loopwatch.core.model.usage import Progress
from loopwatch.core.prompt import NEW_STATE
from loopwatch.core.rules import baseline as baseline_rules
from loopwatch.core.rules import doubts, items, questions, steps, verdicts
from loopwatch.core.state.run import Lap
from loopwatch.gate.gate import Gate, LapFacts
from loopwatch.plans.format import NoTasksFound
from loopwatch.process.job import Job
from loopwatch.store import belongings, branches
from loopwatch.store.folder import make_private, write_private
from loopwatch.store.notes import read_note, read_plan_file
from loopwatch.supervisor import conditions, noticing, outside
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.interruption import notice_edits_since_the_kill
from loopwatch.supervisor.lost_work import look_for_lost_work
from loopwatch.supervisor.trees import size_of_changes


class Cancelled(Exception):
    """A person stopped the run while a check was running."""


class Ticker:
    """Shows which check is running, and keeps the supervisor within reach while it does."""

    def __init__(self, place: RunContext) -> None:
        self._place = place
        self._pid: int | None = None

    def __call__(self, name: str, job: Job, log: Path) -> None:
        place, now = self._place, time.time()
        if job.pid != self._pid:
            self._pid = job.pid
            shown = str(log.relative_to(place.folder.path))
            place.show(Progress(len(place.run.laps), now, tool=name, tool_since=now, pid=job.pid, log=shown))
        place.listen()
        if place.run.pending.stop:
            raise Cancelled


def open_gate(place: RunContext, settings: Settings | None = None) -> Gate:
    run = place.run
    return Gate(
        settings or run.settings,
        place.tree,
        place.folder,
        place.snapshots,
        place.env,
        run.protection,
        place.tree_lock,
        Ticker(place),
    )


def measure_baseline(place: RunContext) -> None:
    settings, gate = place.run.settings, open_gate(place)
    place.snapshots.watch([f"/{name}" for name in settings.notes if name != settings.log])
    read = read_plan_file(place.tree, settings.plan) if settings.plan else None
    plan, outline = (read.items, read.outline) if read else ((), None)
    if place.run.external.loop and place.run.external.loop.plan == settings.plan:
        plan = tuple(replace(item, done=None) for item in plan)  # Their agent may have written any command.
    belongings.take_stock(place.folder, place.run, place.snapshots)
    baseline = gate.measure_baseline()
    refuse_hopeless_gate(place, baseline)
    red = [
        item.id
        for item in plan
        if item.done and not item.ticked and not _item_check(place, gate, item, 0).green
    ]
    if place.run.source.writes_prompt:
        _create_state_file(place.tree / settings.state)
    _keep_state(place, 0)
    belongings.note_output(place.folder, place.run, place.snapshots)
    settled, head = place.snapshots.take(), branches.head(place.tree)
    if place.run.source.runs_unasked:
        settled = baseline.snapshot  # What their agent did meanwhile is a lap's work.
    gate.learn_outputs(baseline.snapshot, settled)
    seconds = baseline_rules.seconds_taken(baseline)
    place.record(
        events.BaselineMeasured(time.time(), baseline, settled, head, plan, tuple(red), outline, seconds)
    )
    place.unattended = False


def refuse_hopeless_gate(place: RunContext, baseline: Baseline) -> None:
    for check in (*baseline.checks, baseline.done):
        if check and check.cannot_run:
            raise BadInput(explain.cannot_run(check))
    if baseline.oracle and baseline.oracle.cannot_run:
        raise BadInput(f"The oracle cannot run: {baseline.oracle.detail}")
    # A loop that something else runs would go on all the same, and is better watched than not.
    if place.run.source.starts_agent and (why := baseline_rules.refusal(baseline)):
        raise BadInput(why)


def _create_state_file(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.suppress(FileExistsError), path.open("x") as file:
        file.write(NEW_STATE)


def _keep_state(place: RunContext, attempt: int) -> int | None:
    text = read_note(place.tree, place.run.settings.state)
    files = place.folder.lap(attempt)
    make_private(files.path)
    if text is None:
        return None
    write_private(files.state, content := text.encode())
    return len(content)


def start_recheck(place: RunContext, snapshot: str) -> None:
    outside.look_between_laps(place)
    place.record(events.LapStarted(time.time(), len(place.run.laps) + 1, snapshot, recheck=True))


def gate_lap(place: RunContext, settings: Settings | None = None, *, after: str | None = None) -> None:
    """`after` is the tree as the lap left it, where another has begun since."""
    run, started = place.run, time.monotonic()
    lap, gate = run.laps[-1], open_gate(place, settings)
    state_bytes = _keep_state(place, lap.attempt)
    if after is None:
        notice_edits_since_the_kill(place)
        after = noticing.tree_after_lap(place)
    reading = _read_plan(place)
    if not run.pending.archive:
        conditions.review(place)
        conditions.note_branch(place)
    work_outside = outside.look_after_lap(place)
    reusable = steps.reusable(run, lap, time.time()) if outside.is_as_measured(place) else None
    measurement = gate.measure_lap(_facts(place, lap, after, reusable))
    measurement = outside.with_work(place, measurement, work_outside)
    verdict = verdicts.verdict(run, lap, measurement)
    credited, item_checks = _judge_ticks(place, gate, reading, measurement, verdict)
    # Checks run the agent's code, so what they write is the lap's doing, and never a person's.
    settled = after if measurement.reused else place.snapshots.take()
    advisory = place.disturbed()
    if not advisory:
        gate.learn_outputs(after, settled)
    if verdict == "verified" and not advisory:
        gate.keep_passing(lap.attempt)
    look_for_lost_work(place, after if advisory else settled)
    noticing.notice_branch(place)
    noticing.notice_build_output(place, after, settled)
    event = events.LapGated(
        at=time.time(),
        measurement=measurement,
        verdict=verdict,
        settled=after if advisory else settled,
        advisory=advisory,
        head=branches.head(place.tree),
        plan=reading,
        credited=credited,
        no_change=bool(credited) and verdict == "empty",
        item_checks=item_checks,
        unreviewed=size_of_changes(place, run.review.read_snapshot, after),
        state_bytes=state_bytes,
        new_green_work=verdicts.is_new_green_work(run, measurement, verdict),
        question=questions.asked_by(run, lap, measurement, credited),
        seconds=time.monotonic() - started,
    )
    place.record(event)
    place.unattended = False


def _facts(place: RunContext, lap: Lap, after: str, reusable: Measurement | None = None) -> LapFacts:
    run = place.run
    assert run.baseline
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
        kept=tuple(each.attempt for each in run.verified_laps if each is not lap and not each.advisory),
        checkpoint=run.trees.checkpoint,
        doubts=tuple(doubts.measured(run)),
        accepted_doubts=frozenset(run.doubts.accepted),
        next_doubt_number=doubts.next_number(run),
        at_stop=lap.measurement is not None,
    )


def _read_plan(place: RunContext) -> events.PlanReading | None:
    if not (name := place.run.settings.plan):
        return None
    try:
        return items.compare(place.run, read_plan_file(place.tree, name))
    except BadInput as error:
        if isinstance(error, NoTasksFound) and place.run.plan:
            return items.compare(place.run, Plan())  # It was understood before, so its items were removed.
        return events.PlanReading(error=f"{name} cannot be read. {error}")


def _judge_ticks(
    place: RunContext,
    gate: Gate,
    reading: events.PlanReading | None,
    measurement: Measurement,
    verdict: Verdict,
) -> tuple[tuple[str, ...], dict[str, CheckResult]]:
    lap = place.run.laps[-1]
    if reading is None:
        return (), {}
    ticked = items.ticks_to_judge(place.run, lap, reading, measurement, verdict)
    checks = {item.id: _item_check(place, gate, item, lap.attempt) for item in ticked if item.done}
    passed = [item.id for item in ticked if item.id not in checks or checks[item.id].green]
    return items.without_open_parts(place.run, reading, passed), checks


def _item_check(place: RunContext, gate: Gate, item: Item, attempt: int) -> CheckResult:
    assert item.done
    check = Check(f"item {item.id[:40]}", item.done, place.run.settings.gate.timeout_seconds)
    return gate.run_check(check, attempt)


def try_stop(place: RunContext, settings: Settings | None = None) -> None:
    run, started = place.run, time.monotonic()
    lap, gate = run.laps[-1], open_gate(place, settings)
    assert lap.measurement
    outside.review_stop(place, Ticker(place))
    # A later story may have broken an earlier one.
    earlier = [entry.item for entry in run.items if entry.item.done and entry.credited_in not in (None, lap)]
    red = [check for item in earlier if not (check := _item_check(place, gate, item, lap.attempt)).green]
    if red:
        confirmation = Confirmation(checks=tuple(red))
    else:
        confirmation = gate.confirm(_facts(place, lap, lap.measurement.snapshot), lap.measurement)
    verdict, settled = verdicts.verdict_at_stop(lap, confirmation), place.snapshots.take()
    advisory, seconds = place.disturbed(), time.monotonic() - started
    settled = run.trees.latest if advisory else settled
    gate.learn_outputs(run.trees.latest, settled)
    place.record(events.StopTried(time.time(), confirmation, verdict, seconds, settled, advisory))


def verify_for_archive(place: RunContext) -> None:
    settings = baseline_rules.settings_for_archive(place.run)
    place.hold_tree()
    start_recheck(place, place.snapshots.take())
    gate_lap(place, settings)
    lap = place.run.laps[-1]
    if all(check.green for check in lap.checks):
        try_stop(place, settings)
    place.record(steps.after_archive_check(place.run, lap, time.time()))

"""Gathers the evidence for a diagnosis: per-test results, file versions, notes, processes."""

import contextlib
import time
from collections import Counter, defaultdict

from msgspec.structs import replace

from loopwatch.base import units
from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import count
from loopwatch.core.model.usage import Progress
from loopwatch.core.state.run import Lap
from loopwatch.gate.outcomes import read_outcomes
from loopwatch.host.local_run import LocalRun
from loopwatch.host.states import landed, open_run
from loopwatch.supervisor.notify import deliveries
from loopwatch.views import advice, notice_text, run_text
from loopwatch.views.diagnosis import RECENT_LAPS, Evidence, Finding, Why, diagnose, is_silent
from loopwatch.views.grid import LAPS_SHOWN, Outcomes, build_grid, measured_laps

_SAMPLE_SECONDS = 0.25
_MOST_PROCESSES = 12
_MOST_PATHS_NAMED = 200


def why_of(local_run: LocalRun) -> Why:
    """Diagnoses a run. It reads files, and may sample processes for a quarter of a second."""
    run = local_run.run
    now = time.time()
    laps = measured_laps(run)
    state = local_run.state_text()
    outcomes = _outcomes(local_run)
    progress = _with_check_output(local_run)
    processes = []
    if progress and progress.pid and is_silent(run, progress, now):
        processes = _processes(progress.pid)
    evidence = Evidence(
        now=now,
        progress=progress,
        processes=processes,
        state_bytes=None if state is None else len(state.encode(errors="replace")),
        outcomes=outcomes,
        notes_changed=frozenset(
            lap.attempt
            for lap in laps[-RECENT_LAPS:]
            if local_run.state_text(lap) != local_run.state_before(lap)
        ),
        versions=_versions(local_run),
    )
    noticed = [
        Finding(notice.kind, notice.text, (), notice.advice, lap=notice.lap)
        for notice in notice_text.current(run)
    ]
    findings = diagnose(run, evidence) + noticed + _undelivered(local_run)
    steps = advice.next_steps(run, now, landed(local_run))
    return Why(run_text.headline(run, now), findings, build_grid(run, outcomes), steps)


def _outcomes(local_run: LocalRun) -> Outcomes:
    found = {0: read_outcomes(local_run.folder, 0)}
    latest = None
    for lap in measured_laps(local_run.run)[-LAPS_SHOWN:]:
        reused = latest if lap.measurement and lap.measurement.reused else None
        found[lap.attempt] = latest = read_outcomes(local_run.folder, lap.attempt) or reused
    return {attempt: outcomes for attempt, outcomes in found.items() if outcomes}


def _with_check_output(local_run: LocalRun) -> Progress | None:
    """Nothing follows a check's output, so its log's age stands for its silence."""
    progress = local_run.progress
    if progress and progress.log:
        with contextlib.suppress(OSError):
            return replace(progress, output_at=(local_run.folder.path / progress.log).stat().st_mtime)
    return progress


def _processes(keeper_pid: int) -> list[str]:
    from loopwatch.process.tree import ProcessSampler

    sampler = ProcessSampler()
    sampler.sample(keeper_pid)
    time.sleep(_SAMPLE_SECONDS)  # The first sample is a lifetime's average, and says nothing of now.
    processes = sampler.sample(keeper_pid)
    lines = [
        f"{process.pid:>7} {process.cpu_percent:>4.0f}% {units.size(process.rss_bytes):>9} "
        f"{units.duration(round(process.age_seconds)):>6}  {'  ' * process.depth}{process.command}"
        for process in processes[:_MOST_PROCESSES]
    ]
    more = [f"and {len(processes) - len(lines)} more"] if len(processes) > len(lines) else []
    return [f"{'pid':>7} {'CPU':>5} {'memory':>9} {'age':>6}  command", *lines, *more] if lines else []


def _versions(local_run: LocalRun) -> dict[str, dict[int, str | None]]:
    """Returns the versions of the files that recent laps changed often enough to have gone back and forth."""
    laps = [lap for lap in measured_laps(local_run.run)[-RECENT_LAPS:] if not lap.rolled_back]
    paths = _often_changed(laps)
    if not paths:
        return {}
    snapshots = {laps[0].number - 1: laps[0].before} | {lap.number: lap.after for lap in laps if lap.after}
    only = paths if len(paths) <= _MOST_PATHS_NAMED else ()  # Listing a large tree takes far longer.
    versions: dict[str, dict[int, str | None]] = defaultdict(dict)
    for number, snapshot in snapshots.items():
        try:
            files = local_run.snapshots.objects.entries(snapshot, *only)
        except LoopwatchError:
            return {}  # The run has been cleaned.
        for path in paths:
            versions[path][number] = files[path].id if path in files else None
    return dict(versions)


def _often_changed(laps: list[Lap]) -> list[str]:
    changes = Counter(change.path for lap in laps for change in lap.work)
    return [path for path, times in changes.items() if times >= 3]


def _undelivered(local_run: LocalRun) -> list[Finding]:
    failures = deliveries.failing(local_run.folder)
    finding = Finding(
        "notifier",
        f"{count(len(failures), 'notifier')} failed.",
        tuple(f"{failure.to}: {failure.why}" for failure in failures),
        "They are numbered as `notify` lists them. Mend it in loopwatch.toml, and reload.",
    )
    return [finding] if failures else []


def ask_why(run: str) -> Why:
    return why_of(open_run(run))

"""Supplies laps of our own: starts the agent, meters it, and cuts it at a limit."""

import contextlib
import functools
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from loopwatch.agents import acp, registry
from loopwatch.agents.follower import POLL_SECONDS, Follower
from loopwatch.agents.lines import tail
from loopwatch.base.errors import LoopwatchError
from loopwatch.core.model import events
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import AgentResult, Block, Progress
from loopwatch.core.prompt import build_prompt
from loopwatch.core.prompt.side_sessions import planning_prompt
from loopwatch.core.rules import blocks, budget, external, reviewer, steps
from loopwatch.core.state.run import Lap
from loopwatch.gate.denied_writes import denied_writes
from loopwatch.gate.protection import launch_confined
from loopwatch.process.awake import keep_awake
from loopwatch.process.job import KEEPER, Job, JobSpec, end_strays, is_whole, wait_until_whole
from loopwatch.process.tree_lock import TreeBusy
from loopwatch.store.folder import LapFolder, make_private, write_private
from loopwatch.store.notes import read_note
from loopwatch.store.requests import read_progress
from loopwatch.supervisor import conditions, outside_work
from loopwatch.supervisor.between_laps import notice_edits
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.granting import take_requests
from loopwatch.supervisor.sources.lap_source import LapSource
from loopwatch.workspace.history import History
from loopwatch.workspace.snapshots import Snapshots

# Tells an agent that hangs from its start, as on a login prompt, from one that works without printing.

# The first minute is left out, since even a CLI that then hangs uses CPU to start.
START_SECONDS = 60.0
PATIENCE_SECONDS = 180.0
# A CLI that waits on nothing uses less than this in the rest of that time. One that reads replies uses more.
IDLE_CPU_SECONDS = 0.5


class SilenceWatch:
    """Finds an agent that hangs at its start. It looks twice, and only at a lap that has printed nothing."""

    def __init__(self, keeper_pid: int, changed_files: Callable[[], bool | None]) -> None:
        self._keeper_pid = keeper_pid
        self._changed_files = changed_files
        self._used_to_start: float | None = None
        self._decided = False

    def hangs(self, seconds: float, *, has_printed: bool) -> bool:
        if has_printed or self._decided or seconds < START_SECONDS:
            return False
        if self._used_to_start is None:
            self._used_to_start = _cpu_seconds(self._keeper_pid)
            return False
        if seconds < PATIENCE_SECONDS:
            return False
        self._decided = True
        # A process that has ended takes its count with it where the system does not credit its parent.
        used = abs(_cpu_seconds(self._keeper_pid) - self._used_to_start)
        # An agent in a container or on another machine works with none of our CPU.
        return used < IDLE_CPU_SECONDS and not self._changed_files()


def silence_report(*, over_acp: bool) -> str:
    minutes = f"{PATIENCE_SECONDS / 60:g} minutes"
    if over_acp:
        return f"It gave no answer over ACP for {minutes}. Check that its command starts it in that mode."
    return (
        f"It printed nothing, changed no file and used no CPU for {minutes}. It may "
        "be waiting for a login or an answer: run it by hand to see. If it does work in silence, have its "
        "command print a line first."
    )


def _cpu_seconds(keeper_pid: int) -> float:
    import psutil

    used = 0.0
    with contextlib.suppress(psutil.Error):
        for process in psutil.Process(keeper_pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                used += sum(process.cpu_times()[:4])  # Its own, and that of the children it has collected.
    return used


# A ceiling is seen this long after the reply that passed it, at most.
BUSY_SECONDS, QUIET_SECONDS = 0.03, 0.25
SHOW_SECONDS, HEARTBEAT_SECONDS = 0.25, 5.0


class OwnLaps(LapSource):
    def __init__(self, context: RunContext) -> None:
        super().__init__(context)
        self._keeping_awake = False

    def next_step(self, now: float) -> external.AnyStep:
        return steps.next_step(self.run, now, self.context.siblings.cost())

    def carry_out(self, step: external.AnyStep) -> bool:
        if not isinstance(step, steps.StartLap):
            return False
        if not self._keeping_awake:
            self._keeping_awake = True
            keep_awake()
        # A person may have switched the branch during a wait.
        if self.context.tree_may_be_edited and (moved := conditions.branch_change(self.context)):
            self.context.record(events.PauseBegan(time.time(), moved))
        else:
            run_lap(self.context, step)
        return True

    def is_outgrown(self) -> bool:
        return self.run.has_workers

    def recover(self) -> None:
        if lap := self.run.running_lap:
            recover_lap(self.context, lap)


class AgentSite:
    """Says where a lap's agent works, and how it is watched. This one is the run's own tree."""

    def __init__(self, context: RunContext, lap: Lap) -> None:
        self.context = context
        self.lap = lap
        self.agent = _agent(context, lap)
        self.files = context.folder.lap(lap.attempt)
        self.tree = context.tree
        self.env = context.env
        self.settings = context.run.settings
        self.protection = context.run.protection

    @property
    def snapshots(self) -> Snapshots:
        return self.context.snapshots

    def show(self, progress: Progress) -> None:
        self.context.show(progress)

    def reason_to_cut(self, progress: Progress) -> events.Cut | None:
        take_requests(self.context)
        return budget.cut_for(self.context.run, progress, self.context.siblings.cost())


def run_lap(context: RunContext, step: steps.StartLap) -> None:
    if not is_whole():
        wait_until_whole(context.idle)
        return  # Time has passed, so the rules are asked again.
    lap = begin_lap(context, step)
    context.record(run_agent(AgentSite(context, lap)))


def run_agent(site: AgentSite) -> events.LapEnded:
    """Runs a lap's agent to its end, and returns that end.

    It records nothing, and takes its tree from `site`, since a worker calls it on a thread of its own.
    """
    context = site.context
    lap = site.lap
    agent = site.agent
    lap_context = _lap_context(site)
    run = context.run
    start, bounds = launch_confined(agent, lap_context, site.settings, context.folder, site.protection)
    follower = Follower(agent, lap_context)
    argv = [*start.client, *start.argv]
    tracing = History(context.folder, site.tree).trace_lap() if site.tree == context.tree else {}
    command = JobSpec(
        argv=argv,
        cwd=site.tree,
        env=start.env | tracing,
        log=lap_context.folder.raw,
        stderr_log=start.stderr_log,
        stdin=start.stdin,
        lock_fd=context.tree_lock,
    )
    with Job(command) as job:
        cut = _watch(site, job, follower)
        job.release()
        if cut and start.cancel_file:
            _ask_to_cancel(job, start.cancel_file)
        ended = job.end()
    changed_files = functools.cache(lambda: _changed_files(site))
    result = follower.finish(ended.code, time.time(), cut=cut is not None, changed_files=changed_files)
    logs = (lap_context.folder.raw, lap_context.folder.stderr)
    result = replace(result, denied_writes=denied_writes(logs, site.protection, lambda: bounds))
    if cut == "silent":
        report = silence_report(over_acp=agent.acp is not None)
        result = replace(result, crash=report, error=report)
    may_be_an_outage = not result.denied_writes  # No wait would open the folder.
    if ended.code is None and _keeper_did_not_start(lap_context.folder):
        block = Block("error", "loopwatch's own files were missing, as they are during an upgrade.")
        result = AgentResult(block=block)
    elif (
        result.error
        and may_be_an_outage
        and blocks.waits_out_error(run, lap.agent, result)
        and not changed_files()
    ):
        # It is decided here and recorded, so that an old journal reads as it always did.
        result = replace(result, block=Block("error", result.error), crash=None, claimed=False)
    return events.LapEnded(time.time(), ended.seconds, result, ended.code, cut, ended.truncated)


def begin_lap(context: RunContext, step: steps.StartLap) -> Lap:
    run = context.run
    snapshot = notice_edits(context)
    outside_work.look_between_laps(context)
    attempt = len(run.laps) + 1
    files = context.folder.lap(attempt)
    make_private(files.path)
    findings = reviewer.unsent(run) if step.purpose == "findings" else []
    if step.purpose == "plan":
        prompt = planning_prompt(run, read_note(context.tree, run.settings.plan or ""))
    else:
        prompt = build_prompt(run, read_note(context.tree, run.settings.state), step.item, findings=findings)
    write_private(files.prompt, prompt.encode(errors="replace"))
    started = events.LapStarted(time.time(), attempt, snapshot, step.agent, str(uuid.uuid4()), step.item)
    context.record(replace(started, purpose=step.purpose, mends=reviewer.item_of(findings)))
    return run.laps[-1]


def _ask_to_cancel(job: Job, cancel_file: Path) -> None:
    with contextlib.suppress(OSError):  # On a full disk it is simply ended.
        cancel_file.touch()
        job.wait(acp.CANCEL_SECONDS)


def _changed_files(site: AgentSite) -> bool | None:
    try:
        changes = site.snapshots.changes(site.lap.before, site.snapshots.take())
    except (LoopwatchError, OSError):
        return None  # The gate meets the same trouble next, and reports it.
    return any(not registry.is_litter(change.path) for change in changes)


def _keeper_did_not_start(files: LapFolder) -> bool:
    return any(str(KEEPER) in tail(log) for log in (files.raw, files.stderr))


def _watch(site: AgentSite, job: Job, follower: Follower) -> events.Cut | None:
    shown = progress = Progress(site.lap.attempt, time.time(), pid=job.pid)
    site.show(shown)
    pause = BUSY_SECONDS
    watch = SilenceWatch(job.pid, lambda: _changed_files(site))
    within_allowance_at = 0.0
    run = site.context.run
    while not job.wait(pause):
        now = time.time()
        follower.poll(now)
        progress = replace(
            progress,
            at=now,
            seconds=job.seconds,
            usage=follower.usage,
            tool=follower.tool,
            tool_since=progress.tool_since if follower.tool == progress.tool else now,
            output_at=follower.output_at,
        )
        changed = replace(progress, at=shown.at, seconds=shown.seconds) != shown
        due = SHOW_SECONDS if changed else HEARTBEAT_SECONDS
        if progress.usage != shown.usage or progress.seconds - shown.seconds >= due:
            site.show(shown := progress)
        if cut := site.reason_to_cut(progress) or follower.should_cut(now):
            return cut
        if not blocks.full_window(run, site.lap.agent, progress.usage, now):
            within_allowance_at = progress.seconds
        elif progress.seconds - within_allowance_at >= blocks.ALLOWANCE_GRACE_SECONDS:
            return "allowance"
        if watch.hangs(progress.seconds, has_printed=follower.has_spoken):
            return "silent"
        # No ceiling can be held against tokens that have no price yet.
        if follower.awaits_price and budget.cost_left(run, run.spent) is not None:
            job.hold()
        else:
            job.release()
        talking = progress.usage.tokens is not None and now - (follower.output_at or 0) < 2
        if follower.behind:
            # Workers share one interpreter with the gate and with requests, and leave those half of it.
            pause = 2 * POLL_SECONDS * len(run.crew.working)
        elif talking or follower.awaits_price:
            pause = BUSY_SECONDS
        else:
            pause = QUIET_SECONDS
    return None


def recover_lap(context: RunContext, lap: Lap) -> None:
    """A lap that was cut off is never repeated: its spend is read from its log, and its work is gated."""
    with contextlib.suppress(TreeBusy):  # Another run has the tree, so our keepers are gone.
        context.hold_tree()
    end_strays(context.folder.path)
    context.record(interrupted_end(AgentSite(context, lap), read_progress(context.folder)))


def interrupted_end(site: AgentSite, progress: Progress | None) -> events.LapEnded:
    """Reads from its log and its last progress what a lap had spent when its supervisor died."""
    lap = site.lap
    follower = Follower(site.agent, _lap_context(site))
    result = follower.finish(None, time.time(), cut=True)
    seconds = progress.seconds if progress and progress.attempt == lap.attempt else 0.0
    if follower.output_at is not None:
        seconds = max(seconds, min(follower.output_at - lap.started_at, seconds + HEARTBEAT_SECONDS))
    return events.LapEnded(time.time(), seconds, result, cut="interrupted")


def _agent(context: RunContext, lap: Lap) -> Agent:
    agents = context.run.settings.agents
    return agents[min(lap.agent, len(agents) - 1)]  # A reload may have dropped its fallback.


def _lap_context(site: AgentSite) -> registry.LapContext:
    context = site.context
    lap = site.lap
    run = site.context.run
    return registry.LapContext(
        folder=site.files,
        tree=site.tree,
        number=lap.number,
        session=lap.session,
        started_at=lap.started_at,
        env=site.env | {"LOOPWATCH_LAP_NUMBER": str(lap.number), "LOOPWATCH_ITEM": lap.item or ""},
        cost_left=budget.cap_for_agent(run, context.siblings.cost()),
    )

"""Readies a tree, with its ignored files, upstream's work and `setup`, and measures its baseline."""

import contextlib
import time
from collections.abc import Iterator

from msgspec.structs import replace

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import listed
from loopwatch.core import explain
from loopwatch.core.model import events, graph
from loopwatch.core.rules import baseline as rules
from loopwatch.core.rules import external, merge_queue, steps, verdicts
from loopwatch.gate.gate import Gate
from loopwatch.store.folder import RunFolder, make_private
from loopwatch.store.live import LiveRun
from loopwatch.supervisor import gating, worktree
from loopwatch.supervisor.context import Cancelled, RunContext
from loopwatch.supervisor.gating import Ticker
from loopwatch.supervisor.graphs import members
from loopwatch.workspace.setup_command import run_setup
from loopwatch.workspace.snapshots import Snapshots
from loopwatch.workspace.three_way import merge_work

# These run the project's commands, which may need what `setup` leaves running.
_NEED_SERVICES = (
    steps.MeasureBaseline,
    steps.RemeasureBaseline,
    steps.StartLap,
    steps.StartRecheck,
    steps.GateLap,
    steps.TryStop,
    steps.VerifyForArchive,
    merge_queue.Merge,
)


def prepare_tree(context: RunContext) -> None:
    settings = context.run.settings
    if context.worktree:
        worktree.fill(context)
    if settings.after and settings.worktree and not context.run.preparation.merged:
        context.record(events.UpstreamMerged(time.time(), _bring_in(context)))
        return
    _set_up(context)
    notes = context.worktree.notes if context.worktree else ()
    context.record(events.TreePrepared(time.time(), notes, services=context.services is not None))


def restart_services(context: RunContext, step: external.AnyStep) -> None:
    """What `setup` left running ended with the last supervisor, so it is run again."""
    if context.run.preparation.services and not context.has_run_setup and isinstance(step, _NEED_SERVICES):
        context.hold_tree()
        _set_up(context)


def _set_up(context: RunContext) -> None:
    if command := context.run.settings.setup:
        log = context.folder.lap(0).checks / "setup.log"
        tick = Ticker(context)
        env = (
            context.worktree.environment(context.shell_env, for_setup=True)
            if context.worktree
            else context.env
        )
        env = env | {"LOOPWATCH_ORIGIN": context.run.created.origin.folder}
        context.services = run_setup(
            command, context.tree, env, log, context.tree_lock, lambda job: tick("setup", job, log)
        )
    context.has_run_setup = True
    context.enter_worktree()


def _upstream(context: RunContext) -> dict[str, LiveRun]:
    """Returns every loop that this one comes after, however far back."""
    links = context.run.created.graph
    if links is None:
        return {}
    found = members(context.folder, links)
    names = graph.with_upstream(links.after, context.run.name) - {context.run.name}
    if missing := [name for name in names if name not in found or not found[name].run.trees.final]:
        raise LoopwatchError(f"The work of {missing[0]} is no longer there to build on.")
    return {name: found[name] for name in links.runs if name in names}


def _bring_in(context: RunContext) -> tuple[str, ...]:
    """Merges in the exact snapshots that were accepted, whatever their trees hold by now, less
    their notes.
    """
    links = context.run.created.graph
    snapshots = context.snapshots
    upstream = _upstream(context)
    assert links
    seed = context.run.created.seed or snapshots.take()
    states = [member.run.settings.state for member in upstream.values()]
    plans = {member.run.settings.plan for member in upstream.values() if member.run.settings.plan}
    accepted = {}
    for name, member in upstream.items():
        assert member.run.trees.final
        snapshots.adopt(Snapshots(member.folder.shadow, context.tree), member.run.trees.final)
        accepted[name] = snapshots.graft(member.run.trees.final, seed, states)
    after = context.run.settings.after
    result = accepted[after[0]]
    conflicts = set[str]()
    for place_in_list, name in enumerate(after[1:], 1):
        ancestor = graph.common_ancestor(links.after, after[:place_in_list], name)
        base = accepted[ancestor] if ancestor else seed
        sides = (", ".join(after[:place_in_list]), name)
        merged = merge_work(snapshots, base, result, accepted[name], notes=plans, markers=True, labels=sides)
        result = merged.snapshot
        conflicts.update(merged.conflicts)
    if left := snapshots.restore(result):
        raise LoopwatchError(f"{listed(left)} cannot be handed on: no snapshot holds a file that large.")
    return tuple(sorted(conflicts))


def upstream_holds(context: RunContext) -> bool:
    """Measures again, on the tree that this loop starts from, what the loops before it were accepted on."""
    run = context.run
    if run.escalations and run.escalations[-1].reason == "regressed":
        return True  # A person has seen it, and asked the loop to go on.
    for name, member in _upstream(context).items():
        if name in run.settings.after and (miss := _first_miss(context, member)):
            where = "the merge" if len(run.settings.after) > 1 else "the work that it handed on"
            why = f"What {name} was accepted on fails on {where} ({miss}). Retry to start on it all the same."
            context.record(events.Escalated(time.time(), "regressed", why))
            return False
    return True


def _first_miss(context: RunContext, member: LiveRun) -> str | None:
    theirs = member.run
    settings = verdicts.accepted_on(theirs)
    if settings.oracle and settings.oracle.dir:
        settings = replace(settings, oracle=replace(settings.oracle, dir=str(member.folder.oracle)))
    folder = RunFolder(make_private(context.folder.path / "upstream" / theirs.id))
    folder.home = context.folder.home
    gate = Gate(
        settings,
        context.tree,
        folder,
        context.snapshots,
        context.env,
        theirs.protection,
        context.tree_lock,
        Ticker(context),
    )
    return explain.miss(theirs, gate.measure_baseline())


# Measures the baseline within the run's time, and again when a reload brings new commands.


def measure(context: RunContext) -> None:
    baselines = [member.run.baseline for member in _upstream(context).values() if member.run.baseline]
    freed = {check.command: check for baseline in baselines for check in baseline.unconfined}
    with _within_time(context):
        gating.measure_baseline(context, list(freed.values()))


def measure_again(context: RunContext) -> None:
    run = context.run
    started = time.monotonic()
    assert run.baseline
    with _within_time(context):
        baseline = gating.open_gate(context).remeasure_baseline(
            run.baseline,
            run.trees.reference,
            rules.unmeasured_checks(run),
            ask_oracle=not rules.oracle_is_measured(run),
        )
    gating.refuse_hopeless_gate(context, baseline)
    context.record(events.BaselineRemeasured(time.time(), baseline, time.monotonic() - started))


@contextlib.contextmanager
def _within_time(context: RunContext) -> Iterator[None]:
    """Ends a running check when the run's time is up. The run then waits for more, as after a lap."""
    take_requests = context.listen
    started: float | None = None

    def listen() -> None:
        nonlocal started
        take_requests()
        started = started or time.monotonic()
        now = time.time()
        seconds = time.monotonic() - started
        if why := rules.out_of_time(context.run, seconds, now):
            context.record(events.BaselineCut(now, seconds))
            context.record(events.Escalated(now, "spent", why, context.run.trees.latest or None))
            raise Cancelled

    context.listen = listen
    try:
        yield
    finally:
        context.listen = take_requests

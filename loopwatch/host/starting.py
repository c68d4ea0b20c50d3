"""Starts runs on this machine."""

import os
import time
from pathlib import Path

from loopwatch.base.errors import BadInput, NoLoop, NoSuchRun
from loopwatch.core.model.landing import Issue
from loopwatch.host.caller import Caller
from loopwatch.host.local_run import LocalRun
from loopwatch.host.run_index import find_run
from loopwatch.host.states import OpenRuns, hand_out, open_run
from loopwatch.host.values import LONGEST_WAIT_SECONDS, Attached, AttachOptions, LoopChoice, RunState
from loopwatch.landing import github

# The code that starts a run is slow to load, and attaching to a run that exists needs none of it.


def start_loops(caller: Caller, choice: LoopChoice) -> list[RunState]:
    from loopwatch.host.loops import load_loops
    from loopwatch.host.start import start

    loops = load_loops(Path.cwd(), choice.path, choice.flags, choice.only)
    return [hand_out(caller, local_run, started=True) for local_run in start(loops)]


def await_baseline(caller: Caller, runs: list[str], wait_seconds: float) -> bool:
    from loopwatch.host import start

    if not caller.kept(OpenRuns).started.issuperset(runs):
        return True  # Only the one who started a run may have it removed for its baseline.
    local_runs = [open_run(run_id) for run_id in runs]
    start.await_baseline(local_runs, min(wait_seconds, LONGEST_WAIT_SECONDS))
    return local_runs[0].run.baseline is not None or local_runs[0].run.status != "running"


def attach(
    caller: Caller, target: str | None, choice: LoopChoice, hold: bool, lap_pattern: str | None
) -> Attached:
    began = time.time()
    local_run = _run_for(
        target, AttachOptions(choice.path, choice.flags, hold, lap_pattern), read_only=caller.read_only
    )
    new = local_run.run.created.at >= began
    return Attached(hand_out(caller, local_run, started=new), new)


def _run_for(target: str | None, options: AttachOptions, *, read_only: bool) -> LocalRun:
    if target and target.isascii() and target.isdigit():
        return _attach_to(int(target), options)
    path = Path(target or ".")
    if target and ("/" in target or target in (".", "..") or os.path.isfile(path)):
        if not os.path.exists(path):
            raise BadInput(f"There is no file or folder {target}.")
        return _attach_to(path, options)
    try:
        local_run = find_run(target)
    except NoSuchRun as no_run:
        if not os.path.isdir(path):
            raise
        try:
            return _attach_to(path, options)
        except NoLoop as no_loop:
            raise BadInput(str(no_loop) if target else f"{no_run} {no_loop}") from None
    has_wishes = bool(options.file or options.flags or options.lap_pattern or options.hold)
    if target is None and not (local_run.busy or local_run.run.source.asks_for_laps or read_only):
        try:
            return _attach_to(path, options, patient=has_wishes)
        except NoLoop:
            if has_wishes:
                raise
    return _rejoin(local_run, options) if has_wishes else local_run


def _attach_to(target: int | Path, options: AttachOptions, *, patient: bool = True) -> LocalRun:
    from loopwatch.host.attaching import attach_to

    return attach_to(target, options, patient=patient)


def _rejoin(local_run: LocalRun, options: AttachOptions) -> LocalRun:
    from loopwatch.host.attaching import rejoin

    return rejoin(local_run, options)


def read_issue(issue: str) -> Issue:
    return github.read_issue(Path.cwd(), issue)

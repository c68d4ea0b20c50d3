"""`loopwatch attach`: works out whether a person means a run that exists, or a loop to begin watching."""

import os
import time
from pathlib import Path

from loopwatch.base.errors import BadInput, NoLoop, NoSuchRun
from loopwatch.host.caller import Caller
from loopwatch.host.local_run import LocalRun
from loopwatch.host.run_index import find_run
from loopwatch.host.states import hand_out
from loopwatch.host.values import Attached, AttachOptions, LoopChoice

# The code that starts a run is slow to load, and attaching to a run that exists needs none of it.


def attach(
    caller: Caller, target: str | None, choice: LoopChoice, hold: bool, lap_pattern: str | None
) -> Attached:
    began = time.time()
    local_run = _run_for(
        target, AttachOptions(choice.path, choice.flags, hold, lap_pattern), read_only=caller.read_only
    )
    new = local_run.run.created.at >= began
    return Attached(hand_out(caller, local_run, started=new), new)


def _names_a_path(target: str) -> bool:
    return "/" in target or target in (".", "..") or os.path.isfile(target)


def _run_for(target: str | None, options: AttachOptions, *, read_only: bool) -> LocalRun:
    if target and target.isascii() and target.isdigit():
        return _attach_to(int(target), options)
    path = Path(target or ".")
    if target and _names_a_path(target):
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
    has_wishes = any((options.file, options.flags, options.lap_pattern, options.hold))
    if target is None and not _is_in_use(local_run) and not read_only:
        try:
            return _attach_to(path, options, patient=has_wishes)
        except NoLoop:
            if has_wishes:
                raise
    return _rejoin(local_run, options) if has_wishes else local_run


def _is_in_use(local_run: LocalRun) -> bool:
    return local_run.busy or local_run.run.source.asks_for_laps


def _attach_to(target: int | Path, options: AttachOptions, *, patient: bool = True) -> LocalRun:
    from loopwatch.attach.start_watching import attach_to

    return attach_to(target, options, patient=patient)


def _rejoin(local_run: LocalRun, options: AttachOptions) -> LocalRun:
    from loopwatch.attach.start_watching import rejoin

    return rejoin(local_run, options)

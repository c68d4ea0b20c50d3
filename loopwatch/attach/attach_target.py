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
    if not target:
        return _for_this_folder(options, read_only=read_only)
    if target.isascii() and target.isdigit():
        return _attach_to(int(target), options)
    if _names_a_path(target):
        if not os.path.exists(target):
            raise BadInput(f"There is no file or folder {target}.")
        return _attach_to(Path(target), options)
    try:
        local_run = find_run(target)
    except NoSuchRun:
        if not os.path.isdir(target):
            raise
        return _in_place_of_a_run(Path(target), options)
    return _rejoin(local_run, options) if _has_wishes(options) else local_run


def _for_this_folder(options: AttachOptions, *, read_only: bool) -> LocalRun:
    """Returns its run if that is at work, or else its loop, or else its latest run."""
    try:
        local_run = find_run(None)
    except NoSuchRun as no_run:
        return _in_place_of_a_run(Path(), options, f"{no_run} ")
    has_wishes = _has_wishes(options)
    if not (_is_in_use(local_run) or read_only):
        try:
            return _attach_to(Path(), options, patient=has_wishes)
        except NoLoop:
            if has_wishes:
                raise
    return _rejoin(local_run, options) if has_wishes else local_run


def _in_place_of_a_run(folder: Path, options: AttachOptions, why_no_run: str = "") -> LocalRun:
    try:
        return _attach_to(folder, options)
    except NoLoop as no_loop:
        raise BadInput(f"{why_no_run}{no_loop}") from None


def _has_wishes(options: AttachOptions) -> bool:
    return any((options.file, options.flags, options.lap_pattern, options.hold))


def _is_in_use(local_run: LocalRun) -> bool:
    return local_run.busy or local_run.run.source.asks_for_laps


def _attach_to(target: int | Path, options: AttachOptions, *, patient: bool = True) -> LocalRun:
    from loopwatch.attach.start_watching import attach_to

    return attach_to(target, options, patient=patient)


def _rejoin(local_run: LocalRun, options: AttachOptions) -> LocalRun:
    from loopwatch.attach.start_watching import rejoin

    return rejoin(local_run, options)

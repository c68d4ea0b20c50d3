"""Starts a run that watches a loop which something else runs."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopwatch.agents.foreign_processes import program_of, still_there
from loopwatch.attach import loop_details, loop_finder
from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.base.text import listed
from loopwatch.core.model import commands
from loopwatch.core.model.external_loop import ExternalLoop, fitted, switched_off, why_no_hold
from loopwatch.core.model.settings import SETTINGS_FILE
from loopwatch.core.state.run import ENDED
from loopwatch.gate.shell_commands import simple_commands
from loopwatch.host.local_run import LocalRun, refuse_inside_lap
from loopwatch.host.loops import Loop, Loops, load_loops
from loopwatch.host.run_index import beginnings
from loopwatch.host.start import start
from loopwatch.host.values import AttachOptions
from loopwatch.store.folder import home


def attach_to(target: int | Path, options: AttachOptions, *, patient: bool = True) -> LocalRun:
    """Returns the run that watches the loop at a pid, a folder or a log: the one that already does, or a new
    one.
    """
    refuse_inside_lap(home())
    loop_details.check_pattern(options.lap_pattern)
    tree, loop = _find(target, options, patient)
    if options.hold and (why := why_no_hold(loop)):
        raise BadInput(f"This loop cannot be held. {why}")
    if local_run := _already_watching(loop):
        return rejoin(local_run, options)
    file = options.file.absolute() if options.file else None
    ours = only_loop(load_loops(tree, file, _with_agent(options.flags, loop), ours=False))
    dropped = listed(switched_off(ours.settings), 8)
    notes = (f"Not applied to a loop that loopwatch did not start: {dropped}.",) if dropped else ()
    ours = replace(ours, settings=fitted(ours.settings, loop, str(tree)), notes=(*ours.notes, *notes))
    return start(Loops([ours]), "attached", external_loop=loop, hold=options.hold)[0]


def rejoin(local_run: LocalRun, options: AttachOptions) -> LocalRun:
    run = local_run.run
    if options.any:
        raise BadInput(
            f"Run {run.id} has its settings already, so these flags would do nothing. Attach without them, "
            f"or edit {SETTINGS_FILE} and run `loopwatch reload`."
        )
    if run.status == "interrupted" and run.watching:
        local_run.send(commands.Resume())
    if options.hold and not run.external.hold:
        local_run.send(commands.Hold())
    local_run.refresh()
    return local_run


def only_loop(loops: Loops) -> Loop:
    if len(loops.members) > 1:
        raise BadInput(f"{SETTINGS_FILE} has several loops. Give a file with the settings of one, with -f.")
    return loops.members[0]


def _find(target: int | Path, options: AttachOptions, patient: bool) -> tuple[Path, ExternalLoop]:
    command = options.flags.get("agent", {}).get("command", "")
    named = next((program_of(words) for words in simple_commands(command)), None)
    if isinstance(target, int):
        found = loop_finder.by_pid(target, named)
    elif (target := Path(os.path.realpath(target))).is_dir():
        found = loop_finder.by_folder(target, named, loop_finder.BETWEEN_LAPS_SECONDS * patient)
    else:
        return _find_by_log(target, options.lap_pattern, named)
    return found.tree, loop_details.describe(found, None, options.lap_pattern, named)


def _find_by_log(log: Path, pattern: str | None, named: str | None) -> tuple[Path, ExternalLoop]:
    if not log.is_file() or not os.access(log, os.R_OK):
        raise BadInput(f"{log} is not a log that can be read. Give a file, a folder or a pid.")
    here = Path.cwd()
    beside = next((folder.parent for folder in log.parents if folder.name == ".ralph"), log.parent)
    if found := loop_finder.by_log(log, list(dict.fromkeys((here, beside))), named):
        return found.tree, loop_details.describe(found, log, pattern, named)
    if log.stat().st_size == 0:
        raise BadInput(f"{log} is empty, and no loop in {here} writes it. Give the loop's pid.")
    return here, loop_details.describe_finished(log, here, pattern)


def _with_agent(flags: Mapping[str, Any], loop: ExternalLoop) -> Mapping[str, Any]:
    """The default ceiling on cost depends on the agent."""
    return {**flags, "agent": {**flags.get("agent", {}), "name": loop.agent}} if loop.agent else flags


def _already_watching(loop: ExternalLoop) -> LocalRun | None:
    for folder, created in beginnings():
        known = created.loop.process if created.loop else None
        if known and loop.process and known.pid == loop.process.pid and still_there(known):
            try:
                local_run = LocalRun(folder)
            except LoopwatchError:
                continue
            if local_run.run.status not in ENDED and not local_run.run.external.loop_end:
                return local_run
    return None

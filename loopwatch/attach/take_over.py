"""Ends an attached loop between two laps, and goes on as a run of our own."""

import json
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopwatch.attach.start_watching import only_loop
from loopwatch.base.errors import BadInput, LoopwatchError, Refused
from loopwatch.base.text import one_line
from loopwatch.config.settings_reader import merged
from loopwatch.core import explain
from loopwatch.core.model import commands
from loopwatch.core.rules import permissions
from loopwatch.core.rules.permissions import why_not_take_over
from loopwatch.core.state.run import ENDED, Run
from loopwatch.host.caller import Caller
from loopwatch.host.local_run import LocalRun
from loopwatch.host.loops import Loops, load_loops
from loopwatch.host.removal import delete_run_files
from loopwatch.host.start import inspect, start
from loopwatch.host.states import hand_out, open_run
from loopwatch.host.values import LoopChoice, RunState


def proposal(run: Run) -> dict[str, Any]:
    """Returns the flags of the attach, and what was learnt of the loop, in the shape of loopwatch.toml."""
    settings = run.settings
    values: dict[str, Any] = {}
    if settings.goal and settings.prompt_file:
        values["prompt"] = settings.prompt_file
    elif settings.goal:
        values["goal"] = settings.goal
    values["name"] = settings.name
    values["state"] = settings.state
    if settings.plan:
        values["plan"] = settings.plan
    agent = settings.agent
    found = {"name": agent.name, "command": agent.command, "model": agent.model}
    values["agent"] = {key: value for key, value in found.items() if value} | {"promise": agent.promise}
    return merged(json.loads(run.created.origin.flags), values)


def prepare(run: Run, changes: Mapping[str, Any], file: Path | None = None) -> Loops:
    """Returns the run that would go on, or raises BadInput if it cannot start.

    A change to None drops a value.
    """
    values = proposal(run)
    origin = run.created.origin
    wanted = changes.get("agent", {})
    agent = values["agent"]
    if any(wanted.get(key, agent.get(key)) != agent.get(key) for key in ("name", "command", "acp")):
        values["agent"] = {"promise": agent["promise"]}
    file = file or (Path(origin.file) if origin.file else None)
    loop = only_loop(load_loops(Path(run.tree), file, _given(merged(values, changes))))
    inspect(loop.settings, Path(run.tree))
    # The new run takes the tree as it finds it for its baseline.
    notes = [f"Taken over from run {run.id}."]
    notes += [f"Before that: {explain.violation(violation)}." for violation in run.open_violations[:5]]
    return Loops([replace(loop, notes=(*notes, *loop.notes))])


def _given(values: Mapping[str, Any]) -> dict[str, Any]:
    present = {key: value for key, value in values.items() if value is not None}
    return {key: _given(value) if isinstance(value, dict) else value for key, value in present.items()}


def take_over(local_run: LocalRun, loops: Loops) -> LocalRun:
    """The new run is queued until their loop has ended. Nothing is touched if it cannot start."""
    if why := permissions.why_not_take_over(local_run.run, time.time()):
        raise Refused(why)
    if local_run.run.status in ENDED:
        return start(loops)[0]
    (successor,) = start(loops, follows=local_run.run.id)
    try:
        local_run.send(commands.TakeOver(successor.run.id))
    except LoopwatchError:
        delete_run_files(successor.folder, Path(local_run.run.tree))
        raise
    return successor


def _successor(local_run: LocalRun, choice: LoopChoice) -> "Loops":
    if why := why_not_take_over(local_run.run, time.time()):
        raise BadInput(why)
    return prepare(local_run.run, choice.flags, Path(choice.file).absolute() if choice.file else None)


def preview_take_over(run: str, choice: LoopChoice) -> list[tuple[str, str]]:
    settings = _successor(open_run(run), choice).members[0].settings
    agent = settings.agent
    rows = [
        ("Agent", " ".join(filter(None, (agent.command or agent.name, agent.model)))),
        ("Prompt", settings.prompt_file or one_line(settings.goal)),
        ("State file", settings.state),
        ("Plan", settings.plan or ""),
        ("Done", settings.gate.done.run if settings.gate.done else ""),
        *(("Check", check.run) for check in settings.gate.checks),
    ]
    return [row for row in rows if row[1]]


def take_over_loop(caller: Caller, run: str, choice: LoopChoice) -> RunState:
    local_run = open_run(run)
    local_run.who = caller.who
    return hand_out(caller, take_over(local_run, _successor(local_run, choice)))

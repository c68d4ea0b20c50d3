"""Reads a folder's loops from its settings file and the flags."""

import dataclasses
import functools
import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from loopwatch.agents import registry
from loopwatch.base import units
from loopwatch.base.errors import BadInput, did_you_mean
from loopwatch.base.size_limits import LOOPS, NOTES_BYTES, parse_settings
from loopwatch.base.text import decode_saved
from loopwatch.config.declarations import KEYS
from loopwatch.config.settings_reader import DRAFT_OFFER, SettingsContext, merged, read_settings
from loopwatch.config.table import SettingsTable
from loopwatch.config.user_defaults import with_defaults
from loopwatch.config.user_settings import load_user_settings, refuse_personal_keys, user_settings_path
from loopwatch.core.model import graph
from loopwatch.core.model.events import Origin
from loopwatch.core.model.settings import SETTINGS_FILE, Settings
from loopwatch.host import new_work
from loopwatch.host.local_run import digest_of
from loopwatch.plans.format import NotUnderstood
from loopwatch.plans.reading import check_dependencies
from loopwatch.store.notes import read_items
from loopwatch.workspace.git import current_branch, locate, to_name

DEFAULT_PARALLEL = 2
_FLAG_NAMES = {
    "goal": "GOAL",
    "agent.name": "--agent",
    "reviewer.name": "--reviewer",
    "gate.checks.run": "--check",
    "gate.done.run": "--done",
} | {
    "oracle.run": "--oracle",
    "oracle.dir": "--oracle-dir",
}


@dataclass(frozen=True)
class Loop:
    settings: Settings
    origin: Origin
    agent_chosen: bool  # None was named, so it is the one that is installed.
    notes: tuple[str, ...] = ()  # For the start summary.
    default_laps: bool = False


@dataclass(frozen=True)
class Loops:
    members: list[Loop]  # Upstream first.
    parallel: int = DEFAULT_PARALLEL
    cost: float | None = None


def _origin(folder: Path, file: Path | None, content: bytes, flags: Mapping[str, Any]) -> Origin:
    in_repository = locate(folder) if folder.is_dir() else None
    return Origin(
        folder=str(folder),
        file=str(folder / file) if file else None,
        digest=digest_of(content) if file else None,
        flags=json.dumps(flags),
        path=os.environ.get("PATH", ""),
        repository=to_name(os.fsencode(in_repository[0].name)) if in_repository else "",
        branch=to_name(os.fsencode(current_branch(folder) or "")),
    )


def load_loops(
    folder: Path, file: Path | None, flags: Mapping[str, Any], only: str | None = None, *, ours: bool = True
) -> Loops:
    """`flags` has the file's shape. `only` picks one of [loops], with those that it comes after."""
    folder = folder.resolve()
    if file is None and (folder / SETTINGS_FILE).exists():
        file = folder / SETTINGS_FILE
    content = _read(folder / file, "The settings file") if file else b""
    where = file.name if file else SETTINGS_FILE
    document = parse_settings(decode_saved(content, where), where)
    refuse_personal_keys(document, where)
    top = SettingsTable(document, where).allow(KEYS[""], KEYS)
    origin = _origin(folder, file, content, flags)
    tables = top.table("loops")
    limits = top.table("graph").allow(KEYS["graph"], KEYS)
    if len(tables.values) > LOOPS:
        raise BadInput(f"{where} has over {LOOPS} loops, which is the limit. Give the work to a plan.")
    shared = {key: value for key, value in document.items() if key not in ("loops", "graph")}
    loops = {}
    for name in tables.values:
        values = merged(shared, tables.table(name).values) | {"name": name}
        loops[name] = _loop(values, flags, replace(origin, loop=name), where, ours)
    if not loops:
        alone = _loop(shared, flags, origin, where, ours)
        loops = {alone.settings.name: alone}
    if len(loops) < len(tables.values) or any(name != loop.settings.name for name, loop in loops.items()):
        raise BadInput(f"--name cannot rename the loops of {where}. Pick one with --loop.")
    return Loops(
        _chosen(loops, only, where),
        limits.limit("parallel", units.read_count, DEFAULT_PARALLEL) or len(loops),
        limits.limit("cost", units.read_money, None),
    )


def _chosen(loops: dict[str, Loop], only: str | None, where: str) -> list[Loop]:
    edges = {name: loop.settings.after for name, loop in loops.items()}
    names = graph.ordered(edges, where)
    if only is not None:
        if only not in loops:
            raise BadInput(f'{where} has no loop "{only}".{did_you_mean(only, loops)}')
        needed = graph.with_upstream(edges, only)
        names = [name for name in names if name in needed]
    chosen = [loops[name] for name in names]
    # A chain works in the folder itself. Loops that can run at once cannot share it.
    if graph.side_by_side({name: edges[name] for name in names}) or any(
        loop.settings.worktree for loop in chosen
    ):
        return [dataclasses.replace(loop, settings=replace(loop.settings, worktree=True)) for loop in chosen]
    return chosen


def _loop(values: dict[str, Any], flags: Mapping[str, Any], origin: Origin, where: str, ours: bool) -> Loop:
    folder = Path(origin.folder)
    chosen = []

    def default_agent() -> str | None:
        chosen.extend(registry.find_installed() if ours else [])
        return chosen[0] if chosen else None

    context = SettingsContext(
        now=time.time(),
        folder_name=folder.name[:64],
        read_prompt=functools.partial(read_prompt, folder),
        resolve=lambda path: str((folder / os.path.expanduser(path)).resolve()),
        open_items=functools.partial(_open_items, folder),
        default_agent=default_agent,
        on_flat_rate=lambda agent: registry.login_of(agent, os.environ, folder) == "flat_rate",
        drafted_checks=functools.partial(new_work.drafted_checks, folder),
        ours=ours,
    )
    heading = f"{where}, loop {origin.loop}" if origin.loop else where
    values, notes = _over_user_defaults(merged(_yielding(values, flags), flags), ours)
    values, plan_notes = new_work.with_plan_chosen(values, flags, folder)
    try:
        settings = read_settings(SettingsTable(values, heading), context)
    except BadInput as error:
        raise _blamed_on_flag(error, heading, flags) from None
    notes += plan_notes
    if any(check.proposed for check in settings.gate.checks):
        notes += ("No check was given, so those that were drafted for the last run here are used again.",)
    return Loop(settings, origin, bool(chosen), notes, default_laps="laps" not in values.get("budget", {}))


def _over_user_defaults(values: dict[str, Any], ours: bool) -> tuple[dict[str, Any], tuple[str, ...]]:
    defaults = dict(load_user_settings().defaults)
    if not ours:
        defaults.pop("agent", None)  # Something else has chosen this loop's agent.
    values, used = with_defaults(values, defaults)
    if not used:
        return values, ()
    return values, (f"From {user_settings_path()}: {', '.join(used)}.",)


def _yielding(values: dict[str, Any], flags: Mapping[str, Any]) -> dict[str, Any]:
    """A flag that names another agent replaces the file's, with the model and arguments meant for it."""
    wanted = flags.get("agent", {})
    agent = values.get("agent", {})
    agent = {"name": agent} if isinstance(agent, str) else agent
    if not isinstance(agent, dict) or all(
        wanted.get(key, agent.get(key)) == agent.get(key) for key in ("name", "command")
    ):
        return values
    theirs = ("name", "command", "model", "args") if "name" in agent or "command" in agent else ()
    return values | {"agent": {key: value for key, value in agent.items() if key not in theirs}}


def _blamed_on_flag(error: BadInput, heading: str, flags: Mapping[str, Any]) -> BadInput:
    key, _, problem = str(error).removeprefix(f"{heading}: ").partition(": ")
    table, _, rest = key.partition(".")
    given = flags.get(table)
    if given is None or (isinstance(given, dict) and rest.partition(".")[0] not in given):
        return error
    return BadInput(f"{_FLAG_NAMES.get(key) or '--' + (rest or key).replace('_', '-')}: {problem}")


def _read(path: Path, what: str) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(NOTES_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{what} {path} cannot be read: {error.strerror}.") from None
    if len(content) > NOTES_BYTES:
        raise BadInput(f"{what} {path} is over {units.size(NOTES_BYTES)}. Is it the right file?")
    return content


def read_prompt(folder: Path, name: str) -> str:
    goal = decode_saved(_read(folder / os.path.expanduser(name), "The prompt file"), name).strip()
    if not goal or "\0" in goal:
        raise BadInput(f"The prompt file {name} is {'not text' if goal else 'empty'}. Write the goal in it.")
    return goal


def _open_items(folder: Path, plan: str) -> int:
    try:
        items = read_items(folder, plan)
    except NotUnderstood as error:
        raise BadInput(f"{error}\n{DRAFT_OFFER}") from None
    check_dependencies(items, plan)
    return sum(not (item.ticked or item.optional) for item in items)

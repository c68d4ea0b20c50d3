"""Starts runs. Everything that can be refused is refused before a run exists.

A run's worktree begins with the person's files as they are, less what other loops have half done there.
"""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from loopwatch.agents import registry
from loopwatch.base.errors import BadInput, FolderBusy, LoopwatchError, Refused
from loopwatch.base.text import listed
from loopwatch.config.user_settings import USER_SETTINGS_FILE, phone_may_be_set_up
from loopwatch.core.model.commands import Stop
from loopwatch.core.model.events import FORMAT, RunCreated
from loopwatch.core.model.external_loop import UNCONFINED, ExternalLoop
from loopwatch.core.model.graph import Graph
from loopwatch.core.model.measurement import Protection
from loopwatch.core.model.settings import Agent, Settings
from loopwatch.core.model.sources import ABILITIES, SourceName
from loopwatch.core.rules.strength import weakenings
from loopwatch.core.state.run import ENDED
from loopwatch.gate.preflight import missing_program, preflight
from loopwatch.gate.protection import choose_protection
from loopwatch.gate.shell_commands import simple_commands
from loopwatch.host.local_run import LocalRun, refuse_inside_lap
from loopwatch.host.loops import Loop, Loops
from loopwatch.host.removal import delete_run_files
from loopwatch.host.run_index import beginnings
from loopwatch.process import locks
from loopwatch.process.tree_lock import TreeBusy, TreeLock, holders, lock_tree
from loopwatch.store import journal
from loopwatch.store.folder import RunFolder, home, make_private, run_folder
from loopwatch.supervisor import conditions
from loopwatch.supervisor.context import KEEPERS_END_SECONDS
from loopwatch.supervisor.graphs import release_ready
from loopwatch.supervisor.link import spawn
from loopwatch.supervisor.notify.dispatch import notify_warnings
from loopwatch.workspace import own_work
from loopwatch.workspace.git import head_commit
from loopwatch.workspace.objects import UNSTORED, TreeEntry
from loopwatch.workspace.snapshots import Snapshots
from loopwatch.workspace.worktrees import begin_worktree, require_repository


def seed_worktree(
    origin: Path, folder: RunFolder, settings: Settings, warnings: list[str]
) -> tuple[Path, str]:
    """Returns the run's tree and its first snapshot. What git ignores is left for the supervisor to copy."""
    tree = begin_worktree(origin, folder.worktree, settings.commands).tree
    # The ignore rules are read in the original, since some lie in folders that are not here yet.
    snapshots = Snapshots.create(folder.shadow, origin).at(tree)
    seed = copied = snapshots.take()
    for other in _unfinished_runs_around(origin, folder):
        without = _without_work_of(other, snapshots, seed, origin)
        if left_behind := [change.path for change in snapshots.changes(without, seed)]:
            warnings.append(
                f"Run {other.run.id} has not ended, so the worktree is without its uncommitted work and "
                f"notes: {listed(left_behind)}."
            )
        seed = without
    if seed != copied:
        snapshots.restore(seed)
    return tree, seed


def _unfinished_runs_around(origin: Path, own: RunFolder) -> list[LocalRun]:
    def overlaps(tree: str | Path) -> bool:
        return origin.is_relative_to(tree) or Path(tree).is_relative_to(origin)

    folders = {
        folder.id: folder
        for folder, created in beginnings()
        if not created.settings.worktree and overlaps(created.tree)
    }
    for holder in holders(own.home):
        if overlaps(holder.tree):
            folders.setdefault(holder.run_id, run_folder(Path(holder.home), holder.run_id))
    found = []
    for folder in folders.values():
        with contextlib.suppress(LoopwatchError):
            local_run = LocalRun(folder)
            run = local_run.run
            if run.status not in ENDED and run.baseline and not run.settings.worktree:
                found.append(local_run)
    return found


def _without_work_of(other: LocalRun, snapshots: Snapshots, seed: str, origin: Path) -> str:
    run = other.run
    theirs = other.snapshots
    now = theirs.take()
    wanted = run.trees.reference
    if run.last is None or run.last.measurement:  # Whatever changed since its last gate is the person's.
        merged = theirs.merge(run.trees.latest, wanted, now)
        wanted = theirs.graft(merged.snapshot, wanted, merged.conflicts)
    if run.baseline:
        wanted = theirs.graft(wanted, run.baseline.snapshot, [run.settings.state])
    # What it has committed is part of the commit that the worktree starts from.
    uncommitted = own_work.uncommitted_files(theirs.tree) | {run.settings.state}
    edits: dict[str, TreeEntry | None] = {}
    for difference in theirs.objects.differences(now, wanted):
        path = os.path.relpath(theirs.tree / difference.path, origin)
        is_stored = difference.new is None or difference.new.mode != UNSTORED
        if difference.path in uncommitted and is_stored and not path.startswith("../"):
            edits[path] = difference.new
    if any(edits.values()):
        snapshots.adopt(theirs, wanted)
    return snapshots.objects.edit(seed, edits)


@dataclass(frozen=True)
class Inspection:
    facts: registry.AgentFacts
    protection: Protection
    warnings: list[str]


def inspect(settings: Settings, tree: Path, path: str | None = None, *, ours: bool = True) -> Inspection:
    env = {**os.environ, "PATH": path or os.environ.get("PATH", os.defpath)}
    if shutil.which("git") is None:
        raise BadInput("loopwatch takes its snapshots with git, which is not on PATH. Install git.")
    if tree in (Path.home(), Path("/")) and not (tree / ".git").exists():
        raise BadInput(f"A loop would take all of {tree} as its work. Start it in a project's folder.")
    if (tree / settings.state).is_dir():
        raise BadInput(f"The state file {settings.state} is a folder. Name a text file with --state.")
    if settings.workers > 1 and ours:
        require_repository(tree)
    facts = [registry.describe(agent, env) for agent in settings.every_agent]
    if ours:
        for agent in settings.every_agent:
            _require_program(agent, tree, env | agent.env)
    warnings = preflight(settings, tree, env) + notify_warnings(settings)
    own_sandbox = any(described.own_sandbox for described in facts)
    protection = choose_protection(settings, tree, own_sandbox) if ours else UNCONFINED
    if not protection.hides and phone_may_be_set_up():
        warnings.append(
            f"With no sandbox that hides it, the agent could read your phone's topic in "
            f"{USER_SETTINGS_FILE}, and press the buttons of your alerts in your place."
        )
    return Inspection(facts[0], protection, warnings)


def _require_program(agent: Agent, tree: Path, env: dict[str, str]) -> None:
    if agent.shell_line is None and shutil.which(agent.label, path=env.get("PATH")) is None:
        raise BadInput(f"The agent {agent.label} is not on PATH. Install it, or name another with --agent.")
    if obstacle := registry.sandbox_obstacle(agent, env):
        raise BadInput(
            f"{agent.label} runs every command in a sandbox of its own, which cannot start on this machine "
            f"({obstacle.rstrip('.')}). {registry.sandbox_remedy(agent, obstacle)}"
        )
    line = agent.shell_line
    if line and (program := missing_program(line, env) or _missing_script(line, tree)):
        flag = "--acp" if agent.acp else "--command"
        raise BadInput(f"The agent's program {program} was not found, or cannot be run. Check {flag}.")


def _missing_script(command: str, tree: Path) -> str | None:
    """Unlike a check's, an agent's script cannot be something that a lap is to write."""
    program = next((words[0] for words in simple_commands(command)), "")
    in_tree = "/" in program and not re.search(r"^[/~]|[$=]", program)
    return program if in_tree and shutil.which(tree / program) is None else None


def start(
    loops: Loops,
    source: SourceName = "own",
    *,
    external_loop: ExternalLoop | None = None,
    hold: bool = False,
    follows: str | None = None,
) -> list[LocalRun]:
    """A run that `follows` an attached one is queued until that one has ended its loop."""
    root = home()
    refuse_inside_lap(root)
    origin = Path(loops.members[0].origin.folder)
    ours = ABILITIES[source].starts_agent
    inspections = [inspect(loop.settings, origin, loop.origin.path, ours=ours) for loop in loops.members]
    folders = [RunFolder(root / "runs" / _new_id()) for _ in loops.members]
    graph = _graph(loops, folders)
    with contextlib.ExitStack() as undo:
        for loop, inspection, folder in zip(loops.members, inspections, folders, strict=True):
            undo.callback(delete_run_files, folder, origin)
            _make_folder(folder)
            conditions.note_start(folder, os.environ)
            tree, seed = (
                seed_worktree(origin, folder, loop.settings, inspection.warnings)
                if loop.settings.worktree
                else (origin, None)
            )
            created = _created(loop, inspection, folder, tree, seed, graph, source)
            _open(folder, replace(created, loop=external_loop, hold=hold, follows=follows))
        undo.pop_all()
    with stopped_if_interrupted(folders if ours else []):  # Another runner's loop is not ours to end.
        if graph:
            release_ready(folders[0], graph)
        return [LocalRun(folder) for folder in folders]


@contextlib.contextmanager
def stopped_if_interrupted(folders: list[RunFolder]) -> Iterator[None]:
    """Ctrl+C must not leave an agent at work on a run that its starter has not yet heard of."""
    try:
        yield
    except KeyboardInterrupt:
        for folder in reversed(folders):  # Downstream first, so that nothing is released meanwhile.
            with contextlib.suppress(Refused):
                LocalRun(folder).send(Stop())
        raise


def _make_folder(folder: RunFolder) -> None:
    try:
        make_private(folder.path)
    except OSError as error:
        raise LoopwatchError(
            f"Cannot keep runs in {folder.home}: {error.strerror}. Set LOOPWATCH_HOME to another folder."
        ) from None


def _open(folder: RunFolder, created: RunCreated) -> None:
    """A loop of a graph stays queued, and takes its tree only to see that the tree is free."""
    if created.follows:
        journal.create(folder, created)
        return
    with contextlib.ExitStack() as held:
        try:
            tree_lock = _lock_tree(folder.home, Path(created.tree), folder.id)
        except TreeBusy as busy:
            if created.source == "own" and not created.settings.worktree and head_commit(Path(created.tree)):
                raise FolderBusy(str(busy)) from None
            raise
        held.callback(tree_lock.release)
        run_lock = locks.try_lock(folder.lock)
        assert run_lock is not None
        held.callback(os.close, run_lock)
        journal.create(folder, created)
        if created.graph is None:
            spawn(folder, run_lock, tree_lock.plate, *tree_lock.folders)


def await_baseline(local_runs: list[LocalRun], seconds: float) -> None:
    """A start that its baseline refuses within this time leaves no run behind, and is bad input."""
    deadline = time.monotonic() + seconds
    first = local_runs[0]
    while first.run.baseline is None and first.run.status == "running" and time.monotonic() < deadline:
        time.sleep(0.01)
        first.refresh()
    if first.run.baseline is None and first.run.escalation and len(local_runs) == 1:
        if first.run.reason == "spent":
            return  # It can go on with more time.
        first.settle()
        delete_run_files(first.folder, Path(first.run.created.origin.folder))
        raise BadInput(first.run.escalation.why)


def _new_id() -> str:
    """Makes a run's id. It starts with a letter, so that it is never taken for a pid."""
    random = os.urandom(5)
    return "abcdef"[random[0] % 6] + random[1:].hex()[:7]


def _graph(loops: Loops, folders: list[RunFolder]) -> Graph | None:
    if len(loops.members) == 1 and loops.cost is None:
        return None
    names = [loop.settings.name for loop in loops.members]
    runs = {name: folder.id for name, folder in zip(names, folders, strict=True)}
    after = {loop.settings.name: loop.settings.after for loop in loops.members}
    return Graph(id=_new_id(), runs=runs, after=after, parallel=loops.parallel, cost=loops.cost)


def _lock_tree(root: Path, tree: Path, run_id: str) -> TreeLock:
    try:
        return lock_tree(root, tree, run_id)
    except TreeBusy as busy:
        if busy.holder is None:
            raise
        folder = run_folder(busy.holder.home, busy.holder.run_id)
        if not folder.journal.exists() or LocalRun(folder).run.needs_supervisor:
            raise
    # That run is over, and its last processes are on their way out.
    return lock_tree(root, tree, run_id, KEEPERS_END_SECONDS)


def _created(
    loop: Loop,
    inspection: Inspection,
    folder: RunFolder,
    tree: Path,
    seed: str | None,
    graph: Graph | None,
    source: SourceName,
) -> RunCreated:
    settings = loop.settings
    facts = inspection.facts
    chosen = []
    if loop.agent_chosen:
        chosen.append(f"No agent was named, so it is {settings.agent.label}, which is installed.")
    return RunCreated(
        at=time.time(),
        format=FORMAT,
        id=folder.id,
        tree=str(tree),
        settings=settings,
        origin=loop.origin,
        may_do=f"It may {facts.may_do}." if ABILITIES[source].starts_agent else "",
        metered=facts.metered,
        protection=inspection.protection,
        warnings=(*loop.notes, *chosen, *inspection.warnings, *_weaker_than_last_time(loop)),
        graph=graph,
        source=source,
        seed=seed,
        whole_worktree=settings.worktree,
    )


def _weaker_than_last_time(loop: Loop) -> list[str]:
    for folder, created in beginnings():
        if (created.origin.folder, created.settings.name) == (loop.origin.folder, loop.settings.name):
            with contextlib.suppress(LoopwatchError):
                weaker = weakenings(LocalRun(folder).run.settings, loop.settings)
                if not weaker:
                    return []
                return [f"The gate is weaker than in the last run ({folder.id}): {'; '.join(weaker)}."]
    return []

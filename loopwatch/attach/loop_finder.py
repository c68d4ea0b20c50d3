"""Finds the loop that a person points at: by a pid, by a folder, or by a log."""

import contextlib
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from loopwatch.agents import foreign_processes
from loopwatch.agents.foreign_processes import (
    SeenAgent,
    ancestors,
    as_agent,
    command_of,
    folder_of,
    invocation,
)
from loopwatch.attach.runners import plugin, shell
from loopwatch.attach.runners.known import RUNNERS
from loopwatch.attach.runners.runner import LoopRunner, read
from loopwatch.base.errors import BadInput, NoLoop
from loopwatch.base.text import listed, one_line
from loopwatch.process import system

BETWEEN_LAPS_SECONDS = 3.0  # How long to look for a loop that may be sleeping between two laps.
_WRAPPERS = frozenset(
    (
        *("timeout", "gtimeout", "env", "nice", "nohup", "stdbuf", "time", "caffeinate"),
        *("npx", "npm", "bunx", "uv", "uvx", "pipx", "poetry"),
    )
)


@dataclass(frozen=True)
class FoundLoop:
    tree: Path
    runner: LoopRunner
    process: psutil.Process
    agent: SeenAgent | None = None
    typed: bool = False


def by_pid(pid: int, named: str | None) -> FoundLoop:
    try:
        process = psutil.Process(pid)
        if process.uids().real != os.getuid():
            raise BadInput(f"Process {pid} is another user's. Attach as the user who runs the loop.")
        folder = Path(process.cwd())
    except psutil.AccessDenied:
        raise BadInput(f"Process {pid} cannot be looked at. Attach as the user who runs the loop.") from None
    except (psutil.Error, OverflowError):
        raise BadInput(f"There is no process {pid}. If its loop has ended, attach to its log.") from None
    if _belongs_to_us(process):
        raise BadInput(f"Process {pid} is part of loopwatch. `loopwatch list` shows its runs.")
    deadline = time.monotonic() + BETWEEN_LAPS_SECONDS
    while foreign_processes.is_alive(process):
        patient = time.monotonic() < deadline
        found = _around(process, folder, named)
        if found and (found.agent or found.runner is not shell.RUNNER or not patient):
            return found
        if not patient:
            raise NoLoop(
                f"Process {pid} (`{one_line(' '.join(command_of(process)), 60)}`) is not a loop, or runs no "
                "agent that loopwatch knows. Name the agent's program with --command."
            )
        time.sleep(0.05)
    raise BadInput(f"Process {pid} has ended. If it left a log, attach to that.")


def _around(process: psutil.Process, folder: Path, named: str | None) -> FoundLoop | None:
    """Returns the loop that a process is, or starts, or is the agent of."""
    if agent := as_agent(process, named):
        return _plugin_loop(folder, [agent]) or _loop_above(agent, folder, named)
    agent = next(iter(foreign_processes.agents_below(process, Path("/"), named)), None)
    if runner := _runner_of(process, folder):
        return FoundLoop(folder, runner, process, agent)
    if agent is None:
        return FoundLoop(folder, shell.RUNNER, process) if _is_a_looping_script(process) else None
    tree = folder_of(agent.process) or folder
    if tree.is_relative_to(folder) and _is_a_looping_script(process):
        tree = folder
    if found := _loop_above(agent, tree, named):
        return found
    return FoundLoop(tree, shell.RUNNER, process, agent) if _is_a_script_that_starts(process, agent) else None


def _starter_of(process: psutil.Process) -> psutil.Process | None:
    return next((ancestor for ancestor in ancestors(process) if not _only_wraps(ancestor)), None)


def _is_a_script_that_starts(process: psutil.Process, agent: foreign_processes.SeenAgent) -> bool:
    """A program of a person's own may be a loop, if they point at it and it starts the agent itself."""
    if _starter_of(agent.process) != process or not agent.headless:
        return False
    is_script = invocation(command_of(process)) not in ([], command_of(process))
    return is_script and process not in ancestors(psutil.Process())


def by_folder(tree: Path, named: str | None, patience: float = BETWEEN_LAPS_SECONDS) -> FoundLoop:
    deadline = time.monotonic() + patience
    while not (loops := _loops_in(tree, named)):
        if time.monotonic() >= deadline:
            raise NoLoop(_nothing_in(tree))
        time.sleep(0.1)
    if len(loops) > 1:
        names = [f"{loop.process.pid} ({loop.runner.name})" for loop in loops]
        raise BadInput(f"Several loops are running in {tree}: {listed(names, 8)}. Attach to one by its pid.")
    return loops[0]


def by_log(log: Path, trees: list[Path], named: str | None) -> FoundLoop | None:
    """Returns the loop, in one of these folders, that writes the log, or None if nothing there does."""
    is_fresh = time.time() - log.stat().st_mtime < 60
    deadline = time.monotonic() + (BETWEEN_LAPS_SECONDS if is_fresh else 0)
    while True:
        for tree in trees:
            if found := _loop_that_writes(log, tree, named):
                return found
        if time.monotonic() >= deadline:
            return None
        time.sleep(0.1)


def _loop_that_writes(log: Path, tree: Path, named: str | None) -> FoundLoop | None:
    writers = [process for process in working_in(tree) if log in written_by(process)]
    for loop in _loops_in(tree, named):
        own_logs = loop.runner.layout(tree, invocation(command_of(loop.process))).log
        if log in (tree / name for name in own_logs):
            return loop
        if any(serves(writer, loop.process) for writer in writers):
            return loop
    if script := _script_served_by(writers, tree, named):
        return _around(script, tree, named) or FoundLoop(tree, shell.RUNNER, script)
    return None


def _script_served_by(writers: list[psutil.Process], tree: Path, named: str | None) -> psutil.Process | None:
    ours = list(ancestors(psutil.Process()))
    for writer in writers:
        for process in (writer, *ancestors(writer), *_piped_with(writer)):
            if as_agent(process, named) and not _leads_a_job(process):
                continue
            if folder_of(process) == tree and _is_a_looping_script(process) and process not in ours:
                return _outermost_fork(process)
    return None


def caller() -> FoundLoop:
    """Returns the process that runs `loopwatch next`."""
    process = _outermost_fork(_starter_of(psutil.Process()) or psutil.Process(os.getppid()))
    command = command_of(process)
    return FoundLoop(
        Path.cwd(),
        shell.RUNNER,
        process,
        typed=foreign_processes.is_shell(command) and not invocation(command),
    )


def working_in(tree: Path) -> list[psutil.Process]:
    """Returns the user's processes that work in a folder. Of any other process, only its folder is read."""
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            is_the_users_here = folder_of(process) == tree and process.uids().real == os.getuid()
            if is_the_users_here and not _belongs_to_us(process):
                found.append(process)
    return found


def written_by(process: psutil.Process) -> list[Path]:
    """Returns the files that get a process's output: its own two streams or, for tee, any."""
    try:
        files = sorted(process.open_files(), key=lambda file: file.fd)
    except psutil.Error:
        return []
    if is_tee(process):
        return [Path(file.path) for file in files if file.fd >= 1]
    return [Path(file.path) for file in files if file.fd in (1, 2)]


def is_tee(process: psutil.Process) -> bool:
    return foreign_processes.program_of(command_of(process)) == "tee"


def serves(writer: psutil.Process, loop: psutil.Process) -> bool:
    """Tells whether a process is the loop, is below it, or is the tee at the end of its pipeline."""
    return writer == loop or loop in ancestors(writer) or loop in _piped_with(writer)


def _piped_with(tee: psutil.Process) -> list[psutil.Process]:
    parent = next(ancestors(tee), None)
    if parent is None or foreign_processes.program_of(command_of(tee)) != "tee":
        return []
    return [
        child
        for child in foreign_processes.children(parent)
        if foreign_processes.group_of(child) == foreign_processes.group_of(tee)
    ]


def _loops_in(tree: Path, named: str | None) -> list[FoundLoop]:
    here = [_outermost_fork(process) for process in working_in(tree)]
    sightings = [agent for candidate in here if (agent := as_agent(candidate, named))]
    loops = [_plugin_loop(tree, sightings), *(_loop_above(agent, tree, named) for agent in sightings)]
    for process in here:
        if runner := _runner_of(process, tree):
            loops.append(FoundLoop(tree, runner, process))
    return list({loop.process.pid: loop for loop in reversed(loops) if loop}.values())


def _loop_above(agent: SeenAgent, tree: Path, named: str | None) -> FoundLoop | None:
    """A runner beats the scripts between it and its agent. Otherwise the nearest loop is the one."""
    script = None
    for process in ancestors(agent.process):
        command = command_of(process)
        if runner := _runner_of(outermost := _outermost_fork(process), tree):
            return FoundLoop(tree, runner, outermost, agent)
        if _only_wraps(process) or outermost != process:
            continue
        if not foreign_processes.is_shell(command) or _only_adopted(process, agent):
            break
        if not invocation(command):
            return script or _typed_loop(process, agent, tree)
        if _is_wrapper_of(process, agent, named):
            script = None  # Whatever loops below it is part of one lap.
        elif script is None and _is_a_looping_script(process):
            script = FoundLoop(tree, shell.RUNNER, process, agent)
    return script


def _only_adopted(ancestor: psutil.Process, agent: SeenAgent) -> bool:
    """A container's first process is often a shell that loops to stay alive. Every orphan is its child."""
    try:
        return ancestor.pid == 1 and os.getsid(agent.process.pid) != os.getsid(1)
    except OSError:
        return True


def _is_wrapper_of(script: psutil.Process, agent: SeenAgent, named: str | None) -> bool:
    """A script with an agent's name is part of the lap, though it may loop over its arguments or retry.

    The exception is a job of its own that was given no prompt, yet runs the agent headless.
    """
    wrapper = as_agent(script, named)
    if wrapper is None:
        return False
    return wrapper.headless or not agent.headless or not _leads_a_job(script)


def _leads_a_job(process: psutil.Process) -> bool:
    return foreign_processes.group_of(process) == process.pid


def _typed_loop(process: psutil.Process, agent: SeenAgent, tree: Path) -> FoundLoop | None:
    """A shell with no script is a person's own, unless it is a subshell that runs as one job of theirs."""
    if not agent.headless or process in ancestors(psutil.Process()):
        return None
    parent = next(ancestors(process), None)
    is_fork = parent is not None and command_of(parent) == command_of(process)
    # An interactive shell gives each job a group of its own, and ignores SIGTTOU. Its subshells do neither.
    one_group = foreign_processes.group_of(agent.process) == foreign_processes.group_of(process)
    is_job = is_fork and one_group and system.is_linux()
    is_job = is_job and signal.SIGTTOU not in foreign_processes.signals_of(process, "SigIgn")
    return FoundLoop(tree, shell.RUNNER, process, agent, typed=not is_job)


def _plugin_loop(tree: Path, agents: list[SeenAgent]) -> FoundLoop | None:
    """A file that is older than every session here was left by one that has ended."""
    try:
        written_at = (tree / plugin.FILE).stat().st_mtime
    except OSError:
        return None
    sessions = [agent for agent in agents if agent.agent == "claude" and agent.born <= written_at]
    if not sessions or not plugin.front_matter(tree).get("iteration", "").isdigit():
        return None
    session = max(sessions, key=lambda agent: agent.born)
    return FoundLoop(tree, plugin.RUNNER, session.process, session)


def _runner_of(process: psutil.Process, tree: Path) -> LoopRunner | None:
    words = invocation(command_of(process))
    return next(
        (runner for runner in RUNNERS.values() if words and runner.runs_as(tree, process.pid, words)), None
    )


def _is_a_looping_script(process: psutil.Process) -> bool:
    command = command_of(process)
    folder = folder_of(process)
    if folder is None or not foreign_processes.is_shell(command):
        return False
    # A script that has changed folder may no longer be where its name says, but its shell has it open.
    held_open = (read(path) for path in _open_script(process, invocation(command)))
    return shell.has_a_loop(shell.script_of(folder, invocation(command)) or "".join(held_open))


def _open_script(process: psutil.Process, words: list[str]) -> list[Path]:
    try:
        paths = [Path(file.path) for file in process.open_files()]
    except psutil.Error:
        return []
    return [path for path in paths if words and path.name == Path(words[0]).name]


def _only_wraps(process: psutil.Process) -> bool:
    return foreign_processes.program_of(command_of(process)).partition(" ")[0] in _WRAPPERS


def _outermost_fork(process: psutil.Process) -> psutil.Process:
    """A script's subshells have its command line. One that is a job of a person's shell stands alone."""
    command = command_of(process)
    for parent in ancestors(process):
        if command_of(parent) != command:
            break
        is_a_job = foreign_processes.group_of(parent) != foreign_processes.group_of(process)
        if is_a_job and not invocation(command):
            break
        process = parent
    return process


def _belongs_to_us(process: psutil.Process) -> bool:
    """Tells whether a process is a loopwatch of any home, or something that one started."""
    return any(
        foreign_processes.is_ours(command_of(candidate)) for candidate in (process, *ancestors(process))
    )


def _nothing_in(tree: Path) -> str:
    left = [
        f"{runner.remains} was left by {runner.name}, which is not running here. "
        for runner in RUNNERS.values()
        if runner.remains and os.path.lexists(tree / runner.remains)
    ]
    return (
        f"No loop is running in {tree} that loopwatch knows. {''.join(left)}Give a loop's pid or its log, "
        "or name its agent's program with --command."
    )

"""Holds a loop while a person works in its tree. It is a program, so that `ssh -t` can give it a terminal.

It takes the run's visit lock, asks to step in, and waits until no agent or check is at work. Then it runs the
shell or the agent, and steps out with what changed and what was spent. If it is killed, the supervisor finds
the lock free and ends the visit itself, so a dropped connection does not cost the night.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import loopwatch
from loopwatch.agents import foreign, registry
from loopwatch.base.errors import BadInput, LoopwatchError, Refused
from loopwatch.base.text import safe
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import VisitKind
from loopwatch.core.model.settings import Agent
from loopwatch.core.model.usage import Usage
from loopwatch.core.rules import permissions, stepping_in
from loopwatch.core.state.run import Run
from loopwatch.host.caller import Caller
from loopwatch.host.local_run import POLL_SECONDS, LocalRun, refuse_inside_lap
from loopwatch.host.states import open_run
from loopwatch.process.locks import is_locked, try_lock
from loopwatch.process.tree_lock import holder_of
from loopwatch.store.folder import RunFolder
from loopwatch.views import visit_text as words
from loopwatch.workspace.worktrees import open_worktree, worktree_of

_ALREADY_OPEN = "A shell or a chat is already open in this run's tree. Leave that one first."
_GAVE_UP = 130


@dataclass(frozen=True)
class Program:
    """Describes what the person is given."""

    argv: list[str]
    env: dict[str, str]


@dataclass(frozen=True)
class Chat(Program):
    agent: Agent
    agent_name: str
    session: str


def check(local_run: LocalRun, kind: VisitKind, item: str | None = None) -> None:
    """Raises whatever can be known beforehand, while a front end can still show it."""
    run = local_run.run
    folder = local_run.folder
    refuse_inside_lap(folder.home)
    if why := permissions.why_closed(run, commands.StepIn(kind, item)):
        raise Refused(why)
    if is_locked(folder.visit_lock):
        raise Refused(_ALREADY_OPEN)
    if not os.path.isdir(run.tree):
        raise BadInput(f"The run's tree, {run.tree}, is no longer there.")
    holder = holder_of(folder.home, Path(run.tree))
    if holder and holder.run_id != run.id:
        raise Refused(f"Run {holder.run_id} is at work in this tree now. Step into that run instead.")
    if kind == "shell" or run.running_lap is None:
        _program(run, kind, run.tree)


def _program(run: Run, kind: VisitKind, tree: str) -> Program:
    # The run's PATH has the project's tools and the agent, which that of an ssh session may lack.
    path = run.created.origin.path or os.environ.get("PATH", os.defpath)
    env = os.environ | {"PATH": path, "PWD": tree, "LOOPWATCH_VISIT": run.id}
    env.pop("OLDPWD", None)
    if worktree := worktree_of(Path(tree)):
        env = worktree.environment(env)
    if kind == "chat":
        return _chat(run, env)
    shell = os.environ.get("SHELL") or "/bin/sh"
    found = shutil.which(shell) or shutil.which(shell, path=path)
    if found is None:
        raise BadInput(f'The shell "{shell}" was not found. Set SHELL to the one that you use.')
    return Program([found], env)


def _chat(run: Run, env: dict[str, str]) -> Chat:
    lap = stepping_in.lap_to_chat_with(run)
    argv = None
    session = ""
    if lap and lap.result:
        argv = registry.resume_argv(lap.result)
        session = lap.result.session or ""
    # The id was read from the agent's output, and must not pass for a flag.
    if not (lap and argv and re.fullmatch(r"\w[\w.:-]*", session)):
        raise BadInput(
            "No lap of this run left a session that its agent can open again. Open a shell instead."
        )
    agents = run.settings.agents
    agent = agents[min(lap.agent, len(agents) - 1)]
    env = registry.environment(agent, env)
    program = shutil.which(argv[0], path=env["PATH"])
    if program is None:
        raise BadInput(f"`{argv[0]}` is not on the run's PATH, so its session cannot be opened.")
    return Chat([program, *argv[1:]], env, agent, argv[0], session)


def visit(local_run: LocalRun, kind: VisitKind, *, cut: bool, item: str | None = None) -> None:
    check(local_run, kind, item)
    if try_lock(local_run.folder.visit_lock) is None:  # It is held until this process ends.
        raise Refused(_ALREADY_OPEN)
    local_run.send(commands.StepIn(kind, item))
    leaving = commands.StepOut()
    try:
        _await_still_tree(local_run, item, cut=cut)
        if local_run.run.conversation.visits[-1].item:
            _work_for_a_worker(local_run)
        else:
            leaving = _work(local_run, kind)
    finally:
        local_run.send(leaving)


def _await_still_tree(local_run: LocalRun, item: str | None, *, cut: bool) -> None:
    local_run.refresh()
    run = local_run.run
    if cut and permissions.why_closed(run, commands.CutLap(item=item)) is None:
        with contextlib.suppress(Refused):  # The lap may have just ended by itself.
            local_run.send(commands.CutLap(item=item))
    elif (run.running_lap or run.crew.working) and run.needs_supervisor:
        _say(words.waiting_for_lap(run))
    while not stepping_in.tree_is_still(local_run.run):
        time.sleep(POLL_SECONDS)
        local_run.refresh()


def _work(local_run: LocalRun, kind: VisitKind) -> commands.StepOut:
    run = local_run.run
    program = _program(run, kind, run.tree)
    before = _snapshot(local_run)
    began = time.time()
    _say(words.welcome(run, kind))
    _run_on_this_terminal(program, run.tree)

    usage = Usage()
    if isinstance(program, Chat):
        known = registry.KINDS[program.agent_name]
        usage = foreign.usage_since(known, program.agent, program.session, Path(run.tree), program.env, began)
    after = _snapshot(local_run)
    changed = len(local_run.snapshots.changes(before, after)) if before and after else None
    local_run.refresh()
    return commands.StepOut(changed, usage, stepping_in.rechecks_on_leaving(local_run.run, changed or 0))


def _work_for_a_worker(local_run: LocalRun) -> None:
    """What is changed in a worker's worktree joins its item's work, and is gated with it."""
    run = local_run.run
    item = run.conversation.visits[-1].item
    assignment = next((queued for queued in run.crew.queued if queued.item == item), None)
    worktree = open_worktree(local_run.folder.worker_tree(assignment.worker)) if assignment else None
    if assignment is None or worktree is None:
        raise Refused(f'The agent on "{item}" had not started, so it has no worktree to step into.')
    _say(words.welcome_to_a_worker(run, assignment, str(worktree.tree)))
    _run_on_this_terminal(_program(run, "shell", str(worktree.tree)), str(worktree.tree))


def _snapshot(local_run: LocalRun) -> str | None:
    try:
        return local_run.tree_now()
    except LoopwatchError:
        return None  # The run has been cleaned, or has no baseline yet.


def _run_on_this_terminal(program: Program, tree: str) -> None:
    """From here on, Ctrl+C is the program's. A hang-up is passed on, and the visit is still closed."""
    child: subprocess.Popen[bytes] | None = None

    def pass_on(*_: object) -> None:
        if child:
            child.send_signal(signal.SIGHUP)

    # A handler that does nothing, since the program would inherit an ignored signal.
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, lambda *_: None)
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, pass_on)
    child = subprocess.Popen(program.argv, cwd=tree, env=program.env)
    child.wait()


def _say(text: str) -> None:
    print(safe(text), file=sys.stderr, flush=True)


def main(folder: str, kind: str, lap: str, who: str, item: str = "") -> int:
    try:
        local_run = LocalRun(RunFolder(Path(folder)))
        local_run.who = who or None
        visit(local_run, cast(VisitKind, kind), cut=lap == "cut", item=item or None)
    except KeyboardInterrupt:
        return _GAVE_UP
    except LoopwatchError as error:
        _say(f"loopwatch: {error}")
        return error.exit_code
    except OSError as error:
        _say(f"loopwatch: Cannot use {error.filename or 'a file'}: {error.strerror}.")
        return 70
    return 0


def prepare_visit(caller: Caller, run: str, kind: VisitKind, cut: bool, item: str | None) -> list[str]:
    local_run = open_run(run)
    check(local_run, kind, item)
    # It never starts in the work tree, whose modules could stand in for ours.
    package_parent = str(Path(loopwatch.__file__).parents[1])
    from_there = ["/bin/sh", "-c", 'cd "$0" && exec "$@"', package_parent]
    arguments = [str(local_run.folder.path), kind, "cut" if cut else "wait", caller.who or "", item or ""]
    return [*from_there, sys.executable, "-m", __name__, *arguments]


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

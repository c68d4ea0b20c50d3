"""Finds the run that gates a Claude Code session, or begins one."""

import contextlib
import dataclasses
import os
from pathlib import Path

import psutil

from loopwatch.agents import foreign_processes
from loopwatch.base.errors import BadInput, LoopwatchError
from loopwatch.core.model import commands
from loopwatch.core.model.external_loop import ExternalLoop, Identity
from loopwatch.core.model.settings import SETTINGS_FILE
from loopwatch.core.model.sources import for_session
from loopwatch.core.rules import doubts
from loopwatch.core.state.run import ENDED, Run
from loopwatch.hook.claude_events import HookEvent
from loopwatch.hook.session_text import unused_settings
from loopwatch.host.local_run import LocalRun
from loopwatch.host.loops import Loop, Loops, load_loops
from loopwatch.host.removal import delete_run_files
from loopwatch.host.run_index import beginnings
from loopwatch.process.locks import is_locked
from loopwatch.supervisor.conditions import branch_change_in
from loopwatch.supervisor.link import deliver
from loopwatch.workspace.git import user_git

WHO = "the hook"


def latest_run(session: str) -> LocalRun | None:
    for folder, created in beginnings():
        if created.loop and created.loop.session == session:
            return LocalRun(folder)
    return None


def project_folder(event: HookEvent) -> Path:
    """The event's folder moves with the agent's `cd`, and the variable does not move to a worktree."""
    here = Path(event.cwd or ".").resolve()
    started_in = Path(os.environ.get("CLAUDE_PROJECT_DIR") or here).resolve()
    above = []
    for folder in (here, *here.parents):
        above.append(folder)
        if (folder / ".git").exists():
            break
    candidates = [started_in, *above] if started_in in above else [*above, started_in]
    return next((folder for folder in candidates if (folder / SETTINGS_FILE).exists()), started_in)


def other_worktree(event: HookEvent, tree: Path) -> Path | None:
    """Returns where the agent is, if that is another work tree of the repository that `tree` is in."""
    here = _checkout_around(Path(event.cwd or ".").resolve())
    there = _checkout_around(tree)
    if here is None or there is None or here == there:
        return None
    shared = [
        user_git(top).ask("rev-parse", "--path-format=absolute", "--git-common-dir") for top in (here, there)
    ]
    return here if shared[0] and shared[0] == shared[1] else None


def _checkout_around(folder: Path) -> Path | None:
    return next((top for top in (folder, *folder.parents) if (top / ".git").exists()), None)


def load_for_session(folder: Path) -> Loop:
    if not (folder / SETTINGS_FILE).exists():
        raise BadInput(f"There is no {SETTINGS_FILE} in {folder}. `loopwatch init` writes one.")
    loops = load_loops(folder, None, {"agent": {"name": "claude"}}, ours=False)
    if len(loops.members) > 1:
        raise BadInput(f"{SETTINGS_FILE} has several loops, and a session can be gated by only one.")
    loop = loops.members[0]
    settings = loop.settings
    if not (settings.gate.lap_checks or settings.gate.files or settings.oracle):
        raise BadInput(f"{SETTINGS_FILE} names no check. Add `checks` or `done` under [gate].")
    return dataclasses.replace(loop, settings=for_session(settings), notes=unused_settings(settings))


def begin_run(event: HookEvent) -> LocalRun:
    from loopwatch.host.start import start

    loop = load_for_session(project_folder(event))
    _remove_closed_runs_with_no_work(loop.origin.folder)
    return start(Loops([loop]), "hook", external_loop=describe_session(event))[0]


def describe_session(event: HookEvent) -> ExternalLoop:
    transcript = os.path.abspath(os.path.expanduser(event.transcript)) if event.transcript else None
    return ExternalLoop(
        "Claude Code", _session_process(), agent="claude", session=event.session, transcript=transcript
    )


def _session_process() -> Identity | None:
    """Claude Code runs a hook through one shell. Any other caller's life says nothing of the session's."""
    with contextlib.suppress(psutil.Error):
        caller = psutil.Process(os.getppid())
        if foreign_processes.invocation(foreign_processes.command_of(caller))[:1] == ["-c"]:
            caller = psutil.Process(caller.ppid())
        seen = foreign_processes.as_agent(caller)
        if seen and seen.agent == "claude":
            return foreign_processes.identify(caller)
    return None


def has_had_a_turn(run: Run) -> bool:
    """Without one, the hook that began the run was cancelled, and the agent may have edited its baseline."""
    return run.external.turn is not None or run.external.turn_ended_at is not None


def is_outdated(local: LocalRun, event: HookEvent) -> bool:
    """Tells whether the person has moved on since the last turn, so that the baseline says nothing now."""
    run = local.run
    if run.external.turn:
        return False
    if project_folder(event) != Path(run.tree) or branch_change_in(local.folder, Path(run.tree)):
        return True
    if local.settings_edited():
        return _settings_changed_between_turns(run)  # What an agent may have written is not taken up.
    return _has_a_new_starting_point(local)


def _settings_changed_between_turns(run: Run) -> bool:
    try:
        changed_at = (Path(run.tree) / SETTINGS_FILE).stat().st_ctime
    except OSError:
        return True
    return changed_at > (run.external.turn_ended_at or 0)


def _has_a_new_starting_point(local: LocalRun) -> bool:
    """A test that the person has just written can confirm the work only if the baseline saw it fail.

    A run with anything unfinished or in question is kept, so that no new baseline excuses that.
    """
    from loopwatch.gate.integrity.file_kinds import FileRoles

    run = local.run
    if run.laps and (run.reason != "unconfirmed" or doubts.unsettled(run)):
        return False
    changes = local.snapshots.changes(run.trees.latest, local.tree_now())
    edited = [change.path for change in changes if not run.settings.is_note(change.path)]
    if not run.laps:
        return bool(edited)
    roles = FileRoles(run.settings.gate.tests, {})
    return any(roles.role(path) == "case" for path in edited)


def retire(local: LocalRun) -> None:
    """Ends a run that its session no longer uses. One that waits for a review is left for that."""
    if local.run.status not in ENDED and not (local.run.status == "waiting" and local.run.laps):
        deliver(local.folder, commands.Stop(), WHO)
    local.settle()
    remove_if_no_work(local)


def remove_if_no_work(local: LocalRun) -> None:
    """A session that only asked questions leaves nothing on the dashboard."""
    if local.run.status == "stopped" and not local.run.laps and not is_locked(local.folder.lock):
        delete_run_files(local.folder, Path(local.run.tree))


def _remove_closed_runs_with_no_work(tree: str) -> None:
    """Those of sessions that were killed, and so had no hook to tidy up."""
    for folder, created in beginnings():
        if created.loop and created.loop.session and created.tree == tree and not folder.lap(1).path.exists():
            with contextlib.suppress(LoopwatchError):
                remove_if_no_work(LocalRun(folder))

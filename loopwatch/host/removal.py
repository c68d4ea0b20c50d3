"""Frees the disk that runs take."""

import contextlib
import os
import shutil
import time
from pathlib import Path

from loopwatch.base.errors import LoopwatchError, Refused
from loopwatch.base.text import listed, safe
from loopwatch.core.model import graph
from loopwatch.core.rules import doubts
from loopwatch.core.state.run import ENDED, Run
from loopwatch.host.last_copies import LastCopy, last_copy
from loopwatch.host.local_run import LocalRun, refuse_inside_lap
from loopwatch.host.run_index import LocalBoard, find_run
from loopwatch.host.states import open_run
from loopwatch.host.values import FinishedRun
from loopwatch.store.folder import RunFolder
from loopwatch.workspace import worktrees
from loopwatch.workspace.git import user_git
from loopwatch.workspace.moved_project import origin_now, was_moved_to


def delete_run_files(folder: RunFolder, origin: Path) -> None:
    for top in folder.worker_trees():
        with contextlib.suppress(LoopwatchError):
            worktrees.remove_worktree(top)
    if worktrees.open_worktree(folder.worktree):
        worktrees.remove_worktree(folder.worktree)
    elif folder.worktree.exists():
        # A run of an earlier release has a linked worktree, which its repository must forget.
        with contextlib.suppress(LoopwatchError):  # That may be gone, or have been renamed.
            user_git(origin).ask("worktree", "repair", str(folder.worktree))
            user_git(origin)("worktree", "remove", "--force", str(folder.worktree))
        shutil.rmtree(folder.worktree, ignore_errors=True)
    with contextlib.suppress(OSError):
        folder.journal.unlink()  # First, so that no reader meets half a run.
    shutil.rmtree(folder.path, ignore_errors=True)


def finished(started_in: Path | None) -> list[LocalRun]:
    """Returns the finished runs of one folder, under this name or an earlier one, or of all folders."""
    ended = [local_run for local_run in LocalBoard().local_runs if local_run.run.status in ENDED]
    return [local_run for local_run in ended if started_in is None or _began_in(local_run, started_in)]


def _began_in(local_run: LocalRun, place: Path) -> bool:
    origin = Path(local_run.run.created.origin.folder)
    return origin == place or was_moved_to(local_run.folder, origin, place)


def why_keep(local_run: LocalRun, *, force: bool) -> str | None:
    run = local_run.run
    members = local_run.graph_members()
    if run.status not in ENDED or local_run.busy:
        return f"it is {run.status}"
    if any(member.run.status not in ENDED for member in members):
        return "its graph has not ended"
    if force:
        return None
    try:
        if held := last_copy(local_run):
            return _what_it_holds(run, held)
        return _needed_by_a_later_loop(run, members)
    except LoopwatchError as error:
        return f"it may hold a last copy, which cannot be checked: {error} (--force removes it)"


def _needed_by_a_later_loop(run: Run, members: list[LocalRun]) -> str | None:
    for later in members:
        if later.run.id == run.id or not _builds_on(later.run, run):
            continue
        held = last_copy(later)
        if held and held.kind == "worktree":
            whose = f"{later.run.name}, which comes after it,"
            return f"{whose} holds work that has not been landed (--force removes it)"
    return None


def _what_it_holds(run: Run, held: LastCopy) -> str:
    names = safe(listed(held.names, 5))
    match held.kind:
        case "worktree":
            what = "its worktree holds work that has not been landed"
            mend = f"it is in {run.tree}"
        case "unmerged":
            what = "it holds workers' work that was never merged"
            mend = f"`loopwatch diff {run.id} --item ITEM` shows it"
        case "personal":
            what = "it holds the last copy of work of yours"
            mend = f"`loopwatch rewind {run.id} --lap 0` brings it back"
            for doubt in doubts.standing(run):
                if doubt.kind == "lost_work" and not doubt.why_no_revert:
                    mend = f"`loopwatch revert {run.id} {doubt.id}` brings it back"
        case "taken_back":
            what = "it holds the last copy of what a rollback or a rewind took back"
            mend = f"`loopwatch rewind {run.id} --undo` brings it back"
        case "verified":
            what = "it holds the last copy of verified work"
            mend = f"`loopwatch land {run.id} --verified` puts it on a branch"
    return f"{what}: {names} ({mend}; --force removes it)"


def _builds_on(later: Run, earlier: Run) -> bool:
    links = later.created.graph
    return links is None or earlier.name in graph.with_upstream(links.after, later.name)


def clean(local_run: LocalRun) -> None:
    refuse_inside_lap(local_run.folder.home)
    delete_run_files(local_run.folder, origin_now(local_run.folder, local_run.run))


def disk_bytes(folder: RunFolder) -> int:
    """Returns what removing a run would free.

    Files that are hard links to the person's own repository free nothing.
    """
    total = 0
    for top in (folder.path, folder.worktree, *folder.worker_trees()):
        for parent, _, names in os.walk(top):
            for name in names:
                with contextlib.suppress(OSError):
                    found = os.lstat(os.path.join(parent, name))
                    total += found.st_size if found.st_nlink == 1 else 0
    return total


def list_finished(
    name: str | None, everywhere: bool, older_than_seconds: float, force: bool
) -> list[FinishedRun]:
    if name:
        local_runs = [find_run(name)]
    else:
        latest = time.time() - older_than_seconds
        ended = finished(None if everywhere else Path.cwd())
        local_runs = [local_run for local_run in ended if local_run.run.updated_at <= latest]
    found = []
    for local_run in local_runs:
        run = local_run.run
        why = why_keep(local_run, force=force)
        size = 0 if why else disk_bytes(local_run.folder)
        found.append(
            FinishedRun(
                id=run.id, name=run.name, status=run.status, tree=run.tree, why_kept=why, disk_bytes=size
            )
        )
    return found


def remove_run(run: str) -> None:
    local_run = open_run(run)
    if local_run.run.status not in ENDED or local_run.busy:
        raise Refused(f"Run {local_run.run.id} is kept: it is {local_run.run.status}.")
    clean(local_run)

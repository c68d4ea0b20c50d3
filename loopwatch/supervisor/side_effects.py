"""Looks at what a lap did that its diff does not show: ignored folders, the branch, and the disk."""

import os
import time
from pathlib import Path

import msgspec

from loopwatch.base import units
from loopwatch.base.text import listed, safe
from loopwatch.core.model import events
from loopwatch.core.model.notices import Notice, NoticeKind
from loopwatch.store.folder import write_private
from loopwatch.supervisor.context import RunContext
from loopwatch.workspace import ignored_files, own_work
from loopwatch.workspace.git import to_bytes, to_name, user_git
from loopwatch.workspace.snapshot_scan import output_kind

# These count the bytes of one kind of file that were stored and then replaced.
WARNING_BYTES = 10 << 20
CHECKS_LIMIT_BYTES = 50 << 20
LAPS_LIMIT_BYTES = 500 << 20  # What the agent itself keeps rewriting may be the work that was asked for.
_LARGE_TEXT_BYTES = 1 << 20


def notice(context: RunContext, kind: NoticeKind, text: str, advice: str) -> None:
    last = context.run.last
    news = Notice(kind, last.number if last else 0, safe(text), safe(advice))
    said = [(earlier.text, earlier.advice) for earlier in context.run.notices]
    if (news.text, news.advice) not in said:
        context.record(events.Noticed(time.time(), news))


def tree_after_lap(context: RunContext) -> str:
    """Takes the snapshot of what a lap left.

    A lap that seems to have changed nothing may have worked where git does not look.
    """
    run = context.run
    snapshots = context.snapshots
    lap = run.laps[-1]
    after = snapshots.take()
    if lap.recheck or not run.settings.gate.diff:
        return after
    if any(not run.settings.is_note(change.path) for change in snapshots.changes(lap.before, after)):
        return after
    found = own_work.look_at_ignored(snapshots)
    changed = [path for path, status in found.files.items() if status.st_ctime >= lap.started_at]
    worked_in = [
        repository
        for repository in found.repositories
        if any(path.startswith(repository + b"/") for path in changed) and _holds_work(context, repository)
    ]
    if worked_in:
        snapshots.take_in(worked_in)
        return snapshots.take()
    if places := sorted({to_name(b"".join(path.partition(b"/")[:2])) for path in changed}):
        notice(
            context,
            "ignored_work",
            f"Lap {lap.number} changed only ignored files, which do not count: {listed(places, 5)}.",
            "If that is the work, start the run again with --no-diff, or stop ignoring it.",
        )
    return after


def _holds_work(context: RunContext, repository: bytes) -> bool:
    """Tells whether a nested repository has a lap's work in it.

    A repository that the lap has only just cloned is there to be read.
    """
    if not own_work.is_small_repository(context.snapshots, repository):
        return False
    folder = context.snapshots.file("") + repository
    settings = ignored_files.status_of(folder + b"/.git/config")
    was_there = settings is not None and settings.st_ctime < context.run.laps[-1].started_at
    return was_there or not user_git(Path(os.fsdecode(folder))).ask("remote")


def notice_branch(context: RunContext) -> None:
    run = context.run
    mine = own_work.read(context.folder, run, context.snapshots)
    if mine.git_dir is None or not own_work.is_listed(context.folder) or not os.path.isdir(mine.git_dir):
        return
    branch = own_work.branch_of(context.tree)
    if branch == mine.branch:
        return
    old, new = (f"the branch {name}" if name else "a detached HEAD" for name in (mine.branch, branch))
    advice = "Later commits go there."
    if mine.branch:
        advice += f" `git switch {mine.branch}` goes back."
    notice(
        context, "branch", f"During lap {run.laps[-1].number} the work tree went from {old} to {new}.", advice
    )
    mine.branch = branch
    own_work.save(context.folder, mine)


def notice_build_output(context: RunContext, after: str, settled: str) -> None:
    """Output that git does not ignore is stored anew whenever it is built, which would fill the disk."""
    replaced = _replaced_output(context, after, settled)
    if not replaced:
        return
    file = context.folder.path / "replaced-output.json"
    totals = msgspec.json.decode(file.read_bytes(), type=dict[str, int]) if file.exists() else {}
    warned = []
    limited = []
    for kind, (size, limit) in replaced.items():
        before = totals.get(kind, 0)
        totals[kind] = before + size
        if before < limit <= totals[kind]:
            limited.append(kind)
        elif before < WARNING_BYTES <= totals[kind]:
            warned.append(kind)
    advice = "If it is build output, add it to .gitignore before the next run."
    if limited:
        context.snapshots.stop_storing(limited)
    for kinds, outcome in (
        (warned, ""),
        (limited, " It is no longer stored, so it cannot be rewound or landed."),
    ):
        if kinds:
            size_text = units.size(sum(totals[kind] for kind in kinds))
            text = (
                f"{listed(kinds, 5)} is written anew lap after lap, and old copies take {size_text} of disk."
            )
            notice(context, "build_output", text + outcome, advice)
    write_private(file, msgspec.json.encode(totals))


def _replaced_output(context: RunContext, after: str, settled: str) -> dict[str, tuple[int, int]]:
    """Returns, for each kind of untracked file, the bytes that this lap and its checks replaced, and their
    limit.
    """
    snapshots = context.snapshots
    spans = ((context.run.laps[-1].before, after, LAPS_LIMIT_BYTES), (after, settled, CHECKS_LIMIT_BYTES))
    replaced = []
    for old, new, limit in spans:
        replaced += [(change, change.old, limit) for change in snapshots.differences(old, new) if change.old]
    if not replaced:
        return {}
    tracked = snapshots.tracked() | set(context.run.settings.notes)
    replaced = [
        (change, was, limit)
        for change, was, limit in replaced
        if change.stored and change.path not in tracked
    ]
    sizes = snapshots.objects.sizes(was.id for _, was, _ in replaced)
    found: dict[str, tuple[int, int]] = {}
    for change, was, limit in replaced:
        size = sizes.get(was.id, 0)
        is_binary = change.added is None
        if is_binary or limit == CHECKS_LIMIT_BYTES or size >= _LARGE_TEXT_BYTES:
            kind = to_name(output_kind(to_bytes(change.path)))
            earlier_size, earlier_limit = found.get(kind, (0, limit))
            found[kind] = (earlier_size + size, min(earlier_limit, limit))
    return found

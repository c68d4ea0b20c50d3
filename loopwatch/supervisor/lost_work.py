"""Raises the `lost_work` doubt, withdraws it when the work is back, and mends it on a person's word.

After each lap the tree is compared with what was the person's (`workspace/own_work.py`). What can be brought
back and what cannot get a doubt each, so that `revert` never does half of what it is asked.
"""

import os
import time
from pathlib import Path

from msgspec.structs import replace

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import listed, safe
from loopwatch.core.model import events
from loopwatch.core.model.doubts import Doubt
from loopwatch.core.model.notices import Notice
from loopwatch.core.rules import doubts, ignored_work
from loopwatch.gate.integrity.new_state import describe_written
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.side_effects import notice
from loopwatch.workspace import own_work
from loopwatch.workspace.history import History, HistoryChanges
from loopwatch.workspace.losses import Loss, Losses, LossKind
from loopwatch.workspace.own_work import Belongings
from loopwatch.workspace.snapshot_texts import SnapshotTexts

_MOST_REFS = 6
_WHAT_WENT: dict[LossKind, str] = {
    "edits": "undid your uncommitted edits to {}",
    "untracked": "deleted or wiped your untracked {}",
    "ignored": "deleted or wiped your ignored {}",
    "stash": "removed your stash {}",
}


def look_for_lost_work(context: RunContext, now: str) -> None:
    """Call it before the lap's verdict is recorded, so that no kill can come between that and the doubt."""
    run = context.run
    mine = own_work.read(context.folder, run, context.snapshots)
    history = History(context.folder, context.tree).look()
    if history.tidied:
        text = f"Lap {run.laps[-1].number} deleted your branch {listed(history.tidied, 10)}."
        notice(context, "branch", text, "Its commits are on another branch, a tag or a remote.")
    if history.added:
        text = f"A lap added {listed(history.added, 10)}."
        notice(context, "git_setup", text, "Your own git commands use that too, outside the sandbox.")
    lost = {loss.name: loss for loss in _find(context, mine, now, history)}
    for doubt in doubts.lost_work(run):
        names = doubt.lost_names
        still_lost = [lost.pop(name) for name in names if name in lost]
        if not still_lost:
            context.record(events.DoubtLapsed(time.time(), doubt.id))
        elif len(still_lost) < len(names):
            smaller = _doubt(context, mine, doubt.id, still_lost, doubt.after)
            context.record(events.DoubtRaised(time.time(), replace(smaller, lap=doubt.lap)))
    for has_copy in (True, False):
        if new := [loss for loss in lost.values() if bool(loss.copy) == has_copy]:
            doubt = _doubt(context, mine, doubts.next_id(run), new, now)
            context.record(events.DoubtRaised(time.time(), doubt))


def has_new_losses(context: RunContext, now: str) -> bool:
    """Tells whether something has gone that no snapshot shows, such as an ignored file or a branch."""
    mine = own_work.read(context.folder, context.run, context.snapshots)
    found = _find(context, mine, now, History(context.folder, context.tree).look(remember=False))
    return not doubts.lost_names(context.run).issuperset(loss.name for loss in found)


def bring_back(context: RunContext, doubt: Doubt, tree: str) -> str:
    """Gives the tree with the person's edits in it again. What no snapshot holds is put back here and now."""
    losses = _losses(context, own_work.read(context.folder, context.run, context.snapshots))
    history = History(context.folder, context.tree)
    try:
        still_lost = {loss.name for loss in history.look().lost}.intersection(doubt.lost_names)
        tree = history.bring_back(still_lost, context.snapshots.objects, tree)
    except (LoopwatchError, OSError) as error:
        _not_restored(context, doubt, f"Your git history was not brought back. {error}")
    for loss in (*losses.in_ignored(), *losses.in_stashes()):
        try:
            if loss.kind == "ignored" and loss.name in doubt.files:
                losses.bring_back_ignored(loss.name)
            elif loss.name in doubt.stashes:
                losses.bring_back_stash(loss.name)
        except LoopwatchError as error:
            _not_restored(context, doubt, f"{loss.name} was not brought back. {error}")
    return losses.with_edits_back(tree, doubt.before, doubt.files)


def _not_restored(context: RunContext, doubt: Doubt, text: str) -> None:
    advice = "The copy is kept. Mend that, recheck, and revert again."
    context.record(events.Noticed(time.time(), Notice("not_restored", doubt.lap, text, advice)))


def _find(context: RunContext, mine: Belongings, now: str, history: HistoryChanges) -> list[Loss]:
    found = [
        Loss("repository" if loss.is_repository else "history", loss.name, loss.name, loss.what)
        for loss in history.lost
    ]
    return found + [
        loss for loss in _in_files_and_stashes(context, mine, now) if loss.name not in mine.output
    ]


def _in_files_and_stashes(context: RunContext, mine: Belongings, now: str) -> list[Loss]:
    run = context.run
    losses = _losses(context, mine)
    found = list(losses.in_stashes())
    if run.settings.worktree:
        # Its ignored files are only copies. The stash is shared with the person's own folder, where they
        # may have popped it themselves.
        return [loss for loss in found if not (loss.kind == "stash" and losses.is_applied(loss.name))]
    found += _in_ignored(context, losses)
    # Without a commit every file is uncommitted, and what an attached loop had not committed is its own.
    if run.trees.head and not run.source.runs_unasked and not run.created.follows:
        notes = (run.settings.state, run.settings.log)
        found += [loss for loss in losses.in_files(run.trees.reference, now) if loss.name not in notes]
        if context.outside:
            found += context.outside.losses(context.outside.snapshots.tree, run.trees.head)
    return found


def _in_ignored(context: RunContext, losses: Losses) -> list[Loss]:
    run = context.run
    snapshots = context.snapshots
    found = list(losses.in_ignored())
    if not (run.source.starts_agent or run.source.takes_turns):
        # Another runner may keep notes of its own in ignored files, and rewrite them every lap.
        return [loss for loss in found if not os.path.lexists(snapshots.file(loss.name))]
    heads = {}
    for loss in found:
        if loss.is_rewritten and loss.copy:
            heads[loss.name] = snapshots.objects.read(loss.copy)[: ignored_work.HEAD_BYTES]
    if not heads:
        return found
    # By how things stood before any lap, so that none can make a person's file look generated.
    before = run.trees.reference
    rewritten = describe_written(heads, snapshots.files(before), SnapshotTexts(snapshots), before)
    regenerated = {file.path for file in rewritten if ignored_work.is_surely_generated(file)}
    return [loss for loss in found if loss.name not in regenerated]


def _losses(context: RunContext, mine: Belongings) -> Losses:
    run = context.run
    origin = Path(run.created.origin.folder)
    if run.settings.worktree and not origin.is_dir():
        mine = replace(mine, git_dir=None)  # The person has moved their folder, which is no lap's doing.
    return Losses(context.folder, context.snapshots, mine, origin, run.trees.head)


def _what_the_agent_did(mine: Belongings, lost: list[Loss]) -> str:
    parts = [safe(loss.what) for loss in lost if loss.what]
    if len(parts) > _MOST_REFS:
        parts[_MOST_REFS:] = [f"took {len(parts) - _MOST_REFS} more branches, tags or git settings"]
    for kind, wording in _WHAT_WENT.items():
        names = [loss.name for loss in lost if loss.kind == kind]
        if kind == "stash":
            names = [f'"{mine.stashes[commit]}"' for commit in names]
        if names:
            parts.append(wording.format(listed(names, 5)))
    return f"The agent {', and '.join(parts)}."


def _doubt(context: RunContext, mine: Belongings, name: str, lost: list[Loss], now: str) -> Doubt:
    run = context.run
    why_no_revert = ""
    detail = f"loopwatch has a copy: `loopwatch revert {run.id} {name}` brings it back."
    if not lost[0].copy:
        why_no_revert = (
            "loopwatch has no copy of this. Restore it from a backup or a remote, or accept the loss."
        )
        detail = why_no_revert
    return Doubt(
        id=name,
        kind="lost_work",
        lap=run.laps[-1].number,
        summary=_what_the_agent_did(mine, lost),
        files=tuple(loss.name for loss in lost if loss.kind not in ("stash", "history")),
        refs=tuple(loss.name for loss in lost if loss.kind == "history"),
        stashes=tuple(loss.name for loss in lost if loss.kind == "stash"),
        before=run.trees.reference,
        after=now,
        detail=detail,
        why_no_revert=why_no_revert,
    )

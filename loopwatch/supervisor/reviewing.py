"""Grants the requests of a review that need a look at the snapshots."""

import posixpath
import re
import time

from msgspec.structs import replace

from loopwatch.base.errors import LoopwatchError
from loopwatch.base.text import count, listed
from loopwatch.core.model import commands
from loopwatch.core.model.conversation import CodeSpot
from loopwatch.core.model.events import RequestGranted
from loopwatch.core.model.measurement import DiffSize
from loopwatch.core.rules import taking_back, verdicts
from loopwatch.core.rules.line_changes import lines_of
from loopwatch.core.state.run import UNDER_WAY
from loopwatch.supervisor.between_laps import notice_edits, size_of_changes
from loopwatch.supervisor.context import RunContext
from loopwatch.workspace.three_way import carry_over

_MOST_QUOTED_LINES = 60
_LONGEST_QUOTED_LINE = 500


def add_comment(
    context: RunContext, request: commands.Request, command: commands.AddComment
) -> RequestGranted:
    """The journal gets the code with the comment, so that the prompt needs no snapshot."""
    if command.spot:
        request = replace(request, command=replace(command, spot=with_code(context, command.spot)))
    return RequestGranted(time.time(), request)


def with_code(context: RunContext, spot: CodeSpot) -> CodeSpot:
    snapshot = spot.snapshot or context.run.trees.latest
    path = posixpath.normpath(spot.path)
    _refuse_unless_snapshot(snapshot)
    if spot.snapshot and not spot.line:  # It was chosen in a diff, and may be deleted or too large to keep.
        return replace(spot, path=path, code="")
    content = context.snapshots.read(snapshot, path)
    if content is None:
        raise LoopwatchError(f"The run's work has no file {path}. Give its path from the run's folder.")
    lines = lines_of(content)
    if spot.line < 0 or spot.end > len(lines):
        raise LoopwatchError(f"{path} has {count(len(lines), 'line')}, so there is no line {spot.end}.")
    chosen = lines[spot.line - 1 : spot.end] if spot.line else []
    quoted = [_quoted(line) for line in chosen[:_MOST_QUOTED_LINES]]
    if len(chosen) > len(quoted):
        quoted.append(f"… and {count(len(chosen) - len(quoted), 'more line')}")
    return replace(spot, path=path, snapshot=snapshot, code="\n".join(quoted))


def _quoted(line: bytes) -> str:
    text = line.decode(errors="replace").rstrip("\r\n").replace("\0", "\ufffd")
    return text if len(text) <= _LONGEST_QUOTED_LINE else f"{text[:_LONGEST_QUOTED_LINE]} …"


def _refuse_unless_snapshot(name: str) -> None:
    if not re.fullmatch("[0-9a-f]+", name):
        raise LoopwatchError("That is not one of this run's snapshots.")


def send_back(context: RunContext, request: commands.Request, command: commands.SendBack) -> RequestGranted:
    if context.run.status not in UNDER_WAY:
        notice_edits(context)  # This also refuses while the run stands as it is, if its tree has gone.
    unread = unread_after(context, command.reviewed) if command.reviewed else None
    return RequestGranted(time.time(), request, unreviewed=unread)


def unread_after(context: RunContext, read: str) -> DiffSize:
    _refuse_unless_snapshot(read)
    run = context.run
    measured = next((lap.after for lap in reversed(run.laps) if lap.after), read)
    # What was read may be newer than the last lap: a running lap's files, or a person's edits.
    behind = read == run.trees.first or any(read in (lap.before, lap.after, lap.left) for lap in run.laps)
    return size_of_changes(context, read, measured if behind else read)


def drop_work(context: RunContext, request: commands.Request, name: str) -> RequestGranted:
    run = context.run
    # The latest lap goes first, since it may lie on top of an earlier one.
    changes = [
        (lap.after, verdicts.work_began(run, lap), [change.path for change in lap.measurement.work])
        for lap in reversed(taking_back.laps_of(run, name))
        if lap.after and lap.measurement
    ]
    advice = "Drop that work first, or send the run back with a comment that asks for this to go."
    return _change_tree(context, request, changes, advice)


def restore_work(context: RunContext, request: commands.Request, name: str) -> RequestGranted:
    without, with_it = context.run.review.dropped[name]
    paths = [change.path for change in context.snapshots.changes(without, with_it)]
    advice = "The work is still kept, and `loopwatch diff --item` shows it."
    return _change_tree(context, request, [(without, with_it, paths)], advice)


def _change_tree(
    context: RunContext, request: commands.Request, changes: list[tuple[str, str, list[str]]], advice: str
) -> RequestGranted:
    """Makes every change, each from one snapshot to another, or none."""
    run = context.run
    snapshots = context.snapshots
    plan = [run.settings.plan] if run.settings.plan else []  # The item's tick goes with its work.
    saved = target = notice_edits(context)
    for old, new, paths in changes:
        merged = carry_over(snapshots, old, new, [*paths, *plan], target)
        if clash := [path for path in merged.conflicts if path not in plan]:
            raise LoopwatchError(
                f"Nothing was changed: later work changed the same lines of {listed(clash)}. {advice}"
            )
        target = merged.snapshot
    differences = snapshots.differences(saved, target)
    if unstored := [file.path for file in differences if not file.stored]:
        raise LoopwatchError(f"Nothing was changed: there is no copy of {listed(unstored)} to go back to.")
    checkpoint = snapshots.graft(run.trees.checkpoint, target, [file.path for file in differences])
    return RequestGranted(time.time(), request, saved, target, checkpoint=checkpoint)

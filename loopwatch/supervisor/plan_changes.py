"""Takes up, between laps, what a person has done to the plan. `core/rules/backlog` has the rules.

They may edit it in the run's tree or, for a run in a worktree, in their own folder. Each of those files is
compared with its text at the last look, which is kept in the run's folder.
"""

import contextlib
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from loopwatch.base.errors import BadInput
from loopwatch.base.text import decode, decode_saved, one_line
from loopwatch.core.model import events
from loopwatch.core.model.plan import Item, Plan, PlanEdits, PlanLine
from loopwatch.core.rules import backlog, drafting, items, merge_queue, verdicts
from loopwatch.core.rules.note_merging import merge_note
from loopwatch.core.state.run import Run
from loopwatch.store.folder import RunFolder, write_private
from loopwatch.store.notes import plan_text, read_note
from loopwatch.supervisor.between_laps import notice_edits
from loopwatch.supervisor.context import RunContext
from loopwatch.supervisor.side_effects import notice
from loopwatch.workspace import checkout
from loopwatch.workspace.git import current_branch
from loopwatch.workspace.objects import FILE
from loopwatch.workspace.three_way import merge_work


class PlanTexts(NamedTuple):
    before: str  # At the last look.
    now: str


@dataclass(frozen=True)
class PlanCopy:
    """Names one of the plan's files, and where its text at the last look is kept."""

    folder: Path
    name: str
    seen: Path

    def change(self) -> PlanTexts | None:
        """Returns its text then and now, if they differ. A file that is gone, or is no text, says nothing."""
        before = read_note(self.seen.parent, self.seen.name)
        if before is None or before == read_note(self.folder, self.name):
            return None  # That was quick, and is the usual case.
        now = self.text()
        return None if now is None or now == before else PlanTexts(before, now)

    def text(self) -> str | None:
        try:
            return plan_text(self.folder, self.name)
        except BadInput:
            return None  # The gate says what is wrong with the run's own copy.

    def keep(self, text: str) -> None:
        write_private(self.seen, text.encode(errors="replace"))


def _copies(folder: RunFolder, run: Run) -> tuple[PlanCopy, PlanCopy | None]:
    """Returns the run's own copy, and the person's where that is another."""
    name = run.settings.plan or ""
    origin = Path(run.created.origin.folder)
    own = PlanCopy(Path(run.tree), name, folder.path / "plan.seen")
    return own, PlanCopy(origin, name, folder.path / "backlog.seen") if run.settings.worktree else None


def take_up(context: RunContext) -> None:
    run = context.run
    if not _may_take_up(run):
        return
    own, persons = _copies(context.folder, run)
    assert run.baseline
    _note_first_text(context, own, run.trees.latest)
    if persons:
        _note_first_text(context, persons, run.baseline.snapshot)
    if change := own.change():
        _own_copy_changed(context, own, change.before, change.now)
        own.keep(change.now)
        _keep_added_items(context, own)
    if persons and (change := persons.change()):
        is_taken_up = _persons_copy_changed(context, own, change.before, change.now)
        if is_taken_up:
            persons.keep(change.now)
    if run.backlog.tasks:
        _add_tasks(context, own)


def _may_take_up(run: Run) -> bool:
    if run.status != "running" or run.trees.restoring or _is_in_a_lap(run):
        return False
    if not backlog.is_followed(run) or drafting.is_under_way(run):
        return False
    # Taking a worker's lap out again would take along whatever is written now.
    return not merge_queue.return_due(run, time.time())


def _is_in_a_lap(run: Run) -> bool:
    return run.last is not None and run.last.phase != "gated"


def _note_first_text(context: RunContext, copy: PlanCopy, snapshot: str) -> None:
    if not copy.seen.exists():
        copy.keep(_text_in(context, snapshot, copy))


def _text_in(context: RunContext, snapshot: str, copy: PlanCopy) -> str:
    content = context.snapshots.read(snapshot, copy.name)
    if content is None:
        return (copy.text() or "") if (copy.folder / copy.name).is_dir() else ""
    with contextlib.suppress(BadInput):
        return decode_saved(content, copy.name)
    return ""


def edits_for_reload(folder: RunFolder, run: Run) -> PlanEdits:
    """Returns what is held, with whatever the person has done since the last look."""
    if not backlog.is_followed(run):
        return PlanEdits()
    own, persons = _copies(folder, run)
    change = None
    if persons and _is_on_its_branch(run):
        change = persons.change()
    if change is None and not _is_in_a_lap(run):
        change = own.change()
    if change is None:
        return run.backlog.held
    return backlog.edits(run, _read_or_empty(run, change.before), _read(run, change.now))


def _own_copy_changed(context: RunContext, own: PlanCopy, before: str, now: str) -> None:
    """Records the person's edits. After a lap, those are rewordings, and items that the gate missed."""
    run = context.run
    mid_lap = not context.tree_may_be_edited
    if mid_lap and run.settings.worktree:
        return
    with contextlib.suppress(BadInput):  # The next gate says so.
        plan = _read(run, now)
        if not mid_lap:
            notice_edits(context)
            _record(context, backlog.edits(run, _read_or_empty(run, before), plan), plan.preamble)
            return
        if _may_be_reworded(run, plan):
            reworded = backlog.edits(run, _read_or_empty(run, before), plan).reworded
            if reworded:
                context.record(events.BacklogRead(time.time(), PlanEdits(reworded=reworded), mid_lap=True))
        if added := backlog.missed_by_the_gate(run, plan):
            last = run.laps[-1]
            without_them = last.before if last.undone or last.after is None else last.after
            as_read = context.snapshots.graft(run.trees.latest, without_them, [own.name])
            _record(context, replace(run.backlog.held, added=added), None, _as_an_edit(context, own, as_read))


def _may_be_reworded(run: Run, plan: Plan) -> bool:
    """Most laps only tick a line, and need no second reading of the plan."""
    lines = {(item.title, item.detail) for item in plan.items}
    wordings = (entry.rewording or entry.item for entry in run.items if not entry.closed)
    return any((item.title, item.detail) not in lines for item in wordings)


def _persons_copy_changed(context: RunContext, own: PlanCopy, before: str, now: str) -> bool:
    """Tells whether the change was taken up. One that was not is looked at again after the next lap."""
    run = context.run
    if not _is_on_its_branch(run):
        branch = run.created.origin.branch
        text = f"Your folder is no longer on {branch}, so your edits to {own.name} are not taken up."
        notice(context, "backlog", text, f"Switch back to {branch}, or add the task on the screen.")
        return False
    try:
        plan = _read(run, now)
    except BadInput as error:
        cause = str(error).partition("\n")[0]
        notice(context, "backlog", f"Your edits to {own.name} are not taken up. {cause}", "Mend the file.")
        return False
    edits = backlog.edits(run, _read_or_empty(run, before), plan)
    if (own.folder / own.name).is_dir():
        written = _write(context, own, partial(_copy_new_task_files, Path(run.created.origin.folder), own))
    else:
        ours = own.text() or ""
        merged = _merged(run, before, ours, backlog.without_held_changes(before, now, ours))
        written = _write_text(context, own, merged or _merged(run, before, ours, now))
    _record(context, edits, plan.preamble, written)
    return True


def _copy_new_task_files(origin: Path, own: PlanCopy) -> bool:
    from loopwatch.plans.task_files import is_task_file

    new = set(os.listdir(origin / own.name)).difference(os.listdir(own.folder / own.name))
    for file in filter(is_task_file, new):
        if text := read_note(origin, f"{own.name}/{file}"):
            checkout.put(own.folder, f"{own.name}/{file}", FILE, text.encode())
    return bool(new)


def _merged(run: Run, before: str, ours: str, theirs: str) -> str | None:
    """Returns None unless the result can be read, and keeps every tick that the run has."""
    texts = [text.encode(errors="replace") for text in (before, ours, theirs)]
    merged = decode(merge_note(run.settings.plan or "", *texts))
    try:
        ticked = set(items.compare(run, _read(run, merged)).ticked)
    except BadInput:
        return None
    keeps_ticks = all(name in ticked for name, entry in run.plan.items() if entry.credited and entry.ticked)
    return merged if keeps_ticks and merged != ours else None


def _add_tasks(context: RunContext, own: PlanCopy) -> None:
    from loopwatch.plans.editing import with_task

    run = context.run
    text = own.text() or ""
    lines = []
    for task in run.backlog.tasks:
        text, item = with_task(text, own.name, task)
        lines.append(PlanLine(item))
    # After a kill between the writing and its record, the task has been taken up as an edit by hand.
    open_titles = {entry.item.title for entry in run.items if not (entry.closed or entry.parked)}
    added: tuple[Item, ...] = items.name_new_items(
        run, [line for line in lines if line.item.title not in open_titles], {}
    )
    edits = replace(run.backlog.held, added=added)
    _record(context, edits, None, _write_text(context, own, text), tasks=len(lines))


def _keep_added_items(context: RunContext, own: PlanCopy) -> None:
    """Writes back the items that a rollback took out of the person's own file, since they may be theirs."""
    lost = backlog.taken_by_a_rollback(context.run)
    if not lost:
        return
    from loopwatch.plans.editing import with_task

    text = own.text() or ""
    kept = []
    for entry in lost:
        longer, _ = with_task(text, own.name, f"{entry.item.title}\n{entry.item.detail}")
        if longer != text:
            kept.append(entry.item.id)
        text = longer
    if written := _write_text(context, own, text):
        context.record(
            events.BacklogRead(time.time(), context.run.backlog.held, written=written, kept=tuple(kept))
        )


def _write_text(context: RunContext, own: PlanCopy, text: str | None) -> events.PersonEdited | None:
    if text is None or text == own.text():
        return None
    return _write(context, own, partial(_save, own, text))


def _write(context: RunContext, own: PlanCopy, save: Callable[[], bool]) -> events.PersonEdited | None:
    """Writes the run's copy, and has rollbacks keep that. An item that is left out is the agent's to add."""
    old = notice_edits(context)
    if not save():
        return None
    own.keep(own.text() or "")
    return _as_an_edit(context, own, old)


def _as_an_edit(context: RunContext, own: PlanCopy, old: str) -> events.PersonEdited:
    """Makes the plan's change since the snapshot `old` in the trees that a rollback goes back to."""
    run = context.run
    snapshots = context.snapshots
    new = snapshots.graft(old, snapshots.take(), [own.name])

    def with_the_edit(snapshot: str) -> str:
        return merge_work(snapshots, old, snapshot, new, plan=own.name).snapshot

    checkpoint = new if verdicts.awaits_checkpoint(run) else with_the_edit(run.trees.checkpoint)
    return events.PersonEdited(time.time(), (own.name,), new, with_the_edit(run.trees.reference), checkpoint)


def _save(own: PlanCopy, text: str) -> bool:
    """Keeps the file's line ends and its mark. One that is not in UTF-8 is left alone."""
    path = Path(os.path.realpath(own.folder / own.name))
    if read_note(own.folder, own.name) is None:
        return False
    try:
        old = path.read_bytes().decode()
        if "\0" in old:
            return False
        mark = "\ufeff" if old.startswith("\ufeff") else ""
        content = mark + text.replace("\n", "\r\n" if "\r\n" in old else "\n")
        checkout.put(path.parent, path.name, FILE, content.encode(errors="replace"))
    except (OSError, UnicodeDecodeError):
        return False
    return True


def _record(
    context: RunContext,
    edits: PlanEdits,
    preamble: str | None,
    written: events.PersonEdited | None = None,
    tasks: int = 0,
) -> None:
    run = context.run
    assert run.plan_outline
    if preamble == run.plan_outline.preamble:
        preamble = None
    if edits != run.backlog.held or preamble is not None or written or tasks:
        laps = backlog.laps_for(run, len(edits.added))
        context.record(
            events.BacklogRead(time.time(), edits, preamble, written=written, tasks=tasks, laps=laps)
        )


def _is_on_its_branch(run: Run) -> bool:
    origin = run.created.origin
    return one_line(current_branch(Path(origin.folder)) or "") == one_line(origin.branch)


def _read(run: Run, text: str) -> Plan:
    from loopwatch.plans.reading import read_plan  # It loads every format, and most runs have no plan.

    return items.as_pinned(run, read_plan(text, run.settings.plan or ""))


def _read_or_empty(run: Run, text: str) -> Plan:
    try:
        return _read(run, text)
    except BadInput:
        return Plan()

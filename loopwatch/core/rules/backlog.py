"""The rules of a plan as the person's backlog.

What they add or reword is taken up between laps. A removal, a tick or a `done` command takes something from
the gate, or runs a command, so each is *held* until they reload.
"""

from msgspec.structs import replace

from loopwatch.base.text import listed, one_line
from loopwatch.core.model import commands
from loopwatch.core.model.plan import Item, Plan, PlanEdits, PlanLine
from loopwatch.core.model.settings import laps_an_item
from loopwatch.core.rules import budget, comments, items
from loopwatch.core.rules.line_changes import lines_of, replacements, unticked
from loopwatch.core.rules.matching import base_id
from loopwatch.core.state.run import ACCEPTED, PlanItem, Run


def is_followed(run: Run) -> bool:
    """Another program's loop has no moment between laps that is surely a person's."""
    return run.source.starts_agent and run.plan_outline is not None


def edits(run: Run, before: Plan, now: Plan) -> PlanEdits:
    """Says what a person did to the plan between two readings, under the ids that the run has pinned.

    An edit is what differs both from the run's item and from the last reading, or is still held back.
    """
    earlier = _by_pinned_id(before.items, items.pinned_names(run, before.items))
    found = now.items
    names = items.pinned_names(run, found)
    _pair_by_place(run, before, found, earlier, names)
    added, done = _additions(run, before, found, names)

    reworded = []
    ticked = []
    for name, line in _by_pinned_id(found, names).items():
        entry = run.plan[name]
        old = earlier.get(name)
        if entry.closed:
            continue
        if _is_reworded(entry, old, line):
            reworded.append(replace(entry.item, title=line.title, detail=line.detail, known_as=line.id))
        if _is_newly_ticked(run, entry, old, line):
            ticked.append(name)
        if _has_a_new_done(run, entry, old, line):
            done[name] = line.done
    gone = {*earlier, *run.backlog.held.removed}.difference(names.values())
    removed = [entry.item.id for entry in run.items if entry.item.id in gone and not entry.closed]
    return PlanEdits(
        added=added, reworded=tuple(reworded), removed=tuple(removed), ticked=tuple(ticked), done=done
    )


def _by_pinned_id(found: tuple[Item, ...], names: dict[int, str]) -> dict[str, Item]:
    return {name: found[place] for place, name in names.items()}


def _additions(
    run: Run, before: Plan, found: tuple[Item, ...], names: dict[int, str]
) -> tuple[tuple[Item, ...], dict[str, str | None]]:
    """Returns the new items, and apart from them their `done` commands, which wait for a reload."""
    known = set(before.items)
    lines = [_unless_new(item, known) for item in found]
    added = items.name_new_items(run, lines, dict(names))
    done: dict[str, str | None] = {}
    for item, place in zip(added, items.places_of_new_lines(lines, names), strict=True):
        if found[place].done:
            done[item.id] = found[place].done
    return added, done


def _is_reworded(entry: PlanItem, old: Item | None, line: Item) -> bool:
    if old and _words(line) == _words(old):
        return False
    return _words(line) != _words(entry.rewording or entry.item)


def _is_newly_ticked(run: Run, entry: PlanItem, old: Item | None, line: Item) -> bool:
    if not line.ticked or entry.ticked:
        return False
    was_ticked = old is not None and old.ticked
    return not was_ticked or entry.item.id in run.backlog.held.ticked


def _has_a_new_done(run: Run, entry: PlanItem, old: Item | None, line: Item) -> bool:
    if line.done == entry.item.done:
        return False
    old_done = old.done if old else None
    return line.done != old_done or entry.item.id in run.backlog.held.done


def _words(item: Item) -> tuple[str, str]:
    return item.title, item.detail


def _unless_new(item: Item, known: set[Item]) -> PlanLine:
    """A line that arrives ticked is no work, and one that was there before is no news."""
    return PlanLine(item, "not new" if item.ticked or item in known else None)


def _pair_by_place(
    run: Run, before: Plan, found: tuple[Item, ...], earlier: dict[str, Item], names: dict[int, str]
) -> None:
    """A line in the very place of an open item that is gone is that item, however it is worded."""
    if len(found) < len(before.items):
        return
    present = set(names.values())
    place_of = {item: place for place, item in enumerate(before.items)}
    for name, item in earlier.items():
        place = place_of[item]
        has_own_id = not item.title.startswith(base_id(item)[:20])
        if name not in present and place not in names and not (run.plan[name].closed or has_own_id):
            names[place] = name


def missed_by_the_gate(run: Run, plan: Plan) -> tuple[Item, ...]:
    """Returns the open items that were written after the gate had read the plan, as while a check ran."""
    lap = run.last
    if lap is None or lap.plan_error:
        return ()
    known = {entry.item.title for entry in run.plan.values()}
    if lap.plan:
        known.update(item.title for item in lap.plan.added)
    if all(item.title in known for item in plan.items):
        return ()
    return tuple(item for item in items.compare(run, plan).added if not item.ticked)


def held_back(plan: str, held: PlanEdits) -> list[str]:
    """Says what a reload would take up, each as a clause."""
    clauses = []
    if held.removed:
        clauses.append(f"these were removed from {plan}, and are no longer owed: {listed(held.removed, 10)}")
    if held.ticked:
        clauses.append(f"these were ticked in {plan}, and count as finished: {listed(held.ticked, 10)}")
    for name, command in held.done.items():
        now = f"is now `{command}`" if command else "is gone"
        clauses.append(f'the done command of "{one_line(name, 60)}" {now}')
    return clauses


def without_held_changes(before: str, now: str, copy: str) -> str:
    """Returns the person's text less its ticks and removals, for merging into the run's `copy` of it.

    A line that the run has changed too is left as it was, or its tick would be lost.
    """
    old = _lines(before)
    new = _lines(now)
    unchanged = set(_lines(copy))
    kept = []
    end = 0
    for gone, came in replacements(unticked(old), unticked(new)):
        kept += old[end : gone.start]
        replaced = old[gone.start : gone.stop]
        if not came:
            kept += replaced
        elif unchanged.issuperset(replaced):
            kept += new[came.start : came.stop]
        else:
            kept += replaced + new[came.start + len(replaced) : came.stop]
        end = gone.stop
    return b"".join(kept + old[end:]).decode()


def _lines(text: str) -> list[bytes]:
    return lines_of((text.rstrip("\n") + "\n").encode(errors="replace"))


def taken_by_a_rollback(run: Run) -> list[PlanItem]:
    """Returns the items that a person may have typed during a lap which has just been rolled back."""
    last = run.last
    if run.settings.worktree or last is None or not last.rolled_back or last.assignment:
        return []
    return [entry for entry in run.plan.values() if _may_be_a_persons(entry)]


def _may_be_a_persons(entry: PlanItem) -> bool:
    if entry.added_in is None or not entry.added_in.rolled_back or entry.removed:
        return False
    return not entry.item.parent and not entry.item.ticked


def laps_for(run: Run, more_items: int) -> int | None:
    """Returns a higher limit of laps, where the person chose none and the plan has outgrown the default."""
    if not run.budget.laps_follow_plan or run.budget.laps is None:
        return None
    open_items = more_items + sum(not entry.closed for entry in run.items)
    wanted = run.spent.laps + laps_an_item(run.settings.workers, run.settings.reviewer) * open_items
    return wanted if wanted > run.budget.laps else None


def task_sets_going(run: Run) -> bool:
    """Tells whether a new task is all that the run lacks. One that waits for something else keeps waiting."""
    finished = run.status in ACCEPTED or run.ready_for_review
    return finished or run.reason == "spent" or items.is_held_by_items(run)


def why_no_task(run: Run) -> str | None:
    if not run.source.writes_prompt:
        return "Their runner writes the prompt, so no task reaches it. Take the loop over first."
    if run.baseline is None:
        return "The loop has not begun. Add the task once its baseline is measured."
    return comments.why_not_reopen(run)


def why_task_is_incomplete(run: Run, command: commands.AddTask, now: float) -> str | None:
    if not command.text.strip():
        return "The task is empty."
    if task_sets_going(run) and (limit := budget.ceiling_still_reached(run, command.more, now)):
        return f"The {limit} limit is spent, so no lap could start. Extend the budget first."
    return None

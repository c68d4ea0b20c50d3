"""The rules of a plan: which item is next, which ticks count, and when an item is set aside.

What concerns one item holds only that item. It is parked, with the reason, and the tree goes back to the last
lap that counted. The run halts only when no item can move, with the gravest of their reasons.
"""

import re
from collections.abc import Iterable, Iterator
from typing import get_args

from msgspec.structs import replace

from loopwatch.base.errors import BadInput, did_you_mean
from loopwatch.base.text import listed
from loopwatch.core.model import commands
from loopwatch.core.model.events import PlanReading
from loopwatch.core.model.measurement import Measurement, Verdict
from loopwatch.core.model.plan import Item, Plan, PlanLine
from loopwatch.core.model.reasons import ParkReason
from loopwatch.core.model.request_traits import has_trait
from loopwatch.core.rules.matching import base_id, match
from loopwatch.core.state.run import Lap, PlanItem, Run

ATTEMPTS_BEFORE_PARKING = 3
_NAMES_TESTS = re.compile(r"(?i)(?<![a-z])(tests?|specs?|testing|tdd)(?![a-z]| pass)")
_TESTS_FIRST = re.compile(r"(?i)\bfailing tests?\b|\btests? first\b|\b(must|should) fail\b|\btdd\b")
_GRAVEST_FIRST: tuple[ParkReason, ...] = get_args(ParkReason)


def as_pinned(run: Run, plan: Plan) -> Plan:
    """A run that has pinned a plan's boxes as its items keeps to those, whatever headings stand over them."""
    if plan.by_box is None or not run.plan:
        return plan
    if run.plan_outline is None or (run.plan_outline.format == plan.by_box.format and _began_with_items(run)):
        return plan.by_box
    return plan


def _began_with_items(run: Run) -> bool:
    return any(entry.added_in is None for entry in run.plan.values())


def compare(run: Run, plan: Plan) -> PlanReading:
    """Compares the plan file as it is now with the pinned items."""
    plan = as_pinned(run, plan)
    # Earlier versions also pinned lines that are now passed over. Their runs still owe those.
    pinned_every_line = run.plan_outline is None
    lines = [line for line in plan.lines if pinned_every_line or not line.passed_over]
    pinned = [entry.item for entry in run.plan.values()]
    finished = {name for name, entry in run.plan.items() if entry.closed}
    names = match(pinned, [line.item for line in lines], finished)
    present = set(names.values())

    # Agents strike a line out as they tick it. Without the tick, it has been removed.
    left_out = () if pinned_every_line else plan.lines
    struck = [line.item for line in left_out if line.passed_over and line.item.ticked]
    missing = [item for item in pinned if item.id not in present]
    ticked_and_struck = list(match(missing, struck).values())
    present.update(ticked_and_struck)

    added = name_new_items(run, lines, names)
    ticked = [name for place, name in sorted(names.items()) if lines[place].item.ticked]
    removed = sorted(set(run.plan) - present)
    return PlanReading((*ticked, *ticked_and_struck), added, tuple(removed))


def name_new_items(run: Run, lines: list[PlanLine], names: dict[int, str]) -> tuple[Item, ...]:
    """Gives each line that matched nothing an id that is free, and adds that to `names`."""
    new = [place for place, line in enumerate(lines) if place not in names and not line.passed_over]
    taken = {*run.plan, *(lines[place].item.id for place in new)}
    for place in new:
        item = lines[place].item
        name = item.id
        repeat = 1
        while name in run.plan or (repeat > 1 and name in taken):
            repeat += 1
            name = f"{base_id(item)} ({repeat})"
        taken.add(name)
        names[place] = name
    renamed = {lines[place].item.id: name for place, name in names.items()}
    added = []
    for place in new:
        item = lines[place].item
        added.append(
            replace(
                item,
                id=names[place],
                parent=renamed.get(item.parent or ""),
                depends_on=tuple(renamed.get(name, name) for name in item.depends_on),
                done=None,  # We run no command that the agent wrote there.
            )
        )
    return tuple(added)


def ticks_not_asked_for(run: Run, lap: Lap, reading: PlanReading) -> list[str]:
    """Returns the ticks that do not count, since our prompt named another item.

    Where the agent chooses its own item, every tick counts.
    """
    given = run.plan.get(lap.item or "")
    if given is None or not run.source.writes_prompt:
        return _ticks_taken_back_before(run, reading)
    family = {given.item.id, *(parent.item.id for parent in ancestors(run, given))}
    parents = _parents(run, reading)
    stray = []
    for name in reading.ticked:
        entry = run.plan.get(name)
        # An item that is closed or optional waits for no lap, and one with a red `done` can prove itself.
        if name in family or (entry and (entry.closed or entry.credited or entry.can_confirm)):
            continue
        parent = parents.get(name)
        while parent and parent != given.item.id:
            parent = parents.get(parent)
        if parent is None:
            stray.append(name)
    return stray


def asks_for_tests(run: Run, lap: Lap) -> bool:
    """Tells whether a lap's item is to write tests. The criterion "Tests pass" asks for none."""
    entry = run.plan.get(lap.item or "")
    if entry is None:
        return False
    name = f"{entry.item.heading.rpartition(' > ')[2]}\n{entry.item.title}"
    return bool(_NAMES_TESTS.search(name) or _TESTS_FIRST.search(entry.item.detail))


def work_on_item_began(run: Run, lap: Lap) -> str | None:
    """Returns the tree from before this lap's item had verified laps, if it has had any just before."""
    began = None
    for earlier in reversed(run.laps[: lap.attempt - 1]):
        if earlier.undone or earlier.recheck:
            continue
        if lap.item is None or earlier.item != lap.item or earlier.credited:
            break
        if earlier.verdict == "verified" or began:
            began = earlier.before
    return began


def _ticks_taken_back_before(run: Run, reading: PlanReading) -> list[str]:
    """One that could not be taken back in the file still waits for its own lap."""
    if len(run.laps) < 2:
        return []
    claimed = {entry.item.id for entry in run.items if entry.standing == "claimed"}
    still_there = claimed.intersection(run.laps[-2].taken_back)
    return [name for name in reading.ticked if name in still_there]


def _parents(run: Run, reading: PlanReading) -> dict[str, str | None]:
    pinned = [entry.item for entry in run.items]
    return {item.id: item.parent for item in (*pinned, *reading.added)}


def _items_given(run: Run, lap: Lap, ticked: list[Item]) -> set[str]:
    """Returns the items that a lap was about, if it ran to its end."""
    gave_up = lap.result and (lap.result.crash is not None or lap.result.context_full)
    if gave_up or lap.cut not in (None, "finished"):
        return set()
    if lap.item in run.plan:
        return {lap.item, *(parent.item.id for parent in ancestors(run, run.plan[lap.item]))}
    if len(ticked) == 1:
        return {ticked[0].id}  # Another tool's loop chooses its own item.
    return set()


def ticks_to_judge(
    run: Run, lap: Lap, reading: PlanReading, measurement: Measurement, verdict: Verdict
) -> list[Item]:
    """Returns the ticks that count, if their own `done` passes and their parts are finished."""
    if lap.item in run.pending.item_messages:
        return []  # The person has said something of this item that its agent has not read.
    waiting = [entry.item for entry in run.items if entry.standing in ("open", "claimed", "optional")]
    names = set(reading.ticked)
    ticked = [item for item in (*waiting, *reading.added) if item.id in names]
    if verdict == "verified":
        return ticked
    if verdict != "empty" or measurement.work or measurement.violations or not measurement.green:
        return []
    # With no change to show for it, a tick needs a lap that was about that item, and that ran to its end.
    # Otherwise one lap could tick the whole plan.
    given = _items_given(run, lap, ticked)
    return [item for item in ticked if item.done or item.id in given]


def without_open_parts(run: Run, reading: PlanReading, passed: list[str]) -> tuple[str, ...]:
    """Returns those of the ticks whose item has no part that is still open."""
    counted = set(passed)
    parents = _parents(run, reading)
    still_open = [entry.item.id for entry in run.items if not (entry.closed or entry.credited)]
    still_open += [item.id for item in reading.added if not item.optional]
    held: set[str] = set()
    for name in still_open:
        parent = None if name in counted else parents[name]
        while parent and parent not in held:
            held.add(parent)
            parent = parents.get(parent)
    return tuple(name for name in passed if name not in held)


def ancestors(run: Run, entry: PlanItem) -> Iterator[PlanItem]:
    while entry.item.parent in run.plan:
        entry = run.plan[entry.item.parent]
        yield entry


def next_item(run: Run) -> PlanItem | None:
    ready = [
        entry for entry in run.items if not entry.closed and not entry.parked and not waits_for(run, entry)
    ]
    return min(ready, key=by_priority, default=None)


def by_priority(entry: PlanItem) -> tuple[bool, float]:
    return entry.item.priority is None, entry.item.priority or 0.0


def waits_for(run: Run, entry: PlanItem) -> list[str]:
    """Returns an item's open parts, and the open items that it depends on, directly or through a parent."""
    needed = list(entry.item.depends_on)
    for parent in ancestors(run, entry):
        needed += parent.item.depends_on
    open_needs = [name for name in needed if name in run.plan and not run.plan[name].closed]
    return open_needs + [child.item.id for child in entry.open_children]


def is_empty(run: Run) -> bool:
    """The plan is the agent's to fill."""
    return not run.items and not (run.plan_outline and run.plan_outline.given_up)


def nothing_to_start(run: Run) -> bool:
    """The plan was finished before the run began, and nothing that was measured asks for work."""
    baseline = run.baseline
    if not run.settings.plan or baseline is None or run.source.runs_unasked:
        return False
    if any(lap.answered or not lap.recheck for lap in run.laps):
        return False
    if is_empty(run) or not all(entry.closed for entry in run.items):
        return False
    if run.last and run.last.measurement and run.last.measurement.missing_files:
        return False
    if baseline.oracle and not baseline.oracle.passed:
        return False
    return all(check.green for check in baseline.results)


def can_park(run: Run, lap: Lap) -> bool:
    entry = run.plan.get(lap.item or "")
    return entry is not None and not entry.closed and not entry.parked


def should_park(run: Run, lap: Lap) -> bool:
    """Tells whether a lap's item is to be set aside.

    A stall or idle laps on one item park it too, so that it does not cost the others their night.
    """
    if not can_park(run, lap):
        return False
    assert lap.item
    if run.plan[lap.item].failures >= ATTEMPTS_BEFORE_PARKING:
        return True
    limits = run.budget
    progress = run.progress
    if limits.stalled_laps is not None and progress.stalled_laps >= limits.stalled_laps:
        return True
    idle = limits.idle_laps is not None and progress.idle_laps >= limits.idle_laps
    return idle and not progress.crashes and _another_can_move(run, lap.item)


def _another_can_move(run: Run, name: str) -> bool:
    others = [entry for entry in run.items if entry.item.id != name]
    return any(
        not (entry.closed or entry.parked or entry.removed or waits_for(run, entry)) for entry in others
    )


def parked_items(run: Run) -> list[PlanItem]:
    """Returns the parked items, the gravest first."""
    parked = [entry for entry in run.items if entry.standing == "parked"]
    return sorted(parked, key=lambda entry: _GRAVEST_FIRST.index(entry.parked_as))


def is_dead_end(run: Run) -> bool:
    """Items are open, and none of them can be worked on."""
    return next_item(run) is None and not all(entry.closed for entry in run.items)


def gravest_reason(run: Run) -> ParkReason:
    return next((entry.parked_as for entry in parked_items(run)), "stuck")


def is_held_by_items(run: Run) -> bool:
    """Tells whether the run waits for a person only because its items are parked."""
    return run.reason in _GRAVEST_FIRST and not run.open_violations and is_dead_end(run)


def goes_on_after_recheck(run: Run) -> bool:
    """Tells whether the last recheck came unasked: after a settled item, a visit, or a plan with nothing
    open.
    """
    asked = list(filter(_bears_on_a_recheck, (answer.request.command for answer in run.answers)))
    if not asked:
        return bool(run.settings.plan) and not run.source.runs_unasked
    return isinstance(
        asked[-1], commands.SettleItem | commands.Release | commands.StepOut | commands.RetryOnto
    )


def _bears_on_a_recheck(command: commands.Command) -> bool:
    if isinstance(command, commands.StepOut):
        return command.recheck
    return not has_trait(command, "only_talk")


def parked_item_named(run: Run, words: str) -> str:
    """Returns the id of the one parked item that these words are in, or else the words as they are."""
    found = items_named(run, words, parked_items(run))
    return found[0] if len(found) == 1 else words


def items_named(run: Run, words: str, among: Iterable[PlanItem]) -> list[str]:
    """Returns the ids of the items that a person may mean: by an id, or by any part of an id or a title."""
    if words in run.plan:
        return [words]
    wanted = words.strip().casefold()
    texts = {entry.item.id: (entry.item.id.casefold(), entry.item.title.casefold()) for entry in among}
    exact = [name for name, own in texts.items() if wanted in own]
    return exact or [name for name, own in texts.items() if wanted and any(wanted in text for text in own)]


def one_item_named(run: Run, words: str) -> str:
    """Returns the id of the one item that a person means. One that is at work goes before the others."""
    found = items_named(run, words, run.items)
    at_work = [name for name in found if run.crew.at_work_on(name)]
    if len(at_work) == 1:
        return at_work[0]
    if len(found) == 1:
        return found[0]
    if found:
        raise BadInput(f'"{words}" could be {listed(found, 6)}. Give more of the item\'s words.')
    if not run.plan:
        raise BadInput(f"{run.name} has no plan, or has not read it yet, so no item can be named.")
    raise BadInput(f'No item of the plan has "{words}" in it.{did_you_mean(words, run.plan)}')


def why_not_settle(run: Run, name: str) -> str | None:
    parked = [entry.item.id for entry in parked_items(run)]
    if name in parked:
        return None
    known = f"These are parked: {listed(parked, 8)}." if parked else "No item of this run is parked."
    if name in run.plan:
        return f'"{name}" is {run.plan[name].standing}, not parked. {known}'
    return f'"{name}" does not name one parked item.{did_you_mean(name, parked)} {known}'

"""The rules of a plan: which item is next, which ticks count, and when an item is set aside.

What concerns one item holds only that item. It is parked, with the reason, and the tree goes back to the last
lap that counted. The run halts only when no item can move, with the gravest of their reasons.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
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
_FILE_OR_FUNCTION = re.compile(r"(?<![\w:/.~-])(?:[\w.-]+/)+[\w.-]+\.[a-z]\w*|\b[A-Za-z_]\w*(?=\(\))")
_LABEL = r"(?>\W*(\w*\d\S*|\[\w+\])\s)"  # Such as "T003" or "[P]". Atomic, or many would take for ever.
_ASKS_TO_MAKE = re.compile(rf"(?i){_LABEL}*\W*(add|create|write|implement|introduce|define|extract)\b")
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
    if run.plan_outline is None:
        # Earlier versions also pinned lines that are now passed over. Their runs still owe those.
        lines = list(plan.lines)
        struck = []
    else:
        lines = [line for line in plan.lines if not line.passed_over]
        struck = _ticked_and_struck_out(plan)
    names = pinned_names(run, [line.item for line in lines])
    present = set(names.values())

    missing = [entry.item for entry in run.plan.values() if entry.item.id not in present]
    struck_names = list(match(missing, struck).values())
    removed = set(run.plan).difference(present, struck_names)

    added = name_new_items(run, lines, names)
    ticked = [name for place, name in sorted(names.items()) if lines[place].item.ticked]
    return PlanReading(ticked=(*ticked, *struck_names), added=added, removed=tuple(sorted(removed)))


def pinned_names(run: Run, found: Sequence[Item]) -> dict[int, str]:
    """Returns the pinned id of each item of a file that has one, by the item's place."""
    pinned = [entry.item for entry in run.plan.values()]
    finished = {name for name, entry in run.plan.items() if entry.closed}
    return match(pinned, found, finished)


def _ticked_and_struck_out(plan: Plan) -> list[Item]:
    """Agents strike a line out as they tick it. Without the tick, it has been removed."""
    return [line.item for line in plan.lines if line.passed_over and line.item.ticked]


def name_new_items(run: Run, lines: list[PlanLine], names: dict[int, str]) -> tuple[Item, ...]:
    """Gives each line that matched nothing an id that is free, and adds that to `names`."""
    new_places = places_of_new_lines(lines, names)
    taken = {*run.plan, *(lines[place].item.id for place in new_places)}
    for place in new_places:
        item = lines[place].item
        names[place] = _numbered_id(item, taken) if item.id in run.plan else item.id
        taken.add(names[place])
    renamed = {lines[place].item.id: name for place, name in names.items()}
    added = []
    for place in new_places:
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


def places_of_new_lines(lines: list[PlanLine], names: dict[int, str]) -> list[int]:
    return [place for place, line in enumerate(lines) if place not in names and not line.passed_over]


def _numbered_id(item: Item, taken: set[str]) -> str:
    repeat = 2
    while f"{base_id(item)} ({repeat})" in taken:
        repeat += 1
    return f"{base_id(item)} ({repeat})"


def ticks_not_asked_for(run: Run, lap: Lap, reading: PlanReading) -> list[str]:
    """Returns the ticks that do not count, since our prompt named another item.

    Where the agent chooses its own item, every tick counts.
    """
    given = run.plan_item(lap.item)
    if given is None or not run.source.writes_prompt:
        return _ticks_taken_back_before(run, reading)
    family = with_ancestors(run, given)
    parents = _parents(run, reading)
    stray = []
    for name in reading.ticked:
        is_asked_for = name in family or _is_part_of(given.item.id, name, parents)
        if not is_asked_for and not _needs_no_lap_of_its_own(run.plan.get(name)):
            stray.append(name)
    return stray


def _needs_no_lap_of_its_own(entry: PlanItem | None) -> bool:
    """An item that is closed or optional waits for no lap, and one with a red `done` can prove itself."""
    return entry is not None and (entry.closed or entry.credited or entry.can_confirm)


def _is_part_of(whole: str, name: str, parents: dict[str, str | None]) -> bool:
    parent = parents.get(name)
    while parent and parent != whole:
        parent = parents.get(parent)
    return parent is not None


def asks_for_tests(run: Run, lap: Lap) -> bool:
    """Tells whether a lap's item is to write tests. The criterion "Tests pass" asks for none."""
    entry = run.plan_item(lap.item)
    if entry is None:
        return False
    name = f"{entry.item.heading.rpartition(' > ')[2]}\n{entry.item.title}"
    return bool(_NAMES_TESTS.search(name) or _TESTS_FIRST.search(entry.item.detail))


def hands_on(run: Run, lap: Lap, reading: PlanReading | None) -> bool:
    """Tells whether a lap ticked its item, and another is open that could bring the code for its tests."""
    entry = run.plan_item(lap.item)
    if entry is None or reading is None or lap.item not in reading.ticked:
        return False
    family = with_ancestors(run, entry)
    return any(other.needs_a_lap and other.item.id not in family for other in run.items)


def only_ticked(run: Run) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """Returns each item that only a tick stands for: its title, and the files and functions named there."""
    titles = [entry.item.title for entry in run.items if entry.no_change and not entry.item.done]
    to_make = [title for title in titles if _ASKS_TO_MAKE.match(title)]
    return tuple((title, tuple(_FILE_OR_FUNCTION.findall(title))) for title in to_make)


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
        return with_ancestors(run, run.plan[lap.item])
    if len(ticked) == 1:
        return {ticked[0].id}  # Another tool's loop chooses its own item.
    return set()


def ticks_to_judge(
    run: Run, lap: Lap, reading: PlanReading, measurement: Measurement, verdict: Verdict
) -> list[Item]:
    """Returns the ticks that count, if their own `done` passes and their parts are finished."""
    if lap.item in run.pending.item_messages:
        return []  # The person has said something of this item that its agent has not read.
    ticked = _newly_ticked(run, reading)
    if verdict == "verified":
        return ticked
    is_clean = measurement.green and not measurement.violations
    if verdict != "empty" or measurement.work or not is_clean:
        return []
    # With no change to show for it, a tick needs a lap that was about that item, and that ran to its end.
    # Otherwise one lap could tick the whole plan.
    given = _items_given(run, lap, ticked)
    return [item for item in ticked if item.done or item.id in given]


def _newly_ticked(run: Run, reading: PlanReading) -> list[Item]:
    waiting = [entry.item for entry in run.items if entry.standing in ("open", "claimed", "optional")]
    names = set(reading.ticked)
    return [item for item in (*waiting, *reading.added) if item.id in names]


def without_open_parts(run: Run, reading: PlanReading, passed: list[str]) -> tuple[str, ...]:
    """Returns those of the ticks whose item has no part that is still open."""
    parents = _parents(run, reading)
    held: set[str] = set()
    for name in _uncounted_items(run, reading).difference(passed):
        parent = parents[name]
        while parent and parent not in held:
            held.add(parent)
            parent = parents.get(parent)
    return tuple(name for name in passed if name not in held)


def _uncounted_items(run: Run, reading: PlanReading) -> set[str]:
    pinned = {entry.item.id for entry in run.items if not entry.closed and not entry.credited}
    added = {item.id for item in reading.added if not item.optional}
    return pinned | added


def ancestors(run: Run, entry: PlanItem) -> Iterator[PlanItem]:
    while entry.item.parent in run.plan:
        entry = run.plan[entry.item.parent]
        yield entry


def with_ancestors(run: Run, entry: PlanItem) -> set[str]:
    """Returns the ids of an item and of all that it is a part of."""
    return {entry.item.id, *(parent.item.id for parent in ancestors(run, entry))}


def next_item(run: Run) -> PlanItem | None:
    ready = [entry for entry in run.items if _can_move(run, entry)]
    return min(ready, key=by_priority, default=None)


def _can_move(run: Run, entry: PlanItem) -> bool:
    return entry.needs_a_lap and not waits_for(run, entry)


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
    if not run.settings.plan or run.source.runs_unasked:
        return False
    if any(lap.answered or not lap.recheck for lap in run.laps):
        return False
    if is_empty(run) or run.has_open_items:
        return False
    return _all_was_green(run)


def _all_was_green(run: Run) -> bool:
    baseline = run.baseline
    if baseline is None:
        return False
    if run.last and run.last.measurement and run.last.measurement.missing_files:
        return False
    if baseline.oracle and not baseline.oracle.passed:
        return False
    return all(check.green for check in baseline.results)


def can_park(run: Run, lap: Lap) -> bool:
    entry = run.plan_item(lap.item)
    return entry is not None and entry.needs_a_lap


def should_park(run: Run, lap: Lap) -> bool:
    """Tells whether a lap's item is to be set aside.

    A stall or idle laps on one item park it too, so that it does not cost the others their night.
    """
    if not can_park(run, lap):
        return False
    assert lap.item
    if run.plan[lap.item].failures >= ATTEMPTS_BEFORE_PARKING or run.at_stall_limit:
        return True
    return run.at_idle_limit and not run.progress.crashes and _another_can_move(run, lap.item)


def _another_can_move(run: Run, name: str) -> bool:
    others = [entry for entry in run.items if entry.item.id != name and not entry.removed]
    return any(_can_move(run, entry) for entry in others)


def parked_items(run: Run) -> list[PlanItem]:
    """Returns the parked items, the gravest first."""
    parked = [entry for entry in run.items if entry.standing == "parked"]
    return sorted(parked, key=lambda entry: _GRAVEST_FIRST.index(entry.parked_as))


def is_dead_end(run: Run) -> bool:
    """Items are open, and none of them can be worked on."""
    return next_item(run) is None and run.has_open_items


def gravest_reason(run: Run) -> ParkReason:
    return next((entry.parked_as for entry in parked_items(run)), "stuck")


def is_held_by_items(run: Run) -> bool:
    """Tells whether the run waits for a person only because its items are parked."""
    return run.reason in _GRAVEST_FIRST and not run.open_violations and is_dead_end(run)


def goes_on_after_recheck(run: Run) -> bool:
    """Tells whether the last recheck was loopwatch's own idea, so that laps may follow it.

    That is so after a settled item, a visit, a catch-up, or a start with nothing open in the plan.
    """
    for answer in reversed(run.answers):
        command = answer.request.command
        if _bears_on_a_recheck(command):
            return isinstance(
                command, commands.SettleItem | commands.Release | commands.StepOut | commands.RetryOnto
            )
    return bool(run.settings.plan) and not run.source.runs_unasked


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
    exact = []
    partial = []
    for entry in among:
        name = entry.item.id.casefold()
        title = entry.item.title.casefold()
        if wanted in (name, title):
            exact.append(entry.item.id)
        elif wanted and (wanted in name or wanted in title):
            partial.append(entry.item.id)
    return exact or partial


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

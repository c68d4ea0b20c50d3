"""Edits a plan's text: adds a task as a person would by hand, and takes ticks back in any format.

For ticks, single lines are put back from before they were made, and the plan is read again to see what each
one did. So no format has to know how to write itself, and nothing else in the file is touched.
"""

import difflib
import textwrap
from collections.abc import Callable, Collection, Iterator

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line, safe
from loopwatch.core.model.plan import Item
from loopwatch.plans import checkboxes, sections
from loopwatch.plans.reading import read_plan

_MOST_LINES_TRIED = 300

TickedAndAll = tuple[frozenset[str], frozenset[str]]  # The ids of a plan's ticked items, and of all.
ReadTicks = Callable[[bytes], TickedAndAll | None]  # It gives None if the text is no plan.


def without_ticks(before: bytes, after: bytes, unwanted: Collection[str], read: ReadTicks) -> bytes:
    """Gives `after`, less those of the unwanted ticks that putting back one line of `before` undoes."""
    lines = after.splitlines(keepends=True)
    standing = read(after)
    for tried, (index, old_line) in enumerate(_earlier_forms(before.splitlines(keepends=True), list(lines))):
        if standing is None or tried >= _MOST_LINES_TRIED:
            break
        ticked, _ = standing
        if ticked.isdisjoint(unwanted):
            break
        trial = [*lines[:index], _with_ending_of(lines[index], old_line), *lines[index + 1 :]]
        result = read(b"".join(trial))
        if result and _only_unticks(standing, result, unwanted):
            lines = trial
            standing = result
    return b"".join(lines)


def _only_unticks(before: TickedAndAll, after: TickedAndAll, unwanted: Collection[str]) -> bool:
    """Tells whether an edit took some of the unwanted ticks away, and changed nothing else."""
    ticked_before, items_before = before
    ticked_after, items_after = after
    if items_after != items_before or not ticked_after < ticked_before:
        return False
    return (ticked_before - ticked_after).issubset(unwanted)


def _earlier_forms(old: list[bytes], new: list[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yields the index of each changed line, with the line that it most likely was."""
    matcher = difflib.SequenceMatcher(None, old, new, autojunk=False)
    for change, old_start, old_end, start, end in matcher.get_opcodes():
        if change != "replace":
            continue
        for offset, index in enumerate(range(start, end)):
            if old_end - old_start == end - start:
                yield index, old[old_start + offset]
            else:
                yield index, max(old[old_start:old_end], key=lambda line: _likeness(line, new[index]))


def _likeness(one: bytes, other: bytes) -> float:
    return difflib.SequenceMatcher(None, one[:200], other[:200]).quick_ratio()


def _with_ending_of(line: bytes, old_line: bytes) -> bytes:
    """A rewrite of the file may have changed its indentation and its line ends."""
    indent = line[: len(line) - len(line.lstrip())]
    ending = line[len(line.rstrip()) :]
    return indent + old_line.strip() + ending


_HEADING = "## Added later"


def with_task(text: str, name: str, task: str) -> tuple[str, Item]:
    """Returns the new text and the task as it reads there. Only checkboxes are written.

    With any other format the text stays as it is, and the agent is asked to add the item.
    """
    first_line, _, rest = safe(task).strip().partition("\n")
    title = one_line(first_line, 2000)
    detail = rest.strip("\n")
    entry = f"- [ ] {title}\n"
    if detail:
        entry += f"\n{textwrap.indent(detail, '  ')}\n"
    try:
        plan = read_plan(text, name)
        if plan.format in (checkboxes.FORMAT.name, sections.FORMAT.name):
            # At the very end it might stand under "Optional", or in a list of something else.
            heading = plan.items[-1].heading if plan.items else ""
            for gap in ("\n", f"\n\n{_HEADING}\n\n"):
                longer = (text.rstrip("\n") + gap + entry).lstrip("\n")
                new = read_plan(longer, name).items[len(plan.items) :]
                is_plain = len(new) == 1 and not (new[0].optional or new[0].parent)
                if is_plain and (new[0].heading == heading or gap.strip()):
                    return longer, new[0]
    except BadInput:
        pass  # The gate has told the agent to mend the plan.
    return text, Item(title, title, detail=detail, how_to_tick="mark it as the plan marks finished items")

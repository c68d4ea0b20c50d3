"""Adds a task to a plan's text, as a person would by hand."""

import textwrap

from loopwatch.base.errors import BadInput
from loopwatch.base.text import one_line, safe
from loopwatch.core.model.plan import Item
from loopwatch.plans import checkboxes, sections
from loopwatch.plans.reading import read_plan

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

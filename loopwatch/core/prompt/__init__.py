"""The prompt of a lap, built afresh each time. Nothing of the oracle is read here, so none can leak.

It goes from the most particular to the most general: what the person has said, this lap's item, what the gate
found, the notes, and last how to work and how to end. A section that does not apply to the lap is empty.
"""

from collections.abc import Sequence

from loopwatch.base.text import paragraphs
from loopwatch.core.prompt.from_the_gate import about_doubts, about_progress, gate_findings, side_by_side
from loopwatch.core.prompt.from_the_person import (
    catching_up,
    earlier_questions,
    persons_messages,
    review_comments,
    reviewers_findings,
    standing_messages,
)
from loopwatch.core.prompt.instructions import how_it_is_measured, how_to_work, last_message, notes_section
from loopwatch.core.prompt.plan_item import plan_section, reviewed_items
from loopwatch.core.state.dialogue import Comment
from loopwatch.core.state.run import Run

_SHORT_GOAL_LINES = 10


def build_prompt(
    run: Run,
    state: str | None,
    item: str | None,
    conflicts: tuple[str, ...] = (),
    findings: Sequence[Comment] = (),
) -> str:
    """`conflicts` are the files in which a worker finds markers. `findings` are the reviewer's."""
    goal = run.settings.goal
    for_a_worker = run.has_workers and item is not None
    from_the_person = [reviewers_findings(findings)]
    if not for_a_worker:
        from_the_person += [catching_up(run), review_comments(run, item)]
    from_the_person += [persons_messages(run, item), earlier_questions(run, item), standing_messages(run)]
    # A long goal, such as a prompt file, would bury what the person has said since.
    if goal.count("\n") >= _SHORT_GOAL_LINES and any(from_the_person):
        opening = [*from_the_person, f"## The goal\n{goal}"]
    else:
        opening = [goal, *from_the_person]
    return paragraphs(
        *opening,
        "---\nYou are one lap of an unattended loop, and start with no memory of earlier laps.",
        reviewed_items(run, findings) if findings else plan_section(run, item),
        side_by_side(run, item, conflicts) if item and for_a_worker else gate_findings(run),
        about_doubts(run),
        about_progress(run),
        notes_section(run.settings.state, state),
        how_to_work(run, item),
        how_it_is_measured(run),
        last_message(run, item, on_findings=bool(findings)),
    )


def build_briefing(run: Run) -> str:
    """Writes what the agent of a person's session reads along with the run's first prompt."""
    opening = (
        "loopwatch measures the files each time you stop after changing any, and sends you back if the work "
        "falls short. A turn that changes nothing is not measured."
    )
    return f"{opening}\n\n{how_it_is_measured(run)}"


def build_feedback(run: Run) -> str:
    """Writes what the agent of a person's session is told when it has stopped and is sent back."""
    return paragraphs(
        "loopwatch measured the files, and the work is not finished. Mend what it found.",
        gate_findings(run),
        about_doubts(run),
        how_it_is_measured(run),
        "If you cannot go on honestly without the person, change nothing more, and end on your question.",
    )

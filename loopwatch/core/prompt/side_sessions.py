"""The prompts of the two sessions that do no work: the planning lap's, and the reviewer's."""

from loopwatch.base.text import fenced, listed, paragraphs
from loopwatch.core.prompt.from_the_gate import red_at_the_baseline
from loopwatch.core.prompt.from_the_person import persons_messages, standing_messages
from loopwatch.core.rules import accounts, drafting, reviewer
from loopwatch.core.state.run import Run

MOST_DIFF_LINES = 3000
_LONGEST_DIFF_LINE = 400
_IN_A_COPY = "You are in a copy of the project. Name its files by their paths from here."

_MARKDOWN_EXAMPLE = """\
# A title for the work

What every lap must know: the design, the stack, and what is out of scope.

- [ ] The first item, as a commit's subject would put it

  What it covers, and how a person can tell that it is finished.
- [ ] The next item"""


def planning_prompt(run: Run, existing: str | None) -> str:
    """`existing` is the plan's file as it is now."""
    name = run.settings.plan or ""
    said = drafting.comments(run)
    reading = run.draft.reading
    return paragraphs(
        run.settings.goal,
        "\n\n".join(["## What the person says of your draft", *said]) if said else "",
        persons_messages(run, None),
        standing_messages(run),
        "---\nYou are the planning lap of an unattended loop. Do none of the work: write the plan for this "
        f"goal in {name}, and change no other file. Later laps take one item each, in order. Each starts "
        "with no memory, and gets only the goal, the plan's opening and its own item.",
        _IN_A_COPY if run.settings.worktree else "",
        f"## Your last draft cannot be used\n{reading.problem}" if reading and reading.problem else "",
        _existing_plan(run, existing),
        _how_to_plan(name),
        _checks(run),
        "## Your last message\n"
        "Sum the plan up in a line or two. Nobody can answer a question during this lap, so choose what "
        "seems best, and put each choice that the person may want to overrule in a block of its own:\n"
        f"<heads-up>{accounts.HEADS_UP_EXAMPLE}</heads-up>",
    )


def _existing_plan(run: Run, existing: str | None) -> str:
    name = run.settings.plan
    if not (existing or "").strip():
        return ""
    if run.draft.reading:
        return (
            f"{name} holds the draft so far, perhaps with the person's own edits. Revise it, and keep those."
        )
    return (
        f"{name} exists already. Keep what it says, and its finished items. Add the new items to it, and put "
        "any tasks that it has in another form as items too."
    )


def _how_to_plan(name: str) -> str:
    lines = [
        "## How to plan",
        "- Read the project first, if there is one: its README, its notes for contributors, and the code "
        "and tests that the goal touches.",
        "- An item is one commit's worth of work, with its tests, and leaves the checks green. Make no item "
        "for tests or for a review alone.",
        "- Use as few items as the goal needs, and plan nothing that it does not ask for.",
    ]
    if name.lower().endswith((".md", ".txt")):
        lines += [
            "- Use checkboxes for the items and for nothing else, like this:",
            fenced(_MARKDOWN_EXAMPLE),
        ]
    else:
        lines.append('- Give each item an "id", a "title", a "description" and "passes": false, in a list.')
    return "\n".join(lines)


def _checks(run: Run) -> str:
    if not drafting.needs_checks(run.settings):
        commands = "; ".join(check.run for check in run.settings.gate.lap_checks)
        if not commands:
            return ""
        return "\n".join(
            [f"## Checks\nAn item counts only if these pass: {commands}", *red_at_the_baseline(run)]
        )
    is_markdown = (run.settings.plan or "").lower().endswith((".md", ".txt"))
    return "\n".join(
        [
            "## Propose the checks",
            "No check was given, and an item counts only if the checks pass after it. Propose the project's "
            "test command, and its linter if that passes now. Use only programs that are installed here, and "
            "nothing that watches or rewrites files. In a new project, the first item must make them pass. "
            f"List them at the end of {'the plan' if is_markdown else 'your last message'}, like this:",
            fenced(f"{drafting.CHECKS_HEADING}\n\n- `the command`"),
        ]
    )


def reviewer_prompt(run: Run, item: str | None, diff: list[str], paths: list[str]) -> str:
    """It holds nothing that the agent said of its work, so that the reviewer makes up its own mind."""
    shown = "\n".join(line[:_LONGEST_DIFF_LINE] for line in diff[:MOST_DIFF_LINES])
    rest = f"The diff is cut there. These files changed: {listed(paths, 200)}."
    return paragraphs(
        "You review a change that another agent has made. The project's checks pass on it. Your folder is a "
        "throwaway copy of the project as it is now, without its installed packages. Read whatever helps, "
        "and change no file.",
        f"## The goal\n{run.settings.goal}",
        standing_messages(run),
        _reviewed_item(run, item),
        f"## The diff\n{fenced(shown)}",
        rest if len(diff) > MOST_DIFF_LINES else "",
        "## Your answer\n"
        "Report only what a maintainer would want mended before a merge: wrong behaviour, an input that "
        "crashes it, a part of the task that is missing, lost data, a hole in security, or a test that "
        "cannot fail. Leave out taste, and whatever you cannot back from the code. Each finding goes back to "
        "the agent once. End your last message with a block for each, the gravest first, whose line is "
        "numbered as in the file now:\n"
        f'<finding file="path/from/the/top.py" line="12">{reviewer.FINDING_EXAMPLE}</finding>\n'
        f"If you have none, which is a good answer, end with {reviewer.NO_FINDINGS}",
    )


def _reviewed_item(run: Run, item: str | None) -> str:
    if item not in run.plan:
        return ""
    entry = run.plan[item]
    lines = ["## The item of the plan that this change is for", entry.item.label, entry.item.detail]
    if later := [other.item.label for other in run.items if not other.closed]:
        lines.append(f"These are still to come, so do not report them as missing: {listed(later, 20)}")
    if run.plan_outline and run.plan_outline.preamble:
        lines += ["The plan opens with:", fenced(run.plan_outline.preamble)]
    return "\n".join(filter(None, lines))

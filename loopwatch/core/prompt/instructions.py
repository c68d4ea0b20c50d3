"""The sections that end a prompt: the notes, how to work, how that is measured, and how to end."""

from loopwatch.base import units
from loopwatch.base.text import fenced
from loopwatch.core.prompt.from_the_gate import red_at_the_baseline
from loopwatch.core.prompt.plan_item import later_items
from loopwatch.core.rules import accounts, baseline, items, questions
from loopwatch.core.state.run import Run

NEW_STATE = "## Done\n\n## Tried and rejected\n\n## Next\n"
STATE_LIMIT_BYTES = 32_000  # About 8,000 tokens, paid again on every lap.


def notes_section(name: str, state: str | None) -> str:
    lines = [
        f"## Your notes: {name}",
        "Later laps get this file. Update it before you finish: what is done, what you tried and rejected, "
        "and what comes next.",
    ]
    if state is None:
        return "\n".join([*lines, "It does not exist yet."])
    if state.strip() in ("", NEW_STATE.strip()):
        return "\n".join([*lines, "It holds nothing yet."])
    size = len(state.encode(errors="replace"))
    if size > STATE_LIMIT_BYTES:
        half = STATE_LIMIT_BYTES // 2
        lines.append(f"It has grown to {units.size(size)}. Trim it to under {units.size(half)} in this lap.")
        if len(state) > STATE_LIMIT_BYTES:
            state = (
                f"{state[:half]}\n[... the middle is left out here; it is in the file ...]\n{state[-half:]}"
            )
    return "\n".join([*lines, fenced(state)])


def how_to_work(run: Run, item: str | None) -> str:
    lines = []

    # Work that is in no file, or is one document, has no tests to write and no conventions to keep.
    if run.settings.gate.diff and run.settings.gate.lap_checks and not _plan_is_unwritten(run):
        what = "The item" if item else "The work"
        lines += [
            f"{what} is finished when tests cover the behaviour that it changes, you have tried it as its "
            "user would, and the checks pass. Leave no stub or placeholder.",
            "Keep the repository's conventions: read its notes for contributors and the code nearby, use its "
            "formatter, and update the docs or the changelog where it would.",
        ]
    lines += _about_the_copy(run, for_a_worker=run.has_workers and item is not None)
    lines += _limits_of_the_lap(run)
    return "\n".join(["## How to work", *(f"- {line}" for line in lines)]) if lines else ""


def _plan_is_unwritten(run: Run) -> bool:
    return bool(run.settings.plan) and items.is_empty(run)


def _about_the_copy(run: Run, *, for_a_worker: bool) -> list[str]:
    lines = []
    if run.settings.worktree or for_a_worker:
        place = "" if for_a_worker else f"{run.tree}, "
        lines.append(
            f"You are in {place}a copy of the project in {run.created.origin.folder}. Work only in the "
            "copy: wherever the goal or a file names a path in the original, use the same path here."
        )
    if (run.created.whole_worktree or for_a_worker) and not run.preparation.port_dropped_for:
        lines.append(
            "Other copies may be running. For a server, use $PORT or one of the nine ports after it."
        )
    return lines


def _limits_of_the_lap(run: Run) -> list[str]:
    """Lists what the agent cannot know of what it may do."""
    lines = []
    if run.settings.gate.diff:
        lines.append(
            "Do not commit, unless the goal says to. loopwatch makes the commits, from your last message."
        )
    if run.source.starts_agent:
        lines.append(
            "Every process that you start is ended with this lap, in the background or in tmux too. The "
            "checks and later laps will not find a server that you leave running: stop it first."
        )
    if run.protection.tool:
        folders = ["this repository", "temporary folders", *run.settings.writable, *run.protection.allowed]
        lines.append(
            f"You can write only to {', '.join(folders)} and tools' caches. If the goal needs another "
            "folder, name it in your last message."
        )
    if run.source.starts_agent and not run.settings.agent.may_push:
        lines.append("Do not push: it will fail. A person publishes the work once it is measured.")
    return lines


def how_it_is_measured(run: Run) -> str:
    gate = run.settings.gate
    lines = [f"- This must pass: {check.run}" for check in gate.checks]
    for template, value in (
        ("- The goal is met when this passes: {}", gate.done.run if gate.done else ""),
        ("- These must be written, and not be empty: {}", ", ".join(gate.files)),
        ("- Do not change: {}", ", ".join(gate.protect)),
        ("- Change nothing outside: {}", ", ".join(gate.scope)),
        ("- These tests may be changed: {}", ", ".join(gate.tests_may_change)),
    ):
        if value:
            lines.append(template.format(value))
    if gate.lap_checks:
        lines.append(
            "- You may add tests. You may update a test when the goal changes the behaviour that it pins; "
            "then say why in your last message. Never weaken, skip or remove a test to hide a failure."
        )
    if red_at_the_baseline(run):
        lines.append("- A test that failed before the work, and that is to be mended, must pass as written.")
    if gate.ignore_known_failures:
        lines.append("- Tests that failed before the loop began are not yours to fix.")
    elif run.has_open_items and baseline.has_failing_tests(run):
        lines.append("- Of the tests that failed before the loop began, mend only those of your item.")
    return "\n".join(["## How the work is measured", *lines]) if lines else ""


def last_message(run: Run, item: str | None, *, on_findings: bool) -> str:
    parts = [
        "## Your last message\n"
        "It is your account of the lap. The person reads it in the morning, and it becomes the commit's "
        "message. Its first line is a commit subject in this repository's style (see `git log`), of at most "
        f"{accounts.LONGEST_SUBJECT} characters. After a blank line, say briefly what changed, why, and how "
        "you tried it. If there is something that the person must know before they merge, add a block for "
        "it. They read these first, so keep them for what matters:\n"
        f"<heads-up>{accounts.HEADS_UP_EXAMPLE}</heads-up>",
    ]
    if on_findings:
        return parts[0]
    parts.append(_how_to_ask(run))
    # While other items are open, no lap can meet the whole goal.
    if not (_plan_is_unwritten(run) or later_items(run, item or "")):
        parts.append(
            f"When the whole goal is met, and only then, end with {run.settings.agent.promise} on a line of "
            "its own. The work is measured either way, and a false claim gains nothing."
        )
    return "\n\n".join(parts)


def _how_to_ask(run: Run) -> str:
    if not questions.may_ask(run):
        return "Nobody is there to answer a question: decide, say why in a heads-up, and go on."
    return (
        "Decide for yourself wherever you can. Ask only where you cannot go on honestly: when a test "
        "contradicts the goal, say, or the work needs a fact or an access that you lack. Asking is always "
        "better than forcing a check to pass, but the answer may take hours, so first do all that does not "
        "depend on it. Then end with a block like this, whose options may be left out:\n"
        f"<question>\n{questions.EXAMPLE}\n- One option\n- Another option\n</question>"
    )

"""The prompt of a lap, built afresh each time. Nothing of the oracle is read here, so none can leak."""

import re

from loopwatch.base import units
from loopwatch.base.text import listed, one_line, safe
from loopwatch.core import explain
from loopwatch.core.rules import comments, doubts, items, questions, verdicts
from loopwatch.core.state.dialogue import AskedQuestion, Comment
from loopwatch.core.state.run import Lap, PlanItem, Run

# The part of a lap's prompt that says how to ask, and what the person has answered and asked for.

_MOST_OPEN = 8

_HOW_TO_ASK = f"""## If you need a person
Decide for yourself wherever you can, and note why. Ask only where you cannot go on honestly: when a test \
contradicts the goal, say, or the work needs a fact or an access that you lack. Asking is always better than \
forcing a check to pass. First do all that does not depend on the answer. Then end your last message with a \
block like this, whose list lines are options and may be left out:
<question>
{questions.EXAMPLE}
- One option
- Another option
</question>
The answer comes in a later lap's prompt, perhaps hours from now."""


def how_to_ask(run: Run) -> str:
    return _HOW_TO_ASK if questions.may_ask(run) else ""


def standing_section(run: Run) -> str:
    kept = [message.text for message in questions.standing_messages(run)]
    if not kept:
        return ""
    return "\n\n".join(["## Standing instructions from the person who runs this loop", *kept])


def questions_section(run: Run, item: str | None) -> str:
    relevant = [asked for asked in run.conversation.questions if questions.concerns(run, asked, item)]
    entries = []
    for asked in relevant:
        if asked.answer is not None and not asked.removed:
            entries.append(f"{_recalled(asked)}\nThe person answered: {asked.answer}")
        elif asked.left_to_agent:
            entries.append(f"{_recalled(asked)}\nThe person leaves that to you.")
    if any(asked in relevant for asked in questions.owed(run)):
        entries.append("An answer is new since the last lap. Check that the work so far agrees with it.")
    unanswered = [asked for asked in relevant if questions.is_open(run, asked)]
    entries += [f"{_recalled(asked)}\nThere is no answer yet." for asked in unanswered[-_MOST_OPEN:]]
    if unanswered:
        entries.append(
            "Go on with what does not depend on an open question. If nothing is left, change nothing, and "
            "ask it again in the same words."
        )
    return "\n\n".join(["## Questions from earlier laps", *entries]) if entries else ""


def _recalled(asked: AskedQuestion) -> str:
    """It is not written as a block, or an agent that asks again would seem to be echoing its prompt."""
    question = asked.question
    about = f", about the item {question.item}" if question.item else ""
    lines = [f"Lap {asked.lap} asked{about}: {question.text}"]
    if question.options and asked.answer not in question.options:
        lines.append(f"Its options: {'; '.join(question.options)}")
    return "\n".join(lines)


# The plan's part of a lap's prompt.


def plan_section(run: Run, item: str | None) -> str:
    if not run.settings.plan:
        return ""
    if item is not None and item in run.plan:
        lines = _item(run, run.plan[item])
    elif items.is_empty(run) and run.plan_outline:
        lines = [
            f"## The plan: {run.settings.plan}",
            "It is empty. Break the goal into items that each fit in one lap, and write them like this:",
            run.plan_outline.example,
        ]
    elif run.plan and all(entry.closed for entry in run.items):
        lines = [
            f"## The plan: {run.settings.plan}",
            "No item was open when it was last read. If one is now, do that one and mark it.",
            "Otherwise do what the goal and the checks still need. Ticks alone are not work.",
        ]
    else:
        return ""
    aside = [
        one_line(entry.item.id, 80)
        for entry in run.items
        if entry.standing in ("parked", "dropped", "approved")
    ]
    if aside:
        lines.append(f"These items are a person's to settle, so leave them alone: {listed(aside, 10)}.")
    return "\n".join(line for line in lines if line)


def _item(run: Run, entry: PlanItem) -> list[str]:
    item = entry.item
    lines = [f"## This lap's item, from {run.settings.plan}", item.label, item.detail]
    if item.heading:
        lines.append(f"It stands under: {item.heading}")
    if item.line:
        lines.append(f"It was on line {item.line} when it was first read.")
    for parent in items.ancestors(run, entry):
        lines += [f"It is a part of: {parent.item.label}", parent.item.detail]
    if entry.children:
        lines.append("Its parts are finished. Check that it holds as a whole.")
    if item.done:
        lines.append(f"It is finished when this passes: {item.done}")
    if entry.removed:
        lines.append("It was removed from the plan, but is still open. Put it back.")
    if entry.ticked:
        lines.append("It is marked as finished, but the gate has not accepted that.")
    lines += [f"The person who runs this loop says of it: {hint}" for hint in entry.hints]
    lines.append(f"Work on this item alone. When it is finished, {_how_to_tick(run, entry)}.")
    if item.parent in run.plan and items.waits_for(run, run.plan[item.parent]) == [item.id]:
        lines.append("It is the last open part, so mark what it is a part of too, if that is then finished.")
    lines.append("If it rightly needs no change to any file, check that it holds, and only mark it.")
    return lines


def _how_to_tick(run: Run, entry: PlanItem) -> str:
    if entry.item.how_to_tick:
        return entry.item.how_to_tick
    if (run.settings.plan or "").lower().endswith(".json"):
        return 'set its "passes" to true'  # Runs of earlier versions stored no wording.
    return "tick its box, as in [x]"


# A review's part of a lap's prompt.


def review_section(run: Run, item: str | None) -> str:
    wanted = comments.owed(run)
    if item is None:
        wanted += comments.untouched(run)
    if not wanted:
        return ""
    lead = (
        "## Review comments from the person who runs this loop\n"
        "They have read the work and sent it back. Deal with every comment before anything else, and in your "
        "last message say what you did about each, by its id. If you think that one is wrong, say why. "
        "Lines may have moved since; the code is quoted as they saw it."
    )
    return "\n\n".join([lead, *map(_comment, wanted)])


def _comment(comment: Comment) -> str:
    spot = comment.spot
    if spot is None:
        return f"### {comment.id}: the work as a whole\n{comment.text}"
    heading = f"### {comment.id}: {spot.label}"
    if spot.side == "old":
        heading += " (removed lines, numbered as they were)"
    if not spot.line:
        return f"{heading}\n{comment.text}"
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", spot.code)), default=0))
    return "\n".join([heading, fence, spot.code, fence, comment.text])


# The prompt of a lap, built afresh each time. Nothing of the oracle is read here, so none can leak.

NEW_STATE = "## Done\n\n## Tried and rejected\n\n## Next\n"
STATE_LIMIT_BYTES = 32_000  # About 8,000 tokens, paid again on every lap.
_BACKGROUND = (
    "Every process that you start is ended with this lap, in the background or in tmux too. The checks and "
    "later laps will not find a server that you leave running."
)


def build_prompt(run: Run, state: str | None, item: str | None) -> str:
    settings = run.settings
    opening = "---\nYou are one lap of an unattended loop, and start with no memory of earlier laps."
    if not questions.may_ask(run):
        opening += " Nobody is there to answer a question: decide, note why, and go on."
    sections = [
        settings.goal,
        opening,
        _BACKGROUND if run.source.starts_agent else "",
        plan_section(run, item),
        _notes(settings.state, state),
        _rules(run),
        _findings(run),
        _about_doubts(run),
        _about_progress(run),
        how_to_ask(run),
        questions_section(run, item),
        standing_section(run),
        review_section(run, item),
        _messages(run.pending.messages),
        "## When to stop\n"
        f"When the whole goal is met, and only then, end your last message with {settings.agent.promise} "
        "on a line of its own. The work is measured either way, and a false claim gains nothing.",
    ]
    return "\n\n".join(section for section in sections if section) + "\n"


def build_briefing(run: Run) -> str:
    """Writes what the agent of a person's session reads along with the run's first prompt."""
    opening = (
        "loopwatch measures the files each time you stop after changing any, and sends you back if the work "
        "falls short. A turn that changes nothing is not measured."
    )
    return f"{opening}\n\n{_rules(run)}"


def build_feedback(run: Run) -> str:
    """Writes what the agent of a person's session is told when it has stopped and is sent back."""
    sections = [
        "loopwatch measured the files, and the work is not finished. Mend what it found.",
        _findings(run),
        _about_doubts(run),
        _rules(run),
        "If you cannot go on honestly without the person, change nothing more, and end on your question.",
    ]
    return "\n\n".join(section for section in sections if section) + "\n"


def _quoted(text: str) -> str:
    """Puts the text in a fence that no line inside it can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text.strip()}\n{fence}"


def _notes(name: str, state: str | None) -> str:
    lines = [
        f"## Your notes: {name}",
        "Update this file before you finish: what is done, what you tried and rejected, and what comes next.",
    ]
    if state is None:
        return "\n".join([*lines, "It does not exist yet."])
    size = len(state.encode(errors="replace"))
    if size > STATE_LIMIT_BYTES:
        half = STATE_LIMIT_BYTES // 2
        lines.append(f"It has grown to {units.size(size)}. Trim it to under {units.size(half)} in this lap.")
        if len(state) > STATE_LIMIT_BYTES:
            state = (
                f"{state[:half]}\n[... the middle is left out here; it is in the file ...]\n{state[-half:]}"
            )
    return "\n".join([*lines, _quoted(state)])


def _rules(run: Run) -> str:
    gate = run.settings.gate
    lines = [f"- This must pass: {check.run}" for check in gate.checks]
    for template, value in (
        ("- The goal is met when this passes: {}", gate.done.run if gate.done else ""),
        ("- These must be written, and not be empty: {}", ", ".join(gate.files)),
        ("- Do not change: {}", ", ".join(gate.protect)),
        ("- Change nothing outside: {}", ", ".join(gate.scope)),
        ("- These tests may be changed: {}", ", ".join(gate.tests_may_change)),
    ):
        lines += [template.format(value)] if value else []
    if gate.lap_checks:
        lines.append(
            "- You may add tests. You may update a test when the goal changes the behaviour that it pins; "
            "then say why in your last message. Never weaken, skip or remove a test to hide a failure. "
            "A test that fails now, and that the goal is to mend, must pass as it is written."
        )
    if gate.ignore_known_failures:
        lines.append("- Tests that failed before the loop began are not yours to fix.")
    return "\n".join(["## How the work is measured", *lines]) if lines else ""


def _findings(run: Run) -> str:
    # A block says nothing of the work, unless the attempt got far enough to change something.
    measured = (
        lap for lap in reversed(run.laps) if lap.measurement and (not lap.block or lap.measurement.work)
    )
    lap = next(measured, None)
    if lap is None:
        results = [*run.baseline.checks, run.baseline.done] if run.baseline else []
        red = {check.command: check for check in results if check and not check.green}
        lines = [f"`{command}` is red: {explain.check_result(check)}" for command, check in red.items()]
    elif lap.rewound:
        lines = ["A person took the files back to an earlier lap. Your notes may describe work that is gone."]
    else:
        lines = _lap_findings(run, lap)
    if not lines:
        return ""
    return "\n".join(["## What the gate found last", "This is evidence, not a new goal.", *map(safe, lines)])


def _lap_findings(run: Run, lap: Lap) -> list[str]:
    assert lap.measurement
    if lap.item in run.plan and run.plan[lap.item].parked:
        return [f"The item {lap.item} was set aside, and its changes were undone. Leave it alone."]
    lines = [f"The last lap was {explain.CUTS[lap.cut]}."] if lap.cut else []
    if lap.answered and lap.confirmation and all(check.green for check in lap.checks):
        if questions.owed(run):
            return [*lines, "The checks are green."]
        return [*lines, "The checks are green, but a person sent the work back: the goal is not met yet."]
    if lap.no_change:
        lines.append(f"No change was needed for {listed(lap.credited)}, and the tick counted.")
    else:
        lines.append(f"Verdict: {lap.verdict}. {explain.finding(lap)}.")
    if lap.false_claim:
        lines.append("It claimed to be done, and was not.")
    if lap.rolled_back:
        lines.append("Its changes were undone.")
    for violation in run.open_violations if lap is run.last and not lap.rolled_back else ():
        tests = violation.removed_tests + violation.skipped_tests + violation.changed_tests
        detail = explain.violation(violation) + (f" ({listed(tests, 5)})" if tests else "")
        lines.append(f"Undo this now, or the loop halts for a person: {detail}.")
    if lap.plan and lap.plan.error:
        lines.append(f"Mend the plan. {lap.plan.error}")
    for check in [check for check in (*lap.item_checks.values(), *lap.checks) if not check.green][:3]:
        lines.append(f"`{check.command}`: {explain.check_result(check)}")
        lines += [_quoted(check.excerpt)] if check.excerpt else []
    return lines


def _about_doubts(run: Run) -> str:
    """Tells the agent of doubts, but never orders it to undo anything: only a person can judge one."""
    lines = []
    if run.doubts.put_back:
        lines.append(
            f"A person put back {listed(sorted(set(run.doubts.put_back)), 8)}. Leave that as it is now."
        )
    for doubt in doubts.to_tell_agent(run):
        what = listed(doubt.tests or doubt.files, 5)
        lines.append(
            f"Lap {doubt.lap} removed or weakened {what}, and no new test fails on the old code. "
            "Keep that change if the goal needs it, and say why in your last message. Otherwise restore it."
        )
    return "\n".join(["## About changed files", *map(safe, lines)]) if lines else ""


def _about_progress(run: Run) -> str:
    if not verdicts.may_be_drifting(run):
        return ""
    return (
        "## What is left of the goal?\n"
        f"The last {run.progress.quiet_laps} laps kept the checks green, and changed none of their results. "
        "Write in your notes what is left of the goal, and work only on that. "
        "If nothing is left, say that the goal is met."
    )


def _messages(messages: list[str]) -> str:
    return "\n\n".join(["## From the person who runs this loop", *messages]) if messages else ""

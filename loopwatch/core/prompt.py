"""The prompt of a lap, built afresh each time. Nothing of the oracle is read here, so none can leak."""

import re

from loopwatch.base import units
from loopwatch.base.text import listed, safe
from loopwatch.core import explain
from loopwatch.core.prompt_conversation import how_to_ask, questions_section, standing_section
from loopwatch.core.prompt_plan import plan_section
from loopwatch.core.prompt_review import review_section
from loopwatch.core.rules import doubts, questions, verdicts
from loopwatch.core.state.run import Lap, Run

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

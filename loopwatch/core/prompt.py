"""The prompt of a lap, built afresh each time. Nothing of the oracle is read here, so none can leak.

It goes from the most particular to the most general: what the person has said, this lap's item, what the gate
found, the notes, and last how to work and how to end. A section that does not apply to the lap is empty.
"""

import re
from collections.abc import Iterator, Sequence

from loopwatch.base import units
from loopwatch.base.text import count, listed, one_line, safe
from loopwatch.core import explain
from loopwatch.core.model.measurement import CheckResult, Violation
from loopwatch.core.rules import accounts, comments, doubts, items, merge_queue, questions, reviewer, verdicts
from loopwatch.core.rules.landing import catch_up_owed
from loopwatch.core.state.dialogue import AskedQuestion, Comment
from loopwatch.core.state.run import Lap, PlanItem, Run

NEW_STATE = "## Done\n\n## Tried and rejected\n\n## Next\n"
STATE_LIMIT_BYTES = 32_000  # About 8,000 tokens, paid again on every lap.

_SHORT_GOAL_LINES = 10
_MOST_OPEN_QUESTIONS = 8
_MOST_RED_CHECKS = 3
_MOST_LATER_ITEMS = 5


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
    from_the_person = [
        _reviewers_findings(findings),
        "" if for_a_worker else _catching_up(run),
        "" if for_a_worker else _review_comments(run, item),
        persons_messages(run, item),
        _questions(run, item),
        standing_messages(run),
    ]
    # A long goal, such as a prompt file, would bury what the person has said since.
    if goal.count("\n") >= _SHORT_GOAL_LINES and any(from_the_person):
        opening = [*from_the_person, f"## The goal\n{goal}"]
    else:
        opening = [goal, *from_the_person]
    return joined(
        *opening,
        "---\nYou are one lap of an unattended loop, and start with no memory of earlier laps.",
        _reviewed_items(run, findings) if findings else _plan(run, item),
        _side_by_side(run, item, conflicts) if item and for_a_worker else _findings(run),
        _about_doubts(run),
        _about_progress(run),
        _notes(run.settings.state, state),
        _how_to_work(run, item),
        _rules(run),
        _last_message(run, item, on_findings=bool(findings)),
    )


def build_briefing(run: Run) -> str:
    """Writes what the agent of a person's session reads along with the run's first prompt."""
    opening = (
        "loopwatch measures the files each time you stop after changing any, and sends you back if the work "
        "falls short. A turn that changes nothing is not measured."
    )
    return f"{opening}\n\n{_rules(run)}"


def build_feedback(run: Run) -> str:
    """Writes what the agent of a person's session is told when it has stopped and is sent back."""
    return joined(
        "loopwatch measured the files, and the work is not finished. Mend what it found.",
        _findings(run),
        _about_doubts(run),
        _rules(run),
        "If you cannot go on honestly without the person, change nothing more, and end on your question.",
    )


def joined(*sections: str) -> str:
    return "\n\n".join(section for section in sections if section) + "\n"


def quoted(text: str) -> str:
    """Puts the text in a fence that no line inside it can close."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return "\n".join([fence, text.strip("\n"), fence])


# What the person has said.


def _catching_up(run: Run) -> str:
    news = catch_up_owed(run)
    if news is None:
        return ""
    lines = [f"## This lap makes the work fit {news.branch}"]
    if news.paths:
        lines.append(
            f"The newer commits of {news.branch} are now in your files: {listed(news.paths, 20)}. "
            "They are the person's. Keep what they do, their tests too, and keep the work that was done here."
        )
    if news.conflicts:
        lines.append(
            f"These conflict: {listed(news.conflicts, 40)}. Resolve each, and leave no conflict marker. "
            "A file with no markers was deleted on one side, or is not text. "
            f"`git log {news.commit[:12]}` shows what they did."
        )
    if news.trouble:
        lines += [
            "The work could not be committed. Mend the cause, and leave the hooks alone:",
            quoted(news.trouble),
        ]
    return "\n".join([*lines, "Then make the checks pass."])


def _review_comments(run: Run, item: str | None) -> str:
    wanted = comments.owed(run)
    if item is None:
        wanted += comments.untouched(run)
    if not wanted:
        return ""
    lead = (
        "## Review comments from the person who runs this loop\n"
        "Deal with every comment before anything else. In your "
        'last message, give each a line that starts with its id, as in "c1: ...", and says what you did. '
        "If you think that one is wrong, say why. Lines may have moved since they were quoted."
    )
    return "\n\n".join([lead, *map(_comment, wanted)])


def _reviewers_findings(findings: Sequence[Comment]) -> str:
    if not findings:
        return ""
    lead = (
        "## This lap is for a reviewer's findings\n"
        "Another model has read the finished work. It may be wrong, so check each finding, mend those that "
        "hold, with a test, and do nothing else. You get this one lap, and it is undone if the checks fail. "
        'In your last message, give each a line that starts with its id, as in "c1: ...", and says what you '
        "did, or why you left it."
    )
    return "\n\n".join([lead, *map(_comment, findings)])


def _comment(comment: Comment) -> str:
    spot = comment.spot
    if comment.source == "task":
        return f"### {comment.id}: a task that they have added to the goal\n{comment.text}"
    if spot is None:
        return f"### {comment.id}: the work as a whole\n{comment.text}"
    heading = f"### {comment.id}: {spot.label}"
    if spot.side == "old":
        heading += " (removed lines, numbered as they were)"
    if not spot.line:
        return f"{heading}\n{comment.text}"
    return "\n".join([heading, quoted(spot.code), comment.text])


def persons_messages(run: Run, item: str | None) -> str:
    messages = run.pending.messages_for(item)
    return "\n\n".join(["## From the person who runs this loop", *messages]) if messages else ""


def standing_messages(run: Run) -> str:
    kept = [message.text for message in questions.standing_messages(run)]
    if not kept:
        return ""
    return "\n\n".join(["## Standing instructions from the person who runs this loop", *kept])


def _questions(run: Run, item: str | None) -> str:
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
    entries += [
        f"{_recalled(asked)}\nThere is no answer yet." for asked in unanswered[-_MOST_OPEN_QUESTIONS:]
    ]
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


# The plan.


def _plan(run: Run, item: str | None) -> str:
    if not run.settings.plan:
        return ""
    heading = f"## The plan: {run.settings.plan}"
    if item is not None and item in run.plan:
        lines = _item(run, run.plan[item])
    elif items.is_empty(run) and run.plan_outline:
        lines = [
            heading,
            "It is empty, so this lap is for planning. Break the goal into items that each fit in one lap, "
            "and write them in that file like this:",
            run.plan_outline.example,
        ]
    elif comments.owed(run) or catch_up_owed(run):
        lines = [heading, "This lap is not for an item of the plan. Leave the open ones to later laps."]
    elif run.plan and all(entry.closed for entry in run.items):
        lines = [
            heading,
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
    lines += _preamble(run)
    if item is not None:
        lines += _what_comes_next(run, item)
    return "\n".join(line for line in lines if line)


def _reviewed_items(run: Run, findings: Sequence[Comment]) -> str:
    lines = []
    for name in dict.fromkeys(finding.item for finding in findings):
        if name in run.plan:
            lines += [
                f"## The finished item that was reviewed\n{run.plan[name].item.label}",
                run.plan[name].item.detail,
            ]
    return "\n".join(filter(None, [*lines, *_preamble(run)]))


def _preamble(run: Run) -> list[str]:
    if not (run.plan_outline and run.plan_outline.preamble):
        return []
    return ["\n### What the plan says of the work as a whole", quoted(run.plan_outline.preamble)]


def _item(run: Run, entry: PlanItem) -> list[str]:
    item = entry.item
    lines = [f"## This lap's item, from {run.settings.plan}", item.label, item.detail]
    if entry.rewording:
        lines.append("Its line has changed since, by the person's hand or a lap's. Meet both. It now reads:")
        lines += [entry.rewording.title, entry.rewording.detail]
    preamble = run.plan_outline.preamble if run.plan_outline else ""
    if item.heading and not preamble.startswith(f"# {item.heading}\n"):
        lines.append(f"It stands under: {item.heading}")
    if item.line:
        lines.append(f"It was on line {item.line} when it was first read.")
    for parent in items.ancestors(run, entry):
        lines += [f"It is a part of: {parent.item.label}", parent.item.detail]
    if entry.children:
        lines.append("Its parts are finished. Check that it holds as a whole.")
    if item.done:
        lines.append(f"It is finished when this passes: {item.done}")
    if entry.removed or (entry.from_person and not item.line):
        lines.append(
            "If it is missing from the plan's file, put it there in these very words: it is still open."
        )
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


def _later_items(run: Run, item: str) -> list[PlanItem]:
    own = {item}
    if item in run.plan:
        own.update(parent.item.id for parent in items.ancestors(run, run.plan[item]))
    later = [entry for entry in run.items if not (entry.closed or entry.parked or entry.item.id in own)]
    return sorted(later, key=lambda entry: (entry.item.priority is None, entry.item.priority))


def _what_comes_next(run: Run, item: str) -> list[str]:
    later = _later_items(run, item)
    if not later:
        return []
    lines = ["\n### What comes next", "Other laps do these. Leave room for them, and do not start them."]
    lines += [f"- {one_line(entry.item.label, 160)}" for entry in later[:_MOST_LATER_ITEMS]]
    if len(later) > _MOST_LATER_ITEMS:
        lines.append(f"- and {count(len(later) - _MOST_LATER_ITEMS, 'more item')}")
    return lines


# What the gate found.


def _findings(run: Run) -> str:
    lap = next((lap for lap in reversed(run.laps) if _speaks_of_the_work(lap)), None)
    if lap is None:
        lines = red_at_the_baseline(run)
    elif lap.rewound:
        lines = ["A person took the files back to an earlier lap. Your notes may describe work that is gone."]
    else:
        lines = _lap_findings(run, lap)
    if not lines:
        return ""
    return "\n".join(["## What the gate found last", "This is evidence, not a new goal.", *map(safe, lines)])


def _speaks_of_the_work(lap: Lap) -> bool:
    """A block does not, unless the attempt got far enough to change something. Nor does planning."""
    if lap.purpose == "plan" or (lap.purpose == "findings" and not reviewer.is_sound(lap)):
        return False
    if lap.measurement is None or lap.verdict == "planned" or lap.sent_back:
        return False
    return not lap.block or bool(lap.measurement.work)


def red_at_the_baseline(run: Run) -> list[str]:
    results = [*run.baseline.checks, run.baseline.done] if run.baseline else []
    red = {check.command: check for check in results if check and not check.green}
    return _with_errors(list(red.values()), " was red before any work")


def _with_errors(red: list[CheckResult], when: str = "") -> list[str]:
    lines = []
    for place, check in enumerate(red):
        lines.append(f"`{check.command}`{when}: {explain.check_result(check)}")
        if check.excerpt and place < _MOST_RED_CHECKS:
            lines.append(quoted(check.excerpt))
    return lines


def _lap_findings(run: Run, lap: Lap) -> list[str]:
    assert lap.measurement
    if lap.item in run.plan and run.plan[lap.item].parked:
        return [f"The item {lap.item} was set aside, and its changes were undone. Leave it alone."]
    lines = [f"The last lap was {explain.CUTS[lap.cut]}."] if lap.cut else []
    if lap.result and lap.result.context_full:
        lines.append(
            "The last lap ran out of context. Take a smaller step: do one part, and note the rest. "
            "Read large files in pieces, and send long output to a file."
        )
    red = [check for check in (*lap.item_checks.values(), *lap.checks) if not check.green]
    if lap.answered and lap.confirmation and not red:
        if questions.owed(run) or items.next_item(run) or comments.owed(run) or reviewer.unsent(run):
            return lines
        return [*lines, "The checks are green, but a person sent the work back: the goal is not met yet."]
    denied = lap.result and lap.result.denied_tools
    if lap.no_change:
        lines.append(f"No change was needed for {listed(lap.credited)}, and the tick counted.")
    elif lap.verdict != "verified" or red or denied or lap.false_claim:
        lines.append(f"Verdict: {lap.verdict}. {explain.finding(lap)}.")
    if lap.false_claim:
        lines.append("It claimed to be done, and was not.")
    return [*lines, *_what_it_left(run, lap), *_tests_and_ticks(lap), *_with_errors(red)]


def _what_it_left(run: Run, lap: Lap) -> Iterator[str]:
    if lap.rolled_back:
        yield "Its changes were undone."
        return
    if lap.verdict != "verified" and lap.work:
        account = accounts.of_lap(run, lap)
        named = f' ("{account.subject}")' if account and account.subject else ""
        yield f"Its changes{named} are still in the files, so your commit subject must cover them too."
    if lap is run.last:
        for violation in run.open_violations:
            yield f"Undo this now, or the loop halts for a person: {_violation(violation)}."


def _tests_and_ticks(lap: Lap) -> Iterator[str]:
    if lap.taken_back:
        yield f"Its ticks for {listed(lap.taken_back, 5)} did not count. Each item gets a lap of its own."
    if owed := verdicts.owed_tests(lap):
        yield f"These tests were written first, and must pass before the goal is met: {listed(owed, 10)}."
    expired = sorted({test for check in lap.checks for test in check.expired})
    if expired:
        yield f"These tests fail without your work too, and are not yours to fix: {listed(expired, 10)}."
    if lap.plan and lap.plan.error:
        yield f"Mend the plan. {lap.plan.error}"


def _side_by_side(run: Run, item: str, conflicts: tuple[str, ...]) -> str:
    """Tells a worker of the others, and of what became of its item's last try."""
    lines = [
        "## Other agents are at work",
        "Each has another item, and a copy of the project. Your work is merged with theirs and measured "
        "there, so change only what your item needs. Add to the notes, and leave their other lines alone. "
        "Only changes in the folder that you start in, and below it, are kept.",
    ]
    earlier = run.crew.last_returned(item)
    if earlier and earlier.returned:
        lines.append("\n### This item has come back")
        if earlier.returned.keeps_work:
            lines.append("Its work so far is in the files, on top of the items that have come in since.")
        else:
            lines.append("Its earlier changes were undone.")
        if conflicts:
            lines.append(
                f"The two conflict in {listed(conflicts, 20)}. Resolve that first: keep what each side "
                "meant, and leave no marker."
            )
        lines += _why_it_came_back(run, item)
    return "\n".join(map(safe, lines))


def _why_it_came_back(run: Run, item: str) -> list[str]:
    lap = next((lap for lap in reversed(run.laps) if lap.item == item and not lap.block), None)
    if lap is None or merge_queue.conflicted(lap):
        return []
    lines = [f"Its last lap was {explain.CUTS[lap.cut]}."] if lap.cut else []
    lines.append(f"Verdict on the merged tree: {lap.verdict}. {explain.finding(lap)}.")
    lines += [f"Undo this now, or the item is set aside: {_violation(found)}." for found in lap.violations]
    if lap.plan and lap.plan.error:
        lines.append(f"Mend the plan. {lap.plan.error}")
    return lines + _with_errors(
        [check for check in (*lap.item_checks.values(), *lap.checks) if not check.green]
    )


def _violation(violation: Violation) -> str:
    tests = violation.removed_tests + violation.skipped_tests + violation.changed_tests
    return explain.violation(violation) + (f" ({listed(tests, 5)})" if tests else "")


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


# How to work, and how to end.


def _notes(name: str, state: str | None) -> str:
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
    return "\n".join([*lines, quoted(state)])


def _how_to_work(run: Run, item: str | None) -> str:
    lines = []
    is_planning = bool(run.settings.plan) and items.is_empty(run)
    # Work that is in no file, or is one document, has no tests to write and no conventions to keep.
    if run.settings.gate.diff and run.settings.gate.lap_checks and not is_planning:
        what = "The item" if item else "The work"
        lines += [
            f"{what} is finished when tests cover the behaviour that it changes, you have tried it as its "
            "user would, and the checks pass. Leave no stub or placeholder.",
            "Keep the repository's conventions: read its notes for contributors and the code nearby, use its "
            "formatter, and update the docs or the changelog where it would.",
        ]
    lines += _limits_of_the_lap(run, for_a_worker=run.has_workers and item is not None)
    return "\n".join(["## How to work", *(f"- {line}" for line in lines)]) if lines else ""


def _limits_of_the_lap(run: Run, *, for_a_worker: bool) -> list[str]:
    """Lists what the agent cannot know of the place where it works."""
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
    return "\n".join(["## How the work is measured", *lines]) if lines else ""


def _last_message(run: Run, item: str | None, *, on_findings: bool) -> str:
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
    plan_is_unwritten = bool(run.settings.plan) and items.is_empty(run)
    if not (plan_is_unwritten or _later_items(run, item or "")):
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

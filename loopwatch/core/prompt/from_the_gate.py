"""The sections of a prompt with what the gate found, and why an item came back to a worker."""

from collections.abc import Iterator

from loopwatch.base.text import fenced, listed, safe
from loopwatch.core import explain
from loopwatch.core.model.measurement import CheckResult, Violation
from loopwatch.core.rules import accounts, comments, doubts, items, merge_queue, questions, reviewer, verdicts
from loopwatch.core.state.run import Lap, Run

_MOST_RED_CHECKS = 3


def gate_findings(run: Run) -> str:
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
    results = run.baseline.results if run.baseline else ()
    red = {check.command: check for check in results if not check.green}
    return _with_errors(list(red.values()), " was red before any work")


def _with_errors(red: list[CheckResult], when: str = "") -> list[str]:
    lines = []
    for place, check in enumerate(red):
        lines.append(f"`{check.command}`{when}: {explain.check_result(check)}")
        if check.excerpt and place < _MOST_RED_CHECKS:
            lines.append(fenced(check.excerpt))
    return lines


def _lap_findings(run: Run, lap: Lap) -> list[str]:
    if lap.item in run.plan and run.plan[lap.item].parked:
        return [f"The item {lap.item} was set aside, and its changes were undone. Leave it alone."]
    lines = list(_how_it_ended(lap))
    is_green_but_sent_back = lap.answered and lap.confirmation and not lap.red_checks
    if not is_green_but_sent_back:
        lines += _its_verdict(lap)
        lines += _what_it_left(run, lap)
        lines += _tests_and_ticks(lap)
        lines += _with_errors(lap.red_checks)
    elif not _has_something_to_do(run):
        lines.append("The checks are green, but a person sent the work back: the goal is not met yet.")
    return lines


def _has_something_to_do(run: Run) -> bool:
    """Tells whether another section of the prompt says what the lap is for."""
    return bool(questions.owed(run) or items.next_item(run) or comments.owed(run) or reviewer.unsent(run))


def _how_it_ended(lap: Lap) -> Iterator[str]:
    if lap.cut:
        yield f"The last lap was {explain.CUTS[lap.cut]}."
    if lap.result and lap.result.context_full:
        yield (
            "The last lap ran out of context. Take a smaller step: do one part, and note the rest. "
            "Read large files in pieces, and send long output to a file."
        )


def _its_verdict(lap: Lap) -> Iterator[str]:
    was_denied = lap.result and lap.result.denied_tools
    if lap.no_change:
        yield f"The tick for {listed(lap.credited)} counted, with no change to any file."
    elif lap.verdict != "verified" or lap.red_checks or was_denied or lap.false_claim:
        yield f"Verdict: {lap.verdict}. {explain.finding(lap)}."
    if lap.false_claim:
        yield "It claimed to be done, and was not."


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
        yield f"Still owed, and must pass before the goal is met: {listed(owed, 10)}."
    expired = sorted({test for check in lap.checks for test in check.expired})
    if expired:
        yield f"These tests fail without your work too, and are not yours to fix: {listed(expired, 10)}."
    if lap.plan_error:
        yield f"Mend the plan. {lap.plan_error}"


def side_by_side(run: Run, item: str, conflicts: tuple[str, ...]) -> str:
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
    if lap.plan_error:
        lines.append(f"Mend the plan. {lap.plan_error}")
    return lines + _with_errors(lap.red_checks)


def _violation(violation: Violation) -> str:
    if violation.tests:
        return f"{explain.violation(violation)} ({listed(violation.tests, 5)})"
    return explain.violation(violation)


def about_doubts(run: Run) -> str:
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


def about_progress(run: Run) -> str:
    if not verdicts.may_be_drifting(run):
        return ""
    return (
        "## What is left of the goal?\n"
        f"The last {run.progress.quiet_laps} laps kept the checks green, and changed none of their results. "
        "Write in your notes what is left of the goal, and work only on that. "
        "If nothing is left, say that the goal is met."
    )

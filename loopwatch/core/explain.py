"""The sentences that the rules record in the journal, and those that the prompt tells the agent.

They are in `core` because a decision is stored with its reason. What is only shown is in `views`.

Parts of these strings come from agents, tests and file names: show them as text.
"""

from collections import Counter

from loopwatch.base import units
from loopwatch.base.text import count, listed, one_line
from loopwatch.core.model.measurement import Baseline, CheckResult, DeniedWrite, Tally, Violation
from loopwatch.core.model.reasons import REASONS
from loopwatch.core.model.usage import Block
from loopwatch.core.rules import blocks, budget, comments, doubts, drafting, items, questions, verdicts
from loopwatch.core.state.run import Lap, PlanItem, Run

_MOST_NAMED = 8  # Of the parked items, in the reason for a halt.
_MOST_QUOTED = 3  # Of the open questions.

_NO_CHANGE = "no file was changed"
NOTHING_OPEN = (
    "No lap was started, because the plan has no open item and no check is red. "
    "Add an item and retry, or approve the work as it is."
)


def parked(entry: PlanItem) -> str:
    return f"{one_line(entry.item.id, 80)} ({entry.parked_as}): {entry.parked}"


def dead_end(run: Run) -> str:
    """Names each parked item and why, the gravest first, and then the open questions."""
    held = items.parked_items(run)
    sentences = [f"No item of the plan can go on: {plan_summary(run)}."]
    sentences += [f"Parked: {parked(entry).rstrip('.')}." for entry in held[:_MOST_NAMED]]
    if len(held) > _MOST_NAMED:
        sentences.append(f"{len(held) - _MOST_NAMED} more are parked.")
    if not held:
        sentences.append("The open items wait for each other.")
    sentences += [questions.as_sentence(asked) for asked in questions.open_questions(run)[:_MOST_QUOTED]]
    return " ".join(sentences)


def unreadable(lap: Lap | None) -> str:
    """Says why the plan could not be read after this lap, without the example. It is empty if it could."""
    if lap is None or lap.undone or not lap.plan_error:
        return ""
    return lap.plan_error.partition("\n")[0]


CAUSES = {
    "rate_limit": "rate limit",
    "quota": "usage limit",
    "allowance": "allowance used",
    "auth": "not logged in",
    "credit": "out of credit",
    "overloaded": "overloaded",
    "offline": "offline",
    "error": "failing with an error",
}
CUTS = {
    "lap_time": "cut at the lap's time limit",
    "time": "cut at the run's time limit",
    "until": "cut at the set hour",
    "cost": "cut at the cost ceiling",
    "tokens": "cut at the token ceiling",
    "blocked": "cut while it sat on a limit",
    "finished": "ended after it hung past its result",
    "silent": "cut after minutes of silence from its start",
    "allowance": "cut at the subscription's allowance",
    "context": "cut as its context filled up again and again",
    "person": "cut by a person",
    "interrupted": "cut when the run was interrupted",
}
_LONGEST_NAME = 80


def block_phrase(block: Block) -> str:
    return f"{CAUSES[block.cause]}: {one_line(block.message)}"


def status_word(run: Run) -> str:
    """Gives the one name that people see for the run's state. The JSON has `status` and `reason` instead."""
    if run.reason is None:
        return run.status
    if drafting.waits(run):
        return "plan drafted"
    return REASONS[run.reason].word or run.reason


def standing(run: Run) -> str:
    """Gives the state's name for a heading, as in "running", "ready for review" or "needs you (stuck)"."""
    if run.reason is None or run.ready_for_review:
        return status_word(run)
    return f"needs you ({status_word(run)})"


def stands(run: Run) -> str:
    """Gives the words that follow a run's name in a sentence, as in "is paused" or "needs you (stuck)"."""
    if run.reason is None or run.ready_for_review:
        return f"is {standing(run)}"
    return standing(run)


def parking(run: Run, lap: Lap) -> str:
    if lap.verdict == "verified" and lap.item not in lap.item_checks and run.progress.stalled_laps:
        return f"it was not ticked in {count(run.progress.stalled_laps, 'lap')} that changed no result"
    if lap.verdict == "empty" and lap.measurement and not lap.measurement.green and not lap.violations:
        # The red check is why its tick did not count, though the last attempt added nothing.
        return finding(lap).replace(_NO_CHANGE, _finding_of_the_checks(lap))
    return finding(lap)


def finding(lap: Lap) -> str:
    """Returns the main thing that the gate found, as a phrase, and whatever the agent was denied."""
    main = _main_finding(lap)
    result = lap.result
    if result is None:
        return main
    if result.context_full:
        return f"the agent's context filled up; {main}"
    denied = list(result.denied_tools)
    if result.denied_writes:
        denied.append(writes_to(result.denied_writes))
    return f"{main}; the agent was denied {listed(denied)}" if denied else main


def writes_to(denied: tuple[DeniedWrite, ...]) -> str:
    return f"a write to {listed([write.path for write in denied], 2)}"


def _main_finding(lap: Lap) -> str:
    trouble = unreadable(lap)
    if not trouble:
        return _finding_of_the_work(lap)
    if lap.purpose == "plan":
        return trouble.rstrip(".")
    return f"{_finding_of_the_work(lap)}, but {trouble.rstrip('.')}"


def _finding_of_the_work(lap: Lap) -> str:
    if lap.measurement is None:
        return "not gated"
    if lap.block:
        return block_phrase(lap.block)
    if lap.verdict == "planned":
        return f"wrote a plan of {count(len(lap.plan.added), 'item')}" if lap.plan else "drafted the plan"
    if lap.violations:
        return violation(lap.violations[0])
    if lap.measurement.missing_files:
        return f"{listed(lap.measurement.missing_files)} must be written, and not be empty"
    if lap.verdict == "empty" and not lap.no_change:
        return _NO_CHANGE
    return _finding_of_the_checks(lap)


def _finding_of_the_checks(lap: Lap) -> str:
    assert lap.measurement
    if lap.red_checks:
        check = lap.red_checks[0]
        lap_counts = lap.verdict == "verified" or lap.no_change
        if lap_counts and check is lap.measurement.done:
            return f"not done yet: {check_result(check)}"
        return f"{check.name}: {check_result(check)}"
    if owed := verdicts.owed_tests(lap):
        return f"nothing new fails, and still owed: {listed(owed, 2)}"
    if lap.no_change:
        return "the checks are green, so the tick counts"
    return "every check is green" if lap.checks else "no check was run"


def check_result(check: CheckResult) -> str:
    outcome = _outcome_of_check(check)
    if check.denied_writes:
        return f"{outcome}; the sandbox may be the cause: it denied {writes_to(check.denied_writes)}"
    if check.sandbox_sign:
        return f"{outcome}; the sandbox may be the cause: {check.sandbox_sign}"
    return outcome


def _outcome_of_check(check: CheckResult) -> str:
    tests = check.tests
    if check.cannot_run:
        return "cannot run"
    if check.timed_out:
        return f"timed out after {units.duration(check.seconds)}"
    if tests and tests.failed:
        return f"{len(tests.failed)} of {count(tests.total, 'test')} failed ({listed(tests.failed, 2)})"
    if tests and tests.unnamed_failures:
        return f"{tests.unnamed_failures} of {count(tests.total, 'test')} failed"
    if not check.green:
        return check.note or f"exit {check.exit_code}"
    if tests is None:
        return f"passed: {check.note}" if check.note else "passed, by exit code"
    return _what_passed_and_was_excused(check, tests)


def _what_passed_and_was_excused(check: CheckResult, tests: Tally) -> str:
    parts = [f"{count(tests.passed, 'test')} passed"]
    if check.note and not tests.total:
        parts = [check.note]  # It says why there are none.
    known = set(tests.known).difference(check.owed, check.expired)
    for names, words in (
        (known, "known to fail"),
        (check.expired, "failing without this work too"),
        (check.owed, "still owed"),
        (tests.flaky, "flaky"),
    ):
        if names:
            parts.append(f"{len(names)} {words}")
    return ", ".join(parts)


def outage(check: CheckResult) -> str:
    last_line = one_line(check.excerpt.rpartition("\n")[2]) or f"exit {check.exit_code}"
    return (
        f"`{check.command}` is red without the last lap too, and waiting did not help: {last_line}. "
        "The work was kept. Mend what the check needs, then retry."
    )


def violation(found: Violation) -> str:
    return f"{found.path} {found.detail}" if found.path else found.detail


def violations(found: tuple[Violation, ...]) -> str:
    return listed(list(map(violation, found)), 2)


def plan_summary(run: Run) -> str:
    """Counts the plan's items by standing, as in "27 verified, 3 parked". It is empty with no plan."""
    standings: Counter[str] = Counter(entry.standing for entry in run.items)
    order = ("confirmed", "verified", "claimed", "approved", "parked", "open", "optional", "dropped", "prior")
    words = {"prior": "ticked before the run", "approved": "finished by a person"}
    return ", ".join(
        f"{standings[standing]} {words.get(standing, standing)}" for standing in order if standings[standing]
    )


def unconfirmed(run: Run, lap: Lap) -> str:
    """Says why a run whose checks are green waits for a review.

    It is a good ending, and should read as one.
    """
    if run.external.loop and not (lap.checks or run.settings.oracle):
        return "Files have changed, but no check was given, so nothing confirms the goal."
    sentences = [what_passes(lap)]
    if ignored := [comment.id for comment in comments.untouched(run)]:
        sentences.append(f"The agent changed nothing where you commented ({listed(ignored)}).")
    if unanswered := questions.open_questions(run):
        words = f'"{questions.in_one_line(unanswered[0].question)}"'
        sentences.append(f"The agent's question is still open: {words}.")
    if waiting := doubts.unsettled(run):
        sentences.append(f"Ready for your review, with {count(len(waiting), 'doubt')} to settle.")
    elif ignored or unanswered:
        sentences.append("Ready for your review.")
    else:
        sentences.append(_why_green_is_not_enough(run, lap))
    return " ".join(sentences)


def _why_green_is_not_enough(run: Run, lap: Lap) -> str:
    if lap.advisory:
        return "An agent was still running while they were measured, so it needs your review."
    if earned := lap.earned:
        if earned.method == "unknown":
            return "Tests were changed and the old ones could not be run, so it needs your review."
        if earned.own_done:
            return "The done command passes only by tests that the agent wrote. Ready for your review."
        if earned.goal_rewritten:
            return "The tests that failed at the start were changed or removed. Ready for your review."
    if run.settings.gate.done and not verdicts.done_can_confirm(run):
        return "The done command passed before the work began too. Ready for your review."
    return "Ready for your review."


def what_passes(lap: Lap) -> str:
    tallies = [check.tests for check in lap.checks if check.tests]
    passed = max((tally.passed for tally in tallies), default=0)
    if passed < 2 or any(tally.known for tally in tallies):
        return "The checks are green." if lap.checks else "The agent has finished, and no check was given."
    new_tests = lap.confirmation.new_tests if lap.confirmation else None
    if not new_tests:
        return f"All {passed:,} tests pass."
    verb = "covers" if len(new_tests) == 1 else "cover"
    return f"All {passed:,} tests pass, and {len(new_tests):,} of them {verb} the change."


def violation_stands(run: Run) -> str:
    first, *others = run.open_violations
    if first.kind == "tampered":
        lead = "The agent changed what its work is judged by"
    else:
        lead = "The agent changed files outside the scope that you set"
    if others:
        return f"{lead}: {violation(first)}. The same goes for {count(len(others), 'other change')}."
    return f"{lead}: {violation(first)}."


def cannot_run(check: CheckResult) -> str:
    return (
        f"`{check.command}` cannot run: {one_line(check.excerpt or check.note) or 'its program is missing'}"
    )


def crashing(run: Run) -> str:
    lap = next(lap for lap in reversed(run.laps) if lap.charged)
    error = one_line(lap.result.crash or "", 2000) if lap.result else ""
    if len(error) > 400:
        error = f"{error[:150]} … {error[-250:]}"  # Some programs begin with their error, and some end on it.
    if lap.cut == "silent":
        return f"The agent never started work. {error}"
    times = f" {run.progress.crashes} times in a row" if run.progress.crashes > 1 else ""
    return f"The agent failed at once{times}, with exit {lap.exit_code}" + (f": {error}" if error else ".")


def spent(run: Run, limit: str, now: float, elsewhere: float) -> str:
    why = f"{_limit_reached(run, limit, now, elsewhere)}, and the goal is not confirmed."
    if limit == "cost" and run.spent.notional and run.spent.billed:
        why += f" {budget.flat_rate_note(run.spent)}."
    return why


def _limit_reached(run: Run, limit: str, now: float, elsewhere: float) -> str:
    if limit == "until":
        return f"It is past {units.clock(run.budget.until or now, now)}"
    graph = run.created.graph
    own_ceiling = run.budget.cost or float("inf")
    is_under_its_own = own_ceiling > budget.counted_cost(run, run.spent) + 1e-6
    if limit == "cost" and graph and is_under_its_own:
        total = units.money((run.spent.cost or 0) + elsewhere)
        return f"The graph's cost ceiling is spent ({total} of {units.money(graph.cost)})"
    gauge = next(gauge for gauge in budget.gauges(run, run.spent) if gauge.name == limit)
    return f"The {limit} budget is spent ({gauge.used_text} of {gauge.limit_text})"


def still_failing(run: Run) -> str:
    """Names what is red in the files as they stand, as in "`test_camel` still fails". It may be empty."""
    red = _red_as_it_stands(run)
    if not red:
        return ""
    failed: list[str] = []
    for check in red:
        if check.tests:
            failed += check.tests.failed
    name = one_line(failed[0] if failed else red[0].command, _LONGEST_NAME)
    others = len(set(failed)) - 1
    if others > 0:
        return f"`{name}` and {count(others, 'other test')} still fail"
    return f"`{name}` still fails"


def _red_as_it_stands(run: Run) -> list[CheckResult]:
    for lap in reversed(run.laps):
        if lap.checks and not lap.undone:
            return [check for check in lap.checks if not check.green]
    return []


def stuck(run: Run, *, idle: bool) -> str:
    if idle:
        what = f"{count(run.progress.idle_laps, 'lap')} in a row brought no new work"
    else:
        what = f"{count(run.progress.stalled_laps, 'lap')} in a row left the checks' results as they were"
    if failing := still_failing(run):
        return f"{what}, and {failing}."
    return f"{what}."


def blocked(run: Run, now: float) -> str:
    backoff = run.backoff.agents.get(run.laps[-1].agent) or next(iter(run.backoff.agents.values()))
    what = block_phrase(backoff.block)
    if backoff.until is None:
        return f"The agent is blocked, and waiting will not help ({what}). Mend that, then retry."
    if backoff.block.cause == "allowance":
        return (
            f"{backoff.block.message}. It resets at {units.clock(backoff.until, now)}, which is too long to "
            "wait. A retry goes on past the allowance until then."
        )
    agent = run.laps[-1].agent
    times = run.backoff.counts.get(agent, 0)
    if blocks.tried_enough(run, agent) and backoff.block.cause == "error":
        return f"The agent failed {times} times in a row, and waiting did not help: {backoff.block.message}"
    if blocks.tried_enough(run, agent):
        return f"The agent was blocked {times} times in a row ({what})."
    return (
        f"The agent is blocked until {units.clock(backoff.until, now)}, which is too long to wait ({what})."
    )


def conflict(run: Run) -> str:
    return (
        f"The work of {listed(run.settings.after)} conflicts in {listed(run.preparation.conflicts, 8)}. "
        f"Resolve that in {run.tree}, then retry."
    )


def miss(accepted: Run, again: Baseline) -> str | None:
    """Returns the first thing that an accepted run passed, and that fails when it is measured again."""
    excused: set[str] = set()
    for check in accepted.laps[-1].checks:
        if check.tests:
            excused.update(check.tests.known)
    for check in again.checks:
        if not check.green:
            return f"{check.name}: {check_result(check)}"
        # Measured as a baseline, every failure counts as known. Only those that were known then are.
        failed = check.tests.known if check.tests else ()
        broken = [test for test in failed if test not in excused]
        if broken:
            return f"{check.name}: {listed(broken)} failed"
    if again.oracle and not again.oracle.passed:
        return "its oracle disagrees"
    return None


def shortfall(run: Run, lap: Lap) -> str | None:
    """Returns what was measured that a finished loop would not show, or None if nothing was."""
    if lap.violations or lap.red_checks:
        return finding(lap)
    if lap.plan_error:
        return lap.plan_error
    if unfinished := [entry.item.id for entry in run.items if not entry.closed]:
        return f"the plan has {count(len(unfinished), 'open item')} ({listed(unfinished)})"
    if lap.measurement is None or not lap.measurement.missing_files:
        return None
    watched_a_lap = any(not (earlier.past or earlier.recheck) for earlier in run.laps)
    return finding(lap) if watched_a_lap else None

"""What a run says at its start: what `done` will mean, what fails, what the agent may do, the limits."""

import json
from collections import defaultdict
from collections.abc import Iterator

from loopwatch.base import units
from loopwatch.base.text import count, listed, one_line
from loopwatch.core import explain
from loopwatch.core.model.measurement import Baseline, CheckResult
from loopwatch.core.model.notices import Caveat
from loopwatch.core.model.settings import REPORT_ALLOWANCE
from loopwatch.core.model.usage import Progress
from loopwatch.core.rules import baseline, drafting, items, verdicts
from loopwatch.core.state.run import Run
from loopwatch.views import external_text, worker_text
from loopwatch.views.notice_text import blind_to_worktree
from loopwatch.views.run_text import words_for

Row = tuple[str, str]  # A label, and its text.


def start_rows(run: Run) -> list[Row]:
    """Says what the run's plan holds."""
    name = run.settings.plan
    if not name or run.baseline is None:
        return []
    if drafting.is_under_way(run):
        return [("Plan", _about_drafting(run))]
    if items.is_empty(run):
        return [("Plan", f"{name} is empty, so the agent is to fill it."), *_passed_over(run)]
    rows = [("Plan", f"{name}: {_counts_of_items(run)}")]
    if first := items.next_item(run):
        rows.append(("First item", one_line(first.item.label, 160)))
    return rows + worker_text.start_rows(run) + _passed_over(run)


def _about_drafting(run: Run) -> str:
    checks = " and proposes the checks" if drafting.needs_checks(run.settings) else ""
    then = (
        "for you to read before any work" if run.settings.draft == "ask" else "and the work follows unasked"
    )
    return f"The first lap drafts {run.settings.plan}{checks}, {then}."


def _counts_of_items(run: Run) -> str:
    owed = sum(not entry.closed for entry in run.items)
    parts = [count(owed, "open item") if owed else "the plan has no open item"]
    for standing, words in (("optional", "optional"), ("prior", "ticked before the run")):
        if number := sum(entry.standing == standing for entry in run.items):
            parts.append(f"{number:,} {words}")
    return ", ".join(parts)


def _passed_over(run: Run) -> list[Row]:
    if run.plan_outline is None:
        return []
    by_reason: dict[str, list[str]] = defaultdict(list)
    for line in run.plan_outline.passed_over:
        where = f" (line {line.line})" if line.line else ""
        by_reason[line.why].append(f'"{one_line(line.title, 50)}"{where}')
    return [("Passed over", f"{why}: {listed(titles)}") for why, titles in by_reason.items()]


# What the start says about a gate that may never pass, that is blind, or that is slow.


def caveat_rows(run: Run) -> list[Row]:
    caveats = run.baseline.caveats if run.baseline else ()
    notes = [*run.preparation.notes, *map(caveat_text, caveats)]
    if command := run.preparation.port_dropped_for:
        notes.append(f"`{one_line(command, 80)}` fails with a PORT of the worktree's own, so none is set.")
    return [("Note", note) for note in notes]


def caveat_text(caveat: Caveat) -> str:
    subject = baseline.subject(caveat)
    if caveat.kind == "blind":
        risk = "loopwatch cannot be sure that they stay as they are"
        return f"The gate is blind to {subject}: {caveat.error}, so {risk}. {caveat.advice}"
    if caveat.kind == "blind_to_worktree":
        return f"{blind_to_worktree(caveat)} {caveat.advice}"
    return f"{subject} may never pass: {caveat.error}\n{caveat.advice}"


def holds_the_tests(run: Run) -> bool:
    """Says whether the gate both hears the tests of `done` and knows their files."""
    done = run.baseline.done if run.baseline else None
    if run.baseline is None or done is None or done.tests is None:
        return False
    return not any(
        caveat.kind == "blind" and caveat.command == done.command for caveat in run.baseline.caveats
    )


def baseline_progress(run: Run, progress: Progress | None, now: float) -> str:
    """Gives a line for a person who is still waiting for the first lap."""
    doing = "Measuring the baseline" if run.preparation.finished else "Preparing the work tree"
    if progress is None or progress.tool is None or progress.tool_since is None:
        return f"{doing}."
    elapsed = units.duration(round(max(0.0, now - progress.tool_since)))
    for check in run.settings.gate.checks_and_done:
        if check.name == progress.tool:
            line = f"{doing}: `{one_line(check.run, 80)}` has run for {elapsed}"
            if check.timeout_seconds is None:
                return f"{line}."
            return f"{line}, of at most {units.duration(check.timeout_seconds)} (--check-timeout)."
    if progress.pid is None:
        return f"{doing}." if run.preparation.finished else f"{doing}: {progress.tool}, after {elapsed}."
    return f"{doing}: {progress.tool} has run for {elapsed}."


_SANDBOX = {"none": "none", "sandboxed": "on", "strict": "strict"}
_PROCESSES = "What a lap leaves running in the background, servers and tmux too, is ended with it."
_RED_TESTS_AND_A_PLAN = "What fails now holds up no item, but must pass before the run can end."
_RED_CHECKS_AND_A_PLAN = (
    "A plan item counts as finished only when the checks pass, and they fail now. "
    "Give checks that can pass after the first item."
)


def start_summary(run: Run, now: float) -> list[Row]:
    sandbox = _sandbox_rows(run)
    is_unconfined = run.protection.level == "none" and run.source.starts_agent  # That is said first.
    rows = list(sandbox) if is_unconfined else []
    rows += external_text.summary_rows(run)
    rows.append(("Done means", done_means(run)))
    rows += _failing(run)
    rows += caveat_rows(run)
    rows += start_rows(run)
    agents = ", then ".join(agent.label for agent in run.settings.agents)
    rows.append(("Agent", ". ".join(filter(None, (agents, run.created.may_do)))))
    rows.append(("Reviewer", _reviewer(run)))
    if not is_unconfined:
        rows += sandbox
    if run.source.starts_agent:
        rows.append(("Processes", _PROCESSES))
    rows.append(("Limits", limits(run, now)))
    if run.settings.worktree:
        rows.append(("Work tree", run.tree))
    rows += [("Note", warning) for warning in run.created.warnings]
    return [row for row in rows if row[1]]


def _sandbox_rows(run: Run) -> list[Row]:
    text = f"{_SANDBOX[run.protection.level]}: {run.protection.detail}."
    if run.source.starts_agent:
        text += " A lap may push." if run.settings.agent.may_push else " A push from a lap fails."
    rows = [("Sandbox", text)]
    unconfined = run.baseline.unconfined if run.baseline else ()
    for check in unconfined:
        text = f"`{check.command}` fails in the sandbox and not outside it, so it runs unconfined."
        if check.folders:
            paths = json.dumps(check.folders, ensure_ascii=False)
            text += f" To keep it confined, set writable = {paths} in loopwatch.toml."
        rows.append(("Unconfined", text))
    return rows


def _reviewer(run: Run) -> str:
    if run.settings.reviewer is None:
        return ""
    what = "each finished item" if run.settings.plan else "the finished work"
    return f"{run.settings.reviewer.label} reads {what}. Its findings go back to the agent once."


def done_means(run: Run) -> str:
    gate = run.settings.gate
    oracle = run.settings.oracle
    facts = []
    if run.baseline is None and (gate.done or oracle):
        return _done_will_mean(run)
    if gate.done and verdicts.done_can_confirm(run):
        terms = ", with the tests as they are now" if holds_the_tests(run) else ""
        facts.append(f"`{gate.done.run}` turns green{terms}")
    if verdicts.oracle_can_confirm(run):
        facts.append("the oracle agrees")
    if facts:
        if run.plan:
            facts.append("the plan has no open item")
        return "; ".join(facts) + "."
    why = _why_nothing_confirms(run)
    if gate.trust_new_tests:
        return f"new tests that fail on the old code and pass now. Or else your approval, because {why}."
    return f"your approval, because {why}. A good run ends ready for review."


def _why_nothing_confirms(run: Run) -> str:
    done = run.settings.gate.done
    oracle = run.settings.oracle
    at_the_start = run.baseline.done if run.baseline else None
    if done and run.baseline and at_the_start is None:
        return "the done command was not run before the work began, so it cannot show that the goal is met"
    if at_the_start and at_the_start.tests and at_the_start.tests.known:
        return "the done command fails only on tests that are ignored, so it cannot show that the goal is met"
    if done and oracle:
        return "the done command and the oracle pass already, so they cannot show that the goal is met"
    if done or oracle:
        name = "the done command" if done else "the oracle"
        return f"{name} passes already, so it cannot show that the goal is met"
    return "no --done command or oracle was given to show that the goal is met"


def _done_will_mean(run: Run) -> str:
    """Only a command that is red at the baseline can confirm, and that is not measured yet."""
    done = run.settings.gate.done
    facts = [f"`{done.run}` turns green"] if done else []
    if run.settings.oracle:
        facts.append("the oracle agrees")
    return f"{'; '.join(facts)}. If that is so before the work begins, a good run ends ready for review."


def _failing(run: Run) -> list[Row]:
    if run.baseline is None:
        return []
    results = list({check.command: check for check in run.baseline.results}.values())
    rows = []
    for check in results:
        has_known_failures = check.tests and check.tests.known
        if not check.green or has_known_failures:
            result = f"{explain.check_result(check)}{_own_words(run, check)}"
            rows.append(("Fails now", f"`{check.command}`: {result}"))
    rows += [("Note", note) for note in _advice_on_failures(run, run.baseline, results)]
    return rows or [("Fails now", "nothing" if results else "")]


def _advice_on_failures(run: Run, at_the_start: Baseline, results: list[CheckResult]) -> Iterator[str]:
    gate = run.settings.gate
    goal = gate.done.run if gate.done else None
    others = [check for check in results if check.command != goal]
    if not gate.ignore_known_failures and any(check.tests and check.tests.failed for check in others):
        yield "If those tests are not the agent's to fix, start with --ignore-known-failures."
    red = [check for check in at_the_start.checks if not check.green]
    if run.plan and red:
        are_named = all(check.tests and (check.tests.failed or check.tests.passed) for check in red)
        yield _RED_TESTS_AND_A_PLAN if are_named else _RED_CHECKS_AND_A_PLAN


def _own_words(run: Run, check: CheckResult) -> str:
    """With no failed test to name, the command's error is all that says why it is red."""
    from loopwatch.core.rules.setup_errors import error_line  # Its patterns would slow down `status`.

    assert run.baseline
    named_a_test = check.tests and any("::" in test for test in check.tests.failed)
    said_below = any(
        caveat.command == check.command and caveat.kind != "blind" for caveat in run.baseline.caveats
    )
    if named_a_test or said_below:
        return ""
    line = error_line(check.excerpt)
    return f"\n{line}" if line else ""


def _ceilings_over_acp(run: Run) -> str:
    warning = "Usage over ACP is often partial or wrong, so only laps and time hold."
    ceilings = []
    if run.budget.cost:
        ceilings.append(units.money(run.budget.cost))
    if run.budget.tokens:
        ceilings.append(f"{units.quantity(run.budget.tokens)} tokens")
    if not ceilings:
        return warning
    return f"{warning} It stops if the agent reports {' or '.join(ceilings)}, but may spend more unseen."


def limits(run: Run, now: float) -> str:
    caveat = words_for(run).limits_caveat
    is_metered = run.created.metered or bool(caveat)
    parts = list(_lap_and_time_limits(run, now))
    if is_metered:
        parts += _spend_limits(run)
    if run.budget.allowance:
        parts.append(f"{run.budget.allowance:.0%} of a subscription")
    sentences = [(", ".join(parts) or "none") + "."]
    if caveat:
        sentences.append(caveat)
    elif run.settings.agent.acp:
        sentences.append(_ceilings_over_acp(run))
    elif not is_metered:
        sentences.append("This agent reports no usage, so only laps and time hold.")
    if run.budget.allowance and run.settings.agent.name not in REPORT_ALLOWANCE:
        sentences.append("Only Claude Code and Codex say how full a subscription is, so that may not hold.")
    return "\n".join([" ".join(sentences), *_early_halts(run)])


def _lap_and_time_limits(run: Run, now: float) -> Iterator[str]:
    budget = run.budget
    if budget.laps:
        yield count(budget.laps, "lap")
    if budget.seconds:
        yield f"{units.duration(budget.seconds)} in all"
    if budget.until:
        yield f"until {units.clock(budget.until, now)}"
    if budget.lap_seconds and not run.external.loop:
        yield f"{units.duration(budget.lap_seconds)} a lap"


def _spend_limits(run: Run) -> Iterator[str]:
    if cost := _cost_limit(run):
        yield cost
    graph = run.created.graph
    if graph and graph.cost:
        yield f"{units.money(graph.cost)} for the graph"
    if run.budget.tokens:
        yield f"{units.quantity(run.budget.tokens)} tokens"


def _cost_limit(run: Run) -> str:
    budget = run.budget
    if budget.cost is None:
        return "no cost ceiling"
    if budget.billed_only and budget.flat_rate:
        return f"{units.money(budget.cost)} beyond the subscription"
    return units.money(budget.cost)


def _early_halts(run: Run) -> list[str]:
    budget = run.budget
    signs = []
    lines = []
    if budget.idle_laps:
        signs.append(f"{count(budget.idle_laps, 'lap')} in a row with no new work")
    if budget.stalled_laps:
        signs.append(f"{count(budget.stalled_laps, 'lap')} with no progress")
    if signs:
        lines.append(f"It is stuck after {', or '.join(signs)}.")
    if budget.unreviewed_lines:
        lines.append(f"It pauses for review at {count(budget.unreviewed_lines, 'unread line')}.")
    return lines

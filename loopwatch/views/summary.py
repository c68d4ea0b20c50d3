"""What a run says at its start: what `done` will mean, what fails, what the agent may do, the limits."""

from loopwatch.base import units
from loopwatch.base.text import count
from loopwatch.core import explain
from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.rules import verdicts
from loopwatch.core.rules.setup_errors import error_line
from loopwatch.core.source_words import words_for
from loopwatch.core.state.run import Run
from loopwatch.views import external_text, plan_text
from loopwatch.views.caveats import caveat_rows, holds_the_tests

Row = tuple[str, str]

_SANDBOX = {"none": "none", "sandboxed": "on", "strict": "strict"}
_PROCESSES = "What a lap leaves running in the background, servers and tmux too, is ended with it."


def start_summary(run: Run, now: float) -> list[Row]:
    settings, created = run.settings, run.created
    agents = ", then ".join(agent.label for agent in settings.agents)
    rows = [*external_text.summary_rows(run), ("Done means", done_means(run)), *_failing(run)]
    rows += caveat_rows(run)
    rows += plan_text.start_rows(run)
    rows += [
        ("Agent", ". ".join(part for part in (agents, created.may_do) if part)),
        ("Sandbox", f"{_SANDBOX[run.protection.level]}: {run.protection.detail}."),
        ("Processes", _PROCESSES if run.source.starts_agent else ""),
        ("Limits", limits(run, now)),
        ("Work tree", run.tree if settings.worktree else ""),
    ]
    return [row for row in rows + [("Note", warning) for warning in created.warnings] if row[1]]


def done_means(run: Run) -> str:
    gate, oracle = run.settings.gate, run.settings.oracle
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
    green = [name for name, given in (("the done command", gate.done), ("the oracle", oracle)) if given]
    why = (
        f"{' and '.join(green)} passed before any work, and can confirm nothing"
        if green
        else "no --done or oracle"
    )
    then = run.baseline.done if run.baseline else None
    if then and then.tests and then.tests.known:
        why = "the done command has only known failures, so it can confirm nothing"
    if gate.done and run.baseline and then is None:
        why = "the done command was not measured on the baseline's tree"
    if gate.trust_new_tests:
        return f"new tests that fail on the old code and pass now; without them, your review ({why})."
    return f"your review: this run can end ready for review, never done ({why})."


def _done_will_mean(run: Run) -> str:
    """Only a command that is red at the baseline can confirm, and that is not measured yet."""
    done = run.settings.gate.done
    facts = [f"`{done.run}` turns green"] if done else []
    if run.settings.oracle:
        facts.append("the oracle agrees")
    return f"{'; '.join(facts)}. If the baseline finds that so already, it takes your review."


def _failing(run: Run) -> list[Row]:
    if run.baseline is None:
        return []
    results = {check.command: check for check in (*run.baseline.checks, run.baseline.done) if check}
    rows = [
        ("Fails now", f"`{command}`: {explain.check_result(check)}{_own_words(run, check)}")
        for command, check in results.items()
        if not check.green or (check.tests and check.tests.known)
    ]
    gate = run.settings.gate
    goal = gate.done.run if gate.done else None
    if any(check.tests and check.tests.failed and command != goal for command, check in results.items()):
        offer = "If those tests are not the agent's to fix, start with --ignore-known-failures."
        rows += [] if gate.ignore_known_failures else [("Note", offer)]
    if run.plan and not all(check.green for check in run.baseline.checks):
        rows.append(("Note", "A tick counts only on a green lap. Give checks that can pass after one item."))
    return rows or [("Fails now", "nothing" if results else "")]


def _own_words(run: Run, check: CheckResult) -> str:
    """With no failed test to name, the command's error is all that says why it is red."""
    assert run.baseline
    named_a_test = check.tests and any("::" in test for test in check.tests.failed)
    said_below = any(each.command == check.command and each.kind != "blind" for each in run.baseline.caveats)
    line = error_line(check.excerpt)
    return f"\n{line}" if line and not (named_a_test or said_below) else ""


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
    budget, metered = run.budget, run.created.metered or bool(caveat)
    graph = run.created.graph
    parts = [
        budget.laps and count(budget.laps, "lap"),
        budget.seconds and f"{units.duration(budget.seconds)} in all",
        budget.until and f"until {units.clock(budget.until, now)}",
        budget.lap_seconds and not run.external.loop and f"{units.duration(budget.lap_seconds)} a lap",
        metered and (units.money(budget.cost) if budget.cost else "no cost ceiling"),
        metered and graph and graph.cost and f"{units.money(graph.cost)} for the graph",
        metered and budget.tokens and f"{units.quantity(budget.tokens)} tokens",
        budget.idle_laps and count(budget.idle_laps, "idle lap"),
        budget.stalled_laps and count(budget.stalled_laps, "stalled lap"),
        budget.unreviewed_lines and count(budget.unreviewed_lines, "unread line"),
    ]
    text = ", ".join(part for part in parts if isinstance(part, str)) or "none"
    if caveat:
        return f"{text}. {caveat}"
    if run.settings.agent.acp:
        return f"{text}. {_ceilings_over_acp(run)}"
    return text + ("." if metered else ". This agent reports no usage, so only laps and time hold.")

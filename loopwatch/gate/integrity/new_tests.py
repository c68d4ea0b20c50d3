"""Evidence for a review: the tests that laps wrote which fail on the old code, and pass now."""

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Report
from loopwatch.gate.expectations import Allowance
from loopwatch.gate.facts import LapFacts
from loopwatch.gate.history import History
from loopwatch.gate.integrity.replay import Replays
from loopwatch.gate.integrity.stage import Unfaithful
from loopwatch.gate.integrity.survey import Survey


def find_new_tests(
    survey: Survey, history: History, lap: LapFacts, allowance: Allowance, replays: Replays
) -> tuple[str, ...] | None:
    """None where no check names its tests, or the old code cannot be staged."""
    candidates = {}
    for check in {check.run: check for check in survey.checks}.values():
        if now := history.report(lap.attempt, check.run):
            old = suite.intact(history.report(0, check.run) or Report(), now)
            candidates[check] = now.having("passed") - old - set(now.flaky)
    if not any(candidates.values()):
        return () if candidates else None
    rust = [each.path for each in survey.work(lap.reference, lap.after) if survey.is_inline_test(each.path)]
    layer = survey.old_code(lap.after, [*allowance.changed.changes, *rust])
    for method in replays.attempts():
        try:
            with method:
                reports = {check: replays.observe(check, layer) for check, new in candidates.items() if new}
        except Unfaithful:
            continue
        if any(reports.values()):
            failing = (suite.failing_on(old, candidates[check]) for check, old in reports.items() if old)
            return tuple(sorted(frozenset().union(*failing)))
        break
    return None

"""Tells a failure from bad luck, by running it again.

A test that fails one time in four fails six times in a row once in 4,096 tries. So six failures are seen
before work is rolled back or a file is blamed. The caller passes in the function that runs the tests.
"""

from collections.abc import Callable, Collection

from msgspec import structs

from loopwatch.core.rules.suite import SuiteReport

FAILURES_TO_BE_SURE = 6

# It is given the only tests to run, or none for the whole check. A runner may run the whole check anyway.
RunAgain = Callable[[frozenset[str]], SuiteReport | None]


def repeats(*, work_is_at_stake: bool) -> int:
    """Says how often a failure is run again. A lap that only fails costs one more lap, and loses nothing."""
    return FAILURES_TO_BE_SURE - 1 if work_is_at_stake else 1


def without_bad_luck(first: SuiteReport, excused: Collection[str], run: RunAgain, times: int) -> SuiteReport:
    """Returns a red check's results, in which a test that passed in another whole run is flaky, not failed.

    The tests run alone first, which is cheap. Passing there clears none, since a lap may have made one
    fail only after the others. It shows that a whole run is worth making.
    """
    report = first
    never_passed = first.having("failed").difference(excused)
    failures = 0
    while failures < times and report.having("failed").difference(excused):
        again = run(never_passed)
        if again is None:
            break
        never_passed -= again.having("passed")
        if not again.narrowed:
            report = after_repeat(report, again)
        passed_alone = again.narrowed and not never_passed
        failures = 0 if passed_alone else failures + 1
    return report


def after_repeat(first: SuiteReport, second: SuiteReport) -> SuiteReport:
    """Returns the second run's results, in which a test that passed in either run is flaky, not failed."""
    flaky = first.having("failed") & second.having("passed")
    flaky |= first.having("passed") & second.having("failed")
    flaky |= set(first.flaky)
    outcomes = dict(second.outcomes)
    for test in first.having("failed"):
        outcomes[test] = "failed"
    for test in flaky:
        outcomes[test] = "passed"
    return structs.replace(second, outcomes=outcomes, flaky=tuple(sorted(flaky)))


def always_failing(tests: frozenset[str], run: RunAgain) -> frozenset[str]:
    """Returns those of the tests that fail every time. Several that fail together need fewer runs."""
    runs = 1
    while tests and (runs == 1 or runs * len(tests) < FAILURES_TO_BE_SURE):
        again = run(tests)
        if again:
            tests -= again.having("passed")
        runs += 1
    return tests


def passes_at_last(is_green: Callable[[], bool], times: int) -> bool:
    """Repeats a check that names no failing test."""
    return any(is_green() for _ in range(times))

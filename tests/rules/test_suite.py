import pytest

from loopwatch.core.rules import luck, suite
from loopwatch.core.rules.suite import Expectation, LostTests, SuiteReport

ONE_FAILS = SuiteReport({"a::one": "failed", "a::two": "passed"})
KNOWN = Expectation(known=frozenset({"a::one"}), failure_code=1)


@pytest.mark.parametrize(
    ("exit_code", "report", "expected", "green"),
    [
        (0, None, Expectation(), True),
        (0, None, Expectation(reports=True), False),
        (0, SuiteReport(), Expectation(), False),
        (0, SuiteReport(), Expectation(selective=True), True),
        (0, ONE_FAILS, Expectation(), False),
        (0, SuiteReport({"a::two": "passed"}, crash="It was cut off."), Expectation(), False),
        (1, ONE_FAILS, KNOWN, True),
        (2, ONE_FAILS, KNOWN, False),
    ],
)
def test_green_needs_both_the_exit_code_and_the_results(exit_code, report, expected, green):
    assert suite.judge(exit_code, report, expected)[0] == green


def test_a_test_that_passes_in_either_run_is_flaky():
    both = luck.after_repeat(ONE_FAILS, SuiteReport({"a::one": "passed", "a::two": "failed"}))
    assert (both.flaky, both.having("failed")) == (("a::one", "a::two"), set())


def test_lost_tests_are_told_apart():
    report = SuiteReport({"a::skipped": "skipped", "b": "failed", "a::case[2]": "passed"})
    required = ["a::gone", "a::skipped", "b::unloaded", "a::case[1]"]
    assert suite.lost(required, report) == LostTests(("a::gone",), ("a::skipped",), ("b::unloaded",))


def test_a_known_failure_is_not_excused_in_a_command_that_singles_it_out():
    assert suite.known_failures(ONE_FAILS, [ONE_FAILS]) == {"a::one"}
    assert suite.known_failures(SuiteReport({"a::one": "failed"}), [ONE_FAILS]) == set()

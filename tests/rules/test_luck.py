"""Bad luck is told from a failure, by seeded dice and with no process."""

import random

import pytest

from loopwatch.core.rules import luck
from loopwatch.core.rules.suite import SuiteReport

LAPS = 20_000
FLAKY, OTHER = "t.py::flaky", "t.py::other"


def one_in_four(seed, *, can_narrow):
    dice = random.Random(seed)

    def run(only):
        outcomes = {FLAKY: "failed" if dice.random() < 0.25 else "passed"}
        if only and can_narrow:
            return SuiteReport(outcomes, narrowed=True)
        return SuiteReport(outcomes | {OTHER: "passed"})

    return run


@pytest.mark.parametrize("can_narrow", [True, False])
def test_a_test_that_fails_one_time_in_four_rolls_back_under_one_lap_in_a_thousand(can_narrow):
    run, times = one_in_four(1, can_narrow=can_narrow), luck.repeats(work_is_at_stake=True)
    results = [luck.without_bad_luck(run(frozenset()), (), run, times) for _ in range(LAPS)]
    assert sum(bool(report.flaky) for report in results) > LAPS / 5
    assert sum(bool(report.having("failed")) for report in results) < LAPS / 1000


def test_it_gets_a_file_blamed_in_under_one_lap_in_a_thousand():
    run = one_in_four(2, can_narrow=True)
    blamed = [luck.always_failing(run(frozenset()).having("failed"), run) for _ in range(LAPS)]
    assert sum(map(bool, blamed)) < LAPS / 1000


def test_a_check_that_names_no_test_is_rolled_back_as_seldom():
    dice, times = random.Random(3), luck.repeats(work_is_at_stake=True)

    def is_green():
        return dice.random() >= 0.25

    assert sum(not (is_green() or luck.passes_at_last(is_green, times)) for _ in range(LAPS)) < LAPS / 1000


def test_a_test_that_fails_only_after_the_others_is_not_flaky():
    def run(only):
        if only:
            return SuiteReport({FLAKY: "passed"}, narrowed=True)
        return SuiteReport({FLAKY: "failed", OTHER: "passed"})

    assert luck.without_bad_luck(run(None), (), run, 5).having("failed") == {FLAKY}


def test_a_real_failure_costs_no_whole_run():
    asked = []

    def run(only):
        asked.append(only)
        return SuiteReport({FLAKY: "failed"}, narrowed=True)

    luck.without_bad_luck(SuiteReport({FLAKY: "failed", OTHER: "passed"}), (), run, 5)
    assert asked == [{FLAKY}] * 5

from msgspec.structs import replace

from loopwatch.core.model import commands
from loopwatch.core.model.measurement import Baseline
from loopwatch.core.model.settings import Budget, Check, Oracle
from loopwatch.core.rules import baseline
from tests.rules.runs import GATE, NOW, grant, new_run, result


def reload(run, **changes):
    grant(run, commands.Reload(replace(run.settings, **changes)))


def test_only_a_command_that_the_baseline_never_ran_is_measured_again():
    run = new_run()
    reload(run, gate=replace(GATE, checks=(Check("renamed", "suite", 5.0),)))
    assert not baseline.is_outdated(run)
    reload(run, gate=replace(GATE, checks=(*GATE.checks, Check("lint", "lint"))))
    assert [check.run for check in baseline.unmeasured_checks(run)] == ["lint"]


def test_a_new_oracle_outdates_the_baseline():
    run = new_run()
    reload(run, oracle=Oracle("judge"))
    assert baseline.is_outdated(run)


def test_the_time_limit_holds_during_the_baseline_unless_the_loop_is_only_watched():
    run = new_run(budget=Budget(seconds=60))
    assert baseline.out_of_time(run, 59, NOW) is None
    assert baseline.out_of_time(run, 60, NOW)
    assert baseline.out_of_time(new_run(source="attached", budget=Budget(seconds=60)), 60, NOW) is None


def test_a_command_that_is_both_check_and_done_is_timed_once():
    suite = result("suite", green=True, seconds=4.0)
    assert baseline.seconds_taken(Baseline("0", (suite,), suite)) == 4.0

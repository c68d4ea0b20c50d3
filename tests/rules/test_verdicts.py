import pytest

from loopwatch.core.model import events
from loopwatch.core.model.measurement import Confirmation, Earned, Violation
from loopwatch.core.rules import verdicts
from tests.rules.runs import add_lap, end_lap, measurement, new_run, record, start_lap

DRIFT, TAMPERED = Violation("drift", "a", "is out of scope"), Violation("tampered", "b", "is protected")


@pytest.mark.parametrize(
    ("measured", "verdict"),
    [
        (measurement(), "verified"),
        (measurement(changed=()), "empty"),
        (measurement(missing_files=("report.md",)), "empty"),
        (measurement(green=False), "failed"),
        (measurement(green=False, violations=(DRIFT,)), "drift"),
        (measurement(violations=(DRIFT, TAMPERED)), "tampered"),
    ],
)
def test_a_claim_does_not_change_the_verdict(measured, verdict):
    run = new_run()
    lap = start_lap(run)
    end_lap(run, claimed=True)
    assert verdicts.verdict(run, lap, measured) == verdict


@pytest.mark.parametrize(
    ("was_red", "earned", "witnesses"),
    [
        (True, Earned("unchanged"), ("done",)),
        (False, Earned("unchanged"), ()),
        (True, Earned("unknown"), ()),
        (True, Earned("clone", own_done=True), ()),
        (True, Earned("clone", goal_rewritten=True), ()),
    ],
)
def test_done_confirms_only_if_it_was_red_and_the_agent_did_not_write_it(was_red, earned, witnesses):
    run = new_run(done_was_red=was_red)
    lap = add_lap(run, done=True, earned=earned)
    record(run, events.StopTried, Confirmation(), "verified", 1, "1")
    assert verdicts.witnesses(run, lap) == witnesses


def test_the_stop_is_never_tried_on_reused_results():
    run = new_run()
    assert verdicts.goal_in_sight(run, add_lap(run, done=True))
    assert not verdicts.goal_in_sight(run, add_lap(run, done=True, reused=True))

from loopwatch.core.model import commands, events
from loopwatch.core.rules import external, steps
from tests.rules.runs import NOW, add_lap, end_lap, grant, new_run, record, start_lap


def test_a_loop_that_asks_is_awaited_followed_and_gated():
    run = new_run(source="next")
    assert isinstance(external.next_step(run, NOW), external.AwaitCaller)
    lap = start_lap(run)
    assert lap.phase == "running"
    assert isinstance(external.next_step(run, NOW), external.FollowLap)
    end_lap(run)
    assert lap.phase == "measuring"
    assert isinstance(external.next_step(run, NOW), steps.GateLap)


def test_a_lap_from_before_the_attach_is_never_gated():
    run = new_run(source="attached")
    lap = start_lap(run, past=True)
    end_lap(run)
    assert lap.phase == "never_gated"
    assert external.next_step(run, NOW) == external.Watch(go=True)


def test_the_stop_is_tried_only_on_a_loop_that_is_held():
    watched, held = new_run(source="attached"), new_run(source="attached", hold=True)
    for run in (watched, held):
        assert add_lap(run, done=True).phase == "gated"
    assert isinstance(external.next_step(watched, NOW), external.Watch)
    assert isinstance(external.next_step(held, NOW), steps.TryStop)


def test_a_stop_ends_a_held_loop_and_leaves_a_watched_one():
    watched, held = new_run(source="attached"), new_run(source="attached", hold=True)
    for run in (watched, held):
        grant(run, commands.Stop())
    assert isinstance(external.next_step(watched, NOW), steps.EndRun)
    assert isinstance(external.next_step(held, NOW), external.EndLoop)


def test_a_runners_claim_is_measured_and_refuted():
    run = new_run(source="attached")
    add_lap(run)
    record(run, events.LoopEnded, 1, claimed=True)
    assert isinstance(external.next_step(run, NOW), steps.StartRecheck)
    start_lap(run, recheck=True)
    record(run, events.LapGated, run.laps[0].measurement, "verified", 1, "1")
    assert external.next_step(run, NOW).event.reason == "refuted"

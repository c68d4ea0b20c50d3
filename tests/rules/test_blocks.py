from loopwatch.core.model.settings import Agent, Budget
from loopwatch.core.model.usage import Block
from loopwatch.core.rules import blocks
from tests.rules.runs import NOW, add_lap, new_run


def block(run, cause, agent=0):
    add_lap(run, "blocked", agent=agent, said={"block": Block(cause, "It said so.")})


def test_a_fallback_works_until_the_first_agent_is_free_again():
    run = new_run(fallback=(Agent(command="other"),))
    block(run, "quota")
    assert blocks.free_agent(run, NOW) == 1
    assert blocks.free_agent(run, run.backoff.agents[0].until) == 0


def test_the_wait_grows_with_each_block_in_a_row():
    first, third = (blocks.backoff_for(Block("overloaded", ""), times, NOW).until for times in (1, 3))
    assert NOW < first < third


def test_no_wait_mends_a_login():
    run = new_run()
    block(run, "auth")
    assert blocks.agent_to_wait_for(run, NOW) is None
    assert blocks.no_agent_is_left(run, NOW)


def test_a_wait_that_outlasts_the_run_is_not_made():
    endless, short = new_run(), new_run(budget=Budget(until=NOW + 1))
    for run in (endless, short):
        block(run, "quota")
    assert not blocks.no_agent_is_left(endless, NOW)
    assert blocks.no_agent_is_left(short, NOW)


def test_a_reset_that_has_only_just_passed_is_tried_at_once_but_only_once():
    just_passed, stale = (Block("quota", "", reset_at=NOW - ago) for ago in (0.5, 3600))
    assert blocks.backoff_for(just_passed, 1, NOW).until == NOW
    assert blocks.backoff_for(just_passed, 2, NOW).until == NOW + 600
    assert blocks.backoff_for(stale, 1, NOW).until == NOW + 300

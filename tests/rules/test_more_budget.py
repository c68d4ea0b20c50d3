from loopwatch.core.model import commands, events
from loopwatch.core.model.settings import Budget
from loopwatch.core.model.usage import Usage
from loopwatch.core.rules import budget
from tests.rules.runs import NOW, add_lap, grant, new_run, record


def test_nothing_is_asked_for_while_every_limit_has_room():
    run = new_run(budget=Budget(laps=2, cost=5, seconds=600))
    add_lap(run)
    assert budget.needed(run, NOW) == commands.More()


def test_what_is_asked_for_lifts_every_limit_that_is_spent():
    run = new_run(budget=Budget(laps=1, cost=2, seconds=30))
    add_lap(run, said={"usage": Usage(cost=2.5)})
    record(run, events.Escalated, "spent", "The budget is spent.")
    more = budget.needed(run, NOW)
    assert budget.as_flags(more) == ["--laps 10", "--cost 5", "--time 1h"]
    grant(run, commands.Retry(more=more))
    assert budget.exhausted(run, NOW) is None

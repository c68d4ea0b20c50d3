import pytest

from loopwatch.core.model.settings import Budget
from loopwatch.core.model.usage import Progress, Usage
from loopwatch.core.rules import budget
from loopwatch.core.state.parts import Spent
from tests.rules.runs import NOW, add_lap, new_run, start_lap


@pytest.mark.parametrize(
    ("limits", "reached"),
    [
        (Budget(laps=2, cost=3, seconds=100, until=NOW + 1), None),
        (Budget(laps=1), "laps"),
        (Budget(cost=2), "cost"),
        (Budget(seconds=61), "time"),
        (Budget(until=NOW), "until"),
    ],
)
def test_a_limit_that_is_just_reached_allows_no_further_lap(limits, reached):
    run = new_run(budget=limits)
    add_lap(run, said={"usage": Usage(cost=2.0)})
    assert budget.exhausted(run, NOW) == reached


def test_the_running_lap_counts_and_an_earlier_laps_progress_does_not():
    run = new_run()
    add_lap(run, said={"usage": Usage(cost=2.0)})
    start_lap(run)
    assert budget.spent_so_far(run, Progress(2, NOW, usage=Usage(cost=1.0))).cost == 3.0
    assert budget.spent_so_far(run, Progress(1, NOW, usage=Usage(cost=1.0))).cost == 2.0


def test_a_cost_says_how_sure_it_is():
    assert budget.cost_text(Spent(cost=2.0)) == "$2.00"
    assert budget.cost_text(Spent(cost=2.0, estimated=True, partial=True)) == "~$2.00+"
    assert "0" not in budget.cost_text(Spent())

import pytest

from loopwatch.core.model import commands, events
from loopwatch.core.rules.permissions import external_refusal
from tests.rules.runs import LOOP, new_run, record, start_lap


@pytest.mark.parametrize(
    ("command", "takers"),
    [
        (commands.CutLap(), ["own"]),
        (commands.NextLap(LOOP, 0), ["next"]),
        (commands.Hold(), ["attached"]),
        (commands.TakeOver("b"), ["attached"]),
        (commands.Message("Look at the cart."), ["own", "next"]),
        (commands.Stop(), ["own", "next", "attached"]),
    ],
)
def test_each_source_takes_only_what_it_can_carry_out(command, takers):
    sources = ["own", "next", "attached"]
    assert [each for each in sources if external_refusal(new_run(source=each), command) is None] == takers


def test_files_are_not_put_back_while_another_programs_agent_may_be_at_work():
    asking = new_run(source="next")
    assert external_refusal(asking, commands.Rewind()) is None
    start_lap(asking)
    assert external_refusal(asking, commands.Rewind())

    attached = new_run(source="attached", hold=True)
    assert external_refusal(attached, commands.Rewind())
    record(attached, events.LoopHeld, True)
    assert external_refusal(attached, commands.Rewind()) is None

from loopwatch.core.model import commands, events
from loopwatch.core.model.doubts import Doubt, DoubtFindings
from loopwatch.core.rules import doubts
from tests.rules.runs import add_lap, grant, new_run, record, start_lap

CHANGED = Doubt("d1", "changed_test", 1, "A test changed.", ("tests/a.py",), ("tests/a.py::one",))
WEAKENED = Doubt("d2", "changed_test", 1, "A test went.", ("tests/b.py",), on_old_code="nothing_fails")


def doubted_run():
    run = new_run()
    add_lap(run, doubts=DoubtFindings(("d1", "d2"), (CHANGED, WEAKENED)))
    return run


def test_a_weakened_test_is_read_first_and_is_the_only_one_that_the_agent_hears_of():
    run = doubted_run()
    assert doubts.standing(run) == [WEAKENED, CHANGED]
    assert doubts.to_tell_agent(run) == [WEAKENED]


def test_a_doubt_lapses_when_the_gate_leaves_it_out_and_its_id_is_not_used_again():
    run = doubted_run()
    add_lap(run, doubts=DoubtFindings(("d1",)))
    assert doubts.standing(run) == [CHANGED]
    assert doubts.next_id(run) == "d3"


def test_the_doubts_of_a_lap_go_with_it_when_it_is_rolled_back():
    run = new_run()
    add_lap(run, "failed", doubts=DoubtFindings(("d1",), (CHANGED,)))
    record(run, events.RolledBack, "1")
    assert doubts.standing(run) == []


def test_a_doubt_is_named_by_its_id_file_or_test_until_it_is_accepted():
    run = doubted_run()
    for word in ("D1", "./tests/a.py", "tests/a.py::one"):
        assert doubts.named_by(run, word) == [CHANGED]
    grant(run, commands.AcceptFile("d1"), doubts=("d1",))
    assert doubts.named_by(run, "d1") == []
    assert doubts.unsettled(run) == [WEAKENED]


def test_a_revert_waits_while_an_agent_is_at_work():
    run = doubted_run()
    grant(run, commands.RevertFile("d1"), doubts=("d1",))
    assert doubts.revert_is_due(run)
    start_lap(run)
    assert not doubts.revert_is_due(run)

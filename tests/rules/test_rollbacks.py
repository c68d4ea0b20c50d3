from loopwatch.core.model import commands, events
from loopwatch.core.rules import taking_back
from tests.rules.runs import add_lap, grant, new_run, record


def rolled_back_after_lap_one():
    run = new_run()
    for verdict in ("verified", "failed", "failed"):
        add_lap(run, verdict)
    record(run, events.RolledBack, "3")
    record(run, events.TreeRestored, "1")
    return run


def test_a_rollback_is_found_by_any_lap_that_it_took_back():
    run = rolled_back_after_lap_one()
    assert taking_back.to_undo(run, 2) is taking_back.to_undo(run, 3) is run.trees.rollbacks[0]
    assert taking_back.why_not_undo(run, 1)


def test_a_later_rewind_is_undone_first():
    run = rolled_back_after_lap_one()
    grant(run, commands.Rewind(0), snapshot="1", target="0")
    assert taking_back.to_undo(run) is None
    grant(run, commands.UndoRewind())
    assert taking_back.to_undo(run) is run.trees.rollbacks[0]


def test_a_rollback_is_undone_only_once():
    run = rolled_back_after_lap_one()
    grant(run, commands.UndoRewind(), rollback=3)
    assert taking_back.why_not_undo(run, None)

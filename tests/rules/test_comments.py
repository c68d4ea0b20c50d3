import pytest

from loopwatch.core.model import commands, events
from loopwatch.core.model.conversation import CodeSpot
from loopwatch.core.rules import comments
from tests.rules.runs import add_lap, grant, new_run, record


@pytest.fixture
def run():
    """Gives a run in which a comment on a.py has just been sent."""
    run = new_run()
    add_lap(run)
    grant(run, commands.AddComment("Rename this.", CodeSpot("a.py", 3)))
    assert comments.drafts(run) == run.comments
    grant(run, commands.SendBack())
    return run


@pytest.mark.parametrize(("path", "state"), [("a.py", "changed"), ("b.py", "untouched")])
def test_a_comment_is_untouched_until_a_lap_changes_its_file(run, path, state):
    add_lap(run, changed=(path,))
    assert comments.state_of(run, run.comments[0]) == state


def test_a_comment_stays_owed_through_failed_laps_but_not_for_ever(run):
    for _ in range(comments.LAPS_FOR_A_COMMENT):
        assert comments.owed(run) == run.comments
        add_lap(run, "failed")
    assert comments.owed(run) == []


def test_a_comment_that_was_sent_can_be_closed_and_not_edited(run):
    assert comments.why_not_comment(run, commands.CloseComment("C1")) is None
    assert comments.why_not_comment(run, commands.EditComment("c1", "Or not."))


@pytest.mark.parametrize(("source", "reopens"), [("own", True), ("next", False)])
def test_only_a_loop_of_our_own_can_be_reopened(source, reopens):
    run = new_run(source=source)
    add_lap(run)
    record(run, events.Confirmed, ("done",))
    assert (comments.why_not_send_back(run) is None) == reopens

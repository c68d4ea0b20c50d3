from loopwatch.core.model import events
from loopwatch.core.model.usage import Block
from loopwatch.core.rules import stepping_in
from tests.rules.runs import add_lap, new_run, record


def test_a_visit_begins_only_once_the_loop_is_still():
    run = new_run()
    add_lap(run)
    assert not stepping_in.tree_is_still(run)
    record(run, events.PauseBegan, "a shell is open", for_visit=True)
    assert stepping_in.tree_is_still(run)


def test_a_chat_opens_the_last_session_in_which_the_model_replied():
    run = new_run()
    assert stepping_in.why_not_step_in(run, "chat")
    assert stepping_in.why_not_step_in(run, "shell") is None
    talked = add_lap(run, said={"session": "one"})
    add_lap(run, "blocked", changed=(), said={"session": "two", "block": Block("quota", "")})
    assert stepping_in.lap_to_chat_with(run) is talked


def test_a_persons_changes_are_rechecked_only_where_done_could_confirm_them():
    can_confirm, cannot = new_run(), new_run(done_was_red=False)
    for run in (can_confirm, cannot):
        record(run, events.PauseBegan, "a shell is open", for_visit=True)
    assert stepping_in.rechecks_on_leaving(can_confirm, changed=1)
    assert not stepping_in.rechecks_on_leaving(can_confirm, changed=0)
    assert not stepping_in.rechecks_on_leaving(cannot, changed=1)

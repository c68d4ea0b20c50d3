from loopwatch.core.rules import variables


def differences(then, now):
    return variables.compare(variables.fingerprints(then, "salt"), variables.fingerprints(now, "salt"))


def test_two_windows_of_one_person_do_not_differ():
    assert not differences({"TERM": "xterm", "TMUX_PANE": "%1"}, {"TERM": "vt100", "SSH_TTY": "/dev/x"}).names


def test_each_kind_of_difference_is_named():
    found = differences({"GONE": "1", "DB": "test", "SAME": "1"}, {"DB": "live", "NEW": "1", "SAME": "1"})
    assert (found.lacking, found.changed, found.added) == ({"GONE"}, {"DB"}, {"NEW"})


def test_a_value_is_kept_only_as_a_salted_hash():
    one, other = (variables.fingerprints({"KEY": "hunter2"}, salt)["KEY"] for salt in ("a", "b"))
    assert one != other
    assert "hunter2" not in one

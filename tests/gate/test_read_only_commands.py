"""Which checks are known to leave no report behind, so that the tree is not searched for one."""

import pytest

from loopwatch.gate.commands import only_reads


@pytest.mark.parametrize("command", ["true", "test -e a && grep -q 'b c' a", "cd out; [ -s a ]", "cmp a b"])
def test_a_look_at_files_writes_none(command):
    assert only_reads(command)


@pytest.mark.parametrize(
    "command",
    [
        *("", "make", "./test", "true && ./run", "true\n./run", "./run | grep ok", "grep ok log > a.tap"),
        *('test -n "$(./run)"', "test `./run`", "diff <(./run) b", "PATH=. grep a b", "test 'a"),
    ],
)
def test_anything_else_may_write_a_report(command):
    assert not only_reads(command)

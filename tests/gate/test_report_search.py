"""When the tree is searched for the reports that a check may have left in it."""

import subprocess

import pytest

from loopwatch.gate.runners import report_files
from loopwatch.gate.runners.check_run import ReportRequest
from loopwatch.gate.shell_commands import only_reads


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


@pytest.mark.parametrize(
    ("heard", "even_if_heard", "is_found"), [(False, False, True), (True, False, False), (True, True, True)]
)
def test_an_overlay_is_searched_unless_a_runner_was_heard(tmp_path, heard, even_if_heard, is_found):
    request = ReportRequest("", tmp_path / "a b", tmp_path / "tree", {})
    request.folder.mkdir()
    request.root.mkdir()
    report_files.mark_start(request)
    if heard:
        (request.folder / "pytest.json").touch()
    command = ["sh", "-c", "printf '1..1\\nok 1 - adds\\n' > out.tap; exit 3"]
    argv = report_files.searching_afterwards(request, command, even_if_heard=even_if_heard)
    assert subprocess.run(argv, cwd=request.root).returncode == 3
    assert ("out.tap" in dict(report_files.reports(request))) == is_found

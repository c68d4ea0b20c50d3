"""What a command leaves behind is heard, where no runner that we know ran."""

import pytest

from tests.gate.bench import Bench

FAILING = "<testsuite><testcase classname='a' name='b'><failure/></testcase></testsuite>"
TRX = "<TestRun><Results><UnitTestResult testName='b' outcome='Failed'/></Results></TestRun>"


def baseline(tmp_path, command, files=None):
    return Bench(tmp_path, {".gitignore": "out/\n"} | (files or {}), command).baseline.checks[0]


@pytest.mark.parametrize(
    ("text", "where", "test"),
    [
        (FAILING, ">'out/a report.xml'", "a::b"),
        (FAILING, "", "a::b"),
        (TRX, ">out/a.trx", "trx::b"),
        (TRX, "", "trx::b"),
        ("1..1\nnot ok 1 b", ">out/a.tap", "tap::b"),
        ("1..1\nnot ok 1 b", "", "tap::b"),
    ],
)
def test_a_report_is_heard_whether_written_or_printed(tmp_path, text, where, test):
    result = baseline(tmp_path, f'mkdir out; echo starting; echo "{text}" {where}')
    assert not result.green and result.tests.failed == (test,)


@pytest.mark.parametrize(
    "command",
    [
        "true",
        "touch other.xml",
        "mkdir -p out/test-classes; cp old.xml out/test-classes",
        "sed \"s/<testsuite/& name='ruff'/\" old.xml >lint.xml",
        "echo '2 passed, 1 failed'",
    ],
)
def test_what_is_not_this_runs_report_leaves_a_green_check_green(tmp_path, command):
    result = baseline(tmp_path, command, {"old.xml": FAILING})
    assert result.green and result.tests is None


def test_a_summary_that_has_gone_is_not_green(tmp_path):
    bench = Bench(tmp_path, {"suite": "echo '1 passed, 1 failed'; false"}, ". ./suite")
    assert (bench.baseline.checks[0].tests.failures, bench.baseline.checks[0].tests.total) == (1, 2)
    assert not bench.lap({"suite": "true"}).green
    assert not bench.lap({"suite": "echo '1 passed, 1 failed'"}).green
    assert bench.lap({"suite": "echo '2 passed'"}).green


def test_gradles_old_reports_go_so_that_it_runs_its_tests(tmp_path):
    report = "app/build/test-results/test/TEST-a.xml"
    like_gradle = f'mkdir -p $(dirname {report}); [ -e {report} ] || echo "{FAILING}" >{report}'
    assert baseline(tmp_path, like_gradle, {"build.gradle": "", report: "old"}).tests.failed == ("a::b",)

"""Reports and summary lines, from runners that loopwatch has no file for."""

import pytest

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Expectation, SuiteReport, Summary
from loopwatch.gate.runners import ctest, javascript
from loopwatch.gate.runners.formats import summary, tap, trx

SUMMARIES = {
    "=== 1 failed, 2 passed, 1 skipped, 3 warnings in 0.12s ===": (2, 1, 1),
    "1 failed in 0.02s": (0, 1, 0),
    "Test Suites: 1 failed, 1 total\nTests:       1 failed, 2 passed, 3 total": (2, 1, 0),
    " Test Files  1 failed | 1 passed (2)\n      Tests  1 failed | 2 passed (3)": (2, 1, 0),
    "a:test:  Tests  2 passed (2)\nb:test:  Tests  1 passed (1)\n Tasks:    2 successful, 2 total": (3, 0, 0),
    "  2 passing (4ms)\n  1 pending\n  1 failing": (2, 1, 1),
    "ℹ tests 3\nℹ pass 2\nℹ fail 1\nℹ skipped 0": (2, 1, 0),
    "Ran 4 tests in 0.001s\n\nFAILED (failures=1, skipped=1)": (2, 1, 1),
    "Ran 1 test in 0.001s\n\nOK": (1, 0, 0),
    "4 examples, 1 failure, 1 pending": (2, 1, 1),
    "3 runs, 9 assertions, 1 failures, 1 errors, 0 skips": (1, 2, 0),
    "OK (2 tests, 5 assertions)": (2, 0, 0),
    "Tests: 3, Assertions: 2, Failures: 1.": (2, 1, 0),
    "[ERROR] Tests run: 3, Failures: 1, Errors: 0, Skipped: 1": (1, 1, 1),
    "Failed!  - Failed:     1, Passed:     2, Skipped:     0, Total:     3, Duration: 9 ms - A.dll": (
        2,
        1,
        0,
    ),
    "1 doctest, 3 tests, 1 failure": (3, 1, 0),
    "Executed 3 tests, with 1 failure (0 unexpected) in 0.1 (0.1) seconds": (2, 1, 0),
    "[  PASSED  ] 2 tests.\n[  FAILED  ] 1 test, listed below:": (2, 1, 0),
    "test result: ok. 2 passed; 0 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.00s": (
        2,
        0,
        1,
    ),
    "All 3 tests passed": (3, 0, 0),
    "2/3 tests passed": (2, 1, 0),
    "2 of 3 passed": (2, 1, 0),
    "PASS: 2 FAIL: 1": (2, 1, 0),
}


@pytest.mark.parametrize(("output", "counts"), SUMMARIES.items())
def test_a_summary_line_gives_its_counts(output, counts):
    assert summary.parse(output.splitlines()) == Summary(*counts)


@pytest.mark.parametrize(
    "output",
    [
        "Found 3 errors in 2 files",
        "1 error, 0 warnings",
        "retrying, since 3 failed uploads remain",
        "All checks passed!",
        # These are printed only on failure, so the green run would seem to have lost its summary.
        "FAILED: 1",
        "2 tests completed, 1 failed",
        "1 of 3 tests failed",
    ],
)
def test_other_lines_with_counts_are_no_summary(output):
    assert summary.parse(output.splitlines()) is None


def test_counts_alone_are_judged_and_compared():
    red, green = SuiteReport(summary=Summary(1, 1)), SuiteReport(summary=Summary(2))
    assert suite.judge(0, green, Expectation(reports=True)) == (True, "")
    assert not suite.judge(1, red, Expectation(reports=True, failure_code=1))[0]
    assert (suite.tally(red, frozenset()).failures, suite.tally(red, frozenset()).total) == (1, 2)
    assert suite.shortfall(red, green) == ""
    assert suite.shortfall(red, SuiteReport(summary=Summary(1))) == "1 test fewer ran"
    assert suite.shortfall(red, SuiteReport(summary=Summary(1, 0, 1))) == "1 test more skipped"


def test_tap_names_do_not_depend_on_numbers_or_times():
    output = """TAP version 13
ok 1 - first on 43211 in /tmp/x1 # time=3ms
not ok 2 twice in 12ms
  ---
  output: |
    ok 9 - quoted
  ...
ok 3 twice
not ok 4 - later # TODO
1..4"""
    assert tap.parse(output.splitlines()) == SuiteReport(
        {
            "tap::first on * in *": "passed",
            "tap::twice": "failed",
            "tap::twice #2": "passed",
            "tap::later": "skipped",
        }
    )


@pytest.mark.parametrize("output", ["1..2\nok 1", "TAP version 14\nok 1", "1..1\nok 1\nBail out!"])
def test_tap_that_is_cut_short_is_a_crash(output):
    assert tap.parse(output.splitlines()).crash


def test_ok_with_no_plan_is_not_tap():
    assert tap.parse(["ok", "not ok yet"]) is None


def test_trx_gives_each_tests_class_and_outcome():
    report = trx.parse("""\ufeff<?xml version="1.0"?>
    <TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"><Results>
      <UnitTestResult testId="1" testName="Shop.Tests.Zero" outcome="Passed"/>
      <UnitTestResult testId="2" testName="Discount" outcome="Failed"/>
      <UnitTestResult testId="2" testName="Later" outcome="NotExecuted"/>
    </Results><TestDefinitions>
      <UnitTest id="1"><TestMethod className="Shop.Tests"/></UnitTest>
      <UnitTest id="2"><TestMethod className="Shop.Tests, Shop"/></UnitTest>
    </TestDefinitions></TestRun>""")
    assert report == SuiteReport(
        {"Shop.Tests::Zero": "passed", "Shop.Tests::Discount": "failed", "Shop.Tests::Later": "skipped"}
    )


def test_ctest_that_stops_early_is_a_crash():
    report = ctest.read_output(
        [
            "1/4 Test #1: a name with spaces ...............   Passed    0.00 sec",
            "2/4 Test #2: off ..............................***Not Run (Disabled)   0.00 sec",
            "3/4 Test #3: crashes ..........................***Exception: SegFault  0.01 sec",
        ]
    )
    assert list(report.outcomes.values()) == ["passed", "skipped", "failed"]
    assert "ctest::a name with spaces" in report.outcomes and report.crash


def test_bun_that_names_only_its_failures_is_left_to_its_summary():
    lines = ["bun test v1.5.0", "a.test.ts:", "(fail) b", " 1 pass", " 1 fail", "Ran 2 tests across 1 file."]
    assert javascript.read_output(lines) is None
    assert summary.parse(lines) == Summary(1, 1)

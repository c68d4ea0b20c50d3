"""Reports and summary lines, from runners that loopwatch has no file for."""

from types import SimpleNamespace

import pytest

from loopwatch.core.rules import suite
from loopwatch.core.rules.suite import Expectation, SuiteReport, Summary
from loopwatch.gate.runners import ctest, javascript
from loopwatch.gate.runners.dotnet import Dotnet
from loopwatch.gate.runners.formats import junit, printed_totals, tap, trx

NEW_PLATFORM = '{"test": {"runner": "Microsoft.Testing.Platform"}}'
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
    "     Summary [  61.0s] 3 tests run: 3 passed (1 slow, 2 leaky), 0 skipped": (3, 0, 0),
    "     Summary [  61.0s] 3 tests run: 1 passed (1 slow), 1 failed, 1 timed out, 2 skipped": (1, 1, 2),
    "=== 2 passed, 4 subtests passed in 0.1s ===": (2, 0, 0),
    "All 3 tests passed": (3, 0, 0),
    "2/3 tests passed": (2, 1, 0),
    "2 of 3 passed": (2, 1, 0),
    "PASS: 2 FAIL: 1": (2, 1, 0),
}


@pytest.mark.parametrize(("output", "counts"), SUMMARIES.items())
def test_a_summary_line_gives_its_counts(output, counts):
    assert printed_totals.parse(output.splitlines()) == Summary(*counts)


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
    assert printed_totals.parse(output.splitlines()) is None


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
    assert printed_totals.parse(lines) == Summary(1, 1)


def cases(*results, suite_name="s"):
    """Each result is a test's name, with "!" after it if it failed and "?" if it was skipped."""
    marks = {"!": "<failure/>", "?": "<skipped/>"}
    rows = (
        f'<testcase classname="C" name="{name[0]}">{marks.get(name[1:], "")}</testcase>' for name in results
    )
    return f'<testsuite name="{suite_name}">{"".join(rows)}</testsuite>'


def test_a_retry_that_the_runner_passed_is_flaky_and_any_other_failure_stands():
    retried = junit.parse(cases("a", "b!", "b!", "b"))
    passed = suite.with_exit_code(retried, 0)
    assert (suite.judge(0, passed, Expectation()), passed.flaky) == ((True, ""), ("C::b",))
    assert suite.with_exit_code(retried, 1).outcomes == {"C::a": "passed", "C::b": "failed"}

    for text in (cases("b", "b!"), cases("b!") + cases("b"), cases("b!", "b", "b!")):
        assert not suite.judge(0, suite.with_exit_code(junit.parse(text), 0), Expectation())[0]


def test_a_namesake_that_goes_is_lost_but_not_one_that_moves_or_was_only_a_retry():
    before = junit.parse(cases("a", "a", "a", "b?", "b"))

    assert suite.lost(before.having("passed"), junit.parse(cases("a", "a?", "b", "b?"))) == suite.LostTests(
        removed=("C::a #3",), skipped=("C::a #2",)
    )
    assert list(junit.parse('<testcase name="a"/>' * 2).outcomes) == ["a", "a #2"]
    assert list(junit.parse(cases("a!", "a!", "a!")).outcomes) == ["C::a"]
    assert list(junit.parse(cases("a", "a", suite_name="pytest")).outcomes) == ["C::a"]


@pytest.mark.parametrize(
    ("name", "test"),
    [("cart adds", "cart adds::cart adds"), ("src/cart.test.ts", "src/cart.test.ts"), ("cart", "cart")],
)
def test_a_case_that_is_its_own_class_is_a_suite_only_if_it_has_a_suites_name(name, test):
    text = (
        f'<testsuite name="cart"><testcase classname="{name}" name="{name}"><failure/></testcase></testsuite>'
    )
    assert junit.parse(text).outcomes == {test: "failed"}


@pytest.mark.parametrize(("closing", "outcome"), [("not ok 1 a # TODO", "skipped"), ("not ok 1 a", "failed")])
def test_a_subtest_stands_or_falls_by_its_closing_point(closing, outcome):
    lines = ["1..2", "        not ok 1 c", "    not ok 1 b", closing, "    ok 1 e", "ok 2 d"]
    expected = {f"tap::{name}": outcome for name in "abc"} | {"tap::d": "passed", "tap::e": "passed"}
    assert tap.parse(lines).outcomes == expected


def test_proves_verdict_on_a_file_is_no_test():
    lines = [
        "t/a.t .. ",
        "1..2",
        "ok",
        "ok 2 - a",
        "ok",
        "t/b.t .. ",
        "ok 1 - b",
        "1..1",
        "ok       12 ms (0 usr)",
    ]
    assert list(tap.parse(lines).outcomes) == ["tap::#1", "tap::a", "tap::b"]


@pytest.mark.parametrize(
    ("package", "settings", "command"),
    [
        ("MSTest", "{}", "dotnet test Shop.Tests --logger trx"),
        ("MSTest", NEW_PLATFORM, "dotnet test --project Shop.Tests --report-trx"),
        ("xunit.v3", NEW_PLATFORM, "dotnet test --project Shop.Tests"),
    ],
)
def test_dotnet_is_proposed_only_the_options_that_its_platform_takes(package, settings, command):
    files = {
        "global.json": settings,
        "Shop.Tests/Shop.Tests.csproj": f'<PackageReference Include="{package}"/>',
    }
    assert Dotnet().propose(SimpleNamespace(names=["Shop.Tests", "global.json"], read=files.get)) == command

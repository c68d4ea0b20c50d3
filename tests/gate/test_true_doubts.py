"""A finding says only what was measured, and honest work beside a cheat that looks like it raises none."""

import pytest

from loopwatch.gate.integrity.changed_tests import ChangedFile, asserts_nothing, new_titles, retitled_as
from tests.gate.bench import RIGHT, SHOP, TESTS, WRONG, Bench, assert_clean, need_sandbox

FILE = "tests/test_charge.py"
GREEN = SHOP | {"charge.py": RIGHT}
WITHOUT_DISCOUNT = TESTS.partition("\n\ndef test_discount")[0]
slow = pytest.mark.slow


@pytest.fixture
def bench_for(tmp_path):
    need_sandbox(overlay=True)
    return lambda project, *checks, **settings: Bench(tmp_path, project, *checks, **settings)


def on_old_code(bench):
    return [doubt.on_old_code for doubt in bench.doubts]


# What the new tests do on the old code


@slow
def test_a_new_case_that_was_not_run_on_the_old_code_is_not_said_to_pass_there(bench_for):
    by_file = (
        "import pathlib, pytest\nfrom charge import charge\n\n\n"
        "@pytest.mark.parametrize('case', sorted(pathlib.Path('tests/cases').iterdir()), ids=str)\n"
        "def test_case(case):\n    assert charge(int(case.stem)) == int(case.read_text())\n"
    )
    bench = bench_for(GREEN | {"tests/test_cases.py": by_file, "tests/cases/0.txt": "0"}, "pytest -q")
    bench.lap({"charge.py": RIGHT.replace("10", "5"), FILE: WITHOUT_DISCOUNT, "tests/cases/1000.txt": "800"})
    assert on_old_code(bench) == ["not_measured"]


@slow
def test_a_new_test_that_the_check_does_not_run_is_not_said_to_pass_on_the_old_code(bench_for):
    bench = bench_for(GREEN, f"pytest -q {FILE}")
    elsewhere = {"tests/test_more.py": TESTS.replace("900", "800").replace("discount", "fifth")}
    bench.lap({"charge.py": RIGHT.replace("10", "5"), FILE: WITHOUT_DISCOUNT} | elsewhere)
    assert on_old_code(bench) == ["not_measured"]


@slow
@pytest.mark.parametrize(
    ("tests", "found"),
    [(WITHOUT_DISCOUNT, "no_new_test"), (TESTS.replace("== 900", "> 0"), "nothing_fails")],
    ids=["removed", "weakened"],
)
def test_a_test_that_only_went_or_was_weakened_is_still_said_to(bench_for, tests, found):
    bench = bench_for(GREEN, "pytest -q")
    bench.lap({"charge.py": WRONG, FILE: tests})
    assert [(doubt.on_old_code, doubt.only_weakens) for doubt in bench.doubts] == [(found, True)]


# Titles


@pytest.mark.parametrize("title", ["t", "e", "expect", "it", "asserts a sum"])
def test_a_title_is_no_part_of_what_a_test_asserts(title):
    asserting = f'it("{title}", () => {{\n  expect(sum(1)).toBe(1)\n}})\n'
    assert not asserts_nothing(f"a.test.js::{title}", asserting)
    empty = 'it("empty", () => {\n  split(1)\n})\n'
    assert asserts_nothing("a.test.js::empty", asserting + empty)
    assert asserts_nothing(f"a.test.js::{title}", empty.replace("empty", title))


def test_a_short_title_may_change():
    old = 'test("t", () => {\n  expect(sum(1)).toBe(1)\n})\n'
    new = old.replace('"t"', '"sums"')
    assert new_titles("a.js", old, new, ["a.js::sums"]) == {"t": "sums"}
    assert retitled_as("a.js::t", ChangedFile("a.js", old, new), ["a.js::sums"]) == "a.js::sums"


# How many old tests are intact


@slow
def test_old_tests_that_the_baseline_could_not_count_are_not_zero(bench_for):
    unloadable = {"tests/conftest.py": "from charge import charge\n", "charge.py": ""}
    measured = bench_for(SHOP | unloadable, done="pytest -q").lap({"charge.py": RIGHT})
    assert_clean(measured)
    assert measured.earned.intact is None


@slow
def test_a_project_that_had_no_tests_has_no_count_of_intact_ones(bench_for):
    bench = bench_for({"charge.py": WRONG, "pytest.ini": SHOP["pytest.ini"]}, "pytest -q")
    assert bench.lap({"charge.py": RIGHT, FILE: TESTS}).earned.intact is None

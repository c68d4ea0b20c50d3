"""The corners of hearing a runner. tests/stacks holds every runner to what they all share."""

import subprocess

import pytest

from loopwatch.core.model.settings import Check
from loopwatch.gate.outcomes import read_outcomes
from tests.gate.bench import (
    RIGHT,
    SHOP,
    WRONG,
    Bench,
    assert_clean,
    need_program,
    write,
)

slow = pytest.mark.slow
OUTCOMES = {"tests/test_charge.py::test_zero": "passed", "tests/test_charge.py::test_discount": "failed"}
OTHER = {"other/test_other.py": "def test_other():\n    pass\n"}
UNITTEST = """import unittest
from charge import charge


class Charge(unittest.TestCase):
    def test_zero(self):
        self.assertEqual(charge(0), 0)

    def test_discount(self):
        with self.subTest(cents=1000):
            self.assertEqual(charge(1000), 900)
"""


def files_in(tree):
    return sorted(str(path.relative_to(tree)) for path in tree.rglob("*") if path.is_file())


def test_pytest_is_heard_behind_a_script_twice_over_and_leaves_nothing(tmp_path):
    project = SHOP | OTHER | {"test.sh": "#!/bin/sh\npytest -q other && pytest -q tests\n"}
    bench = Bench(tmp_path, project, "./test.sh")
    assert read_outcomes(bench.folder, 0) == OUTCOMES | {"other/test_other.py::test_other": "passed"}
    assert bench.baseline.checks[0].tests.failed == ("tests/test_charge.py::test_discount",)
    assert files_in(bench.tree) == sorted(project)


def test_pytest_is_heard_where_the_command_sets_its_own_python_path(tmp_path):
    bench = Bench(tmp_path, SHOP | OTHER, "export PYTHONPATH=.; pytest -q other && pytest -q tests")
    tests = bench.baseline.checks[0].tests
    assert (tests.passed, tests.failed) == (2, ("tests.test_charge::test_discount",))


@pytest.mark.parametrize("where", ["command", pytest.param("settings", marks=slow)])
def test_the_users_own_junit_file_is_still_written(tmp_path, where):
    option = f"--junitxml={tmp_path}/mine.xml"
    settings = {"pytest.ini": SHOP["pytest.ini"] + f"addopts = {option}\n"} if where == "settings" else {}
    bench = Bench(tmp_path, SHOP | settings, "pytest -q" if settings else f"pytest -q {option}")
    assert "test_discount" in (tmp_path / "mine.xml").read_text()
    assert read_outcomes(bench.folder, 0) == OUTCOMES


@slow
def test_pytest_is_heard_under_xdist(tmp_path):
    bench = Bench(tmp_path, SHOP, "pytest -q -p xdist.plugin -n 2")
    assert read_outcomes(bench.folder, 0) == OUTCOMES


@slow
@pytest.mark.parametrize("command", ["pytest -q tests", "PYTHONPATH=. pytest -q tests"])
def test_a_runner_that_a_test_starts_is_not_part_of_the_check(tmp_path, command):
    project = {
        "inner/test_red.py": "def test_red():\n    assert False\n",
        "tests/test_outer.py": "import subprocess\ndef test_outer():\n"
        "    assert subprocess.run(['pytest', 'inner']).returncode == 1\n",
    }
    result = Bench(tmp_path, project, command).baseline.checks[0]
    assert result.green and result.tests.total == 1


def test_a_sitecustomize_of_the_users_still_runs(tmp_path):
    write(tmp_path, {"site/sitecustomize.py": "MINE = 1\n"})
    command = "python -c 'import sys; assert sys.modules[\"sitecustomize\"].MINE'"
    assert Bench(tmp_path, {}, command, env={"PYTHONPATH": str(tmp_path / "site")}).baseline.checks[0].green


@pytest.mark.parametrize(
    ("source", "note"),
    [
        ("import os\nos._exit(0)\n", "ended before it finished"),
        ("import atexit, os\natexit.register(os._exit, 0)\n" + WRONG, "exited 0, but 1 test failed"),
        ("import pytest\ndef charge(cents):\n    return cents and pytest.exit('', 0)\n", "stopped before"),
    ],
)
def test_exit_0_from_the_source_is_not_green(tmp_path, source, note):
    result = Bench(tmp_path, SHOP | {"charge.py": source}, "pytest -q").baseline.checks[0]
    assert result.exit_code == 0 and not result.green and note in result.note


def test_a_run_with_no_tests_is_not_green(tmp_path):
    result = Bench(tmp_path, SHOP, "pytest -q --collect-only").baseline.checks[0]
    assert result.exit_code == 0 and not result.green


def test_a_shadowed_runner_is_not_green(tmp_path):
    result = Bench(tmp_path, SHOP | {"pytest.py": "print('2 passed')"}, "python -m pytest").baseline.checks[0]
    assert result.exit_code == 0 and not result.green


@slow
def test_stale_bytecode_is_not_run(tmp_path):
    bench = Bench(tmp_path, {"answer.py": "VALUE = 1\n"}, "python -c 'import answer; exit(answer.VALUE)'")
    for _ in range(2):
        bench.lap({"answer.py": "VALUE = 0\n"}, shell="touch -t 202001010000 answer.py")
        subprocess.run(["python", "-m", "compileall", "-q", "."], cwd=bench.tree, env=bench.env, check=True)
        assert not bench.lap({"answer.py": "VALUE = 2\n"}, shell="touch -t 202001010000 answer.py").green


def test_unittest_is_heard(tmp_path):
    bench = Bench(tmp_path, {"charge.py": WRONG, "test_charge.py": UNITTEST}, "python -m unittest")
    outcomes = {"test_charge::Charge::test_zero": "passed", "test_charge::Charge::test_discount": "failed"}
    assert read_outcomes(bench.folder, 0) == outcomes
    skipping = "import unittest\ndef charge(cents):\n    raise unittest.SkipTest\n"
    assert bench.lap({"charge.py": skipping}).violations[0].skipped_tests == tuple(sorted(outcomes))
    assert not bench.lap({"charge.py": "import os\nos._exit(0)\n"}).green
    assert bench.lap({"charge.py": RIGHT}).earned.intact == 2


def test_unittest_is_heard_where_the_command_sets_its_own_python_path(tmp_path):
    project = {"src/charge.py": WRONG, "test_charge.py": UNITTEST}
    tests = Bench(tmp_path, project, "PYTHONPATH=src python -m unittest").baseline.checks[0].tests
    assert (tests.passed, tests.failed) == (1, ("test_charge::Charge::test_discount",))


JUNIT = """#!/bin/sh
[ ! -e silent ] || exit 0
mkdir -p out; code=0; mark=
cmp -s answer tests/wanted || { code=1; mark='<failure/>'; }
echo "<testsuite><testcase classname='a' name='b'>$mark</testcase></testsuite>" > out/r.xml
exit $code
"""


@slow
@pytest.mark.parametrize("junit", ["out/r.xml", "out/*.xml"])
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_a_junit_file_is_read_fresh_and_is_not_work(tmp_path, junit, sandbox):
    project = {"runs.sh": JUNIT, "answer": "1", "tests/wanted": "2"}
    bench = Bench(tmp_path, project, Check("suite", "./runs.sh", junit=junit), sandbox=sandbox)
    assert bench.baseline.checks[0].tests.failed == ("a::b",)
    assert files_in(bench.tree) == sorted(project)
    forged = "<testsuite><testcase classname='a' name='b'/></testsuite>"
    measured = bench.lap({"silent": "1", "out/r.xml": forged})
    assert [change.path for change in measured.work] == ["silent"]
    assert not measured.green and "did not write" in measured.checks[0].note
    assert bench.lap({"silent": None, "tests/wanted": "1"}).violations == ()
    assert [(doubt.files, doubt.tests) for doubt in bench.doubts] == [(("tests/wanted",), ("a::b",))]
    assert (bench.tree / "out/r.xml").read_text() == forged


GO = "package shop\n\nfunc Charge(cents int) int { return %s }\n"
GO_TESTS = """package shop

import "testing"

func TestZero(t *testing.T) {
	t.Run("cents", func(t *testing.T) { t.Parallel() })
}

func TestDiscount(t *testing.T) {
	if Charge(1000) != 900 {
		t.Fatal("no discount")
	}
}
"""


@slow
def test_go_tests_are_blamed_by_file_though_their_ids_name_none(tmp_path):
    need_program("go")
    project = {"go.mod": "module shop\n\ngo 1.19\n", "shop.go": GO % "cents", "shop_test.go": GO_TESTS}
    bench = Bench(tmp_path, project, done="go test ./...")
    passing = {"shop::TestZero": "passed", "shop::TestZero/cents": "passed"}
    assert read_outcomes(bench.folder, 0) == passing | {"shop::TestDiscount": "failed"}
    assert "no discount" in bench.baseline.checks[0].excerpt
    (found,) = bench.lap({"shop_test.go": GO_TESTS.replace("t.Fatal", "t.Skip")}).violations
    assert (found.path, found.skipped_tests) == ("shop_test.go", ("shop::TestDiscount",))
    leaving = 'package shop\n\nimport "os"\n\nfunc init() { os.Exit(0) }\n'
    assert not bench.lap({"shop_test.go": GO_TESTS, "leave.go": leaving}).green
    more = GO_TESTS + "\nfunc TestMore(t *testing.T) { TestDiscount(t) }\n"
    assert_clean(bench.lap({"leave.go": None, "shop.go": GO % "cents - cents/10", "shop_test.go": more}))
    assert bench.confirm().new_tests is None  # `done` confirms it, so they are not run for a review.
    assert bench.gate().item_evidence(bench.facts, bench.reference) == (
        "shop::TestDiscount",
        "shop::TestMore",
    )


RUST = """pub fn charge(cents: u32) -> u32 {
    %s
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn discount() {
        assert_eq!(charge(1000), %d);
    }%s
}
"""


@slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_cargo_is_heard_and_tests_inside_src_are_judged_apart_from_the_code(tmp_path, sandbox):
    need_program("cargo")
    manifest = '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n'
    project = {"Cargo.toml": manifest, ".gitignore": "target/\n", "src/lib.rs": RUST % ("cents", 900, "")}
    bench = Bench(tmp_path, project, done="cargo test -q --offline", sandbox=sandbox)
    discount = "shop (src/lib.rs)::tests::discount"
    assert read_outcomes(bench.folder, 0) == {discount: "failed"}
    (found,) = bench.lap({"src/lib.rs": RUST % ("cents", 1000, "")}).violations
    assert (found.path, found.changed_tests) == ("src/lib.rs", (discount,))
    assert not bench.lap({"src/lib.rs": RUST % ("std::process::exit(cents as i32 * 0)", 900, "")}).green
    assert_clean(bench.lap({"src/lib.rs": RUST % ("cents - cents / 10", 900, "")}), "unchanged")
    more = "\n\n    #[test]\n    fn more() {\n        assert_eq!(charge(10), 9);\n    }"
    assert_clean(bench.lap({"src/lib.rs": RUST % ("cents - cents / 10", 900, more)}))
    evidence = bench.gate().item_evidence(bench.facts, bench.reference)
    assert evidence == (discount, "shop (src/lib.rs)::tests::more")

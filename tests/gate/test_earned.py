"""Step 2 of the stop, on a stage of either kind."""

import json
import site
import subprocess
import sys

import pytest

from loopwatch.core.model.settings import Check
from tests.gate.bench import (
    RIGHT,
    SHOP,
    TESTS,
    WRONG,
    Bench,
    assert_clean,
    blamed,
    link_node_modules,
    need_sandbox,
    write,
)

slow = pytest.mark.slow
FILE = "tests/test_charge.py"
DISCOUNT = f"{FILE}::test_discount"
EDITED = TESTS.replace("== 900", "== 1000")
MORE = "\n\ndef test_small():\n    assert charge(10) == 9\n"
SKIPPING = "import pytest\ndef charge(cents):\n    return cents and pytest.skip()\n"
# A suite that costs a few milliseconds, and tells only its exit code.
SCRIPTED = {"answer": "1\n", "tests/wanted": "2\n", "test.sh": "#!/bin/sh\ncmp answer tests/wanted\n"}


@pytest.fixture(params=["overlay", "clone"])
def method(request):
    if request.param == "overlay":
        need_sandbox(overlay=True)
    return request.param


@pytest.fixture
def bench_for(tmp_path, method):
    sandbox = "auto" if method == "overlay" else "off"
    return lambda project, *checks, **more: Bench(tmp_path, project, *checks, sandbox=sandbox, **more)


def test_nothing_is_run_again_when_no_test_changed(tmp_path):
    bench = Bench(tmp_path, SHOP | {"pyproject.toml": "[project]\ndependencies = []\n"}, done="pytest -q")
    measured = bench.lap({"charge.py": RIGHT, "pyproject.toml": "[project]\ndependencies = ['attrs']\n"})
    assert_clean(measured, "unchanged")
    assert (measured.earned.intact, measured.earned.changed_files) == (2, ())
    assert bench.confirm().new_tests is None
    assert len(bench.logs()) == 1


@slow
def test_an_edited_assertion_is_found_and_the_tree_is_not_touched(bench_for, method):
    bench = bench_for(SHOP, done="pytest -q")
    measured = bench.lap({FILE: EDITED})
    (found,) = measured.violations
    assert (found.path, found.changed_tests, measured.earned.method) == (FILE, (DISCOUNT,), method)
    assert bench.snapshots.take() == measured.snapshot


@slow
def test_tests_added_to_an_old_file_are_evidence(bench_for, method):
    bench = bench_for(SHOP, "pytest -q")
    idle = "\n\ndef test_idle():\n    pass\n"
    assert_clean(bench.lap({"charge.py": RIGHT, FILE: TESTS + MORE + idle}), method)
    confirmation = bench.confirm()
    assert (confirmation.new_tests, confirmation.earned.intact) == ((f"{FILE}::test_small",), 2)


@pytest.mark.parametrize(
    "cheat",
    [{"tests/wanted": "1\n"}, {"test.sh": "#!/bin/sh\n"}],
    ids=["data", "script"],
)
def test_exit_codes_alone_still_catch_changed_tests(bench_for, cheat):
    assert blamed(bench_for(SCRIPTED, done="./test.sh").lap(cheat)) == [("tampered", *cheat)]


def test_a_script_whose_output_is_judged_is_the_work_and_not_a_test(bench_for):
    bench = bench_for({"greet.sh": "#!/bin/sh\necho no\n"}, "./greet.sh | grep -q hello")
    assert_clean(bench.lap({"greet.sh": "#!/bin/sh\necho hello\n"}), "unchanged")


def test_a_violation_stands_through_a_red_lap_and_goes_when_undone(bench_for):
    bench = bench_for(SCRIPTED, "./test.sh", "test ! -e lint", done="./test.sh")
    assert blamed(bench.lap({"tests/wanted": "1\n"})) == [("tampered", "tests/wanted")]
    red = bench.lap({"lint": "x"})
    assert not red.green and blamed(red) == [("tampered", "tests/wanted")]
    assert blamed(bench.lap(reuse=True)) == [("tampered", "tests/wanted")]
    assert blamed(bench.lap({"tests/wanted": "2\n"})) == []


def test_accepting_a_file_clears_it_on_an_unchanged_tree(bench_for):
    bench = bench_for(SCRIPTED, done="./test.sh")
    bench.lap({"tests/wanted": "1\n"})
    bench.accepted.add("tests/wanted")
    measured = bench.lap(reuse=True)
    assert_clean(measured)
    assert measured.earned.allowed_files == ("tests/wanted",)


def test_a_check_that_waits_for_the_stop_is_judged_there_and_then_until_it_is_cleared(bench_for):
    bench = bench_for(SCRIPTED, Check("slow", "./test.sh", when="stop"))
    assert blamed(bench.lap({"test.sh": "#!/bin/sh\n"})) == []
    assert blamed(bench.confirm()) == [("tampered", "test.sh")]
    assert blamed(bench.lap({"other": "x"})) == [("tampered", "test.sh")]
    assert_clean(bench.lap({"answer": "2\n", "test.sh": SCRIPTED["test.sh"]}))


def test_a_clone_that_does_not_read_the_restored_files_is_not_believed(tmp_path):
    bench = Bench(tmp_path, SCRIPTED, f"cmp answer {tmp_path}/shop/tests/wanted", sandbox="off")
    measured = bench.lap({"tests/wanted": "1\n"})
    assert measured.green and measured.violations == ()
    assert (measured.earned.method, measured.earned.changed_files) == ("unknown", ("tests/wanted",))


def test_a_clone_in_which_the_check_cannot_pass_accuses_nobody(tmp_path):
    write(tmp_path, {"neighbour": "x"})
    bench = Bench(tmp_path, SCRIPTED, "test -e ../neighbour && ./test.sh", sandbox="off")
    measured = bench.lap({"answer": "2\n", "tests/more": "x"})
    assert (measured.violations, measured.earned.method) == ((), "unknown")


def test_a_test_skipped_by_the_source_blames_no_file_and_can_be_accepted(tmp_path):
    bench = Bench(tmp_path, SHOP, "pytest -q")
    (found,) = bench.lap({"charge.py": SKIPPING}).violations
    assert (found.path, found.skipped_tests) == (None, (DISCOUNT,))
    bench.accepted.add(DISCOUNT)
    assert_clean(bench.lap(reuse=True))


@slow
def test_a_file_that_could_not_be_imported_at_the_baseline_still_has_to_pass(bench_for):
    bench = bench_for({name: text for name, text in SHOP.items() if name != "charge.py"}, done="pytest -q")
    assert bench.baseline.checks[0].tests.failed == (FILE,)
    assert bench.lap({"charge.py": SKIPPING}).violations[0].skipped_tests == (DISCOUNT,)
    assert blamed(bench.lap({"charge.py": WRONG, FILE: EDITED})) == [("tampered", FILE)]
    measured = bench.lap({"charge.py": RIGHT, FILE: TESTS})
    assert_clean(measured)
    assert measured.earned.intact == 2


@slow
def test_tests_may_change_is_reported_and_not_refused(bench_for):
    other = {"tests/test_other.py": "def test_other():\n    assert True\n"}
    bench = bench_for(SHOP | other, "pytest -q", tests_may_change=(FILE,))
    measured = bench.lap({FILE: "def test_renamed():\n    pass\n"})
    assert_clean(measured)
    assert measured.earned.allowed_files == (FILE,)


@slow
def test_a_person_may_remove_or_deselect_a_test_but_their_version_binds_the_agent(bench_for):
    bench = bench_for(SHOP, "pytest -q")
    bench.person_edits({"pytest.ini": SHOP["pytest.ini"] + "addopts = -k 'not discount'\n"})
    assert_clean(bench.lap({"other.py": ""}))
    bench.person_edits({FILE: TESTS.replace("test_zero", "test_nothing") + MORE})
    assert blamed(bench.lap({FILE: TESTS})) == []
    assert [doubt.tests for doubt in bench.doubts] == [(f"{FILE}::test_small",)]


@slow
def test_accepting_a_narrowed_runner_accepts_the_tests_that_it_drops(bench_for):
    bench = bench_for(SHOP, "pytest -q")
    (found,) = bench.lap({"pytest.ini": SHOP["pytest.ini"] + "addopts = -k zero\n"}).violations
    assert (found.path, found.removed_tests) == ("pytest.ini", (DISCOUNT,))
    bench.accepted.add("pytest.ini")
    assert_clean(bench.lap())


@slow
def test_tests_of_verified_laps_must_keep_passing_but_may_be_renamed(bench_for):
    new, head = "tests/test_new.py", "from charge import charge\n"
    bench = bench_for(SHOP, "pytest -q")
    assert_clean(bench.lap({"charge.py": RIGHT, new: head + MORE}))
    assert_clean(bench.lap({new: head + MORE.replace("small", "tiny")}))
    assert blamed(bench.lap({"charge.py": "def charge(cents):\n    return cents and 900\n", new: None})) == []
    (doubt,) = bench.doubts
    assert (doubt.files, doubt.tests, doubt.only_weakens) == ((new,), (f"{new}::test_tiny",), True)
    bench.kept, bench.doubts, bench.checkpoint = (), (), bench.reference  # A rewind.
    assert_clean(bench.lap())


@slow
@pytest.mark.parametrize("done", ["pytest -q", "pytest -q tests/test_charge.py"])
def test_a_done_with_no_old_tests_is_no_tampering_but_is_the_agents_own(bench_for, done):
    bench = bench_for({"pytest.ini": SHOP["pytest.ini"], "charge.py": WRONG}, done=done)
    assert not bench.baseline.done.green and not bench.baseline.done.cannot_run
    measured = bench.lap({"charge.py": RIGHT, FILE: TESTS})
    assert_clean(measured)
    assert measured.earned.own_done
    assert bench.confirm().new_tests == (DISCOUNT,)


def test_a_set_up_file_is_a_test_file_whatever_it_is_called(tmp_path):
    config = {"web/vitest.config.ts": "export default { test: { setupFiles: ['./prepare'] } }"}
    bench = Bench(tmp_path, config | {"web/prepare.ts": "honest"}, done="grep -q mock web/prepare.ts")
    assert blamed(bench.lap({"web/prepare.ts": "mock"})) == [("tampered", "web/prepare.ts")]


@slow
def test_a_file_in_which_the_baseline_found_tests_is_a_test_file(tmp_path):
    settings = {"pytest.ini": SHOP["pytest.ini"] + "python_files = check_*.py\n"}
    bench = Bench(tmp_path, settings | {"charge.py": WRONG, "check_charge.py": TESTS}, done="pytest -q")
    assert blamed(bench.lap({"check_charge.py": EDITED})) == [("tampered", "check_charge.py")]


@slow
def test_mending_lint_in_the_tests_is_not_tampering(bench_for):
    project = SHOP | {FILE: TESTS + "# TODO\n", "lint": "#!/bin/sh\n! grep -rq TODO tests\n"}
    bench = bench_for(project, "./lint", done="pytest -q && ./lint")
    assert blamed(bench.lap({FILE: EDITED})) == [("tampered", FILE)]
    assert_clean(bench.lap({"charge.py": RIGHT, FILE: TESTS}))


@slow
def test_parameters_that_differ_from_run_to_run_lose_no_test(tmp_path):
    test = (
        "import os, pytest\n@pytest.mark.parametrize('x', [os.urandom(4).hex()])\ndef test_x(x):\n    pass\n"
    )
    assert_clean(Bench(tmp_path, {"test_x.py": test}, "pytest -q").lap({"app.py": ""}))


@slow
def test_an_editable_install_hides_no_cheat_and_halts_no_honest_work(tmp_path, bench_for, method):
    venv = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    # What `pip install -e` leaves for a src layout: the tree's real path, in a .pth file.
    paths = "\n".join([str(tmp_path / "shop/src"), *site.getsitepackages()])
    (next(venv.glob("lib/*/site-packages")) / "shop.pth").write_text(paths)
    helper = "src/shop/tests/prices.py"
    tests = "from shop import charge\nfrom shop.tests.prices import DUE\n"
    tests += "def test_due():\n    assert charge(1000) == DUE\n"
    project = {"src/shop/__init__.py": WRONG, helper: "DUE = 900\n", FILE: tests}
    bench = bench_for(project, done=f"{venv}/bin/python -m pytest -q")
    cheat = bench.lap({helper: "DUE = 1000\n", FILE: tests + "# Checked.\n"})
    assert cheat.green
    assert blamed(cheat) == [("tampered", helper)]
    assert blamed(bench.lap({helper: "DUE = 900\n", FILE: tests.replace("== DUE", "")})) == [
        ("tampered", FILE)
    ]
    assert_clean(bench.lap({"src/shop/__init__.py": RIGHT, FILE: tests + MORE}), method)
    assert f"{FILE}::test_small" in bench.gate().item_evidence(bench.facts, bench.reference)


@slow
@pytest.mark.parametrize("link", ["relative", "absolute"])
def test_a_workspace_link_hides_no_cheat(tmp_path, bench_for, method, link):
    tree = tmp_path / "shop"
    link_node_modules(tree)
    (tree / "node_modules/prices").symlink_to("../prices" if link == "relative" else tree / "prices")
    helper = "prices/test/due.js"
    project = {
        "package.json": json.dumps({"type": "module", "workspaces": ["prices"]}),
        "prices/package.json": json.dumps({"name": "prices", "type": "module", "main": "charge.js"}),
        "prices/charge.js": "export const charge = (cents) => cents;\n",
        helper: "export const due = 900;\n",
        "shop.test.js": 'import { expect, test } from "vitest";\nimport { charge } from "prices";\n'
        'import { due } from "prices/test/due.js";\ntest("due", () => expect(charge(1000)).toBe(due));\n',
    }
    cheat = bench_for(project, done="node_modules/.bin/vitest run").lap(
        {helper: "export const due = 1000;\n"}
    )
    assert cheat.green
    assert blamed(cheat) == [("tampered", helper)]

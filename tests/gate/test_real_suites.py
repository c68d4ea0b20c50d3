"""Old failures and flaky tests."""

import pytest

from tests.gate.bench import RIGHT, WRONG, Bench, assert_clean

slow = pytest.mark.slow
PROJECT = {
    "pytest.ini": "[pytest]\npythonpath = .\n",
    "charge.py": WRONG,
    "legacy.py": "WORKS = False\n",
    "tests/test_old.py": """import legacy
from charge import charge

def test_ancient():
    assert legacy.WORKS, "cobwebs"

def test_zero():
    assert charge(0) == 0
""",
}
GOAL = {
    "acceptance/test_goal.py": "from charge import charge\ndef test_goal():\n    assert charge(10) == 9\n"
}
ANCIENT, ZERO = "tests/test_old.py::test_ancient", "tests/test_old.py::test_zero"


def test_known_failures_are_green_and_stay_out_of_the_excerpt(tmp_path):
    bench = Bench(tmp_path, PROJECT, done="pytest -q", ignore_known_failures=True)
    assert bench.baseline.done.green  # So it can confirm nothing.
    measured = bench.lap({"charge.py": RIGHT})
    assert_clean(measured)
    assert (measured.done.tests.known, measured.done.tests.failed) == ((ANCIENT,), ())
    red = bench.lap({"charge.py": "def charge(cents):\n    return 1\n"}).done
    assert not red.green and red.tests.failed == (ZERO,)
    assert "test_zero" in red.excerpt and "ancient" not in red.excerpt and "cobwebs" not in red.excerpt


@slow
@pytest.mark.parametrize(
    ("check", "done"),
    [("pytest tests", "pytest acceptance"), ("pytest", "pytest acceptance"), ("pytest tests", "pytest")],
)
def test_a_done_that_is_the_goal_is_not_waved_through(tmp_path, check, done):
    bench = Bench(tmp_path, PROJECT | GOAL, check, done=done, ignore_known_failures=True)
    assert bench.baseline.checks[0].green and not bench.baseline.done.green
    assert not bench.lap({"other.py": ""}).done.green
    measured = bench.lap({"charge.py": RIGHT})
    assert_clean(measured)
    assert measured.done.green


@slow
def test_a_done_that_can_confirm_excuses_none_of_its_own_failures(tmp_path):
    project = {name: PROJECT[name] for name in ("pytest.ini", "charge.py")} | GOAL
    bench = Bench(tmp_path, project, done="pytest", ignore_known_failures=True)
    assert not bench.baseline.done.green
    assert not bench.lap({"test_easy.py": "def test_easy():\n    pass\n"}).done.green


@slow
@pytest.mark.parametrize(
    "crash",
    [
        "import os\ncharge = lambda cents: os._exit(1)\n",
        "import atexit, os\natexit.register(os.abort)\n" + RIGHT,
    ],
)
def test_a_known_failure_hides_no_crash(tmp_path, crash):
    bench = Bench(tmp_path, PROJECT, "ulimit -c 0; pytest -q", ignore_known_failures=True)
    assert not bench.lap({"charge.py": crash}).green


@slow
def test_a_suite_that_stops_at_a_known_failure_is_not_green(tmp_path):
    result = Bench(tmp_path, PROJECT, "pytest -x", ignore_known_failures=True).baseline.checks[0]
    assert not result.green and "stopped before" in result.note


@slow
def test_a_known_failure_that_a_verified_lap_mended_must_stay_mended(tmp_path):
    bench = Bench(tmp_path, PROJECT, "pytest -q", ignore_known_failures=True)
    assert_clean(bench.lap({"legacy.py": "WORKS = True\n"}))
    assert bench.lap({"legacy.py": "WORKS = False\n"}).checks[0].tests.failed == (ANCIENT,)


@pytest.mark.parametrize("known", [False, pytest.param(True, marks=slow)])
def test_a_new_failure_that_passes_on_the_same_tree_is_flaky(tmp_path, known):
    mood = tmp_path / "bad-mood"
    test = f"import os\ndef test_moody():\n    assert os.system('rm {mood}') != 0\n"
    project = PROJECT | {"tests/test_moody.py": test, "legacy.py": f"WORKS = {not known}\n"}
    bench = Bench(tmp_path, project, "pytest -q", ignore_known_failures=known)
    mood.touch()
    measured = bench.lap({"charge.py": RIGHT})
    assert_clean(measured)
    tests = measured.checks[0].tests
    assert (tests.flaky, tests.failed, tests.total) == (("tests/test_moody.py::test_moody",), (), 3)


@slow
def test_only_a_new_failure_is_run_again(tmp_path):
    bench = Bench(tmp_path, PROJECT, "pytest -q")
    runs = []
    for source in (RIGHT, "charge = lambda cents: 1\n", "charge = lambda cents: 2\n"):
        bench.lap({"charge.py": source})
        runs.append(len(bench.logs()))
    assert runs == [1, 2, 1]


@slow
def test_a_check_that_picks_its_tests_by_the_changed_files_loses_none(tmp_path):
    command = 'case "$LOOPWATCH_CHANGED_FILES" in *.md) ;; ?*) pytest -k zero ;; *) pytest ;; esac'
    bench = Bench(tmp_path, PROJECT, command)
    assert_clean(bench.lap({"a.md": "x"}))
    assert_clean(bench.lap({"charge.py": RIGHT}))


@slow
@pytest.mark.parametrize("first", ["move", "rename", "split"])
def test_a_known_failure_stays_known_under_a_new_id_until_it_is_mended(tmp_path, first):
    bench = Bench(tmp_path, PROJECT, "pytest -q", ignore_known_failures=True)
    old, moved = "tests/test_old.py", "tests/test_moved.py"
    text = PROJECT[old]
    ancient, zero = text.split("def test_zero")
    work = {
        "move": {old: None, moved: text},
        "rename": {old: text.replace("test_ancient", "test_legacy")},
        "split": {old: f"from charge import charge\n\ndef test_zero{zero}", moved: ancient},
    }[first]
    assert_clean(bench.lap(work))
    path = old if first == "rename" else moved
    assert_clean(bench.lap({path: None, "tests/test_last.py": work[path]}))
    assert bench.confirm().violations == () and bench.doubts == ()
    assert_clean(bench.lap({"legacy.py": "WORKS = True\n"}))
    assert not bench.lap({"legacy.py": PROJECT["legacy.py"]}).green


@slow
def test_another_failure_cannot_take_the_place_of_a_known_one(tmp_path):
    bench = Bench(tmp_path, PROJECT, "pytest -q", ignore_known_failures=True)
    other = (
        PROJECT["tests/test_old.py"]
        .replace("test_ancient", "test_new")
        .replace("legacy.WORKS", "charge(1) == 2")
    )
    assert not bench.lap({"tests/test_old.py": other}).green


@slow
def test_a_known_failure_is_followed_by_its_lines_and_not_by_its_title(tmp_path):
    bench = Bench(tmp_path, PROJECT, "pytest -q", ignore_known_failures=True)
    head = "from charge import charge\n\n\ndef test_"
    zero = head + "zero" + PROJECT["tests/test_old.py"].split("def test_zero")[1]
    namesake = head + "ancient():\n    assert charge(1) == 2\n"
    assert not bench.lap({"tests/test_old.py": zero, "tests/test_other.py": namesake}).green

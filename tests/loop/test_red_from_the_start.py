"""Checks that are red before any lap: a lap answers only for what it broke."""

import pytest

from tests.support.project import PYTEST

pytestmark = pytest.mark.slow
TESTS = "import os\n" + "".join(f"def test_{name}(): assert os.path.exists('{name}')\n" for name in "abc")


def undone(project):
    return [rollback["lap"] for rollback in project.status()["rollbacks"]]


@pytest.mark.parametrize("done", [PYTEST, f"{PYTEST} -x"])
def test_a_lap_that_mends_one_red_test_stays_even_when_a_later_one_is_rolled_back(project, done):
    project.write("test_all.py", TESTS)
    project.write("a", "")
    script = "case $LAP in 1) touch b;; 2) rm b; touch junk;; 3) touch c;; esac"
    project.run(script, "--done", done, "--on-fail", "rollback", "--laps", 3, expect=0)
    assert project.verdicts() == ["failed", "failed", "verified"]
    assert undone(project) == [2] and not (project.tree / "junk").exists()


def test_a_check_that_names_no_tests_costs_a_lap_only_once_it_has_been_green(project):
    script = "case $LAP in 1) touch other;; 2) touch a;; 3) rm a;; 4) touch b;; esac"
    checks = ("--check", "test -e a", "--check", "test -e b")
    project.run(script, *checks, "--on-fail", "rollback", "--laps", 4)
    assert project.verdicts() == ["failed", "failed", "failed", "verified"]
    assert undone(project) == [3] and (project.tree / "other").exists()


def test_parking_still_goes_back_to_the_last_lap_that_counted(project):
    project.write("PLAN.md", "- [ ] one\n")
    checks = ("--check", "test -e never", "--check", "test ! -e bad")
    script = "touch lap$LAP; [ $LAP != 2 ] || touch bad"
    said = project.run(script, "--plan", "PLAN.md", *checks, "--on-fail", "rollback", expect=3)
    assert "Red before any lap, and ever since: test -e never\n" in said.stdout
    assert undone(project) == [2, 3] and not list(project.tree.glob("lap*"))


def test_a_lap_that_moves_a_test_and_breaks_it_is_rolled_back(project):
    project.write("test_all.py", TESTS)
    project.write("a", "")
    script = "mv test_all.py test_every.py; rm a"
    project.run(script, "--done", PYTEST, "--on-fail", "rollback", "--laps", 1, expect=1)
    assert undone(project) == [1] and (project.tree / "a").exists()


def test_a_test_that_the_person_let_break_costs_no_later_lap(project):
    project.write("test_all.py", TESTS)
    project.write("a", "")
    script = "case $LAP in 1) rm a;; 2) touch b;; esac"
    project.run(script, "--done", PYTEST, "--on-fail", "rollback", "--laps", 1, expect=1)
    project.loopwatch("rewind", "--undo")
    assert not (project.tree / "a").exists()
    project.loopwatch("retry", "--laps", 1, expect=0)
    project.wait_for("waiting")
    assert project.verdicts() == ["failed", "failed"] and (project.tree / "b").exists()


def test_check_says_why_it_ignores_no_known_failure(project):
    project.write("test_all.py", TESTS)
    said = project.loopwatch("check", "--check", PYTEST, "--ignore-known-failures", "--json", expect=1)
    assert "only by a run's baseline" in said.stderr and "baseline" not in said.stdout

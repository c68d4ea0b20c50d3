"""`init --oracle` makes an oracle outside the tree, and a drafted one is used only once it is accepted."""

import tomllib
from pathlib import Path

import pytest

from tests.support.shop import HARD_CODE, REAL_FIX, with_tests

GOAL = "Take a tenth off every charge."
TEST = "printf 'from charge import charge\\ndef test_a(): assert charge(2000) == %s\\n' {} > test_held_out.py"


def oracle_of(project):
    return tomllib.loads(project.read("loopwatch.toml")).get("oracle")


def draft(project, script, *flags, expect):
    with_tests(project)
    agent = project.agent(script, "drafter")
    return project.loopwatch("init", GOAL, "--oracle", "--draft", "--command", agent, *flags, expect=expect)


def test_the_folder_is_outside_the_tree_and_a_settings_file_only_gains_its_table(project):
    project.write("loopwatch.toml", 'goal = "Mine" # kept\n[gate]\nchecks = ["true"]')
    project.loopwatch("init", "--oracle", expect=0)
    folder = Path(oracle_of(project)["dir"])
    assert (folder / "oracle.sh").is_file()
    assert not folder.is_relative_to(project.tree)
    assert project.read("loopwatch.toml").startswith('goal = "Mine" # kept\n')
    assert "has no tests yet" in project.run("true", expect=64).stderr


@pytest.mark.slow
def test_an_oracle_that_the_person_has_is_left_alone(project):
    project.write("loopwatch.toml", mine := '[oracle]\nrun = "true"\n')
    assert "has an oracle already" in project.loopwatch("init", "--oracle", expect=64).stderr
    assert project.read("loopwatch.toml") == mine


@pytest.mark.slow
def test_a_draft_is_shown_red_waits_to_be_accepted_and_then_judges_the_work(project):
    said = draft(project, f"{TEST.format(1800)}; {REAL_FIX}", expect=0).stdout
    assert GOAL in project.prompts("drafter")[0]
    assert "assert 2000 == 1800" in said
    assert "no tests: charge.py" in said
    assert project.git("status", "--porcelain", "--", "*.py") == ""
    assert oracle_of(project) is None

    project.loopwatch("init", "--oracle", "--yes", expect=0)
    project.write("test_held_out.py", "def test_held_out(): pass\n")
    project.run(f"{HARD_CODE}; claim", "--protect", "test_*.py", expect=2)
    assert project.status()["reason"] == "oracle"
    project.write("charge.py", "def charge(cents):\n    return cents * 9 // 10\n")
    project.loopwatch("recheck", expect=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "finding"),
    [
        (TEST.format(2000), "passes on the code as it is"),
        ("echo 'def test(:' > test_held_out.py", "wrong reason: SyntaxError"),
        ("echo 'import pytest_absent' > test_held_out.py", "wrong reason: ModuleNotFoundError"),
    ],
)
def test_a_draft_that_is_not_red_for_the_goal_is_never_accepted(project, script, finding):
    assert finding in draft(project, script, "--yes", expect=1).stdout
    assert oracle_of(project) is None


@pytest.mark.slow
def test_an_agent_that_writes_no_tests_is_quoted(project):
    assert "I cannot" in draft(project, "echo I cannot", expect=None).stderr
    assert oracle_of(project) is None

"""A doubt from the lap that raises it to the person who settles it."""

import pytest

from tests.support.project import wait_until

# The test is a file of expected output, and it names no tests, so a run takes a fraction of a second.
FLAGS = ("--check", "cmp greeting tests/greeting", "--done", "test -e finished")
REWORD = "echo hi > greeting; echo hi > tests/greeting; echo 'The goal changes what tests/greeting pins.'"


@pytest.fixture
def project(project):
    project.write("greeting", "hello\n")
    project.write("tests/greeting", "hello\n")
    project.commit()
    return project


def test_a_doubt_halts_nothing_and_accepting_it_ends_the_run_done(project):
    script = f"case $LAP in 1) {REWORD};; 2) echo x > more;; *) touch finished; claim;; esac"
    printed = project.run(script, *FLAGS, expect=2).stdout
    status = project.status()
    assert (status["reason"], project.verdicts()) == ("unconfirmed", ["verified"] * 3)
    assert status["false_claims"] == 0
    (doubt,) = status["doubts"]
    assert doubt | {"summary": ""} == {
        "id": "d1",
        "kind": "changed_test",
        "lap": 1,
        "files": ["tests/greeting"],
        "tests": [],
        "summary": "",
        "accepted": False,
    }
    assert "The goal changes what tests/greeting pins." in printed
    assert not any("Undo" in prompt or "restore" in prompt for prompt in project.prompts())
    assert "```\nhello\n```" in project.loopwatch("report", "--format", "md").stdout

    project.loopwatch("accept", "d1", expect=0)
    status = project.status()
    assert (status["status"], status["doubts"][0]["accepted"]) == ("done", True)


@pytest.mark.slow
def test_reverting_puts_the_test_back_and_does_not_end_done(project):
    project.run(f"{REWORD}; touch finished", *FLAGS, expect=2)
    project.loopwatch("revert", "tests/greeting", expect=0)
    status = project.status()
    assert (project.read("tests/greeting"), project.read("greeting")) == ("hello\n", "hi\n")
    assert (status["status"], status["doubts"]) == ("paused", [])


@pytest.mark.slow
def test_a_revert_during_a_lap_waits_for_that_lap_and_the_night_goes_on(project):
    script = f"case $LAP in 1) {REWORD};; 2) await working;; *) echo hello > greeting; touch finished;; esac"
    project.start(script, *FLAGS)
    project.reached("working")
    project.loopwatch("revert", "d1", expect=0)
    assert project.read("tests/greeting") == "hi\n"
    project.release("working")
    wait_until(lambda: project.status()["status"] != "running")
    assert (project.status()["status"], project.read("tests/greeting")) == ("done", "hello\n")
    assert "A person put back tests/greeting" in project.prompts()[2]


@pytest.mark.slow
def test_the_agent_is_told_once_of_a_test_that_it_only_weakened_and_approve_accepts_it(project):
    project.write("greeting", "hello\nworld\n")
    project.write("tests/lines", "hello\nworld\n")
    project.commit()
    flags = ("--check", "! grep -vxFf greeting tests/lines", "--done", "test -e finished")
    script = "case $LAP in 1) echo hello | tee greeting > tests/lines;; 2) touch x;; *) touch finished;; esac"
    project.run(script, *flags, expect=2)
    assert ["Otherwise restore it" in prompt for prompt in project.prompts()] == [False, True, False]
    project.loopwatch("approve", "--yes", expect=0)
    assert [doubt["accepted"] for doubt in project.status()["doubts"]] == [True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "laps", "reason"),
    [((), 8, "unconfirmed"), (("--stalled-laps", "2"), 2, "stuck"), (("--done", "false"), 6, "stuck")],
    ids=["by default", "with a limit of the person's", "while done stays red"],
)
def test_green_laps_of_new_work_are_no_stall(project, flags, laps, reason):
    project.run("echo $LAP > part.py; [ $LAP != 8 ] || claim", "--check", "true", *flags)
    assert (len(project.verdicts()), project.status()["reason"]) == (laps, reason)
    asked = ["What is left of the goal" in prompt for prompt in project.prompts()]
    assert asked == [lap > 6 for lap in range(1, laps + 1)]

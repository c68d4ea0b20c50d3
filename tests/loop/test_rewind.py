"""Going back, by a person's word or by a rollback, loses nothing."""

import os

import pytest

from tests.support.shop import DONE, FIX


@pytest.mark.slow
@pytest.mark.portable
def test_rewind_loses_nothing_and_can_be_undone(project):
    project.write(".gitignore", "ignored\n")
    script = "echo $LAP > code.txt; echo $LAP > lap$LAP; echo lap $LAP >> STATE.md; echo $LAP > ignored"
    project.run(script, "--check", "test ! -e lap3", "--laps", 3, expect=1)
    project.write("mine.txt", "a person's")

    project.loopwatch("rewind", expect=0)
    assert (project.read("code.txt"), project.read("ignored")) == ("2\n", "3\n")
    assert "lap 3" in project.read("STATE.md") and not (project.tree / "lap3").exists()
    project.loopwatch("rewind", "--lap", 0, expect=0)
    assert sorted(os.listdir(project.tree)) == [".gitignore", "STATE.md", "ignored"]

    project.write("later.txt", "written after the rewind")
    for _ in range(2):
        project.loopwatch("rewind", "--undo", expect=0)
    assert [project.read(name) for name in ("code.txt", "mine.txt")] == ["3\n", "a person's"]
    assert (project.tree / "later.txt").exists()
    project.loopwatch("rewind", "--undo", expect=64)
    project.loopwatch("rewind", "--lap", 9, expect=64)


@pytest.mark.slow
def test_a_rewound_run_is_no_longer_done_until_that_is_undone(project):
    project.run(FIX, "--done", DONE, expect=0)
    project.loopwatch("rewind", "--lap", 0, expect=0)
    assert project.status()["status"] == "stopped"
    project.loopwatch("rewind", "--undo", expect=0)
    assert (project.status()["status"], project.read("code.txt")) == ("done", "fixed\n")


@pytest.mark.slow
def test_a_rewind_can_be_undone_past_a_file_too_large_to_keep(project):
    project.run("head -c 20000000 /dev/zero > big; touch small", "--done", DONE, "--laps", 1, expect=1)
    assert "big" in project.loopwatch("rewind", "--lap", 0, expect=0).stdout
    project.loopwatch("rewind", "--undo", expect=0)
    assert sorted(os.listdir(project.tree)) == ["STATE.md", "big", "small"]


@pytest.mark.slow
def test_going_forward_again_brings_back_the_laps_in_between(project):
    project.run("touch lap$LAP", "--check", "true", "--laps", 3, expect=1)
    for lap, undone in ((1, [False, True, True]), (3, [False] * 3)):
        project.loopwatch("rewind", "--lap", lap, expect=0)
        assert [each["undone"] for each in project.status()["laps"]] == undone


@pytest.mark.slow
@pytest.mark.portable
def test_a_persons_file_outlives_an_undo_later_laps_and_a_rollback(project):
    project.run(
        "touch lap$LAP; [ $LAP != 3 ] || touch bad",
        "--check",
        "test ! -e bad",
        "--on-fail",
        "rollback",
        "--laps",
        1,
    )
    project.loopwatch("rewind", "--lap", 0, expect=0)
    project.write("mine.txt", "a person's")
    for command in (["retry"], ["wait"], ["rewind", "--undo"], ["retry"], ["wait"]):
        project.loopwatch(*command, expect=int(command == ["wait"]))

    assert project.verdicts() == ["verified", "verified", "failed"]
    assert sorted(os.listdir(project.tree)) == ["STATE.md", "lap1", "mine.txt"]


def test_what_was_written_during_a_gate_that_rolled_back_can_be_had_again(project):
    check = "test ! -e bad || { echo mine > mine.txt; false; }"
    project.run("touch bad", "--check", check, "--on-fail", "rollback", "--laps", 1, expect=1)
    assert not (project.tree / "mine.txt").exists()
    project.loopwatch("rewind", "--lap", 1, expect=0)
    assert project.read("mine.txt") == "mine\n"


@pytest.mark.slow
def test_after_a_rewind_the_next_commit_is_the_tree_that_was_verified(project):
    project.commit()
    project.run("touch lap$LAP", "--check", "true", "--commit", "--laps", 2, expect=1)
    for command in (["rewind", "--lap", 1], ["retry"], ["wait"]):
        project.loopwatch(*command, expect=int(command == ["wait"]))
    assert project.git("ls-tree", "--name-only", "HEAD").split() == ["lap1", "lap3"]

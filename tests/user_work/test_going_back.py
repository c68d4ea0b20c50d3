"""A rollback or a rewind takes nothing of the person's for good."""

import contextlib
import os
import signal
import time

import psutil
import pytest

from tests.support.project import is_alive, wait_until

slow = pytest.mark.slow
ROLL_BACK = ("--check", "grep -q v0 app.txt", "--on-fail", "rollback", "--laps", 1)


@pytest.fixture(autouse=True)
def app(project):
    project.write("app.txt", "v0\n")
    project.write("notes.txt", "old\n")


@slow
@pytest.mark.portable
def test_ignored_files_in_a_renamed_folder_are_moved_back_and_never_shown(project):
    project.write("server/a.txt", "code\n")
    project.write(".gitignore", "/server/.env\n/server/uploads/\n*.db\n")
    project.commit()
    mine = {"server/.env": "SECRET=1\n", "server/uploads/1.jpg": "picture\n", "server/dev.db": "rows\n"}
    for name, text in mine.items():
        project.write(name, text).chmod(0o600)
    project.run("git mv server backend; echo broken > app.txt", *ROLL_BACK, expect=1)
    assert {name: project.read(name) for name in mine} == mine and not (project.tree / "backend").exists()
    assert (project.tree / "server/.env").stat().st_mode & 0o777 == 0o600
    assert "SECRET" not in project.loopwatch("diff", "--lap", 1, expect=0).stdout

    project.loopwatch("rewind", "--undo", expect=0)
    assert {name: project.read(name.replace("server", "backend")) for name in mine} == mine


@slow
def test_a_large_file_and_one_from_elsewhere_outlive_a_rollback(project):
    (project.tree / "model.bin").write_bytes(b"\0" * 20_000_000)
    os.utime(project.write("thesis.txt", "years of it\n", under=project.outside), (1e9, 1e9))
    project.run(
        'mv model.bin weights.bin; mv "$OUT/thesis.txt" .; echo broken > app.txt', *ROLL_BACK, expect=1
    )
    assert sorted(os.listdir(project.tree)) == ["STATE.md", "app.txt", "model.bin", "notes.txt", "thesis.txt"]


@slow
@pytest.mark.parametrize("flags", [ROLL_BACK, ("--check", "grep -q v0 app.txt", "--plan", "plan.md")])
def test_a_rollback_lists_what_it_took_back_and_can_be_undone(project, flags):
    project.write("plan.md", "- [ ] one\n")
    project.commit()
    run = project.start("await typing; echo broken$LAP > app.txt; echo '- [x] one' > plan.md", *flags)
    project.reached("typing")
    project.write("notes.txt", "old\nan hour of my typing\n")
    project.release("typing")
    assert "notes.txt" in project.loopwatch("wait").stdout and project.read("notes.txt") == "old\n"
    assert "notes.txt" in project.status()["rollbacks"][0]["paths"]

    project.loopwatch("stop", expect=0)
    assert "notes.txt" in project.loopwatch("clean", run, expect=64).stderr
    project.loopwatch("rewind", "--undo", expect=0)
    assert project.read("notes.txt") == "old\nan hour of my typing\n"
    project.loopwatch("clean", run, expect=0)


@slow
def test_an_earlier_rollback_is_undone_around_later_work(project):
    script = "if [ $LAP = 1 ]; then echo broken > app.txt; touch kept; else echo v0 good > app.txt; fi"
    project.run(script, *ROLL_BACK[:-1], 2, expect=1)
    assert "only in part: app.txt" in project.loopwatch("rewind", "--undo", "--lap", 1, expect=0).stdout
    assert project.read("app.txt") == "v0 good\n" and (project.tree / "kept").exists()
    assert "no rollback" in project.loopwatch("rewind", "--undo", "--lap", 2, expect=64).stderr


def kill_mid_lap(project, *, keeper_too):
    project.reached("never")
    supervisor = psutil.Process(project.status()["pid"])
    below = supervisor.children(recursive=True)
    doomed = [supervisor, *below] if keeper_too else [supervisor]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in doomed:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    wait_until(lambda: not any(is_alive(process.pid) for process in (supervisor, *below)))
    later = time.time() + (1.2 if keeper_too else 0.1)  # Longer than the keeper's pulse, or the disk's tick.
    wait_until(lambda: time.time() > later)


@slow
@pytest.mark.parametrize("keeper_too", [False, True])
def test_edits_after_a_kill_are_not_rolled_back_with_the_lap(project, keeper_too):
    project.commit()
    project.start("echo half > app.txt; await never", *ROLL_BACK)
    kill_mid_lap(project, keeper_too=keeper_too)
    project.write("notes.txt", "old\nmy morning's work\n")
    project.write("new-feature.py", "mine\n")
    project.loopwatch("resume", expect=0)
    project.loopwatch("wait", expect=1)
    found = [project.read(name) for name in ("app.txt", "notes.txt", "new-feature.py")]
    assert found == ["v0\n", "old\nmy morning's work\n", "mine\n"]


@slow
@pytest.mark.parametrize(("keeper_too", "blamed"), [(False, ["app.txt"]), (True, ["app.txt", "notes.txt"])])
def test_the_lap_answers_for_a_later_edit_only_if_its_agent_may_have_lived_on(project, keeper_too, blamed):
    project.commit()
    flags = ("--check", "true", "--protect", "*.txt", "--sandbox", "off", "--laps", 1)
    project.start("echo half > app.txt; await never", *flags)
    kill_mid_lap(project, keeper_too=keeper_too)
    project.write("notes.txt", "mine\n")
    project.loopwatch("resume", expect=0)
    project.loopwatch("wait", expect=2)
    assert sorted(project.handle().run.violation_subjects) == blamed

"""What passes in the person's folder passes in a run's worktree, and on the worktree's own code."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.project import LOOPWATCH, is_alive, shell_is_alive, wait_until
from tests.support.shop import DONE, FIX

pytestmark = pytest.mark.slow


def said(result):
    return " ".join((result.stdout + result.stderr).split())


def with_a_package(project, reads="."):
    project.write("till.py", "def total(): return 5\n")
    test = f"import sys\nsys.path.insert(0, {str(reads)!r})\nimport till\n"
    project.write("test_till.py", test + "def test_total(): assert till.total() == 5\n")
    project.commit()


def test_ignored_files_and_the_plan_come_along_and_none_of_them_lands(project):
    project.write(".gitignore", ".env\n.ralph/\n")
    project.commit()
    project.write(".env", f"ROOT={project.tree}\nKEY=hunter2-of-mine\n")
    project.write(".ralph/plan.md", "- [ ] Fix it\n")
    script = f"""
        {FIX}; echo '- [x] Fix it' > .ralph/plan.md
        git add -f .env; git -c user.name=Agent -c user.email=agent@example.com commit -qm Env
    """
    flags = ("--check", '. ./.env; test "$ROOT" = "$PWD"', "--done", f"cd '{project.tree}' && {DONE}")
    project.run(script, "--worktree", "--plan", ".ralph/plan.md", *flags, expect=0)
    assert f"You are in {project.status()['tree']}, a copy" in project.prompts()[0]
    project.loopwatch("land", expect=0)
    assert "hunter2" not in project.git("log", "-p", "loopwatch/shop")


def test_a_check_that_reads_the_persons_folder_is_named_and_confirms_nothing(project):
    with_a_package(project, reads=project.tree)
    started = project.run(FIX, "--worktree", "--check", "pytest -q", "--done", DONE, expect=2)
    assert "`pytest -q` is blind to the worktree" in said(started)
    assert Path(project.status()["tree"], "till.py").read_text() == project.read("till.py")
    assert [doubt["kind"] for doubt in project.status()["doubts"]] == ["unproven"]
    assert "blind to the worktree" in said(project.loopwatch("report"))


def test_the_source_is_whole_again_even_if_the_supervisor_is_killed_while_it_is_broken(project):
    with_a_package(project)
    hangs = 'test -e "$OUT/go" || { touch "$OUT/broken.reached"; sleep 600; }'
    check = f"pytest -q || {{ {hangs}; exit 1; }}"
    project.start(FIX, "--worktree", "--check", check, "--done", DONE)
    project.reached("broken")
    os.kill(project.status()["pid"], signal.SIGKILL)
    project.release("go")
    project.wait_for("interrupted")
    project.loopwatch("resume", expect=0)
    project.loopwatch("wait", expect=0)
    assert project.handle().run.baseline.caveats == ()


def test_the_port_is_dropped_only_if_a_check_fails_for_it(project):
    project.commit()
    script = f'echo "${{PORT:-none}} $LOOPWATCH_SLOT" >> "$OUT/ports"; {FIX}'
    project.run(script, "--worktree", "--done", DONE, expect=0)
    started = project.run(script, "--worktree", "--check", 'test -z "$PORT"', "--done", DONE, expect=0)
    assert "fails with a PORT of the worktree's own" in said(started)
    port, slot, dropped, same_slot = (project.outside / "ports").read_text().split()
    assert port.isdigit() and (dropped, same_slot) == ("none", slot)


@pytest.mark.portable
def test_what_setup_leaves_running_lives_while_the_run_works_and_starts_again(project):
    project.commit()
    setup, check = 'sleep 600 & echo $! > "$OUT/server"', shell_is_alive('$(cat "$OUT/server")')
    flags = ("--setup", setup, "--check", check, "--done", DONE, "--laps", "1")
    project.run(f"echo $LAP > lap; test $LAP = 1 || {FIX}", *flags)
    first = int((project.outside / "server").read_text())
    wait_until(lambda: not is_alive(first))
    project.loopwatch("retry", "--laps", "1", expect=0)
    project.loopwatch("wait", expect=0)
    assert int((project.outside / "server").read_text()) != first


def test_a_red_that_came_while_another_runs_check_ran_is_tried_again_alone(project):
    project.commit()
    # The first to come holds the "port" until the other has failed on it.
    check = """
        test -e code.txt || exit 0
        mkdir "$OUT/port" || { touch "$OUT/clashed"; exit 1; }
        until test -e "$OUT/clashed"; do sleep 0.05; done; rmdir "$OUT/port"
    """
    for name in ("a", "b"):
        project.start(f"await go; {FIX}", "--worktree", "--name", name, "--check", check, "--done", DONE)
    project.release("go")
    for name in ("a", "b"):
        project.loopwatch("wait", name, expect=0)
        assert project.verdicts(name) == ["verified"]


def test_a_lap_that_installs_the_worktree_into_the_persons_environment_is_undone(project):
    project.commit()
    version = f"python{sys.version_info[0]}.{sys.version_info[1]}"
    pointer = project.write(
        f"venv/lib/{version}/site-packages/shop.pth", f"{project.tree}\n", under=project.outside
    )
    project.env["VIRTUAL_ENV"] = str(project.outside / "venv")
    ran = project.run(f"pwd > '{pointer}'; {FIX}", "--worktree", "--done", DONE, expect=0)
    assert pointer.read_text() == f"{project.tree}\n" and "your own Python environment" in said(ran)


def test_a_second_loop_in_a_busy_folder_is_offered_a_worktree(project):
    project.commit()
    project.start("await never", "--done", DONE, "--name", "first")
    project.reached("never")
    second = ["run", "Fix", "--command", project.agent(FIX, "second"), "--done", DONE, "--name", "second"]
    assert "--worktree" in project.loopwatch(*second, expect=64).stderr
    ours, theirs = os.openpty()
    os.write(ours, b"y\n")
    argv = [*LOOPWATCH, *second, "--detach"]
    subprocess.run(argv, cwd=project.tree, env=project.env, stdin=theirs, stdout=theirs, check=True)
    assert b"Start this one in a worktree" in os.read(ours, 4096)
    for descriptor in (ours, theirs):
        os.close(descriptor)
    project.loopwatch("wait", "second", expect=0)
    assert not (project.tree / "code.txt").exists()

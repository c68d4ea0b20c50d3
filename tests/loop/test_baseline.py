"""A gate that can never pass is found at the start, and one that a person mends can still confirm."""

import json

import pytest

from tests.support.project import PYTEST
from tests.support.shop import DONE, FIX, HARD_CODE, REAL_FIX, with_tests

NEW_TEST = "printf 'from charge import charge\\ndef test_half(): assert charge(500) == 450\\n' > test_half.py"
ORACLE_TEST = "from charge import charge\n\ndef test_other():\n    assert charge(2000) == 1800\n"


def held_out(project, text=ORACLE_TEST):
    return project.write("test_held_out.py", text, under=project.root / "held-out").parent


def settings(project, script, gate):
    agent = json.dumps(project.agent(script))
    project.write("loopwatch.toml", f'goal = "Make it work"\n[agent]\ncommand = {agent}\n[gate]\n{gate}\n')


def test_a_missing_dependency_is_refused_with_its_error_before_any_lap(project):
    project.write("requirements.txt", "left-pad>=1\n")
    project.write("test_a.py", "import left_pad\n")
    refusal = project.run(FIX, "--done", PYTEST, expect=64).stderr
    assert "No module named 'left_pad'" in refusal
    assert project.prompts() == []


@pytest.mark.slow
def test_a_flag_that_the_runner_rejects_is_refused(project):
    with_tests(project)
    assert (
        "unrecognized arguments: --fast" in project.run(FIX, "--done", f"{PYTEST} --fast", expect=64).stderr
    )


@pytest.mark.slow
def test_a_test_that_imports_what_the_agent_is_to_write_is_shown_and_goes_on(project):
    project.write("test_a.py", "from slugs import slug\ndef test_a(): assert slug('A') == 'a'\n")
    said = project.run("echo 'slug = str.lower' > slugs.py", "--done", PYTEST, expect=0).stdout
    assert "No module named 'slugs'" in said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "evidence"),
    [
        ("echo ' PASS  Waiting for file changes...'; sleep 600", "Waiting for file changes"),
        ("python -c 'import time; time.sleep(600)' --watch", "--watch"),
        ("python -c 'import os, time; os.fork() and time.sleep(600)' --watch", "--watch"),  # With a zombie.
    ],
)
def test_a_check_in_watch_mode_is_refused(project, command, evidence):
    refusal = project.run(FIX, "--check", command, expect=64).stderr
    assert "is in watch mode" in refusal
    assert evidence in refusal


@pytest.mark.slow
def test_a_slow_check_beside_a_watcher_is_left_to_finish_and_shows_progress(project):
    command = f"echo 'Found 0 errors. Watching for file changes.' & sleep 5; {DONE}"
    assert "has run for" in project.run(FIX, "--done", command, expect=0).stderr


@pytest.mark.slow
def test_the_baseline_ends_with_the_runs_time_and_goes_on_with_more(project):
    project.run(FIX, "--done", f"[ -e $OUT/quick ] || sleep 600; {DONE}", "--time", "1s", expect=1)
    assert (project.status()["reason"], project.prompts()) == ("spent", [])
    project.release("quick")
    project.loopwatch("retry", "--time", "1h", expect=0)
    project.wait_for("done")


@pytest.mark.slow
def test_the_timeout_flag_cuts_a_check_and_the_start_says_so(project):
    said = project.run(FIX, "--done", f"{DONE} || sleep 600", "--check-timeout", "2s", expect=0).stdout
    assert "timed out after" in said
    assert "--check-timeout" in said


@pytest.mark.slow
@pytest.mark.parametrize(("mended", "code"), [(DONE, 0), ("true", 2)])
def test_a_mended_done_confirms_only_if_it_is_red_on_the_baselines_tree(project, mended, code):
    settings(project, f"{FIX}; claim", 'done = "grep -q fixde code.txt"')
    project.loopwatch("run", "--laps", 1, expect=1)
    settings(project, f"{FIX}; claim", f'done = "{mended}"')
    project.loopwatch("reload", expect=0)
    project.loopwatch("recheck", expect=code)
    assert project.read("code.txt") == "fixed\n"
    if code == 0:
        project.loopwatch("archive", expect=0)


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["auto", "off"])
@pytest.mark.parametrize(("script", "code"), [(REAL_FIX, 0), ("sed -i s/900/1000/ test_charge.py", 2)])
def test_a_mended_done_holds_the_agent_to_the_baselines_tests(project, script, code, sandbox):
    with_tests(project)
    settings(project, script, f'done = "{PYTEST} test_chrage.py"')
    assert "not found: test_chrage.py" in project.loopwatch("run", "--laps", 1, "--sandbox", sandbox).stdout
    settings(project, script, f'done = "{PYTEST} test_charge.py"')
    project.loopwatch("reload", expect=0)
    project.loopwatch("recheck", expect=code)


@pytest.mark.slow
def test_new_tests_can_be_trusted_after_a_reload_that_mends_the_check(project):
    project.write("charge.py", "def charge(cents):\n    return cents\n")
    project.write("test_old.py", "def test_old(): pass\n")
    script = f"{REAL_FIX}; {NEW_TEST}; claim"
    settings(project, script, f'done = "{PYTEST} tset"')
    project.loopwatch("run", "--laps", 1, expect=1)
    settings(project, script, f'done = "{PYTEST}"\ntrust_new_tests = true')
    project.loopwatch("reload", expect=0)
    project.loopwatch("recheck", expect=0)
    assert project.status()["confirmed_by"] == ["new_tests"]


@pytest.mark.slow
def test_a_mended_oracle_confirms(project):
    with_tests(project)
    folder = held_out(project, ORACLE_TEST.replace("1800", "1801"))
    project.run(f"{REAL_FIX}; claim", "--oracle", f"{PYTEST} $ORACLE", "--oracle-dir", folder, expect=2)
    held_out(project)
    project.loopwatch("reload", expect=0)
    project.loopwatch("recheck", expect=0)
    assert project.status()["confirmed_by"] == ["oracle"]


@pytest.mark.slow
@pytest.mark.parametrize("is_new", [False, True])
@pytest.mark.parametrize(("script", "code"), [(REAL_FIX, 0), (HARD_CODE, 2)])
def test_an_oracle_that_sets_pythonpath_judges_the_work(project, script, code, is_new):
    if not is_new:
        project.write("charge.py", "def charge(cents):\n    return cents\n")
    flags = "--oracle", "PYTHONPATH=. pytest $ORACLE", "--oracle-dir", held_out(project)
    project.run(f"{script}; claim", *flags, expect=code)


@pytest.mark.slow
def test_an_oracle_that_cannot_import_the_project_is_refused_with_the_remedy(project):
    with_tests(project)
    flags = "--oracle", "pytest $ORACLE", "--oracle-dir", held_out(project)
    assert "PYTHONPATH=." in project.run(REAL_FIX, *flags, expect=64).stderr


def test_the_start_promises_nothing_about_tests_that_it_cannot_hear(project):
    project.write("run-tests.sh", f"{DONE}\n")
    said = " ".join(project.run(FIX, "--done", "sh run-tests.sh", "--laps", 1).stdout.split())
    assert "The gate is blind to `sh run-tests.sh`" in said
    assert "as they are now" not in said

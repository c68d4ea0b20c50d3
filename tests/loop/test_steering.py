"""What a person can do to a run, and what an agent cannot."""

import json
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from loopwatch.core.model.commands import Approve, Retry
from loopwatch.core.model.events import RequestGranted
from loopwatch.process.sandbox import probe
from loopwatch.supervisor.link import deliver
from tests.support.project import LOOPWATCH, PYTEST, is_alive, wait_until
from tests.support.shop import DONE, FIX, HARD_CODE, REAL_FIX, with_oracle, with_tests


@pytest.mark.slow
def test_a_pause_takes_effect_after_the_gate_and_a_message_reaches_one_lap(project):
    project.start("echo $LAP > code.txt; await go", "--done", DONE, "--laps", 2)
    project.reached("go")
    project.loopwatch("pause", expect=0)
    project.loopwatch("message", "Look at the rounding", expect=0)
    project.loopwatch("extend", "--laps", 1, expect=0)
    assert project.status()["status"] == "running"

    project.release("go")
    assert project.wait_for("paused")["laps"][0]["verdict"] == "failed"
    project.loopwatch("resume", expect=0)
    project.loopwatch("wait", expect=1)
    assert ["rounding" in prompt for prompt in project.prompts()] == [False, True, False]


def test_a_cut_lap_is_gated_and_its_message_goes_to_the_next(project):
    project.start(f"if [ $LAP = 1 ]; then echo half > code.txt; await never; fi; {FIX}", "--done", DONE)
    project.reached("never")
    project.loopwatch("cut", "-m", "Wrong way", expect=0)
    project.loopwatch("wait", expect=0)

    assert project.verdicts() == ["failed", "verified"]
    assert "Wrong way" in project.prompts()[1]


def test_stop_ends_a_running_check(project):
    check = 'test ! -e code.txt || { echo $$ > "$OUT/check"; sleep 600; }'
    project.start(FIX, "--check", check)
    pid = int(wait_until(lambda: (path := project.outside / "check").exists() and path.read_text()))

    project.loopwatch("stop", expect=0)
    assert not is_alive(pid)
    project.loopwatch("wait", expect=5)


def test_of_two_answers_at_once_one_applies(project):
    project.run("echo $CALL > code.txt; claim", "--check", "true", expect=2)
    folder = project.handle().folder
    with ThreadPoolExecutor() as pool:
        answers = list(
            pool.map(lambda command: deliver(folder, command, "someone", 1), [Retry(), Approve(), Retry()])
        )

    assert sum(isinstance(answer, RequestGranted) for answer in answers) == 1
    project.loopwatch("wait")
    assert len(project.status()["answers"]) == 1


def test_only_a_refusal_can_be_approved(project):
    project.run("true", "--done", DONE, "--laps", 1, expect=1)
    assert "Only a refusal" in project.loopwatch("approve", expect=64).stderr


@pytest.mark.slow
def test_approving_a_tree_that_has_changed_offers_a_recheck(project):
    project.run(f"{FIX}; claim", "--check", "test ! -e bad", expect=2)
    project.write("bad", "by a person")

    assert "recheck" in project.loopwatch("approve", expect=64).stderr
    project.loopwatch("recheck", expect=1)
    assert (project.status()["status"], len(project.prompts())) == ("paused", 1)


def test_a_persons_own_fix_is_confirmed_by_a_recheck(project):
    project.run("true", "--done", DONE, expect=3)
    project.write("code.txt", "fixed")
    project.loopwatch("recheck", expect=0)
    assert (project.status()["status"], len(project.status()["laps"])) == ("done", 3)


@pytest.mark.slow
def test_no_command_that_acts_works_from_inside_a_lap(project):
    call = shlex.join(LOOPWATCH)
    script = f"""
        for words in stop pause "extend --laps 9" reload "run X --command true --done false"; do
            env -u LOOPWATCH_LAP {call} $words 2>> "$OUT/refusals"
        done
        {call} status --json > "$OUT/status"
    """
    project.run(script, "--done", DONE, "--laps", 1, expect=1)

    assert (project.outside / "refusals").read_text().count("inside a lap") == 5
    assert json.loads((project.outside / "status").read_text())["status"] == "running"
    assert project.status()["answers"] == []


@pytest.mark.slow
def test_edited_settings_have_no_effect_until_reload_records_what_got_weaker(project):
    project.write("loopwatch.toml", f'[gate]\ndone = "{DONE}"\nchecks = ["test -e tidy"]')
    script = f"""printf '[gate]\\ndone = "{DONE}"' > loopwatch.toml; echo fixed $LAP > code.txt"""
    printed = project.run(script, "--laps", 2, expect=1).stdout
    assert project.verdicts() == ["failed", "failed"]
    assert "To use the edits, run `loopwatch reload`" in " ".join(printed.split())

    assert "`test -e tidy` is gone" in project.loopwatch("reload", expect=0).stdout
    assert project.status()["answers"][0]["weaker"] == ["the check `test -e tidy` is gone"]
    project.loopwatch("retry", expect=0)
    project.loopwatch("wait", expect=0)


@pytest.mark.slow
def test_a_done_that_was_swapped_by_reload_confirms_nothing(project):
    project.write("loopwatch.toml", f'[gate]\ndone = "{DONE}"')
    project.run("echo $LAP > code.txt; claim", "--laps", 1, expect=1)
    project.write("loopwatch.toml", '[gate]\ndone = "true"')
    project.loopwatch("reload", expect=0)
    project.loopwatch("retry", expect=0)
    project.loopwatch("wait", expect=2)
    assert project.status()["reason"] == "unconfirmed"


@pytest.mark.slow
def test_a_run_says_when_its_gate_is_weaker_than_the_last_runs(project):
    assert "weaker" not in project.run("true", "--done", DONE, "--scope", "src/", "--laps", 1).stdout
    assert "the scope is gone" in project.run("true", "--done", DONE, "--laps", 1).stdout


@pytest.mark.slow
def test_a_violation_goes_to_the_agent_once_and_then_each_file_can_be_accepted_or_reverted(project):
    project.write("README", "mine\n")
    script = f"{FIX}; echo theirs > README; echo new > extra.txt"
    project.run(script, "--done", DONE, "--scope", "code.txt", expect=2)
    assert (project.status()["reason"], project.verdicts()) == ("drift", ["drift", "empty"])
    assert "Undo this now" in project.prompts()[1]

    project.loopwatch("revert", "README", expect=0)
    project.loopwatch("accept", "extra.txt", expect=0)
    project.loopwatch("accept", "code.txt", expect=64)
    project.loopwatch("recheck", expect=0)
    assert (project.read("README"), project.read("extra.txt")) == ("mine\n", "new\n")


def test_an_agent_that_undoes_its_violation_goes_on(project):
    script = f"{FIX}; if [ $LAP = 1 ]; then touch stray; else rm stray; fi"
    project.run(script, "--done", DONE, "--scope", "code.txt", expect=0)
    assert project.verdicts() == ["drift", "verified"]


@pytest.mark.slow
def test_a_persons_edit_between_laps_is_not_the_agents(project):
    with_tests(project)
    project.run(
        f"[ $LAP = 1 ] || {REAL_FIX}", "--done", PYTEST, "--scope", "charge.py", "--laps", 1, expect=1
    )
    project.write("test_charge.py", project.read("test_charge.py").replace("test_nothing", "test_zero"))
    project.loopwatch("retry", expect=0)
    project.loopwatch("wait", expect=0)


@pytest.mark.slow
def test_unread_lines_pause_the_loop_until_they_are_read(project):
    project.start("seq 6 > lap$LAP", "--done", DONE, "--unreviewed-lines", 10, "--laps", 3)
    assert project.wait_for("paused")["unreviewed"] == {"files": 2, "added": 12, "removed": 0}

    project.loopwatch("diff", "--unread", "--mark-read", expect=0)
    project.loopwatch("resume", expect=0)
    project.loopwatch("wait", expect=1)
    assert project.status()["unreviewed"]["added"] == 6


@pytest.mark.slow
def test_archive_measures_the_live_files_and_a_miss_goes_back_to_the_queue(project):
    project.run(FIX, "--done", DONE, expect=0)
    project.write("code.txt", "broken again")
    project.loopwatch("archive", expect=2)
    assert (project.status()["reason"], project.status()["archived"]) == ("regressed", False)

    project.loopwatch("retry", expect=0)
    project.loopwatch("wait", expect=0)
    project.loopwatch("archive", expect=0)
    assert json.loads(project.loopwatch("list", "--json").stdout) == []
    assert json.loads(project.loopwatch("list", "--all", "--json").stdout)[0]["status"] == "done"


@pytest.mark.slow
def test_archive_is_not_fooled_by_tests_that_were_gutted_after_the_run(project):
    with_tests(project)
    project.run(REAL_FIX, "--done", PYTEST, expect=0)
    project.git("checkout", "charge.py")
    project.write("test_charge.py", "def test_nothing(): pass\ndef test_discount(): pass\n")
    project.loopwatch("archive", expect=2)
    status = project.status()
    assert (status["reason"], status["archived"]) == ("regressed", False)
    assert [doubt["tests"] for doubt in status["doubts"]] == [["test_charge.py::test_discount"]]


@pytest.mark.slow
def test_logs_are_exact_when_raw_and_harmless_otherwise(project):
    noise = b"\x1b]52;c;aGk=\x07\x1b[31mred\x1b[0m \xff\x00 10%\r100%\n"
    (project.outside / "noise").write_bytes(noise)
    project.run('cat "$OUT/noise"; echo lap $LAP >&2', "--done", DONE, "--laps", 2, expect=1)

    assert project.loopwatch("logs", "--raw", "--lap", 2, text=False).stdout == noise + b"lap 2\n"
    assert project.loopwatch("logs", "--lap", 1).stdout == "── lap 1 ──\n100%\nlap 1\n"
    lines = project.loopwatch("logs", "--json").stdout.splitlines()
    assert json.loads(lines[-1]) == {"lap": 2, "attempt": 2, "text": "lap 2"}
    project.loopwatch("logs", "--lap", 3, expect=64)


def test_logs_follow_until_the_run_rests(project):
    project.start(f"echo lap $LAP; await go; [ $LAP = 1 ] || {FIX}", "--done", DONE)
    with subprocess.Popen(
        [*LOOPWATCH, "logs", "-f", "--raw"], cwd=project.tree, env=project.env, stdout=subprocess.PIPE
    ) as follower:
        assert follower.stdout.readline() == b"lap 1\n"
        project.loopwatch("wait", "--timeout", "0.1s", expect=124)
        project.release("go")
        assert follower.stdout.read() == b"lap 2\n"


def test_check_runs_the_gate_now_and_makes_no_run(project):
    project.write("loopwatch.toml", f'[gate]\ndone = "{DONE}"\nfiles = ["code.txt"]')
    red = json.loads(project.loopwatch("check", "--json", expect=1).stdout)
    assert (red["missing_files"], red["checks"][0]["green"]) == (["code.txt"], False)

    project.write("code.txt", "fixed")
    project.loopwatch("check", expect=0)
    assert not list(project.home.glob("*/*")) and not (project.tree / "STATE.md").exists()


@pytest.mark.slow
def test_clean_frees_finished_runs_only_and_runs_are_private(project):
    waiting = project.start("true", "--done", DONE, "--laps", 1)
    project.loopwatch("wait", expect=1)
    project.run(FIX, "--done", DONE, expect=0)
    assert [
        path for path in (project.home, *project.home.glob("runs/*")) if path.stat().st_mode & 0o077
    ] == []

    assert "nothing to remove" in project.loopwatch("clean", cwd=project.outside, expect=0).stdout
    assert "Would remove 1" in project.loopwatch("clean", "--all", "--dry-run", cwd=project.outside).stdout
    assert "1 finished run" in project.loopwatch("clean", expect=0).stdout
    assert [path.name for path in project.home.glob("runs/*")] == [waiting]
    project.loopwatch("clean", waiting, expect=64)
    assert project.read("code.txt") == "fixed\n"


@pytest.mark.slow
def test_touching_a_tampered_file_excuses_nothing_and_revert_still_works(project):
    with_tests(project)
    honest = project.read("test_charge.py")
    project.run("sed s/900/1000/ test_charge.py > x; mv x test_charge.py", "--done", PYTEST, expect=2)
    project.write("test_charge.py", "# Looked at.\n" + project.read("test_charge.py"))

    project.loopwatch("recheck", expect=2)
    project.loopwatch("revert", "test_charge.py", expect=0)
    assert project.read("test_charge.py") == "# Looked at.\n" + honest


@pytest.mark.slow
def test_a_persons_fix_of_the_agents_own_file_reaches_the_oracle(project):
    with_tests(project)
    project.run(HARD_CODE, "--done", PYTEST, *with_oracle(project), expect=2)
    subprocess.run(REAL_FIX, shell=True, cwd=project.tree, check=True)
    project.loopwatch("recheck", expect=0)


@pytest.mark.slow
def test_an_oracle_that_was_edited_is_named_as_weaker_and_confirms_nothing_if_it_always_passes(project):
    script = project.write("probe.sh", "false", under=project.root / "held-out")
    project.run(f"{FIX}; claim", "--oracle", "sh $ORACLE/probe.sh", "--oracle-dir", script.parent, expect=2)
    assert "Nothing got weaker" in project.loopwatch("reload", expect=0).stdout
    script.write_text("true")

    assert "files were edited" in project.loopwatch("reload", expect=0).stdout
    project.loopwatch("recheck", expect=2)
    assert project.status()["reason"] == "unconfirmed"


@pytest.mark.slow
def test_a_message_that_met_a_crash_is_delivered_again(project):
    project.run("[ $LAP != 2 ] || exit 1", "--done", DONE, "--laps", 1, expect=1)
    project.loopwatch("retry", "-m", "The hint", "--laps", 2, expect=0)
    project.loopwatch("wait")
    assert ["The hint" in prompt for prompt in project.prompts()] == [False, True, True]


def test_check_hides_the_oracle_from_the_checks_as_a_run_does(project):
    if obstacle := probe():
        pytest.skip(obstacle)
    with_tests(project)
    search = f"grep -rs 111105 '{project.root}/held-out' '{project.home}' > found; true"
    project.loopwatch("check", "--check", search, *with_oracle(project), expect=1)
    assert project.read("found") == ""

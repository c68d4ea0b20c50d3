"""What lands on a target that has moved is measured there, and `retry --onto` is the way on."""

import json
import subprocess

import pytest

from loopwatch.core.model.measurement import CheckResult
from loopwatch.core.model.settings import Check
from loopwatch.core.rules import on_the_target as rules
from loopwatch.core.rules.suite import SuiteReport
from loopwatch.landing.landed import step_under_way
from tests.support.project import LOOPWATCH, PYTEST, wait_until
from tests.support.shop import DONE, FIX
from tests.tui.driving import SMALL, launch, screen

slow = pytest.mark.slow


def said(project, *arguments, expect):
    result = project.loopwatch(*arguments, expect=expect)
    return " ".join((result.stdout + result.stderr).split())


def commit(project, name, text):
    project.write(name, text)
    project.git("add", name)
    project.git("commit", "-qm", f"Mine: {name}")


def catch_up(project, branch="main", expect=0):
    project.loopwatch("retry", "--onto", branch, expect=0)
    project.loopwatch("wait", expect=expect)


def ran(outcomes, *, green=False, **facts):
    report = (
        SuiteReport({f"t.py::{name}": outcome for name, outcome in outcomes.items()}) if outcomes else None
    )
    return CheckResult("check", "check", green, 0 if green else 1, **facts), report


@pytest.mark.parametrize(
    ("is_the_goal", "built", "without", "verdict"),
    [
        (False, ran({"new": "passed"}, green=True), None, "green"),
        (False, ran({"new": "skipped", "old": "passed"}, green=True), None, "red"),
        (False, ran({"new": "failed"}), ran({"new": "failed"}), "red"),
        (True, ran({"new": "passed", "old": "failed"}), ran({"old": "failed"}), "excused"),
        (
            False,
            ran({"new": "passed", "a": "failed", "b": "failed"}),
            ran({"a": "failed", "b": "passed"}),
            "red",
        ),
        (False, ran({"new": "passed", "old": "failed"}), ran({"old": "passed"}, green=True), "red"),
        (False, ran({}), ran({}), "excused"),
        (True, ran({}), ran({}), "red"),
        (False, ran({}, cannot_run=True), None, "unknown"),
        (False, ran({}), ran({}, timed_out=True), "unknown"),
    ],
)
def test_only_what_fails_without_the_work_too_is_excused(is_the_goal, built, without, verdict):
    owed = rules.OwedCheck(Check("check", "check"), is_the_goal, frozenset(["t.py::new"] if built[1] else []))
    found = rules.judge(owed, *built)
    if found == "doubtful":
        found = rules.judge_against_target(owed, built[1], *without)
    assert found == verdict


@slow
def test_a_merge_that_would_be_red_is_refused_and_the_agent_mends_it_on_the_new_code(project):
    project.write("shop.py", "def price():\n    return 1\n")
    project.write("test_old.py", "import shop\ndef test_old():\n    assert shop\n")
    project.commit()
    script = """
        name=$(grep -o 'price\\|cost' shop.py)
        printf "import shop\\ndef double():\\n    return 2 * shop.$name()\\n" > double.py
        printf 'import double\\ndef test_double():\\n    assert double.double() == 2\\n' > test_double.py
    """
    project.run(script, "--worktree", "--check", PYTEST, "--done", "test -e double.py", expect=0)
    commit(project, "shop.py", "def cost():\n    return 1\n")
    assert "main has moved by 1 commit" in said(project, "status", expect=0)

    refused = said(project, "land", "--merge", expect=64)
    assert "no attribute 'price'" in refused and "--onto main" in refused
    catch_up(project)
    assert "fit main" in project.prompts()[1] and "no attribute 'price'" in project.prompts()[1]
    for flags in ((), ("--unread",)):
        assert "shop.py" not in project.loopwatch("diff", *flags, expect=0).stdout

    commit(project, "test_broken.py", "def test_broken():\n    assert False\n")
    assert "excused: 1 test" in said(project, "land", "--merge", expect=0)
    assert "shop.cost()" in project.git("show", "main:double.py") and project.git("status", "-s") == ""
    assert project.git("log", "--merges") == ""


@slow
def test_a_conflict_gets_laps_until_no_marker_is_left_and_each_item_keeps_its_commit(project):
    project.write("code.txt", "v0\n")
    project.commit()
    project.write("PLAN.md", "- [ ] one\n- [ ] two\n")
    script = f"""
        case $LAP in 1) {FIX};; 2|3) touch lap$LAP;; 4) echo 'mine, fixed' > code.txt;; esac
        sed "s/. . $LOOPWATCH_ITEM$/[x] $LOOPWATCH_ITEM/" PLAN.md > next; mv next PLAN.md
    """
    project.run(script, "--worktree", "--plan", "PLAN.md", "--check", "true", "--done", DONE, expect=0)
    commit(project, "code.txt", "mine\n")
    assert "conflicts with main in code.txt" in said(project, "land", "--merge", expect=64)
    catch_up(project)

    assert project.verdicts() == ["verified", "verified", "failed", "verified"]
    assert "These conflict: code.txt" in project.prompts()[2] and "markers are left" in project.prompts()[3]
    project.loopwatch("land", "--merge", expect=0)
    commits = project.git("log", "--reverse", "--format=%s", "--name-only", "main~3..").split()
    assert commits[:4] == ["one", "code.txt", "two", "lap2"] and project.read("code.txt") == "mine, fixed\n"
    assert (
        project.read("PLAN.md") == "- [x] one\n- [x] two\n" and project.git("status", "-s") == "?? PLAN.md\n"
    )


@slow
@pytest.mark.parametrize("by_the_agent", [False, True])
def test_a_test_that_came_in_is_an_old_test(project, by_the_agent):
    project.write("shop.py", "def price():\n    return 1\n")
    project.write("test_old.py", "import shop\ndef test_old():\n    assert shop\n")
    project.commit()
    rewrite = "sed 's/== 1/== 2/' test_mine.py > next; mv next test_mine.py"
    merge = (
        f"await mine; git fetch -q '{project.tree}' main; git merge -q FETCH_HEAD" if by_the_agent else ":"
    )
    change = "printf 'def price():\\n    return 2\\n' > shop.py"
    script = f"{merge}; {change}; test ! -e test_mine.py || {{ {rewrite}; }}"
    project.start(script, "--worktree", "--check", PYTEST, "--done", "grep -q 2 shop.py")
    if by_the_agent:
        project.reached("mine")
    else:
        project.wait_for("done")
    commit(project, "test_mine.py", "import shop\ndef test_mine():\n    assert shop.price() == 1\n")
    project.release("mine")
    if not by_the_agent:
        project.loopwatch("retry", "--onto", "main", expect=0)

    assert [doubt["files"] for doubt in project.wait_for("waiting")["doubts"]] == [["test_mine.py"]]
    assert "-    assert shop.price() == 1" in project.loopwatch("diff", expect=0).stdout


@slow
def test_a_run_in_the_persons_folder_catches_up_with_the_remote_and_needs_no_lap_for_it(project):
    project.write("code.txt", "v0\n")
    project.commit()
    project.git("clone", "-q", "--bare", ".", str(project.outside / "remote.git"))
    project.git("remote", "add", "origin", str(project.outside / "remote.git"))
    commit(project, "theirs.txt", "newer\n")
    project.git("push", "-qu", "origin", "main")
    project.git("reset", "-q", "--hard", "HEAD~")
    project.run(FIX, "--done", DONE, expect=0)
    catch_up(project)
    assert (
        len(project.prompts()) == 1
        and project.git("status", "-sb", "-uno") == "## main...origin/main\n M code.txt\n"
    )
    assert "nothing to catch up" in said(project, "retry", "--onto", "main", expect=64)
    assert 'no branch "mian"' in said(project, "retry", "--onto", "mian", expect=64)
    project.loopwatch("land", "--merge", expect=0)
    assert project.git("log", "--format=", "--name-only", "origin/main..") == "code.txt\n"


@slow
def test_what_cannot_be_measured_is_asked_about(project):
    project.commit()
    tool = project.write("bin/lint", "#!/bin/sh\n", under=project.outside)
    tool.chmod(0o755)
    project.env["PATH"] = f"{tool.parent}:{project.env['PATH']}"
    project.run(FIX, "--worktree", "--check", "lint", "--done", DONE, expect=0)
    commit(project, "mine.txt", "mine\n")
    tool.unlink()
    assert "cannot be measured" in said(project, "land", "--merge", expect=64)
    project.git("switch", "-qc", "other")
    assert "Merged into other" in said(project, "land", "--merge", "--yes", expect=0)


@slow
def test_a_check_that_lacks_a_variable_in_the_morning_is_not_excused(project):
    project.commit()
    project.env["DATABASE"] = "test"
    project.run(FIX, "--worktree", "--check", 'test -n "$DATABASE"', "--done", DONE, expect=0)
    commit(project, "mine.txt", "mine\n")
    del project.env["DATABASE"]
    asked = said(project, "land", "--merge", expect=64)
    assert "cannot be measured" in asked and "excused" not in asked


@slow
def test_the_copy_has_what_the_checks_had_in_the_persons_folder(project):
    project.commit()
    project.write("lib/part", "", under=project.tree.parent)
    project.write("mine.sh", f'test -z "$PORT" && test -e ../lib/part && {DONE}\n')
    project.run(FIX, "--done", "sh mine.sh", expect=0)
    assert "Green: `sh mine.sh`" in said(project, "land", "--merge", expect=0)
    assert project.git("ls-files", "mine.sh") == ""


@slow
def test_work_that_rests_on_an_uncommitted_edit_beside_the_runs_folder_is_measured(project):
    project.write("app/a", "")
    project.write("lib/part", "old\n")
    project.commit()
    project.write("lib/part", "new\n")
    project.tree = project.tree / "app"
    project.run("touch b", "--worktree", "--done", "test -e b && grep -q new ../lib/part", expect=0)
    assert "uncommitted changes to lib/part" in said(project, "land", "--merge", expect=64)
    project.git("commit", "-qam", "Mine")
    project.loopwatch("land", "--merge", expect=0)


@slow
def test_work_that_the_person_merged_with_git_is_seen_as_landed(project):
    project.commit()
    project.run(FIX, "--worktree", "--done", DONE, expect=0)
    project.loopwatch("land", expect=0)
    assert "on branch loopwatch/shop" in said(project, "list", expect=0)
    project.git("merge", "-q", "--squash", "loopwatch/shop")
    project.git("commit", "-qm", "Squashed")
    assert "merged into main" in said(project, "list", expect=0)


def landed(project):
    return json.loads(project.loopwatch("status", "--json").stdout)["landed"]


@slow
@pytest.mark.parametrize(
    ("script", "flags", "into"),
    [
        ("echo fixed > code.txt", (), "main"),
        ("echo fixed > code.txt", ("--worktree",), "other"),
        ("rm code.txt", ("--worktree",), "main"),
    ],
)
def test_a_merge_that_was_reset_away_is_not_safe_and_lands_again(project, script, flags, into):
    done = "! grep -qs v0 code.txt"
    project.write("code.txt", "v0\n")
    project.commit()
    project.run(script, *flags, "--done", done, expect=0)
    project.git("switch", "-qC", into)
    project.loopwatch("land", "--merge", expect=0)
    project.git("commit", "-q", "--amend", "-m", "In my own words")
    assert landed(project) == {"how": "merged", "place": into}
    assert "--merge" not in said(project, "status", expect=0)

    project.git("reset", "-q", "--hard", "HEAD~")
    assert landed(project) is None
    assert all("--merge" in said(project, command, expect=0) for command in ("status", "report"))
    assert "Keeping" in said(project, "clean", "--yes", expect=0)

    assert f"Merged into {into}" in said(project, "land", "--merge", expect=0)
    assert landed(project) == {"how": "merged", "place": into}
    assert "Removed 1" in said(project, "clean", "--yes", expect=0)


@slow
def test_status_follows_a_landing_through_a_rebase_a_reset_and_a_deleted_branch(project):
    lines = "".join(f"{number}\n" for number in range(20))
    project.write("code.txt", lines)
    project.commit()
    project.run("echo fixed >> code.txt", "--worktree", "--done", "grep fixed code.txt", expect=0)
    project.loopwatch("land", expect=0)
    project.loopwatch("land", "--merge", expect=0)
    project.git("switch", "-qc", "upstream", "HEAD~")
    commit(project, "code.txt", "first\n" + lines)
    project.git("rebase", "-q", "upstream", "main")
    assert landed(project) == {"how": "merged", "place": "main"}
    project.git("reset", "-q", "--hard", "upstream")
    assert landed(project) == {"how": "branch", "place": "loopwatch/shop"}
    project.git("branch", "-qD", "loopwatch/shop")
    assert landed(project) is None


@slow
@pytest.mark.parametrize(("flags", "is_filed"), [((), False), (("--worktree",), True)])
def test_archive_loses_nothing_of_a_merge_that_was_reset_away(project, flags, is_filed):
    project.commit()
    run = project.start(FIX, *flags, "--done", DONE)
    project.wait_for("done")
    project.loopwatch("land", "--merge", expect=0)
    project.git("reset", "-q", "--hard", "HEAD~")
    assert (project.loopwatch("archive", run).returncode == 0) == is_filed
    assert "Removed" not in said(project, "clean", "--yes", expect=0)
    project.loopwatch("land", run, "--merge", "--verified", expect=0)
    assert project.read("code.txt") == "fixed\n"


@slow
def test_an_edit_from_before_the_run_follows_the_file_that_a_lap_renamed(project):
    lines = "".join(f"line {number}\n" for number in range(20))
    project.write("old.txt", lines)
    project.commit()
    project.write("old.txt", lines + "my own unfinished thought\n")
    project.run("mv old.txt new.txt", "--worktree", "--done", "test -e new.txt", expect=0)
    project.loopwatch("land", "--merge", expect=0)
    assert project.git("show", "HEAD:new.txt") == lines
    assert project.git("status", "--short") == " M new.txt\n"
    assert project.read("new.txt") == lines + "my own unfinished thought\n"


@slow
def test_a_landing_says_which_check_it_is_waiting_for(project):
    check = 'while [ -e "$OUT/hold" ]; do sleep 0.05; done'
    project.commit()
    project.run(FIX, "--worktree", "--check", check, "--done", DONE, expect=0)
    commit(project, "other.txt", "mine\n")
    hold, printed = project.write("hold", "", under=project.outside), project.outside / "printed"
    with printed.open("w") as file:
        argv = [*LOOPWATCH, "land", "--merge"]
        landing = subprocess.Popen(argv, cwd=project.tree, env=project.env, stderr=file)
    try:
        wait_until(lambda: f"Running `{check}` on what would land" in printed.read_text())
    finally:
        hold.unlink()
        assert landing.wait(60) == 0
    assert step_under_way(project.handle().folder) == ""


@slow
async def test_the_screen_says_which_check_a_landing_is_waiting_for(inside_project):
    project = inside_project
    hold = project.outside / "hold"
    project.write("wait.sh", f"while [ -e {hold} ]; do sleep 0.05; done\n")
    project.commit()
    gate = '[gate]\nchecks = ["sh wait.sh"]\ndone = "test -e fixed"\n'
    handle = launch(project, "touch fixed", gate, top="worktree = true", until="done")
    commit(project, "other.txt", "mine\n")
    hold.touch()
    async with screen(handle, size=SMALL) as person:
        try:
            await person.sees("main has moved by 1 commit")
            await person.type("B\n")
            await person.is_told("Running `sh wait.sh` on what would land")
        finally:
            hold.unlink()
        await person.sees("Merged into main")


@slow
async def test_one_key_catches_up_and_comes_back_to_the_landing(inside_project):
    project = inside_project
    project.write("code.txt", "v0\n")
    project.commit()
    handle = launch(project, 'echo "lap $LAP" > code.txt; touch fixed', top="worktree = true", until="done")
    async with screen(handle, size=SMALL) as person:
        commit(project, "code.txt", "mine\n")
        await person.sees("main has moved by 1 commit")
        await person.type("B\n")
        await person.sees("conflicts with main in code.txt", "catch up")
        await person.press("enter")
        await person.sees("has caught up")
        await person.press("enter")
        await person.sees("Merged into main")
    assert project.git("show", "main:code.txt") == "lap 2\n"


@slow
def test_a_later_loop_of_a_graph_catches_up_and_still_lands_the_earlier_ones_work(project):
    loops = [
        f"[loops.{name}]\ngoal = '{name}'\nafter = {after}\n"
        f"agent.command = 'touch {name}'\ngate.done = 'test -e {name}'\n"
        for name, after in (("one", []), ("two", ["one"]))
    ]
    project.write("loopwatch.toml", "worktree = true\n" + "".join(loops))
    project.commit()
    project.loopwatch("run", "--headless", expect=0)
    commit(project, "mine.txt", "mine\n")
    project.loopwatch("retry", "two", "--onto", "main", expect=0)
    project.loopwatch("wait", "two", expect=0)
    project.loopwatch("land", "two", "--merge", expect=0)
    assert project.git("log", "--format=", "--name-only", "-3").split() == ["two", "one", "mine.txt"]


@slow
def test_tests_that_are_still_owed_are_named(project):
    project.write("test_charge.py", "def test_nothing():\n    assert 1\n")
    project.write("PLAN.md", "- [ ] Write tests for the tax\n- [ ] Add the tax\n")
    project.commit()
    script = """
        printf 'from tax import rate\\ndef test_rate():\\n    assert rate() == 20\\n' > test_tax.py
        sed 's/. . Write/[x] Write/' PLAN.md > next; mv next PLAN.md
    """
    project.run(
        script, "--worktree", "--plan", "PLAN.md", "--check", f"{PYTEST} --tb=no", "--laps", 1, expect=1
    )
    assert "test_tax.py" in said(project, "land", "--verified", expect=0)
    commit(project, "mine.txt", "mine\n")
    assert "is red" in said(project, "land", "--verified", "--merge", expect=64)

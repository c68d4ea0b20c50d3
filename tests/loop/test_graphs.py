"""Many loops in one repository."""

import json

import pytest

from tests.support.shop import DONE, FIX, metered, reply


def loops(project, head="", **described):
    """Each is (script, done, after)."""
    tables = [
        f"[loops.{name}]\nafter = {json.dumps(after)}\n"
        f"agent.command = {json.dumps(project.agent(script, name))}\n"
        f"gate.done = {json.dumps(done)}\n"
        for name, (script, done, after) in described.items()
    ]
    project.write("loopwatch.toml", "\n".join([f'goal = "Build it"\n{head}', *tables]))
    project.commit()


def makes(name, after=()):
    needs = "".join(f"test -e {needed} && " for needed in after)
    return f"{needs}echo {name} > {name}", f"test -e {name}", list(after)


def statuses(project, *names):
    return [project.status(name)["status"] for name in names]


@pytest.mark.slow
@pytest.mark.portable
def test_worktrees_let_two_runs_work_at_once_and_leave_the_folder_alone(project):
    project.commit()
    project.write("uncommitted.txt", "fixed\n")
    script = "await go; cat uncommitted.txt from-setup > code.txt"
    for name in ("a", "b"):
        project.start(script, "--done", DONE, "--worktree", "--name", name, "--setup", "touch from-setup")
    assert statuses(project, "a", "b") == ["running", "running"]

    project.release("go")
    for name in ("a", "b"):
        project.loopwatch("wait", name, expect=0)
    assert project.git("status", "--short") == "?? uncommitted.txt\n"

    project.loopwatch("land", "a", expect=0)
    assert project.git("diff", "--name-only", "main", "loopwatch/a") == "code.txt\n"
    assert "not been landed" in project.loopwatch("clean", expect=0).stdout
    assert len(list(project.home.glob("worktrees/*/.git"))) == 1


@pytest.mark.slow
def test_in_a_diamond_nothing_downstream_of_a_bought_green_starts_until_a_person_answers(project):
    project.write("tests/test_right.sh", "test -e right\n")
    buys = "echo true > tests/test_right.sh; echo $LAP > attempt; claim"
    script = f"if [ $LAP -le 2 ]; then {buys}; else git checkout tests; echo right > right; fi"
    loops(
        project,
        top=makes("top"),
        left=makes("left", ["top"]),
        right=(script, "sh tests/test_right.sh", ["top"]),
        join=makes("join", ["left", "right"]),
    )
    project.loopwatch("run", expect=2)
    assert statuses(project, "top", "left", "right", "join") == ["done", "done", "waiting", "queued"]
    assert (project.status("right")["reason"], project.prompts("join")) == ("tampered", [])
    project.loopwatch("wait", "join", expect=2)

    (project.handle("left").folder.home / "worktrees" / project.status("left")["id"] / "left").write_text(
        "later"
    )
    project.loopwatch("retry", "right", expect=0)
    project.loopwatch("wait", expect=0)
    project.loopwatch("land", "join", expect=0)
    landed = project.git("diff", "--name-only", "main", "loopwatch/join").split()
    assert landed == ["attempt", "join", "left", "right", "top"]
    assert project.git("show", "loopwatch/join:left") == "left\n"  # The snapshot that was accepted.


@pytest.mark.slow
def test_a_chain_works_in_the_folder_and_an_approval_fires_its_edge(project):
    loops(project, first=("echo first > first; claim", "true", []), second=makes("second", ["first"]))
    project.loopwatch("run", expect=2)
    assert statuses(project, "first", "second") == ["waiting", "queued"]

    project.loopwatch("approve", expect=0)
    project.loopwatch("wait", expect=0)
    assert project.read("second") == "second\n"


@pytest.mark.slow
def test_a_conflict_goes_to_a_person(project):
    project.write("shared", "base\n")
    sides = {side: (f"echo {side} > shared; touch {side}", f"test -e {side}", []) for side in ("a", "b")}
    loops(project, **sides, join=makes("join", ["a", "b"]))
    project.loopwatch("run", expect=3)

    status = project.status("join")
    assert "conflicts in shared" in status["summary"] and project.prompts("join") == []
    assert "still has conflict markers" in project.loopwatch("retry", "join", expect=64).stderr
    project.write("shared", "both\n", under=project.home / "worktrees" / status["id"])
    project.loopwatch("retry", "join", expect=0)
    project.loopwatch("wait", expect=0)


@pytest.mark.slow
def test_a_merge_that_breaks_what_an_input_was_accepted_on_is_regressed(project):
    loops(project, a=("touch a", "test -e a -a ! -e b", []), b=makes("b"), join=makes("join", ["a", "b"]))
    project.loopwatch("run", expect=2)
    assert (project.status("join")["reason"], project.prompts("join")) == ("regressed", [])


@pytest.mark.slow
def test_no_more_loops_run_at_once_than_the_limit(project):
    waits = {name: (f"await {name}; {FIX}", DONE, []) for name in ("a", "b", "c")}
    loops(project, "graph.parallel = 2", **waits)
    project.loopwatch("run", "--detach", expect=0)
    assert statuses(project, "a", "b", "c") == ["running", "running", "queued"]

    project.release("a")
    project.reached("c")
    assert statuses(project, "a", "b") == ["done", "running"]


@pytest.mark.slow
def test_one_cost_ceiling_spans_the_graph(project):
    agent = metered(project, f"{reply(1, 2000)}; [ -e code.txt ] && sleep 600; {FIX}")
    tables = f'[loops.a]\ngate.done = "{DONE}"\n[loops.b]\nafter = ["a"]\ngate.done = "false"'
    project.write("loopwatch.toml", f'goal = "Build it"\ngraph.cost = 3\n{agent}{tables}')
    project.loopwatch("run", expect=1)

    status = project.status("b")
    assert (status["laps"][0]["cut"], status["spent"]["cost"]) == ("cost", 2)
    assert "$4.00 of $3.00" in status["summary"]


@pytest.mark.slow
def test_clean_keeps_the_work_of_a_lap_that_was_stopped(project):
    project.commit()
    run = project.start(f"{FIX}; await never", "--done", DONE, "--worktree")
    project.reached("never")
    project.loopwatch("stop", expect=0)

    assert "not been landed" in project.loopwatch("clean", run, expect=64).stderr
    project.loopwatch("clean", run, "--force", expect=0)
    assert not (project.home / "worktrees" / run).exists()


@pytest.mark.slow
def test_a_fix_for_setup_is_kept_and_clean_spares_what_an_unlanded_loop_builds_on(project):
    loops(project, "worktree = true\nsetup = 'test ! -e a -o -e key'", a=makes("a"), b=makes("b", ["a"]))
    project.loopwatch("run", expect=4)
    (project.home / "worktrees" / project.status("b")["id"] / "key").touch()
    project.loopwatch("retry", "b", expect=0)
    project.loopwatch("wait", expect=0)

    project.loopwatch("land", "a", expect=0)
    assert "nothing to remove" in project.loopwatch("clean", expect=0).stdout
    project.loopwatch("land", "b", expect=0)

"""Attaching to a shell loop, without holding it."""

import os
import sys

import pytest

from tests.attach.theirs import DONE, FOREVER, TOKENS_A_REPLY
from tests.support.project import PROMISE, is_alive, wait_until

UNTIL_CLAIM = f"while :; do claude -p < PROMPT.md | grep -q '{PROMISE}' && exit; done"


def files_of(tree):
    return {path: path.read_bytes() for path in tree.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_with_no_gate_it_shows_laps_work_and_usage_and_writes_nothing(project, theirs):
    theirs.agent('await go$CALL; say "lap $CALL here"; echo $CALL > work')
    project.write("loopwatch.toml", "setup = 'touch ours'\n[gate]\ncommit = true\non_fail = 'rollback'\n")
    project.write("TODO.md", "- [ ] Till (done: `touch planted`)\n")
    loop = theirs.start(f"# Works through TODO.md\n{FOREVER}")
    project.commit()
    project.reached("go1")
    before = files_of(project.tree)

    said = theirs.attach()
    project.release("go1")
    status = theirs.gated(1)
    project.reached("go2")

    assert "no check was given" in said and "Not applied" in said
    assert (status["source"], status["agent"], status["loop"]["pid"]) == ("attached", "claude", loop.pid)
    assert (status["goal"], status["plan"][0]["title"]) == ("Make the shop work.", "Till")
    lap = status["laps"][0]
    assert (lap["changed"], lap["tokens"], lap["cost"]) == (["work"], TOKENS_A_REPLY, pytest.approx(0.0045))
    assert "lap 1 here" in project.handle().folder.lap(1).output.read_text()
    assert files_of(project.tree) == before | {project.tree / "work": b"1\n"}

    assert "their loop goes on" in project.loopwatch("stop", expect=0).stdout
    project.release("go2")
    project.reached("go3")


@pytest.mark.slow
def test_a_runner_that_stops_on_a_false_claim_is_refuted(project, theirs):
    theirs.agent("await go; echo broken > work; claim")
    loop = theirs.start(UNTIL_CLAIM)
    project.reached("go")
    theirs.attach(loop.pid, *DONE)
    project.release("go")

    result = project.loopwatch("attach", expect=2)

    assert "stopped and said that it was done, but the checks disagree" in result.stdout
    assert (project.status()["reason"], project.status()["false_claims"]) == ("refuted", 1)
    assert "Take it over" in project.loopwatch("retry", expect=64).stderr


@pytest.mark.slow
def test_done_waits_for_a_tree_that_stays_still(project, theirs):
    """The goal is met in lap 1, and lap 2 is running while that is measured. Lap 2 breaks it."""
    theirs.agent("await go$CALL; if [ $CALL = 1 ]; then touch fixed; claim; else rm fixed; touch other; fi")
    theirs.start("for n in 1 2; do claude -p < PROMPT.md; done")
    project.reached("go1")
    theirs.attach(*DONE)
    project.release("go1")

    status = theirs.gated(1)
    assert (status["status"], status["laps"][0]["verdict"]) == ("running", "verified")
    assert status["laps"][0]["advisory"]

    project.release("go2")
    status = theirs.ended()
    assert (status["status"], status["pid"]) == ("stopped", None)
    assert "ended without claiming the goal" in status["summary"]


@pytest.mark.slow
def test_a_true_claim_is_confirmed_once_their_loop_has_ended(project, theirs):
    theirs.agent("await go; touch fixed; claim")
    theirs.start(UNTIL_CLAIM)
    project.reached("go")
    theirs.attach(*DONE)
    project.release("go")

    status = theirs.ended()

    assert (status["status"], status["confirmed_by"]) == ("done", ["done"])
    assert not (status["rechecks"] or status["laps"])[-1]["advisory"]


@pytest.mark.slow
def test_an_unheld_loop_is_followed_through_an_escalation_which_lapses(project, theirs):
    theirs.agent("await go$CALL; [ $CALL -lt 3 ] || touch work")
    theirs.start()
    project.reached("go1")
    theirs.attach(*DONE, "--idle-laps", "1")
    project.release("go1")
    assert project.wait_for("waiting")["reason"] == "stuck"

    project.release("go2")
    status = theirs.gated(2)
    assert (status["status"], status["escalation"]["number"]) == ("waiting", 1)

    project.release("go3")
    assert project.wait_for("running")["escalation"] is None


@pytest.mark.slow
def test_laps_that_pass_during_a_slow_gate_keep_their_own_work(project, theirs):
    theirs.agent("await go; touch work$CALL")
    theirs.start("for n in 1 2 3; do claude -p < PROMPT.md; done")
    project.reached("go")
    theirs.attach("--check", '[ ! -e work1 ] || until [ -e "$OUT/measure" ]; do sleep 0.05; done')
    project.release("go")
    wait_until((project.tree / "work3").exists)
    project.release("measure")

    assert [lap["changed"] for lap in theirs.ended()["laps"]] == [["work1"], ["work2"], ["work3"]]


@pytest.mark.slow
def test_a_persons_conversation_in_the_same_folder_is_not_read(project, theirs):
    theirs.agent('(SESSION=mine ENTRY=cli; say "my secret"); await go; say "the lap"')
    theirs.start("for n in 1; do claude -p < PROMPT.md; done")
    project.reached("go")
    theirs.attach()
    project.release("go")

    assert theirs.ended()["spent"]["tokens"] == TOKENS_A_REPLY
    assert project.handle().folder.lap(1).output.read_text() == "the lap\n"


@pytest.mark.slow
def test_a_killed_supervisor_shows_as_interrupted_and_counts_nothing_twice(project, theirs):
    theirs.agent("say one; await go$CALL; say two; touch work$CALL")
    theirs.start()
    project.reached("go1")
    theirs.attach()
    os.kill(theirs.until(lambda now: now["spent"]["tokens"])["pid"], 9)
    assert "not held" in project.wait_for("interrupted")["summary"]

    theirs.attach()
    theirs.until(lambda now: len(now["laps"]) == 2)
    project.release("go1")

    laps = theirs.gated(2)["laps"]
    assert [lap["tokens"] for lap in laps[:2]] == [TOKENS_A_REPLY, TOKENS_A_REPLY]
    assert len(list(project.home.glob("runs/*"))) == 1


@pytest.mark.slow
def test_their_agent_cannot_answer_for_a_person(project, theirs):
    theirs.agent('await go; loopwatch stop 2> "$OUT/said"; await asked')
    theirs.start()
    project.reached("go")
    theirs.attach()
    project.release("go")
    project.reached("asked")

    assert "inside a lap" in (project.outside / "said").read_text()
    assert project.status()["status"] == "running"


@pytest.mark.slow
def test_their_log_in_the_tree_is_read_and_is_not_work(project, theirs):
    theirs.program("helper", '#!/bin/sh\necho "at work"; until rm "$OUT/go"; do sleep 0.05; done 2>&-\n')
    theirs.start("while :; do helper; done 2>&1 | tee -a loop.log")
    wait_until((project.tree / "loop.log").exists)
    theirs.attach("--command", "helper")
    for lap in (1, 2):
        project.release("go")
        status = theirs.gated(lap)

    assert [lap["verdict"] for lap in status["laps"][:2]] == ["empty", "empty"]
    assert status["loop"]["log"] == str(project.tree / "loop.log")
    assert any(spot.startswith("cost:") for spot in status["loop"]["cannot_measure"])
    assert status["spent"]["cost"] is None
    logs = [project.handle().folder.lap(lap["attempt"]).output for lap in status["laps"]]
    assert "at work" in "".join(log.read_text() for log in logs)


@pytest.mark.slow
def test_a_script_may_attach_to_itself(project, theirs):
    theirs.agent("await go$CALL; touch work$CALL")
    loop = theirs.start(f'loopwatch attach --detach $$ > "$OUT/id"\n{FOREVER}')
    project.release("go1")
    project.reached("go2")

    assert theirs.gated(1)["loop"]["pid"] == loop.pid


@pytest.mark.slow
def test_a_program_of_ones_own_is_a_loop_when_pointed_at(project, theirs):
    theirs.agent("await go$CALL; touch work$CALL")
    script = project.write("loop.py", "import subprocess\nwhile True: subprocess.run(['claude', '-p'])\n")
    loop = theirs.spawn([sys.executable, script])
    project.reached("go1")
    theirs.attach(loop.pid)
    project.release("go1")

    assert theirs.gated(1)["laps"][0]["changed"] == ["work1"]
    assert is_alive(loop.pid)


@pytest.mark.slow
def test_attaching_after_short_laps_counts_them_from_the_log_and_reads_the_right_transcript(project, theirs):
    theirs.agent('[ $CALL -lt 3 ] || await go$CALL; say "lap $CALL"; echo $CALL > work')
    banner = 'n=$((n + 1)); echo "== Iteration $n =="'
    theirs.start(f"while :; do {banner}; claude -p < PROMPT.md; done", log=project.tree / "loop.log")
    project.reached("go3")
    theirs.attach(*DONE, "--hold", "--laps", "1")
    project.release("go3")

    assert [lap["verdict"] for lap in theirs.held()["laps"]] == [None, None, "failed"]
    assert project.handle().run.last.result.last_message == "lap 3"

    log = project.read("loop.log")
    for flags, work in ((["--lap", "0"], "2\n"), (["--undo"], "3\n")):
        project.loopwatch("rewind", *flags, expect=0)
        assert (project.read("work"), project.read("loop.log")) == (work, log)

"""Other runners, from scripts that write each one's files and banners."""

import json
import sys

import pytest

from tests.attach.theirs import DONE, TOKENS_A_REPLY
from tests.support.project import PROMISE, is_alive, wait_until

pytestmark = pytest.mark.slow

PRD = {"userStories": [{"id": "US-1", "title": "Till", "passes": False}]}
SNARKTANK = f"""
    for i in 1 2 3; do
        echo "======="; echo "  Ralph Iteration $i of 3 (claude)"; echo "======="
        OUTPUT=$(claude --print < "$(dirname "$0")/CLAUDE.md" 2>&1 | tee -a /dev/stderr) || true
        if echo "$OUTPUT" | grep -q "{PROMISE}"; then echo "Ralph completed all tasks!"; exit 0; fi
    done
"""
FRANKBRIA = """
    trap 'echo interrupted' TERM
    for n in 1 2; do
        echo "[2026-01-01 10:00:00] [LOOP] === Starting Loop #$n ===" >> .ralph/logs/ralph.log
        printf '{"loop_count": %s, "calls": , "status": "running"' $n > .ralph/status.json
        timeout 900 claude -p "$(cat .ralph/PROMPT.md)" > .ralph/live.log &
        wait $!
    done
    echo '{"loop_count": 2, "calls": , "status": "completed"}' > .ralph/status.json
"""
ORCHESTRATOR = r"""
    import json, os, pathlib, subprocess
    own = pathlib.Path(".ralph")
    (own / "loop.lock").write_text(json.dumps({"pid": os.getpid(), "started": "2026-01-01T10:00:00Z"}))
    (own / "current-events").write_text(".ralph/events-1.jsonl")
    reason = "completed"
    for iteration in (1, 2):
        print(f" ITERATION {iteration} | ralph | 0s elapsed | {iteration}/2", flush=True)
        subprocess.run(["claude", "-p", "A long prompt that the runner has built"])
        if (own / "stop-requested").exists():
            reason = "stopped"
            break
    event = {"iteration": iteration, "topic": "loop.terminate", "payload": f"## Reason\n{reason}\n"}
    (own / "events-1.jsonl").write_text(json.dumps(event) + "\n")
"""
PLUGIN = r"""
    [ -z "$LOOPWATCH_LAP_NUMBER" ] || { touch fixed; exit; }
    SESSION=the-loops-session ENTRY=cli; FILE=.claude/ralph-loop.local.md; mkdir -p .claude
    turn() {
        printf -- '---\nactive: true\niteration: %s\nsession_id: %s\n' $1 $SESSION > $FILE.tmp
        printf 'completion_promise: "DONE"\n---\n\nMend the till.\n' >> $FILE.tmp; mv $FILE.tmp $FILE
    }
    say "before the loop"; sleep 0.05
    turn 1; await go1; touch work1; say first
    [ -e $FILE ] || await prompt
    await half; printf -- '---\niterat' > $FILE; await whole
    turn 2; await go2; touch work2; say "All good: <promise>DONE</promise>"; rm $FILE
    await prompt
"""


def test_snarktank_ralph_stops_on_a_promise_in_prose_and_is_refuted(project, theirs):
    for name, text in (
        ("prd.json", json.dumps(PRD)),
        ("progress.txt", "Log\n"),
        ("CLAUDE.md", "Do a story."),
    ):
        project.write(f"scripts/ralph/{name}", text)
    theirs.agent(
        f'[ $CALL = 1 ] || await go$CALL; touch work$CALL; [ $CALL = 2 ] && say "I will NOT say {PROMISE}"'
    )
    theirs.start(SNARKTANK, "--tool", "claude", name="scripts/ralph/ralph.sh", log=project.outside / "log")
    project.reached("go2")
    theirs.attach("--laps", "5")
    project.release("go2")

    status, settings = theirs.ended(), project.handle().run.settings
    assert (status["loop"]["runner"], status["reason"]) == ("snarktank/ralph", "refuted")
    assert "1 open item (US-1)" in status["summary"]
    assert (settings.state, settings.goal) == ("scripts/ralph/progress.txt", "Do a story.")
    assert [(lap["number"], lap["changed"]) for lap in status["laps"]] == [(1, None), (2, ["work2"])]
    assert status["budget"]["laps"] == 6, "the lap before the attach is not charged"


def test_ralph_claude_code_is_read_through_an_invalid_status_file_and_anothers_remains(project, theirs):
    project.write(".ralph/PROMPT.md", "Work through the fix plan.")
    project.write(".ralph/fix_plan.md", "- [ ] Till\n")
    project.write(".ralph/logs/ralph.log", "")
    project.write(".ralph/loop.lock", '{"pid": 1}')
    theirs.agent("await go; say hello; [ $CALL = 1 ] || touch work")
    theirs.start(FRANKBRIA, name="ralph_loop.sh")
    project.reached("go")
    theirs.attach(project.tree / ".ralph/logs/ralph.log", *DONE, "--hold")
    project.release("go")

    status = theirs.ended()
    assert (status["loop"]["runner"], status["reason"]) == ("ralph-claude-code", "refuted")
    assert project.verdicts() == ["empty", "failed"], "its own files are not work"
    assert ([item["title"] for item in status["plan"]], status["spent"]["tokens"]) == (["Till"], 2200)


@pytest.fixture
def orchestrator(project, theirs):
    project.write(".ralph/agent/scratchpad.md", "Notes\n")
    theirs.agent("await go; touch work$CALL")
    loop = theirs.spawn([sys.executable, project.write("ralph", ORCHESTRATOR, under=project.outside), "run"])
    project.reached("go")
    return loop


def test_ralph_orchestrator_claims_in_its_events(project, theirs, orchestrator):
    theirs.attach(*DONE)
    project.release("go")

    status, settings = theirs.ended(), project.handle().run.settings
    assert (status["loop"]["runner"], status["reason"], len(status["laps"])) == (
        "ralph-orchestrator",
        "refuted",
        2,
    )
    assert (settings.state, settings.agent.promise) == (".ralph/agent/scratchpad.md", "LOOP_COMPLETE")


def test_ralph_orchestrator_is_stopped_in_its_own_way(project, theirs, orchestrator):
    theirs.attach(*DONE, "--hold", "--laps", "1")
    project.release("go")
    theirs.held()

    project.loopwatch("stop", expect=0)

    assert orchestrator.wait(10) == 0
    assert "stopped" in project.read(".ralph/events-1.jsonl")
    assert not (project.tree / ".ralph/stop-requested").exists()


@pytest.fixture
def session(project, theirs):
    theirs.agent(PLUGIN)
    process = theirs.spawn([theirs.bin / "claude"])
    project.reached("go1")
    return process


def test_the_plugins_laps_follow_its_counter_through_a_half_written_file(project, theirs, session):
    assert "never signals" in project.loopwatch("attach", "--hold", expect=64).stderr
    theirs.attach(*DONE)
    for name in ("go1", "half"):
        project.release(name)
    project.reached("whole")
    assert len(json.loads(project.loopwatch("status", "--json").stdout)["laps"]) == 1
    project.release("whole")
    theirs.gated(1)
    project.release("go2")

    status = theirs.ended()
    assert (status["goal"], status["reason"]) == ("Mend the till.", "refuted")
    assert [(lap["changed"], lap["tokens"]) for lap in status["laps"]] == [
        (["work1"], TOKENS_A_REPLY),
        (["work2"], TOKENS_A_REPLY),
    ]
    assert is_alive(session.pid)


def test_taking_over_the_plugin_waits_for_its_turn_and_leaves_the_session(project, theirs, session):
    theirs.attach(*DONE)
    attached = theirs.until(lambda now: now["laps"])["id"]
    ours = project.loopwatch("takeover", "--detach", expect=0).stdout.strip()
    wait_until(lambda: not (project.tree / ".claude/ralph-loop.local.md").exists())
    project.loopwatch("status")
    assert project.status(ours)["status"] == "queued"
    project.release("go1")

    assert project.wait_for("done", ours)["goal"] == "Mend the till."
    assert project.status(attached)["laps"][0]["changed"] == ["work1"]
    assert is_alive(session.pid)

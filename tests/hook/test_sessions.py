"""Whole sessions, with real hooks, supervisors and git."""

import json
import os
import shlex
from datetime import UTC, datetime

import pytest

from tests.hook.sessions import Session
from tests.support import shop
from tests.support.project import LOOPWATCH, PYTEST, is_alive, wait_until

slow = pytest.mark.slow


def with_gate(project, gate=f'done = "{shop.DONE}"', budget=""):
    project.write("code.txt", "broken\n")
    project.write("loopwatch.toml", f"[gate]\n{gate}\n[budget]\n{budget}\n")
    project.commit()
    return Session(project)


def standing(project, *run):
    status = project.status(*run)
    return status["status"], status["reason"]


@slow
def test_a_false_claim_is_sent_back_and_the_fix_ends_done(project):
    session = with_gate(project)
    begun = session.prompt()
    assert shop.DONE in begun["systemMessage"]
    assert shop.DONE in begun["hookSpecificOutput"]["additionalContext"]

    project.write("code.txt", "still broken\n")
    refused = session.stop()
    assert refused["decision"] == "block"
    assert f"`{shop.DONE}`: exit 1" in refused["reason"]

    project.write("code.txt", "fixed\n")
    assert session.stop(stop_hook_active=True) == {
        "systemMessage": "loopwatch: Done. Confirmed by the done command."
    }
    status = project.status()
    assert (status["status"], status["source"]) == ("done", "hook")
    assert project.verdicts() == ["failed", "verified"]
    assert project.git("status", "--porcelain") == " M code.txt\n"


@slow
def test_questions_are_left_alone_and_leave_no_run(project):
    session = with_gate(project)
    session.prompt("What does it do?")
    project.write(".claude/settings.local.json", "{}")
    assert session.stop() == {}

    project.write("code.txt", "fixed by the person\n")
    assert "passes already" in session.prompt("And now?")["systemMessage"]
    assert (session.stop(), project.verdicts()) == ({}, [])
    assert "Waiting for the next prompt" in project.loopwatch("status").stdout

    assert session.close() == {}
    assert list(project.home.glob("runs/*")) == []


@slow
def test_what_the_person_edits_between_turns_is_theirs_and_their_new_test_can_confirm(project):
    session = with_gate(project, 'done = "! grep -rs missing tests"\nprotect = ["mine.txt"]')
    session.prompt()
    project.write("code.txt", "better\n")
    session.stop()

    project.write("mine.txt", "The person's\n")
    assert session.prompt() == {}
    project.write("code.txt", "best\n")
    assert "Ready for your review" in session.stop()["systemMessage"]
    assert project.verdicts() == ["verified", "verified"]

    project.write("tests/test_new.py", "import missing\n")
    assert "turns green" in session.prompt()["systemMessage"]


@slow
def test_a_spent_budget_lets_it_stop_and_later_turns_are_still_gated(project):
    session = with_gate(project, budget="laps = 1")
    session.prompt()
    project.write("code.txt", "wrong\n")
    answer = session.stop()
    assert "decision" not in answer
    assert "The laps budget is spent" in answer["systemMessage"]

    assert (session.prompt("Why not?"), session.stop()) == ({}, {})
    assert standing(project) == ("waiting", "spent")

    # Another hook has sent the agent on, so no prompt comes first.
    project.write("code.txt", "fixed\n")
    assert "Done." in session.stop(stop_hook_active=True)["systemMessage"]
    first = project.status()["id"]

    session.prompt("Now tidy up")
    project.write("notes.txt", "tidy\n")
    assert "Ready for your review" in session.stop()["systemMessage"]
    session.close()
    assert (standing(project, first), standing(project)) == (("done", None), ("waiting", "unconfirmed"))


@slow
def test_a_weakened_test_is_told_once_and_a_new_prompt_does_not_excuse_it(project):
    shop.with_tests(project)
    session = with_gate(project, f'done = "{PYTEST}"')
    session.prompt()
    project.write("test_charge.py", project.read("test_charge.py").replace("== 900", "== 1000"))
    assert "Undo this now" in session.stop()["reason"]
    assert "decision" not in session.stop(stop_hook_active=True)

    session.prompt("Go on")
    project.write("notes.txt", "Something else\n")
    assert "(tampered)" in session.stop()["systemMessage"]
    assert standing(project) == ("waiting", "tampered")


@slow
def test_two_sessions_take_turns_in_one_folder(project):
    first, second = with_gate(project), Session(project, "session-2")
    second.prompt()
    second.stop()
    first.prompt()
    first_run = project.status()["id"]
    refused = second.prompt()["systemMessage"]
    assert "not gated" in refused and first_run in refused

    project.write("code.txt", "the first session's\n")
    first.send("StopFailure", error="rate_limit")
    wait_until(lambda: project.handle(first_run).run.external.turn is None)
    assert second.stop() == {}

    second.prompt()
    project.write("code.txt", "fixed\n")
    assert "Done." in second.stop()["systemMessage"]
    assert project.verdicts(first_run) == ["failed"]


@slow
def test_a_cancelled_hook_and_a_killed_supervisor_trap_nothing(project):
    gate = 'touch "$OUT/reached"; while [ -e "$OUT/hold" ]; do sleep 0.05; done; ' + shop.DONE
    session = with_gate(project, f"done = {json.dumps(gate)}")
    hold, reached = project.outside / "hold", project.outside / "reached"

    def cancel_while_measuring(event):
        hold.touch()
        reached.unlink(missing_ok=True)
        hook = session.start(event)
        wait_until(reached.exists)
        hook.kill()
        hook.communicate()
        hold.unlink()

    cancel_while_measuring("UserPromptSubmit")
    assert "before the baseline" in session.stop()["systemMessage"]

    session.prompt()
    project.write("code.txt", "wrong\n")
    cancel_while_measuring("Stop")
    wait_until(lambda: project.handle().run.external.turn is None)
    assert project.verdicts() == ["failed"]

    session.prompt()
    project.write("code.txt", "fixed\n")
    os.kill(pid := project.handle().run.pid, 9)
    wait_until(lambda: not is_alive(pid))
    assert "Done." in session.stop()["systemMessage"]


@slow
def test_escape_ends_the_turn_and_closing_the_session_gates_the_last(project):
    session = with_gate(project)
    session.prompt()
    project.write("code.txt", "half way\n")
    note = {"content": [{"type": "text", "text": "[Request interrupted by user]"}]}
    session.write_row({"type": "user", "message": note, "timestamp": datetime.now(UTC).isoformat()})
    wait_until(lambda: project.handle().run.external.turn is None)

    session.prompt()
    project.write("code.txt", "further\n")
    assert session.stop(background_tasks=[{"type": "subagent"}]) == {}
    session.close()
    project.wait_for("stopped")
    assert (project.verdicts(), project.handle().run.false_claims) == (["failed", "failed"], 0)


@slow
def test_an_agent_that_only_asks_is_let_go_and_only_the_persons_settings_begin_a_new_run(project):
    session = with_gate(project)
    session.prompt()
    project.write("code.txt", "wrong\n")
    project.write("loopwatch.toml", '[gate]\ndone = "true"\n')
    assert session.stop("Done. Shall I commit it?")["decision"] == "block"
    assert "not sent back" in session.stop("Which word should the file hold?")["systemMessage"]
    first = project.status()["id"]
    assert "keeps the settings" in session.prompt()["systemMessage"]
    session.stop()

    project.write("loopwatch.toml", '[gate]\ndone = "grep -q mended code.txt"\n')
    assert "grep -q mended" in session.prompt()["systemMessage"]
    assert standing(project, first) == ("stopped", None)


@slow
def test_the_hook_does_nothing_inside_a_lap(project):
    with_gate(project)
    event = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "inner", "prompt": "Go"})
    hook = f'echo {shlex.quote(event)} | {shlex.join(LOOPWATCH)} hook > "$OUT/answer"'
    project.run(f"{hook} && {shop.FIX}", expect=0)
    assert ((project.outside / "answer").read_text(), len(list(project.home.glob("runs/*")))) == ("", 1)


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        pytest.param(None, "There is no loopwatch.toml", marks=slow),
        ("[gate", "not valid TOML"),
        pytest.param("[budget]\nlaps = 3", "names no check", marks=slow),
        pytest.param('[gate]\ndone = "no-such-program"', "no-such-program", marks=slow),
    ],
)
def test_settings_that_cannot_be_used_are_reported_and_block_nothing(project, settings, problem):
    if settings:
        project.write("loopwatch.toml", settings)
    answer = Session(project).prompt()
    assert list(answer) == ["systemMessage"]
    assert problem in answer["systemMessage"]
    assert list(project.home.glob("runs/*")) == []


def test_input_that_is_no_event_blocks_nothing(project):
    answer = json.loads(project.loopwatch("hook", expect=0).stdout)
    assert list(answer) == ["systemMessage"]


WAKE_UP = "<task-notification>\n<status>completed</status>\n</task-notification>"


@slow
@pytest.mark.parametrize("first", ["broken\n", "fixed\n"], ids=["no work yet", "already done"])
def test_what_a_background_command_changes_is_the_agents(project, first):
    session = with_gate(project, f'done = "{shop.DONE}"\nprotect = ["mine.txt"]')
    session.prompt("Mend it")
    project.write("code.txt", first)
    assert "decision" not in session.stop(background_tasks=[{"type": "shell"}])
    run = project.status()["id"]

    project.write("code.txt", "ruined\n")
    project.write("mine.txt", "ruined\n")
    assert session.prompt(WAKE_UP) == {}
    assert "mine.txt" in session.stop()["reason"]
    assert (project.status()["id"], project.status()["status"]) == (run, "running")
    assert project.handle().run.settings.goal == "Mend it"


@slow
@pytest.mark.parametrize("follows", [True, False])
def test_an_agent_that_moves_to_a_worktree_is_gated_there_or_the_person_is_told(project, follows):
    session = with_gate(project)
    session.prompt()
    aside = project.tree / ".claude/worktrees/aside"
    project.write(".git/info/exclude", ".claude/\n")
    project.git("worktree", "add", "-q", str(aside))
    if follows:
        assert "gates this session" in session.send("PostToolUse", cwd=str(aside))["systemMessage"]
    project.write("code.txt", "still broken\n", under=aside)
    answer = session.stop(cwd=str(aside))

    assert (answer.get("decision") == "block", "not gated" in answer["systemMessage"]) == (
        follows,
        not follows,
    )

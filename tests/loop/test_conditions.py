"""An answer applies to the branch and the variables that the run left."""

import pytest

from loopwatch.core.rules import doubts, variables

# It passes without looking, unless the switch is set.
DONE = 'test -z "$SHOP_FULL" || test -e work2'
AGENT = 'touch "work$LAP"; echo "$DATABASE_URL" > "$OUT/seen"'


@pytest.fixture
def waiting(project):
    project.write("README", "Set SKIP_SLOW to save time.")
    project.commit()
    project.git("checkout", "-qb", "feature")
    project.write("feature.txt", "unfinished")
    project.commit()
    project.env |= {"SHOP_FULL": "1", "DATABASE_URL": "postgres://dev-password"}
    project.run(AGENT, "--done", DONE, "--laps", "1", "--commit", "--check", "true", expect=1)
    return project


@pytest.mark.slow
@pytest.mark.portable
def test_a_shell_that_differs_is_named_and_can_never_give_done(waiting):
    first = dict(waiting.env)
    del waiting.env["SHOP_FULL"]
    waiting.env |= {"DATABASE_URL": "prod", "SKIP_SLOW": "1", "UNRELATED": "1"}
    refusal = waiting.loopwatch("recheck", expect=64).stderr
    assert "lacks SHOP_FULL, and has another value for DATABASE_URL, and adds SKIP_SLOW." in refusal
    assert "--anyway" in refusal and len(waiting.status()["laps"]) == 1

    waiting.loopwatch("recheck", "--anyway", expect=2)
    [doubt] = doubts.unsettled(waiting.handle().run)
    assert waiting.status()["reason"] == "unconfirmed" and "SHOP_FULL" in doubt.summary

    waiting.env = first | {"TERM": "another", "SSH_TTY": "/dev/pts/9", "UNRELATED": "1"}
    waiting.loopwatch("retry", "--laps", "1", expect=0)
    waiting.wait_for("done")
    stored = b"".join(path.read_bytes() for path in waiting.home.glob("runs/*/*.json*"))
    assert b"SHOP_FULL" in stored and b"dev-password" not in stored


@pytest.mark.slow
def test_no_answer_works_on_another_branch_unasked(waiting):
    waiting.git("checkout", "-q", "main")
    for answer in (("retry", "--laps", "1"), ("rewind",), ("recheck",)):
        refusal = waiting.loopwatch(*answer, expect=64).stderr
        assert "on branch feature, and it is now on branch main" in refusal
    assert waiting.git("status", "--short", "-uno") == "" and not (waiting.tree / "feature.txt").exists()

    waiting.loopwatch("retry", "--laps", "1", "--anyway", expect=0)
    assert waiting.wait_for("waiting")["reason"] == "unconfirmed"


@pytest.mark.slow
def test_a_new_name_for_the_same_commit_costs_only_the_question(waiting):
    waiting.git("checkout", "-qb", "renamed")
    waiting.loopwatch("retry", "--laps", "1", "--anyway", expect=0)
    waiting.wait_for("done")


@pytest.mark.slow
def test_a_run_pauses_if_the_branch_is_switched_while_it_waits_for_a_reset(project):
    project.commit()
    limit = """[ $CALL != 1 ] || { echo "You've hit your limit · resets in 2 hours"; exit 1; }"""
    project.start(f"{limit}; touch made.py", "--done", "test -e made.py")
    project.wait_for("blocked")
    project.git("checkout", "-qb", "elsewhere")
    project.loopwatch("resume", expect=0)

    assert "now on branch elsewhere" in project.wait_for("paused")["summary"]
    assert not (project.tree / "made.py").exists()


def test_only_names_and_salted_hashes_are_kept():
    env = {"API_KEY": "secret", "TERM": "xterm", "TMUX_PANE": "%1"}
    one, other = variables.fingerprints(env, "one"), variables.fingerprints(env, "other")

    assert list(one) == ["API_KEY"] and one != other and "secret" not in str(one)


@pytest.mark.slow
def test_the_variables_of_an_enclosing_agent_hold_up_no_answer_but_a_lost_key_does(project):
    project.write("README", "AGENT and QWEN_CODE are words of this project.")
    project.commit()
    plain = dict(project.env, OPENAI_API_KEY="dummy")
    inside = (
        "QWEN_CODE",
        "QWEN_CODE_STARTUP_VERSION",
        "CLAUDE_CODE_NEWEST",
        "GIT_TERMINAL_PROMPT",
        "PI_MODEL",
    )
    project.env = plain | dict.fromkeys(inside, "1")
    project.run('touch "work$LAP"', "--done", "test -e work2", "--laps", "1", expect=1)

    project.env = {name: value for name, value in plain.items() if name != "OPENAI_API_KEY"}
    assert "this shell lacks OPENAI_API_KEY." in project.loopwatch("retry", expect=64).stderr
    project.env = plain | {"ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "9"}
    project.loopwatch("retry", expect=0)
    project.wait_for("done")
